{{/*
Gathers the user's flags from every place where one may stand. These templates print nothing. They fill in the dict
that dnssource.routing passes them:

  given    By name, each flag's group in flags.yaml, with its `name`, its `values` as strings, `where` it stood, and
           the `variable` that gave it, if one did. A switch has the value "true" or "false".
  faults   What fails the install.
*/}}

{{- define "dnssource.gather" -}}
{{- $r := . }}
{{- $v := .root.Values }}
{{- $mirrors := list
  (list "domainFilters" "domain-filter" $v.domainFilters) (list "sources" "source" $v.sources)
  (list "txtOwnerId" "txt-owner-id" $v.txtOwnerId) (list "txtPrefix" "txt-prefix" $v.txtPrefix)
  (list "txtSuffix" "txt-suffix" $v.txtSuffix) (list "policy" "policy" $v.policy)
  (list "provider.name" "provider" $v.provider.name) }}
{{- range $mirrors }}
  {{- include "dnssource.give" (dict "r" $r "where" (first .) "name" (index . 1) "value" (last .)) }}
{{- end }}

{{- $places := list
  (list "sharedFlags" "" $v.sharedFlags) (list "flags" "dnssource" $v.flags)
  (list "externalDns.flags" "external-dns" $v.externalDns.flags)
  (list "extraArgs" "" (include "dnssource.extraArgs" $r | fromJson)) }}
{{- /* Another maker's provider has flags and variables of its own, whose names mean nothing to us. */}}
{{- if not $v.provider.image }}
  {{- $places = append $places (list "provider.flags" "provider" $v.provider.flags) }}
{{- end }}
{{- range $place := $places }}
  {{- range $name, $value := last $place }}
    {{- $where := print (first $place) "." $name }}
    {{- include "dnssource.give" (dict "r" $r "where" $where "home" (index $place 1) "name" $name "value" $value) }}
  {{- end }}
{{- end }}
{{- include "dnssource.gatherVariables" $r }}
{{- /* In external-dns's chart it adds to the default sources. Replacing those would lose their names. */}}
{{- if eq (dig "source" "where" "" $r.given) "extraArgs.source" }}
  {{- include "dnssource.fault" (list $r "extraArgs.source could add to the default sources or replace them: list all that you want in `sources`") }}
{{- end }}
{{- end }}

{{/* extraArgs as a map of flags, in JSON. */}}
{{- define "dnssource.extraArgs" -}}
{{- $r := . }}
{{- $args := .root.Values.extraArgs }}
{{- $flags := dict }}
{{- if kindIs "map" $args }}
  {{- range $name, $value := $args }}
    {{- $_ := set $flags $name (ternary true $value (kindIs "invalid" $value)) }}
  {{- end }}
{{- else }}
  {{- $waiting := "" }}
  {{- range $index, $arg := $args }}
    {{- $text := include "dnssource.text" $arg }}
    {{- $head := regexFind "^--[a-z][a-z0-9-]*(=| +|$)" $text }}
    {{- $name := trimAll "-= " $head }}
    {{- if and $waiting (not $head) }}
      {{- $_ := set $flags $waiting (append (initial (get $flags $waiting)) $text) }}
      {{- $waiting = "" }}
    {{- else if $head }}
      {{- /* A bare flag counts as a switch, unless it takes a value and one follows. */}}
      {{- $bare := eq $text (print "--" $name) }}
      {{- $value := ternary true (trimPrefix $head $text) $bare }}
      {{- $_ := set $flags $name (append (get $flags $name | default list) $value) }}
      {{- $waiting = ternary $name "" (and $bare (ne (dig $name "kind" "" $r.known) "switches")) }}
    {{- else }}
      {{- include "dnssource.fault" (list $r (printf "extraArgs[%d] is neither a flag nor a flag's value" $index)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- /* external-dns's chart renders these as Helm templates, so values written for it quote their own braces. */}}
{{- range $name, $value := $flags }}
  {{- $items := list }}
  {{- range $item := ternary $value (list $value) (kindIs "slice" $value) }}
    {{- if regexMatch "{{[^}]*([\"`]{{|\\.Release\\.)" (toString $item) }}{{ $item = tpl $item $r.root }}{{ end }}
    {{- $items = append $items $item }}
  {{- end }}
  {{- $_ := set $flags $name $items }}
{{- end }}
{{- toJson $flags }}
{{- end }}

{{/* Takes one mention of a flag: its `name`, `value`, `where`, any `variable`, and the container it stood at, `home`. */}}
{{- define "dnssource.give" -}}
{{- $r := .r }}
{{- $name := trimPrefix "no-" .name }}
{{- $negated := ne $name .name }}
{{- $items := ternary .value (list .value) (kindIs "slice" .value) }}
{{- $flag := get $r.known $name }}
{{- if and (not $flag) $r.otherVersion (ne (.home | default "") "dnssource") }}
  {{- /* It may be a provider's flag or a filter, so both containers get it, and dnssource derives nothing. */}}
  {{- $kind := ternary "switches" "lists" (kindIs "bool" (first $items)) }}
  {{- $flag = dict "to" (list "external-dns" "provider") "kind" $kind "keeps" (list "service" "node") }}
{{- end }}
{{- $flag = $flag | default dict }}
{{- $switch := eq ($flag.kind | default "") "switches" }}
{{- $reference := dig "variable" "valueFrom" nil . }}

{{- $fault := "" }}
{{- $values := list }}
{{- range $item := $items }}
  {{- $text := include "dnssource.text" $item }}
  {{- if or (kindIs "invalid" $item) (and (not $text) (not $flag.mayBeEmpty)) }}
  {{- else if $switch }}
    {{- $on := has (lower $text) (list "true" "t" "1") }}
    {{- if not (or $on (has (lower $text) (list "false" "f" "0"))) }}{{ $fault = "must be true or false" }}{{ end }}
    {{- $values = append $values (toString (ne $on $negated)) }}
  {{- else }}
    {{- if or $negated (kindIs "bool" $item) }}{{ $fault = "is no switch: it needs a value" }}{{ end }}
    {{- $values = append $values $text }}
  {{- end }}
{{- end }}
{{- $values = uniq $values }}

{{- if or $values $reference }}
  {{- $entry := merge (dict "name" $name "values" $values "where" .where) (pick . "variable") $flag }}
  {{- $key := $name }}
  {{- if and $flag.local (has .home $flag.to) }}
    {{- $key = print $name " of " .home }}
    {{- $_ := set $entry "to" (list .home) }}
  {{- end }}
  {{- $earlier := get $r.given $key }}
  {{- if not $flag }}
    {{- $fault = "is not a flag of external-dns or dnssource" }}
  {{- else if $flag.refused }}
    {{- $fault = $flag.refused }}
  {{- else if $fault }}
  {{- else if and $flag.since $r.version (semverCompare (print "<" ($flag.since | default "0")) ($r.version | default "0")) }}
    {{- $fault = printf "needs external-dns v%s or later in externalDns.image" $flag.since }}
  {{- else if and (gt (len $values) 1) (ne $flag.kind "lists") }}
    {{- $fault = "takes one value" }}
  {{- else if and $flag.read (or $reference (contains "$(" (toJson $values))) }}
    {{- $fault = "cannot come from a reference or another variable, since the chart acts on it: give its value" }}
  {{- else if not $earlier }}
    {{- $_ := set $r.given $key $entry }}
  {{- else if ne (include "dnssource.meaning" $earlier) (include "dnssource.meaning" $entry) }}
    {{- $fault = printf "disagrees with %s: give it once" $earlier.where }}
  {{- end }}
  {{- with $fault }}{{ include "dnssource.fault" (list $r (print $.where " " .)) }}{{ end }}
{{- end }}
{{- end }}

{{/* Equal for two mentions of a flag that agree. */}}
{{- define "dnssource.meaning" -}}
{{ toJson (list (sortAlpha (concat list (get . "values"))) (dig "variable" "valueFrom" nil .)) }}
{{- end }}

{{/* A value as it stands in an argument. toString would write a million as 1e+06. */}}
{{- define "dnssource.text" -}}
{{ if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}

{{- define "dnssource.fault" -}}
{{- $r := first . }}
{{- $_ := set $r "faults" (append $r.faults (last .)) }}
{{- end }}

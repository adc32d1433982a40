{{/* Values that contradict each other. All are reported together. */}}
{{- define "dnssource.check" -}}
{{- with include "dnssource.faults" . | trim }}{{ fail (print "\n" .) }}{{ end }}
{{- end }}

{{- define "dnssource.faults" -}}
{{- $v := .Values }}
{{- $routing := include "dnssource.routing" . | fromJson }}
{{- $set := $routing.set }}
{{- $provider := or $routing.provider $v.provider.image }}
{{- $embedded := eq $v.backend "embedded" }}
{{- range uniq $routing.faults }}
{{ . }}
{{- end }}
{{- if not $v.image.repository }}
image.repository is needed: there is no published image, so build and push your own
{{- end }}
{{- if and (eq $v.backend "webhook") (not $provider) }}
backend: webhook needs provider.name, such as aws, or a webhook provider's provider.image
{{- end }}
{{- if and $routing.provider $v.provider.image }}
provider.name and provider.image cannot be combined: the first is built into externalDns.image
{{- end }}
{{- if eq $v.provider.name "webhook" }}
provider.name: webhook is not a provider here: give its provider.image alone
{{- end }}
{{- if and (ne $v.backend "webhook") (or $provider $v.provider.container) }}
provider needs backend: webhook
{{- else if and (ne $v.backend "webhook") (hasKey $routing.set "backend-provider") }}
backend-provider needs backend: webhook
{{- end }}
{{- if and $v.provider.image $v.provider.flags $v.provider.container.args }}
provider.flags would be lost: provider.container.args replaces them
{{- end }}
{{- if ne (eq $v.backend "rfc2136") (not (empty $v.rfc2136.server)) }}
backend: rfc2136 and rfc2136.server need each other
{{- end }}
{{- if and (not $embedded) (or $v.embedded.nameservers $v.embedded.secondaries $v.embedded.service) }}
embedded needs backend: embedded
{{- end }}
{{- if and $embedded (not $v.embedded.nameservers) }}
backend: embedded needs embedded.nameservers, for its zones' NS records
{{- end }}
{{- if and (ne $v.backend "webhook") (not (hasKey $set "domain-filter")) }}
backend: {{ $v.backend }} needs domainFilters, to know the zones
{{- end }}
{{- if and (eq $v.backend "webhook") $v.tsigSecret }}
tsigSecret has no use with backend: webhook; give the provider its key in provider.container
{{- end }}
{{- if and $embedded $v.rehearsal }}
backend: embedded has no rehearsal: it changes nothing until you delegate a zone to it
{{- end }}
{{- if and (hasKey $set "dry-run") (not $v.rehearsal) }}
dry-run needs rehearsal: true, since external-dns's own dry run does not stop writes to a webhook
{{- end }}
{{- range $set.registry }}
{{- if and $v.rehearsal (has . (list "dynamodb" "crd")) }}
registry: {{ . }} has no rehearsal, since external-dns writes that registry itself: rehearse with registry: noop and policy: upsert-only, which shows all but deletions
{{- end }}
{{- end }}
{{- $sources := .Files.Get "sources.yaml" | fromYaml }}
{{- range $routing.sources }}
{{- if not (or (hasKey $sources .) $routing.otherVersion) }}
{{ . }} is not a source of external-dns
{{- end }}
{{- end }}
{{- if and (hasKey $set "txt-prefix") (hasKey $set "txt-suffix") }}
txtPrefix and txtSuffix cannot be combined
{{- end }}
{{- if and (has "create-only" $set.policy) (not $embedded) }}
policy: create-only forbids the updates by which nodes leave their names
{{- end }}
{{- if include "dnssource.isHiddenPair" . }}
{{- if not $v.tsigSecret }}
embedded.secondaries need tsigSecret or replicas: 1, since the Service of two replicas hides a secondary's address
{{- end }}
{{- if or (eq (toString $v.embedded.service.externalTrafficPolicy) "Local") (eq (toString $v.embedded.service.sessionAffinity) "ClientIP") }}
embedded.service could tie a secondary to the standby, which gives no transfers: drop Local and ClientIP, or set replicas: 1
{{- end }}
{{- end }}
{{- if or $v.site.name $v.site.peers }}
{{ include "dnssource.siteFaults" (dict "values" $v "zones" (get $set "domain-filter" | default list)) }}
{{- end }}
{{- if and $v.stateClaim (gt (include "dnssource.replicas" . | int) 1) }}
stateClaim needs replicas: 1, since a state file has one user
{{- end }}
{{- if and $v.certManager (not $v.holdDrains) }}
certManager needs holdDrains, which is all that it issues a certificate for
{{- end }}
{{- if and (not $v.serviceAccount.create) (or (not $v.serviceAccount.name) $v.serviceAccount.annotations) }}
serviceAccount.create: false needs serviceAccount.name, and cannot set annotations
{{- end }}

{{- with lookup "apps/v1" "Deployment" .Release.Namespace (include "dnssource.name" .) }}
{{- if ne (dig "metadata" "annotations" "dnssource/rehearsal" "false" .) (toString $v.rehearsal) }}
rehearsal cannot change in a release, or a rollback could land on one that writes nothing: install another release
{{- end }}
{{- end }}
{{- end }}

{{- define "dnssource.siteFaults" -}}
{{- $v := .values }}
{{- if not $v.site.name }}
site.peers needs site.name, this cluster's own
{{- else if not $v.site.peers }}
site.name needs site.peers, the other sites with the addresses of their DNS
{{- else if hasKey $v.site.peers $v.site.name }}
site.peers has {{ $v.site.name }}, which is this site's own name: list only the others
{{- end }}
{{- if ne $v.backend "embedded" }}
site needs backend: embedded, since each site is a name server; write to your provider from a second release
{{- end }}
{{- if not $v.tsigSecret }}
site needs tsigSecret, with the key that all sites share
{{- end }}
{{- if $v.embedded.secondaries }}
site and embedded.secondaries cannot be combined: a secondary's copy would go on serving a site that has gone silent
{{- end }}
{{- if gt (join "" .zones | len) 400 }}
with site, the names in domainFilters may have 400 characters in all
{{- end }}
{{- $own := append ($v.embedded.service.externalIPs | default list) $v.embedded.service.loadBalancerIP }}
{{- $seen := dict }}
{{- range $name, $address := $v.site.peers }}
{{- /* Without the default port. A bare IPv6 address has none, whatever it ends in. */}}
{{- $host := regexReplaceAll `^(?:([^:]*)|\[(.*)\])(?::53)?$` $address "${1}${2}" | trimAll "[]" }}
{{- if has $host $own }}
site.peers gives {{ $name }} this site's own address, {{ $host }}
{{- else if hasKey $seen $host }}
site.peers gives {{ get $seen $host }} and {{ $name }} the same address
{{- end }}
{{- $_ := set $seen $host $name }}
{{- end }}
{{- end }}

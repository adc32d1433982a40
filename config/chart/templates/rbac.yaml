{{/* For dnssource's own objects, in the release's namespace. policy.yaml narrows the writes to pods. */}}
{{- define "dnssource.ownRules" -}}
# The Lease and its ConfigMap name this Role as their owner, and so go with it.
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles], resourceNames: [{{ include "dnssource.globalName" . }}], verbs: [get]}
{{- if or (include "dnssource.tends" .) (include "dnssource.holding" .) }}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- end }}
{{- if gt (include "dnssource.replicas" . | int) 1 }}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]} # to move a replica off its sibling's node
{{- end }}
{{- range include "dnssource.replicaServices" . | fromJsonArray }}
- {apiGroups: [""], resources: [services], resourceNames: [{{ . }}], verbs: [get]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [{{ . }}-ipv4, {{ . }}-ipv6], verbs: [create, patch]}
{{- end }}
{{- if include "dnssource.lanes" . | int }}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}
{{- if include "dnssource.anchors" . }}
- {apiGroups: [""], resources: [pods], verbs: [create, delete]}
- {apiGroups: [""], resources: [podtemplates], resourceNames: [{{ include "dnssource.name" . }}-anchor], verbs: [get]}
- {apiGroups: [apps], resources: [daemonsets], resourceNames: [{{ include "dnssource.name" . }}-anchor], verbs: [get]}
{{- end }}
{{- end }}

{{- $routing := include "dnssource.routing" . | fromJson }}
{{- $sources := $routing.sources }}
{{- $read := list "list" "watch" }}
{{- /* A namespace that comes from a variable is not known yet, and so confines nothing. */}}
{{- $namespace := $routing.set.namespace | default list | join "" }}
{{- if contains "$(" $namespace }}{{ $namespace = "" }}{{ end }}

{{- /* Rules for the whole cluster, and those that the flag `namespace` confines. The containers share one account. */}}
{{- $cluster := list (dict "apiGroups" (list "") "resources" (list "nodes") "verbs" $read) }}
{{- $confined := .Values.extraRules }}
{{- $table := .Files.Get "sources.yaml" | fromYaml }}
{{- $watched := list }}
{{- range $sources }}{{ $watched = concat $watched (get $table . | default list) }}{{ end }}
{{- /* For Services, and for endpoints-from, which any other object can ask for. */}}
{{- if without $sources "node" }}{{ $watched = append $watched "endpointslices.discovery.k8s.io" }}{{ end }}
{{- range uniq $watched }}
{{- $parts := splitList "." . }}
{{- $confined = append $confined (dict "apiGroups" (list (rest $parts | join ".")) "resources" (list (first $parts)) "verbs" $read) }}
{{- end }}
{{- if has "ambassador-host" $sources }}
{{- $confined = append $confined (dict "apiGroups" (list "") "resources" (list "services") "verbs" (list "get")) }}
{{- end }}
{{- if and (has "crd" $sources) (not .Values.rehearsal) }}
{{- $confined = append $confined (dict "apiGroups" (list "externaldns.k8s.io") "resources" (list "dnsendpoints/status") "verbs" (list "update")) }}
{{- end }}
{{- /* A route's Gateway can be in any namespace. */}}
{{- if contains " gateway-" (print " " (join " " $sources)) }}
{{- $parents := ternary (list "gateways" "listenersets") (list "gateways") (hasKey $routing.set "gateway-listener-sets") }}
{{- $cluster = append $cluster (dict "apiGroups" (list "gateway.networking.k8s.io") "resources" $parents "verbs" $read) }}
{{- $cluster = append $cluster (dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" $read) }}
{{- end }}
{{- /* Which namespace holds this registry depends on external-dns's version. */}}
{{- if has "crd" ($routing.set.registry | default list) }}
{{- $verbs := concat $read (list "get" "create" "update" "delete") }}
{{- $cluster = append $cluster (dict "apiGroups" (list "externaldns.k8s.io") "resources" (list "dnsrecords" "dnsrecords/status") "verbs" $verbs) }}
{{- end }}
{{- if include "dnssource.holding" . }}
{{- $cluster = append $cluster (dict "apiGroups" (list "") "resources" (list "pods" "nodes") "verbs" (list "get")) }}
{{- /* A dry run for this pod, which does not exist, shows whether the API server reaches the webhook. */}}
{{- $cluster = append $cluster (dict "apiGroups" (list "") "resources" (list "pods/eviction") "resourceNames" (list "dnssource-webhook-check") "verbs" (list "create")) }}
{{- end }}
{{- $events := ternary list (list (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create" "patch"))) .Values.rehearsal }}
{{- if hasKey $routing.set "events-emit" }}
{{- $events = append $events (dict "apiGroups" (list "events.k8s.io") "resources" (list "events") "verbs" (list "create")) }}
{{- end }}

{{- /* By namespace, with "" for the cluster. Events about Nodes belong in `default`. */}}
{{- $roles := dict "" (concat $cluster $confined $events) }}
{{- if $namespace }}
{{- $roles = dict "" $cluster "default" $events }}
{{- $_ := set $roles $namespace (concat $confined $events) }}
{{- end }}
{{- if include "dnssource.elects" . }}
{{- /* The Lease, and its holder's record beside it. RBAC cannot limit `create` by name. */}}
{{- $rules := list }}
{{- range $resource, $group := dict "leases" "coordination.k8s.io" "configmaps" "" }}
{{- $kind := dict "apiGroups" (list $group) "resources" (list $resource) }}
{{- $ours := merge (dict "resourceNames" (list (include "dnssource.name" $)) "verbs" (list "get" "patch")) $kind }}
{{- $rules = concat $rules (list $ours (merge (dict "verbs" (list "create")) $kind)) }}
{{- end }}
{{- $rules = concat $rules (include "dnssource.ownRules" . | fromYamlArray) }}
{{- /* Events about other sites are on the Lease. */}}
{{- if and $namespace (not (has .Release.Namespace (list $namespace "default"))) }}{{ $rules = concat $rules $events }}{{ end }}
{{- $_ := set $roles .Release.Namespace (concat (get $roles .Release.Namespace | default list) $rules) }}
{{- end }}

{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "dnssource.account" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "dnssource.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- end }}
{{- range $scope, $rules := $roles }}
{{- if $rules }}
{{- $kind := ternary "ClusterRole" "Role" (empty $scope) }}
{{- $metadata := dict "name" (include "dnssource.globalName" $) "labels" (include "dnssource.labels" $ | fromYaml) }}
{{- if $scope }}{{ $_ := set $metadata "namespace" $scope }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "dnssource.account" $ }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
{{- end }}

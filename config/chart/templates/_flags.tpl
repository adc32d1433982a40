{{/* The flags by which the chart wires its containers together, as maps. Each takes the state of dnssource.routing. */}}

{{- define "dnssource.ownFlags" -}}
source: {{ .derived | default (list "none") | toJson }}
{{- with .root }}
backend: {{ .Values.backend }}
dry-run: {{ ternary "true" "null" .Values.rehearsal }}
lease: {{ if include "dnssource.elects" . }}{{ .Release.Namespace }}/{{ include "dnssource.name" . }}{{ end }}
lease-role: {{ if include "dnssource.elects" . }}{{ include "dnssource.globalName" . }}{{ end }}
replica-selector: {{ if include "dnssource.tends" . }}dnssource/replica={{ include "dnssource.name" . }}{{ end }}
replica-service: {{ include "dnssource.replicaServices" . }}
{{- /* /dev/shm outlasts a container's restart, as an emptyDir would, but kubectl and autoscalers refuse to drain that. */}}
state-file: {{ if .Values.stateClaim }}/var/lib/dnssource{{ else }}/dev/shm{{ end }}/state.db
{{- /* A webhook provider has 8888 and, as a rule, 8080. */}}
webhook-listen: 127.0.0.1:8889
metrics-listen: ":7978"
backend-url: {{ ternary "http://127.0.0.1:8888" "null" (eq .Values.backend "webhook") }}
rfc2136-server: {{ toJson .Values.rfc2136.server }}
tsig-key-file: {{ if .Values.tsigSecret }}/etc/dnssource/dnssource.key{{ end }}
nameserver: {{ toJson .Values.embedded.nameservers }}
secondary: {{ toJson .Values.embedded.secondaries }}
site: {{ toJson .Values.site.name }}
peer: [{{ range $name, $address := .Values.site.peers }}{{ print $name "=" $address | toJson }}, {{ end }}]
dns-listen: {{ if eq .Values.backend "embedded" }}":1053"{{ end }}
replica-dns-listen: {{ if eq .Values.backend "embedded" }}":1054"{{ end }}
{{- $holding := include "dnssource.holding" . }}
admission-listen: {{ if $holding }}":9443"{{ end }}
admission-lanes: {{ with include "dnssource.lanes" . | int }}{{ quote . }}{{ end }}
anchor-template: {{ if include "dnssource.anchors" . }}{{ include "dnssource.name" . }}-anchor{{ end }}
tls-cert-file: {{ if $holding }}/etc/dnssource-admission/tls.crt{{ end }}
tls-key-file: {{ if $holding }}/etc/dnssource-admission/tls.key{{ end }}
{{- end }}
{{- end }}

{{- define "dnssource.externalDnsFlags" -}}
{{- $left := .sources }}
{{- range .derived }}{{ $left = without $left . }}{{ end -}}
source: {{ $left | default (list "empty") | toJson }}
provider: webhook
webhook-provider-url: http://127.0.0.1:8889
metrics-address: ":7979"
{{- end }}

{{/* A built-in provider runs in a second external-dns, which needs a source and a policy, and uses neither. */}}
{{- define "dnssource.providerFlags" -}}
provider: {{ toJson .provider }}
webhook-server: true
source: empty
policy: sync
metrics-address: ":7980"
{{- end }}

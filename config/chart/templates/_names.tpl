{{/* Short enough for the longest suffix, -admission. */}}
{{- define "dnssource.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-dnssource") (contains "dnssource" .Release.Name) }}
{{- .Values.fullnameOverride | default $name | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "dnssource.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* For objects outside the release's namespace, since two namespaces can have releases of one name. */}}
{{- define "dnssource.globalName" -}}
{{ include "dnssource.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "dnssource.account" -}}
{{ .Values.serviceAccount.name | default (include "dnssource.name" .) }}
{{- end }}

{{- define "dnssource.selector" -}}
app.kubernetes.io/name: dnssource
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "dnssource.labels" -}}
{{ include "dnssource.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "dnssource.replicas" -}}
{{ ternary (min 1 .Values.replicas) (int .Values.replicas) .Values.rehearsal }}
{{- end }}

{{/* The next three give "true" or nothing. One replica takes the Lease too, since an update overlaps two pods. */}}
{{- define "dnssource.elects" -}}
{{ if not .Values.rehearsal }}true{{ end }}
{{- end }}

{{- define "dnssource.isHiddenPair" -}}
{{ if and .Values.embedded.secondaries (gt (include "dnssource.replicas" . | int) 1) }}true{{ end }}
{{- end }}

{{- define "dnssource.holding" -}}
{{ if and .Values.holdDrains (not .Values.rehearsal) }}true{{ end }}
{{- end }}

{{/* Anchors need the right to create pods, which only policy.yaml makes safe, and that needs Kubernetes 1.30. */}}
{{- define "dnssource.anchors" -}}
{{ if and (include "dnssource.holding" .) (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end }}
{{- end }}

{{/*
The headless Service by which replicas that answer resolvers ask each other, or nothing. A site of one replica has it
too, since other sites fetch from both pods while an update overlaps them.
*/}}
{{- define "dnssource.peers" -}}
{{ $several := or .Values.site.peers (gt (include "dnssource.replicas" . | int) 1) -}}
{{ if and (eq .Values.backend "embedded") (not .Values.embedded.secondaries) $several -}}
{{ include "dnssource.name" . }}-peers
{{- end }}
{{- end }}

{{/* The Services that keep a replica while its external-dns fails, in JSON. */}}
{{- define "dnssource.replicaServices" -}}
{{ ternary (list (print (include "dnssource.name" .) "-dns") (include "dnssource.peers" .)) list (eq .Values.backend "embedded") | compact | toJson }}
{{- end }}

{{/* "true" if dnssource follows its replicas' pods, or nothing. */}}
{{- define "dnssource.tends" -}}
{{ if or (eq .Values.backend "embedded") (gt (include "dnssource.replicas" . | int) 1) }}true{{ end }}
{{- end }}

{{/* How many of the webhook's Services each lead to replicas of their own. */}}
{{- define "dnssource.lanes" -}}
{{ if and (include "dnssource.holding" .) (gt (include "dnssource.replicas" . | int) 1) }}2{{ else }}0{{ end }}
{{- end }}

{{- define "dnssource.tlsSecret" -}}
{{ include "dnssource.name" . }}-{{ ternary "issued-tls" "tls" .Values.certManager }}
{{- end }}

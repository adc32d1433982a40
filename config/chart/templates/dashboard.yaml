{{- if and .Values.dashboard (not .Values.rehearsal) }}
{{- /* Grafana's sidecar puts every release's file in one folder, where file names, titles and uids must differ. */}}
{{- $global := include "dnssource.globalName" . }}
{{- $dashboard := .Files.Get "dashboard.json" | fromJson }}
{{- $_ := set $dashboard "uid" (print "dnssource-" (sha256sum $global | trunc 12)) }}
{{- $_ = set $dashboard "title" (printf "dnssource (%s/%s)" .Release.Namespace .Release.Name) }}
{{- /* It opens on its own release, under the job that the ServiceMonitor gives it. */}}
{{- $own := dict "namespace" .Release.Namespace "job" (print (include "dnssource.name" .) "-metrics") }}
{{- range $variable := $dashboard.templating.list }}
  {{- with get $own .name }}{{ $_ = set $variable "current" (dict "text" . "value" .) }}{{ end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "dnssource.name" . }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (include "dnssource.labels" . | fromYaml) .Values.monitoringLabels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  {{ $global }}.json: {{ toJson $dashboard | quote }}
{{- end }}

{{- /* With one replica, a budget could only block drains. */}}
{{- if gt (include "dnssource.replicas" . | int) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "dnssource.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "dnssource.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # neither a broken release nor a replica with nowhere to go may block a drain
  selector:
    matchLabels: {{- include "dnssource.selector" . | nindent 6 }}
{{- end }}

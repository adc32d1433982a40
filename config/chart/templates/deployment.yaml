{{- include "dnssource.check" . }}
{{- define "dnssource.podSpec" -}}
serviceAccountName: {{ include "dnssource.account" . }}
{{ include "dnssource.podSecurityContext" . }}
# Covers a last push that runs to its time-out. A built-in provider ignores SIGTERM, and so always takes this long.
terminationGracePeriodSeconds: {{ add 20 (include "dnssource.lingers" .) }}
# Our own node can be the one that dies, and the default is to stay on it for 300 s.
tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
# Replicas keep to different nodes as long as there are nodes that can take them. An update's old pods do not count.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: DoNotSchedule
    nodeTaintsPolicy: Honor
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels: {{- include "dnssource.selector" . | nindent 8 }}
# Native sidecars start in this order and stop in the other, so each container finds the one that it calls,
# and the provider is still there for dnssource's last push.
initContainers:
  {{- if eq .Values.backend "webhook" }}
  - {{ include "dnssource.providerContainer" . }}
  {{- end }}
  - {{ include "dnssource.container" . | fromYaml | toJson }}
containers:
  - {{ include "dnssource.externalDnsContainer" . | fromYaml | toJson }}
volumes:
  {{- with .Values.stateClaim }}
  - {name: state, persistentVolumeClaim: {claimName: {{ quote . }}}}
  {{- end }}
  {{- with .Values.tsigSecret }}
  - {name: tsig, secret: {secretName: {{ quote . }}}}
  {{- end }}
  {{- if include "dnssource.holding" . }}
  - {name: admission-tls, secret: {secretName: {{ include "dnssource.tlsSecret" . }}}}
  {{- end }}
  {{- range .Values.extraVolumes }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
{{- $spec := include "dnssource.podSpec" . | fromYaml }}
{{- $replicas := include "dnssource.replicas" . | int }}
{{- $tolerations := concat (.Values.podSpec.tolerations | default list) $spec.tolerations }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "dnssource.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "dnssource.labels" . | nindent 4 }}
  annotations:
    dnssource/rehearsal: {{ quote .Values.rehearsal }}
spec:
  replicas: {{ $replicas }}
  minReadySeconds: 10 # a new pod's external-dns has then told it the Ingresses' names
  strategy:
    {{- if or .Values.stateClaim (not (include "dnssource.elects" .)) }}
    type: Recreate # a state file has one user
    {{- else }}
    type: RollingUpdate
    {{- /* A further pod might find no node: those of version 0.1.0 keep all others off theirs. */}}
    rollingUpdate: {{ if gt $replicas 1 }}{maxSurge: 0, maxUnavailable: 1}{{ else }}{maxSurge: 1, maxUnavailable: 0}{{ end }}
    {{- end }}
  selector:
    matchLabels: {{- include "dnssource.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "dnssource.labels" . | fromYaml) (dict "dnssource/replica" (include "dnssource.name" .)) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- merge (dict "kubectl.kubernetes.io/default-container" "dnssource") .Values.podAnnotations | toYaml | nindent 8 }}
    spec: {{- mergeOverwrite $spec .Values.podSpec (dict "tolerations" $tolerations) | toYaml | nindent 6 }}

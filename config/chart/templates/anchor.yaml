{{/* The idle pod that dnssource puts on each listed node, so that every drain has something to evict. */}}
{{- define "dnssource.anchor" -}}
metadata:
  labels:
    app.kubernetes.io/name: dnssource-anchor
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
    sidecar.istio.io/inject: "false"
  annotations:
    linkerd.io/inject: disabled
    # Cluster Autoscaler then calls the node empty, and still evicts this pod before it removes the node.
    cluster-autoscaler.kubernetes.io/daemonset-pod: "true"
    cluster-autoscaler.kubernetes.io/enable-ds-eviction: "true"
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 0 # so that the drain of a dead node does not wait for its kubelet
  # It is bound to its node, so only NoExecute concerns it. Karpenter would skip a pod that tolerates its NoSchedule.
  tolerations:
    - {operator: Exists, effect: NoExecute}
  {{- with .Values.podSpec.imagePullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- include "dnssource.podSecurityContext" . | nindent 2 }}
  containers:
    - name: anchor
      image: {{ include "dnssource.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [sleep, "2147483647"]
      resources:
        requests: {cpu: "0", memory: "0"} # no scheduler has made room for it
        limits: {cpu: 100m, memory: 32Mi}
      {{- include "dnssource.securityContext" . | nindent 6 }}
{{- end }}
{{- if include "dnssource.anchors" . }}
{{- $anchor := include "dnssource.anchor" . | fromYaml }}
apiVersion: v1
kind: PodTemplate
metadata:
  name: {{ include "dnssource.name" . }}-anchor
  namespace: {{ .Release.Namespace }}
  labels: {{- include "dnssource.labels" . | nindent 4 }}
template: {{- toYaml $anchor | nindent 2 }}
---
# It runs on no node. The anchors name it as an owner, so that Karpenter calls a node with only an anchor empty.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "dnssource.name" . }}-anchor
  namespace: {{ .Release.Namespace }}
  labels: {{- include "dnssource.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- toYaml $anchor.metadata.labels | nindent 6 }}
  template: {{- merge (dict "spec" (dict "nodeSelector" (dict "dnssource/no-node" "true"))) $anchor | toYaml | nindent 4 }}
{{- end }}

{{/* A pod is unready while its external-dns fails, which must not take DNS down, so dnssource lists it too. */}}
{{- define "dnssource.dnsService" -}}
type: LoadBalancer
selector: {{- include "dnssource.selector" . | nindent 2 }}
{{- /* Secondaries must get to the holder within a few tries, so theirs is a Service that spreads over the live pods. */}}
{{- if and (not (include "dnssource.isHiddenPair" .)) (ne (.Values.embedded.service.type | default "") "ClusterIP") }}
# A dead node's pod stays listed for most of a minute. With Local, the balancer's health check drops that node sooner.
externalTrafficPolicy: Local
{{- end }}
ports:
  - {name: dns, port: 53, targetPort: 1053, protocol: UDP}
  - {name: dns-tcp, port: 53, targetPort: 1053, protocol: TCP}
{{- end }}
{{- if eq .Values.backend "embedded" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "dnssource.name" . }}-dns
  namespace: {{ .Release.Namespace }}
  labels: {{- include "dnssource.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.embedded.serviceAnnotations }}
spec: {{- mergeOverwrite (include "dnssource.dnsService" . | fromYaml) .Values.embedded.service | toYaml | nindent 2 }}
{{- end }}
{{- with include "dnssource.peers" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ . }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "dnssource.labels" $ | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "dnssource.selector" $ | nindent 4 }}
  ports:
    - {name: dns-tcp, port: 1053, protocol: TCP}
{{- end }}

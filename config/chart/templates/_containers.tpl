{{- define "dnssource.podSecurityContext" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "dnssource.securityContext" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A replica often starts on a node that a drain has just made busy, where a restart would only slow it further. */}}
{{- define "dnssource.probes" -}}
startupProbe:
  httpGet: {path: {{ .started }}, port: {{ .port }}}
  periodSeconds: 1
  failureThreshold: 300 # ample for a large cluster behind a slow API server
livenessProbe:
  httpGet: {path: /healthz, port: {{ .port }}}
  timeoutSeconds: 5
  failureThreshold: 6 # a restart costs more than a slow minute
{{- end }}

{{/*
The seconds for which a pod goes on answering resolvers once it is deleted, so that kube-proxy and a load balancer's
health checks have dropped it first. Secondaries would only wait that long for the next holder.
*/}}
{{- define "dnssource.lingers" -}}
{{ if and (eq .Values.backend "embedded") (not .Values.embedded.secondaries) }}25{{ else }}0{{ end }}
{{- end }}

{{/* The provider's container in JSON, with provider.container merged in. */}}
{{- define "dnssource.providerContainer" -}}
{{- $own := deepCopy .Values.provider.container }}
{{- $container := mergeOverwrite (include "dnssource.providerDefaults" . | fromYaml) $own }}
{{- with (include "dnssource.routing" . | fromJson).containers.provider }}
  {{- $container = merge (pick $own "args") . (omit $container "env" "envFrom") }}
{{- end }}
{{- /* external-dns's chart declares this port, so the probes in most providers' instructions name it. */}}
{{- $ports := $own.ports | default list }}
{{- if and (contains `"port":"http-webhook"` (toJson $own)) (not (contains `"name":"http-webhook"` (toJson $ports))) }}
  {{- $_ := set $container "ports" (append $ports (dict "name" "http-webhook" "containerPort" 8080)) }}
{{- end }}
{{- toJson $container }}
{{- end }}

{{- define "dnssource.providerDefaults" -}}
name: provider
restartPolicy: Always
{{- if not .Values.provider.image }}
image: {{ .Values.externalDns.image | quote }}
{{ include "dnssource.probes" (dict "port" 7980 "started" "/healthz") }}
{{- else }}
image: {{ .Values.provider.image | quote }}
args: {{ include "dnssource.args" .Values.provider.flags }}
{{- end }}
resources:
  requests: {cpu: 10m, memory: 64Mi}
{{ include "dnssource.securityContext" . }}
{{- end }}

{{- define "dnssource.container" -}}
{{- $embedded := eq .Values.backend "embedded" }}
{{- $routed := (include "dnssource.routing" . | fromJson).containers.dnssource }}
{{- $args := prepend $routed.args "serve" }}
{{- /* Apart, so that it adds to any that the user gives. */}}
{{- with include "dnssource.peers" . }}{{ $args = append $args (printf "--verify-server=%s.%s.svc:1053" . $.Release.Namespace) }}{{ end -}}
name: dnssource
restartPolicy: Always
image: {{ include "dnssource.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
args: {{ toJson $args }}
env:
  - {name: DNSSOURCE_URL, value: "http://127.0.0.1:8889"} # for commands run through kubectl exec
  {{- range $routed.env }}
  - {{ toJson . }}
  {{- end }}
{{- with $routed.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
ports:
  - {name: metrics, containerPort: 7978}
  {{- if $embedded }}
  - {name: dns, containerPort: 1053, protocol: UDP}
  - {name: dns-tcp, containerPort: 1053, protocol: TCP}
  - {name: replica-dns, containerPort: 1054, protocol: UDP}
  - {name: replica-dns-tcp, containerPort: 1054, protocol: TCP}
  {{- end }}
  {{- if include "dnssource.holding" . }}
  - {name: admission, containerPort: 9443}
  {{- end }}
{{ include "dnssource.probes" (dict "port" "metrics" "started" "/readyz") }}
readinessProbe:
  httpGet: {path: /servingz, port: metrics}
  timeoutSeconds: 5
  periodSeconds: 2
{{- /* Before 1.30 only a command can sleep, and external-dns's image has none. */}}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- with include "dnssource.lingers" . | int }}
lifecycle: {preStop: {exec: {command: [sleep, {{ quote . }}]}}}
{{- end }}
{{- end }}
resources: {{ toJson .Values.resources }}
{{ include "dnssource.securityContext" . }}
volumeMounts:
  {{- if .Values.stateClaim }}
  - {name: state, mountPath: /var/lib/dnssource}
  {{- end }}
  {{- if .Values.tsigSecret }}
  - {name: tsig, mountPath: /etc/dnssource, readOnly: true}
  {{- end }}
  {{- if include "dnssource.holding" . }}
  - {name: admission-tls, mountPath: /etc/dnssource-admission, readOnly: true}
  {{- end }}
{{- end }}

{{- define "dnssource.externalDnsContainer" -}}
{{- $routed := get (include "dnssource.routing" . | fromJson).containers "external-dns" -}}
name: external-dns
image: {{ .Values.externalDns.image | quote }}
{{ toYaml $routed }}
{{- with .Values.externalDns.volumeMounts }}
volumeMounts: {{ toJson . }}
{{- end }}
ports:
  - {name: external-dns, containerPort: 7979}
{{ include "dnssource.probes" (dict "port" "external-dns" "started" "/healthz") }}
{{- /* The sidecars are stopped after this container, and the pod counts as serving only while all run. */}}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- with include "dnssource.lingers" . | int }}
lifecycle: {preStop: {sleep: {seconds: {{ . }}}}}
{{- end }}
{{- end }}
resources: {{ toJson .Values.externalDns.resources }}
{{ include "dnssource.securityContext" . }}
{{- end }}

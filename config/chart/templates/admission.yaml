{{- if include "dnssource.holding" . }}
{{- $name := print (include "dnssource.name" .) "-admission" }}
{{- $lane := print (include "dnssource.name" .) "-lane-" }}
{{- /* Always with both lanes, so that a change of `replicas` needs no new certificate. */}}
{{- $hosts := list }}
{{- range list $name (print $lane 1) (print $lane 2) }}{{ $hosts = append $hosts (print . "." $.Release.Namespace ".svc") }}{{ end }}
{{- $secret := include "dnssource.tlsSecret" . }}
{{- $authority := "" }}
{{- if .Values.certManager }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "dnssource.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "dnssource.labels" . | nindent 4 }}
spec:
  secretName: {{ $secret }}
  dnsNames: {{ toJson $hosts }}
  # The API server trusts a renewal a minute before the kubelet has handed it to us, and admits meanwhile.
  duration: 87600h
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: {{ $name }}}
{{- else }}
{{- /* An upgrade keeps the certificate, or no drain would be held until the kubelet had renewed the volume. */}}
{{- $kept := lookup "v1" "Secret" .Release.Namespace $secret }}
{{- $data := $kept.data | default dict }}
{{- if ne (dig "metadata" "annotations" "dnssource/hosts" "" $kept) (join "," $hosts) }}
{{- $ca := genCA (print $name "-ca") 3650 }}
{{- $pair := genSignedCert $name nil $hosts 3650 $ca }}
{{- /* For the same reason, the authority of a certificate that lacks a name stays trusted. */}}
{{- $trusted := print $ca.Cert (get $data "ca.crt" | b64dec) }}
{{- $data = dict "ca.crt" (b64enc $trusted) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $authority = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $secret }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "dnssource.labels" . | nindent 4 }}
  annotations:
    dnssource/hosts: {{ join "," $hosts }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "dnssource.labels" . | nindent 4 }}
spec:
  selector: {{- include "dnssource.selector" . | nindent 4 }}
  ports:
    - {name: admission, port: 443, targetPort: 9443}
{{- /*
The API server sends a review to one pod of a Service, and admits if that pod is dead. But it calls all webhooks at
once, and any may refuse. So two more lead to different replicas, which the Lease's holder labels.
*/}}
{{- $webhooks := dict "evictions" $name }}
{{- range until (include "dnssource.lanes" . | int) }}
{{- $number := add1 . }}
{{- $_ := set $webhooks (print "lane-" $number ".evictions") (print $lane $number) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $lane }}{{ $number }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "dnssource.labels" $ | nindent 4 }}
spec:
  selector: {{- include "dnssource.selector" $ | nindent 4 }}
    dnssource/lane: {{ quote $number }}
  publishNotReadyAddresses: true # a pod has the label while its dnssource runs, even if external-dns fails
  ports:
    - {name: admission, port: 443, targetPort: 9443}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "dnssource.globalName" . }}
  labels: {{- include "dnssource.labels" . | nindent 4 }}
  {{- if .Values.certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  {{- range $label, $service := $webhooks }}
  - name: {{ $label }}.dnssource.invalid # only a label, which must look like a domain
    clientConfig:
      service: {name: {{ $service }}, namespace: {{ $.Release.Namespace }}, path: /evictions}
      {{- with $authority }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
    failurePolicy: Ignore # a drain never depends on dnssource
    timeoutSeconds: 5
    sideEffects: NoneOnDryRun # a hold writes Events
    admissionReviewVersions: [v1]
  {{- end }}
{{- end }}

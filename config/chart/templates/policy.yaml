{{- /* RBAC cannot say which pods may be written, and one of an intruder's choosing could read Secrets or take a node. */}}
{{- if include "dnssource.anchors" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "dnssource.globalName" . }}
  labels: {{- include "dnssource.labels" . | nindent 4 }}
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [pods]}
  matchConditions:
    - name: by-dnssource
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "dnssource.account" . }}"
  validations:
    - message: dnssource may create only pods that have no privilege, volume, token or Secret
      expression: >-
        request.operation != "CREATE" || (
          !object.spec.?automountServiceAccountToken.orValue(true) &&
          !has(object.spec.volumes) && !has(object.spec.initContainers) && !has(object.spec.resourceClaims) &&
          !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) &&
          !object.spec.?hostIPC.orValue(false) &&
          object.spec.?serviceAccountName.orValue("default") == "default" &&
          object.spec.?securityContext.?runAsNonRoot.orValue(false) &&
          object.spec.containers.all(c,
            !has(c.ports) && !has(c.envFrom) && c.?env.orValue([]).all(e, !e.?valueFrom.?secretKeyRef.hasValue()) &&
            !c.?securityContext.?allowPrivilegeEscalation.orValue(true) &&
            c.?securityContext.?runAsNonRoot.orValue(true) &&
            !c.?securityContext.?capabilities.?add.hasValue()))
    - message: dnssource may change only the metadata of its own replicas
      expression: >-
        request.operation != "UPDATE" ||
        (oldObject.metadata.?labels["dnssource/replica"].hasValue() && object.spec == oldObject.spec)
    - message: dnssource may delete only anchors
      expression: request.operation != "DELETE" || oldObject.metadata.?labels["dnssource/anchor"].hasValue()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "dnssource.globalName" . }}
  labels: {{- include "dnssource.labels" . | nindent 4 }}
spec:
  policyName: {{ include "dnssource.globalName" . }}
  validationActions: [Deny]
{{- end }}

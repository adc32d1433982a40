# policy.yaml narrows the writes to pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dnssource-anchors
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [podtemplates], resourceNames: [dnssource-anchor], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [dnssource-anchor], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dnssource-anchors
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: dnssource-anchors
subjects:
  - kind: ServiceAccount
    name: dnssource

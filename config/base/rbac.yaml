apiVersion: v1
kind: ServiceAccount
metadata:
  name: dnssource
---
# Nodes have a role of their own, so that the other can be limited to a namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dnssource-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dnssource-nodes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: dnssource-nodes
subjects:
  - kind: ServiceAccount
    name: dnssource
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dnssource-services
rules:
  - apiGroups: [""]
    resources: [services, pods] # only headless Services need pods
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # For the annotations behind external-dns's records. A kind is read once a record of it is seen.
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch] # patch raises the count of a repeated Event
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dnssource-services
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: dnssource-services
subjects:
  - kind: ServiceAccount
    name: dnssource
---
# dnssource makes the Lease, and a ConfigMap of the same name. RBAC cannot limit `create` by name.
# The name must not be `dnssource`, which kustomize would take for the generated ConfigMap of settings.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dnssource-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [dnssource-lease]
    verbs: [get, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [dnssource-lease]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  # Both name this Role as their owner, and so go with it.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: [dnssource-lease]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dnssource-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: dnssource-lease
subjects:
  - kind: ServiceAccount
    name: dnssource

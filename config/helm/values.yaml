# dnssource as the sidecar in external-dns's own chart. Follow this file with embedded.yaml. See docs/deploying.md.
provider:
  name: webhook
  webhook:
    image:
      repository: registry.invalid/dnssource # a placeholder: build and push your own
      tag: 0.2.0
    env: [] # a former webhook provider's credentials are not for dnssource
    livenessProbe:
      failureThreshold: 6 # a restart costs more than a slow minute
    readinessProbe:
      httpGet: {path: /readyz} # the chart's /healthz answers before the cluster has been read
    resources:
      requests: {cpu: 50m, memory: 128Mi} # 256Mi for 5,000 nodes
      limits: {memory: 512Mi}
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    extraVolumeMounts: []

extraVolumes: [] # an emptyDir would stop drains, so the state file is in /dev/shm

deploymentStrategy:
  type: Recreate # each pod has a state of its own, so two would answer differently

# The chart grants only what external-dns's own `sources` need.
rbac:
  additionalPermissions:
    - {apiGroups: [""], resources: [nodes, services, pods], verbs: [list, watch]}
    - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
    - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
    - apiGroups: [gateway.networking.k8s.io]
      resources: [gateways, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes]
      verbs: [list, watch]
    - {apiGroups: [""], resources: [events], verbs: [create, patch]}

# Our own node can be the one that dies, and the default is to stay on it for 300 s.
tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 15}

# The idle pod that dnssource puts on each listed node, so that every drain has something to evict.
apiVersion: v1
kind: PodTemplate
metadata:
  name: dnssource-anchor
template:
  metadata:
    labels:
      app.kubernetes.io/name: dnssource-anchor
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
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      fsGroup: 65532
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: anchor
        image: registry.invalid/dnssource:0.2.0
        command: [sleep, "2147483647"]
        resources:
          requests: {cpu: "0", memory: "0"} # no scheduler has made room for it
          limits: {cpu: 100m, memory: 32Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
# It runs on no node. The anchors name it as an owner, so that Karpenter calls a node with only an anchor empty.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dnssource-anchor
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: dnssource-anchor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dnssource-anchor}
    spec:
      nodeSelector: {dnssource/no-node: "true"}
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: anchor
          image: registry.invalid/dnssource:0.2.0
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}

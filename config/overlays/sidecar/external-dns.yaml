# external-dns exits when its provider does not answer. As a native sidecar (Kubernetes 1.29 or later),
# dnssource has read the cluster before external-dns starts, and stops after it.
- {op: add, path: /spec/template/spec/initContainers, value: []}
- {op: move, from: /spec/template/spec/containers/0, path: /spec/template/spec/initContainers/0}
- {op: add, path: /spec/template/spec/initContainers/0/restartPolicy, value: Always}
- op: add
  path: /spec/template/spec/initContainers/0/startupProbe
  value:
    httpGet: {path: /readyz, port: metrics}
    periodSeconds: 1
    failureThreshold: 300 # ample for a large cluster behind a slow API server
- op: add
  path: /spec/template/spec/containers/0
  value:
    name: external-dns
    image: registry.k8s.io/external-dns/external-dns:v0.22.0
    args: # it learns the domain filter from dnssource
      - --provider=webhook
      - --source=ingress
      - --policy=sync
      - --events
    ports:
      - {name: http, containerPort: 7979}
    startupProbe: # a busy node can take longer to start it than the liveness probe waits
      httpGet: {path: /healthz, port: http}
      periodSeconds: 1
      failureThreshold: 300
    livenessProbe:
      httpGet: {path: /healthz, port: http}
      timeoutSeconds: 5
      failureThreshold: 6
    resources:
      requests: {cpu: 10m, memory: 64Mi}
- op: copy
  from: /spec/template/spec/initContainers/0/securityContext
  path: /spec/template/spec/containers/0/securityContext

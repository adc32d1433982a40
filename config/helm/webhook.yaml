# Keep your provider: external-dns -> dnssource -> the provider. Goes after your own values and values.yaml.
# Edit the three places marked EDIT. See docs/webhook-backend.md.
provider:
  webhook:
    args:
      - serve
      # EDIT: your txtOwnerId. Also repeat txtPrefix or txtSuffix, and every filter that hides Services
      # from external-dns (--namespace, --label-filter, --annotation-filter...), or they get published.
      - --txt-owner-id=default
      - --source=service
      - --backend=webhook
      - --backend-url=http://127.0.0.1:8888
      - --webhook-listen=127.0.0.1:8889 # the provider has 8888, and a built-in one cannot move
      - --metrics-listen=:8080
      - --state-file=/var/lib/dnssource/state.db

# Not in extraArgs, which would replace a list of yours.
env:
  - {name: EXTERNAL_DNS_WEBHOOK_PROVIDER_URL, value: "http://127.0.0.1:8889"}

# A native sidecar (Kubernetes 1.29 or later) starts first, and is still there for dnssource's last push.
initContainers:
  - name: provider
    restartPolicy: Always
    image: registry.k8s.io/external-dns/external-dns:v0.22.0 # older ones refuse --source=empty
    args:
      # EDIT: your provider, with its own flags (--aws-zone-type, --domain-filter...).
      - --provider=aws
      - --webhook-server
      - --source=empty # this and --policy are required, and unused
      - --policy=sync
      - --metrics-address=:7980 # external-dns has 7979
    env: [] # EDIT: your old `env`, if it held the provider's credentials.
    livenessProbe:
      httpGet: {path: /healthz, port: 7980}
    resources:
      requests: {cpu: 10m, memory: 64Mi}
    securityContext:
      runAsUser: 65532
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}

# --webhook-server ignores SIGTERM, so every stop takes this long. It covers a last push that runs to its time-out.
terminationGracePeriodSeconds: 20

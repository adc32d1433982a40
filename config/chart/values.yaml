# docs/chart.md describes each value. A map of flags has their names without dashes: {min-targets: 2, push: false}.
image:
  repository: ""
  tag: "" # the chart's appVersion
  digest: ""
  pullPolicy: IfNotPresent
fullnameOverride: ""

backend: webhook
replicas: 2
rehearsal: false
holdDrains: false
certManager: false

# As in external-dns's own chart. Those in comments have no value here, so that the chart can tell whether you gave one.
domainFilters: []
# txtOwnerId: default
txtPrefix: ""
txtSuffix: ""
policy: "" # upsert-only, or sync for the embedded backend
# sources: [service, ingress]
# extraArgs: [] # or a map

derive: [service, node]
sharedFlags: {}
flags: {}
resources:
  requests: {cpu: 50m, memory: 128Mi} # 256Mi for 5,000 nodes
  limits: {memory: 512Mi}

externalDns:
  image: registry.k8s.io/external-dns/external-dns:v0.22.0
  flags: {}
  env: []
  envFrom: []
  volumeMounts: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}

provider:
  name: ""
  image: ""
  flags: {}
  container: {}

rfc2136:
  server: ""
embedded:
  nameservers: []
  secondaries: []
  service: {}
  serviceAnnotations: {}
site:
  name: ""
  peers: {} # each other site's name, with the HOST[:PORT] of its DNS
tsigSecret: ""

serviceAccount:
  create: true
  name: ""
  annotations: {}
extraRules: []
extraVolumes: []
stateClaim: ""
podAnnotations: {}
podLabels: {}
podSpec: {}

serviceMonitor: false
alerts: false
dashboard: false
monitoringLabels: {}

# dnssource answers DNS itself, in place of a provider. Goes after values.yaml.
# Port 53 comes from ../base/service.yaml. See docs/deploying.md.
provider:
  webhook:
    env: # EDIT: the zones and the names of their servers, each a list with commas
      - {name: DNSSOURCE_DOMAIN_FILTER, value: example.org}
      - {name: DNSSOURCE_NAMESERVER, value: ns.example.net}
    args:
      - serve
      - --dns-listen=:1053
      - --startup-grace=5m # a new pod must not deny external-dns's names before the first sync
      - --metrics-listen=:8080
      - --state-file=/dev/shm/state.db

podLabels:
  app.kubernetes.io/component: dnssource # what the DNS Service selects

image:
  tag: v0.22.0 # the chart's own v0.21.0 refuses `sources: [empty]`
sources: [ingress] # dnssource reads Services itself
policy: sync
interval: 15s # the first sync can come before the cluster is read, and a new pod lacks names until the next
triggerLoopOnEvent: true

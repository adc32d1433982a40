# An example for `dnssource serve --config config/settings.yaml`. docs/settings.md lists every setting.
# Keys are the flags without their dashes. A flag or a DNSSOURCE_ variable beats this file.

# What gets a name.
source: [service] # add node to name the nodes themselves
domain-filter: [example.org] # for the embedded backend, the zones
# namespace: [shop, blog]
# label-filter: tier in (edge,web)
# fqdn-template: "{{.Name}}.{{.Namespace}}.example.org" # for Services without a hostname annotation

# Which nodes a name lists.
# node-selector: pool=ingress
min-targets: 2 # below this, cordoned and leaving nodes are let back in; also as a share, such as 50%
max-targets: 8 # keeps answers small; spread over the nodes' zones
rejoin-delay: 30s # time for a rebooted node's pods to start
default-ttl: 30s # a drain waits this long
# exclude-taint: ["maintenance:NoSchedule"]

# Where the records go.
backend: embedded
nameserver: [ns.example.net]
# state-file: /var/lib/dnssource/state.db
# startup-grace: 5m

# Listeners. Whoever reaches the webhook can write records, so it stays on loopback.
# dns-listen: ":1053"
# status-listen: ":8081"

log-format: json

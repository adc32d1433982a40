# dnssource as the hidden primary of BIND or Knot. Goes after values.yaml and embedded.yaml. See docs/deploying.md.
provider:
  webhook:
    env: # EDIT: the zones, and the secondaries' names and addresses
      - {name: DNSSOURCE_DOMAIN_FILTER, value: example.org}
      - {name: DNSSOURCE_NAMESERVER, value: "ns1.example.net,ns2.example.net"}
      - {name: DNSSOURCE_SECONDARY, value: "192.0.2.53:53,198.51.100.53:53"}
      - {name: DNSSOURCE_TSIG_KEY_FILE, value: /etc/dnssource/dnssource.key}
    extraVolumeMounts:
      - {name: tsig, mountPath: /etc/dnssource, readOnly: true}

extraVolumes:
  - {name: tsig, secret: {secretName: dnssource-tsig}}

# Holds evictions until DNS has let go of their node. Goes after embedded.yaml or secondaries.yaml, and needs
# ../hold-drains/objects. Helm replaces lists whole, so repeat any entries of your own. See docs/deploying.md.
provider:
  webhook:
    args:
      - serve
      - --dns-listen=:1053
      - --startup-grace=5m
      - --metrics-listen=:8080
      - --state-file=/dev/shm/state.db
      - --admission-listen=:9443
      - --tls-cert-file=/etc/dnssource-admission/tls.crt
      - --tls-key-file=/etc/dnssource-admission/tls.key
    extraVolumeMounts:
      - {name: tsig, mountPath: /etc/dnssource, readOnly: true}
      - {name: admission-tls, mountPath: /etc/dnssource-admission, readOnly: true}

extraVolumes:
  - {name: tsig, secret: {secretName: dnssource-tsig, optional: true}} # only secondaries.yaml has one
  - {name: admission-tls, secret: {secretName: dnssource-admission}}

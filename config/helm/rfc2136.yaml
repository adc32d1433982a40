# dnssource updates BIND or Knot itself. Goes after your own values and values.yaml. See docs/rfc2136-backend.md.
provider:
  webhook:
    args:
      - serve
      # EDIT: your primary, your domains and your txtOwnerId. Also repeat txtPrefix or txtSuffix, and every filter
      # that hides Services from external-dns (--namespace, --label-filter...), or they get published.
      - --rfc2136-server=192.0.2.53:53
      - --domain-filter=example.org
      - --txt-owner-id=default
      - --source=service
      - --backend=rfc2136
      - --tsig-key-file=/etc/dnssource/dnssource.key
      - --metrics-listen=:8080
      - --state-file=/var/lib/dnssource/state.db
    extraVolumeMounts:
      - {name: state, mountPath: /var/lib/dnssource}
      - {name: tsig, mountPath: /etc/dnssource, readOnly: true}

extraVolumes:
  - {name: state, emptyDir: {}}
  - {name: tsig, secret: {secretName: dnssource-tsig}}

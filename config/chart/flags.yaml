# Every flag of external-dns and dnssource, and the containers that it concerns. A group has these keys:
#
#   values, lists, switches   Its flags: those that take one value, several, or none.
#   to                        The containers that get them. `provider` is a built-in one.
#   local                     Given among one container's own flags, they reach only that container.
#   read                      The chart acts on the value, so it cannot come from a Secret or a $(VARIABLE).
#   keeps                     Sources that external-dns goes on deriving, since dnssource lacks the flag.
#   keepsWith                 `keeps` applies only if the flag has this value.
#   registry                  external-dns gets them too when it uses this registry.
#   naming                    dnssource gets them only if it derives names, since it may be unable to run them.
#   mayBeEmpty                An empty value differs from the default, and is passed on.
#   since                     The first version of external-dns that has them.
#   refused                   Why they fail the install.

# The versions of external-dns whose flags are all here.
versions: ">=0.22 <0.25"

# Those that backend-provider knows. The chart looks for them in provider.image.
providers: [adguard, aws, azure, azure-dns, azure-private-dns, cloudflare, digitalocean, dnsimple, exoscale, google,
  hetzner, ionos, linode, mikrotik, ovh, pdns, pihole, rfc2136, unifi]

groups:
  # The chart turns these into each container's own.
  - to: []
    read: true
    values: [provider]
    lists: [source]
    switches: [dry-run]

  # Cloudflare's properties are named after the prefix. CoreDNS and Cloud Map store the owner themselves.
  - to: [dnssource, external-dns, provider]
    values: [annotation-prefix, regex-domain-exclusion, regex-domain-filter, txt-owner-id]
    lists: [domain-filter, exclude-domains]
  - to: [dnssource, external-dns, provider]
    local: true
    values: [log-format, log-level]

  - to: [dnssource, external-dns]
    read: true
    values: [policy, registry]
  - to: [dnssource, external-dns]
    values: [annotation-filter, label-filter, migrate-from-txt-owner, min-ttl, namespace, txt-prefix, txt-suffix,
      txt-wildcard-replacement]
    lists: [exclude-target-net, service-type-filter, target-net-filter]
    switches: [always-publish-not-ready-addresses, exclude-unschedulable, expose-internal-ipv6, publish-host-ip,
      publish-internal-services, txt-encrypt-enabled]
  - to: [dnssource, external-dns]
    naming: true
    lists: [fqdn-template]
    switches: [combine-fqdn-annotation, ignore-hostname-annotation]
  - to: [dnssource, external-dns]
    since: "0.23"
    switches: [enable-legacy-annotation-prefix]

  - to: [dnssource]
    values: [backend-provider, backend-timeout, default-ttl, max-hold, max-spot-hold, max-targets, min-targets,
      node-selector, probe-fall, probe-interval, probe-rise, probe-timeout, propagation-delay, rejoin-delay, resolver,
      spread-key, startup-grace, status-listen]
    lists: [endpoints-from, exclude-taint, node-fqdn-template, probe, verify-server]
    switches: [ignore-exclude-label, probe-annotations, push]

  - to: [external-dns]
    values: [connector-source-server, crd-source-apiversion, crd-source-kind, dynamodb-region, dynamodb-table,
      gateway-label-filter, gateway-name, gateway-namespace, interval, kube-api-burst, kube-api-qps,
      kube-api-request-timeout, min-event-sync-interval, openshift-router-name, pod-source-domain, request-timeout,
      skipper-routegroup-groupversion, txt-cache-interval, txt-encrypt-aes-key]
    lists: [events-emit, exclude-record-types, gloo-namespace, ingress-class, unstructured-resource]
    switches: [events, gateway-listener-sets, ignore-ingress-rules-spec, ignore-ingress-tls-spec,
      ignore-non-host-network-pods, listen-endpoint-events, traefik-disable-new, traefik-enable-legacy]
  # In the provider's container, this cache would hide from dnssource what another replica or a person has written.
  - to: [external-dns]
    values: [provider-cache-time]
  - to: [external-dns]
    since: "0.23"
    values: [crd-registry-namespace]

  - to: [external-dns]
    keeps: [service, node]
    lists: [default-targets, fqdn-target-template, nat64-networks, target-template]
    switches: [create-ptr, force-default-targets, prefer-alias]
  - to: [external-dns]
    keeps: [service]
    values: [compatibility]
    switches: [resolve-service-load-balancer-hostname]
  # Once PTR is managed, an annotation can ask for a PTR record without create-ptr.
  - to: [external-dns]
    keeps: [service, node]
    keepsWith: PTR
    lists: [managed-record-types]

  # Both the webhook's client and its server read these.
  - to: [external-dns, provider]
    local: true
    values: [webhook-provider-read-timeout, webhook-provider-write-timeout]
  - to: [external-dns, provider]
    local: true
    since: "0.23"
    values: [webhook-provider-idle-timeout, webhook-provider-max-body-size, webhook-provider-read-header-timeout]

  - to: [provider]
    values: [alibaba-cloud-config-file, alibaba-cloud-zone-type, aws-batch-change-interval, aws-batch-change-size,
      aws-batch-change-size-bytes, aws-batch-change-size-values, aws-zone-type, aws-zones-cache-duration,
      azure-config-file, azure-maxretries-count, azure-resource-group, azure-subscription-id,
      azure-user-assigned-identity-client-id, azure-zones-cache-duration, batch-change-interval, batch-change-size,
      cloudflare-custom-hostnames-certificate-authority, cloudflare-custom-hostnames-min-tls-version,
      cloudflare-dns-records-per-page, cloudflare-record-comment, cloudflare-region-key, coredns-prefix,
      exoscale-apienv, exoscale-apikey, exoscale-apisecret, exoscale-apizone, exoscale-zones-cache-duration,
      godaddy-api-key, godaddy-api-secret, godaddy-api-ttl, google-batch-change-interval, google-batch-change-size,
      google-project, google-zone-visibility, ns1-endpoint, ns1-min-ttl, oci-compartment-ocid, oci-config-file,
      oci-zones-cache-duration, ovh-api-rate-limit, ovh-endpoint, pdns-api-key, pdns-server, pdns-server-id,
      pihole-password, pihole-server, rfc2136-batch-change-size, rfc2136-kerberos-password, rfc2136-kerberos-realm,
      rfc2136-kerberos-username, rfc2136-load-balancing-strategy, rfc2136-min-ttl, rfc2136-port,
      rfc2136-tsig-keyname, rfc2136-tsig-secret, rfc2136-tsig-secret-alg, tls-ca, tls-client-cert,
      tls-client-cert-key]
    lists: [aws-profile, aws-sd-create-tag, aws-zone-tags, inmemory-zone, rfc2136-host, rfc2136-zone, zone-id-filter,
      zone-name-filter]
    switches: [aws-evaluate-target-health, aws-prefer-cname, aws-sd-service-cleanup, aws-zone-match-parent,
      cloudflare-custom-hostnames, cloudflare-proxied, cloudflare-regional-services, coredns-strictly-owned,
      godaddy-api-ote, ns1-ignoressl, oci-auth-instance-principal, ovh-enable-cname-relative, pdns-skip-tls-verify,
      pihole-tls-skip-verify, rfc2136-axfr, rfc2136-gss-tsig, rfc2136-insecure, rfc2136-skip-tls-verify,
      rfc2136-tsig-axfr, rfc2136-use-tls]
  - to: [provider]
    registry: dynamodb
    values: [aws-api-retries, aws-assume-role, aws-assume-role-external-id]
  - to: [provider]
    mayBeEmpty: true
    values: [oci-zone-scope]
  - to: [provider]
    since: "0.23"
    values: [scaleway-zones-cache-duration]
    switches: [rfc2136-axfr-insecure]

  - refused: is set by the chart, from its other values
    values: [admission-lanes, admission-listen, anchor-template, backend, backend-url, dns-listen, lease, lease-role,
      metrics-address, metrics-listen, replica-dns-listen, replica-selector, rfc2136-server, site, state-file,
      tls-cert-file, tls-key-file, tsig-key-file, url, webhook-listen, webhook-provider-url]
    lists: [nameserver, peer, replica-service, secondary]
    switches: [webhook-server]
  - refused: cannot be used, since all containers read the cluster that the pod runs in
    values: [context, kubeconfig, release, server]
    lists: [manifests]
  - refused: would end the container, which must keep running
    switches: [help, once, version]

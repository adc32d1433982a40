"""What the settings mean together: which cannot be combined, and the rules and scope that they give."""

from collections import Counter
from collections.abc import Iterator

from dnssource.derive.rules import ANNOTATION_PREFIXES, LEGACY_PREFIX, Addressing, Checking, Naming, Rules, Withholding
from dnssource.model.feed import Scope
from dnssource.model.names import DomainFilter
from dnssource.model.probe import Timing
from dnssource.model.selector import Selector
from dnssource.model.sites import MAX_ZONE_TEXT, SiteOptions
from dnssource.outputs.push.providers import PROVIDERS, Provider
from dnssource.settings.table import Settings

_SOURCE_NEEDED = (
    "--backend={} needs --source (service, node or none). external-dns's own filters do not reach derived records, "
    "so repeat any --namespace, --label-filter, --annotation-filter, --service-type-filter, --target-net-filter "
    "and --exclude-target-net here"
)


def contradictions(settings: Settings) -> Iterator[str]:
    cluster, shared = settings.cluster, settings.shared
    if cluster.manifests and (cluster.kubeconfig or cluster.context):
        yield "--manifests cannot be combined with --kubeconfig or --context"
    if settings.asking.release and (settings.asking.url or cluster.manifests):
        yield "--release cannot be combined with --url or --manifests"
    if "none" in shared.source and len(shared.source) > 1:
        yield "--source=none cannot be combined with another source"
    if shared.ignore_hostname_annotation and not shared.fqdn_template:
        yield "--ignore-hostname-annotation needs --fqdn-template"
    if shared.txt_prefix and shared.txt_suffix:
        yield "--txt-prefix and --txt-suffix cannot be combined"


def backend_contradictions(settings: Settings) -> Iterator[str]:
    backend, shared = settings.backend, settings.shared
    if backend.backend != "embedded" and not shared.source:
        yield _SOURCE_NEEDED.format(backend.backend)
    for kind, flag, value, needed in (
        ("webhook", "--backend-url", backend.backend_url, True),
        ("webhook", "--backend-provider", backend.backend_provider, False),
        ("rfc2136", "--rfc2136-server", backend.rfc2136_server, True),
        ("embedded", "--secondary", backend.secondary, False),
    ):
        if value and backend.backend != kind:
            yield f"{flag} needs --backend={kind}"
        if needed and not value and backend.backend == kind:
            yield f"--backend={kind} needs {flag}"
    if backend.lease and settings.cluster.manifests:
        yield "--lease needs a cluster, and cannot be combined with --manifests"
    for flag, is_set, needs, given in (
        ("--lease-role", backend.lease_role, "--lease", backend.lease),
        ("--replica-selector", backend.replica_selector, "--lease", backend.lease),
        ("--anchor-template", settings.holding.anchor_template, "--lease", backend.lease),
        ("--replica-service", backend.replica_service, "--replica-selector", backend.replica_selector),
        ("--replica-service", backend.replica_service, "--replica-dns-listen", settings.listeners.replica_dns_listen),
        ("--admission-lanes", settings.holding.admission_lanes, "--replica-selector", backend.replica_selector),
    ):
        if is_set and not given:
            yield f"{flag} needs {needs}"
    if not shared.domain_filter and (backend.backend == "rfc2136" or backend.secondary):
        yield f"{'--secondary' if backend.secondary else '--backend=rfc2136'} needs --domain-filter, to know the zones"
    yield from _site_contradictions(settings)


def _site_contradictions(settings: Settings) -> Iterator[str]:
    backend, site, peers = settings.backend, settings.sites.site, settings.sites.peer
    if not peers:
        return
    for needed, is_given in (
        ("--site, this cluster's own name", site),
        ("--backend=embedded", backend.backend == "embedded"),
        ("--tsig-key-file, the key that all sites share", backend.tsig_key_file),
        ("--domain-filter, to know the zones", settings.shared.domain_filter),
    ):
        if not is_given:
            yield f"--peer needs {needed}"
    if backend.secondary:
        yield "--secondary cannot be combined with --peer: its copy would go on serving a site that has gone silent"
    if backend.lease and not backend.verify_server:
        yield "--peer with --lease needs --verify-server, a name for this site's replicas, which all make offers"
    if sum(map(len, settings.shared.domain_filter)) > MAX_ZONE_TEXT:
        yield f"with --peer, the names in --domain-filter may have {MAX_ZONE_TEXT} characters in all"
    for name, count in Counter([site, *(name for name, _ in peers)]).items():
        if count > 1:
            yield f"--peer: {name} is this site's own name" if name == site else f"--peer: two sites are called {name}"


def holding_contradictions(settings: Settings) -> Iterator[str]:
    holding = settings.holding
    for flag, file in (("--tls-cert-file", holding.tls_cert_file), ("--tls-key-file", holding.tls_key_file)):
        if holding.admission_listen and not file:
            yield f"--admission-listen needs {flag}"
        if file and not holding.admission_listen:
            yield f"{flag} needs --admission-listen"
    if holding.admission_listen and settings.cluster.manifests:
        yield "--admission-listen needs a cluster, and cannot be combined with --manifests"


def rules_of(settings: Settings, unset_ttl: int) -> Rules:
    shared, nodes, health = settings.shared, settings.nodes, settings.health
    prefixes: tuple[str, ...] = ANNOTATION_PREFIXES
    if prefix := shared.annotation_prefix:
        prefixes = (prefix, LEGACY_PREFIX) if shared.enable_legacy_annotation_prefix else (prefix,)
    return Rules(
        Naming(
            sources=shared.source or ("service",),
            namespaces=shared.namespace,
            service_types=shared.service_type_filter,
            label_filter=shared.label_filter or Selector(),
            annotation_filter=shared.annotation_filter or Selector(),
            annotation_prefixes=prefixes,
            copy_legacy_annotations=shared.enable_legacy_annotation_prefix,
            domains=DomainFilter(
                shared.domain_filter,
                shared.exclude_domains,
                shared.regex_domain_filter or "",
                shared.regex_domain_exclusion or "",
            ),
            templates=shared.fqdn_template,
            node_templates=nodes.node_fqdn_template,
            combine_template=shared.combine_fqdn_annotation,
            ignore_hostname_annotation=shared.ignore_hostname_annotation,
            # The embedded backend has no earlier records to fall back on, so holding would take its names down.
            holds_guesses=settings.backend.backend != "embedded",
        ),
        Addressing(
            node_selector=nodes.node_selector or Selector(),
            publish_internal_services=shared.publish_internal_services,
            publish_host_ip=shared.publish_host_ip,
            publish_not_ready=shared.always_publish_not_ready_addresses,
            expose_internal_ipv6=shared.expose_internal_ipv6,
            nets=shared.target_net_filter,
            excluded_nets=shared.exclude_target_net,
            default_ttl=nodes.default_ttl or shared.min_ttl or unset_ttl,
        ),
        Withholding(
            exclude_unschedulable=shared.exclude_unschedulable,
            exclude_taints=nodes.exclude_taint,
            ignore_exclude_label=nodes.ignore_exclude_label,
            rejoin_delay=nodes.rejoin_delay,
            floor=nodes.min_targets,
            cap=nodes.max_targets,
            most_targets=provider_of(settings).most_targets or 0,
            spread_key=nodes.spread_key,
        ),
        Checking(health.probe, health.endpoints_from, health.probe_annotations),
    )


def provider_of(settings: Settings) -> Provider:
    backend = settings.backend
    if backend.backend == "embedded":
        return PROVIDERS["rfc2136"]._replace(lag=0)
    return PROVIDERS.get((backend.backend_provider or backend.backend).lower(), Provider())


def site_options_of(settings: Settings) -> SiteOptions | None:
    site, peers = settings.sites.site, settings.sites.peer
    return SiteOptions(site, dict(peers), settings.backend.verify_server) if site and peers else None


def is_lag_given(settings: Settings) -> bool:
    backend = settings.backend
    return backend.propagation_delay is not None or bool(backend.verify_server) or backend.backend == "embedded"


def node_ttl_of(settings: Settings) -> int:
    """For a name that lists nodes and has no TTL of its own. It rests on no answer, so that replicas agree."""
    provider = provider_of(settings)
    lag = (settings.backend.propagation_delay or 0) if is_lag_given(settings) else provider.lag
    return settings.nodes.default_ttl or settings.shared.min_ttl or provider.default_ttl(lag)


def timing_of(settings: Settings) -> Timing:
    health = settings.health
    return Timing(health.probe_interval, health.probe_timeout, health.probe_fall, health.probe_rise)


def scope_of(naming: Naming) -> Scope:
    return Scope("service" in naming.sources, naming.namespaces, naming.label_filter, naming.service_types)

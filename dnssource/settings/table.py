"""The settings. The flags, their help, the variables, the file's keys and docs/settings.md all follow from here.

`--help` imports this module, so it imports nothing slow.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from ipaddress import IPv4Network, IPv6Network
from typing import Any, NamedTuple

from dnssource.derive.rules import DEFAULT_CAP, DEFAULT_SPREAD_KEY, Floor, parse_cap, parse_service, parse_ttl
from dnssource.model.duration import parse_duration
from dnssource.model.names import HostPort
from dnssource.model.objects import SERVICE_TYPES, Ref
from dnssource.model.pattern import parse_pattern
from dnssource.model.probe import Check, parse_check
from dnssource.model.selector import Selector, TaintPattern
from dnssource.settings import values
from dnssource.settings.values import boolean, one_of
from dnssource.template import Template

ENV_PREFIX = "DNSSOURCE_"
DEFAULT_WEBHOOK = "127.0.0.1:8888"  # where external-dns looks for its provider


class Option(NamedTuple):
    """One setting: its help, its default and how its text is parsed."""

    metavar: str  # empty for a switch
    help: str
    parse: Callable[[str], object]
    default: str
    many: bool
    name: str = ""
    group: str = ""  # the field of Settings

    @property
    def key(self) -> str:
        return self.name.replace("_", "-")

    @property
    def flag(self) -> str:
        return f"--{self.key}"

    @property
    def variable(self) -> str:
        return ENV_PREFIX + self.name.upper()


def _one(metavar: str, text: str, parse: Callable[[str], object] = str, default: str = "") -> Any:
    return field(metadata={"option": Option(metavar, text, parse, default, many=False)})


def _many(metavar: str, text: str, parse: Callable[[str], object] = str) -> Any:
    return field(metadata={"option": Option(metavar, text, parse, "", many=True)})


def _switch(text: str, default: str = "false") -> Any:
    return _one("", text, boolean, default)


@dataclass(frozen=True)
class Cluster:
    kubeconfig: str | None = _one("FILE", "Without it: the pod's own credentials, then the usual kubeconfig.")
    context: str | None = _one("NAME", "The kubeconfig's context.")
    manifests: tuple[str, ...] = _many("PATH", "Read objects from a file, a folder or - instead of a cluster.")


@dataclass(frozen=True)
class AsInExternalDns:
    source: tuple[str, ...] = _many(
        "KIND",
        "What gets names: service, node or none. The embedded backend takes service; the others need it given.",
        values.source,
    )
    namespace: tuple[str, ...] = _many("NAME", "Only Services in this namespace.", values.namespace)
    label_filter: Selector | None = _one("SELECTOR", "Only objects with these labels get names.", Selector.parse)
    annotation_filter: Selector | None = _one("SELECTOR", "Likewise for annotations.", Selector.parse)
    annotation_prefix: str | None = _one(
        "PREFIX", "Replaces both of external-dns's prefixes.", values.annotation_prefix
    )
    enable_legacy_annotation_prefix: bool = _switch(
        "Read the alpha prefix beside --annotation-prefix too, and show its keys to filters and templates as new ones."
    )
    service_type_filter: tuple[str, ...] = _many("TYPE", "Only Services of this type.", one_of(*SERVICE_TYPES))
    domain_filter: tuple[str, ...] = _many(
        "DOMAIN", "Only names in this domain. For the embedded backend, each is a zone.", values.domain
    )
    exclude_domains: tuple[str, ...] = _many("DOMAIN", "No names in this domain.", values.domain)
    regex_domain_filter: str | None = _one(
        "REGEX", "Only names that match, in Go's syntax. It overrides both lists of domains.", parse_pattern
    )
    regex_domain_exclusion: str | None = _one("REGEX", "No names that match. It overrides them too.", parse_pattern)
    fqdn_template: tuple[Template, ...] = _many(
        "TEMPLATE", "Names a Service without a hostname annotation: {{.Name}}.example.org.", Template.parse
    )
    combine_fqdn_annotation: bool = _switch("Use the template beside the annotations, or a node's own name.")
    ignore_hostname_annotation: bool = _switch("Use the template alone.")
    publish_internal_services: bool = _switch("Publish the cluster IPs of ClusterIP Services.")
    publish_host_ip: bool = _switch("Publish the host IPs of a headless Service's pods.")
    always_publish_not_ready_addresses: bool = _switch("Publish a headless Service's endpoints even when not ready.")
    expose_internal_ipv6: bool = _switch("Add nodes' internal IPv6 addresses to their external ones.")
    exclude_unschedulable: bool = _switch("Withhold cordoned nodes.", "true")
    target_net_filter: tuple[IPv4Network | IPv6Network, ...] = _many(
        "CIDR", "Only derived addresses in this network.", values.network
    )
    exclude_target_net: tuple[IPv4Network | IPv6Network, ...] = _many(
        "CIDR", "No derived addresses in this network.", values.network
    )
    min_ttl: int | None = _one(
        "DURATION", "The TTL where none is set. It raises no TTL, and --default-ttl overrides it.", values.ttl_or_unset
    )
    txt_owner_id: str = _one("ID", "external-dns's own: only its records are pushed to.", str, "default")
    txt_prefix: str | None = _one("TEXT", "external-dns's own, to find the ownership records.")
    txt_suffix: str | None = _one("TEXT", "Likewise.")
    txt_wildcard_replacement: str | None = _one("TEXT", "Likewise.")
    migrate_from_txt_owner: str | None = _one("ID", "external-dns's own: this owner's records count as ours too.")
    txt_encrypt_enabled: bool = _switch("external-dns's own: the ownership records cannot be read.")
    registry: str = _one(
        "KIND",
        "external-dns's own. Only txt has owners that dnssource can read.",
        one_of("txt", "noop", "dynamodb", "crd", "aws-sd"),
        "txt",
    )
    policy: str | None = _one(
        "POLICY",
        "external-dns's own. Only under sync does a record that moves leave its old zone.",
        one_of("sync", "upsert-only", "create-only"),
    )
    dry_run: bool = _switch("Log each write to the backend, and make none.")
    log_level: str = _one(
        "LEVEL",
        "debug, info, warning or error.",
        one_of("debug", "info", "warning", "error", warn="warning", fatal="error", panic="error", trace="debug"),
        "info",
    )
    log_format: str = _one("FORMAT", "text or json.", one_of("text", "json"), "text")


@dataclass(frozen=True)
class Nodes:
    node_selector: Selector | None = _one("SELECTOR", "The nodes of NodePort and node names.", Selector.parse)
    exclude_taint: tuple[TaintPattern, ...] = _many(
        "KEY[=VALUE][:EFFECT]", "Another taint that marks a node as Leaving. The key * is any.", TaintPattern.parse
    )
    ignore_exclude_label: bool = _switch("Publish nodes labelled exclude-from-external-load-balancers.")
    min_targets: Floor = _one("N[%]", "Let marked nodes back in while a name has fewer members.", Floor.parse, "1")
    max_targets: int = _one("N", "At most this many nodes in a name; 0 for no cap.", parse_cap, str(DEFAULT_CAP))
    spread_key: str = _one("LABEL", "A capped name spreads over its values.", values.label_key, DEFAULT_SPREAD_KEY)
    rejoin_delay: float = _one("DURATION", "Withhold a node until it has been Ready this long.", parse_duration, "0s")
    node_fqdn_template: tuple[Template, ...] = _many(
        "TEMPLATE", "Names nodes, in place of --fqdn-template.", Template.parse
    )
    default_ttl: int | None = _one(
        "DURATION",
        "For derived names, and all that list nodes, without a TTL of their own. "
        "Otherwise 60s; with another backend, only names that list nodes get one, which fits the provider.",
        parse_ttl,
    )


@dataclass(frozen=True)
class HealthSettings:
    endpoints_from: tuple[tuple[str, Ref | None], ...] = _many(
        "[DOMAIN=]NAMESPACE/NAME",
        "Withhold nodes on which this Service has no serving endpoint.",
        values.by_domain(parse_service),
    )
    probe: tuple[tuple[str, Check | None], ...] = _many(
        "[DOMAIN=]SPEC",
        "Withhold nodes that fail tcp, tcp:PORT, http:PORT/PATH or https:PORT/PATH; or none.",
        values.by_domain(parse_check),
    )
    probe_annotations: bool = _switch("Let objects ask for probes with dnssource/probe.", "true")
    probe_interval: float = _one("DURATION", "Between one probe's attempts.", values.time_limit, "1s")
    probe_timeout: float = _one("DURATION", "For one whole attempt.", values.time_limit, "1s")
    probe_fall: int = _one("N", "This many failed attempts mark a node.", values.count, "3")
    probe_rise: int = _one("N", "This many passes in a row end the mark.", values.count, "10")


@dataclass(frozen=True)
class Listeners:
    webhook_listen: HostPort = _one(
        "HOST:PORT", "The webhook, the status routes and /ui.", HostPort.parse, DEFAULT_WEBHOOK
    )
    metrics_listen: HostPort = _one("HOST:PORT", "/healthz, /readyz and /metrics.", HostPort.parse, "0.0.0.0:8080")
    status_listen: HostPort | None = _one("HOST:PORT", "GET /records, the status routes and /ui.", HostPort.parse)
    dns_listen: HostPort = _one(
        "HOST:PORT", "The embedded backend's DNS, UDP and TCP.", HostPort.parse, "127.0.0.1:1053"
    )
    replica_dns_listen: HostPort | None = _one(
        "HOST:PORT", "The same on a second port, at which --replica-service lists the replicas.", HostPort.parse
    )


@dataclass(frozen=True)
class BackendSettings:
    backend: str = _one("KIND", "embedded, webhook or rfc2136.", one_of("embedded", "webhook", "rfc2136"), "embedded")
    state_file: str | None = _one("FILE", "Keeps external-dns's records and what DNS served across restarts.")
    startup_grace: float | None = _one(
        "DURATION",
        "With no stored state, SERVFAIL unknown names and hold drains until a sync, or this long. "
        "Without it, only drains wait, for 70s. Give 0s where no external-dns runs.",
        parse_duration,
    )
    backend_url: str | None = _one("URL", "The webhook provider behind --backend=webhook.", values.url)
    backend_provider: str | None = _one(
        "NAME", "That provider's name, such as aws, for its TTLs, lag and limits. An unknown one gets cautious figures."
    )
    backend_timeout: float = _one(
        "DURATION",
        "How long a sync waits for another backend. Keep it under external-dns's 15s.",
        values.time_limit,
        "12s",
    )
    rfc2136_server: HostPort | None = _one("HOST:PORT", "The primary behind --backend=rfc2136.", values.peer)
    tsig_key_file: str | None = _one(
        "FILE", "A key in BIND's format, for updates, transfers, NOTIFY and the offers of sites."
    )
    nameserver: tuple[str, ...] = _many("NAME", "An NS record of the embedded backend's zones.", values.host_name)
    secondary: tuple[HostPort, ...] = _many("HOST:PORT", "A secondary of the embedded backend.", values.peer)
    verify_server: tuple[HostPort, ...] = _many(
        "HOST[:PORT]", "An authoritative server that must drop a node before it counts as drained.", values.name_server
    )
    propagation_delay: float | None = _one(
        "DURATION",
        "How long the backend's servers may lag. With neither this nor --verify-server, "
        "it is the provider's figure, or the zone's name servers are asked.",
        parse_duration,
    )
    resolver: HostPort | None = _one(
        "HOST[:PORT]", "Where those name servers are looked up. Otherwise the system's resolver.", values.name_server
    )
    lease: Ref | None = _one(
        "NAMESPACE/NAME",
        "Of the replicas that share this Lease, only its holder writes or feeds secondaries.",
        values.lease,
    )
    lease_role: str | None = _one(
        "NAME", "A Role in its namespace, with which the Lease and its ConfigMap are to be deleted.", values.object_name
    )
    replica_selector: Selector | None = _one(
        "SELECTOR", "The replicas' pods there, which are moved apart once they need not share a node.", Selector.parse
    )
    replica_service: tuple[str, ...] = _many(
        "NAME", "A Service there, in which replicas stay listed while their external-dns fails.", values.object_name
    )
    push: bool = _switch("Write changed targets to another backend at once, without waiting for a sync.", "true")


@dataclass(frozen=True)
class Sites:
    site: str | None = _one("NAME", "This cluster's name among those that serve the zones together.", values.site_name)
    peer: tuple[tuple[str, HostPort], ...] = _many(
        "NAME=HOST[:PORT]", "Another site, and the address of its DNS. Needs --tsig-key-file.", values.site_peer
    )


@dataclass(frozen=True)
class Holding:
    admission_listen: HostPort | None = _one(
        "HOST:PORT", "The admission webhook that holds evictions until DNS has let go of their node.", HostPort.parse
    )
    tls_cert_file: str | None = _one("FILE", "Its certificate, in PEM form. It is read again when it changes.")
    tls_key_file: str | None = _one("FILE", "That certificate's key.")
    max_hold: float = _one(
        "DURATION", "Ends a node's hold. It is 90s at most under an autoscaler's taint.", values.time_limit, "6m"
    )
    max_spot_hold: float = _one("DURATION", "Ends a spot node's hold; 0s for none.", parse_duration, "30s")
    admission_lanes: int | None = _one(
        "N", "Label each replica dnssource/lane=1 to N, so that the webhook can call several.", values.count
    )
    anchor_template: str | None = _one(
        "NAME",
        "A PodTemplate and DaemonSet beside the Lease, for the pod on each listed node that drainers must evict.",
        values.object_name,
    )


@dataclass(frozen=True)
class Asking:
    url: str | None = _one(
        "URL",
        f"Its webhook or status listener. Without it: http://{DEFAULT_WEBHOOK}, then the release.",
        values.url,
    )
    release: str | None = _one("[NAMESPACE/]NAME", "The release to ask, if the cluster has several.", values.release)


@dataclass(frozen=True)
class Settings:
    """Every setting's parsed value, in the groups that --help shows."""

    cluster: Cluster = field(metadata={"title": "Cluster"})
    shared: AsInExternalDns = field(metadata={"title": "As in external-dns"})
    nodes: Nodes = field(metadata={"title": "Nodes"})
    health: HealthSettings = field(metadata={"title": "Health"})
    listeners: Listeners = field(metadata={"title": "Listeners"})
    backend: BackendSettings = field(metadata={"title": "Backend"})
    sites: Sites = field(metadata={"title": "Sites"})
    holding: Holding = field(metadata={"title": "Holding drains"})
    asking: Asking = field(metadata={"title": "Asking a running instance"})


def _options() -> Iterator[Option]:
    for group in fields(Settings):
        for item in fields(group.type):  # type: ignore[arg-type]
            yield item.metadata["option"]._replace(name=item.name, group=group.name)


TITLES: dict[str, str] = {group.name: group.metadata["title"] for group in fields(Settings)}
OPTIONS = {option.name: option for option in _options()}

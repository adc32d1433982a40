"""From a Kubernetes object's JSON to our values, for both feeds."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from sys import intern
from typing import Any, NamedTuple, TypeVar

import msgspec

from dnssource.cluster import schema
from dnssource.model.annotated import Annotated
from dnssource.model.errors import quote
from dnssource.model.names import parse_address, spell_address
from dnssource.model.objects import (
    BalancerEntry,
    Endpoint,
    EndpointSlice,
    Node,
    NodeAddress,
    Object,
    Pod,
    Port,
    Ref,
    Service,
)
from dnssource.model.own_pods import OwnPod
from dnssource.model.selector import Taint

SERVICE_NAME_LABEL = "kubernetes.io/service-name"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"  # a second copy of the whole object
_EMPTY: dict[str, str] = {}
_HEADER = msgspec.json.Decoder(schema.Header)
# kubectl reads YAML 1.1, which has all these spellings.
_FLAGS = dict.fromkeys(("true", "yes", "y", "on"), True) | dict.fromkeys(("false", "no", "n", "off"), False)

Value = Object | Pod | Annotated | OwnPod
_Typed = TypeVar("_Typed", schema.NodeAddress, schema.NodeCondition)


class Kind(NamedTuple):
    """A kind of Kubernetes object, and how to turn its JSON into our value."""

    name: str  # as in a manifest
    group: str
    decoder: msgspec.json.Decoder[Any]
    build: Callable[[Ref, Any, list[str]], Value | None]
    word: str = ""  # in a Ref, where that is not the name in lower case

    @property
    def resource(self) -> str:
        name = self.name.lower().replace("proxy", "proxie")
        return name + ("es" if name.endswith("s") else "s")


class Decoded(NamedTuple):
    """One object after decoding: its value, and whatever was wrong with it."""

    ref: Ref  # its name is empty if it has none
    version: str
    value: Value | None  # None without faults: of no use to us. None with faults: unreadable
    faults: tuple[str, ...] = ()


def decode(kind: Kind, data: bytes | msgspec.Raw) -> Decoded:
    """Never fails: what is wrong comes back as faults."""
    faults: list[str] = []
    try:
        source = kind.decoder.decode(data)
        ref = _ref(kind, source.metadata)
        if not ref.name:
            raise ValueError("it has no metadata.name")
        value = kind.build(ref, source, faults)
        return Decoded(ref, source.metadata.resource_version or "", value, tuple(faults))
    except ValueError as error:
        identity = schema.Identity()
        with suppress(ValueError):
            identity = _HEADER.decode(data).metadata or identity
        return Decoded(_ref(kind, identity), identity.resource_version or "", None, (f"cannot be read: {error}",))


def _ref(kind: Kind, identity: schema.Identity) -> Ref:
    namespace = "" if kind is NODE else intern(identity.namespace or "default")
    return Ref(intern(kind.word or kind.name.lower()), namespace, intern(identity.name or ""))


def _node(ref: Ref, node: schema.Node, faults: list[str]) -> Node:
    spec, status = node.spec or schema.NodeSpec(), node.status or schema.NodeStatus()
    ready = next(_of_type("ready", status.conditions), schema.NodeCondition())
    network = next(_of_type("networkunavailable", status.conditions), schema.NodeCondition())
    info = status.node_info or schema.NodeSystemInfo()
    return Node(
        name=ref.name,
        uid=node.metadata.uid or "",
        labels=_labels(node.metadata.labels),
        annotations=annotations_of(node.metadata.annotations),
        external=_addresses((each.address for each in _of_type("externalip", status.addresses)), faults),
        internal=_addresses((each.address for each in _of_type("internalip", status.addresses)), faults),
        taints=tuple(
            Taint(intern(taint.key), taint.value or "", intern(taint.effect or ""))
            for taint in spec.taints or ()
            if taint and taint.key
        ),
        unschedulable=_flag(spec.unschedulable, False),
        deleting=bool(node.metadata.deletion_timestamp),
        ready=_condition(ready.status),
        ready_since=_time(ready.last_transition_time, faults),
        network_unavailable=str(network.status).lower() == "true",
        listed_addresses=tuple(
            NodeAddress(intern(each.type or ""), each.address or "") for each in status.addresses or () if each
        ),
        provider_id=spec.provider_id or "",
        architecture=intern(info.architecture or ""),
        operating_system=intern(info.operating_system or ""),
    )


def _of_type(wanted: str, entries: list[_Typed | None] | None) -> Iterator[_Typed]:
    """In any case: a hand-written `externalIP` that was overlooked would publish the private address."""
    return (entry for entry in entries or () if entry and entry.type and entry.type.lower() == wanted)


def _service(ref: Ref, service: schema.Service, faults: list[str]) -> Service:
    spec = service.spec or schema.ServiceSpec()
    balancer = service.status and service.status.load_balancer
    ingress = [each for each in (balancer.ingress if balancer else None) or () if each]
    cluster_ips = spec.cluster_ips or [spec.cluster_ip]
    headless = "None" in (spec.cluster_ip, cluster_ips[0])
    return Service(
        namespace=ref.namespace,
        name=ref.name,
        uid=service.metadata.uid or "",
        labels=_labels(service.metadata.labels),
        annotations=annotations_of(service.metadata.annotations),
        type=spec.type or "ClusterIP",
        headless=headless,
        selector=_labels(spec.selector),
        cluster_ips=() if headless else _addresses(cluster_ips, faults),
        external_ips=_addresses(spec.external_ips or (), faults),
        external_name=spec.external_name or "",
        balancer=tuple(BalancerEntry(_address(each.ip, faults), each.hostname or "") for each in ingress),
        ip_families=tuple(filter(None, spec.ip_families or ())),
        ports=_ports(filter(None, spec.ports or ()), faults),
        local=spec.external_traffic_policy == "Local",
        health_check_port=port if 0 < (port := spec.health_check_node_port or 0) < 65536 else 0,
        sticky=spec.session_affinity == "ClientIP",
        publish_not_ready=_flag(spec.publish_not_ready_addresses, False),
        traffic_distribution=intern(spec.traffic_distribution or ""),
    )


def _ports(ports: Iterable[schema.ServicePort], faults: list[str]) -> tuple[Port, ...]:
    found = []
    for port in ports:
        protocol, node_port = (port.protocol or "TCP").upper(), port.node_port or 0
        if node_port and not (protocol in ("TCP", "UDP", "SCTP") and 0 < node_port < 65536):
            faults.append(f"{quote(f'{node_port}/{protocol}')} is not a node port")
            node_port = 0
        found.append(Port(intern(port.name or ""), intern(protocol), port.port or 0, node_port))
    return tuple(found)


def _slice(ref: Ref, source: schema.EndpointSlice, faults: list[str]) -> EndpointSlice | None:
    service = (source.metadata.labels or {}).get(SERVICE_NAME_LABEL)
    if not service or source.address_type == "FQDN":
        return None
    endpoints = [_endpoint(endpoint, faults) for endpoint in source.endpoints or () if endpoint]
    return EndpointSlice(ref.namespace, ref.name, intern(service), tuple(filter(None, endpoints)))


def _endpoint(endpoint: schema.Endpoint, faults: list[str]) -> Endpoint | None:
    # Not through parse_address: each pod's address appears once, and would push the nodes' addresses out of its cache.
    address = _address(endpoint.addresses[0], faults, spell_address) if endpoint.addresses else ""
    if not address:
        return None
    conditions, target = endpoint.conditions or schema.EndpointConditions(), endpoint.target_ref
    ready = _flag(conditions.ready, True)
    return Endpoint(
        address=address,
        node=intern(endpoint.node_name or ""),
        pod=(target.name or "") if target and target.kind in ("Pod", None) else "",
        hostname=endpoint.hostname or "",
        ready=ready,
        serving=_flag(conditions.serving, ready),
        terminating=_flag(conditions.terminating, False),
    )


def _pod(ref: Ref, pod: schema.Pod, faults: list[str]) -> Pod:
    spec = pod.spec or schema.PodSpec()
    return Pod(
        namespace=ref.namespace,
        name=ref.name,
        labels=_labels(pod.metadata.labels),
        annotations=annotations_of(pod.metadata.annotations),
        hostname=spec.hostname or "",
        node=intern(spec.node_name or ""),
        host_ip=_address(pod.status.host_ip, faults) if pod.status else "",
    )


def _labels(labels: schema.Labels) -> dict[str, str]:
    return {intern(key): intern(value or "") for key, value in labels.items()} if labels else _EMPTY


def annotations_of(annotations: schema.Labels) -> dict[str, str]:
    return {intern(key): value or "" for key, value in (annotations or {}).items() if key != _LAST_APPLIED} or _EMPTY


def _address(text: str | None, faults: list[str], parse: Callable[[str], str] = parse_address) -> str:
    try:
        return parse(text) if text else ""
    except ValueError as error:
        faults.append(str(error))
        return ""


def _addresses(texts: Iterable[str | None], faults: list[str]) -> tuple[str, ...]:
    return tuple({address: None for text in texts if (address := _address(text, faults))})


def _flag(flag: schema.Flag, default: bool) -> bool:
    if not isinstance(flag, str):
        return default if flag is None else flag
    if flag.lower() not in _FLAGS:
        raise ValueError(f"{quote(flag)} is neither true nor false")
    return _FLAGS[flag.lower()]


def _condition(status: schema.Flag) -> str:
    text = "" if status is None else str(status).capitalize()
    if text not in ("True", "False", "Unknown", ""):
        raise ValueError(f"its Ready condition is {quote(str(status))}, not True, False or Unknown")
    return intern(text)


def _time(text: str | None, faults: list[str]) -> float:
    if not text:
        return 0
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        faults.append(f"{quote(text)} is not a time, such as 2025-01-31T12:00:00Z")
        return 0
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


# Not strict, as YAML's numbers arrive as text.
NODE = Kind("Node", "", msgspec.json.Decoder(schema.Node, strict=False), _node)
SERVICE = Kind("Service", "", msgspec.json.Decoder(schema.Service, strict=False), _service)
SLICE = Kind("EndpointSlice", "discovery.k8s.io", msgspec.json.Decoder(schema.EndpointSlice, strict=False), _slice)
POD = Kind("Pod", "", msgspec.json.Decoder(schema.Pod, strict=False), _pod)

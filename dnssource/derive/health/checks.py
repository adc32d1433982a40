"""Which probe, and whose endpoints, an object asks for in each of its names."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from dnssource.derive.rules import Checking, parse_service
from dnssource.derive.select.marks import Health
from dnssource.derive.sources.annotations import Annotations
from dnssource.model.annotated import OUR_PREFIX
from dnssource.model.names import is_within, parse_name
from dnssource.model.objects import Service
from dnssource.model.probe import Check, Route, parse_check

PROBE, ENDPOINTS_FROM = OUR_PREFIX + "probe", OUR_PREFIX + "endpoints-from"
_USUAL_NODE_PORTS = range(30000, 32768)

_T = TypeVar("_T")
_ByDomain = Iterable[tuple[str, _T | None]]


def health_of(name: str, annotations: Annotations, rules: Checking, owner: Service | None) -> Health | None:
    """`owner` is the annotated object, if that is a Service whose ports we know."""
    check = _check(name, annotations, rules, owner)
    service = _choose(name, annotations, ENDPOINTS_FROM, parse_service, rules.endpoints_from)
    return Health(check, service) if check or service else None


def _check(name: str, annotations: Annotations, rules: Checking, owner: Service | None) -> Check | None:
    if rules.probe_annotations:
        check = _choose(name, annotations, PROBE, parse_check, rules.probes)
    else:
        check = _longest(name, rules.probes)
        if (holder := annotations.holder(PROBE)).has(PROBE):
            holder.report("BadAnnotation", f"{PROBE}: it is ignored under --no-probe-annotations")
    try:
        # external-dns sends names as they were typed, and this one goes into a header.
        return check and _with_port(check, owner).for_name(parse_name(name))
    except ValueError as error:
        annotations.holder(PROBE).report("BadProbe", f"not probed: {error}")
        return None


def _with_port(check: Check, owner: Service | None) -> Check:
    if not check.port and owner and owner.health_check_port:
        # kube-proxy on our own node would take a connection to the Service's port straight to a pod.
        check = Check("http", owner.health_check_port, "/healthz")
    if not (port := check.port or (owner and _first_tcp_port(owner))):
        raise ValueError("plain tcp needs a Service with a TCP port; give tcp:PORT or none")
    return check._replace(port=port, route=_route(port, owner))


def _route(port: int, owner: Service | None) -> Route:
    if owner and port == owner.health_check_port:
        return Route.HEALTH_CHECK
    if owner and any(each.node_port == port and each.protocol == "TCP" for each in owner.ports):
        if owner.local:
            return Route.LOCAL_POD
        return Route.SAME_POD if owner.sticky else Route.ANY_POD
    # An Ingress may be probed on the node port of its controller, whose Service we do not know.
    return Route.ANY_POD if port in _USUAL_NODE_PORTS else Route.DIRECT


def _first_tcp_port(service: Service) -> int | None:
    """Its node port if it has one. kube-proxy takes a connection to a balancer's own port past the node, to a pod."""
    ports = (port for port in service.ports if port.protocol == "TCP")
    return next((port.node_port if service.type == "NodePort" else port.node_port or port.port for port in ports), None)


def _choose(
    name: str, annotations: Annotations, key: str, parse: Callable[[str], _T | None], flags: _ByDomain[_T]
) -> _T | None:
    """A bad annotation means none. The flag is no stand-in, since its owner asked for something else."""
    annotations = annotations.holder(key)
    if not annotations.has(key):
        return _longest(name, flags)
    try:
        return parse(text) if (text := annotations.text(key)) else None
    except ValueError as error:
        annotations.report("BadAnnotation", f"{key}: {error}")
        return None


def _longest(name: str, flags: _ByDomain[_T]) -> _T | None:
    covering = {domain: value for domain, value in flags if not domain or is_within(name, domain)}
    return covering[max(covering, key=len)] if covering else None

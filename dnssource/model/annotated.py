"""Objects for which external-dns sends records. We read their annotations, and little else."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from dnssource.model.objects import Ref
from dnssource.model.record import Key, Property

OUR_PREFIX = "dnssource/"
GATEWAY_API = "gateway.networking.k8s.io"
GATEWAY = "gtw"  # kubectl's short name for the Gateway API's Gateway. In a record's label, `gateway` is Istio's


class AnnotatedKind(NamedTuple):
    name: str  # as in a manifest
    group: str
    has_spec: bool = False  # we need more than its metadata: its parents, addresses or provider properties
    older_group: str = ""


_TRAEFIK = ("IngressRoute", "IngressRouteTCP", "IngressRouteUDP")
_ROUTES = ("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute")
# By the first word of a record's `resource` label.
ANNOTATED_KINDS = {
    "service": AnnotatedKind("Service", ""),
    "ingress": AnnotatedKind("Ingress", "networking.k8s.io"),
    **{name.lower(): AnnotatedKind(name, GATEWAY_API, has_spec=True) for name in (*_ROUTES, "ListenerSet")},
    GATEWAY: AnnotatedKind("Gateway", GATEWAY_API, has_spec=True),
    "crd": AnnotatedKind("DNSEndpoint", "externaldns.k8s.io", has_spec=True),
    **{name.lower(): AnnotatedKind(name, "traefik.io", older_group="traefik.containo.us") for name in _TRAEFIK},
    "gateway": AnnotatedKind("Gateway", "networking.istio.io"),
    "virtualservice": AnnotatedKind("VirtualService", "networking.istio.io", has_spec=True),
    "HTTPProxy": AnnotatedKind("HTTPProxy", "projectcontour.io"),
    "host": AnnotatedKind("Host", "getambassador.io"),
    "route": AnnotatedKind("Route", "route.openshift.io"),
    "routegroup": AnnotatedKind("RouteGroup", "zalando.org"),
    "tcpingress": AnnotatedKind("TCPIngress", "configuration.konghq.com"),
    "f5-virtualserver": AnnotatedKind("VirtualServer", "cis.f5.com"),
    "f5-transportserver": AnnotatedKind("TransportServer", "cis.f5.com"),
}


class Annotated(Struct, frozen=True, gc=False):
    ref: Ref
    uid: str = ""
    annotations: dict[str, str] = {}
    parents: tuple[Ref, ...] = ()  # whose annotations apply to it, as a Gateway's do to a route
    properties: dict[Key, tuple[Property, ...]] = {}  # a DNSEndpoint's, which gives them for each record
    addresses: tuple[str, ...] = ()  # in a Gateway's status, as written. They may be host names


class AnnotationQuery(Struct, frozen=True):
    """The annotations of one kind's objects, in one namespace or in all."""

    kind: str
    namespace: str
    prefixes: tuple[str, ...]  # external-dns's, whether it reads them or not

    def covers(self, ref: Ref) -> bool:
        return ref.kind == self.kind and self.namespace in ("", ref.namespace)


class QueryState(NamedTuple):
    """How a query stands, once it has first listed or failed."""

    known: bool  # we have all of its objects, though a passing failure may delay their changes
    error: str = ""  # why it is failing now


def relevant(annotations: Mapping[str, str], prefixes: tuple[str, ...]) -> dict[str, str]:
    """Ours, even with a slip in the prefix, and external-dns's. An ingress controller's can be many times as large."""
    return {key: value for key, value in annotations.items() if key.startswith(prefixes) or "dnssource" in key.lower()}

"""The parts of Kubernetes objects that DNS depends on. Most classes stand for the Kubernetes type of their name.

Nothing here changes with a heartbeat, so an equal object means that there is nothing to do.
Addresses are spelled as `parse_address` gives them.
"""

from typing import NamedTuple

from msgspec import Struct

from dnssource.model.selector import Selector, Taint

SERVICE_TYPES = ("ClusterIP", "NodePort", "LoadBalancer", "ExternalName")


class Ref(NamedTuple):
    """Identifies a Kubernetes object. A Node's namespace is empty."""

    kind: str  # in lower case, such as node or httproute
    namespace: str
    name: str

    @classmethod
    def parse(cls, resource: str) -> "Ref":
        kind, _, rest = resource.partition("/")
        namespace, _, name = rest.rpartition("/")
        return cls(kind, namespace, name)

    def __str__(self) -> str:
        """As in a record's `resource` label."""
        return "/".join(filter(None, self))


class NodeAddress(Struct, frozen=True, gc=False):
    type: str
    address: str


class Node(Struct, frozen=True, gc=False):
    name: str
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    external: tuple[str, ...] = ()
    internal: tuple[str, ...] = ()
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    deleting: bool = False
    ready: str = ""  # the Ready condition: True, False, Unknown, or empty where there is none
    ready_since: float = 0  # its last transition, in seconds since the epoch
    network_unavailable: bool = False  # the condition
    listed_addresses: tuple[NodeAddress, ...] = ()  # of every type, in the Node's own order and spelling
    # Only templates read the rest.
    provider_id: str = ""
    architecture: str = ""
    operating_system: str = ""

    @property
    def ref(self) -> Ref:
        return Ref("node", "", self.name)


class Port(Struct, frozen=True, gc=False):
    name: str = ""
    protocol: str = "TCP"  # or UDP or SCTP
    port: int = 0
    node_port: int = 0  # 0 where there is none


class BalancerEntry(Struct, frozen=True, gc=False):
    """One entry of a Service's status.loadBalancer.ingress."""

    ip: str = ""
    hostname: str = ""


class Service(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    type: str = "ClusterIP"
    headless: bool = False
    selector: dict[str, str] = {}
    cluster_ips: tuple[str, ...] = ()
    external_ips: tuple[str, ...] = ()
    external_name: str = ""
    balancer: tuple[BalancerEntry, ...] = ()
    ip_families: tuple[str, ...] = ()  # IPv4, IPv6; none means both
    ports: tuple[Port, ...] = ()
    local: bool = False  # externalTrafficPolicy: Local
    health_check_port: int = 0  # healthCheckNodePort, which only a LoadBalancer under the Local policy has
    sticky: bool = False  # sessionAffinity: ClientIP
    publish_not_ready: bool = False
    traffic_distribution: str = ""

    @property
    def balancer_ips(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(entry.ip for entry in self.balancer if entry.ip))

    @property
    def balancer_names(self) -> tuple[str, ...]:
        return tuple(entry.hostname for entry in self.balancer if entry.hostname)

    @property
    def ref(self) -> Ref:
        return Ref("service", self.namespace, self.name)


class Endpoint(Struct, frozen=True, gc=False):
    address: str  # the first; Kubernetes gives the others no meaning
    node: str = ""
    pod: str = ""
    hostname: str = ""
    ready: bool = True
    serving: bool = True
    terminating: bool = False


class EndpointSlice(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    service: str
    endpoints: tuple[Endpoint, ...] = ()

    @property
    def ref(self) -> Ref:
        return Ref("endpointslice", self.namespace, self.name)


class Pod(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    hostname: str = ""
    node: str = ""
    host_ip: str = ""

    @property
    def ref(self) -> Ref:
        return Ref("pod", self.namespace, self.name)


class PodQuery(Struct, frozen=True):
    """Pods behind a headless Service: those that it selects, or one that its slices name."""

    namespace: str
    selector: Selector = Selector()
    name: str = ""

    def matches(self, pod: Pod) -> bool:
        return pod.namespace == self.namespace and self.name in ("", pod.name) and self.selector.matches(pod.labels)


Object = Node | Service | EndpointSlice


class AddressOwner(NamedTuple):
    node: str
    uid: str | None  # only its end, which tells one Node of that name from the next. None once the Node is deleted

    @classmethod
    def of(cls, node: str, uid: str) -> "AddressOwner":
        return cls(node, uid[-6:])

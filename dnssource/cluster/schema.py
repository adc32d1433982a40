"""The fields of Kubernetes objects that we read. The decoder skips the rest without building it.

Each class mirrors a Kubernetes type as it is sent. `decode` turns them into the values of `model.objects`.
Anything may be null or absent: servers send null lists, and people leave out what a server would fill in.
"""

from typing import Literal

from msgspec import Struct, field

Flag = bool | str | None  # text where it comes from YAML
Labels = dict[str, str | None] | None
Texts = list[str | None] | None


class _Fields(Struct, rename="camel", gc=False):
    pass


class Identity(_Fields):
    name: str | None = None
    namespace: str | None = None
    resource_version: str | None = None


class Metadata(Identity):
    uid: str | None = None
    labels: Labels = None
    annotations: Labels = None
    deletion_timestamp: str | None = None


class Header(_Fields):
    """What can still be told of an object that does not decode."""

    metadata: Identity | None = None


class Taint(_Fields):
    key: str | None = None
    value: str | None = None
    effect: str | None = None


class NodeSpec(_Fields):
    unschedulable: Flag = None
    taints: list[Taint | None] | None = None
    provider_id: str | None = field(name="providerID", default=None)


class NodeAddress(_Fields):
    type: str | None = None
    address: str | None = None


class NodeCondition(_Fields):
    type: str | None = None
    status: Flag = None
    last_transition_time: str | None = None


class NodeSystemInfo(_Fields):
    architecture: str | None = None
    operating_system: str | None = None


class NodeStatus(_Fields):
    node_info: NodeSystemInfo | None = None
    addresses: list[NodeAddress | None] | None = None
    conditions: list[NodeCondition | None] | None = None


class Node(_Fields):
    metadata: Metadata
    spec: NodeSpec | None = None
    status: NodeStatus | None = None


class ServicePort(_Fields):
    name: str | None = None
    protocol: str | None = None
    port: int | None = None
    node_port: int | None = None


class ServiceSpec(_Fields):
    type: Literal["", "ClusterIP", "NodePort", "LoadBalancer", "ExternalName"] | None = None
    selector: Labels = None
    cluster_ip: str | None = field(name="clusterIP", default=None)
    cluster_ips: Texts = field(name="clusterIPs", default=None)
    external_ips: Texts = field(name="externalIPs", default=None)
    external_name: str | None = None
    ip_families: list[Literal["IPv4", "IPv6"] | None] | None = None
    ports: list[ServicePort | None] | None = None
    external_traffic_policy: Literal["", "Cluster", "Local"] | None = None
    health_check_node_port: int | None = None
    session_affinity: str | None = None
    publish_not_ready_addresses: Flag = None
    traffic_distribution: str | None = None


class LoadBalancerIngress(_Fields):
    ip: str | None = None
    hostname: str | None = None


class LoadBalancer(_Fields):
    ingress: list[LoadBalancerIngress | None] | None = None


class ServiceStatus(_Fields):
    load_balancer: LoadBalancer | None = None


class Service(_Fields):
    metadata: Metadata
    spec: ServiceSpec | None = None
    status: ServiceStatus | None = None


class EndpointConditions(_Fields):
    ready: Flag = None
    serving: Flag = None
    terminating: Flag = None


class TargetRef(_Fields):
    kind: str | None = None
    name: str | None = None


class Endpoint(_Fields):
    addresses: Texts = None
    conditions: EndpointConditions | None = None
    hostname: str | None = None
    node_name: str | None = None
    target_ref: TargetRef | None = None


class EndpointSlice(_Fields):
    metadata: Metadata
    address_type: str | None = None
    endpoints: list[Endpoint | None] | None = None


class PodSpec(_Fields):
    hostname: str | None = None
    node_name: str | None = None


class PodStatus(_Fields):
    host_ip: str | None = field(name="hostIP", default=None)


class Pod(_Fields):
    metadata: Metadata
    spec: PodSpec | None = None
    status: PodStatus | None = None


class AnnotatedMetadata(Identity):
    uid: str | None = None
    annotations: Labels = None


class Annotated(_Fields):
    metadata: AnnotatedMetadata


class ParentRef(_Fields):
    group: str | None = None
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None


class ProviderProperty(_Fields):
    name: str | None = None
    value: str | None = None


class DnsRecord(_Fields):
    dns_name: str | None = None
    record_type: str | None = None
    set_identifier: str | None = None
    provider_specific: list[ProviderProperty | None] | None = None


class AnnotatedSpec(_Fields):
    parent_refs: list[ParentRef | None] | None = None  # a route's
    parent_ref: ParentRef | None = None  # a ListenerSet's
    gateways: Texts = None  # a VirtualService's
    endpoints: list[DnsRecord | None] | None = None  # a DNSEndpoint's


class AnnotatedWithSpec(Annotated):
    spec: AnnotatedSpec | None = None


class GatewayAddress(_Fields):
    value: str | None = None


class GatewayStatus(_Fields):
    addresses: list[GatewayAddress | None] | None = None


class Gateway(Annotated):
    status: GatewayStatus | None = None

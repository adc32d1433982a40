"""Lists replicas in Services, labels them and evicts them."""

from collections.abc import Mapping, Sequence
from ipaddress import ip_address

import msgspec

from dnssource.cluster.client.requests import ApiClient, ApiError, ApiPath
from dnssource.cluster.decode import SERVICE_NAME_LABEL
from dnssource.cluster.own.owners import Owner
from dnssource.cluster.own.pods import LivePods
from dnssource.cluster.watches.watch import parse
from dnssource.model.own_pods import LANE, OwnPod

_MANAGER = "dnssource"


class _Port(msgspec.Struct, rename="camel"):
    protocol: str
    target_port: int | str
    name: str = ""


class _Spec(msgspec.Struct):
    ports: list[_Port] = []
    families: list[str] = msgspec.field(name="ipFamilies", default_factory=list)


class _Service(msgspec.Struct):
    spec: _Spec


class LiveReplicas(LivePods):
    """`second_ports` has, for a Service's target port, another that answers alike and at which we list the pods.

    Of two entries with one address and port, kube-proxy keeps either, so the controller's unready one could hide ours.
    """

    def __init__(self, client: ApiClient, namespace: str, selector: str, second_ports: Mapping[int, int]) -> None:
        super().__init__(client, namespace, selector)
        self._second_ports = second_ports

    async def list_in(self, service: str, pods: Sequence[OwnPod]) -> None:
        """In a slice beside the controller's, since a Service has the endpoints of all of its slices."""
        spec = parse(
            await self._client.call("get", ApiPath("", "services", self._namespace, service), {}), _Service
        ).spec
        numbers = {name: number for pod in pods for name, number in pod.ports.items()}
        ports = [
            {"name": port.name, "protocol": port.protocol, "port": self._second_ports[number]}
            for port in spec.ports
            if (number := numbers.get(port.target_port) if isinstance(port.target_port, str) else port.target_port)
            and number in self._second_ports
        ]
        # The slice goes with its pods, so that a version that does not keep it up leaves no stale address behind.
        owners = [Owner("v1", "Pod", pod.name, pod.uid) for pod in pods or self.current() or ()]
        labels = {SERVICE_NAME_LABEL: service, "endpointslice.kubernetes.io/managed-by": _MANAGER}
        for family in spec.families if owners else ():
            name = f"{service}-{family.lower()}"
            endpoints = [
                {
                    "addresses": [address],
                    "conditions": {"ready": True, "serving": True, "terminating": False},
                    "nodeName": pod.node,
                    "targetRef": {"kind": "Pod", "namespace": self._namespace, "name": pod.name, "uid": pod.uid},
                }
                for pod in pods
                for address in pod.addresses
                if f"IPv{ip_address(address).version}" == family
            ]
            body = {
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": {"name": name, "labels": labels, "ownerReferences": owners},
                "addressType": family,
                "ports": ports,
                "endpoints": endpoints,
            }
            # Unlike a POST, this names the object to RBAC, so the right to create can be limited to it.
            target = ApiPath("discovery.k8s.io", "endpointslices", self._namespace, name)
            await self._client.call("apply", target, {"fieldManager": _MANAGER, "force": "true"}, body)

    async def set_lane(self, pod: OwnPod, lane: str | None) -> None:
        await self._change("patch", pod, {"metadata": {"labels": {LANE: lane}}})

    async def evict(self, pod: OwnPod) -> bool:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
        try:
            await self._change("create", pod, eviction, "eviction")
        except ApiError as error:
            if error.status != 429:
                raise
            return False
        return True

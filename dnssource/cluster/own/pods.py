"""A watch of our own pods, with the fields that only they are read for."""

from collections.abc import Callable

import msgspec

from dnssource.cluster.client.requests import ApiClient, ApiError, ApiPath
from dnssource.cluster.decode import Kind
from dnssource.cluster.schema import Identity
from dnssource.cluster.watches.optional import OptionalWatch
from dnssource.cluster.watches.watch import Outages
from dnssource.model.errors import Failure
from dnssource.model.objects import Ref
from dnssource.model.own_pods import OwnPod
from dnssource.model.selector import TaintPattern

_CONTAINER = "dnssource"


class _Fields(msgspec.Struct, rename="camel"):
    pass


class _Metadata(Identity):
    uid: str = ""
    creation_timestamp: str = ""
    deletion_timestamp: str | None = None
    labels: dict[str, str] = msgspec.field(default_factory=dict)


class _Port(_Fields):
    container_port: int
    name: str = ""


class _Container(_Fields):
    ports: list[_Port] = []


class _Toleration(_Fields):
    key: str = "*"
    operator: str = "Equal"
    value: str = ""
    effect: str | None = None


class _Spec(_Fields):
    node_name: str = ""
    node_selector: dict[str, str] = {}
    tolerations: list[_Toleration] = []
    init_containers: list[_Container] = []
    containers: list[_Container] = []


class _ContainerStatus(_Fields):
    name: str = ""
    started: bool | None = None
    ready: bool = False


class _Condition(_Fields):
    reason: str = ""


class _Address(_Fields):
    ip: str


class _Status(_Fields):
    phase: str = ""
    conditions: list[_Condition] = []
    addresses: list[_Address] = msgspec.field(name="podIPs", default_factory=list)
    init_container_statuses: list[_ContainerStatus] = []
    container_statuses: list[_ContainerStatus] = []


class _Pod(_Fields):
    metadata: _Metadata
    spec: _Spec
    status: _Status


def _build(ref: Ref, pod: _Pod, _: list[str]) -> OwnPod:
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    statuses = (*status.init_container_statuses, *status.container_statuses)
    ours = next((each for each in statuses if each.name == _CONTAINER), _ContainerStatus())
    ports = (port for container in (*spec.init_containers, *spec.containers) for port in container.ports)
    return OwnPod(
        name=ref.name,
        uid=metadata.uid,
        created=metadata.creation_timestamp,
        labels=metadata.labels,
        node=spec.node_name,
        addresses=tuple(each.ip for each in status.addresses),
        ports={port.name: port.container_port for port in ports},
        node_selector=spec.node_selector,
        tolerations=tuple(
            TaintPattern(each.key, None if each.operator == "Exists" else each.value, each.effect)
            for each in spec.tolerations
        ),
        deleting=bool(metadata.deletion_timestamp),
        finished=status.phase in ("Succeeded", "Failed"),
        unschedulable=not spec.node_name and any(each.reason == "Unschedulable" for each in status.conditions),
        started=bool(ours.started),
        ready=ours.ready,
    )


_OWN_POD = Kind("Pod", "", msgspec.json.Decoder(_Pod), _build)


class LivePods:
    """The pods of one namespace that have these labels. Needs `list` and `watch` there."""

    def __init__(self, client: ApiClient, namespace: str, labels: str) -> None:
        self._client, self._namespace = client, namespace
        self._changed: Callable[[], None] = lambda: None
        self._watch = OptionalWatch[OwnPod](_OWN_POD, namespace, lambda _: self._changed(), labels=labels)

    def current(self) -> list[OwnPod] | None:
        if self._watch.error:
            raise Failure(self._watch.error)
        pods = self._watch.store.objects.values()
        return sorted(pods, key=lambda pod: (pod.created, pod.name)) if self._watch.listed else None

    async def follow(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        await self._watch.follow(self._client, Outages())

    async def _change(self, verb: str, pod: OwnPod, body: object, subresource: str = "") -> None:
        """A pod that has gone meanwhile needs no change."""
        try:
            await self._client.call(
                verb, ApiPath("", "pods", self._namespace, pod.name, subresource=subresource), {}, body
            )
        except ApiError as error:
            if error.status != 404:
                raise

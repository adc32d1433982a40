"""The pods that dnssource looks after: its own replicas, and the anchors that drainers must evict."""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from dnssource.model.selector import TaintPattern

LANE = "dnssource/lane"  # a replica's label, by which one of the eviction webhook's Services selects it
ANCHOR = "dnssource/anchor"  # an anchor's label, with the name of its PodTemplate
REVISION = "pod-template-hash"  # as a Deployment labels its pods, and as we label anchors


class OwnPod(Struct, frozen=True):
    """A replica or an anchor. `started` and `ready` are those of the container `dnssource`, and not of the pod."""

    name: str
    uid: str = ""
    created: str = ""  # as Kubernetes writes times, so that the text sorts
    labels: dict[str, str] = {}
    node: str = ""
    addresses: tuple[str, ...] = ()
    ports: dict[str, int] = {}
    node_selector: dict[str, str] = {}
    tolerations: tuple[TaintPattern, ...] = ()
    deleting: bool = False
    finished: bool = False  # its phase is Succeeded or Failed
    unschedulable: bool = False
    started: bool = False
    ready: bool = False


class OwnPods(Protocol):
    """Follows the pods of one kind. Every request may raise Failure."""

    def current(self) -> list[OwnPod] | None:
        """The oldest first, or None before the first list. Raises Failure while the watch is failing."""

    async def follow(self, changed: Callable[[], None]) -> None:
        """Watches until cancelled."""


class ReplicaPods(OwnPods, Protocol):
    async def list_in(self, service: str, pods: Sequence[OwnPod]) -> None:
        """Makes these the pods that we add to the Service's endpoints."""

    async def set_lane(self, pod: OwnPod, lane: str | None) -> None: ...

    async def evict(self, pod: OwnPod) -> bool:
        """False if a budget refuses for now."""


class AnchorPods(OwnPods, Protocol):
    async def revision(self) -> str:
        """Reads the template. Returns the REVISION label that `create` gives from now on."""

    async def create(self, node: str) -> None: ...

    async def delete(self, pod: OwnPod) -> None: ...

"""How objects get from a cluster or manifests to the code that decides."""

from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple, Protocol

from msgspec import Struct

from dnssource.model.annotated import Annotated, AnnotationQuery, QueryState
from dnssource.model.objects import Node, Object, Pod, PodQuery, Ref
from dnssource.model.selector import Selector


class PodName(NamedTuple):
    """The pod that an eviction is for."""

    namespace: str
    name: str


class Lookup(Protocol):
    """Reads objects for an eviction, as a watch can be behind. Each call is one request, and may raise Failure."""

    async def node_of(self, pod: PodName) -> str | None:
        """None for a pod that does not exist, or is on no node."""

    async def node(self, name: str) -> Node | None: ...

    async def try_eviction(self, pod: PodName, annotations: Mapping[str, str]) -> str | None:
        """A dry run. The words of a webhook's denial, or None if admission let it through."""


class Scope(Struct, frozen=True):
    """The Services and EndpointSlices to watch. An empty tuple means all, and all Nodes are always watched."""

    services: bool = True
    namespaces: tuple[str, ...] = ()
    label_filter: Selector = Selector()
    service_types: tuple[str, ...] = ()


class WatchStatus(Struct, frozen=True, rename="camel"):
    resource: str  # nodes, services, endpointslices, pods (all Pod watches as one), KIND-annotations or manifests
    listed: bool
    objects: int
    last_contact: float  # seconds since the epoch; 0 before the first
    error: str = ""  # why it is failing now


class Notice(Struct, frozen=True):
    """Something to tell as a Kubernetes Event."""

    about: Ref  # a node, one of ANNOTATED_KINDS, the Lease, or another site
    uid: str
    warning: bool
    reason: str
    message: str


class Sink(Protocol):
    def update(self, changed: Iterable[Object], deleted: Iterable[Ref]) -> None:
        """A whole list arrives in one call, so that nothing is decided from half of it."""

    def set_pods(self, query: PodQuery, pods: Mapping[str, Pod] | None) -> None:
        """All of a query's Pods by name, or None while its watch is failing. The sink keeps the mapping."""

    def annotate(
        self, query: AnnotationQuery, listing: QueryState, changed: Iterable[Annotated], deleted: Iterable[Ref]
    ) -> None:
        """First called once the query has listed or failed, then for each change to its objects or its listing."""

    def set_followed(self, service: Ref, error: str) -> None:
        """A wanted Service's EndpointSlices have all gone to `update`, or `error` says why they cannot."""

    def listed(self) -> None:
        """Nodes, Services and EndpointSlices have each been listed once."""

    async def current(self) -> object:
        """Returns once all that was fed has been dealt with."""


class Feed(Protocol):
    @property
    def lookup(self) -> Lookup | None:
        """None without a cluster. It works after `Sink.listed`."""

    async def run(self, sink: Sink) -> None:
        """Feeds the sink until cancelled. Raises Failure for what trying again cannot mend."""

    def want_pods(self, queries: Set[PodQuery]) -> None:
        """Replaces the wanted queries. The sink may be called before this returns."""

    def want_annotations(self, query: AnnotationQuery) -> None:
        """Adds a query, for good. Only after `Sink.listed`. The sink may be called before this returns."""

    def want_slices(self, services: Set[Ref]) -> None:
        """Replaces the Services whose EndpointSlices are wanted in any scope. Called as `want_annotations` is."""

    def watches(self) -> list[WatchStatus]:
        """A failing annotation query is left out, as it must not hold a drain."""

    def announce(self, notice: Notice) -> None:
        """Never blocks or fails."""

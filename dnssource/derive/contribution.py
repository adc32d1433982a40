"""What one object brings to one name."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from dnssource.derive.rules import Floor
from dnssource.derive.select.marks import Health, Viewpoint
from dnssource.derive.sources.ignored import Ignored
from dnssource.model.errors import Problem
from dnssource.model.names import address_type
from dnssource.model.objects import PodQuery
from dnssource.model.record import Property
from dnssource.model.selector import Selector

Placed = Mapping[str, tuple[str, ...]]  # addresses by node
_NOWHERE: Placed = {}


class Pool(dict[str, tuple[str, ...]]):
    """Addresses that follow the nodes in place, so that a new node need not derive thousands of Services again.

    Two pools that hold the same now may differ later, so each equals only itself.
    """

    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__  # type: ignore[assignment]


class Slot(NamedTuple):
    """What is decided as one: a name's A and AAAA together."""

    name: str
    set_identifier: str = ""
    sender: str | None = None  # the resource for which external-dns sent it; None where it is derived


class Choice(Struct, frozen=True, gc=False):
    """Which of the nodes that it lists an object wants, and at which of their addresses."""

    selector: Selector | None = None  # None is every node that is not a spare
    spares: Selector | None = None
    public: bool | None = None  # None leaves each address as it is listed

    def __str__(self) -> str:
        access = None if self.public is None else "public" if self.public else "private"
        parts = {"node-selector": self.selector, "fallback-selector": self.spares, "access": access}
        return "; ".join(f"{key} {value}" for key, value in parts.items() if value)


class Offer(Struct, frozen=True, gc=False):
    """Addresses or host names, and how to see their nodes' marks."""

    view: Viewpoint
    placed: Placed
    loose: tuple[str, ...]  # these belong to whichever nodes have them
    types: tuple[str, ...]
    choice: Choice | None = None

    @classmethod
    def of(
        cls, view: Viewpoint, placed: Placed = _NOWHERE, loose: tuple[str, ...] = (), choice: Choice | None = None
    ) -> "Offer":
        types = {address_type(address) for addresses in (loose, *placed.values()) for address in addresses}
        return cls(view, placed, loose, tuple(sorted(types)), choice)

    @classmethod
    def of_hosts(
        cls, view: Viewpoint, placed: Placed = _NOWHERE, loose: tuple[str, ...] = (), choice: Choice | None = None
    ) -> "Offer":
        """Host names, of which a CNAME takes one. `access` chooses among addresses, so it has no say here."""
        selects = choice and (choice.selector or choice.spares)
        return cls(view, placed, loose, ("CNAME",), replace(choice, public=None) if choice and selects else None)

    @property
    def is_cname(self) -> bool:
        return self.types == ("CNAME",)

    @property
    def key(self) -> Hashable:
        """Equal for offers that bring the same members. It is good only while this offer is alive."""
        return self.view, id(self.placed), self.loose, self.choice


class Terms(Struct, frozen=True, gc=False):
    """What an object asks for in all of its names."""

    resource: str
    floor: Floor
    cap: int
    priority: int = 0
    ttl: int = 0  # its own; 0 is unset
    default_ttl: int = 0
    set_identifier: str = ""
    properties: tuple[Property, ...] = ()


class Contribution(Struct, frozen=True, gc=False):
    name: str
    terms: Terms
    origin: str  # where the targets come from, for people
    offers: tuple[Offer, ...] = ()
    cnames: tuple[str, ...] = ()
    srv: tuple[str, ...] = ()
    own: bool = False  # the name means this node or pod, so traffic to it has nowhere else to go
    follows_pods: bool = False  # a node stops being a member when its pods leave
    health: Health | None = None
    hosts: Offer | None = None  # the `cnames` again, if any of them is a node's


class Derivation(Struct, frozen=True, gc=False):
    """All that follows from one Service or Node."""

    contributions: tuple[Contribution, ...] = ()
    problems: tuple[Problem, ...] = ()
    names: tuple[str, ...] = ()  # all that it asked for, with or without a record
    note: str = ""  # why a name is missing or held
    reads: tuple[Hashable, ...] = ()  # what it must be derived again for
    pods: tuple[PodQuery, ...] = ()
    pods_unknown: bool = False  # a Pod watch is late or failing
    pods_behind: bool = False  # a slice names a Pod that the watch has not brought
    ignored: tuple[Ignored, ...] = ()
    addressless: tuple[tuple[str, str], ...] = ()  # each name that should have targets and has none, and why
    left_out: tuple[tuple[str, str], ...] = ()  # each name that is not meant to have a record here, and why

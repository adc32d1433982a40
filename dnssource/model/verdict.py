"""Whether a node may be stopped, as a value."""

from enum import StrEnum, auto
from typing import NamedTuple

from msgspec import Struct


class Why(StrEnum):
    """Why a name still leads to a node."""

    UNMARKED = auto()  # nothing withholds it
    FLOOR = auto()
    CNAME = auto()  # it points at the node's own name
    STILL_WANTED = auto()  # external-dns lists an address that we no longer know as the deleted node's
    STILL_SERVED = auto()
    UNSEEN = auto()  # DNS has not been seen in full since our start
    UNSYNCED = auto()  # we answer DNS, have no state, and external-dns has not named its records yet
    INHERITED = auto()  # a write of the Lease's last holder may still land
    UNJUDGED = auto()  # we stand by, and lack the holder's word
    BLIND = auto()  # a watch is failing, so the node may have been uncordoned
    REPLICA = auto()  # another replica of this site may have offered the node to other sites
    UNSETTLED = auto()  # a change is still being applied


class Obstacle(NamedTuple):
    name: str  # empty where it concerns no name in particular
    why: Why
    detail: str = ""  # the floor, the CNAME's target, the addresses, or the watch
    ttl: int = 0  # for which caches may keep the node once the obstacle has gone
    note: str = ""  # why it has not gone yet, if there is more to that than time


class Wait(NamedTuple):
    """Caches may keep the node under this name."""

    until: float
    name: str
    ttl: int


class DrainVerdict(NamedTuple):
    keeps: list[Obstacle]  # waiting does not end these
    delays: list[Obstacle]  # these end by themselves. Like `wait`, they are about names that do not keep the node
    wait: Wait | None  # the longest
    own_names: tuple[str, ...] = ()  # which lead to the node as its addresses do, if a CNAME points at them

    def at(self, now: float) -> "DrainVerdict":
        return self._replace(wait=None) if self.wait and self.wait.until <= now else self

    @property
    def drained(self) -> bool:
        return not (self.keeps or self.delays or self.wait)


class HoldStart(Struct, frozen=True, gc=False):
    """When a node's evictions were first refused. One departure gets one --max-hold."""

    uid: str
    since: float
    holding: bool

"""Step 4: a name with too many nodes picks the first that fit, in the order of its ranking."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

from dnssource.derive.select.marks import Mark
from dnssource.derive.select.members import Addresses, Membership, Roster, Tolerated, by_type
from dnssource.derive.select.ranking import Horizons, Ranking, Walk
from dnssource.model.names import address_type

_M = TypeVar("_M")  # a member, or its key


def exceeds(roster: Roster, cap: int) -> bool:
    return bool(cap and roster.members) and max(len(roster.members), *map(len, roster.addresses.values())) > cap


class Pick(Struct, frozen=True, gc=False):
    """The members that the cap chose for a name."""

    nodes: tuple[str, ...]
    addresses: Addresses
    horizons: Horizons  # members that rank after these played no part in the choice

    def holds(self, then: Membership, now: Membership, ranking: Ranking) -> bool:
        """Whether picking again under the same floor and cap would give the same."""
        old, new = then.roster, now.roster
        same_strays_and_types = old is new or (
            old.strays == new.strays and old.addresses.keys() == new.addresses.keys()
        )
        return same_strays_and_types and ranking.beyond(self.horizons, then, now)


def pick(membership: Membership, tolerated: Tolerated, cap: int, ranking: Ranking) -> Pick:
    roster, candidates = membership.roster, Walk(ranking, membership, tolerated)
    # Any `cap` members of a uniform roster fill the records exactly, so their addresses need no counting.
    if roster.uniform:
        nodes = tuple(islice(candidates, cap))
    else:
        room = Room(cap, tuple(roster.addresses), roster.strays)
        nodes = tuple(fitting(room, candidates, lambda key: roster.members[key].addresses))
    if not nodes and not roster.strays and (best := next(iter(candidates), None)):
        # Each node alone has more addresses than the cap. Some of one node's are better than no name.
        addresses = {kind: found[:cap] for kind, found in roster.addresses_of([best]).items()}
        return Pick((best,), addresses, candidates.horizons())
    return Pick(nodes, roster.addresses_of(nodes), candidates.horizons())


def pick_host(membership: Membership, tolerated: Tolerated) -> Pick:
    """A CNAME has one target: the first in the alphabet among the mildest, and one that may be dead last of all."""
    roster = membership.roster
    admitted = {key: member for key, member in roster.members.items() if membership.admits(key, tolerated)}
    weights = ((membership.marks.get(key, 0), host) for key, member in admitted.items() for host in member.addresses)
    ranks = [(marks & Mark.Unreachable, marks, host) for marks, host in weights]
    if not (best := min((*ranks, *((0, 0, stray) for stray in roster.strays)), default=None)):
        return Pick((), {}, {})
    host = best[-1]
    return Pick(tuple(key for key, member in admitted.items() if host in member.addresses), {"CNAME": (host,)}, {})


class Room(NamedTuple):
    """The records that a pick has to fill."""

    cap: int
    types: tuple[str, ...]
    strays: tuple[str, ...]  # these are in them already


def fitting(room: Room, candidates: Iterable[_M], addresses: Callable[[_M], Iterable[str]]) -> list[_M]:
    """The first members that fit. It goes through the candidates again if an address family would be lost."""
    basket = _Basket(room, addresses)
    for member in candidates:
        if basket.add(member) and basket.full:
            break
    for lost in basket.lost_types if room.cap >= 2 and (basket.nodes or room.strays) else ():
        basket = basket.with_family(member for member in candidates if lost in by_type(addresses(member)))
    return basket.nodes


class _Basket(Generic[_M]):
    """The members picked so far, with their addresses counted against the cap for each record type."""

    def __init__(self, room: Room, addresses: Callable[[_M], Iterable[str]], nodes: Iterable[_M] = ()) -> None:
        self.nodes: list[_M] = []
        self._room, self._addresses = room, addresses
        self._held = {kind: {stray for stray in room.strays if address_type(stray) == kind} for kind in room.types}
        for member in nodes:
            self.add(member)

    @property
    def full(self) -> bool:
        return len(self.nodes) >= self._room.cap or min(map(len, self._held.values())) >= self._room.cap

    @property
    def lost_types(self) -> list[str]:
        return [kind for kind, held in self._held.items() if not held]

    def add(self, member: _M) -> bool:
        added = []
        for address in self._addresses(member):
            held = self._held[address_type(address)]
            if address not in held:
                held.add(address)
                added.append((held, address))
                if len(held) > self._room.cap:
                    for taken, extra in added:
                        taken.remove(extra)
                    return False
        self.nodes.append(member)
        return True

    def with_family(self, candidates: Iterable[_M]) -> "_Basket[_M]":
        """Swaps the last pick for the first candidate that fits, unless an address family would still be missing."""
        trial = _Basket(self._room, self._addresses, self.nodes[:-1])
        for member in candidates:
            if trial.add(member):
                return self if trial.lost_types else trial
        return self

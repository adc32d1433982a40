"""Steps 1 and 2 of choosing a name's nodes: its members, and their marks.

Neither depends on the name, so names with the same offers share the work.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace

from dnssource.derive.contribution import Choice, Offer
from dnssource.derive.inventory import Inventory
from dnssource.derive.select.marks import DELETED, SPARE, Cause, LocalEndpoints, Viewpoint, severity
from dnssource.derive.select.places import Place, chosen, listed
from dnssource.model.names import address_type
from dnssource.model.objects import Ref
from dnssource.model.record import ADDRESS_TYPES

Addresses = Mapping[str, tuple[str, ...]]  # sorted, by record type
Causes = Mapping[str, tuple[Cause, ...]]  # by node
FollowedEndpoints = Mapping[Ref, LocalEndpoints]
Tolerated = tuple[int, ...]  # the sums of marks that the floor lets in


def by_type(addresses: Iterable[str]) -> Addresses:
    ordered = tuple(sorted(addresses))
    if ":" not in "".join(ordered):  # no IPv6: for 5,000 addresses, this saves a cordon most of a millisecond
        return {"A": ordered} if ordered else {}
    split = {kind: tuple(a for a in ordered if address_type(a) == kind) for kind in ADDRESS_TYPES}
    return {kind: found for kind, found in split.items() if found}


def stable_hash(text: str) -> int:
    """64 bits that are the same in every process, unlike those of `hash`."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())


class Member(Struct, frozen=True, gc=False):
    """A node as one name has it: the addresses that it brings, and the rules by which it is marked."""

    node: str
    zone: str
    addresses: tuple[str, ...]  # host names, where the name is a CNAME
    views: tuple[Viewpoint, ...]
    deleted: bool
    spare: bool

    def causes(self, node_causes: Causes, followed: FollowedEndpoints) -> tuple[Cause, ...]:
        own = (DELETED,) if self.deleted else node_causes.get(self.node, ())
        if not own and not self.views[0].local and not self.views[0].health.endpoints_from:
            return ()
        return min((view.causes(self.node, own, followed) for view in self.views), key=severity)


class Roster:
    """A name's members, and its addresses that are on no node. It is never changed once it is built."""

    def __init__(self, offers: Iterable[Offer], inventory: Inventory) -> None:
        self.members: dict[str, Member] = {}
        self.is_cname = False  # its targets are host names
        self.candidates: dict[str, set[str]] = {}  # the nodes that a choice was made among, with their listed targets
        self.faults: dict[Choice, tuple[str, ...]] = {}
        strays: set[str] = set()
        for offer in offers:
            self.is_cname = offer.is_cname
            strays.update(self._take(offer, inventory))
        self.strays = tuple(sorted(strays))  # addresses on no node, so always published
        self.spares = frozenset(key for key, member in self.members.items() if member.spare)
        if self._is_all_excluded(inventory):
            self.members = {key: _ignoring_exclusion(member) for key, member in self.members.items()}
        targets = [*strays, *(address for member in self.members.values() for address in member.addresses)]
        self.addresses = self._by_type(set(targets))
        self._overlapping = len(targets) > sum(map(len, self.addresses.values()))  # an address is listed twice

    def __len__(self) -> int:
        return len(self.members) + len(self.strays)

    @property
    def pool_size(self) -> int:
        """What a percentage is taken of. Spares count only where there is nothing else."""
        return len(self) - len(self.spares) or len(self)

    @cached_property
    def uniform(self) -> bool:
        """Whether every member has exactly one address of each type, and there is no stray, as on most pools."""
        kinds = list(self.addresses)
        return not self.strays and all(sorted(map(address_type, m.addresses)) == kinds for m in self.members.values())

    @cached_property
    def by_zone(self) -> Mapping[str, Mapping[str, int]]:
        """Each zone's members, with the hashes by which a capped name ranks them."""
        zones: dict[str, dict[str, int]] = {}
        for key, member in self.members.items():
            zones.setdefault(member.zone, {})[key] = stable_hash(key)
        return zones

    def possible(self, kind: str) -> set[str]:
        """The targets of one record type, with those that were listed and that a choice has dropped or turned."""
        return {*self.addresses.get(kind, ()), *self._by_type(set().union(*self.candidates.values())).get(kind, ())}

    def addresses_of(self, keys: Iterable[str]) -> Addresses:
        """These members' addresses, and the strays."""
        return self._by_type({address for key in keys for address in self.members[key].addresses}.union(self.strays))

    def addresses_without(self, withheld: set[str]) -> Addresses:
        if self._overlapping or self.is_cname:
            return self.addresses_of(self.members.keys() - withheld)
        # Taking a few out of a sorted list is far cheaper than sorting thousands again.
        dropped = {address for key in withheld for address in self.members[key].addresses}
        kept = dict(self.addresses)
        for kind in {address_type(address) for address in dropped}:
            kept[kind] = tuple([address for address in kept[kind] if address not in dropped])
        return {kind: addresses for kind, addresses in kept.items() if addresses}

    def _by_type(self, targets: set[str]) -> Addresses:
        return {"CNAME": tuple(sorted(targets))} if self.is_cname and targets else by_type(targets)

    def _take(self, offer: Offer, inventory: Inventory) -> tuple[str, ...]:
        """Adds the offer's nodes, and returns its strays."""
        places = listed(offer, inventory)
        if offer.choice:
            for place in places.on_nodes:
                self.candidates.setdefault(place.node, set()).update(place.targets)
            places = chosen(places, offer.choice, inventory)
            self.faults |= {offer.choice: places.faults} if places.faults else {}
        for place in places.on_nodes:
            self._add(place, offer.view, inventory)
        return places.strays

    def _add(self, place: Place, view: Viewpoint, inventory: Inventory) -> None:
        node, addresses, deleted, spare = place
        # A new node may have taken the name of a deleted one whose address is still listed.
        key = f"{node} (deleted)" if deleted and node in inventory.infos else node
        views: tuple[Viewpoint, ...] = (view,)
        spare = spare or view.spare
        if known := self.members.get(key):
            if spare and not known.spare:
                return  # one object's spare changes nothing of a node that another selects
            if spare == known.spare:
                addresses = known.addresses + addresses
                views = known.views if view in known.views else (*known.views, view)
        if len(addresses) > 1:
            addresses = tuple(sorted(set(addresses)))
        info = inventory.infos.get(key)
        self.members[key] = Member(node, info.zone if info else "", addresses, views, deleted, spare)

    def _is_all_excluded(self, inventory: Inventory) -> bool:
        """Talos labels every control plane. Where a name has no other nodes, the label tells none from another."""

        def is_excluded(member: Member) -> bool:
            info = inventory.infos.get(member.node)
            return bool(info and info.excluded and not any(view.ignores_exclusion for view in member.views))

        only_spares = len(self.spares) == len(self.members)
        pool = (each for each in self.members.values() if not each.deleted and each.spare == only_spares)
        first = next(pool, None)
        return not self.strays and first is not None and is_excluded(first) and all(map(is_excluded, pool))


def _ignoring_exclusion(member: Member) -> Member:
    return replace(member, views=tuple(replace(view, ignores_exclusion=True) for view in member.views))


class Probed(Struct, frozen=True, gc=False):
    """What probes did to a membership."""

    marked: frozenset[str] = frozenset()  # the members with ProbeFailed
    blind: bool = False  # so many fail that the fault may be the prober's
    ignored: Mapping[str, Cause] = {}  # by member, each ProbeFailed that is not applied because so many fail
    dead: frozenset[str] = frozenset()  # the marked that fell while most others passed, which holds even when blind


class Membership:
    """A roster with its marks at one moment."""

    __slots__ = ("_admitted", "causes", "groups", "marks", "probed", "roster")

    def __init__(
        self, roster: Roster, causes: dict[str, tuple[Cause, ...]], marks: dict[str, int], probed: Probed
    ) -> None:
        self.roster = roster
        self.probed = probed
        self.causes = causes  # for marked members only
        self.marks = marks  # their sums, for marked members and for spares
        self.groups = tuple(sorted(Counter(marks.values()).items())) if marks else ()  # sizes, mildest first
        self._admitted: dict[Tolerated, Addresses] = {}  # by `tolerated`, since every name on a pool asks

    @classmethod
    def of(cls, roster: Roster, node_causes: Causes, followed: FollowedEndpoints) -> "Membership":
        return cls(roster, {}, dict.fromkeys(roster.spares, SPARE), Probed()).remarked(
            roster.members, node_causes, followed
        )

    def remarked(self, nodes: Iterable[str], node_causes: Causes, followed: FollowedEndpoints) -> "Membership":
        """A membership in which these nodes' marks are worked out again, or this one if they are the same."""
        members = self.roster.members
        fresh = {node: members[node].causes(node_causes, followed) for node in nodes if node in members}
        changed = {node: found for node, found in fresh.items() if found != self.causes.get(node, ())}
        return self.with_causes(changed, self.probed)

    def with_causes(self, changed: Causes, probed: Probed) -> "Membership":
        if not changed and probed == self.probed:
            return self
        causes, marks = {**self.causes, **changed}, dict(self.marks)
        for node, found in changed.items():
            marks[node] = severity(found) + (SPARE if node in self.roster.spares else 0)
            if not found:
                del causes[node]
            if not marks[node]:
                del marks[node]
        return Membership(self.roster, causes, marks, probed)

    def admits(self, member: str, tolerated: Tolerated) -> bool:
        return member not in self.marks or self.marks[member] in tolerated

    def admitted(self, tolerated: Tolerated) -> Addresses:
        """The addresses of the members that have no marks, or tolerated ones."""
        if not self.marks:
            return self.roster.addresses
        if tolerated not in self._admitted:
            withheld = {key for key, marks in self.marks.items() if marks not in tolerated}
            self._admitted[tolerated] = self.roster.addresses_without(withheld)
        return self._admitted[tolerated]

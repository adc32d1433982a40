"""A name's records, together with all that led to them."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from dnssource.derive.contribution import Slot
from dnssource.derive.select.cap import Pick, exceeds, pick, pick_host
from dnssource.derive.select.floor import tolerated_by
from dnssource.derive.select.marks import SPARE
from dnssource.derive.select.members import Membership, Tolerated
from dnssource.derive.select.merge import Merged
from dnssource.derive.select.ranking import Ranking
from dnssource.derive.select.tiers import Standing, tolerated_among
from dnssource.model.errors import Problem
from dnssource.model.record import LEADING_TYPES, Record


class MemberVerdict(StrEnum):
    """Why a name lists a member, or does not."""

    PUBLISHED = "published"
    FALLBACK = "fallback"  # marked, but the floor let it back in
    WITHHELD = "withheld"
    CAPPED = "capped"
    SPARE = "spare"  # unmarked, and not needed now
    OFFERED = "offered"  # to the other sites, and left out of the answer. Only a report can tell, from all offers


class Decision(Struct, frozen=True, gc=False):
    """What one name publishes, with the members, marks, floor and cap that explain it."""

    merged: Merged
    membership: Membership
    tolerated: Tolerated
    pick: Pick | None  # None where the name is too small to be capped
    records: tuple[Record, ...]  # where several sites share the name, those that this one offers
    floor_elsewhere: int = 0  # the highest that another site has for the name

    @property
    def slot(self) -> Slot:
        return self.merged.slot

    @property
    def floor(self) -> int:
        return max(self.own_floor, self.floor_elsewhere)

    @property
    def own_floor(self) -> int:
        return _floor(self.merged, self.membership)

    @property
    def is_self_sufficient(self) -> bool:
        """Whether this site's sound members meet the floor, so that it offers the same whatever the others have."""
        return not self.membership.probed.ignored and _unmarked(self.membership) >= self.floor

    @property
    def falling_back(self) -> bool:
        """Whether the floor let marked members back in. A node's own name always keeps it, so that does not count."""
        return self.tolerated not in ((), (SPARE,)) and not self.merged.own

    @property
    def on_spares(self) -> bool:
        return any(marks & SPARE for marks in self.tolerated)

    @property
    def problems(self) -> tuple[Problem, ...]:
        """Those of merging, and the choices of nodes that could not be followed."""
        if not (faults := self.membership.roster.faults):
            return self.merged.problems
        unmet = {
            Problem(each.terms.resource, "NoNodeMatches", fault)
            for each in self.merged.contributions
            for offer in (*each.offers, each.hosts)
            if offer and offer.choice
            for fault in faults.get(offer.choice, ())
        }
        return (*self.merged.problems, *sorted(unmet))

    @property
    def ignores_probes(self) -> bool:
        return self.membership.probed.blind

    @property
    def listed(self) -> Iterable[str]:
        """The members whose addresses are in the records."""
        return self.pick.nodes if self.pick else filter(self.admits, self.membership.roster.members)

    @property
    def lists_no_member(self) -> bool:
        """It has some, and other sites serve in their place or the floor is 0."""
        return bool(self.membership.roster.members) and not any(r.type in LEADING_TYPES for r in self.records)

    def admits(self, member: str) -> bool:
        """Whether the member is listed, or would be but for the cap."""
        return self.membership.admits(member, self.tolerated)

    def verdict(self, member: str) -> MemberVerdict:
        is_marked = member in self.membership.causes
        if not self.admits(member):
            return MemberVerdict.WITHHELD if is_marked else MemberVerdict.SPARE
        if self.pick and member not in self.pick.nodes:
            return MemberVerdict.CAPPED
        return MemberVerdict.FALLBACK if is_marked else MemberVerdict.PUBLISHED


def _floor(merged: Merged, membership: Membership) -> int:
    floor = merged.floor(membership.roster.pool_size)
    return min(floor, 1) if membership.roster.is_cname else floor


def _unmarked(membership: Membership) -> int:
    return len(membership.roster) - len(membership.marks)


def _tolerated(merged: Merged, membership: Membership, elsewhere: Standing | None) -> Tolerated:
    floor, unmarked = _floor(merged, membership), _unmarked(membership)
    if elsewhere and unmarked < (floor := max(floor, elsewhere.floor)):
        return tolerated_among(elsewhere, membership, merged.priority, floor)
    return tolerated_by(unmarked, membership.groups, floor)


def decide(
    merged: Merged,
    membership: Membership,
    rankings: dict[Slot, Ranking],
    last: Decision | None,
    elsewhere: Standing | None = None,
) -> Decision:
    """`elsewhere` is what other sites offer for the name."""
    tolerated = _tolerated(merged, membership, elsewhere) if membership.marks else ()
    floor_elsewhere = elsewhere.floor if elsewhere else 0
    picked = None
    if membership.roster.is_cname:
        picked = pick_host(membership, tolerated)
    elif exceeds(membership.roster, merged.cap):
        ranking = rankings.get(merged.slot) or rankings.setdefault(merged.slot, Ranking(merged.slot.name))
        ranking.follow(membership.roster)
        # On a large pool, nearly every change is to a node that a capped name never looked at.
        kept = last.pick if last and last.merged.cap == merged.cap and last.tolerated == tolerated else None
        if not (last and kept and kept.holds(last.membership, membership, ranking)):
            picked = pick(membership, tolerated, merged.cap, ranking)
        elif last.merged is merged:
            return Decision(merged, membership, tolerated, kept, last.records, floor_elsewhere)
        else:
            picked = kept
    addresses = picked.addresses if picked else membership.admitted(tolerated)
    records = tuple(merged.address_record(kind, targets) for kind, targets in addresses.items())
    return Decision(merged, membership, tolerated, picked, records + merged.fixed, floor_elsewhere)

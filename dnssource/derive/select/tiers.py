"""Step 3 for a name that several sites share: priorities, and one floor over the members of all of them.

Each site asks `serving` twice. Over its own members and the others' offers, it says which marked members to offer. Over
the offers alone, it says which members to answer with.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from dnssource.derive.select.floor import tolerated_by
from dnssource.derive.select.marks import SPARE
from dnssource.derive.select.members import Membership, Tolerated
from dnssource.model.sites import Share


class Tier(NamedTuple):
    """The members of all sites that join a name together. Unmarked tiers sort in the order in which they do."""

    doubted: bool
    priority: int
    marks: int


class Standing(NamedTuple):
    """What some shares of one name come to together."""

    floor: int  # the highest
    sizes: Mapping[Tier, int]

    @classmethod
    def of(cls, shares: Iterable[Share]) -> "Standing":
        floor, sizes = 0, dict[Tier, int]()
        for share in shares:
            floor = max(floor, share.floor)
            for group in share.groups:
                tier = Tier(group.doubted, share.priority, group.marks)
                sizes[tier] = sizes.get(tier, 0) + group.size
        return cls(floor, sizes)


# Stands for the sites that have yet to be heard. They may have all that a name needs, so nothing marked is offered.
UNHEARD = Standing(0, {Tier(doubted=False, priority=0, marks=0): 2**31})


def serving(sizes: Mapping[Tier, int], floor: int) -> list[Tier]:
    """The tiers that a name lists, in the order in which they join it."""
    taken, listed = [], 0
    for tier in sorted(tier for tier in sizes if tier.marks <= SPARE):
        # A floor of 0 keeps spares and marked members out, but any sound member is better than no answer.
        if listed < (floor if tier.marks else max(floor, 1)):
            taken.append(tier)
            listed += sizes[tier]
    marked = sorted(tier for tier in sizes if tier.marks > SPARE)
    by_marks = Counter[int]()
    for tier in marked:
        by_marks[tier.marks] += sizes[tier]
    for marks in tolerated_by(listed, sorted(by_marks.items()), floor):
        # Among equal marks, a backup joins only if the primary's members are too few.
        for place, tier in enumerate(tier for tier in marked if tier.marks == marks):
            if not place or listed < floor:
                taken.append(tier)
                listed += sizes[tier]
    return taken


def tolerated_among(elsewhere: Standing, membership: Membership, priority: int, floor: int) -> Tolerated:
    """The sums of marks that this site must offer, given what the others do."""
    own = {Tier(doubted, priority, marks): size for (marks, doubted), size in group_sizes(membership).items()}
    sizes = {tier: own.get(tier, 0) + elsewhere.sizes.get(tier, 0) for tier in own.keys() | elsewhere.sizes.keys()}
    return tuple(dict.fromkeys(tier.marks for tier in serving(sizes, floor) if tier.marks and tier in own))


def group_of(membership: Membership, member: str) -> tuple[int, bool]:
    """Its sum of marks, and whether it is doubted."""
    marks = membership.marks.get(member, 0)
    return marks, marks <= SPARE and member in membership.probed.ignored


@lru_cache(maxsize=16)  # every name on a pool asks in turn
def group_sizes(membership: Membership) -> Mapping[tuple[int, bool], int]:
    """What each group counts towards the floor.

    Where most probes fail, the prober may be at fault, so the few members that pass must not take all of the traffic.
    They are listed but count for nothing. That lets another site join, and failing that, the doubted members.
    """
    doubted = {
        marks for marks, is_doubted in (group_of(membership, key) for key in membership.probed.ignored) if is_doubted
    }
    unmarked = 0, len(membership.roster) - len(membership.marks)
    sizes = {(marks, marks in doubted): size for marks, size in (unmarked, *membership.groups) if size}
    return sizes | {(marks, False): 0 for marks in doubted}

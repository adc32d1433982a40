"""Turns this site's records at a name into its offer, by adding what the decisions know of their members."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, starmap
from operator import attrgetter

from msgspec.structs import replace

from dnssource.derive.decisions import Redecided
from dnssource.derive.select.decision import Decision
from dnssource.derive.select.members import Membership, Tolerated, by_type
from dnssource.derive.select.tiers import group_of, group_sizes
from dnssource.desired.snapshot import Snapshot
from dnssource.model.record import LEADING_TYPES, Record
from dnssource.model.sites import Group, OfferedName, OtherRecord, Share, SiteMember
from dnssource.model.steps import Steps

_SOUND = 0, False  # the group that has no marks and is not doubted
_FIELDS = attrgetter("node", "zone", "addresses")

_member = lru_cache(maxsize=50_000)(SiteMember)  # so that thousands of names share one value for each node


def offer_of(desired: Snapshot, name: str, records: Sequence[Record]) -> OfferedName | None:
    """Equal in every replica that has the same snapshot, in whatever order its objects came."""
    shares, undecided = [], [record for record in records if record.type in LEADING_TYPES]
    for decision in sorted(desired.decisions(name), key=lambda d: (d.slot.set_identifier, d.slot.sender or "")):
        if own := [record for record in undecided if _comes_from(record, decision)]:
            shares.append(_share(decision, own))
            undecided = [record for record in undecided if record not in own]
        elif decision.own_floor and decision.lists_no_member:
            # The name must still exist everywhere, and its floor count, while other sites' members serve it.
            roster = decision.membership.roster
            shares.append(Share(roster.is_cname, decision.merged.priority, decision.own_floor, 0, 0, ()))
    for record in sorted(undecided, key=lambda record: record.key):
        group = Group(*_SOUND, len(record.targets), _strays(record.targets))
        shares.append(Share(record.type == "CNAME", 0, 0, 0, record.ttl, (group,)))
    ordered = sorted((record for record in records if record.type not in LEADING_TYPES), key=lambda record: record.key)
    others = tuple(OtherRecord(record.type, record.ttl, record.targets) for record in ordered)
    return OfferedName(tuple(shares), others) if shares or others else None


def touched(changes: Iterable[Redecided]) -> Steps[list[str]]:
    """The names whose offer may have changed, even if their records have not."""
    names = []
    for change in changes:
        if may_alter_offer(change):
            names.append(change.slot.name)
        yield
    return names


def may_alter_offer(change: Redecided) -> bool:
    """A cordon decides every name on its pool again, though most capped ones never listed that node."""
    _, old, new = change
    if not (old and new and new.pick and new.pick is old.pick and new.merged is old.merged):
        return True
    return not (old.is_self_sufficient and new.is_self_sufficient and old.floor == new.floor)


def leading_records(name: str, offered: OfferedName | None) -> tuple[Record, ...]:
    """The way back: all that the offer can put in an answer, of the types that lead to nodes."""
    found: list[Record] = []
    for share in offered.shares if offered else ():
        targets = {target for group in share.groups for member in group.members for target in member.targets}
        typed = {"CNAME": tuple(targets)} if share.is_cname and targets else by_type(targets)
        found += (Record(name, kind, of_kind, share.ttl) for kind, of_kind in typed.items())
    return tuple(found)


def _comes_from(record: Record, decision: Decision) -> bool:
    if decision.slot.sender is None:
        return record in decision.records
    return (record.set_identifier, record.resource) == (decision.slot.set_identifier, decision.slot.sender)


def _share(decision: Decision, records: Sequence[Record]) -> Share:
    merged, targets = decision.merged, tuple(chain.from_iterable(record.targets for record in records))
    picked = decision.pick.nodes if decision.pick else None
    groups = _groups(decision.membership, decision.tolerated, picked, targets, decision.floor)
    ttl = min(record.ttl for record in records)
    return Share(records[0].type == "CNAME", merged.priority, decision.own_floor, merged.cap, ttl, groups)


@lru_cache(maxsize=16)  # uncapped names on one pool come one after the other, and have the same groups
def _groups(
    membership: Membership, tolerated: Tolerated, picked: tuple[str, ...] | None, targets: tuple[str, ...], floor: int
) -> tuple[Group, ...]:
    roster, published = membership.roster, set(targets)
    keys = sorted((key for key in roster.members if membership.admits(key, tolerated)) if picked is None else picked)
    offered = dict(zip(keys, starmap(_member, map(_FIELDS, map(roster.members.__getitem__, keys))), strict=True))
    theirs = set(chain.from_iterable(member.targets for member in offered.values()))
    if not theirs <= published:  # as for a CNAME, which has one of its node's host names
        kept = {key: tuple(filter(published.__contains__, member.targets)) for key, member in offered.items()}
        offered = {key: replace(offered[key], targets=own) for key, own in kept.items() if own}
    members: dict[tuple[int, bool], list[SiteMember]] = defaultdict(list)
    for key in sorted(offered.keys() & membership.marks.keys() | offered.keys() & membership.probed.ignored.keys()):
        members[group_of(membership, key)].append(offered.pop(key))
    members[_SOUND] += offered.values()
    strays = published - theirs
    sizes = {group: size for group, size in group_sizes(membership).items() if not group[0] or group[0] in tolerated}
    if strays:
        members[_SOUND] += _strays(sorted(strays))
        sizes.setdefault(_SOUND, len(strays))
    # Past the floor, a group's size decides nothing. Leaving it out keeps a cordon from changing every name's offer.
    return tuple(
        Group(*group, min(size, max(floor, len(members[group]), 1)), tuple(members[group]))
        for group, size in sorted(sizes.items())
    )


def _strays(targets: Sequence[str]) -> tuple[SiteMember, ...]:
    return tuple(_member("", "", (target,)) for target in targets)

"""Keeps each name's Decision in step with its contributions and its nodes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from dnssource.derive.contribution import Contribution, Slot
from dnssource.derive.derived import Names, RosterUse
from dnssource.derive.group import NameGroup, identity
from dnssource.derive.health.followed import Followed
from dnssource.derive.health.probing import Past, Probing
from dnssource.derive.inventory import Inventory, Moved
from dnssource.derive.readers import Readers
from dnssource.derive.select.decision import Decision, decide
from dnssource.derive.select.marks import Cause, Mark, following
from dnssource.derive.select.members import Causes, Membership, Roster
from dnssource.derive.select.merge import Merged, merge
from dnssource.derive.select.ranking import Ranking
from dnssource.derive.select.tiers import UNHEARD, Standing
from dnssource.model.record import differ
from dnssource.model.sites import Share
from dnssource.model.steps import Steps, collect


class Redecided(NamedTuple):
    """A name that was decided again. Its records may be the same."""

    slot: Slot
    old: Decision | None
    new: Decision | None

    @property
    def contributions_changed(self) -> bool:
        """Whether its contributions changed, and not only its nodes."""
        return not (self.old and self.new and self.old.merged is self.new.merged)

    @property
    def altered(self) -> bool:
        return differ(self.old.records if self.old else (), self.new.records if self.new else ())


class Decisions:
    """A name is decided again only if its contributions, or the members and marks of its group, have changed."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self.followed = Followed(inventory)
        self.probing = Probing(inventory)
        self.decisions: dict[Slot, Decision] = {}
        self.unhealthy: Causes = {}  # the marks that probes and followed Services give each node in any name
        self._slots: dict[str, tuple[Slot, ...]] = {}
        self._groups: dict[tuple[Hashable, ...], NameGroup] = {}
        self._readers: Readers[NameGroup] = Readers()  # by address, node name, pool and followed Service
        self._rankings: dict[Slot, Ranking] = {}
        self._new_contributions: dict[Slot, dict[str, tuple[Contribution, ...]]] = defaultdict(dict)
        self._elsewhere: dict[tuple[str, bool], Standing] = {}  # other sites' offers, by name and whether it is a CNAME
        self._awaits_sites = False
        self._reheard: set[Slot] = set()
        self._moved: set[NameGroup] = set()
        self._remarked: dict[NameGroup, set[str]] = defaultdict(set)
        self._regrouped: set[NameGroup] = set()  # their names or members have changed since the last snapshot
        self._redecided = False
        self._deadlines: dict[NameGroup, float] = {}  # when a member's probation ends
        self._roster_of: dict[NameGroup, Roster] = {}
        self._rosters: dict[Roster, RosterUse] = {}
        self._copy = Names({}, {}, {})

    @property
    def deadline(self) -> float | None:
        return min(self._deadlines.values(), default=None)

    def snapshot(self) -> Names:
        """It copies only the tables that have changed since the last one."""
        if self._regrouped:
            for group in self._regrouped:
                if group in self._roster_of:
                    del self._rosters[self._roster_of.pop(group)]
                if group.slots and (roster := group.plain.roster).members:
                    self._roster_of[group] = roster
                    self._rosters[roster] = RosterUse(tuple(group.slots), group.probes.probes if group.probes else {})
            self._regrouped = set()
            self._copy = self._copy._replace(slots=dict(self._slots), rosters=dict(self._rosters))
        if self._redecided:
            self._copy, self._redecided = self._copy._replace(decisions=dict(self.decisions)), False
        return self._copy

    def lists(self, node_or_address: str) -> bool:
        return node_or_address in self._readers

    def set_contributions(self, slot: Slot, resource: str, contributions: tuple[Contribution, ...]) -> None:
        self._new_contributions[slot][resource] = contributions
        for contribution in contributions:
            if contribution.health and contribution.health.endpoints_from:
                self.followed.want(contribution.health.endpoints_from)

    def set_elsewhere(self, name: str, shares: Sequence[Share]) -> None:
        """Takes all that other sites offer for a name."""
        for is_cname in (False, True):
            self._elsewhere.pop((name, is_cname), None)
            if alike := [share for share in shares if share.is_cname == is_cname]:
                self._elsewhere[name, is_cname] = Standing.of(alike)
        for decision in map(self.decisions.__getitem__, self._slots.get(name, ())):
            elsewhere = self._elsewhere_for(name, decision.membership)
            if not decision.is_self_sufficient or decision.floor_elsewhere != (elsewhere.floor if elsewhere else 0):
                self._reheard.add(decision.slot)

    def await_sites(self, awaits: bool) -> Steps[None]:
        """Says whether another site has yet to be heard, or given up on."""
        if awaits != self._awaits_sites:
            self._awaits_sites = awaits
            for slot, decision in self.decisions.items():
                self._reheard.update(() if decision.is_self_sufficient else [slot])
                yield

    def moved(self, keys: Iterable[Moved]) -> None:
        """For nodes, addresses and pools."""
        for key in keys:
            self._moved.update(self._readers.of(key))

    def remarked(self, node: str) -> None:
        for group in self._readers.of(node):
            self._remarked[group].add(node)

    def settling(self, now: float) -> Steps[list[Redecided]]:
        for group in [group for group, due in self._deadlines.items() if due <= now]:
            self._moved.add(group)
        for service, nodes in self.followed.settle():
            for group in self._readers.of(service):
                self._remarked[group].update(group.plain.roster.members if nodes is None else nodes)
        # A group's names stay together, since each step from here to DNS reuses the work for the name before.
        pending: dict[NameGroup, dict[Slot, Merged]] = defaultdict(dict)
        changes = []
        new, self._new_contributions = self._new_contributions, defaultdict(dict)
        # Known names go first, since only they can tell a new group which of its members have just come in.
        for slot in sorted(new, key=lambda slot: slot not in self.decisions):
            old = self.decisions.get(slot)
            if merged := self._merge(slot, old, new[slot]):
                pending[self._join(merged, old, now)][slot] = merged
            elif old:
                self._leave(old)
                changes.append(Redecided(slot, old, None))
            yield
        for slot in self._reheard - new.keys():
            merged = self.decisions[slot].merged
            pending[self._groups[identity(merged)]][slot] = merged
            yield
        self._reheard.clear()
        stale = (*self._moved, *self._remarked.keys() - self._moved)
        for group in chain((each for each in stale if each.slots and self._refresh(each, now)), self.probing.settle()):
            names = pending[group]
            names |= {slot: self.decisions[slot].merged for slot in group.slots if slot not in names}
            yield
        self._moved.clear()
        self._remarked.clear()
        self.followed.keep(self._readers)
        changes += yield from collect(
            self._decide(merged, group.membership) for group, names in pending.items() for merged in names.values()
        )
        for change in changes:
            self._adopt(change)
        self._redecided |= bool(changes)
        if any(decision and decision.merged.healths for _, *both in changes for decision in both):
            self.unhealthy = _by_node((*self.probing.marked(), *self._without_endpoints()))
        return changes

    def suppose(self, causes: Causes) -> list[Redecided]:
        """What other marks on some nodes would lead to. Changes nothing."""
        changes: list[Redecided] = []
        for group in {group for node in causes for group in self._involving(node)}:
            membership = group.with_relapses(group.plain.remarked(causes, causes, self.followed.endpoints))
            if group.probes:
                membership = group.probes.apply(membership, group.membership.probed)
            changes += (self._decide(self.decisions[slot].merged, membership) for slot in group.slots)
        return changes

    def _without_endpoints(self) -> Iterator[tuple[str, Cause]]:
        for service, endpoints in self.followed.endpoints.items():
            for node in set().union(*(group.plain.causes for group in self._readers.of(service))):
                if node in self._inventory.nodes:
                    yield from ((node, cause) for cause in endpoints.causes(node, following(service)))

    def _involving(self, node: str) -> list[NameGroup]:
        return [group for group in self._readers.of(node) if node in group.plain.roster.members]

    def _merge(self, slot: Slot, old: Decision | None, new: Mapping[str, tuple[Contribution, ...]]) -> Merged | None:
        contributions = [
            contribution
            for contribution in (old.merged.contributions if old else ())
            if contribution.terms.resource not in new
        ]
        contributions += (contribution for of_one in new.values() for contribution in of_one)
        return self.probing.within_limit(merge(slot, contributions)) if contributions else None

    def _join(self, merged: Merged, old: Decision | None, now: float) -> NameGroup:
        """Moves a name to the group of its offers, and returns that."""
        key = identity(merged)
        if old and identity(old.merged) == key:
            return self._groups[key]
        relapses = self._groups[identity(old.merged)].relapses if old else None
        past = self._leave(old) if old else None
        if not (group := self._groups.get(key)):
            group = self._groups[key] = NameGroup(merged, self._inventory, self.followed.endpoints)
            group.relapses = relapses and relapses.copy()
            self._follow_relapses(group, now)
            self._readers.move(group, (), group.reads())
            self.probing.enrolled(group, None, group.probes)
            if past:
                self.probing.changed(group, past)
        group.slots[merged.slot] = None
        self._regrouped.add(group)
        return group

    def _leave(self, old: Decision) -> Past:
        """Takes a name out of its group, and returns how that was."""
        key = identity(old.merged)
        group = self._groups[key]
        del group.slots[old.slot]
        self._regrouped.add(group)
        if not group.slots:
            self._readers.move(self._groups.pop(key), group.reads(), ())
            self.probing.enrolled(group, group.probes, None)
            self._deadlines.pop(group, None)
        return Past.of(group)

    def _refresh(self, group: NameGroup, now: float) -> bool:
        past, followed = Past.of(group), self.followed.endpoints
        if group in self._moved:
            self._regrouped.add(group)
            reads = list(group.reads())
            group.enrol(self._inventory, followed)
            self._readers.move(group, reads, group.reads())
            self.probing.enrolled(group, past.probes, group.probes)
        elif (plain := past.plain.remarked(self._remarked[group], self._inventory.causes, followed)) is past.plain:
            return False
        else:
            group.plain = group.membership = plain
        self._follow_relapses(group, now)
        self.probing.changed(group, past)
        return True

    def _follow_relapses(self, group: NameGroup, now: float) -> None:
        group.follow_relapses(now)
        self._deadlines.pop(group, None)
        if group.relapses and (due := group.relapses.deadline) is not None:
            self._deadlines[group] = due

    def _decide(self, merged: Merged, membership: Membership) -> Redecided:
        old, elsewhere = self.decisions.get(merged.slot), self._elsewhere_for(merged.slot.name, membership)
        return Redecided(merged.slot, old, decide(merged, membership, self._rankings, old, elsewhere))

    def _elsewhere_for(self, name: str, membership: Membership) -> Standing | None:
        elsewhere = self._elsewhere.get((name, membership.roster.is_cname))
        return UNHEARD._replace(floor=elsewhere.floor if elsewhere else 0) if self._awaits_sites else elsewhere

    def _adopt(self, change: Redecided) -> None:
        slot, old, new = change
        if not new or not new.pick:
            self._rankings.pop(slot, None)
        if new:
            self.decisions[slot] = new
            if not old:
                self._slots[slot.name] = (*self._slots.get(slot.name, ()), slot)
        else:
            del self.decisions[slot]
            if others := tuple(other for other in self._slots.pop(slot.name) if other != slot):
                self._slots[slot.name] = others


def _by_node(found: Iterable[tuple[str, Cause]]) -> Causes:
    """One cause for each mark, and the same one every time."""
    causes: dict[str, dict[Mark, Cause]] = defaultdict(dict)
    for node, cause in found:
        causes[node][cause.mark] = min(cause, causes[node].get(cause.mark, cause), key=attrgetter("detail"))
    return {node: tuple(by_mark[mark] for mark in sorted(by_mark)) for node, by_mark in causes.items()}

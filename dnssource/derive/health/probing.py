"""Which probes the names want, what came of each, and which members still need a pass."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from dnssource.derive.group import NameGroup
from dnssource.derive.health.probe_marks import ProbeMarks
from dnssource.derive.inventory import Inventory
from dnssource.derive.readers import Readers
from dnssource.derive.select.marks import Cause, Mark
from dnssource.derive.select.members import Membership
from dnssource.derive.select.merge import Merged
from dnssource.model.errors import Problem
from dnssource.model.probe import Orders, Outcome, Probe, Result, Route

# Each name has HTTP probes of its own, so one annotation could otherwise ask for millions.
MAX_PROBES = 50_000


class Past(NamedTuple):
    """A group as it was before this settling."""

    plain: Membership
    membership: Membership
    probes: ProbeMarks | None

    @classmethod
    def of(cls, group: NameGroup) -> "Past":
        return cls(group.plain, group.membership, group.probes)


class Probing:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self.wanted: set[Probe] = set()
        self.results: dict[Probe, Result] = {}
        self._awaited: dict[Probe, set[str]] = {}  # the nodes that stay out until it passes
        self._readers: Readers[NameGroup] = Readers()  # by probe
        self._checks: Readers[NameGroup] = Readers()
        self._troubled: set[NameGroup] = set()  # those whose probes mark a member
        self._dirty: dict[NameGroup, set[str]] = defaultdict(set)  # the members to review
        self._pasts: dict[NameGroup, Past] = {}
        self._moved: set[Probe] = set()  # these have gained or lost a reader
        self._hurried: set[Probe] = set()

    def marked(self) -> Iterator[tuple[str, Cause]]:
        """Each node that has ProbeFailed in a name."""
        for group in self._troubled:
            for node in group.membership.probed.marked:
                yield node, next(each for each in group.membership.causes[node] if each.mark is Mark.ProbeFailed)

    def within_limit(self, merged: Merged) -> Merged:
        """Past MAX_PROBES, a name loses its probes unless they are running already."""
        checks = [health.check for health in merged.healths if health.check]
        if len(self._readers) < MAX_PROBES or all(check in self._checks for check in checks):
            return merged
        message = f"{merged.slot.name} is not probed: the limit of {MAX_PROBES:,} probes is reached"
        problem = Problem(merged.contributions[0].terms.resource, "BadProbe", message)
        healths = tuple(health._replace(check=None) for health in merged.healths)
        return replace(merged, healths=healths, problems=(*merged.problems, problem))

    def set_results(self, results: Mapping[Probe, Result]) -> None:
        for probe in results.keys() & self.wanted:
            self.results[probe] = results[probe]
            # A probe that we could not make keeps nobody out.
            if results[probe].last.outcome is not Outcome.FAILED and not results[probe].early:
                self._awaited.pop(probe, None)
            self._outdate(probe)

    def enrolled(self, group: NameGroup, old: ProbeMarks | None, new: ProbeMarks | None) -> None:
        before, after = (marks.all() if marks else set() for marks in (old, new))
        self._readers.move(group, before, after)
        self._checks.move(group, (probe.check for probe in before), (probe.check for probe in after))
        self._moved |= before ^ after
        self._troubled.discard(group)
        if new:
            self._dirty[group].update(new.probes)

    def changed(self, group: NameGroup, past: Past) -> None:
        """Notes who has come in. A name that had no such probe before starts with all of its members trusted."""
        if not group.probes or not past.probes:
            return
        self._pasts.setdefault(group, past)
        self._dirty.setdefault(group, set())
        if group.probes is not past.probes:
            checks = {probe.check for probe in past.probes.all()}
            for key in group.probes.probes:
                for probe in group.probes.of(key):
                    if probe.check in checks and probe not in self.wanted:
                        self._await(probe, key)
        for key, marks in past.plain.marks.items():
            ended = marks & ~group.plain.marks.get(key, 0)
            for probe in group.probes.of(key) if ended else ():
                if _needs_new_pass(ended, probe):
                    self._await(probe, key)
                elif key in past.plain.causes and key not in group.plain.causes:
                    self._hurried.add(probe)

    def settle(self) -> Iterator[NameGroup]:
        """Gives each group its probes' marks, and yields those whose membership changed."""
        dirty, self._dirty = self._dirty, defaultdict(set)
        pasts, self._pasts = self._pasts, {}
        for group, keys in dirty.items():
            if group.slots and group.probes:
                past = pasts.get(group) or Past.of(group)
                group.probes.review(keys, self.results, self._awaited)
                new = group.probes.apply(group.plain, past.membership.probed)
                if group.plain is not past.plain or not _same(new, past.membership):
                    group.membership = new
                    yield group
                self._troubled.discard(group)
                if new.probed.marked:
                    self._troubled.add(group)

    def take_orders(self) -> Orders:
        started = {probe for probe in self._moved if probe in self._readers} - self.wanted
        stopped = {probe for probe in self._moved if probe not in self._readers} & self.wanted
        self.wanted |= started
        self.wanted -= stopped
        for probe in stopped:
            self.results.pop(probe, None)
            self._awaited.pop(probe, None)
        orders = Orders(started, stopped, self._hurried & self.wanted)
        self._moved, self._hurried = set(), set()
        return orders

    def _await(self, probe: Probe, node: str) -> None:
        if node not in self._awaited.setdefault(probe, set()):
            self._awaited[probe].add(node)
            self._hurried.add(probe)
            self._outdate(probe)

    def _outdate(self, probe: Probe) -> None:
        for group in self._readers.of(probe):
            self._dirty[group].update(self._inventory.owners.get(probe.address, ()))


def _needs_new_pass(ended: int, probe: Probe) -> bool:
    """`ended` is the sum of the marks that a member has just lost."""
    # We can learn of a node's new endpoint before its kube-proxy does.
    follows_endpoint = probe.check.route in (Route.LOCAL_POD, Route.HEALTH_CHECK)
    return bool(ended & (Mark.Cordoned | Mark.Withheld) or (ended & Mark.NoEndpoint and follows_endpoint))


def _same(one: Membership, other: Membership) -> bool:
    return one is other or (one.probed == other.probed and one.causes == other.causes)

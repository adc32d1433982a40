"""Puts the results of probes on top of a name's other marks, unless it is the prober that fails."""

from collections.abc import Iterable, Iterator, Mapping, Set
from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple

from dnssource.derive.node_info import NodeInfo
from dnssource.derive.select.marks import Cause, Mark, answering, probe_failed, worst_first
from dnssource.derive.select.members import Member, Membership, Probed, Roster
from dnssource.model.probe import Outcome, Probe, ProbeState, Result


class Trouble(IntEnum):
    NONE = 0
    SUSPECT = 1  # its last attempt failed
    AWAITED = 2  # it has come in, and has yet to pass
    RECOVERING = 3  # failing, though its last attempt passed
    FAILING = 4


class Finding(NamedTuple):
    trouble: Trouble
    probe: Probe
    result: Result | None

    @property
    def fallen(self) -> bool:
        return self.result is not None and self.result.state is ProbeState.FAILING

    @property
    def cause(self) -> Cause:
        if self.result and self.result.last.outcome is not Outcome.PASSED:
            return probe_failed(f"{self.probe}: {self.result.last.detail}")
        if self.result and self.result.early:
            return probe_failed(f"{self.probe} passes, but kube-proxy may not serve the node's own pod yet")
        waiting = "has yet to pass" if self.trouble is Trouble.AWAITED else "passes again, but not yet for long enough"
        return probe_failed(f"{self.probe} {waiting}")


class _Vote(NamedTuple):
    """Of the members that can show the prober to be blind: those in trouble, and how many it takes."""

    troubled: Mapping[str, Finding]
    enough: int

    def is_blind(self, before: Probed) -> bool:
        # A prober that can see again finds its members one by one. The last must not be withheld for being last.
        recovers = before.blind and any(
            finding.trouble is Trouble.RECOVERING and key not in before.dead for key, finding in self.troubled.items()
        )
        return recovers or sum(finding.fallen for finding in self.troubled.values()) >= self.enough


class ProbeMarks:
    """For one roster."""

    def __init__(self, roster: Roster, infos: Mapping[str, NodeInfo]) -> None:
        # By member, one tuple for each of its checks.
        self.probes = {key: found for key, member in roster.members.items() if (found := _probes(member, infos))}
        pools = self.probes.keys() - roster.spares, self.probes.keys() & roster.spares
        self._pools = [pool for pool in pools if pool]
        self._findings: dict[str, Finding] = {}  # only those with trouble
        self._passed: set[str] = set()  # these count as answering for as long as no probe marks them

    def of(self, key: str) -> Iterator[Probe]:
        for probes in self.probes.get(key, ()):
            yield from probes

    def all(self) -> set[Probe]:
        return {probe for key in self.probes for probe in self.of(key)}

    def review(self, keys: Iterable[str], results: Mapping[Probe, Result], awaited: Mapping[Probe, Set[str]]) -> None:
        """As with other marks, the mildest of several objects' checks counts. Each needs all addresses to pass."""

        def find(key: str, probe: Probe) -> Finding:
            result = results.get(probe)
            return Finding(Trouble.AWAITED if key in awaited.get(probe, ()) else _trouble(result), probe, result)

        for key in filter(self.probes.__contains__, keys):
            by_check = [[find(key, probe) for probe in probes] for probes in self.probes[key]]
            finding = min((max(found, key=attrgetter("trouble")) for found in by_check), key=attrgetter("trouble"))
            self._findings.pop(key, None)
            if finding.trouble:
                self._findings[key] = finding
            if any(each.result and each.result.state is ProbeState.PASSING for found in by_check for each in found):
                self._passed.add(key)

    def apply(self, plain: Membership, before: Probed) -> Membership:
        """`before` is what this returned the last time. Changes nothing."""
        # The selected nodes and the spares vote apart: a whole pool can die, and then the other shows that we can see.
        votes = [self._vote(plain, pool) for pool in self._pools]
        blind = all(vote.is_blind(before) for vote in votes)
        failed = {key: finding for key, finding in self._findings.items() if finding.trouble >= Trouble.AWAITED}
        dead = before.dead.intersection(failed)
        if blind:
            marked = dead
        elif all(len(vote.troubled) >= vote.enough for vote in votes):
            # A prober that goes blind loses them one by one too. While most are in doubt, no new mark is made.
            marked = frozenset(key for key, f in failed.items() if key in before.marked or f.trouble is Trouble.AWAITED)
        else:
            marked, dead = frozenset(failed), frozenset(key for key, finding in failed.items() if finding.fallen)
        causes = {
            key: answering(plain.causes[key])
            for key, marks in plain.marks.items()
            if marks & Mark.Unreachable and key in self._passed and key not in marked and not blind
        }
        causes |= {key: worst_first((failed[key].cause, *plain.causes.get(key, ()))) for key in marked}
        ignored = {key: finding.cause for key, finding in failed.items() if key not in marked}
        return plain.with_causes(causes, Probed(marked, blind, ignored, dead))

    def _vote(self, plain: Membership, pool: Set[str]) -> _Vote:
        """A newcomer shows nothing, since a node often comes in before it serves."""
        findings = {key: finding for key, finding in self._findings.items() if key in pool}
        unmarked = {key: finding for key, finding in findings.items() if key not in plain.causes}
        troubled = {key: finding for key, finding in unmarked.items() if finding.trouble is not Trouble.AWAITED}
        size = len(pool) - sum(key in pool for key in plain.causes) - (len(unmarked) - len(troubled))
        if size:
            return _Vote(troubled, size // 2 + 1)
        # Many marked members may really be down, so among them one pass proves that the prober can see.
        return _Vote(findings, len(pool))


def _probes(member: Member, infos: Mapping[str, NodeInfo]) -> tuple[tuple[Probe, ...], ...]:
    """Only of the Node's own addresses, so that no annotation can aim a probe anywhere else."""
    checks = dict.fromkeys(view.health.check for view in member.views)
    info = None if member.deleted else infos.get(member.node)
    addresses = dict.fromkeys(address for target in member.addresses if info for address in info.behind(target))
    if None in checks or not addresses:
        return ()
    return tuple(tuple(Probe(check, address) for address in addresses) for check in checks if check)


def _trouble(result: Result | None) -> Trouble:
    if result and result.state is ProbeState.FAILING:
        return Trouble.RECOVERING if result.last.outcome is Outcome.PASSED else Trouble.FAILING
    return Trouble.SUSPECT if result and result.last.outcome is Outcome.FAILED else Trouble.NONE

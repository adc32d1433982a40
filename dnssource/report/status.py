"""The state of a running instance: its summary, its probes, and its drains."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from dnssource import __version__
from dnssource.desired.snapshot import Snapshot
from dnssource.drain.words import reason
from dnssource.model.clock import timestamp
from dnssource.model.errors import LEFT_OVER, Problem
from dnssource.model.names import is_host
from dnssource.model.probe import Outcome, ProbeState
from dnssource.model.steps import finish
from dnssource.report import views
from dnssource.report.explain import Unknown
from dnssource.report.listed import still_served
from dnssource.report.members import probe_view
from dnssource.report.outlasting import outlasting
from dnssource.report.site_status import sites_status
from dnssource.report.troubles import Trouble, Troubles, has_lost_a_node
from dnssource.report.view import View

_CONTROL_PLANE = frozenset(("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"))
_NAMED = 3  # names in one kind of fault
_SYNC_OVERDUE = 900  # seconds, as in the alerts
_PROBES_LISTED = 100  # of the probes in trouble; a blind prober has thousands
_FAULTY_NAMES = {  # a name on its spares, or one that another site serves, works as planned
    Trouble.NO_ADDRESS: "names with no address",
    Trouble.PROBES_IGNORED: "names in which most probes fail",
    Trouble.FALLING_BACK: "names falling back",
}


def status(view: View) -> views.Status:
    """Has no age or clock but a held drain's and when a peer was heard, so that the same state gives the same text."""
    output, troubles, problems = view.backend(), view.troubles(view.snapshot), view.problems()
    election = view.ledger and view.ledger.election
    empty = (each for each in troubles.all if each.trouble is Trouble.NO_ADDRESS)
    decisions = view.snapshot.names.decisions.values()
    sites = sites_status(view.sharing, troubles) if view.sharing else None
    return views.Status(
        version=__version__,
        ready=view.snapshot.ready,
        watches=[views.WatchView(w.resource, w.listed, w.objects, w.error) for w in view.engine.feed.watches()],
        backend=output.backend,
        backend_error=output.error,
        last_sync=timestamp(view.sync.last),
        pending=len(output.pending),
        nodes=len(view.snapshot.nodes.objects),
        records=sum(1 for _ in view.snapshot.derived.records()),
        withheld=_groups(view.snapshot),
        falling_back=troubles.names(Trouble.FALLING_BACK),
        problems=problems,
        dry_run=output.dry_run,
        faults=list(_faults(view, output.error, troubles, problems, sites)),
        still_served=sorted(finish(still_served(view.snapshot, view.snapshot.nodes.marked.keys()))),
        probes=_probes_status(view, troubles),
        holds=_holds_view(view),
        lease=views.LeaseView(election.name, election.holder, election.leading, election.error) if election else None,
        on_spares=troubles.names(Trouble.ON_SPARES),
        no_address=[views.EmptyName(each.slot.name, each.resource, str(each)) for each in empty],
        lost_a_node=len({d.slot.name for d in decisions if has_lost_a_node(d) and not view.snapshot.overrules(d)}),
        sites=sites,
    )


def _faults(
    view: View, backend_error: str, troubles: Troubles, problems: list[Problem], sites: views.SitesStatus | None
) -> Iterator[str]:
    """What `status --check` fails on. A withheld node and a left-over record are as they should be."""
    if not view.snapshot.ready:
        yield "the cluster has not been read yet"
    yield from (f"the {watch.resource} watch is failing" for watch in view.engine.feed.watches() if watch.error)
    if backend_error:
        yield "the backend is failing"
    if view.state_error:
        yield view.state_error
    if ledger := view.ledger:
        if ledger.election.error or not ledger.election.holder:
            yield f"the Lease: {ledger.election.error}" if ledger.election.error else "no replica holds the Lease"
        if ledger.error:
            yield f"the cluster's record: {ledger.error}"
    yield from (f"site {site} is silent" for site in (sites.silent() if sites else ()))
    mendable = sorted({each for each in outlasting(view, limits) if each.mend}) if (limits := view.holds.limits) else []
    for name, mend in mendable[:_NAMED]:
        yield f"caches keep {name} for longer than an autoscaler's drain can be held: {mend}"
    if len(mendable) > _NAMED:
        yield f"more names that outlast a hold: {len(mendable) - _NAMED}"
    if view.reach.fault:
        yield view.reach.fault.message
    if view.holds.error:
        yield "evictions are admitted without a verdict"
    since = view.started if view.awaits_sync else view.sync.last
    if since and view.engine.clock.wall() - since > _SYNC_OVERDUE:
        yield f"external-dns has not synced for over {_SYNC_OVERDUE // 60} minutes"
    for trouble, words in _FAULTY_NAMES.items():
        if names := troubles.names(trouble):
            yield f"{words}: {len(names)}"
    if count := sum(problem.reason != LEFT_OVER for problem in problems):
        yield f"problems: {count}"


def _groups(desired: Snapshot) -> list[views.WithheldGroup]:
    """By worst mark. Control-plane nodes come first, and so do the groups that have one."""

    def is_worker(name: str) -> bool:
        node = desired.nodes.objects.get(name)
        return not node or _CONTROL_PLANE.isdisjoint(node.labels)

    groups = defaultdict(list)
    for name, causes in sorted(desired.nodes.marked.items(), key=lambda item: (is_worker(item[0]), item[0])):
        groups[causes[0].mark.name].append(name)
    ordered = sorted(groups.items(), key=lambda group: (is_worker(group[1][0]), group[0]))
    return [views.WithheldGroup(reason, nodes) for reason, nodes in ordered]


def probe_states(desired: Snapshot) -> Counter[ProbeState]:
    states = Counter(result.state for result in desired.derived.probe_results.values())
    states[ProbeState.UNKNOWN] += desired.derived.probe_count - len(desired.derived.probe_results)
    return states


def _probes_status(view: View, troubles: Troubles) -> views.ProbesStatus | None:
    if not view.snapshot.derived.probe_count:
        return None
    states, results = probe_states(view.snapshot), view.snapshot.derived.probe_results
    failing = {probe for probe, result in results.items() if result.state is ProbeState.FAILING}
    troubled = failing | {probe for probe, result in results.items() if result.last.outcome is Outcome.SKIPPED}
    published, others = view.prober.intervals
    return views.ProbesStatus(
        passing=states[ProbeState.PASSING],
        failing=states[ProbeState.FAILING],
        unknown=states[ProbeState.UNKNOWN],
        slowed=max(published, others) > view.prober.timing.interval,
        published_interval=round(published, 2),
        other_interval=round(others, 2),
        ignored_in=troubles.names(Trouble.PROBES_IGNORED),
        troubled=[probe_view(view.snapshot, probe) for probe in heapq.nsmallest(_PROBES_LISTED, troubled)],
    )


async def drain(view: View, node: str, had: Sequence[str] | None = None) -> views.Drain:
    """`had` is the node's addresses as the asker remembers them, in case we have forgotten the node."""
    desired = await view.engine.current()
    if (known := view.history.addresses(node)) is None and had is None:
        raise Unknown(node, desired.nodes.objects)
    addresses = {*(known or ()), *filter(None, had or ())}
    verdict = await view.drains.verdict(node, addresses)
    obstacles = sorted((*verdict.keeps, *verdict.delays), key=lambda each: (not each.name, each.name))
    ttl = max([verdict.wait.ttl if verdict.wait else 0, *(each.ttl for each in obstacles)])
    remaining = max(round(verdict.wait.until - view.engine.clock.now(), 3), 0.001) if verdict.wait else 0
    holds = [views.ObstacleView(each.name, reason(each)) for each in obstacles]
    hosts = set(filter(is_host, addresses))
    return views.Drain(node, verdict.drained, holds, ttl, remaining, sorted(addresses - hosts), sorted(hosts))


def _holds_view(view: View) -> views.HoldsView | None:
    holds, now = view.holds, view.engine.clock.now()
    if not holds.limits:
        return None
    held = sorted(holds.held.items())
    nodes = [views.HeldNode(node, hold.cause.name, hold.why, hold.seconds_left(now)) for node, hold in held]
    names = sorted({each.name for each in outlasting(view, holds.limits)})
    return views.HoldsView(holds.limits.max_hold, nodes, names, holds.error)

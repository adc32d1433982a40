"""The kubelet's checks, and Prometheus metrics. No label names a node or a DNS name, so the series stay few."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from dnssource import __version__
from dnssource.derive.select.marks import Mark
from dnssource.desired.peers import Contact
from dnssource.dns.server.nameserver import Nameserver
from dnssource.drain import reach
from dnssource.drain.holds import End, Eviction
from dnssource.model.probe import Outcome, ProbeState
from dnssource.report.sharing import Sharing
from dnssource.report.status import probe_states
from dnssource.report.troubles import Trouble, Troubles
from dnssource.report.view import View

_NAMES_IN_TROUBLE = {
    Trouble.NO_ADDRESS: ("names_without_address", "Names that are asked for, and have no address to list."),
    Trouble.PROBES_IGNORED: ("names_ignoring_probes", "Names in which most probes fail."),
    Trouble.FALLING_BACK: ("names_falling_back", "Names that list marked nodes."),
    Trouble.ON_SPARES: ("names_on_spares", "Names that list their spare nodes."),
}


def metrics_routes(view: View, nameserver: Nameserver | None) -> list[web.RouteDef]:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Metrics(view, nameserver))

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(request: web.Request) -> web.Response:
        view.engine.require_ready()
        return await alive(request)

    async def metrics(_: web.Request) -> web.Response:
        await view.engine.current()
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    return [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", metrics)]


class _Metrics(Collector):
    def __init__(self, view: View, nameserver: Nameserver | None) -> None:
        self._view = view
        self._nameserver = nameserver

    def collect(self) -> Iterator[Metric]:
        view, output = self._view, self._view.backend()
        records = Counter(record.type for record in view.snapshot.derived.records())
        marks = Counter(mark for causes in view.snapshot.nodes.marked.values() for mark in {c.mark for c in causes})
        watches = view.engine.feed.watches()
        ages = {watch.resource: view.engine.clock.wall() - (watch.last_contact or view.started) for watch in watches}
        failing = {watch.resource: bool(watch.error) for watch in watches}

        yield _gauges("build_info", "The running release.", "version", {__version__: 1})
        yield _gauge("ready", "1 once the cluster has been read.", view.snapshot.ready)
        yield _gauges("records", "Derived records.", "type", {t: records[t] for t in ("A", "AAAA", "CNAME", "SRV")})
        yield _gauge("nodes", "Nodes in the cluster.", len(view.snapshot.nodes.objects))
        yield _gauges("withheld_nodes", "Nodes that have each mark.", "mark", {mark.name: marks[mark] for mark in Mark})
        troubles = view.troubles(view.snapshot)
        yield from (_gauge(*metric, len(troubles.names(trouble))) for trouble, metric in _NAMES_IN_TROUBLE.items())
        yield _gauge("problems", "Bad annotations, conflicts and refused records.", len(view.problems()))
        yield _gauges("watch_age_seconds", "Time since a watch last heard from its source.", "resource", ages)
        yield _gauges("watch_failing", "1 while a watch fails.", "resource", failing)
        yield _gauge("last_sync_timestamp_seconds", "external-dns's latest sync; 0 before any.", view.sync.last or 0)
        yield _gauge("awaiting_first_sync", "1 while external-dns has not synced since our start.", view.awaits_sync)
        yield _gauge("backend_failing", "1 while reads from the backend or writes to it fail.", bool(output.error))
        yield _gauge("state_failing", "1 while the state file cannot be written.", bool(view.state_error))
        yield _gauge("pending_names", "Names whose change the backend has not confirmed.", len(output.pending))
        pushes = {result: output.pushes.get(result, 0) for result in ("done", "failed")}
        yield _counters("pushes", "Pushes to the backend.", "result", pushes)
        yield from _probe_metrics(view)
        yield from _hold_metrics(view)
        election = view.ledger and view.ledger.election
        yield _gauge("lease_held", "1 while this replica holds the Lease.", bool(election and election.leading))
        yield _gauge("lease_vacant", "1 while it knows of no holder.", bool(election and not election.holder))
        if view.sharing:
            yield from _site_metrics(view.sharing, troubles)
        if self._nameserver:
            yield _counters("dns_queries", "DNS queries answered.", "rcode", {"NOERROR": 0, **self._nameserver.queries})


def _probe_metrics(view: View) -> Iterator[Metric]:
    states, prober = probe_states(view.snapshot), view.prober
    attempts = {outcome.value: prober.attempts[outcome] for outcome in Outcome}
    yield _gauges("probes", "Probes in each state.", "state", {state.value: states[state] for state in ProbeState})
    yield _counters("probe_attempts", "Attempts. A skipped one failed by our own fault.", "result", attempts)
    yield _gauge("probe_interval_seconds", "Between the attempts on a published node.", prober.intervals[0])


def _hold_metrics(view: View) -> Iterator[Metric]:
    holds, now = view.holds, view.engine.clock.now()
    remaining = max([0, *(held.until - now for held in holds.held.values())])
    yield _gauge("held_nodes", "Nodes whose evictions are held.", len(holds.held))
    yield _gauge("hold_remaining_seconds", "Until the last of those holds is expected to end.", remaining)
    yield _counters("holds_ended", "Holds that have ended.", "reason", {end: holds.ends[end] for end in End})
    yield _counters("evictions", "Evictions reviewed.", "result", {each: holds.evictions[each] for each in Eviction})
    trouble = view.reach.fault and view.reach.fault.trouble
    troubles = {each.value: each is trouble for each in reach.Trouble}
    yield _gauges("admission_check_failing", "1 while the eviction webhook's check fails.", "reason", troubles)


def _site_metrics(sharing: Sharing, troubles: Troubles) -> Iterator[Metric]:
    peers, served = {peer.name: peer for peer in sharing.site.peers}, sharing.names_served()
    silent = {name: peer.contact is Contact.SILENT for name, peer in peers.items()}
    heard = {name: peer.heard_at or 0 for name, peer in peers.items()}
    received = {name: peer.received for name, peer in peers.items()}
    serving = {site: served[site] for site in (sharing.site.name, *peers)}
    failed_over, unoffered = len(troubles.names(Trouble.FAILED_OVER)), len(troubles.names(Trouble.NOTHING_TO_OFFER))
    yield _gauges("peer_silent", "1 while another site is left out of the answers.", "peer", silent)
    yield _gauges("peer_last_heard_timestamp_seconds", "When its offer last came; 0 before any.", "peer", heard)
    yield _counters("peer_received_bytes", "The size of its replies.", "peer", received)
    yield _gauges("site_serving_names", "Names that each site's members serve.", "site", serving)
    yield _gauge("names_failed_over", "Names that are served by other sites than usual.", failed_over)
    yield _gauge("names_with_nothing_to_offer", "Names that others serve, and this site could not.", unoffered)


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"dnssource_{name}", text, value=value)


def _labelled(
    kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, text: str, label: str, values: Mapping[str, float]
) -> Metric:
    family = kind(f"dnssource_{name}", text, labels=[label])
    for each, value in values.items():
        family.add_metric([each], value)
    return family


_gauges = partial(_labelled, GaugeMetricFamily)
_counters = partial(_labelled, CounterMetricFamily)

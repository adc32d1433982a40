"""Probes and Prometheus metrics. No label names a node or a DNS name, so the series stay few."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from dnssource import __version__
from dnssource.derive.marks import Mark
from dnssource.nameserver.server import Nameserver
from dnssource.publish.publisher import Publisher
from dnssource.report.status import falling_back, marked_nodes


def metrics_routes(publisher: Publisher, nameserver: Nameserver | None) -> list[web.RouteDef]:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Metrics(publisher, nameserver))

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(request: web.Request) -> web.Response:
        publisher.engine.require_ready()
        return await alive(request)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    return [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", metrics)]


class _Metrics(Collector):
    def __init__(self, publisher: Publisher, nameserver: Nameserver | None) -> None:
        self._publisher = publisher
        self._nameserver = nameserver
        self._started = time.time()

    def collect(self) -> Iterator[Metric]:
        publisher, engine = self._publisher, self._publisher.engine
        records = Counter(record.type for record in engine.catalog.derived())
        marks = Counter(mark for causes in marked_nodes(engine.catalog).values() for mark in {c.mark for c in causes})
        watches = engine.feed.watches()
        ages = {watch.resource: time.time() - (watch.last_contact or self._started) for watch in watches}

        yield _gauges("build_info", "The running release.", "version", {__version__: 1})
        yield _gauge("ready", "1 once the cluster has been read.", engine.ready.is_set())
        yield _gauges("records", "Derived records.", "type", {t: records[t] for t in ("A", "AAAA", "CNAME", "SRV")})
        yield _gauge("nodes", "Nodes in the cluster.", len(engine.catalog.inventory.nodes))
        yield _gauges("withheld_nodes", "Nodes that have each mark.", "mark", {mark.name: marks[mark] for mark in Mark})
        yield _gauge("names_falling_back", "Names that list marked nodes.", len(falling_back(publisher)))
        yield _gauge("problems", "Bad annotations, conflicts and refused records.", len(engine.problems()))
        yield _gauges("watch_age_seconds", "Time since a watch last heard from its source.", "resource", ages)
        yield _gauges(
            "watch_failing", "1 while a watch fails.", "resource", {w.resource: bool(w.error) for w in watches}
        )
        yield _gauge("last_sync_timestamp_seconds", "external-dns's latest sync; 0 before any.", publisher.last_sync)
        yield _gauge("backend_failing", "1 if the latest request to the backend failed.", bool(publisher.error))
        yield _gauge("pending_names", "Names whose change the backend has not confirmed.", publisher.pending)
        pushes = {result: publisher.pushes[result] for result in ("done", "failed")}
        yield _counters("pushes", "Pushes to the backend.", "result", pushes)
        if self._nameserver:
            yield _counters("dns_queries", "DNS queries answered.", "rcode", {"NOERROR": 0, **self._nameserver.queries})


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"dnssource_{name}", text, value=value)


def _gauges(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    return _fill(GaugeMetricFamily(f"dnssource_{name}", text, labels=[label]), values)


def _counters(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    return _fill(CounterMetricFamily(f"dnssource_{name}", text, labels=[label]), values)


def _fill(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[str, float]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family

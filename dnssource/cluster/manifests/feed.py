"""The feed that reads manifests, and follows their changes."""

import asyncio
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from concurrent.futures import Future
from typing import TypeVar

from dnssource.cluster.decode import Decoded
from dnssource.cluster.manifests.files import ManifestCache
from dnssource.cluster.store import Store
from dnssource.model.annotated import ANNOTATED_KINDS, Annotated, AnnotationQuery, QueryState
from dnssource.model.clock import SYSTEM_CLOCK, Clock
from dnssource.model.feed import Notice, Sink, WatchStatus
from dnssource.model.objects import Object, Pod, PodQuery, Ref

log = logging.getLogger(__name__)

T = TypeVar("T")

# Polling sees renames, symlink swaps and network mounts alike. A change is read once it has stood for a whole
# interval, so that a writer has finished.
_POLL_SECONDS = 0.2
_ON_DEMAND = ANNOTATED_KINDS.keys() - {"service"}  # every Service is sent whole


class ManifestFeed:
    """The `Feed` for --manifests. It answers from the files what watches would answer from a cluster."""

    lookup = None

    def __init__(self, paths: Sequence[str], *, once: bool, clock: Clock = SYSTEM_CLOCK) -> None:
        self._cache = ManifestCache(paths, clock)
        self._once = once
        self._clock = clock
        self._sink: Sink | None = None
        self._objects = Store[Object]()
        self._pods = Store[Pod]()
        self._pods_in: dict[str, list[Pod]] = {}
        self._answers: dict[PodQuery, dict[str, Pod] | None] = {}
        self._on_demand = Store[Annotated]()  # so that their faults are logged even if no query wants them
        self._annotations: dict[AnnotationQuery, Store[Annotated]] = {}
        self._errors: list[str] = []
        self._last_contact = 0.0

    async def run(self, sink: Sink) -> None:
        listed = await _in_thread(self._cache.load)
        self._sink = sink
        self._last_contact = self._clock.wall()
        self._send(sink, listed)
        sink.listed()
        if self._once:
            await asyncio.Event().wait()
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if reloaded := await _in_thread(self._cache.reload):
                self._send(sink, reloaded[0])
                self._report(reloaded[1])
            if not self._errors:
                self._last_contact = self._clock.wall()

    def want_pods(self, queries: Set[PodQuery]) -> None:
        self._answers = {query: self._answers.get(query) for query in queries}
        self._answer([query for query, answer in self._answers.items() if answer is None])

    def want_annotations(self, query: AnnotationQuery) -> None:
        self._annotations[query] = Store()
        self._annotate(query)

    def want_slices(self, services: Set[Ref]) -> None:
        """Every EndpointSlice in the manifests has been sent already."""
        for service in services:
            if self._sink:
                self._sink.set_followed(service, "")

    def watches(self) -> list[WatchStatus]:
        count = len(self._objects.objects) + len(self._pods.objects)
        return [WatchStatus("manifests", self._sink is not None, count, self._last_contact, "; ".join(self._errors))]

    def announce(self, notice: Notice) -> None:
        """Does nothing, since there is no cluster to write an Event to."""

    def _send(self, sink: Sink, listed: dict[Ref, Decoded]) -> None:
        pods_changed = any(self._pods.replace({ref: item for ref, item in listed.items() if ref.kind == "pod"}))
        self._pods_in = defaultdict(list)
        for pod in self._pods.objects.values():
            self._pods_in[pod.namespace].append(pod)
        self._on_demand.replace({ref: item for ref, item in listed.items() if ref.kind in _ON_DEMAND})
        rest = {ref: item for ref, item in listed.items() if ref.kind != "pod" and ref.kind not in _ON_DEMAND}
        changes = self._objects.replace(rest)
        if any(changes):
            sink.update(*changes)
        self._answer([query for query, answer in self._answers.items() if pods_changed or answer is None])
        for query in self._annotations:
            self._annotate(query)

    def _annotate(self, query: AnnotationQuery) -> None:
        assert self._sink
        covered = {ref: Decoded(ref, "", item) for ref, item in self._on_demand.objects.items() if query.covers(ref)}
        self._sink.annotate(query, QueryState(known=True), *self._annotations[query].replace(covered))

    def _answer(self, queries: list[PodQuery]) -> None:
        for query in queries:
            if self._sink is not None and query in self._answers:  # the sink may withdraw queries as we go
                nearby = self._pods_in.get(query.namespace, ())
                pods = {pod.name: pod for pod in nearby if query.matches(pod)}
                if pods != self._answers[query]:
                    self._answers[query] = pods
                    self._sink.set_pods(query, pods)

    def _report(self, errors: list[str]) -> None:
        for error in errors:
            if error not in self._errors:
                log.warning("%s; keeping its last good state", error)
        if self._errors and not errors:
            log.info("the manifests can be read again")
        self._errors = errors


async def _in_thread(work: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, it lets the process end while the work waits for standard input."""
    future = Future[T]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)

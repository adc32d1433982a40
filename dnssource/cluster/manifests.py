"""The feed that reads manifests, and follows their changes."""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from concurrent.futures import Future
from typing import TypeVar

from dnssource.cluster import files
from dnssource.cluster.decode import Decoded
from dnssource.cluster.store import Store
from dnssource.model.errors import Failure
from dnssource.model.feed import Notice, Sink, WatchStatus
from dnssource.model.objects import Object, Pod, PodQuery, Ref

log = logging.getLogger(__name__)

T = TypeVar("T")

# Polling sees renames, symlink swaps and network mounts alike. A change is read once it has stood for a whole
# interval, so that a writer has finished.
_POLL_SECONDS = 0.2

_Scan = dict[str, dict[str, files.Stamp] | str]  # for each named path, its files or why they cannot be listed


class ManifestFeed:
    def __init__(self, paths: Sequence[str], *, once: bool) -> None:
        self._shelf = _Shelf(paths)
        self._once = once
        self._sink: Sink | None = None
        self._objects = Store[Object]()
        self._pods = Store[Pod]()
        self._pods_in: dict[str, list[Pod]] = {}
        self._answers: dict[PodQuery, dict[str, Pod] | None] = {}
        self._errors: list[str] = []
        self._last_contact = 0.0

    async def run(self, sink: Sink) -> None:
        listed = await _in_thread(self._shelf.load)
        self._sink = sink
        self._last_contact = time.time()
        self._send(sink, listed)
        sink.listed()
        if self._once:
            await asyncio.Event().wait()
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if reloaded := await _in_thread(self._shelf.reload):
                self._send(sink, reloaded[0])
                self._report(reloaded[1])
            if not self._errors:
                self._last_contact = time.time()

    def want_pods(self, queries: Set[PodQuery]) -> None:
        self._answers = {query: self._answers.get(query) for query in queries}
        self._answer([query for query, answer in self._answers.items() if answer is None])

    def watches(self) -> list[WatchStatus]:
        count = len(self._objects.objects) + len(self._pods.objects)
        return [WatchStatus("manifests", self._sink is not None, count, self._last_contact, "; ".join(self._errors))]

    def announce(self, notice: Notice) -> None:
        """There is no cluster to tell."""

    def _send(self, sink: Sink, listed: dict[Ref, Decoded]) -> None:
        pods_changed = any(self._pods.replace({ref: item for ref, item in listed.items() if ref.kind == "pod"}))
        self._pods_in = defaultdict(list)
        for pod in self._pods.objects.values():
            self._pods_in[pod.namespace].append(pod)
        changes = self._objects.replace({ref: item for ref, item in listed.items() if ref.kind != "pod"})
        if any(changes):
            sink.update(*changes)
        self._answer([query for query, answer in self._answers.items() if pods_changed or answer is None])

    def _answer(self, queries: list[PodQuery]) -> None:
        for query in queries:
            if self._sink is not None and query in self._answers:  # the sink may withdraw queries as we go
                nearby = self._pods_in.get(query.namespace, ())
                pods = {pod.name: pod for pod in nearby if query.selector.matches(pod.labels)}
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


class _Shelf:
    """The last good contents of every file. Its methods block."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._seen: _Scan = {}  # at the last poll
        self._loaded: _Scan = {}
        self._stamps: dict[str, dict[str, files.Stamp]] = {}  # of each named path's files, as last read
        self._manifests: dict[str, files.Manifest] = {}
        self._errors: dict[str, str] = {}

    def load(self) -> dict[Ref, Decoded]:
        self._stamps = {path: files.scan(path) for path in self._paths}
        self._seen = self._loaded = dict(self._stamps)
        self._manifests = {file: files.read(file) for file in self._files()}
        if not any(manifest.kubernetes for manifest in self._manifests.values()):
            raise Failure(f"no Kubernetes object in {', '.join(map(files.label, self._paths))}")
        return self._objects()

    def reload(self) -> tuple[dict[Ref, Decoded], list[str]] | None:
        """All objects and errors, if anything has changed."""
        before, self._seen = self._seen, self._scan()
        if self._seen != before or self._seen == self._loaded:
            return None
        old = self._files()
        stamps = self._stamps | {path: found for path, found in self._seen.items() if not isinstance(found, str)}
        fresh = {
            file: self._reread(file)
            for found in stamps.values()
            for file, stamp in found.items()
            if stamp != old.get(file)
        }
        if self._scan() != self._seen:
            return None  # written to while we read
        self._loaded, self._stamps = self._seen, stamps
        for file, result in fresh.items():
            if isinstance(result, str):
                self._errors[file] = result
            else:
                self._manifests[file] = result
                self._errors.pop(file, None)
        for file in old.keys() - self._files().keys():
            self._manifests.pop(file, None)
            self._errors.pop(file, None)
        return self._objects(), [
            *(found for found in self._seen.values() if isinstance(found, str)),
            *self._errors.values(),
        ]

    def _scan(self) -> _Scan:
        scan: _Scan = {}
        for path in self._paths:
            try:
                found = files.scan(path)
                scan[path] = found if found or not self._stamps[path] else f"{path} has no manifest left"
            except Failure as error:
                scan[path] = str(error)
        return scan

    def _reread(self, file: str) -> files.Manifest | str:
        try:
            manifest = files.read(file)
        except Failure as error:
            return str(error)
        old = self._manifests.get(file)
        if old and not manifest.ends_whole and old.objects.keys() - manifest.objects.keys():
            return f"{file} is empty or cut off (to drop all its objects, delete it)"
        return manifest

    def _files(self) -> dict[str, files.Stamp]:
        return {file: stamp for found in self._stamps.values() for file, stamp in found.items()}

    def _objects(self) -> dict[Ref, Decoded]:
        """As with `kubectl apply`, the last of several versions counts."""
        manifests = filter(None, map(self._manifests.get, self._files()))
        return {ref: item for manifest in manifests for ref, item in manifest.objects.items()}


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

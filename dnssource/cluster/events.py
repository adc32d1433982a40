"""Writes notices as Kubernetes Events. It needs `create` and `patch` on the core group's `events`."""

import asyncio
import logging
from collections import Counter

from dnssource.cluster.client.requests import ApiClient, ApiError, ApiPath
from dnssource.model.annotated import ANNOTATED_KINDS
from dnssource.model.clock import SYSTEM_CLOCK, Clock, timestamp
from dnssource.model.feed import Notice

log = logging.getLogger(__name__)

_MAX_WAITING = 1000  # distinct notices; more would be minutes late
_MAX_REMEMBERED = 2000  # Events whose count can still be raised
_BURST = 50  # Events written without a pause, as when a node pool drains
_PER_SECOND = 2  # after a burst, so that a flapping node costs etcd little
_RETRY_SECONDS = 5  # Events are not urgent, and the watches need the server first
_MAX_MESSAGE = 1024  # as in the events.k8s.io API
_MAX_STEM = 230  # leaves room for the suffix in a name's 253 characters


class EventWriter:
    """Queues notices and writes them at a bounded rate. A repeated one raises its Event's count."""

    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._waiting = Counter[Notice]()  # oldest first
        self._written: dict[Notice, tuple[str, int]] = {}  # the Event's name and count; least recent first
        self._wake = asyncio.Event()
        self._warned: set[str] = set()
        self.api_versions: dict[str, str] = {"lease": "coordination.k8s.io/v1"}  # by kind, where it is not v1

    def add(self, notice: Notice, repeats: int = 1) -> None:
        if notice in self._waiting or len(self._waiting) < _MAX_WAITING:
            self._waiting[notice] += repeats
            self._wake.set()
        else:
            self._warn_once("full", f"over {_MAX_WAITING} are waiting")

    async def run(self, client: ApiClient) -> None:
        allowance, counted_at = float(_BURST), self._clock.now()
        while True:
            while not self._waiting:
                self._wake.clear()
                await self._wake.wait()
            now = self._clock.now()
            allowance, counted_at = min(_BURST, allowance + (now - counted_at) * _PER_SECOND) - 1, now
            await asyncio.sleep(max(0, -allowance / _PER_SECOND))
            notice = next(iter(self._waiting))
            repeats = self._waiting.pop(notice)
            try:
                await self._write(client, notice, repeats)
            except ApiError as error:
                if error.status in (0, 401, 429) or error.status >= 500:  # an outage, which the watches log
                    self.add(notice, repeats)
                    await asyncio.sleep(max(_RETRY_SECONDS, error.retry_after))
                else:
                    self._warn_once(error.cause, str(error))

    async def _write(self, client: ApiClient, notice: Notice, repeats: int) -> None:
        # A Node has no namespace, and the server takes Events about it only in `default`.
        events = ApiPath("", "events", notice.about.namespace or "default")
        now = timestamp(self._clock.wall())
        name, count = self._written.get(notice, ("", 0))
        count += repeats
        if name:
            try:
                await client.call("patch", events._replace(name=name), {}, {"count": count, "lastTimestamp": now})
            except ApiError as error:
                if error.status != 404:  # Events expire, by default after an hour
                    raise
                name, count = "", repeats
        if not name:
            # The API server lists by name, so with the time in it an object's Events come in their order.
            name = f"{notice.about.name[:_MAX_STEM].rstrip('.-')}.{int(self._clock.wall() * 1e9):x}"
            api_version = self.api_versions.get(notice.about.kind, "v1")
            await client.call("create", events, {}, _event(notice, api_version, name, count, now))
        self._written.pop(notice, None)
        self._written[notice] = name, count
        if len(self._written) > _MAX_REMEMBERED:
            del self._written[next(iter(self._written))]

    def _warn_once(self, cause: str, message: str) -> None:
        if cause not in self._warned:
            self._warned.add(cause)
            log.warning("some Events are not written: %s", message)


def _event(notice: Notice, api_version: str, name: str, count: int, now: str) -> dict[str, object]:
    about = notice.about
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name},
        "involvedObject": {
            "apiVersion": api_version,
            "kind": ANNOTATED_KINDS[about.kind].name if about.kind in ANNOTATED_KINDS else about.kind.capitalize(),
            "namespace": about.namespace,
            "name": about.name,
            "uid": notice.uid,
        },
        "type": "Warning" if notice.warning else "Normal",
        "reason": notice.reason,
        "message": notice.message[:_MAX_MESSAGE],
        "source": {"component": "dnssource"},
        "count": count,
        "firstTimestamp": now,
        "lastTimestamp": now,
    }

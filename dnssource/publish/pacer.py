"""When to push: at once after a quiet second, coalesced in a burst, and with back-off after a failure."""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterable

_INTERVAL = 1.0  # seconds; within every provider's rate limit
_MAX_BACKOFF = 15.0  # seconds; a withheld node is getting traffic meanwhile

Push = Callable[[set[str]], Awaitable[set[str]]]  # takes names, returns those that failed


class Pacer:
    def __init__(self, push: Push) -> None:
        self._push = push
        self._fresh: set[str] = set()
        self._failed: set[str] = set()  # kept apart, so that their back-off delays no other name
        self._under_way: set[str] = set()
        self._wake = asyncio.Event()
        self._changed_at = self._fresh_due = self._retry_due = -math.inf
        self._backoff = 0.0

    @property
    def pending(self) -> set[str]:
        return self._fresh | self._failed | self._under_way

    def add(self, names: Iterable[str]) -> None:
        if names := set(names):
            now = time.monotonic()
            if now - self._changed_at >= _INTERVAL:
                self._fresh_due = now
            self._changed_at = now
            self._fresh |= names
            self._wake.set()

    async def run(self) -> None:
        while True:
            self._wake.clear()
            now = time.monotonic()
            due = min(self._fresh_due if self._fresh else math.inf, self._retry_due if self._failed else math.inf)
            if due <= now:
                await self._attempt(now)
                continue
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), None if due == math.inf else due - now)

    async def flush(self) -> None:
        if self.pending:
            await self._push(self.pending)

    async def _attempt(self, now: float) -> None:
        retrying = bool(self._failed) and self._retry_due <= now
        self._under_way = self._fresh | (self._failed if retrying else set())
        self._fresh = set()
        self._failed -= self._under_way
        self._fresh_due = now + _INTERVAL
        failed = await self._push(self._under_way)
        self._under_way = set()
        if failed and not self._failed:
            self._backoff = min(2 * self._backoff or _INTERVAL, _MAX_BACKOFF)
            self._retry_due = time.monotonic() + self._backoff * random.uniform(0.5, 1)
        self._failed |= failed
        if not self._failed:
            self._backoff = 0

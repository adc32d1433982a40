"""Tries each wanted probe once an interval, and reports the results that changed."""

import asyncio
import heapq
import logging
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Protocol

from dnssource.model.clock import Clock
from dnssource.model.probe import Attempt, Orders, Outcome, Probe, ProbeState, Result, Route, Timing
from dnssource.probes.arrival import Arrival
from dnssource.probes.attempt import attempt
from dnssource.probes.dialer import Dialer

log = logging.getLogger(__name__)

RATE = 1500  # attempts a second: about a quarter of a core
HTTPS_COST = 30  # a TLS handshake takes about as much processor time as this many plain attempts
_TURNS = 5  # past the bound, one attempt in this many is of an unpublished member, so that it can still return
_BURST = 0.04  # seconds' worth of attempts at once; a DNS query waits behind them

RELAPSE = 300  # seconds: a probe that falls again this soon after it rose is flapping,
PROBATION = 60  # and must then pass for this long

_TICK = 0.02  # seconds; results that arrive within one are settled together
_STALL_SHARE = 0.25  # of its time-out: an attempt during which our loop stood still for longer had no fair chance
_FAVOUR_EVERY = 5  # seconds; finding the published members takes a pass over all names
_WARN_EVERY = 600  # seconds

_Entry = tuple[float, int, Probe]  # when it is due, and its ticket


def cost(probe: Probe) -> int:
    return HTTPS_COST if probe.check.scheme == "https" else 1


class ProbeQueue:
    """Which probe is tried next: hurried ones, then published members', and within a lane the longest overdue."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self._hurried: list[_Entry] = []
        self._published: list[_Entry] = []
        self._others: list[_Entry] = []
        self._favoured: Set[Probe] = frozenset()
        self._tickets: dict[Probe, int] = {}  # an entry with any other ticket is void
        self._numbers = count()
        self._turn = 0
        self._allowance = 0.0
        self._counted_at = 0.0

    def put(self, probe: Probe, due: float, *, hurried: bool = False) -> None:
        ticket = self._tickets[probe] = next(self._numbers)
        heapq.heappush(self._hurried if hurried else self._lane(probe), (due, ticket, probe))

    def remove(self, probe: Probe) -> None:
        self._tickets.pop(probe, None)

    def favour(self, published: Set[Probe]) -> None:
        if published == self._favoured:
            return
        self._favoured, entries = published, self._published + self._others
        self._published, self._others = [], []
        for entry in entries:
            heapq.heappush(self._lane(entry[2]), entry)

    def take(self, now: float) -> Iterator[Probe]:
        """The probes that are due, as many as the rate allows."""
        self._allowance = min(self._allowance + (now - self._counted_at) * self.rate, _BURST * self.rate)
        self._counted_at = now
        while self._allowance > 0 and (probe := self._next(now)):
            self._allowance -= cost(probe)
            yield probe

    def intervals(self, demand: int, interval: float) -> tuple[float, float]:
        """The seconds between a probe's attempts, for published members and for others. `demand` is all costs."""
        if demand <= self.rate * interval:
            return interval, interval
        first = sum(cost(probe) for probe in self._favoured)
        rest = max(demand - first, 0)
        # Each lane has its share of the rate, and whatever the other leaves of its own.
        first_rate = min(first / interval, max(self.rate * (1 - 1 / _TURNS), self.rate - rest / interval))
        published = first / first_rate if first else interval
        return published, max(interval, rest / (self.rate - first_rate)) if rest else published

    def _lane(self, probe: Probe) -> list[_Entry]:
        return self._published if probe in self._favoured else self._others

    def _next(self, now: float) -> Probe | None:
        lanes = (self._published, self._others) if (self._turn + 1) % _TURNS else (self._others, self._published)
        for lane in (self._hurried, *lanes):
            while lane and lane[0][0] <= now:
                _, ticket, probe = heapq.heappop(lane)
                if self._tickets.get(probe) == ticket:
                    del self._tickets[probe]
                    self._turn += 1
                    return probe
        return None


@dataclass(slots=True)
class RiseAndFall:
    """One probe's state, which a lost packet does not change and a flapping node does not shake.

    It falls after `fall` failures, and rises after `rise` passes in a row.
    """

    _timing: Timing
    state: ProbeState = ProbeState.UNKNOWN
    _failures: int = 0
    _passes: int = 0  # in a row
    _passing_since: float = 0
    _rose: float | None = None
    _probation: int = 0
    _excused: bool = False

    def excuse(self) -> None:
        """Lets the next pass end the mark. The node was away for a known reason, so its failures were not flapping."""
        self._excused = True

    def record(self, outcome: Outcome, now: float) -> None:
        if outcome is Outcome.PASSED:
            self._passed(now)
        elif outcome is Outcome.FAILED:
            self._failed(now)

    def _failed(self, now: float) -> None:
        self._passes = 0
        self._failures += 1
        if self._failures >= self._timing.fall and self.state is not ProbeState.FAILING:
            self.state = ProbeState.FAILING
            self._probation = PROBATION if self._rose is not None and now - self._rose < RELAPSE else 0

    def _passed(self, now: float) -> None:
        if not self._passes:
            self._passing_since = now
        self._passes += 1
        if self._excused:
            self._excused, self._failures = False, 0
        elif self.state is ProbeState.FAILING:
            if self._passes < self._timing.rise or now - self._passing_since < self._probation:
                return
            self._rose, self._failures = now, 0
        elif self._passes >= self._timing.fall:
            # Only a run of passes clears the count, or a node that fails every other request would stay in.
            self._failures = 0
        self.state = ProbeState.PASSING


class ResultSink(Protocol):
    """Takes the prober's results, and tells it which probes matter most."""

    def set_results(self, results: Mapping[Probe, Result]) -> None: ...

    def published_probes(self) -> Set[Probe]: ...


@dataclass(slots=True)
class _Tracked:
    probe: Probe
    rise_and_fall: RiseAndFall
    result: Result | None = None
    reported: bool = False
    arrival: Arrival | None = None
    task: asyncio.Task[Attempt] | None = None  # the attempt under way
    began: float = 0
    stalled: float = 0  # Prober._stalled when it began


def rate_bound(timing: Timing, open_files: int) -> float:
    """Even if every attempt hangs, they take half of the file descriptors, and further tries a quarter."""
    return min(RATE, open_files / 2 / timing.timeout)


class Prober:
    """Runs the wanted probes on their schedule, within the bound on the rate."""

    def __init__(
        self,
        timing: Timing,
        clock: Clock,
        rate: float,
        try_once: Callable[[Probe, float], Coroutine[None, None, Attempt]] | None = None,
    ) -> None:
        self.timing = timing
        self.attempts = Counter[Outcome]()
        self._clock = clock
        self._attempt = try_once or partial(attempt, dialer=Dialer(spare=int(rate * timing.timeout / 2)))
        self._queue = ProbeQueue(rate)
        self._tracked: dict[Probe, _Tracked] = {}
        self._demand = 0
        self._wanted = asyncio.Event()
        self._finished: list[tuple[_Tracked, asyncio.Task[Attempt]]] = []
        self._stalled = 0.0  # seconds for which the event loop has stood still, in all
        self._favour_at = 0.0
        self._warn_at: dict[str, float] = {}

    @property
    def intervals(self) -> tuple[float, float]:
        """For published members and for others. Past the bound on the rate, they are longer than was asked for."""
        return self._queue.intervals(self._demand, self.timing.interval)

    def follow(self, orders: Orders) -> None:
        now = self._clock.now()
        for probe in orders.stopped:
            _abandon(self._tracked.pop(probe))
            self._queue.remove(probe)
            self._demand -= cost(probe)
        for probe in orders.started:
            self._tracked[probe] = _Tracked(probe, RiseAndFall(self.timing))
            self._queue.put(probe, now)
            self._demand += cost(probe)
            self._wanted.set()
        for probe in orders.hurried:
            tracked = self._tracked[probe]
            _abandon(tracked)  # an attempt that began before the node came in proves nothing
            tracked.rise_and_fall.excuse()
            tracked.arrival = Arrival(now) if probe.check.route is Route.LOCAL_POD else None
            tracked.reported = False
            self._queue.put(probe, now, hurried=True)

    async def run(self, sink: ResultSink) -> None:
        try:
            while True:
                await self._wanted.wait()
                await self._tick()
                if results := self._collect():
                    sink.set_results(results)
                self._favour(sink)
                for probe in self._queue.take(self._clock.now()):
                    self._begin(self._tracked[probe])
                if not self._tracked:
                    self._wanted.clear()
        finally:
            for tracked in self._tracked.values():
                _abandon(tracked)

    async def _tick(self) -> None:
        due = self._clock.now() + _TICK
        await asyncio.sleep(_TICK)
        if (late := self._clock.now() - due) > _TICK:
            self._stalled += late

    def _begin(self, tracked: _Tracked) -> None:
        tracked.task = asyncio.create_task(self._attempt(tracked.probe, self.timing.timeout))
        tracked.began, tracked.stalled = self._clock.now(), self._stalled
        tracked.task.add_done_callback(lambda task: self._finished.append((tracked, task)))

    def _collect(self) -> dict[Probe, Result]:
        finished, self._finished = self._finished, []
        results = {}
        for tracked, task in finished:
            if task is not tracked.task:  # abandoned
                continue
            tracked.task, last = None, task.result()
            # Half a tick early, or rounding up to the next tick would lengthen every interval.
            self._queue.put(tracked.probe, tracked.began + self.timing.interval - _TICK / 2)
            if last.outcome is Outcome.FAILED and self._stalled - tracked.stalled > self.timing.timeout * _STALL_SHARE:
                self._skip("this process stalled")
                continue
            if last.outcome is Outcome.SKIPPED:
                self._skip(last.detail)
            else:
                self.attempts[last.outcome] += 1
            if result := self._record(tracked, last):
                results[tracked.probe] = result
        return results

    def _record(self, tracked: _Tracked, last: Attempt) -> Result | None:
        """The probe's result, if it differs from the one last reported."""
        tracked.rise_and_fall.record(last.outcome, self._clock.now())
        old, state = tracked.result, tracked.rise_and_fall.state
        early = tracked.arrival is not None and tracked.arrival.is_early(last, self._clock.now())
        tracked.result = Result(state, old.since if old and old.state is state else self._clock.wall(), last, early)
        if tracked.reported and tracked.result == old:
            return None
        tracked.reported = True
        return tracked.result

    def _skip(self, cause: str) -> None:
        self.attempts[Outcome.SKIPPED] += 1
        if (now := self._clock.now()) >= self._warn_at.get(cause, now):
            self._warn_at[cause] = now + _WARN_EVERY
            log.warning("some probes count for nothing, since the fault is ours: %s", cause)

    def _favour(self, sink: ResultSink) -> None:
        if self._demand > self._queue.rate * self.timing.interval and self._clock.now() >= self._favour_at:
            self._favour_at = self._clock.now() + _FAVOUR_EVERY
            self._queue.favour(sink.published_probes())


def _abandon(tracked: _Tracked) -> None:
    if tracked.task:
        tracked.task.cancel()
        tracked.task = None

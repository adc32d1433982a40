"""The one place that gives a drain verdict. Only the Lease's holder judges, and a standby passes its word on."""

import asyncio
import contextlib
import math
from collections.abc import Iterable, Iterator
from functools import partial
from operator import is_not

from dnssource.derive.select.marks import DELETED, severity
from dnssource.desired.passed_over import PassedOver
from dnssource.drain.verdict import Judge
from dnssource.model.errors import Failure
from dnssource.model.pacing import each
from dnssource.model.verdict import DrainVerdict, Obstacle, Why
from dnssource.outputs.base import Output
from dnssource.outputs.verifier import Verifier
from dnssource.runtime.engine import Engine
from dnssource.served.history import History
from dnssource.served.lag import SECONDARIES
from dnssource.state.ledger import Ledger
from dnssource.state.record import NodeVerdict

_JUDGE_EVERY = 0.5  # seconds, unless a snapshot comes first
_REST = 0.1  # seconds between two records at least
_PER_ENTRY = 3  # obstacles of each kind that the record keeps for a node


class Drains:
    """`serves_dns` says that this replica answers queries itself, so that its own history counts even as a standby."""

    def __init__(
        self,
        engine: Engine,
        history: History,
        passed_over: PassedOver,
        output: Output,
        verifier: Verifier,
        ledger: Ledger | None,
        *,
        serves_dns: bool,
    ) -> None:
        self._engine, self._history, self._passed_over, self._ledger = engine, history, passed_over, ledger
        self._output, self._verifier, self._serves_dns = output, verifier, serves_dns
        self._now = engine.clock.now

    async def verdict(self, node: str, had: Iterable[str] = ()) -> DrainVerdict:
        """`had` are any addresses that the asker knows the node to have had."""
        if not (ledger := self._ledger) or ledger.leading:
            return self._judge(node, had)
        # A refusal is safe however old it is. Anything that lets the node go is checked with the Lease first.
        told = self._usable(node, await ledger.entry(node, fresh=False))
        if not told or not (told.delays or told.wait):
            told = None
            with contextlib.suppress(Failure):
                told = self._usable(node, await ledger.entry(node, fresh=True))
        own = self._judge(node, had) if self._serves_dns or not told else DrainVerdict([], [], None)
        if told:
            wait = max(filter(None, (told.wait, own.wait)), default=None)
            return DrainVerdict(told.keeps or own.keeps, [*told.delays, *own.delays, *self._in_doubt()], wait)
        if not self._marks(node):
            return DrainVerdict(own.keeps or [Obstacle("", Why.UNMARKED)], [], None)
        return DrainVerdict([], [Obstacle("", Why.UNJUDGED, note=ledger.error or ledger.election.error)], None)

    async def run(self) -> None:
        """As the holder, keeps the verdicts in the cluster's record up to date."""
        judged = await self._engine.ready()
        while ledger := self._ledger:
            began, desired = self._now(), self._engine.snapshot
            if ledger.leading:
                await self._renew(ledger, is_changed=desired is not judged)
                with contextlib.suppress(Failure):  # the election reports it
                    await ledger.publish()
            judged = desired
            await asyncio.sleep(max(_REST, self._now() - began))  # so that judging takes half of the time at most
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_JUDGE_EVERY - _REST):
                    await self._engine.until(partial(is_not, judged))

    async def _renew(self, ledger: Ledger, *, is_changed: bool) -> None:
        """A verdict that has only a deadline stays true until DNS takes its node up again."""
        nodes = self._engine.snapshot.nodes
        leaving = nodes.own_marks.keys() | (self._history.nodes.rows.keys() - nodes.objects.keys())
        ledger.entries = {node: entry for node, entry in ledger.entries.items() if node in leaving}
        async for node in each(leaving, self._engine.clock):
            old = ledger.entries.get(node)
            # A new snapshot may want a left-over record again, or let go of a name that kept the node.
            is_open = old and (old.verdict.delays or (is_changed and (old.verdict.keeps or self._has_exceptions(old))))
            is_open = is_open or self._history.replica_doubt.until > self._now()
            if old and not is_open and old.marks == self._marks(node) and not ledger.is_stale(node, old):
                continue
            await self._engine.current()
            verdict = self._judge(node, limit=_PER_ENTRY)
            verdict = verdict._replace(keeps=verdict.keeps[:_PER_ENTRY], delays=verdict.delays[:_PER_ENTRY])
            if not old or (old.marks, old.verdict) != (self._marks(node), verdict) or ledger.is_stale(node, old):
                addresses = tuple(sorted(self._history.addresses(node) or ()))
                ledger.entries[node] = NodeVerdict(self._marks(node), verdict, addresses, self._now())

    def _has_exceptions(self, entry: NodeVerdict) -> bool:
        """Whether a record or a cache has the node for longer than its verdict says."""
        targets, until = self._history.targets, max(self._now(), entry.verdict.wait.until if entry.verdict.wait else 0)
        cached = (each for address in entry.addresses for each in targets.cached(address).values())
        return any(map(targets.serving, entry.addresses)) or any(each.until > until for each in cached)

    def _judge(self, node: str, had: Iterable[str] = (), limit: int | None = None) -> DrainVerdict:
        if self._engine.is_behind:
            return DrainVerdict([], [Obstacle("", Why.UNSETTLED)], None)
        addresses = {*(self._history.addresses(node) or ()), *had}
        verdict = Judge(self._engine.snapshot, self._history, self._passed_over, self._now()).verdict(
            node, addresses, limit
        )
        delays = [
            each._replace(note=each.note or self._delay(each.name)) if each.name else each for each in verdict.delays
        ]
        return verdict._replace(delays=[*delays, *self._in_unread_zones(node), *self._in_doubt()])

    def _in_doubt(self) -> Iterator[Obstacle]:
        """What any replica knows to be missing from its own view."""
        yield from (Obstacle("", Why.BLIND, watch.resource) for watch in self._engine.feed.watches() if watch.error)
        until, why = self._history.replica_doubt
        if until > self._now():
            yield Obstacle("", Why.REPLICA, ttl=math.ceil(until - self._now()), note=why)
        if self._engine.is_behind:
            yield Obstacle("", Why.UNSETTLED)

    def _in_unread_zones(self, node: str) -> Iterator[Obstacle]:
        """The names that may list the node, in zones that cannot be read. A deleted node may be in any name."""
        if self._output.status().error:
            desired = self._engine.snapshot
            decisions = desired.names.involving(
                {node} if node in desired.nodes.objects else desired.nodes.objects.keys()
            )
            for name in sorted({decision.slot.name for decision in decisions if not decision.merged.own}):
                if failure := self._output.unread(name):
                    yield Obstacle(name, Why.UNSEEN, note=failure)

    def _delay(self, name: str) -> str:
        lagging = [
            self._verifier.errors[each] or each for each in sorted(self._history.lag.servers(name) - {SECONDARIES})
        ]
        return self._output.delay(name) or (f"waiting for {', '.join(lagging)}" if lagging else "")

    def _usable(self, node: str, entry: NodeVerdict | None) -> DrainVerdict | None:
        """The holder's verdict, if it is about the node as we see it."""
        return entry.verdict.at(self._now()) if entry and entry.marks == self._marks(node) else None

    def _marks(self, node: str) -> int:
        nodes = self._engine.snapshot.nodes
        return severity(nodes.own_marks.get(node, ()) if node in nodes.objects else (DELETED,))

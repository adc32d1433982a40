"""`wait-drained`: asks an instance until some nodes are drained, even across its restarts."""

import asyncio
import math
import shutil
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from dnssource.cli.instance import Instance, NotFound, Unreachable
from dnssource.model.clock import SYSTEM_CLOCK, Clock
from dnssource.model.duration import format_duration
from dnssource.model.errors import Failure, printable, some
from dnssource.report.views import Drain, NodeList

_PAUSE = 0.5  # seconds between questions
_MIN_WAIT = 2  # seconds for an answer, even with no time left
_MAX_ADDRESSES = 100  # fit in a request line

_T = TypeVar("_T")


class Patience(NamedTuple):
    """How long to wait before giving up."""

    limit: float = 300
    strict: bool = False  # unless set, the time in which only caches hold the node does not count


class _Questions:
    """Asks about some nodes, and remembers what an instance can forget in a restart."""

    def __init__(self, instance: Instance, nodes: Sequence[str], selector: str, clock: Clock) -> None:
        self._instance, self._selector, self._now = instance, selector, clock.now
        self._nodes = dict.fromkeys(nodes)
        self._has_matched = False
        # Without a state file, a new instance knows nothing of a deleted node unless we tell it the addresses.
        self._told: dict[str, dict[str, list[str]]] = {}
        # It only ever moves later: a new instance may not know of a long TTL that the old one served.
        self._safe_at: dict[str, float] = {}

    async def ask(self, deadline: float) -> list[Drain]:
        """About all of them each time, since the floor can take back a node that was drained."""
        if self._selector:
            await self._match(deadline)
        drains = []
        for node in self._nodes:
            drain = await self._get(Drain, deadline, "drained", node, **self._told.get(node, {}))
            self._told[node] = {"address": [*drain.hosts, *drain.addresses][:_MAX_ADDRESSES] or [""]}
            if drain.remaining:
                self._safe_at[node] = max(self._safe_at.get(node, 0), self._now() + drain.remaining)
            remaining = round(max(self._safe_at.get(node, 0) - self._now(), 0), 3)
            drains.append(replace(drain, drained=not drain.holds and not remaining, remaining=remaining))
        return drains

    async def _match(self, deadline: float) -> None:
        """A node that has matched stays among them, even once it is deleted."""
        try:
            found = await self._get(NodeList, deadline, "nodes", selector=self._selector)
        except NotFound:
            if not self._has_matched:
                raise
        else:
            self._nodes, self._has_matched = self._nodes | dict.fromkeys(found.nodes), True

    async def _get(self, kind: type[_T], deadline: float, *path: str, **query: str | Sequence[str]) -> _T:
        try:
            async with asyncio.timeout(max(deadline - self._now(), _MIN_WAIT)):
                return await self._instance.get(kind, *path, **query)
        except TimeoutError:
            raise Unreachable(f"cannot reach dnssource at {self._instance.shown}: no answer") from None


async def wait_drained(
    instance: Instance, nodes: Sequence[str], patience: Patience, clock: Clock = SYSTEM_CLOCK, *, selector: str = ""
) -> list[Drain]:
    """The last answers: all drained, or as they stood when the time ran out."""
    now = clock.now()
    deadline = now + patience.limit
    questions = _Questions(instance, nodes, selector, clock)
    counting = False  # only caches hold the nodes, so the end is known
    with closing(_Progress()) as progress:
        while True:
            drains, failure = [], None
            try:
                drains = await questions.ask(deadline)
            except Unreachable as error:
                failure = error
            before, now = now, clock.now()
            if counting and not patience.strict:
                deadline += now - before
            counting = not failure and not any(drain.holds for drain in drains)
            out_of_time = now >= deadline and (patience.strict or not counting)
            if not failure:
                if out_of_time or all(drain.drained for drain in drains):
                    return drains
                progress.show(_states(drains), counting=counting)
            elif out_of_time:
                raise failure
            else:
                progress.show(str(failure), lasting=False)
            await asyncio.sleep(min(_PAUSE, deadline - now) if patience.strict else _PAUSE)


def not_drained(drains: Sequence[Drain], patience: Patience) -> Failure:
    after = format_duration(patience.limit)
    return Failure(
        *(f"{each.node} is not drained after {after}: {_state(each)}" for each in drains if not each.drained)
    )


def _states(drains: Sequence[Drain]) -> str:
    """Of the nodes that something holds, or else of the one that caches keep longest."""
    if len(drains) == 1:
        return _state(drains[0])
    by_state: dict[str, list[str]] = {}
    for drain in [each for each in drains if each.holds] or [max(drains, key=lambda each: each.remaining)]:
        by_state.setdefault(_state(drain), []).append(drain.node)
    return " | ".join(f"{some(nodes)}: {state}" for state, nodes in by_state.items())


def _state(drain: Drain) -> str:
    if not drain.holds:
        return f"out of every shared name, but caches may keep it for {format_duration(math.ceil(drain.remaining))}"
    by_reason: dict[str, list[str]] = {}
    for hold in drain.holds:
        by_reason.setdefault(hold.reason, []).extend(filter(None, [hold.name]))
    return "; ".join(f"{some(names)}: {reason}" if names else reason for reason, names in by_reason.items())


class _Progress:
    """A countdown on a terminal. In a pipe, a line for each change of state."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._state = ""

    def close(self) -> None:
        self.show("", lasting=False)

    def show(self, text: str, *, counting: bool = False, lasting: bool = True) -> None:
        state = "counting" if counting else text
        if self._live:
            width = shutil.get_terminal_size().columns - 1
            print(f"\r\x1b[K{printable(text)[:width]}", end="", file=sys.stderr, flush=True)
        elif lasting and state != self._state:
            print(f"waiting: {printable(text)}", file=sys.stderr)
            self._state = state

"""The client's half of `wait-drained`. The instance judges; this outlasts its restarts."""

import asyncio
import math
import shutil
import sys
import time

from msgspec.structs import replace

from dnssource.cli.instance import Instance, NotFound, Unreachable
from dnssource.cli.render import some
from dnssource.model.duration import format_duration
from dnssource.model.errors import Failure, printable
from dnssource.report.views import Drain

_PAUSE = 0.5  # seconds between questions
_MIN_WAIT = 2  # seconds for an answer, even with no time left


async def wait_drained(instance: Instance, node: str, limit: float) -> Drain:
    """The last answer: drained, or as it stood when the time ran out."""
    deadline = time.monotonic() + limit
    drain: Drain | None = None
    safe_at = 0.0  # only ever moves later: a new instance may not know of a long TTL that the old one served
    forgotten = False
    with _Progress() as progress:
        while True:
            failure = None
            try:
                async with asyncio.timeout(max(deadline - time.monotonic(), _MIN_WAIT)):
                    drain = await instance.get(Drain, "drained", node)
                forgotten = False
                safe_at = max(safe_at, time.monotonic() + drain.remaining) if drain.remaining else safe_at
            except NotFound:
                if not drain:
                    raise
                # The node was deleted and the instance restarted, so nobody knows when it was last served.
                safe_at = safe_at if forgotten else max(safe_at, time.monotonic() + drain.ttl)
                drain, forgotten = replace(drain, holds=[]), True
            except Unreachable as error:
                failure = error
            except TimeoutError:
                failure = Unreachable(f"cannot reach dnssource at {instance.shown}: no answer")
            now = time.monotonic()
            if drain and not failure:
                remaining = round(max(safe_at - now, 0), 3)
                drain = replace(drain, drained=not drain.holds and not remaining, remaining=remaining)
                if drain.drained or now >= deadline:
                    return drain
                progress.show(_state(drain), counting=not drain.holds)
            elif failure and now >= deadline:
                raise failure
            else:
                progress.show(str(failure), lasting=False)
            await asyncio.sleep(min(_PAUSE, deadline - now))


def not_drained(drain: Drain, limit: float) -> Failure:
    return Failure(f"{drain.node} is not drained after {format_duration(limit)}: {_state(drain)}")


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

    def __enter__(self) -> "_Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.show("", lasting=False)

    def show(self, text: str, *, counting: bool = False, lasting: bool = True) -> None:
        state = "counting" if counting else text
        if self._live:
            width = shutil.get_terminal_size().columns - 1
            print(f"\r\x1b[K{printable(text)[:width]}", end="", file=sys.stderr, flush=True)
        elif lasting and state != self._state:
            print(f"waiting: {printable(text)}", file=sys.stderr)
            self._state = state

"""The loop that keeps some of our own pods as they should be."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from dnssource.model.errors import Failure, Problem
from dnssource.model.own_pods import OwnPod, OwnPods
from dnssource.runtime.noticeboard import Noticeboard
from dnssource.runtime.process import run_together

_EVERY = 1  # seconds, unless a pod changes first; Nodes and the Lease's holder change unannounced
_RETRY = 5  # seconds after a failure
_ROUND_LIMIT = 10  # seconds; a silent connection must not keep a dead replica listed, and the next round goes on


async def repeat(
    pods: OwnPods, tend: Callable[[list[OwnPod]], Awaitable[None]], board: Noticeboard, if_failing: Problem
) -> None:
    """Calls `tend` until cancelled. A failure is reported as `if_failing` with its cause, and ends nothing else."""
    changed = asyncio.Event()

    async def rounds() -> None:
        while True:
            changed.clear()
            try:
                if (current := pods.current()) is not None:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_ROUND_LIMIT):
                            await tend(current)
            except Failure as error:
                resource, reason, message = if_failing.resource, if_failing.reason, if_failing.message
                board.report(if_failing, [Problem(resource, reason, f"{message}: {error}")])
                await asyncio.sleep(_RETRY)
            else:
                board.report(if_failing, [])
                with suppress(TimeoutError):
                    async with asyncio.timeout(_EVERY):
                        await changed.wait()

    await run_together(pods.follow(changed.set), rounds())

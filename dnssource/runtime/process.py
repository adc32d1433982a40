"""Runs the parts of a process side by side."""

import asyncio
from collections.abc import Awaitable, Coroutine


async def run_together(*parts: Coroutine[None, None, object], until: Awaitable[object] | None = None) -> None:
    """The first failure ends all of them: a process that has lost a part must not go on."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(part) for part in parts]
            if until is not None:
                await until
                for task in tasks:
                    task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__

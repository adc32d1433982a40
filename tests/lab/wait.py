"""Waiting for a condition."""

import asyncio
import inspect
import time
from collections.abc import Callable
from pprint import pformat
from typing import Any

import dns.exception
import urllib3

TIMEOUT = 30  # generous for a loaded machine: only a failure waits this long
PAUSE = 0.025  # polling must leave the processor to what is being waited for
NOT_YET = (AssertionError, LookupError, OSError, EOFError, dns.exception.DNSException, urllib3.exceptions.HTTPError)
TRUTHY: Any = object()


def eventually(
    probe: Callable[[], Any], expected: Any = TRUTHY, *, timeout: float = TIMEOUT, pause: float = PAUSE
) -> Any:
    """Calls `probe` until it returns `expected` (or anything true), and returns that.

    A failed assertion, look-up or connection in the probe means "not yet".
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            seen = probe()
        except NOT_YET as error:
            seen = error
        else:
            if _matches(seen, expected):
                return seen
        _give_up_after(deadline, timeout, seen, expected)
        time.sleep(pause)


async def eventually_async(
    probe: Callable[[], Any],
    expected: Any = TRUTHY,
    *,
    timeout: float = TIMEOUT,  # noqa: ASYNC109 (asyncio.timeout could not say what was last seen)
) -> Any:
    """As `eventually`, but lets the event loop run. The probe may return an awaitable."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            seen = probe()
            if inspect.isawaitable(seen):
                seen = await seen
        except NOT_YET as error:
            seen = error
        else:
            if _matches(seen, expected):
                return seen
        _give_up_after(deadline, timeout, seen, expected)
        await asyncio.sleep(PAUSE)


def _matches(seen: Any, expected: Any) -> bool:
    return bool(seen if expected is TRUTHY else seen == expected)


def _give_up_after(deadline: float, timeout: float, seen: Any, expected: Any) -> None:
    __tracebackhide__ = True
    if time.monotonic() > deadline:
        wanted = "anything true" if expected is TRUTHY else pformat(expected)
        cause = seen if isinstance(seen, Exception) else None
        raise AssertionError(f"gave up after {timeout} s\nexpected: {wanted}\nlast saw: {pformat(seen)}") from cause

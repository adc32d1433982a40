"""When Python may search for garbage."""

import asyncio
import gc

_THRESHOLD = 20_000  # objects; at the default of 700, a large change is searched many times as it is made
_UNCOLLECTED_SECONDS = 15  # a start that takes longer may be failing, and each failed request leaves garbage


def start_begins() -> None:
    """A start keeps nearly all that it allocates. Searching that for garbage would slow it, and later stall DNS."""
    gc.set_threshold(_THRESHOLD)
    gc.disable()
    asyncio.get_running_loop().call_later(_UNCOLLECTED_SECONDS, gc.enable)


def start_ends() -> None:
    gc.freeze()
    gc.enable()

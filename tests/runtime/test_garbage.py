"""When Python may search for garbage, on virtual time."""

import asyncio
import gc
import weakref

import pytest

from dnssource.runtime import garbage
from tests.lab.virtual import on_virtual_time


class Cycle:
    def __init__(self):
        self.itself = self


def is_collected():
    """Whether a cycle goes by itself, once enough has been allocated."""
    cycle = weakref.ref(Cycle())
    kept = [[] for _ in range(50_000)]
    return bool(kept) and cycle() is None


@pytest.fixture(autouse=True)
def as_found():
    threshold = gc.get_threshold()
    yield
    gc.set_threshold(*threshold)
    gc.unfreeze()
    gc.enable()


@on_virtual_time
async def test_a_start_is_not_searched_but_what_comes_after_it_is():
    garbage.start_begins()
    await asyncio.sleep(10)
    assert not is_collected()
    catalog = [[]]
    garbage.start_ends()
    assert is_collected()
    assert not any(each is catalog for each in gc.get_objects())


@on_virtual_time
async def test_a_start_that_goes_on_failing_does_not_pile_up_garbage():
    garbage.start_begins()
    await asyncio.sleep(16)
    assert is_collected()

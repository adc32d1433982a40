"""The nodes that are on their way out of DNS, and when each is safe to stop. The verdict is `wait-drained`'s."""

import asyncio
import contextlib
from collections.abc import Set
from typing import NamedTuple

from dnssource.derive.select.marks import TAKEN_OUT
from dnssource.drain.words import Outlook
from dnssource.model.pacing import each
from dnssource.report.view import View

_JUDGED = 20  # nodes at one look. A verdict reads every name of its node, and on a standby asks the API server
_PATIENCE = 1.0  # seconds for all of them, so that a silent API server does not silence the page


class Departures(NamedTuple):
    cached: Set[str]  # the marked and the deleted nodes that caches may still keep
    awaited: Set[str]  # those, the held, and all that somebody has taken out
    outlooks: dict[str, Outlook]  # of the first few, the most pressing first


async def departures(view: View, sought: Set[str]) -> Departures:
    """Nodes in `sought` are judged before others."""
    nodes, clock, held = view.snapshot.nodes, view.engine.clock, view.holds.held
    deleted = view.history.nodes.rows.keys() - nodes.objects.keys()
    cached = {node async for node in each(deleted.union(nodes.marks), clock) if _is_cached(view, node)}
    taken_out = {node for node, causes in nodes.marks.items() if any(cause.mark & TAKEN_OUT for cause in causes)}
    # A mark that a probe or a Service gives holds for some names only, so such a node is not leaving.
    awaited = (cached & deleted.union(nodes.own_marks)) | taken_out | held.keys()
    first = sorted(awaited, key=lambda node: (node not in sought, node not in held, node not in cached, node))
    found = await outlooks(view, first[:_JUDGED])
    # A verdict knows more than our own history: an unknown past, and on a standby the holder's writes.
    cached |= {node for node, outlook in found.items() if outlook.counting}
    cached -= {node for node, outlook in found.items() if outlook.safe}
    return Departures(cached, awaited, dict(sorted(found.items(), key=lambda item: item[1].safe)))


async def outlooks(view: View, nodes: list[str]) -> dict[str, Outlook]:
    """A node that cannot be judged in time is left out."""
    found, clock = {}, view.engine.clock
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE):
            async for node in each(nodes, clock):
                await view.engine.current()
                found[node] = Outlook.of(await view.drains.verdict(node), clock.now())
    return found


def _is_cached(view: View, node: str) -> bool:
    """Whether a cache may keep a node for a name that it has left."""
    now, targets = view.engine.clock.now(), view.history.targets
    return any(each.until > now for one in view.history.addresses(node) or () for each in targets.cached(one).values())

"""Opens the connection of an attempt. Through a node port, that can take several tries."""

import asyncio
import socket
import struct
from collections.abc import Callable, Coroutine
from contextlib import suppress

from dnssource.model.probe import Probe, Route

MAX_REPLY = 8192  # bytes before the final status: room for the headers of a 103 Early Hints
KUBE_PROXY_PORT = 10256  # its health server's, which no rule forwards

# Sixteen tries in all. Even with two pods in three dead, a healthy node then fails only one attempt in 650.
_WAVES = (1, 2, 4, 8)
_PATIENCE = 1 / 8  # the share of the time-out for which each wave waits for the one before it
# Closing with a reset leaves no TIME_WAIT. At 1,000 probes a second those would fill a small node's conntrack table.
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_Try = asyncio.Task[Connection]


async def _open(address: str, port: int) -> Connection:
    reader, writer = await asyncio.open_connection(address, port, limit=MAX_REPLY)
    if not writer.is_closing():
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
    return reader, writer


class Dialer:
    """kube-proxy sends each connection to a node port on to a random pod, so one that fails says little of the node.

    A dead node fails them all, and a node that forwards some to a dead pod does not.
    """

    def __init__(self, spare: int, connect: Callable[[str, int], Coroutine[None, None, Connection]] = _open) -> None:
        self._spare = spare  # further tries that all attempts together may still start
        self._connect = connect

    async def dial(self, probe: Probe, seconds: float) -> Connection | None:
        """None where no pod answered, but kube-proxy shows that the node is up. The caller sets the time limit."""
        address, port, route = probe.address, probe.check.port or 0, probe.check.route
        if not route.is_forwarded:
            return await self._connect(address, port)
        tries = [asyncio.create_task(self._connect(address, port))]
        winner, witness, borrowed = None, None, 0
        try:
            for wave in _WAVES:
                if winner := await _first_within(tries, seconds * _PATIENCE):
                    return winner.result()
                count = min(wave, self._spare)
                self._spare -= count
                borrowed += count
                tries += (asyncio.create_task(self._connect(address, port)) for _ in range(count))
            if route in (Route.LOCAL_POD, Route.SAME_POD):
                # Here all tries can be lost on a healthy node. A refusal is an answer, though, and clients get it too.
                if winner := await _first_within(tries, seconds * _PATIENCE):
                    return winner.result()
                if not all(each.done() and isinstance(each.exception(), ConnectionRefusedError) for each in tries):
                    tries.append(witness := asyncio.create_task(self._connect(address, KUBE_PROXY_PORT)))
            if (first := await _first(tries)) and first is witness:
                return None
            winner = first or tries[0]  # whose error is raised
            return winner.result()
        finally:
            self._spare += borrowed
            for each in tries:
                if each is not winner:
                    each.cancel()
                    each.add_done_callback(_discard)


async def _first(tries: list[_Try]) -> _Try | None:
    """The first to connect, or None once all have failed."""
    pending = set(tries)
    while pending:
        done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        if connected := [each for each in done if not each.exception()]:
            return connected[0]
    return None


async def _first_within(tries: list[_Try], seconds: float) -> _Try | None:
    """Without a connection it takes all of that time, so that refusals cannot make us spin."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            if first := await _first(tries):
                return first
            await asyncio.sleep(seconds)
    return None


def _discard(ended: _Try) -> None:
    if not ended.cancelled() and not ended.exception():
        ended.result()[1].transport.abort()

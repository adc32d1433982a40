"""Asks this site's other replicas what they offer. Peers may fetch from any of them, so each can keep a node in DNS."""

import asyncio
from collections.abc import Sequence, Set
from contextlib import aclosing
from functools import partial

import msgspec

from dnssource.dns.client.exchange import ExchangeError, ask_each
from dnssource.dns.server.zones import Zones
from dnssource.model.clock import Clock
from dnssource.model.names import HostPort
from dnssource.runtime.engine import Engine
from dnssource.served.history import History
from dnssource.served.targets import Records
from dnssource.sites import wire
from dnssource.sites.offering import leading_records
from dnssource.sites.own import OwnOffer
from dnssource.sites.wire import Fetch, Header, Link

_COMPARE_EVERY = 0.5  # seconds; less than the notice with which a replica offers marked members before they serve
_TIMEOUT = 3.0


class Siblings:
    """Each --verify-server is a name for some of the replicas. This one may be among them."""

    def __init__(
        self, site: str, servers: Sequence[HostPort], zones: Zones, own: OwnOffer, link: Link, clock: Clock
    ) -> None:
        self._site, self._zones, self._own, self._link, self._clock = site, zones, own, link, clock
        self._servers = servers
        # For the verifier. A DNS query would not do, since a backup offers nodes that it does not answer with.
        self.asks = {str(server): partial(self._ask, server) for server in servers}

    async def run(self, engine: Engine, history: History) -> None:
        """Watches for a replica that offers marked members which we do not, as one does that has lost a peer.

        The verifier would miss that, since it asks only when our own offer changes.
        """
        await engine.ready()
        await asyncio.gather(*(self._compare(server, history) for server in self._servers))

    async def _ask(self, server: HostPort, name: str, _types: Set[str]) -> list[Records]:
        return [records for _, records in await self._ask_each(server, (name,))]

    async def _compare(self, server: HostPort, history: History) -> None:
        while True:
            ours, ttl, doubt = self._own.marked_version, self._own.longest_ttl, ""
            try:
                for header, _ in await self._ask_each(server, ()):
                    if header.marked_version not in (0, ours, self._own.marked_version):
                        ttl, doubt = max(ttl, header.longest_ttl), f"one at {server} offers other marked nodes"
            except ExchangeError as error:
                doubt = f"one at {server} gives no answer: {error}"
            if doubt:
                history.doubt_replicas(doubt, ttl, self._clock.now() + _COMPARE_EVERY)
            await asyncio.sleep(_COMPARE_EVERY)

    async def _ask_each(self, server: HostPort, names: tuple[str, ...]) -> list[tuple[Header, Records]]:
        return await ask_each(server, await self._link.resolve(server), partial(self._ask_one, names))

    async def _ask_one(self, names: tuple[str, ...], address: HostPort) -> tuple[Header, Records]:
        fetch, records = msgspec.json.encode(Fetch(self._site, names=names)), Records()
        try:
            async with asyncio.timeout(_TIMEOUT), aclosing(self._link.fetch(address, fetch)) as reply:
                header = await wire.read_header(reply, self._site)
                if header.refusal:
                    raise ExchangeError(header.refusal)
                async for name, encoded in wire.read_lines(reply, header.count, self._clock):
                    records += leading_records(name, wire.checked(name, encoded, self._zones))
        except TimeoutError:
            raise ExchangeError(f"no reply in {_TIMEOUT:g} s") from None
        return header, records

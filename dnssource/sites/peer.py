"""Keeps a copy of one other site's offer, and knows until when it may be served."""

import asyncio
import math
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from itertools import chain, count
from typing import NamedTuple

import msgspec

from dnssource.desired.peers import Contact
from dnssource.dns.client.exchange import ExchangeError, Untrusted
from dnssource.dns.server.zones import Zones
from dnssource.model.clock import Clock
from dnssource.model.errors import News, Problem
from dnssource.model.names import HostPort
from dnssource.model.sites import OFFER_LIFETIME, OfferedName
from dnssource.runtime.engine import Engine
from dnssource.runtime.noticeboard import Noticeboard
from dnssource.sites import wire
from dnssource.sites.wire import BadOffer, Fetch, Header, Link, OtherSite

# A fetch starts this often, even while earlier ones hang. A peer's Service may lead to a dead replica for most of a
# minute, and this gives an offer many chances of renewal before it expires.
_FETCH_EVERY = 0.25  # seconds
# Decisions stop counting on a peer this long before its offer expires. So the marked members that have to replace its
# members are already on offer, here and in the other sites, when it does.
_NOTICE = 1.0
_PAUSE_AFTER_BAD = 1.0  # seconds, since a bad offer may be a large one
_BAD_FOR = 10.0  # seconds for which a bad offer stays reported, so that one bad replica of two is reported once
_RESOLVE_EVERY, _RESOLVE_RETRY = 10.0, 1.0  # seconds


class _Line(NamedTuple):
    """Enough of a name's encoded offer to tell whether it has changed, and to bound the copy's size."""

    digest: int
    size: int


class Peer:
    """`zones` say which names it may offer."""

    def __init__(self, name: str, address: HostPort, own_site: str, zones: Zones, link: Link, clock: Clock) -> None:
        self.name, self.address = name, address
        self.contact = Contact.AWAITED
        self.expires = -math.inf  # of its offer
        self.heard_at: float | None = None  # by the wall clock
        self.error = ""  # why the latest fetch to end has failed
        self.received = 0  # bytes
        self._own_site, self._zones, self._link, self._clock = own_site, zones, link, clock
        self._hosts: list[str] = []
        self._version = 0
        self._lines: dict[str, _Line] = {}
        self._is_reading = False
        self._gives_up_at = math.inf
        self._bad, self._bad_at = "", -math.inf  # the cause for which a reply was last refused, and when

    async def run(self, engine: Engine, board: Noticeboard) -> None:
        self._gives_up_at = self._clock.now() + OFFER_LIFETIME
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._resolve())
            for turn in count():
                is_resting = self._is_reading or self._clock.now() < self._bad_at + _PAUSE_AFTER_BAD
                if self._hosts and not is_resting:
                    host = self._hosts[turn % len(self._hosts)]
                    tasks.create_task(self._fetch(HostPort(host, self.address.port), engine, board))
                await asyncio.sleep(_FETCH_EVERY)
                self._review(engine, board)

    async def _resolve(self) -> None:
        """Apart from the fetches, so that they go on to the last known addresses while DNS is in trouble."""
        while True:
            try:
                self._hosts = list(chain.from_iterable((await self._link.resolve(self.address)).values()))
            except ExchangeError as error:
                self.error = self.error if self._hosts else str(error)
            await asyncio.sleep(_RESOLVE_EVERY if self._hosts else _RESOLVE_RETRY)

    async def _fetch(self, address: HostPort, engine: Engine, board: Noticeboard) -> None:
        expires = self._clock.now() + OFFER_LIFETIME
        fetch = Fetch(self._own_site, tuple(sorted(self._zones.origins)), self._version)
        try:
            async with aclosing(self._link.fetch(address, msgspec.json.encode(fetch))) as reply:
                header = await wire.read_header(self._timed(reply, OFFER_LIFETIME), self.name)
                if header.refusal:
                    raise ExchangeError(header.refusal)
                # A later fetch may have overtaken this one.
                if self._is_reading or fetch.version != self._version or expires < self.expires:
                    return
                if header.version != self._version:
                    await self._take(header, self._timed(reply, OFFER_LIFETIME / 2), engine)
        except ExchangeError as error:
            self._failed(error)
        else:
            if self.heard_at is None:  # a first offer can be so large that it has expired by now
                self._gives_up_at = self._clock.now() + OFFER_LIFETIME
            self.expires, self.heard_at, self.error = expires, self._clock.wall(), ""
        self._review(engine, board)

    async def _timed(self, reply: AsyncIterator[bytes], patience: float) -> AsyncIterator[bytes]:
        """Only each piece has a time limit. With one for the whole, a slow pod would never get a large offer."""
        while True:
            try:
                async with asyncio.timeout(patience):
                    piece = await anext(reply)
            except TimeoutError:
                raise ExchangeError("it does not reply in time") from None
            self.received += len(piece)
            yield piece

    async def _take(self, header: Header, reply: AsyncIterator[bytes], engine: Engine) -> None:
        """Returns once DNS answers with the new offer. Nothing changes unless all of it is good."""
        self._is_reading = True
        try:
            lines, changes = await self._read(header, reply)
            if changes:
                engine.hear(self.name, changes)
                await engine.current()
            self._version, self._lines = header.version, lines
        finally:
            self._is_reading = False

    async def _read(
        self, header: Header, reply: AsyncIterator[bytes]
    ) -> tuple[dict[str, _Line], Mapping[str, OfferedName | None]]:
        lines = {} if header.whole else dict(self._lines)
        found: dict[str, OfferedName | None] = {}
        async for name, encoded in wire.read_lines(reply, header.count, self._clock):
            line = lines[name] = _Line(hash(encoded), len(name) + len(encoded))
            found.pop(name, None)
            if line != self._lines.get(name):
                found[name] = wire.checked(name, encoded, self._zones)
                if found[name] is None:
                    del lines[name]
        if len(lines) > wire.MAX_NAMES or sum(line.size for line in lines.values()) > wire.MAX_BYTES:
            raise BadOffer(f"its offer has more than {wire.MAX_NAMES} names, or {wire.MAX_BYTES >> 20} MiB")
        return lines, dict.fromkeys(self._lines.keys() - lines.keys()) | found

    def _failed(self, error: ExchangeError) -> None:
        self.error = str(error)
        if isinstance(error, OtherSite) and error.found == self._own_site:
            self.error = f"that address is this site's own, or another site is called {self._own_site} too"
        if isinstance(error, Untrusted):
            self._bad, self._bad_at = self._bad or self.error, self._clock.now()

    def _review(self, engine: Engine, board: Noticeboard) -> None:
        """Tells the engine and the operator what has changed since the last look."""
        now, resource, about = self._clock.now(), f"site/{self.name}", f"site {self.name} at {self.address}"
        self._bad = self._bad if now < self._bad_at + _BAD_FOR else ""
        refused = Problem(resource, "PeerRefused", f"nothing is taken from {about}: {self._bad}")
        board.report((resource, "refused"), [refused] if self._bad else [])
        if now < self.expires - _NOTICE:
            contact = Contact.HEARD
        elif self.contact is Contact.AWAITED and (now < self._gives_up_at or self._is_reading):
            contact = Contact.AWAITED
        else:
            contact = Contact.SILENT
        if contact is self.contact:
            return
        silent = Problem(
            resource, "PeerSilent", f"{about} is left out of the answers: {self.error or 'it does not reply'}"
        )
        board.report((resource, "silent"), [silent] if contact is Contact.SILENT else [])
        if self.contact is Contact.SILENT:
            board.post(News(resource, "PeerHeard", f"{about} is heard again", warning=False))
        self.contact = contact
        engine.set_contact(self.name, contact)

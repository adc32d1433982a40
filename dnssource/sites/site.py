"""This site among the others: it holds every offer, and gives the nameserver the result for a name."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dnssource.desired.peers import Peers, awaited
from dnssource.desired.snapshot import Snapshot
from dnssource.dns.server.zones import Shared, Zones, closest
from dnssource.model.clock import Clock
from dnssource.model.errors import Problem
from dnssource.model.pacing import each
from dnssource.model.record import Record
from dnssource.model.sites import OfferedName, SiteOptions
from dnssource.runtime.engine import Engine
from dnssource.runtime.noticeboard import Noticeboard
from dnssource.served.history import History
from dnssource.served.targets import Records
from dnssource.sites.offering import offer_of
from dnssource.sites.own import Entry, OwnOffer
from dnssource.sites.peer import Peer
from dnssource.sites.replies import Replies
from dnssource.sites.result import Offers, Result, combine, conflict, types_of
from dnssource.sites.siblings import Siblings
from dnssource.sites.wire import Link


class Prepared(NamedTuple):
    """A change that is worked out, and not yet in effect."""

    own: Mapping[str, Entry | None]
    peers: Peers
    outlines: Mapping[str, Records]  # for each name that any site offers differently: its types, with no targets

    @property
    def awaits_peers(self) -> bool:
        return bool(awaited(self.peers))


class Site:
    """An answer is worked out when it is asked for. So an expiry takes effect at once, in however many names."""

    def __init__(self, options: SiteOptions, zones_of: Callable[[Shared], Zones], link: Link, clock: Clock) -> None:
        self.name, self._clock = options.name, clock
        self.zones = zones = zones_of(self)
        self.own = OwnOffer()
        self.peers = [Peer(name, at, self.name, zones, link, clock) for name, at in sorted(options.peers.items())]
        self.siblings = Siblings(self.name, options.replicas, zones, self.own, link, clock)
        self._replies = Replies(self.name, zones.origins, self.own, clock)
        self._offers: Peers = {}  # those that DNS answers from
        self.awaits_peers = True

    async def run(self, engine: Engine, history: History, board: Noticeboard) -> None:
        await asyncio.gather(*(peer.run(engine, board) for peer in self.peers), self.siblings.run(engine, history))

    # For the embedded output

    async def prepare(
        self, desired: Snapshot, records: Mapping[str, Records], heard: Iterable[str], board: Noticeboard
    ) -> Prepared:
        """`records` are this site's own at some names, and `heard` are names that a peer offers differently."""
        own: dict[str, Entry | None] = {}
        async for name, of_name in each(records.items(), self._clock):
            offered = offer_of(desired, name, of_name) if closest(name, self.zones.origins) else None
            if offered != self.own.get(name):
                own[name] = Entry.of(name, offered) if offered else None
        outlines = {}
        async for name in each(own.keys() | heard, self._clock):
            entry = own.get(name, self.own.entries.get(name))
            offers = _offers(name, desired.peers, desired.peers, {self.name: entry.offered} if entry else {})
            outlines[name] = tuple(Record(name, kind, ()) for kind in types_of(offers.values()))
            found = conflict(offers, self.name) if entry else ""
            board.report(
                ("sites", name), [Problem(_resource(desired, name), "Conflict", f"{name}: {found}")] if found else []
            )
        return Prepared(own, desired.peers, outlines)

    def adopt(self, prepared: Prepared, *, has_all_names: bool) -> None:
        """To be called in the same step in which the zones take the outlines."""
        if prepared.own:
            self.own.change(prepared.own)
        self._offers = prepared.peers
        self._replies.unready = "" if has_all_names else "its external-dns has not synced yet"
        if self.awaits_peers != prepared.awaits_peers:
            self.awaits_peers = prepared.awaits_peers
            self.zones.forget_answers()

    # For the nameserver

    def live(self) -> list[str]:
        """The peers whose offers have not expired."""
        now = self._clock.now()
        return [peer.name for peer in self.peers if now < peer.expires]

    def records(self, name: str, live: Sequence[str]) -> Records:
        result = self.answer(name, live)
        return (*result.leading, *result.others)

    def reply(self, fetch: bytes) -> Iterator[bytes] | None:
        return self._replies.to(fetch)

    # For reports too

    def offers(self, name: str, peers: Iterable[str]) -> Offers:
        """This site's, and those of these peers."""
        return _offers(name, self._offers, peers, {self.name: own} if (own := self.own.get(name)) else {})

    def result(self, name: str, live: Sequence[str]) -> Result:
        return combine(name, self.offers(name, live))

    def answer(self, name: str, live: Sequence[str]) -> Result:
        result = self.result(name, live)
        # A peer that we have yet to hear may have better members than a backup's, or than marked ones.
        return result if result.is_first_choice or not self.awaits_peers else result._replace(leading=(), members={})


def _offers(name: str, peers: Peers, among: Iterable[str], own: dict[str, OfferedName]) -> Offers:
    return own | {site: peers[site].names[name] for site in among if site in peers and name in peers[site].names}


def _resource(desired: Snapshot, name: str) -> str:
    """An object that asks for the name, for an Event to be about."""
    derived = (each.terms.resource for decision in desired.decisions(name) for each in decision.merged.contributions)
    return min((*derived, *(record.resource for record in desired.sent.stored_at.get(name, ()))), default="")

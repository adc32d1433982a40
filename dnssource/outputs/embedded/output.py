"""The embedded backend: each name answers with its derived records and those that external-dns has stored."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import NamedTuple

from msgspec.structs import replace

from dnssource.desired.ownership import heritages
from dnssource.desired.passed_over import PassedOver
from dnssource.desired.rrsets import clash, refused, same_targets
from dnssource.desired.snapshot import Snapshot, Update
from dnssource.dns.server.nameserver import Nameserver
from dnssource.dns.server.zones import Coverage, Zones
from dnssource.model.pacing import each, gathered, paced
from dnssource.model.record import Key, Record, differ
from dnssource.model.steps import batches
from dnssource.outputs.base import Difference, OutputStatus, by_sync, pairs
from dnssource.runtime.engine import Engine
from dnssource.runtime.noticeboard import Noticeboard
from dnssource.served.history import History
from dnssource.served.lag import SECONDARIES
from dnssource.served.targets import Records, as_served
from dnssource.sites.offering import touched
from dnssource.sites.site import Site
from dnssource.state.file import Facts

# The serial follows the clock, so it rises across a restart even with no state file, unless changes
# come faster than this for longer than the restart takes.
_TICKS_PER_SECOND = 100
_RESERVE = 5 * _TICKS_PER_SECOND  # saved ahead, against a clock that is set back, so that few changes need a write
_SERIAL_REFRESH = 24 * 3600  # seconds; serials compare only within half of their range, which is 248 days of ticks
_FIRST_SYNC = 70  # seconds; external-dns syncs every minute by default


class Embedded(NamedTuple):
    zones: Zones
    server: Nameserver
    grace: float | None  # seconds for which a first sync is awaited. If None, only drains await it
    dry_run: bool = False
    site: Site | None = None  # given if other sites serve the zones too


class EmbeddedOutput:
    def __init__(
        self,
        embedded: Embedded,
        engine: Engine,
        history: History,
        passed_over: PassedOver,
        board: Noticeboard,
        last_run: Facts,
    ) -> None:
        self.zones, server, self._grace, self.dry_run, self._site = embedded
        self._secondaries = server.secondaries
        self.serving: dict[str, Records] = {}  # our own records. Among several sites, those that we offer
        self.stored_sync = last_run.stored_sync  # the stored records are all that a sync wanted
        self.reserved = self._serial = last_run.serial  # no serial above `reserved` has been served
        self._engine, self._clock, self._desired = engine, engine.clock, engine.snapshot
        self._history, self._passed_over, self._board = history, passed_over, board
        self._ttl = engine.snapshot.rules.addressing.default_ttl
        # Until external-dns has told us its names, we do not know for how long caches keep what our last run served.
        self._past_unknown = not (self.stored_sync or self._desired.sent.stored or history.whole)
        self._awaits_sync = self._grace != 0
        history.awaits_sync = self._past_unknown and self._awaits_sync
        self._complete_from: int | None = None  # the first serial that has every name
        self._turn = asyncio.Lock()

    async def follow(self, update: Update) -> None:
        self._desired = update.snapshot
        names = [change.slot.name for change in update.changes if change.altered or change.contributions_changed]
        names += (*update.claimed, *update.stored)
        if self._site:
            names += await paced(touched(update.changes), self._clock)
        heard = update.offered
        if update.first:
            names += (*update.snapshot.sent.stored_at, *self._history.targets.names)
            heard = {name for offer in update.snapshot.peers.values() for name in offer.names}
        else:
            self.stored_sync |= bool(update.stored)
        # A new holder raises its serial, since the last one may have given this one to the secondaries.
        await self._publish(names, heard, raise_serial=update.took_over)
        self._history.seen_in_full(self._clock.now(), self._clock.now())

    async def has_all_records(self) -> None:
        """A sync has nothing more to store."""
        self.stored_sync = True
        await self._publish(())
        if self._past_unknown and (confirmed_at := self._history.confirmed_at) is not None:
            self._history.suspect_all(confirmed_at)
        self._past_unknown = self._history.awaits_sync = False

    async def run(self) -> None:
        await asyncio.gather(self._keep_time(), self._follow_secondaries())

    async def close(self) -> None:
        """Nothing is ever left to write."""

    async def look(self) -> None:
        """What we serve is always known."""

    def status(self) -> OutputStatus:
        return OutputStatus("embedded", self.dry_run, self._secondaries.error, set(), {})

    def unread(self, name: str) -> str:
        return ""

    def delay(self, name: str) -> str:
        is_behind = SECONDARIES in self._history.lag.servers(name)
        return (self._secondaries.error or "a secondary is behind") if is_behind else ""

    async def differences(self) -> list[Difference]:
        desired, found = self._desired, []
        compared = pairs(desired.sent.stored, desired.claims(), owned(desired) if desired.sent.synced else ())
        async for key, old, new in each(compared, self._clock):
            new = new and replace(new, ttl=new.ttl or (old.ttl if old else 0))
            if not (old and new and same_targets(old, new) and (old.ttl, old.properties) == (new.ttl, new.properties)):
                found.append(by_sync(key, old, new, desired, self._passed_over, self._clock.now()))
        return found

    def derived(self, desired: Snapshot, name: str) -> Records:
        """Those that answer at the name: each does until a claim that wins over it is stored."""
        winners = [record for record in desired.sent.stored_at.get(name, ()) if desired.claims_on(record.key)]
        holdable = filter(self.is_holdable, desired.derived_at(name))
        return tuple(record for record in holdable if not any(clash(record, winner) for winner in winners))

    def is_holdable(self, derived: Record) -> bool:
        return derived.type != "CNAME" or not self.zones.refusal(derived)  # all else is valid by construction

    def _answer(self, desired: Snapshot, name: str) -> Records:
        derived = desired.derived_at(name)
        unholdable = [refused(r, self.zones.refusal(r)) for r in derived if not self.is_holdable(r)]
        self._board.report(("name", name), unholdable)
        if name not in desired.sent.stored_at and not unholdable:
            return derived
        derived = self.derived(desired, name)
        stored = (record for record in desired.sent.stored_at.get(name, ()) if not self.zones.refusal(record))
        free = (r for r in stored if not desired.gives_way(r) and not any(clash(r, other) for other in derived))
        return (*derived, *(as_served(record, self._ttl) for record in desired.withheld(free)))

    async def _publish(
        self, names: Iterable[str], heard: Set[str] = frozenset(), *, raise_serial: bool = False
    ) -> None:
        """DNS changes in one step. The first call has every name, those of our last run too.

        `heard` are the names that another site offers differently.
        """
        async with self._turn:
            desired, first = self._desired, self.zones.coverage is Coverage.NONE
            answering = ((name, self._answer(desired, name)) for name in dict.fromkeys(names))
            answers = await gathered(answering, self._clock)
            changed = {name: new for name, new in answers if first or differ(new, self.serving.get(name, ()))}
            has_all = self.stored_sync or bool(desired.sent.stored) or not self._awaits_sync or self._grace is None
            shown: Mapping[str, Records] = changed
            awaits_peers = False
            if self._site:
                prepared = await self._site.prepare(desired, dict(answers), heard, self._board)
                shown, awaits_peers = prepared.outlines, prepared.awaits_peers
                self._site.adopt(prepared, has_all_names=has_all)
            coverage = Coverage.COMPLETE if has_all and not awaits_peers else Coverage.PARTIAL
            if changed or shown or raise_serial or coverage is not self.zones.coverage:
                self.zones.coverage = coverage
                await self._advance(changed, shown)
            if self._complete_from is None and has_all:
                self._complete_from = self._serial
            await self._note_transfers(changed)

    async def _advance(self, changed: Mapping[str, Records], shown: Mapping[str, Records]) -> None:
        """`changed` are our own records. The zones get `shown`, which is the same unless sites share them."""
        self._serial = (
            max(self._serial, self._secondaries.serial_ahead, int(self._clock.wall() * _TICKS_PER_SECOND) - 1) + 1
        )
        if self._serial > self.reserved:
            self.reserved = self._serial + _RESERVE
        self.zones.update(shown, self._serial)
        self._secondaries.changed()
        self.serving.update(changed)
        for name in [name for name, records in changed.items() if not records]:
            del self.serving[name]
        async for some in each(batches(changed), self._clock):
            self._history.hold({name: changed[name] for name in some}, self._clock.now(), self._serial)

    async def _note_transfers(self, names: Iterable[str]) -> None:
        serial = self._secondaries.confirmed_serial
        async for some in each(batches(self._history.lag.names & names), self._clock):
            self._history.transferred(some, serial, self._clock.now())
        if self._complete_from is not None and serial >= self._complete_from:
            self._history.confirm(self._clock.now())

    async def _follow_secondaries(self) -> None:
        while True:
            await self._secondaries.progress()
            await self._publish((), raise_serial=self._serial <= self._secondaries.serial_ahead)
            async with self._turn:
                await self._note_transfers(self._history.lag.names)

    async def _keep_time(self) -> None:
        grace_ends = self._clock.now() + (_FIRST_SYNC if self._grace is None else self._grace)
        await self._engine.ready()
        await asyncio.sleep(grace_ends - self._clock.now())
        self._awaits_sync = self._history.awaits_sync = False
        await self._publish(())
        while True:
            await asyncio.sleep(_SERIAL_REFRESH)
            await self._publish((), raise_serial=True)


def owned(desired: Snapshot) -> Iterator[Key]:
    """What is stored, less the ownership TXT."""
    return (key for key, record in desired.sent.stored.items() if key.type != "TXT" or not heritages(record))

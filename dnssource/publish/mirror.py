"""Our copy of what another backend holds, and the one way to write to it."""

import logging
import random
import time
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from dnssource.backends.base import Backend, Refused, Write
from dnssource.model.names import fold
from dnssource.model.record import Key, Record
from dnssource.publish.claims import by_name
from dnssource.publish.ledger import Ledger
from dnssource.publish.sent import addresses_of

log = logging.getLogger(__name__)

# Seconds. A backend that lists faster than this is read before each write, so that we see a change of owner.
# For a slower one, the latest sync's list must do.
_QUICK_READ = 0.25
# Halving singles out one record of 100,000 in 17 steps. A backend that refuses more often takes nothing, and may be
# throttling us.
_MAX_REFUSED_IN_A_ROW = 20
_NAMED = 3  # refusals in a message

Wishes = Mapping[Key, Record | None]  # None deletes


def same_targets(one: Record, other: Record) -> bool:
    return _spelled(one) == _spelled(other)


def _spelled(record: Record) -> set[str]:
    return set(record.targets if record.type == "TXT" else addresses_of(record) or map(fold, record.targets))


def inherit(record: Record, held: Record | None) -> Record:
    """external-dns strips other providers' properties before we see a record, so writing it would reset them."""
    given = {item.name for item in record.properties}
    kept = [item for item in (held.properties if held else ()) if item.name not in given and not _annotated(item.name)]
    return replace(record, properties=(*record.properties, *kept)) if kept else record


def _annotated(name: str) -> bool:
    """These do reach us, so their absence means that the annotation was removed."""
    return name == "alias" or name.startswith("webhook/")


class Mirror:
    def __init__(self, backend: Backend, ledger: Ledger, dry_run: bool) -> None:
        self._backend = backend
        self._ledger = ledger
        self._dry_run = dry_run
        self.held: dict[Key, Record] = {}
        self._listed: Sequence[Record] = ()
        self._trusted = False
        self._quick = False
        self._failures = 0
        self._overlays: list[dict[Key, Record | None]] = []  # what was written during each read under way
        self._keys_at: dict[str, set[Key]] = {}

    def at(self, name: str) -> list[Record]:
        return [self.held[key] for key in sorted(self._keys_at.get(name, ()))]

    async def read(self) -> Sequence[Record]:
        """Runs beside writes, so that a slow list does not hold up a push."""
        overlay: dict[Key, Record | None] = {}
        self._overlays.append(overlay)
        failures, started = self._failures, time.monotonic()
        try:
            records = await self._backend.records()
        finally:
            self._overlays = [other for other in self._overlays if other is not overlay]
        self._quick = time.monotonic() - started < _QUICK_READ
        if records != self._listed or overlay:
            listed: dict[Key, Record | None] = dict.fromkeys(self.held)
            for record in records:
                twin = listed.get(key := record.key)  # some providers list each target on its own
                listed[key] = replace(twin, targets=twin.targets + record.targets) if twin else record
            self._note(listed | overlay)
            self._listed = () if overlay else records
        self._trusted = failures == self._failures
        self._ledger.open()
        return records

    async def ensure(self) -> None:
        if not self._trusted:
            await self.read()

    async def refresh(self) -> None:
        if not self._trusted or self._quick:
            await self.read()

    async def write(self, groups: Sequence[Wishes]) -> int:
        """Each group stands or falls as one. Raises Refused, once the others are written, if any fell."""
        written, in_a_row, refusals = 0, 0, []
        batches = [groups]
        while batches and in_a_row < _MAX_REFUSED_IN_A_ROW:
            batch = batches.pop()
            await self.ensure()
            try:
                written += await self._apply([write for group in batch for write in self._writes(group)])
                in_a_row = 0
            except Refused as error:
                in_a_row += 1
                if len(batch) > 1:
                    # In any order, so that bad records with neighbouring names cannot hide the rest for ever.
                    mixed = random.sample(batch, len(batch))
                    batches += (mixed[::2], mixed[1::2])
                else:
                    refusals.append(f"{next(iter(batch[0]))}: {error}")
        if refusals or batches:
            more = ["more records were not written"] if batches or len(refusals) > _NAMED else []
            raise Refused("; ".join(sorted(refusals)[:_NAMED] + more))
        return written

    def _writes(self, group: Wishes) -> Iterable[Write]:
        # Deletions first: a CNAME cannot join the addresses that it replaces.
        for key, new in sorted(group.items(), key=lambda wish: wish[1] is not None):
            old = self.held.get(key)
            if old and new:
                new = replace(inherit(new, old), name=old.name, ttl=new.ttl or old.ttl)
                if same_targets(old, new) and (old.ttl, set(old.properties)) == (new.ttl, set(new.properties)):
                    continue
                old = replace(old, labels=new.labels | old.labels)
            if old or new:
                yield Write(old, new)

    async def _apply(self, writes: list[Write]) -> int:
        results = {record.key: new for old, new in writes if (record := new or old)}
        if self._dry_run:
            for key, new in results.items():
                log.info("dry run: would %s", f"set {key} to {', '.join(new.targets)}" if new else f"delete {key}")
            return 0
        if not writes:
            return 0
        self._listed = ()
        try:
            await self._backend.apply(writes)
        except BaseException:
            self._trusted = False  # part of it may have landed
            self._failures += 1
            raise
        for overlay in self._overlays:
            overlay |= results
        self._listed = ()
        self._note(results)
        if any(new and not old and not new.ttl for old, new in writes):
            self._trusted = False  # only the backend knows which TTL it chose
        return len(writes)

    def _note(self, records: Wishes) -> None:
        changed = {key: record for key, record in records.items() if record != self.held.get(key)}
        for key, record in changed.items():
            if record:
                self.held[key] = record
                self._keys_at.setdefault(key.name, set()).add(key)
            else:
                del self.held[key]
                self._keys_at[key.name].remove(key)
                if not self._keys_at[key.name]:
                    del self._keys_at[key.name]
        names = {key.name for key in changed}
        served = by_name(replace(record, targets=addresses_of(record)) for name in names for record in self.at(name))
        self._ledger.confirm({name: served.get(name, ()) for name in names})

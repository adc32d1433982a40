"""Hands changes to the nameserver under a rising serial, and tells the ledger once every secondary has them."""

import time
from collections.abc import Iterable, Mapping

from dnssource.model.record import Record, differ
from dnssource.nameserver.server import Nameserver
from dnssource.nameserver.zones import Coverage, Zones
from dnssource.publish.ledger import Ledger

# The serial follows the clock, so it rises across a restart even with no state file, unless changes
# come faster than this for longer than the restart takes.
_TICKS_PER_SECOND = 100
_RESERVE = 5 * _TICKS_PER_SECOND  # saved ahead, against a clock that is set back, so that few changes need a write
_MAX_VERSIONS = 16  # of one name, kept while a secondary lags

Records = tuple[Record, ...]


class ZoneWriter:
    def __init__(self, zones: Zones, server: Nameserver, ledger: Ledger, reserved: int) -> None:
        self._zones = zones
        self._server = server
        self._ledger = ledger
        self._serial = self.reserved = reserved
        self.serving: dict[str, Records] = {}
        self._versions: dict[str, list[tuple[int, Records]]] = {}  # what a secondary may be serving, oldest first
        server.on_confirmed = lambda: self._confirm(self._versions)

    @property
    def unconfirmed(self) -> int:
        return len(self._versions)

    def write(self, names: Mapping[str, Records], coverage: Coverage) -> None:
        changed = {name: records for name, records in names.items() if differ(records, self.serving.get(name, ()))}
        if changed or coverage is not self._zones.coverage:
            self._zones.coverage = coverage
            self.advance(changed)

    def advance(self, changed: Mapping[str, Records]) -> None:
        self._serial = max(self._serial + 1, int(time.time() * _TICKS_PER_SECOND))
        if self._serial > self.reserved:
            self.reserved = self._serial + _RESERVE
        self._zones.update(changed, self._serial)
        self._server.changed()
        behind = self._server.confirmed_serial < self._serial
        for name, records in changed.items():
            old = self.serving.pop(name, ())
            if records:
                self.serving[name] = records
            if behind:
                versions = self._versions.setdefault(name, [(0, old)])
                versions.append((self._serial, records))
                del versions[1:-_MAX_VERSIONS]
        if behind:
            self._confirm(changed)
        else:
            self._ledger.confirm(changed)
            if self._zones.coverage is Coverage.COMPLETE:
                self._ledger.open()

    def _confirm(self, names: Iterable[str]) -> None:
        confirmed = self._server.confirmed_serial
        served = {}
        for name in list(names):
            versions = self._versions[name]
            while len(versions) > 1 and versions[1][0] <= confirmed:
                del versions[0]
            served[name] = [record for _, records in versions for record in records]
            if len(versions) == 1:
                del self._versions[name]
        self._ledger.confirm(served)
        if confirmed:
            self._ledger.open()

"""Hands changes to the nameserver under a rising serial, and tells the ledger once every secondary has them."""

import time
from collections.abc import Mapping

from dnssource.model.record import Record
from dnssource.nameserver.server import Nameserver
from dnssource.nameserver.zones import Coverage, Zones
from dnssource.publish.ledger import Ledger

# The serial follows the clock, so it rises across a restart even with no state file, unless changes
# come faster than this for longer than the restart takes.
_TICKS_PER_SECOND = 100
_RESERVE = 60 * _TICKS_PER_SECOND  # saved ahead, against a clock that is set back, so that few changes need a write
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
        server.on_confirmed = self._confirm

    @property
    def unconfirmed(self) -> int:
        return len(self._versions)

    def write(self, names: Mapping[str, Records], coverage: Coverage) -> None:
        changed = {name: records for name, records in names.items() if records != self.serving.get(name, ())}
        if changed or coverage is not self._zones.coverage:
            self._zones.coverage = coverage
            self.advance(changed)

    def advance(self, changed: Mapping[str, Records]) -> None:
        self._serial = max(self._serial + 1, int(time.time() * _TICKS_PER_SECOND))
        if self._serial > self.reserved:
            self.reserved = self._serial + _RESERVE
        self._zones.update(changed, self._serial)
        self._server.changed()
        for name, records in changed.items():
            versions = self._versions.setdefault(name, [(0, self.serving.get(name, ()))])
            versions.append((self._serial, records))
            del versions[1:-_MAX_VERSIONS]
            self.serving[name] = records
            if not records:
                del self.serving[name]
        self._confirm()

    def _confirm(self) -> None:
        confirmed = self._server.confirmed_serial
        served = {}
        for name, versions in self._versions.items():
            while len(versions) > 1 and versions[1][0] <= confirmed:
                del versions[0]
            served[name] = [record for _, records in versions for record in records]
        self._versions = {name: versions for name, versions in self._versions.items() if len(versions) > 1}
        self._ledger.confirm(served)
        if confirmed >= self._serial:
            self._ledger.open()

"""All that reports and routes may know of a running instance. It only reads."""

from dataclasses import dataclass, field

from dnssource.desired.snapshot import Snapshot
from dnssource.drain.drains import Drains
from dnssource.drain.holds import Holds
from dnssource.drain.limits import TtlChoice
from dnssource.drain.reach import Reach
from dnssource.model.errors import Problem
from dnssource.outputs.base import Difference, Output, OutputStatus, Sync, on_their_way
from dnssource.outputs.verifier import Verifier
from dnssource.probes.prober import Prober
from dnssource.report.sharing import SharedTroubles, Sharing
from dnssource.report.troubles import Troubles
from dnssource.runtime.engine import Engine
from dnssource.runtime.noticeboard import Noticeboard
from dnssource.served.history import History
from dnssource.served.targets import Targets
from dnssource.sites.site import Site
from dnssource.state.ledger import Ledger
from dnssource.state.memory import Saver


@dataclass(frozen=True)
class View:
    """The parts of a running instance, and what follows from several of them together."""

    started: float  # by the wall clock
    engine: Engine
    history: History
    output: Output
    sync: Sync
    drains: Drains
    holds: Holds
    prober: Prober
    verifier: Verifier
    saver: Saver
    board: Noticeboard
    ledger: Ledger | None
    site: Site | None
    ttl_choice: TtlChoice
    reach: Reach = field(default_factory=Reach)
    sharing: Sharing | None = None  # given with `site`

    @property
    def snapshot(self) -> Snapshot:
        return self.engine.snapshot

    @property
    def awaits_sync(self) -> bool:
        """Whether an external-dns is expected and has not come since our start. The embedded backend needs none."""
        return self.sync.last is None and (self.snapshot.sent.synced or self.output.status().backend != "embedded")

    @property
    def state_error(self) -> str:
        return self.saver.error or self.sync.state_error

    @property
    def served(self) -> Targets | None:
        """What DNS serves. None on a standby for another backend, which hears of the holder's writes too late."""
        is_standby = self.ledger and not self.ledger.leading and self.output.status().backend != "embedded"
        return None if is_standby else self.history.targets

    def troubles(self, desired: Snapshot) -> Troubles:
        return SharedTroubles(desired, self.sharing) if self.sharing else Troubles(desired)

    def problems(self) -> list[Problem]:
        return sorted(self.snapshot.derived.problems() | self.board.problems())

    def backend(self) -> OutputStatus:
        """The output's status, with the errors and the lag of the servers that are verified."""
        status = self.output.status()
        error = "; ".join(filter(None, (status.error, *self.verifier.errors.values())))
        return status._replace(error=error, pending=self.history.lag.names | status.pending)

    async def differences(self) -> list[Difference]:
        """Where DNS, as last seen, is not what it should be. This takes a look at every record."""
        if not (await self.engine.current()).ready:
            return []
        return [*await self.output.differences(), *on_their_way(self.history)]

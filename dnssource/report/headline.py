"""The page's top line: is DNS right, and what is it waiting for?"""

from collections import Counter
from collections.abc import Iterator, Sequence

from dnssource.desired.peers import awaited
from dnssource.model.errors import counted, some
from dnssource.outputs.base import Difference, Writer
from dnssource.report.departures import Departures
from dnssource.report.sharing import sites
from dnssource.report.view import View
from dnssource.report.views import Status


def headline(view: View, status: Status, steps: Sequence[Difference], leaving: Departures) -> dict[str, object]:
    on_their_way = view.backend().pending
    writers = Counter(step.by for step in steps if step.by is not Writer.NONE or step.key.name not in on_their_way)
    waits = list(_waits(view, status, len(steps), writers))
    empty = list(dict.fromkeys(each.name for each in status.no_address))
    if not status.ready or alerts(status):
        level, answer = "wrong", "DNS may be wrong"
    elif empty:
        level, answer = (
            "wrong",
            f"{empty[0]} has no address" if len(empty) == 1 else f"{len(empty)} names have no address",
        )
    elif status.dry_run:
        level, answer = "waiting", "This is a dry run"
    elif status.probes and (blind := status.probes.ignored_in):
        level, answer = "wrong", f"Most probes fail in {blind[0] if len(blind) == 1 else counted(len(blind), 'name')}"
    elif status.sites and (silent := status.sites.silent()):
        level, answer = (
            "wrong",
            f"Site {silent[0]} is silent" if len(silent) == 1 else f"{len(silent)} sites are silent",
        )
    elif waits:
        level, answer = "waiting", "DNS is catching up"
    elif status.faults:
        level, answer = "waiting", "DNS is up to date, with faults"
    elif leaving.cached:
        level, answer = "waiting", "Caches are catching up"
    else:
        level, answer = "right", "DNS is right"
    faults = (fault for fault in status.faults if fault != answer.lower())
    reached = [f"caches may still lead to {some(sorted(leaving.cached))}"] if leaving.cached else []
    details = [*waits, *faults, *reached, *_remarks(status, writers[Writer.NONE])]
    return {"level": level, "answer": answer, "details": details}


def alerts(status: Status) -> list[str]:
    """Why we cannot know what DNS should hold, or cannot change it."""
    failing = [f"{watch.resource}: {watch.error}" for watch in status.watches if watch.error]
    if status.lease and not status.lease.holder:
        failing.append(f"no replica is known to hold the Lease {status.lease.name}, so nothing is written")
    return [*failing, status.backend_error] if status.backend_error else failing


def _waits(view: View, status: Status, changes: int, writers: Counter[Writer]) -> Iterator[str]:
    if view.awaits_sync:
        yield "waiting for external-dns's first sync"
    if peers := awaited(view.snapshot.peers):
        yield f"waiting to hear from {sites(peers)}"
    if status.dry_run:
        yield f"{counted(changes, 'change')} planned and none written"
        return
    if writers[Writer.PUSH]:
        yield f"{counted(writers[Writer.PUSH], 'change')} waiting for a push"
    if writers[Writer.SYNC]:
        yield f"{counted(writers[Writer.SYNC], 'change')} waiting for external-dns's next sync"
    if status.pending:
        yield f"{counted(status.pending, 'name')} not yet confirmed"


def _remarks(status: Status, unwritten: int) -> Iterator[str]:
    if status.lease and status.lease.holder:
        yield "this replica holds the Lease" if status.lease.held else f"standing by for {status.lease.holder}"
    if status.sites and status.sites.failed_over:
        yield f"{counted(len(status.sites.failed_over), 'name')} failed over"
    if status.holds and status.holds.held:
        yield f"{counted(len(status.holds.held), 'drain')} held"
    if status.probes and status.probes.failing:
        yield f"{counted(status.probes.failing, 'probe')} failing"
    if unwritten and not status.dry_run:
        yield f"{counted(unwritten, 'difference')} that nothing will write"

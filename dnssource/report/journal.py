"""Tells each change once: in the log, as a Kubernetes Event, and among the page's recent changes."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from dnssource.derive.contribution import Slot
from dnssource.derive.select.decision import Decision
from dnssource.desired.snapshot import Snapshot, Update
from dnssource.model.clock import timestamp
from dnssource.model.errors import News, counted, some
from dnssource.model.feed import Feed, Notice
from dnssource.model.objects import Ref
from dnssource.model.pacing import each, gathered, paced
from dnssource.report.node_news import NodeNews
from dnssource.report.recent import Recent
from dnssource.report.sharing import Shifts
from dnssource.report.troubles import Finding, Trouble
from dnssource.report.view import View
from dnssource.runtime.process import run_together

log = logging.getLogger(__name__)

_WRITES_EVERY = 1.0  # seconds between looks at the nodes that DNS has yet to drop
_TOLD_AT_ONCE = 10  # names for each reason, among sites: one that leaves takes all of its names with it


class Journal:
    """Turns each update, and each item on the noticeboard, into news."""

    def __init__(self, view: View) -> None:
        self.recent = Recent()
        self._view, self._clock, self._desired = view, view.engine.clock, view.snapshot
        self._nodes = NodeNews(view)
        self._told: dict[str, dict[tuple[Trouble, Slot], Finding]] = {}  # by name, the troubles that have not ended
        self._awaits_writes = asyncio.Event()

    async def follow(self, update: Update, shifts: Shifts) -> None:
        self._desired = update.snapshot
        warn_of_gaps(update, self._view.engine.feed)
        if update.took_over:  # they may have been found while no replica wrote Events
            self._send(map(News.of, self._view.problems()))
        marks = await paced(self._nodes.of(update), self._clock)
        if not update.first:  # a node that was marked before our start is no news to the cluster
            self._send(marks)
        of_names = [item for news in await gathered(self._of_names(update, shifts), self._clock) for item in news]
        if site := self._view.site:
            of_names = list(_folded([*shifts.news, *of_names], f"site/{site.name}"))
        await self._publish([*map(News.of, update.problems), *of_names], marks)
        if self._nodes.unwritten:
            self._awaits_writes.set()

    async def run(self) -> None:
        await run_together(self._read_board(), self._watch_writes())

    async def _read_board(self) -> None:
        while True:
            await self._publish(await self._view.board.unread())

    async def _watch_writes(self) -> None:
        while True:
            await self._awaits_writes.wait()
            await asyncio.sleep(_WRITES_EVERY)
            await self._publish(await paced(self._nodes.of_writes(self._desired), self._clock))
            if not self._nodes.unwritten:
                self._awaits_writes.clear()

    def _of_names(self, update: Update, shifts: Shifts) -> Iterator[list[News]]:
        """A Service that is new has no address for a while, which is no news. Losing the last one is."""
        desired, troubles = update.snapshot, self._view.troubles(update.snapshot)
        if log.isEnabledFor(logging.DEBUG):
            for change in update.changes:
                if change.new:
                    _log_verdicts(change.new)
                yield []
        # A name without a decision changes none when its Service goes.
        undecided = [name for name in self._told if name not in desired.names.slots]
        decided = (change.slot.name for change in update.changes)
        for name in dict.fromkeys((*decided, *update.claimed, *undecided, *sorted(shifts.names))):
            # A failover is told with the shifts, since it can move on from one site to the next.
            found = [each for each in troubles.at(name) if each.trouble is not Trouble.FAILED_OVER]
            yield self._of_name(desired, name, found) if found or name in self._told else []

    def _of_name(self, desired: Snapshot, name: str, found: list[Finding]) -> list[News]:
        """Each trouble is news as it begins, and as it ends unless its name has gone or was lost to another."""
        before, now = self._told.pop(name, {}), {(each.trouble, each.slot): each for each in found}
        if now:
            self._told[name] = now
        is_empty = any(each.trouble is Trouble.NO_ADDRESS for each in found)
        standing = [] if is_empty else [decision.slot for decision in desired.decisions(name)]
        if not is_empty and self._view.sharing and name in self._view.sharing.roles:
            standing = standing or [Slot(name)]  # only other sites have members for it

        def has_recovered(finding: Finding) -> bool:
            if finding.trouble is Trouble.NOTHING_TO_OFFER:
                return not is_empty and bool(desired.decisions(name))
            # Any record at the name gives it an address, whoever it is from.
            return bool(standing) if finding.trouble is Trouble.NO_ADDRESS else finding.slot in standing

        ended = (each for key, each in before.items() if key not in now and has_recovered(each))
        began = (each for key, each in now.items() if key not in before)
        return [*(each.news(began=False) for each in ended), *(each.news(began=True) for each in began)]

    async def _publish(self, news: Sequence[News], marks: Sequence[News] = ()) -> None:
        async for item in each(news, self._clock):
            level = logging.WARNING if item.warning else logging.INFO
            log.log(level, "%s", item.message, extra={"fields": {"resource": item.resource, "reason": item.reason}})
            self._send([item])
        self.recent.add(timestamp(self._clock.wall()), marks, news)

    def _send(self, news: Iterable[News]) -> None:
        for item in news if not self._view.ledger or self._view.ledger.leading else ():
            ref = Ref.parse(item.resource)
            uid = "" if ref.kind == "site" else self._desired.derived.uid_of(ref)
            if ref.kind == "site" and self._view.ledger:  # a site is no object, and the Lease stands for this release
                ref = Ref.parse(f"lease/{self._view.ledger.election.name}")
            if uid is not None:
                self._view.engine.feed.announce(Notice(ref, uid, item.warning, item.reason, item.message))


def _folded(news: Iterable[News], resource: str) -> Iterator[News]:
    by_reason = defaultdict(list)
    for item in news:
        by_reason[item.reason].append(item)
    for reason, items in by_reason.items():
        yield from items[:_TOLD_AT_ONCE]
        if rest := [item.name for item in items[_TOLD_AT_ONCE:]]:
            text = f"{reason} for {counted(len(rest), 'more name')}: {some(rest)}"
            yield News(resource, reason, text, items[0].warning)


def warn_of_gaps(update: Update, feed: Feed) -> None:
    """`kubectl get all` and `kubectl cluster-info dump` sound whole, and are not."""
    for kind, effect in () if feed.lookup else update.gaps:
        dump = f"kubectl get {kind.lower()}s -A -o yaml"
        log.warning("the manifests hold no %s, so %s; add the output of '%s'", kind, effect, dump)


def _log_verdicts(decision: Decision) -> None:
    membership = decision.membership
    marked = (f"{key}:{decision.verdict(key)}:{causes[0].mark.name}" for key, causes in membership.causes.items())
    fields = {
        "name": decision.slot.name,
        "members": len(membership.roster),
        "marked": _join(marked),
        "floor": decision.floor,
        "fallingBack": decision.falling_back,
        "cap": decision.merged.cap,
        "picked": _join(decision.pick.nodes) if decision.pick else "all",
        "targets": _join(target for record in decision.records for target in record.targets),
    }
    log.debug("decided", extra={"fields": fields})


def _join(items: Iterable[str]) -> str:
    return ",".join(sorted(items))

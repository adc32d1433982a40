"""What a change of a node's marks means for DNS, in words that claim no write that has not been made."""

import logging
from collections import Counter, OrderedDict
from collections.abc import Iterable

from dnssource.derive.node_marks import MarkChange
from dnssource.derive.select.marks import DELETED, Cause, Mark
from dnssource.desired.snapshot import Snapshot, Update
from dnssource.model.errors import News, counted
from dnssource.model.steps import Steps, collect
from dnssource.report.listed import failing_unheeded, left_in_dns, listings, spread, still_served
from dnssource.report.view import View

log = logging.getLogger(__name__)

_DELETED_KEPT = 1000  # an autoscaler deletes nodes for ever, and never uses a name again


class NodeNews:
    """Tells of changed marks, and later of a write for them that fails."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._deleted = OrderedDict.fromkeys(view.snapshot.nodes.deleted.values())  # lately told of as deleted
        self.unwritten: dict[str, bool] = {}  # the nodes that DNS has yet to drop, and whether a failure was told

    def of(self, update: Update) -> Steps[list[News]]:
        """Logs each change too."""
        if not (changes := [*update.marks, *self._returned(update)]):
            return []
        desired, marked = update.snapshot, {change.node for change in changes if change.after}
        affected = yield from _affected(update, {change.node for change in changes})
        served = yield from still_served(desired, marked)
        failing = failing_unheeded(desired) if any(Mark.ProbeFailed.name in _marks(c.before) for c in changes) else ()
        # The embedded backend's answers have changed by now, even in a dry run. Any other has yet to be asked.
        output = self._view.output.status()
        is_written = output.backend == "embedded"
        back_to = "this site's offer" if self._view.site else "DNS"  # another site may serve in its place
        cause = "this is a dry run" if output.dry_run else "the backend is failing" if output.error else ""
        if not is_written and not output.dry_run:
            self.unwritten = {node: False for node in marked if affected[node]} | self.unwritten

        def tell(change: MarkChange) -> News:
            node = change.node
            text = _text(change, served[node], back_to, is_written=is_written, is_failing=node in failing)
            text += f"; names affected: {affected[node]}"
            hindrance = cause if affected[node] and not is_written else ""
            text += f"; {hindrance}, so nothing was written{'' if output.dry_run else ' yet'}" if hindrance else ""
            reason, marks = "Withheld" if change.after else "Restored", ",".join(_marks(change.after))
            details = "; ".join(each.detail for each in change.after) or _no_longer(change, is_failing=node in failing)
            fields = {"node": node, "marks": marks, "cause": details, "names": affected[node]}
            extra = {"stillServed": served[node], "notWritten": hindrance}
            fields |= {key: value for key, value in extra.items() if value}
            log.info("node %s", reason.lower(), extra={"fields": fields})
            is_warning = node in failing and not change.after
            return News(f"node/{node}", reason, text, is_warning, kind=(marks, bool(served[node]), is_warning))

        return (yield from collect(map(tell, changes)))

    def of_writes(self, desired: Snapshot) -> Steps[list[News]]:
        """For the nodes that DNS had yet to drop: that the backend fails, and then that it has dropped them."""
        asked = list(self.unwritten)
        left = yield from left_in_dns(desired, self._view.served, asked)
        error, news = self._view.output.status().error, []
        for node in asked:
            if node not in left:
                if self.unwritten.pop(node) and node in desired.nodes.marks:
                    news.append(News(f"node/{node}", "Written", "is now withheld from DNS", False))
            elif error and not self.unwritten[node]:
                self.unwritten[node] = True
                news.append(
                    News(f"node/{node}", "NotWritten", f"is still in DNS; its change was not written: {error}", True)
                )
        return news

    def _returned(self, update: Update) -> list[MarkChange]:
        """To the catalog, a node that is created again is a new node, with no marks to lose."""
        deleted = self._deleted
        for change in update.marks:
            deleted.pop(change.node, None)
            if change.after == (DELETED,):
                deleted[change.node] = None
        back = sorted(update.snapshot.nodes.objects.keys() & deleted.keys())
        for node in back:
            del deleted[node]
        while len(deleted) > _DELETED_KEPT:
            deleted.popitem(last=False)
        return [MarkChange(node, (DELETED,), ()) for node in back]


def _text(change: MarkChange, served: int, back_to: str, *, is_written: bool, is_failing: bool) -> str:
    if not change.after:
        restored = "restored" if is_written else "to be restored"
        return f"{restored} to {back_to}: {_no_longer(change, is_failing=is_failing)}"
    causes = ", ".join(map(str, change.after))
    if served:
        return f"is {causes}, but still served in {counted(served, 'name')}"
    return f"{'withheld' if is_written else 'to be taken'} from DNS: {causes}"


def _no_longer(change: MarkChange, *, is_failing: bool) -> str:
    """Without the marks' details, which describe a state that has ended."""
    if is_failing:
        return "its probe still fails, but so do too many others"
    return f"no longer {', '.join(_marks(change.before))}"


def _marks(causes: Iterable[Cause]) -> list[str]:
    return list(dict.fromkeys(cause.mark.name for cause in causes))


def _affected(update: Update, nodes: set[str]) -> Steps[Counter[str]]:
    if update.first:
        decisions = update.snapshot.names.involving(nodes)
        rosters = Counter(decision.membership.roster for decision in decisions)
        memberships = yield from spread((roster.members.keys() & nodes, names) for roster, names in rosters.items())
        return memberships - (yield from listings(decisions, nodes))
    altered = [change for change in update.changes if change.altered]
    before = yield from listings((change.old for change in altered if change.old), nodes)
    after = yield from listings((change.new for change in altered if change.new), nodes)
    return (before - after) + (after - before)

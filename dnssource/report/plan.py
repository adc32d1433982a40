"""Where DNS differs from what it should hold, as `plan` and `explain` show it."""

from collections.abc import Iterable, Sequence

from dnssource.model.clock import timestamp
from dnssource.model.errors import LEFT_OVER
from dnssource.model.record import Record
from dnssource.outputs.base import Difference
from dnssource.report.view import View
from dnssource.report.views import DifferenceView, Plan, RecordState


def plan(view: View, steps: Sequence[Difference], *, everything: bool = False) -> Plan:
    """Without `everything`, it leaves out what external-dns chooses never to write."""
    output = view.backend()
    faults = sorted({step.fault for step in steps if step.fault})
    if view.awaits_sync:
        faults.insert(0, "external-dns has not synced yet, so the plan lacks its records")
    if output.error:
        faults.insert(0, output.error)
    shown = [step for step in steps if everything or not step.idle]
    problems = [problem for problem in view.problems() if problem.reason != LEFT_OVER]
    return Plan(output.dry_run, timestamp(view.sync.last), step_views(shown), faults, len(steps) - len(shown), problems)


def step_views(steps: Iterable[Difference]) -> list[DifferenceView]:
    return [
        DifferenceView(*step.key, step.resource, _state(step.old), _state(step.new), step.by, step.note, step.zones)
        for step in sorted(steps, key=lambda step: (step.key, step.by, step.note))
    ]


def _state(record: Record | None) -> RecordState | None:
    if record is None:
        return None
    return RecordState(sorted(record.targets), record.ttl, {p.name: p.value for p in sorted(record.properties)})

"""What can be wrong with a name. The page, `status`, `explain`, the metrics and the Events all read it here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from dnssource.derive.contribution import Slot
from dnssource.derive.select.decision import Decision
from dnssource.derive.select.marks import SPARE, Mark, worst
from dnssource.desired.snapshot import Snapshot
from dnssource.model.errors import News, some
from dnssource.model.record import LEADING_TYPES


class Trouble(Enum):
    """Worst first. Each has its flag on the page, the reasons of its two Events, and the words for its end."""

    NO_ADDRESS = "no address", "NoAddress", "HasAddress", "has an address again"
    PROBES_IGNORED = "most probes fail", "ProbesIgnored", "ProbesHeeded", "heeds its probes again"
    FALLING_BACK = "falling back", "FallingBack", "Recovered", "no longer falls back on marked nodes"
    FAILED_OVER = "failed over", "FailedOver", "FailedBack", "is no longer failed over"
    NOTHING_TO_OFFER = "nothing to offer", "NothingToOffer", "Offered", "has members from this site again"
    ON_SPARES = "on spares", "OnSpares", "OffSpares", "no longer lists its spares"

    def __init__(self, flag: str, begins: str, ends: str, over: str) -> None:
        self.flag, self.begins, self.ends, self.over = flag, begins, ends, over


class Finding(NamedTuple):
    """One trouble of one name."""

    trouble: Trouble
    slot: Slot
    resource: str
    text: str  # a sentence that lacks its subject, the name

    def __str__(self) -> str:
        return f"{self.slot.name} {self.text}"

    def news(self, *, began: bool) -> News:
        name, trouble = self.slot.name, self.trouble
        reason, text = (trouble.begins, self.text) if began else (trouble.ends, trouble.over)
        return News(self.resource, reason, f"{name} {text}", warning=began, name=name)


class Troubles:
    """The findings in one snapshot. A decision that another record overrules has none.

    They are those of a site that is alone. `sharing.py` corrects them for the other sites' offers.
    """

    def __init__(self, desired: Snapshot) -> None:
        self._desired = desired

    def at(self, name: str) -> list[Finding]:
        decisions = self._desired.names.at(name)
        found = [each for decision in decisions for each in self._of(decision)]
        if not any(decision.records for decision in decisions):
            found[:0] = self._no_address(name, decisions)
        return found

    @cached_property
    def all(self) -> list[Finding]:
        return [each for name in sorted(self._suspects()) for each in self.at(name)]

    def names(self, trouble: Trouble) -> list[str]:
        return list(dict.fromkeys(each.slot.name for each in self.all if each.trouble is trouble))

    def subject(self, name: str) -> tuple[Slot, str] | None:
        """The slot and the object to which a finding about the whole name belongs, if any object here asks for it."""
        if decisions := self._desired.decisions(name):
            first = min(decisions, key=lambda each: (each.slot.set_identifier, _resource(each)))
            return first.slot, _resource(first)
        return (Slot(name), min(self.addressless[name])[0]) if name in self.addressless else None

    def _suspects(self) -> Iterable[str]:
        decisions = self._desired.names.decisions.values()
        return {*(each.slot.name for each in decisions if not _is_plain(each)), *self.addressless}

    def _of(self, decision: Decision) -> Iterator[Finding]:
        if _is_plain(decision) or self._desired.overrules(decision):
            return
        where = decision.slot, _resource(decision)
        if decision.ignores_probes:
            text = "fails most of its probes, so no more nodes are withheld for them; can dnssource reach that port?"
            yield Finding(Trouble.PROBES_IGNORED, *where, text)
        if decision.falling_back:
            marks = ", ".join(sorted({mark.name for marks in decision.tolerated for mark in Mark if marks & mark}))
            text = f"is falling back on marked nodes ({marks}) to keep min-targets {decision.floor}"
            yield Finding(Trouble.FALLING_BACK, *where, text)
        if decision.on_spares:
            text = f"lists its spares, since its selected nodes cannot keep min-targets {decision.floor}"
            yield Finding(Trouble.ON_SPARES, *where, text)

    def _no_address(self, name: str, decisions: list[Decision]) -> Iterator[Finding]:
        """For a name at which we decide no record. external-dns may still have one there that follows no node."""
        desired = self._desired
        if any(record.type in LEADING_TYPES for record in desired.withheld(desired.claims_at(name))):
            return
        if emptied := [decision for decision in decisions if not desired.overrules(decision)]:
            yield from (Finding(Trouble.NO_ADDRESS, d.slot, _resource(d), why_empty(d)) for d in emptied)
        elif name in self.addressless:
            resource, why = min(self.addressless[name])
            yield Finding(Trouble.NO_ADDRESS, Slot(name), resource, f"has no address: {why}")

    @cached_property
    def addressless(self) -> dict[str, list[tuple[str, str]]]:
        """The names for which a Service has no target, each with those Services and their reasons."""
        found = defaultdict(list)
        for ref, derivation in self._desired.derived.derivations.items():
            if ref.kind != "node":  # a node that is joining has no address yet, and no client either
                for name, why in derivation.addressless:
                    found[name].append((str(ref), why))
        return found


def _is_plain(decision: Decision) -> bool:
    """A quick way past the thousands of names that can have no finding."""
    return bool(decision.records) and not decision.tolerated and not decision.ignores_probes


def _resource(decision: Decision) -> str:
    return decision.merged.contributions[0].terms.resource


def why_empty(decision: Decision) -> str:
    marks = sorted({mark.name for total, _ in decision.membership.groups if (mark := worst(total))})
    if not marks:
        return f"has no address: no target from {decision.merged.contributions[0].origin}"
    return f"has no address: every member is withheld ({some(marks)}), and min-targets is {decision.floor}"


def has_lost_a_node(decision: Decision) -> bool:
    """No fault, but a measure of an incident's reach.

    A spare, an excluded node and one that merely runs none of the pods were not serving, so they are no loss.
    """
    return any(
        marks not in decision.tolerated and marks != Mark.NoEndpoint and not marks & (SPARE | Mark.Excluded)
        for marks, _ in decision.membership.groups
    )

"""The page's search."""

import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache

from dnssource.derive.select.marks import Cause
from dnssource.derive.select.members import Membership
from dnssource.desired.snapshot import Snapshot
from dnssource.model.names import fold, to_unicode
from dnssource.report.explain import as_address
from dnssource.report.flags import NodeState, Row

_LEAST = 4  # characters of a flag. Fewer are more likely the start of a name


class Search:
    """Any part of a name, set identifier, resource, node, zone, mark or address matches, and the start of a flag.

    `node/NAME` and an address are exact. `nodes` has deleted ones too, since a name may still list them.
    """

    def __init__(self, desired: Snapshot, states: Mapping[str, NodeState], text: str) -> None:
        self._desired, self._states = desired, states
        self._text = unicodedata.normalize("NFC", text.strip().lower())
        self._name = fold(self._text)
        self._address = as_address(self._text)
        marked = desired.nodes.marked
        known = desired.nodes.infos.keys() | marked.keys()
        if self._text.startswith("node/") and (node := self._text.removeprefix("node/")) in known:
            self.nodes, self._one_node = {node}, True
        else:
            self.nodes, self._one_node = {node for node in known if self._finds_node(node, marked.get(node, ()))}, False

    def names(self, rows: list[Row]) -> list[Row]:
        if not self._text:
            return rows
        finds_member = cache(self._finds_member)  # thousands of names can share their members
        return [
            row for row in rows if self._finds_name(row) or (row.decision and finds_member(row.decision.membership))
        ]

    def _finds_node(self, node: str, causes: Iterable[Cause]) -> bool:
        info = self._desired.nodes.infos.get(node)
        if self._address:
            return self._address in info.addresses if info else self._desired.nodes.deleted.get(self._address) == node
        if (
            self._text.removeprefix("node/") in node
            or self._finds_mark(causes)
            or self._finds_flag(self._states.get(node, ""))
        ):
            return True
        return bool(info and (self._text in info.zone.lower() or self._finds_address(info.addresses)))

    def _finds_name(self, row: Row) -> bool:
        if self._one_node or self._address:
            return False
        name, merged = row.slot.name, row.decision and row.decision.merged
        resources = [each.terms.resource for each in merged.contributions] if merged else [row.resource]
        return (
            self._name in name
            or (not self._text.isascii() and self._text.removesuffix(".") in to_unicode(name))
            or any(self._text in text.lower() for text in (row.slot.set_identifier, *resources))
            or any(map(self._finds_flag, row.flags))
            or any(self._name in target for record in (merged.fixed if merged else ()) for target in record.targets)
        )

    def _finds_member(self, membership: Membership) -> bool:
        roster = membership.roster
        if any(map(self._finds_address, roster.addresses.values())):
            return True
        has_node = not roster.members.keys().isdisjoint(self.nodes)
        # A Local policy's marks are a name's own, and not the node's.
        return has_node or any(map(self._finds_mark, membership.causes.values()))

    def _finds_address(self, addresses: tuple[str, ...]) -> bool:
        return self._address in addresses if self._address else self._text in "\n".join(addresses)

    def _finds_flag(self, flag: str) -> bool:
        return len(self._text) >= _LEAST and flag.lower().startswith(self._text)

    def _finds_mark(self, causes: Iterable[Cause]) -> bool:
        return any(self._text in cause.mark.name.lower() for cause in causes)

"""The one answer to "what should this name hold?", as of one moment."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from dnssource.derive.decisions import Redecided
from dnssource.derive.derived import Derived
from dnssource.derive.gaps import Gap
from dnssource.derive.node_marks import MarkChange
from dnssource.derive.select.decision import Decision
from dnssource.desired.guesses import Guesses
from dnssource.desired.peers import Peers
from dnssource.desired.rrsets import ClaimKey, addresses_of, clash, hosts_of, slot_of, spelled
from dnssource.model.errors import Problem
from dnssource.model.names import fold
from dnssource.model.objects import Ref
from dnssource.model.probe import Orders
from dnssource.model.record import LEADING_TYPES, Key, Record

_DERIVED_TYPES = ("A", "AAAA", "CNAME", "SRV")


class Sent(NamedTuple):
    """What has come from external-dns, with all of its targets."""

    claims: Mapping[ClaimKey, Record]  # what it wanted in its latest sync, for resources of its own
    claims_at: Mapping[str, tuple[Record, ...]]
    synced: bool  # the claims are known. Before the first sync, any record may have one
    guesses: Guesses
    stored: Mapping[Key, Record]  # what it wrote to the embedded backend
    stored_at: Mapping[str, tuple[Record, ...]]


class Snapshot:
    """Derived records and external-dns's claims, under the marks of its moment. It never changes."""

    def __init__(self, derived: Derived, sent: Sent, peers: Peers, *, ready: bool) -> None:
        self.ready = ready  # the cluster has been read. Until then there are no names
        self.derived, self.sent, self.peers = derived, sent, peers
        self.rules, self.nodes, self.names = derived.rules, derived.nodes, derived.names

    def record(self, key: Key, resource: str = "") -> Record | None:
        """The derived record, else a claim that follows nodes, preferably `resource`'s. It may have no targets."""
        for record in self.derived_at(key.name):
            if record.key == key and not self.rival(record):
                return record
        claims = filter(self.follows_nodes, self.claims_on(key))
        claim = min(claims, key=lambda claim: (claim.resource != resource, claim.targets), default=None)
        return claim and self._withhold(claim)

    def at(self, name: str) -> list[Record]:
        """The derived records that no claim wins over, and the claims with all of their targets."""
        return [record for record in self.derived_at(name) if not self.rival(record)] + self.claims_at(name)

    def decisions(self, name: str) -> list[Decision]:
        """Those that are in effect."""
        return [decision for decision in self.names.at(name) if not self.overrules(decision)]

    def members(self, key: Key) -> set[str]:
        """Every target that the record could list, were no node marked or passed over, and the name not capped."""
        decisions = (d for d in self.decisions(key.name) if d.slot.set_identifier == key.set_identifier)
        return {target for d in decisions for target in d.membership.roster.possible(key.type)}

    def follows_nodes(self, sent: Record) -> bool:
        """Whether we choose among the targets of a record of external-dns's."""
        if not hosts_of(sent):
            return bool(addresses_of(sent))
        decision = self.names.decisions.get(slot_of(sent))
        return bool(decision and decision.membership.roster.is_cname)

    def withheld(self, records: Iterable[Record]) -> list[Record]:
        """external-dns's records with the targets that we choose. One that has no target left is dropped."""
        pairs = ((record, self._withhold(record)) for record in records)
        return [left for record, left in pairs if left.targets or not record.targets]

    def wants(self, key: Key) -> bool:
        return bool(self.claims_on(key) or self.record(key))

    def wants_name(self, name: str) -> bool:
        """Whether any object asks for the name, even if it has no record to give it now."""
        return name in self.sent.claims_at or name in self._asked_names

    def lists_nodes(self, record: Record) -> bool:
        """Whether this is a name that nodes share."""
        if decisions := self.decisions(record.key.name):
            return any(decision.membership.roster.members and not decision.merged.own for decision in decisions)
        return any(map(self.nodes.have, spelled(record)))

    def emptied(self) -> Iterator[Record]:
        """With their TTLs, the records of the names that have nodes and list none of them now."""
        for decision in self.names.decisions.values():
            if decision.lists_no_member and decision.slot.sender is None:
                yield from (decision.merged.address_record(kind, ()) for kind in decision.membership.roster.addresses)
            elif decision.lists_no_member:
                stored = (r for r in self.sent.stored_at.get(decision.slot.name, ()) if r.type in LEADING_TYPES)
                yield from (replace(record, ttl=record.ttl or self.rules.addressing.default_ttl) for record in stored)

    # Who gets a name that both external-dns and dnssource want

    def derived_at(self, name: str) -> tuple[Record, ...]:
        return sum((decision.records for decision in self.names.at(name) if decision.slot.sender is None), ())

    def claims(self) -> list[Record]:
        """Here and below, only those that are in effect."""
        return [claim for claim in self.sent.claims.values() if not self.gives_way(claim)]

    def claims_at(self, name: str) -> list[Record]:
        return [claim for claim in self.sent.claims_at.get(name, ()) if not self.gives_way(claim)]

    def claims_on(self, key: Key) -> list[Record]:
        return [claim for claim in self.claims_at(key.name) if claim.key == key]

    def gives_way(self, record: Record) -> bool:
        """Whether this is only external-dns's version of something that we derive."""
        return record.type in _DERIVED_TYPES and self._derives(fold(record.name), record.resource)

    def rival(self, derived: Record) -> Record | None:
        """The claim that wins over a derived record."""
        if derived.name not in self.sent.claims_at:
            return None
        return next((claim for claim in self.claims_at(derived.name) if clash(claim, derived)), None)

    def unopposed(self) -> tuple[list[Record], list[Problem]]:
        """The derived records that no claim wins over, and the conflicts of the rest."""
        records, conflicts = [], []
        for record in self.derived.records():
            if rival := self.rival(record):
                winner = f"{rival.type} record of {rival.resource or 'external-dns'}"
                conflicts.append(Problem(record.resource, "Conflict", f"{record.key} gives way to the {winner}"))
            else:
                records.append(record)
        return records, conflicts

    def overrules(self, decision: Decision) -> bool:
        """Whether a decision has no effect on DNS, because the other side has the name."""
        if decision.slot.sender is not None:
            return self._derives(decision.slot.name, decision.slot.sender)
        return bool(decision.records) and all(map(self.rival, decision.records))

    def winner(self, decision: Decision) -> str:
        """Who has the name in place of a decision, if anyone."""
        if not self.overrules(decision):
            return ""
        if decision.slot.sender is not None:
            return "dnssource"
        rival = self.rival(decision.records[0])
        return (rival and rival.resource) or "external-dns"

    def _derives(self, name: str, resource: str) -> bool:
        decisions = (decision for decision in self.names.at(name) if decision.slot.sender is None)
        if any(resource in ("", each.terms.resource) for d in decisions for each in d.merged.contributions):
            return True
        # A name that we left without a record, for a node selector that selects nothing, say, is to stay so.
        derivation = self.derived.derivations.get(Ref.parse(resource))
        return bool(derivation and name in derivation.names and self.rules.naming.domains.matches(name))

    def _withhold(self, record: Record) -> Record:
        decision = self.names.decisions.get(slot_of(record))
        if not decision or not self.follows_nodes(record):
            return record
        sent = spelled(record)
        published = {
            target for decided in decision.records if decided.type == record.type for target in decided.targets
        }
        targets = tuple(text for text, target in zip(record.targets, sent, strict=True) if target in published)
        # `access` gives addresses that were not sent.
        turned = sorted(published.difference(sent)) if decision.membership.roster.candidates else ()
        return replace(record, targets=(*targets, *turned))

    @cached_property
    def _asked_names(self) -> Set[str]:
        return {name for derivation in self.derived.derivations.values() for name in derivation.names}


class Update(NamedTuple):
    """A new snapshot, and how it differs from the one before."""

    before: Snapshot
    snapshot: Snapshot
    changes: Sequence[Redecided]
    marks: Sequence[MarkChange]
    problems: Sequence[Problem]  # only those that are new
    probes: Orders
    claimed: Set[str]  # the names whose claims changed
    stored: Set[str]  # the names whose stored records changed
    offered: Set[str]  # the names that another site offers differently
    gaps: Sequence[Gap]  # only in the first
    took_over: bool = False  # this replica has just become the Lease's holder

    @property
    def first(self) -> bool:
        """Whether it holds the whole cluster, as found at the start."""
        return not self.before.ready

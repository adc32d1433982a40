"""Joins the catalog with what external-dns and other sites have sent, and makes a snapshot at each settling."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from typing import TypeVar

from dnssource.derive.catalog import Catalog
from dnssource.derive.contribution import Slot
from dnssource.desired.guesses import Guesses
from dnssource.desired.peers import Contact, PeerOffer, Peers, amended, awaited, counted_shares, differences
from dnssource.desired.rrsets import ClaimKey, addresses_of, by_name, hosts_of, slot_of
from dnssource.desired.snapshot import Sent, Snapshot, Update
from dnssource.model.record import Key, Record
from dnssource.model.sites import OfferedName
from dnssource.model.steps import Steps

_K = TypeVar("_K")


class Desired:
    """Nodes are withheld from the claims or, where we answer DNS ourselves, from the `stored` records."""

    def __init__(
        self,
        catalog: Catalog,
        claims: Mapping[ClaimKey, Record],
        stored: Mapping[Key, Record] | None,
        peers: Iterable[str] = (),
        *,
        synced: bool,
    ) -> None:
        self._catalog = catalog
        self._follows_stored = stored is not None
        self._followed: dict[Slot, tuple[str, ...]] = {}
        self._sent = Sent(claims, {}, synced, Guesses(), stored or {}, {})
        self._indexed = self._sent._replace(claims={}, stored={})  # what the catalog has been told of
        self._peers: Peers = dict.fromkeys(peers, PeerOffer())
        self._indexed_peers: Peers = self._peers
        self._snapshot = self.empty = Snapshot(catalog.snapshot(), self._indexed, self._peers, ready=False)

    def claim(self, records: Iterable[Record], guesses: Guesses | None) -> None:
        """Replaces the claims. A sync gives its `guesses` too."""
        self._sent = self._sent._replace(claims={(record.key, record.resource): record for record in records})
        if guesses is not None:
            self._sent = self._sent._replace(guesses=guesses, synced=True)

    def store(self, records: Mapping[Key, Record]) -> None:
        self._sent = self._sent._replace(stored=records)

    def hear(self, site: str, changes: Mapping[str, OfferedName | None]) -> None:
        self._peers = {**self._peers, site: amended(self._peers[site], changes)}

    def set_contact(self, site: str, contact: Contact) -> None:
        self._peers = {**self._peers, site: self._peers[site]._replace(contact=contact)}

    def settling(self, now: float) -> Steps[Update | None]:
        """None until the cluster has been read."""
        sent, known = self._sent, self._indexed
        self._catalog.expire(now, synced=sent.guesses is not known.guesses)
        claimed = yield from _changed_names(known.claims, sent.claims)
        stored = yield from _changed_names(known.stored, sent.stored)
        self._sent = self._indexed = sent._replace(
            claims_at=by_name(sent.claims.values()) if claimed else known.claims_at,
            stored_at=by_name(sent.stored.values()) if stored else known.stored_at,
        )
        if stored if self._follows_stored else claimed:
            yield from self._follow((sent.stored if self._follows_stored else sent.claims).values())
        offered = yield from self._follow_peers()
        settled = yield from self._catalog.settling(now)
        if not self._catalog.complete:
            return None
        before, self._snapshot = self._snapshot, Snapshot(self._catalog.snapshot(), self._sent, self._peers, ready=True)
        changes, marks, problems, probes, gaps = settled
        return Update(before, self._snapshot, changes, marks, problems, probes, claimed, stored, offered, gaps)

    def _follow_peers(self) -> Steps[Set[str]]:
        offered, recounted = yield from differences(self._indexed_peers, self._peers)
        self._indexed_peers = self._peers
        yield from self._catalog.names.await_sites(bool(awaited(self._peers)))
        for name in recounted:
            self._catalog.names.set_elsewhere(name, list(counted_shares(self._peers, name)))
            yield
        return offered

    def _follow(self, records: Iterable[Record]) -> Steps[None]:
        slots: dict[Slot, tuple[str, ...]] = defaultdict(tuple)
        for record in records:
            if record.name and (targets := addresses_of(record) or hosts_of(record)):
                slots[slot_of(record)] += targets
            yield
        for slot in self._followed.keys() | slots.keys():
            if self._followed.get(slot) != slots.get(slot):
                self._catalog.set_sent(slot, slots.get(slot, ()))
        self._followed = dict(slots)


def _changed_names(old: Mapping[_K, Record], new: Mapping[_K, Record]) -> Steps[set[str]]:
    if old is new:
        return set()
    names = {old[key].key.name for key in old.keys() - new.keys()}
    for key, record in new.items():
        if old.get(key) != record:
            names.add(record.key.name)
        yield
    return names

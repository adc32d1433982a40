"""The data that the server answers from, and the answers that it has rendered from them."""

import enum
import struct
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from dns.rdatatype import AAAA, CNAME, NS, SOA, A

from dnssource.dns.server.rotation import Rotation
from dnssource.dns.wire import rdata
from dnssource.dns.wire.message import RRset, encode_question
from dnssource.model.names import fold
from dnssource.model.record import ADDRESS_TYPES, Record

_MAX_PASSING = 4 * 2**20  # bytes: some 10,000 negative answers
_ENTRY_COST = 250  # bytes that Python adds to each
SERIAL_SPACE = 2**32
NEGATIVE_TTL = 10  # a name that was asked for just before it appeared is soon found

_DEFAULT_NAMESERVER = "ns.invalid"  # in no zone, so that secondaries miss no address, and nobody's host (RFC 6761)
_MAILBOX = rdata.encode_name("nobody.invalid")
_NS_TTL = 300
# NOTIFY carries the changes. Refresh and retry only make up for a lost one; old answers beat none for a week.
_REFRESH, _RETRY, _EXPIRE = 60, 10, 7 * 86400
# Targets kept encoded: enough for the wildcards and aliases that many answers share, and quick to free in a cordon.
_MAX_MERGED = 10_000
_MANY_NAMES = 2000  # in one change. Finding their answers in the cache would hold up every query for too long
_NAME_COST = 10  # a name takes about as much memory as this many targets


class Rendered(NamedTuple):
    """A reply as bytes, without the parts that depend on the query: its ID, its question and its OPT record."""

    flags: int  # with the rcode
    answers: int
    authorities: int
    additionals: int
    body: bytes
    rotation: Rotation | None = None


class AnswerCache:
    """Keeps replies by the question in lower case. There are two tables, by what can make a reply stale.

    A `lasting` one has only a name's own records. It stays until that name changes, so the zones bound their number.
    All others (aliases, wildcards, whatever has a SOA) are `passing`: any change drops them, as does a flood of them.
    """

    def __init__(self) -> None:
        self.lasting: dict[bytes, Rendered] = {}
        self.passing: dict[bytes, Rendered] = {}
        self._passing_size = 0

    def add_passing(self, question: bytes, answer: Rendered) -> None:
        if self._passing_size > _MAX_PASSING:
            self.invalidate(())
        self._passing_size += _ENTRY_COST + len(question) + len(answer.body)
        self.passing[question] = answer

    def invalidate(self, questions: Iterable[bytes]) -> None:
        for question in questions:
            self.lasting.pop(question, None)
        self.passing.clear()
        self._passing_size = 0

    def clear(self) -> None:
        self.lasting.clear()
        self.invalidate(())


class Coverage(enum.Enum):
    """Whether the zones hold all of their records yet. A missing name gets NXDOMAIN only once they do."""

    NONE = enum.auto()
    PARTIAL = enum.auto()  # names that have records are right, but others may be missing
    COMPLETE = enum.auto()


class Shared(Protocol):
    """Holds the records of zones that several sites serve."""

    def live(self) -> Sequence[str]:
        """The other sites whose records may be served at this moment."""

    def records(self, name: str, live: Sequence[str]) -> Sequence[Record]: ...

    def reply(self, fetch: bytes) -> Iterator[bytes] | None:
        """The pieces of the reply to another site's fetch. None refuses it."""


def lineage(name: str) -> Iterator[str]:
    """The name, its parent, and so on, short of the root."""
    while name:
        yield name
        name = name.partition(".")[2]


def closest(name: str, among: Container[str]) -> str | None:
    """The name or its nearest ancestor among those."""
    while name and name not in among:
        name = name.partition(".")[2]
    return name or None


def _origins(domains: Sequence[str]) -> frozenset[str]:
    """Each entry of a domain filter is a zone. A wildcard entry needs one only if no other holds it."""
    plain = {domain.removeprefix(".") for domain in domains if not domain.startswith("*.")}
    return frozenset(
        plain | {domain.removeprefix("*.") for domain in domains if not closest(domain.lstrip("."), plain)}
    )


class Zones:
    """Records by name. Nothing is encoded until it is asked for. With no origins, any name may have records.

    Where the zones are `shared`, `records` only outlines which types each name has in any site, even a silent one.
    """

    def __init__(
        self, origins: Sequence[str], nameservers: Sequence[str], default_ttl: int, shared: Shared | None = None
    ) -> None:
        self.shared = shared
        self._live: Sequence[str] = ()  # the other sites whose records are in the answers that we keep
        self.origins = _origins([fold(origin) for origin in origins])
        self.serial = 0
        self.cache = AnswerCache()
        self.records: dict[str, tuple[Record, ...]] = {}
        self.cuts: set[str] = set()  # names with NS or DNAME records, which hide what lies below them
        self._nameservers = rdata.encode("NS", nameservers or [_DEFAULT_NAMESERVER])
        self._default_ttl = default_ttl
        self._coverage = Coverage.NONE
        self._descendants: dict[str, int] = {}
        self._merged: dict[str, dict[int, RRset]] = {}
        self._merged_size = 0
        for origin in self.origins:
            self._count(origin, 1)

    @property
    def coverage(self) -> Coverage:
        return self._coverage

    @coverage.setter
    def coverage(self, coverage: Coverage) -> None:
        if coverage is not self._coverage:
            self._coverage = coverage
            self.forget_answers()

    def follow_live_sites(self, shared: Shared) -> None:
        """To be called before each answer, so that none has an offer that has expired."""
        if (live := shared.live()) != self._live:
            self._live = live
            self.forget_answers()

    def is_missing(self, name: str, type: int) -> bool:
        """For a type that the name does not serve: whether it should, so that another site may know better."""
        if not self.shared or name not in self.records:
            return False
        known = {rdata.TYPE_CODES[record.type] for record in self.records[name]}
        served = self.rrsets(name).keys()
        wanted = {A, AAAA} if type in (A, AAAA) else {type}  # a name need not have both families
        return not served or (served.isdisjoint(wanted) and not known.isdisjoint({*wanted, CNAME}))

    def refusal(self, record: Record) -> str:
        """Why the record cannot be served, or nothing."""
        if defect := rdata.defect(record):
            return defect
        name = fold(record.name)
        if self.origins and not closest(name, self.origins):
            return "it lies outside the zones"
        if name in self.origins and record.type == "NS":
            return "a zone's own NS records are set by --nameserver"
        if name in self.origins and record.type in rdata.SINGLETONS:
            return f"a zone's apex cannot be a {record.type}"
        return ""

    def update(self, names: Mapping[str, Sequence[Record]], serial: int) -> None:
        """Replaces all records of each folded name. They must have passed `refusal`."""
        self.serial = serial
        stale: list[bytes] = []
        if len(names) > _MANY_NAMES:
            self.cache.clear()
        for name, records in names.items():
            old = self.records.pop(name, ())
            if records:
                self.records[name] = tuple(records)
            if bool(records) != bool(old):
                self._count(name, 1 if records else -1)
            self._merged.pop(name, None)
            if self.cache.lasting:
                stale += (encode_question(name, rdata.TYPE_CODES[record.type]) for record in old)
            if any(record.type in ("NS", "DNAME") for record in records):
                self.cuts.add(name)
                self.cache.clear()
            else:
                self.cuts.discard(name)
        self.cache.invalidate(stale)

    def exists(self, name: str) -> bool:
        """Whether the name or one below it has records."""
        return name in self.records or name in self._descendants or name in self.origins

    def rrsets(self, name: str) -> Mapping[int, RRset]:
        """What the name serves, by type."""
        rrsets = self._merged.get(name)
        if rrsets is None:
            records = self.shared.records(name, self._live) if self.shared else self.records.get(name, ())
            rrsets = self.merge(name, records)
            if self._merged_size > _MAX_MERGED:
                self._merged.clear()
                self._merged_size = 0
            self._merged_size += _NAME_COST + sum(len(rrset.rdatas) for rrset in rrsets.values())
            self._merged[name] = rrsets
        return {SOA: self.soa(name), NS: self.ns(name), **rrsets} if name in self.origins else rrsets

    def merge(self, name: str, records: Sequence[Record]) -> dict[int, RRset]:
        """One set per type, less those that DNS forbids beside the others."""
        by_type: dict[str, list[Record]] = {}
        for record in records:
            by_type.setdefault(record.type, []).append(record)
        if not by_type.keys().isdisjoint(ADDRESS_TYPES):
            by_type.pop("CNAME", None)
        if "CNAME" in by_type:
            by_type = {"CNAME": by_type["CNAME"]}
        if "NS" in by_type:
            by_type.pop("DNAME", None)
        rrsets = {}
        for type, group in by_type.items():
            code = rdata.TYPE_CODES[type]
            ttl = min(record.ttl or self._default_ttl for record in group)
            rrsets[code] = RRset(name, code, ttl, rdata.encode(type, [t for record in group for t in record.targets]))
        return rrsets

    def soa(self, origin: str) -> RRset:
        numbers = struct.pack("!5I", self.serial % SERIAL_SPACE, _REFRESH, _RETRY, _EXPIRE, NEGATIVE_TTL)
        return RRset(origin, SOA, NEGATIVE_TTL, [self._nameservers[0] + _MAILBOX + numbers])

    def ns(self, origin: str) -> RRset:
        return RRset(origin, NS, _NS_TTL, self._nameservers)

    def forget_answers(self) -> None:
        self.cache.clear()
        self._merged.clear()
        self._merged_size = 0

    def _count(self, name: str, step: int) -> None:
        for ancestor in lineage(name.partition(".")[2]):
            if count := self._descendants.pop(ancestor, 0) + step:
                self._descendants[ancestor] = count

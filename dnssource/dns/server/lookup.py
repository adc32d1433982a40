"""Decides the answer to a question (RFC 1034 section 4.3.2, RFC 4592's wildcards, RFC 6672's DNAME) or a transfer."""

from collections.abc import Iterator
from typing import NamedTuple

from dns.rcode import NOERROR, NOTIMP, NXDOMAIN, REFUSED, SERVFAIL, YXDOMAIN
from dns.rdatatype import AAAA, ANY, CNAME, DNAME, DS, NS, OPT, SOA, A

from dnssource.dns.server.zones import Coverage, Zones, closest, lineage
from dnssource.dns.wire import rdata
from dnssource.dns.wire.message import POINTER_REACH, RecordWriter, RRset

_MAX_CHAIN = 12  # aliases in one answer. Resolvers give up at about this many.
_META_TYPES = range(128, ANY)  # requests for something other than records, such as TKEY


class Answer(NamedTuple):
    """The rcode and the sections of a reply, not yet encoded."""

    rcode: int
    answer: tuple[RRset, ...] = ()
    authority: tuple[RRset, ...] = ()
    additional: tuple[RRset, ...] = ()
    own: bool = False  # it is the name's stored records of the type asked for, and nothing else

    @property
    def authoritative(self) -> bool:
        return bool(self.answer) or any(rrset.type == SOA for rrset in self.authority)


def lookup(zones: Zones, name: str, type: int) -> Answer:
    if type in _META_TYPES or type == OPT:
        return Answer(NOTIMP)
    chain: tuple[RRset, ...] = ()
    for _ in range(_MAX_CHAIN):
        step = _step(zones, name, type)
        last = not step.answer or step.answer[-1].type != CNAME or type in (CNAME, ANY)
        if last and not chain:
            return step
        if step.rcode in (REFUSED, SERVFAIL):
            break  # the resolver follows the alias from here
        chain += tuple(rrset for rrset in step.answer if rrset not in chain)
        if last:
            return Answer(step.rcode, chain, step.authority, step.additional)
        name = rdata.decode_name(step.answer[-1].rdatas[0])
    return Answer(NOERROR, chain)


def _step(zones: Zones, name: str, type: int) -> Answer:
    """The answer for one name, with an alias not yet followed."""
    origin = closest(name, zones.origins)
    if zones.origins and not origin:
        return Answer(REFUSED)
    if zones.coverage is Coverage.NONE:
        return Answer(SERVFAIL)
    if zones.cuts and (diverted := _divert(zones, name, type, origin or "")):
        return diverted
    if name in zones.records or (name == origin and type in (SOA, NS)):
        return _select(zones, name, type, name, origin or name)
    if zones.coverage is Coverage.PARTIAL:
        # Not even a wildcard may answer: the name's own records may be among the missing.
        return Answer(SERVFAIL if origin else REFUSED)
    encloser = next(filter(zones.exists, lineage(name)), None)
    source = name if encloser == name else f"*.{encloser}"
    if origin is None:
        known = encloser is not None and source in zones.records
        return _select(zones, name, type, source, name) if known else Answer(REFUSED)
    if not zones.exists(source):
        return Answer(NXDOMAIN, authority=(zones.soa(origin),))
    return _select(zones, name, type, source, origin)


def _select(zones: Zones, name: str, type: int, source: str, origin: str) -> Answer:
    """`source` is the name itself, or the wildcard that stands for it."""
    rrsets = zones.rrsets(source)
    # One set is enough for ANY (RFC 8482), and all of them would serve amplification attacks.
    rrset = rrsets.get(min(rrsets, default=ANY) if type == ANY else type) or rrsets.get(CNAME)
    if rrset is None:
        return Answer(SERVFAIL) if zones.is_missing(source, type) else Answer(NOERROR, authority=(zones.soa(origin),))
    if rrset.name != name:
        return Answer(NOERROR, (rrset._replace(name=name),))
    return Answer(NOERROR, (rrset,), own=rrset.type == type and type not in (SOA, NS))


def _divert(zones: Zones, name: str, type: int, origin: str) -> Answer | None:
    """The referral or the DNAME that lies on the way from the origin down to the name."""
    for cut in reversed([cut for cut in lineage(name) if cut in zones.cuts and len(cut) > len(origin)]):
        rrsets = zones.rrsets(cut)
        if not rrsets:  # only a silent site has it
            return Answer(SERVFAIL)
        if NS in rrsets and (cut, type) != (name, DS):  # DS belongs to the parent's side
            hosts = [zones.rrsets(rdata.decode_name(host)) for host in rrsets[NS].rdatas]
            glue = tuple(host[family] for host in hosts for family in (A, AAAA) if family in host)
            return Answer(NOERROR, authority=(rrsets[NS],), additional=glue)
        if DNAME in rrsets and cut != name:
            dname = rrsets[DNAME]
            target = rdata.encode_name(name.removesuffix(cut))[:-1] + dname.rdatas[0]
            if len(target) > rdata.MAX_NAME:
                return Answer(YXDOMAIN, (dname,))
            return Answer(NOERROR, (dname, RRset(name, CNAME, dname.ttl, [target])))
    return None


def transfer(zones: Zones, origin: str) -> Iterator[tuple[int, bytes]]:
    """Each message of a transfer (RFC 5936), with its number of records. Changes made meanwhile do not show."""
    count, body = 0, RecordWriter(origin)
    for rrset in _whole_zone(zones, origin):
        while True:
            if body.end >= POINTER_REACH:  # also keeps the work between two turns of the event loop short
                yield count, bytes(body.wire)
                count, body = 0, RecordWriter(origin)
            added = body.add(rrset)
            count += added
            if added == len(rrset.rdatas):
                break
            rrset = rrset._replace(rdatas=rrset.rdatas[added:])
    yield count, bytes(body.wire)


def _whole_zone(zones: Zones, origin: str) -> Iterator[RRset]:
    soa, records = zones.soa(origin), zones.records.copy()
    dnames = {cut for cut in zones.cuts if closest(cut, zones.origins) == origin and DNAME in zones.rrsets(cut)}

    def hidden(name: str) -> bool:
        # Knot rejects a zone that has anything below a DNAME.
        return bool(dnames and closest(name.partition(".")[2], dnames))

    yield soa
    yield zones.ns(origin)
    for child in sorted(zones.origins):
        if closest(child.partition(".")[2], zones.origins) == origin and not hidden(child):
            yield zones.ns(child)
    for name, held in records.items():
        if closest(name, zones.origins) == origin and not hidden(name):
            yield from zones.merge(name, held).values()
    yield soa

"""Turns a query's bytes into its reply's."""

import re
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import dns.exception
import dns.flags
import dns.message
import dns.opcode
import dns.rcode
import dns.tsig
from dns.rcode import BADVERS, FORMERR, NOTAUTH, NOTIMP, REFUSED
from dns.rdatatype import AXFR, IXFR, OPT, SOA
from dns.rdtypes.ANY.SOA import SOA as SOARecord

from dnssource.dns.server.lookup import lookup, transfer
from dnssource.dns.server.rotation import Rotation
from dnssource.dns.server.zones import SERIAL_SPACE, Coverage, Rendered, Zones
from dnssource.dns.wire.message import (
    FETCH_NAME,
    FETCH_TYPE,
    HEADER,
    IN,
    MAX_MESSAGE,
    OPCODE,
    RecordWriter,
    RRset,
    encode_question,
)
from dnssource.dns.wire.rdata import decode_name
from dnssource.dns.wire.tsig import check_query, signature_size

MAX_UDP = 1232  # fits the smallest IPv6 packet, so it is never fragmented. No real query is longer either.

_MIN_UDP = 512
_MAX_QUERY_RECORDS = 4  # a query carries at most a SOA, an OPT and a TSIG record; more would only cost time
_QR, _AA, _TC = int(dns.flags.QR), int(dns.flags.AA), int(dns.flags.TC)
_RCODE = 0x000F
_ECHOED = OPCODE | int(dns.flags.RD | dns.flags.CD)

# What nearly every query looks like. Anything else is left to dnspython.
_PLAIN_QUERY = re.compile(
    rb"""
    ..                                  # ID
    [\x00\x01] [\x00\x10\x20\x30]       # a query, perhaps with RD, AD and CD
    \x00\x01 \x00\x00 \x00\x00          # one question
    \x00 (?: \x00 | (\x01) )            # and perhaps one additional record
    ( [^\x00]*+ \x00 )                  # the name
    ( (?! \x00[\xfb\xfc] ) .. \x00\x01 )  # any type but IXFR and AXFR, class IN
    (?(1)
        \x00 \x00\x29 (..)              # OPT, with the size that the client can take
        \x00 \x00 ([\x00\x80]) \x00     # version 0, perhaps with DO
        (?: \x00\x00 | \x00\x0c \x00\x0a \x00\x08 .{8} )  # no option, or a client cookie
    )
    """,
    re.VERBOSE | re.DOTALL,
)


def _opt(dnssec_ok: bool, rcode: int = 0) -> bytes:
    return struct.pack("!xHHBxHH", OPT, MAX_UDP, rcode >> 4, dns.flags.DO if dnssec_ok else 0, 0)


_PLAIN_OPT = {None: b"", b"\x00": _opt(False), b"\x80": _opt(True)}


class Request(NamedTuple):
    """A query as dnspython read it."""

    packet: bytes
    query: dns.message.Message
    sign: Callable[[bytes], bytes] | None = None

    @property
    def name(self) -> str:
        return decode_name(self.query.question[0].name.to_digestable())

    @property
    def is_fetch(self) -> bool:
        """Whether it asks for this site's offer."""
        return (self.name, self.query.question[0].rdtype) == (FETCH_NAME, FETCH_TYPE)


class Responder:
    """Answers queries from the zones, for both UDP and TCP, and counts the replies by rcode."""

    def __init__(self, zones: Zones, key: dns.tsig.Key | None) -> None:
        self._zones = zones
        self._key = key
        self._rcodes = [0] * (BADVERS + 1)

    @property
    def queries(self) -> Counter[str]:
        return Counter({dns.rcode.to_text(dns.rcode.Rcode(rcode)): n for rcode, n in enumerate(self._rcodes) if n})

    def respond(self, packet: bytes, tcp: bool) -> bytes | Request | None:
        """The reply, or None for silence. Over TCP, a request that is for `transfer` or `offer` is returned."""
        plain = _PLAIN_QUERY.fullmatch(packet)
        if plain is None:
            return self._respond_in_full(packet, tcp)
        _, name, type_and_class, size, dnssec_ok = plain.groups()
        try:
            answer = self._answer(name.lower() + type_and_class)
        except ValueError:
            return self._respond_in_full(packet, tcp)  # the pattern does not check the name's labels
        self._rcodes[answer.flags & _RCODE] += 1
        limit = _limit(int.from_bytes(size) if size else 0, tcp)
        return _assemble(packet, name + type_and_class, answer, _PLAIN_OPT[dnssec_ok], limit)

    def transfer(self, request: Request, allowed: bool) -> Iterator[bytes]:
        origin = request.name
        # A copy of shared zones would go on serving offers that have expired.
        if not allowed or self._zones.shared or self._zones.coverage is not Coverage.COMPLETE:
            yield self._error(request, REFUSED)
        elif origin not in self._zones.origins:
            yield self._error(request, NOTAUTH)
        elif _serial_held(request.query) == self._zones.serial % SERIAL_SPACE:
            yield self._reply(request, self._answer(encode_question(origin, SOA)), tcp=True)
        else:
            self._rcodes[dns.rcode.NOERROR] += 1
            for count, body in transfer(self._zones, origin):
                yield _finish(request, Rendered(_AA, count, 0, 0, body), MAX_MESSAGE)

    def offer(self, request: Request) -> Iterator[bytes]:
        """The messages that answer a fetch. A request with a bad signature never gets this far."""
        fetch = b"".join(each.to_digestable() for rrset in request.query.authority for each in rrset)
        shared = self._zones.shared
        if not (pieces := shared.reply(fetch) if shared and request.sign else None):
            yield self._error(request, REFUSED)
            return
        for piece in pieces:
            body = RecordWriter(FETCH_NAME)
            count = body.add(RRset(FETCH_NAME, FETCH_TYPE, 0, [piece]))
            yield _finish(request, Rendered(_AA, count, 0, 0, bytes(body.wire)), MAX_MESSAGE)

    def _answer(self, question: bytes) -> Rendered:
        zones = self._zones
        if zones.shared:
            zones.follow_live_sites(zones.shared)
        cache = zones.cache
        return cache.lasting.get(question) or cache.passing.get(question) or self._render(question)

    def _render(self, question: bytes) -> Rendered:
        name, type = decode_name(question[:-4]), int.from_bytes(question[-4:-2])
        found = lookup(self._zones, name, type)
        body = RecordWriter(name)
        counts = [body.add(rrset) for rrset in found.answer]
        # Nothing follows an answer that ends in addresses.
        rotation = Rotation.of(bytes(body.wire), found.answer[-1], counts[-1]) if counts else None
        answer = Rendered(
            int(found.rcode) | (_AA if found.authoritative else 0),
            sum(counts),
            sum(map(body.add, found.authority)),
            sum(map(body.add, found.additional)),
            bytes(body.wire),
            rotation,
        )
        if found.own:
            self._zones.cache.lasting[question] = answer
        else:
            self._zones.cache.add_passing(question, answer)
        return answer

    def _respond_in_full(self, packet: bytes, tcp: bool) -> bytes | Request | None:
        if len(packet) < HEADER.size:
            return None
        _, flags, questions, *records = HEADER.unpack_from(packet)
        if flags & _QR:
            return None  # answering a reply could start a loop between two servers
        try:
            if len(packet) > MAX_UDP or questions > 1 or sum(records) > _MAX_QUERY_RECORDS:
                raise dns.exception.TooBig
            query = dns.message.from_wire(packet, keyring=False)
        except (dns.exception.DNSException, ValueError):
            rcode = NOTIMP if flags & OPCODE else FORMERR
            self._rcodes[rcode] += 1
            return _assemble(packet, b"", Rendered(rcode, 0, 0, 0, b""), b"", _MIN_UDP)

        request = Request(packet, query)
        if query.had_tsig:
            sign, valid = check_query(packet, query, self._key)
            request = Request(packet, query, sign)
            if not valid:
                return self._error(request, NOTAUTH)
        if query.edns > 0:
            return self._error(request, BADVERS)
        if query.opcode() != dns.opcode.QUERY:
            return self._error(request, NOTIMP)
        if not query.question:
            return self._error(request, FORMERR)
        asked = query.question[0]
        if asked.rdclass != IN:
            return self._error(request, REFUSED)
        if tcp and (asked.rdtype in (AXFR, IXFR) or request.is_fetch):
            return request
        # Over UDP, the SOA alone tells an IXFR client to come back over TCP (RFC 1995).
        type = SOA if asked.rdtype == IXFR else asked.rdtype
        return self._reply(request, self._answer(encode_question(request.name, type)), tcp)

    def _error(self, request: Request, rcode: int) -> bytes:
        self._rcodes[rcode] += 1
        return _finish(request, Rendered(rcode & _RCODE, 0, 0, 0, b""), MAX_MESSAGE, rcode)

    def _reply(self, request: Request, answer: Rendered, tcp: bool) -> bytes:
        self._rcodes[answer.flags & _RCODE] += 1
        limit = _limit(request.query.payload, tcp)
        if request.sign and self._key:
            limit -= signature_size(self._key)
        return _finish(request, answer, limit)


def _limit(size: int, tcp: bool) -> int:
    return MAX_MESSAGE if tcp else _MIN_UDP if size < _MIN_UDP else size if size < MAX_UDP else MAX_UDP


def _assemble(packet: bytes, question: bytes, answer: Rendered, opt: bytes, limit: int) -> bytes:
    flags, answers, authorities, additionals, body, rotation = answer
    flags |= _QR | (packet[2] << 8 | packet[3]) & _ECHOED
    if HEADER.size + len(question) + len(body) + len(opt) > limit:
        flags, answers, authorities, additionals, body = flags | _TC, 0, 0, 0, b""
    elif rotation:
        body = rotation.turn(body)
    header = HEADER.pack(packet[:2], flags, question != b"", answers, authorities, additionals + (opt != b""))
    return b"".join((header, question, body, opt))


def _finish(request: Request, answer: Rendered, limit: int, rcode: int = 0) -> bytes:
    query = request.query
    opt = _opt(bool(query.ednsflags & dns.flags.DO), rcode) if query.opt is not None else b""
    question = b""
    for asked in query.question:  # at most one, in the case that the client wrote
        question = (asked.name.to_wire() or b"") + struct.pack("!HH", asked.rdtype, asked.rdclass)
    reply = _assemble(request.packet, question, answer, opt, limit)
    return request.sign(reply) if request.sign else reply


def _serial_held(query: dns.message.Message) -> int | None:
    """The serial that an IXFR query says its client has."""
    if query.question[0].rdtype != IXFR:
        return None
    return next((soa.serial for rrset in query.authority for soa in rrset if isinstance(soa, SOARecord)), None)

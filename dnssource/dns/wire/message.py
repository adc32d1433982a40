"""Reads, writes and signs DNS messages. dnspython makes objects for each record, and a zone can have a million."""

import secrets
import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import dns.exception
import dns.message
import dns.name
import dns.rcode
import dns.rdata
import dns.rdataclass
import dns.rdatatype
import dns.tsig
from dns.rdatatype import AAAA, A

from dnssource.dns.wire.rdata import encode_name
from dnssource.model.record import MAX_TTL
from dnssource.model.steps import Steps

HEADER = struct.Struct("!2s5H")  # ID, flags and the four sections' counts
IN = int(dns.rdataclass.IN)
OPCODE = 0x7800  # its bits among the flags
MAX_MESSAGE = 65535
MAX_CONTENT = MAX_MESSAGE - 400  # leaves room for an OPT record and the longest TSIG record
POINTER_REACH = 0x4000  # a name further into the message cannot be referred to
# The question with which one site fetches another's offer. The type is one for private use (RFC 6895).
FETCH_NAME, FETCH_TYPE = "offer.dnssource.invalid", 65280

_FIELDS = struct.Struct("!HHI")  # type, class, TTL
_OVERHEAD = _FIELDS.size + 2  # and the rdata's length
_ROW_FIELDS = struct.Struct("!HHIH")  # type, class, TTL and the rdata's length
_ADDRESSES = {(A, 4), (AAAA, 16)}  # with their lengths. These need no parsing
_POINTER = 0xC0


class RRset(NamedTuple):
    """The records of one name and type, with their rdata already encoded."""

    name: str
    type: int
    ttl: int
    rdatas: Sequence[bytes]
    rdclass: int = IN

    @property
    def size(self) -> int:
        """Its bytes in a message where nothing is compressed."""
        return (len(self.name) + 2 + _OVERHEAD) * len(self.rdatas) + sum(map(len, self.rdatas))


def encode_question(name: str, type: int) -> bytes:
    return encode_name(name) + struct.pack("!HH", type, IN)


class RecordWriter:
    """Encodes the records that follow a question. Only owner names are compressed, and only as a whole."""

    def __init__(self, question_name: str) -> None:
        self.wire = bytearray()
        self._start = HEADER.size + (len(question_name) + 2 if question_name else 1) + 4
        self._offsets = {question_name: HEADER.size}

    @property
    def end(self) -> int:
        return self._start + len(self.wire)

    def add(self, rrset: RRset) -> int:
        """Adds as many of the records as a message has room for, and returns their number."""
        name, type, ttl, rdatas, rdclass = rrset
        offset = self._offsets.get(name, self.end)
        later = (0xC000 | offset).to_bytes(2) if offset < POINTER_REACH else encode_name(name)
        first = later if name in self._offsets else encode_name(name)
        fields = _FIELDS.pack(type, rdclass, ttl)
        room = MAX_CONTENT - self.end - (len(first) - len(later))
        if len(lengths := set(map(len, rdatas))) == 1:  # as for addresses: one join is six times quicker than a loop
            length = lengths.pop()
            fields += length.to_bytes(2)
            fitting = rdatas[: max(room, 0) // (len(later) + len(fields) + length)]
        else:
            ends = accumulate(len(later) + _OVERHEAD + len(rdata) for rdata in rdatas)
            fitting = [len(rdata).to_bytes(2) + rdata for rdata, end in zip(rdatas, ends, strict=True) if end <= room]
        if fitting:
            self._offsets[name] = offset
            self.wire += first + fields + (later + fields).join(fitting)
        return len(fitting)


def compose(
    name: str, type: int, flags: int = 0, answer: Sequence[RRset] = (), authority: Sequence[RRset] = ()
) -> bytes:
    """A request. In an update, the two sections are the prerequisites and the changes."""
    body = RecordWriter(name)
    counts = [sum(map(body.add, section)) for section in (answer, authority)]
    if sum(counts) != sum(len(rrset.rdatas) for rrset in (*answer, *authority)):
        raise ValueError("the records do not fit in one DNS message")
    return HEADER.pack(secrets.token_bytes(2), flags, 1, *counts, 0) + encode_question(name, type) + body.wire


def framed(message: bytes) -> bytes:
    """As sent over TCP."""
    return len(message).to_bytes(2) + message


class Row(NamedTuple):
    """One record of a reply."""

    name: str  # folded
    type: int
    ttl: int
    rdata: bytes  # uncompressed

    @property
    def serial(self) -> int:
        """Of a SOA record, in which four more numbers follow it."""
        return int.from_bytes(self.rdata[-20:-16])


class Signature(NamedTuple):
    """A message's TSIG record, and the offset at which it starts."""

    start: int
    key_name: dns.name.Name
    tsig: Any


def read_rows(wire: bytes) -> Steps[tuple[list[Row], Signature | None]]:
    """The answers of class IN, and the TSIG record, which is still to be checked."""
    _, _, questions, answers, authorities, additionals = HEADER.unpack_from(wire)
    rows, signature, at = [], None, HEADER.size
    names: dict[bytes, str] = {}  # by their bytes in this message, so that a set's name is parsed once
    for _ in range(questions):
        at = _after_name(wire, at) + 4
    for index in range(total := answers + authorities + additionals):
        start, at = at, _after_name(wire, at)
        spelled = wire[start:at]
        type, rdclass, ttl, length = _ROW_FIELDS.unpack_from(wire, at)
        at += _ROW_FIELDS.size + length
        if index < answers and rdclass == IN:
            if spelled not in names:
                names[spelled] = dns.name.from_wire(wire, start)[0].to_text(omit_final_dot=True).lower()
                yield
            rdata = wire[at - length : at]
            if (type, length) not in _ADDRESSES:
                rdata = dns.rdata.from_wire(rdclass, type, wire, at - length, length).to_digestable()
                yield
            rows.append(Row(names[spelled], type, ttl if ttl <= MAX_TTL else 0, rdata))
        elif type == dns.rdatatype.TSIG and additionals and index == total - 1:
            tsig = dns.rdata.from_wire(rdclass, type, wire, at - length, length)
            signature = Signature(start, dns.name.from_wire(wire, start)[0], tsig)
    if at != len(wire):
        raise dns.exception.FormError
    return rows, signature


def _after_name(wire: bytes, at: int) -> int:
    while 0 < wire[at] < _POINTER:
        at += 1 + wire[at]
    return at + (2 if wire[at] else 1)

"""Asks another DNS server, over TCP, and checks the signatures of its replies."""

import asyncio
import contextlib
import socket
import struct
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Set
from functools import partial
from typing import Any, NamedTuple, TypeVar

import dns.exception
import dns.flags
import dns.message
import dns.opcode
import dns.rcode
import dns.tsig
from dns.rdatatype import SOA

from dnssource.dns.wire import rdata
from dnssource.dns.wire.message import HEADER, OPCODE, Row, Signature, compose, framed, read_rows
from dnssource.dns.wire.tsig import Signer
from dnssource.model.errors import Failure, os_cause
from dnssource.model.names import HostPort
from dnssource.model.pacing import paced
from dnssource.model.record import Record

_SILENCE = 30  # seconds without a message after which the server is taken for dead
# Bytes taken ahead of parsing, enough for a million records: Knot hangs up on a reader that pauses for 0.5 s.
_READ_AHEAD = 64 * 2**20

_KEY_TROUBLE: dict[type[Exception], str] = {
    dns.tsig.PeerBadKey: "it does not accept the TSIG key for this (BADKEY)",
    dns.tsig.PeerBadSignature: "it has another secret for the TSIG key (BADSIG)",
    dns.tsig.PeerBadTime: "its clock and ours are too far apart for TSIG (BADTIME)",
    dns.tsig.BadTime: "its clock and ours are too far apart for TSIG (BADTIME)",
    dns.tsig.BadSignature: "its reply has a wrong signature",
}
_QUESTION_TIMEOUT = 3.0  # seconds

_T = TypeVar("_T")


class ExchangeError(Failure):
    """No trustworthy reply came. The message gives the cause, and leaves naming the server to the caller."""


class Untrusted(ExchangeError):
    """A reply came, and something is wrong with it or with the key."""


class Reply(NamedTuple):
    """One message from the server, with the records of its answer section."""

    rcode: dns.rcode.Rcode
    flags: int
    rows: list[Row]

    def serial_of(self, origin: str) -> int | None:
        """The zone's serial, if the reply gives it with authority."""
        rows = self.rows if self.flags & dns.flags.AA else ()
        return next((row.serial for row in rows if (row.name, row.type) == (origin, SOA)), None)


class Replies:
    """The messages that answer one request."""

    def __init__(self, reader: asyncio.StreamReader, request: bytes, key: dns.tsig.Key | None, mac: bytes) -> None:
        self._reader = reader
        self._id, self._flags, *_ = HEADER.unpack_from(request)
        self._key, self._mac = key, mac
        self._context: Any = None  # dnspython's digest of the messages since the last signature
        self._signed = False

    async def read(self) -> Reply:
        first = self._context is None
        with _explained():
            async with asyncio.timeout(_SILENCE):
                wire = await self._reader.readexactly(int.from_bytes(await self._reader.readexactly(2)))
            rows, signature = await paced(read_rows(wire))
            self._verify(wire, signature)
        id, flags, *_ = HEADER.unpack_from(wire)
        if id != self._id or (flags ^ self._flags) & OPCODE or not flags & dns.flags.QR:
            raise Untrusted("its reply is not for our request")
        rcode = dns.rcode.from_flags(flags, 0)
        # Servers leave some errors unsigned, and believing one does no harm.
        if first and rcode in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
            self.check_signed()
        return Reply(rcode, flags, rows)

    def check_signed(self) -> None:
        """The first and the last message must be signed, which covers those between (RFC 8945 section 5.3.1)."""
        if self._key and not self._signed:
            raise Untrusted("its reply is not signed")

    def _verify(self, wire: bytes, signature: Signature | None) -> None:
        self._signed = bool(signature)
        if signature:
            if not self._key:
                raise Untrusted("its reply is signed, and we have no key")
            start, key_name, tsig = signature
            self._context = dns.tsig.validate(  # type: ignore[no-untyped-call]
                wire, self._key, key_name, tsig, int(time.time()), self._mac, start, self._context, multi=True
            )
        elif self._context:
            self._context.update(wire)


class DnsClient:
    """Sends requests to one DNS server, each on a connection of its own, signed if there is a key."""

    def __init__(self, server: HostPort, key: dns.tsig.Key | None, source: str = "") -> None:
        self.server = server
        self._key = key
        self._source = (source, 0) if source else None

    async def ask(self, request: bytes) -> Reply:
        async with self.send(request) as replies:
            return await replies.read()

    @contextlib.asynccontextmanager
    async def send(self, request: bytes) -> AsyncIterator[Replies]:
        mac = b""
        if self._key:
            signer = Signer(self._key)
            request, mac = signer.sign(request), signer.mac
        with _explained():
            async with asyncio.timeout(_SILENCE):
                reader, writer = await asyncio.open_connection(
                    self.server.host or "localhost", self.server.port, local_addr=self._source, limit=_READ_AHEAD
                )
        try:
            writer.write(framed(request))
            yield Replies(reader, request, self._key, mac)
        finally:
            writer.transport.abort()


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise ExchangeError(f"no reply in {_SILENCE} s") from None
    except OSError as error:
        raise ExchangeError(os_cause(error)) from None
    except EOFError:
        raise ExchangeError("it closed the connection before its reply was complete") from None
    except (IndexError, struct.error):
        raise Untrusted("bad reply (FormError)") from None
    except (dns.exception.DNSException, ValueError) as error:
        raise Untrusted(_KEY_TROUBLE.get(type(error), f"bad reply ({type(error).__name__})")) from None


async def resolve(server: HostPort) -> dict[int, list[str]]:
    """The host's addresses, by family."""
    with _explained():
        found = await asyncio.get_running_loop().getaddrinfo(server.host or "localhost", 0, type=socket.SOCK_STREAM)
    families: dict[int, list[str]] = {}
    for family, *_, address in found:
        families.setdefault(family, []).append(str(address[0]))
    return families


async def ask(server: HostPort, name: str, types: Set[str]) -> list[tuple[Record, ...]]:
    """The answer from each of the host's addresses that serves the name. A headless Service has several."""
    if any(rdata.key_defect(Record(name, kind, ())) for kind in types):
        return []  # no server can have such a name
    answers = await ask_each(server, await resolve(server), partial(_ask_one, name, types))
    return [answer for answer in answers if answer is not None]


async def ask_each(
    server: HostPort, families: Mapping[int, list[str]], ask_one: Callable[[HostPort], Awaitable[_T]]
) -> list[_T]:
    """Asks all addresses of one family. That is enough, and we may have no route for the other."""
    failures = []
    for addresses in families.values():
        try:
            return [await ask_one(HostPort(address, server.port)) for address in addresses]
        except ExchangeError as error:
            failures.append(error)
    raise failures[0]


async def _ask_one(name: str, types: Set[str], server: HostPort) -> tuple[Record, ...] | None:
    """None if it refuses the name, or refers to another server."""
    records = []
    for kind in sorted(types):
        try:
            async with asyncio.timeout(_QUESTION_TIMEOUT):
                reply = await DnsClient(server, None).ask(compose(name, rdata.TYPE_CODES[kind]))
        except TimeoutError:
            raise ExchangeError(f"no reply in {_QUESTION_TIMEOUT:g} s") from None
        if reply.rcode == dns.rcode.REFUSED:
            return None
        if reply.rcode not in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
            raise ExchangeError(dns.rcode.to_text(reply.rcode))
        if not reply.flags & dns.flags.AA:
            if reply.flags & dns.flags.RA:
                raise ExchangeError("it is a resolver, not an authoritative server")
            return None
        if found := [row for row in reply.rows if (row.name, row.type) == (name.lower(), rdata.TYPE_CODES[kind])]:
            targets = tuple(sorted(rdata.decode(kind, row.rdata) for row in found))  # servers rotate them
            records.append(Record(name, kind, targets, max(row.ttl for row in found)))
    return tuple(records)

"""A fetch and its reply, as the pieces that DNS messages carry. docs/limits.md describes the format.

The first piece of a reply is its header, in JSON. The others are one zlib stream, with a line of JSON for each name.
"""

import secrets
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import replace

from dnssource.derive.select.marks import Mark
from dnssource.dns.client.exchange import Untrusted
from dnssource.dns.server.zones import Zones
from dnssource.dns.wire import rdata
from dnssource.model.clock import Clock
from dnssource.model.errors import printable, quote
from dnssource.model.names import HostPort, address_type, fold
from dnssource.model.pacing import each
from dnssource.model.record import LEADING_TYPES, Record
from dnssource.model.sites import Group, OfferedName, SiteMember

PROTOCOL = 1
MAX_NAMES = 200_000
MAX_BYTES = 256 * 2**20  # of all lines of one site's offer

_MAX_LINE = 4 * 2**20
_PIECE = 32 * 2**10  # bytes
_INFLATED = 256 * 2**10  # bytes at a time, since a small piece can unpack to a huge one

_T = TypeVar("_T")


class Link(NamedTuple):
    """The way to other sites and replicas. Both calls raise ExchangeError."""

    resolve: Callable[[HostPort], Awaitable[Mapping[int, list[str]]]]  # a host's addresses, by family
    fetch: Callable[[HostPort, bytes], AsyncGenerator[bytes, None]]  # the pieces of the reply, their signatures checked


class Fetch(Struct, frozen=True):
    site: str  # that asks
    zones: tuple[str, ...] = ()  # it wants the names in these
    version: int = 0  # that it has. 0 is that of an empty offer
    names: tuple[str, ...] | None = None  # a replica wants only these
    # The reply's signature covers the request's, so this keeps an earlier reply from passing for it.
    nonce: str = field(default_factory=lambda: secrets.token_hex(8))
    protocol: int = PROTOCOL


class Header(Struct, frozen=True):
    site: str  # that replies
    refusal: str = ""
    version: int = 0
    marked_version: int = 0
    longest_ttl: int = 0
    whole: bool = False  # the lines are the whole offer, and not the changes
    count: int = 0  # of lines


class BadOffer(Untrusted):
    """It has the right signature, and cannot be used."""


def pieces(header: Header, names: Mapping[str, OfferedName | None]) -> Iterator[bytes]:
    """None says that a name is gone."""
    yield msgspec.json.encode(replace(header, count=len(names)))
    if names:
        packer, packed, unsent = zlib.compressobj(1), b"", 0
        for index, item in enumerate(names.items(), 1):
            line = msgspec.json.encode(item) + b"\n"
            packed, unsent = packed + packer.compress(line), unsent + len(line)
            # Each piece lets the event loop turn, so one is due after so much work, however little that came to.
            if unsent >= _INFLATED or index == len(names):
                packed += packer.flush(zlib.Z_SYNC_FLUSH)
                yield from (packed[at : at + _PIECE] for at in range(0, len(packed), _PIECE))
                packed, unsent = b"", 0


async def read_header(reply: AsyncIterator[bytes], expected_site: str) -> Header:
    header = _decoded(await anext(reply), Header)
    if header.site != expected_site:
        raise OtherSite(header.site, expected_site)
    if not 0 <= header.count <= 2 * MAX_NAMES:  # changes may take out each name, and put in another
        raise BadOffer(f"its offer has more than {MAX_NAMES} names")
    return replace(header, refusal=printable(header.refusal[:200]))


class OtherSite(BadOffer):
    def __init__(self, found: str, expected: str) -> None:
        super().__init__(f"the site at that address is {quote(found)}, not {expected}")
        self.found = found


async def read_lines(reply: AsyncIterator[bytes], count: int, clock: Clock) -> AsyncIterator[tuple[str, bytes]]:
    """Each name, with its offer still encoded."""
    unpacker, text, rest, total = zlib.decompressobj(), b"", b"", 0
    while count:
        if unpacker.eof:
            raise BadOffer("its offer is malformed: it ends early")
        try:
            has_more = len(text) == _INFLATED  # of the last piece
            text = unpacker.decompress(unpacker.unconsumed_tail if has_more else await anext(reply), _INFLATED)
        except zlib.error as error:
            raise BadOffer(f"its offer is malformed: {error}") from None
        *lines, rest = (rest + text).split(b"\n")
        total += len(text)
        if total > MAX_BYTES or len(rest) > _MAX_LINE:
            raise BadOffer(f"its offer is larger than {MAX_BYTES >> 20} MiB, or one name than {_MAX_LINE >> 20} MiB")
        if (count := count - len(lines)) < 0:
            raise BadOffer("its offer is malformed: it has more names than it says")
        async for line in each(lines, clock):
            name, offered = _decoded(line, tuple[str, Raw])
            yield name, bytes(offered)


def checked(name: str, encoded: bytes, zones: Zones) -> OfferedName | None:
    """A name's offer, if the zones can serve all of it."""
    offered: OfferedName | None = _decoded(encoded, OfferedName | None)  # type: ignore[arg-type]
    if offered is None:
        return None
    try:
        if name != fold(name) or any(other.type in LEADING_TYPES for other in offered.others):
            raise ValueError("it is not in the form of an offer")
        records = [Record(name, other.type, other.targets, other.ttl) for other in offered.others]
        # The members' own targets are checked apart, once for all names.
        records += (_SAMPLES[share.is_cname](name) for share in offered.shares)
        if refusal := next(filter(None, map(zones.refusal, records)), "" if records else "it has no records"):
            raise ValueError(refusal)
        shares = (replace(s, groups=tuple(_checked_group(g, s.is_cname) for g in s.groups)) for s in offered.shares)
        return replace(offered, shares=tuple(shares))
    except ValueError as error:
        raise BadOffer(f"its offer has {quote(name)}, which cannot be served: {error}") from None


_SAMPLES: Mapping[bool, Callable[[str], Record]] = {
    False: lambda name: Record(name, "A", ("192.0.2.1",)),
    True: lambda name: Record(name, "CNAME", ("host.invalid",)),
}


def _checked_group(group: Group, is_cname: bool) -> Group:
    if group.marks >= 2 * max(Mark):
        raise ValueError("it has a mark that this release does not know")
    return replace(group, members=tuple(map(_checked_host if is_cname else _checked_node, group.members)))


# With the caches, thousands of names share one value for each node.
@lru_cache(maxsize=50_000)
def _checked_node(member: SiteMember) -> SiteMember:
    for target in member.targets:
        _check_target(address_type(target), target)
    return member


@lru_cache(maxsize=50_000)
def _checked_host(member: SiteMember) -> SiteMember:
    for target in member.targets:
        _check_target("CNAME", target)
    return member


def _check_target(kind: str, target: str) -> None:
    if defect := rdata.defect(Record("host.invalid", kind, (target,))):
        raise ValueError(defect)


def _decoded(text: bytes, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadOffer(f"its offer is malformed: {printable(str(error)[:200])}") from None

"""A site's settings, and what it tells the others of a name. Encoded as JSON, the Structs are an offer's wire form."""

from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from dnssource.model.names import HostPort
from dnssource.model.record import MAX_TTL

OFFER_LIFETIME = 4.0  # seconds from the sending of a fetch, for which its reply may be served
MAX_ZONE_TEXT = 400  # characters of all zones' names, so that a fetch is no longer than any other query

_Count = Annotated[int, Meta(ge=0, lt=2**31)]
_Ttl = Annotated[int, Meta(ge=0, le=MAX_TTL)]


class SiteOptions(NamedTuple):
    name: str
    peers: Mapping[str, HostPort]  # by site
    replicas: Sequence[HostPort]  # each --verify-server


class SiteMember(Struct, frozen=True, array_like=True, gc=False):
    """A node that may be served, with its targets."""

    node: str  # empty for a target on no node
    zone: str
    targets: Annotated[tuple[str, ...], Meta(min_length=1)]


class Group(Struct, frozen=True, array_like=True, gc=False):
    """Members that have the same marks, and so join a name together."""

    marks: _Count  # their sum
    doubted: bool  # they fail their probes, but so many do that their own site ignores it
    size: _Count  # what the group counts towards the floor. The cap may have left some of it out of `members`
    members: tuple[SiteMember, ...]


class Share(Struct, frozen=True, array_like=True, gc=False):
    """A site's addresses for a name, or its CNAME. It has no group while other sites' members suffice."""

    is_cname: bool
    priority: _Count
    floor: _Count
    cap: _Count
    ttl: _Ttl
    groups: tuple[Group, ...]


class OtherRecord(Struct, frozen=True, array_like=True, gc=False):
    """A record that leads to no node, such as a TXT."""

    type: str
    ttl: _Ttl
    targets: tuple[str, ...]


class OfferedName(Struct, frozen=True, array_like=True, gc=False):
    """All that one site has under one name."""

    shares: tuple[Share, ...]  # one for each set identifier
    others: tuple[OtherRecord, ...]

"""Answers the fetches of other sites, and of this site's other replicas."""

from collections.abc import Iterator, Set

import msgspec
from msgspec.structs import replace

from dnssource.dns.server.zones import closest
from dnssource.dns.wire.tsig import FUDGE
from dnssource.model.clock import Clock
from dnssource.sites.own import OwnOffer
from dnssource.sites.wire import PROTOCOL, Fetch, Header, pieces

_MAX_NONCES = 200_000


class Replies:
    """The nameserver has checked the signature of each fetch that gets here."""

    def __init__(self, site: str, origins: Set[str], own: OwnOffer, clock: Clock) -> None:
        self.unready = "it has not read its cluster yet"  # why the offer may still lack names, if it may
        self._site, self._origins, self._own, self._now = site, origins, own, clock.now
        self._nonces: dict[str, float] = {}  # with when each came, the oldest first

    def to(self, encoded: bytes) -> Iterator[bytes] | None:
        """The pieces of the reply, as of this moment. None refuses."""
        try:
            fetch = msgspec.json.decode(encoded, type=Fetch)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None
        if self._is_played_again(fetch.nonce):
            return None
        own = self._own
        header = Header(self._site, self._refusal(fetch), own.version, own.marked_version, own.longest_ttl)
        if header.refusal or fetch.names is not None:
            return pieces(header, {} if header.refusal else {name: own.get(name) for name in fetch.names or ()})
        changed, zones = own.changed_since(fetch.version), set(fetch.zones)
        names = list(own.entries) if changed is None else changed
        if not self._origins <= zones:
            names = [name for name in names if closest(name, zones)]
        return pieces(replace(header, whole=changed is None), {name: own.get(name) for name in names})

    def _refusal(self, fetch: Fetch) -> str:
        if fetch.protocol != PROTOCOL:
            return f"it speaks version {PROTOCOL} of the exchange, and not {fetch.protocol}"
        if fetch.names is not None:
            return ""
        if self._origins.isdisjoint(fetch.zones):
            return "it serves none of this site's zones"
        # Peers would take the names that are missing for deleted. Without an offer, they give SERVFAIL for them.
        return self.unready

    def _is_played_again(self, nonce: str) -> bool:
        """Whoever has overheard a signed fetch could otherwise use it for as long as TSIG accepts its time."""
        nonces, now = self._nonces, self._now()
        while nonces and (nonces[oldest := next(iter(nonces))] < now - 2 * FUDGE or len(nonces) >= _MAX_NONCES):
            del nonces[oldest]
        is_known = nonce in nonces
        nonces.setdefault(nonce, now)
        return is_known

"""The other sites' offers, as one more input to the snapshot."""

from collections.abc import Iterator, Mapping, Set
from enum import StrEnum
from typing import NamedTuple

from dnssource.model.sites import OfferedName, Share
from dnssource.model.steps import Steps


class Contact(StrEnum):
    """Whether this site's decisions count on a peer."""

    AWAITED = "awaited"  # not heard since our start, and not given up on
    HEARD = "heard"
    SILENT = "silent"


class PeerOffer(NamedTuple):
    """A peer's last offer. It is kept when it expires, since it still tells which names exist."""

    contact: Contact = Contact.AWAITED
    names: Mapping[str, OfferedName] = {}


Peers = Mapping[str, PeerOffer]  # by site


def amended(offer: PeerOffer, changes: Mapping[str, OfferedName | None]) -> PeerOffer:
    """None takes a name out."""
    names = {**offer.names, **changes}
    return offer._replace(names={name: offered for name, offered in names.items() if offered is not None})


def differences(old: Peers, new: Peers) -> Steps[tuple[Set[str], Set[str]]]:
    """The names that a peer offers differently, and those for which the offers that count have changed."""
    changed: set[str] = set()
    recounted: set[str] = set()
    for site, now in new.items():
        then = old[site]
        if then.names is not now.names:
            changed.update(then.names.keys() - now.names.keys())
            yield
            changed.update(name for name, offered in now.names.items() if then.names.get(name) is not offered)
        if (then.contact is Contact.HEARD) != (now.contact is Contact.HEARD):
            recounted.update(now.names)
        yield
    return changed, changed | recounted


def awaited(peers: Peers) -> list[str]:
    """Those that are neither heard yet nor given up on."""
    return [site for site, offer in peers.items() if offer.contact is Contact.AWAITED]


def counted_shares(peers: Peers, name: str) -> Iterator[Share]:
    for offer in peers.values():
        if offer.contact is Contact.HEARD and name in offer.names:
            yield from offer.names[name].shares

"""Finds what somebody means by a host name or an object that has no record under that very word."""

from collections.abc import Iterator
from itertools import chain

from dnssource.desired.snapshot import Snapshot
from dnssource.model.annotated import ANNOTATED_KINDS
from dnssource.model.names import is_within
from dnssource.model.objects import Ref

_MAX_NAME = 253  # characters. No longer name can be asked for, and each label costs a look at every name


def wildcard_over(desired: Snapshot, name: str) -> str:
    """The wildcard that answers for a name, if any. By RFC 4592, only the closest ancestor that exists can have it."""
    if len(name) > _MAX_NAME:
        return ""
    known = {*desired.names.slots, *desired.sent.claims_at, *names_elsewhere(desired)}
    labels = name.split(".")
    for ancestor in (".".join(labels[start:]) for start in range(len(labels))):
        if any(is_within(other, ancestor) for other in known):
            return f"*.{ancestor}" if ancestor != name and f"*.{ancestor}" in known else ""
    return ""


def names_elsewhere(desired: Snapshot) -> Iterator[str]:
    """Those that other sites offer, or did when they were last heard."""
    return chain.from_iterable(offer.names for offer in desired.peers.values())


def resources_called(desired: Snapshot, subject: str) -> set[str]:
    """The `resource` labels of an object and of the routes below it. Its kind may be spelled as in a manifest."""
    asked, annotated = Ref.parse(subject), desired.derived.annotated

    def is_meant(ref: Ref) -> bool:
        if (ref.namespace, ref.name) != (asked.namespace, asked.name):
            return False
        kind = ANNOTATED_KINDS.get(ref.kind)
        return asked.kind.lower() in (ref.kind.lower(), kind and kind.name.lower())

    senders = {claim.resource for claim in desired.sent.claims.values()}
    known = {*map(Ref.parse, senders), *annotated.services, *annotated.others}
    meant = set(filter(is_meant, known))
    below = (ref for ref in annotated.others if any(item.ref in meant for item in annotated.lineage(ref)))
    return set(map(str, meant.union(below)))

"""Joins what several objects bring to one name."""

from collections.abc import Iterable

from msgspec import Struct

from dnssource.derive.rules import Floor
from dnssource.derive.share import Offer, Share, Slot
from dnssource.model.errors import Problem
from dnssource.model.record import Record


class Merged(Struct, frozen=True, gc=False):
    slot: Slot
    shares: tuple[Share, ...]  # by resource
    offers: tuple[Offer, ...]
    floors: tuple[Floor, ...]
    cap: int
    fixed: tuple[Record, ...]  # CNAME and SRV, which no mark changes
    problems: tuple[Problem, ...]
    own: bool

    def floor(self, members: int) -> int:
        return max((floor.of(members) for floor in self.floors), default=0)

    def address_record(self, kind: str, targets: tuple[str, ...]) -> Record:
        # The first resource leads even while its nodes are withheld, so that a cordon changes only targets.
        first = next(share for share in self.shares for offer in share.offers if kind in offer.types)
        return _record(first, kind, targets)


def merge(slot: Slot, unordered: Iterable[Share]) -> Merged:
    shares = tuple(sorted(unordered, key=lambda share: share.terms.resource))
    offers = tuple({id(offer): offer for share in shares for offer in share.offers}.values())
    terms = [share.terms for share in shares if share.offers]
    caps = {term.cap for term in terms}

    fixed = []
    if with_srv := [share for share in shares if share.srv]:
        fixed.append(_record(with_srv[0], "SRV", tuple(sorted({srv for share in with_srv for srv in share.srv}))))
    cnames = [(share, target) for share in shares for target in sorted(share.cnames)]
    kept = None
    if cnames and not offers and not fixed:
        first, kept = cnames[0]
        fixed.append(_record(first, "CNAME", (kept,)))
    rival = f"a CNAME to {kept}" if kept else "other records"
    problems = {
        Problem(share.terms.resource, "Conflict", f"{slot.name} has {rival}, so its CNAME to {target} is dropped")
        for share, target in cnames
        if target != kept
    }
    return Merged(
        slot,
        shares,
        offers,
        floors=tuple({term.floor for term in terms}),
        cap=0 if 0 in caps else max(caps, default=0),
        fixed=tuple(fixed),
        problems=tuple(sorted(problems)),
        # A name that several nodes answer to is nobody's own.
        own=all(share.own and share.terms.resource == shares[0].terms.resource for share in shares),
    )


def _record(share: Share, kind: str, targets: tuple[str, ...]) -> Record:
    terms = share.terms
    labels = {"resource": terms.resource}
    return Record(share.name, kind, targets, terms.ttl, terms.set_identifier, labels, terms.properties)

"""Joins what several objects bring to one name."""

from collections.abc import Iterable, Set

from msgspec import Struct

from dnssource.derive.contribution import Contribution, Offer, Slot
from dnssource.derive.rules import Floor
from dnssource.derive.select.marks import Health
from dnssource.model.errors import Problem
from dnssource.model.record import Record


class Merged(Struct, frozen=True, gc=False):
    """All objects' contributions to one name, with the floor and the cap that they come to together."""

    slot: Slot
    contributions: tuple[Contribution, ...]  # by resource
    offers: tuple[Offer, ...]
    healths: tuple[Health, ...]  # one for each offer, or none at all
    floors: tuple[Floor, ...]
    cap: int
    fixed: tuple[Record, ...]  # SRV, and a CNAME that leads to no node: no mark changes these
    problems: tuple[Problem, ...]
    own: bool

    @property
    def priority(self) -> int:
        return min(each.terms.priority for each in self.contributions)

    def floor(self, members: int) -> int:
        return max((floor.of(members) for floor in self.floors), default=0)

    def address_record(self, kind: str, targets: tuple[str, ...]) -> Record:
        # The first resource gives the label and TTL even if its nodes are withheld, so a cordon changes only targets.
        having = (
            each for each in self.contributions for offer in _offers(each, kind == "CNAME") if kind in offer.types
        )
        return _record(having, kind, targets)


def merge(slot: Slot, unordered: Iterable[Contribution]) -> Merged:
    contributions = tuple(sorted(unordered, key=lambda each: each.terms.resource))
    # A CNAME gives way to any other record. Among CNAMEs, the first resource says whether the name follows nodes.
    by_host = bool(contributions[0].hosts) and not any(each.offers or each.srv for each in contributions)
    distinct = {(offer.key, each.health): offer for each in contributions for offer in _offers(each, by_host)}
    offers = tuple(distinct.values())
    healths = tuple(health or Health() for _, health in distinct) if any(health for _, health in distinct) else ()
    terms = [each.terms for each in contributions if _offers(each, by_host)]
    fixed, problems = _fixed(slot, [each for each in contributions if not (by_host and each.hosts)], bool(offers))
    return Merged(
        slot,
        contributions,
        offers,
        healths,
        floors=tuple({term.floor for term in terms}),
        cap=widest({term.cap for term in terms}),
        fixed=fixed,
        problems=problems,
        # A name is one node's or pod's own only if no other object contributes to it.
        own=all(each.own and each.terms.resource == contributions[0].terms.resource for each in contributions),
    )


def widest(caps: Set[int]) -> int:
    """Of several caps on one name. 0 is no cap."""
    return 0 if 0 in caps else max(caps, default=0)


def _offers(contribution: Contribution, by_host: bool) -> tuple[Offer, ...]:
    if by_host:
        return (contribution.hosts,) if contribution.hosts else ()
    return contribution.offers


def _fixed(
    slot: Slot, contributions: list[Contribution], has_offers: bool
) -> tuple[tuple[Record, ...], tuple[Problem, ...]]:
    """The SRV or CNAME record, and the CNAMEs that had to give way."""
    fixed = []
    if with_srv := [each for each in contributions if each.srv]:
        fixed.append(_record(with_srv, "SRV", tuple(sorted({srv for each in with_srv for srv in each.srv}))))
    cnames = [(each, target) for each in contributions for target in sorted(each.cnames)]
    kept = None
    if cnames and not has_offers and not fixed:
        kept = cnames[0][1]
        fixed.append(_record((each for each, target in cnames if target == kept), "CNAME", (kept,)))
    rival = f"a CNAME to {kept}" if kept else "other records"
    problems = {
        Problem(each.terms.resource, "Conflict", f"{slot.name} has {rival}, so its CNAME to {target} is dropped")
        for each, target in cnames
        if target != kept
    }
    return tuple(fixed), tuple(sorted(problems))


def _record(contributions: Iterable[Contribution], kind: str, targets: tuple[str, ...]) -> Record:
    """The first contribution gives the label and the properties, and the first that sets a TTL gives that."""
    rest = iter(contributions)
    first = next(rest)
    terms = first.terms
    ttl = terms.ttl or next((each.terms.ttl for each in rest if each.terms.ttl), terms.default_ttl)
    return Record(first.name, kind, targets, ttl, terms.set_identifier, {"resource": terms.resource}, terms.properties)

"""One answer from all sites' offers for a name. It depends on nothing else, so the same offers give the same one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, zip_longest
from operator import attrgetter
from typing import NamedTuple

from dnssource.derive.select.cap import Room, fitting
from dnssource.derive.select.members import by_type, stable_hash
from dnssource.derive.select.merge import widest
from dnssource.derive.select.tiers import Standing, Tier, serving
from dnssource.model.record import ADDRESS_TYPES, Record
from dnssource.model.sites import OfferedName, Share, SiteMember

Offers = Mapping[str, OfferedName]  # by site
_FIRST_CHOICE = Tier(doubted=False, priority=0, marks=0)
_MASK = 2**64 - 1

_hash = lru_cache(maxsize=50_000)(stable_hash)


class Result(NamedTuple):
    """A name's records, and whose members they list."""

    leading: tuple[Record, ...]  # the addresses, or the CNAME
    others: tuple[Record, ...]
    members: Mapping[str, Sequence[SiteMember]]  # by site
    tiers: Sequence[Tier]  # those that serve

    @property
    def is_first_choice(self) -> bool:
        """Whether these members would serve whatever further sites had to offer."""
        return all(tier == _FIRST_CHOICE for tier in self.tiers)


def combine(name: str, offers: Offers) -> Result:
    offers = _compatible(offers)
    shares = shares_of(offers)
    standing = Standing.of(share for _, share in shares)
    tiers = serving(standing.sizes, standing.floor)
    by_tier = [_members(shares, tier) for tier in tiers]
    used = [
        share for _, share in shares if any(Tier(g.doubted, share.priority, g.marks) in tiers for g in share.groups)
    ]
    is_cname = any(share.is_cname for share in used)
    members = _one_host(by_tier) if is_cname else _capped(name, by_tier, widest({share.cap for share in used}))
    targets = {target for of_site in members.values() for member in of_site for target in member.targets}
    typed = {"CNAME": (min(targets),)} if is_cname and targets else by_type(targets)
    # The shortest TTL, since each site promises that caches drop its nodes within its own.
    ttl = min((share.ttl for share in used), default=0)
    leading = tuple(Record(name, kind, of_kind, ttl) for kind, of_kind in typed.items())
    others = (Record(name, each.type, each.targets, each.ttl) for offered in offers.values() for each in offered.others)
    return Result(leading, tuple(others), members, tiers)


def shares_of(offers: Offers) -> list[tuple[str, Share]]:
    """Those that can be in the answer together, each with its site."""
    return [(site, share) for site, offered in _compatible(offers).items() for share in _shares(offered)]


def types_of(offers: Iterable[OfferedName]) -> set[str]:
    """Those that the name has, or would have if its members were listed."""
    types: set[str] = set()
    for offered in offers:
        types.update(other.type for other in offered.others)
        for share in offered.shares:
            types.update(("CNAME",) if share.is_cname else ADDRESS_TYPES)
    return types


def conflict(offers: Offers, site: str) -> str:
    """What of one site's records cannot be united with another's, if anything."""
    for other in sorted(offers.keys() - {site}):
        ours, theirs = offers[site], offers[other]
        if _nature(ours) != _nature(theirs):
            what = f"{_nature(ours) or 'records'} in site {site}, and {_nature(theirs) or 'records'} in site {other}"
        elif kinds := [kind for kind, target in _singles(ours).items() if _singles(theirs).get(kind, target) != target]:
            what = f"one {kinds[0][0]} in site {site}, and another in site {other}"
        else:
            continue
        return f"it has {what}; site {min(site, other)} wins, since it sorts first"
    return ""


def _compatible(offers: Offers) -> Offers:
    """In the order of the sites. The first says whether the name is an alias, a delegation or neither."""
    ordered = sorted(offers)
    return {site: offers[site] for site in ordered if _nature(offers[site]) == _nature(offers[ordered[0]])}


def _nature(offered: OfferedName) -> str:
    """What it has that can share its name with nothing else."""
    if offered.shares and all(share.is_cname for share in offered.shares):
        return "a CNAME"
    return "a delegation" if any(other.type == "NS" for other in offered.others) else ""


def _shares(offered: OfferedName) -> Sequence[Share]:
    """Within a site, a CNAME gives way to addresses."""
    return [share for share in offered.shares if not share.is_cname] or offered.shares


def _singles(offered: OfferedName) -> dict[tuple[str, int], tuple[str, ...]]:
    """By type and priority, the targets of which a name can have only one. Nodes take turns, so they never conflict."""
    found = {(other.type, 0): other.targets for other in offered.others if other.type == "DNAME"}
    for share in filter(attrgetter("is_cname"), offered.shares):
        if host := next((each for group in share.groups for each in group.members if not each.node), None):
            found["CNAME", share.priority] = host.targets
    return found


def _members(shares: Iterable[tuple[str, Share]], tier: Tier) -> dict[str, list[SiteMember]]:
    found: dict[str, list[SiteMember]] = defaultdict(list)
    for site, share in shares:
        for group in share.groups:
            if (group.doubted, share.priority, group.marks) == tier and group.members:
                found[site] += group.members
    return found


def _one_host(by_tier: Sequence[Mapping[str, list[SiteMember]]]) -> Mapping[str, Sequence[SiteMember]]:
    return next(({site: members[:1]} for tier in by_tier for site, members in tier.items()), {})


def _capped(
    name: str, by_tier: Sequence[Mapping[str, list[SiteMember]]], cap: int
) -> Mapping[str, Sequence[SiteMember]]:
    everyone: dict[str, list[SiteMember]] = defaultdict(list)
    for site, members in chain.from_iterable(tier.items() for tier in by_tier):
        everyone[site] += members
    flat = list(chain.from_iterable(everyone.values()))
    typed = by_type({target for member in flat for target in member.targets})
    if not cap or max([len(flat), *map(len, typed.values())]) <= cap:
        return everyone
    room = Room(cap, tuple(typed), tuple(member.targets[0] for member in flat if not member.node))
    candidates = [each for tier in by_tier for each in _in_turns(name, tier)]
    picked: dict[str, list[SiteMember]] = defaultdict(list)
    strays = ((site, member) for site, members in everyone.items() for member in members if not member.node)
    for site, member in (*strays, *fitting(room, candidates, lambda each: each[1].targets)):
        picked[site].append(member)
    return picked


def _in_turns(name: str, by_site: Mapping[str, list[SiteMember]]) -> Iterator[tuple[str, SiteMember]]:
    """The sites take turns, as do the zones within each. Different names begin with different ones."""
    factor = stable_hash(name) | 1

    def rank(key: str) -> int:
        return _hash(key) * factor & _MASK

    def ranked(site: str) -> Iterator[tuple[str, SiteMember]]:
        zones: dict[str, list[tuple[str, SiteMember]]] = defaultdict(list)
        for member in sorted(by_site[site], key=lambda member: rank(member.node)):
            if member.node:
                zones[member.zone].append((site, member))
        return _interleaved(zones[zone] for zone in sorted(zones, key=rank))

    return _interleaved(map(ranked, sorted(by_site, key=rank)))


def _interleaved(rows: Iterable[Iterable[tuple[str, SiteMember]]]) -> Iterator[tuple[str, SiteMember]]:
    return filter(None, chain.from_iterable(zip_longest(*rows)))

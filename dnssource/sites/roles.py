"""Which sites serve a name. Unlike `result.py` it looks at no member, so it is quick enough for every name."""

from collections.abc import Hashable, Iterator, Mapping, Set
from typing import NamedTuple

from dnssource.derive.select.marks import Mark, worst
from dnssource.derive.select.tiers import Standing, Tier, serving
from dnssource.model.sites import OfferedName, Share
from dnssource.sites.result import Offers, shares_of


class Roles(NamedTuple):
    tiers: Mapping[str, Set[Tier]]  # for each site that serves, those of its members. The cap may leave some out
    marks: Mapping[str, Set[Mark]]  # for each site whose marked members serve, the worst of each group
    usual: tuple[str, ...]  # the sites that serve while all are well: those with the lowest priority number

    @classmethod
    def of(cls, offers: Offers, counted: Offers) -> "Roles":
        """`offers` has the last ones of silent sites too, and `counted` does not."""
        shares = shares_of(counted)
        standing = Standing.of(share for _, share in shares)
        tiers: dict[str, set[Tier]] = {}
        for tier in serving(standing.sizes, standing.floor):
            for site, share in shares:
                is_taken = share.is_cname and bool(tiers)  # an alias has one target
                if tier in _tiers(share) and not is_taken:
                    tiers.setdefault(site, set()).add(tier)
        tiers = dict(sorted(tiers.items()))
        marks = {site: found for site, own in tiers.items() if (found := {m for t in own if (m := worst(t.marks))})}
        return cls(tiers, marks, _usual(shares_of(offers)))

    @property
    def sites(self) -> tuple[str, ...]:
        return tuple(self.tiers)

    @property
    def has_failed_over(self) -> bool:
        return bool(self.tiers) and self.sites != self.usual

    def serves_all(self, site: str, offered: OfferedName) -> bool:
        """Whether every member that the site offers is served, but for the cap."""
        return all(tier in self.tiers.get(site, ()) for share in offered.shares for tier in _tiers(share))


def likeness(offers: Offers) -> Hashable:
    """Equal for names whose offers give the same roles. Thousands differ only in their members."""
    return tuple(
        (site, bool(offered.others) and tuple(other.type for other in offered.others), *map(_likeness, offered.shares))
        for site, offered in offers.items()
    )


def _likeness(share: Share) -> Hashable:
    groups = [(group.marks, group.doubted, group.size, bool(group.members)) for group in share.groups]
    return share.is_cname, share.priority, share.floor, *groups


def _tiers(share: Share) -> Iterator[Tier]:
    return (Tier(group.doubted, share.priority, group.marks) for group in share.groups if group.members)


def _usual(shares: list[tuple[str, Share]]) -> tuple[str, ...]:
    lowest = min((share.priority for _, share in shares), default=0)
    first = tuple(dict.fromkeys(site for site, share in shares if share.priority == lowest))
    return first[:1] if all(share.is_cname for _, share in shares) else first

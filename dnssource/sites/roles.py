"""Which sites serve a name. Unlike `result.py` it looks at no member, so it is quick enough for every name."""

from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from dnssource.derive.select.tiers import Standing, Tier, serving
from dnssource.model.sites import OfferedName, Share
from dnssource.sites.result import Offers, shares_of


class Roles(NamedTuple):
    tiers: Mapping[str, Set[Tier]]  # for each site that serves, those of its members. The cap may leave some out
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
        return cls(dict(sorted(tiers.items())), _usual(shares_of(offers)))

    @property
    def sites(self) -> tuple[str, ...]:
        return tuple(self.tiers)

    @property
    def has_failed_over(self) -> bool:
        return bool(self.tiers) and self.sites != self.usual

    def serves_all(self, site: str, offered: OfferedName) -> bool:
        """Whether every member that the site offers is served, but for the cap."""
        return all(tier in self.tiers.get(site, ()) for share in offered.shares for tier in _tiers(share))


def _tiers(share: Share) -> Iterator[Tier]:
    return (Tier(group.doubted, share.priority, group.marks) for group in share.groups if group.members)


def _usual(shares: list[tuple[str, Share]]) -> tuple[str, ...]:
    lowest = min((share.priority for _, share in shares), default=0)
    first = tuple(dict.fromkeys(site for site, share in shares if share.priority == lowest))
    return first[:1] if all(share.is_cname for _, share in shares) else first

"""What DNS answers for one name that sites share, and what each site's members have to do with that."""

from collections.abc import Iterator, Mapping, Set
from functools import cached_property

from msgspec.structs import replace

from dnssource.derive.select.decision import Decision, MemberVerdict
from dnssource.derive.select.marks import worst
from dnssource.desired.peers import Contact
from dnssource.desired.snapshot import Snapshot
from dnssource.model.clock import timestamp
from dnssource.model.sites import OfferedName
from dnssource.report.views import AnswerView, CauseView, Effect, MemberView, OfferState, OfferView
from dnssource.sites.offering import offer_of
from dnssource.sites.result import Result, combine
from dnssource.sites.roles import Roles
from dnssource.sites.site import Site

_LISTED = MemberVerdict.PUBLISHED, MemberVerdict.FALLBACK


class Answer:
    """As of this moment. Picking the members takes up to 0.3 ms, so it is put off, and callers pause between names."""

    def __init__(self, site: Site, name: str) -> None:
        self._site, self._name, self._live = site, name, _heard(site)
        self._offers = site.offers(name, (peer.name for peer in site.peers))
        self._roles = Roles.of(self._offers, site.offers(name, self._live))

    def restated(self, member: MemberView) -> MemberView:
        """One of this site's members, whose verdict says whether it is offered, with whether it is served too."""
        if member.verdict not in _LISTED:
            return member
        return replace(member, verdict=self._verdict(self._site.name, member.addresses + member.hosts, member.verdict))

    def view(self, room: int | None = None) -> AnswerView:
        """`room` limits the members that are shown of each site."""
        heard = {peer.name: timestamp(peer.heard_at) for peer in self._site.peers}
        offers = []
        for site, offered in sorted(self._offers.items()):
            priority = min((share.priority for share in offered.shares), default=0)
            size = sum(len(group.members) for share in offered.shares for group in share.groups)
            served = len(self._result.members.get(site, ()))
            members = list(self._members(site, offered, room)) if site in heard else []
            state, when = self._state(site, size), heard.get(site, "")
            offers.append(OfferView(site, site not in heard, state, when, priority, size, served, members))
        return AnswerView(self._name, self._result.leading + self._result.others, offers)

    @cached_property
    def _result(self) -> Result:
        return self._site.answer(self._name, self._live)

    @cached_property
    def _targets(self) -> Mapping[str, Set[str]]:
        """Those in the answer, by site."""
        return {site: {t for each in members for t in each.targets} for site, members in self._result.members.items()}

    @cached_property
    def _wholly_served(self) -> Set[str]:
        return {site for site in self._roles.tiers if self._roles.serves_all(site, self._offers[site])}

    def _verdict(self, site: str, targets: tuple[str, ...], if_served: MemberVerdict) -> MemberVerdict:
        if site not in self._roles.tiers:
            return MemberVerdict.OFFERED
        is_whole, shares = site in self._wholly_served, self._offers[site].shares
        if is_whole and not self._site.awaits_peers and not any(share.cap or share.is_cname for share in shares):
            return if_served
        if not self._targets.get(site, set()).isdisjoint(targets):
            return if_served
        return MemberVerdict.CAPPED if is_whole and self._result.members else MemberVerdict.OFFERED

    def _state(self, site: str, size: int) -> OfferState:
        if site != self._site.name and site not in self._live:
            return OfferState.SILENT
        if not self._offers[site].shares or (site in self._roles.tiers and self._result.members):
            return OfferState.SERVING
        return OfferState.STANDBY if size else OfferState.EMPTY

    def _members(self, site: str, offered: OfferedName, room: int | None) -> Iterator[MemberView]:
        """Those that are served come first. A peer tells of a member's marks, and not of their causes."""
        found = [(each, group, share) for share in offered.shares for group in share.groups for each in group.members]
        served = self._targets.get(site, set())
        for member, group, share in sorted(found, key=lambda item: item[0].targets[0] not in served)[:room]:
            causes = [CauseView(mark.name, f"in site {site}")] if (mark := worst(group.marks)) else []
            verdict = self._verdict(site, member.targets, MemberVerdict.FALLBACK if causes else MemberVerdict.PUBLISHED)
            addresses, hosts = ((), member.targets) if share.is_cname else (member.targets, ())
            yield MemberView(
                member.node, member.zone, addresses, verdict, causes, hosts=hosts, probe_ignored=group.doubted
            )


def _heard(site: Site) -> list[str]:
    """A peer counts as silent for the last second of its offer. No report should show its members as served then."""
    return [peer.name for peer in site.peers if peer.contact is Contact.HEARD]


def effect_on_answer(site: Site, supposed: Snapshot, decided: Decision, redecided: Decision) -> Effect | None:
    """Were this site's decisions those of `supposed`, and the other sites' offers to stay as they are."""
    name, falls_back = decided.slot.name, redecided.falling_back
    before = site.offers(name, _heard(site))
    after = {other: offered for other, offered in before.items() if other != site.name}
    if own := offer_of(supposed, name, supposed.withheld(supposed.at(name))):
        after[site.name] = own
    old, new = combine(name, before), combine(name, after)
    had, has = ({target for record in each.leading for target in record.targets} for each in (old, new))
    if had == has and (decided.falling_back or not falls_back):
        return None
    moved_to = sorted(new.members) if new.members.keys() != old.members.keys() else []
    removed, added = sorted(had - has), sorted(has - had)
    return Effect(name, decided.slot.set_identifier, removed, added, falls_back, redecided.on_spares, moved_to)

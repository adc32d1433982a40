"""With several sites, a Decision is only this site's offer. Here is what comes of all offers, for every name.

When a site leaves, every name is affected at once. So this follows each update in slices, and reports only look it up.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from dnssource.derive.contribution import Slot
from dnssource.desired.peers import Contact, awaited, differences
from dnssource.desired.snapshot import Snapshot, Update
from dnssource.model.errors import News
from dnssource.model.sites import OfferedName
from dnssource.model.steps import Steps
from dnssource.report.troubles import Finding, Trouble, Troubles
from dnssource.sites.offering import touched
from dnssource.sites.roles import Roles, likeness
from dnssource.sites.site import Site


class Shifts(NamedTuple):
    """What an update has done beyond this site's own decisions."""

    names: Set[str] = frozenset()  # whose findings other sites may have changed
    news: Sequence[News] = ()  # of the names that other sites serve now than before


class Sharing:
    """The tables are replaced and never changed, so a reader may pause.

    They stay empty until every peer is heard or given up on, since only then is a lack of members real.
    """

    def __init__(self, site: Site) -> None:
        self.site = site
        self.roles: Mapping[str, Roles] = {}  # of each name for which some site has members, or would have
        self.findings: Mapping[str, list[Finding]] = {}  # by name

    def standing_by(self, desired: Snapshot) -> Steps[set[str]]:
        """The nodes whose shared names are all served by other sites alone."""
        roles, idle, busy = self.roles, set[str](), set[str]()
        for roster, use in desired.names.rosters.items():
            if shared := [slot.name for slot in use.slots if not desired.names.decisions[slot].merged.own]:
                is_idle = all(name in roles and self.site.name not in roles[name].tiers for name in shared)
                (idle if is_idle else busy).update(roster.members)
            yield
        return idle - busy

    def names_served(self) -> Counter[str]:
        """By site."""
        return Counter(site for roles in self.roles.values() for site in roles.tiers)

    def following(self, update: Update) -> Steps[Shifts]:
        """After the output, which brings the site's offers up to date."""
        desired, before = update.snapshot, update.before
        if awaited(desired.peers):
            return Shifts()
        own = Troubles(desired)
        names = {*update.claimed, *update.stored, *(yield from differences(before.peers, desired.peers))[1]}
        names.update((yield from touched(update.changes)))
        if update.first or awaited(before.peers):
            names.update(desired.names.slots, self.site.zones.records)
        undecided: set[str] = set()  # no decision changes as such a name comes or goes
        if desired.derived.derivations is not before.derived.derivations or awaited(before.peers):
            undecided = own.addressless.keys() | (self.findings.keys() - desired.names.slots.keys())
        if not (names or undecided):
            return Shifts()
        roles, findings, news = dict(self.roles), dict(self.findings), list[News]()
        heard = [site for site, offer in desired.peers.items() if offer.contact is Contact.HEARD]
        known: dict[Hashable, Roles] = {}
        for name in sorted(names | undecided):
            offers = self.site.offers(name, desired.peers)
            if (key := likeness(offers)) not in known:
                known[key] = Roles.of(offers, self.site.offers(name, heard))
            old, new = roles.pop(name, None), known[key]
            if new.usual:
                roles[name] = new
                news += _shift(own, name, old, new)
            findings.pop(name, None)
            if found := list(self._findings(desired, own, name, new)):
                findings[name] = found
            yield
        self.roles, self.findings = roles, findings
        return Shifts(names, news)

    def _findings(self, desired: Snapshot, own: Troubles, name: str, roles: Roles) -> Iterator[Finding]:
        """`own` has what would be wrong if this were the only site."""
        here, alone = self.site.name, own.at(name)
        if not (alone or roles.marks) and roles.sites == roles.usual:
            return
        empty = [each for each in alone if each.trouble is Trouble.NO_ADDRESS]
        if not roles.tiers:
            silent = [site for site in roles.usual if site != here and desired.peers[site].contact is Contact.SILENT]
            cause = f"{sites(silent)} {'is' if len(silent) == 1 else 'are'} silent"
            yield from (each._replace(text=f"{each.text}, and {cause}") if silent else each for each in alone)
            if silent and not empty:
                text = f"has no address here, so this site answers SERVFAIL: {cause}"
                yield Finding(Trouble.NO_ADDRESS, *_subject(own, name, roles), text)
            return
        # Members whose failing probes the guard ignores are served only where no site has enough sound ones.
        is_heeded = not any(tier.doubted for tier in roles.tiers.get(here, ()))
        dropped = (Trouble.NO_ADDRESS, Trouble.PROBES_IGNORED) if is_heeded else (Trouble.NO_ADDRESS,)
        yield from (each for each in alone if each.trouble not in dropped)
        if not any(each.trouble is Trouble.FALLING_BACK for each in alone):
            yield from _falling_back_elsewhere(desired, own, name, roles, here)
        if roles.has_failed_over:
            yield Finding(Trouble.FAILED_OVER, *_subject(own, name, roles), _failover(roles))
        if here not in roles.tiers and not _has_sound_member(self.site.own.get(name)):
            for each in alone:
                if each.trouble in dropped:
                    why = each.text.removeprefix("has no address: ") if each in empty else "its probes fail"
                    text = f"has nothing from this site, and is served by {sites(roles.sites)}: {why}"
                    yield each._replace(trouble=Trouble.NOTHING_TO_OFFER, text=text)


class SharedTroubles(Troubles):
    """The findings that `Sharing` keeps."""

    def __init__(self, desired: Snapshot, sharing: Sharing) -> None:
        super().__init__(desired)
        self._findings = sharing.findings

    def at(self, name: str) -> list[Finding]:
        return self._findings.get(name, [])

    def _suspects(self) -> Iterable[str]:
        return self._findings


def sites(names: Sequence[str]) -> str:
    return f"site {names[0]}" if len(names) == 1 else f"sites {', '.join(names)}"


def _subject(own: Troubles, name: str, roles: Roles) -> tuple[Slot, str]:
    """The name's row and object here. For a name that only others have, the first of those sites stands in."""
    return own.subject(name) or (Slot(name), f"site/{roles.usual[0]}")


def _failover(roles: Roles) -> str:
    if missing := [site for site in roles.usual if site not in roles.tiers]:
        return f"has failed over: it is served by {sites(roles.sites)}, and not by {sites(missing)}"
    joined = [site for site in roles.sites if site not in roles.usual]
    return f"has failed over in part: it is served by {sites(joined)} as well as {sites(roles.usual)}"


def _shift(own: Troubles, name: str, old: Roles | None, new: Roles) -> Iterator[News]:
    """That a name loses its last address, or has one again, is told as a trouble."""
    was, had_failed_over = (old.sites, old.has_failed_over) if old else ((), False)
    if not new.sites or (was, had_failed_over) == (new.sites, new.has_failed_over):
        return
    if new.has_failed_over:
        reason, text = Trouble.FAILED_OVER.begins, _failover(new)
    elif had_failed_over:
        reason, text = Trouble.FAILED_OVER.ends, f"{Trouble.FAILED_OVER.over}: it is served by {sites(new.sites)}"
    elif was:
        reason, text = "SitesChanged", f"is now served by {sites(new.sites)}, in place of {sites(was)}"
    else:
        return
    yield News(_subject(own, name, new)[1], reason, f"{name} {text}", new.has_failed_over, name)


def _falling_back_elsewhere(desired: Snapshot, own: Troubles, name: str, roles: Roles, here: str) -> Iterator[Finding]:
    """Only for a name that this site shares. In an offer, a node's own name looks like one that falls back."""
    others = {site: marks for site, marks in roles.marks.items() if site != here}
    if others and any(not decision.merged.own for decision in desired.decisions(name)):
        marks = ", ".join(sorted({mark.name for of_site in others.values() for mark in of_site}))
        text = f"is falling back on marked nodes of {sites(list(others))} ({marks})"
        yield Finding(Trouble.FALLING_BACK, *_subject(own, name, roles), text)


def _has_sound_member(offered: OfferedName | None) -> bool:
    return any(g.members and not g.doubted for share in (offered.shares if offered else ()) for g in share.groups)

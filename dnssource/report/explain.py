"""Why a name lists what it lists, told from the Decisions that made its records, and where DNS differs from that."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches

from msgspec.structs import replace

from dnssource.derive.contribution import Slot
from dnssource.derive.decisions import Redecided
from dnssource.derive.select.decision import Decision
from dnssource.derive.select.marks import DELETED, Cause
from dnssource.derive.select.members import Roster
from dnssource.desired.rrsets import slot_of
from dnssource.desired.snapshot import Snapshot
from dnssource.model.duration import format_duration
from dnssource.model.errors import Failure, quote, some
from dnssource.model.names import fold, parse_address
from dnssource.model.objects import Ref
from dnssource.model.pacing import gathered
from dnssource.model.record import Key
from dnssource.model.selector import Selector
from dnssource.outputs.base import Difference
from dnssource.report.answers import Answer, effect_on_answer
from dnssource.report.departures import outlooks
from dnssource.report.members import cause_views, members, strays, unprobed
from dnssource.report.plan import step_views
from dnssource.report.subjects import names_elsewhere, resources_called, wildcard_over
from dnssource.report.troubles import Troubles
from dnssource.report.view import View
from dnssource.report.views import (
    AnswerView,
    Effect,
    Explanation,
    NameView,
    SourceView,
)
from dnssource.runtime.engine import Engine
from dnssource.sites.offering import may_alter_offer
from dnssource.sites.site import Site

_MAX_SUBJECT = 330  # service/NAMESPACE/NAME and any DNS name are shorter; matching is quadratic in the length
_MAX_CANDIDATES = 200  # matching them all would hold up DNS on a large cluster


class Unknown(Failure):
    """The subject of a question does not exist. The message offers the nearest that do."""

    def __init__(self, subject: str, known: Iterable[str], hint: str = "") -> None:
        text = subject[:_MAX_SUBJECT]
        pieces = {text[i : i + 3] for i in range(len(text))}
        likely = sorted(known, key=lambda other: -sum(piece in other for piece in pieces))[:_MAX_CANDIDATES]
        nearest = get_close_matches(text, likely, cutoff=0.5)
        offer = f"; nearest: {', '.join(nearest)}" if nearest else ""
        super().__init__(f"{quote(subject)} is not known{hint}{offer}")


def _order(slot: Slot) -> tuple[str, str, str]:
    return slot.name, slot.set_identifier, slot.sender or ""


def matching(desired: Snapshot, selector: str) -> list[str]:
    """The nodes that a label selector picks. A bad one, like one that picks none, is Unknown: it is likely mistyped."""
    try:
        parsed = Selector.parse(selector)
    except ValueError as error:
        raise Unknown(selector, (), f" ({error})") from None
    if not (found := sorted(name for name, node in desired.nodes.objects.items() if parsed.matches(node.labels))):
        raise Unknown(selector, (), " (no node has such labels)")
    return found


class Explainer:
    """Explains a name, node, address or object. Without a running instance's `view`, it knows only what is desired."""

    def __init__(self, engine: Engine, view: View | None = None, differences: Sequence[Difference] = ()) -> None:
        self._engine, self._desired, self._differences = engine, engine.snapshot, differences
        self._problems = view.problems() if view else sorted(self._desired.derived.problems())
        self._instance, self._troubles = view, view.troubles(self._desired) if view else Troubles(self._desired)
        self._site = view and view.site
        self._elsewhere = " (for another site's node, ask its own site)" if self._site else ""
        self._targets = view.history.targets if view else None
        self._served = view.served if view else None
        self._held = view.holds.held if view else {}

    async def explain(self, subject: str, *cordon: str, selector: str = "") -> Explanation:
        """Supposes that the nodes in `cordon`, and those that `selector` picks, are all cordoned.

        The subject may then be left out.
        """
        named = (node.removeprefix("node/") for node in cordon if node)
        nodes = list(dict.fromkeys((*named, *(matching(self._desired, selector) if selector else ()))))
        if not subject and len(nodes) > 1:
            explanation = Explanation(f"{len(nodes)} nodes", [], [], [])
        else:
            explanation = self._subject(subject or f"node/{''.join(nodes)}")
        if self._site:
            explanation = await self._with_answers(self._site, explanation)
        if not nodes:
            return await self._with_outlook(explanation)
        for node in nodes:
            if node not in self._desired.nodes.objects:
                raise Unknown(node, self._desired.nodes.objects)
        names = {view.name for view in explanation.names}
        changes = sorted(await self._engine.suppose_cordoned(*nodes), key=lambda change: _order(change.slot))
        asked = [change for change in changes if not subject or change.slot.name in names]
        found = self._effects_among_sites(self._site, asked) if self._site else map(self._effect, asked)
        effects = await gathered(found, self._engine.clock)
        return replace(explanation, cordon=",".join(nodes), effects=list(filter(None, effects)))

    async def _with_answers(self, site: Site, explanation: Explanation) -> Explanation:
        """So far it tells what this site offers, and only names the answers that belong in it."""

        def restated(view: NameView) -> NameView:
            return replace(view, members=list(map(Answer(site, view.name).restated, view.members)))

        names = await gathered(map(restated, explanation.names), self._engine.clock)
        answers = await gathered((Answer(site, each.name).view() for each in explanation.answers), self._engine.clock)
        return replace(explanation, names=names, answers=[answer for answer in answers if answer.sites])

    async def _with_outlook(self, explanation: Explanation) -> Explanation:
        """For a node with a mark of its own, or a deleted one: whether it is safe to stop."""
        known, node = self._desired.nodes, explanation.subject.removeprefix("node/")
        is_out = node in known.own_marks or node not in known.objects
        if not (self._instance and explanation.subject.startswith("node/") and is_out):
            return explanation
        found = await outlooks(self._instance, [node])
        return replace(explanation, notes=[*(outlook.text for outlook in found.values()), *explanation.notes])

    def _subject(self, subject: str) -> Explanation:
        is_only_a_node = subject in self._desired.nodes.objects and not self._desired.names.at(subject)
        if subject.startswith("node/") or is_only_a_node:
            return self._node(subject.removeprefix("node/"))
        if "/" in subject:
            return self._object(subject)
        address = as_address(subject)
        return self._address(address) if address else self._name(fold(subject))

    def _name(self, name: str) -> Explanation:
        decisions, derivations = self._desired.names.at(name), self._desired.derived.derivations
        claims = [c for c in self._desired.claims_at(name) if not any(d.slot.sender == c.resource for d in decisions)]
        wanted_by = [ref for ref, derivation in derivations.items() if name in derivation.names]
        notes = [f"external-dns wants a {claim.type} record here for {claim.resource or 'itself'}" for claim in claims]
        notes += (f"{ref}: {note}" for ref in sorted(wanted_by) if (note := derivations[ref].note))
        rosters = [decision.membership.roster for decision in decisions]
        if left_out := sorted({node for each in rosters for node in each.candidates.keys() - each.members.keys()}):
            notes.append(f"listed, but left out by a selector or `access`: {some(left_out)}")
        is_elsewhere = any(name in offer.names for offer in self._desired.peers.values())
        if not decisions and not claims:
            notes.insert(0, "this site has no record of its own" if is_elsewhere else "no record")
        explanation = self._explanation(name, notes, decisions, map(str, wanted_by), names=[name])
        if decisions or claims or wanted_by or is_elsewhere or explanation.differences:
            return explanation
        if not (wildcard := wildcard_over(self._desired, name)):
            raise Unknown(name, self._subjects())
        covering = self._name(wildcard)
        return replace(covering, subject=name, notes=[f"the wildcard {wildcard} answers for it", *covering.notes])

    def _address(self, address: str) -> Explanation:
        known = self._desired.nodes
        everything = self._desired.names.decisions.values()
        # Names on one pool share their roster, so thousands of members are searched once.
        found = {roster: _member_with(roster, address) for roster in {d.membership.roster for d in everything}}
        listing = {roster for roster, key in found.items() if key or address in roster.strays}
        decisions = [decision for decision in everything if decision.membership.roster in listing]
        nodes = {roster.members[key].node for roster, key in found.items() if key}
        nodes.update(name for name, info in known.infos.items() if address in info.addresses)
        nodes.update(filter(None, [known.deleted.get(address)]))
        serving, cached = set(self._serving(address)), self._cached(address)
        if not (decisions or nodes or serving or cached):
            raise Unknown(address, (a for info in known.infos.values() for a in info.addresses), self._elsewhere)
        notes = [f"it is on {', '.join(f'node/{node}' for node in sorted(nodes)) or 'no node'}"]
        notes += [] if decisions else ["no name wants it"]
        notes += (
            f"caches may keep it under {key} for {format_duration(math.ceil(seconds))}"
            for key, seconds in sorted(cached.items())
            if key not in serving
        )
        causes = (cause for node in sorted(nodes) for cause in known.marks.get(node, ()))
        return self._explanation(address, notes, decisions, (), address, (key.name for key in serving), causes)

    def _object(self, subject: str) -> Explanation:
        """A Service, or any object for which external-dns sends records. A Gateway has those of its routes."""
        desired = self._desired
        if not (resources := resources_called(desired, subject)):
            raise Unknown(subject, self._subjects(), self._why_unknown(subject))
        derivations = list(filter(None, (desired.derived.derivations.get(Ref.parse(each)) for each in resources)))
        claims = sorted((claim for claim in desired.claims() if claim.resource in resources), key=lambda c: c.key)
        slots = {Slot(each.name, each.terms.set_identifier) for found in derivations for each in found.contributions}
        slots.update(slot_of(claim) for claim in claims if desired.follows_nodes(claim))
        decisions = [desired.names.decisions[slot] for slot in slots & desired.names.decisions.keys()]
        notes = [("" if slots else "no record: ") + each.note for each in derivations if each.note]
        notes += (f"{c.key} follows no node: {some(c.targets)}" for c in claims if not desired.follows_nodes(c))
        if not decisions and not notes:
            notes.append("no record: external-dns wanted none for it in its latest sync")
        names = {*(claim.key.name for claim in claims), *(name for each in derivations for name in each.names)}
        return self._explanation(subject, notes, decisions, resources, names=names)

    def _why_unknown(self, subject: str) -> str:
        if subject.startswith("service/"):
            return " (a Service outside --source, --namespace, --label-filter or --service-type-filter is not read)"
        if not self._instance:
            return " (only a running instance knows the records that external-dns sends)"
        return "" if self._desired.sent.synced else " (external-dns has not synced yet)"

    def _node(self, name: str) -> Explanation:
        known, subject = self._desired.nodes, f"node/{name}"
        decisions = self._desired.names.involving({name})
        if name not in known.objects and not decisions:
            raise Unknown(subject, (f"node/{other}" for other in known.objects), self._elsewhere)
        derivation = self._desired.derived.derivations.get(Ref("node", "", name))
        notes = [self._held[name].summary(self._engine.clock.now())] if name in self._held else []
        if name in known.infos and not known.infos[name].addresses:
            notes.append("it has no address")
        notes += [] if decisions else ["it is a member of no name"]
        if passed_over := self._passing_over(name):
            notes.append(f"it is listed for {some(passed_over)}, but a selector or `access` leaves it out")
        if derivation and derivation.note and "node" in self._desired.rules.naming.sources:
            notes.append(f"no name of its own: {derivation.note}")
        causes = self._desired.nodes.marks.get(name, ()) if name in known.objects else (DELETED,)
        addresses = known.infos[name].targets if name in known.infos else ()
        serving = (key.name for address in addresses for key in self._serving(address))
        return self._explanation(subject, notes, decisions, [subject], name, serving, causes)

    def _explanation(
        self,
        subject: str,
        notes: list[str],
        decisions: Sequence[Decision],
        resources: Iterable[str],
        only: str = "",
        names: Iterable[str] = (),
        causes: Iterable[Cause] = (),
    ) -> Explanation:
        """`only` is the one node or address to show of each name. `names` are more at which DNS may differ."""
        about, concerned = set(resources), {*names, *(decision.slot.name for decision in decisions)}
        problems = [problem for problem in self._problems if problem.resource in about]
        differences = step_views(step for step in self._differences if step.key.name in concerned)
        views = [self._view(decision, only) for decision in sorted(decisions, key=lambda each: _order(each.slot))]
        troubles = [str(each) for name in sorted(concerned) for each in self._troubles.at(name)]
        answers = [AnswerView(name, (), []) for name in sorted(concerned)] if self._site and not only else []
        return Explanation(
            subject,
            notes,
            views,
            problems,
            cause_views(causes),
            differences=differences,
            troubles=troubles,
            answers=answers,
        )

    def _view(self, decision: Decision, only: str) -> NameView:
        roster, contributions = decision.membership.roster, decision.merged.contributions
        if not only:
            listed = [*members(self._desired, decision, sorted(roster.members), self._served), *strays(decision)]
        elif node := only if only in roster.members else _member_with(roster, only):
            listed = [*members(self._desired, decision, [node], self._served)]
        else:
            listed = [stray for stray in strays(decision) if only in stray.addresses]
        sources = (SourceView(contribution.terms.resource, contribution.origin) for contribution in contributions)
        return NameView(
            name=decision.slot.name,
            set_identifier=decision.slot.set_identifier,
            sources=[] if only else list(dict.fromkeys(sources)),
            records=() if only else decision.records,
            size=len(roster),
            floor=decision.floor,
            cap=1 if roster.is_cname else decision.merged.cap,
            own=decision.merged.own,
            falling_back=decision.falling_back,
            overruled=self._desired.overrules(decision),
            members=listed,
            probes_ignored=decision.ignores_probes,
            held_by=self._desired.winner(decision),
            on_spares=decision.on_spares,
            unprobed="" if only else unprobed(self._desired, decision),
        )

    def _effect(self, change: Redecided) -> Effect | None:
        slot, old, new = change
        if not old or not new or self._desired.overrules(old):
            return None
        if old.records == new.records and (old.falling_back or not new.falling_back):
            return None
        before, after = ({target for record in each.records for target in record.targets} for each in (old, new))
        removed, added = sorted(before - after), sorted(after - before)
        return Effect(slot.name, slot.set_identifier, removed, added, new.falling_back, new.on_spares)

    def _effects_among_sites(self, site: Site, changes: Sequence[Redecided]) -> Iterator[Effect | None]:
        desired = self._desired
        decisions = {**desired.names.decisions, **{slot: new for slot, _, new in changes if new}}
        derived = desired.derived._replace(names=desired.names._replace(decisions=decisions))
        supposed = Snapshot(derived, desired.sent, desired.peers, ready=True)
        for change in filter(may_alter_offer, changes):
            if change.old and change.new and not desired.overrules(change.old):
                yield effect_on_answer(site, supposed, change.old, change.new)

    def _passing_over(self, node: str) -> list[str]:
        rosters = self._desired.names.rosters.items()
        uses = (use for roster, use in rosters if node in roster.candidates and node not in roster.members)
        return sorted({slot.name for use in uses for slot in use.slots})

    def _serving(self, address: str) -> Iterable[Key]:
        return self._targets.serving(address) if self._targets else ()

    def _cached(self, address: str) -> dict[Key, float]:
        """The records that had it, with the seconds for which caches may still keep it."""
        cached, now = self._targets.cached(address) if self._targets else {}, self._engine.clock.now()
        return {key: each.until - now for key, each in cached.items() if each.until > now}

    def _subjects(self) -> set[str]:
        desired = self._desired
        senders = (claim.resource for claim in desired.sent.claims.values())
        return {
            *desired.names.slots,
            *map(str, desired.derived.derivations),
            *filter(None, senders),
            *names_elsewhere(desired),
        }


def as_address(subject: str) -> str:
    """Empty if it is not an address."""
    with contextlib.suppress(ValueError):
        return parse_address(subject)
    return ""


def _member_with(roster: Roster, address: str) -> str:
    found = (key for key, member in roster.members.items() if address in member.addresses)
    return next(found, "")

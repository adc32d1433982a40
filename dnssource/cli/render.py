"""Tables and colour on a terminal, plain columns in a pipe. Nothing printed is ever read as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dnssource.desired.peers import Contact
from dnssource.model.duration import format_duration
from dnssource.model.errors import Problem, counted, printable, some
from dnssource.model.record import Record
from dnssource.report import views

_MAX_PADDING = 60  # so that one name with a hundred targets does not widen every line
_LISTED = 10  # names in trouble
_COLOURS = {
    "published": "green",
    "fallback": "yellow",
    "withheld": "red",
    "capped": "dim",
    "spare": "dim",
    "offered": "dim",
}
_console = Console()


def show_records(records: Iterable[Record]) -> None:
    rows = [(_title(r.name, r.set_identifier), r.type, str(r.ttl), ", ".join(r.targets), r.resource) for r in records]
    _table(("NAME", "TYPE", "TTL", "TARGETS", "RESOURCE"), rows)


def show(view: views.JsonView) -> None:
    match view:
        case views.Status():
            _status(view)
        case views.Plan():
            _plan(view)
        case views.Explanation():
            _explanation(view)
        case views.Drain(drained=True):
            _line(f"{view.node} is drained: it is in no shared name, and no cache can still have it")
        case views.DrainList():
            for drain in view.nodes:
                show(drain)


def _status(status: views.Status) -> None:
    _line(f"dnssource {status.version}: {'ready' if status.ready else 'not ready'}", "bold")
    if status.dry_run:
        _line("This is a dry run: nothing that external-dns or a push would write is written.", "yellow")
    _line(f"Backend:        {status.backend}" + (f" (failing: {status.backend_error})" if status.backend_error else ""))
    if lease := status.lease:
        role = "this replica, which writes" if lease.held else "another replica"
        _line(f"Lease:          {lease.name}, held by " + (f"{lease.holder} ({role})" if lease.holder else "nobody"))
    _line(f"Last sync:      {status.last_sync or 'none yet'}")
    _line(f"Pending pushes: {status.pending}")
    _line(f"Records:        {status.records} derived, from {status.nodes} nodes")
    _line("")
    states = ((w, f"failing: {w.error}" if w.error else "ok" if w.listed else "listing") for w in status.watches)
    _table(("WATCH", "OBJECTS", "STATE"), [(watch.resource, str(watch.objects), state) for watch, state in states])
    _line("")
    if status.sites:
        _sites(status.sites)
    for empty in status.no_address[:_LISTED]:
        _line(f"{empty.message} ({empty.resource})", "red")
    if len(status.no_address) > _LISTED:
        _line(f"and {len(status.no_address) - _LISTED} more with no address, which -o json lists", "red")
    if status.lost_a_node:
        _line(f"Names that have lost a node: {status.lost_a_node}")
    if status.withheld:
        _table(("WITHHELD", "COUNT", "NODES"), [(g.reason, str(len(g.nodes)), some(g.nodes)) for g in status.withheld])
    else:
        _line("No node is withheld.")
    if status.still_served:
        _line(f"Still served, by a floor or a toleration: {some(status.still_served)}", "yellow")
    if status.on_spares:
        _line(f"On spares: {some(status.on_spares)}", "yellow")
    if status.falling_back:
        _line(f"Falling back: {some(status.falling_back)}", "yellow")
    if status.probes:
        _probes(status.probes)
    if status.holds:
        _holds(status.holds)
    _problems(status.problems)
    if status.faults:
        _line(f"Faults: {'; '.join(status.faults)}", "red")


def _sites(sites: views.SitesStatus) -> None:
    rows = [(sites.name, "-", "this site", "-", str(sites.serves))]
    for peer in sites.peers:
        is_heard = peer.contact is Contact.HEARD
        state = f"{peer.contact}: {peer.error}" if peer.error and not is_heard else peer.contact
        when = "just now" if is_heard else peer.last_heard or "never"
        rows.append((peer.name, peer.address, state, when, str(peer.serves)))
    _table(("SITE", "ADDRESS", "STATE", "LAST HEARD", "NAMES SERVED"), sorted(rows))
    _line("")
    if sites.failed_over:
        _line(f"Failed over: {some(sites.failed_over)}", "yellow")
    if sites.nothing_to_offer:
        _line(f"Served by other sites, with nothing from this one: {some(sites.nothing_to_offer)}", "yellow")


def _probes(probes: views.ProbesStatus) -> None:
    _line("")
    _line(f"Probes: {probes.passing} passing, {probes.failing} failing, {probes.unknown} not yet known")
    if probes.slowed:
        every = f"every {probes.published_interval:g}s, and others every {probes.other_interval:g}s"
        _line(f"Past the bound on the rate, so detection is slower: published nodes are probed {every}.", "yellow")
    if probes.ignored_in:
        _line(f"Most probes fail, so no more nodes are withheld for them, in: {some(probes.ignored_in)}", "yellow")
    if probes.troubled:
        rows = [(p.node, p.url, p.host or "-", p.state, p.since, p.last) for p in probes.troubled]
        _table(("NODE", "PROBE", "HOST", "STATE", "SINCE", "LAST"), rows)


def _probe(probe: views.ProbeView) -> str:
    return f"{probe.url} " + (f"{probe.state} since {probe.since} ({probe.last})" if probe.since else "not probed")


def _holds(holds: views.HoldsView) -> None:
    limit = format_duration(holds.max_hold)
    if holds.held:
        _line("")
        rows = [(held.node, format_duration(held.remaining), held.name or "-", held.reason) for held in holds.held]
        _table(("HELD", "LEFT", "FOR", "WHY"), rows)
    else:
        _line(f"No drain is held now. One would be for at most {limit}.")
    if holds.outlasting:
        _line(f"Warning: caches outlast the hold that an autoscaler allows for {some(holds.outlasting)}", "yellow")
    if holds.error:
        _line(f"An eviction was admitted without a verdict: {holds.error}", "yellow")


def _plan(plan: views.Plan) -> None:
    if plan.dry_run:
        _line("This is a dry run: none of this is written.", "yellow")
    if not plan.last_sync:
        _line("external-dns has not synced since the start, so changes to its own records may be missing.", "yellow")
    if plan.changes:
        _steps(plan.changes)
    else:
        _line("DNS holds what it should.")
    if plan.omitted:
        _line(f"--all also shows {counted(plan.omitted, 'difference')} that external-dns will never write.")
    notes = {step.note for step in plan.changes}
    _problems([problem for problem in plan.problems if problem.message not in notes])


def _steps(steps: list[views.DifferenceView]) -> None:
    columns = {
        "NAME": [_title(step.name, step.set_identifier) for step in steps],
        "TYPE": [step.type for step in steps],
        "ZONES": [", ".join(step.zones) for step in steps],
        "SERVED": [_state(step.old) for step in steps],
        "WANTED": [_state(step.new) for step in steps],
        "BY": [step.by for step in steps],
        "NOTE": [step.note for step in steps],
    }
    if not any(columns["ZONES"]):
        del columns["ZONES"]
    _table(list(columns), zip(*columns.values(), strict=True))


def _state(state: views.RecordState | None) -> str:
    if not state:
        return "-"
    details = ([f"TTL {state.ttl}"] if state.ttl else []) + [f"{n}={value}" for n, value in state.properties.items()]
    return ", ".join(state.targets) + (f" ({', '.join(details)})" if details else "")


def _explanation(explanation: views.Explanation) -> None:
    _line(explanation.subject + (f": {_causes(explanation.causes)}" if explanation.causes else ""), "bold")
    for trouble in explanation.troubles[:_LISTED]:
        _line(trouble, "yellow")
    if len(explanation.troubles) > _LISTED:
        _line(f"and {len(explanation.troubles) - _LISTED} more like these, which -o json lists", "yellow")
    for note in explanation.notes:
        _line(note)
    for answer in explanation.answers:
        _answer(answer, titled=answer.name != explanation.subject)
    if any(view.sources for view in explanation.names):
        for view in explanation.names:
            _name(
                view,
                titled=_title(view.name, view.set_identifier) != explanation.subject,
                shared=bool(explanation.answers),
            )
    elif explanation.names:
        rows = [(_title(view.name, view.set_identifier), *_member(view, view.members[0])) for view in explanation.names]
        _table(("NAME", "ADDRESSES", "VERDICT", "WHY"), rows)
    if explanation.differences:
        _line("")
        _line("DNS does not serve what is wanted:", "yellow")
        _steps(explanation.differences)
    _problems(explanation.problems)
    if explanation.cordon:
        _effects(explanation.cordon, explanation.effects)


def _answer(answer: views.AnswerView, titled: bool) -> None:
    if titled:
        _line("")
        _line(answer.name, "bold")
    for record in answer.records:
        _line(f"DNS answers {_record(record)}")
    rows = []
    for offer in answer.sites:
        site = f"{offer.site} (this site)" if offer.own else offer.site
        when = "-" if offer.own else offer.last_heard or "never" if offer.state == "silent" else "just now"
        rows.append((site, str(offer.priority), offer.state, f"{offer.served} of {offer.offered}", when))
    _table(("SITE", "PRIORITY", "STATE", "SERVED", "LAST HEARD"), rows)
    if others := [(offer.site, *_peers_member(member)) for offer in answer.sites for member in offer.members]:
        _line("")
        _table(("SITE", "NODE", "ZONE", "ADDRESSES", "VERDICT", "WHY"), others)


def _peers_member(member: views.MemberView) -> tuple[str, ...]:
    why = _causes(member.causes) or ("most of its site's probes fail" if member.probe_ignored else "-")
    return member.node or "-", member.zone or "-", " ".join(member.addresses + member.hosts), member.verdict, why


def _record(record: Record) -> str:
    return f"{record.type} {', '.join(record.targets)}" + (f" (TTL {record.ttl})" if record.ttl else "")


def _name(view: views.NameView, titled: bool, shared: bool) -> None:
    if titled or shared:
        _line("")
    if titled:
        _line(_title(view.name, view.set_identifier), "bold")
    for source in view.sources:
        _line(f"From {source.resource}: {source.origin}")
    if view.overruled:
        _line(f"Not in effect: {view.held_by or 'another record'} has this name.", "yellow")
    for record in view.records:
        _line(f"This site offers {_record(record)}" if shared else _record(record))
    if view.members:
        lacking = "; nothing to offer" if shared else "; no record"
        state = "; falling back" if view.falling_back else "" if view.records else lacking
        state += "; on its spares" if view.on_spares else ""
        _line(f"Members {view.size}, floor {view.floor}, cap {view.cap or 'none'}{state}")
        rows = [(member.node or "-", member.zone or "-", *_member(view, member)) for member in view.members]
        _table(("NODE", "ZONE", "ADDRESSES", "VERDICT", "WHY"), rows)
    for sentence in view.unprobed.splitlines():
        _line(sentence)


def _member(view: views.NameView, member: views.MemberView) -> tuple[str, str, str]:
    unmarked = "nothing is withheld from this name" if view.own else "no mark"
    unmarked = "too many probes fail to withhold it" if member.probe_ignored else unmarked
    unmarked = "a spare that is needed now" if member.spare else unmarked
    why = {
        "published": unmarked if member.node else "on no node",
        "fallback": "its own name" if view.own else f"kept by the floor of {view.floor}",
        "capped": f"not among the {view.cap} that the cap picks",
        "withheld": "a spare" if member.spare else "",
        "spare": "not needed now",
        "offered": "not served, since other members come first",
    }[member.verdict]
    is_ignored = member.probe_ignored and member.verdict != "offered"
    probes = ", ".join(map(_probe, member.probes)) + (", ignored" if is_ignored else "")
    effect = "not in effect" if view.overruled else "still in DNS" if member.still_in_dns else ""
    reasons = (_causes(member.causes), why, probes, effect)
    return " ".join(member.addresses + member.hosts), member.verdict, "; ".join(filter(None, reasons))


def _effects(nodes: str, effects: list[views.Effect]) -> None:
    _line("")
    _line(f"Cordoning {some(nodes.split(','))} would change {'these names:' if effects else 'nothing.'}", "bold")
    rows = []
    for effect in effects:
        removed, added = " ".join(effect.removed) or "-", " ".join(effect.added) or "-"
        floor = "would fall back" if effect.falls_back else "on its spares" if effect.on_spares else ""
        moved = f"would be served by {', '.join(effect.sites)}" if effect.sites else ""
        floor = "; ".join(filter(None, (floor, moved)))
        rows.append((_title(effect.name, effect.set_identifier), removed, added, floor))
    if rows:
        _table(("NAME", "REMOVED", "ADDED", "FLOOR"), rows)


def _problems(problems: list[Problem]) -> None:
    for problem in problems:
        _line(f"Problem: {problem.resource}: {problem.message}", "yellow")


def _causes(causes: list[views.CauseView]) -> str:
    return ", ".join(f"{cause.mark} ({cause.detail})" for cause in causes)


def _title(name: str, set_identifier: str) -> str:
    return f"{name} ({set_identifier})" if set_identifier else name


def _line(text: str, style: str = "") -> None:
    _console.print(Text(printable(text), style), soft_wrap=True)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    if _console.is_terminal:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for title in header:
            table.add_column(title, overflow="fold")
        for row in cells:
            styles = (_COLOURS[cell] if title == "VERDICT" else "" for title, cell in zip(header, row, strict=True))
            table.add_row(*map(Text, row, styles))
        _console.print(table)
        return
    widths = [min(max(map(len, column)), _MAX_PADDING) for column in zip(header, *cells, strict=True)]
    for line in (header, *cells):
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())

"""The JSON behind /ui, which is not public. Searching and cutting happen here, so it stays small on any cluster.

Each key of `overview` is drawn into the element of that id, by the function of that name in `api/ui/parts.js`.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import chain, islice

from dnssource.derive.select.decision import Decision
from dnssource.desired.snapshot import Snapshot
from dnssource.model.pacing import gathered, paced
from dnssource.outputs.base import Difference, Writer
from dnssource.report.answers import Answer
from dnssource.report.departures import Departures, departures
from dnssource.report.flags import NAME_FLAGS, NodeState, Row, node_states, rows
from dnssource.report.headline import alerts, headline
from dnssource.report.journal import Journal
from dnssource.report.members import cause_views, members, strays
from dnssource.report.plan import step_views
from dnssource.report.search import Search
from dnssource.report.status import status
from dnssource.report.view import View
from dnssource.report.views import MemberView, Status

# About what a person scans before searching.
_ZONES, _NODES, _NODES_PER_ZONE, _NAMES, _MEMBERS, _LINES = 24, 120, 10, 100, 8, 20
_NODE_RANK = {state: rank for rank, state in enumerate(NodeState)}
_TROUBLED = NodeState.FAILING, NodeState.UNWRITTEN, NodeState.SERVED, NodeState.WITHHELD

_Json = dict[str, object]


async def overview(view: View, steps: Sequence[Difference], journal: Journal, text: str) -> _Json:
    """A search narrows the names and the nodes. It hides no count, problem or wait."""
    state, desired, clock = status(view), view.snapshot, view.engine.clock
    states = await paced(node_states(desired, view.served, set(state.still_served), view.sharing), clock)
    names = await paced(rows(desired, view.troubles(desired), view.sharing), clock)
    search = Search(desired, states, text)
    found, nodes = search.names(names), {node: states[node] for node in search.nodes & states.keys()}
    leaving = await departures(view, search.nodes)
    first_steps = heapq.nsmallest(_LINES, steps, key=lambda step: (step.by is Writer.NONE, step.key))
    first_names = heapq.nsmallest(_NAMES, found, key=_name_rank)
    sought = search.nodes if text else set()
    shown = await gathered((_name(view, desired, row, sought) for row in first_names), clock)
    return {
        "headline": headline(view, state, steps, leaving),
        "alerts": alerts(state),
        "summary": {"backend": state.backend, "records": state.records, "lastSync": state.last_sync},
        "sites": state.sites and {"name": state.sites.name, "serves": state.sites.serves, "peers": state.sites.peers},
        "counts": {"names": _flag_counts(names), "nodes": _state_counts(states), "problems": len(state.problems)},
        "nameTotals": len(found),
        "nodeTotals": len(nodes),
        "names": _part(shown, len(found), sum(bool(row.flags) for row in found)),
        "zones": _zones(desired, nodes, leaving),
        "waiting": {"nodes": _leaving(state, leaving), "plan": _part(step_views(first_steps), len(steps))},
        "problems": _part(state.problems[:_LINES], len(state.problems)),
        "recent": list(journal.recent.entries),
    }


def _part(items: Iterable[object], total: int, troubled: int = 0) -> _Json:
    """The start of a list that has what is in trouble first. The counts are of the whole list."""
    return {"items": list(items), "total": total, "troubled": troubled}


def _flag_counts(names: Iterable[Row]) -> list[tuple[str, int]]:
    """Of names, as in `status`: one that has several sets counts once."""
    counts = Counter(flag for flag, _ in {(flag, row.slot.name) for row in names for flag in row.flags})
    return [(flag, counts[flag]) for flag in NAME_FLAGS if counts[flag]]


def _state_counts(nodes: Mapping[str, NodeState]) -> list[tuple[str, int]]:
    counts = Counter(nodes.values())
    return [(state, counts[state]) for state in _TROUBLED if counts[state]]


def _leaving(state: Status, leaving: Departures) -> _Json:
    held = {each.node: each for each in state.holds.held} if state.holds else {}
    nodes = dict.fromkeys((*islice(held, _LINES), *leaving.outlooks))
    outlooks = {node: outlook._asdict() for node, outlook in leaving.outlooks.items()}
    lines = ({"node": node, "held": held.get(node), "outlook": outlooks.get(node)} for node in nodes)
    return _part(lines, len(held.keys() | leaving.awaited))


def _zones(desired: Snapshot, nodes: Mapping[str, NodeState], leaving: Departures) -> _Json:
    by_zone = defaultdict(list)
    for node, state in nodes.items():
        by_zone[desired.nodes.infos[node].zone].append((_NODE_RANK[state], node))
    trouble = {zone: sum(nodes[node] in _TROUBLED for _, node in among) for zone, among in by_zone.items()}

    def node_view(node: str) -> _Json:
        causes, outlook = cause_views(desired.nodes.marks.get(node, ())), leaving.outlooks.get(node)
        return {"node": node, "state": nodes[node], "causes": causes, "outlook": outlook and outlook._asdict()}

    def zone_view(zone: str) -> _Json:
        shown = heapq.nsmallest(max(_NODES // len(by_zone), _NODES_PER_ZONE), by_zone[zone])
        return {"zone": zone, "nodes": _part((node_view(node) for _, node in shown), len(by_zone[zone]), trouble[zone])}

    first = heapq.nsmallest(_ZONES, by_zone, key=lambda zone: (-trouble[zone], zone))
    return _part(map(zone_view, first), len(by_zone), sum(map(bool, trouble.values())))


def _name_rank(row: Row) -> tuple[int, bool, str, str]:
    worst = NAME_FLAGS.index(row.flags[0]) if row.flags else len(NAME_FLAGS)
    return worst, row.slot.name.startswith("_"), row.slot.name, row.slot.set_identifier


def _name(view: View, desired: Snapshot, row: Row, sought: Set[str]) -> _Json:
    decision = row.decision
    fixed = decision.merged.fixed if decision else ()
    own = _members(view, desired, decision, sought) if decision else []
    answer = view.site and Answer(view.site, row.slot.name)
    return {
        "name": row.slot.name,
        "setIdentifier": row.slot.set_identifier,
        "resource": row.resource,
        "flags": row.flags,
        "why": row.why,
        "size": len(decision.membership.roster) if decision else 0,
        "heldBy": desired.winner(decision) if decision else "",
        "fixed": [f"{each.type} {target}" for each in fixed for target in each.targets[:_MEMBERS]],
        "members": list(map(answer.restated, own)) if answer else own,
        "sites": answer.view(_MEMBERS).sites if answer else [],
    }


def _members(view: View, desired: Snapshot, decision: Decision, sought: Set[str]) -> list[MemberView]:
    membership = decision.membership
    everyone, troubled = membership.roster.members, [*membership.probed.ignored, *membership.causes]
    wanted = (node for node in islice(sought, _MEMBERS // 2) if node in everyone)
    # Some of those that are listed show beside those in trouble, however many these are.
    groups = wanted, troubled[: _MEMBERS // 2], decision.listed, troubled, everyone
    keys = dict.fromkeys(key for group in groups for key in islice(group, _MEMBERS))
    shown = members(desired, decision, sorted(islice(keys, _MEMBERS)), view.served)
    return list(islice(chain(shown, strays(decision)), _MEMBERS))

"""The words that the page puts on names and nodes. It shows, counts, sorts and searches by the same ones."""

from collections import defaultdict
from collections.abc import Mapping, Set
from enum import StrEnum
from typing import NamedTuple

from dnssource.derive.contribution import Slot
from dnssource.derive.select.decision import Decision
from dnssource.desired.snapshot import Snapshot
from dnssource.model.steps import Steps
from dnssource.report.listed import failing_unheeded, left_in_dns
from dnssource.report.troubles import Trouble, Troubles, has_lost_a_node
from dnssource.served.targets import Targets

LOST_CONFLICT, LOST_NODE = "lost a conflict", "lost a node"
NAME_FLAGS = (*(trouble.flag for trouble in Trouble), LOST_CONFLICT, LOST_NODE)  # worst first


class NodeState(StrEnum):
    """Worst first."""

    FAILING = "probe fails"  # and it is not withheld for that, because too many do
    UNWRITTEN = "still in DNS"
    SERVED = "still served"
    WITHHELD = "withheld"
    NO_ADDRESS = "without an address"
    UNUSED = "in no name"
    PUBLISHED = "published"


class Row(NamedTuple):
    """One name on the page. It has no decision where nothing gives it a target."""

    slot: Slot
    resource: str
    decision: Decision | None
    flags: tuple[str, ...]  # worst first
    why: str = ""  # it has no address


def rows(desired: Snapshot) -> Steps[list[Row]]:
    findings, found = defaultdict(list), []
    for finding in Troubles(desired).all:
        findings[finding.slot].append(finding)
    for slot, decision in desired.names.decisions.items():
        own, resource = findings.pop(slot, []), decision.merged.contributions[0].terms.resource
        if not desired.overrules(decision):
            flags = (*(each.trouble.flag for each in own), *([LOST_NODE] if has_lost_a_node(decision) else []))
            why = next((each.text for each in own if each.trouble is Trouble.NO_ADDRESS), "")
            found.append(Row(slot, resource, decision, flags, why))
        elif slot.sender is None:  # external-dns's version of a name that we derive is the same name, and no loser
            found.append(Row(slot, resource, decision, (LOST_CONFLICT,)))
        yield
    undecided = (each for own in findings.values() for each in own)
    return found + [Row(each.slot, each.resource, None, (each.trouble.flag,), each.text) for each in undecided]


def node_states(desired: Snapshot, targets: Targets | None, served: Set[str]) -> Steps[Mapping[str, NodeState]]:
    """Of the nodes that are in the cluster. `served` are the marked ones that some name keeps."""
    marked, failing = desired.nodes.marks, failing_unheeded(desired)
    unwritten = yield from left_in_dns(desired, targets, marked.keys() - served)
    members = set[str]().union(*(roster.members for roster in desired.names.rosters))

    def state(node: str, addresses: tuple[str, ...]) -> NodeState:
        if node in marked:
            return (
                NodeState.SERVED if node in served else NodeState.UNWRITTEN if node in unwritten else NodeState.WITHHELD
            )
        if node in members:
            return NodeState.FAILING if node in failing else NodeState.PUBLISHED
        return NodeState.UNUSED if addresses else NodeState.NO_ADDRESS

    return {node: state(node, info.addresses) for node, info in desired.nodes.infos.items()}

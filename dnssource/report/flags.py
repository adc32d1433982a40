"""The words that the page puts on names and nodes. It shows, counts, sorts and searches by the same ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from enum import StrEnum
from typing import NamedTuple

from dnssource.derive.contribution import Slot
from dnssource.derive.select.decision import Decision
from dnssource.desired.snapshot import Snapshot
from dnssource.model.steps import Steps
from dnssource.report.listed import failing_unheeded, left_in_dns
from dnssource.report.sharing import Sharing
from dnssource.report.troubles import Finding, Trouble, Troubles, has_lost_a_node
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
    STANDBY = "standing by"  # other sites serve all the names that it shares
    PUBLISHED = "published"


class Row(NamedTuple):
    """One name on the page. It has no decision where nothing in this site gives it a target."""

    slot: Slot
    resource: str
    decision: Decision | None
    flags: tuple[str, ...]  # worst first
    why: str = ""  # it has no address


def rows(desired: Snapshot, troubles: Troubles, sharing: Sharing | None) -> Steps[list[Row]]:
    findings, found = defaultdict(list), []
    for finding in troubles.all:
        findings[finding.slot].append(finding)
    for slot, decision in desired.names.decisions.items():
        own, resource = findings.pop(slot, []), decision.merged.contributions[0].terms.resource
        if not desired.overrules(decision):
            flags = (*(each.trouble.flag for each in own), *([LOST_NODE] if has_lost_a_node(decision) else []))
            found.append(Row(slot, resource, decision, flags, _why(own)))
        elif slot.sender is None:  # external-dns's version of a name that we derive is the same name, and no loser
            found.append(Row(slot, resource, decision, (LOST_CONFLICT,)))
        yield
    for slot, own in findings.items():
        found.append(Row(slot, own[0].resource, None, tuple(each.trouble.flag for each in own), _why(own)))
        yield
    for name, roles in sharing.roles.items() if sharing else ():
        if name not in desired.names.slots and Slot(name) not in findings:
            found.append(Row(Slot(name), f"site/{roles.usual[0]}", None, ()))
        yield
    return found


def _why(findings: Iterable[Finding]) -> str:
    return next((each.text for each in findings if each.trouble is Trouble.NO_ADDRESS), "")


def node_states(
    desired: Snapshot, targets: Targets | None, served: Set[str], sharing: Sharing | None
) -> Steps[Mapping[str, NodeState]]:
    """Of the nodes that are in the cluster. `served` are the marked ones that some name keeps."""
    marked, failing = desired.nodes.marks, failing_unheeded(desired)
    unwritten = yield from left_in_dns(desired, targets, marked.keys() - served)
    members = set[str]().union(*(roster.members for roster in desired.names.rosters))
    standing_by = (yield from sharing.standing_by(desired)) if sharing else set()

    def state(node: str, addresses: tuple[str, ...]) -> NodeState:
        if node in marked:
            return (
                NodeState.SERVED if node in served else NodeState.UNWRITTEN if node in unwritten else NodeState.WITHHELD
            )
        if node in standing_by and node not in failing:
            return NodeState.STANDBY
        if node in members:
            return NodeState.FAILING if node in failing else NodeState.PUBLISHED
        return NodeState.UNUSED if addresses else NodeState.NO_ADDRESS

    return {node: state(node, info.addresses) for node, info in desired.nodes.infos.items()}

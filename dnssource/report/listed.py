"""Which names list a node: as we decide it, and as DNS was last seen."""

from collections import Counter
from collections.abc import Iterable, Set
from functools import cache

from dnssource.derive.select.decision import Decision, MemberVerdict
from dnssource.derive.select.members import Membership, Tolerated
from dnssource.desired.snapshot import Snapshot
from dnssource.model.record import Key
from dnssource.model.steps import Steps
from dnssource.served.targets import Targets


def listings(decisions: Iterable[Decision], nodes: Set[str]) -> Steps[Counter[str]]:
    """In how many names each node is listed. Names that share their members share the counting."""

    @cache
    def admitted(membership: Membership, tolerated: Tolerated) -> frozenset[str]:
        members = membership.roster.members.keys() & nodes
        return frozenset(node for node in members if membership.admits(node, tolerated))

    groups: Counter[frozenset[str]] = Counter()
    for decision in decisions:
        if found := admitted(decision.membership, decision.tolerated):
            groups[found.intersection(decision.pick.nodes) if decision.pick else found] += 1
        yield
    return (yield from spread(groups.items()))


def still_served(desired: Snapshot, marked: Set[str]) -> Steps[Counter[str]]:
    """By the floor or a toleration. A node's own name is meant to outlast a mark, so it does not count."""
    decisions = desired.names.involving(marked) if marked else []
    return listings((each for each in decisions if not each.merged.own and not desired.overrules(each)), marked)


def spread(groups: Iterable[tuple[Set[str], int]]) -> Steps[Counter[str]]:
    """Turns a number of names for each group of nodes into one for each node."""
    counts: Counter[str] = Counter()
    for nodes, names in groups:
        counts.update(nodes if names == 1 else dict.fromkeys(nodes, names))
        yield
    return counts


def is_left_in_dns(targets: Targets | None, decision: Decision, member: str) -> bool:
    """Whether DNS may still serve a member that this name withholds, as before a write has landed."""
    if not targets or decision.verdict(member) is not MemberVerdict.WITHHELD:
        return False
    slot, roster = decision.slot, decision.membership.roster
    for target in roster.members[member].addresses:
        keys = (Key(slot.name, kind, slot.set_identifier) for kind in roster.addresses)
        # Another node behind the same NAT may keep the address wanted.
        if any(key in targets.serving(target) for key in keys) and not any(
            target in record.targets for record in decision.records
        ):
            return True
    return False


def left_in_dns(desired: Snapshot, targets: Targets | None, nodes: Iterable[str]) -> Steps[set[str]]:
    """Those of the nodes that DNS may still serve in a name that withholds them."""
    found: set[str] = set()
    if not targets:
        return found
    for node in nodes:
        info = desired.nodes.infos.get(node)
        keys = (key for target in (info.targets if info else ()) for key in targets.serving(target))
        decisions = (d for key in keys for d in desired.decisions(key.name) if node in d.membership.causes)
        if any(is_left_in_dns(targets, decision, node) for decision in decisions):
            found.add(node)
        yield
    return found


def failing_unheeded(desired: Snapshot) -> set[str]:
    """The nodes that fail a probe in some name, and are not withheld for it because too many do."""
    uses = (use for use in desired.names.rosters.values() if use.probes)
    memberships = {desired.names.decisions[slot].membership for use in uses for slot in use.slots}
    return {node for membership in memberships for node in membership.probed.ignored}

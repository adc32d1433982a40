"""Replicas share a node only while no other can take one. These are the two ways in which that ends."""

from collections.abc import Iterable, Mapping, Sequence

from dnssource.model.objects import Node
from dnssource.model.own_pods import REVISION, OwnPod
from dnssource.model.selector import Taint

_PASSING = "node.kubernetes.io/"  # the taints for a cordon and for a node's conditions


def is_stranded(pods: Sequence[OwnPod], nodes: Mapping[str, Node]) -> bool:
    """Whether the only node that suits the replicas is being drained, so that their budget would wait for ever."""
    return _other_homes(pods, nodes) == []


def has_nowhere_to_go(pods: Sequence[OwnPod], nodes: Mapping[str, Node]) -> bool:
    """Whether all nodes that suit the replicas are cordoned, as when a whole site is drained."""
    others = _other_homes(pods, nodes)
    return others is not None and all(node.unschedulable for node in others)


def _other_homes(pods: Sequence[OwnPod], nodes: Mapping[str, Node]) -> list[Node] | None:
    """The other nodes that suit the replicas. None unless one waits for a node, and the rest are on a cordoned one."""
    live = _live(pods)
    home = nodes.get(_shared_node(live))
    if not (home and home.unschedulable and any(pod.unschedulable for pod in live)):
        return None
    return [node for node in nodes.values() if node is not home and _suits(node, live[0])]


class Spreading:
    """Picks a replica to move when a node opens up, as after an uncordon: the scheduler never moves a pod.

    Only a node's opening picks one. So where the scheduler puts it back, by a rule that we do not read, it stays.
    """

    def __init__(self) -> None:
        self._open: set[str] | None = None  # the other nodes that could take a replica, while all share one
        self._picked = ""

    def pick(self, pods: Sequence[OwnPod], nodes: Mapping[str, Node]) -> OwnPod | None:
        placed = [pod for pod in _live(pods) if pod.node]
        home, is_updating = _shared_node(placed), len({pod.labels.get(REVISION) for pod in placed}) > 1
        if len(placed) < 2 or not home or is_updating:
            self._open, self._picked = None, ""
            return None
        before, newest = self._open, placed[-1]
        self._open = {node.name for node in nodes.values() if node.name != home and _is_open(node, newest)}
        if before is not None and self._open - before:
            self._picked = newest.uid
        return newest if self._open and newest.uid == self._picked else None


def _live(pods: Iterable[OwnPod]) -> list[OwnPod]:
    return [pod for pod in pods if not (pod.deleting or pod.finished)]


def _shared_node(pods: Iterable[OwnPod]) -> str:
    names = {pod.node for pod in pods if pod.node}
    return names.pop() if len(names) == 1 else ""


def _suits(node: Node, pod: OwnPod) -> bool:
    """Whether the pod could run there once the node is in service. Affinity is not read, so this errs towards yes."""
    is_selected = pod.node_selector.items() <= node.labels.items()
    return is_selected and all(taint.key.startswith(_PASSING) for taint in _barring(node, pod))


def _is_open(node: Node, pod: OwnPod) -> bool:
    return node.ready == "True" and not node.unschedulable and _suits(node, pod) and not _barring(node, pod)


def _barring(node: Node, pod: OwnPod) -> list[Taint]:
    hard = (taint for taint in node.taints if taint.effect != "PreferNoSchedule")
    return [taint for taint in hard if not any(each.matches(taint) for each in pod.tolerations)]

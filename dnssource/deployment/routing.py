"""Which replicas get DNS queries, and which get the reviews of evictions."""

from collections import Counter
from collections.abc import Mapping, Sequence

from dnssource.model.objects import Node
from dnssource.model.own_pods import LANE, OwnPod


def running(pods: Sequence[OwnPod], nodes: Mapping[str, Node]) -> list[OwnPod]:
    """Those whose dnssource has read the cluster, whatever has become of their other containers."""
    # A dead node's pods keep the status that they last had.
    alive = (pod for pod in pods if pod.node in nodes and nodes[pod.node].ready not in ("False", "Unknown"))
    return [pod for pod in alive if pod.started and pod.addresses and not (pod.deleting or pod.finished)]


def answering(pods: Sequence[OwnPod]) -> list[OwnPod]:
    """Of the running pods, those that have every name. If none has, the derived names are better than nothing."""
    return [pod for pod in pods if pod.ready] or list(pods)


def lanes(pods: Sequence[OwnPod], count: int) -> dict[str, str]:
    """Each running pod's lane, by its name, so that no lane is empty while there are pods enough.

    A pod keeps its lane if it can, since the API server keeps its connection to a pod that has moved to another.
    """
    names = [str(number) for number in range(1, count + 1)]
    given = {pod.name: pod.labels[LANE] for pod in pods if pod.labels.get(LANE) in names}
    for pod in sorted(pods, key=lambda pod: pod.name in given):  # those without a lane may fill an empty one
        used = Counter(given.values())
        emptiest = min(names, key=used.__getitem__)
        if pod.name not in given or (not used[emptiest] and used[given[pod.name]] > 1):
            given[pod.name] = emptiest
    return given

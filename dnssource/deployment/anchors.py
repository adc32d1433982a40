"""Keeps an anchor on each node that DNS lists: an idle pod that every drainer must evict.

A drain is held by refusing its evictions, and a node that runs only DaemonSets would have none.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Set
from typing import NamedTuple

from dnssource.derive.derived import Names
from dnssource.derive.select.marks import is_leaving
from dnssource.model.own_pods import REVISION, AnchorPods, OwnPod
from dnssource.model.pacing import each
from dnssource.runtime.engine import Engine

_READ_AGAIN = 60  # seconds, for the template
_FIRST_PAUSE, _LONGEST_PAUSE = 10, 600  # seconds between two anchors for one node
_OS = "kubernetes.io/os"


class _Pause(NamedTuple):
    seconds: float = 0
    until: float = -math.inf


class Anchors:
    """An anchor stays for `linger` seconds after DNS last listed its node, since caches may still have that."""

    def __init__(self, pods: AnchorPods, engine: Engine, is_holder: Callable[[], bool], linger: float) -> None:
        self._pods, self._engine, self._is_holder, self._linger = pods, engine, is_holder, linger
        self._now = engine.clock.now
        self._revision, self._read_at = "", -math.inf
        self._names: Names | None = None
        self._listed: Set[str] = frozenset()  # the nodes that `_names` lists
        self._unlisted_since: dict[str, float] = {}
        self._pauses: dict[str, _Pause] = {}

    async def tend(self, pods: list[OwnPod]) -> None:
        if not self._is_holder():
            self._unlisted_since = {}
            return
        if self._now() >= self._read_at + _READ_AGAIN:
            self._revision, self._read_at = await self._pods.revision(), self._now()
        listed, found = await self._listed_nodes(), defaultdict[str, list[OwnPod]](list)
        for pod in pods:
            if not pod.deleting:
                found[pod.node].append(pod)
        self._unlisted_since = {node: self._unlisted_since.get(node, self._now()) for node in found.keys() - listed}
        self._pauses = {node: pause for node, pause in self._pauses.items() if node in listed}
        async for node in each(sorted({*listed, *found}), self._engine.clock):
            if not self._is_holder():
                return
            if self._is_leaving(node):
                # A new anchor would undo the drainer's work, and deleting one would let it pass unheld.
                self._pauses.pop(node, None)
                self._unlisted_since.pop(node, None)
            else:
                await self._tend_node(node, found[node], is_listed=node in listed)

    async def _tend_node(self, node: str, pods: list[OwnPod], *, is_listed: bool) -> None:
        good = [pod for pod in pods if not pod.finished and pod.labels.get(REVISION) == self._revision]
        # An outdated or finished anchor still holds most drains, so it stays until there is a better one.
        kept = good[:1] or pods[-1:]
        if is_listed and not good:
            await self._create(node)
        elif not is_listed and self._now() >= self._unlisted_since[node] + self._linger:
            kept = []
        for pod in pods:
            if pod not in kept:
                await self._pods.delete(pod)

    async def _create(self, node: str) -> None:
        """The pauses grow, since a full node rejects each anchor, and a descheduler evicts each."""
        last, now = self._pauses.get(node, _Pause()), self._now()
        if now >= last.until:
            await self._pods.create(node)
            seconds = _FIRST_PAUSE if now > last.until + _LONGEST_PAUSE else min(2 * last.seconds, _LONGEST_PAUSE)
            self._pauses[node] = _Pause(seconds, now + seconds)

    async def _listed_nodes(self) -> Set[str]:
        """Those in a name that nodes share, and that can run our image."""
        snapshot = await self._engine.ready()
        if snapshot.names is not self._names:
            listed: set[str] = set()
            async for decision in each(snapshot.names.decisions.values(), self._engine.clock):
                listed.update(() if decision.merged.own else decision.listed)
            nodes = snapshot.nodes.objects
            self._listed = {name for name in listed if name in nodes and nodes[name].labels.get(_OS) != "windows"}
            self._names = snapshot.names
        return self._listed

    def _is_leaving(self, name: str) -> bool:
        nodes = self._engine.snapshot.nodes
        is_cordoned = name in nodes.objects and nodes.objects[name].unschedulable  # even where that is no mark
        return is_cordoned or is_leaving(nodes.own_marks.get(name, ()))

"""Routes to the replicas by how their dnssource is, and keeps them apart.

Kubernetes knows only whether a whole pod is ready, which it is not while external-dns fails, and learns of a dead
node only after most of a minute.
"""

import logging
import math
from collections.abc import Callable, Iterable, Sequence

from dnssource.deployment.placement import Spreading, has_nowhere_to_go, is_stranded
from dnssource.deployment.routing import answering, lanes, running
from dnssource.drain.drains import Drains
from dnssource.model.own_pods import LANE, OwnPod, ReplicaPods
from dnssource.model.pacing import each
from dnssource.runtime.engine import Engine

log = logging.getLogger(__name__)

_LIST_AGAIN = 60  # seconds, in case a Service's ports have changed or somebody has deleted our slice


class ReplicaCare:
    """`services` get every replica that answers DNS. The eviction webhook is called through `lane_count` lanes."""

    def __init__(
        self,
        pods: ReplicaPods,
        engine: Engine,
        drains: Drains,
        is_holder: Callable[[], bool],
        services: Sequence[str],
        lane_count: int,
    ) -> None:
        self.is_stranded = False  # the replicas then count as unready, which lets their budget give them up
        self._pods, self._engine, self._is_holder = pods, engine, is_holder
        self._drains = drains
        self._services, self._lane_count = services, lane_count
        self._spreading = Spreading()
        self._listed: list[OwnPod] | None = None
        self._listed_until = -math.inf

    async def tend(self, pods: list[OwnPod]) -> None:
        nodes = (await self._engine.ready()).nodes.objects
        self.is_stranded = is_stranded(pods, nodes) or (
            has_nowhere_to_go(pods, nodes) and await self._are_drained(nodes)
        )
        crowding = self._spreading.pick(pods, nodes)
        # A standby lists them too, or a holder that has crashed would get queries until its Lease ran out.
        await self._list(answering(running(pods, nodes)))
        if not self._is_holder():
            return
        if self._lane_count:
            given = lanes(running(pods, nodes), self._lane_count)
            for pod in pods:
                if pod.labels.get(LANE) != given.get(pod.name):
                    await self._pods.set_lane(pod, given.get(pod.name))
        if crowding and await self._pods.evict(crowding):
            log.info("%s was evicted, since it no longer has to share a node with another replica", crowding.name)

    async def _are_drained(self, nodes: Iterable[str]) -> bool:
        """Until all are, the last replica has drains to hold. After that, only other sites' nodes are served."""
        async for node in each(nodes, self._engine.clock):
            if not (await self._drains.verdict(node)).drained:
                return False
        return True

    async def _list(self, pods: list[OwnPod]) -> None:
        now = self._engine.clock.now()
        if pods != self._listed or (self._is_holder() and now >= self._listed_until):
            self._listed = None
            for service in self._services:
                await self._pods.list_in(service, pods)
            self._listed, self._listed_until = pods, now + _LIST_AGAIN

"""Keeps a node that has just got its pod out of a name under the Local policy, until kube-proxy serves that pod."""

from dataclasses import dataclass

from dnssource.model.probe import ONLY_KUBE_PROXY, Attempt, Outcome

# Our own node forwards us to any pod, so there a probe passes at once, and only time can tell.
MIN_WAIT = 5  # seconds; kube-proxy writes its rules once a second at most, and takes time over it
# On another node, a connection proves that the rules are there. But without masquerading, we may never get one.
MAX_WAIT = 15


@dataclass(slots=True)
class Arrival:
    """The time since a node came in, for a probe of a node port under the Local policy."""

    _began: float
    _connected: bool = False

    def is_early(self, last: Attempt, now: float) -> bool:
        """Whether this attempt is a pass that must not yet let the node in."""
        if last.outcome is not Outcome.PASSED:
            return False
        self._connected |= last != ONLY_KUBE_PROXY
        return now - self._began < (MIN_WAIT if self._connected else MAX_WAIT)

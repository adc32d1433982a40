"""Verdicts and holds, as people read them."""

import math
from typing import NamedTuple

from dnssource.model.duration import format_duration
from dnssource.model.verdict import DrainVerdict, Obstacle, Wait, Why

_REASONS = {
    Why.UNMARKED: "nothing withholds it; is it cordoned?",
    Why.FLOOR: "the floor (min-targets {}) keeps it in",
    Why.CNAME: "it is a CNAME to {}, the node's own name",
    Why.STILL_WANTED: "external-dns still lists {}, and the node is deleted",
    Why.STILL_SERVED: "the backend still serves {}",
    Why.UNSEEN: "the backend has not yet shown what it serves",
    Why.UNSYNCED: "external-dns has not synced yet; if there is none, give --startup-grace=0s",
    Why.INHERITED: "a write by the Lease's last holder may still land",
    Why.UNJUDGED: "the Lease's holder has not judged it yet",
    Why.BLIND: "the {} watch is failing",
    Why.REPLICA: "another replica of this site may have offered it lately",
    Why.UNSETTLED: "a change is still being applied",
}


def reason(obstacle: Obstacle) -> str:
    return ": ".join(filter(None, (_REASONS[obstacle.why].format(obstacle.detail), obstacle.note)))


class Outlook(NamedTuple):
    """A verdict in words: a few to stand beside the node's name, and a sentence."""

    safe: bool
    counting: bool  # only time is left to pass
    brief: str
    text: str

    @classmethod
    def of(cls, verdict: DrainVerdict, now: float) -> "Outlook":
        if obstacles := [*verdict.keeps, *verdict.delays]:
            first, more = min(obstacles, key=lambda each: (not each.name, each.name)), len(obstacles) - 1
            why = (f"for {first.name}, " if first.name else "") + reason(first) + (f"; and {more} more" if more else "")
            return cls(False, False, "not safe to stop", f"not safe to stop: {why}")
        if wait := verdict.wait:
            left = format_duration(max(math.ceil(wait.until - now), 1))
            under = f" under {wait.name}" if wait.name else ""
            return cls(False, True, f"safe in {left}", f"caches may keep it{under} for {left} more")
        return cls(True, False, "safe to stop", "safe to stop: it is in no shared name, and no cache can still have it")


class Held(NamedTuple):
    """Why a node's evictions are refused, and until when."""

    cause: Obstacle | Wait
    until: float  # an estimate, while DNS still serves the node
    judged_at: float

    @property
    def why(self) -> str:
        if isinstance(self.cause, Wait):
            return "caches may keep the node"
        return "the nodes watch has not yet brought its mark" if self.cause.why is Why.UNMARKED else reason(self.cause)

    @property
    def about(self) -> str:
        return f"for {self.cause.name}, {self.why}" if self.cause.name else self.why

    def seconds_left(self, now: float) -> int:
        return max(math.ceil(self.until - now), 1)

    def summary(self, now: float) -> str:
        return f"evictions are held for about {format_duration(self.seconds_left(now))} more: {self.about}"

    def refusal(self, now: float) -> str:
        """For the drainer, and for whoever else can reach the listener."""
        left = format_duration(self.seconds_left(now))
        return f"{self.cause.name or 'DNS'} may still lead to this node; held for about {left} more"

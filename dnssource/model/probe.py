"""What a probe asks of a node, and what came of it."""

import re
from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from dnssource.model.errors import quote
from dnssource.model.names import HostPort

MAX_PATH = 1024
# RFC 3986's path and query. With no space or line break, a path can add neither a header nor a second request.
_PATH = re.compile(r"(?:[A-Za-z0-9._~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2})*")
_SPEC = re.compile(r"(tcp|https?):([0-9]{1,5})(/.*)?", re.DOTALL)
_WILDCARD_LABEL = "dnssource-probe"  # stands for the * of a wildcard, which no server takes as a Host


class Route(StrEnum):
    """Where kube-proxy may send a connection that a pod makes to a port of a node."""

    DIRECT = "direct"  # nowhere else, as far as we know
    HEALTH_CHECK = "health check"  # to kube-proxy, which tells whether it serves a pod of that node
    ANY_POD = "any pod"  # a node port
    SAME_POD = "same pod"  # a node port with session affinity: to the pod that we got last, even if that has died
    # A node port under the Local policy. Clients get the node's own pod, but a source in --cluster-cidr gets any pod,
    # and is not masqueraded. A pod on another node then replies from its own address, and the connection is lost.
    LOCAL_POD = "local pod"

    @property
    def is_forwarded(self) -> bool:
        return self not in (Route.DIRECT, Route.HEALTH_CHECK)


class Check(NamedTuple):
    """What to try on each member of a name, as --probe or the annotation gives it."""

    scheme: str  # tcp, http or https
    port: int | None  # None for plain `tcp`, until a Service gives it
    path: str = ""
    host: str = ""  # for Host and SNI. TCP has none, so all names share its probes
    route: Route = Route.DIRECT

    def for_name(self, name: str) -> "Check":
        return self if self.scheme == "tcp" else self._replace(host=name.replace("*", _WILDCARD_LABEL))

    def __str__(self) -> str:
        return f"{self.scheme}:{self.port}{self.path}" if self.port else self.scheme


def parse_check(text: str) -> Check | None:
    """None for `none`."""
    if text in ("none", "tcp"):
        return Check("tcp", None) if text == "tcp" else None
    match = _SPEC.fullmatch(text)
    if not match or (match[1] == "tcp" and match[3]):
        raise ValueError(f"{quote(text)} is not tcp, tcp:PORT, http:PORT/PATH, https:PORT/PATH or none")
    scheme, port, path = match[1], int(match[2]), match[3] or "/"
    if not 0 < port < 65536:
        raise ValueError(f"{quote(text)} has a port outside 1 to 65535")
    if len(path) > MAX_PATH:
        raise ValueError(f"{quote(text)} has a path of over {MAX_PATH} characters")
    if not _PATH.fullmatch(path):
        raise ValueError(f"{quote(text)} has a character that a URL must percent-encode")
    return Check(scheme, port, "" if scheme == "tcp" else path)


class Probe(NamedTuple):
    """One check against one address. Names that need the same probe share it."""

    check: Check
    address: str

    def __str__(self) -> str:
        return f"{self.check.scheme}://{HostPort(self.address, self.check.port or 0)}{self.check.path}"


class Outcome(StrEnum):
    """Whether one attempt passed."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"  # the fault was ours, so it says nothing of the node


class Attempt(NamedTuple):
    """How one try of a probe ended."""

    outcome: Outcome
    detail: str  # in our words, never the server's


ONLY_KUBE_PROXY = Attempt(Outcome.PASSED, "no pod answered, but kube-proxy did")


class ProbeState(StrEnum):
    """Whether a probe counts as passing. It takes several attempts to change."""

    UNKNOWN = "unknown"
    PASSING = "passing"
    FAILING = "failing"


class Result(Struct, frozen=True, gc=False):
    """A probe's state, and its last finished attempt."""

    state: ProbeState
    since: float  # when the state began, in seconds since the epoch
    last: Attempt
    early: bool = False  # it passed, but too soon after the node came in to show that clients are served


class Orders(NamedTuple):
    """Tells the prober which probes to start, to stop and to try at once."""

    started: Collection[Probe] = ()
    stopped: Collection[Probe] = ()
    hurried: Collection[Probe] = ()  # their node is coming in: try at once, and let one pass do


NO_ORDERS = Orders()


class Timing(Struct, frozen=True):
    """The settings for probes. A silent node is marked after at most `fall` intervals and one time-out."""

    interval: float
    timeout: float
    fall: int
    rise: int

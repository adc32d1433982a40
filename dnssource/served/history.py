"""The one model of what DNS may still serve.

A name may be served as the backend holds it, as a write that may yet land has it, or as an earlier version that a
server has not left behind. A target that drops out of all three stays in caches for its TTL.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from itertools import chain
from typing import NamedTuple

from dnssource.desired.snapshot import Snapshot, Update
from dnssource.model.record import Key, Record
from dnssource.model.verdict import Wait
from dnssource.served.lag import MAX_LAG, SECONDARIES, Lag
from dnssource.served.nodes import NodeAddresses
from dnssource.served.targets import ANY_NODE, Records, Targets, union
from dnssource.served.ttls import Ttls
from dnssource.served.writes import Stage, UnlistedWrites


class Inherited(NamedTuple):
    """What the Lease's last holder may have done, of which we know no more than this."""

    lands_until: float  # a write of its own may land until then
    cached_for: float  # seconds for which caches may keep whatever it served or wrote


class Doubt(NamedTuple):
    until: float
    why: str


class History:
    """`whole` says that the saved parts hold all that was served before our start.

    `servers` must show each change before its clock starts. Each has a function that wakes whoever asks it.
    """

    def __init__(
        self,
        desired: Snapshot,
        targets: Targets,
        nodes: NodeAddresses,
        writes: UnlistedWrites,
        servers: Mapping[str, Callable[[], None]],
        ttls: Ttls,
        *,
        whole: bool,
    ) -> None:
        self.targets, self.nodes, self.writes, self.lag = targets, nodes, writes, Lag()
        self.whole = whole
        self.confirmed_at: float | None = None  # when DNS had first been seen in full
        self._is_lag_guessed = False  # at the last question, some of a zone's servers did not count
        self.awaits_sync = False  # we may have served names that only external-dns knows of
        self.inherited: Inherited | None = None  # until a listing shows what became of it
        self.vouched: dict[str, Wait | None] = {}  # nodes that the last holder had seen leave, with their deadlines
        self.replica_doubt = Doubt(-math.inf, "")  # caches may have any node from another replica of this site
        self._desired = desired
        self._servers = servers
        self._ttls = ttls
        self._held: dict[str, Records] = {}
        self._current: dict[str, Records] = {}  # held or being written; kept only if there are servers
        self._complete = False  # every name has been observed
        self._unasked: set[tuple[str, str]] = set()  # servers and names

    def follow(self, update: Update) -> None:
        self._desired = update.snapshot
        self.nodes.note(update)

    # What the outputs have seen and done

    def listed(self, names: Mapping[str, Iterable[Record]], now: float) -> None:
        """Takes all that another backend lists under each name."""
        self.hold({name: self._ttls.held(name, records, now) for name, records in names.items()}, now)

    def hold(self, names: Mapping[str, Iterable[Record]], now: float, serial: int = 0) -> None:
        """Likewise, with the names and targets in our own spelling and the TTLs that are served."""
        for name, records in names.items():
            if held := union(records):
                self._held[name] = held
            else:
                self._held.pop(name, None)
        self._observe(names, now, serial)

    def copy_replaced(self, name: str, records: Iterable[Record]) -> None:
        """One of a name's zones had these, and others had more. A server that shows them may be behind."""
        if self._servers:
            self.lag.replaced(name, union(map(self._ttls.served, records)), self._servers, 0)
            for wake in self._servers.values():
                wake()

    def writing(self, records: Mapping[Key, Record], now: float) -> None:
        self.writes.begin(records, now)
        self._observe({key.name for key in records}, now)

    def answered(self, server: str, name: str, answers: Sequence[Records | None], asked_at: float, now: float) -> None:
        """None stands for servers that cannot be asked."""
        self._is_lag_guessed = has_gap = None in answers
        if name in self._ttls.coded:
            self._learn_ttl(server, name, answers, now)
        self.lag.answered(server, name, self.current(name), answers, asked_at, self._desired.nodes.have)
        if not (has_gap and server in self.lag.servers(name)):
            self._unasked.discard((server, name))
        self._record({name: self.current(name)}, now)

    def transferred(self, names: Iterable[str], serial: int, now: float) -> None:
        """Every secondary has this serial."""
        for name in names:
            self.lag.transferred(name, serial)
        self._record({name: self.current(name) for name in names}, now)

    def confirm(self, now: float) -> None:
        """Every name has been observed since our start, or since `forget_confirmation`."""
        self._complete = True
        self._record({}, now)

    def forget_confirmation(self) -> None:
        """Another replica has been writing, so what we saw meanwhile proves nothing."""
        self.confirmed_at, self.whole, self._complete = None, False, False
        self._current.clear()

    def seen_in_full(self, began: float, now: float) -> None:
        """A listing that began at that time has been observed."""
        if self.inherited and began >= self.inherited.lands_until:
            self.targets.keep_any_node(Key("", ""), int(self.inherited.cached_for), now + self.inherited.cached_for)
            self.inherited = None
            self.suspect_all(now)

    def suspect(self, records: Iterable[Record], until: float) -> None:
        """Until that time, any of these that lists nodes may have listed any other node."""
        longest = None
        for record in records:
            if record.ttl > (longest.ttl if longest else 0) and self._desired.lists_nodes(record):
                longest = record
        if longest:
            self.targets.keep_any_node(longest.key, longest.ttl, until + self.targets.delay + longest.ttl)

    def suspect_all(self, until: float) -> None:
        self.suspect(chain(self.targets.records(), self._desired.emptied()), until)

    def doubt_replicas(self, why: str, ttl: int, until: float) -> None:
        """Until that time, another replica of this site may offer any node, under that TTL."""
        self.replica_doubt = max(self.replica_doubt, Doubt(until + self.targets.delay + ttl, why))

    def expire(self, now: float) -> None:
        """Only frees memory."""
        self.targets.expire(now)
        self.nodes.expire(self._desired, self.targets.has, now)
        self.vouched = {node: wait for node, wait in self.vouched.items() if self.addresses(node) is not None}

    # What may still be served

    @property
    def has_lost_write(self) -> bool:
        """Whether a write may be under way whose end we will not hear of."""
        return self.inherited is not None or self.writes.any_in(Stage.LOST, Stage.OVERTAKEN)

    @property
    def expected_lag(self) -> float:
        return self.targets.delay + MAX_LAG * self._is_lag_guessed

    def current(self, name: str) -> Records:
        return self._current.get(name, ())

    def behind(self, server: str) -> list[str]:
        return sorted(name for name in self.lag.names if server in self.lag.servers(name))

    def addresses(self, node: str) -> set[str] | None:
        """All that may still lead to a node. None for a node that we have never heard of, or have forgotten."""
        return self.nodes.of(node, self._desired)

    def unknown_past(self, node: str) -> list[Wait]:
        """The waits for what may have been served while we were not looking."""
        if node in self.vouched:
            return list(filter(None, [self.vouched[node]]))
        return [Wait(until, key.name, ttl) for key, (until, ttl) in self.targets.cached(ANY_NODE).items()]

    def cached_for(self, now: float) -> float:
        """Were DNS to drop every node now, the seconds until no cache could have one."""
        is_lagging = self._servers and (self.lag.names or self.writes.names)
        longest_ttl, kept_until = self.targets.bounds()
        served = longest_ttl + self.targets.delay + (MAX_LAG if is_lagging else 0)
        return max(served, kept_until - now, self.inherited.cached_for if self.inherited else 0)

    def _learn_ttl(self, server: str, name: str, answers: Sequence[Records | None], now: float) -> None:
        """What was counted under an assumed TTL is counted again under the real one."""
        kinds = {record.type for record in self._ttls.listing(name)[0]}
        if any(write.record.type in kinds and not self._ttls.is_coded(write.record) for write in self.writes.at(name)):
            return  # the answer may already have that write's TTL
        assumed = self._ttls.of(name)
        self._ttls.answered(server, name, answers, self._servers.keys())
        if (real := self._ttls.of(name)) != assumed:
            records, since = self._ttls.listing(name)
            suspected_until = self.targets.correct(name, assumed, real, since, now)
            self.lag.correct(name, assumed, real)
            self._held[name] = union(map(self._ttls.served, records))
            self._current[name] = self._with_writes(name)
            if suspected_until is not None:
                self.suspect_all(suspected_until)

    def _with_writes(self, name: str) -> Records:
        return union((*self._held.get(name, ()), *(self._ttls.served(write.record) for write in self.writes.at(name))))

    def _observe(self, names: Iterable[str], now: float, serial: int = 0) -> None:
        current = {name: self._held.get(name, ()) for name in names}
        for name in current.keys() & self.writes.names:
            current[name] = self._with_writes(name)
        for name, records in current.items() if self._servers else ():
            self._replace(name, records, serial)
            if name not in self.writes.names:
                self.lag.landed(name, now)
        self._record(current, now)

    def _replace(self, name: str, new: Records, serial: int) -> None:
        old = self._current.pop(name, None)
        if new or not self._complete:
            self._current[name] = new
        starting = old is None and not self._complete
        old = self.targets.at(name) if starting else old or ()
        if _content(old) != _content(new):
            # What our last run left unconfirmed may be a change that a server has not even reached.
            earlier = [new, old] if starting and old else [old]
        elif starting and (not self.whole or name in self._ttls.coded) and self._may_list_nodes(name, new):
            earlier = [()]
        else:
            return
        for version in earlier:
            self.lag.replaced(name, version, self._servers, serial)
        for server, wake in self._servers.items():
            self._unasked.update([(server, name)] if starting and server != SECONDARIES else ())
            wake()

    def _may_list_nodes(self, name: str, held: Records) -> bool:
        """A name that the backend has just lost is still on its servers."""
        return any(map(self._desired.lists_nodes, held or [Record(name, "A", ())]))

    def _record(self, current: Mapping[str, Records], now: float) -> None:
        earlier = {name: sum(self.lag.versions(name), current[name]) for name in current.keys() & self.lag.names}
        self.targets.observe({**current, **earlier}, now)
        if self._complete and not self._unasked and self.confirmed_at is None:
            self.confirmed_at = now
            if not self.whole:
                self.suspect_all(now)
            self.whole = True


def _content(records: Records) -> Set[object]:
    return {(record.type, record.set_identifier, record.ttl, frozenset(record.targets)) for record in records}

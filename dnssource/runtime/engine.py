"""The inbox through which every change passes, and the loop that turns it into snapshots."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence, Set
from functools import partial

from dnssource.derive.catalog import Catalog
from dnssource.derive.decisions import Redecided
from dnssource.derive.rules import Rules
from dnssource.desired.desired import Desired
from dnssource.desired.guesses import Guesses
from dnssource.desired.peers import Contact
from dnssource.desired.rrsets import ClaimKey
from dnssource.desired.snapshot import Snapshot, Update
from dnssource.model.annotated import Annotated, AnnotationQuery, QueryState
from dnssource.model.clock import SYSTEM_CLOCK, Clock
from dnssource.model.errors import Failure
from dnssource.model.feed import Feed
from dnssource.model.objects import AddressOwner, Node, Object, Pod, PodQuery, Ref
from dnssource.model.pacing import paced
from dnssource.model.probe import Probe, Result
from dnssource.model.record import Key, Record
from dnssource.model.sites import OfferedName
from dnssource.model.steps import Steps, batches

_POD_PATIENCE = 5  # seconds for which a slice may name a Pod that its own watch has not brought


class NotReady(Failure):
    def __init__(self) -> None:
        super().__init__("the cluster has not been read yet")


class Engine:
    """Whatever changes what is desired waits in the inbox. Changes that arrive together are settled together.

    `peers` are the other sites. The keywords are what the last run left. `stored` is None unless we answer DNS.
    """

    def __init__(
        self,
        rules: Rules,
        feed: Feed,
        clock: Clock = SYSTEM_CLOCK,
        peers: Iterable[str] = (),
        *,
        deleted: Mapping[str, str] = {},
        claims: Mapping[ClaimKey, Record] = {},
        stored: Mapping[Key, Record] | None = None,
        synced: bool = False,
    ) -> None:
        self.feed = feed
        self.clock = clock
        self._catalog = Catalog(rules, deleted, _POD_PATIENCE if feed.lookup else 0)
        self._desired = Desired(self._catalog, claims, stored, peers, synced=synced)
        self.snapshot: Snapshot = self._desired.empty  # the latest that every consumer has dealt with
        self._inbox: deque[Callable[[], object]] = deque()
        self._received = self._settled = self._last_node_change = 0  # counts of the inbox's entries
        self._listed = self._took_over = self._applying = False
        self._wanted_pods: Set[PodQuery] = frozenset()
        self._wanted_slices: Set[Ref] = frozenset()
        self._wanted_annotations: Set[AnnotationQuery] = frozenset()
        self._due = asyncio.Event()
        self._published = asyncio.Event()  # set and cleared at once, to wake whoever waits
        self._timer: asyncio.TimerHandle | None = None

    async def updates(self) -> AsyncIterator[Update]:
        """Readers get an update's snapshot once the caller has dealt with it, and asks for the next."""
        while True:
            await self._due.wait()
            self._due.clear()
            self._applying, received, took_over = True, self._received, self._took_over
            if update := await paced(self._settling(), self.clock):
                self._took_over &= not took_over
                yield update._replace(took_over=took_over)
                self.snapshot = update.snapshot
            self._applying, self._settled = False, received
            self._published.set()
            self._published.clear()
            await asyncio.sleep(0)  # so that those who waited see the engine at rest

    # For readers

    @property
    def is_behind(self) -> bool:
        """Whether DNS may be ahead of `snapshot`, or a Node has changed since."""
        return self._applying or self._last_node_change > self._settled

    async def current(self) -> Snapshot:
        """The first that has all that is in the inbox now."""
        received = self._received
        return await self.until(lambda _: self._settled >= received and not self._applying)

    async def until(self, holds: Callable[[Snapshot], object]) -> Snapshot:
        while not holds(self.snapshot):
            await self._published.wait()
        return self.snapshot

    async def ready(self) -> Snapshot:
        return await self.until(lambda snapshot: snapshot.ready)

    def require_ready(self) -> None:
        if not self.snapshot.ready:
            raise NotReady

    async def suppose_cordoned(self, *nodes: str) -> Sequence[Redecided]:
        """What cordoning all of them would lead to. Changes nothing."""
        await self.current()
        return self._catalog.suppose_cordoned(*nodes)

    # From the feed

    def update(self, changed: Iterable[Object], deleted: Iterable[Ref]) -> None:
        for refs in batches(deleted):
            self._take(partial(self._catalog.update, (), refs), of_nodes=any(ref.kind == "node" for ref in refs))
        for items in batches(changed):
            self._take(partial(self._catalog.update, items, ()), of_nodes=Node in map(type, items))

    def set_pods(self, query: PodQuery, pods: Mapping[str, Pod] | None) -> None:
        self._take(partial(self._catalog.set_pods, query, pods))

    def annotate(
        self, query: AnnotationQuery, listing: QueryState, changed: Iterable[Annotated], deleted: Iterable[Ref]
    ) -> None:
        self._take(partial(self._catalog.annotate, query, listing, list(changed), list(deleted)))

    def set_followed(self, service: Ref, error: str) -> None:
        self._take(partial(self._catalog.set_followed, service, error))

    def listed(self) -> None:
        self._take(partial(setattr, self, "_listed", True))

    # From the prober, external-dns, the other sites and the election

    def set_results(self, results: Mapping[Probe, Result]) -> None:
        self._take(partial(self._catalog.set_results, results))

    def published_probes(self) -> Set[Probe]:
        return self.snapshot.names.published_probes()

    def claim(self, records: Sequence[Record], guesses: Guesses | None = None) -> None:
        self._take(partial(self._desired.claim, records, guesses))

    def store(self, records: Mapping[Key, Record]) -> None:
        self._take(partial(self._desired.store, records))

    def want_annotations(self, resources: Iterable[str], *, quiet: bool = False) -> None:
        for some in batches(set(resources), 500):
            self._take(partial(self._catalog.want_annotations, some, quiet=quiet))

    def remember(self, addresses: Mapping[str, AddressOwner]) -> None:
        self._take(partial(self._catalog.remember, addresses))

    def hear(self, site: str, changes: Mapping[str, OfferedName | None]) -> None:
        self._take(partial(self._desired.hear, site, changes))

    def set_contact(self, site: str, contact: Contact) -> None:
        self._take(partial(self._desired.set_contact, site, contact))

    def took_over(self) -> None:
        self._took_over = True
        self._take(lambda: None)

    def _take(self, change: Callable[[], object], *, of_nodes: bool = False) -> None:
        self._inbox.append(change)
        self._received += 1
        if of_nodes:
            self._last_node_change = self._received
        self._due.set()

    def _settling(self) -> Steps[Update | None]:
        for _ in range(len(self._inbox)):
            self._inbox.popleft()()
            yield
        if not self._listed:
            return None
        if not self._catalog.complete:  # so that Pods are listed while the rest of the cluster is derived
            yield from self._catalog.finding_pod_queries(self.clock.wall())
            self._ask_feed()
        update = yield from self._desired.settling(self.clock.wall())
        self._ask_feed()
        if self._timer:
            self._timer.cancel()
        if (deadline := self._catalog.deadline) is not None:
            self._timer = asyncio.get_running_loop().call_later(deadline - self.clock.wall(), self._due.set)
        return update

    def _ask_feed(self) -> None:
        pods, slices, annotations = self._catalog.wanted
        if self._wanted_pods != pods:
            self._wanted_pods = frozenset(pods)
            self.feed.want_pods(self._wanted_pods)
        if self._wanted_slices != slices:
            self._wanted_slices = frozenset(slices)
            self.feed.want_slices(self._wanted_slices)
        known, self._wanted_annotations = self._wanted_annotations, frozenset(annotations)
        for query in self._wanted_annotations - known:
            self.feed.want_annotations(query)

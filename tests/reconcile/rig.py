"""The whole pipeline in this process, on virtual time. A test is `@on_virtual_time async def test_...(rig)`."""

import asyncio
import contextlib
import functools
import inspect

from dnssource.app import draining_of, push_options_of
from dnssource.cli.instance import NotFound, Unreachable
from dnssource.cli.waiting import Patience, wait_drained
from dnssource.dns.server.zones import Zones
from dnssource.drain.gate import Gate
from dnssource.model.annotated import Annotated, QueryState, relevant
from dnssource.model.errors import Failure
from dnssource.model.feed import PodName, WatchStatus
from dnssource.model.objects import Ref
from dnssource.model.probe import Attempt, Outcome
from dnssource.model.record import DEFAULT_TTL
from dnssource.outputs.embedded.output import Embedded
from dnssource.outputs.zone_servers import Network
from dnssource.pipeline import Pipeline, Pushed
from dnssource.probes.prober import Prober
from dnssource.report.explain import Unknown, matching
from dnssource.report.plan import plan
from dnssource.report.status import drain, status
from dnssource.report.views import NodeList
from dnssource.runtime.engine import NotReady
from dnssource.settings.meaning import rules_of, timing_of
from dnssource.state.file import StateFile
from tests.derive.world import decoded, settings
from tests.lab import virtual
from tests.lab.objects import PREFIX, node, node_port
from tests.reconcile import controller
from tests.reconcile.provider import Provider, now
from tests.serve.stage import WEB

TTL = 30
PATIENT = Patience(600)


def on_virtual_time(test):
    @virtual.on_virtual_time
    @functools.wraps(test)
    async def run(rig, **arguments):
        try:
            await test(rig, **arguments)
        finally:
            await rig.stop(kill=True)

    return run


def ttl(seconds=TTL, **more):
    """Annotations, given without their prefix and with _ for -."""
    return {PREFIX + key.replace("_", "-"): str(value) for key, value in {"ttl": seconds, **more}.items()}


def web(seconds=TTL, **more):
    return node_port("web", WEB, annotations=ttl(seconds, **more))


class Cluster:
    """The feed, and the API server that evictions are looked up in. It outlives our process."""

    def __init__(self):
        self.lookup = self
        self.manifests = {}
        self.events = []
        self.error = ""  # of the Node watch
        self.forbids_annotations = False
        self.sink = None
        self._queries = set()

    async def run(self, sink):
        self.sink, self._queries = sink, set()
        try:
            self._send(self.manifests.values())
            sink.listed()
            await asyncio.Event().wait()
        finally:
            self.sink = None

    def put(self, *manifests):
        self.manifests |= {_ref(manifest): manifest for manifest in manifests}
        self._send(manifests)

    def delete(self, resource):
        del self.manifests[ref := Ref.parse(resource)]
        self._send((), [ref])

    def cordon(self, *names, on=True):
        self.put(*(self.manifests[Ref("node", "", name)] | {"spec": {"unschedulable": on}} for name in names))

    def of(self, kind):
        return [manifest for ref, manifest in self.manifests.items() if ref.kind == kind]

    async def node_of(self, pod):
        return pod.name

    async def node(self, name):
        return decoded(found) if (found := self.manifests.get(Ref("node", "", name))) else None

    def want_pods(self, queries):
        assert not queries

    def want_annotations(self, query):
        self._queries.add(query)
        self._annotate(query, self.manifests.values(), ())

    def watches(self):
        return [WatchStatus("nodes", True, len(self.manifests), virtual.EPOCH + now(), self.error)]

    def announce(self, notice):
        self.events.append((str(notice.about), notice.reason))

    def _send(self, manifests, deleted=()):
        if self.sink:
            objects = [decoded(manifest) for manifest in manifests if manifest["kind"] != "Ingress"]
            self.sink.update(objects, [ref for ref in deleted if ref.kind != "ingress"])
            for query in self._queries:
                self._annotate(query, manifests, deleted)

    def _annotate(self, query, manifests, deleted):
        if self.forbids_annotations:
            self.sink.annotate(query, QueryState(False, "forbidden"), (), ())
            return
        covered = [manifest for manifest in manifests if query.covers(_ref(manifest))]
        found = [
            Annotated(_ref(m), "", relevant(m["metadata"].get("annotations", {}), query.prefixes)) for m in covered
        ]
        self.sink.annotate(query, QueryState(True), found, filter(query.covers, deleted))


def _ref(manifest):
    return Ref(manifest["kind"].lower(), manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"])


class Secondary:
    """Stands in for the embedded backend's nameserver, with one secondary that can be held back."""

    error, serial_ahead, has_own_secondaries = "", -1, True

    def __init__(self):
        self.secondaries = self
        self.confirmed_serial = 0
        self.behind = False
        self.zones = None
        self._progressed = asyncio.Event()

    async def progress(self):
        await self._progressed.wait()
        self._progressed.clear()

    def changed(self):
        asyncio.get_running_loop().call_soon(self._transfer)

    def catch_up(self):
        self.behind = False
        self._transfer()

    def _transfer(self):
        if not self.behind:
            self.confirmed_serial = self.zones.serial
            self._progressed.set()


class Rig:
    """Nodes n1 to n3 and the NodePort name WEB, until told otherwise. Set the attributes before `start`."""

    leading = True

    def __init__(self, state_file):
        self.cluster, self.provider, self.secondary = Cluster(), Provider(), Secondary()
        self.state_file = state_file
        self.embedded = self.verify = False
        self.at_defaults = False  # the lag is not given, so it is the provider's or its servers are found
        self.flags = []
        self.policy, self.registry = "sync", "txt"  # external-dns's; dnssource knows them only from `flags`
        self.failing_probes = set()  # addresses
        self.pipeline = None
        self.process = virtual.Process()  # only a Pair's replicas run in theirs
        self.replicas = [self]
        self._others = set()  # tasks that are not our process's
        self.cluster.put(node("n1"), node("n2"), node("n3"), web())

    async def start(self):
        self._others.add(asyncio.current_task())
        lag = ["--verify-server=ns1"] if self.verify else [] if self.at_defaults else ["--propagation-delay=0s"]
        backend = f"--backend={'embedded' if self.embedded else 'webhook'}"
        given = settings("--source=service", backend, "--admission-listen=:9443", *lag, *self.flags)
        self._state = StateFile(self.state_file and str(self.state_file))
        rules = rules_of(given, DEFAULT_TTL if self.embedded else 0)
        clock = virtual.clock(started=now())
        backend = self._embedded(given, clock) if self.embedded else Pushed(self.provider, push_options_of(given))
        draining = draining_of(given, Network(self.provider.look_up, self.provider.ask))
        prober = Prober(timing_of(given), clock, 100, self._probe)
        feed, replicas = self.cluster, self._replicas(clock)
        self.pipeline = Pipeline(rules, feed, self._state, backend, replicas, draining, prober, clock)
        view = self.pipeline.view
        self._gate = Gate(view.engine, view.drains, view.holds, self.cluster)
        self._electing = view.ledger and asyncio.create_task(view.ledger.run())
        self._running = asyncio.create_task(self.pipeline.run())
        await self.wait(0.1)

    async def start_synced(self, ago=1000):
        """Long enough ago that nothing from before our start matters."""
        await self.start()
        assert await self.sync()
        await self.wait(ago)
        self.provider.calls.clear()
        self.provider.writes.clear()

    def forget_state(self):
        self.state_file.unlink(missing_ok=True)

    async def stop(self, *, kill=False):
        pipeline, self.pipeline = self.pipeline, None
        if not pipeline:
            return
        self._running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self._running
        if not kill:
            await pipeline.close()
        ours = self._tasks() - self._others - self.provider.under_way.keys()
        for task in ours:
            task.cancel()
        await asyncio.gather(*ours, return_exceptions=True)
        await self.provider.close()
        self._state.close()

    def _embedded(self, given, clock):
        self.secondary.zones, self.secondary.confirmed_serial = Zones(["example.org"], [], DEFAULT_TTL), 0
        return Embedded(self.secondary.zones, self.secondary, given.backend.startup_grace, given.shared.dry_run)

    def _replicas(self, clock):
        return None

    async def _probe(self, probe, _timeout):
        return Attempt(Outcome.FAILED if probe.address in self.failing_probes else Outcome.PASSED, "staged")

    def _tasks(self):
        return asyncio.all_tasks()

    async def restart(self, *, kill=False):
        await self.stop(kill=kill)
        await self.start()

    async def wait(self, seconds):
        await asyncio.sleep(seconds)
        self.raise_failure()

    def raise_failure(self):
        if self.pipeline and self._running.done():
            self._running.result()
        if self.pipeline and self._electing and self._electing.done():
            self._electing.result()

    async def until(self, condition, limit=3600, step=0.1):
        """Gives the seconds that it took."""
        began = now()
        while not (await met if inspect.isawaitable(met := condition()) else met):
            assert now() - began < limit, f"not within {limit} s"
            await self.wait(step)
        return now() - began

    def spawn(self, work):
        """For somebody else's work, which our restart does not end."""
        self._others.add(task := asyncio.create_task(work))
        return task

    async def sync(self):
        return await controller.sync(self.request, self.cluster.of("ingress"), self.policy, self.registry)

    async def request(self, call):
        if not self.pipeline:
            raise Failure("nothing listens")
        handler = asyncio.create_task(call(self.pipeline.view.sync))
        await asyncio.wait([handler])
        if handler.cancelled():
            raise Failure("the connection broke")
        return handler.result()

    @property
    def view(self):
        self.pipeline.view.engine.require_ready()
        return self.pipeline.view

    async def drain(self, name="n1"):
        return await drain(self.view, name)

    async def holds(self, name="n1"):
        return {hold.name: hold.reason for hold in (await self.drain(name)).holds}

    async def is_drained(self, name="n1"):
        return (await self.drain(name)).drained

    async def evict(self, node="n1"):
        """The refusal, or None."""
        return await self._gate.refusal(PodName("default", node), 4)

    def status(self):
        return status(self.view)

    def problems(self, reason):
        return [problem.message for problem in self.status().problems if problem.reason == reason]

    async def plan(self, *, everything=False):
        return (await self.rehearse(everything=everything)).changes

    async def rehearse(self, **options):
        await self.view.output.look()
        return plan(self.view, await self.view.differences(), **options)

    async def wait_drained(self, name="n1", patience=PATIENT):
        (answer,) = await wait_drained(self, [name], patience, virtual.clock())
        return answer

    # What `wait_drained` needs of an Instance

    shown = "the rig"

    async def get(self, _kind, route, name="", address=None, selector=""):
        if not self.pipeline:
            raise Unreachable("nothing listens")
        try:
            if route == "nodes":
                return NodeList(matching(self.view.snapshot, selector))
            return await drain(self.view, name, address)
        except NotReady as error:
            raise Unreachable(str(error)) from None
        except Unknown as error:
            raise NotFound(str(error)) from None

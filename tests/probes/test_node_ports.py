"""`probe: tcp` on a NodePort Service, from the cluster to the records, on virtual time.

The network is a model of kube-proxy's iptables rules, as a pod on n1 meets them.
"""

import asyncio
import random
from collections import Counter
from functools import partial
from types import SimpleNamespace

import pytest

from dnssource.model.probe import Check, Outcome, Probe, Route
from dnssource.probes.arrival import MAX_WAIT, MIN_WAIT
from dnssource.probes.attempt import attempt
from dnssource.probes.dialer import KUBE_PROXY_PORT, Dialer
from dnssource.probes.prober import RATE, Prober
from dnssource.settings.meaning import timing_of
from tests.derive.world import World, settings
from tests.lab import virtual
from tests.lab.objects import endpoint, endpoint_slice, node_port
from tests.lab.stand_ins import address, loopback_node
from tests.lab.virtual import on_virtual_time

OUR_NODE = 1


class Network:
    """`pods` are the nodes of the pods in kube-proxy's rules. `proxy` is what port 10256 does on a living node."""

    def __init__(self, pods, *, local=False, sticky=False, masquerades=False, proxy="answers"):
        self.pods, self.local, self.sticky, self.masquerades, self.proxy = pods, local, sticky, masquerades, proxy
        self.dead, self.cut_off = set(), set()  # the second are up, but cannot forward
        self.tries, self.open = Counter(), 0
        self._random = random.Random(1)

    async def connect(self, host, port):
        node = int(host.rpartition(".")[2])
        self.tries[node] += 1
        await asyncio.sleep(0.001)
        fate = "drops" if node in self.dead else self.proxy if port == KUBE_PROXY_PORT else self._forward(node)
        if fate == "refuses":
            raise ConnectionRefusedError(111, "")
        if fate == "drops":
            await asyncio.Event().wait()
        self.open += 1
        return None, SimpleNamespace(transport=self)

    def abort(self):
        self.open -= 1

    def _forward(self, node):
        if not self.pods:
            return "refuses"
        pod = self.pods[-1] if self.sticky else self._random.choice(self.pods)
        if self.local and node != OUR_NODE:
            # Masqueraded, we are a client like any other. If not, only a reply from the node's own pod finds us.
            return "answers" if (node in self.pods if self.masquerades else pod == node) else "drops"
        return "drops" if pod in self.dead or node in self.cut_off else "answers"


def pods(*ready, starting=()):
    entries = [endpoint(f"10.244.{n}.1", f"n{n}", ready=n in ready) for n in (*ready, *starting)]
    return endpoint_slice("web", *entries)


class Cluster:
    """`history` has each list of nodes that the name has had."""

    def __init__(self, size, network):
        options = {"local": network.local, "sessionAffinity": "ClientIP" if network.sticky else "None"}
        web = node_port("web", "web.example.org", port=30080, annotations={"dnssource/probe": "tcp"}, **options)
        self.world = World(*map(loopback_node, range(1, size + 1)), web, pods(*set(network.pods)))
        self.history = [self.world.hosts()]
        try_once = partial(attempt, dialer=Dialer(750, network.connect))
        self._prober = Prober(timing_of(settings()), virtual.clock(), RATE, try_once)
        self._prober.follow(self.world.first.probes)
        self._task = asyncio.create_task(self._prober.run(self))

    def put(self, *manifests):
        self._prober.follow(self.world.put(*manifests).probes)
        if self.world.hosts() != self.history[-1]:
            self.history.append(self.world.hosts())

    def set_results(self, results):
        self.world.catalog.set_results(results)
        self.put()


@pytest.mark.parametrize(
    ("placed", "options"),
    [
        ([1, 2, 3], {"proxy": "drops"}),
        ([1, 3, 3], {"proxy": "drops"}),
        ([1, 2, 3], {"sticky": True}),
        ([1, 2, 3], {"local": True}),
        ([1, 2, 3], {"local": True, "masquerades": True, "proxy": "refuses"}),
    ],
)
@on_virtual_time
async def test_a_crashed_node_leaves_and_stays_out_though_others_forward_to_its_pod(placed, options):
    network = Network(placed, **options)
    cluster = Cluster(3, network)
    await asyncio.sleep(5)
    network.dead.add(3)
    await asyncio.sleep(5)
    assert cluster.history == [[1, 2, 3], [1, 2]]
    await asyncio.sleep(55)
    assert cluster.history == [[1, 2, 3], [1, 2]]


@on_virtual_time
async def test_a_node_that_is_up_but_cannot_forward_leaves():
    network = Network([1, 2])
    network.cut_off.add(3)
    cluster = Cluster(3, network)
    await asyncio.sleep(5)
    assert cluster.history == [[1, 2, 3], [1, 2]]


@on_virtual_time
async def test_no_healthy_node_is_withheld_under_the_local_policy_without_masquerading():
    everyone = list(range(1, 21))
    cluster = Cluster(20, Network(everyone, local=True))
    await asyncio.sleep(20)
    assert cluster.history == [everyone]
    assert not cluster.world.catalog.snapshot().names.at("web.example.org")[0].ignores_probes


@pytest.mark.parametrize("starts_unready", [False, True])
@pytest.mark.parametrize("masquerades", [False, True])
@pytest.mark.parametrize(("new", "lag"), [(OUR_NODE, MIN_WAIT - 1), (3, MAX_WAIT - 4)])
@on_virtual_time
async def test_a_node_that_gets_a_pod_is_published_only_once_kube_proxy_serves_it(
    new, lag, masquerades, starts_unready
):
    network = Network([2], local=True, masquerades=masquerades)
    cluster = Cluster(3, network)
    if starts_unready:
        cluster.put(pods(2, starting=[new]))
    await asyncio.sleep(MAX_WAIT + 5)
    cluster.put(pods(2, new))
    await asyncio.sleep(lag)
    assert cluster.history == [[2]]
    network.pods.append(new)
    await asyncio.sleep(2.5)
    assert cluster.history == [[2], sorted([2, new])]


@on_virtual_time
async def test_a_newcomer_whose_pod_we_can_never_reach_comes_in_on_the_word_of_kube_proxy():
    network = Network([3, 2], local=True, sticky=True)
    cluster = Cluster(3, network)
    cluster.put(pods(2))
    cluster.put(pods(2, 3))
    await asyncio.sleep(MAX_WAIT + 2)
    assert cluster.history == [[2, 3], [2], [2, 3]]


def tried(dialer, node, route=Route.ANY_POD):
    return attempt(Probe(Check("tcp", 30080, route=route), address(node)), 1, dialer)


@on_virtual_time
async def test_kube_proxy_does_not_vouch_for_a_port_that_refuses():
    assert await tried(Dialer(99, Network([]).connect), 2, Route.LOCAL_POD) == (Outcome.FAILED, "connection refused")


@on_virtual_time
async def test_a_refusal_in_place_of_kube_proxy_is_no_sign_of_life():
    """A router in front of a dead node refuses the ports that it does not forward."""
    network = Network([1], local=True, proxy="refuses")
    assert (await tried(Dialer(99, network.connect), 2, Route.LOCAL_POD)).outcome is Outcome.FAILED


@on_virtual_time
async def test_further_tries_are_bounded_and_leave_no_connection_open():
    network = Network([1])
    network.dead = {2, 3, 4}
    dialer = Dialer(20, network.connect)
    await asyncio.gather(*(tried(dialer, node) for node in (1, 2, 3, 4)))
    assert (network.tries[1], network.tries.total()) == (1, 4 + 20)

    network.tries.clear()
    await tried(dialer, 2)
    await tried(dialer, 3, Route.DIRECT)
    assert network.tries == {2: 16, 3: 1}

    network.pods = [1, 2]
    assert {(await tried(dialer, 5)).outcome for _ in range(100)} == {Outcome.PASSED}
    await asyncio.sleep(1)
    assert network.open == 0

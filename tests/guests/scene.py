"""What every scenario starts from, and the steps that several share."""

import time
from contextlib import ExitStack, contextmanager

from tests.guests import recipes, workload
from tests.guests.cluster import until
from tests.guests.guest import GUESTS
from tests.guests.network import NODES
from tests.guests.release import CURRENT, NAME, Release, bind_values
from tests.guests.traffic import Visitors, get, resolve, works

ALL = list(NODES)
ENOUGH = 10  # attempts that show a stream to be flowing


def without(*nodes):
    return [node for node in ALL if node not in nodes]


def listed(name):
    return resolve(name).nodes


def flow(streams, attempts=ENOUGH):
    """Waits until each has made that many more attempts."""
    goals = {stream: len(stream.attempts) + attempts for stream in streams}
    until(lambda: all(len(stream.attempts) >= goal for stream, goal in goals.items()))


def assert_none_failed(streams):
    __tracebackhide__ = True
    for stream in streams:
        assert len(stream.attempts) >= ENOUGH
    assert not [str(stream) for stream in streams if stream.failures()]


class Scene:
    def __init__(self, cluster, report):
        self.cluster = cluster
        self.release = Release(cluster)
        self.report = report  # takes a line for the run's summary

    @staticmethod
    def values():
        return bind_values() | {"flags": recipes.ingress_flags()}

    def settle(self, values=None, source=CURRENT):
        """The release runs on BIND, and every name lists every node, which serves it."""
        self.release.ensure(values or self.values(), source)
        if source == CURRENT:
            self.wait_until_holding()
        for name, port in workload.PORTS.items():
            until(lambda name=name: listed(name), ALL)
            until(lambda name=name, port=port: all(works(get, node, port, name) for node in ALL))

    def wait_until_holding(self):
        """The replicas are on different nodes, each with its own webhook, and every node has a pod to evict."""
        until(lambda: len(set(self.release.nodes())), 2)
        until(lambda: {pod["metadata"]["labels"].get("dnssource/lane") for pod in self.release.pods()}, {"1", "2"})
        until(lambda: self.cluster.nodes_of(NAME, "dnssource/anchor"), ALL)

    def spare_node(self):
        """The one that runs no replica."""
        [node] = without(*self.release.nodes())
        return node

    @contextmanager
    def running(self, *streams):
        try:
            with ExitStack() as stack:
                for stream in streams:
                    stack.enter_context(stream)
                flow(streams)
                yield streams
                flow(streams)
        finally:
            for stream in streams:
                self.report(str(stream))

    @contextmanager
    def visitors(self, *names, reaching=ALL):
        """A stream for each name, once each has been served by every node."""
        with self.running(*(Visitors(name, workload.PORTS[name]) for name in names)) as streams:
            until(lambda: all(stream.sent_to(node) for stream in streams for node in reaching))
            yield streams

    def drain_and_stop(self, node, streams):
        """The node goes the moment that its drain ends, as under an autoscaler."""
        began = time.monotonic()
        held = self.cluster.drain(node)
        cached = [stream.name for stream in streams if stream.may_visit(node)]
        GUESTS[node].unplug()
        self.report(f"the drain of {node} took {time.monotonic() - began:.0f} s")
        until(lambda: not any(stream.may_visit(node) for stream in streams))
        assert held, "dnssource refused no eviction"
        assert not cached, "the drain ended while a cache had the node"

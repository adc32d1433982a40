"""Which replicas are routed to, and when they move or give up their budget."""

import asyncio
from unittest.mock import AsyncMock, call

import pytest
from msgspec.structs import replace

from dnssource.deployment.placement import Spreading, is_stranded
from dnssource.deployment.replicas import ReplicaCare
from dnssource.deployment.routing import lanes
from dnssource.model.objects import Node
from dnssource.model.own_pods import LANE, REVISION, OwnPod
from dnssource.model.selector import Taint, TaintPattern
from tests.lab.virtual import clock, on_virtual_time

HOME = Node("n1", ready="True", labels={"pool": "a"})
OTHER = replace(HOME, name="n2")
CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


def by_name(*nodes):
    return {node.name: node for node in nodes}


def cordoned(node):
    return replace(node, unschedulable=True, taints=(CORDON,))


def on(node, name, **fields):
    return OwnPod(name, uid=name, node=node, node_selector={"pool": "a"}, **fields)


@pytest.mark.parametrize(
    ("before", "after"),
    [("--", "12"), ("2", "2"), ("2-", "21"), ("-1", "21"), ("11", "21"), ("11-", "112"), ("7", "1")],
)
def test_lanes_are_filled_and_a_pod_keeps_its_own_where_it_can(before, after):
    pods = [OwnPod(str(index), labels={} if lane == "-" else {LANE: lane}) for index, lane in enumerate(before)]
    given = lanes(pods, 2)
    assert "".join(given[pod.name] for pod in pods) == after


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (replace(OTHER, labels={}), True),
        (replace(OTHER, taints=(Taint("gpu", effect="NoSchedule"),)), True),
        (replace(OTHER, taints=(Taint("edge", effect="NoSchedule"),)), False),
        (replace(OTHER, taints=(Taint("gpu", effect="PreferNoSchedule"),)), False),
        (cordoned(OTHER), False),
        (OTHER, False),
    ],
)
def test_the_last_replica_gives_up_only_where_no_other_node_could_ever_take_one(other, expected):
    edge = (TaintPattern("edge"),)
    last, waiting = on("n1", "a", tolerations=edge), on("", "b", tolerations=edge, unschedulable=True)
    assert is_stranded([last, waiting], by_name(cordoned(HOME), other)) is expected
    assert not is_stranded([last, waiting], by_name(HOME, other))
    assert not is_stranded([last, on("n1", "b")], by_name(cordoned(HOME), other))


def test_an_uncordon_moves_one_replica_once_even_if_the_scheduler_puts_it_back():
    spreading, a, b, c = Spreading(), on("n1", "a"), on("n1", "b"), on("n1", "c")
    assert spreading.pick([a, b], by_name(HOME, cordoned(OTHER))) is None
    assert spreading.pick([a, b], by_name(HOME, OTHER)) == b
    assert spreading.pick([a, b], by_name(HOME, OTHER)) == b  # until its budget lets it go
    assert spreading.pick([a, c], by_name(HOME, OTHER)) is None
    assert Spreading().pick([a, c], by_name(HOME, OTHER)) is None


@pytest.mark.parametrize(
    "second", [on("n3", "b"), on("n1", "b", labels={REVISION: "next"}), on("n1", "b", deleting=True)]
)
def test_replicas_that_are_apart_or_being_replaced_stay(second):
    spreading, pods = Spreading(), [on("n1", "a"), second]
    assert [spreading.pick(pods, nodes) for nodes in (by_name(HOME), by_name(HOME, OTHER))] == [None, None]


@on_virtual_time
async def test_a_standby_drops_a_crashed_holder_from_the_service_and_writes_nothing_else():
    pods, engine = AsyncMock(), AsyncMock(clock=clock())
    engine.ready.return_value.nodes.objects = by_name(HOME, OTHER)
    care = ReplicaCare(pods, engine, None, lambda: False, ["dns"], 2)
    a, b = (
        on(node, name, addresses=("10.244.0.1",), started=True, ready=True) for node, name in (("n1", "a"), ("n2", "b"))
    )
    for seen in ([a, b], [a, b], [replace(a, started=False, ready=False), b]):
        await care.tend(seen)
        await asyncio.sleep(100)
    assert pods.mock_calls == [call.list_in("dns", [a, b]), call.list_in("dns", [b])]

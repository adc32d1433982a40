"""When anchors are made and removed, on virtual time."""

import asyncio
from types import SimpleNamespace

from msgspec.structs import replace

from dnssource.deployment.anchors import Anchors
from dnssource.deployment.chore import repeat
from dnssource.derive.select.marks import Cause, Mark
from dnssource.model.errors import Failure, Problem
from dnssource.model.objects import Node
from dnssource.model.own_pods import REVISION, OwnPod
from dnssource.runtime.noticeboard import Noticeboard
from tests.lab.virtual import clock, on_virtual_time

LINGER = 360


class Cluster:
    """Plays the engine and the API server for one node, which a name lists."""

    def __init__(self):
        self.clock, self.board, self.pods, self.made = clock(), Noticeboard(), [], []
        self.template, self.error, self.is_holder, self.keeps = "1", "", True, True
        self.show()
        anchors = Anchors(self, self, lambda: self.is_holder, LINGER)
        self.task = asyncio.create_task(repeat(self, anchors.tend, self.board, Problem("lease/a/b", "Any", "it fails")))

    def show(self, *marks, listed=True, own=False, **node):
        decision = SimpleNamespace(merged=SimpleNamespace(own=own), listed=["n1"] * listed)
        nodes = SimpleNamespace(objects={"n1": Node("n1", **node)}, own_marks={"n1": [Cause(m, "") for m in marks]})
        self.snapshot = SimpleNamespace(names=SimpleNamespace(decisions={"web": decision}), nodes=nodes)

    async def ready(self):
        return self.snapshot

    def current(self):
        return list(self.pods)

    async def follow(self, changed):
        await asyncio.Event().wait()

    async def revision(self):
        return self.template

    async def create(self, node):
        if self.error:
            raise Failure(self.error)
        self.made.append(round(self.clock.now()))
        if self.keeps:
            self.pods.append(OwnPod(f"anchor-{len(self.made)}", node=node, labels={REVISION: self.template}))

    async def delete(self, pod):
        self.pods.remove(pod)

    async def after(self, seconds):
        await asyncio.sleep(seconds)
        return [pod.name for pod in self.pods]


@on_virtual_time
async def test_a_leaving_node_keeps_its_anchor_and_gets_no_other_until_it_is_back():
    cluster = Cluster()
    assert await cluster.after(1.5) == ["anchor-1"]
    cluster.show(Mark.Leaving, listed=False)
    assert await cluster.after(10 * LINGER) == ["anchor-1"]
    cluster.pods.clear()
    for marks, fields in (([Mark.Leaving], {}), ([], {"unschedulable": True})):  # listed, as by the floor
        cluster.show(*marks, **fields)
        assert await cluster.after(1000) == []
    cluster.show()
    assert await cluster.after(1) == ["anchor-2"]


@on_virtual_time
async def test_an_anchor_outlasts_the_caches_of_a_node_that_is_no_longer_listed():
    cluster = Cluster()
    await cluster.after(1.5)
    cluster.show(listed=False)
    assert await cluster.after(LINGER - 1) == ["anchor-1"]
    assert await cluster.after(3) == []


@on_virtual_time
async def test_an_outdated_or_failed_anchor_is_replaced_with_no_gap():
    cluster = Cluster()
    await cluster.after(1.5)
    cluster.template = "2"
    assert all([await cluster.after(0.5) for _ in range(140)])
    assert await cluster.after(0) == ["anchor-2"]
    cluster.pods[0] = replace(cluster.pods[0], finished=True)
    assert await cluster.after(30) == ["anchor-3"]


@on_virtual_time
async def test_whatever_removes_each_anchor_at_once_is_not_raced():
    cluster = Cluster()
    cluster.keeps = False
    await cluster.after(2000)
    assert cluster.made == [0, 10, 30, 70, 150, 310, 630, 1230, 1830]


@on_virtual_time
async def test_a_standby_a_windows_node_and_a_nodes_own_name_make_none():
    standby, windows, own = Cluster(), Cluster(), Cluster()
    standby.is_holder = False
    windows.show(labels={"kubernetes.io/os": "windows"})
    own.show(own=True)
    assert [await each.after(10) for each in (standby, windows, own)] == [[], [], []]


@on_virtual_time
async def test_a_refusal_is_a_problem_until_it_ends():
    cluster = Cluster()
    cluster.error = "no permission"
    assert await cluster.after(100) == []
    assert [problem.message for problem in cluster.board.problems()] == ["it fails: no permission"]
    cluster.error = ""
    assert await cluster.after(10) == ["anchor-1"]
    assert not cluster.board.problems()

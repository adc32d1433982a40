"""The choice of nodes, from the cluster to the backend and the drain verdict."""

import math

import pytest

from dnssource.cli.instance import NotFound
from dnssource.cli.waiting import Patience, wait_drained
from dnssource.report.explain import Explainer, Unknown
from tests.derive.test_choosing import ACCESS, FIVE, POOLS, PROBE, SELECTOR, hosts, named, pooled, private, public
from tests.lab import virtual
from tests.lab.objects import ingress, load_balancer, node
from tests.lab.stand_ins import address, loopback_node
from tests.reconcile.rig import TTL, on_virtual_time, ttl
from tests.serve.stage import INGRESS, SHOP

both_backends = pytest.mark.parametrize("embedded", [False, True])


async def start(rig, embedded, nodes, targets, annotations=(), make=ingress, ago=1000):
    rig.embedded = embedded
    rig.cluster.delete("service/default/web")
    rig.cluster.put(*nodes, make("shop", SHOP, targets, annotations=ttl() | dict(annotations)))
    await rig.start_synced(ago)


def served(rig):
    if not rig.embedded:
        return [*rig.provider.targets(SHOP), *rig.provider.targets(SHOP, type="CNAME")]
    return sorted(target for record in rig.view.output.serving.get(SHOP, ()) for target in record.targets)


async def after(rig, *manifests):
    rig.cluster.put(*manifests)
    await rig.wait(5)
    return served(rig)


@both_backends
@on_virtual_time
async def test_a_sent_name_fails_over_and_back_with_no_sync(rig, embedded):
    await start(rig, embedded, map(pooled, FIVE), private(*FIVE), POOLS | {ACCESS: "public"})
    assert served(rig) == public(1, 2)
    assert await after(rig, pooled(1, ready=False), pooled(2, ready=False)) == public(3, 4)
    assert not (await rig.sync()).upserts
    await rig.restart()
    assert await after(rig) == public(3, 4)
    assert await after(rig, pooled(2)) == public(2)
    assert await after(rig, ingress("shop", SHOP, private(*FIVE), annotations=ttl())) == private(2, 3, 4, 5)
    assert rig.status().problems == []


@both_backends
@on_virtual_time
async def test_no_unchosen_node_is_served_while_the_annotations_are_being_read(rig, embedded):
    read = rig.cluster.want_annotations

    async def late(query):
        await rig.wait(2)
        read(query)

    rig.cluster.want_annotations = lambda query: rig.spawn(late(query))
    await start(rig, embedded, map(pooled, FIVE), public(*FIVE), POOLS, ago=5)
    assert served(rig) == public(1, 2)
    assert rig.view.history.targets.gained_at(public(5)) == -math.inf


@both_backends
@on_virtual_time
async def test_a_flapping_pool_moves_the_name_no_more_than_once(rig, embedded):
    await start(rig, embedded, map(pooled, FIVE), public(1, 3), POOLS)
    seen = [await after(rig, pooled(1, ready=bool(turn % 2))) for turn in range(20)]
    assert seen == [public(3), public(1), *[public(3)] * 18]
    assert 54 < await rig.until(lambda: served(rig) == public(1)) < 60


@on_virtual_time
async def test_probes_move_a_name_to_the_spares_that_pass(rig):
    nodes = [pooled(number, loopback_node) for number in FIVE]
    await start(rig, False, nodes, list(map(address, FIVE)), POOLS | {PROBE: "tcp:80"}, ago=5)
    rig.failing_probes = {address(4)}
    await rig.wait(10)
    rig.failing_probes |= {address(1), address(2)}
    await rig.until(lambda: served(rig) == [address(3)], limit=10)
    assert not rig.view.history.targets.has(address(4))
    rig.failing_probes = set()
    await rig.until(lambda: served(rig) == [address(1), address(2)], limit=20)


@both_backends
@on_virtual_time
async def test_the_pools_last_node_drains_onto_the_spares_after_the_ttl(rig, embedded):
    await start(rig, embedded, map(pooled, FIVE), private(1, 3, 5), POOLS | {ACCESS: "public"})
    assert await rig.is_drained("n5")
    assert "nothing withholds it" in (await rig.holds("n3"))[SHOP]
    rig.cluster.cordon("n1")
    assert TTL <= await rig.until(rig.is_drained) < TTL + 5
    rig.cluster.cordon("n3")
    assert await after(rig) == public(1)
    assert "floor" in (await rig.holds("n1"))[SHOP]


@both_backends
@on_virtual_time
async def test_a_node_that_loses_its_label_is_drained_only_after_the_ttl(rig, embedded):
    await start(rig, embedded, map(pooled, FIVE), public(*FIVE), {SELECTOR: "pool=edge"})
    rig.cluster.put(node("n1"))
    assert TTL <= await rig.until(rig.is_drained) < TTL + 5


@both_backends
@pytest.mark.parametrize("make", [ingress, load_balancer])
@on_virtual_time
async def test_a_cname_moves_and_holds_the_drain_until_caches_have_let_go(rig, embedded, make):
    await start(rig, embedded, map(named, (1, 2)), hosts(1, 2), make=make)
    assert served(rig) == hosts(1)
    assert not await rig.is_drained("n2")
    rig.cluster.cordon("n1")
    assert TTL <= await rig.until(rig.is_drained) < TTL + 5
    assert served(rig) == hosts(2)
    assert not (await rig.sync()).upserts
    assert (await rig.drain()).addresses == [*private(1), *public(1)]


@pytest.mark.parametrize("make", [ingress, load_balancer])
@on_virtual_time
async def test_a_cname_that_is_not_pushed_holds_evictions_until_a_sync_moves_it(rig, make):
    rig.flags = ["--no-push", "--max-hold=1h"]
    await start(rig, False, map(named, (1, 2)), hosts(1, 2), make=make)
    rig.cluster.cordon("n1")
    await rig.wait(600)
    assert await rig.holds() == {SHOP: f"the backend still serves {hosts(1)[0]}"}
    assert await rig.evict()
    await rig.sync()
    assert TTL - 1 <= await rig.until(rig.is_drained) < TTL + 5


@both_backends
@on_virtual_time
async def test_a_cname_leaves_a_node_that_was_deleted_while_we_were_down(rig, embedded):
    await start(rig, embedded, map(named, (1, 2)), hosts(1, 2))
    await rig.stop()
    rig.cluster.delete("node/n1")
    await rig.start()
    assert TTL - 1 <= await rig.until(rig.is_drained) < TTL + 5
    assert served(rig) == hosts(2)


@on_virtual_time
async def test_a_record_without_an_owner_stays_ours_when_a_selector_narrows_it(rig):
    rig.flags, rig.registry = ["--registry=noop"], "noop"
    await start(rig, False, map(pooled, FIVE), private(*FIVE))
    await rig.stop()
    rig.cluster.put(ingress("shop", SHOP, private(*FIVE), annotations=ttl() | POOLS | {ACCESS: "public"}))
    await rig.start()
    assert await after(rig) == public(1, 2)


@on_virtual_time
async def test_the_move_to_the_spares_and_back_is_told_once_each(rig):
    await start(rig, False, map(pooled, FIVE), public(1, 3, 4), POOLS)
    for change in pooled(1, ready=False), pooled(4, ready=False), pooled(4):
        await after(rig, change)
    assert (rig.status().on_spares, rig.status().falling_back) == ([SHOP], [])
    await after(rig, pooled(1))
    assert [reason for about, reason in rig.cluster.events if about == INGRESS] == ["OnSpares", "OffSpares"]


@on_virtual_time
async def test_a_cluster_of_control_planes_gets_no_warning(rig):
    nodes = [node(f"n{n}", labels={"node.kubernetes.io/exclude-from-external-load-balancers": ""}) for n in (1, 2, 3)]
    await start(rig, False, nodes, public(1, 2, 3), ago=5)
    assert (served(rig), rig.status().falling_back, rig.cluster.events) == (public(1, 2, 3), [], [])
    assert (rig.status().withheld, rig.status().still_served, rig.status().faults) == ([], [], [])
    await after(rig, node("n3"))
    assert (served(rig), rig.status().withheld[0].nodes) == (public(3), ["n1", "n2"])


# Several nodes at once


def waiting(rig, *nodes, selector=""):
    return rig.spawn(wait_drained(rig, nodes, Patience(600), virtual.clock(), selector=selector))


@on_virtual_time
async def test_wait_drained_ends_only_when_all_of_its_nodes_are_drained_together(rig):
    await start(rig, False, map(pooled, FIVE), public(*FIVE))
    rig.cluster.cordon("n1")
    both = waiting(rig, "n1", "n2")
    await rig.wait(2 * TTL)
    rig.cluster.cordon("n1", on=False)
    rig.cluster.cordon("n2")
    await rig.wait(2 * TTL)
    rig.cluster.cordon("n1")
    assert TTL <= await rig.until(both.done) < TTL + 5
    assert [(each.node, each.drained) for each in both.result()] == [("n1", True), ("n2", True)]


@on_virtual_time
async def test_a_selector_takes_in_nodes_that_come_and_keeps_those_that_go(rig):
    await start(rig, False, map(pooled, FIVE), public(*FIVE))
    with pytest.raises(NotFound, match="no node has such labels"):
        await waiting(rig, selector="pool=egde")
    edge = waiting(rig, selector="pool=edge")
    await after(rig, pooled(5, labels={"pool": "edge"}))
    for name in "n1", "n2", "n5":
        rig.cluster.delete(f"node/{name}")
    assert TTL <= await rig.until(edge.done) < TTL + 5
    assert [each.node for each in edge.result()] == ["n1", "n2", "n5"]


@on_virtual_time
async def test_explain_supposes_several_cordons_at_once_and_tells_who_is_left_out(rig):
    await start(rig, False, map(pooled, FIVE), public(*FIVE), POOLS)
    explain = Explainer(rig.view.engine, rig.view).explain
    for explanation in await explain("", "n1", "node/n2"), await explain(SHOP, selector="pool=edge"):
        (effect,) = explanation.effects
        assert (effect.removed, effect.added, effect.on_spares) == (public(1, 2), public(3, 4), True)
    assert explanation.notes == ["listed, but left out by a selector or `access`: n5"]
    assert [member.verdict for member in explanation.names[0].members] == ["published"] * 2 + ["spare"] * 2
    assert SHOP in (await explain("node/n5")).notes[-1]
    with pytest.raises(Unknown):
        await explain("", "n1", "n9")


@on_virtual_time
async def test_wait_drained_tells_a_new_instance_the_host_names_of_a_deleted_node(rig):
    await start(rig, False, map(named, (1, 2)), hosts(1, 2), make=load_balancer)
    one = rig.spawn(rig.wait_drained("n1", Patience(200)))
    await rig.wait(1)
    await rig.stop()
    rig.forget_state()
    rig.cluster.delete("node/n1")
    await rig.start()
    assert not (await one).drained

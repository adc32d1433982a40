"""When a node that other sites may serve counts as drained."""

from unittest.mock import AsyncMock

import pytest

from dnssource.deployment.replicas import ReplicaCare
from dnssource.model.own_pods import OwnPod
from dnssource.model.sites import OFFER_LIFETIME
from tests.serve.stage import WEB
from tests.sites.world import TTL, at, web, with_sites

WAIT = OFFER_LIFETIME + TTL


@pytest.mark.parametrize("nodes", ["a1", "a"])
@with_sites("ab")
async def test_a_node_is_drained_the_offers_lifetime_and_the_ttl_after_it_was_last_offered(world, nodes):
    a, _ = world
    await world.start()
    a.cordon(nodes)
    await world.wait(0.01)
    assert await a.evict("a1")
    assert await world.until(lambda: a.is_drained("a1")) == pytest.approx(WAIT, abs=0.1)
    assert not await a.evict("a1")


@with_sites("ab")
async def test_a_drain_needs_no_word_from_a_peer(world):
    a, b = world
    await world.start()
    world.part("a")
    a.cordon("a1")
    assert await world.until(lambda: a.is_drained("a1")) == pytest.approx(WAIT, abs=0.1)
    assert b.dig() == at("b")


@with_sites("ab")
async def test_a_backups_node_waits_too_though_it_was_not_served(world):
    _, b = world
    b.cluster.put(web(priority=1))
    await world.start()
    b.cordon("b")
    assert await world.until(lambda: b.is_drained("b1")) == pytest.approx(WAIT, abs=0.1)


@with_sites("ab")
async def test_a_drained_site_is_kept_by_the_floor_once_the_other_is_silent(world):
    a, _ = world
    await world.start()
    a.cordon("a")
    await world.until(lambda: a.is_drained("a1"))
    world.part("b")
    await world.until(lambda: a.dig() == at("a"))
    assert "floor" in (await a.holds("a1"))[WEB]
    world.cuts.clear()
    assert await world.until(lambda: a.is_drained("a1")) == pytest.approx(WAIT, abs=0.4)


@with_sites("ab")
async def test_a_site_that_starts_fully_cordoned_with_no_state_waits_for_what_it_may_have_offered(world):
    a, _ = world
    await world.start()
    await a.stop(kill=True)
    a.forget_state()
    a.cordon("a")
    # It hears its peer before it has read its cluster, so it never offers a node at all.
    run = a.replicas[0].cluster.run

    async def run_late(sink):
        await a.wait(1)
        await run(sink)

    a.replicas[0].cluster.run = run_late
    await a.start()
    await world.wait(1.1)
    assert await world.until(lambda: a.is_drained("a1")) == pytest.approx(WAIT, abs=0.4)


@with_sites("ab")
async def test_a_drained_site_stays_drained_through_a_restart(world):
    a, _ = world
    await world.start()
    a.cordon("a")
    await world.until(lambda: a.is_drained("a1"))
    world.latency = 0.5
    await a.restart()
    await world.wait(2)
    assert await a.is_drained("a1")
    assert "FallingBack" not in {reason for _, reason in a.replicas[0].cluster.events}


@with_sites("ab")
async def test_the_last_replica_gives_up_its_budget_only_once_the_whole_site_is_drained(world):
    a, _ = world
    await world.start()
    care = ReplicaCare(AsyncMock(), a.view.engine, a.view.drains, lambda: True, [], 0)

    async def gives_up():
        await care.tend([OwnPod("last", node="a1"), OwnPod("waiting", unschedulable=True)])
        return care.is_stranded

    a.cordon("a1 a2")
    await world.wait(2 * WAIT)
    assert not await gives_up()
    a.cordon("a3")
    assert await world.until(gives_up) == pytest.approx(WAIT, abs=0.1)
    world.part("b")
    await world.wait(OFFER_LIFETIME)
    assert not await gives_up()


@with_sites("ab", replicas=2)
async def test_both_replicas_call_a_whole_site_drained(world):
    a, _ = world
    await world.start()
    a.cordon("a")
    await world.wait(WAIT - 0.1)
    assert not any([await replica.is_drained("a1") for replica in a.replicas])
    await world.wait(2)
    assert all([await replica.is_drained("a1") for replica in a.replicas])


@pytest.mark.parametrize("priority", [0, 1])
@with_sites("ab", replicas=2)
async def test_a_replica_that_missed_the_cordon_holds_the_drain(world, priority):
    a, _ = world
    a.cluster.put(web(priority=priority))
    await world.start()
    [holder], [standby] = ([each for each in a.replicas if each.leading == is_it] for is_it in (True, False))
    standby.lose_api_server()
    a.cordon("a1")
    await world.wait(100)
    assert not await holder.is_drained("a1")
    standby.lose_api_server(False)
    assert WAIT <= await world.until(lambda: holder.is_drained("a1")) < WAIT + 1


@with_sites("ab", replicas=2)
async def test_a_replica_that_has_lost_the_peer_undoes_the_others_verdict(world):
    a, _ = world
    await world.start()
    [holder], [standby] = ([each for each in a.replicas if each.leading == is_it] for is_it in (True, False))
    a.cordon("a")
    await world.until(lambda: holder.is_drained("a1"))
    world.cuts.add((standby.name, "b"))
    await world.until(lambda: standby.dig() == at("a"))
    [reason] = (await holder.holds("a1")).values()
    assert "another replica" in reason
    world.cuts.clear()
    await world.until(lambda: standby.dig() == at("b"))
    assert WAIT <= await world.until(lambda: holder.is_drained("a1")) < WAIT + 1


@with_sites("ab")
async def test_supposing_a_cordon_counts_on_the_other_sites(world):
    a, _ = world
    await world.start()
    [change] = [each for each in await a.view.engine.suppose_cordoned("a1", "a2", "a3") if each.slot.name == WEB]
    assert not change.new.falling_back

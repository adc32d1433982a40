"""When a node counts as drained. The provider's model says what servers and caches may really have."""

import pytest

from dnssource.cli.instance import NotFound
from dnssource.cli.waiting import Patience
from dnssource.model.record import Record
from tests.lab.objects import external_name, ingress, load_balancer, node
from tests.reconcile.provider import now
from tests.reconcile.rig import TTL, on_virtual_time, ttl, web
from tests.serve.stage import SHOP, WEB, ips

HOUR = 3600
both_backends = pytest.mark.parametrize("embedded", [False, True], ids=["webhook", "embedded"])
either_end = pytest.mark.parametrize("kill", [False, True], ids=["stopped", "killed"])


async def start(rig, embedded):
    rig.embedded = embedded
    await rig.start_synced()


async def seconds_to_drain(rig, name="n1"):
    began = now()
    await rig.wait_drained(name)
    return pytest.approx(now() - began, abs=1.5)


@both_backends
@on_virtual_time
async def test_a_drain_takes_the_ttl_and_no_longer(rig, embedded):
    await start(rig, embedded)
    assert await rig.holds() == {WEB: "nothing withholds it; is it cordoned?"}
    rig.cluster.cordon("n1")
    assert await seconds_to_drain(rig) == TTL


@either_end
@on_virtual_time
async def test_a_lagging_secondary_holds_across_a_restart_and_the_ttl_follows(rig, kill):
    await start(rig, embedded=True)
    rig.secondary.behind = True
    rig.cluster.cordon("n1")
    await rig.wait(1)
    await rig.restart(kill=kill)
    await rig.wait(HOUR)
    assert "a secondary is behind" in (await rig.holds())[WEB]
    rig.secondary.catch_up()
    assert await seconds_to_drain(rig) == TTL


@both_backends
@either_end
@pytest.mark.parametrize("then", [load_balancer("web", WEB, "203.0.113.1", annotations=ttl(1)), web(1)])
@on_virtual_time
async def test_the_ttl_that_was_served_outlasts_a_restart(rig, embedded, kill, then):
    rig.cluster.put(load_balancer("web", WEB, ips(1, 2), annotations=ttl(600)))
    await start(rig, embedded)
    rig.cluster.cordon("n1")
    await rig.wait(1)
    rig.cluster.put(then)
    await rig.wait(1)
    await rig.sync()
    await rig.wait(98)
    await rig.restart(kill=kill)
    assert await seconds_to_drain(rig) == 500


@both_backends
@on_virtual_time
async def test_a_ttl_that_was_lowered_before_the_cordon_still_counts(rig, embedded):
    rig.cluster.put(web(600))
    await start(rig, embedded)
    rig.cluster.put(web(1))
    await rig.wait(0.1)
    await rig.sync()
    await rig.wait(100)
    rig.cluster.cordon("n1")
    assert await seconds_to_drain(rig) == 500


@both_backends
@on_virtual_time
async def test_a_deleted_node_is_held_for_the_ttl_across_a_restart(rig, embedded):
    await start(rig, embedded)
    rig.cluster.delete("node/n1")
    await rig.wait(10)
    await rig.restart()
    assert await seconds_to_drain(rig) == TTL - 10
    with pytest.raises(NotFound, match="nearest: n2"):
        await rig.wait_drained("nn2")


@both_backends
@on_virtual_time
async def test_a_deleted_node_is_forgotten_an_hour_after_caches_let_go(rig, embedded):
    rig.cluster.put(web(2 * HOUR))
    await start(rig, embedded)
    rig.cluster.delete("node/n1")
    await rig.wait(2 * HOUR - 10)
    assert await seconds_to_drain(rig) == 10
    await rig.wait(HOUR - 10)
    assert await seconds_to_drain(rig) == 0
    await rig.wait(HOUR / 2)
    with pytest.raises(NotFound):
        await rig.wait_drained("n1")


@both_backends
@on_virtual_time
async def test_a_waiting_client_reminds_an_instance_without_state_of_a_deleted_node(rig, embedded):
    rig.state_file = None
    await start(rig, embedded)
    waiting = rig.spawn(seconds_to_drain(rig))
    await rig.wait(1)
    await rig.stop(kill=True)
    rig.cluster.delete("node/n1")
    await rig.wait(9)
    await rig.start()
    await rig.sync()
    assert await waiting == 10 + TTL


@both_backends
@on_virtual_time
async def test_without_history_every_node_waits_for_the_longest_ttl_of_a_name_that_lists_nodes(rig, embedded):
    rig.state_file = None
    rig.cluster.put(load_balancer("shop", SHOP, ips(2), annotations=ttl(600)))
    rig.cluster.put(load_balancer("far", "far.example.org", "203.0.113.1", annotations=ttl(HOUR)))
    rig.cluster.cordon("n1")
    await start(rig, embedded)
    await rig.restart()
    assert await seconds_to_drain(rig) == 600


@both_backends
@on_virtual_time
async def test_with_history_a_restart_adds_no_wait(rig, embedded):
    rig.cluster.cordon("n1")
    await start(rig, embedded)
    await rig.restart()
    assert await rig.is_drained()


@both_backends
@on_virtual_time
async def test_a_cname_to_the_nodes_own_name_holds_it_and_then_its_ttl_does(rig, embedded):
    rig.flags += "--source=node", "--node-fqdn-template={{.Name}}.example.org"
    rig.cluster.put(external_name("db", "db.example.org", "n1.example.org", annotations=ttl(200)))
    await start(rig, embedded)
    rig.cluster.cordon("n1", "n2")
    await rig.wait(HOUR)
    assert await rig.holds() == {"db.example.org": "it is a CNAME to n1.example.org, the node's own name"}
    assert await rig.is_drained("n2")
    rig.cluster.delete("service/default/db")
    await rig.wait(0.1)
    await rig.sync()
    assert await seconds_to_drain(rig) == 200


@pytest.mark.parametrize(
    ("verify", "flags", "safe"), [(True, [], True), (False, ["--propagation-delay=8s"], True), (False, [], False)]
)
@on_virtual_time
async def test_servers_that_lag_their_api_need_one_of_the_two_flags(rig, verify, flags, safe):
    rig.provider.lag, rig.verify, rig.flags = 8, verify, flags
    await rig.start_synced()
    rig.cluster.cordon("n1")
    assert await seconds_to_drain(rig) == TTL + 8 * safe
    assert rig.provider.may_lead_to("192.0.2.1") == (set() if safe else {WEB})


@on_virtual_time
async def test_a_server_that_has_yet_to_add_the_node_has_not_dropped_it(rig):
    rig.provider.lag, rig.verify = 50, True
    rig.cluster.cordon("n1")
    await rig.start_synced()
    for on in (False, True):
        rig.cluster.cordon("n1", on=on)
        await rig.wait(2)
    await rig.wait_drained()
    assert not rig.provider.may_lead_to("192.0.2.1")


@both_backends
@on_virtual_time
async def test_a_record_that_the_policy_keeps_is_left_over_and_holds_nothing(rig, embedded):
    rig.policy = "upsert-only"
    rig.cluster.put(ingress("shop", SHOP, ips(1)))
    await start(rig, embedded)
    rig.cluster.delete("ingress/default/shop")
    rig.cluster.cordon("n1")
    await rig.wait(TTL + 1)
    assert list(await rig.holds()) == [SHOP]
    await rig.sync()
    await rig.wait(6)
    assert await rig.is_drained()
    assert [(p.resource, p.reason) for p in rig.status().problems] == [("ingress/default/shop", "LeftOver")]
    assert "problems: 1" not in rig.status().faults


@on_virtual_time
async def test_a_record_whose_deletion_fails_is_not_left_over(rig):
    await rig.start_synced()
    rig.cluster.delete("service/default/web")
    rig.cluster.cordon("n1")
    rig.provider.ignores_writes = True
    for _ in range(3):
        await rig.sync()
        await rig.wait(60)
        assert list(await rig.holds()) == [WEB]


@on_virtual_time
async def test_a_wait_for_caches_outlasts_the_default_time_out(rig):
    rig.cluster.put(web(300))
    await rig.start_synced()
    rig.provider.zone_time = 2
    rig.cluster.cordon("n1")
    began = now()
    assert (await rig.wait_drained(patience=Patience())).drained
    assert now() - began > Patience().limit


@pytest.mark.parametrize(("cordoned", "patience"), [(False, Patience()), (True, Patience(300, strict=True))])
@on_virtual_time
async def test_it_gives_up_on_a_hold_and_at_a_time_out_that_was_given(rig, cordoned, patience):
    rig.cluster.put(web(HOUR))
    await rig.start_synced()
    rig.cluster.cordon("n1", on=cordoned)
    began = now()
    assert not (await rig.wait_drained(patience=patience)).drained
    assert now() - began == pytest.approx(300, abs=1)


@on_virtual_time
async def test_missing_knowledge_holds(rig):
    rig.cluster.cordon("n1")
    await rig.start_synced()
    rig.cluster.error = "connection refused"
    assert await rig.holds() == {"": "the nodes watch is failing"}
    rig.cluster.error, rig.provider.throttles = "", True
    await rig.restart()
    await rig.wait(HOUR)
    assert await rig.holds() == {"": "the backend has not yet shown what it serves"}


@on_virtual_time
async def test_a_record_made_by_hand_and_an_address_that_another_node_shares_hold_nothing(rig):
    rig.cluster.put(node("n4", external=ips(2), unschedulable=True))
    rig.cluster.cordon("n1")
    await rig.start()
    rig.provider.put(Record("by-hand.example.org", "A", tuple(ips(1)), HOUR))
    await rig.sync()
    assert await rig.is_drained("n1")
    assert await rig.holds("n4") == {}

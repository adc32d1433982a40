"""Sites that go silent, start, or cannot reach each other."""

from dnssource.model.record import Record
from dnssource.model.sites import OFFER_LIFETIME
from tests.lab.objects import ingress, node_port
from tests.serve.stage import SHOP, WEB
from tests.sites.test_answers import ONLY, store
from tests.sites.world import NXDOMAIN, SERVFAIL, at, web, with_sites


@with_sites("ab")
async def test_a_silent_site_leaves_when_its_offer_expires_and_is_reported_once(world):
    a, b = world
    await world.start()
    world.part("b")
    assert 3.5 < await world.until(lambda: a.dig() == at("a")) <= OFFER_LIFETIME
    await world.wait(60)
    assert (a.dig(), b.dig()) == (at("a"), at("b"))
    [message] = a.problems("PeerSilent")
    assert "site b at b:53 is left out" in message
    world.cuts.clear()
    assert await world.until(lambda: world.answers() == at("a b")) < 0.5
    assert not a.problems("PeerSilent")
    assert len(world.fetched) == 2  # the first offers. Nothing had to be sent again


@with_sites("ab")
async def test_an_expired_offer_is_out_of_the_first_answer_after_a_stall(world):
    a, _ = world
    await world.start()
    assert a.dig() == at("a b")
    a.process.pause()
    await world.wait(OFFER_LIFETIME)
    assert a.dig() == at("a")


@with_sites("ab")
async def test_an_offer_expires_from_when_its_fetch_was_sent(world):
    a, _ = world
    world.latency = 1
    await world.start()
    assert a.dig() == at("a b")
    world.part("b")
    assert await world.until(lambda: a.dig() == at("a")) <= OFFER_LIFETIME - world.latency


@with_sites("ab")
async def test_what_only_a_silent_site_has_gets_servfail(world):
    a, b = world
    b.cluster.put(node_port("only", ONLY), node_port("wild", "*.apps.example.org"), node_port("apex", "example.org"))
    await world.start()
    await store(a, Record(ONLY, "TXT", ('"a"',)))
    await store(b, Record(WEB, "TXT", ('"b"',)), Record("sub.example.org", "NS", ("ns.example.net",)))
    world.part("b")
    await world.wait(60)
    for name in ONLY, "x.apps.example.org", "example.org", "x.sub.example.org":
        assert a.dig(name) == SERVFAIL
    assert a.dig(WEB, "TXT") == SERVFAIL
    assert (a.dig(ONLY, "TXT"), a.dig(WEB, "AAAA"), a.dig("nobodys.example.org")) == (['"a"'], [], NXDOMAIN)
    assert a.ask("example.org", "SOA")[0] == "NOERROR"


@with_sites("abc")
async def test_cordoned_nodes_replace_a_silent_sites_with_no_gap(world):
    a, _, c = world
    c.cluster.delete("service/default/web")
    await world.start()
    a.cordon("a")
    await world.wait(1)
    world.part("b")
    for _ in range(300):
        await world.wait(0.02)
        assert {str(a.dig()), str(c.dig())} <= {str(at("a")), str(at("b"))}
    assert a.dig() == c.dig() == at("a")


@with_sites("ab")
async def test_in_a_partition_a_backup_serves_its_own_nodes(world):
    a, b = world
    b.cluster.put(web(priority=1))
    await world.start()
    world.cuts.add(("b", "a"))
    await world.wait(5)
    assert (a.dig(), b.dig()) == (at("a"), at("b"))


@with_sites("ab")
async def test_a_starting_site_denies_nothing_and_serves_no_backup_until_it_gives_up(world):
    a, _ = world
    a.cluster.put(node_port("only", ONLY), web(priority=1))
    await a.start()
    await world.wait(3)
    assert (a.dig(ONLY), a.dig(), a.dig("unknown.example.org")) == (at("a"), SERVFAIL, SERVFAIL)
    await world.wait(2)
    assert (a.dig(), a.dig("unknown.example.org")) == (at("a"), NXDOMAIN)


@with_sites("ab")
async def test_a_drained_site_that_restarts_never_answers_with_its_own_nodes(world):
    a, b = world
    await world.start()
    a.cordon("a")
    await world.wait(1)
    world.latency = 0.5
    await a.restart(kill=True)
    for _ in range(300):
        assert (a.dig() in (SERVFAIL, at("b")), b.dig()) == (True, at("b"))
        await world.wait(0.02)
    assert a.dig() == at("b")


@with_sites("ab")
async def test_a_site_that_awaits_its_first_sync_does_not_delete_its_names_elsewhere(world):
    a, b = world
    b.cluster.put(ingress("shop", SHOP, at("b")))
    await world.start()
    assert await b.sync()
    await world.until(lambda: a.dig(SHOP) == at("b"))
    await b.stop(kill=True)
    b.forget_state()
    b.flags = ["--startup-grace=5m"]
    await b.start()
    await world.wait(30)
    assert a.dig(SHOP) == SERVFAIL
    assert "has not synced yet" in a.problems("PeerSilent")[0]
    assert await b.sync()
    await world.until(lambda: a.dig(SHOP) == at("b"))


@with_sites("ab")
async def test_a_site_that_has_lost_its_api_server_offers_what_it_last_knew(world):
    _, b = world
    await world.start()
    b.cordon("b1")
    await world.wait(1)
    b.lose_api_server()
    await world.wait(60)
    assert world.answers() == at("a b2 b3")


@with_sites("ab", replicas=2)
async def test_a_dead_replica_behind_a_sites_address_does_not_silence_the_site(world):
    a, b = world
    await world.start()
    await b.replicas[0].stop(kill=True)
    for _ in range(500):
        await world.wait(0.1)
        assert a.dig() == at("a b")

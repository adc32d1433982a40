"""What each site answers for a name that several have."""

from collections import Counter

import pytest

from dnssource.model.record import Changes, Record
from tests.lab.objects import PREFIX, external_name, ingress, load_balancer, node, node_port
from tests.serve.stage import SHOP, WEB
from tests.sites.world import NXDOMAIN, SERVFAIL, TTL, at, ours, site_node, web, with_sites

ONLY = "only.example.org"


async def store(site, *records):
    await site.request(lambda hook: hook.adjust(records))
    await site.request(lambda hook: hook.apply(Changes(create=records)))
    await site.wait(1)


@with_sites("abc")
async def test_every_site_answers_with_the_nodes_of_all(world):
    await world.start()
    assert world.answers() == at("a b c")
    world.sites["b"].cordon("b2")
    assert await world.until(lambda: world.answers() == at("a b1 b3 c")) < 0.5


@with_sites("ab")
async def test_a_name_that_one_site_has_is_answered_by_all(world):
    a, b = world
    b.cluster.put(node_port("only", ONLY), node_port("wild", "*.apps.example.org"))
    await world.start()
    assert world.answers(ONLY) == world.answers("x.apps.example.org") == at("b")
    assert world.answers("apps.example.org") == world.answers(ONLY, "AAAA") == []
    b.cluster.delete("service/default/only")
    await world.wait(1)
    assert a.dig(ONLY) == NXDOMAIN


@with_sites("ab")
async def test_external_dns_is_shown_only_its_own_sites_records(world):
    a, b = world
    b.cluster.put(node_port("only", ONLY))
    await world.start()
    listed = await a.request(lambda hook: hook.records())
    assert [(record.name, list(record.targets)) for record in listed if record.type == "A"] == [(WEB, at("a"))]


@with_sites("ab")
async def test_a_whole_site_can_be_cordoned_and_the_floor_keeps_only_the_last(world):
    a, b = world
    await world.start()
    a.cordon("a")
    await world.wait(1)
    assert world.answers() == at("b")
    b.cluster.put(*(site_node(name, ready="Unknown") for name in ("b1", "b2", "b3")))
    await world.wait(1)
    assert world.answers() == at("a")
    b.cluster.put(site_node("b1", unschedulable=True))
    await world.wait(1)
    assert world.answers() == at("a b1")


@with_sites("abc")
async def test_sites_that_lose_their_nodes_at_the_same_moment_never_deny_the_name(world):
    a, b, c = world
    c.cluster.delete("service/default/web")
    await world.start()
    a.cordon("a")
    b.cordon("b")
    for _ in range(200):
        await world.wait(0.005)
        assert a.dig() not in (NXDOMAIN, SERVFAIL, [])
        assert c.dig() not in (NXDOMAIN, [])
    assert world.answers() == at("a b")


@with_sites("abc")
async def test_the_next_priority_joins_while_the_floor_is_missed_and_before_any_marked_member(world):
    a, b, c = world
    for priority, site in enumerate(world):
        site.cluster.put(web(priority=priority * 10, min_targets=2))
    await world.start()
    for site, nodes, expected in (
        (a, "a1", "a2 a3"),
        (a, "a2", "a3 b"),
        (b, "b", "a3 c"),
        (a, "a3", "c"),
        (c, "c1 c2", "a c3"),  # of equally marked members, the primary's suffice
    ):
        site.cordon(nodes)
        await world.wait(2)
        assert world.answers() == at(expected)


@with_sites("ab")
async def test_a_sites_own_spares_join_before_the_backup_and_after_an_equal_sites_nodes(world):
    a, b = world
    a.cluster.put(site_node("a3", labels={"pool": "spare"}), web(fallback_selector="pool=spare"))
    await world.start()
    a.cordon("a1 a2")
    await world.wait(1)
    assert world.answers() == at("b")
    b.cluster.put(web(priority=1))
    await world.wait(1)
    assert world.answers() == at("a3")


@with_sites("ab")
async def test_the_highest_floor_counts_and_a_percentage_is_of_a_sites_own_members(world):
    a, b = world
    a.cluster.put(web(min_targets="100%"))
    b.cluster.put(web(max_targets=0))
    await world.start()
    a.cordon("a")
    await world.wait(5)
    assert world.answers() == at("b")
    assert await world.until(lambda: a.is_drained("a1")) < TTL  # so the offers have come to rest
    b.cordon("b1")
    await world.wait(2)
    assert world.answers() == at("a b")


@with_sites("ab")
async def test_a_floor_of_zero_takes_a_backup_but_no_marked_member(world):
    a, b = world
    a.cluster.put(web(min_targets=0))
    b.cluster.put(web(min_targets=0, priority=1))
    await world.start()
    a.cordon("a")
    await world.wait(1)
    assert world.answers() == at("b")
    b.cordon("b")
    await world.wait(1)
    assert world.answers() == []


@with_sites("ab")
async def test_the_backup_takes_over_from_a_primary_whose_probes_fail_and_gives_back(world):
    a, b = world
    a.cluster.put(web(probe="tcp:80"))
    b.cluster.put(web(probe="tcp:80", priority=1))
    await world.start()
    assert world.answers() == at("a")
    a.failing_probes.update(at("a"))
    assert await world.until(lambda: world.answers() == at("b")) < 4
    a.failing_probes.clear()
    assert 9 < await world.until(lambda: world.answers() == at("a")) < 12


@with_sites("ab")
async def test_probes_that_fail_in_every_site_are_ignored(world):
    a, b = world
    for site in world:
        site.cluster.put(web(probe="tcp:80"))
    await world.start()
    a.failing_probes.update(at("a"))
    b.failing_probes.update(at("b"))
    await world.wait(10)
    assert world.answers() == at("a b")


@with_sites("ab")
async def test_the_one_node_that_passes_is_joined_by_the_backup(world):
    a, b = world
    a.cluster.put(web(probe="tcp:80"))
    b.cluster.put(web(priority=1))
    await world.start()
    a.failing_probes.update(at("a1 a2"))
    await world.wait(10)
    assert world.answers() == at("a3 b")


@with_sites("abc")
async def test_the_cap_is_shared_among_the_sites_and_their_zones(world):
    names = [f"n{number}.example.org" for number in range(20)]
    for index, site in enumerate(world):
        site.cluster.put(*(site_node(name, zone="z0") for name in (f"{site.name}1", f"{site.name}2", f"{site.name}3")))
        site.cluster.put(*(node(f"x{i}", external=f"10.{index}.{i % 2}.{i}", zone=f"z{i % 2}") for i in range(1, 30)))
        site.cluster.put(node_port("many", ",".join(names), annotations=ours(max_targets=6, node_selector="!pool")))
        site.cordon(site.name)
    await world.start()
    answers = [world.answers(name) for name in names]
    for answer in answers:
        assert Counter(each.rpartition(".")[0] for each in answer) == {f"10.{s}.{z}": 1 for s in "012" for z in "01"}
    assert len({each for answer in answers for each in answer}) > 40


@with_sites("ab")
async def test_the_cap_keeps_an_address_family_that_one_site_has(world):
    a, b = world
    a.cluster.put(web(max_targets=2), node("a3", external="2001:db8::3"))
    b.cluster.put(web(max_targets=2))
    await world.start()
    assert (len(world.answers()), world.answers(kind="AAAA")) == (1, ["2001:db8::3"])


@with_sites("ab")
async def test_the_answer_has_the_shortest_ttl_of_the_sites_in_it(world):
    a, b = world
    a.cluster.put(web(300))
    await world.start()
    assert {row.ttl for site in world for row in site.ask()[1]} == {TTL}
    b.cordon("b")
    await world.wait(1)
    assert {row.ttl for site in world for row in site.ask()[1]} == {300}


@with_sites("ab")
async def test_names_that_external_dns_sends_follow_the_same_rules(world):
    a, b = world
    for priority, site in enumerate(world):
        site.cluster.put(ingress("shop", SHOP, at(site.name), annotations=ours(priority=priority)))
    await world.start()
    for site in world:
        assert await site.sync()
    await world.wait(1)
    assert world.answers(SHOP) == at("a")
    a.cordon("a")
    await world.wait(1)
    assert world.answers(SHOP) == at("b")
    assert await a.sync() == await b.sync() == Changes()
    assert await world.until(lambda: a.is_drained("a1")) < 4 + TTL


@with_sites("ab")
async def test_a_backup_whose_balancer_is_on_no_node_serves_only_when_needed(world):
    a, b = world
    b.cluster.put(load_balancer("web", WEB, "203.0.113.9", annotations=ours(priority=1)))
    await world.start()
    assert world.answers() == at("a")
    a.cordon("a")
    await world.wait(1)
    assert world.answers() == ["203.0.113.9"]


@with_sites("ab")
async def test_a_cname_to_nodes_moves_to_the_next_site(world):
    a, _ = world
    for site in world:
        host = f"{site.name}1.example.net"
        site.cluster.put(site_node(f"{site.name}1", annotations={PREFIX + "target": host}))
        site.cluster.put(load_balancer("only", ONLY, host, annotations=ours()))
    await world.start()
    assert world.answers(ONLY, "CNAME") == ["a1.example.net"]
    a.cordon("a1")
    await world.wait(1)
    assert world.answers(ONLY, "CNAME") == ["b1.example.net"]
    assert not a.problems("Conflict")


@with_sites("ab")
async def test_other_types_are_united(world):
    a, b = world
    await world.start()
    await store(a, Record(ONLY, "TXT", ('"one"',)), Record("example.org", "MX", ("10 a.example.net",)))
    await store(b, Record(ONLY, "TXT", ('"two"', '"one"')))
    assert world.answers(ONLY, "TXT") == ['"one"', '"two"']
    assert world.answers("example.org", "MX") == ["10 a.example.net"]
    assert world.answers(f"_web._tcp.{WEB}", "SRV") == [f"0 50 30080 {WEB}."]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (external_name("only", ONLY, "one.example.net"), node_port("only", ONLY), ["one.example.net"]),
        (node_port("only", ONLY), external_name("only", ONLY), at("a")),
        (external_name("only", ONLY, "z.example.net"), external_name("only", ONLY, "y.example.net"), ["z.example.net"]),
    ],
    ids=["cname first", "addresses first", "two cnames"],
)
@with_sites("abc")
async def test_of_records_that_cannot_be_united_the_first_site_wins_and_both_say_so(world, first, second, expected):
    a, b, c = world
    a.cluster.put(first)
    b.cluster.put(second)
    await world.start()
    assert world.answers(ONLY) == expected
    for site in a, b:
        [message] = site.problems("Conflict")
        assert "site a wins" in message
        assert site.replicas[0].cluster.events.count(("service/default/only", "Conflict")) == 1
    assert not c.problems("Conflict")
    a.cluster.delete("service/default/only")
    await world.wait(1)
    assert world.answers(ONLY) not in (expected, NXDOMAIN)
    assert not a.problems("Conflict") + b.problems("Conflict")


@with_sites("ab")
async def test_two_cnames_with_different_priorities_do_not_conflict(world):
    a, b = world
    a.cluster.put(external_name("only", ONLY, "a.example.net", annotations=ours(priority=1)))
    b.cluster.put(external_name("only", ONLY, "b.example.net"))
    await world.start()
    assert world.answers(ONLY) == ["b.example.net"]
    assert not a.problems("Conflict") + b.problems("Conflict")

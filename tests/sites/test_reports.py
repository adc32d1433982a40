"""What `status`, `explain`, the page's JSON, the metrics and the Events say where sites share the names."""

import logging

import msgspec
import pytest
import yaml
from jsonschema_rs import validate  # comes with schemathesis

from dnssource.api.metrics import _Metrics
from dnssource.cli.render import show
from dnssource.model.record import Changes, Record
from dnssource.report.explain import Explainer, Unknown
from dnssource.report.overview import overview
from tests.docs.test_openapi import SPEC
from tests.lab.objects import ingress, load_balancer, node, node_port
from tests.serve.stage import SHOP, WEB
from tests.sites.world import SERVFAIL, address, at, ours, web, with_sites

ONLY, SERVICE = "only.example.org", "service/default/web"


async def explain(site, subject=WEB, *cordon):
    return await Explainer(site.view.engine, site.view).explain(subject, *cordon)


async def page(site, search=""):
    return await overview(site.view, [], site.pipeline.journal, search)


async def headline(site):
    return (await page(site))["headline"]["answer"]


async def flags(site, name=WEB):
    return next(row["flags"] for row in (await page(site))["names"]["items"] if row["name"] == name)


async def verdicts(site, name=WEB):
    """Of every site's members."""
    found = await explain(site, name)
    theirs = (member for answer in found.answers for offer in answer.sites for member in offer.members)
    return {each.node: each.verdict for each in (*(m for view in found.names for m in view.members), *theirs)}


async def states(site, name=WEB):
    [answer] = (await explain(site, name)).answers
    return {offer.site: offer.state for offer in answer.sites}


def each_of(site, verdict):
    return {f"{site}{number}": verdict for number in (1, 2, 3)}


def metric(site, name, /, **labels):
    samples = (sample for family in _Metrics(site.view, None).collect() for sample in family.samples)
    [value] = (each.value for each in samples if (each.name, each.labels) == (f"dnssource_{name}", labels))
    return value


def events(site):
    """Those since the last call, but for the nodes'."""
    told = site.replicas[0].cluster.events
    found = [event for event in told if not event[0].startswith("node/")]
    told.clear()
    return found


def printed(capsys, view):
    capsys.readouterr()
    show(view)
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


async def with_a_backup(world, **annotations):
    for priority, site in enumerate(world):
        site.cluster.put(web(priority=priority, **annotations))
    await world.start()
    return world


@with_sites("ab")
async def test_each_site_shows_with_its_members_and_when_it_was_heard(world, capsys):
    a, b = await with_a_backup(world)
    [peer] = a.status().sites.peers
    assert (peer.name, peer.address, peer.contact, peer.serves) == ("b", "b:53", "heard", 0)
    assert peer.last_heard
    assert {"a - this site - 1", "b b:53 heard just now 0"} <= set(printed(capsys, a.status()))
    for site in world:
        assert await verdicts(site) == each_of("a", "published") | each_of("b", "offered")
        assert await states(site) == {"a": "serving", "b": "standby"}
        assert (site.status().faults, events(site), await headline(site)) == ([], [], "DNS is right")
    lines = printed(capsys, await explain(b))
    assert f"DNS answers A {', '.join(at('a'))} (TTL 10)" in lines
    assert f"This site offers A {', '.join(at('b'))} (TTL 10)" in lines
    assert {"a 0 serving 3 of 3 just now", "b (this site) 1 standby 0 of 3 -"} <= set(lines)
    assert metric(a, "peer_received_bytes_total", peer="b") == a.site.peers[0].received > 0
    assert [metric(b, "site_serving_names", site=site) for site in "ab"] == [1, 0]


@with_sites("ab")
async def test_a_standby_node_is_offered_and_not_served(world):
    _, b = await with_a_backup(world)
    for subject in "node/b1", address("b1"):
        assert [view.members[0].verdict for view in (await explain(b, subject)).names] == ["offered"]
    [zone] = (await page(b))["zones"]["items"]
    assert {each["state"] for each in zone["nodes"]["items"]} == {"standing by"}
    for on in True, False:
        b.cordon("b1", on=on)
        await world.wait(1)
    assert b.pipeline.journal.recent.entries[0]["message"].startswith("restored to this site's offer")


@with_sites("ab")
async def test_a_drained_site_is_a_failover_and_no_alarm(world):
    a, b = await with_a_backup(world)
    a.cordon("a")
    await world.wait(1)
    assert (events(a), events(b)) == ([(SERVICE, "FailedOver"), (SERVICE, "NothingToOffer")], [(SERVICE, "FailedOver")])
    for site in world:
        state = site.status()
        assert (state.faults, state.no_address, state.sites.failed_over) == ([], [], [WEB])
        assert (metric(site, "names_without_address"), metric(site, "names_failed_over")) == (0, 1)
        assert f"{WEB} has failed over: it is served by site b, and not by site a" in (await explain(site)).troubles
    assert await flags(a) == ("failed over", "nothing to offer", "lost a node")
    assert await verdicts(a) == each_of("a", "withheld") | each_of("b", "published")
    await world.until(lambda: a.is_drained("a1"))
    assert await headline(a) == "DNS is right"

    a.cordon("a", on=False)
    await world.wait(1)
    assert (events(a), events(b)) == ([(SERVICE, "FailedBack"), (SERVICE, "Offered")], [(SERVICE, "FailedBack")])
    assert await flags(a) == await flags(b) == ()


@with_sites("ab")
async def test_a_cordon_that_moves_no_name_to_another_site_is_no_failover(world):
    a, b = world
    await world.start()
    a.cordon("a1 a2")
    await world.wait(1)
    assert events(a) == events(b) == a.status().sites.failed_over == []
    b.cluster.delete(SERVICE)
    await world.wait(1)
    assert events(a) == [(SERVICE, "SitesChanged")]


@with_sites("ab")
async def test_a_backup_that_joins_is_a_failover_in_part(world):
    a, _ = await with_a_backup(world, min_targets=2)
    a.cordon("a1 a2")
    await world.wait(1)
    assert (await explain(a)).troubles == [f"{WEB} has failed over in part: it is served by site b as well as site a"]


@pytest.mark.parametrize(
    "lacking", [web(node_selector="pool=none"), load_balancer("web", WEB, ())], ids=["no node", "no balancer"]
)
@with_sites("ab")
async def test_a_name_without_an_address_here_is_an_alarm_only_once_no_site_serves_it(world, lacking):
    a, _ = world
    a.cluster.put(lacking)
    await world.start()
    assert (a.status().no_address, a.status().sites.nothing_to_offer) == ([], [WEB])
    assert await flags(a) == ("nothing to offer",)
    world.part("b")
    await world.wait(5)
    [empty] = a.status().no_address
    assert (a.dig(), empty.resource) == (SERVFAIL, SERVICE)
    assert empty.message.endswith(", and site b is silent")
    assert (SERVICE, "NoAddress") in events(a)


@with_sites("ab")
async def test_a_silent_peer_is_a_fault_and_so_is_a_name_that_only_it_has(world, capsys):
    a, b = world
    b.cluster.put(node_port("only", ONLY))
    await world.start()
    assert await verdicts(a, ONLY) == each_of("b", "published")
    assert await flags(a, ONLY) == ()
    world.part("b")
    await world.wait(10)
    state, [peer] = a.status(), a.status().sites.peers
    assert state.faults[:2] == ["site b is silent", "names with no address: 1"]
    assert f"b b:53 silent: it does not reply in time {peer.last_heard} 0" in printed(capsys, state)
    assert (a.dig(ONLY), await headline(a)) == (SERVFAIL, f"{ONLY} has no address")
    assert (await states(a, ONLY), await verdicts(a, ONLY)) == ({"b": "silent"}, each_of("b", "offered"))
    assert (metric(a, "peer_silent", peer="b"), metric(a, "names_without_address")) == (1, 1)
    assert 9 < a.view.engine.clock.wall() - metric(a, "peer_last_heard_timestamp_seconds", peer="b") < 11
    assert await headline(b) == "Site a is silent"
    assert sorted(events(a)) == [(SERVICE, "FailedOver"), ("site/b", "NoAddress"), ("site/b", "PeerSilent")]

    world.cuts.clear()
    await world.wait(5)
    assert sorted(events(a)) == [(SERVICE, "FailedBack"), ("site/b", "HasAddress"), ("site/b", "PeerHeard")]
    assert (a.status().faults, metric(a, "peer_silent", peer="b")) == ([], 0)


@with_sites("ab")
async def test_any_name_of_another_site_is_explained(world):
    a, b = world
    b.cluster.put(node_port("wild", "*.apps.example.org"))
    await world.start()
    text = (Record(ONLY, "TXT", ('"one"',)),)
    await b.request(lambda hook: hook.apply(Changes(create=text)))
    await world.wait(1)
    assert [record.targets for record in (await explain(a, ONLY)).answers[0].records] == [('"one"',)]
    assert await verdicts(a, "x.apps.example.org") == each_of("b", "published")
    with pytest.raises(Unknown, match=f"nearest: {ONLY}"):
        await explain(a, "onli.example.org")
    with pytest.raises(Unknown, match="ask its own site"):
        await explain(a, "node/b1")


@with_sites("ab")
async def test_failing_probes_are_an_alarm_only_while_their_nodes_are_served(world):
    a, b = await with_a_backup(world, probe="tcp:80")
    a.failing_probes.update(at("a"))
    await world.wait(10)
    assert (a.status().faults, a.status().probes.ignored_in, metric(a, "names_ignoring_probes")) == ([], [], 0)
    assert await verdicts(a) == each_of("a", "offered") | each_of("b", "published")
    assert sorted(events(a)) == [(SERVICE, "FailedOver"), (SERVICE, "NothingToOffer")]
    b.failing_probes.update(at("b"))
    await world.wait(10)
    assert (world.answers(), await headline(a)) == (at("a"), f"Most probes fail in {WEB}")
    assert (SERVICE, "ProbesIgnored") in events(a)


@with_sites("ab")
async def test_both_sites_tell_of_a_name_that_falls_back_on_the_nodes_of_one(world):
    a, b = world
    await world.start()
    a.cluster.put(*(node(name, external=address(name), ready="False") for name in ("a1", "a2", "a3")))
    b.cordon("b")
    await world.wait(3)
    assert a.status().falling_back == b.status().falling_back == [WEB]
    assert (a.status().still_served, b.status().still_served) == ([], ["b1", "b2", "b3"])
    assert await verdicts(a) == each_of("a", "withheld") | each_of("b", "fallback")
    assert await b.holds("b1") == {WEB: "the floor (min-targets 1) keeps it in"}


@with_sites("ab")
async def test_a_drained_site_that_restarts_raises_no_alarm_while_it_awaits_its_peer(world):
    a, _ = await with_a_backup(world)
    a.cordon("a")
    await world.wait(1)
    world.latency = 0.5
    events(a)
    await a.restart()
    assert (a.status().faults, a.dig()) == ([], SERVFAIL)
    assert "waiting to hear from site b" in (await page(a))["headline"]["details"]
    await world.wait(5)
    assert events(a) == [(SERVICE, "FailedOver"), (SERVICE, "NothingToOffer")]


@with_sites("ab")
async def test_what_is_shown_as_published_is_what_dns_answers_under_a_cap(world):
    for site in world:
        site.cluster.put(web(max_targets=2))
    await world.start()
    for site in world:
        found = await verdicts(site)
        assert sorted(address(node) for node in found if found[node] == "published") == world.answers()
        assert set(found.values()) == {"published", "capped"}


@pytest.mark.parametrize("name", [WEB, SHOP], ids=["derived", "sent"])
@pytest.mark.parametrize(
    ("nodes", "moves_to"), [("a1", []), ("a1 a2 a3", ["b"]), ("b1", None), ("b1 b2 b3", None)], ids=str
)
@with_sites("ab")
async def test_a_supposed_cordon_tells_what_a_real_one_does(world, name, nodes, moves_to):
    for priority, site in enumerate(world):
        site.cluster.put(ingress("shop", SHOP, at(site.name), annotations=ours(priority=priority)))
    for site in await with_a_backup(world):
        assert await site.sync()
    await world.wait(1)
    site, before = world.sites[nodes[0]], set(world.answers(name))
    effects = (await explain(site, name, *nodes.split())).effects
    site.cordon(nodes)
    await world.wait(1)
    after = set(world.answers(name))
    expected = [(sorted(before - after), sorted(after - before), moves_to, False)] if after != before else []
    assert [(each.removed, each.added, each.sites, each.falls_back) for each in effects] == expected
    assert (moves_to is None) == (after == before)


@with_sites("ab")
async def test_a_failover_of_many_names_is_told_for_a_few_and_counted_for_the_rest(world, caplog):
    a, b = world
    for site in world:
        site.cluster.put(node_port("many", ",".join(f"n{number}.example.org" for number in range(299))))
    await world.start()
    with caplog.at_level(logging.INFO):
        a.cordon("a")
        await world.wait(1)
    assert events(b) == [("service/default/many", "FailedOver")] * 10 + [("site/b", "FailedOver")]
    assert len(caplog.records) < 40
    assert any(text.startswith("FailedOver for 290 more names: ") for text in caplog.messages)
    assert len(b.status().sites.failed_over) == 300


@with_sites("ab")
async def test_the_json_is_as_openapi_describes_it(world):
    _, b = await with_a_backup(world)
    components = yaml.safe_load(SPEC.read_text())["components"]
    for schema, view in ("Status", b.status()), ("Explanation", await explain(b)):
        reply = msgspec.json.decode(msgspec.json.encode(view))
        validate({"$ref": f"#/components/schemas/{schema}", "components": components}, reply)
        assert reply.keys() <= components["schemas"][schema]["properties"].keys()


@with_sites("ab")
async def test_a_peers_node_name_stays_text(world, capsys):
    a, b = world
    b.cluster.put(node("[red]\x1b[2J\nx", external="192.0.2.99"))
    await world.start()
    assert any(line.startswith("b [red]\\x1b[2J\\nx ") for line in printed(capsys, await explain(a)))

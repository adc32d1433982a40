"""The log, the Events and the page's recent changes say only what is true, and agree with `status` and `explain`."""

import logging

import pytest

from dnssource.report.explain import Explainer, Unknown
from tests.lab.objects import PREFIX, ingress, load_balancer, node, node_port, service
from tests.reconcile.rig import on_virtual_time, web
from tests.serve.stage import SHOP, WEB, ips

NO_FLOOR = {"dnssource/min-targets": "0"}


def recent(rig):
    """The oldest first."""
    return [
        f"{entry['resource']} {entry['message']}".strip() for entry in reversed(rig.pipeline.journal.recent.entries)
    ]


def reasons(rig, resource):
    return [reason for about, reason in rig.cluster.events if about == resource]


async def explain(rig, subject):
    return await Explainer(rig.view.engine, rig.view, await rig.view.differences()).explain(subject)


@pytest.mark.parametrize(
    ("annotations", "why"),
    [
        ({"dnssource/node-selector": "pool=edge"}, "the nodes that match pool=edge"),
        ({"dnssource/node-selector": "("}, "its node selector is bad"),
        (NO_FLOOR, "every member is withheld (Cordoned), and min-targets is 0"),
    ],
)
@on_virtual_time
async def test_a_name_that_loses_its_last_address_is_a_fault_until_it_has_one(rig, annotations, why):
    await rig.start_synced()
    rig.cluster.put(node_port("web", WEB, annotations=annotations))
    rig.cluster.cordon("n1", "n2", "n3")
    await rig.wait(1)
    (empty,) = rig.status().no_address
    assert (empty.name, empty.resource, why in empty.message) == (WEB, "service/default/web", True)
    assert "names with no address: 1" in rig.status().faults
    for subject in (WEB, empty.resource):
        assert (await explain(rig, subject)).troubles == [empty.message]
    assert any(empty.message in entry for entry in recent(rig))

    await rig.restart()
    assert rig.status().no_address == [empty]
    rig.cluster.put(web())
    rig.cluster.cordon("n1", on=False)
    await rig.wait(1)
    assert (rig.status().no_address, rig.status().faults) == ([], [])


@on_virtual_time
async def test_each_loss_of_the_last_address_is_one_event_and_a_deleted_service_is_none(rig):
    rig.cluster.put(ingress("shop", SHOP, ips(1), annotations=NO_FLOOR))
    await rig.start_synced()
    selective = node_port("web", WEB, annotations={"dnssource/node-selector": "pool=edge"})
    for manifest in (selective, web(), selective):
        rig.cluster.put(manifest)
        rig.cluster.cordon("n1", on=manifest is selective)
        await rig.wait(1)
        await rig.sync()
    rig.cluster.delete("service/default/web")
    await rig.wait(1)
    rig.cluster.put(web())
    await rig.wait(1)
    for resource in ("service/default/web", "ingress/default/shop"):
        assert reasons(rig, resource) == ["NoAddress", "HasAddress", "NoAddress"]


@on_virtual_time
async def test_a_name_is_not_empty_while_anything_gives_it_an_address_or_nothing_should(rig):
    rig.flags.append("--domain-filter=example.org")
    rig.cluster.put(load_balancer("pending", WEB, ()), service("inner", "inner.example.org"))
    rig.cluster.put(load_balancer("far", "far.example.net", ()))
    rig.cluster.put(load_balancer("shop", SHOP, ips(1), annotations=NO_FLOOR), ingress("shop", SHOP, "203.0.113.9"))
    await rig.start_synced()
    rig.cluster.cordon("n1")
    await rig.wait(1)
    assert rig.status().no_address == []


@on_virtual_time
async def test_likewise_is_only_for_those_of_which_the_same_is_true(rig):
    rig.embedded = True
    rig.cluster.put(node("n4"), load_balancer("shop", SHOP, ips(2, 4)))
    await rig.start_synced()
    rig.cluster.cordon("n1", "n2", "n3")
    await rig.wait(1)
    assert sorted(recent(rig)) == [
        "node/n1 withheld from DNS: Cordoned (spec.unschedulable); names affected: 1; likewise node/n3",
        "node/n2 withheld from DNS: Cordoned (spec.unschedulable); names affected: 2",
    ]
    ttls = {f"s{i}": f"bad{i}" for i in range(6)} | {"t0": "bad0"}
    rig.cluster.put(*(load_balancer(s, f"{s}.example.org", annotations={PREFIX + "ttl": t}) for s, t in ttls.items()))
    await rig.wait(1)
    rest, third, second, first = recent(rig)[2:]
    assert "'bad0'" in first and first.endswith("; likewise service/default/t0")
    assert "'bad1'" in second and "'bad2'" in third and "likewise" not in second + third
    assert rest == "The log has more of this kind, for service/default/s3, service/default/s4, service/default/s5"


@on_virtual_time
async def test_a_probe_that_recovers_is_told_without_its_last_failure(rig, caplog):
    rig.embedded = True
    rig.flags.append("--probe=tcp:80")
    await rig.start_synced(ago=60)
    rig.failing_probes = set(ips(1))
    await rig.until(lambda: rig.status().withheld)
    rig.failing_probes = set()
    with caplog.at_level(logging.INFO):
        await rig.until(lambda: not rig.status().withheld)
    assert recent(rig)[-1] == "node/n1 restored to DNS: no longer ProbeFailed; names affected: 1"
    assert [r.fields["cause"] for r in caplog.records if r.message == "node restored"] == ["no longer ProbeFailed"]


@on_virtual_time
async def test_no_node_is_said_to_have_recovered_because_most_probes_fail(rig):
    rig.flags.append("--probe=tcp:80")
    await rig.start_synced(ago=60)
    for failing in (ips(1), ips(1, 2), ips(1, 2, 3)):
        rig.failing_probes = set(failing)
        await rig.wait(30)
        explanation = await explain(rig, WEB)
        flagged = [each.addresses[0] for each in explanation.names[0].members if each.causes or each.probe_ignored]
        assert flagged == failing
    assert "fails most of its probes" in explanation.troubles[0]
    assert "names in which most probes fail: 1" in rig.status().faults
    assert not any("no longer" in entry for entry in recent(rig))


@on_virtual_time
async def test_a_dry_run_says_that_nothing_was_written(rig, caplog):
    await rig.start_synced()
    rig.flags.append("--dry-run")
    await rig.restart()
    with caplog.at_level(logging.INFO):
        rig.cluster.cordon("n1")
        await rig.wait(5)
    assert recent(rig) == [
        "node/n1 to be taken from DNS: Cordoned (spec.unschedulable); names affected: 1; "
        "this is a dry run, so nothing was written"
    ]
    assert [r.fields["notWritten"] for r in caplog.records if r.message == "node withheld"] == ["this is a dry run"]
    explanation = await explain(rig, "node/n1")
    assert explanation.notes[0].startswith("not safe to stop") and explanation.names[0].members[0].still_in_dns


@on_virtual_time
async def test_a_refused_write_is_told_once_and_so_is_its_end(rig):
    await rig.start_synced()
    rig.cluster.cordon("n2")
    await rig.wait(60)
    rig.provider.refuses = {WEB}
    rig.cluster.cordon("n1")
    await rig.wait(60)
    assert recent(rig)[-1] == f"node/n1 is still in DNS; its change was not written: {WEB} A: HTTP 500"
    assert not any("withheld from DNS" in entry for entry in recent(rig))
    rig.cluster.cordon("n2", on=False)
    await rig.wait(1)
    assert recent(rig)[-1].endswith("the backend is failing, so nothing was written yet")
    rig.provider.refuses = set()
    await rig.until(rig.is_drained)
    assert reasons(rig, "node/n1") == ["Withheld", "NotWritten", "Written"]
    assert reasons(rig, "node/n2") == ["Withheld", "Restored"]


@on_virtual_time
async def test_explain_counts_a_node_down_and_calls_it_safe_only_once_it_is_drained(rig):
    await rig.start_synced()
    assert (await explain(rig, "node/n1")).notes == []
    rig.cluster.cordon("n1")
    await rig.wait(10.5)
    assert (await explain(rig, "node/n1")).notes == [f"caches may keep it under {WEB} for 20s more"]
    while not await rig.is_drained():
        assert "safe" not in (await explain(rig, "node/n1")).notes[0]
        await rig.wait(1)
    assert (await explain(rig, "node/n1")).notes[0].startswith("safe to stop")


@on_virtual_time
async def test_explain_takes_any_object_that_gives_names(rig):
    rig.cluster.put(ingress("shop", SHOP, ips(1, 2)), ingress("far", "far.example.org", "elb.example.net"))
    await rig.start_synced()
    rig.cluster.cordon("n1")
    await rig.wait(1)
    for subject in ("ingress/default/shop", "Ingress/default/shop"):
        assert (await explain(rig, subject)).names == (await explain(rig, SHOP)).names != []
    assert (await explain(rig, "ingress/default/far")).notes == [
        "far.example.org CNAME follows no node: elb.example.net"
    ]
    with pytest.raises(Unknown, match="nearest: ingress/default/shop"):
        await explain(rig, "ingress/default/shpo")


@on_virtual_time
async def test_explain_finds_the_wildcard_that_dns_would_answer_from(rig):
    wildcard = "*.apps.example.org"
    rig.cluster.put(ingress("all", wildcard, ips(1)), load_balancer("db", "db.eu.apps.example.org"))
    await rig.start_synced()
    for host in ("a.apps.example.org", "a.b.Apps.example.org."):
        explanation = await explain(rig, host)
        assert explanation.notes == [f"the wildcard {wildcard} answers for it"]
        assert [name.name for name in explanation.names] == [wildcard]
    for host in ("apps.example.org", "eu.apps.example.org", "a.eu.apps.example.org"):
        with pytest.raises(Unknown):
            await explain(rig, host)


@on_virtual_time
async def test_a_name_of_nodes_without_a_probe_says_so_and_how_to_add_one(rig):
    rig.cluster.put(
        node_port("probed", "probed.example.org", annotations={"dnssource/probe": "tcp:80"}),
        load_balancer("local", "local.example.org", ips(1), local=True),
        load_balancer("cloud", "cloud.example.org"),
        ingress("shop", SHOP, ips(1)),
    )
    await rig.start_synced(ago=1)

    async def hint(name):
        return (await explain(rig, name)).names[0].unprobed

    assert (await hint(WEB)).startswith("Nothing checks this name")
    assert "annotate ingress/default/shop with dnssource/probe=tcp:PORT, or give --probe" in await hint(SHOP)
    assert (await hint("local.example.org")).startswith("Only its pods' readiness checks this name")
    assert await hint("probed.example.org") == await hint("cloud.example.org") == ""

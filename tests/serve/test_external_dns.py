"""The real external-dns in front of the embedded backend."""

from functools import partial

import pytest

from tests.lab.external_dns import ExternalDNS, sync
from tests.lab.objects import PREFIX, balancer_status, external_name, ingress, load_balancer, node, node_port
from tests.lab.wait import eventually
from tests.serve.stage import SHOP, WEB, ZONE, ips

TYPES = [f"--managed-record-types={kind}" for kind in ("A", "AAAA", "CNAME", "SRV")]
BOTH = ("--source=service", "--source=ingress")
registries = pytest.mark.parametrize("registry", ["--registry=txt", "--registry=noop"])


@pytest.fixture
def product(kube, serve, tmp_path):
    kube.create(node("n1", external="192.0.2.1 2001:db8::1"), node("n2"), external_name("db", "db.example.org"))
    kube.create(
        node_port("web", "Web.example.org,", annotations={PREFIX + "ttl": "30", PREFIX + "webhook-tier": "gold"})
    )
    return serve("--kubeconfig", kube.kubeconfig("dnssource"), ZONE, f"--state-file={tmp_path / 'state.db'}")


@registries
@pytest.mark.parametrize("sources", [("--source=empty",), BOTH], ids=["empty", "service"])
def test_derived_records_need_no_write_and_follow_the_cluster(kube, product, registry, sources):
    run_sync = partial(sync, registry, *sources, *TYPES, kube=kube, webhook=product.url)
    before = product.records()
    assert not run_sync().wrote
    assert product.records() == before
    kube.cordon("n2")
    kube.delete("service", "db")
    eventually(lambda: (product.dig(WEB), product.dig("db.example.org", "CNAME")), (ips(1), []))
    assert not run_sync().wrote
    assert product.records()[WEB, "A"] == ips(1)


@registries
def test_an_ingress_is_created_updated_and_deleted_and_follows_a_cordon(kube, product, registry):
    run_sync = partial(sync, registry, *BOTH, *TYPES, kube=kube, webhook=product.url)
    derived = product.records()
    names = {"shop": SHOP, "apex": "example.org", "wild": "*.apps.example.org"}
    kube.create(*(ingress(name, host, ips(1, 2)) for name, host in names.items()))
    assert [run_sync().wrote, run_sync().wrote] == [True, False]
    assert product.dig(SHOP) == product.dig("example.org") == product.dig("any.apps.example.org") == ips(1, 2)

    kube.cordon("n1")
    eventually(lambda: product.dig(SHOP), ips(2))
    stored = product.records()
    assert stored[SHOP, "A"] == ips(1, 2)
    product.restart()
    assert (product.records(), product.dig(SHOP), run_sync().wrote) == (stored, ips(2), False)
    kube.uncordon("n1")
    eventually(lambda: product.dig(SHOP), ips(1, 2))

    kube.patch_status("ingress", "shop", balancer_status("lb.example.net"))
    kube.patch_status("ingress", "apex", balancer_status(ips(2)))
    assert [run_sync().wrote, run_sync().wrote] == [True, False]
    assert (product.dig(SHOP, "CNAME"), product.dig("example.org")) == (["lb.example.net."], ips(2))

    for name in names:
        kube.delete("ingress", name)
    assert [run_sync().wrote, run_sync().wrote] == [True, False]
    assert product.records() == derived


@registries
def test_an_ingress_takes_a_derived_name_and_gives_it_back(kube, product, registry):
    run_sync = partial(sync, registry, "--source=ingress", kube=kube, webhook=product.url)
    kube.create(load_balancer("shop", SHOP, "192.0.2.1 2001:db8::1"), ingress("shop", SHOP, "203.0.113.9"))
    eventually(lambda: product.dig(SHOP), ips(1))
    run_sync()
    assert product.dig(SHOP)
    run_sync()
    assert (product.dig(SHOP), product.dig(SHOP, "AAAA"), run_sync().wrote) == (["203.0.113.9"], ["2001:db8::1"], False)
    assert product.log.count("gives way to the A record of ingress/default/shop") == 1

    kube.delete("ingress", "shop")
    assert [run_sync().wrote, run_sync().wrote] == [True, False]
    assert {key: targets for key, targets in product.records().items() if "shop" in key[0]} == {
        (SHOP, "A"): ips(1),
        (SHOP, "AAAA"): ["2001:db8::1"],
    }


def test_external_dns_outlives_an_api_server_that_is_absent_killed_and_restarted(own_kube, serve):
    own_kube.create(node("n1"), node("n2"), node_port("web", WEB))
    own_kube.kill()
    product = serve("--kubeconfig", own_kube.kubeconfig("dnssource"), ZONE, wait=False)
    eventually(lambda: product.get("/").status, 200)
    with ExternalDNS("--interval=1s", "--registry=noop", webhook=product.url) as external_dns:
        eventually(lambda: "code 503" in external_dns.log)
        own_kube.start()
        external_dns.wait_for_sync(timeout=60)
        own_kube.kill()
        external_dns.wait_for_sync()
        assert product.dig(WEB) == ips(1, 2)
        own_kube.start()
        own_kube.cordon("n1")
        eventually(lambda: product.dig(WEB), ips(2), timeout=60)
        external_dns.wait_for_sync()
        assert external_dns.running

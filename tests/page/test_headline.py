"""The top line: is DNS right, and what is it waiting for?"""

from playwright.sync_api import expect

from tests.lab.admission import Admission, review
from tests.lab.objects import node, node_port, pod, write_manifests
from tests.lab.proxy import Proxy
from tests.lab.stand_ins import StandIns, address, loopback_node
from tests.serve.stage import SHOP, WEB, ZONE, adjust, create, rfc2136


def says(page, text):
    expect(page.locator("#headline")).to_contain_text(text)


def test_it_follows_a_backend_from_the_first_sync_through_an_outage(stage, show, page, bind):
    product = show(*stage.flags, *rfc2136(bind))
    says(page, "DNS is catching up waiting for external-dns's first sync")
    create(product, *adjust(product))
    expect(page.locator("#headline")).to_have_text("DNS is right")

    bind.stop()
    stage.cordon("n2")
    says(page, "DNS may be wrong")
    says(page, "1 change waiting for a push")
    expect(page.locator("#alerts")).to_contain_text(bind.address)
    expect(page.locator("#waiting")).to_contain_text(f"{WEB} A: remove 192.0.2.2 waits for a push")
    bind.start()
    expect(page.locator("#headline")).to_have_text("DNS is right")
    expect(page.locator("#alerts li")).to_have_count(0)

    stage.put(node_port("shop", SHOP))
    says(page, "DNS is catching up 1 change waiting for external-dns's next sync")
    expect(page.locator("#waiting")).to_contain_text(f"{SHOP} A: add 192.0.2.1 192.0.2.3")


def test_a_dry_run_says_what_it_would_write(stage, show, page, bind):
    adjust(show(*stage.flags, *rfc2136(bind), "--dry-run"))
    says(page, "This is a dry run 1 change planned and none written")
    expect(page.locator("#waiting")).to_contain_text(f"{WEB} A: add 192.0.2.1 192.0.2.2 192.0.2.3")


def test_a_failing_watch_is_named_while_the_last_state_stays(kube, show, page):
    kube.create(node("n1"), node_port("web", WEB))
    with Proxy(kube.port) as proxy:
        show("--kubeconfig", kube.kubeconfig("dnssource", server=proxy.https_url), ZONE)
        says(page, "DNS is right")
        proxy.refuse()
        says(page, "DNS may be wrong")
        says(page, "the nodes watch is failing")
        expect(page.locator("#alerts")).to_contain_text("nodes: ")
        expect(page.locator("#names")).to_contain_text(WEB)
        proxy.recover()
        says(page, "DNS is right")


def test_failing_probes_are_counted(show, page, tmp_path):
    path = write_manifests(tmp_path / "cluster.yaml", *map(loopback_node, (1, 2, 3)), node_port("web", WEB))
    with StandIns(*map(address, (1, 2))) as servers:
        show(f"--manifests={path}", ZONE, f"--probe=tcp:{servers.port}", "--probe-interval=50ms")
        says(page, "DNS is right 1 probe failing")
        page.locator("#names").get_by_role("link", name="n3").click()
        expect(page.locator("#detail")).to_contain_text("failing since")
        servers.stop(address(2))
        says(page, "names in which most probes fail: 1")


def test_a_held_drain_is_counted_and_explained(kube, show, page):
    admission = Admission()
    kube.create(node("n1"), node("n2"), node_port("web", WEB), pod("app-1", "n1"))
    product = show("--kubeconfig", kube.kubeconfig("dnssource"), ZONE, *admission.flags)
    with admission.registered(kube, product.metrics_url):  # or the page would soon show that fault
        kube.cordon("n1")
        assert not admission.ask(review("app-1"))["allowed"]
        says(page, "DNS is right 1 drain held")
        expect(page.locator("#waiting")).to_contain_text("node/n1 has its drain held for about")
        expect(page.locator("#waiting")).to_contain_text(f"for {WEB}, caches may keep the node")
        kube.uncordon("n1")
        expect(page.locator("#headline")).to_have_text("DNS is right")

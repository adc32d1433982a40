"""The top line: is DNS right, and what is it waiting for?"""

from playwright.sync_api import expect

from tests.lab.objects import PREFIX, load_balancer, node_port, write_manifests
from tests.lab.stand_ins import StandIns, address, loopback_node
from tests.serve.stage import SHOP, WEB, ZONE, adjust, create, ips, rfc2136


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
    expect(page.locator("#recent")).to_contain_text("node/n2 is still in DNS; its change was not written")
    expect(page.locator("#zones .fallback")).to_have_text("n2Cordoned, still in DNS")
    expect(page.locator("body")).not_to_contain_text("withheld")
    bind.start()
    expect(page.locator("#headline")).to_have_text("Caches are catching up caches may still lead to n2")
    expect(page.locator("#recent")).to_contain_text("node/n2 is now withheld from DNS")
    expect(page.locator("#alerts li")).to_have_count(0)

    stage.put(node_port("shop", SHOP))
    says(page, "DNS is catching up 1 change waiting for external-dns's next sync")
    expect(page.locator("#waiting")).to_contain_text(f"{SHOP} A: add 192.0.2.1 192.0.2.3")


def test_a_dry_run_says_what_it_would_write(stage, show, page, bind):
    adjust(show(*stage.flags, *rfc2136(bind), "--dry-run"))
    says(page, "This is a dry run 1 change planned and none written")
    expect(page.locator("#waiting")).to_contain_text(f"{WEB} A: add 192.0.2.1 192.0.2.2 192.0.2.3")
    stage.cordon("n2")
    expect(page.locator("#recent")).to_contain_text("this is a dry run, so nothing was written")
    expect(page.locator("#recent")).not_to_contain_text("withheld from DNS")


def test_a_cordoned_node_counts_down_and_is_safe_to_stop_once_no_cache_has_it(stage, show, page):
    product = show(*stage.flags, "--default-ttl=1s")
    # Only now, since caches could have any node under a name that was there before the start.
    stage.put(load_balancer("shop", SHOP, ips(1, 3), annotations={PREFIX + "ttl": "1h"}))
    stage.cordon("n2")
    expect(page.locator("#zones .withheld")).to_have_text("n2Cordoned, safe to stop")
    expect(page.locator("#waiting")).to_contain_text("node/n2 safe to stop")
    expect(page.locator("#headline")).to_have_text("DNS is right")
    assert product.get("/drained/n2").json()["drained"]

    stage.cordon("n1")
    expect(page.locator("#headline")).to_have_text("Caches are catching up caches may still lead to n1")
    expect(page.locator("#zones .withheld").first).to_contain_text("n1Cordoned, safe in 59m")
    page.locator("#zones .withheld").first.click()
    for section in ("#waiting", "#explanation"):
        expect(page.locator(section)).to_contain_text(f"caches may keep it under {SHOP} for 59m")
    product.stop()
    says(page, "dnssource does not answer")
    expect(page.locator("body")).not_to_contain_text("safe", use_inner_text=True)


def test_each_node_that_fails_its_probe_is_flagged_even_when_most_do(show, page, tmp_path):
    path = write_manifests(tmp_path / "cluster.yaml", *map(loopback_node, (1, 2, 3)), node_port("web", WEB))
    with StandIns(*map(address, (1, 2))) as servers:
        show(f"--manifests={path}", ZONE, f"--probe=tcp:{servers.port}", "--probe-interval=50ms")
        says(page, "1 probe failing")
        page.locator("#names").get_by_role("link", name="n3").click()
        expect(page.locator("#detail")).to_contain_text("failing since")
        servers.stop(address(2))
        expect(page.locator("#headline .wrong")).to_have_text(f"Most probes fail in {WEB}")
        expect(page.locator("#names .flag")).to_have_text(["most probes fail"])
        for section in ("#zones", "#names"):
            expect(page.locator(f"{section} .published")).to_have_text(["n1"])
            expect(page.locator(f"{section} .chip", has_text="n2")).to_have_text("n2probe fails")
        expect(page.locator("#recent")).not_to_contain_text("no longer")

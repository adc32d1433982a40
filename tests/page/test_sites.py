"""The pages of two real sites."""

from playwright.sync_api import expect

from tests.lab.browser import PHONE
from tests.lab.net import HOST, free_port
from tests.lab.objects import node, node_port, write_manifests
from tests.lab.product import run
from tests.serve.stage import WEB
from tests.sites.test_exchange import site
from tests.sites.world import nodes_of, site_node, web

ONLY, MARKUP = "only.example.org", "<img src=x onerror=alert(1)>"


def test_a_standby_a_failover_and_a_silent_site(tmp_path, page):
    port = free_port()
    backup = site(tmp_path, "b", "a", port)
    primary = site(tmp_path, "a", "b", backup.dns_port)
    primary.dns_port = port
    write_manifests(tmp_path / "b.yaml", *map(site_node, nodes_of("b")), web(priority=1))

    def give_primary(**options):
        nodes = *(site_node(name, **options) for name in nodes_of("a")), node(MARKUP, external="192.0.2.14", **options)
        write_manifests(tmp_path / "a.yaml", *nodes, web(), node_port("only", ONLY))

    give_primary()
    with backup, primary:
        page.goto(f"{backup.url}/ui")
        row = page.locator(f'#names [data-key^="{WEB}"]')
        expect(page.locator("#sites")).to_contain_text(f"site a {HOST}:{port}, heard just now, serves 2 names")
        expect(row.locator(".published")).to_have_text([MARKUP, "a1", "a2", "a3"])
        expect(row.locator(".offered")).to_have_text([f"{name}not served" for name in nodes_of("b")])
        expect(page.locator("#zones .idle")).to_have_text([f"{name}standing by" for name in nodes_of("b")])
        expect(page.locator("img")).to_have_count(0)
        page.screenshot(path=tmp_path / "standby.png", full_page=True)

        give_primary(unschedulable=True)
        expect(row.locator(".flag")).to_have_text(["failed over"])
        expect(row.locator(".published")).to_have_text(nodes_of("b"))
        expect(page.locator("#recent")).to_contain_text("it is served by site b, and not by site a")
        row.get_by_text(WEB).click()
        expect(page.locator("#explanation")).to_contain_text("DNS answers A 192.0.2.21, 192.0.2.22, 192.0.2.23")
        page.screenshot(path=tmp_path / "failover.png", full_page=True)
        page.keyboard.press("Escape")
        assert "has failed over" in run("explain", WEB, "--url", backup.url).stdout
        assert f"Failed over: {WEB}" in run("status", "--url", backup.url).stdout

        primary.kill()
        page.set_viewport_size(PHONE)
        expect(page.locator("#headline .wrong")).to_have_text(f"{ONLY} has no address")
        expect(page.locator("#sites .wrong")).to_have_text("site a")
        expect(page.locator("#sites")).to_contain_text("silent, last heard")
        expect(page.locator("#names .row").first).to_contain_text("this site answers SERVFAIL: site a is silent")
        expect(page.locator("#names .row").first.locator(".offered")).to_have_count(4)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        page.screenshot(path=tmp_path / "silent.png", full_page=True)

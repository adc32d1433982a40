"""The page of each of two replicas, against a real API server, external-dns and BIND."""

from playwright.sync_api import expect

from tests.lab.admission import Admission
from tests.lab.objects import PREFIX, ingress, node, node_port, pod
from tests.lab.proxy import Proxy
from tests.lab.replicas import Replica, holder, running
from tests.lab.wait import eventually
from tests.serve.stage import SHOP, WEB, ips


def test_a_held_drain_and_a_failing_watch_show_on_the_holder_and_on_the_standby(kube, bind, page):
    """n1 is in a name that caches keep for a minute, and n2 only in names that they keep for a second."""
    brief, admissions = {PREFIX + "ttl": "1"}, (Admission(), Admission())
    kube.create(node("n1"), node("n2"), node("n3"), pod("app-1", "n1"), node_port("web", WEB, annotations=brief))
    kube.create(ingress("shop", SHOP, ips(1, 3), annotations={PREFIX + "ttl": "60"}))
    with Proxy(kube.port) as proxy:
        first = Replica(kube, bind, *admissions[0].flags)
        second = Replica(kube, bind, *admissions[1].flags, server=proxy.https_url)
        with running(first, second), admissions[0].registered(kube, first.product.metrics_url):
            assert holder([first, second]) is first
            eventually(lambda: (bind.dig(WEB), bind.dig(SHOP)), (ips(1, 2, 3), ips(1, 3)))
            pages = leader, standby = page, page.context.new_page()
            leader.goto(f"{first.product.url}/ui")
            standby.goto(f"{second.product.url}/ui")
            expect(leader.locator("#headline")).to_contain_text("this replica holds the Lease")
            expect(standby.locator("#headline")).to_contain_text("standing by for")

            kube.cordon("n1")
            assert "held for about" in kube.evict("app-1")
            expect(leader.locator("#headline")).to_contain_text("1 drain held")
            expect(leader.locator("#waiting")).to_contain_text("node/n1 has its drain held for about")
            expect(leader.locator("#waiting")).to_contain_text(f"for {SHOP}, caches may keep the node")
            expect(standby.locator("#waiting")).to_contain_text(f"node/n1 caches may keep it under {SHOP} for")
            for each in pages:
                expect(each.locator("#zones .withheld")).to_contain_text("n1Cordoned, safe in")
                expect(each.locator("#headline .right")).to_have_count(0)

            kube.uncordon("n1")
            expect(leader.locator("#headline")).not_to_contain_text("held")
            kube.cordon("n2")
            for each in pages:
                expect(each.locator("#zones .withheld")).to_have_text("n2Cordoned, safe to stop")
            assert bind.dig(WEB) == ips(1, 3)

            # The standby cannot tell whether n2 has been uncordoned, so it promises nothing.
            proxy.refuse()
            expect(standby.locator("#headline .wrong")).to_have_text("DNS may be wrong")
            expect(standby.locator("#alerts")).to_contain_text("nodes: ")
            expect(standby.locator("#zones .withheld")).to_have_text("n2Cordoned")
            expect(standby.locator("#names")).to_contain_text(WEB)
            expect(leader.locator("#zones .withheld")).to_have_text("n2Cordoned, safe to stop")
            proxy.recover()
            expect(standby.locator("#zones .withheld")).to_have_text("n2Cordoned, safe to stop")
            expect(standby.locator("#alerts li")).to_have_count(0)

"""What the page says of nodes, names and changes."""

import json

from playwright.sync_api import expect

from tests.lab.browser import DESK, PHONE
from tests.lab.objects import PREFIX, external_name, load_balancer, node, node_port
from tests.lab.product import run
from tests.serve.stage import INGRESS, SHOP, WEB, ZONE, create, endpoint, ips

MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b>"


def test_a_cordon_appears_without_a_reload_and_markup_stays_text(stage, show, page):
    stage.put(
        node("n1", zone=MARKUP),
        node_port("web", WEB, annotations={PREFIX + "ttl": MARKUP, PREFIX + "set-identifier": MARKUP}),
    )
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    product = show(*stage.flags)
    expect(page.locator("#names .published")).to_have_text(["n1", "n2", "n3"])

    stage.cordon("n2")
    expect(page.locator("#names .withheld")).to_have_text(["n2Cordoned"])
    expect(page.locator("#zones .withheld")).to_contain_text(["n2Cordoned"])
    expect(page.locator("#recent")).to_contain_text("node/n2 withheld from DNS: Cordoned")
    page.locator("#names").get_by_text(WEB).click()
    expect(page.locator("#detail")).to_contain_text("withheld n2 192.0.2.2 Cordoned (spec.unschedulable)")

    for section in ("#zones", "#names", "#problems", "#detail"):
        expect(page.locator(section)).to_contain_text("<b>bold</b>")
    page.goto(f"{product.url}/ui#{MARKUP}")
    expect(page.locator("#explanation")).to_contain_text("is not known")
    assert page.locator("img").count() == 0
    assert page.title() == "dnssource"
    assert [url for url in requests if url.endswith("/ui") or not url.startswith(product.url)] == [f"{product.url}/ui"]


def test_a_node_that_the_floor_keeps_is_still_served(stage, show, page):
    product = show(*stage.flags)
    stage.cordon("n1", "n2", "n3")
    for section in ("#zones", "#names"):
        expect(page.locator(f"{section} .chip")).to_have_text([f"n{i}Cordoned, still served" for i in (1, 2, 3)])
    expect(page.locator("#counts .chip")).to_have_text(["1 name: falling back", "3 nodes: still served"])
    expect(page.locator("#waiting")).to_contain_text(f"node/n1 not safe to stop: for {WEB}, the floor")
    expect(page.locator("#recent")).to_contain_text("is Cordoned (spec.unschedulable), but still served in 1 name")
    page.locator("#zones").get_by_text("n1").click()
    expect(page.locator("#detail")).to_contain_text("still served n1")
    expect(page.locator("body")).not_to_contain_text("withheld")
    assert "Still served, by a floor or a toleration: n1, n2, n3" in run("status", f"--url={product.url}").stdout


def test_a_name_that_lost_a_conflict_says_who_has_it(stage, show, page):
    product = show(*stage.flags)
    create(product, endpoint(WEB, "elsewhere.example.net", type="CNAME"))
    expect(page.locator("#names .row")).to_contain_text([f"{INGRESS} has this name"])
    page.locator("#names").get_by_text(WEB).click()
    expect(page.locator("#detail")).to_contain_text(f"not in effect {INGRESS} has this name")
    expect(page.locator("#detail")).not_to_contain_text("published")
    assert f"Not in effect: {INGRESS} has this name." in run("explain", WEB, f"--url={product.url}").stdout


def test_search_finds_the_names_concerned(stage, show, page):
    books, mail, local, db = "xn--bcher-kva.example.org", "mail.example.org", "local.example.org", "db.example.org"
    stage.delete("Service", "web")
    stage.put(
        node("n1", zone="East"),
        node("n10"),
        node("n2", unschedulable=True),
        node("edge-7", external="2001:db8::7"),
        load_balancer("front", WEB, ips(1, 3)),
        load_balancer("shop", SHOP, ips(2, 10)),
        load_balancer("books", "bücher.example.org", "2001:db8::7"),
        load_balancer("mail", mail, "203.0.113.9", annotations={PREFIX + "set-identifier": "Blue"}),
        load_balancer("local", local, ips(3), local=True),
        external_name("db", db, "rds.vendor.net"),
    )
    show(*stage.flags)
    searches = {
        "cordoned": [SHOP],
        "Web.Example.org.": [WEB],
        "NoEndpoint": [local],
        "east": [WEB],
        "falling back": [local],
        "withheld": [SHOP],
        "blue": [mail],
        "192.0.2.10": [SHOP],
        "192.0.2.1": [WEB],
        "203.0.113.9": [mail],
        "2001:DB8:0::7": [books],
        "203.0.": [mail],
        "dge-": [books],
        "node/n1": [WEB],
        " n1 ": [SHOP, WEB],
        "Bücher.example.org.": [books],
        "service/default/front": [WEB],
        "bu\N{COMBINING DIAERESIS}ch": [books],
        "vendor": [db],
        "node/edge": [books],
        "nothing": [],
    }
    for text, names in searches.items():
        page.get_by_label("Search").fill(text)
        expect(page.locator("#names .row > div:first-child > a"), text).to_contain_text(names)
        expect(page.locator("#names .row"), text).to_have_count(len(names))


def test_a_search_outlasts_a_detail_and_a_reload(stage, show, page):
    stage.put(load_balancer("shop", SHOP, ips(1)))
    stage.cordon("n2")
    show(*stage.flags)
    page.get_by_role("button", name="1 node: withheld").click()
    expect(page.locator("#zones .chip")).to_contain_text(["n2"])
    page.locator("#names").get_by_text(WEB).click()
    page.get_by_role("button", name="Close").click()
    page.reload()
    expect(page.get_by_label("Search")).to_have_value("withheld")
    expect(page.locator("#names .row > div:first-child > a")).to_have_text([WEB])


def test_a_name_that_loses_its_last_address_comes_first_with_the_reason(stage, show, page):
    stage.put(*(load_balancer(f"a{i}", f"a{i}.example.org", ips(2)) for i in range(20)))
    stage.put(load_balancer("shop", SHOP, ips(1), annotations={"dnssource/min-targets": "0"}))
    product = show(*stage.flags)
    expect(page.locator("#headline")).to_have_text("DNS is right")
    stage.put(node_port("web", WEB, annotations={"dnssource/node-selector": "pool=edge"}))
    expect(page.locator("#headline .wrong")).to_have_text(f"{WEB} has no address")
    expect(page.locator("#names .row").first).to_contain_text("the nodes that match pool=edge")
    stage.cordon("n1")
    expect(page.locator("#headline .wrong")).to_have_text("2 names have no address")
    expect(page.locator("#names .row").first).to_contain_text("every member is withheld (Cordoned)")
    expect(page.locator("#names .flag")).to_have_text(["no address"] * 2)

    checked = run("status", "--check", f"--url={product.url}")
    assert (checked.returncode, "names with no address: 2" in checked.stderr) == (1, True)
    assert f"{SHOP} has no address: every member is withheld (Cordoned), and min-targets is 0" in checked.stdout
    assert product.metric("dnssource_names_without_address") == 2


def test_a_deleted_node_is_not_counted_and_only_a_node_in_a_name_has_a_tick(stage, show, page):
    stage.put(node("n4", internal=(), external=()), node("n5", external=()), load_balancer("shop", SHOP, ips(1, 2)))
    show(*stage.flags)
    expect(page.locator("#nodeTotals")).to_have_text("5 nodes")
    stage.delete("Node", "n2")
    expect(page.locator("#names .withheld")).to_have_text(["n2Gone"])
    expect(page.locator("#nodeTotals")).to_have_text("4 nodes")
    expect(page.locator("#zones .chip")).to_have_text(["n4without an address", "n5in no name", "n1", "n3"])
    expect(page.locator("#zones .published")).to_have_text(["n1", "n3"])
    expect(page.locator("#headline")).to_contain_text("caches may still lead to n2")


def test_one_cause_is_one_recent_change(stage, show, page):
    stage.put(*(load_balancer(f"s{i}", f"s{i}.example.org", ips(1)) for i in range(50)))
    show(*stage.flags)
    entries = page.locator("#recent .entry")
    stage.cordon("n1")
    expect(entries).to_contain_text(["node/n1 is Cordoned (spec.unschedulable), but still served in 50 names"])
    expect(entries).to_have_count(1)
    expect(entries).to_contain_text(["and 46 more"])
    stage.cordon("n1", on=False)
    expect(entries).to_contain_text(["node/n1 restored to DNS", "node/n1 is Cordoned"])
    stage.cordon("n2", "n3")
    expect(entries.first).to_contain_text("node/n2 withheld from DNS: Cordoned (spec.unschedulable); names affected: 1")
    expect(entries.first).to_contain_text("likewise node/n3")
    expect(entries).to_have_count(3)


def test_a_node_that_is_created_again_is_restored(stage, show, page):
    show(*stage.flags)
    latest = page.locator("#recent .entry").first
    stage.delete("Node", "n2")
    expect(latest).to_contain_text("node/n2 withheld from DNS: Gone")
    stage.put(node("n4"))
    expect(page.locator("#zones .chip")).to_have_text(["n1", "n3", "n4"])
    stage.put(node("n2"))
    expect(latest).to_contain_text("node/n2 restored to DNS: no longer Gone; names affected: 1")
    expect(page.locator("#recent .entry")).to_have_count(2)


def test_a_large_cluster_shows_trouble_first_with_true_totals(serve, page, tmp_path):
    """Zones z00 to z29 have 20 nodes each. The last zone has 400, of which 60 are cordoned."""
    items = [node(f"n{i}", zone=f"z{i // 20:02}" if i < 600 else "zz", unschedulable=i >= 940) for i in range(1000)]
    sound, lost, cordoned = (items[i]["status"]["addresses"][1]["address"] for i in (0, 998, 999))
    items += [load_balancer(f"s{i}", f"s{i}.example.org", [sound, lost][: 1 + (i < 555)]) for i in range(1849)]
    items.append(node_port("web", WEB))
    bad = {PREFIX + "ttl": "soon"}
    items += [load_balancer(f"z{i}", f"z{i}.example.org", cordoned, annotations=bad) for i in range(150)]
    (tmp_path / "large.json").write_text(json.dumps({"kind": "List", "items": items}))
    product = serve(f"--manifests={tmp_path / 'large.json'}", ZONE)
    page.goto(f"{product.url}/ui/")
    expect(page.locator("#nodeTotals")).to_have_text("1000 nodes")
    expect(page.locator("#nameTotals")).to_have_text("2000 names")
    totals = "150 names: falling back", "556 names: lost a node", "1 node: still served", "59 nodes: withheld"
    expect(page.locator("#counts .chip")).to_have_text([*totals, "150 problems"])
    assert product.get("/status").json()["lostANode"] == 556
    for screen in (PHONE, DESK):
        page.set_viewport_size(screen)
        expect(page.locator("#counts")).to_be_in_viewport(ratio=1)
        for section in ("#problems", "#names"):
            assert page.locator(section).bounding_box()["y"] < 2 * screen["height"]
    zone = page.locator("#zones .card").first
    expect(zone).to_contain_text("zz 400 nodes, 60 in trouble")
    expect(zone).to_contain_text("and 390 more, 50 of them in trouble")
    expect(zone.locator(".chip").first).to_have_text("n999Cordoned, still served")
    expect(page.locator("#zones > button")).to_have_text("and 25 more")
    expect(page.locator("#problems > button")).to_have_text("and 147 more")
    page.get_by_role("button", name="and 1992 more, 698 of them in trouble").click()
    expect(page.locator("#names .flag")).to_have_text(["falling back"] * 100)
    expect(page.locator("#names > .dim")).to_have_text("and 1900 more, 606 of them in trouble")
    assert page.locator("*").count() < 2500

    page.get_by_label("Search").fill("s1848")
    expect(page.locator("#names .row")).to_have_count(1)
    page.get_by_label("Search").fill("n899")
    expect(page.locator("#zones .chip")).to_have_text(["n899"])
    expect(page.locator("#names .row")).to_contain_text(["n899"])
    page.locator("#names").get_by_text(WEB).click()
    expect(page.locator("#detail")).to_contain_text("and 802 more lines")

"""The page when scrolled, on a phone, by keyboard and without colour."""

import pytest
from playwright.sync_api import expect

from tests.lab.browser import DESK, PHONE
from tests.lab.objects import load_balancer, node, node_port
from tests.serve.stage import WEB, ips

# Whether the focused element is what a click on its middle would reach.
UNCOVERED = """() => {
  const { x, y, width, height } = document.activeElement.getClientRects()[0];
  return document.activeElement.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}"""


def shape(chip):
    return chip.evaluate("chip => getComputedStyle(chip, '::before').content")


@pytest.fixture
def long(stage):
    stage.put(*(load_balancer(f"s{i}", f"s{i}.example.org", ips(1, 2)) for i in range(60)))
    return stage


@pytest.mark.parametrize("screen", [DESK, PHONE], ids=["desk", "phone"])
def test_a_detail_and_the_warning_of_a_stale_page_are_in_sight(long, show, page, screen):
    page.set_viewport_size(screen)
    product = show(*long.flags)
    page.locator("#names .unfold").click()
    name = page.locator("#names").get_by_text(WEB)
    name.click()
    expect(page.locator("#detail")).to_contain_text("published n3")
    expect(page.locator("#detail")).to_be_in_viewport(ratio=0.99)
    scrolled = page.evaluate("scrollY")
    assert scrolled > screen["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"]
    page.get_by_role("button", name="Close").click()
    expect(page.locator("#detail")).to_be_hidden()
    assert page.evaluate("scrollY") == scrolled

    product.stop()
    expect(page.get_by_text("dnssource does not answer", exact=True)).to_be_in_viewport(ratio=1)
    assert "✓" not in shape(page.locator("#zones .published").first)
    product.start()
    expect(page.locator("#headline")).to_have_text("DNS is right")


@pytest.mark.parametrize("screen", [DESK, PHONE], ids=["desk", "phone"])
def test_a_long_detail_keeps_its_close_button_and_hides_nothing(long, show, page, screen):
    page.set_viewport_size(screen)
    long.cordon("n1")
    show(*long.flags)
    page.locator("#zones").get_by_role("link", name="n1").click()
    last = page.locator("#explanation .entry").last
    expect(last).to_contain_text("withheld n1")
    last.scroll_into_view_if_needed()
    expect(page.get_by_role("button", name="Close")).to_be_in_viewport(ratio=1)
    detail = page.locator("#detail").bounding_box()
    if screen is DESK:
        assert detail["y"] + detail["height"] <= page.locator("#news").bounding_box()["y"]

    page.locator("#explanation a").last.focus()
    for _ in range(page.locator(":is(#news, #lists) :is(a, button)").count()):
        page.keyboard.press("Tab")
        assert page.evaluate(UNCOVERED), page.evaluate("document.activeElement.outerHTML")


def test_a_click_outlasts_a_tick_of_the_countdown(stage, show, page):
    show(*stage.flags, "--default-ttl=1h")
    stage.cordon("n1")
    countdown = page.locator("#zones .outlook")
    countdown.hover()
    page.mouse.down()
    expect(countdown).not_to_have_text(countdown.text_content())
    page.mouse.up()
    expect(page.locator("#subject")).to_have_text("node/n1")


def test_the_keyboard_keeps_its_place(long, show, page):
    show(*long.flags)
    chip = page.locator("#names .row", has_text="s0.example.org").get_by_role("link", name="n2")
    expect(chip).to_be_visible()
    expect(page.get_by_label("Search")).to_be_focused()
    page.keyboard.type("example")
    expect(page.locator("#zones")).to_have_text("None")
    for _ in ("s0.example.org", "n1", "n2"):
        page.keyboard.press("Tab")
    expect(chip).to_be_focused()

    long.put(load_balancer("a", "a.example.org", ips(2)))
    long.cordon("n2")
    expect(chip).to_contain_text("Cordoned")
    expect(chip).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#detail")).to_contain_text("Cordoned")
    expect(page.locator("#explanation")).to_be_focused()

    long.cordon("n2", on=False)
    expect(chip).to_have_text("n2")
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()
    expect(chip).to_be_focused()
    expect(page.get_by_label("Search")).to_have_value("example")


def test_each_verdict_has_its_own_shape(stage, show, page):
    stage.put(node("n1", unschedulable=True), load_balancer("one", "one.example.org", ips(1)))
    stage.put(node_port("web", WEB, annotations={"dnssource/max-targets": "1"}))
    show(*stage.flags)
    shapes = {
        shape(page.locator(f"#names .chip.{verdict}").first)
        for verdict in ("published", "withheld", "fallback", "capped")
    }
    assert len(shapes - {"none", "normal"}) == 4

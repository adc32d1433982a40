"""`python -m tests.docs.picture` takes the README's picture of the page, on the sample cluster."""

from pathlib import Path

from tests.lab.browser import chromium
from tests.lab.process import scratch
from tests.lab.product import Product
from tests.serve.stage import create, endpoint, ips

ROOT = Path(__file__).parents[2]

if __name__ == "__main__":
    sample, cluster = (ROOT / "config/sample/cluster.yaml").read_text(), scratch("picture") / "cluster.yaml"
    cluster.write_text(sample)
    with (
        Product(f"--manifests={cluster}", "--domain-filter=example.org", "--startup-grace=0s") as product,
        chromium() as browser,
    ):
        create(product, endpoint("blog.example.org", *ips(1, 2, 3), resource="ingress/default/blog"))
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.goto(f"{product.url}/ui#web.example.org")
        cluster.write_text(sample.replace("false # node-2", "true # node-2"))
        page.locator("#recent").get_by_text("node/node-2").wait_for()
        page.locator("#explanation").get_by_text("Cordoned").wait_for()
        page.locator("#zones").get_by_text("safe in 5").first.wait_for()
        page.locator("h1").click()
        page.screenshot(path=ROOT / "docs/ui.png")

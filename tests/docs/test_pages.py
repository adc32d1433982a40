"""The manual agrees with the product."""

import re
from pathlib import Path

import pytest

from dnssource.derive.select.marks import Mark
from tests.docs import settings_page
from tests.lab import net
from tests.serve.stage import Stage
from tests.sites.flags import among_sites

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def test_the_settings_page_is_current():
    assert settings_page.PAGE.read_text() == settings_page.render(), "run python -m tests.docs.settings_page"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(([^)#]*)", README.read_text().partition("\n## Manual\n")[2]))
    assert {str(page.relative_to(ROOT)) for page in PAGES} - linked == {"README.md"}


def test_the_readmes_helm_command_is_the_one_that_the_deployment_tests_run():
    (command,) = re.findall(r"```sh\n[^`]*helm install .*?```", README.read_text(), re.DOTALL)
    assert command in (ROOT / "docs" / "chart.md").read_text()


def test_the_marks_are_listed_from_worst_to_mildest():
    listed = re.findall(r"^\| `(\w+)` \| (?!Cluster)", (ROOT / "docs" / "nodes.md").read_text(), re.MULTILINE)
    assert listed == [mark.name for mark in sorted(Mark, reverse=True)]


def test_the_metrics_are_those_listed(serve, tmp_path):
    served = net.http("GET", f"{serve(*Stage(tmp_path).flags, *among_sites()).metrics_url}/metrics").data.decode()
    listed = re.findall(r"^\| `(dnssource_\w+)`", (ROOT / "docs" / "operating.md").read_text(), re.MULTILINE)
    assert set(listed) == set(re.findall(r"^dnssource_\w+", served, re.MULTILINE))

"""The release has one version, so that an upgrade pulls a new image."""

import re

import yaml

from dnssource import __version__
from tests.deploy.shipped import AWS, CHART, CONFIG, ROOT, containers, helm_template, rendered, run, values_files
from tests.lab import product
from tests.lab.tools import tool


def test_the_program_the_chart_and_the_changelog_have_one_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    newest = re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    printed = product.run("--version").stdout.split()[-1]
    assert {printed, chart["version"], chart["appVersion"], newest} == {__version__}


def test_every_install_asks_for_the_tag_that_the_manual_builds():
    assert containers(rendered(AWS)["Deployment", "dnssource"])["dnssource"]["image"].endswith(f":{__version__}")
    for manifests in (helm_template(*values_files("embedded")), run(tool("kubectl"), "kustomize", CONFIG / "base")):
        assert re.findall(r"registry\.invalid/dnssource(\S*)", manifests) == [f":{__version__}"]
    for page in ("README.md", "docs/chart.md", "CHANGELOG.md"):
        tags = re.search(r'docker build -t "\$IMAGE(.*)" \. && docker push "\$IMAGE(.*)"', (ROOT / page).read_text())
        assert tags.groups() == (f":{__version__}",) * 2

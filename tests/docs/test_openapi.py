import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from dnssource import __version__
from tests.lab import net
from tests.lab.wait import eventually
from tests.serve.stage import create, endpoint

ROOT = Path(__file__).parents[2]
SPEC = ROOT / "docs" / "openapi.yaml"


@pytest.mark.parametrize(("listener", "operations"), [("webhook", 10), ("metrics", 4)])
def test_schemathesis_finds_no_disagreement(serve, tmp_path, listener, operations):
    product = serve(f"--manifests={ROOT / 'config' / 'sample'}", "--domain-filter=example.org")
    create(product, endpoint("blog.example.org", "203.0.113.9"))  # or /servingz would fail
    eventually(lambda: net.http("GET", f"{product.metrics_url}/servingz").status, 200)
    url = product.url if listener == "webhook" else product.metrics_url
    options = f"--url={url}", f"--include-tag={listener}", "--checks=all", "--max-examples=30", "--seed=1", "--no-color"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        SPEC,
        *options,
        "--suppress-health-check=too_slow",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert f"Tested: {operations}" in result.stdout
    assert "Traceback" not in product.log


def test_the_file_has_the_releases_version():
    assert yaml.safe_load(SPEC.read_text())["info"]["version"] == __version__

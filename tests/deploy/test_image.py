"""The Dockerfile, built by buildah on a Debian base that stands in for the Python image."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.deploy.building import build
from tests.deploy.shipped import CONFIG, clean_copy, install, run
from tests.lab import product
from tests.lab.objects import node, node_port
from tests.lab.process import scratch
from tests.lab.tools import tool

USER = 65532
# /var/run is a link to /run, which buildah's chroot would follow out of the container.
ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"


class Image:
    def __init__(self):
        store = scratch("buildah")
        self._buildah = (tool("buildah"), "--storage-driver=vfs", f"--root={store}/root", f"--runroot={store}/run")
        self.config = build(self.buildah, clean_copy())
        self._container = self.buildah("from", "--pull-never", "localhost/dnssource")
        # buildah cannot mount the root read-only, so the user loses the only places that it could write to.
        run(*self.command("--user=0"), "chmod", "555", "/tmp", "/var/tmp", "/run/lock")

    def buildah(self, *args):
        return run(*self._buildah, *args).strip()

    def command(self, *flags):
        return (*self._buildah, "run", "--isolation=chroot", *flags, self._container, "--")


@pytest.fixture(scope="module")
def image():
    return Image()


@pytest.fixture
def contained(image, monkeypatch, serve):
    """Like `serve`, through the image's entry point. The first argument holds buildah's flags."""

    def start(flags, *args):
        monkeypatch.setattr(product, "COMMAND", (*image.command(*flags), *image.config["Entrypoint"]))
        return serve(*args)

    return start


def innermost(pid):
    children = [
        child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    return innermost(int(children[0])) if children else pid


def test_the_entry_point_serves_the_sample_as_its_user_and_stops_on_sigterm(image, contained, tmp_path):
    assert (image.config["Entrypoint"], image.config["Cmd"]) == (["dnssource"], ["serve"])  # no shell takes the signal
    assert image.config["User"] == f"{USER}:{USER}"
    tmp_path.chmod(0o777)
    volumes = [f"--volume={CONFIG / 'sample'}:/sample:ro", f"--volume={tmp_path}:/state"]
    served = contained(volumes, "--manifests=/sample/cluster.yaml", "--state-file=/state/state.db")

    assert served.dig("web.example.org") == served.records()["web.example.org", "A"]
    written = {"dnsName": "new.example.org", "recordType": "A", "targets": ["203.0.113.9"]}
    assert served.post("/records", {"create": [written]}).status == 204
    pid = innermost(served.pid)
    assert re.search(r"^Uid:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)[1] == str(USER)
    os.kill(pid, signal.SIGTERM)
    assert served.wait() == 0


def test_it_reads_the_cluster_with_a_pods_credentials_and_compiles_nothing(kube, contained, tmp_path):
    install(kube, "standalone")
    kube.create(node("n1"), node_port("web", "web.example.org"))
    tmp_path.chmod(0o755)
    (tmp_path / "token").write_text(kube.service_account_token("dnssource", "dnssource"))
    (tmp_path / "ca.crt").write_bytes(kube.ca_file.read_bytes())
    variables = ("KUBERNETES_SERVICE_HOST=127.0.0.1", f"KUBERNETES_SERVICE_PORT={kube.port}", "PYTHONVERBOSE=1")
    served = contained([f"--volume={tmp_path}:{ACCOUNT}:ro", *(f"--env={variable}" for variable in variables)])

    assert served.dig("web.example.org") == ["192.0.2.1"]
    loaded = re.findall(r"^# code object from '?([^'\n]+)", served.log, re.MULTILINE)
    assert any("kubernetes_asyncio" in file for file in loaded)
    assert [file for file in loaded if not file.endswith(".pyc")] == []

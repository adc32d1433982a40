"""The Dockerfile, built by buildah on a Debian base that stands in for the Python image."""

import ast
import json
import os
import re
import signal
from pathlib import Path

import pytest

from tests.deploy.shipped import CONFIG, clean_copy, install, pip, run
from tests.lab import product
from tests.lab.objects import node, node_port
from tests.lab.process import scratch
from tests.lab.tools import TOOLS, MissingTool, tool

USER = 65532
# /var/run is a link to /run, which buildah's chroot would follow out of the container.
ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"


def pip_volumes():
    """Lets pip in the build reach the index that pip here is set up for."""
    lines = (line.partition("=") for line in pip("config", "list").splitlines())
    settings = {key.rpartition(".")[2]: ast.literal_eval(value) for key, _, value in sorted(lines, reverse=True)}
    kept = {key: settings[key] for key in ("index-url", "trusted-host", "proxy", "cert") if key in settings}
    file = scratch("pip") / "pip.conf"
    file.write_text("[global]\n" + "".join(f"{key} = {value}\n" for key, value in kept.items()))
    return [f"--volume={file}:/etc/pip.conf:ro", *([f"--volume={kept['cert']}:{kept['cert']}:ro"] * ("cert" in kept))]


class Image:
    def __init__(self, base):
        store = scratch("buildah")
        self._buildah = (tool("buildah"), "--storage-driver=vfs", f"--root={store}/root", f"--runroot={store}/run")
        empty = self.buildah("from", "scratch")
        self.buildah("add", empty, base, "/")
        self.buildah("commit", "--rm", empty, "stand-in")
        flags = ("--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/stand-in", "--tag=dnssource")
        self.buildah("build", *flags, *pip_volumes(), clean_copy())
        self.config = json.loads(self.buildah("inspect", "--type=image", "dnssource"))["OCIv1"]["config"]
        self._container = self.buildah("from", "--pull-never", "localhost/dnssource")
        # buildah cannot mount the root read-only, so the user loses the only places that it could write to.
        run(*self.command("--user=0"), "chmod", "555", "/tmp", "/var/tmp", "/run/lock")

    def buildah(self, *args):
        return run(*self._buildah, *args).strip()

    def command(self, *flags):
        return (*self._buildah, "run", "--isolation=chroot", *flags, self._container, "--")


@pytest.fixture(scope="module")
def image():
    base = TOOLS / "stand-in-base.tar"
    if not base.exists():
        raise MissingTool("the stand-in base image")
    return Image(base)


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

"""Builds the Dockerfile with buildah, on a Debian base that stands in for the Python image."""

import ast
import json

from tests.deploy.shipped import pip
from tests.lab.process import scratch
from tests.lab.tools import TOOLS, MissingTool


def build(buildah, source, *flags):
    """Makes the image "dnssource" in the store that `buildah` runs commands on, and returns its configuration."""
    base = TOOLS / "stand-in-base.tar"
    if not base.exists():
        raise MissingTool("the stand-in base image")
    if "localhost/stand-in" not in buildah("images"):
        empty = buildah("from", "scratch")
        buildah("add", empty, base, "/")
        buildah("commit", "--rm", empty, "stand-in")
    flags += ("--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/stand-in", "--tag=dnssource")
    buildah("build", *flags, *_pip_volumes(), source)
    return json.loads(buildah("inspect", "--type=image", "dnssource"))["OCIv1"]["config"]


def _pip_volumes():
    """Lets pip in the build reach the index that pip here is set up for."""
    lines = (line.partition("=") for line in pip("config", "list").splitlines())
    settings = {key.rpartition(".")[2]: ast.literal_eval(value) for key, _, value in sorted(lines, reverse=True)}
    kept = {key: settings[key] for key in ("index-url", "trusted-host", "proxy", "cert") if key in settings}
    file = scratch("pip") / "pip.conf"
    file.write_text("[global]\n" + "".join(f"{key} = {value}\n" for key, value in kept.items()))
    return [f"--volume={file}:/etc/pip.conf:ro", *([f"--volume={kept['cert']}:{kept['cert']}:ro"] * ("cert" in kept))]

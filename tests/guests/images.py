"""The images that the guests run, and a way to load them that needs no registry.

An emulated guest takes minutes to unpack a large layer. So layers are made reproducibly and named by their digest, and
a guest is sent only those that it lacks.
"""

import hashlib
import io
import json
import os
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.deploy.building import build
from tests.deploy.shipped import run
from tests.guests.guest import SYSTEM
from tests.lab.tools import TOOLS, tool

KEPT = TOOLS / "guests"
BLOBS = KEPT / "blobs"
REPOSITORY = "registry.invalid/dnssource"
OCI = "application/vnd.oci.image"
LOADER = "/lib64/ld-linux-x86-64.so.2"
CTR = "ctr --namespace k8s.io"


class Image(NamedTuple):
    name: str
    config: dict
    layers: list[str]  # digests, lowest first


def blob(digest):
    return BLOBS / digest.removeprefix("sha256:")


def _keep(write):
    """Stores what `write` puts into a file, and returns its digest."""
    BLOBS.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=BLOBS) as file:
        write(file)
        file.seek(0)
        digest = "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
        if not blob(digest).exists():
            os.link(file.name, blob(digest))
    return digest


def _layer(files):
    """Of {name in the image: path here}."""

    def write(file):
        with tarfile.open(fileobj=file, mode="w") as archive:
            for name, path in sorted(files.items()):
                archive.add(path, name, recursive=False, filter=lambda entry: entry.replace(mtime=0, deep=False))

    return _keep(write)


def _describe(kind, digest):
    return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": blob(digest).stat().st_size}


def _document(kind, content):
    return _describe(f"{kind}.v1+json", _keep(lambda file: file.write(json.dumps(content, sort_keys=True).encode())))


def _config(image):
    rootfs = {"type": "layers", "diff_ids": image.layers}
    return _document("config", {"architecture": "amd64", "os": "linux", "config": image.config, "rootfs": rootfs})


def load(guest, images):
    present = guest.sh(f"{CTR} content list --quiet").split()
    manifests, needed = [], set()
    for image in images:
        config, layers = _config(image), [_describe("layer.v1.tar", digest) for digest in image.layers]
        manifest = _document("manifest", {"schemaVersion": 2, "config": config, "layers": layers})
        manifests.append(manifest | {"annotations": {"io.containerd.image.name": image.name}})
        needed |= {manifest["digest"], config["digest"], *image.layers}
    index = {"index.json": {"schemaVersion": 2, "manifests": manifests}, "oci-layout": {"imageLayoutVersion": "1.0.0"}}
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            for name, content in index.items():
                entry, data = tarfile.TarInfo(name), json.dumps(content).encode()
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
            for digest in needed.difference(present):
                archive.add(blob(digest), f"blobs/sha256/{blob(digest).name}")
        file.seek(0)
        guest.sh(f"{CTR} images import -; cat >/dev/null; sync", file)


def others():
    """busybox is the pause container and the web server. external-dns has the name that the chart asks for."""
    busybox = _layer({"bin/busybox": SYSTEM / "bin/busybox"})
    linked = [name for name in run("ldd", tool("external-dns")).split() if name.startswith("/")]
    external_dns = {name[1:]: Path(name).resolve() for name in linked} | {"external-dns": _real("external-dns")}
    # conda-forge's Traefik needs no library, but it does need their loader.
    traefik = [_layer({"traefik": _real("traefik")}), _layer({LOADER[1:]: Path(LOADER).resolve()})]
    return [
        Image("registry.invalid/busybox:1", {"Entrypoint": ["/bin/busybox"], "Cmd": ["sleep", "inf"]}, [busybox]),
        Image("registry.invalid/traefik:3", {"Entrypoint": ["/traefik"]}, traefik),
        Image(
            "registry.k8s.io/external-dns/external-dns:v0.22.0",
            {"Entrypoint": ["/external-dns"]},
            [_layer(external_dns)],
        ),
    ]


def _real(program):
    return Path(tool(program)).resolve()


def fingerprint(source, *paths):
    """A digest of the files at or below these paths."""
    listing = run("find", *paths, "-type", "f", "-exec", "sha256sum", "{}", "+", cwd=source)
    return hashlib.sha256(str(sorted(listing.splitlines())).encode()).hexdigest()


def product(source):
    """The Dockerfile's image of a source tree, under the tag that its chart asks for."""
    values, chart = (yaml.safe_load((source / f"config/chart/{name}.yaml").read_text()) for name in ("values", "Chart"))
    name = f"{REPOSITORY}:{values['image']['tag'] or chart['appVersion']}"
    kept = KEPT / f"image-{fingerprint(source, 'Dockerfile', 'requirements.txt', 'pyproject.toml', 'dnssource')}"
    if not kept.exists():
        print(f"Building {name}.", flush=True)
        kept.write_text(json.dumps(_built(source)))
    return Image(name, *json.loads(kept.read_text()))


def _built(source):
    """The image's configuration, and its files as two layers: one that later builds share, and a small one."""
    command = (tool("buildah"), "--storage-driver=overlay", f"--root={KEPT}/buildah", f"--runroot={KEPT}/buildah-run")

    def buildah(*args):
        return run(*command, *args).strip()

    config = build(buildah, source, "--layers")
    container = buildah("from", "--pull-never", "localhost/dnssource")
    try:
        root = Path(buildah("mount", container))
        files = {str(path.relative_to(root)): path for path in root.rglob("*")}
        shared = KEPT / f"shared-{fingerprint(source, 'Dockerfile', 'requirements.txt')}"
        if not shared.exists():
            shared.write_text(_layer({name: files[name] for name in files if "/site-packages/dnssource" not in name}))
        # Bytecode can differ between two builds of one source, so the small layer may have some of that too.
        with tarfile.open(blob(shared.read_text())) as archive:
            for entry in archive:
                if not entry.isfile() or archive.extractfile(entry).read() == files[entry.name].read_bytes():
                    del files[entry.name]
        return config, [shared.read_text(), _layer(files)]
    finally:
        buildah("rm", container)

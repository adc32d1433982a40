"""The guests' disks: one template, which is kept between runs, and a throw-away overlay of it for each guest."""

import hashlib
import json
import shutil
from pathlib import Path

from tests.deploy.shipped import run
from tests.guests import images
from tests.guests.guest import GUESTS, PATIENCE, SYSTEM
from tests.lab.process import scratch
from tests.lab.tools import tool

FILES = Path(__file__).parent / "files"
TEMPLATE = images.KEPT / "template.qcow2"
CONTENTS = images.KEPT / "template.json"  # what it was made from; absent while it is being changed


def prepare(wanted):
    """Makes or updates the template, so that each image's large first layer is unpacked only once."""
    programs = [Path(tool(name)).resolve() for name in ("kubelet", "kube-proxy")]
    files = [SYSTEM / "vmlinuz", *programs, *sorted(path for path in (FILES / "disk").rglob("*") if path.is_file())]
    system = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    layers = {image.layers[0] for image in wanted}
    contents = json.loads(CONTENTS.read_text()) if CONTENTS.exists() else {"system": None}
    if contents["system"] == system and layers <= set(contents["layers"]):
        return
    print("Preparing the guests' disk.", flush=True)
    CONTENTS.unlink(missing_ok=True)
    if contents["system"] != system:
        _format(programs)
    guest = GUESTS["n1"]
    with guest.machine(TEMPLATE) as machine:
        guest.boot_id()
        guest.sh("systemctl start containerd")
        images.load(guest, wanted)
        guest.soon("systemctl poweroff")
        machine.wait(PATIENCE)
    CONTENTS.write_text(json.dumps({"system": system, "layers": sorted(layers)}))


def _format(programs):
    folder = scratch("disk")
    root = folder / "root"
    run("cp", "--archive", SYSTEM, root)
    shutil.copytree(FILES / "disk", root, dirs_exist_ok=True)
    for program in programs:
        shutil.copy(program, root / "usr/local/bin")
    for name in ("hostname", "resolv.conf"):  # debootstrap copied this machine's
        (root / "etc" / name).unlink(missing_ok=True)
    run("chroot", root, "systemctl", "enable", "lab-network.service", "lab-shell.socket")
    run("chroot", root, "systemctl", "mask", "timers.target", "getty.target", "e2scrub_reap.service")
    run(tool("mke2fs"), "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-d", root, folder / "raw", "8G")
    run(tool("qemu-img"), "convert", "-O", "qcow2", folder / "raw", TEMPLATE)
    shutil.rmtree(folder)


def overlay():
    disk = scratch("overlay") / "disk.qcow2"
    run(tool("qemu-img"), "create", "-f", "qcow2", "-F", "qcow2", "-b", TEMPLATE, disk)
    return disk

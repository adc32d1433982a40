"""One qemu guest: its power, its cable and a shell on it."""

import functools
import json
import socket
import subprocess
from contextlib import contextmanager

from tests.guests.network import NODES, ip
from tests.lab.process import Process
from tests.lab.tools import TOOLS, tool
from tests.lab.wait import eventually

SYSTEM = TOOLS / "guest-root"  # what debootstrap made
PATIENCE = 600  # seconds for anything that an emulated guest does on a busy machine
SHELL_PORT = 2323
# The first two are needed. The rest spare an emulated processor, or excuse its pauses.
KERNEL_OPTIONS = "root=/dev/vda rw net.ifnames=0 mitigations=off tsc=reliable nosoftlockup cryptomgr.notests quiet"


def _qemu(*accelerator):
    kernel = ("-kernel", SYSTEM / "vmlinuz")
    return [tool("qemu-system-x86_64"), *accelerator, "-nodefaults", "-display", "none", "-serial", "stdio", *kernel]


@functools.cache
def _accelerator():
    """KVM if a kernel really starts under it. In a virtual machine, /dev/kvm can be there and not work."""
    kvm = ("-accel", "kvm", "-cpu", "host")
    command = ["timeout", "20", *_qemu(*kvm), "-no-reboot", "-append", "console=ttyS0 panic=-1"]
    trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    works = b"Unable to mount root fs" in trial.stdout  # it has no disk
    print(f"The guests {'use KVM' if works else 'are emulated'}.", flush=True)
    return kvm if works else ("-accel", "tcg,tb-size=512", "-cpu", "qemu64")


class Guest:
    """Any process in the lab's network can control a guest, whoever started it."""

    def __init__(self, name):
        self.name = name
        self.address = NODES[name]
        self._number = int(name[1:])
        self._monitor = ("127.0.0.1", 4440 + self._number)

    def __repr__(self):
        return self.name

    def machine(self, disk):
        """The process that runs it from a qcow2 file."""
        options = f"{KERNEL_OPTIONS} console=ttyS0 systemd.hostname={self.name} systemd.setenv=NODE={self._number}"
        return Process(
            self.name,
            "setsid",  # Linux shares the processors out by session
            *_qemu(*_accelerator()),
            *("-initrd", SYSTEM / "initrd.img", "-append", options, "-smp", 1, "-m", 2048),
            *("-drive", f"file={disk},format=qcow2,if=virtio,cache=unsafe"),
            *("-netdev", f"tap,id=net,ifname={self.name},script=no,downscript=no"),
            *("-device", f"virtio-net-pci,netdev=net,romfile=,mac=52:54:00:00:00:0{self._number}"),
            *("-device", "virtio-rng-pci"),
            *("-qmp", "tcp:{}:{},server=on,wait=off".format(*self._monitor)),
        )

    def sh(self, line, input=None):
        """The output of a line of shell that must succeed. `input` is an open file."""
        with socket.create_connection((self.address, SHELL_PORT), 10) as connection:
            connection.settimeout(PATIENCE)
            connection.sendall(f"{line}\n".encode())
            if input:
                connection.sendfile(input)
            connection.shutdown(socket.SHUT_WR)
            output, _, status = connection.makefile(errors="replace").read().rpartition(" ")
        assert status == "0\n", f"{self.name}: {line}: {output}"
        return output.strip()

    def soon(self, command):
        """Runs a command that would end the shell before it could answer."""
        self.sh(f"systemd-run --on-active=1 --timer-property=AccuracySec=1ms {command}")

    @contextmanager
    def hanging(self, program):
        """The program gets no processor meanwhile. The kernel still accepts its connections."""
        pids = self.sh(f"busybox pidof {program}")
        self.sh(f"kill -STOP {pids}")
        try:
            yield
        finally:
            self.sh(f"kill -CONT {pids}")

    def boot_id(self):
        """Waits until it has booted, and returns what tells this boot from others."""
        return eventually(lambda: self.sh("cat /proc/sys/kernel/random/boot_id"), timeout=PATIENCE)

    def unplug(self):
        """It runs on, and no packet gets in or out."""
        ip(f"link set dev {self.name} nomaster")

    def plug(self):
        ip(f"link set dev {self.name} master lab")

    def freeze(self):
        self._ask("stop")

    def thaw(self):
        self._ask("cont")

    def kill(self):
        """A power cut. It boots afresh at `thaw`."""
        self.freeze()
        self._ask("system_reset")

    def _ask(self, command):
        with socket.create_connection(self._monitor, 30) as connection, connection.makefile("rw") as monitor:
            for step in ("qmp_capabilities", command):
                print(json.dumps({"execute": step}), file=monitor, flush=True)
                reply = next(message for message in map(json.loads, monitor) if message.keys() & {"return", "error"})
                assert "return" in reply, reply


GUESTS = {name: Guest(name) for name in NODES}

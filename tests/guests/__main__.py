"""The lab's commands. tests/guests/__init__.py is the guide."""

import argparse
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.deploy.shipped import ROOT, clean_copy, run
from tests.guests import booting, disks, images, network
from tests.guests.cluster import KUBECONFIG, RELEASED, RUNNING, Cluster
from tests.lab.net import OWN_NETWORK
from tests.lab.process import environment

SELF = (sys.executable, "-m", "tests.guests")
# When the first process of a PID namespace ends, the kernel ends the others, and the network goes with the last.
# So nothing is left, however this process ends.
ISOLATED = ("setpriv", "--pdeathsig=KILL", "unshare", "--net", "--pid", "--mount-proc", "--kill-child")
PID = RUNNING / "pid"  # of a process in the running lab's network


def snapshot():
    """Builds the checkout and the release as they are now, which needs the package index and so happens outside."""
    released = RUNNING / "released"
    if not released.exists():
        released.mkdir()
        run("sh", "-c", f'git archive {RELEASED} | tar -x -C "$0"', released, cwd=ROOT)
    current = RUNNING / "current"
    shutil.rmtree(current, ignore_errors=True)
    shutil.move(clean_copy(), current)
    built = [images.product(current), images.product(released)]
    (RUNNING / "images.json").write_text(json.dumps(built))
    print("Trying commit", run("git", "describe", "--always", "--dirty", "--exclude=*", cwd=ROOT), flush=True)


@contextmanager
def lab():
    """Boots one, unless another process has."""
    images.KEPT.mkdir(parents=True, exist_ok=True)
    with (images.KEPT / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not PID.exists():
                sys.exit("Another lab is still starting.")
            yield False
            return
        shutil.rmtree(RUNNING, ignore_errors=True)
        (RUNNING / "tmp").mkdir(parents=True)
        snapshot()
        reading, writing = os.pipe()
        env = environment({OWN_NETWORK: 1, "TMPDIR": RUNNING / "tmp"})
        inside = subprocess.Popen([*ISOLATED, *SELF, "inside", str(writing)], env=env, pass_fds=[writing])
        try:
            os.close(writing)
            if not os.read(reading, 1):
                sys.exit(f"The lab did not start. Its logs are in {RUNNING / 'tmp'}.")
            PID.write_text(str(inside.pid))
            yield True
        finally:
            PID.unlink(missing_ok=True)
            inside.kill()
            inside.wait()


def inside(ready):
    network.build()
    others = images.others()
    disks.prepare([*others, *Cluster.images()])
    print("Booting the cluster.", flush=True)
    with booting.cluster(RUNNING, others):
        Cluster().furnish()
        os.write(ready, b".")
        signal.pause()


def enter(*command):
    env = environment({OWN_NETWORK: 1, "LAB_REQUIRE_TOOLS": 1, "KUBECONFIG": KUBECONFIG})
    env["PATH"] = os.pathsep.join([str(images.TOOLS / "bin"), env["PATH"]])
    joined = ("setpriv", "--pdeathsig=KILL", "nsenter", "--net", f"--target={PID.read_text()}")
    return subprocess.call([*joined, *command], env=env)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.guests")
    parser.add_argument("command", choices=["run", "up", "exec", "inside"])
    parser.add_argument("words", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    if args.command == "inside":
        return inside(int(args.words[0]))
    if args.command == "exec":
        return enter(*args.words) if PID.exists() else "No lab is up."
    with lab() as booted:
        if args.command == "up":
            print("The lab is up until this is interrupted.", flush=True)
            return signal.pause()
        if not booted:
            snapshot()
        scenarios = Path(__file__).parent / "scenarios"
        return enter(sys.executable, "-m", "pytest", "-v", "--tb=short", "--timeout=1800", scenarios, *args.words)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)

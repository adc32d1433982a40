"""`make demo-sites`, and the commands that it prints, in a folder of its own."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from tests.deploy.shipped import ROOT, run
from tests.lab import net
from tests.lab.process import environment
from tests.lab.tools import tool
from tests.lab.wait import eventually

PORTS = 1054, 1055, 8891, 8892
EAST, WEST = "192.0.2.1 192.0.2.2", "198.51.100.1 198.51.100.2"


@pytest.fixture
def demo(tmp_path):
    """Its output so far. It uses our own environment, since the first demo's test shows that make can build one."""
    tool("dig")
    for name in ("Makefile", "config"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    command = [tool("make"), "--assume-old=.venv/runtime-installed", "demo-sites"]
    with ExitStack() as stack:
        try:
            for port in PORTS:
                stack.enter_context(net.fixed_port(port))
        except OSError:
            pytest.skip(f"port {port} is in use, perhaps by make demo-sites")
        log = stack.enter_context((tmp_path / "demo.log").open("w"))
        child = subprocess.Popen(command, cwd=tmp_path, env=environment(), stdout=log, stderr=log, process_group=0)
        stack.enter_context(child)
        try:
            read = (tmp_path / "demo.log").read_text
            eventually(lambda: child.poll() is not None or "dnssource explain" in read(), timeout=250)
            assert child.poll() is None, read()
            yield read()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def test_it_shows_a_drain_a_failover_and_a_return_and_prints_commands_that_work(demo, tmp_path):
    steps = re.split(r"^\d\. ", demo, flags=re.MULTILINE)[1:]
    usual = [("east", f"{EAST} {WEST}"), ("east", EAST), ("west", f"{EAST} {WEST}"), ("west", EAST)]
    drained, alone = [("east", WEST)] * 2 + [("west", WEST)] * 2, [("west", WEST)] * 2
    assert [re.findall(r"(\w+) answers \S+: (.*)", step) for step in steps] == [usual, drained, usual, alone, usual]
    assert "east-2 is drained" in steps[1]

    cordon, dig, explain = re.findall(r"^  (\S.*)", demo, re.MULTILINE)
    run("bash", "-c", cordon, cwd=tmp_path)
    eventually(lambda: sorted(run("bash", "-c", dig).split()), ["192.0.2.2", *WEST.split()])
    assert "Cordoned" in run("bash", "-c", explain, cwd=tmp_path)

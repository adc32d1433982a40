"""Fixtures for the real components. tests/lab/__init__.py is the guide."""

import os
import random
import sys
from contextlib import ExitStack

import pytest

from tests.lab import process
from tests.lab.kube import Kube
from tests.lab.nameservers import Bind, Knot
from tests.lab.product import Product
from tests.lab.route53 import Route53
from tests.lab.tools import NO_PROCESSES, MissingTool
from tests.reconcile.rig import Rig
from tests.serve.stage import Stage

collect_ignore = ["guests"]  # `make test-cluster` runs those

LOG_LINES = 40  # of each component, in a failure's report
LOG_SIZES = pytest.StashKey[dict]()


@pytest.fixture(scope="session", autouse=True)
def no_processes():
    def skip(event, _):
        if event == "subprocess.Popen":
            pytest.skip("it starts a process")

    if NO_PROCESSES:
        sys.addaudithook(skip)


@pytest.fixture(scope="session")
def shared_kube():
    with Kube() as kube:
        yield kube


@pytest.fixture
def kube(shared_kube):
    """An empty cluster. The server is shared with other tests, so break `own_kube` instead."""
    shared_kube.reset()
    return shared_kube


@pytest.fixture
def own_kube():
    """A cluster for this test alone."""
    with Kube() as kube:
        yield kube


@pytest.fixture(params=[Bind, Knot], ids=["bind", "knot"])
def primary(request):
    """Each name server in turn, as the primary of an empty example.org."""
    with request.param() as server:
        yield server


@pytest.fixture
def bind():
    with Bind() as server:
        yield server


@pytest.fixture(scope="session")
def shared_route53():
    with Route53() as server:
        yield server


@pytest.fixture
def route53(shared_route53):
    """An account with no zones."""
    shared_route53.reset()
    return shared_route53


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path)


@pytest.fixture
def rig(tmp_path):
    random.seed(0)  # the pacer's jitter
    return Rig(tmp_path / "state.db")


@pytest.fixture
def serve():
    """`serve(*args)` starts `dnssource serve`, and returns the Product once it is ready, or at once with wait=False."""
    with ExitStack() as stack:

        def start(*args, wait=True, env=None):
            product = Product(*args, env=env)
            stack.callback(product.kill)
            return product.start(wait=wait)

        yield start


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    item.stash[LOG_SIZES] = {log: log.stat().st_size for log in process.logs}


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo and call.excinfo.errisinstance(MissingTool):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))
    if report.failed:
        report.sections += logged_since(item.stash.get(LOG_SIZES, {}))
    return forbid_skip(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_skip((yield))


def forbid_skip(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("LAB_REQUIRE_TOOLS") == "1":
        report.outcome = "failed"
        report.longrepr = f"LAB_REQUIRE_TOOLS=1 allows no skip: {report.longrepr[2]}"
    return report


def logged_since(sizes):
    for log in process.logs:
        if lines := log.read_bytes()[sizes.get(log, 0) :].decode(errors="replace").splitlines():
            yield f"Log of {log.stem}", "\n".join(lines[-LOG_LINES:])

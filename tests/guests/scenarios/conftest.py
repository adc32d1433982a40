import pytest

from tests.guests import workload
from tests.guests.cluster import RUNNING, Cluster
from tests.guests.guest import GUESTS
from tests.guests.release import NAME
from tests.guests.scene import Scene


@pytest.fixture(scope="session")
def cluster():
    cluster = Cluster()
    cluster.load_images()
    return cluster


@pytest.fixture
def scene(cluster, request):
    """Three whole nodes with the workload. The release is as the last scenario left it."""
    cluster.restore()
    workload.restore(cluster)
    yield Scene(cluster, lambda line: request.node.add_report_section("call", "figures", f"{line}\n"))
    for guest in GUESTS.values():  # before Kubernetes gives a node up, which is slow to undo
        guest.plug()
    _keep_logs(cluster, RUNNING / f"{request.node.name}.log")


def _keep_logs(cluster, file):
    parts = [cluster.kubectl("get", "nodes,pods,events", "--all-namespaces", "-o", "wide")]
    for pod in cluster.ready_pods(NAME, f"app.kubernetes.io/name={NAME}"):
        try:
            parts.append(cluster.kubectl("-n", NAME, "logs", pod["metadata"]["name"], "--all-containers", "--prefix"))
        except AssertionError as error:  # its node is down
            parts.append(str(error))
    file.write_text("\n".join(parts))


def pytest_runtest_logreport(report):
    """A run takes most of an hour, so each scenario's figures and failure are shown as soon as it ends."""
    if report.when == "call" or report.failed:
        figures = "".join(text for _, text in report.get_sections("Captured figures"))
        print(f"\n{figures}{report.longreprtext}\n{report.duration:.0f} s", flush=True)

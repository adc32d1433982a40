"""Kubernetes's own controllers and scheduler on the lab's API server, and the statuses that kubelets would write."""

from contextlib import ExitStack, contextmanager, suppress
from itertools import count

from tests.deploy.rights import pod_of
from tests.lab.api import ApiError
from tests.lab.objects import LONG_AGO, node, ready_condition
from tests.lab.process import Process
from tests.lab.tools import tool

NAMESPACE = "dnssource"
CONTROLLERS = "deployment,replicaset,daemonset,disruption,garbagecollector"
_addresses = (f"10.244.0.{number % 250 + 1}" for number in count())


@contextmanager
def controllers(kube):
    flags = f"--kubeconfig={kube.kubeconfig('controller')}", "--leader-elect=false", "--secure-port=0"
    with ExitStack() as stack:
        for name, *own in (["kube-controller-manager", f"--controllers={CONTROLLERS}"], ["kube-scheduler"]):
            process = Process(name, tool(name), *flags, *own)
            process.ready = lambda: True  # they catch up with whatever happened before
            stack.enter_context(process)
        yield


def roomy_node(name, **options):
    """One that the scheduler can use."""
    manifest = node(name, labels={"kubernetes.io/hostname": name}, **options)
    room = {"cpu": "4", "memory": "8Gi", "pods": "110"}
    manifest["status"] |= {"capacity": room, "allocatable": room}
    return manifest


def status(*, ready=True, external_dns=True):
    """A running replica's. `ready` is of dnssource's container."""
    ours = {"name": "dnssource", "image": "any", "imageID": "", "restartCount": 0, "started": True, "ready": ready}
    conditions = [ready_condition(ready and external_dns, LONG_AGO)]
    return {"phase": "Running", "conditions": conditions, "initContainerStatuses": [ours]}


def started(**options):
    address = next(_addresses)
    return status(**options) | {"podIP": address, "podIPs": [{"ip": address}]}


def replica(deployment, name, on, **options):
    manifest = pod_of(deployment, nodeName=on)
    manifest["metadata"]["name"] = name
    return manifest | {"status": started(**options)}


def replicas(kube):
    """Each replica's node by its name, once those that have one are started and those that were deleted are gone."""
    found = {}
    for pod in kube.items("pod", NAMESPACE, labels="dnssource/replica"):
        name, on = pod["metadata"]["name"], pod["spec"].get("nodeName", "")
        with suppress(ApiError):  # a controller may have deleted it meanwhile
            if "deletionTimestamp" in pod["metadata"]:
                kube.delete("pod", name, NAMESPACE)
                continue
            if on and pod["status"]["phase"] == "Pending":
                kube.patch_status("pod", name, started(), NAMESPACE)
            found[name] = on
    return found


def anchors(kube):
    """Each anchor's name, by its node."""
    found = kube.items("pod", labels="dnssource/anchor")
    return {pod["spec"]["nodeName"]: pod["metadata"]["name"] for pod in found}

"""The running cluster, as an administrator uses it."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.guests import images
from tests.guests.disks import FILES
from tests.guests.guest import GUESTS, PATIENCE
from tests.lab.api import Api
from tests.lab.process import environment
from tests.lab.tools import tool
from tests.lab.wait import eventually

RELEASED = "524b8f1"
RUNNING = images.KEPT / "running"  # the files of the lab that is up, and its logs
KUBECONFIG = RUNNING / "kubeconfig"


def until(probe, *expected):
    """`eventually`, with the patience that guests need and at a pace that leaves them the processor."""
    __tracebackhide__ = True
    return eventually(probe, *expected, timeout=PATIENCE / 2, pause=0.5)


def is_ready(node_or_pod):
    conditions = node_or_pod["status"].get("conditions", ())
    return any(found["type"] == "Ready" and found["status"] == "True" for found in conditions)


class Cluster(Api):
    def __init__(self):
        config = json.loads(KUBECONFIG.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        super().__init__(cluster["server"], Path(cluster["certificate-authority"]), user["token"])

    @staticmethod
    def images():
        """dnssource's, of the checkout and of the release."""
        return [images.Image(*fields) for fields in json.loads((RUNNING / "images.json").read_text())]

    def kubectl(self, *args, input=""):
        """Its output, and what it wrote to standard error."""
        command = [tool("kubectl"), f"--kubeconfig={KUBECONFIG}", f"--cache-dir={RUNNING}/kubectl", *map(str, args)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "env": environment()}
        done = subprocess.run(command, input=input, timeout=PATIENCE, **options)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def apply(self, *manifests):
        self.kubectl("apply", "-f", "-", input="\n".join(map(json.dumps, manifests)))

    def drain(self, node):
        """The manual's command. Returns whether dnssource refused an eviction on the way."""
        return "denied the request" in self.kubectl("drain", node, "--ignore-daemonsets")

    def furnish(self):
        """Installs the ingress controller, which every scenario shares."""
        self.kubectl("apply", "-f", FILES / "ingress.yaml")
        self.restore()

    def revive(self):
        for guest in GUESTS.values():
            guest.plug()
            guest.thaw()
        for guest in GUESTS.values():
            guest.boot_id()

    def load_images(self):
        self.revive()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda guest: images.load(guest, self.images()), GUESTS.values()))

    def restore(self):
        """Undoes what a scenario did to the nodes, and waits for them and for the ingress controller."""
        self.revive()
        for guest in GUESTS.values():
            guest.sh("systemctl start kubelet kube-proxy")
        until(lambda: [node["metadata"]["name"] for node in self.items("node") if is_ready(node)], list(GUESTS))
        for name in GUESTS:
            self.uncordon(name)
        for app in ("site", "traefik"):
            until(lambda app=app: self.nodes_of("ingress", f"app={app}"), list(GUESTS))

    def ready_pods(self, namespace, labels):
        pods = self.items("pod", namespace, labels=labels)
        return [pod for pod in pods if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]]

    def nodes_of(self, namespace, labels):
        return sorted(pod["spec"]["nodeName"] for pod in self.ready_pods(namespace, labels))

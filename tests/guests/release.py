"""The chart's release, installed with the README's command."""

import json
import os
import re

import yaml

from tests.deploy.shipped import RESTRICTED, block, run
from tests.guests.cluster import KUBECONFIG, RUNNING, until
from tests.guests.guest import PATIENCE
from tests.guests.images import REPOSITORY, fingerprint
from tests.guests.network import NAME_SERVER
from tests.lab.tools import TOOLS

NAME = "dnssource"  # of the release, its namespace, its Deployment and its Lease
CURRENT, RELEASED = RUNNING / "current", RUNNING / "released"  # source trees
INSTALLED = RUNNING / "installed"  # what the release was made from; absent unless it is known to be whole


def bind_values():
    """The manual's values for BIND, whose address is the lab's."""
    values = yaml.safe_load(block("bind-knot.md", "backend: rfc2136"))
    assert values["rfc2136"]["server"] == f"{NAME_SERVER}:53"
    return values


def embedded_values():
    return yaml.safe_load(block("backends.md", "embedded: {nameservers: [ns.example.net]}"))


class Release:
    def __init__(self, cluster):
        self._cluster = cluster

    def ensure(self, values, source=CURRENT):
        """Installs it, unless an earlier scenario left just this."""
        if not INSTALLED.exists() or INSTALLED.read_text() != self._fingerprint(values, source):
            self.uninstall()
            self.prepare_namespace()
            self._apply("install", values, source)
        self.wait()

    def prepare_namespace(self):
        self._cluster.namespace(NAME, RESTRICTED)
        if not self._cluster.kubectl("-n", NAME, "get", "secret/dnssource-tsig", "--ignore-not-found"):
            key = f"--from-file={RUNNING}/dnssource.key"
            self._cluster.kubectl("-n", NAME, "create", "secret", "generic", "dnssource-tsig", key)

    def upgrade(self, values, source=CURRENT):
        self._apply("upgrade", values, source)
        self.wait()

    def forget(self):
        """No later scenario is to use this installation."""
        INSTALLED.unlink(missing_ok=True)

    def uninstall(self):
        self.forget()
        self._shell(f"helm uninstall {NAME} -n {NAME} --ignore-not-found")
        until(lambda: [pod["metadata"]["name"] for pod in self._cluster.items("pod", NAME)], [])

    def wait(self):
        """Until just the wanted replicas are there, all of them ready, and one holds the Lease."""
        self._cluster.kubectl("-n", NAME, "rollout", "status", f"deployment/{NAME}", f"--timeout={PATIENCE}s")
        wanted = self._cluster.get("deployment", NAME, NAME)["spec"]["replicas"]
        until(lambda: (len(self.nodes()), len(self.pods())), (wanted, wanted))
        until(self.holder)

    def pods(self):
        """The replicas, ready or not."""
        return self._cluster.items("pod", NAME, labels=self._selector())

    def nodes(self):
        """Those of the ready replicas."""
        return self._cluster.nodes_of(NAME, self._selector())

    def holder(self):
        """The node of the replica that holds the Lease."""
        identity = self._cluster.get("lease", NAME, NAME)["spec"].get("holderIdentity") or ""
        return next((pod["spec"]["nodeName"] for pod in self.pods() if pod["metadata"]["name"] in identity), None)

    def log(self, pod):
        return self._cluster.kubectl("-n", NAME, "logs", pod["metadata"]["name"], "-c", NAME)

    def _selector(self):
        labels = self._cluster.get("deployment", NAME, NAME)["spec"]["selector"]["matchLabels"]
        return ",".join(f"{key}={value}" for key, value in labels.items())

    def _apply(self, verb, values, source):
        [command] = re.findall(r"^helm install .*", (CURRENT / "README.md").read_text(), re.MULTILINE)
        (source / "my-values.yaml").write_text(yaml.safe_dump(values))
        self.forget()
        self._shell(command.replace("install", verb, 1), source)
        INSTALLED.write_text(self._fingerprint(values, source))

    def _fingerprint(self, values, source):
        return json.dumps([values, fingerprint(source, "config/chart"), self._cluster.images()], sort_keys=True)

    def _shell(self, command, cwd=CURRENT):
        path = os.pathsep.join([str(TOOLS / "bin"), *os.get_exec_path()])
        env = {"PATH": path, "HOME": RUNNING, "KUBECONFIG": KUBECONFIG, "IMAGE": REPOSITORY}
        return run("sh", "-c", command, env=env, cwd=cwd)

"""Seeded changes to a small cluster, for `bench.soak`. Its size stays the same, and no name or address comes back."""

import itertools
import random
from ipaddress import IPv4Address

from bench import heartbeats
from tests.lab import objects
from tests.lab.kube import Kube

NODES, SERVICES, INGRESSES, PODS_PER_SERVICE = 40, 60, 15, 3
TAINTS = ("ToBeDeletedByClusterAutoscaler", "node.kubernetes.io/out-of-service:NoExecute", "dedicated=ingress")
UNWELL = 0.15  # the chance that a change leaves a node or pod marked, so that most names have a choice
FLAPPING = "flapping"


class Churn:
    def __init__(self, kube: Kube, seed: int) -> None:
        self._kube, self._dice, self._serial = kube, random.Random(seed), itertools.count(1)
        self._nodes: dict[str, str] = {}  # their external addresses
        self._pods: dict[str, tuple[str, str]] = {}  # their Services and nodes
        self._flaps = itertools.cycle([False, True, "Unknown", True])
        self.services: list[str] = []
        self.ingresses: list[str] = []
        self.gone: set[str] = set()  # the addresses of deleted nodes
        kube.create(objects.node(FLAPPING, zone="a"))
        for count, add in (NODES, self._add_node), (SERVICES, self._add_service), (INGRESSES, self._add_ingress):
            for _ in range(count):
                add()

    def step(self) -> None:
        weights = {
            self._heartbeat: 20,
            self._cordon: 4,
            self._taint: 3,
            self._set_node_ready: 3,
            self._flap: 4,
            self._set_pod_ready: 3,
            self._move_pod: 3,
            self._replace_node: 1,
            self._replace_service: 2,
            self._replace_ingress: 1,
        }
        self._dice.choices(list(weights), list(weights.values()))[0]()

    def _heartbeat(self) -> None:
        heartbeats.beat(self._kube, self._node())

    def _cordon(self) -> None:
        (self._kube.cordon if self._unwell() else self._kube.uncordon)(self._node())

    def _taint(self) -> None:
        self._kube.taint(self._node(), *self._dice.sample(TAINTS, self._unwell()))

    def _set_node_ready(self) -> None:
        self._kube.set_ready(self._node(), self._dice.choice([False, "Unknown"]) if self._unwell() else True)

    def _flap(self) -> None:
        self._kube.set_ready(FLAPPING, next(self._flaps))

    def _set_pod_ready(self) -> None:
        self._kube.set_ready(self._dice.choice(list(self._pods)), not self._unwell(), kind="pod")

    def _move_pod(self, name: str = "") -> None:
        self._add_pod(self._delete_pod(name or self._dice.choice(list(self._pods))))

    def _replace_node(self) -> None:
        name = self._node()
        self._kube.delete("node", name)
        self.gone.add(self._nodes.pop(name))
        self._add_node()
        for pod in [pod for pod, (_, node) in self._pods.items() if node == name]:
            self._move_pod(pod)

    def _replace_service(self) -> None:
        name = self.services.pop(self._dice.randrange(SERVICES))
        self._kube.delete("service", name)
        for pod in [pod for pod, (service, _) in self._pods.items() if service == name]:
            self._delete_pod(pod)
        self._add_service()

    def _replace_ingress(self) -> None:
        self._kube.delete("ingress", self.ingresses.pop(self._dice.randrange(INGRESSES)))
        self._add_ingress()

    def _add_node(self) -> None:
        n = next(self._serial)
        name, internal, external = f"n{n}", str(IPv4Address("10.0.1.0") + n), str(IPv4Address("198.18.0.0") + n)
        self._kube.create(objects.node(name, internal=internal, external=external, zone=self._dice.choice("abc")))
        self._nodes[name] = external

    def _add_service(self) -> None:
        name = f"s{next(self._serial)}"
        host = hostname(name)
        kinds = (
            objects.node_port(name, host),
            objects.node_port(name, host, annotations={"dnssource/max-targets": "5"}),
            objects.node_port(name, host, local=True),
            objects.headless(name, host),
            objects.headless(name, host, annotations={objects.PREFIX + "endpoints-type": "NodeExternalIP"}),
            objects.load_balancer(name, host),
            objects.load_balancer(name, host, self._some_addresses()),
        )
        self._kube.create(self._dice.choice(kinds))
        self.services.append(name)
        for _ in range(PODS_PER_SERVICE):
            self._add_pod(name)

    def _add_ingress(self) -> None:
        name = f"i{next(self._serial)}"
        self._kube.create(objects.ingress(name, hostname(name), self._some_addresses()))
        self.ingresses.append(name)

    def _add_pod(self, service: str) -> None:
        n, node = next(self._serial), self._node()
        name, address = f"{service}-{n}", str(IPv4Address("10.128.0.0") + n)
        self._kube.create(objects.pod(name, node, ip=address, hostname=name, subdomain=service))
        self._pods[name] = service, node

    def _delete_pod(self, name: str) -> str:
        """Returns its Service."""
        self._kube.delete("pod", name)
        return self._pods.pop(name)[0]

    def _node(self) -> str:
        return self._dice.choice(list(self._nodes))

    def _some_addresses(self) -> list[str]:
        return self._dice.sample(list(self._nodes.values()), 4)

    def _unwell(self) -> bool:
        return self._dice.random() < UNWELL


def hostname(name: str) -> str:
    return f"{name}.example.org"

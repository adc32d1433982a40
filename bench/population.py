"""A large cluster on a real API server. `python -m bench.population [SCALE...]` loads it ahead of time.

    population = Population(scale=0.1)
    with population.running() as kube:
        service = population.services_of(NODE_PORT_LOCAL)[0]
        kube.cordon(service.pods[0].node.name)  # its `external` address should leave `service.hostname`

Scale 1 has 5,000 nodes in three zones, and 10,000 published Services with five ready pods each. Names and addresses
follow from the scale alone, so `nodes` and `services` need no server. Nothing ever connects to those addresses.
"""

import fcntl
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from tests.lab import heavy, objects
from tests.lab.api import path
from tests.lab.kube import Kube
from tests.lab.process import scratch
from tests.lab.tools import CACHE
from tests.lab.wait import eventually

DOMAIN = "example.org"
NODES, SERVICES, PODS_PER_SERVICE, NAMESPACES = 5000, 10000, 5, 100
ZONES = ("eu-west-1a", "eu-west-1b", "eu-west-1c")
NODE_PORT, NODE_PORT_LOCAL, HEADLESS, LOAD_BALANCER = "NodePort", "NodePortLocal", "Headless", "LoadBalancer"
MIX = [NODE_PORT] + [NODE_PORT_LOCAL] * 9 + [HEADLESS] * 5 + [LOAD_BALANCER] * 85

KEPT = CACHE / "dnssource-bench"
EDITION = 1  # raise it when the objects change, so that kept data is loaded anew
FIRST_NODE_PORT = 30000
FLAGS = (f"--service-node-port-range={FIRST_NODE_PORT}-65535",)  # the default has 2,768, and balancers take one too
STRIDE = 7919  # a prime, so that pods spread evenly and a Service's lie far apart
LOADERS = 8  # requests in flight: enough to keep a few processors busy
OPEN_TIMEOUT = 900  # the API server reads every object before it serves watches


@dataclass(frozen=True)
class Node:
    name: str
    zone: str
    internal: str
    external: str


@dataclass(frozen=True)
class Pod:
    name: str
    address: str
    node: Node


@dataclass(frozen=True)
class Service:
    kind: str
    namespace: str
    name: str
    hostname: str  # a headless Service also has POD.HOSTNAME for each pod
    node_port: int  # unused where headless
    balancer: str  # the address in a LoadBalancer's status
    pods: tuple[Pod, ...]


class Population:
    def __init__(self, scale: float = 1.0) -> None:
        self.nodes = [
            Node(f"node-{n:04}", ZONES[n % len(ZONES)], _address("10.0.0.1", n), _address("198.18.0.1", n))
            for n in range(round(NODES * scale))
        ]
        self.services = [self._service(n) for n in range(round(SERVICES * scale))]
        self.data = KEPT / f"etcd-{EDITION}-scale-{scale:g}"

    def services_of(self, kind: str) -> list[Service]:
        return [service for service in self.services if service.kind == kind]

    @contextmanager
    def running(self, *flags: str, controller: bool = False) -> Iterator[Kube]:
        """An API server on a copy of the kept data, so that no run sees another's changes. Loads it if need be."""
        self._keep()
        copy = shutil.copytree(self.data, scratch("population") / "etcd")
        try:
            with Kube(*FLAGS, *flags, data=copy, controller=controller, start_timeout=OPEN_TIMEOUT) as kube:
                for kind in "node", "service", "pod", "endpointslice":
                    # Only the watch cache may answer this, and it says 429 until it is full.
                    probe = path(kind, namespace="") + "?resourceVersion=0&labelSelector=absent"
                    eventually(partial(kube.request, "GET", probe), timeout=OPEN_TIMEOUT)
                yield kube
        finally:
            shutil.rmtree(copy)

    def _service(self, n: int) -> Service:
        name, first = f"svc-{n:05}", n * PODS_PER_SERVICE
        pods = tuple(
            Pod(f"{name}-{k - first}", _address("10.128.0.1", k), self.nodes[k * STRIDE % len(self.nodes)])
            for k in range(first, first + PODS_PER_SERVICE)
        )
        namespace = f"team-{(n + n // len(MIX)) % NAMESPACES:02}"  # shifted, so that each has every kind
        kind, balancer = MIX[n % len(MIX)], _address("198.19.0.1", n)
        return Service(kind, namespace, name, f"{name}.{DOMAIN}", FIRST_NODE_PORT + n, balancer, pods)

    def _keep(self) -> None:
        """The data gets its name only once it is complete."""
        KEPT.mkdir(parents=True, exist_ok=True)
        with open(f"{self.data}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.data.exists():
                return
            draft = Path(f"{self.data}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            with Kube(*FLAGS, "--watch-cache=false", data=draft, controller=False) as kube:
                for namespace in {service.namespace for service in self.services}:
                    kube.namespace(namespace)
                _load_all("nodes", partial(_load_node, kube), self.nodes)
                _load_all("Services with their pods", partial(_load_service, kube), self.services)
                kube.compact()
                kube.kill()
                kube.etcd.stop()
            draft.rename(self.data)


def _address(first: str, offset: int) -> str:
    return str(IPv4Address(first) + offset)


def _load_all(what: str, load: Callable[[Any], None], items: Sequence[Any]) -> None:
    with ThreadPoolExecutor(LOADERS) as pool:
        for done, _ in enumerate(pool.map(load, items), 1):
            if done % 1000 == 0 or done == len(items):
                print(f"loaded {done} of {len(items)} {what}", file=sys.stderr)


def _load_node(kube: Kube, node: Node) -> None:
    kube.create(heavy.node(objects.node(node.name, internal=node.internal, external=node.external, zone=node.zone)))


def _load_service(kube: Kube, service: Service) -> None:
    name, namespace = service.name, service.namespace
    options: dict[str, Any] = {"namespace": namespace, "labels": heavy.app_labels(name)}
    options["ports"] = [{"name": "http", "port": 80, "targetPort": 8080}]
    if service.kind == HEADLESS:
        manifest = objects.headless(name, service.hostname, **options)
    else:
        options["ports"][0]["nodePort"] = service.node_port
        if service.kind == LOAD_BALANCER:
            manifest = objects.load_balancer(name, service.hostname, service.balancer, **options)
        else:
            manifest = objects.node_port(name, service.hostname, local=service.kind == NODE_PORT_LOCAL, **options)
    stored = kube.create(heavy.service(manifest))
    endpoints = [_load_pod(kube, service, pod) for pod in service.pods]
    kube.create(heavy.endpoint_slice(objects.endpoint_slice(name, *endpoints, namespace=namespace), stored))


def _load_pod(kube: Kube, service: Service, pod: Pod) -> objects.Manifest:
    """Returns the pod's entry in its slice."""
    identity = {"hostname": pod.name, "subdomain": service.name} if service.kind == HEADLESS else {}
    manifest = objects.pod(pod.name, pod.node.name, ip=pod.address, namespace=service.namespace, **identity)
    stored = kube.create(heavy.pod(manifest, pod.node.internal))
    entry = objects.endpoint(pod.address, pod.node.name, pod=pod.name, hostname=identity.get("hostname", ""))
    entry["targetRef"]["uid"] = stored["metadata"]["uid"]
    return entry | {"zone": pod.node.zone}


def main() -> None:
    for scale in map(float, sys.argv[1:] or ["1"]):
        started = time.monotonic()
        with Population(scale).running() as kube:
            print(f"scale {scale:g}: serving after {time.monotonic() - started:.0f} s")
            for kind in "node", "service", "pod", "endpointslice":
                page = kube.request("GET", path(kind, namespace="") + "?limit=1")
                print(f"  {len(page['items']) + page['metadata'].get('remainingItemCount', 0):6} {kind}s")


if __name__ == "__main__":
    main()

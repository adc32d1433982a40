"""Failed requests while five nodes are rebooted in turn, with `dnssource wait-drained` and with external-dns alone.

The nodes are HTTP servers on loopback addresses, which a real API server lists as their external addresses. The real
external-dns writes a NodePort Service's name to BIND, through dnssource or directly. A client keeps each answer for its
whole TTL, sends every request over a new connection to one of the addresses at random, and never retries.

Each node is cordoned, stopped, started again a few seconds later and uncordoned. With dnssource, `wait-drained` runs
between the cordon and the stop, and no request may fail. external-dns alone has nothing to wait on.
"""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer

from bench.measure import DOMAIN_FILTER, duration, parser, progress, require, require_healthy, show, verdict
from tests.lab.external_dns import ExternalDNS
from tests.lab.kube import Kube
from tests.lab.nameservers import Bind
from tests.lab.net import free_port
from tests.lab.objects import PREFIX, node, node_port
from tests.lab.product import Product, run
from tests.lab.wait import eventually

NAME = "web.example.org"
NODES = {f"n{n}": f"127.0.0.{10 + n}" for n in range(1, 6)}
PAUSE = 0.01  # seconds between requests
REQUEST_TIMEOUT = 5  # seconds; a stopped node refuses at once, so only a stalled machine gets here
SLACK = 60  # seconds beyond the TTL that wait-drained may take

Wait = Callable[[str], None]


class Hello(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response_only(204)
        self.end_headers()


class StandIn(TCPServer):
    """Serves from now until `stop`. Not an HTTPServer, which would ask the machine's resolver for its own name."""

    allow_reuse_address = True

    def __init__(self, address: str, port: int) -> None:
        super().__init__((address, port), Hello)
        threading.Thread(target=self.serve_forever, args=[PAUSE], daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()


def client(bind: Bind, port: int, done: threading.Event) -> tuple[Counter[str], int]:
    """The requests that each address served, and the number that failed."""
    served, failed, expires = Counter[str](), 0, 0.0
    while not done.wait(PAUSE):
        if time.monotonic() >= expires:
            answer = bind.query(NAME).answer
            require(answer, f"{NAME} vanished")
            addresses, expires = [record.address for record in answer[0]], time.monotonic() + answer[0].ttl
            require(set(addresses) <= set(NODES.values()), f"{NAME} lists strangers: {addresses}")
        address = random.choice(addresses)
        connection = HTTPConnection(address, port, timeout=REQUEST_TIMEOUT)
        try:
            connection.request("GET", "/")
            connection.getresponse()
            served[address] += 1
        except (OSError, HTTPException):
            failed += 1
        finally:
            connection.close()
    return served, failed


@contextmanager
def with_dnssource(kube: Kube, bind: Bind, *, ttl: int) -> Iterator[Wait]:
    def wait(name: str) -> None:
        limit = ttl + SLACK
        waited = run("wait-drained", name, f"--url={product.url}", f"--timeout={limit}s", timeout=2 * limit)
        require(waited.returncode == 0, waited.stderr)

    backend = "--backend=rfc2136", f"--rfc2136-server={bind.address}", f"--tsig-key-file={bind.key_file}"
    with (
        Product("--kubeconfig", kube.kubeconfig("dnssource"), "--source=service", DOMAIN_FILTER, *backend) as product,
        ExternalDNS("--interval=5s", webhook=product.url) as external_dns,  # so that syncs fall between the pushes
    ):
        yield wait
        require_healthy(product, external_dns)


@contextmanager
def alone(kube: Kube, bind: Bind, *, flags: tuple[str, ...] = ()) -> Iterator[Wait]:
    with ExternalDNS("--source=service", *flags, kube=kube, rfc2136=bind) as external_dns:
        yield lambda _: None
        require_healthy(external_dns)


def roll(kube: Kube, bind: Bind, wait: Wait, downtime: float) -> tuple[int, int, float]:
    """The number of requests, of failures, and the time that it took."""
    eventually(lambda: bind.dig(NAME), sorted(NODES.values()))
    port, done, began = free_port(), threading.Event(), time.monotonic()
    servers = {name: StandIn(address, port) for name, address in NODES.items()}
    with ThreadPoolExecutor() as pool:
        requests = pool.submit(client, bind, port, done)
        try:
            time.sleep(1)  # so that the first node, too, has traffic when its turn comes
            for name, address in NODES.items():
                kube.cordon(name)
                wait(name)
                servers[name].stop()
                time.sleep(downtime)
                servers[name] = StandIn(address, port)
                kube.uncordon(name)
        finally:
            done.set()
    served, failed = requests.result()
    for server in servers.values():
        server.stop()
    require(len(served) == len(NODES), f"only {', '.join(served)} had traffic")
    return served.total() + failed, failed, time.monotonic() - began


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--ttl", type=int, default=10, help="of the name, in seconds (default: 10)")
    flags.add_argument("--downtime", type=float, default=5, help="of each node, in seconds (default: 5)")
    options = flags.parse_args()

    setups = {
        "dnssource, with `wait-drained`": partial(with_dnssource, ttl=options.ttl),
        "external-dns alone, at its defaults": alone,
        "external-dns alone, `--interval=1s`": partial(alone, flags=("--interval=1s",)),
    }
    rows, failures = [], []
    with Kube(controller=False) as kube:
        kube.create(*(node(name, external=address) for name, address in NODES.items()))
        kube.create(node_port("web", NAME, annotations={PREFIX + "ttl": str(options.ttl)}))
        for label, setup in setups.items():
            progress(label)
            with Bind() as bind, setup(kube, bind) as wait:
                requests, failed, took = roll(kube, bind, wait, options.downtime)
            rows.append([label, duration(took), requests, failed, f"{failed / requests:.1%}"])
            failures.append(failed)
    rows[0].append(verdict("none fails", not failures[0]))
    title = f"A roll through {len(NODES)} nodes, each down for {options.downtime:g} s, under a TTL of {options.ttl} s"
    show(title, ("Set-up", "Took", "Requests", "Failed", "Share", "Target"), rows)
    require(not failures[0], "requests failed although the roll waited")
    require(failures[1], "no request failed even without waiting, so the client proves nothing")


if __name__ == "__main__":
    main()

"""Three sites, each with 1,000 nodes in three zones and the same 10,000 NodePort names, which all draw on every node.

Each cluster is a folder of JSON manifests. dnssource has the default cap and a state file. Site a first runs alone,
with no --peer, and then with the other two. Every change is made in site b or c.

Idle     Site a's user and system time while nothing changes and nobody asks it.
Right    From the change until each of 200 names has been seen to show it, in site a.
Waits    The slowest reply meanwhile from site a or b, to queries for random names, each sent 5 ms after the last reply.
Sent     The size of site b's reply to a peer that had its offer from before the change.
"""

import asyncio
import json
import random
import socket
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing
from functools import partial
from ipaddress import ip_address
from typing import NamedTuple

import dns.message
import msgspec

from bench.dense import MAX_WAIT, POLLED_SHARE, cpu_when_idle, serving, slowest
from bench.measure import (
    DOMAIN_FILTER,
    NO_EXTERNAL_DNS,
    PATIENCE,
    cpu_seconds,
    duration,
    mebibytes,
    number,
    parser,
    progress,
    require,
    require_healthy,
    show,
    verdict,
)
from dnssource.dns.client.fetch import fetch
from dnssource.dns.wire.message import framed
from dnssource.model.clock import SYSTEM_CLOCK
from dnssource.model.names import HostPort
from dnssource.sites import wire
from tests.lab.nameservers import KEY, key_file
from tests.lab.net import HOST
from tests.lab.objects import node, node_port
from tests.lab.process import scratch
from tests.lab.product import Product

NODES, NAMES, SAMPLE = 1000, 10_000, 200
IDLE_SECONDS, MAX_IDLE = 20, 0.05
EXCHANGE_SHARE = 0.15  # of a core, under which a site counts as idle


class Site:
    def __init__(self, name: str, scale: float) -> None:
        self.name, self._folder, self._drafts = name, scratch("site"), scratch("drafts")
        first = ip_address(f"10.{ord(name)}.0.1")
        self.addresses = [str(first + n) for n in range(round(NODES * scale))]
        self.names = [f"svc-{n}.example.org" for n in range(round(NAMES * scale))]
        self._write("services.json", [node_port(f"svc-{n}", name) for n, name in enumerate(self.names)])
        self.cordon(0)
        self.product = serving(f"--manifests={self._folder}", DOMAIN_FILTER, NO_EXTERNAL_DNS)

    def cordon(self, count: int) -> None:
        """The first so many nodes, and no others."""
        nodes = (
            node(f"node-{n:04}", internal=(), external=address, zone=f"zone-{n % 3}", unschedulable=n < count)
            for n, address in enumerate(self.addresses)
        )
        self._write("nodes.json", list(nodes))

    def join(self, others: Sequence["Site"]) -> None:
        peers = (f"--peer={other.name}={HOST}:{other.product.dns_port}" for other in others if other is not self)
        self.product.args += [f"--site={self.name}", f"--tsig-key-file={key_file()}", *peers]

    async def offer_since(self, version: int) -> tuple[wire.Header, int]:
        """With the reply's size."""
        request, size = msgspec.json.encode(wire.Fetch("bench", ("example.org",), version)), 0

        async def counted():
            nonlocal size
            async for piece in reply:
                size += len(piece)
                yield piece

        async with aclosing(fetch(KEY, HostPort(HOST, self.product.dns_port), request)) as reply:
            header = await wire.read_header(pieces := counted(), self.name)
            names = [name async for name, _ in wire.read_lines(pieces, header.count, SYSTEM_CLOCK)]
        require(len(names) == header.count and not header.refusal, f"site {self.name} gave no offer")
        return header, size

    def _write(self, file: str, items: list) -> None:
        (self._drafts / file).write_text(json.dumps({"kind": "List", "items": items}))
        (self._drafts / file).replace(self._folder / file)


class Change(NamedTuple):
    label: str
    make: Callable[[], object]
    is_shown: Callable[[set[str]], bool]  # by a name's addresses


def answers(product: Product, names: Sequence[str]) -> dict[str, set[str]]:
    """Without parsing the replies in full, which would take the processor from what is timed."""
    found = {}
    with socket.create_connection((HOST, product.dns_port), PATIENCE) as server, server.makefile("rb") as replies:
        for name in names:
            server.sendall(framed(query := dns.message.make_query(name, "A").to_wire()))
            reply = replies.read(int.from_bytes(replies.read(2)))
            found[name] = {socket.inet_ntoa(reply[end - 4 : end]) for end in range(len(query) + 16, len(reply) + 1, 16)}
    return found


def idle_share(product: Product) -> float:
    cpu_when_idle(product, EXCHANGE_SHARE)
    before = cpu_seconds(product)
    time.sleep(IDLE_SECONDS)
    return (cpu_seconds(product) - before) / IDLE_SECONDS


def observe(change: Change, watched: Sequence[Site], sample: Sequence[str]) -> tuple[float, float]:
    """The time until it is right, and the slowest reply."""
    queries, done = [dns.message.make_query(name, "A").to_wire() for name in watched[0].names], threading.Event()

    def ask(udp: socket.socket) -> None:
        udp.send(random.choice(queries))
        udp.recv(512)

    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        waits = []
        for site in watched:
            udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            udp.settimeout(PATIENCE)
            udp.connect((HOST, site.product.dns_port))
            waits.append(pool.submit(slowest, partial(ask, udp), done))
        try:
            began, wrong = time.monotonic(), sample
            change.make()
            while wrong := [
                name for name, got in answers(watched[0].product, wrong).items() if not change.is_shown(got)
            ]:
                require(time.monotonic() < began + PATIENCE, f"{wrong[0]} never showed that {change.label.lower()}")
                time.sleep(0.05)
            right = time.monotonic() - began
            for site in watched:
                cpu_when_idle(site.product, POLLED_SHARE)
        finally:
            done.set()
    for site, wait in zip(watched, waits, strict=True):
        memory = number(mebibytes(site.product, "VmRSS"), "MiB")
        progress(f"{change.label}: site {site.name} replied within {duration(wait.result())}, and has {memory}")
    return right, max(wait.result() for wait in waits)


def has(site: Site) -> Callable[[set[str]], bool]:
    addresses = set(site.addresses)
    return lambda found: not addresses.isdisjoint(found)


def lacks(addresses: Sequence[str]) -> Callable[[set[str]], bool]:
    return lambda found: bool(found) and found.isdisjoint(addresses)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--scale", type=float, default=1, help="of the nodes and the names")
    scale = options.parse_args().scale
    a, b, c = sites = [Site(name, scale) for name in "abc"]
    with a.product:
        alone, memory_alone = idle_share(a.product), mebibytes(a.product, "VmRSS")
    for site in sites:
        site.join(sites)
    sample, rows = a.names[:SAMPLE], []
    with a.product, b.product, ExitStack() as stack:
        stack.callback(c.product.kill)
        for site in a, b:
            cpu_when_idle(site.product, EXCHANGE_SHARE)
        require(any(b.addresses[0] in got for got in answers(a.product, sample).values()), "no name lists the node")
        for change in (
            Change("Site c starts", c.product.start, has(c)),
            Change("A node of site b is cordoned", partial(b.cordon, 1), lacks(b.addresses[:1])),
            Change("All of its nodes are", partial(b.cordon, NODES), lacks(b.addresses)),
            Change("They are uncordoned", partial(b.cordon, 0), has(b)),
            Change("Site c goes silent", c.product.pause, lacks(c.addresses)),
            Change("It is heard again", c.product.resume, has(c)),
        ):
            before, _ = asyncio.run(b.offer_since(0))
            right, wait = observe(change, (a, b), sample)
            after, size = asyncio.run(b.offer_since(before.version))
            sent = f"{after.count:,} names, {number(size / 1024, 'KiB')}" if after.count else ""
            rows.append((change.label, duration(right), verdict(duration(wait), wait <= MAX_WAIT), sent))
        whole, size = asyncio.run(b.offer_since(0))
        among = idle_share(a.product)
        require(answers(a.product, sample) == answers(b.product, sample) == answers(c.product, sample), "sites differ")
        require_healthy(*(site.product for site in sites))
        memory = mebibytes(a.product, "VmRSS")
    show(f"The slowest reply must be at most {duration(MAX_WAIT)}", ("Event", "Right after", "Slowest", "Sent"), rows)
    more = verdict(f"{among - alone:.3f}, at most {MAX_IDLE}", among - alone <= MAX_IDLE)
    costs = [("Cores while idle", f"{alone:.3f}", f"{among:.3f}", more)]
    costs.append(("Memory", number(memory_alone, "MiB"), number(memory, "MiB")))
    show("Site a", ("Measure", "Alone", "Among three", "More"), costs)
    print(f"\nA whole offer has {whole.count:,} names, and takes {number(size / 1024, 'KiB')}.")


if __name__ == "__main__":
    main()

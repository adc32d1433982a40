"""Two sites serve one zone: the requests that fail while one leaves and returns, and the time that a failover takes.

Each site has a real API server, three nodes, the real external-dns, and one dnssource that holds drains and answers on
port 53. The nodes are HTTP servers on loopback addresses. BIND has the parent zone, which delegates to both sites, and
Unbound resolves with its default timers. All of it runs in a network namespace that has no way out.

The client asks for four names in turn: a NodePort Service's, a CNAME to that in the parent zone, an Ingress's that
external-dns sends, and a probed one for which east is the primary. Requests start at a steady rate, however slow
earlier ones are. Each asks Unbound once, connects to one of the addresses at random, and never retries. It has failed
if either step does. A site that is stopped drops DNS packets, so Unbound learns of it only by a time-out.

drain    A plain `kubectl drain` of each of east's nodes in turn, which stops as its one pod goes. Then east's API
         server, external-dns and dnssource are killed, and stay down for three TTLs.
return   East starts with no state and its nodes cordoned. They are uncordoned one by one.
cordon   From sending a cordon to east's API server, until west's name server leaves that node out.
silence  East's dnssource is frozen and its nodes stop, until west's name server lists none of them.
probes   The probed name's servers stop on all of east's nodes, until both name servers list only west's.

In the last two nothing gave notice, so requests fail until Unbound's cache has expired too. Each row's traffic is
counted until then.
"""

import json
import random
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection, HTTPException
from itertools import cycle
from os import environ
from typing import NamedTuple

import dns.exception
import dns.message
import dns.query
import dns.rdatatype

from bench.defaults import in_own_network
from bench.measure import PATIENCE, duration, parser, progress, require, require_healthy, show, sleep_until, verdict
from tests.lab import net
from tests.lab.admission import Admission
from tests.lab.external_dns import ExternalDNS
from tests.lab.kube import Kube
from tests.lab.nameservers import Bind, key_file
from tests.lab.net import DNS_TIMEOUT, HOST, OWN_NETWORK, free_port
from tests.lab.objects import PREFIX, ingress, node_port, pod
from tests.lab.process import Process, scratch
from tests.lab.product import Product
from tests.lab.stand_ins import StandIns, address, loopback_node
from tests.lab.tools import tool
from tests.lab.wait import eventually

PARENT, ZONE = "example.org", "sites.example.org"
DERIVED, SENT, PROBED, ALIAS = f"web.{ZONE}", f"shop.{ZONE}", f"api.{ZONE}", f"www.{PARENT}"
NAME_SERVERS = {"east": "127.53.0.1", "west": "127.53.0.2"}
NUMBERS = {"east": (1, 2, 3), "west": (4, 5, 6)}
PARENT_RECORDS = f"{ALIAS}. CNAME {DERIVED}.\n" + "".join(
    f"{ZONE}. NS ns-{site}\nns-{site} A {at}\n" for site, at in NAME_SERVERS.items()
)
PAUSE = 0.02  # seconds between requests
POLL = 0.01  # seconds between the queries that time a change
SLOW = 0.2  # seconds; under Unbound's 376 ms for a server that it does not know
REQUEST_TIMEOUT = 5  # seconds; a stopped node refuses at once, so only a stalled machine gets here
CORDONS, SILENCES = 9, 2


class Unbound(Process):
    """A recursive resolver that starts from the parent zone's server, and follows its delegations."""

    def __init__(self, parent: Bind) -> None:
        self.port, folder = free_port(), scratch("unbound")
        (folder / "unbound.conf").write_text(f"""
server:
    interface: {HOST}@{self.port}
    directory: "{folder}"
    chroot: ""
    username: ""
    pidfile: ""
    use-syslog: no
    module-config: iterator
    do-not-query-localhost: no
stub-zone:
    name: {PARENT}
    stub-addr: {HOST}@{parent.port}
""")
        super().__init__("unbound", tool("unbound"), "-d", "-c", folder / "unbound.conf")

    def ready(self) -> bool:
        return bool(net.dig(self.port, PARENT, "SOA"))


def addresses(reply: dns.message.Message) -> list[str]:
    return [record.address for rrset in reply.answer if rrset.rdtype == dns.rdatatype.A for record in rrset]


class Site:
    def __init__(self, name: str, web: StandIns, api: StandIns) -> None:
        [peer] = NAME_SERVERS.keys() - {name}
        self.name, self.name_server, self.web, self.api = name, NAME_SERVERS[name], web, api
        self.nodes = {f"n{number}": address(number) for number in NUMBERS[name]}
        self.addresses = set(self.nodes.values())
        self.kube, self.admission = Kube(controller=False), Admission()
        self.product = Product(
            *(f"--site={name}", f"--peer={peer}={NAME_SERVERS[peer]}", f"--tsig-key-file={key_file()}"),
            *(f"--kubeconfig={self.kube.kubeconfig('dnssource')}", f"--domain-filter={ZONE}"),
            *(f"--dns-listen={self.name_server}:53", *(f"--nameserver=ns-{each}.{PARENT}" for each in NAME_SERVERS)),
            *("--startup-grace=5m", *self.admission.flags),  # as the chart has it
        )
        self.external_dns = ExternalDNS("--source=ingress", "--events", webhook=self.product.url, kube=self.kube)

    @contextmanager
    def running(self, ttl: int, priority: int) -> Iterator[None]:
        plain = {PREFIX + "ttl": str(ttl)}
        probed = plain | {"dnssource/probe": f"tcp:{self.api.port}", "dnssource/priority": str(priority)}
        with self.kube as kube:
            kube.create(*map(loopback_node, NUMBERS[self.name]))
            kube.create(node_port("web", DERIVED, annotations=plain), node_port("api", PROBED, annotations=probed))
            kube.create(ingress("shop", SENT, self.nodes.values(), annotations=plain))
            self.start_nodes(*self.addresses)
            with self.product, self.external_dns, self.admission.registered(kube, self.product.metrics_url):
                yield
                require_healthy(self.product, self.external_dns)

    def start_nodes(self, *nodes: str) -> None:
        self.web.start(*nodes)
        self.api.start(*nodes)

    def stop_nodes(self, *nodes: str) -> None:
        self.web.stop(*nodes)
        self.api.stop(*nodes)

    def lists(self, name: str) -> set[str]:
        """What its own name server answers."""
        return set(addresses(dns.query.udp(dns.message.make_query(name, "A"), self.name_server, DNS_TIMEOUT)))


class Request(NamedTuple):
    look_up: float  # seconds
    address: str  # empty if the look-up failed
    served: bool


def request(resolver: Unbound, name: str, port: int) -> Request:
    began = time.monotonic()
    try:
        found = addresses(net.query(resolver.port, name))
    except dns.exception.Timeout:
        found = []
    took = time.monotonic() - began
    if not found:
        return Request(took, "", served=False)
    connection = HTTPConnection(chosen := random.choice(found), port, timeout=REQUEST_TIMEOUT)
    try:
        connection.request("GET", "/")
        connection.getresponse()
    except (OSError, HTTPException):
        return Request(took, chosen, served=False)
    finally:
        connection.close()
    return Request(took, chosen, served=True)


@contextmanager
def traffic(resolver: Unbound, ports: dict[str, int]) -> Iterator[list[Future[Request]]]:
    """Yields the requests, which have all ended once the block has."""
    requests: list[Future[Request]] = []
    done = threading.Event()

    def send() -> None:
        for name in cycle(ports):
            if done.wait(PAUSE):
                return
            requests.append(pool.submit(request, resolver, name, ports[name]))

    with ThreadPoolExecutor(round(DNS_TIMEOUT / PAUSE)) as pool:
        sender = pool.submit(send)
        try:
            yield requests
        finally:
            done.set()
            sender.result()


def time_until(condition: Callable[[], bool], began: float) -> float:
    while not condition():
        require(time.monotonic() < began + PATIENCE, "the answers did not change")
        time.sleep(POLL)
    return time.monotonic() - began


class Pair:
    """Each row is a method that begins where the one before it ended. Those that time something give each try's."""

    def __init__(self, east: Site, west: Site, ttl: int, stack: ExitStack) -> None:
        self.east, self.west, self.ttl = east, west, ttl
        self._dropping = stack.enter_context(ExitStack())

    def await_both(self) -> None:
        both = self.east.addresses | self.west.addresses
        wanted = {DERIVED: both, SENT: both, PROBED: self.east.addresses}
        for site in self.east, self.west:
            eventually(lambda site=site: {name: site.lists(name) for name in wanted}, wanted, timeout=PATIENCE)

    def drain(self) -> list[float]:
        east = self.east

        def kubelet(node: str) -> None:
            eventually(lambda: east.kube.items("pod", labels="app=proxy"), [], timeout=self.ttl + PATIENCE)
            east.stop_nodes(east.nodes[node])

        for node in east.nodes:
            east.kube.create(pod("proxy-1", node))  # which has no controller, and no kubelet to end a grace period
            with ThreadPoolExecutor() as pool:
                stopped = pool.submit(kubelet, node)
                east.kube.kubectl("drain", node, "--force", "--grace-period=0")
            stopped.result()
        for process in east.product, east.external_dns, east.kube:
            process.kill()
        # A closed port would answer with ICMP, and spare the resolver its time-out.
        self._dropping.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind((east.name_server, 53))
        time.sleep(3 * self.ttl)
        return []

    def come_back(self) -> list[float]:
        east = self.east
        east.kube.start()
        progress("  its API server runs")
        east.start_nodes(*east.addresses)
        self._dropping.close()
        east.product.start()
        east.external_dns.start()
        progress("  its DNS runs")
        for node in east.nodes:
            time.sleep(1)
            east.kube.uncordon(node)
        self.await_both()
        progress("  its nodes are back in every name")
        time.sleep(2 * self.ttl)
        return []

    def cordon(self) -> list[float]:
        times = []
        for _, (node, at) in zip(range(CORDONS), cycle(self.east.nodes.items())):
            time.sleep(random.random() / 2)  # so that cordons fall anywhere between two fetches
            began = time.monotonic()
            self.east.kube.cordon(node)
            times.append(time_until(lambda at=at: self._west_has_only(self._all - {at}, DERIVED, SENT), began))
            self.east.kube.uncordon(node)
            self.await_both()
        return times

    def silence(self) -> list[float]:
        east, times = self.east, []
        for _ in range(SILENCES):
            began = time.monotonic()
            east.product.pause()
            east.stop_nodes(*east.addresses)
            times.append(time_until(lambda: self._west_has_only(self.west.addresses, DERIVED, SENT, PROBED), began))
            time.sleep(self.ttl)
            east.start_nodes(*east.addresses)
            east.product.resume()
            self.await_both()
            time.sleep(self.ttl)
        return times

    def probes(self) -> list[float]:
        began = time.monotonic()
        self.east.api.stop(*self.east.addresses)
        took = time_until(lambda: self.east.lists(PROBED) == self.west.lists(PROBED) == self.west.addresses, began)
        sleep_until(began + took + self.ttl + 1)
        return [took]

    @property
    def _all(self) -> set[str]:
        return self.east.addresses | self.west.addresses

    def _west_has_only(self, wanted: set[str], *names: str) -> bool:
        return all(self.west.lists(name) == wanted for name in names)


class Row(NamedTuple):
    label: str
    play: Callable[[Pair], list[float]]
    within: float = 0  # the target in seconds, where it is a time
    gives_notice: bool = True  # no request may fail. Otherwise some must, or the client would prove nothing


ROWS = (
    Row("Every node of one site is drained, and the site stopped", Pair.drain),
    Row("It returns", Pair.come_back),
    Row("A cordon in one site reaches the other's answers", Pair.cordon, within=1),
    Row("A site goes silent, and leaves the other's answers", Pair.silence, within=5, gives_notice=False),
    Row("The primary's nodes fail their probes, and the backup serves", Pair.probes, within=6, gives_notice=False),
)


def line(row: Row, times: list[float], requests: list[Request]) -> list[object]:
    failed = sum(not each.served for each in requests)
    look_ups = [each.look_up for each in requests]
    return [
        row.label,
        f"{duration(max(times))}{f', the worst of {len(times)}' if times[1:] else ''}" if times else "",
        *(len(requests), failed, sum(not each.address for each in requests)),
        *(sum(took > SLOW for took in look_ups), duration(max(look_ups))),
        verdict(f"{row.within} s", max(times) <= row.within) if times else verdict("none fails", not failed),
    ]


def measure(ttl: int) -> tuple[list[list[object]], list[str]]:
    """The lines of the table, and what went wrong."""
    lines, faults = [], []
    with ExitStack() as stack:
        web, api = stack.enter_context(StandIns()), stack.enter_context(StandIns())
        east, west = Site("east", web, api), Site("west", web, api)
        for priority, site in enumerate((east, west)):
            progress(f"starting {site.name}")
            stack.enter_context(site.running(ttl, priority))
        pair = Pair(east, west, ttl, stack)
        pair.await_both()
        resolver = stack.enter_context(Unbound(stack.enter_context(Bind({PARENT: PARENT_RECORDS}))))
        for row in ROWS:
            progress(row.label)
            with traffic(resolver, {DERIVED: web.port, ALIAS: web.port, SENT: web.port, PROBED: api.port}) as sent:
                times = row.play(pair)
            requests = [each.result() for each in sent]
            lines.append(line(row, times, requests))
            reached = {each.address for each in requests if each.served}
            if not (reached & east.addresses and reached & west.addresses):
                faults.append(f"{row.label}: a site had no traffic")
            if all(each.served for each in requests) != row.gives_notice:
                fault = "requests failed" if row.gives_notice else "none failed, so the client proves nothing"
                faults.append(f"{row.label}: {fault}")
    return lines, faults


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--ttl", type=int, default=5, help="of the names, in seconds (default: 5)")
    options = flags.parse_args()
    if environ.get(OWN_NETWORK):
        print(json.dumps(measure(options.ttl)))
        return
    lines, faults = json.loads(in_own_network("-m", "bench.sites", f"--ttl={options.ttl}"))
    counts = "Requests", "Failed", "Of those, in the look-up", f"Look-ups over {duration(SLOW)}", "Slowest look-up"
    show(f"Two sites under a TTL of {options.ttl} s", ("What happens", "Took", *counts, "Target"), lines)
    require(not faults, "; ".join(faults))


if __name__ == "__main__":
    main()

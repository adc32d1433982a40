"""Several sites in this process, on virtual time, with a network between them that can fail in either direction.

Site "a" has the nodes a1 to a3, at 192.0.2.11 to 13, "b" has b1 to b3 at 21 to 23, and so on. Each has the name WEB.
A test is `@with_sites("ab") async def test_...(world)`.
"""

import asyncio
import functools
import inspect
import random
import socket

import dns.rcode
import dns.rdatatype

from dnssource.dns.client.exchange import ExchangeError
from dnssource.dns.server.nameserver import Nameserver
from dnssource.dns.server.responder import Responder
from dnssource.dns.server.zones import Zones
from dnssource.dns.wire import rdata
from dnssource.dns.wire.message import compose, read_rows
from dnssource.model.names import HostPort
from dnssource.model.record import DEFAULT_TTL
from dnssource.model.steps import finish
from dnssource.outputs.embedded.output import Embedded
from dnssource.settings.meaning import site_options_of
from dnssource.sites.site import Site
from dnssource.sites.wire import Link
from tests.lab import virtual
from tests.lab.objects import node, node_port
from tests.reconcile.pair import Replica, SharedCluster
from tests.reconcile.provider import Provider
from tests.reconcile.rig import ttl
from tests.runtime.store import Stored
from tests.serve.stage import WEB

TTL = 10
SERVFAIL, NXDOMAIN = "SERVFAIL", "NXDOMAIN"


def address(name):
    return f"192.0.2.{'abcd'.index(name[0]) + 1}{name[1:]}"


def at(names):
    """The addresses of nodes and of whole sites: "a b1"."""
    return sorted(address(each) for name in names.split() for each in ([name] if name[1:] else nodes_of(name)))


def nodes_of(site):
    return [f"{site}{number}" for number in (1, 2, 3)]


def site_node(name, **options):
    return node(name, external=address(name), **options)


def ours(seconds=TTL, **more):
    """A TTL, and annotations of our own, given without their prefix and with _ for -."""
    return ttl(seconds) | {f"dnssource/{key.replace('_', '-')}": str(value) for key, value in more.items()}


def web(seconds=TTL, **more):
    return node_port("web", WEB, port=30080, annotations=ours(seconds, **more))


def with_sites(names, replicas=1):
    def decorate(test):
        @virtual.on_virtual_time
        async def run(tmp_path, **arguments):
            random.seed(0)
            world = World(tmp_path, names, replicas)
            try:
                await test(world, **arguments)
            finally:
                await world.stop()

        functools.update_wrapper(run, test)
        _, *parameters = inspect.signature(test).parameters.values()
        run.__signature__ = inspect.Signature([_.replace(name="tmp_path"), *parameters])
        return run

    return decorate


class SiteReplica(Replica):
    def __init__(self, site, name, state_file):
        super().__init__(site, state_file)
        self.of, self.name, self.embedded = site, name, True
        self.failing_probes = site.failing_probes
        self.is_blind = False  # it has lost its API server

    async def start(self):
        site, self.is_blind, self.cluster.error, self.link.fault = self.of, False, "", None
        peers = [f"--peer={other}={other}:53" for other in site.world.sites if other != site.name]
        replicas = [f"--verify-server=replicas-{site.name}:53"] if len(site.replicas) > 1 else []
        self.flags = [f"--site={site.name}", *peers, *replicas, "--domain-filter=example.org", *site.flags]
        await super().start()

    def lose_api_server(self, lost=True):
        self.is_blind, self.cluster.error, self.link.fault = lost, "no route" * lost, "refused" if lost else None
        if not lost:
            self.process.deliver(self.cluster._send, list(self.cluster.manifests.values()))

    @property
    def is_up(self):
        return bool(self.pipeline) and not self.process.is_paused

    def ask(self, name=WEB, kind="A"):
        """The rcode and the rows of the answer, through the real responder."""
        reply = self._responder.respond(compose(name, dns.rdatatype.from_text(kind)), True)
        return dns.rcode.to_text(reply[3] & 0xF), finish(read_rows(reply))[0]

    def dig(self, name=WEB, kind="A"):
        """The sorted targets, or the rcode."""
        rcode, rows = self.ask(name, kind)
        targets = (rdata.decode(dns.rdatatype.to_text(row.type), row.rdata) for row in rows)
        return sorted(targets) if rcode == "NOERROR" else rcode

    def _embedded(self, given, clock):
        link = Link(self.of.world.resolve, functools.partial(self.of.world.fetch, self))
        zones_of = functools.partial(Zones, given.shared.domain_filter, (), DEFAULT_TTL)
        self.site = Site(site_options_of(given), zones_of, link, clock)
        self._responder = Responder(self.site.zones, None)
        server = Nameserver(self.site.zones, HostPort("", 0), None, ())  # it is never started, so it has no socket
        return Embedded(self.site.zones, server, given.backend.startup_grace, site=self.site)

    def _replicas(self, clock):
        return super()._replicas(clock) if len(self.of.replicas) > 1 else None


class SiteCluster(SharedCluster):
    def _send(self, manifests, deleted=()):
        for replica in self.replicas:
            if not replica.is_blind:
                replica.process.deliver(replica.cluster._send, list(manifests), deleted)


class OneSite:
    """Whatever it does not have itself, such as `dig` or `drain`, is its first replica's."""

    def __init__(self, world, name, folder, replicas):
        self.world, self.name, self.flags, self.failing_probes = world, name, ["--startup-grace=0s"], set()
        self.cluster, self.provider, self.stored = SiteCluster(), Provider(), Stored()
        names = [f"{name}-{number}" for number in range(replicas)]
        self.cluster.replicas = self.replicas = [SiteReplica(self, each, folder / f"{each}.db") for each in names]
        self.cluster.manifests.clear()
        self.cluster.put(*map(site_node, nodes_of(name)), web())

    def __getattr__(self, name):
        return getattr(self.replicas[0], name)

    def cordon(self, names, on=True):
        self.cluster.cordon(*(nodes_of(names) if len(names) == 1 else names.split()), on=on)


class World:
    def __init__(self, folder, names, replicas):
        self.sites = {name: OneSite(self, name, folder, replicas) for name in names}
        self.replicas = {replica.name: replica for site in self.sites.values() for replica in site.replicas}
        self.cuts = set()  # pairs: the first, a site or a replica, cannot fetch from the second
        self.latency = 0.01  # each way
        self.tamper = {}  # by site: takes the pieces of its reply, and gives others
        self.fetched = []  # for each reply between sites: who asked, who replied, and its pieces

    def __iter__(self):
        return iter(self.sites.values())

    async def start(self, settle=100):
        """Long enough ago, unless told otherwise, that nothing from before matters."""
        for replica in self.replicas.values():
            if not replica.pipeline:
                await replica.start()
        await self.wait(min(settle, 2 * TTL))

    async def stop(self):
        for replica in self.replicas.values():
            await replica.stop(kill=True)

    async def wait(self, seconds):
        await asyncio.sleep(seconds)
        for replica in self.replicas.values():
            replica.raise_failure()

    async def until(self, condition, limit=120):
        """Gives the seconds that it took."""
        return await next(iter(self.replicas.values())).until(condition, limit, step=0.02)

    def answers(self, name=WEB, kind="A"):
        """The one answer that every running replica gives."""
        answers = {replica.name: replica.dig(name, kind) for replica in self.replicas.values() if replica.is_up}
        first = next(iter(answers.values()))
        return first if all(answer == first for answer in answers.values()) else answers

    def part(self, site):
        others = self.sites.keys() - {site}
        self.cuts |= {pair for other in others for pair in ((site, other), (other, site))}

    async def resolve(self, server):
        site = self.sites[server.host.removeprefix("replicas-")]
        hosts = [site.name] if server.host == site.name else [each.name for each in site.replicas if each.pipeline]
        return {socket.AF_INET: hosts}

    async def fetch(self, asker, server, request):
        """A site's address leads to any of its replicas, even a dead one. Nothing tells the asker of a failure."""
        replica = self.replicas.get(server.host) or random.choice(self.sites[server.host].replicas)
        ends = {(near, far) for near in (asker.name, asker.of.name) for far in (replica.name, replica.of.name)}
        await asyncio.sleep(self.latency)
        if not replica.is_up or ends & self.cuts:
            await asyncio.sleep(3600)
        if not (pieces := replica.site.reply(request)):
            raise ExchangeError("it answers REFUSED")
        pieces = self.tamper.get(replica.of.name, list)(pieces)
        if len(pieces) > 1 and asker.of is not replica.of:
            self.fetched.append((asker.name, replica.name, pieces))
        await asyncio.sleep(self.latency)
        for piece in pieces:
            yield piece
        await asyncio.sleep(3600)

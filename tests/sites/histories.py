"""Random histories of three sites, judged only by what their servers answer and what caches could keep of that."""

import asyncio
import math
import os
import random
from collections import defaultdict

from dnssource.dns.wire import rdata
from dnssource.runtime.engine import NotReady
from tests.lab import virtual
from tests.lab.objects import ingress, node_port
from tests.reconcile.histories import Broken
from tests.reconcile.provider import now
from tests.serve.stage import SHOP, WEB
from tests.sites.world import World, address, at, nodes_of, ours, web

SEEDS = range(int(os.environ.get("HISTORIES", "4")))
STEPS = 25
ONLY = "only.example.org"  # site c's alone
NAMES = WEB, SHOP, ONLY
LOOK_EVERY = 0.1  # seconds
STARTS_WITHIN = 5  # seconds from a start or a pause until a replica must have an answer for its own names
# A replica may take a node up again, since another site has lost its own. The other replica learns of it within this.
NEWS_TRAVELS = 1.5
SETTLES_WITHIN = 3
DRAINS_WITHIN = 100  # a replica that was seen to lag can add a minute


class History:
    """Every other pair of seeds has two replicas in each site."""

    def __init__(self, seed, folder):
        random.seed(seed)
        self.random, self.log = random.Random(seed), []
        self.world = world = World(folder, "abc", replicas=1 + seed // 2 % 2)
        world.latency = self.random.choice((0.005, 0.15))
        self.priorities = dict(zip("abc", self.random.choice(((0, 0, 0), (0, 1, 2), (0, 0, 1))), strict=True))
        terms = {"min_targets": self.random.choice((1, 1, 2, "50%")), "max_targets": self.random.choice((100, 100, 2))}
        self.cordoned, self.up_since = set(), {}
        self.cached_until = defaultdict(lambda: -math.inf)  # by address
        self.served_since = {}  # by address: when it last came into a cache that had dropped it
        for site in world:
            own = {"seconds": self.random.choice((2, 5)), "priority": self.priorities[site.name], **terms}
            site.cluster.put(web(**own), ingress("shop", SHOP, at(site.name), annotations=ours(**own)))
            site.flags = ["--startup-grace=5m"]
        world.sites["c"].cluster.put(node_port("only", ONLY, annotations=ours(3, min_targets=0)))

    async def run(self):
        world = self.world
        for replica in world.replicas.values():
            await self._start(replica)
        await world.wait(STARTS_WITHIN)
        watcher = virtual.outside(self._watch())
        steps = (
            *(self.cordon, self.cordon, self.cordon_site, self.cordon_site, self.restart, self.crash_site),
            *(self.cut, self.cut, self.part, self.pause, self.lose_api_server, self.recover, self.recover),
        )
        try:
            for _ in range(STEPS):
                step = self.random.choice(steps)
                self.log.append(f"{now():.2f} {step.__name__} {await step()}")
                await world.wait(self.random.choice((0, 0.05, 0.5, 3, 11)))
                if watcher.done():
                    watcher.result()
            await self.recover()
            await world.wait(STARTS_WITHIN + SETTLES_WITHIN)
            await self._check_settled()
            if watcher.done():
                watcher.result()
        finally:
            watcher.cancel()

    async def cordon(self):
        return self._cordon([self.random.choice(nodes_of(self.random.choice("abc")))])

    async def cordon_site(self):
        return self._cordon(nodes_of(self.random.choice("abc")))

    async def restart(self):
        replica, kill = self._any_replica(), self.random.random() < 0.6
        await replica.stop(kill=kill)
        if forgets := self.random.random() < 0.3:
            replica.forget_state()
        await self._start(replica)
        return replica.name, kill, forgets

    async def crash_site(self):
        site = self.world.sites[self.random.choice("abc")]
        for replica in site.replicas:
            await replica.stop(kill=True)
        return site.name

    async def cut(self):
        """One way only, and perhaps for one replica."""
        near = self._any_replica()
        cut = self.random.choice((near.name, near.of.name)), self.random.choice(sorted(set("abc") - {near.of.name}))
        self.world.cuts.add(cut)
        return cut

    async def part(self):
        self.world.part(site := self.random.choice("abc"))
        return site

    async def pause(self):
        if (replica := self._any_replica()).pipeline:
            replica.process.pause()
        return replica.name

    async def lose_api_server(self):
        (replica := self._any_replica()).lose_api_server()
        return replica.name

    async def recover(self):
        self.world.cuts.clear()
        for replica in self.world.replicas.values():
            if replica.process.is_paused:
                self.up_since[replica] = now()
                replica.process.resume()
            if not replica.pipeline:
                await self._start(replica)
            elif replica.is_blind:
                replica.lose_api_server(False)

    def _cordon(self, nodes):
        on = self.random.random() < 0.65
        self.cordoned = self.cordoned | {*nodes} if on else self.cordoned - {*nodes}
        self.world.sites[nodes[0][0]].cluster.cordon(*nodes, on=on)
        return nodes, on

    def _any_replica(self):
        return self.random.choice(list(self.world.replicas.values()))

    async def _start(self, replica):
        self.up_since[replica] = now()
        await replica.start()
        self._check(await replica.sync() is not None, f"{replica.name} refuses a sync")

    async def _watch(self):
        while True:
            for replica in self._running():
                for name in NAMES:
                    self._look_up(replica, name)
            for replica in self._running():
                for node in self.cordoned & {*nodes_of(replica.of.name)}:
                    await self._check_verdict(replica, node)
            await asyncio.sleep(LOOK_EVERY)

    def _running(self):
        return [replica for replica in self.world.replicas.values() if replica.is_up]

    def _look_up(self, replica, name):
        rcode, rows = replica.ask(name)
        for row in rows:
            found = rdata.decode("A", row.rdata)
            if self.cached_until[found] < now():
                self.served_since[found] = now()
            self.cached_until[found] = max(self.cached_until[found], now() + row.ttl)
        if name != ONLY and not rows:
            is_starting = now() < self.up_since[replica] + STARTS_WITHIN
            self._check(rcode == "SERVFAIL" and is_starting, f"{name} is empty at {replica.name}: {rcode}")

    async def _check_verdict(self, replica, node):
        until, since = self.cached_until[address(node)], self.served_since.get(address(node), -math.inf)
        is_news = len(replica.of.replicas) > 1 and now() < since + NEWS_TRAVELS
        if until > now() + 0.001 and not is_news:
            try:
                is_drained = replica.is_up and await replica.is_drained(node)
            except NotReady:
                return
            self._check(not is_drained or until <= now(), f"{node} is called drained by {replica.name}")

    async def _check_settled(self):
        world = self.world
        for name in NAMES:
            self._check(not isinstance(answers := world.answers(name), dict), f"the sites differ on {name}: {answers}")
        served = {each for name in NAMES for each in world.answers(name)}
        sound = {node for site in "abc" for node in nodes_of(site)} - self.cordoned
        self._check(len(sound) < 2 or served.isdisjoint(map(address, self.cordoned)), f"it serves cordoned: {served}")
        deadline = now() + DRAINS_WITHIN
        for node in sorted(self.cordoned) if len(sound) >= 2 else ():
            for replica in world.sites[node[0]].replicas:
                while not await replica.is_drained(node):
                    self._check(now() < deadline, f"{node} is never drained: {await replica.holds(node)}")
                    await world.wait(1)

    def _check(self, holds, fault):
        if not holds:
            raise Broken("\n".join([f"{now():.2f} {fault}", str(self.priorities), *self.log]))


def play(history):
    async def run():
        try:
            await history.run()
        finally:
            await history.world.stop()

    virtual.run(run())

"""Joins the parts of a running instance. `Pipeline.follow` is the loop that drives them all."""

import asyncio
from collections.abc import Mapping
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from dnssource.derive.rules import Rules
from dnssource.desired.passed_over import PassedOver
from dnssource.drain.drains import Drains
from dnssource.drain.holds import Holds
from dnssource.drain.limits import HoldLimits, TtlChoice
from dnssource.model.clock import Clock
from dnssource.model.feed import Feed
from dnssource.model.lease import MAX_WRITE, RecordStore
from dnssource.model.pacing import paced
from dnssource.model.sites import OFFER_LIFETIME
from dnssource.outputs.base import Output, Sync
from dnssource.outputs.embedded.output import Embedded, EmbeddedOutput
from dnssource.outputs.embedded.sync import EmbeddedSync
from dnssource.outputs.push.backends.base import Backend
from dnssource.outputs.push.budget import Budget
from dnssource.outputs.push.connection import Connection
from dnssource.outputs.push.output import PushOptions, PushOutput
from dnssource.outputs.push.repairs import Repairer
from dnssource.outputs.push.sync import PushSync
from dnssource.outputs.push.witness import Witness
from dnssource.outputs.verifier import Ask, Verifier
from dnssource.outputs.zone_servers import ZONE_SERVERS, Network, ZoneServers
from dnssource.probes.prober import Prober
from dnssource.report.journal import Journal
from dnssource.report.sharing import Sharing, Shifts
from dnssource.report.view import View
from dnssource.runtime.election import Election
from dnssource.runtime.engine import Engine
from dnssource.runtime.noticeboard import Noticeboard
from dnssource.runtime.process import run_together
from dnssource.served.history import History
from dnssource.served.lag import SECONDARIES
from dnssource.served.ttls import Ttls
from dnssource.served.writes import Stage
from dnssource.state.file import FACTS, Rows, StateFile
from dnssource.state.ledger import Ledger
from dnssource.state.memory import Memory, Saver

_EXPIRE_EVERY = 600  # seconds; only bounds memory and the state file


class Pushed(NamedTuple):
    backend: Backend
    options: PushOptions


class Replicas(NamedTuple):
    election: Election
    record: RecordStore


class Draining(NamedTuple):
    delay: float = 0  # the lag that is always waited
    servers: Mapping[str, Ask] = {}  # each --verify-server
    limits: HoldLimits | None = None  # None unless drains are held
    network: Network | None = None  # given if the zones' name servers are to be found and asked


class Pipeline:
    """Without `replicas`, this is the only one."""

    def __init__(
        self,
        rules: Rules,
        feed: Feed,
        state: StateFile,
        backend: Embedded | Pushed,
        replicas: Replicas | None,
        draining: Draining,
        prober: Prober,
        clock: Clock,
    ) -> None:
        found, pushed = state.found, backend if isinstance(backend, Pushed) else None
        # Another replica may have written since our last run.
        self._facts = facts = replace(state.facts, whole=False) if replicas else state.facts
        stored = None if pushed else found.records
        site = backend.site if isinstance(backend, Embedded) else None
        peers = [peer.name for peer in site.peers] if site else []
        engine = Engine(
            rules,
            feed,
            clock,
            peers,
            deleted=found.deleted_nodes,
            claims=found.claims,
            stored=stored,
            synced=facts.synced,
        )
        engine.remember(found.addresses)
        # Other sites may go on serving what we offered for this long.
        self._memory = memory = Memory(found, draining.delay + (OFFER_LIFETIME if site else 0), clock)
        saver = Saver(state, memory.unsaved, memory.rows(), self._small_tables, clock)
        asked: dict[str, Ask] = dict(site.siblings.asks if site else draining.servers)
        if draining.network:
            asked[ZONE_SERVERS] = ZoneServers(draining.network, self._zone_of, memory.targets.of_name, clock).ask
        verifier, passed_over, board = Verifier(asked, clock), PassedOver(), Noticeboard()

        servers = {server: due.set for server, due in verifier.due.items()}
        if isinstance(backend, Embedded) and backend.server.has_own_secondaries:
            servers[SECONDARIES] = lambda: None  # they are told by NOTIFY
        provider = pushed.options.provider if pushed else None
        history = History(
            engine.snapshot,
            memory.targets,
            memory.nodes,
            memory.writes,
            servers,
            Ttls(provider.served_ttl, provider.unset_ttl) if provider else Ttls(attrgetter("ttl"), 0),
            whole=facts.whole,
        )
        # A DNS server applies an update at once or never. A provider goes on after its caller has died.
        is_slow = bool(pushed and not pushed.backend.exact)
        write_lasts = MAX_WRITE if is_slow else pushed.options.timeout if pushed else 0
        ledger = replicas and Ledger(*replicas, engine, history, memory, write_lasts, notes_writes=is_slow)

        output: Output
        sync: Sync
        if isinstance(backend, Embedded):
            output = EmbeddedOutput(backend, engine, history, passed_over, board, facts)
            sync = EmbeddedSync(engine, passed_over, board, output, state)
        else:
            options = backend.options._replace(polls=bool(ledger) and not is_slow)
            budget = Budget(options.provider.limit, lambda: not ledger or ledger.leading, clock.now)
            connection = Connection(backend.backend, rules.naming.domains, options.timeout, budget, clock)
            writing = connection, Witness(connection, history, saver, ledger, clock), Repairer(memory.repairs)
            output = PushOutput(options, *writing, engine.snapshot, history, passed_over, board, clock)
            sync = PushSync(engine, passed_over, board, output)

        drains = Drains(engine, history, passed_over, output, verifier, ledger, serves_dns=not pushed)
        holds = Holds(memory, history, board, draining.limits)
        least, default = (provider.least_ttl, pushed.options.node_ttl) if pushed and provider else (1, 0)
        parts = engine, history, output, sync, drains, holds, prober, verifier, saver, board, ledger, site
        ttl_choice = TtlChoice(least, default or rules.addressing.default_ttl)
        self.view = View(clock.wall(), *parts, ttl_choice, sharing=Sharing(site) if site else None)
        self.journal = Journal(self.view)
        self._is_closed = False

    async def follow(self) -> None:
        """Every change goes from the inbox through here, and reaches its consumers in this order."""
        parts = self.view
        async for update in parts.engine.updates():
            parts.history.follow(update)
            await parts.output.follow(update)
            parts.prober.follow(update.probes)
            parts.holds.follow(update)
            shifts = await paced(parts.sharing.following(update), parts.engine.clock) if parts.sharing else Shifts()
            await self.journal.follow(update, shifts)
            self._memory.unsaved.due.set()

    async def run(self) -> None:
        """The loop, and all that goes on between its updates. The first failure ends it."""
        parts, ledger = self.view, self.view.ledger
        if ledger:
            await ledger.load()
        inputs = parts.engine.feed.run(parts.engine), parts.prober.run(parts.engine)
        outputs = parts.output.run(), parts.verifier.run(parts.history), parts.drains.run(), self.journal.run()
        sites = [parts.site.run(parts.engine, parts.history, parts.board)] if parts.site else []
        await run_together(*inputs, *sites, self.follow(), *outputs, parts.saver.run(), self._expire())

    async def close(self) -> None:
        """Once `run` is cancelled and DNS can no longer change by our doing, the history is whole."""
        await self.view.output.close()
        # A replica of an earlier release would take a Lease that was given up to mean that our writes have ended.
        if self.view.ledger and not self.view.history.writes.any_in(Stage.UNDER_WAY):
            await self.view.ledger.resign()
        self._is_closed = True
        await self.view.saver.save()

    def _zone_of(self, name: str) -> str:
        output = self.view.output
        return output.zone_of(name) if isinstance(output, PushOutput) else ""

    def _small_tables(self) -> Mapping[str, Rows]:
        desired, output, history = self.view.snapshot, self.view.output, self.view.history
        is_whole = self._is_closed and history.whole and not history.awaits_sync
        facts = replace(self._facts, synced=desired.sent.synced, whole=is_whole)
        if isinstance(output, EmbeddedOutput):
            facts = replace(facts, serial=output.reserved, stored_sync=output.stored_sync)
        tables: dict[str, Rows] = {"facts": {FACTS: facts}, "repairs": dict(self._memory.repairs)}
        if desired.ready:
            addresses, deleted = desired.derived.listed_addresses, desired.nodes.deleted
            tables |= {"claims": desired.sent.claims, "deleted_nodes": deleted, "addresses": addresses}
        return tables

    async def _expire(self) -> None:
        await self.view.engine.ready()
        while True:
            await asyncio.sleep(_EXPIRE_EVERY)
            self.view.history.expire(self.view.engine.clock.now())

"""Puts the parts together, and gives them their lifetime."""

import asyncio
import contextlib
import logging
import secrets
import signal
import socket
import sys
from collections.abc import Awaitable, Coroutine
from functools import partial

from dnssource import __version__
from dnssource.api.admission import admission_app
from dnssource.api.certificate import Certificate
from dnssource.api.listener import Listener, make_app
from dnssource.api.metrics import metrics_routes
from dnssource.api.routes import records_route, status_routes, webhook_routes
from dnssource.api.serving import serving_route
from dnssource.cluster.client.open_files import allow_open_files
from dnssource.derive.rules import Rules
from dnssource.desired.ownership import Registry
from dnssource.dns.client.discovery import look_up
from dnssource.dns.client.exchange import ask, resolve
from dnssource.dns.client.fetch import fetch
from dnssource.dns.server.nameserver import Nameserver
from dnssource.dns.server.zones import Zones
from dnssource.dns.wire.tsig import load_key
from dnssource.drain.gate import Gate
from dnssource.drain.limits import HoldLimits
from dnssource.drain.reach import ReachCheck
from dnssource.model.clock import SYSTEM_CLOCK
from dnssource.model.record import DEFAULT_TTL
from dnssource.outputs.embedded.output import Embedded
from dnssource.outputs.push.backends.rfc2136 import Rfc2136Backend
from dnssource.outputs.push.backends.webhook import WebhookBackend
from dnssource.outputs.push.output import PushOptions
from dnssource.outputs.zone_servers import Network
from dnssource.own_pods import OwnPodsCare
from dnssource.pipeline import Draining, Pipeline, Pushed, Replicas
from dnssource.probes.prober import Prober, rate_bound
from dnssource.reading import make_feed
from dnssource.report.view import View
from dnssource.runtime.election import Election
from dnssource.runtime.garbage import start_begins, start_ends
from dnssource.runtime.process import run_together
from dnssource.settings.meaning import is_lag_given, node_ttl_of, provider_of, rules_of, site_options_of, timing_of
from dnssource.settings.table import Holding, Settings
from dnssource.sites.site import Site
from dnssource.sites.wire import Link
from dnssource.state.file import StateFile

log = logging.getLogger(__name__)

_SWITCH_INTERVAL = 0.001  # seconds that the event loop waits for a busy thread after each system call; 5 ms by default


async def serve(settings: Settings) -> None:
    start_begins()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with contextlib.AsyncExitStack() as stack:
        state = stack.enter_context(contextlib.closing(StateFile(settings.backend.state_file)))
        pipeline, nameserver = _pipeline(settings, state, stack)
        view = pipeline.view
        # Begun apart and ended last, so that the Lease is renewed while the last pushes are flushed.
        electing = asyncio.create_task(view.ledger.run() if view.ledger else asyncio.Event().wait())
        stack.callback(electing.cancel)
        if nameserver:
            await nameserver.start()
            stack.push_async_callback(nameserver.close)
        # The listeners close first, so that no write arrives while the last pushes are flushed.
        stack.push_async_callback(pipeline.close)
        care = OwnPodsCare(settings, view)
        for listener in _listeners(settings, pipeline, nameserver, care):
            await stack.enter_async_context(listener)
        admission = await _start_admission(settings.holding, view, stack)
        parts = pipeline.run(), _when_ready(settings, view, nameserver), _watch(electing), care.run(), *admission
        await run_together(*parts, until=stop.wait())
        log.info("stopping")


def _pipeline(
    settings: Settings, state: StateFile, stack: contextlib.AsyncExitStack
) -> tuple[Pipeline, Nameserver | None]:
    options, timing = settings.backend, timing_of(settings)
    rules = rules_of(settings, DEFAULT_TTL if options.backend == "embedded" else 0)
    replicas = _replicas(settings, stack)
    backend = _backend(settings, rules, replicas and replicas.election)
    draining = draining_of(settings, Network(partial(look_up, options.resolver), ask))
    feed = make_feed(settings, rules, once=False)
    prober = Prober(timing, SYSTEM_CLOCK, rate_bound(timing, allow_open_files()))
    pipeline = Pipeline(rules, feed, state, backend, replicas, draining, prober, SYSTEM_CLOCK)
    return pipeline, backend.server if isinstance(backend, Embedded) else None


def draining_of(settings: Settings, network: Network) -> Draining:
    options, holding, provider = settings.backend, settings.holding, provider_of(settings)
    # A dry run changes no record, so waiting could not help.
    is_holding = holding.admission_listen and not settings.shared.dry_run
    limits = HoldLimits(holding.max_hold, holding.max_spot_hold) if is_holding else None
    if not is_lag_given(settings):
        is_asked = not provider.anycast or provider.ttl_is_the_zones
        return Draining(provider.lag if provider.anycast else 0, {}, limits, network if is_asked else None)
    # A replica cannot tell by their serials what the secondaries serve.
    verified = *options.verify_server, *(options.secondary if options.lease and not settings.shared.dry_run else ())
    return Draining(
        options.propagation_delay or 0, {str(each): partial(network.ask, each) for each in verified}, limits
    )


def _replicas(settings: Settings, stack: contextlib.AsyncExitStack) -> Replicas | None:
    """A dry run must not keep a replica that writes from the Lease."""
    if not (lease := settings.backend.lease) or settings.shared.dry_run:
        return None
    from dnssource.cluster.client.credentials import Credentials
    from dnssource.cluster.client.requests import ApiClient
    from dnssource.cluster.lease import LiveLease, LiveRecord

    # A client of its own, since it is still needed once the watches have stopped.
    client = ApiClient(Credentials(settings.cluster.kubeconfig, settings.cluster.context))
    stack.push_async_callback(client.close)
    # The suffix tells a restarted process from the last one, whose write may still land.
    identity, place = f"{socket.gethostname()}_{secrets.token_hex(4)}", (lease.namespace, lease.name)
    role = settings.backend.lease_role
    election = Election(LiveLease(client, *place, role), "/".join(place), identity, SYSTEM_CLOCK)
    return Replicas(election, LiveRecord(client, *place, role))


async def _watch(task: Awaitable[object]) -> None:
    """Fails if the task does, and leaves it running when cancelled."""
    await asyncio.shield(task)


async def _start_admission(
    holding: Holding, view: View, stack: contextlib.AsyncExitStack
) -> list[Coroutine[None, None, None]]:
    """Returns the work that goes with the listener."""
    lookup = view.engine.feed.lookup
    if not (holding.admission_listen and holding.tls_cert_file and holding.tls_key_file and lookup):
        return []
    certificate = Certificate(holding.tls_cert_file, holding.tls_key_file)
    gate = Gate(view.engine, view.drains, view.holds, lookup)
    check = ReachCheck(lookup, view.ledger.election.name if view.ledger else secrets.token_hex(8))
    app = admission_app(gate, check)
    listener = Listener(app, holding.admission_listen, "--admission-listen", certificate.context)
    await stack.enter_async_context(listener)
    checking = [check.run(view.reach, view.engine.ready)] if view.holds.limits else []
    return [certificate.run(), gate.run(), *checking]


async def _when_ready(settings: Settings, view: View, nameserver: Nameserver | None) -> None:
    desired = await view.engine.ready()
    start_ends()
    if nameserver and not settings.shared.domain_filter:
        log.warning(
            "no --domain-filter, so there are no zones: names are answered wherever they lie, which suits only a trial"
        )
    fields: dict[str, object] = {"version": __version__, "backend": settings.backend.backend}
    fields |= {"webhook": settings.listeners.webhook_listen} | ({"dns": nameserver.address} if nameserver else {})
    fields |= {"nodes": len(desired.nodes.objects), "names": len(desired.names.decisions)}
    log.info("ready", extra={"fields": fields})


def _backend(settings: Settings, rules: Rules, election: Election | None) -> Embedded | Pushed:
    options, shared = settings.backend, settings.shared
    key = load_key(options.tsig_key_file) if options.tsig_key_file else None
    if options.backend_url:
        return Pushed(WebhookBackend(options.backend_url), push_options_of(settings))
    if options.rfc2136_server:
        return Pushed(Rfc2136Backend(options.rfc2136_server, key, rules.naming.domains), push_options_of(settings))
    zones_of = partial(Zones, shared.domain_filter, options.nameserver, rules.addressing.default_ttl)
    sites = site_options_of(settings)
    site = Site(sites, zones_of, Link(resolve, partial(fetch, key)), SYSTEM_CLOCK) if sites and key else None
    zones = site.zones if site else zones_of()
    listeners = settings.listeners
    server = Nameserver(zones, listeners.dns_listen, key, options.secondary, election, listeners.replica_dns_listen)
    return Embedded(zones, server, options.startup_grace, shared.dry_run, site)


def push_options_of(settings: Settings) -> PushOptions:
    options, shared = settings.backend, settings.shared
    registry = Registry(
        shared.txt_owner_id,
        shared.txt_prefix or "",
        shared.txt_suffix or "",
        shared.txt_wildcard_replacement or "",
        shared.migrate_from_txt_owner or "",
        readable=shared.registry == "txt" and not shared.txt_encrypt_enabled,
    )
    backend = options.backend, provider_of(settings), node_ttl_of(settings)
    return PushOptions(*backend, registry, options.backend_timeout, options.push, shared.dry_run, shared.policy)


def _listeners(
    settings: Settings, pipeline: Pipeline, nameserver: Nameserver | None, care: OwnPodsCare
) -> list[Listener]:
    addresses, status = settings.listeners, status_routes(pipeline.view, pipeline.journal)
    checks = [*metrics_routes(pipeline.view, nameserver), serving_route(pipeline.view, care.is_stranded)]
    planned = (
        ("--webhook-listen", addresses.webhook_listen, [*webhook_routes(pipeline.view.sync), *status]),
        ("--metrics-listen", addresses.metrics_listen, checks),
        ("--status-listen", addresses.status_listen, [records_route(pipeline.view.sync), *status]),
    )
    return [Listener(make_app(routes), address, flag) for flag, address, routes in planned if address]

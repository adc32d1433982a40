"""An HTTP port that slow or idle clients cannot exhaust and whose errors are one line."""

import asyncio
import logging
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from dnssource.formats.wire import TooLarge, read_bounded, require_size
from dnssource.model.errors import Failure, os_cause
from dnssource.model.names import HostPort, fold
from dnssource.outputs.push.backends.base import BackendError
from dnssource.report.explain import Unknown
from dnssource.runtime.engine import NotReady

log = logging.getLogger(__name__)

# A client that does not speak HTTP has had its 400, and must not be able to fill the log.
_NOT_HTTP = HttpProcessingError, web.RequestPayloadError
log.addFilter(lambda entry: not (entry.exc_info and isinstance(entry.exc_info[1], _NOT_HTTP)))

MAX_CONNECTIONS = 256  # external-dns, probes and people need a handful
_BODY_TIMEOUT = 30  # seconds; external-dns gives up after 15
_HANDSHAKE_TIMEOUT = 5  # seconds; short, since MAX_CONNECTIONS does not count a connection until its handshake ends
_STOP_TIMEOUT = 5  # seconds for requests under way, well within a pod's grace period
BODY = web.RequestKey("body", bytes)  # of a POST
_BUSY = web.AppKey("busy", set[object])
# external-dns retries after a status from 500 to 510, and exits after any other error.
_STATUS = ((Unknown, 404), (NotReady, 503), (BackendError, 502), (Failure, 500))


def make_app(routes: Iterable[web.RouteDef]) -> web.Application:
    app = web.Application(middlewares=[_guard])
    app.add_routes(routes)
    app.on_response_prepare.append(_keep_text_as_text)
    return app


async def _keep_text_as_text(_: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Content-Security-Policy"] = "default-src 'self'; img-src data:; frame-ancestors 'none'"


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        if request.method == "POST" and not request.match_info.http_exception:
            request[BODY] = await _read_body(request)
        with busy(request):
            return await handler(request)
    except TooLarge as error:
        log.error("POST %s: the body is %s", request.path, error)
        return web.Response(status=507, text=f"the body is {error}\n")  # a 413 would end external-dns
    except Failure as error:
        status = next(status for kind, status in _STATUS if isinstance(error, kind))
        if status == 500:
            log.error("%s", error)
        return web.Response(status=status, text=f"{error}\n")


@contextmanager
def busy(request: web.Request) -> Iterator[None]:
    """Keeps the request's connection from being closed to make room for a new one."""
    request.app[_BUSY].add(request.protocol)
    try:
        yield
    finally:
        request.app[_BUSY].discard(request.protocol)


async def _read_body(request: web.Request) -> bytes:
    """`request.read` would unpack several times its limit of a compressed body before it looks at the size."""
    if "Origin" in request.headers:  # any web page could otherwise write through somebody's port-forward
        raise web.HTTPForbidden(text="a browser may not write\n")
    require_size(request.content_length or 0)
    try:
        async with asyncio.timeout(_BODY_TIMEOUT):
            return await read_bounded(request.content.iter_any())
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        raise web.HTTPBadRequest(text="the body did not arrive whole\n") from None


class Listener:
    """Serves an application on one port for the length of an `async with`."""

    def __init__(self, app: web.Application, address: HostPort, flag: str, tls: ssl.SSLContext | None = None) -> None:
        app[_BUSY] = set()
        self._address = address
        self._flag = flag
        app.middlewares.insert(0, self._check_host)
        self._tls = tls
        self._runner = web.AppRunner(app, access_log=None, logger=log, shutdown_timeout=_STOP_TIMEOUT)

    async def __aenter__(self) -> None:
        await self._runner.setup()
        host, port = self._address.host, self._address.port
        handshake = _HANDSHAKE_TIMEOUT if self._tls else None
        try:
            self._server = await asyncio.get_running_loop().create_server(
                self._accept, host, port, ssl=self._tls, ssl_handshake_timeout=handshake
            )
        except OSError as error:
            await self._runner.cleanup()
            raise Failure(f"{self._flag}: cannot listen on {self._address}: {os_cause(error)}") from None

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        await self._runner.cleanup()

    @web.middleware
    async def _check_host(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Under TLS, a browser would not take our certificate for the page's name.
        if not request.secure and is_foreign(request.headers.get("Host", ""), self._address):
            raise web.HTTPForbidden(text=f"{self._flag} is on loopback, so Host must be localhost or an address\n")
        return await handler(request)

    def _accept(self) -> asyncio.Protocol:
        """The oldest idle connection makes room: refusing the newest would let idlers lock the probes out."""
        server = self._runner.server
        assert server
        connections = [connection for connection in server.connections if connection.transport]
        idle = [connection for connection in connections if connection not in self._runner.app[_BUSY]]
        for connection in idle[: max(len(connections) + 1 - MAX_CONNECTIONS, 0)]:
            connection.force_close()
        return server()


def is_foreign(host_header: str, listener: HostPort) -> bool:
    """The guard against DNS rebinding: a web page can point its own name at 127.0.0.1, and then read our replies.

    Only a loopback listener can tell a foreign Host, since any other may have names of any kind.
    """
    bound = _address(listener.host)
    if not (bound and bound.is_loopback):
        return False
    try:
        return not _address(urlsplit(f"//{host_header}").hostname or "localhost")
    except ValueError:
        return True


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address("127.0.0.1" if fold(host) == "localhost" else host)
    except ValueError:
        return None

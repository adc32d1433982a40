"""Single requests to the API server. Whatever goes wrong becomes an ApiError."""

import os
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import NamedTuple

import aiohttp
import msgspec

from dnssource import __version__
from dnssource.cluster.client.credentials import Access, Credentials
from dnssource.model.errors import Failure

DENIED = "denied the request"  # how the API server introduces an admission webhook's words
_NOT_RIGHTS = "being terminated", DENIED, "violates PodSecurity", " quota: "  # in a 403 that no Role would mend
_CONNECT_SECONDS = 10  # with the TLS handshake
_SILENCE_SECONDS = 30  # a busy server queues a request for at most 15 s
_GOODBYE_SECONDS = 1  # for a WebSocket's other end, whose node may be dead
_MAX_RETRY_AFTER = 60  # a server asks for at most 32 s
_MAX_LINE = 16 * 2**20  # etcd takes objects of 1.5 MiB, which JSON can make several times larger
_MAX_STATUS = 2**16  # a Status is a few hundred bytes; a proxy's error page is of no interest
_MAX_MESSAGE = 200  # of the server's words in our one line
_USER_AGENT = f"dnssource/{__version__}"
_METHODS = {"get": "GET", "list": "GET", "watch": "GET", "create": "POST", "patch": "PATCH"}
_METHODS |= {"apply": "PATCH", "delete": "DELETE"}
_MEDIA_TYPES = {"patch": "application/merge-patch+json", "apply": "application/apply-patch+yaml"}
_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"


class ApiError(Failure):
    """A request to the API server failed, or its reply cannot be used."""

    def __init__(self, cause: str, detail: str = "", status: int = 0, retry_after: float = 0) -> None:
        super().__init__(cause + detail)
        self.cause = cause  # the same for all requests that fail for one reason
        self.status = status  # 0 where the server gave none
        self.retry_after = min(retry_after, _MAX_RETRY_AFTER)


class ApiPath(NamedTuple):
    """The collection or the object that a request is for."""

    group: str
    resource: str
    namespace: str = ""
    name: str = ""
    version: str = "v1"
    metadata_only: bool = False
    subresource: str = ""

    @property
    def path(self) -> list[str]:
        root = ["apis", self.group] if self.group else ["api"]
        scope = ["namespaces", self.namespace] if self.namespace else []
        return [part for part in (*root, self.version, *scope, self.resource, self.name, self.subresource) if part]


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: int = 0


class _Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    details: _Details | None = None


def refusal(verb: str, target: ApiPath, body: bytes | msgspec.Raw, status: int = 0, retry_after: str = "") -> ApiError:
    """From an HTTP reply, or from a watch's ERROR event, whose status is in its body."""
    told = _Status()
    with suppress(ValueError):
        told = msgspec.json.decode(body, type=_Status)
    status = status or told.code
    if status == 401:
        return ApiError("the API server does not accept our credentials", status=status)
    if status == 403 and "cannot impersonate" in told.message:
        return ApiError("no permission to impersonate the kubeconfig's `as`", status=status)
    if status == 403 and not any(words in told.message for words in _NOT_RIGHTS):
        where = f" in namespace {target.namespace}" if target.namespace else " at the cluster scope"
        resource = ".".join(filter(None, (target.resource, target.group)))
        resource += f"/{target.subresource}" if target.subresource else ""
        return ApiError(f"no permission to {verb} {resource}", where, status)
    wait = float(retry_after) if retry_after.isdecimal() else (told.details or _Details()).retry_after_seconds
    words = f": {told.message[:_MAX_MESSAGE]!r}" if told.message else ""
    return ApiError(f"the API server answers {status}", f" to {verb} {target.resource}{words}", status, wait)


class ApiClient:
    """Sends requests to the API server over one pool of connections."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # every watch holds a connection
            cookie_jar=aiohttp.DummyCookieJar(),
            # Compression would cost both ends more time than it saves inside a cluster.
            headers={"Accept": "application/json", "Accept-Encoding": "identity", "User-Agent": _USER_AGENT},
        )

    async def close(self) -> None:
        await self._session.close()

    async def call(self, verb: str, target: ApiPath, query: Mapping[str, str], body: object = None) -> bytes:
        limits = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=_SILENCE_SECONDS)
        async with self._request(verb, target, query, body, limits) as response:
            return await response.read()

    async def find(self, target: ApiPath) -> bytes | None:
        """Gets one object, or None if it does not exist."""
        try:
            return await self.call("get", target, {})
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def lines(self, target: ApiPath, query: Mapping[str, str], seconds: float) -> AsyncGenerator[list[bytes]]:
        """A watch's lines as they arrive, for at most so long. The first batch is empty: the watch is accepted."""
        limits = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, total=seconds)
        async with self._request("watch", target, query, None, limits) as response:
            yield []
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                if len(rest) > _MAX_LINE:
                    raise ApiError(f"the API server sent an event over the limit of {_MAX_LINE // 2**20} MiB")
                yield lines
                del chunk, lines  # or each of a thousand idle watches keeps its last events
            if rest.strip():
                raise ApiError("the API server's reply was cut off")

    @asynccontextmanager
    async def websocket(
        self, target: ApiPath, query: Mapping[str, str], protocol: str
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        async def tell_refusal(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            """aiohttp's own error would lack the server's words."""
            if (response := await send(request)).status >= 300:
                async with response:
                    raise refusal("get", target, await response.content.read(_MAX_STATUS), response.status)
            return response

        access = await self._credentials.current()
        async with AsyncExitStack() as stack:
            session = await stack.enter_async_context(aiohttp.ClientSession(middlewares=[tell_refusal]))
            with _reaching(access):
                opening = session.ws_connect(
                    access.server.joinpath(*target.path).with_query(query),
                    protocols=[protocol],
                    headers=[("User-Agent", _USER_AGENT), *_identity(access)],
                    ssl=access.tls,
                    server_hostname=access.tls_name,
                    proxy=access.proxy,
                    timeout=aiohttp.ClientWSTimeout(ws_close=_GOODBYE_SECONDS),
                )
                socket = await stack.enter_async_context(opening)
            yield socket

    @asynccontextmanager
    async def _request(
        self, verb: str, target: ApiPath, query: Mapping[str, str], body: object, limits: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        async def send(access: Access) -> aiohttp.ClientResponse:
            headers = _identity(access)
            if target.metadata_only:
                headers.append(("Accept", _METADATA_ONLY.format("List" if verb == "list" else "")))
            if body:
                headers.append(("Content-Type", _MEDIA_TYPES.get(verb, "application/json")))
            return await self._session.request(
                _METHODS[verb],
                access.server.joinpath(*target.path),
                params=query,
                data=msgspec.json.encode(body) if body else None,
                headers=headers,
                ssl=access.tls,
                server_hostname=access.tls_name,
                proxy=access.proxy,
                timeout=limits,
                allow_redirects=False,
            )

        access = await self._credentials.current()
        with _reaching(access):
            response = await send(access)
            if response.status == 401:
                response.release()
                if (renewed := await self._credentials.renewed(access)) == access:
                    raise refusal(verb, target, b"", 401)
                response = await send(renewed)
            async with response:
                if response.status >= 300:
                    told = await response.content.read(_MAX_STATUS)
                    raise refusal(verb, target, told, response.status, response.headers.get("Retry-After", ""))
                yield response


def _identity(access: Access) -> list[tuple[str, str]]:
    return [*access.impersonation, *([("Authorization", access.authorization)] if access.authorization else [])]


@contextmanager
def _reaching(access: Access) -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, OSError) as error:
        raise ApiError(f"cannot reach the API server at {access.server}", f": {_describe(error)}") from None


def _describe(error: Exception) -> str:
    """The cause, without aiohttp's message, which can hold a proxy's password."""
    match error:
        case TimeoutError():
            return "it went silent"
        case aiohttp.ClientConnectorCertificateError(certificate_error=ssl.SSLCertVerificationError() as cause):
            return f"its certificate is not trusted ({cause.verify_message})"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed"
        case aiohttp.ClientConnectorDNSError():
            return f"the name {error.host} does not resolve"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answers {error.status}"
        case aiohttp.InvalidURL():
            return "its URL, or the proxy's, is not valid"
        case aiohttp.WSServerHandshakeError():
            return "it, or a proxy before it, does not take WebSockets"
        case aiohttp.ClientResponseError():
            return "its reply is not HTTP"
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
    return "the connection was lost"

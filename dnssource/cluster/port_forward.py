"""HTTP requests to a port on a pod's loopback, through the API server's port-forward. Nothing listens on our side.

The connection is a WebSocket, which the API server and the kubelet pass on to the container runtime. Each message
starts with its channel: 0 carries the port's bytes, and 1 the runtime's error. The runtime opens both with the port's
number, in two bytes.
"""

import io
from contextlib import AsyncExitStack
from http.client import HTTPException, parse_headers

import aiohttp

from dnssource.cluster.client.requests import ApiClient, ApiError, ApiPath

_PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERROR = 0, 1
_MAX_HEAD = 2**16
_MAX_MESSAGE = 300  # of the runtime's words in our one line


class PortForward:
    """One connection, for one request after another. After a failure or a cancellation, it can only be closed."""

    def __init__(self, client: ApiClient, namespace: str, pod: str, port: int) -> None:
        self._client, self._port = client, port
        self._target = ApiPath("", "pods", namespace, pod, subresource="portforward")
        self._stack = AsyncExitStack()
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._opened: set[int] = set()  # the channels whose first message has come
        self._received = bytearray()

    async def close(self) -> None:
        await self._stack.aclose()

    async def get(self, path: str) -> tuple[int, bytes]:
        """The reply's status and body. `path` is already escaped. The reply must state its length, as ours do."""
        if not self._socket:
            opening = self._client.websocket(self._target, {"ports": str(self._port)}, _PROTOCOL)
            self._socket = await self._stack.enter_async_context(opening)
        try:
            await self._socket.send_bytes(bytes([_DATA]) + f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            return await self._reply(self._socket)
        except (ValueError, IndexError, HTTPException):
            raise ApiError(f"what listens on its port {self._port} is not dnssource") from None
        except (aiohttp.ClientError, OSError):
            raise ApiError("the port-forward was cut off") from None

    async def _reply(self, socket: aiohttp.ClientWebSocketResponse) -> tuple[int, bytes]:
        while (end := self._received.find(b"\r\n\r\n", 0, _MAX_HEAD)) < 0 and len(self._received) < _MAX_HEAD:
            await self._receive(socket)
        head = io.BytesIO(self._take(end + 4))
        status, headers = int(head.readline().split()[1]), parse_headers(head)
        length = int(headers.get("Content-Length", ""))
        while len(self._received) < length:
            await self._receive(socket)
        return status, self._take(length)

    def _take(self, length: int) -> bytes:
        taken = bytes(self._received[:length])
        del self._received[:length]
        return taken

    async def _receive(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        message = await socket.receive()
        if message.type is not aiohttp.WSMsgType.BINARY:
            raise ConnectionResetError
        channel, content = message.data[0], message.data[1:]
        if channel not in self._opened:
            self._opened.add(channel)
        elif channel == _ERROR:
            # The runtime starts with the sandbox's long names, and ends with the cause.
            cause = content.decode(errors="replace")[-_MAX_MESSAGE:]
            raise ApiError(f"its port {self._port} cannot be reached: {cause}")
        else:
            self._received += content

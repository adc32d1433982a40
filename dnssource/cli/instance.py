"""Asks a running instance one question."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeVar

import aiohttp
import msgspec
from yarl import URL

from dnssource.model.errors import Failure

ANSWER_SECONDS = 15  # `plan` waits for the backend, and all else is from memory
_MAX_MESSAGE = 500  # characters, in case something else answers there

_T = TypeVar("_T")


class Unreachable(Failure):
    """The instance gave no usable answer. It may be restarting or moving, so asking again can help."""


class NotFound(Failure):
    """The instance does not know the node or name that was asked about."""


class NothingListens(Unreachable):
    """The connection was refused."""


class Foreign(Failure):
    """What answers is not dnssource."""


class _Lease(msgspec.Struct):
    held: bool


class Standing(msgspec.Struct):
    """The little of /status that tells whether an instance of any release is there, and fit to answer."""

    ready: bool
    lease: _Lease | None = None


class Instance(ABC):
    """A client for a running dnssource's status routes. Subclasses know the way to it."""

    @property
    @abstractmethod
    def shown(self) -> str:
        """Where it is, for people."""

    @abstractmethod
    async def fetch(self, target: URL) -> tuple[int, bytes]:
        """The status and the body of the reply to a GET of this path and query."""

    async def connect(self) -> None:  # noqa: B027
        """Does now whatever would make the first question slow."""

    async def aclose(self) -> None:  # noqa: B027
        """Ends any connection that is kept."""

    async def get(self, kind: type[_T], *path: str, **query: str | Sequence[str]) -> _T:
        status, body = await self.fetch(URL("/").joinpath(*path).with_query(query))
        message = body[:_MAX_MESSAGE].decode(errors="replace").strip()
        if status >= 500:
            raise Unreachable(f"dnssource at {self.shown} cannot answer: {message}")
        if status == 404 and kind is not Standing and not message.startswith("404"):  # else the route is unknown
            raise NotFound(message)
        try:
            return msgspec.json.decode(body, type=kind)
        except msgspec.DecodeError:
            raise Foreign(f"{self.shown} is not dnssource's webhook or status listener (HTTP {status})") from None


class AtUrl(Instance):
    def __init__(self, url: str) -> None:
        self._url = URL(url)

    @property
    def shown(self) -> str:
        return str(self._url.with_user(None))

    async def fetch(self, target: URL) -> tuple[int, bytes]:
        url = self._url.joinpath(target.raw_path.lstrip("/"), encoded=True).with_query(target.query)
        try:
            async with aiohttp.request("GET", url, timeout=aiohttp.ClientTimeout(ANSWER_SECONDS)) as reply:
                return reply.status, await reply.read()
        except aiohttp.ClientConnectorError:
            raise NothingListens(f"cannot reach dnssource at {self.shown}: nothing listens there") from None
        except (aiohttp.ClientError, TimeoutError):
            raise Unreachable(f"cannot reach dnssource at {self.shown}: no answer") from None

"""Watches that dnssource can work without, and that therefore fail quietly."""

import math
from collections.abc import Callable

import msgspec

from dnssource.cluster.client.requests import ApiClient, ApiError, ApiPath
from dnssource.cluster.decode_annotated import annotated_kind
from dnssource.cluster.store import Delta, T
from dnssource.cluster.watches.watch import Outages, Watch, parse
from dnssource.model.annotated import ANNOTATED_KINDS, Annotated, AnnotationQuery, QueryState

_DENIED = (403, 404)  # not permitted, or not installed
_DENIED_PAUSE = 30  # seconds; a denial may be permanent, and each try is a line in the cluster's audit log
# Seconds for which a first list that fails is awaited. Going on without it can publish the wrong nodes or addresses,
# but waiting for ever would let one broken kind hold up every name.
_PATIENCE = 60
_BUILT_IN = ("", "networking.k8s.io")  # groups that every cluster serves as v1


class OptionalWatch(Watch[T]):
    """Reports a failure in its `listing` and not as an outage, and retries slowly while it is denied."""

    _denied = False
    _awaited_until = -math.inf

    @property
    def listing(self) -> QueryState:
        return QueryState(self.listed and not self._denied, self.error)

    async def follow(self, client: ApiClient, outages: Outages) -> None:
        self._awaited_until = self._clock.now() + _PATIENCE
        await super().follow(client, outages)

    async def list_once(self, client: ApiClient) -> None:
        try:
            await self.list(client)
        except ApiError as error:
            self._fail(error, Outages())

    def _failed(self, error: ApiError, outages: Outages) -> None:
        """An error that goes into `listing` is not logged here, since it becomes a Problem."""
        if error.status in _DENIED:
            error.retry_after = _DENIED_PAUSE
        elif not (self.listed or self.error) and self._clock.now() < self._awaited_until:
            outages.failed(self, error)
            return
        # Until the watch works again, a denial stays the cause.
        if not self._denied and (error.status in _DENIED or not self.error):
            self._denied, self.error = error.status in _DENIED, str(error)
            self._notify(Delta([], []))

    def _recovered(self, outages: Outages) -> None:
        outages.recovered(self)
        self._denied = False
        self._set_error("")


class _Version(msgspec.Struct):
    version: str


class _Group(msgspec.Struct):
    versions: list[_Version]  # the preferred one first


class AnnotationWatch(OptionalWatch[Annotated]):
    """Finds the API version in which a kind is served, and watches only its metadata where that is enough."""

    def __init__(self, query: AnnotationQuery, notify: Callable[[Delta[Annotated]], None]) -> None:
        super().__init__(annotated_kind(query.kind, query.prefixes), query.namespace, notify)
        known = ANNOTATED_KINDS[query.kind]
        self._groups = tuple(filter(None, (known.group, known.older_group)))
        self._target = self._target._replace(metadata_only=not known.has_spec)
        self.title = f"{query.kind}-annotations"

    @property
    def api_version(self) -> str:
        return f"{self._target.group}/{self._target.version}".lstrip("/")

    async def list(self, client: ApiClient) -> None:
        if self.kind.group in _BUILT_IN:
            return await super().list(client)
        # Each release of a custom API serves each kind in other versions.
        for group in self._groups:
            for version in await _versions(client, group):
                self._target = self._target._replace(group=group, version=version)
                try:
                    return await super().list(client)
                except ApiError as error:
                    if error.status != 404:
                        raise
        raise ApiError(f"the API server has no {self.kind.resource}.{self.kind.group}", status=404)


async def _versions(client: ApiClient, group: str) -> tuple[str, ...]:
    reply = await client.find(ApiPath(group, "", version=""))
    return () if reply is None else tuple(each.version for each in parse(reply, _Group).versions)

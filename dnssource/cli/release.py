"""Asks the dnssource that runs in a cluster, with a kubeconfig and the rights of a port-forward."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from yarl import URL

from dnssource.cli.instance import ANSWER_SECONDS, Instance, Standing, Unreachable
from dnssource.cluster.client.credentials import Credentials
from dnssource.cluster.client.requests import ApiClient, ApiError
from dnssource.cluster.port_forward import PortForward
from dnssource.cluster.releases import NoRelease, ReleaseName, Replica, find_release
from dnssource.model.errors import Failure, UsageError
from dnssource.model.names import HostPort
from dnssource.settings.table import DEFAULT_WEBHOOK, Cluster

log = logging.getLogger(__name__)

_DEFAULT_PORT = HostPort.parse(DEFAULT_WEBHOOK).port
_HOLDER_SECONDS = 2  # that a standby's answer waits for the holder's, whose node may be dead


class NotThere(Failure):
    """No release was found, or the cluster could not be searched."""


class BadKubeconfig(NotThere, UsageError):
    """The cluster could not even be asked."""


class Release(Instance):
    """Keeps to the first release that it finds, and to one of its pods for as long as that answers."""

    def __init__(self, cluster: Cluster, wanted: str) -> None:
        """`wanted` is NAMESPACE/NAME, NAME, or empty for the only one."""
        self._credentials = Credentials(cluster.kubeconfig, cluster.context)
        self._client = ApiClient(self._credentials)
        self._name = ReleaseName(*wanted.rpartition("/")[::2])
        self._has_found = False
        self._pod = ""
        self._forward: PortForward | None = None

    @property
    def has_kubeconfig(self) -> bool:
        return self._credentials.has_kubeconfig

    @property
    def shown(self) -> str:
        return f"the pod {self._name.namespace}/{self._pod}" if self._pod else f"the release {self._name}".rstrip()

    async def connect(self) -> None:
        await self._connected()

    async def fetch(self, target: URL) -> tuple[int, bytes]:
        forward, self._forward = await self._connected(), None
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                status, body = await forward.get(str(target))
            self._forward = forward if status < 500 else None  # else another replica may do better next time
            return status, body
        except (ApiError, TimeoutError) as error:
            raise Unreachable(f"cannot reach dnssource at {self.shown}: {str(error) or 'no answer'}") from None
        finally:
            if not self._forward:
                await forward.close()

    async def aclose(self) -> None:
        if self._forward:
            await self._forward.close()
        await self._client.close()

    async def find(self) -> list[Replica]:
        """Its pods as they are now."""
        try:
            await self._credentials.current()
        except UsageError as error:
            raise BadKubeconfig(str(error)) from None
        try:
            self._name, replicas = await find_release(self._client, self._name, self._credentials.namespace)
        except (ApiError, NoRelease) as error:
            # Once it has been seen, its pod or the API server may only be moving.
            failure = Unreachable if self._has_found else NotThere
            raise failure(f"the release cannot be found: {error}") from None
        self._has_found = True
        return replicas

    async def _connected(self) -> PortForward:
        if self._forward:
            return self._forward
        replicas = await self.find()
        forwards = {
            each.name: PortForward(self._client, self._name.namespace, each.name, each.port or _DEFAULT_PORT)
            for each in replicas
            if not each.stopped
        }
        try:
            last, self._pod = self._pod, await self._choose(forwards, replicas)
            if self._pod != last:
                log.info("asking %s through %s", self.shown, (await self._credentials.current()).server)
            self._forward = forwards.pop(self._pod)
            return self._forward
        finally:
            await asyncio.gather(*(forward.close() for forward in forwards.values()))

    async def _choose(self, forwards: dict[str, PortForward], replicas: Sequence[Replica]) -> str:
        """The Lease's holder, since only it knows of pending writes. Else a ready replica, else any that answers."""
        ranks: dict[str, tuple[bool, bool]] = {}
        errors: dict[str, ApiError] = {}

        async def ask(pod: str) -> None:
            try:
                _, body = await forwards[pod].get("/status")
                standing = msgspec.json.decode(body, type=Standing)
            except ApiError as error:
                errors[pod] = error
            except msgspec.DecodeError:
                errors[pod] = ApiError("what listens on its port is not dnssource")
            else:
                ranks[pod] = standing.ready, not standing.lease or standing.lease.held
                wait = 0 if all(ranks[pod]) else _HOLDER_SECONDS
                if not limit.expired():
                    limit.reschedule(min(limit.when() or 0, asyncio.get_running_loop().time() + wait))

        with suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS) as limit, asyncio.TaskGroup() as asking:
                for pod in forwards:
                    asking.create_task(ask(pod))
        if ranks:
            return max(ranks, key=ranks.__getitem__)
        if refused := next((error for error in errors.values() if error.status == 403), None):
            raise Failure(f"cannot ask the release {self._name}: {refused}; it takes the verbs get and create")
        causes = (f"{each.name}: {each.stopped or errors.get(each.name, 'no answer')}" for each in replicas)
        raise Unreachable(f"no pod of the release {self._name} can answer: {'; '.join(causes)}")

"""Decides whom a command asks: the instance at --url, the one on this machine, or the release in the cluster.

The Kubernetes client is slow to import, so it is imported only where a cluster is needed.
"""

import asyncio

from yarl import URL

from dnssource.cli.instance import AtUrl, Foreign, Instance, NothingListens, Standing, Unreachable
from dnssource.model.errors import Failure
from dnssource.settings.table import DEFAULT_WEBHOOK, Cluster, Settings

_LOCAL_SECONDS = 2  # after which whatever listens on this machine is taken for a busy instance


def instance_of(settings: Settings, *, names_a_cluster: bool) -> Instance:
    """`names_a_cluster` says that the user has chosen one, so an instance on this machine is not meant."""
    if settings.asking.url:
        return AtUrl(settings.asking.url)
    if names_a_cluster or settings.asking.release:
        from dnssource.cli.release import Release

        return Release(settings.cluster, settings.asking.release or "")
    return Nearest(local_instance(), settings.cluster)


def local_instance() -> AtUrl:
    return AtUrl(f"http://{DEFAULT_WEBHOOK}")


class Nearest(Instance):
    """The instance on this machine, as in a pod or behind a port-forward, and else the release in the usual cluster.

    It keeps to the first that it finds, so that a restart cannot make it take another's word.
    """

    def __init__(self, local: AtUrl, cluster: Cluster) -> None:
        self._local, self._cluster = local, cluster
        self._found: Instance | None = None

    @property
    def shown(self) -> str:
        return (self._found or self._local).shown

    async def connect(self) -> None:
        await (await self._instance()).connect()

    async def fetch(self, target: URL) -> tuple[int, bytes]:
        return await (await self._instance()).fetch(target)

    async def aclose(self) -> None:
        if self._found:
            await self._found.aclose()

    async def _instance(self) -> Instance:
        self._found = self._found or await self._find()
        return self._found

    async def _find(self) -> Instance:
        try:
            async with asyncio.timeout(_LOCAL_SECONDS):
                await self._local.get(Standing, "status")
        except (NothingListens, Foreign) as absent:
            return await self._find_release(absent)
        except (Unreachable, TimeoutError):
            pass
        return self._local

    async def _find_release(self, absent: Failure) -> Instance:
        """Its failure is of the same kind as `absent`, since an instance on this machine may yet start."""
        from dnssource.cli.release import NotThere, Release

        release = Release(self._cluster, "")
        try:
            if not release.has_kubeconfig:
                raise NotThere("there is no kubeconfig to find it in a cluster; give --url or --kubeconfig")
            await release.find()
        except BaseException as error:
            await release.aclose()
            if isinstance(error, NotThere):
                raise type(absent)(f"{absent}, and {error}") from None
            raise
        return release

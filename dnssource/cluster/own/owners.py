"""Owner references, by which Kubernetes deletes what we make once the release has gone."""

import msgspec

from dnssource.cluster.client.requests import ApiClient, ApiPath
from dnssource.cluster.schema import Metadata
from dnssource.cluster.watches.watch import parse


class Owner(msgspec.Struct, rename="camel", omit_defaults=True):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False


class Owning(msgspec.Struct, rename="camel"):
    """Any object, as far as a reference to it needs."""

    api_version: str
    kind: str
    metadata: Metadata

    def reference(self, *, controller: bool = False) -> Owner:
        return Owner(self.api_version, self.kind, self.metadata.name or "", self.metadata.uid or "", controller)


async def owner_at(client: ApiClient, target: ApiPath) -> Owner:
    return parse(await client.call("get", target, {}), Owning).reference()

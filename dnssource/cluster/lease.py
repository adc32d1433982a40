"""The Lease, and the ConfigMap of its name that has its holder's record. Each needs `get`, `create` and `patch`."""

from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from dnssource.cluster.client.requests import ApiClient, ApiError, ApiPath
from dnssource.cluster.own.owners import owner_at
from dnssource.cluster.schema import Identity, Metadata
from dnssource.cluster.watches.watch import parse
from dnssource.model.lease import Lease, Note, Stored

_NOTE = "dnssource/note"
_DATA = "record.json.gz"

_T = TypeVar("_T", bound=msgspec.Struct)


class _Spec(msgspec.Struct, rename="camel"):
    holder_identity: str = ""
    renew_time: str | None = None
    lease_duration_seconds: int = 0
    lease_transitions: int = 0


class _Lease(msgspec.Struct):
    metadata: Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)


class _Annotation(msgspec.Struct):
    transitions: int  # a holder that knows no notes leaves the last one in place, and raises the Lease's count
    note: Note | None


class _ConfigMap(msgspec.Struct, rename="camel"):
    metadata: Identity
    binary_data: dict[str, bytes] = {}


class _Object(Generic[_T]):
    """One object in the cluster, which is read as `shape`. Kubernetes deletes it with the `role`, if one is named."""

    def __init__(self, client: ApiClient, target: ApiPath, shape: type[_T], role: str | None) -> None:
        self._client, self._target, self._shape, self._role = client, target, shape, role
        self._is_owned = False

    async def get(self) -> _T | None:
        found = await self._client.find(self._target)
        return None if found is None else parse(found, self._shape)

    async def put(self, old: Lease | Stored | None, annotations: dict[str, str], **body: object) -> _T | None:
        """A patch leaves other people's labels and annotations alone, and the version makes it conditional."""
        target, version = self._target, old.version if old else None
        metadata: dict[str, object] = {"annotations": annotations}
        metadata |= {"resourceVersion": version} if version else {"name": target.name}
        # The Role is read anew for each creation, since the object may have gone because the Role was replaced.
        if self._role and not (version and self._is_owned):
            role = ApiPath("rbac.authorization.k8s.io", "roles", target.namespace, self._role)
            metadata["ownerReferences"] = [await owner_at(self._client, role)]
        verb, where = ("patch", target) if version else ("create", target._replace(name=""))
        try:
            stored = await self._client.call(verb, where, {}, {"metadata": metadata, **body})
        except ApiError as error:
            if error.status == 409 or (version and error.status == 404):
                return None
            raise
        self._is_owned = True
        return parse(stored, self._shape)


class LiveLease:
    def __init__(self, client: ApiClient, namespace: str, name: str, role: str | None = None) -> None:
        self._object = _Object(client, ApiPath("coordination.k8s.io", "leases", namespace, name), _Lease, role)

    async def read(self) -> Lease | None:
        return _lease(await self._object.get())

    async def replace(self, old: Lease | None, new: Lease) -> Lease | None:
        annotations = {_NOTE: msgspec.json.encode(_Annotation(new.transitions, new.note)).decode()}
        spec = _Spec(new.holder, new.renewed, new.seconds, new.transitions)
        return _lease(await self._object.put(old, annotations, spec=spec))


class LiveRecord:
    def __init__(self, client: ApiClient, namespace: str, name: str, role: str | None = None) -> None:
        self._object = _Object(client, ApiPath("", "configmaps", namespace, name), _ConfigMap, role)

    async def read(self) -> Stored | None:
        return _stored(await self._object.get())

    async def replace(self, old: Stored | None, data: bytes) -> Stored | None:
        return _stored(await self._object.put(old, {}, binaryData={_DATA: data}))


def _lease(found: _Lease | None) -> Lease | None:
    if not found:
        return None
    spec, note = found.spec, None
    with suppress(msgspec.DecodeError):
        left = msgspec.json.decode((found.metadata.annotations or {}).get(_NOTE) or "", type=_Annotation)
        note = left.note if left.transitions == spec.lease_transitions else None
    renewed, version = spec.renew_time or "", found.metadata.resource_version or ""
    return Lease(spec.holder_identity, renewed, spec.lease_duration_seconds, spec.lease_transitions, version, note)


def _stored(found: _ConfigMap | None) -> Stored | None:
    return Stored(found.binary_data.get(_DATA, b""), found.metadata.resource_version or "") if found else None

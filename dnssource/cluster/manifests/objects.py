"""From a manifest's documents to its objects. What is wrong with one becomes its faults, which name the file."""

import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, cast

import msgspec

from dnssource.cluster.decode import NODE, POD, SERVICE, SLICE, Decoded, Kind, decode
from dnssource.cluster.decode_annotated import annotated_kind
from dnssource.cluster.manifests.slips import field_slips, meant
from dnssource.model.annotated import ANNOTATED_KINDS, Annotated
from dnssource.model.errors import quote
from dnssource.model.objects import Ref
from dnssource.model.own_annotations import unknown_annotations

_READ = NODE, SERVICE, SLICE, POD, *(annotated_kind(kind) for kind in ANNOTATED_KINDS if kind != "service")
_SHORT_NAMES = {"no": "Node", "svc": "Service", "po": "Pod", "ing": "Ingress"}  # kubectl's
# Nobody can add to the core group, so there we know every kind that is real.
_OTHER_CORE_KINDS = (
    *("Binding", "ComponentStatus", "ConfigMap", "Endpoints", "Event", "LimitRange", "Namespace", "PersistentVolume"),
    *("PersistentVolumeClaim", "PodTemplate", "ReplicationController", "ResourceQuota", "Secret", "ServiceAccount"),
)
_GROUPS = tuple(dict.fromkeys(kind.group for kind in _READ))
_MAX_KIND = 63  # as Kubernetes has it
_PARTS = frozenset(("metadata", "spec", "status"))


class Item(NamedTuple):
    """A document, or an item of a list. The items of a typed list take their kind and API version from the list."""

    kind: str  # empty if it has none
    api_version: str
    value: object


def flatten(values: Iterable[Any], kind: str = "", api_version: str = "") -> Iterator[Item]:
    """Raises ValueError for a list whose items would be overlooked."""
    for value in values:
        if isinstance(value, list):
            yield from flatten(value, kind, api_version)
        elif isinstance(value, dict):
            name, version = _text(value, "kind") or kind, _text(value, "apiVersion") or api_version
            if "items" in value and version and not name.endswith("List") and not _name(value):
                raise ValueError(
                    f"it has items, so its kind must be List, not {quote(name)}"
                    if name
                    else "its items lack 'kind: List', which kubectl writes last; is the file cut off?"
                )
            yield Item(name, version, value)
            if name.endswith("List"):
                yield from flatten(_items(value), name.removesuffix("List"), "" if name == "List" else version)
        elif value is not None:
            yield Item("", "", value)


def _items(listing: dict[str, Any]) -> list[Any]:
    if slip := next((key for key in listing if key != "items" and meant(key, ("items",))), None):
        raise ValueError(f"a List has the unknown field {quote(slip)}; did you mean items?")
    return items if isinstance(items := listing.get("items"), list) else []


def _text(mapping: object, key: str) -> str:
    value = mapping.get(key) if isinstance(mapping, dict) else None
    return value if isinstance(value, str) else ""


def _name(value: dict[str, Any]) -> str:
    return _text(value.get("metadata"), "name")


def require_kinds(items: list[Item]) -> None:
    """Raises ValueError for an object without a kind. We cannot tell which one it is, so its whole file is in doubt.

    A folder may also hold other YAML, such as a chart's values.
    """
    among_objects = any(item.kind for item in items)
    for kind, version, value in items:
        if kind or not isinstance(value, dict):
            continue
        name = _name(value)
        subject = f"the object {quote(name)}" if name else "a document"
        parts = sorted(_PARTS.intersection(value))
        if (name and (version or len(parts) > 1)) or (parts and among_objects):
            if slip := next((key for key in value if key != "kind" and meant(key, ("kind",))), None):
                raise ValueError(f"{subject} has the unknown field {quote(slip)}; did you mean kind?")
            hint = "" if name else f", only {' and '.join(parts)}; has a '---' split an object?"
            raise ValueError(f"{subject} has no kind{hint}")


def decode_item(item: Item, origin: str) -> Decoded | None:
    """None for a kind that we do not read. An object with a slip is unreadable, since it does not say what it means."""
    group = item.api_version.rpartition("/")[0]
    if not isinstance(item.value, dict) or item.kind.endswith("List"):
        return None
    if not (kind := _kind_meant(item.kind, group)):
        if item.api_version != "v1" or item.kind in _OTHER_CORE_KINDS or not (name := _name(item.value)):
            return None
        fault = f"cannot be read: apiVersion v1 has no kind {quote(item.kind)} (in {origin})"
        return Decoded(Ref(item.kind[:_MAX_KIND], "", name), "", None, (fault,))
    decoded = decode(kind, msgspec.json.encode(item.value))
    slip = next(field_slips(item.value, cast(type, kind.decoder.type)), "")
    if item.kind != kind.name or (item.api_version and group != kind.group):
        expected = f"kind {kind.name} and apiVersion {kind.group}{kind.group and '/'}v1"
        slip = f"expected {expected}, not {quote(f'{item.kind} {item.api_version}')}"
    if slip:
        return Decoded(decoded.ref, "", None, (f"cannot be read: {slip} (in {origin})",))
    faults = decoded.faults
    # Such an object is otherwise looked at only once external-dns has sent a record of its kind.
    if isinstance(decoded.value, Annotated):
        faults += tuple(each.message for each in unknown_annotations(decoded.ref, decoded.value.annotations))
    return decoded._replace(faults=tuple(f"{fault} (in {origin})" for fault in faults))


@lru_cache(maxsize=256)
def _kind_meant(name: str, group: str) -> Kind | None:
    """The kind that we read which is named, even with a slip in its name or else in its group."""
    name = unicodedata.normalize("NFKC", name[:_MAX_KIND])
    if "." in group and group not in _GROUPS:  # every custom group has a dot
        return next((kind for kind in _READ if kind.name == name and meant(group, (kind.group,))), None)
    kinds = [kind for kind in _READ if kind.group == group or "." not in group]
    words = tuple(word for kind in kinds for word in (kind.name, kind.resource))
    word = meant(_SHORT_NAMES.get(name.lower(), name), words)
    return next((kind for kind in kinds if word in (kind.name, kind.resource)), None)


class Versions:
    """Collects objects. As with `kubectl apply`, the last of several versions counts, but one that differs is told."""

    def __init__(self) -> None:
        self.objects: dict[Ref, Decoded] = {}
        self._origins: dict[Ref, str] = {}

    def add(self, item: Decoded, origin: str) -> None:
        if (old := self.objects.get(item.ref)) and old.value != item.value:
            first = self._origins[item.ref]
            where = f"twice in {origin}" if first == origin else f"in both {first} and {origin}"
            fault = f"it is defined {where}, differently, and only the last counts"
            item = item._replace(faults=(*item.faults, fault) if item.ref.name else (*old.faults, *item.faults))
        elif old:
            item = item._replace(faults=old.faults or item.faults)
        self.objects[item.ref], self._origins[item.ref] = item, origin

"""The last good version of each object, so that only differences are sent on."""

import logging
from collections.abc import Mapping
from itertools import chain
from typing import Generic, NamedTuple, TypeVar, cast

from dnssource.cluster.decode import Decoded, Value
from dnssource.model.objects import Ref

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Value)


class Delta(NamedTuple, Generic[T]):
    """The objects that a list or an event changed or deleted."""

    changed: list[T]
    deleted: list[Ref]


class Store(Generic[T]):
    """Holds one watch's or feed's objects, and logs each of an object's faults once."""

    def __init__(self) -> None:
        self.objects: dict[Ref, T] = {}
        self._faults: dict[Ref, tuple[str, ...]] = {}

    def replace(self, listed: Mapping[Ref, Decoded]) -> Delta[T]:
        gone = [Decoded(ref, "", None) for ref in chain(self.objects, self._faults) if ref not in listed]
        return self.put(*gone, *listed.values())

    def put(self, *items: Decoded) -> Delta[T]:
        """An item with no value deletes its object, unless it has faults: then the last good version stays."""
        changes = Delta[T]([], [])
        for item in items:
            self._report(item)
            if item.value is None:
                if not item.faults and self.objects.pop(item.ref, None):
                    changes.deleted.append(item.ref)
            elif item.value != self.objects.get(item.ref):
                self.objects[item.ref] = value = cast(T, item.value)
                changes.changed.append(value)
        return changes

    def share(self, item: Decoded) -> Decoded:
        """Uses the value that is already held, if equal, so that a second list does not double the memory."""
        held = self.objects.get(item.ref)
        return Decoded(item.ref, "", held, item.faults) if held == item.value else item

    def _report(self, item: Decoded) -> None:
        known = self._faults.pop(item.ref, ())
        if item.faults:
            self._faults[item.ref] = item.faults
            if new := [fault for fault in item.faults if fault not in known]:
                more = f" (and {len(new) - 1} more faults)" if len(new) > 1 else ""
                log.warning("%s: %s%s", item.ref, new[0], more, extra={"fields": {"resource": str(item.ref)}})

"""Who read what, so that a change recomputes only its readers."""

from collections.abc import Collection, Hashable, Iterable
from typing import Generic, TypeVar

_R = TypeVar("_R", bound=Hashable)


class Readers(Generic[_R]):
    def __init__(self) -> None:
        self._readers: dict[Hashable, tuple[_R] | set[_R]] = {}  # most keys have one, and a set is five times the size

    def __contains__(self, key: Hashable) -> bool:
        return key in self._readers

    def __len__(self) -> int:
        return len(self._readers)

    def of(self, key: Hashable) -> Collection[_R]:
        return self._readers.get(key, ())

    def move(self, reader: _R, old: Iterable[Hashable], new: Iterable[Hashable]) -> None:
        before, after = set(old), set(new)
        for key in before - after:
            readers = self._readers[key]
            if isinstance(readers, set) and len(readers) > 1:
                readers.remove(reader)
            else:
                del self._readers[key]
        for key in after - before:
            known = self._readers.get(key)
            if isinstance(known, set):
                known.add(reader)
            else:
                self._readers[key] = {*known, reader} if known else (reader,)

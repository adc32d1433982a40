"""Finds manifests on disk, reads their objects, and keeps the last good contents of each. Everything here blocks."""

import os
import stat
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dnssource.cluster.decode import Decoded
from dnssource.cluster.manifests.objects import Versions, decode_item, flatten, require_kinds
from dnssource.formats.documents import MAX_BYTES, load_documents
from dnssource.model.clock import SYSTEM_CLOCK, Clock
from dnssource.model.errors import Failure, UsageError
from dnssource.model.objects import Ref

_SUFFIXES = (".yaml", ".yml", ".json")

Stamp = tuple[int, ...]  # differs once a file has changed
_STALL_SECONDS = 3  # given to a writer that seems to have stopped in mid-line, which an editor may also do

_Scan = dict[str, dict[str, Stamp] | str]  # for each named path, its files or why they cannot be listed


class Manifest(NamedTuple):
    """One file's objects, and the signs by which a half-written file is recognised."""

    objects: dict[Ref, Decoded]
    kubernetes: bool  # it holds a Kubernetes object, of whatever kind
    ends_whole: bool  # its last document has a kind and a name, which one that is being written may not
    ends_line: bool
    size: int


def scan(path: str) -> dict[str, Stamp]:
    """The manifests at a path that the user named, in the order in which they apply."""
    if path == "-":
        return {path: ()}
    try:
        return dict(_walk(path, set()) if os.path.isdir(path) else [(path, _stamp(path))])
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None


def _walk(folder: str, seen: set[str]) -> Iterator[tuple[str, Stamp]]:
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        if name.startswith((".", "#", "~")):  # a ConfigMap's ..data, and what editors leave
            continue
        if os.path.isdir(path):
            yield from _walk(path, seen)
        elif name.lower().endswith(_SUFFIXES):
            yield path, _stamp(path)


def _stamp(path: str) -> Stamp:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        return ()  # a pipe can be read only once
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def label(path: str) -> str:
    return "standard input" if path == "-" else path


def _content(path: str) -> bytes:
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {label(path)}: {error.strerror}") from None


def objects_in(path: str) -> list[tuple[str, dict[str, Any]]]:
    """Every object of a file with its kind, as it was written."""
    try:
        found = flatten(load_documents(_content(path), label(path)))
        return [(kind, item) for kind, _, item in found if isinstance(item, dict)]
    except ValueError as error:
        raise Failure(f"{label(path)}: {error}") from None


def read(path: str) -> Manifest:
    data, origin = _content(path), label(path)
    versions, ends_whole = Versions(), False
    try:
        items = list(flatten(load_documents(data, origin)))
        require_kinds(items)
    except ValueError as error:
        raise Failure(f"{origin}: {error}") from None
    for item in items:
        ends_whole = bool(item.kind)
        if decoded := decode_item(item, origin):
            versions.add(decoded, origin)
            ends_whole = bool(decoded.ref.name)
    return Manifest(versions.objects, any(item.kind for item in items), ends_whole, data.endswith(b"\n"), len(data))


class ManifestCache:
    """Reads a file again once it has changed and its writer seems to have finished."""

    def __init__(self, paths: Sequence[str], clock: Clock = SYSTEM_CLOCK) -> None:
        self._paths = paths
        self._clock = clock
        self._seen: _Scan = {}  # at the last poll
        self._loaded: _Scan = {}
        self._stalled_until = 0.0  # 0 unless what was last seen looks like half a file
        self._stamps: dict[str, dict[str, Stamp]] = {}  # of each named path's files, as last read
        self._manifests: dict[str, Manifest] = {}
        self._errors: dict[str, str] = {}

    def load(self) -> dict[Ref, Decoded]:
        self._stamps = {path: scan(path) for path in self._paths}
        self._seen = self._loaded = dict(self._stamps)
        self._manifests = {file: read(file) for file in self._files()}
        if not any(manifest.kubernetes for manifest in self._manifests.values()):
            raise Failure(f"no Kubernetes object in {', '.join(map(label, self._paths))}")
        return self._objects()

    def reload(self) -> tuple[dict[Ref, Decoded], list[str]] | None:
        """All objects and errors, if there is a change that has stood since the last call."""
        before, self._seen = self._seen, self._scan()
        if self._seen != before:
            self._stalled_until = 0
            return None
        if self._seen == self._loaded or self._clock.now() < self._stalled_until:
            return None
        old = self._files()
        stamps = self._stamps | {path: found for path, found in self._seen.items() if not isinstance(found, str)}
        new = {file: stamp for found in stamps.values() for file, stamp in found.items()}
        fresh = {file: self._reread(file) for file, stamp in new.items() if stamp != old.get(file)}
        if self._scan() != self._seen:
            return None  # written to while we read
        if not self._stalled_until and any(map(self._stops_short, fresh, fresh.values())):
            self._stalled_until = self._clock.now() + _STALL_SECONDS
            return None
        self._loaded, self._stamps = self._seen, stamps
        self._manifests = {file: manifest for file, manifest in self._manifests.items() if file in new}
        self._manifests |= {file: result for file, result in fresh.items() if not isinstance(result, str)}
        self._errors = {file: error for file, error in self._errors.items() if file in new and file not in fresh}
        self._errors |= {file: result for file, result in fresh.items() if isinstance(result, str)}
        unlisted = [found for found in self._seen.values() if isinstance(found, str)]
        return self._objects(), [*unlisted, *self._errors.values()]

    def _scan(self) -> _Scan:
        seen: _Scan = {}
        for path in self._paths:
            try:
                found = scan(path)
                seen[path] = found if found or not self._stamps[path] else f"{path} has no manifest left"
            except Failure as error:
                seen[path] = str(error)
        return seen

    def _reread(self, file: str) -> Manifest | str:
        try:
            manifest = read(file)
        except Failure as error:
            return str(error)
        old = self._manifests.get(file)
        if old and not manifest.ends_whole and old.objects.keys() - manifest.objects.keys():
            return f"{file} is empty or cut off (to drop all its objects, delete it)"
        return manifest

    def _stops_short(self, file: str, new: Manifest | str) -> bool:
        """Half of a YAML file often parses, perhaps with half of an address."""
        old = self._manifests.get(file)
        return bool(old and not isinstance(new, str) and new.size < old.size and old.ends_line and not new.ends_line)

    def _files(self) -> dict[str, Stamp]:
        return {file: stamp for found in self._stamps.values() for file, stamp in found.items()}

    def _objects(self) -> dict[Ref, Decoded]:
        versions = Versions()
        for file in self._files():
            for item in self._manifests[file].objects.values() if file in self._manifests else ():
                versions.add(item, label(file))
        return versions.objects

"""The state file. docs/limits.md describes its format."""

import asyncio
import os
import sqlite3
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import msgspec

from dnssource.model.errors import Failure
from dnssource.model.record import Key, Record

FORMAT_VERSION = 1
_APPLICATION_ID = 0x444E5353  # "DNSS": tells our files from other programs' databases
_LOCK_WAIT = 2.0  # seconds; lets a process that is just ending close the file

ClaimKey = tuple[Key, str]  # with the resource: several may want one record


class StateError(Failure):
    pass


class State(NamedTuple):
    """One table each. The mappings are replaced, never changed."""

    records: Mapping[Key, Record]  # what external-dns wrote to the embedded backend
    claims: Mapping[ClaimKey, Record]  # what it wanted in its latest sync
    deleted_nodes: Mapping[str, str]
    counters: Mapping[str, int]


_TYPES = ((Key, Record), (ClaimKey, Record), (str, str), (str, int))


class StateFile:
    """Holds the file's lock from start to end. Without a path, nothing outlives the process."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._worker = ThreadPoolExecutor(1)  # keeps writes in order, and fsync off the loop that answers DNS
        try:
            self._db = sqlite3.connect(
                path or ":memory:", timeout=_LOCK_WAIT, isolation_level=None, check_same_thread=False
            )
            try:
                self.saved = self._open()
            except BaseException:
                self._db.close()
                raise
        except (sqlite3.Error, OSError, msgspec.DecodeError, UnicodeError, TypeError) as error:
            raise StateError(f"state file {path}: {_explain(error)}") from None

    async def save(self, **tables: Any) -> None:
        """Replaces the given tables, all or none, and returns once they are on disk."""
        await asyncio.wrap_future(self._worker.submit(self._save, tables))

    def close(self) -> None:
        self._worker.shutdown()
        self._db.close()

    def _open(self) -> State:
        db = self._db
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("BEGIN EXCLUSIVE")
        owner, version = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version"))
        if not self._path or not os.path.getsize(self._path):
            for table in State._fields:
                db.execute(f"CREATE TABLE {table} (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
        elif owner != _APPLICATION_ID:
            raise StateError(f"state file {self._path}: it is damaged, or another program's file")
        elif version != FORMAT_VERSION:
            raise StateError(
                f"state file {self._path}: it has format {version}, and this release reads format {FORMAT_VERSION}; "
                "run the newer release that wrote it"
            )
        if (finding := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(finding)
        state = State(*(self._read(table, *types) for table, types in zip(State._fields, _TYPES, strict=True)))
        # Always written, so that a file that cannot be shows now and not at the first sync.
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        db.execute("COMMIT")
        return state

    def _read(self, table: str, key_type: Any, value_type: Any) -> dict[Any, Any]:
        keys, values = msgspec.json.Decoder(key_type), msgspec.json.Decoder(value_type)
        return {keys.decode(k): values.decode(v) for k, v in self._db.execute(f"SELECT key, value FROM {table}")}

    def _save(self, tables: dict[str, Any]) -> None:
        try:
            with self._db:
                self._db.execute("BEGIN")
                for table, new in tables.items():
                    old = getattr(self.saved, table)
                    gone = ((_json(key),) for key in old.keys() - new.keys())
                    changed = ((_json(key), _json(value)) for key, value in new.items() if old.get(key) != value)
                    self._db.executemany(f"DELETE FROM {table} WHERE key = ?", gone)
                    self._db.executemany(f"REPLACE INTO {table} VALUES (?, ?)", changed)
        except sqlite3.Error as error:
            raise StateError(f"state file {self._path}: cannot write: {error}") from None
        self.saved = self.saved._replace(**tables)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _explain(error: Exception) -> str:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_BUSY:
        return "another process is using it"
    if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return f"cannot write it ({error}); it needs a writable folder with free space"
    return f"it is damaged or not a state file ({error}); restore it, or move it away to start without it"

"""This site's offer as it stands, and what has changed in it since each of its recent versions."""

from collections.abc import Mapping
from hashlib import blake2b
from itertools import takewhile
from typing import NamedTuple

import msgspec

from dnssource.model.sites import OfferedName

_REMEMBERED = 1000  # versions. A peer that has an older one gets the whole offer


class Entry(NamedTuple):
    """One name's offer, with what `change` needs of it. That is worked out beforehand, since DNS waits for a change."""

    offered: OfferedName
    digest: int  # of the name and the offer
    marked_digest: int  # the same if it has marked members, and otherwise 0
    longest_ttl: int

    @classmethod
    def of(cls, name: str, offered: OfferedName) -> "Entry":
        digest = int.from_bytes(blake2b(msgspec.json.encode((name, offered)), digest_size=8).digest())
        is_marked = any(group.marks for share in offered.shares for group in share.groups)
        return cls(offered, digest, digest if is_marked else 0, max((each.ttl for each in offered.shares), default=0))


class OwnOffer:
    """The version is a digest of the content. So a peer may ask either replica, or a restarted one, for the changes."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.version = 0
        self.marked_version = 0  # likewise, of only those names that have marked members
        self.longest_ttl = 0  # under which any member has been offered
        self._step = 0
        self._steps = {0: 0}  # at which the offer last had each version, the oldest first
        self._changed_at: dict[str, int] = {}  # each name's last step, the oldest first

    def get(self, name: str) -> OfferedName | None:
        return entry.offered if (entry := self.entries.get(name)) else None

    def change(self, changes: Mapping[str, Entry | None]) -> None:
        """None takes a name out."""
        self._step += 1
        for name, new in changes.items():
            for entry in filter(None, (self.entries.pop(name, None), new)):
                self.version ^= entry.digest
                self.marked_version ^= entry.marked_digest
            if new:
                self.entries[name] = new
                self.longest_ttl = max(self.longest_ttl, new.longest_ttl)
            self._changed_at.pop(name, None)
            self._changed_at[name] = self._step
        self._steps.pop(self.version, None)
        self._steps[self.version] = self._step
        if len(self._steps) > _REMEMBERED:
            forgotten = self._steps.pop(next(iter(self._steps)))
            for name in list(takewhile(lambda name: self._changed_at[name] <= forgotten, self._changed_at)):
                del self._changed_at[name]

    def changed_since(self, version: int) -> list[str] | None:
        """None for a version that this replica does not remember having."""
        if (step := self._steps.get(version)) is None:
            return None
        return list(takewhile(lambda name: self._changed_at[name] > step, reversed(self._changed_at)))

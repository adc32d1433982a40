"""Reads the TXT records in which external-dns's registry notes who owns a record."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from dnssource.model.names import fold
from dnssource.model.record import Key, Record

_TYPE_FIELD = "%{record_type}"


class Heritage(NamedTuple):
    owner: str
    resource: str


def heritages(txt: Record) -> list[Heritage]:
    found = []
    for target in txt.targets:
        # A long value may come back in several quoted parts.
        text = target.replace('" "', "").strip('"')
        fields = dict(part.partition("=")[::2] for part in text.split(","))
        if fields.get("heritage") == "external-dns":
            found.append(Heritage(fields.get("external-dns/owner", ""), fields.get("external-dns/resource", "")))
    return found


def owned_name(record: Record) -> str:
    """The name that an ownership TXT in external-dns's changes is about; empty for any other record."""
    return fold(record.labels.get("ownedRecord", "")) if record.type == "TXT" else ""


class Registry(Struct, frozen=True):
    owner: str
    prefix: str = ""
    suffix: str = ""

    def heritage(self, key: Key, held: Mapping[Key, Record]) -> Heritage | None:
        """None unless the record is ours and ours alone."""
        for name in self._txt_names(key):
            txt = held.get(Key(name, "TXT", key.set_identifier))
            if found := heritages(txt) if txt else []:
                return found[0] if all(heritage.owner == self.owner for heritage in found) else None
        return None

    def _txt_names(self, key: Key) -> list[str]:
        """Today's form, then the one without the type, which external-dns honours for all but AAAA."""
        first, dot, rest = key.name.partition(".")
        prefix, suffix, kind = self.prefix.lower(), self.suffix.lower(), key.type.lower()
        typed = first if _TYPE_FIELD in prefix + suffix else f"{kind}-{first}"
        names = [f"{prefix}{typed}{suffix}{dot}{rest}".replace(_TYPE_FIELD, kind)]
        if key.type != "AAAA":
            names.append(f"{prefix}{first}{suffix}{dot}{rest}".replace(_TYPE_FIELD, ""))
        return names

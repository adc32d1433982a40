"""Finds the slips of hand-written manifests, which an API server would refuse and our decoders would skip.

Kubernetes has many kinds and fields that we do not read, and gains more with each release. So a word counts as a slip
only if it is nearly one that we do read. A test checks this against all that a real API server knows.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

from msgspec import inspect

from dnssource.cluster import schema
from dnssource.model.errors import quote

_LONG_WORD = 8  # letters, from which two slips are still no other word
_MAX_WORD = 63  # no kind or field is longer
_REAL_LOOKALIKES = frozenset(("hostIPs", "internalTrafficPolicy"))
_HEADER = ("apiVersion", "kind")
_SECTIONS = ("metadata", "spec", "status")

_Fields = Mapping[str, type | None]  # each with the schema of its mapping, or of those in its list


@lru_cache(maxsize=4096)  # a dump repeats the same few hundred words
def meant(word: str, known: tuple[str, ...]) -> str | None:
    """The known word that differs from this one only in case and punctuation, or by a slip of the finger."""
    if len(word) > _MAX_WORD:
        return None
    letters = _letters(word)
    for edits in range(3 if len(letters) >= _LONG_WORD else 2):
        for each in known:
            if _is_within(edits, letters, _letters(each)):
                return each
    return None


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word)).lower()


def _is_within(edits: int, one: str, other: str) -> bool:
    """An edit adds, drops or changes a letter, or swaps two."""
    if one == other or not edits or abs(len(one) - len(other)) > edits:
        return one == other
    at = next((at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), None)
    if at is None:
        return True  # one is the start of the other
    one, other = one[at:], other[at:]
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    rests += [(one[2:], other[2:])] if one[:2] == other[1::-1] else []
    return any(_is_within(edits - 1, *rest) for rest in rests)


def field_slips(item: Mapping[str, Any], shape: type) -> Iterator[str]:
    """`shape` is the class in `schema` that the object is decoded into."""
    fields = _fields(shape)
    # A custom kind's spec and status are its makers' to define, and we know only a few of their fields.
    if issubclass(shape, schema.Annotated):
        fields = {"metadata": fields["metadata"]}
    yield from _misspelled(item, dict.fromkeys(_HEADER) | dict(fields), "")
    yield from _misplaced(item, fields)


@cache
def _fields(shape: type) -> _Fields:
    info = inspect.type_info(shape)
    assert isinstance(info, inspect.StructType)
    return {field.encode_name: next(_structs([field.type]), None) for field in info.fields}


def _structs(types: Iterable[inspect.Type]) -> Iterator[type]:
    for each in types:
        if isinstance(each, inspect.StructType):
            yield each.cls
        elif isinstance(each, inspect.UnionType):
            yield from _structs(each.types)
        elif isinstance(each, inspect.ListType):
            yield from _structs([each.item_type])


def _misspelled(value: object, fields: _Fields, path: str) -> Iterator[str]:
    for mapping in value if isinstance(value, list) else [value]:
        for key, held in mapping.items() if isinstance(mapping, dict) else ():
            if inner := fields.get(key):
                yield from _misspelled(held, _fields(inner), f"{path}{key}.")
            elif key not in fields and key not in _REAL_LOOKALIKES and (right := meant(key, tuple(fields))):
                yield f"unknown field {quote(path + key)}; did you mean {right}?"


def _misplaced(item: Mapping[str, Any], fields: _Fields) -> Iterator[str]:
    """Wrong indentation moves a field into or out of a section."""
    homes = _homes(tuple(fields.items()))
    for section, mapping in (("", item), *((name, item.get(name)) for name in _SECTIONS if name in fields)):
        for key in mapping if isinstance(mapping, dict) else ():
            home = "metadata.annotations or metadata.labels" if "/" in key else homes.get(key, section)
            if home != section:
                where = f"under {home}" if home else "at the top level"
                yield f"{quote(f'{section}.{key}'.lstrip('.'))} belongs {where}; check its indentation"


@cache
def _homes(fields: tuple[tuple[str, type | None], ...]) -> dict[str, str]:
    """The section in which each field is read. The top level is the empty one."""
    inner = {key: name for name, shape in fields if shape and name in _SECTIONS for key in _fields(shape)}
    return inner | {name: "" for name, _ in fields}

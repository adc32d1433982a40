"""The one reader of YAML and JSON.

Scalars stay the text that was typed, except null (and JSON's true and false), so `tier: no` and `010` are not
mangled. Values are built straight from libyaml's events: its own composer recurses in C and knows no limits.
"""

import json
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import yaml

from dnssource.model.errors import Failure, quote
from dnssource.model.pattern import search_bytes

MAX_DEPTH = 100  # Kubernetes objects, with their managed fields, stay under 30

_FLAT = r'[^][{}"]|"(?:[^"\\]|\\.)*"'  # a whole string, or a character that is no bracket
_SHALLOW = "^" + f"(?:{_FLAT}|[[{{]" * MAX_DEPTH + f"(?:{_FLAT})*" + "[]}])*" * MAX_DEPTH + "$"

MAX_BYTES = 256 * 2**20  # a dump of 5,000 nodes, 10,000 Services and their slices takes about half
MAX_ALIASED = 16 * 2**20  # characters that aliases may stand for: a 3 KiB template for each of 5,000 nodes

_ONE_ENCODING = "save all of it as UTF-8, or all of it as UTF-16"
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_JSON_START = re.compile(rb'[\s\[]*+\{\s*+"')
_SPACE = re.compile(r"\s*+")
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"  # text pasted from a web page has these in place of spaces
# What people type or paste, and libyaml's messages do not name.
_STRAYS = {
    "a no-break space": _NO_BREAK_SPACE.encode(),
    "a Markdown fence (```)": rb"^ *+```",
    "a // comment, which neither JSON nor YAML allows": rb"^[ \t]*+//",
    "a tab, and YAML is indented with spaces": rb"^ *+\t",
}


def too_deep(data: bytes) -> bool:
    """For well-formed JSON, whose decoders stop only where the stack ends, which differs between Pythons.

    RE2 reads it in one pass and without a copy, where a loop over 64 MiB takes seconds.
    """
    return not search_bytes(_SHALLOW, data)


def load_documents(data: bytes, origin: str) -> list[object]:
    """The documents that are not empty. Values that an alias repeats are shared, so do not change them."""
    if len(data) > MAX_BYTES:
        raise Failure(f"{origin}: larger than the limit of {MAX_BYTES // 2**20} MiB")
    data = _as_utf8(data, origin)
    if _JSON_START.match(data) and not too_deep(data):
        try:
            return _load_json(data.decode())
        except (ValueError, RecursionError):
            pass  # YAML can start like this too, and its reader names the line
    try:
        return _YamlReader(data).documents()
    except yaml.MarkedYAMLError as error:
        raise Failure(f"{origin}, {_describe(error, data)}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise Failure(f"{origin}, line {line}: not text ({error.reason}); {_ONE_ENCODING}") from None


def _as_utf8(data: bytes, origin: str) -> bytes:
    """Without byte-order marks, of which joined files have several."""
    try:
        return data.decode(json.detect_encoding(data)).replace("\N{BYTE ORDER MARK}", "").encode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Failure(f"{origin}, line {line}: not {error.encoding.upper()} text; {_ONE_ENCODING}") from None


def _describe(error: yaml.MarkedYAMLError, data: bytes) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    began = error.context_mark.line + 1 if error.context_mark else line
    text = f"line {line}: {error.problem}" + (f" ({error.context} from line {began})" if began != line else "")
    # libyaml takes some of them for text, and fails only a line or two later.
    lines = b"\n".join(data.split(b"\n", line)[:line][-3:])
    stray = next((name for name, pattern in _STRAYS.items() if re.search(pattern, lines, re.MULTILINE)), None)
    return f"{text}; this line or one just before has {stray}" if stray else text


def _load_json(text: str) -> list[object]:
    """Several times quicker than YAML. Values may follow each other, as jq prints them."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_int=str, parse_float=str, parse_constant=str)
    documents, position = [], 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        document, position = decoder.raw_decode(text, space.end())
        documents.append(document)
    return documents


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("duplicate key")
    return mapping


class _YamlReader:
    """Builds values from libyaml's events, within the limits on depth and on aliases."""

    def __init__(self, data: bytes) -> None:
        self._events: Iterator[Any] = iter(yaml.CBaseLoader(data).get_event, None)
        self._anchors: dict[str, tuple[object, int, int]] = {}  # each one's value, size and levels
        self._size = 0  # characters so far, were every alias written out
        self._aliased = 0  # those of them that aliases stand for
        self._deepest = 0  # the deepest level reached since the innermost open anchor began

    def documents(self) -> list[object]:
        found = (self._value(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent))
        return [document for document in found if document is not None]

    def _value(self, event: Any, depth: int) -> object:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if not event.anchor:
            return self._build(event, depth)
        size_before, deepest_before, self._deepest = self._size, self._deepest, depth
        value = self._build(event, depth)
        self._anchors[event.anchor] = value, self._size - size_before, self._deepest - depth
        self._deepest = max(deepest_before, self._deepest)
        return value

    def _build(self, event: Any, depth: int) -> object:
        if type(event) is yaml.ScalarEvent:
            self._size += len(event.value) + 1
            return None if event.value in _NULLS and event.implicit[0] else event.value
        self._size += 1
        self._reach(depth + 1, event)
        inside = takewhile(lambda each: not isinstance(each, yaml.CollectionEndEvent), self._events)
        if type(event) is yaml.SequenceStartEvent:
            return [self._value(item, depth + 1) for item in inside]
        return self._mapping(inside, depth + 1)

    def _mapping(self, keys: Iterator[Any], depth: int) -> dict[str, object]:
        own: dict[str, object] = {}
        merged: dict[str, object] = {}
        for event in keys:
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            if type(event) is yaml.ScalarEvent:
                key = event.value  # a key is never null
            if not isinstance(key, str):
                raise _refusal(event, "a key must be text; a value that starts with '{{' needs quotes")
            if _NO_BREAK_SPACE in key:  # meant as indentation, so the key would land in the wrong mapping
                raise _refusal(event, f"{quote(key)} is not a key")
            if key == "<<" and type(event) is yaml.ScalarEvent and event.implicit[0]:
                for mapping in value if isinstance(value, list) else [value]:
                    if not isinstance(mapping, dict):
                        raise _refusal(event, "'<<' takes a mapping or a list of mappings")
                    merged |= {name: item for name, item in mapping.items() if name not in merged}
            elif key in own:
                raise _refusal(event, f"the key {quote(key)} appears twice; is a '---' missing?")
            else:
                own[key] = value
        return merged | own if merged else own

    def _alias(self, event: Any, depth: int) -> object:
        if event.anchor not in self._anchors:
            raise _refusal(event, f"no finished anchor is named {quote(event.anchor)}")
        value, size, levels = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise _refusal(event, f"aliases expand to more than the limit of {MAX_ALIASED // 2**20} MiB")
        self._reach(depth + levels, event)
        return value

    def _reach(self, depth: int, event: Any) -> None:
        if depth > MAX_DEPTH:
            raise _refusal(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
        self._deepest = max(self._deepest, depth)


def _refusal(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)

"""The annotations that dnssource defines, and the keys that seem meant for it but have no effect."""

import re
from collections.abc import Container, Iterable, Iterator
from itertools import islice

from dnssource.model.annotated import OUR_PREFIX
from dnssource.model.errors import Problem, nearest, quote
from dnssource.model.objects import Ref

UNKNOWN_ANNOTATION = "UnknownAnnotation"
OWN_NAMES = (
    *("node-selector", "fallback-selector", "min-targets", "max-targets", "priority", "tolerations"),
    *("probe", "endpoints-from", "withhold"),
)
_THEIR_PREFIX = "external-dns.kubernetes.io/"
_THEIR_NAMES = ("hostname", "internal-hostname", "target", "ttl", "access", "endpoints-type", "set-identifier")
_KEYS = {name: OUR_PREFIX + name for name in OWN_NAMES} | {name: _THEIR_PREFIX + name for name in _THEIR_NAMES}
# Other programs have such names too, so under another prefix they count only if that is nearly ours, or external-dns's.
_UNDER_ANOTHER_PREFIX = re.compile(rf"(?:dnssource|external-dns)(?:[\w.-]*/|[._-])({'|'.join(OWN_NAMES)})", re.I)
_MOST_REPORTED = 10  # for one object, which has room for thousands


def unknown_annotations(ref: Ref, keys: Iterable[str], used: Container[str] = ()) -> list[Problem]:
    """`used` are keys to which the user has given a meaning, as by --annotation-filter."""
    messages = _complaints(ref.kind, (key for key in keys if key not in used))
    return [Problem(str(ref), UNKNOWN_ANNOTATION, message) for message in islice(messages, _MOST_REPORTED)]


def _complaints(kind: str, keys: Iterable[str]) -> Iterator[str]:
    for key in keys:
        if key == OUR_PREFIX + "withhold" and kind != "node":
            yield f"{key} has no effect here; it belongs on a Node"
        elif (name := _name_in(key)) is not None and not (name in OWN_NAMES and key == _KEYS[name]):
            yield f"unknown annotation {quote(key)}; did you mean {_KEYS[nearest(name, _KEYS)]}?"


def _name_in(key: str) -> str | None:
    """None for a key that is not meant for us."""
    if key.lower().startswith(OUR_PREFIX):
        return key[len(OUR_PREFIX) :].lower()
    return match[1].lower() if (match := _UNDER_ANOTHER_PREFIX.fullmatch(key)) else None

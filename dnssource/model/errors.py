"""Failures whose message is meant for people, and the helpers that keep such a message to one short line."""

import os
from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from msgspec import Struct

_QUOTE_LIMIT = 80
LEFT_OVER = "LeftOver"  # the reason of the one kind of Problem that is no fault

_SHOWN = 3


class Failure(Exception):
    """The work could not be done. Each argument is one line."""

    exit_status = 1


class UsageError(Failure):
    """The settings are wrong, or name a file that cannot be used."""

    exit_status = 2


class Problem(Struct, frozen=True, order=True):
    """A fault in one object or name. It is reported, and everything else goes on working."""

    resource: str  # such as service/NAMESPACE/NAME or node/NAME, as in a record's label
    reason: str  # one CamelCase word, as in a Kubernetes Event
    message: str


class News(NamedTuple):
    """Something to tell once: in the log, as an Event, and on the page."""

    resource: str
    reason: str  # as in an Event
    message: str
    warning: bool
    name: str = ""  # set where this is the effect of nodes' marks on one name
    kind: Hashable = None  # tells news of one reason apart

    @classmethod
    def of(cls, problem: Problem) -> "News":
        return cls(problem.resource, problem.reason, problem.message, warning=True)


def quote(text: str) -> str:
    """Users' text as it goes into a message: escaped and short."""
    return repr(text[:_QUOTE_LIMIT]) + ("..." if len(text) > _QUOTE_LIMIT else "")


def printable(text: str) -> str:
    """Escapes whatever could break a line or steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def os_cause(error: OSError) -> str:
    """The cause alone: event loops add addresses of their own to `strerror`."""
    return os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or str(error)


def nearest(word: str, known: Iterable[str]) -> str:
    return get_close_matches(word[:_QUOTE_LIMIT], list(known), n=1, cutoff=0)[0]


def suggest(word: str, known: Iterable[str]) -> str:
    return f"; did you mean {nearest(word, known)}?"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")

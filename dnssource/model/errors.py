"""Failures whose message is meant for people: one line that names the cause."""

from msgspec import Struct

_QUOTE_LIMIT = 80


class Failure(Exception):
    """The work could not be done."""

    exit_status = 1


class UsageError(Failure):
    """The settings are wrong, or name a file that cannot be used."""

    exit_status = 2


class Problem(Struct, frozen=True, order=True):
    """Something wrong that costs only itself."""

    resource: str  # service/NAMESPACE/NAME or node/NAME, as in a record's label
    reason: str  # one CamelCase word, as in a Kubernetes Event
    message: str


def quote(text: str) -> str:
    """Users' text as it goes into a message: escaped and short."""
    return repr(text[:_QUOTE_LIMIT]) + ("..." if len(text) > _QUOTE_LIMIT else "")

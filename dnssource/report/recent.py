"""The page's recent changes. News that comes at once is folded, so that one cause does not push all else out."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from dnssource.model.errors import News, some

_KEPT = 50  # entries
_TEXTS = 3  # that are spelled out, of one kind of news at one moment


class _Line(NamedTuple):
    first: News
    text: str


class Recent:
    """The latest entries, the newest first."""

    def __init__(self) -> None:
        self.entries: deque[dict[str, object]] = deque(maxlen=_KEPT)

    def add(self, time: str, marks: Iterable[News], others: Iterable[News]) -> None:
        """A lone change of marks shares its entry with what it did to names."""
        causes, rest = list(_lines(marks)), list(_lines(others))
        if len(causes) == 1:
            entries = [[*causes, *(line for line in rest if line.first.name)]]
            entries += ([line] for line in rest if not line.first.name)
        else:
            entries = [[line] for line in (*causes, *rest)]
        for lines in reversed(entries):
            warning, message = any(line.first.warning for line in lines), ". ".join(line.text for line in lines)
            resource = lines[0].first.resource
            self.entries.appendleft({"time": time, "resource": resource, "warning": warning, "message": message})


def _lines(news: Iterable[News]) -> Iterator[_Line]:
    """Only those of which the very same is said are "likewise"."""
    for kind in _grouped(news, lambda item: (item.reason, item.kind)):
        same = _grouped(kind, lambda item: item.message.removeprefix(item.name))
        for first, *others in same[:_TEXTS]:
            yield _Line(first, first.message + (f"; likewise {_subjects(others)}" if others else ""))
        if rest := [item for group in same[_TEXTS:] for item in group]:
            first = rest[0]._replace(resource="")
            yield _Line(first, f"The log has more of this kind, for {_subjects(rest)}")


def _grouped(news: Iterable[News], key: Callable[[News], Hashable]) -> list[list[News]]:
    groups = defaultdict(list)
    for item in news:
        groups[key(item)].append(item)
    return list(groups.values())


def _subjects(news: Iterable[News]) -> str:
    return some(list(dict.fromkeys(item.name or item.resource for item in news)))

"""Reads an object's annotations. A bad value is reported and left out, and the others still count."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from dnssource.derive.contribution import Choice, Terms
from dnssource.derive.rules import Floor, Rules, parse_cap, parse_priority, parse_ttl
from dnssource.model.annotated import OUR_PREFIX, Annotated
from dnssource.model.errors import Problem, quote
from dnssource.model.names import is_host, parse_address, parse_name
from dnssource.model.objects import Node, Pod, Service
from dnssource.model.own_annotations import unknown_annotations
from dnssource.model.properties import mapped
from dnssource.model.record import Property
from dnssource.model.selector import Selector, TaintPattern

MAX_LENGTH = 64 * 1024  # room for a few thousand names, and a bound on what parsing can cost
NODE_SELECTOR, FALLBACK_SELECTOR = OUR_PREFIX + "node-selector", OUR_PREFIX + "fallback-selector"
_I = TypeVar("_I")
_T = TypeVar("_T")


class GivenTargets(NamedTuple):
    """Where a name leads: IP addresses, and host names for a CNAME."""

    addresses: tuple[str, ...] = ()
    names: tuple[str, ...] = ()

    def joined(self, others: Sequence["GivenTargets"]) -> "GivenTargets":
        addresses = self.addresses + tuple(address for each in others for address in each.addresses)
        return GivenTargets(addresses, self.names + tuple(name for each in others for name in each.names))


def parse_target(text: str) -> GivenTargets:
    if not is_host(text):
        return GivenTargets(addresses=(parse_address(text.removesuffix(".")),))
    if "*" in text:
        raise ValueError(f"{quote(text)} is a wildcard, which cannot be a target")
    return GivenTargets(names=(parse_name(text),))


def split_list(text: str) -> list[str]:
    return [item for part in text.split(",") if (item := part.strip())]


class Annotations:
    """One object's annotations by their names without a prefix. It collects the problems found on that object.

    Where a route lacks `access` or one of our own annotations, that of its `parent`, a Gateway, applies.
    """

    def __init__(
        self, source: Node | Service | Pod | Annotated, rules: Rules, parent: "Annotations | None" = None
    ) -> None:
        self._parent = parent
        self._ref, self._values = source.ref, source.annotations
        self._rules = rules
        # The key under which each annotation is set. The first prefix wins.
        self._keys = {key: key for key in self._values if key.startswith(OUR_PREFIX)}
        for prefix in reversed(rules.naming.annotation_prefixes):
            self._keys |= {key.removeprefix(prefix): key for key in self._values if key.startswith(prefix)}
        self.resource = str(source.ref)
        self.problems: list[Problem] = parent.problems if parent else []

    def holder(self, name: str) -> "Annotations":
        """The object whose value counts. An empty value on a route switches its Gateway's off."""
        parent = self._inherits(name)
        found = parent.holder(name) if parent and name not in self._keys else self
        return found if name in found._keys else self

    def has(self, name: str) -> bool:
        return name in self._keys and bool(self._values[self._keys[name]].strip())

    def exact(self, name: str) -> str | None:
        """The value as written, for annotations that mean something even when empty."""
        return self._values[self._keys[name]] if name in self._keys else None

    def text(self, name: str) -> str:
        return self._read(name, str, "")

    def choice(self, name: str, *choices: str) -> str:
        def parse(text: str) -> str:
            if text not in choices:
                raise ValueError(f"{quote(text)} is not {' or '.join(choices)}")
            return text

        return self._read(name, parse, "")

    def names(self, name: str) -> list[str]:
        return self._read_list(name, parse_name)

    def targets(self) -> GivenTargets | None:
        """None where `target` is not set. A wholly invalid one gives no targets, and not the object's usual ones."""
        return GivenTargets().joined(self._read_list("target", parse_target)) if self.has("target") else None

    def has_target(self) -> bool:
        """Whether the object or its Gateway names the targets outright. `access` leaves those as they are."""
        return self.has("target") or bool(self._parent and self._parent.has_target())

    def tolerations(self) -> tuple[TaintPattern, ...]:
        return tuple(self._read_list(OUR_PREFIX + "tolerations", TaintPattern.parse))

    def node_selector(self) -> Selector | None:
        """The flag's and the annotation's together. None, which selects no node, if the annotation is bad."""
        if not self.has(NODE_SELECTOR):
            return self._rules.addressing.node_selector
        own = self._read(NODE_SELECTOR, Selector.parse, None)
        return own and self._rules.addressing.node_selector & own

    def spare_selector(self) -> Selector | None:
        """The flag's and the annotation's together. None if there are no spares."""
        own = self._read(FALLBACK_SELECTOR, Selector.parse, None)
        return own and self._rules.addressing.node_selector & own

    def is_public(self) -> bool | None:
        """What `access` says, if anything."""
        access = self.choice("access", "public", "private")
        return access == "public" if access else None

    def choice_of_nodes(self, *, with_access: bool = False) -> Choice | None:
        """For nodes that the object lists itself. The flag has no say there, and a bad value counts as absent."""
        selector, spares = (self._read(name, Selector.parse, None) for name in (NODE_SELECTOR, FALLBACK_SELECTOR))
        choice = Choice(selector, spares, self.is_public() if with_access else None)
        return None if choice == Choice() else choice

    def terms(self) -> Terms:
        defaults = self._rules.withholding
        return Terms(
            self.resource,
            floor=self._read(OUR_PREFIX + "min-targets", Floor.parse, defaults.floor),
            cap=defaults.within_limit(self._read(OUR_PREFIX + "max-targets", parse_cap, defaults.cap)),
            priority=self._read(OUR_PREFIX + "priority", parse_priority, 0),
            ttl=self._read("ttl", parse_ttl, 0),
            default_ttl=self._rules.addressing.default_ttl,
        )

    def properties(self) -> tuple[Property, ...]:
        return mapped(self._values, self._rules.naming.annotation_prefixes)

    def report(self, reason: str, message: str) -> None:
        self.problems.append(Problem(self.resource, reason, message))

    def report_unknown(self) -> None:
        self.problems += unknown_annotations(self._ref, self._values, self._rules.naming.filtered_keys)

    def usable(self, items: Iterable[_I], parse: Callable[[_I], _T], reason: str, place: str = "") -> list[_T]:
        """Parses each item. One that raises ValueError is reported and left out."""
        values = []
        for item in items:
            try:
                values.append(parse(item))
            except ValueError as error:
                self.report(reason, f"{place}{error}")
        return values

    def _inherits(self, name: str) -> "Annotations | None":
        return self._parent if name == "access" or name.startswith(OUR_PREFIX) else None

    def _read(self, name: str, parse: Callable[[str], _T], default: _T) -> _T:
        if key := self._keys.get(name):
            text = self._values[key].strip()
            try:
                if len(text) > MAX_LENGTH:
                    raise ValueError(f"longer than {MAX_LENGTH} characters")
                return parse(text) if text else default
            except ValueError as error:
                self.report("BadAnnotation", f"{key}: {error}")
        parent = self._inherits(name)
        return parent._read(name, parse, default) if parent else default

    def _read_list(self, name: str, parse: Callable[[str], _T]) -> list[_T]:
        holder = self.holder(name)
        key = holder._keys.get(name)
        return holder.usable(split_list(holder.text(name)), parse, "BadAnnotation", f"{key}: ") if key else []

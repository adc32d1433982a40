"""The part of Go's template syntax that names an object."""

import re
from collections.abc import Mapping

from msgspec import Struct

from dnssource.model.errors import quote
from dnssource.model.objects import Node, Service

_ACTION = re.compile(
    r"""\{\{(?P<trim_before>-\s)?\s*+(?:
        \.(?P<field>Name|Namespace)
      | \.(?P<map>Labels|Annotations)\.(?P<key>[A-Za-z_]\w*+)
      | index\s++\.(?P<indexed>Labels|Annotations)\s++(?:"(?P<quoted>[^"\\\n]*+)"|`(?P<raw>[^`]*+)`)
    )(?:\s++-\}\}\s*+|\s*+\}\})""",
    re.VERBOSE | re.ASCII,
)


class _Lookup(Struct, frozen=True):
    field: str
    key: str = ""
    required: bool = False

    def value(self, source: Node | Service) -> str:
        if self.field == "Name":
            return source.name
        if self.field == "Namespace":
            return source.ref.namespace
        values: Mapping[str, str] = source.labels if self.field == "Labels" else source.annotations
        # As in Go: a missing key spoils the name after a dot, and is empty after `index`.
        return values.get(self.key, "<no value>" if self.required else "")


class Template(Struct, frozen=True):
    parts: tuple[str | _Lookup, ...]

    @classmethod
    def parse(cls, text: str) -> "Template":
        parts: list[str | _Lookup] = []
        position = 0
        while (start := text.find("{{", position)) >= 0:
            action = _ACTION.match(text, start)
            if not action:
                raise ValueError(
                    f"{quote(text[start:])} is not supported: a template can use {{{{.Name}}}}, {{{{.Namespace}}}}, "
                    '{{.Labels.KEY}} and {{index .Labels "KEY"}}, and likewise .Annotations'
                )
            literal = text[position:start]
            field = action["field"] or action["map"] or action["indexed"]
            key = action["key"] or action["quoted"] or action["raw"] or ""
            parts += [literal.rstrip() if action["trim_before"] else literal, _Lookup(field, key, bool(action["map"]))]
            position = action.end()
        parts.append(text[position:])
        if any(isinstance(part, str) and re.search("[{}]", part) for part in parts):
            raise ValueError(f"{quote(text)} has a brace outside {{{{...}}}}")
        return cls(tuple(parts))

    def render(self, source: Node | Service) -> str:
        """Names with commas between them, not yet checked."""
        return "".join(part if isinstance(part, str) else part.value(source) for part in self.parts)

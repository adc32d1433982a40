"""Durations as Go programs take them."""

import re

from dnssource.model.errors import quote

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12}"
_PART = re.compile(rf"({_NUMBER})({'|'.join(_UNITS)})")


def parse_duration(text: str) -> float:
    """Seconds, from a plain number of them or from a form such as `1m30s`."""
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(f"(?:{_PART.pattern}){{1,{len(_UNITS)}}}", text):
        raise ValueError(f"{quote(text)} is not a number of seconds or a duration such as 1m30s")
    return round(sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text)), 9)


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return "".join(f"{n}{unit}" for n, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if n) or "0s"

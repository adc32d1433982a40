"""The process's log: one line an entry, as text or JSON."""

import json
import logging
import re
from datetime import UTC, datetime

from dnssource.model.errors import printable


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        level, message = record.levelname.lower(), record.getMessage()
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps({"time": time, "level": level, "msg": message, **fields}, default=str)
        pairs = (f"{key}={_value(str(value))}" for key, value in fields.items())
        return " ".join((time, level, printable(message), *pairs))


def _value(text: str) -> str:
    return text if re.fullmatch(r"[\w.,:/*-]+", text, re.ASCII) else json.dumps(text)


def configure_logs(level: str, form: str) -> None:
    """To stderr, one line an entry whatever users' text holds."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=form == "json"))
    # Libraries stay at warning: their debug lines can hold credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("dnssource").setLevel(level.upper())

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


def _is_news(entry: logging.LogRecord) -> bool:
    """uvloop logs a traceback when a request is given up just as its TLS handshake ends, as on a starved node.

    Whoever gave it up has said so already, or has had the reply to another try.
    """
    error = entry.exc_info and entry.exc_info[1]
    return not (entry.getMessage().startswith("Fatal error on SSL protocol") and "handler is closed" in str(error))


def configure_logs(level: str, form: str) -> None:
    """To stderr, one line an entry whatever users' text holds."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=form == "json"))
    handler.addFilter(_is_news)
    # Libraries stay at warning: their debug lines can hold credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("dnssource").setLevel(level.upper())

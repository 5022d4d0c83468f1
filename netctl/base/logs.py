"""Structured logs: structlog in front, the standard `logging` tree behind.

Importing this configures nothing, so a program that embeds netctl keeps its own handlers and
levels. netctl's commands call `configure`.
"""

import logging
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, Protocol, TextIO, cast

import structlog
from structlog.typing import EventDict, Processor

from netctl.base.text import printable

Logger = structlog.stdlib.BoundLogger


class Scope(Protocol):
    """A piece of work, such as a reconcile, whose fields go on every record logged inside it."""

    def log_fields(self) -> Mapping[str, object]: ...


scope: ContextVar[Scope | None] = ContextVar("netctl_log_scope", default=None)


class Message(dict[str, Any]):
    """A record's fields. A formatter that knows nothing of them shows `event key=value`."""

    def __str__(self) -> str:
        fields = (f"{key}={value!r}" for key, value in self.items() if key != "event")
        return printable(" ".join([str(self.get("event", "")), *fields]))


def get_logger(name: str) -> Logger:
    """Return a logger that takes fields as keywords: `log.info("listed", count=3)`."""
    logger = structlog.wrap_logger(
        logging.getLogger(name),
        processors=[structlog.stdlib.filter_by_level, _to_record],
        wrapper_class=Logger,
        context_class=dict,
    )
    return cast(Logger, logger.bind())


def configure(level: int = logging.INFO, stream: TextIO | None = None) -> None:
    """Send all logs to `stream` (standard error): readable on a terminal, else as JSON lines.

    `level` below INFO applies to netctl and the program alone, since other libraries print
    credentials at debug level.
    """
    stream = stream or sys.stderr
    handler = logging.StreamHandler(stream)
    handler.setFormatter(_Formatter(terminal=stream.isatty()))
    logging.basicConfig(level=max(level, logging.INFO), handlers=[handler], force=True)
    for name in ("netctl", "__main__"):
        logging.getLogger(name).setLevel(level)


def _scope_fields() -> Mapping[str, object]:
    current = scope.get()
    return current.log_fields() if current else {}


def _to_record(_: object, __: str, fields: EventDict) -> tuple[tuple[Message], dict[str, Any]]:
    options = {"exc_info": fields.pop("exc_info", None)}
    return (Message({**_scope_fields(), **fields}),), options


class _Formatter(logging.Formatter):
    def __init__(self, *, terminal: bool) -> None:
        super().__init__()
        self._terminal = terminal
        self._render: Processor = structlog.processors.JSONRenderer(default=str)
        if terminal:
            # The default traceback would print local variables, credentials among them.
            self._render = structlog.dev.ConsoleRenderer(
                exception_formatter=structlog.dev.plain_traceback, sort_keys=False
            )

    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, Any] = {
            "timestamp": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname.lower(),
        }
        if isinstance(record.msg, Message):
            fields |= record.msg
        else:
            fields |= {"event": record.getMessage(), "logger": record.name, **_scope_fields()}
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._terminal:
            fields = {k: printable(v) if isinstance(v, str) else v for k, v in fields.items()}
            trace = "\n".join(map(printable, trace.split("\n")))
        if trace:
            fields["exception"] = trace
        return str(self._render(None, "", fields))

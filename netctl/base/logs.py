"""Structured logs: structlog in front, the standard `logging` tree behind.

Importing this configures nothing, so a program that embeds netctl keeps its own handlers and
levels. netctl's commands call `configure_logging`. structlog is slow to import, so it is loaded
only when it is first needed.
"""

import importlib
import io
import logging
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TextIO, cast

from netctl.base.logwriter import LogWriter
from netctl.base.text import printable

if TYPE_CHECKING:
    from structlog.stdlib import BoundLogger
    from structlog.typing import EventDict, Processor

_FLUSH_SECONDS = 2
_RECORD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class Scope(Protocol):
    """A piece of work, such as a reconcile, whose fields go on every record logged inside it."""

    def log_fields(self) -> Mapping[str, object]: ...


scope: ContextVar[Scope | None] = ContextVar("netctl_log_scope", default=None)


class Bindings:
    """What `bind_contextvars` has bound so far, for a task that does one job after another."""

    def __init__(self) -> None:
        from structlog import contextvars

        self._structlog, self._bound = contextvars, contextvars.get_contextvars()

    def restore(self) -> None:
        """Undo what the last job bound, so that it is not logged with the next."""
        if self._bound or self._structlog.get_contextvars():
            self._structlog.clear_contextvars()
            self._structlog.bind_contextvars(**self._bound)


class Message(dict[str, Any]):
    """A record's fields. A formatter that knows nothing of them shows `event key=value`."""

    def __str__(self) -> str:
        fields = (f"{key}={value!r}" for key, value in self.items() if key != "event")
        return printable(" ".join([str(self.get("event", "")), *fields]))


class _LazyLogger:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # as `copy`, `inspect` and `abc` ask
            raise AttributeError(attribute)
        import structlog

        processors: list[Processor] = [structlog.stdlib.filter_by_level, _to_record]
        logger = structlog.stdlib.BoundLogger(logging.getLogger(self._name), processors, {})
        found = vars(self)[attribute] = getattr(logger, attribute)
        return found


def get_logger(name: str) -> "BoundLogger":
    """Return a logger that takes fields as keywords: `log.info("listed", count=3)`."""
    return cast("BoundLogger", _LazyLogger(name))


def load_without_rich() -> None:
    """Import structlog in a third of the time. Only the owner of the process may call this.

    It would import rich, for tracebacks that our log never draws.
    """
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("structlog")
        finally:
            del sys.modules["rich"]


def log_fields() -> dict[str, object]:
    """Return the fields that a record logged here gets: the reconcile's, and any that are bound."""
    from structlog.contextvars import get_contextvars

    current = scope.get()
    return {**current.log_fields(), **get_contextvars()} if current else get_contextvars()


def configure_logging(level: int = logging.INFO, stream: TextIO | None = None) -> None:
    """Send all logs to `stream` (standard error): readable on a terminal, else as JSON lines.

    That is `logging`, Python's warnings, and structlog unless the program has configured it.
    Logging then never waits for the stream's reader. `level` below INFO applies to netctl and the
    program alone, since other libraries print credentials at debug level.
    """
    import structlog

    handler = _Handler(stream or sys.stderr)
    logging.basicConfig(level=max(level, logging.INFO), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("netctl", "__main__"):
        logging.getLogger(name).setLevel(level)
    if not structlog.is_configured():
        # In place, as loggers that were bound at import time hold this very list.
        structlog.get_config()["processors"][:] = [_forward]
        structlog.configure(logger_factory=structlog.stdlib.LoggerFactory())


def flush(timeout: float = _FLUSH_SECONDS) -> None:
    """Wait up to `timeout` seconds for the log to be written. A normal exit does this itself."""
    if (handler := _handler()) and handler.writer:
        handler.writer.flush(timeout)


def dropped() -> int:
    """Return how many records have been dropped because the log was not being read."""
    handler = _handler()
    return handler.writer.dropped if handler and handler.writer else 0


def show_output(source: str, text: str) -> None:
    """Show what a child process printed: as it is, unless the log is JSON."""
    handler = _handler()
    if handler is None:
        print(text, end="", file=sys.stderr, flush=True)
    elif handler.terminal:
        handler.write(text)
    elif text.strip():
        get_logger(__name__).warning(text.strip(), source=source)


def _handler() -> "_Handler | None":
    return next((h for h in logging.root.handlers if isinstance(h, _Handler)), None)


def _to_record(_: object, __: str, fields: "EventDict") -> tuple[tuple[Message], dict[str, Any]]:
    options = {name: fields.pop(name, None) for name in ("exc_info", "stack_info")}
    if args := fields.pop("positional_args", None):
        try:
            fields["event"] %= args
        except (TypeError, ValueError, KeyError):
            fields["args"] = args
    return (Message({**log_fields(), **fields}),), options


def _forward(logger: object, method: str, fields: "EventDict") -> NoReturn:
    """Hand a record of `structlog.get_logger()` to `logging`, whatever that logger wraps."""
    import structlog

    target = logger if isinstance(logger, logging.Logger) else logging.getLogger("__main__")
    level = structlog.processors.NAME_TO_LEVEL.get(method, logging.INFO)
    if target.isEnabledFor(level):
        (message,), options = _to_record(logger, method, fields)
        target.log(level, message, **options)
    raise structlog.DropEvent


class _Handler(logging.Handler):
    def __init__(self, stream: TextIO) -> None:
        import structlog

        super().__init__()
        self._stream, self.terminal = stream, stream.isatty()
        self._render: Processor = structlog.processors.JSONRenderer(default=str, skipkeys=True)
        if self.terminal:
            # The default traceback would print local variables, credentials among them.
            self._render = structlog.dev.ConsoleRenderer(
                exception_formatter=structlog.dev.plain_traceback, sort_keys=False
            )
        try:
            self.writer: LogWriter | None = LogWriter(stream.fileno(), self._describe_gap)
        except io.UnsupportedOperation:
            self.writer = None  # a stream in memory cannot block

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record)
        except Exception as error:
            # `handleError` would write to sys.stderr itself, and could block there.
            where = f"{record.pathname}:{record.lineno}"
            line = self._notice("a log record cannot be formatted", at=where, error=repr(error))
        self.write(line + "\n")

    def write(self, text: str) -> None:
        if self.writer:
            self.writer.write(text.encode(errors="backslashreplace"))
        else:
            self._stream.write(text)

    def flush(self) -> None:
        if self.writer:
            self.writer.flush(_FLUSH_SECONDS)

    def close(self) -> None:
        if self.writer:
            self.writer.close()
        super().close()

    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, Any] = {
            "timestamp": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname.lower(),
        }
        if isinstance(record.msg, Message):
            fields |= record.msg
        else:
            fields |= {"event": record.getMessage(), "logger": record.name, **log_fields()}
            fields |= {k: v for k, v in vars(record).items() if k not in _RECORD_ATTRIBUTES}
        traces = {"stack": record.stack_info}
        if record.exc_info:
            traces["exception"] = logging.Formatter().formatException(record.exc_info)
        if self.terminal:
            fields = {k: printable(v) if isinstance(v, str) else v for k, v in fields.items()}
        for name, trace in traces.items():
            if trace:
                fields[name] = "\n".join(map(printable, trace.split("\n")))
        return str(self._render(None, "", fields))

    def _describe_gap(self, count: int) -> bytes:
        line = self._notice("log records were dropped, as the log was not read", count=count)
        return f"{line}\n".encode()

    def _notice(self, event: str, **fields: object) -> str:
        message = Message(event=event, **fields)
        return self.format(logging.makeLogRecord({"levelname": "WARNING", "msg": message}))

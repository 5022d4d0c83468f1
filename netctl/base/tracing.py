"""OpenTelemetry spans, for a program that has set a tracer provider. It is never imported here."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any


def enabled() -> bool:
    """Say whether the program has set a tracer provider. Ask before building a `span`."""
    trace = sys.modules.get("opentelemetry.trace")
    # Another thread may be halfway through importing it.
    provider = getattr(trace, "get_tracer_provider", None)
    return bool(trace and provider and not isinstance(provider(), trace.ProxyTracerProvider))


@contextlib.contextmanager
def span(name: str, attributes: Mapping[str, str | int], *, client: bool = False) -> Iterator[Any]:
    """Make the block a span, if `enabled()`. `client` is for a request to another process.

    Only the type of an exception is recorded, since its message may hold a secret.
    """
    trace = sys.modules["opentelemetry.trace"]
    with trace.get_tracer("netctl").start_as_current_span(
        name,
        kind=trace.SpanKind.CLIENT if client else trace.SpanKind.INTERNAL,
        attributes=attributes,
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield current
        except BaseException as error:
            current.set_attribute("error.type", type(error).__name__)
            current.set_status(trace.StatusCode.ERROR)
            raise


def traceparent(current: Any) -> str:
    """Return the W3C header with which the API server's own spans join this one's trace."""
    context = current.get_span_context()
    return f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"

"""Following a reference from the object under review."""

import contextlib
import re
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from netctl import Kind
from netctl.admission import Field, LookupFailed, LookupSkipped, Reason

T = TypeVar("T")

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_NAME = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")
_MAX_NAME = 253


async def find(
    read: Callable[[type[T] | Kind[T], str, str], Awaitable[T | None]],
    kind: type[T] | Kind[T],
    name: str,
    namespace: str,
) -> T | None:
    """Read with a `Lookup`'s method. A name that no such object can have costs no request."""
    legal = is_object_name(name) and (not namespace or is_object_name(namespace))
    return await read(kind, name, namespace) if legal else None


@contextlib.contextmanager
def reported_at(field: Field) -> Iterator[None]:
    """End the block at a lookup that fails or is skipped, and record that at `field`."""
    try:
        yield
    except LookupFailed as error:
        field.error(Reason.INTERNAL, str(error))
    except LookupSkipped as error:
        field.skip(str(error))


def is_object_name(text: str) -> bool:
    """Say whether a custom resource, or a Secret, can have this name."""
    return len(text) <= _MAX_NAME and bool(_NAME.fullmatch(text))

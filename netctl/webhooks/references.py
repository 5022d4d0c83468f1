"""Look up an object that the one under review refers to."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from netctl import Kind, is_dns_subdomain
from netctl.admission import Field, LookupFailed, LookupSkipped, Reason

T = TypeVar("T")


async def find(
    read: Callable[[type[T] | Kind[T], str, str], Awaitable[T | None]],
    kind: type[T] | Kind[T],
    name: str,
    namespace: str,
) -> T | None:
    """Read with a `Lookup`'s method. A name that no such object can have costs no request."""
    legal = is_dns_subdomain(name) and (not namespace or is_dns_subdomain(namespace))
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

"""What a client tells caches and controllers about its own writes."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal, NamedTuple

from netctl.api.model import ObjectMeta

#: Called before each attempt at a write in this context; it raises to stop the write.
write_guard: ContextVar[Callable[[], None] | None] = ContextVar("write_guard", default=None)


class Write(NamedTuple):
    """One finished write."""

    #: The `ApiResource.name` of what was written.
    resource: str
    #: "unknown" if the write may or may not have landed.
    outcome: Literal["stored", "deleted", "unknown"]
    #: The server's answer if stored; otherwise what was asked, in which the name may be empty.
    metadata: ObjectMeta
    #: What was sent; None for a delete.
    body: object = None

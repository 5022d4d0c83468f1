"""How a cloud call fails, in the terms that decide what to do next."""

from enum import StrEnum

from netctl.base.errors import NetctlError
from netctl.base.text import printable

_MESSAGE_LIMIT = 1024


class Failure(StrEnum):
    """The kinds of `CloudError`."""

    UNAVAILABLE = "unavailable"  # no usable answer, 5xx or throttling; a write may have happened
    UNAUTHENTICATED = "unauthenticated"
    DISABLED = "disabled"  # the API is switched off in the project
    FORBIDDEN = "forbidden"
    QUOTA = "quota"
    NOT_FOUND = "not-found"  # of something that the call refers to; a read returns None instead
    EXISTS = "exists"
    BUSY = "busy"  # another change to the resource is under way
    IN_USE = "in-use"
    INVALID = "invalid"


class CloudError(NetctlError):
    """Any failure other than absence. The message is one bounded line and holds no credential."""

    def __init__(self, message: str, kind: Failure = Failure.UNAVAILABLE) -> None:
        super().__init__(printable(message[:_MESSAGE_LIMIT])[:_MESSAGE_LIMIT])
        self.kind = kind

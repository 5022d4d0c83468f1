"""What a validator or mutator is given beside the object."""

import functools
import time
from collections.abc import Mapping
from typing import Generic, TypeVar

from netctl.admission.reads import Reads
from netctl.admission.wire import Request, User
from netctl.api.codec import DecodeError
from netctl.api.kinds import Kind, KindLike, as_kind
from netctl.api.validation.fields import Field
from netctl.api.validation.findings import Findings
from netctl.base.errors import NetctlError

T = TypeVar("T")
Other = TypeVar("Other")


class Refused(NetctlError):
    """Raise it to refuse a request for a reason that lies in no one field. The code is 403."""


class Review(Generic[T]):
    """One request. It is admitted if the hook returns and has reported no error."""

    def __init__(self, request: Request, kind: Kind[T], reads: Reads, reads_end: float) -> None:
        self.operation = request.operation
        #: Empty while an object that is being created has only a `generateName`.
        self.name = request.name or ""
        self.namespace = request.namespace or ""
        self.user = request.user_info or User()
        self.dry_run = bool(request.dry_run)
        self.findings = Findings()
        self._request, self._kind, self._reads, self._reads_end = request, kind, reads, reads_end

    @functools.cached_property
    def old(self) -> T | None:
        """The stored object on UPDATE, else None.

        It is decoded on first use, so a hook that does not read it lets a malformed one be fixed.
        """
        if self.operation != "UPDATE":
            return None
        try:
            return self._kind.decode(self._request.old_object)
        except (DecodeError, ValueError) as error:
            raise DecodeError(f"the old {self._kind.name} cannot be read: {error}") from None

    def field(self, *steps: str | int) -> Field:
        """Name a place to report at: `review.field("spec.ports", 0, "name").required()`."""
        return functools.reduce(Field.__getitem__, steps, Field(None, self.findings))

    def warn(self, message: str) -> None:
        """Have kubectl show a warning, whether or not the request is admitted."""
        self.field().warn(message)

    async def cached(self, kind: KindLike[Other], name: str, namespace: str = "") -> Other | None:
        """Read a kind declared in `reads` from its cache or, on a miss, as `live` does.

        So a new object is always found, but one that was just changed or deleted may be stale.
        """
        found = self._reads.peek(as_kind(kind), name, namespace or self.namespace)
        return await self.live(kind, name, namespace) if found is None else found

    async def live(self, kind: KindLike[Other], name: str, namespace: str = "") -> Other | None:
        """Read from the API server, by default in the request's namespace.

        None means that it does not exist. Anything else that goes wrong raises `LookupFailed`, in
        time for the hook to answer.
        """
        left = self._reads_end - time.monotonic()
        return await self._reads.fetch(as_kind(kind), name, namespace or self.namespace, left)

    def log_fields(self) -> Mapping[str, object]:
        """The fields that go on every record logged during the review."""
        return {
            "kind": self._kind.name,
            "operation": self.operation,
            "namespace": self.namespace[:256],
            "name": self.name[:256],
            "request_id": self._request.uid[:256],
        }

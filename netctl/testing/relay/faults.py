"""What the fault relay records, and the rules by which it picks requests to spoil."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.client import responses
from typing import Any, Self

_REASONS = {
    410: "Expired",
    413: "RequestEntityTooLarge",
    422: "Invalid",
    500: "InternalError",
    504: "Timeout",
}


@dataclass
class RelayedRequest:
    """A request that reached the relay."""

    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    """Without credentials. Names match in any case."""
    body: bytes = field(repr=False)
    connection: int
    """The client's port: equal for requests that shared a connection."""
    status: int | None = None
    """What the API server or a fault answered, even if the client never heard. None until then."""

    @property
    def watch(self) -> bool:
        """Whether it asks for a watch."""
        return self.query.get("watch", "").lower() in ("true", "1")


Predicate = Callable[[RelayedRequest], bool]


@dataclass(frozen=True)
class Reply:
    """An answer given in the API server's place."""

    status: int
    body: bytes
    headers: Mapping[str, str]

    @classmethod
    def of(cls, status: int, body: object, headers: Mapping[str, str] | None) -> Self:
        """Send text and bytes as they are, None as a Status, and anything else as JSON."""
        if isinstance(body, str):
            body = body.encode()
        media = "text/plain"
        if not isinstance(body, bytes):
            media = "application/json"
            body = json.dumps(status_object(status) if body is None else body).encode()
        return cls(status, body, {"Content-Type": media, **(headers or {})})


@dataclass
class Fault:
    """A rule in force. `hits` counts the requests it took. As a context manager it ends on exit."""

    reply: Reply | None
    """None: pass the request on and lose the answer."""
    method: str | None
    path: str | None
    watch: bool | None
    when: Predicate | None
    times: int | None
    hits: int = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def remove(self) -> None:
        """Take no more requests."""
        self.times = 0

    def takes(self, request: RelayedRequest) -> bool:
        """Say whether this rule applies to the request and, if so, count it."""
        taken = (
            (self.times is None or self.hits < self.times)
            and self.method in (None, request.method)
            and (self.path is None or self.path in request.path)
            and self.watch in (None, request.watch)
            and (self.when is None or bool(self.when(request)))
        )
        self.hits += taken
        return taken


def status_object(code: int, message: str = "injected by the fault relay") -> dict[str, Any]:
    """Return the Status that an API server sends with this HTTP code."""
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": code,
        "reason": _REASONS.get(code) or responses.get(code, "").replace(" ", ""),
        "message": message,
    }

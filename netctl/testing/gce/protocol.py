"""Requests, and the shapes in which Google refuses them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = dict[str, Any]

LINK = "https://www.googleapis.com/compute/v1/"


@dataclass
class Exchange:
    """One request and, once it is answered, its reply. `path` is relative to the API's base."""

    api: str
    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    body: Json = field(default_factory=dict)
    status: int = 0
    reply: Json | str = ""

    @property
    def is_write(self) -> bool:
        """Whether the request asks for a change."""
        return self.method != "GET" and not self.path.endswith("/listManagedInstances")

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


class Hangup(Exception):
    """Raise it in a hook to close the connection without a reply."""


class Shape(NamedTuple):
    """An error's HTTP status, its reason in a reply and its code in an operation."""

    status: int
    reason: str = ""
    code: str = ""


ERROR_SHAPES: Mapping[str, Shape] = {
    "invalid": Shape(400, "invalid", "INVALID_USAGE"),
    "badRequest": Shape(400, "badRequest", "INVALID_ARGUMENT"),
    "resourceNotReady": Shape(400, "resourceNotReady", "RESOURCE_NOT_READY"),
    "resourceInUseByAnotherResource": Shape(
        400, "resourceInUseByAnotherResource", "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE"
    ),
    "failedPrecondition": Shape(400, "failedPrecondition", "CLUSTER_ALREADY_HAS_OPERATION"),
    "authError": Shape(401, "authError", "UNAUTHENTICATED"),
    "forbidden": Shape(403, "forbidden", "PERMISSION_DENIED"),
    "rateLimitExceeded": Shape(403, "rateLimitExceeded", "RATE_LIMIT_EXCEEDED"),
    "userRateLimitExceeded": Shape(
        403, "userRateLimitExceeded", "RESOURCE_OPERATION_RATE_EXCEEDED"
    ),
    "accessNotConfigured": Shape(403, "accessNotConfigured", "SERVICE_DISABLED"),
    "quotaExceeded": Shape(403, "quotaExceeded", "QUOTA_EXCEEDED"),
    "notFound": Shape(404, "notFound", "RESOURCE_NOT_FOUND"),
    "alreadyExists": Shape(409, "alreadyExists", "RESOURCE_ALREADY_EXISTS"),
    "tooManyRequests": Shape(429, "rateLimitExceeded", "RATE_LIMIT_EXCEEDED"),
    "backendError": Shape(503, "backendError", "INTERNAL_ERROR"),
    "detailsOnly": Shape(403, code="RATE_LIMIT_EXCEEDED"),
    "html": Shape(502),
    "htmlNotFound": Shape(404),
}
_BY_STATUS = {shape.status: shape for shape in reversed(list(ERROR_SHAPES.values()))}
_GRPC_CODES = {400: 3, 401: 16, 403: 7, 404: 5, 409: 6, 429: 8}


class Refusal(Exception):
    """An error in one of `ERROR_SHAPES`, or with any HTTP status."""

    def __init__(self, shape: str | int, message: str = "") -> None:
        if isinstance(shape, str):
            self.shape = ERROR_SHAPES[shape]
        elif shape >= 500 or shape not in _BY_STATUS:
            self.shape = ERROR_SHAPES["backendError"]._replace(status=shape)
        else:
            self.shape = _BY_STATUS[shape]
        self.message = message or f"The emulator was told to fail with {shape}."
        super().__init__(self.message)

    def reply(self) -> Json | str:
        """Give the body of an HTTP reply."""
        status, reason, code = self.shape
        if not code:
            return f"<html><title>Error {status}</title></html>"
        error: Json = {"code": status, "message": self.message}
        if reason:
            limit = "Exceeded" in reason or reason == "accessNotConfigured"
            domain = "usageLimits" if limit else "global"
            error["errors"] = [{"domain": domain, "reason": reason, "message": self.message}]
        else:
            error["details"] = [
                {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code}
            ]
        return {"error": error}

    def in_compute_operation(self) -> Json:
        """Give the fields of a Compute operation that failed so."""
        return {
            "error": {"errors": [{"code": self.shape.code, "message": self.message}]},
            "httpErrorStatusCode": self.shape.status,
            "httpErrorMessage": self.shape.reason.upper(),
        }

    def in_gke_operation(self) -> Json:
        """Give the fields of a GKE operation that failed so."""
        special = {"quotaExceeded": 8, "failedPrecondition": 9}
        code = special.get(self.shape.reason) or _GRPC_CODES.get(self.shape.status, 13)
        return {"error": {"code": code, "message": self.message}}


def not_found(path: str) -> Refusal:
    """Say that there is nothing at `path`."""
    return Refusal("notFound", f"The resource '{path}' was not found")


def path_of(link: str) -> str:
    """Cut a URL down to its `projects/...` path."""
    return link[max(link.find("projects/"), 0) :]

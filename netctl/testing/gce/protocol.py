"""Requests, and the shapes in which Google refuses them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = dict[str, Any]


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


class ErrorFormat(NamedTuple):
    """An error's HTTP status, its reason in a reply and its code in an operation."""

    status: int
    reason: str = ""
    code: str = ""
    #: Whether a reply has the code among its `details`, as GKE's do.
    detailed: bool = False


ERROR_SHAPES: Mapping[str, ErrorFormat] = {
    "invalid": ErrorFormat(400, "invalid", "INVALID_USAGE"),
    "badRequest": ErrorFormat(400, "badRequest", "INVALID_ARGUMENT"),
    "resourceNotReady": ErrorFormat(400, "resourceNotReady", "RESOURCE_NOT_READY"),
    "resourceInUseByAnotherResource": ErrorFormat(
        400, "resourceInUseByAnotherResource", "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE"
    ),
    "failedPrecondition": ErrorFormat(400, "failedPrecondition", "FAILED_PRECONDITION"),
    "clusterBusy": ErrorFormat(400, "failedPrecondition", "CLUSTER_ALREADY_HAS_OPERATION", True),
    "authError": ErrorFormat(401, "authError", "UNAUTHENTICATED"),
    "forbidden": ErrorFormat(403, "forbidden", "PERMISSION_DENIED"),
    "rateLimitExceeded": ErrorFormat(403, "rateLimitExceeded", "RATE_LIMIT_EXCEEDED"),
    "userRateLimitExceeded": ErrorFormat(
        403, "userRateLimitExceeded", "RESOURCE_OPERATION_RATE_EXCEEDED"
    ),
    "accessNotConfigured": ErrorFormat(403, "accessNotConfigured", "SERVICE_DISABLED"),
    "quotaExceeded": ErrorFormat(403, "quotaExceeded", "QUOTA_EXCEEDED"),
    "insufficientQuota": ErrorFormat(403, "forbidden", "INSUFFICIENT_QUOTA_REGIONAL", True),
    "notFound": ErrorFormat(404, "notFound", "RESOURCE_NOT_FOUND"),
    "alreadyExists": ErrorFormat(409, "alreadyExists", "RESOURCE_ALREADY_EXISTS"),
    "tooManyRequests": ErrorFormat(429, "rateLimitExceeded", "RATE_LIMIT_EXCEEDED"),
    "backendError": ErrorFormat(503, "backendError", "INTERNAL_ERROR"),
    "detailsOnly": ErrorFormat(403, code="RATE_LIMIT_EXCEEDED", detailed=True),
    "html": ErrorFormat(502),
    "htmlNotFound": ErrorFormat(404),
}
_BY_STATUS = {shape.status: shape for shape in reversed(list(ERROR_SHAPES.values()))}
_GRPC_CODES = {400: 3, 401: 16, 403: 7, 404: 5, 409: 6, 429: 8}


class Refusal(Exception):
    """An error in one of `ERROR_SHAPES`, or with any HTTP status."""

    def __init__(self, shape: str | int, message: str = "") -> None:
        if isinstance(shape, str):
            self.format = ERROR_SHAPES[shape]
        elif shape >= 500 or shape not in _BY_STATUS:
            self.format = ERROR_SHAPES["backendError"]._replace(status=shape)
        else:
            self.format = _BY_STATUS[shape]
        self.message = message or f"The emulator was told to fail with {shape}."
        super().__init__(self.message)

    def reply(self) -> Json | str:
        """Give the body of an HTTP reply."""
        status, reason, code, detailed = self.format
        if not code:
            return f"<html><title>Error {status}</title></html>"
        error: Json = {"code": status, "message": self.message}
        if reason:
            limit = "Exceeded" in reason or reason == "accessNotConfigured"
            domain = "usageLimits" if limit else "global"
            error["errors"] = [{"domain": domain, "reason": reason, "message": self.message}]
        if detailed:
            error["details"] = [
                {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code}
            ]
        return {"error": error}

    def in_compute_operation(self) -> Json:
        """Give the fields of a Compute operation that failed so."""
        return {
            "error": {"errors": [{"code": self.format.code, "message": self.message}]},
            "httpErrorStatusCode": self.format.status,
            "httpErrorMessage": self.format.reason.upper(),
        }

    def in_gke_operation(self) -> Json:
        """Give the fields of a GKE operation that failed so."""
        code = _GRPC_CODES.get(self.format.status, 13)
        if "QUOTA" in self.format.code:
            code = 8
        elif self.format.reason == "failedPrecondition":
            code = 9
        return {"error": {"code": code, "message": self.message}}


def not_found(path: str) -> Refusal:
    """Say that there is nothing at `path`."""
    return Refusal("notFound", f"The resource '{path}' was not found")


def bad_request(message: str) -> Refusal:
    """Refuse as GKE does a request that is wrong in itself."""
    return Refusal("badRequest", message)


def path_of(link: str) -> str:
    """Cut a URL down to its `projects/...` path."""
    return link[max(link.find("projects/"), 0) :]

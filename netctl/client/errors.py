"""What a request to the API server can raise."""

import re
from collections.abc import Sequence
from http import HTTPStatus

import msgspec

from netctl.base.errors import NetctlError
from netctl.base.text import printable, quoted

_MESSAGE_LIMIT = 4096
_STRICT_ERRORS = re.compile(r'((unknown|duplicate) field "[^"]*"(, )?)+')
_WEBHOOK = "admission webhook "
_WITHHELD = "(withheld, as it may quote Secret data)"


class Unreachable(NetctlError):
    """No answer came. If the request was a write, none of it was sent."""


class Silent(Unreachable):
    """A stream was given up because nothing arrived on it for too long."""


class CredentialError(Unreachable):
    """The credential plugin gave nothing usable, so the request was not sent."""


class OutcomeUnknown(NetctlError):
    """A write was sent and no answer came. It may have landed, or may still land."""


class Cause(msgspec.Struct, frozen=True):
    """One of the things that the server found wrong, such as an invalid field."""

    reason: str = ""
    message: str = ""
    field: str = ""


class ApiError(NetctlError):
    """The server, or a proxy in front of it, answered with a failure."""

    def __init__(
        self,
        code: int,
        reason: str = "",
        message: str = "",
        causes: Sequence[Cause] = (),
        retry_after: float | None = None,
    ) -> None:
        super().__init__(code, reason, message)
        self.code = code
        self.reason = reason
        self.message = message
        self.causes = tuple(causes)
        self.retry_after = retry_after

    def __str__(self) -> str:
        status = f"{self.code} {self.reason}".strip()
        cut = "..." if len(self.message) > _MESSAGE_LIMIT else ""
        return printable(f"{self.message[:_MESSAGE_LIMIT]}{cut} ({status})".strip())


class NotFound(ApiError):
    """The API server itself says that an object does not exist.

    That object may be another than the one asked for, such as its namespace: see `is_about`. Any
    other 404, as from a proxy or for a version that is not served, is a plain `ApiError`.
    """

    #: What is missing, such as `configmaps` and `settings`.
    plural = ""
    name = ""

    def is_about(self, plural: str, name: str) -> bool:
        """Say whether this proves that the object of this resource and name is absent."""
        return (self.plural, self.name) == (plural, name)


class AlreadyExists(ApiError):
    """The name is taken."""


class Conflict(ApiError):
    """The object has changed since it was read, or another manager owns an applied field."""


class Invalid(ApiError):
    """The object failed validation. `causes` names the fields."""


class Forbidden(ApiError):
    """RBAC, a quota or an admission rule refused the request."""

    def __str__(self) -> str:
        if " cannot " in self.message and 'User "' in self.message:
            return f"{super().__str__()}; grant that verb to this user in a Role or ClusterRole"
        return super().__str__()


class Unauthorized(ApiError):
    """The server did not accept the credential, even after it was refreshed."""

    def __str__(self) -> str:
        return f"{super().__str__()}; check that the token or client certificate is still valid"


class Gone(ApiError):
    """The resource version or continue token has expired."""


class TooManyRequests(ApiError):
    """The server is shedding load, or a disruption budget forbids an eviction."""


class ServerTimeout(ApiError):
    """The server ran out of time. A write may still land."""


class ResourceVersionTooLarge(ServerTimeout):
    """The server has not reached the resource version asked for, as after a restore of etcd."""


class _Details(msgspec.Struct, rename="camel"):
    name: str = ""
    kind: str = ""
    causes: list[Cause] | None = None
    retry_after_seconds: float | None = None


class _Status(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""
    details: _Details | None = None


_BY_REASON: dict[str, type[ApiError]] = {
    "AlreadyExists": AlreadyExists,
    "Expired": Gone,
    "ServerTimeout": ServerTimeout,
    "Timeout": ServerTimeout,
}
_BY_CODE: dict[int, type[ApiError]] = {
    401: Unauthorized,
    403: Forbidden,
    409: Conflict,
    410: Gone,
    422: Invalid,
    429: TooManyRequests,
    504: ServerTimeout,
}
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
# The server words these itself, from names alone.
_CODES_WITHOUT_VALUES = (401, 403, 404, 409, 410, 429, 504)
_CAUSES_WITHOUT_VALUES = ("FieldValueRequired", "FieldValueForbidden", "FieldValueTooLong")


def error_from_status(code: int, body: bytes, *, secret: bool = False) -> ApiError:
    """Turn a failed reply into a typed error. With `code` 0, the body's own code counts.

    A body that is no `Status` is not shown: a proxy's page can echo the request's headers.
    `secret` says that the request wrote a Secret, which the body does not always tell.
    """
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        status = _Status()
    code = code or status.code or 500
    details = status.details or _Details()
    causes = details.causes or []
    message = status.message or f"{_PHRASES.get(code, 'Failure')}, with no Kubernetes Status"

    kind = _BY_REASON.get(status.reason) or _BY_CODE.get(code, ApiError)
    if kind is ServerTimeout and (
        "Too large resource version" in message
        or any(cause.reason == "ResourceVersionTooLarge" for cause in causes)
    ):
        kind = ResourceVersionTooLarge

    if code in (400, 422, 500) and (unknown := _unknown_fields(message)):
        # The server's own words come after the whole object, where they would be cut off.
        names = ", ".join(map(quoted, unknown))
        advice = (
            "correct its spelling, give the model's field its name= on the wire, or update the CRD"
        )
        causes = [Cause("FieldValueNotSupported", "unknown field", name) for name in unknown]
        return Invalid(422, "Invalid", f"unknown field {names}: {advice}", causes)

    # An admission rule that has "denied" a request chooses both the code and the words.
    may_quote = code not in _CODES_WITHOUT_VALUES or " denied " in message
    if (secret or details.kind == "Secret") and status.message and may_quote:
        causes = [
            c if c.reason in _CAUSES_WITHOUT_VALUES else Cause(c.reason, _WITHHELD, c.field)
            for c in causes
        ]
        found = "; ".join(f"{cause.field}: {cause.message}" for cause in causes)
        message = f"the write to a Secret was rejected: {found or _WITHHELD}"
    if code == 404 and _names_a_missing_object(status, details):
        missing = NotFound(code, status.reason, message, causes)
        missing.plural, missing.name = details.kind, details.name
        return missing
    return kind(code, status.reason, message, causes, details.retry_after_seconds)


def _unknown_fields(message: str) -> list[str]:
    """Find the fields that strict validation, or a server-side apply, did not know."""
    _, strict, found = message.rpartition("strict decoding error: ")
    if strict and _STRICT_ERRORS.fullmatch(found) and not message.startswith(_WEBHOOK):
        return re.findall(r'unknown field "([^"]*)"', found)
    if message.startswith("failed to create typed patch object"):
        return re.findall(r"\s\.(\S+): field not declared in schema", message)
    return []


def is_bare_404(error: BaseException) -> bool:
    """Say whether this is a 404 that names no object, and so proves nothing."""
    return isinstance(error, ApiError) and error.code == 404 and not isinstance(error, NotFound)


def _names_a_missing_object(status: _Status, details: _Details) -> bool:
    # The server also passes on the 404s of webhooks, kubelets and unknown paths, in these words.
    passed_on = status.message.startswith((_WEBHOOK, "the server could not find "))
    return status.reason == "NotFound" and bool(details.name and details.kind) and not passed_on

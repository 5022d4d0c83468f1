"""Google's error replies, turned into `CloudError`."""

from collections.abc import Iterable

import msgspec

from netctl.cloud.errors import CloudError, Failure

# In order of precedence, in lower case and without underscores: each has two spellings.
_REASONS = {
    "ratelimitexceeded": Failure.UNAVAILABLE,
    "userratelimitexceeded": Failure.UNAVAILABLE,
    "resourceoperationrateexceeded": Failure.UNAVAILABLE,
    "accessnotconfigured": Failure.DISABLED,
    "servicedisabled": Failure.DISABLED,
    "quotaexceeded": Failure.QUOTA,
    "resourcenotready": Failure.BUSY,
    "resourceinusebyanotherresource": Failure.IN_USE,
    "clusteralreadyhasoperation": Failure.BUSY,
    "failedprecondition": Failure.BUSY,
}
_STATUSES = {
    401: Failure.UNAUTHENTICATED,
    403: Failure.FORBIDDEN,
    404: Failure.NOT_FOUND,
    409: Failure.EXISTS,
}


class _Detail(msgspec.Struct):
    reason: str = ""


class _Error(msgspec.Struct):
    message: str = ""
    status: str = ""
    errors: list[_Detail] = []
    details: list[_Detail] = []


class _Reply(msgspec.Struct):
    error: _Error


def classify(status: int, reasons: Iterable[str]) -> Failure:
    """Decide a failure's kind from its HTTP status and reason codes, never from its wording."""
    if status in (408, 429) or not 400 <= status < 500:
        return Failure.UNAVAILABLE
    given = {reason.replace("_", "").lower() for reason in reasons}
    named = (kind for reason, kind in _REASONS.items() if reason in given)
    return next(named, _STATUSES.get(status, Failure.INVALID))


def from_reply(method: str, status: int, body: bytes) -> CloudError:
    """Explain a failed call. A reply that is not Google's proves nothing, not even a 404."""
    try:
        error = msgspec.json.decode(body, type=_Reply).error
    except (msgspec.DecodeError, UnicodeDecodeError):
        return CloudError(f"{method}: HTTP {status} from something other than the Google API")
    reasons = [error.status, *(detail.reason for detail in (*error.errors, *error.details))]
    return CloudError(f"{method}: HTTP {status}: {error.message}", classify(status, reasons))

"""Google's error replies, turned into `CloudError`."""

import re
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
    "insufficientquotaregional": Failure.QUOTA,
    "insufficientquotaproject": Failure.QUOTA,
    "resourcenotready": Failure.BUSY,
    "resourceinusebyanotherresource": Failure.IN_USE,
    "clusteralreadyhasoperation": Failure.BUSY,
}
_STATUSES = {
    401: Failure.UNAUTHENTICATED,
    403: Failure.FORBIDDEN,
    404: Failure.NOT_FOUND,
    409: Failure.EXISTS,
}
# When GKE is busy it may leave out the reason code, but its message names the other operation.
_OPERATION_ID = re.compile(r"\boperation-[0-9]")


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
    """Decide a failure's kind from its HTTP status and reason codes."""
    if status in (408, 429) or not 400 <= status < 500:
        return Failure.UNAVAILABLE
    given = _spelt_alike(reasons)
    named = (kind for reason, kind in _REASONS.items() if reason in given)
    return next(named, _STATUSES.get(status, Failure.INVALID))


def from_reply(method: str, status: int, body: bytes) -> CloudError:
    """Explain a failed call. A reply that is not Google's proves nothing, not even a 404."""
    try:
        error = msgspec.json.decode(body, type=_Reply).error
    except (msgspec.DecodeError, UnicodeDecodeError):
        error = None
    details = (*error.errors, *error.details) if error else ()
    reasons = _spelt_alike([error.status if error else "", *(detail.reason for detail in details)])
    if error is None or (status == 404 and "notfound" not in reasons):
        return CloudError(f"{method}: HTTP {status} from something other than the Google API")
    busy = "failedprecondition" in reasons and _OPERATION_ID.search(error.message)
    kind = Failure.BUSY if busy else classify(status, reasons)
    return CloudError(f"{method}: HTTP {status}: {error.message}", kind)


def _spelt_alike(reasons: Iterable[str]) -> set[str]:
    return {reason.replace("_", "").lower() for reason in reasons}

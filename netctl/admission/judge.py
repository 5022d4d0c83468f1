"""From a request to a response. Only a hook that returns in time, with no error, admits."""

import asyncio
import base64
import time
from typing import Any, cast

import msgspec

from netctl.admission.hook import Hook
from netctl.admission.reads import Reads
from netctl.admission.review import Refused, Review
from netctl.admission.wire import Request
from netctl.api.codec import DecodeError, Json
from netctl.api.kinds import Kind, ModelKind
from netctl.api.model import Model
from netctl.api.patch.edit import mutation
from netctl.api.validation.fields import Field
from netctl.api.validation.findings import MAX_FINDINGS, Reason
from netctl.api.validation.schema import unknown_fields
from netctl.base import logs
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.metrics import Value
from netctl.base.text import printable, quoted

log = logs.get_logger(__name__)

# Shares of the API server's timeout. Reads end first, so that a hook can say which one failed, and
# the hook next, so that the refusal arrives even where the failure policy is Ignore.
_READS_SHARE = 0.8
_HOOK_SHARE = 0.9
_REASONS = {400: "BadRequest", 403: "Forbidden", 422: "Invalid", 500: "InternalError"}
_ON_EVERY_OBJECT = ("apiVersion", "kind", "metadata", "status")


class _Header(Model):
    api_version: str | None = None
    kind: str | None = None


_read_header = msgspec.json.Decoder(_Header).decode


async def judge(
    hook: Hook[Any], request: Request, reads: Reads, timeout: float, panics: Value
) -> Json:
    """Return the response to a request that the API server will wait `timeout` seconds for."""
    if request.operation not in hook.operations:
        return {"allowed": True}
    raw = request.old_object if request.operation == "DELETE" else request.object
    try:
        _check_kinds(hook.kind, request, raw)
        obj = hook.kind.decode(raw)
    except (DecodeError, ValueError) as error:
        return _refusal(400, f"cannot review this as a {hook.kind.name}: {error}")
    started = time.monotonic()
    review = Review(request, hook.kind, reads, started + timeout * _READS_SHARE)
    outer = logs.scope.set(review)
    try:
        response = await _run(hook, obj, raw, review, timeout * _HOOK_SHARE, panics)
    finally:
        logs.scope.reset(outer)
    if review.findings.warnings:
        response["warnings"] = review.findings.warnings
    return response


async def _run(
    hook: Hook[Any], obj: Any, raw: msgspec.Raw, review: Review[Any], limit: float, panics: Value
) -> Json:
    deadline, timer = time.monotonic() + limit, asyncio.timeout(limit)
    response: Json = {}
    try:
        async with timer:
            response = await _call(hook, obj, raw, review)
    except Refused as error:
        return _refusal(403, "; ".join([str(error), *map(str, review.findings.errors)]))
    except NetctlError as error:
        log.error("a webhook failed", error=str(error))
        return _refusal(500, str(error))
    except (Exception, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        if not timer.expired():
            panics.value += 1
            log.error("a webhook raised an exception", exc_info=error)
            # Its message might hold anything, and the requester is not the operator.
            return _refusal(500, f"the webhook raised {type(error).__name__}; see its log")
    # A hook can block the loop or swallow its cancellation, and so return late.
    if timer.expired() or time.monotonic() > deadline:
        log.error("a webhook timed out", seconds=limit)
        return _refusal(500, f"the webhook did not finish within {limit:g} s")
    return response


async def _call(hook: Hook[Any], obj: Any, raw: msgspec.Raw, review: Review[Any]) -> Json:
    if hook.strict and review.operation != "DELETE":
        _forbid_unknown(cast(ModelKind, hook.kind), raw, review)
    changes = mutation(hook.kind, bytes(raw), obj) if hook.verb == "mutate" else None
    if await cast(Any, hook.handler)(obj, review) is not None:
        # `return False` must not admit.
        raise ConfigError(
            "a hook returns nothing: it reports with review.field(...) or raises Refused, "
            "and a mutator changes its object in place"
        )
    if review.findings.errors:
        return _invalid(hook.kind, review)
    if changes is None or not (steps := changes()):
        return {"allowed": True}
    patch = base64.b64encode(msgspec.json.encode(steps)).decode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": patch}


def _check_kinds(kind: Kind[Any], request: Request, raw: msgspec.Raw) -> None:
    named = [(k.group, k.version, k.kind) for k in [request.kind] if k]
    for obj in (raw, request.old_object) if request.operation == "UPDATE" else (raw,):
        if bytes(memoryview(obj)[:1]) != b"{":
            raise DecodeError(f"the {'' if obj is request.object else 'old '}object is missing")
        header = _read_header(obj)
        group, _, version = (header.api_version or kind.api_version).rpartition("/")
        named.append((group, version, header.kind or kind.name))
    for group, version, name in named:
        if (group, name) != (kind.group, kind.name) or kind.version not in ("*", version):
            api_version = f"{group}/{version}".removeprefix("/")
            raise DecodeError(f"it is a {quoted(name)} of {quoted(api_version)}")


def _forbid_unknown(kind: ModelKind, raw: msgspec.Raw, review: Review[Any]) -> None:
    whole = msgspec.json.decode(raw)
    body = {key: value for key, value in whole.items() if key not in _ON_EVERY_OBJECT}
    for field in unknown_fields(Field(body, review.findings), kind.model):
        field.forbidden("is not a known field")


def _invalid(kind: Kind[Any], review: Review[Any]) -> Json:
    errors = review.findings.errors
    internal = any(error.reason is Reason.INTERNAL for error in errors)
    verdict = "could not be checked" if internal else "is invalid"
    message = f"{kind.name} {quoted(review.name)} {verdict}: {'; '.join(map(str, errors))}"
    if review.findings.full:
        message += f"; checking stopped at {MAX_FINDINGS} errors"
    response = _refusal(500 if internal else 422, message)
    causes = [{"field": e.field, "reason": e.reason, "message": e.message} for e in errors]
    about = {"group": kind.group, "kind": kind.name, "name": review.name}
    response["status"]["details"] = about | {"causes": causes}
    return response


def _refusal(code: int, message: str) -> Json:
    status = {"status": "Failure", "code": code, "reason": _REASONS[code]}
    return {"allowed": False, "status": status | {"message": printable(message)}}

"""From an admission request to its response. A hook admits by returning in time with no error."""

import asyncio
import base64
import time
from typing import Any, cast

import msgspec

from netctl.admission import wire
from netctl.admission.hook import Hook
from netctl.admission.pacing import Pacer
from netctl.admission.reads import Reads
from netctl.admission.review import Refused, Review
from netctl.admission.wire import Request
from netctl.api.codec import DecodeError, Json
from netctl.api.kinds import Kind, ModelKind, read_meta
from netctl.api.model import Model
from netctl.api.patch.edit import mutation
from netctl.api.validation.fields import Field, comparable
from netctl.api.validation.findings import MAX_FINDINGS, Reason
from netctl.api.validation.schema import unknown_fields
from netctl.base import logs
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.text import printable, quoted

log = logs.get_logger(__name__)

# Shares of the API server's timeout. Reads end first, so that a hook can say which one failed, and
# the hook next, so that the refusal arrives even where the failure policy is Ignore.
_READS_SHARE = 0.8
_HOOK_SHARE = 0.9
_REASONS = {400: "BadRequest", 403: "Forbidden", 422: "Invalid", 500: "InternalError"}
# The API server rewrites the last two with any update.
_CHANGED_WITH_FINALIZERS = {"finalizers": None, "managedFields": None, "resourceVersion": None}


class _Header(Model):
    api_version: str | None = None
    kind: str | None = None


_read_header = msgspec.json.Decoder(_Header).decode


class AdmissionResponder:
    """Answers the AdmissionReviews of one hook."""

    max_bytes = wire.MAX_BYTES

    def __init__(self, hook: Hook[Any], reads: Reads, pacer: Pacer) -> None:
        self.path, self.timeout = hook.path, hook.timeout
        self._hook, self._reads, self._pacer = hook, reads, pacer

    async def answer(self, body: bytes, arrived: float, timeout: float) -> wire.Answer:
        """Answer a request for which the API server waits `timeout` seconds from `arrived`."""
        envelope = wire.parse(body)
        request = envelope.request
        response, crashed = await self._respond(request, arrived, timeout)
        intervenes = not response["allowed"] or "patch" in response
        # A failed read or a timeout says nothing about the object, so it is never waived.
        undecided = response.get("status", {}).get("code") == 500 and not crashed
        if intervenes and not undecided and _only_removes_finalizers(request):
            # Asking again, about an update that changes nothing, shows which objections are to
            # the stored object. Those must not keep it from being deleted. Nor may a patch, which
            # would give the validators a change to object to.
            unchanged = msgspec.structs.replace(request, object=request.old_object)
            baseline, _ = await self._respond(unchanged, arrived, timeout)
            in_time = time.monotonic() < arrived + timeout * _HOOK_SHARE
            if in_time and _objections(response) <= _objections(baseline, finalizers=False):
                response = {"allowed": True}
        result: wire.Result = "allowed"
        if not response["allowed"]:
            result = "error" if response["status"]["code"] == 500 else "refused"
        return wire.Answer(envelope.answer(response), result, crashed)

    async def _respond(self, request: Request, arrived: float, timeout: float) -> tuple[Json, bool]:
        """Return the response, and whether the hook raised an unexpected exception."""
        kind = self._hook.kind
        if request.operation not in self._hook.operations:
            return {"allowed": True}, False
        raw = request.old_object if request.operation == "DELETE" else request.object
        try:
            _check_kinds(kind, request, raw)
            obj = kind.decode(raw)
            if request.operation == "DELETE" and not request.name:
                # When a collection is deleted, the API server names none of its objects.
                request = msgspec.structs.replace(request, name=read_meta(raw).name)
        except (DecodeError, ValueError) as error:
            return _refusal(400, f"cannot review this as a {kind.name}: {error}"), False
        review = Review(request, kind, self._reads, arrived + timeout * _READS_SHARE)
        outer = logs.scope.set(review)
        try:
            response, crashed = await self._run(obj, raw, review, arrived, timeout * _HOOK_SHARE)
        finally:
            logs.scope.reset(outer)
        if warnings := review.findings.warnings:
            response["warnings"] = warnings
        return response, crashed

    async def _run(
        self, obj: Any, raw: msgspec.Raw, review: Review[Any], arrived: float, limit: float
    ) -> tuple[Json, bool]:
        deadline = arrived + limit
        timer = asyncio.timeout(deadline - time.monotonic())
        response: Json = {}
        try:
            async with timer:
                response = await self._call(obj, raw, review)
        except Refused as error:
            return _refusal(403, "; ".join([str(error), *map(str, review.findings.errors)])), False
        except NetctlError as error:
            log.error("a webhook failed", error=str(error))
            return _refusal(500, str(error)), False
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if not timer.expired():
                log.error("a webhook raised an exception", exc_info=error)
                # The exception's message could hold a secret, so the requester gets only its type.
                message = f"the webhook raised {type(error).__name__}; see its log"
                return _refusal(500, message), True
        # A hook can block the loop or swallow its cancellation, and so return late.
        if timer.expired() or time.monotonic() > deadline:
            log.error("a webhook timed out", seconds=limit)
            return _refusal(500, f"the webhook did not finish within {limit:g} s"), False
        return response, False

    async def _call(self, obj: Any, raw: msgspec.Raw, review: Review[Any]) -> Json:
        hook = self._hook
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
        if changes is None:
            return {"allowed": True}
        await self._pacer.resume(len(raw))
        if not (steps := changes()):
            return {"allowed": True}
        patch = base64.b64encode(msgspec.json.encode(steps)).decode()
        return {"allowed": True, "patchType": "JSONPatch", "patch": patch}


def _only_removes_finalizers(request: Request) -> bool:
    """Say whether an update takes finalizers off a terminating object, and changes nothing else."""
    if request.operation != "UPDATE":
        return False
    old, new = (Field(msgspec.json.decode(raw)) for raw in (request.old_object, request.object))
    if not (old.at("metadata.deletionTimestamp").string() and new["metadata"].mapping()):
        return False
    had, has = ({item.string() for item in obj.at("metadata.finalizers")} for obj in (old, new))
    for obj in (old, new):
        obj.value["metadata"] |= _CHANGED_WITH_FINALIZERS
    return has < had and bool(comparable(old.value) == comparable(new.value))


def _objections(response: Json, *, finalizers: bool = True) -> set[tuple[object, object]]:
    """Return what a response refuses for: each field error, or else its code and message."""
    if response["allowed"]:
        return set()
    status = response["status"]
    if "details" not in status:
        return {(status["code"], status["message"])}
    return {
        (cause["field"], cause["reason"])
        for cause in status["details"]["causes"]
        if finalizers or not cause["field"].startswith("metadata.finalizers")
    }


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
    body = msgspec.json.decode(raw) | {"metadata": None}
    for field in unknown_fields(Field(body, review.findings), kind.model):
        field.forbidden("is not a known field")


def _invalid(kind: Kind[Any], review: Review[Any]) -> Json:
    errors = review.findings.errors
    internal = any(error.reason == Reason.INTERNAL for error in errors)
    summary = "could not be checked" if internal else "is invalid"
    message = f"{kind.name} {quoted(review.name)} {summary}: {'; '.join(map(str, errors))}"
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

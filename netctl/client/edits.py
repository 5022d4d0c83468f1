"""The verbs that change part of a stored object."""

import builtins
import contextlib
import inspect
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, TypeVar, overload

import msgspec

from netctl.api import builtin
from netctl.api.codec import Json, dump
from netctl.api.conditions import OneTransition
from netctl.api.kinds import kind_of, read_meta
from netctl.api.patch.edit import Edit, Patch
from netctl.base.backoff import Backoff
from netctl.base.errors import ConfigError
from netctl.client import lists
from netctl.client.core import Ref
from netctl.client.deletes import proves_gone
from netctl.client.errors import ApiError, Conflict, Forbidden, Invalid, NotFound
from netctl.client.reads import Reads
from netctl.client.targets import Target, version_read

T = TypeVar("T")
_Patch = Mapping[str, Any] | list[Json]

_MERGE_PATCH = "application/merge-patch+json"
_JSON_PATCH = "application/json-patch+json"
_MODIFY_ATTEMPTS = 5
_BETWEEN_ATTEMPTS = Backoff(0.010, 0.010, jitter=0.1)

#: Hashes of the edits that gave empty values to an object, by its UID, and that the server ignored.
_ignored: set[int] = set()
_MOST_IGNORED = 100_000


class Edits(Reads):
    """`patch`, `edit`, `update`, `modify` and the finalizer edits."""

    @overload
    async def patch(
        self, obj: Ref[T], patch: _Patch, *, status: bool = False, strategic: bool = False
    ) -> T: ...

    @overload
    async def patch(
        self, obj: T, patch: _Patch, *, status: bool = False, strategic: bool = False
    ) -> T: ...

    async def patch(
        self,
        obj: T | Ref[T],
        patch: _Patch,
        *,
        status: bool = False,
        strategic: bool = False,
    ) -> T:
        """Send a merge patch (a dict) or a JSON patch (a list), whatever the object's version.

        If `obj` has been deleted, this raises `NotFound`, even if another object now has its name.
        """
        target: Target[T] = await self._target(obj, status)
        media = "application/strategic-merge-patch+json" if strategic else _MERGE_PATCH
        if isinstance(patch, builtins.list):
            media = _JSON_PATCH
        if not target.meta.uid:
            return await self._store(
                target, "PATCH", target.path(status=status), dump(patch), media
            )
        return await self._patch_same(target, dump(patch), media, status)

    @contextlib.asynccontextmanager
    async def edit(self, obj: T, *, status: bool = False) -> AsyncIterator[T]:
        """Change an object in place, and send what differs on leaving the block.

        Nothing is sent if nothing changed or the block raises. Fields that the model does not
        declare are kept. It raises `Conflict` if the object has changed since it was read;
        otherwise `obj` ends up as the server stored it, ready for the next edit. After any
        failure it is as it was before the block.
        """
        edit = Edit(obj)
        try:
            with OneTransition():
                yield obj
            fresh = await self._save(edit, status)
        except BaseException:
            edit.undo()
            raise
        if fresh is not None:
            edit.kind.overwrite(obj, fresh)

    async def update(self, obj: T, *, status: bool = False) -> T:
        """Store an object that you read and changed. Like `edit`, at the cost of one more read.

        With `status`, changes to anything but the status are ignored.
        """
        target = await self._target(obj)
        raw = await self._read_unchanged(target)
        edit = Edit(obj, raw)
        patch = edit.patch_for(raw)
        if status:
            patch = {"status": patch["status"]} if "status" in patch else {}
        return await self._send_edit(edit, patch, status) or target.kind.decode(raw)

    @overload
    async def modify(
        self, obj: Ref[T], change: Callable[[T], object], *, status: bool = False
    ) -> T: ...

    @overload
    async def modify(self, obj: T, change: Callable[[T], object], *, status: bool = False) -> T: ...

    async def modify(
        self, obj: T | Ref[T], change: Callable[[T], object], *, status: bool = False
    ) -> T:
        """Read afresh, call `change` on the object and store it; on a conflict, up to 5 times.

        `change` changes its argument in place, and may be async. If `obj` has been deleted, this
        raises `NotFound`, even if another object now has its name.
        """
        target: Target[T] = await self._target(obj)
        for failures in range(_MODIFY_ATTEMPTS - 1):
            with contextlib.suppress(Conflict):
                return await self._modify_once(target, change, status)
            await self._clock.sleep(_BETWEEN_ATTEMPTS.delay(failures))
        return await self._modify_once(target, change, status)

    async def add_finalizer(self, obj: object, name: str) -> None:
        """Store a finalizer, unless it is there, and refresh `obj`. Conditional, like `edit`."""
        finalizers = kind_of(obj).meta(obj).finalizers
        if name not in finalizers:
            await self._set_finalizers(obj, [*finalizers, name])

    async def remove_finalizer(self, obj: object, name: str) -> None:
        """Remove a finalizer, if it is there, and refresh `obj`. Conditional, like `edit`."""
        finalizers = kind_of(obj).meta(obj).finalizers
        if name in finalizers:
            try:
                await self._set_finalizers(obj, [other for other in finalizers if other != name])
            except ApiError as error:
                if not proves_gone(error, await self._target(obj)):
                    raise

    async def _patch_same(self, target: Target[T], patch: Patch, media: str, status: bool) -> T:
        """Send a patch that fails on an object that has only taken the target's name."""
        path, uid = target.path(status=status), target.meta.uid
        if isinstance(patch, builtins.list):
            patch = [{"op": "test", "path": "/metadata/uid", "value": uid}, *patch]
        else:
            metadata = {"uid": uid} | (patch.get("metadata") or {})
            patch = patch | {"metadata": metadata}
            if status and builtin.namespaced(target.kind.group, target.kind.name) is None:
                # A custom resource's status ignores the UID. The version tells as much, and if
                # that is out of date, a read does.
                version = {"resourceVersion": target.meta.resource_version}
                with contextlib.suppress(Conflict):
                    first = patch | {"metadata": version | metadata}
                    return await self._store(target, "PATCH", path, first, media)
                with contextlib.suppress(Forbidden):
                    await self._read_same(target)
        try:
            return await self._store(target, "PATCH", path, patch, media)
        except Invalid as error:
            # The server refuses to change a UID, and names no field if a JSON patch's test fails.
            if any(cause.field == "metadata.uid" for cause in error.causes):
                raise _replaced(target) from None
            if media == _JSON_PATCH and not error.causes:
                with contextlib.suppress(Forbidden):
                    await self._read_same(target)
            raise

    async def _modify_once(
        self, target: Target[T], change: Callable[[T], object], status: bool
    ) -> T:
        raw = await self._read_same(target)
        edit = Edit(target.kind.decode(raw), fresh=True)
        with OneTransition():
            if inspect.isawaitable(outcome := change(edit.obj)):
                await outcome
        return await self._send_edit(edit, edit.patch_for(raw), status) or edit.obj

    async def _save(self, edit: Edit[T], status: bool) -> T | None:
        """Store an edit, reading the object first only if the patch cannot be made without."""
        if (patch := edit.patch()) == {}:
            return None
        if patch is not None:
            try:
                return await self._send_edit(edit, patch, status)
            except Invalid as error:
                # A JSON patch whose test or path fails is refused without naming any field.
                if error.causes or isinstance(patch, dict):
                    raise
        raw = await self._read_unchanged(await self._target(edit.obj))
        return await self._send_edit(edit, edit.patch_for(raw), status)

    async def _send_edit(self, edit: Edit[T], patch: Patch, status: bool) -> T | None:
        """Do `_send_patch`, unless the server is known to ignore this edit.

        A built-in kind drops most empty values, but not all, and only trying tells which.
        """
        kind = edit.kind
        is_built_in = builtin.namespaced(kind.group, kind.name) is not None
        if not (patch and is_built_in and not self._dry_run and (empties := edit.added_empties())):
            return await self._send_patch(edit.obj, patch, status)
        meta = kind.meta(edit.obj)
        if (mark := hash((meta.uid, status, empties))) in _ignored:
            return None
        fresh = await self._send_patch(edit.obj, patch, status)
        if fresh and meta.uid and kind.meta(fresh).resource_version == meta.resource_version:
            if len(_ignored) >= _MOST_IGNORED:
                _ignored.clear()
            _ignored.add(mark)
        return fresh

    async def _set_finalizers(self, obj: object, finalizers: builtins.list[str]) -> None:
        fresh = await self._send_patch(obj, {"metadata": {"finalizers": finalizers}}, False)
        kind_of(obj).overwrite(obj, fresh)

    async def _read_same(self, target: Target[T]) -> bytes:
        """Read the object, and never one that has only taken its name."""
        raw = await self._read(target, lists.accept(target.kind))
        if target.meta.uid and read_meta(raw).uid != target.meta.uid:
            raise _replaced(target)
        return raw

    async def _read_unchanged(self, target: Target[T]) -> bytes:
        version = version_read(target)
        raw = await self._read(target, lists.accept(target.kind))
        if read_meta(raw).resource_version != version:
            message = f"{target.kind.name} {target.meta.key} has changed since it was read"
            raise Conflict(409, "Conflict", message)
        return raw

    async def _send_patch(self, obj: T, patch: Patch, status: bool) -> T | None:
        """Send a patch on condition that the object is as it was read; None if it is empty."""
        if isinstance(patch, dict):
            if patch.get("status") == {}:  # only made so that it could be edited
                del patch["status"]
            changed = set(patch)
        else:
            changed = {step["path"].split("/")[1] for step in patch}
        if not changed:
            return None
        if status and changed != {"status"}:
            raise ConfigError(f"an edit of a {kind_of(obj).name}'s status can change nothing else")
        target = await self._target(obj, "status" in changed)
        if "status" in changed and not status and target.resource.has_status:
            raise ConfigError(
                f"the server would ignore this change to the status of a {target.kind.name}: "
                "make it with ctx.status(obj), or pass status=True"
            )
        body, media = _conditional(patch, version_read(target), target.meta.uid)
        fresh = await self._store(target, "PATCH", target.path(status=status), body, media)
        if self._dry_run:
            target.kind.remember(fresh, None)  # the server holds something else
        return fresh


def _replaced(target: Target[Any]) -> NotFound:
    name = f"{target.kind.name} {target.meta.key}"
    gone = NotFound(404, "NotFound", f"{name} was deleted, and another has taken its name")
    gone.plural, gone.name = target.resource.plural, target.meta.name
    return gone


def _conditional(patch: Patch, version: str, uid: str) -> tuple[object, str]:
    """Return the body and media type of a patch that fails on any other version or object."""
    conditions = {"resourceVersion": version} | ({"uid": uid} if uid else {})
    if isinstance(patch, dict):
        return patch | {"metadata": (patch.get("metadata") or {}) | conditions}, _MERGE_PATCH
    steps = [{"op": "replace", "path": f"/metadata/{k}", "value": v} for k, v in conditions.items()]
    # A test compares strings byte by byte, so they must be escaped as Go escapes them.
    body = msgspec.json.encode(patch + steps)
    for character in "<>&\u2028\u2029":
        body = body.replace(character.encode(), b"\\u%04x" % ord(character))
    return msgspec.Raw(body), _JSON_PATCH

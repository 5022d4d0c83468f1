"""The verbs that change part of a stored object."""

import builtins
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, TypeVar, overload

import msgspec

from netctl.api.codec import Json, dump
from netctl.api.kinds import kind_of, read_meta
from netctl.api.patch import merge as patches
from netctl.base.errors import ConfigError
from netctl.client.core import Ref
from netctl.client.errors import Conflict, NotFound
from netctl.client.reads import Reads
from netctl.client.targets import Target, version_read

T = TypeVar("T")
_Patch = Mapping[str, Any] | list[Json]

_MERGE_PATCH = "application/merge-patch+json"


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
        """Send a merge patch (a dict) or a JSON patch (a list), whatever the object's version."""
        target: Target[T] = await self._target(obj, status)
        media = "application/strategic-merge-patch+json" if strategic else _MERGE_PATCH
        if isinstance(patch, builtins.list):
            media = "application/json-patch+json"
        return await self._store(target, "PATCH", target.path(status=status), dump(patch), media)

    @contextlib.asynccontextmanager
    async def edit(self, obj: T, *, status: bool = False) -> AsyncIterator[T]:
        """Change an object in place, and send what differs on leaving the block.

        Nothing is sent if nothing changed or the block raises. Fields that the model does not
        declare are kept. It raises `Conflict` if the object has changed since it was read;
        otherwise `obj` ends up as the server stored it, ready for the next edit. After any
        failure it is as it was before the block.
        """
        kind, before = kind_of(obj), dump(obj)
        try:
            yield obj
            after = dump(obj)
            if status and after | {"status": None} != before | {"status": None}:
                raise ConfigError(f"an edit of a {kind.name}'s status can change nothing else")
            fresh = await self._save(obj, before, after, None, status)
        except BaseException:
            kind.overwrite(obj, kind.decode(msgspec.json.encode(before)))
            raise
        if fresh is not None:
            kind.overwrite(obj, fresh)

    async def update(self, obj: T, *, status: bool = False) -> T:
        """Store an object that you read and changed. Like `edit`, at the cost of one more read."""
        target = await self._target(obj)
        raw = await self._read_unchanged(target)
        current = target.kind.decode(raw)
        return await self._save(obj, dump(current), dump(obj), raw, status) or current

    @overload
    async def modify(
        self, obj: Ref[T], change: Callable[[T], object], *, status: bool = False
    ) -> T: ...

    @overload
    async def modify(self, obj: T, change: Callable[[T], object], *, status: bool = False) -> T: ...

    async def modify(
        self, obj: T | Ref[T], change: Callable[[T], object], *, status: bool = False
    ) -> T:
        """Read afresh, call `change` on the object and store it; on a conflict, up to 5 times."""
        import tenacity

        target: Target[T] = await self._target(obj)
        async for attempt in tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Conflict),
            stop=tenacity.stop_after_attempt(5),
            wait=tenacity.wait_random(0.010, 0.011),
            sleep=self._clock.sleep,
            reraise=True,
        ):
            with attempt:
                fresh = await self.get(target.kind, target.meta.name, target.meta.namespace)
                async with self.edit(fresh, status=status):
                    change(fresh)
        return fresh

    async def add_finalizer(self, obj: object, name: str) -> None:
        """Store a finalizer, unless it is there, and refresh `obj`. Conditional, like `edit`."""
        finalizers = kind_of(obj).meta(obj).finalizers
        if name not in finalizers:
            await self._set_finalizers(obj, [*finalizers, name])

    async def remove_finalizer(self, obj: object, name: str) -> None:
        """Remove a finalizer, if it is there, and refresh `obj`. Conditional, like `edit`."""
        finalizers = kind_of(obj).meta(obj).finalizers
        if name in finalizers:
            with contextlib.suppress(NotFound):
                await self._set_finalizers(obj, [other for other in finalizers if other != name])

    async def _save(
        self, obj: T, before: Json, after: Json, raw: bytes | None, status: bool
    ) -> T | None:
        kind = kind_of(obj)
        if status:
            before, after = ({"status": view.get("status") or {}} for view in (before, after))
        patch = patches.merge_patch(before, after)
        if not patch:
            return None
        target = await self._target(obj, "status" in patch)
        if "status" in patch and not status and target.resource.has_status:
            raise ConfigError(
                f"the server would ignore this change to the status of a {kind.name}: "
                "make it with ctx.status(obj), or pass status=True"
            )
        # Even a dict may be partial, if a cache's transform has trimmed it.
        if patches.replaces_objects(before, patch) or patches.moves_objects(before, after):
            raw = raw or await self._read_unchanged(target)
            if not patches.lines_up(before, dump(kind.decode(raw)), patch):
                raise ConfigError(
                    f"a list in this copy of {kind.name} {target.meta.key} was trimmed or changed "
                    "before the edit, so storing it would lose data: use `modify`"
                )
            whole = msgspec.json.decode(raw)
            patch = patches.merge_patch(whole, patches.carry_over(whole, before, after))
        return await self._patch_unchanged(target, patch, status)

    async def _set_finalizers(self, obj: T, finalizers: builtins.list[str]) -> None:
        target = await self._target(obj)
        patch = {"metadata": {"finalizers": finalizers}}
        target.kind.overwrite(obj, await self._patch_unchanged(target, patch, False))

    async def _read_unchanged(self, target: Target[T]) -> bytes:
        raw = await self.transport.request("GET", target.path())
        if read_meta(raw).resource_version != version_read(target):
            message = f"{target.kind.name} {target.meta.key} has changed since it was read"
            raise Conflict(409, "Conflict", message)
        return raw

    async def _patch_unchanged(self, target: Target[T], patch: Json, status: bool) -> T:
        conditions = {"resourceVersion": version_read(target), "uid": target.meta.uid}
        patch["metadata"] = patch.get("metadata", {}) | conditions
        return await self._store(target, "PATCH", target.path(status=status), patch, _MERGE_PATCH)

"""The API client. Every method takes and gives objects in any of the three forms."""

import asyncio
import builtins
import contextlib
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar, overload

import msgspec

from netctl.api.codec import Json, dump
from netctl.api.kinds import KindLike, as_kind, kind_of, read_meta
from netctl.api.model import ObjectMeta
from netctl.api.selectors import Fields, Labels, Selector, field_selector
from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.errors import ConfigError
from netctl.base.metrics import Registry
from netctl.client import lists, patches
from netctl.client.config import Config, load_config
from netctl.client.discovery import Discovery, is_segment
from netctl.client.errors import ApiError, Conflict, NotFound, OutcomeUnknown, error_from_status
from netctl.client.targets import Target, owned, require_same_owner, version_read
from netctl.client.transport import Transport, TransportSettings
from netctl.client.writes import Write, write_guard

T = TypeVar("T")
_Patch = Mapping[str, Any] | list[Json]

_MERGE_PATCH = "application/merge-patch+json"
_WATCH_SECONDS = 30
_OTHER_UID = re.compile("UID in (the )?precondition")  # the server has both wordings


@dataclass(frozen=True)
class Ref(Generic[T]):
    """Names an object to write to when you do not hold it: `Ref(V1Node, "node-1")`."""

    kind: KindLike[T]
    name: str
    namespace: str = ""


class WatchEvent(NamedTuple, Generic[T]):
    """`type` is `ADDED`, `MODIFIED` or `DELETED`."""

    type: str
    object: T


class Client:
    """Reads and writes straight to the API server: `async with Client() as client`.

    Without a `config`, it finds one as kubectl would, or uses the pod's service account.
    """

    transport: Transport
    discovery: Discovery

    def __init__(
        self,
        config: Config | None = None,
        *,
        field_manager: str = "netctl",
        settings: TransportSettings | None = None,
        metrics: Registry | None = None,
        clock: Clock = REAL_CLOCK,
    ) -> None:
        self._config, self._settings = config, settings or TransportSettings()
        self._manager, self._metrics, self._clock = field_manager, metrics, clock
        self._listeners: builtins.list[Callable[[Write], None]] = []

    async def __aenter__(self) -> Self:
        config = self._config or await asyncio.to_thread(load_config)
        self.transport = Transport(
            config,
            self._settings,
            user_agent=self._manager,
            metrics=self._metrics,
            clock=self._clock,
        )
        self.discovery = Discovery(self.transport)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.transport.close()

    @contextlib.contextmanager
    def reporting_writes(self, listener: Callable[[Write], None]) -> Iterator[None]:
        """Call `listener` after each write through this client, before the write returns."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def get(self, kind: KindLike[T], name: str, namespace: str = "") -> T:
        """Read one object, or raise `NotFound`."""
        ref: Ref[T] = Ref(kind, name, namespace)
        target: Target[T] = await self._target(ref)
        media = lists.accept(target.kind)
        return target.kind.decode(await self.transport.request("GET", target.path(), accept=media))

    async def find(self, kind: KindLike[T], name: str, namespace: str = "") -> T | None:
        """Read one object; None if it does not exist, or if no object could have that name."""
        if not is_segment(name):
            return None
        try:
            return await self.get(kind, name, namespace)
        except NotFound:
            return None

    async def list(
        self,
        kind: KindLike[T],
        namespace: str = "",
        *,
        labels: Labels = None,
        fields: Fields = None,
    ) -> builtins.list[T]:
        """Read one consistent snapshot, page by page. No namespace means all of them."""
        kind = as_kind(kind)
        path = (await self.discovery.resolve(kind)).path(namespace)
        params = lists.selection(Selector.of(labels), field_selector(fields))
        return (await lists.snapshot(self.transport, path, kind, params))[0]

    async def watch(
        self,
        kind: KindLike[T],
        namespace: str = "",
        *,
        labels: Labels = None,
        fields: Fields = None,
        since: str = "",
    ) -> AsyncIterator[WatchEvent[T]]:
        """Yield changes after the version `since` or, without it, what exists and then changes.

        Any failure is raised, `Gone` included. To follow a kind for good, use an `Informer`.
        """
        kind = as_kind(kind)
        path = (await self.discovery.resolve(kind)).path(namespace)
        params = lists.selection(Selector.of(labels), field_selector(fields))
        if not since:
            # A watch from no version sends what exists out of order, so it cannot be resumed.
            existing, since = await lists.snapshot(self.transport, path, kind, params)
            for obj in existing:
                yield WatchEvent("ADDED", obj)
        while True:
            query = lists.watch_query(params, since, _WATCH_SECONDS)
            async with self.transport.stream(
                path, params=query, accept=lists.accept(kind), idle_timeout=_WATCH_SECONDS + 10
            ) as batches:
                async for batch in batches:
                    for event in map(lists.decode_event, batch):
                        if event.type == "ERROR":
                            raise error_from_status(0, bytes(event.object))
                        since = read_meta(event.object).resource_version
                        if event.type != "BOOKMARK":
                            yield WatchEvent(event.type, kind.decode(event.object))
            await self._clock.sleep(0.1)

    async def create(self, obj: T, *, owner: object = None) -> T:
        """Create an object and return it as stored. `owner` becomes its controller."""
        target, body = await self._whole(obj, owner)
        target.resource.require(target.meta.namespace)
        path = target.resource.path(target.meta.namespace)
        return await self._store(target, "POST", path, body, lists.JSON)

    async def apply(
        self,
        obj: T,
        *,
        owner: object = None,
        status: bool = False,
        force: bool = True,
        adopt: bool = False,
    ) -> T:
        """Create or update by server-side apply. Give only the fields that you mean to own.

        `owner` becomes the object's controller, and lends its namespace if none is set. An object
        of that name which is not the owner's raises `AlreadyExists`, unless you `adopt` it: it
        would be overwritten now, and deleted with the owner later.
        """
        target, body = await self._whole(obj, owner, status)
        if owner is not None and not adopt:
            with contextlib.suppress(NotFound):
                raw = await self.transport.request("GET", target.path(), accept=lists.METADATA)
                require_same_owner(target, read_meta(raw))
        media, path = "application/apply-patch+yaml", target.path(status=status)
        return await self._store(target, "PATCH", path, body, media, force=str(force).lower())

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

    async def delete(
        self,
        obj: object,
        *,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
    ) -> bool:
        """Delete an object, or a `Ref`; False if it was gone. A namesake of `obj` is spared."""
        target = await self._target(obj)
        options: Json = {"propagationPolicy": propagation}
        if target.meta.uid:
            options["preconditions"] = {"uid": target.meta.uid}
        try:
            reply = msgspec.json.decode(await self._send(target, "DELETE", target.path(), options))
        except (NotFound, Conflict) as error:
            if isinstance(error, Conflict) and not _OTHER_UID.search(error.message):
                raise
            if target.meta.uid:
                self._report(target, "deleted", target.meta)
            return False
        uid = reply.get("details" if reply.get("kind") == "Status" else "metadata", {}).get("uid")
        self._report(target, "deleted", msgspec.structs.replace(target.meta, uid=uid or ""))
        return True

    async def _target(self, obj: T | Ref[T], status: bool = False) -> Target[T]:
        if isinstance(obj, Ref):
            kind, meta = as_kind(obj.kind), ObjectMeta(name=obj.name, namespace=obj.namespace)
        else:
            kind = kind_of(obj)
            meta = kind.meta(obj)
        resource = await self.discovery.resolve(kind)
        if status and not resource.has_status:
            # If its CRD has gained the subresource, a write to the object would be ignored.
            self.discovery.forget(kind)
            resource = await self.discovery.resolve(kind)
        if meta.namespace and not resource.namespaced:
            meta = msgspec.structs.replace(meta, namespace="")
        return Target(kind, resource, meta)

    async def _whole(self, obj: T, owner: object, status: bool = False) -> tuple[Target[T], Json]:
        target = await self._target(obj, status)
        body = dump(obj) | {"apiVersion": target.resource.api_version, "kind": target.kind.name}
        if owner is None:
            return target, body
        parent = await self._target(owner)
        meta = owned(target, parent)
        references = {"ownerReferences": dump(meta.owner_references)}
        body["metadata"] = (body.get("metadata") or {}) | references
        return target._replace(meta=meta), body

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

    async def _store(
        self, target: Target[T], method: str, path: str, body: object, media: str, **params: str
    ) -> T:
        params["fieldManager"] = self._manager
        raw = await self._send(target, method, path, body, media, params)
        self._report(target, "stored", read_meta(raw))
        return target.kind.decode(raw)

    async def _send(
        self,
        target: Target[T],
        method: str,
        path: str,
        body: object,
        media: str = lists.JSON,
        params: Mapping[str, str] | None = None,
    ) -> bytes:
        try:
            return await self.transport.request(
                method,
                path,
                params=params,
                body=msgspec.json.encode(body),
                content_type=media,
                accept=lists.accept(target.kind),
                before_send=write_guard.get(),
            )
        except (OutcomeUnknown, ApiError, asyncio.CancelledError) as error:
            if not isinstance(error, ApiError) or error.code >= 500:
                self._report(target, "unknown", target.meta)
            raise

    def _report(
        self, target: Target[T], outcome: Literal["stored", "deleted", "unknown"], meta: ObjectMeta
    ) -> None:
        write = Write(target.resource.name, outcome, meta)
        for listener in self._listeners:
            listener(write)

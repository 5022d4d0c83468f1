"""`create` and `apply`."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeVar

import msgspec

from netctl.api.codec import Json, dump
from netctl.api.kinds import Trimmed, read_meta
from netctl.api.patch.edit import dump_object
from netctl.base.errors import ConfigError
from netctl.client import lists
from netctl.client.apply import bodies
from netctl.client.apply.history import Cache, Cached, Request
from netctl.client.apply.managed_fields import applied_entries
from netctl.client.core import ClientCore, Ref
from netctl.client.errors import AlreadyExists, Conflict, Invalid, NotFound
from netctl.client.targets import Target, is_owner, owned, require_same_owner

T = TypeVar("T")

_APPLY = "application/apply-patch+yaml"
_NAME_ATTEMPTS, _APPLY_ATTEMPTS = 8, 3
# No object has this version. An apply that names it creates the object or, if it exists, fails.
_ONLY_IF_ABSENT = {"resourceVersion": "1"}


class _Head(msgspec.Struct):
    kind: str = ""


_decode_head = msgspec.json.Decoder(_Head).decode


class _Existing(NamedTuple):
    """What is known of an object before an apply."""

    #: Empty if there is no such object.
    uid: str
    #: Its JSON with all the metadata, if that is at hand.
    json: bytes = b""


class Applies(ClientCore):
    """The verbs that send a whole object."""

    _caches: Sequence[Cache] = ()
    #: The name that this field manager had, or would have, with another number of controllers.
    _former_manager = ""

    @property
    def field_manager(self) -> str:
        """The name under which the server records the fields that this client writes."""
        return self._manager

    def for_controller(self, name: str, *, alone: bool, caches: Sequence[Cache]) -> Self:
        """Return the view that one controller writes through, which applies only what differs.

        A controller that is not `alone` in its program gets a field manager of its own.
        """
        shared, own = self._manager, f"{self._manager}/{name}"
        view = self.view(field_manager=shared if alone else own)
        view._caches, view._former_manager = caches, own if alone else shared
        return view

    async def create(self, obj: T, *, owner: object = None) -> T:
        """Create an object and return it as stored. `owner` becomes its controller."""
        target, body = await self._whole(obj, owner)
        meta = target.meta
        target.resource.require(meta.namespace)
        path = target.resource.path(meta.namespace)
        # A generated name is chosen here, so that a write whose answer is lost can be looked up.
        attempts_left = _NAME_ATTEMPTS if meta.generate_name and not meta.name else 0
        while True:
            if attempts_left:
                name = bodies.generated_name(meta.generate_name)
                target = target._replace(meta=msgspec.structs.replace(meta, name=name))
                body = bodies.with_metadata(body, name=name)
            try:
                reply = await self._store_raw(target, "POST", path, body, lists.JSON)
                # Some kinds, such as a Binding, are requests. They are answered with a Status.
                return obj if _decode_head(reply).kind == "Status" else target.kind.decode(reply)
            except AlreadyExists:
                attempts_left -= 1
                if attempts_left <= 0:
                    raise

    async def apply(
        self,
        obj: T,
        *,
        owner: object = None,
        status: bool = False,
        force: bool = True,
        adopt: bool = False,
    ) -> T:
        """Create or update by server-side apply, giving only the fields that you mean to own.

        In a reconcile, nothing is sent if the controller's cache proves that nothing would change.
        `owner` becomes the object's controller, and lends its namespace if none is set. An object
        of that name which is not the owner's raises `AlreadyExists`, unless you `adopt` it: it
        would be overwritten now, and deleted with the owner later.
        """
        request = await self._request(obj, owner, status)
        target: Target[T] = request.target
        cached = None if self._dry_run else self._best_cache(target)
        if cached and (answer := request.answer_from(cached, lambda o: self._former(request, o))):
            return target.kind.decode(answer)
        reply = await self._apply_safely(
            request,
            cached,
            force=force,
            must_be_owned=owner is not None and not adopt,
            must_exist=status and not request.subresource,
        )
        if cached or self._former_manager or status:
            stored = msgspec.json.decode(reply)
            if former := self._former(request, stored):
                reply = await self._release(request, former, stored["metadata"]["uid"])
                stored = msgspec.json.decode(reply)
            if cached:
                request.remember(cached, reply, stored)
        return target.kind.decode(reply)

    async def belongs_to_another_controller(self, ref: Ref[Any], json: bytes) -> bool:
        """Say whether only other controllers of this program have written an object.

        `json` is the object, if the caller has it. An object that is gone belongs to none.
        """
        program, _, controller = self._manager.partition("/")
        if not controller:
            return False
        json = json or (await self._look_at(await self._target(ref), False, False)).json
        entries = msgspec.json.decode(json)["metadata"].get("managedFields") if json else None
        managers = {entry.get("manager", "") for entry in entries or ()}
        return self._manager not in managers and any(m.startswith(f"{program}/") for m in managers)

    async def _whole(self, obj: T, owner: object, status: bool = False) -> tuple[Target[T], Json]:
        target = await self._target(obj, status)
        body = dump_object(obj) | {
            "apiVersion": target.resource.api_version,
            "kind": target.kind.name,
        }
        if owner is None:
            return target, body
        meta = owned(target, await self._target(owner))
        body = bodies.with_metadata(body, ownerReferences=dump(meta.owner_references))
        return target._replace(meta=meta), body

    async def _request(self, obj: object, owner: object, status: bool) -> Request:
        target, body = await self._whole(obj, owner, status)
        if isinstance(target.kind.read_from(obj), Trimmed):
            raise ConfigError(
                f"this {target.kind.name} was trimmed by its cache's transform, so applying it "
                "could remove what was trimmed: apply only your own fields, or use `edit`"
            )
        body, manager = bodies.without_servers_metadata(body), self._manager
        if "stringData" in body and target.resource.name == "secrets":
            body = bodies.fold_string_data(body)
        if target.resource.has_status and not status:
            body.pop("status", None)  # the server ignores it, so it would never look applied
        elif status and not target.resource.has_status:
            # With no subresource to keep them apart, the status needs a field manager of its own,
            # or applying it would remove the spec.
            given = body["metadata"]
            conditions = {k: given[k] for k in ("uid", "resourceVersion") if k in given}
            body = _bare(target, **conditions) | {"status": body.get("status") or {}}
            manager += "/status"
        subresource = "status" if status and target.resource.has_status else ""
        return Request(target, body, manager, subresource, typed=not isinstance(obj, dict))

    def _best_cache(self, target: Target[Any]) -> Cached | None:
        best = None
        for cache in self._caches:
            found = cache.cached(target.resource, target.meta)
            if found and (best is None or found.whole > best.whole):
                best = found
        return best

    async def _apply_safely(
        self,
        request: Request,
        cached: Cached | None,
        *,
        force: bool,
        must_be_owned: bool,
        must_exist: bool,
    ) -> bytes:
        """Send the apply, on condition that the object is still the one that was checked."""
        target, guarded = request.target, must_be_owned or must_exist
        existing = _from_cache(cached, target, must_be_owned)
        if existing and must_exist and not existing.uid:
            existing = None
        for attempts_left in reversed(range(_APPLY_ATTEMPTS)):
            if guarded and existing is None:
                existing = await self._look_at(target, must_be_owned, must_exist)
            body = request.body
            if guarded and existing:
                condition = {"uid": existing.uid} if existing.uid else _ONLY_IF_ABSENT
                body = body | {"metadata": condition | body["metadata"]}
            try:
                if existing and existing.json:
                    await self._take_over(request, body, existing.json, force)
                return await self._send_apply(request, body, request.manager, force)
            except (Conflict, Invalid) as error:
                if not (guarded and attempts_left and _is_another_object(error)):
                    raise
                existing = None
        raise AssertionError("the last attempt returns or raises")

    async def _look_at(
        self, target: Target[Any], must_be_owned: bool, must_exist: bool
    ) -> _Existing:
        try:
            json = await self._read(target, lists.METADATA)
        except NotFound:
            if must_exist:
                raise
            return _Existing("")  # the apply's own condition makes sure of it
        meta = read_meta(json)
        if must_be_owned:
            require_same_owner(target, meta)
        return _Existing(meta.uid, json)

    def _former(self, request: Request, stored: Json) -> str:
        """Return a former name of the request's field manager that still owns fields, if any."""
        entries = applied_entries(stored, request.subresource)
        if request.manager == self._manager:
            return self._former_manager if self._former_manager in entries else ""
        # A status that has no subresource was once applied under the plain name.
        for name in filter(None, (self._manager, self._former_manager)):
            if f"{name}/status" in entries and name != self._manager:
                return f"{name}/status"
            if entries.get(name, {}).get("fieldsV1", {}).keys() == {"f:status"}:
                return name
        return ""

    async def _take_over(self, request: Request, body: Json, json: bytes, force: bool) -> None:
        """Drop what was applied in an earlier manner and is no longer wanted."""
        if not (self._former_manager or b"f:stringData" in json):
            return
        stored, target = msgspec.json.decode(json), request.target
        former = self._former(request, stored)
        entry = applied_entries(stored, "").get(former or request.manager)
        if entry and (keys := bodies.abandoned_string_data(stored, entry, body)):
            metadata = {"uid": stored["metadata"]["uid"]}
            patch = {"metadata": metadata, "data": dict.fromkeys(keys)}
            await self._store(target, "PATCH", target.path(), patch, "application/merge-patch+json")
        if former:
            # This comes first, as the old and the new fields together may not be a valid object.
            await self._send_apply(request, body, former, force)

    async def _release(self, request: Request, manager: str, uid: str) -> bytes:
        """Apply nothing under a former name, which removes the fields that only it owns."""
        return await self._send_apply(request, _bare(request.target, uid=uid), manager, True)

    async def _send_apply(self, request: Request, body: Json, manager: str, force: bool) -> bytes:
        target = request.target
        path = target.path(status=bool(request.subresource))
        params = {"fieldManager": manager, "force": "true" if force else "false"}
        return await self._store_raw(target, "PATCH", path, body, _APPLY, **params)


def _bare(target: Target[Any], **metadata: str) -> Json:
    """Return a body that names an object and gives none of its fields."""
    head = {"apiVersion": target.resource.api_version, "kind": target.kind.name}
    return head | {"metadata": {"name": target.meta.name, **metadata}}


def _from_cache(
    cached: Cached | None, target: Target[Any], must_be_owned: bool
) -> _Existing | None:
    """Return what a cache knows. Nothing is refused on its word, since it may be behind."""
    if cached is None or not cached.current:
        return None
    if (stored := cached.stored) is None:
        return _Existing("")
    if must_be_owned and not (stored.controller and is_owner(target, stored.controller)):
        return None
    return _Existing(stored.uid, stored.json)


def _is_another_object(error: Conflict | Invalid) -> bool:
    """Say whether a write failed on its uid or version, and not on the fields that it gave."""
    if isinstance(error, Conflict):
        return not error.causes
    return any(cause.field == "metadata.uid" for cause in error.causes)

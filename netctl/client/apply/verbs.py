"""`create` and `apply`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import msgspec

from netctl.api.codec import Json
from netctl.api.kinds import Trimmed, read_meta
from netctl.api.patch.edit import dump_object
from netctl.base.errors import ConfigError
from netctl.client import lists
from netctl.client.apply import bodies
from netctl.client.apply.history import Cache, Cached, Request
from netctl.client.apply.managed_fields import applied_entries, managers_naming_owner
from netctl.client.core import ClientCore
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

    #: The controller's caches, by the name of their kind.
    _caches: Mapping[str, Sequence[Cache]] = {}
    #: The name that the controller's field manager had, or would have, with another number of
    #: controllers. It is keyed by the present name, so that a view with a third name has none.
    _former_names: Mapping[str, str] = {}
    _has_rival = False

    @property
    def field_manager(self) -> str:
        """The name under which the server records the fields that this client writes."""
        return self._manager

    def for_controller(
        self, name: str, *, alone: bool, caches: Sequence[Cache], has_rival: bool = False
    ) -> Self:
        """Return the view that one controller writes through, which applies only what differs.

        A controller that is not `alone` in its program gets a field manager of its own. It
        `has_rival` if another one reconciles the same kind.
        """
        shared, own = self._manager, f"{self._manager}/{name}"
        view = self.view(field_manager=shared if alone else own)
        view._former_names = {shared: own} if alone else {own: shared}
        kinds = {cache.kind.name for cache in caches}
        view._caches = {kind: [c for c in caches if c.kind.name == kind] for kind in kinds}
        view._has_rival = has_rival
        return view

    async def create(self, obj: T, *, owner: object = None) -> T:
        """Create an object and return it as stored. `owner` becomes its controller."""
        target, body, _ = await self._whole(obj, owner)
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
            owner=None if adopt else request.owner,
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

    async def leave_to_siblings(self, child: object, owner_uid: str, json: bytes) -> bool:
        """Say whether a child that is no longer wanted is also another controller's of the program.

        If so, this controller gives up what it has applied, so that the last one deletes it.
        `json` is the stored child, if the caller has it.
        """
        program, _, controller = self._manager.partition("/")
        if not controller:
            return False
        target = await self._target(child)
        if not (json := json or (await self._look_at(target, None, False)).json):
            return False
        makers = managers_naming_owner(msgspec.json.decode(json), owner_uid)
        ours = makers.pop(self._manager, None)
        # Before the program grew, all was written under its plain name: by us, or by a rival.
        in_doubt = self._has_rival and program in makers and not ours
        if not (in_doubt or any(name.startswith(f"{program}/") for name in makers)):
            return False
        if ours == "Apply":
            request = Request(target, _bare(target), self._manager, "", None)
            await self._release(request, self._manager, target.meta.uid)
        return True

    @property
    def _former_manager(self) -> str:
        return self._former_names.get(self._manager, "")

    async def _whole(
        self, obj: T, owner: object, status: bool = False
    ) -> tuple[Target[T], Json, Json | None]:
        """Return the target, the body, and the reference to `owner` that the body has gained."""
        target = await self._target(obj, status)
        body = dump_object(obj)
        body["apiVersion"], body["kind"] = target.resource.api_version, target.kind.name
        if owner is None:
            return target, body, None
        target, reference = owned(target, await self._target(owner))
        given = (body.get("metadata") or {}).get("ownerReferences") or ()
        references = [
            *(other for other in given if other.get("uid") != reference["uid"]),
            reference,
        ]
        return target, bodies.with_metadata(body, ownerReferences=references), reference

    async def _request(self, obj: object, owner: object, status: bool) -> Request:
        target, body, reference = await self._whole(obj, owner, status)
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
        return Request(target, body, manager, subresource, reference)

    def _best_cache(self, target: Target[Any]) -> Cached | None:
        best = None
        for cache in self._caches.get(target.kind.name, ()):
            found = cache.cached(target.resource, target.meta)
            if found and (
                best is None or (found.current, found.whole) > (best.current, best.whole)
            ):
                best = found
        return best

    async def _apply_safely(
        self,
        request: Request,
        cached: Cached | None,
        *,
        force: bool,
        owner: Json | None,
        must_exist: bool,
    ) -> bytes:
        """Send the apply, on condition that the object is still the one that was checked.

        Given `owner`, an object that exists must be that owner's.
        """
        target, guarded = request.target, owner is not None or must_exist
        existing = _from_cache(cached, owner)
        if existing and must_exist and not existing.uid:
            existing = None
        for attempts_left in reversed(range(_APPLY_ATTEMPTS)):
            if guarded and existing is None:
                existing = await self._look_at(target, owner, must_exist)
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
        self, target: Target[Any], owner: Json | None, must_exist: bool
    ) -> _Existing:
        try:
            json = await self._read(target, lists.METADATA)
        except NotFound:
            if must_exist:
                raise
            return _Existing("")  # the apply's own condition makes sure of it
        meta = read_meta(json)
        if owner:
            require_same_owner(target, owner, meta)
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
        """Apply nothing under a name, which removes the fields that only it owns."""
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


def _from_cache(cached: Cached | None, owner: Json | None) -> _Existing | None:
    """Return what a cache knows. Nothing is refused on its word, since it may be behind."""
    if cached is None or not cached.current:
        return None
    if (stored := cached.stored) is None:
        return _Existing("")
    if owner and not (stored.controller and is_owner(owner, stored.controller)):
        return None
    return _Existing(stored.uid, stored.json)


def _is_another_object(error: Conflict | Invalid) -> bool:
    """Say whether a write failed on its uid or version, and not on the fields that it gave."""
    if isinstance(error, Conflict):
        return not error.causes
    return any(cause.field == "metadata.uid" for cause in error.causes)

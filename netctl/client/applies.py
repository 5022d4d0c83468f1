"""The verbs that send a whole object."""

import contextlib
from typing import TypeVar

from netctl.api.codec import Json, dump
from netctl.api.kinds import read_meta
from netctl.client import lists
from netctl.client.core import ClientCore
from netctl.client.errors import NotFound
from netctl.client.targets import Target, owned, require_same_owner

T = TypeVar("T")


class Applies(ClientCore):
    """`create` and `apply`."""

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

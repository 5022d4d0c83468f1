"""The verbs that delete."""

import re
from typing import Any, Literal, TypeAlias

import msgspec

from netctl.api.codec import Json
from netctl.api.kinds import KindLike, as_kind, read_meta
from netctl.api.model import ObjectMeta
from netctl.api.selectors import Fields, Labels, Selector, field_selector
from netctl.base.errors import ConfigError
from netctl.client import lists
from netctl.client.core import ClientCore
from netctl.client.errors import ApiError, Conflict, NotFound
from netctl.client.targets import Target, version_read

Propagation: TypeAlias = Literal["Background", "Foreground", "Orphan"]

_OTHER_UID = re.compile("UID in (the )?precondition")  # the server has both wordings


def proves_gone(error: ApiError, target: Target[Any]) -> bool:
    """Say whether a failure proves that the target is absent, or that a namesake has its name."""
    if isinstance(error, NotFound):
        return error.is_about(target.resource.plural, target.meta.name)
    return isinstance(error, Conflict) and bool(_OTHER_UID.search(error.message))


class _Deleted(msgspec.Struct):
    items: list[msgspec.Raw] | None = None


class Deletes(ClientCore):
    """`delete`, `delete_collection` and `evict`."""

    async def delete(
        self,
        obj: object,
        *,
        propagation: Propagation = "Background",
        grace_period: int | None = None,
        if_unchanged: bool = False,
    ) -> bool:
        """Delete an object, or a `Ref`; False if it was gone. A namesake of `obj` is spared.

        `grace_period` is the seconds that a Pod gets to stop, in place of its own setting. With
        `if_unchanged`, it raises `Conflict` if the object has changed since it was read.
        """
        target = await self._target(obj)
        options: Json = {**_options(target, grace_period), "propagationPolicy": propagation}
        if if_unchanged:
            options.setdefault("preconditions", {})["resourceVersion"] = version_read(target)
        return await self._remove(target, "DELETE", target.path(), options)

    async def evict(self, pod: object, *, grace_period: int | None = None) -> bool:
        """Delete a Pod if its disruption budget allows; False if it was gone.

        If the budget forbids it for now, this raises `TooManyRequests` at once: try again later.
        A namesake of `pod` is spared.
        """
        target, path = await self._subresource(pod, "eviction")
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": target.meta.name},
            "deleteOptions": _options(target, grace_period),
        }
        return await self._remove(target, "POST", path, eviction)

    async def delete_collection(
        self,
        kind: KindLike[Any],
        namespace: str = "",
        *,
        labels: Labels = None,
        fields: Fields = None,
        everything: bool = False,
        propagation: Propagation = "Background",
        grace_period: int | None = None,
    ) -> int:
        """Delete the objects that the selectors match, in one request, and return how many.

        A selector that turned out empty would match all, so that takes `everything=True`.
        """
        kind = as_kind(kind)
        params = lists.selection(Selector.of(labels), field_selector(fields))
        if not params and not everything:
            raise ConfigError(
                f"this would delete every {kind.name}: give labels= or fields=, or everything=True"
            )
        resource = await self.discovery.resolve(kind)
        resource.require(namespace)
        if namespace and not resource.namespaced:
            raise ConfigError(f"{kind.name} is not namespaced: leave the namespace out")
        target = Target(kind, resource, ObjectMeta(namespace=namespace))
        options: Json = {**_options(target, grace_period), "propagationPolicy": propagation}
        path = resource.path(namespace)
        raw = await self._send(target, "DELETE", path, options, params=params, accept=lists.JSON)
        items = msgspec.json.decode(raw, type=_Deleted).items or ()
        for item in items:
            self._report(target, "deleted", read_meta(item))
        return len(items)

    async def _remove(self, target: Target[Any], method: str, path: str, body: Json) -> bool:
        try:
            reply = msgspec.json.decode(await self._send(target, method, path, body))
        except ApiError as error:
            if not proves_gone(error, target):
                raise
            if target.meta.uid:
                self._report(target, "deleted", target.meta)
            return False
        uid = reply.get("details" if reply.get("kind") == "Status" else "metadata", {}).get("uid")
        meta = msgspec.structs.replace(target.meta, uid=uid or target.meta.uid)
        self._report(target, "deleted", meta)
        return True


def _options(target: Target[Any], grace_period: int | None) -> Json:
    options: Json = {"preconditions": {"uid": target.meta.uid}} if target.meta.uid else {}
    if grace_period is not None:
        if grace_period < 0:
            raise ConfigError(f"grace_period must be 0 or more seconds, not {grace_period}")
        options["gracePeriodSeconds"] = grace_period
    return options

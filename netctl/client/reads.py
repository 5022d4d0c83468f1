"""The verbs that read."""

import builtins
from collections.abc import AsyncGenerator, Mapping
from typing import Generic, NamedTuple, TypeVar

from netctl.api.kinds import Kind, KindLike, as_kind, read_meta
from netctl.api.selectors import Fields, Labels, Selector, field_selector
from netctl.client import lists
from netctl.client.core import ClientCore, Ref
from netctl.client.discovery import is_segment
from netctl.client.errors import ApiError, NotFound, error_from_status
from netctl.client.targets import Target

T = TypeVar("T")

_WATCH_SECONDS = 30


class WatchEvent(NamedTuple, Generic[T]):
    """`type` is `ADDED`, `MODIFIED` or `DELETED`."""

    type: str
    object: T


class Reads(ClientCore):
    """`get`, `find`, `list` and `watch`."""

    async def get(self, kind: KindLike[T], name: str, namespace: str = "") -> T:
        """Read one object, or raise `NotFound`."""
        ref: Ref[T] = Ref(kind, name, namespace)
        target: Target[T] = await self._target(ref)
        return target.kind.decode(await self._read(target, lists.accept(target.kind)))

    async def find(self, kind: KindLike[T], name: str, namespace: str = "") -> T | None:
        """Read one object; None if it does not exist, or if no object could have that name."""
        if not is_segment(name):
            return None
        ref: Ref[T] = Ref(kind, name, namespace)
        target: Target[T] = await self._target(ref)
        try:
            return target.kind.decode(await self._read(target, lists.accept(target.kind)))
        except NotFound as error:
            if not error.is_about(target.resource.plural, name):
                raise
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
        params = lists.selection(Selector.of(labels), field_selector(fields))
        return (await self._snapshot(as_kind(kind), namespace, params))[0]

    async def watch(
        self,
        kind: KindLike[T],
        namespace: str = "",
        *,
        labels: Labels = None,
        fields: Fields = None,
        since: str = "",
    ) -> AsyncGenerator[WatchEvent[T], None]:
        """Yield changes after the version `since` or, without it, what exists and then changes.

        Any failure is raised, `Gone` included. To follow a kind for good, use an `Informer`.
        """
        kind = as_kind(kind)
        params = lists.selection(Selector.of(labels), field_selector(fields))
        if not since:
            # A watch from no version sends what exists out of order, so it cannot be resumed.
            existing, since = await self._snapshot(kind, namespace, params)
            # An API whose lists have no version leaves no choice, and then sends these itself.
            for obj in existing if since else ():
                yield WatchEvent("ADDED", obj)
        while True:
            query = lists.watch_query(params, since, _WATCH_SECONDS)
            resource = await self.discovery.resolve(kind)
            try:
                async with self.transport.stream(
                    resource.path(namespace),
                    params=query,
                    accept=lists.accept(kind),
                    idle_timeout=_WATCH_SECONDS + 10,
                ) as batches:
                    async for batch in batches:
                        for event in map(lists.decode_event, batch):
                            if event.type == "ERROR":
                                raise error_from_status(0, bytes(event.object))
                            since = read_meta(event.object).resource_version
                            if event.type != "BOOKMARK":
                                yield WatchEvent(event.type, kind.decode(event.object))
            except ApiError as error:
                await self._moved(kind, resource, error)
            await self._clock.sleep(0.1)

    async def _snapshot(
        self, kind: Kind[T], namespace: str, params: Mapping[str, str]
    ) -> tuple[builtins.list[T], str]:
        resource = await self.discovery.resolve(kind)
        try:
            return await lists.snapshot(self.transport, resource.path(namespace), kind, params)
        except ApiError as error:
            resource = await self._moved(kind, resource, error)
        return await lists.snapshot(self.transport, resource.path(namespace), kind, params)

"""From changes in the caches to the keys that they wake."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from netctl.api.kinds import meta
from netctl.api.model import Key
from netctl.cache.changes import Change
from netctl.cache.delivery import Handler
from netctl.cache.lister import NotSynced
from netctl.runtime.controller.declaration import Controller, Watch


class Receiver(Protocol):
    """Where keys go."""

    def __call__(self, key: Key, kind: str, change: Change[Any]) -> None:
        """Wake a key for a change to an object of this kind."""


class Triggers:
    """Makes the handlers of a controller's watches.

    `wanted` says whether this replica acts on a change for a key; None means always. `wake_all`
    stands in for a mapper that cannot read its cache.
    """

    def __init__(
        self,
        controller: Controller[Any],
        wake: Receiver,
        wake_all: Callable[[], None],
        wanted: Callable[[Key, Change[Any]], bool] | None,
    ) -> None:
        self._controller, self._wake, self._wake_all = controller, wake, wake_all
        self._wanted = wanted

    def own(self, passes: Callable[[Change[Any]], bool] | None) -> Handler[Any]:
        """Make the handler of the controller's own kind."""
        wake, wanted, kind = self._wake, self._wanted, self._controller.informer.kind.name

        def handle(change: Change[Any]) -> None:
            key = change.key
            if (wanted is None or wanted(key, change)) and (passes is None or passes(change)):
                wake(key, kind, change)

        return handle

    def mapped(self, watch: Watch) -> Handler[Any]:
        """Make the handler of another kind."""
        informer, mapper, when = watch
        kind = informer.kind.name

        def wake(targets: Any, change: Change[Any]) -> None:
            for key in self._keys(targets, change.key.namespace):
                if self._wanted is None or self._wanted(key, change):
                    self._wake(key, kind, change)

        def map_and_wake(change: Change[Any]) -> None:
            if when is not None and not when(change):
                return
            if mapper is None:
                wake(self._owners(change), change)
                return
            try:
                if change.old is not None:
                    wake(mapper(change.old), change)
            finally:
                # If the mapper raised on the old state, this change may be the one that fixes it.
                wake(mapper(change.object), change)

        def handle(change: Change[Any]) -> Awaitable[None] | None:
            try:
                map_and_wake(change)
            except NotSynced:
                return once_synced(change)  # the mapper reads a cache that is still loading
            return None

        async def once_synced(change: Change[Any]) -> None:
            await asyncio.gather(*(found.until_synced() for found in self._controller.informers))
            try:
                map_and_wake(change)
            except NotSynced:
                self._wake_all()  # the cache has lost a namespace, which may be for good

        return handle

    def _owners(self, change: Change[Any]) -> list[str]:
        kind = self._controller.informer.kind
        return [
            owner.name
            for owner in change.controllers
            if owner.kind == kind.name and owner.api_version.rpartition("/")[0] == kind.group
        ]

    def _keys(self, found: Any, namespace: str) -> list[Key]:
        """Turn a mapper's answer into keys, less those in namespaces that are not watched."""
        informer = self._controller.informer
        namespaced, scope, keys = informer.namespaced, informer.namespaces, []
        single = isinstance(found, Key | str | dict) or hasattr(found, "metadata")
        for target in [found] if single else found or ():
            if isinstance(target, str):
                key = Key(namespace, target)
            else:
                key = target if isinstance(target, Key) else meta(target).key
            if namespaced and not key.namespace:
                kind = informer.kind.name
                raise ValueError(f"{kind} is namespaced: map to Key(namespace, name), not a name")
            if namespaced is False:
                key = Key("", key.name)
            if key.name and (scope is None or not key.namespace or key.namespace in scope):
                keys.append(key)
        return keys

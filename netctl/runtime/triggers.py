"""From changes in the caches to keys in a controller's queue."""

from collections.abc import Awaitable, Callable
from typing import Any

from netctl.api.kinds import meta
from netctl.api.model import Key, Resource
from netctl.cache.changes import Change
from netctl.cache.lister import NotSynced
from netctl.cache.subscription import Handler
from netctl.runtime.controller import Controller, Watch
from netctl.workqueue.queue import LOW_PRIORITY, WorkQueue


class Triggers:
    """Queues keys, except for the echo of a failed reconcile's own writes.

    Such an echo would cut the back-off short. It can arrive before the write's reply does, so
    changes to a key that is being reconciled are held until the outcome is known.
    """

    def __init__(self, controller: Controller[Any], queue: WorkQueue[Key]) -> None:
        self._controller, self._queue = controller, queue
        self._held: dict[Key, list[tuple[str, int]]] = {}
        self._echoes: dict[Key, set[str]] = {}

    def handler(self, watch: Watch, synced: Callable[[], Awaitable[None]]) -> Handler[Any]:
        """Make the handler of one watch. `synced` waits for all the controller's caches."""
        _, mapper, when = watch

        def own(change: Change[Any]) -> None:
            if when is not None and not when(change):
                if change.type == "deleted":
                    self._echoes.pop(change.key, None)
                return
            key, priority = change.key, _priority(change)
            version = change.resource_version if change.type == "updated" else ""
            if key in self._held:
                self._held[key].append((version, priority))
            elif change.resync or version not in self._echoes.get(key, ()):
                self._queue.add(key, priority)

        def mapped(change: Change[Any]) -> Awaitable[None] | None:
            assert mapper is not None
            try:
                if when is None or when(change):
                    for state in change.states:
                        for key in self._keys(mapper(state), change.key.namespace):
                            self._queue.add(key, _priority(change))
            except NotSynced:
                return later(change)  # a cache that it reads is loading a new namespace
            return None

        async def later(change: Change[Any]) -> None:
            await synced()
            if again := mapped(change):
                await again

        return own if mapper is None else mapped

    def begin(self, key: Key) -> None:
        """Hold changes to a key, whose reconcile is starting."""
        self._held[key] = []

    def end(self, key: Key, echoes: set[str]) -> None:
        """Let the held changes through, less those, now or later, that have these versions."""
        self._echoes.pop(key, None)
        if echoes:
            self._echoes[key] = echoes
        for version, priority in self._held.pop(key, ()):
            if version not in echoes:
                self._queue.add(key, priority)

    def _keys(self, found: Any, namespace: str) -> list[Key]:
        namespaced = self._controller.informer.namespaced
        keys = []
        for target in [found] if isinstance(found, Key | str | Resource | dict) else found or ():
            if isinstance(target, str):
                key = Key(namespace, target)
            else:
                key = target if isinstance(target, Key) else meta(target).key
            if namespaced and not key.namespace:
                kind = self._controller.informer.kind.name
                raise ValueError(f"{kind} is namespaced: map to Key(namespace, name), not a name")
            key = key if namespaced else Key("", key.name)
            if key.name and self._in_scope(key):
                keys.append(key)
        return keys

    def _in_scope(self, key: Key) -> bool:
        scope = self._controller.informer.namespaces
        return scope is None or not key.namespace or key.namespace in scope


def _priority(change: Change[Any]) -> int:
    return LOW_PRIORITY if change.initial or change.resync else 0

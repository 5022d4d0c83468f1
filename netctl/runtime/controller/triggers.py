"""From changes in the caches to keys in a controller's queue."""

from collections.abc import Awaitable, Callable
from typing import Any

from netctl.api.kinds import meta
from netctl.api.model import Key
from netctl.cache.changes import Change
from netctl.cache.lister import NotSynced
from netctl.cache.delivery import Handler
from netctl.runtime.controller.declaration import Controller, Watch
from netctl.workqueue.queue import LOW_PRIORITY, WorkQueue


class Triggers:
    """Queues keys, except for the echo of a failed reconcile's own writes.

    Such an echo would cut the back-off short. It can arrive before the write's reply does, so
    changes to a key that is being reconciled are held until the outcome is known.
    """

    def __init__(self, controller: Controller[Any], queue: WorkQueue[Key]) -> None:
        self._controller, self._queue = controller, queue
        self._held: dict[Key, list[Change[Any]]] = {}
        self._echoes: dict[Key, set[str]] = {}

    def handler(self, watch: Watch, synced: Callable[[], Awaitable[None]]) -> Handler[Any]:
        """Make the handler of one watch. `synced` waits for all the controller's caches."""
        _, mapper, when = watch

        def own(change: Change[Any]) -> None:
            if when is not None and not when(change):
                if change.type == "deleted":
                    self._echoes.pop(change.key, None)
                return
            if (held := self._held.get(change.key)) is not None:
                held.append(change)
            else:
                self._add_unless_echo(change)

        def add_for(state: Any, change: Change[Any]) -> None:
            assert mapper is not None
            for key in self._keys(mapper(state), change.key.namespace):
                self._queue.add(key, _priority(change))

        def mapped(change: Change[Any]) -> Awaitable[None] | None:
            try:
                if when is None or when(change):
                    try:
                        if change.old is not None:
                            add_for(change.old, change)
                    finally:  # a state that the mapper chokes on must not hide its repair
                        add_for(change.object, change)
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
        for change in self._held.pop(key, ()):
            self._add_unless_echo(change)

    def _add_unless_echo(self, change: Change[Any]) -> None:
        if change.resource_version not in self._echoes.get(change.key, ()) or _is_news(change):
            self._queue.add(change.key, _priority(change))

    def _keys(self, found: Any, namespace: str) -> list[Key]:
        namespaced = self._controller.informer.namespaced
        keys = []
        single = isinstance(found, Key | str | dict) or hasattr(found, "metadata")
        for target in [found] if single else found or ():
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


def _is_news(change: Change[Any]) -> bool:
    """Say whether a change holds more than a status write can have done.

    Its version is no proof: a patch that changes nothing is answered with the last writer's, and a
    relist merges that writer's change with ours.
    """
    if change.old is None or change.resync:
        return True
    old, new = (
        (found.generation, found.labels, found.annotations, found.deletion_timestamp)
        for found in map(meta, change.states)
    )
    return old != new


def _priority(change: Change[Any]) -> int:
    return LOW_PRIORITY if change.initial or change.resync else 0

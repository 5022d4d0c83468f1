"""From changes in the caches to the keys that they wake."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Protocol, TypeAlias

from netctl.api.kinds import meta
from netctl.api.model import Key
from netctl.base.clock import Clock
from netctl.cache.changes import Change, Filter
from netctl.cache.delivery import Handler
from netctl.cache.entries import Undecodable
from netctl.cache.lister import NotSynced
from netctl.runtime.controller.attempts import Attempts
from netctl.runtime.controller.declaration import Controller, Watch
from netctl.runtime.controller.failures import Warnings
from netctl.runtime.controller.objects import Objects

#: Says whether this replica acts on a change for a key. None means always.
Wanted: TypeAlias = Callable[[Key, Change[Any]], bool] | None


class Receiver(Protocol):
    """The part of `Workers` that keys go to."""

    attempts: Attempts

    def enqueue(self, key: None) -> None: ...

    def forget(self, key: Key) -> None: ...


class Triggers:
    """Subscribes a controller to the caches that it watches."""

    def __init__(
        self,
        controller: Controller[Any],
        objects: Objects,
        warnings: Warnings,
        clock: Clock,
        receiver: Receiver,
    ) -> None:
        self._controller, self._objects, self._warnings = controller, objects, warnings
        self._clock, self._receiver, self._wake = clock, receiver, receiver.attempts.changed
        self._waking_all = False

    @contextlib.asynccontextmanager
    async def subscribed(
        self, wanted: Wanted, holds: Callable[[Key], bool] | None
    ) -> AsyncIterator[None]:
        """Wake keys for the length of a block, which begins once what is cached has done so.

        `holds` says whether it is for this replica to report an object that cannot be decoded.
        """
        controller, functions = self._controller, self._controller.functions

        def undecodable(found: Undecodable) -> None:
            if holds is None or holds(found.key):
                self._warnings.undecodable(found)

        handler = self._own(wanted, self._passes if functions.when or functions.only else None)
        own = controller.informer
        made = [(own, own.subscribe(handler, on_undecodable=undecodable))]
        if unselected := controller.unselected:
            left = self._own(wanted, self._objects.awaits_finalizer)
            made.append((unselected, unselected.subscribe(left)))
        for watch in controller.watches:
            made.append((watch.informer, watch.informer.subscribe(self._mapped(wanted, watch))))
        try:
            for informer, subscription in made:
                await informer.until_synced(subscription)
            yield
        finally:
            for _, subscription in made:
                subscription.remove()

    def _own(self, wanted: Wanted, when: Filter[Any] | None) -> Handler[Any]:
        """Make the handler of the controller's own kind."""
        changed, kind = self._wake, self._controller.informer.kind.name

        def wake(change: Change[Any]) -> None:
            changed(change.key, kind, change)

        act = _filtered(when, wake)
        if wanted is None:
            return act
        return lambda change: act(change) if wanted(change.key, change) else None

    def _passes(self, change: Change[Any]) -> bool:
        passes = self._objects.passes(change)
        if not passes and change.type == "deleted":
            self._receiver.forget(change.key)  # no reconcile will come to do that
        return passes

    def _mapped(self, wanted: Wanted, watch: Watch) -> Handler[Any]:
        """Make the handler of another kind."""
        informer, mapper, when = watch
        kind = informer.kind.name

        def wake(targets: Any, change: Change[Any]) -> None:
            for key in self._keys(targets, change.key.namespace):
                if wanted is None or wanted(key, change):
                    self._wake(key, kind, change)

        def map_and_wake(change: Change[Any]) -> None:
            if mapper is None:
                wake(self._owners(change), change)
                return
            try:
                if change.old is not None:
                    wake(mapper(change.old), change)
            finally:
                # If the mapper raised on the old state, this change may be the one that fixes it.
                wake(mapper(change.object), change)

        act = _filtered(when, map_and_wake)

        def handle(change: Change[Any]) -> Awaitable[None] | None:
            try:
                act(change)
            except NotSynced:
                return once_synced(change)  # the mapper reads a cache that is still loading
            return None

        async def once_synced(change: Change[Any]) -> None:
            await asyncio.gather(*(found.until_synced() for found in self._controller.informers))
            try:
                act(change)
            except NotSynced:
                self._wake_all_soon()  # the cache has lost a namespace, which may be for good

        return handle

    def _wake_all_soon(self) -> None:
        """Wake every key, at most once a second however often this is called."""

        def wake() -> None:
            self._waking_all = False
            self._receiver.enqueue(None)

        if not self._waking_all:
            self._waking_all = True
            self._clock.call_later(1, wake)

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


def _filtered(
    when: Filter[Any] | None, wake: Callable[[Change[Any]], None]
) -> Callable[[Change[Any]], None]:
    """Put a filter before `wake`. If it raises on a deletion, that passes and the error goes on."""
    if when is None:
        return wake

    def handle(change: Change[Any]) -> None:
        try:
            passes = when(change)
        except Exception:
            if change.type == "deleted" or change.terminating:
                wake(change)
            raise
        if passes:
            wake(change)

    return handle

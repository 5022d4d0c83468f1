"""Delivery of changes to handlers: to each in order, and never holding up the watch or another."""

import asyncio
import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Generic, TypeAlias, TypeVar

import msgspec

from netctl.api.model import Key
from netctl.base.waiting import Pacer, Signal
from netctl.cache.changes import Change, Delta
from netctl.cache.entries import EntryCodec, Undecodable

T = TypeVar("T")

#: A plain function, which must not block, or an async one, which may take its time.
Handler: TypeAlias = Callable[[Change[T]], Awaitable[object] | None]


class Subscription(Generic[T]):
    """A handler and its backlog. `Informer.subscribe` makes one.

    Past `limit` changes, the pending updates to an object merge into one, from the oldest old
    state to the newest new one. Adds and deletes are never dropped.
    """

    def __init__(
        self,
        codec: EntryCodec[T],
        handler: Handler[T],
        limit: int,
        progress: Signal,
        on_error: Callable[[Key, BaseException], None],
        on_undecodable: Callable[[Undecodable], None] | None = None,
    ) -> None:
        self._codec, self._handler, self._limit = codec, handler, limit
        self._on_error, self._on_undecodable = on_error, on_undecodable
        self._inline = not inspect.iscoroutinefunction(handler)
        self._progress, self._arrived = progress, Signal()
        self._backlog: deque[Delta] = deque()
        self._mergeable: dict[Key, Delta] = {}
        self._awaited: tuple[Key, Awaitable[object]] | None = None
        self._busy, self._initial_left = False, 0
        self.active = True

    @property
    def backlog(self) -> int:
        """How many changes are waiting or being handled."""
        return len(self._backlog) + self._busy

    @property
    def has_initial(self) -> bool:
        """Whether the handler has seen every object that was there when it began."""
        return not self._initial_left

    def remove(self) -> None:
        """Stop delivery. A call that is under way finishes."""
        self.active = False
        self.reset()
        self._arrived.notify()

    def reset(self) -> None:
        """Drop the backlog."""
        self._backlog.clear()
        self._mergeable.clear()
        self._initial_left = 0

    def deliver(self, delta: Delta) -> None:
        """Hand over one change: at once, if the handler is a plain function and up to date."""
        if self._inline and not self._backlog and not self._busy and self.active:
            if self._call(delta):
                self._arrived.notify()
        else:
            self.extend((delta,))

    def extend(self, batch: Sequence[Delta]) -> None:
        """Queue changes for the handler."""
        if not self.active or not batch:
            return
        if len(self._backlog) < self._limit and not self._mergeable:
            self._backlog.extend(batch)
        else:
            for delta in batch:
                self._merge(delta)
        if batch[0].cause == "initial":
            self._initial_left = self.backlog
        self._arrived.notify()

    def report(self, undecodable: Iterable[Undecodable]) -> None:
        """Tell the subscriber, if it asked, of objects that do not fit the model."""
        if self.active and self._on_undecodable:
            for found in undecodable:
                try:
                    self._on_undecodable(found)
                except Exception as error:
                    self._on_error(found.key, error)

    async def run(self) -> None:
        """Work through the backlog until removed."""
        try:
            while self.active:
                await self._arrived.until(lambda: self.backlog or not self.active)
                pacer = Pacer()
                while self.backlog:
                    await self._step()
                    if pacer.due():
                        await pacer.pause()
                self._progress.notify()
        finally:
            self._busy, self._awaited = False, None

    async def _step(self) -> None:
        if not self._awaited:
            delta = self._backlog.popleft()
            if self._mergeable.get(delta.key) is delta:
                del self._mergeable[delta.key]
            self._call(delta)
        if self._awaited:
            key, pending = self._awaited
            try:
                await pending
            except (Exception, asyncio.CancelledError) as error:
                # A handler that awaited some cancelled task must not end delivery.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError from error
                self._on_error(key, error)
            self._busy, self._awaited = False, None
        if self._initial_left:
            self._initial_left -= 1
            if not self._initial_left:
                self._progress.notify()

    def _call(self, delta: Delta) -> bool:
        """Call the handler, and say whether it left something to await."""
        try:
            result = self._handler(Change(self._codec, delta))
        except (Exception, asyncio.CancelledError) as error:
            self._on_error(delta.key, error)
            return False
        if result is not None and inspect.isawaitable(result):
            self._busy, self._awaited = True, (delta.key, result)
        return self._busy

    def _merge(self, delta: Delta) -> None:
        pending = self._mergeable.pop(delta.key, None)
        if delta.type != "updated" or len(self._backlog) < self._limit:
            self._backlog.append(delta)
            return
        if pending is None:
            pending = msgspec.structs.replace(delta)  # the original is shared with other handlers
            self._backlog.append(pending)
        elif delta.cause != "resync":
            pending.new, pending.cause = delta.new, delta.cause
        self._mergeable[delta.key] = pending


class Subscriptions(Generic[T]):
    """All the subscriptions of one informer."""

    def __init__(self) -> None:
        #: Replaced, never changed, so that a handler may subscribe or leave during a delivery.
        self.all: tuple[Subscription[T], ...] = ()

    def add(self, subscription: Subscription[T]) -> None:
        """Deliver to one more, and drop those that have been removed."""
        self.all = (*(other for other in self.all if other.active), subscription)

    def deliver(self, changes: Sequence[Delta]) -> None:
        """Hand the changes of one watch event to each."""
        for subscription in self.all:
            for delta in changes:
                subscription.deliver(delta)

    def extend(self, changes: Sequence[Delta]) -> None:
        """Queue the changes of a whole list for each."""
        for subscription in self.all:
            subscription.extend(changes)

    def report(self, undecodable: Sequence[Undecodable]) -> None:
        """Tell each of objects that do not fit the model."""
        for subscription in self.all:
            subscription.report(undecodable)

"""A controller at work: its queue, and the workers that take keys from it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from netctl.api.model import Key
from netctl.base import logs
from netctl.base.clock import Clock
from netctl.base.metrics import Registry
from netctl.cache.informer import Informer
from netctl.client.client import Client
from netctl.client.writes import Write, write_guard
from netctl.runtime.controller.context import Context, Result
from netctl.runtime.controller.declaration import Controller, Limits
from netctl.runtime.controller.outcomes import CacheBehind, Outcomes, ReconcileTimeout
from netctl.runtime.controller.triggers import Triggers
from netctl.runtime.events.recorder import EventRecorder
from netctl.workqueue.queue import WorkQueue

log = logs.get_logger(__name__)


async def until_current(informers: Sequence[Informer[Any]], at: float | None) -> None:
    """Wait until caches are filled and, given a time, hold every write finished by then."""
    for informer in informers:
        await informer.until_synced()
    if at is not None:
        await asyncio.gather(*(informer.refresh(at) for informer in informers))


class Workers:
    """One run of one controller. Make it inside the event loop."""

    def __init__(
        self,
        controller: Controller[Any],
        limits: Limits,
        client: Client,
        recorder: EventRecorder,
        *,
        cache_wait: float,
        metrics: Registry,
        clock: Clock,
    ) -> None:
        self.name, self._controller, self._limits = controller.name, controller, limits
        self._reconcile = controller.reconciler()
        self._client, self._recorder, self._cache_wait = client, recorder, cache_wait
        self._now = clock.now
        self.queue: WorkQueue[Key] = WorkQueue(
            self.name, limiter=limits.limiter, metrics=metrics, clock=clock
        )
        self.outcomes = Outcomes(self.name, limits, self.queue, metrics)
        self._triggers = Triggers(controller, self.queue)
        self._written: dict[Key, set[str]] = {}
        self._stopping = False
        #: Whether the workers have been started.
        self.started = False

    def stop(self) -> None:
        """Start no further reconcile. Those running go on. Call it before cancelling `run`."""
        self._stopping = True
        self.queue.shut_down()

    async def run(self, current_at: float | None) -> None:
        """Work until stopped, once the caches hold every write finished by `current_at`."""
        controller = self._controller
        await until_current(controller.informers, current_at)
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._client.reporting_writes(self._wrote))
            # Subscribing only now keeps a standby's queue empty, however long it waits.
            for watch in controller.watches:
                subscription = watch.informer.subscribe(self._triggers.handler(watch, self._synced))
                stack.callback(subscription.remove)
                await watch.informer.until_synced(subscription)
            log.info("controller started", controller=self.name, workers=self._limits.workers)
            self.started = True
            async with asyncio.TaskGroup() as workers:
                for _ in range(self._limits.workers):
                    workers.create_task(self._work())

    async def _synced(self) -> None:
        await until_current(self._controller.informers, None)

    async def _work(self) -> None:
        try:
            async for key in self.queue:
                try:
                    if self._stopping:
                        return
                    await self._process(key)
                finally:
                    self.queue.done(key)
        finally:
            self.stop()  # if this worker has failed, the others are about to be cancelled

    async def _process(self, key: Key) -> None:
        outcomes, informers = self.outcomes, self._controller.informers
        context = Context(self.name, key, self._client, informers, self._recorder)
        scope = logs.scope.set(context)
        try:
            waits = [(found, wait) for found in informers if (wait := found.own_writes())]
            if waits and not await self._caught_up(key, waits):
                return
            if guard := write_guard.get():
                guard()
            if not self._stopping:
                outcomes.active.value += 1
                began = self._now()
                try:
                    await self._attempt(key, context)
                finally:
                    outcomes.active.value -= 1
                    outcomes.duration.observe(self._now() - began)
        finally:
            logs.scope.reset(scope)

    async def _caught_up(
        self, key: Key, waits: list[tuple[Informer[Any], Callable[[], Awaitable[None]]]]
    ) -> bool:
        self.outcomes.waits.value += 1
        try:
            async with asyncio.timeout(self._cache_wait):
                for informer, wait in waits:  # noqa: B007 - the last one is the late one
                    await wait()
        except TimeoutError:
            informer.relist()
            cause = f"the cache of {informer.kind.name} is over {self._cache_wait:g} s behind"
            self.outcomes.failed(key, CacheBehind(cause))
            return False
        return True

    async def _attempt(self, key: Key, context: Context) -> None:
        self._triggers.begin(key)
        written = self._written[key] = set()
        deadline = asyncio.timeout(self._limits.timeout)
        try:
            async with deadline:
                result = await self._reconcile(key, context)
            if result is not None and not isinstance(result, Result):
                raise TypeError(f"a reconciler returns None or a Result, not {type(result)}")
        except (Exception, asyncio.CancelledError) as error:
            if self._cancelled():
                raise asyncio.CancelledError from error
            late = ReconcileTimeout(f"cancelled after {self._limits.timeout:g} s")
            self.outcomes.failed(key, late if deadline.expired() else error)
        else:
            written.clear()
            self.outcomes.succeeded(key, result)
        finally:
            self._triggers.end(key, self._written.pop(key))

    def _cancelled(self) -> bool:
        """Say whether this worker is meant to end, which `cancelling()` alone cannot tell.

        Before Python 3.13, a TaskGroup in the reconciler leaves that set when a child fails.
        """
        task = asyncio.current_task()
        assert task
        while task.cancelling() and not self._stopping:
            task.uncancel()
        return bool(task.cancelling())

    def _wrote(self, write: Write) -> None:
        context = logs.scope.get()
        if (
            isinstance(context, Context)
            and context.controller == self.name
            and write.outcome == "stored"
            and write.metadata.key == context.key
            and (written := self._written.get(context.key)) is not None
        ):
            written.add(write.metadata.resource_version)

"""A controller at work: its queue, and the workers that take keys from it."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future
from typing import Any

from netctl.api.model import Key
from netctl.base import logs, tracing
from netctl.base.deadline import JobTimeout
from netctl.base.errors import NetctlError
from netctl.cache.changes import Change
from netctl.cache.informer import Informer
from netctl.client.client import Client
from netctl.client.writes import write_guard
from netctl.runtime.controller import threads
from netctl.runtime.controller.attempts import Attempt, Attempts, Cause
from netctl.runtime.controller.context import Context, Result, checked_result
from netctl.runtime.controller.daemons import Daemons
from netctl.runtime.controller.declaration import Controller, Limits
from netctl.runtime.controller.failures import Warnings, sole_cause
from netctl.runtime.controller.objects import Objects
from netctl.runtime.controller.outcomes import CacheBehind, Outcomes, ReconcileTimeout
from netctl.runtime.controller.parking import Parking
from netctl.runtime.controller.services import Services
from netctl.runtime.controller.triggers import Triggers
from netctl.runtime.sharding.share import Share
from netctl.workqueue.queue import LOW_PRIORITY, WorkQueue

log = logs.get_logger(__name__)

_ENQUEUE, _ENQUEUE_ALL, _HEALED = map(Cause, ("enqueue", "enqueue_all", "its cache recovering"))


async def until_current(informers: Sequence[Informer[Any]], at: float | None) -> None:
    """Wait until caches are filled and, given a time, hold every write finished by then."""
    for informer in informers:
        await informer.until_synced()
    if at is not None:
        await asyncio.gather(*(informer.refresh(at) for informer in informers))


class Workers:
    """One run of one controller. Make it inside the event loop.

    With a `share`, it works only on the keys that this replica holds.
    """

    def __init__(
        self,
        controller: Controller[Any],
        limits: Limits,
        client: Client,
        field_managers: set[str],
        services: Services,
        share: Share | None = None,
    ) -> None:
        self.name, self.controller, self.share = controller.name, controller, share
        self._limits, self._client, self._services = limits, client, services
        metrics, clock = services.metrics, services.clock
        self._now = clock.now
        self.queue: WorkQueue[Key] = WorkQueue(
            self.name, limiter=limits.limiter, metrics=metrics, clock=clock
        )
        self._warnings = Warnings(controller, client, services.recorder)
        self.outcomes = Outcomes(self.name, limits, self.queue, self._warnings, metrics, clock)
        self.attempts = Attempts(self.name, self.queue, metrics, clock)
        self.daemons = Daemons(controller, client, self._warnings, services, share)
        self._objects = Objects(controller, self.daemons, field_managers)
        self._triggers = Triggers(controller, self._objects, self._warnings, clock, self)
        self.parking = Parking(
            controller.informers, self._help, lambda key: self.attempts.enqueue(key, 0, _HEALED)
        )
        self._helpers: list[asyncio.Task[None]] = []
        self._group = asyncio.TaskGroup()
        self._stopping = False
        #: Whether the workers have been started.
        self.started = False

    async def run(self, current_at: float | None) -> None:
        """Work until stopped, once the caches hold every write finished by `current_at`."""
        await until_current(self.controller.informers, current_at)
        # Subscribing only now keeps a standby's queue empty, however long it waits.
        share = self.share
        wanted, holds = (self._holds, share.holds) if share else (None, None)
        async with self._triggers.subscribed(wanted, holds):
            log.info("controller started", controller=self.name, workers=self._limits.workers)
            self.started = True
            async with self._group:
                self.daemons.spawn = self._spawn
                for _ in range(self._limits.workers):
                    self._spawn(self._work())
                if share:
                    self._help(share.run(self))

    def stop(self) -> None:
        """Cancel the daemons and start no further reconcile. Call it before cancelling `run`."""
        self._stopping = True
        self.queue.shut_down()
        self.daemons.close()
        for helper in self._helpers:
            helper.cancel()

    def enqueue(self, key: Key | None, after: float = 0) -> None:
        """Wake a key on this replica or, given None, every key that it holds."""
        if key is not None:
            self.attempts.enqueue(key, after, _ENQUEUE)
            return
        for found in self.controller.informer.keys():  # noqa: SIM118
            if self.share is None or self.share.holds(found):
                self.attempts.enqueue(found, after, _ENQUEUE_ALL, LOW_PRIORITY)

    async def refresh(self, at: float) -> None:
        """Wait until the caches hold every write finished by a time."""
        await until_current(self.controller.informers, at)

    async def replay(self, test: Callable[[Key], bool]) -> None:
        """Queue what a fresh start would, of the keys that pass a test."""
        async with self._triggers.subscribed(lambda key, new: new.initial and test(key), test):
            pass

    def release(self, test: Callable[[Key], bool]) -> None:
        """Give up the keys that pass a test. Their running reconciles go on to their end."""
        self.daemons.cancel(test)
        for key in list(filter(test, [*self.outcomes.failures, *self.attempts.slowed])):
            self.forget(key)

    def forget(self, key: Key) -> None:
        """Drop a key's failures, and what is known of its last reconcile."""
        self.outcomes.forget(key)
        self.attempts.forget(key)

    def _holds(self, key: Key, change: Change[Any]) -> bool:
        assert self.share
        if self.share.holds(key):
            return True
        if change.type == "deleted":
            self.share.missed(key)
        return False

    def _spawn(self, work: Coroutine[Any, Any, None], **options: Any) -> asyncio.Task[None]:
        """Start a task that `run` waits for. If it fails, so does `run`."""

        def ended(task: asyncio.Task[None]) -> None:
            # The group cancels the workers now, which they must not take for a failed reconcile.
            if not task.cancelled() and task.exception():
                self.stop()

        task = self._group.create_task(work, **options)
        task.add_done_callback(ended)
        return task

    def _help(self, work: Coroutine[Any, Any, None]) -> None:
        """Run something beside the workers until they are stopped."""
        if self._stopping:
            work.close()
        else:
            self._helpers = [task for task in self._helpers if not task.done()]
            self._helpers.append(self._spawn(work))

    async def _work(self) -> None:
        queue, share, task = self.queue, self.share, asyncio.current_task()
        assert task
        bindings, timeout, park = (
            logs.Bindings(),
            JobTimeout(self._limits.timeout),
            self.parking.park,
        )
        try:
            async for key in queue:
                if self._stopping or park(key) or (share and not self._begin(share, key)):
                    self.attempts.forget(key)
                    queue.done(key)
                    if self._stopping:
                        return
                    continue
                attempt = self.attempts.begin(key, task)
                try:
                    await self._process(attempt, timeout)
                finally:
                    bindings.restore()
                    self._finish(attempt)
        finally:
            timeout.close()
            self.stop()  # if this worker was cancelled, so are the others

    def _begin(self, share: Share, key: Key) -> bool:
        """Pin a key to this replica, and say whether it is still here to be pinned."""
        if share.begin(key):
            return True
        with contextlib.suppress(NetctlError):
            if self.controller.lister.get(key) is None:
                share.forward(key)  # its new holder may have started after it was deleted
        return False

    async def _process(self, attempt: Attempt, timeout: JobTimeout) -> None:
        key, controller, outcomes = attempt.key, self.controller, self.outcomes
        client = self._client.view(on_write=attempt.writes.record)
        context = Context(controller, key, client, self._services.recorder)
        # Each worker has a context of its own, and each reconcile sets these anew.
        logs.scope.set(context)
        threads.current.set(attempt.threads)
        if self.share:
            write_guard.set(functools.partial(self.share.check, key))
        waits = [(found, wait) for found in controller.informers if (wait := found.own_writes())]
        if waits:
            if not await self._caught_up(attempt, waits) or self.parking.park(key):
                return
            attempt.held.clear()  # the reconcile is about to read what these changes did
        if guard := write_guard.get():
            guard()
        if self._stopping:
            return
        outcomes.active.value += 1
        attempt.began = self._now()
        try:
            with timeout:
                reconcile = self._traced if tracing.enabled() else self._objects.reconcile
                result = checked_result(await reconcile(key, context))
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if self._cancelled():
                raise asyncio.CancelledError from error
            self._services.on_error(sole_cause(error))
            late = ReconcileTimeout(f"cancelled after {self._limits.timeout:g} s")
            outcomes.failed(attempt, late if timeout.expired else error)
        else:
            outcomes.succeeded(attempt, result)
        finally:
            outcomes.active.value -= 1
            outcomes.duration.observe(self._now() - attempt.began)

    async def _traced(self, key: Key, context: Context) -> Result | None:
        attributes = {f"netctl.{name}": str(value) for name, value in context.log_fields().items()}
        with tracing.span(f"reconcile {self.name}", attributes):
            return await self._objects.reconcile(key, context)

    async def _caught_up(
        self, attempt: Attempt, waits: list[tuple[Informer[Any], Callable[[], Awaitable[None]]]]
    ) -> bool:
        """Wait for the caches to show this process's writes. On a timeout, requeue the key."""
        self.outcomes.waits.value += 1
        limit = self._services.cache_wait
        try:
            async with asyncio.timeout(limit):
                for informer, wait in waits:  # noqa: B007 - the last one is the late one
                    await wait()
        except TimeoutError:
            informer.relist()
            cause = f"the cache of {informer.kind.name} is over {limit:g} s behind"
            self.outcomes.failed(attempt, CacheBehind(cause))
            return False
        return True

    def _finish(self, attempt: Attempt) -> None:
        """Give the key back, but only once the threads that the reconcile left have ended."""
        calls = attempt.threads and attempt.threads.running(abandoned_only=not attempt.failed)
        if not calls:
            self._release(attempt)
            return
        self._services.stragglers.add(calls)
        log.warning("a thread of this reconcile is still running, so its next one waits")
        attempt.task = None
        if not self._cancelled():  # otherwise the run is ending, and the key stays held
            self._spawn(self._release_after(attempt, calls))

    async def _release_after(self, attempt: Attempt, calls: list[Future[None]]) -> None:
        await self._services.stragglers.wait(calls)
        self._release(attempt)

    def _release(self, attempt: Attempt) -> None:
        self.attempts.end(attempt)
        self.queue.done(attempt.key)
        if self.share:
            self.share.end(attempt.key)
            if not self.share.holds(attempt.key):
                self.forget(attempt.key)

    def _cancelled(self) -> bool:
        """Say whether this worker is meant to end, which `cancelling()` alone cannot tell.

        Before Python 3.13, a TaskGroup in the reconciler leaves that set when a child fails.
        """
        task = asyncio.current_task()
        assert task
        while task.cancelling() and not self._stopping:
            task.uncancel()
        return bool(task.cancelling())

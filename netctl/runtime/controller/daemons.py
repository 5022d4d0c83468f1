"""Daemons: one task for each object and declared function, for as long as the object is ours."""

import asyncio
import contextvars
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from netctl.api.model import Key
from netctl.base import logs
from netctl.base.errors import NetctlError
from netctl.base.waiting import Signal
from netctl.client.client import Client
from netctl.client.writes import write_guard
from netctl.runtime.controller import threads
from netctl.runtime.controller.context import (
    DaemonContext,
    ObjectGone,
    TerminalError,
    checked_result,
)
from netctl.runtime.controller.declaration import Controller, Daemon
from netctl.runtime.controller.failures import WARN_FROM, Failure, Warnings, sole_cause
from netctl.runtime.controller.services import Services
from netctl.runtime.sharding.share import Share

log = logs.get_logger(__name__)

# A daemon that has run for this long was healthy, so its next failure starts the back-off afresh.
_HEALTHY_AFTER = 60
# A daemon that asks to run again at once would otherwise spin.
_SHORTEST_PAUSE = 0.05


@dataclass(slots=True)
class _Group:
    """The daemons of one object."""

    uid: str
    #: The object's generation or, for a kind that has none, its version.
    revision: object
    tasks: list[asyncio.Task[None]] = field(default_factory=list)
    #: The last error of each daemon that is waiting to be restarted.
    failures: dict[str, Failure] = field(default_factory=dict)
    edited: Signal = field(default_factory=Signal)
    stopping: bool = False


class Daemons:
    """The daemons of one controller. Reconciles start and stop them."""

    #: Starts a task that the controller's run waits for. The workers set it.
    spawn: Callable[..., asyncio.Task[None]]

    def __init__(
        self,
        controller: Controller[Any],
        client: Client,
        warnings: Warnings,
        services: Services,
        share: Share | None,
    ) -> None:
        self._controller, self._client, self._warnings = controller, client, warnings
        self._services, self._share = services, share
        self._groups: dict[Key, _Group] = {}
        self._closed = False
        # A daemon must not inherit the log fields or the span of the reconcile that starts it.
        self._context = contextvars.copy_context()
        metrics, name = services.metrics, controller.name
        #: How many are running or waiting for a restart.
        self.count = metrics.gauge("netctl_daemons", "Daemons.", ["controller"]).labels(name)
        self._errors = metrics.counter(
            "netctl_daemon_errors_total", "Exceptions in daemons.", ["controller"]
        ).labels(name)

    def __contains__(self, key: Key) -> bool:
        return key in self._groups

    def failures(self) -> Iterator[tuple[Key, str, Failure]]:
        """Give the key, name and error of each daemon that is waiting to be restarted."""
        for key, group in self._groups.items():
            for name, failure in group.failures.items():
                yield key, name, failure

    async def start(self, key: Key, obj: object) -> None:
        """Start an object's daemons unless they have been, after stopping those of a namesake."""
        metadata = self._controller.informer.kind.meta(obj)
        revision = metadata.generation or metadata.resource_version
        if (group := self._groups.get(key)) and group.uid == metadata.uid and not group.stopping:
            group.revision = revision
            group.edited.notify()
            return
        await self.stop(key)
        group = _Group(metadata.uid, revision)
        for daemon in self._controller.functions.daemons:
            if self._closed or (self._share and not self._share.begin(key)):
                return
            self._groups[key] = group
            group.tasks.append(self._launch(daemon, key, group))

    async def stop(self, key: Key) -> None:
        """Cancel an object's daemons, and wait until they and their threads have ended."""
        if group := self._groups.get(key):
            self._cancel(group)
            await asyncio.wait(group.tasks)
            self._drop_if_ended(key, group)

    def cancel(self, test: Callable[[Key], bool]) -> None:
        """Cancel the daemons of the keys that pass a test, without waiting."""
        for key in list(filter(test, self._groups)):
            self._cancel(group := self._groups[key])
            self._drop_if_ended(key, group)

    def close(self) -> None:
        """Cancel all daemons, and start no more."""
        self._closed = True
        for group in self._groups.values():
            self._cancel(group)

    def _cancel(self, group: _Group) -> None:
        # A second cancellation would interrupt the daemon's own clean-up.
        if not group.stopping:
            group.stopping = True
            for task in group.tasks:
                task.cancel()

    def _drop_if_ended(self, key: Key, group: _Group) -> None:
        ended = group.stopping and all(task.done() for task in group.tasks)
        if ended and self._groups.get(key) is group:
            del self._groups[key]

    def _launch(self, daemon: Daemon[Any], key: Key, group: _Group) -> asyncio.Task[None]:
        controller, share, calls = self._controller, self._share, threads.Threads()
        name = getattr(daemon, "__name__", type(daemon).__name__)
        ctx: DaemonContext[Any] = DaemonContext(
            controller, key, self._client, self._services.recorder, name, group.uid
        )
        context = self._context.copy()
        context.run(logs.scope.set, ctx)
        context.run(threads.current.set, calls)
        context.run(write_guard.set, write_guard.get())

        def ended(_: object) -> None:
            self.count.value -= 1
            self._drop_if_ended(key, group)
            if share and not calls.running():
                share.end(key)

        self.count.value += 1
        task = self.spawn(self._supervise(daemon, ctx, group, calls), context=context)
        task.add_done_callback(ended)
        return task

    async def _supervise(
        self, daemon: Daemon[Any], ctx: DaemonContext[Any], group: _Group, calls: threads.Threads
    ) -> None:
        clock, attempts = self._services.clock, 0
        while not group.stopping:
            began, revision = clock.now(), group.revision
            try:
                # As for a reconcile: its object has the finalizer, and its caches what it created.
                for informer in self._controller.informers:
                    await informer.catch_up()
                try:
                    result = checked_result(await daemon(ctx.latest(), ctx))
                finally:
                    await self._services.stragglers.wait(calls.running())
            except (KeyboardInterrupt, GeneratorExit):
                raise
            except ObjectGone:
                self._cancel(group)  # so that they start afresh if the object comes back in scope
                return
            except BaseException as error:
                if group.stopping and isinstance(error, asyncio.CancelledError):
                    raise
                attempts = 1 if clock.now() - began >= _HEALTHY_AFTER else attempts + 1
                delay, terminal = self._failed(ctx, group, sole_cause(error), attempts)
            else:
                if result is None:
                    return
                attempts, delay, terminal = 0, max(result.requeue_after, _SHORTEST_PAUSE), False
            if not group.stopping:
                await clock.sleep(delay)
                if terminal:
                    await group.edited.until(functools.partial(_edited, group, revision))
                group.failures.pop(ctx.daemon, None)

    def _failed(
        self, ctx: DaemonContext[Any], group: _Group, error: BaseException, attempts: int
    ) -> tuple[float, bool]:
        """Report an error. Return the back-off, and whether to wait for an edit as well."""
        self._services.on_error(error)
        self._errors.value += 1
        failure = group.failures[ctx.daemon] = Failure.of(error, attempts)
        delay = self._controller.limits.limiter.delay(ctx.key, attempts - 1)
        trace = None if isinstance(error, NetctlError) else error
        if terminal := isinstance(error, TerminalError):
            log.error("a daemon failed, and waits for a change", error=failure.text)
        else:
            failure.retry_at = self._services.clock.now() + delay
            log.error(
                "a daemon failed", error=failure.text, retry_in=round(delay, 3), exc_info=trace
            )
        if terminal or attempts >= WARN_FROM:
            self._warnings.failed(ctx.key, "DaemonFailed", failure)
        return delay, terminal


def _edited(group: _Group, revision: object) -> bool:
    return group.revision != revision

"""One run of a manager: what starts when, and the reverse order in which it stops.

On a request to stop, no new reconcile starts and running ones get their grace period. Then Events
are flushed; the caches, servers, shared resources and probes stop; and the Lease goes last. If the
Lease is lost or any task dies, reconciles are cancelled at once, and the error is raised.
"""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator, Awaitable, Callable

from netctl.base.logs import get_logger
from netctl.base.text import describe
from netctl.base.waiting import Signal
from netctl.client.client import Client
from netctl.client.config import Config, load_config
from netctl.client.writes import write_guard
from netctl.runtime.controller.workers import Workers, until_current
from netctl.runtime.election.elector import LeaderElector
from netctl.runtime.events.recorder import EventRecorder
from netctl.runtime.health.probes import Probes
from netctl.runtime.program import Program
from netctl.runtime.settings import Settings

log = get_logger(__name__)

# A leader lists once, after it has won. A standby need not wait long to learn that it has not.
_FIRST_ROUND_WAIT = 2


class Run:
    """Make it inside the event loop, and `await run.run()` once."""

    client: Client

    def __init__(self, program: Program, settings: Settings) -> None:
        self._program, self._settings = program, settings
        self.workers: list[Workers] = []
        self._elector: LeaderElector | None = None
        self._changed = Signal()
        self.started = self._stopping = self._working = False
        self._failure: BaseException | None = None
        self._starting: asyncio.Timeout | None = None

    def stop(self) -> None:
        """Begin a clean shutdown."""
        self._stopping = True
        for workers in self.workers:
            workers.stop()
        if self._starting and not self._starting.expired():
            self._starting.reschedule(0)
        self._changed.notify()

    async def run(self) -> None:
        """Run until stopped or cancelled, and return with nothing left behind."""
        async with contextlib.AsyncExitStack() as stack:
            try:
                try:
                    async with asyncio.timeout(0 if self._stopping else None) as starting:
                        self._starting = starting
                        await self._start(stack)
                except TimeoutError:
                    if not starting.expired():
                        raise
                finally:
                    self._starting = None
                await self._changed.until(lambda: self._stopping)
            finally:
                self.stop()
                await self._changed.until(lambda: not self._working)
        if self._failure:
            raise self._failure

    async def _start(self, stack: contextlib.AsyncExitStack) -> None:
        program, settings, enter = self._program, self._settings, stack.enter_async_context
        config = settings.kubeconfig
        if not isinstance(config, Config):
            config = await asyncio.to_thread(load_config, config)
        self.client = await enter(
            Client(
                config,
                field_manager=program.name,
                settings=settings.transport,
                metrics=program.metrics,
                clock=program.clock,
            )
        )
        recorder = self._prepare_workers(stack)
        # The Lease is taken only once the ports are ours, but is given up after they are closed.
        election = await enter(contextlib.AsyncExitStack())
        await enter(self._probes().serving(self._fail))
        await self._campaign(election, config)
        for shared in program.shared:
            await enter(shared.open())
        for server in program.servers:
            await enter(server.serve(settings))
        for informer in program.unscoped:
            informer.set_namespaces(settings.namespaces or program.namespaces)
        for informer in program.informers:
            await enter(self._background(functools.partial(informer.run, self.client)))
        await enter(self._background(recorder.run))
        stack.push_async_callback(recorder.flush)
        await asyncio.sleep(0)  # the informers hear of writes only once they run
        self.started = True
        self._changed.notify()

    def _prepare_workers(self, stack: contextlib.AsyncExitStack) -> EventRecorder:
        program, settings = self._program, self._settings
        self.recorder = EventRecorder(
            self.client.transport,
            program.name,
            metrics=program.metrics,
            clock=program.clock,
            busy=lambda: not all(workers.queue.idle for workers in self.workers),
            guard=self._check_leading,
        )
        for controller in program.controllers:
            limits = controller.limits
            workers = Workers(
                controller,
                dataclasses.replace(limits, workers=settings.workers or limits.workers),
                self.client,
                self.recorder,
                cache_wait=settings.cache_wait,
                metrics=program.metrics,
                clock=program.clock,
            )
            self.workers.append(workers)
            controller.queue = workers.queue
            stack.callback(setattr, controller, "queue", None)
        return self.recorder

    async def _campaign(self, stack: contextlib.AsyncExitStack, config: Config) -> None:
        program, settings = self._program, self._settings
        if not (settings.leader_elect and program.has_leader_work):
            await stack.enter_async_context(self._background(self._lead))
            return
        elector = self._elector = LeaderElector(
            config,
            settings.lease_name or program.name,
            settings.lease_namespace or config.namespace,
            settings.election,
            metrics=program.metrics,
            clock=program.clock,
        )
        await stack.enter_async_context(self._background(lambda: elector.run(self._lead)))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(elector.first_round.wait(), _FIRST_ROUND_WAIT)

    async def _lead(self) -> None:
        """Do the leader's work, then hold on, and so keep the Lease, until cancelled."""
        await self._changed.until(lambda: self.started or self._stopping)
        if not self._stopping:
            self._working = True
            try:
                await self._work()
            finally:
                self._working = False
                self._changed.notify()
        await asyncio.Future()

    def _check_leading(self) -> None:
        if self._elector:
            self._elector.check()

    async def _work(self) -> None:
        elector = self._elector
        write_guard.set(elector.check if elector else None)
        current_at = elector.acquired_at if elector else None

        async def call(task: Callable[[], Awaitable[None]]) -> None:
            await until_current(self._program.tasks[task], current_at)
            self._check_leading()
            await task()

        def spawn(work: Callable[[], Awaitable[None]], *, ends: bool = False) -> asyncio.Task[None]:
            return group.create_task(self._supervise(work, ends=ends))

        async with asyncio.TaskGroup() as group:
            running = {w: spawn(functools.partial(w.run, current_at)) for w in self.workers}
            tasks = [
                spawn(functools.partial(call, task), ends=True) for task in self._program.tasks
            ]
            try:
                await self._changed.until(lambda: self._stopping)
            finally:
                if not self._stopping:
                    log.warning("no longer the leader: cancelling all work")
                    self.stop()
            if busy := [task for workers, task in running.items() if workers.started]:
                grace = 0 if self._failure else self._settings.shutdown_grace
                if (await asyncio.wait(busy, timeout=grace))[1] and grace:
                    log.warning("cancelling reconciles that outlasted the grace period")
            for task in (*running.values(), *tasks):
                task.cancel()

    @contextlib.asynccontextmanager
    async def _background(self, work: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
        task = asyncio.create_task(self._supervise(work))
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _supervise(self, work: Callable[[], Awaitable[None]], *, ends: bool = False) -> None:
        """Fail the run if `work` raises, is cancelled by another or, unless it `ends`, returns."""
        try:
            await work()
            if ends:
                return
        except Exception as error:
            self._fail(error)
        except asyncio.CancelledError:
            if not self._stopping:
                self._fail(RuntimeError(f"a background task was cancelled: {work}"))
            raise
        if not self._stopping:
            self._fail(RuntimeError(f"a background task has ended: {work}"))

    def _fail(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self._failure is None:
            # Said now, as work that ignores cancellation can keep it from ever being raised.
            log.warning("stopping, because of a failure", cause=describe(error))
            self._failure = error
        self.stop()

    def _probes(self) -> Probes:
        probes, program = Probes(self._settings, self._program.metrics), self._program
        probes.liveness |= {"tasks": self._alive, "leader-election": self._in_term}
        probes.readiness |= {
            "running": self._running,
            "informers": self._informed,
            "leader-election": self._campaigning,
        }
        probes.liveness |= program.liveness
        probes.readiness |= program.readiness
        return probes

    def _alive(self) -> str | None:
        return describe(self._failure) if self._failure else None

    def _in_term(self) -> str | None:
        overdue = self._elector.overdue() if self._elector else 0
        late = overdue > self._settings.overdue_after
        return f"still at work {overdue:.0f} s after the Lease expired" if late else None

    def _running(self) -> str | None:
        return "shutting down" if self._stopping else None if self.started else "starting"

    def _informed(self) -> str | None:
        problems = []
        for informer in self._program.informers:
            if not informer.synced:
                problems.append(str(informer.not_synced()))
            elif (trouble := informer.trouble) and trouble.seconds >= self._settings.unready_after:
                problems.append(f"for {trouble.seconds:.0f} s, {trouble.cause}")
        return "; ".join(problems) or None

    def _campaigning(self) -> str | None:
        elector = self._elector
        if elector and (seconds := elector.failing_for()) >= self._settings.unready_after:
            return f"for {seconds:.0f} s, {elector.last_error}"
        return None

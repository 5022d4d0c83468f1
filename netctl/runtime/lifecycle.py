"""One run of a manager: what starts when, and the reverse order in which it stops.

On a request to stop, no new reconcile starts and running ones get their grace period. Then Events
are flushed; the caches, servers, shared resources and probes stop; and the Lease goes last. If the
Lease is lost or any task dies, reconciles are cancelled at once, and the error is raised.
"""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable

from netctl.base.logs import get_logger
from netctl.base.text import describe
from netctl.base.waiting import Signal
from netctl.client.client import Client
from netctl.client.config import Config, load_config
from netctl.client.writes import write_guard
from netctl.runtime.controller import threads
from netctl.runtime.controller.services import Services
from netctl.runtime.controller.workers import Workers, until_current
from netctl.runtime.election.elector import LeaderElector
from netctl.runtime.events.recorder import EventRecorder
from netctl.runtime.health import checks
from netctl.runtime.health.files import raise_file_limit
from netctl.runtime.health.probes import Probes
from netctl.runtime.program import Program
from netctl.runtime.settings import Settings
from netctl.runtime.sharding.sharder import Sharder
from netctl.runtime.status import collect
from netctl.runtime.status.report import Report
from netctl.runtime.wiring import running_controller

log = get_logger(__name__)

# A leader lists once, after it has won. A standby need not wait long to learn that it has not.
_FIRST_ROUND_WAIT = 2


class Run:
    """Make it inside the event loop, and `await run.run()` once."""

    client: Client

    def __init__(self, program: Program, settings: Settings) -> None:
        self._program, self._settings = program, settings
        self.workers: list[Workers] = []
        self._elector: LeaderElector | Sharder | None = None
        self._sharder: Sharder | None = None
        self._stragglers = threads.Stragglers()
        self._changed = Signal()
        self.started = self._stopping = self._working = False
        self.failure: BaseException | None = None
        self._starting: asyncio.Timeout | None = None

    def stop(self) -> None:
        """Begin a clean shutdown."""
        self._stopping = True
        if self._sharder:
            self._sharder.leave()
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
        if self.failure:
            raise self.failure

    def waiting(self) -> str:
        """Say why the controllers are not all at work, or nothing if they are."""
        if not self.started:
            return "the manager is starting"
        for informer in self._program.informers:
            if not informer.synced:
                return str(informer.not_synced())
        for workers in self.workers:
            if workers.share and not (workers.started and workers.share.settled):
                return f"the controller {workers.name} is waiting for its share of the keys"
            if not workers.started and (self._sharder is None or self._sharder.leading):
                return f"the controller {workers.name} is waiting; is another replica leading?"
        return ""

    async def status(self, refresh: bool, name: str) -> Report:
        """Report on the run, as `Manager.status` does."""
        program = self._program
        if refresh and self.started:
            async with asyncio.TaskGroup() as group:
                lists = [group.create_task(found.refresh()) for found in program.informers]
                for task in lists:
                    task.add_done_callback(lambda _: self._changed.notify())
                await self._changed.until(lambda: self._stopping or all(t.done() for t in lists))
                for task in lists:
                    task.cancel()
        report = collect.report(program, self.workers, self._sharder, name)
        report.waiting = "shutting down" if self._stopping else self.waiting()
        if not report.busy and self.started and not self.recorder.idle:
            report.busy = "Events are still being written"
        return report

    async def _start(self, stack: contextlib.AsyncExitStack) -> None:
        program, settings, enter = self._program, self._settings, stack.enter_async_context
        for informer in program.unscoped:
            informer.set_namespaces(settings.namespaces or program.namespaces)
        raise_file_limit(program.informers)
        threads.track(asyncio.get_running_loop())
        config = settings.kubeconfig
        if not isinstance(config, Config):
            config = await asyncio.to_thread(load_config, config)
        self.client = await enter(
            Client(
                config,
                field_manager=program.name,
                field_validation=program.field_validation,
                settings=settings.transport,
                metrics=program.metrics,
                clock=program.clock,
            )
        )
        self._prepare_election(config)
        self._prepare_workers(stack)
        # The Lease is taken only once the ports are ours, but is given up after they are closed.
        election = await enter(contextlib.AsyncExitStack())
        await enter(self._probes().serving(self._fail))
        await self._campaign(election)
        for shared in program.shared:
            await enter(shared.open())
        for server in program.servers:
            await enter(server.serve(settings))
        for informer in program.informers:
            await enter(self._background(functools.partial(informer.run, self.client)))
        await enter(self._background(self.recorder.run))
        stack.push_async_callback(self.recorder.flush)
        await asyncio.sleep(0)  # the informers hear of writes only once they run
        self.started = True
        self._changed.notify()

    def _prepare_election(self, config: Config) -> None:
        program, settings = self._program, self._settings
        if not (settings.leader_elect and program.has_leader_work):
            return
        self._elector = (Sharder if settings.sharded else LeaderElector)(
            config,
            settings.lease_name or program.name,
            settings.lease_namespace or config.namespace,
            settings.election,
            metrics=program.metrics,
            clock=program.clock,
        )
        self._sharder = self._elector if isinstance(self._elector, Sharder) else None

    def _prepare_workers(self, stack: contextlib.AsyncExitStack) -> None:
        program, settings = self._program, self._settings
        self.recorder = EventRecorder(
            self.client.transport,
            program.name,
            metrics=program.metrics,
            clock=program.clock,
            busy=lambda: not all(workers.queue.idle for workers in self.workers),
            guard=self._elector.check if self._elector else None,
        )
        services = Services(
            recorder=self.recorder,
            metrics=program.metrics,
            clock=program.clock,
            cache_wait=settings.cache_wait,
            on_error=self._fail_if_fatal,
            stragglers=self._stragglers,
        )
        for controller in program.controllers:
            running = running_controller(
                controller, program, settings, self.client, services, self._sharder
            )
            self.workers.append(stack.enter_context(running))

    async def _campaign(self, stack: contextlib.AsyncExitStack) -> None:
        if (elector := self._elector) is None:
            await stack.enter_async_context(self._background(self._hold))
            return
        await stack.enter_async_context(self._background(lambda: elector.run(self._hold)))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(elector.first_round.wait(), _FIRST_ROUND_WAIT)

    async def _hold(self) -> None:
        """Do the work that the Lease allows, then wait, and so keep the Lease, until cancelled."""
        await self._changed.until(lambda: self.started or self._stopping)
        if not self._stopping:
            self._working, elector = True, self._elector
            write_guard.set(elector.check if elector else None)
            try:
                if isinstance(elector, Sharder):
                    await self._work_sharded(elector)
                else:
                    await self._work(self.workers, True, elector.acquired_at if elector else None)
            finally:
                self._working = False
                self._changed.notify()
        await asyncio.Future()

    async def _work_sharded(self, sharder: Sharder) -> None:
        leading = False

        async def lead() -> None:
            nonlocal leading
            async with sharder.leadership() as acquired_at:
                leading = True
                await self._work([w for w in self.workers if not w.share], True, acquired_at)

        async with asyncio.TaskGroup() as group:
            leader = group.create_task(lead())
            # A task of the group too, so that losing the Lease cancels both in the same instant.
            sharded = [w for w in self.workers if w.share]
            await asyncio.wait([group.create_task(self._work(sharded, False, None))])
            if not leading:
                leader.cancel()

    async def _work(self, workers: list[Workers], leader: bool, current_at: float | None) -> None:
        """Run controllers and, on the leader, the tasks, until the run stops."""

        async def call(task: Callable[[], Awaitable[None]]) -> None:
            await until_current(self._program.tasks[task], current_at)
            if self._elector:
                self._elector.check()
            await task()

        def spawn(work: Callable[[], Awaitable[None]], *, ends: bool = False) -> asyncio.Task[None]:
            return group.create_task(self._supervise(work, ends=ends))

        async with self._keeping_lease_for_threads(), asyncio.TaskGroup() as group:
            running = {w: spawn(functools.partial(w.run, current_at)) for w in workers}
            own = self._program.tasks if leader else ()
            tasks = [spawn(functools.partial(call, task), ends=True) for task in own]
            try:
                await self._changed.until(lambda: self._stopping)
            finally:
                if not self._stopping:
                    log.warning("no longer the leader: cancelling all work")
                    self.stop()
            if busy := [task for found, task in running.items() if found.started]:
                grace = 0 if self.failure else self._settings.shutdown_grace
                if (await asyncio.wait(busy, timeout=grace))[1] and grace:
                    log.warning("cancelling reconciles that outlasted the grace period")
            for task in (*running.values(), *tasks):
                task.cancel()

    @contextlib.asynccontextmanager
    async def _keeping_lease_for_threads(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            if self._stragglers and self._elector:
                log.warning("leaving the Lease to expire, as a reconcile's thread is still running")
                self._elector.keep()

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
        except asyncio.CancelledError:
            if not self._stopping:
                self._fail(RuntimeError(f"a background task was cancelled: {work}"))
            raise
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            self._fail(error)
        if not self._stopping:
            self._fail(RuntimeError(f"a background task has ended: {work}"))

    def _fail_if_fatal(self, error: BaseException) -> None:
        if isinstance(error, self._program.fatal_errors):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, SystemExit):  # raised as it is, it could end the process with status 0
            exited, error = error, RuntimeError(f"a task called sys.exit({error.code!r})")
            error.__cause__ = exited
        if self.failure is None:
            # Log it now: work that ignores cancellation can keep `run` from ever raising it.
            log.warning("stopping, because of a failure", cause=describe(error))
            self.failure = error
        self.stop()

    def _probes(self) -> Probes:
        program, settings, elector = self._program, self._settings, self._elector
        probes = Probes(program.name, settings, program.metrics, self.status)
        probes.liveness |= {
            "tasks": lambda: describe(self.failure) if self.failure else None,
            "leader-election": lambda: checks.overdue(elector, settings.overdue_after),
        }
        probes.readiness |= {
            "running": self._running,
            "informers": lambda: checks.informers(program, settings.unready_after),
            "leader-election": lambda: checks.election(elector, settings.unready_after),
        }
        probes.liveness |= program.liveness
        probes.readiness |= program.readiness
        return probes

    def _running(self) -> str | None:
        return "shutting down" if self._stopping else None if self.started else "starting"

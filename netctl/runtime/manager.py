"""The manager: declare controllers on it, then run it."""

import argparse
import asyncio
import importlib
import inspect
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
    Mapping,
    Sequence,
)
from typing import Any, NoReturn, TypeVar

from netctl.api.kinds import KindLike, ModelKind
from netctl.api.model import Key
from netctl.api.names import is_dns_label
from netctl.api.selectors import Fields, Labels
from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.errors import ConfigError
from netctl.cache.changes import Filter
from netctl.cache.informer import Informer, namespace_set
from netctl.cache.settings import InformerSettings
from netctl.client.client import Client
from netctl.client.core import FieldValidation
from netctl.runtime.command.main import main
from netctl.runtime.controller.declaration import (
    Controller,
    Functions,
    Limits,
    Mapper,
    Watchable,
    require_async,
)
from netctl.runtime.health.probes import Check
from netctl.runtime.informers import SharedInformers
from netctl.runtime.lifecycle import Run
from netctl.runtime.permissions import Verb, grants
from netctl.runtime.program import Program, Server, Shared
from netctl.runtime.settings import Settings
from netctl.runtime.status.report import Report
from netctl.workqueue.limiters import Exponential, RateLimiter

T = TypeVar("T")
Task = TypeVar("Task", bound=Callable[[], Awaitable[None]])


class Manager:
    """Runs controllers on shared informers, with leader election, probes and metrics.

    `name` names its Lease, field manager, Events and RBAC. `namespaces` is the scope of each
    informer that has none of its own. With `field_validation="Warn"`, the server drops the fields
    of a write that it does not know. Managers share nothing, so a process can have several.
    """

    def __init__(
        self,
        name: str,
        *,
        namespaces: Iterable[str] | str | None = None,
        informer_settings: InformerSettings | None = None,
        field_validation: FieldValidation = "Strict",
        clock: Clock = REAL_CLOCK,
    ) -> None:
        # It also names a Service, which is stricter than other objects about the first character.
        if not (is_dns_label(name) and name[0].isalpha()):
            raise ConfigError(
                "a manager's name is made of a-z, 0-9 and dashes, at most 63, and starts with a "
                f"letter, unlike {name!r}"
            )
        self.name = name
        self.program = Program(
            name, clock, namespaces=namespace_set(namespaces), field_validation=field_validation
        )
        #: Served at /metrics. Declare your own here, or in prometheus-client's default registry.
        self.metrics = self.program.metrics
        #: The parsed command line, once `main` has been called.
        self.args = argparse.Namespace()
        self._informers = SharedInformers(self.program, informer_settings, self._declaring)
        self.current_run: Run | None = None
        self._last_run: Run | None = None
        self._run_expected, self._stop_early = True, False

    @property
    def client(self) -> Client:
        """The manager's client, for hooks, tasks and webhooks. It exists while the manager runs."""
        if self.current_run is None or not hasattr(self.current_run, "client"):
            raise RuntimeError("the manager has a client only while it runs")
        return self.current_run.client

    @property
    def failure(self) -> BaseException | None:
        """The error that is stopping the manager, or that ended its last run."""
        return self._last_run.failure if self._last_run else None

    def informer(
        self,
        kind: KindLike[T],
        *,
        namespaces: Iterable[str] | str | None = None,
        labels: Labels = None,
        fields: Fields = None,
        transform: Callable[[T], T] | None = None,
        optional: bool = False,
    ) -> Informer[T]:
        """Return the shared informer with this model and scope. It runs on every replica."""
        return self._informers.get(kind, namespaces, labels, fields, transform, optional)

    def controller(
        self,
        source: Watchable[T],
        *,
        name: str | None = None,
        owns: Iterable[Watchable[Any]] = (),
        watches: Mapping[Any, Mapper[Any]] | None = None,
        reads: Iterable[Watchable[Any]] = (),
        when: Filter[T] | None = None,
        only: Callable[[T], bool] | None = None,
        writes_status: bool | None = None,
        workers: int = 1,
        timeout: float = 300,
        max_attempts: int | None = None,
        limiter: RateLimiter | None = None,
        field_validation: FieldValidation | None = None,
        sharded: bool = True,
        shard_by: Callable[[Key], str] | None = None,
    ) -> Controller[T]:
        """Declare a controller of one kind. Decorate a function with its `reconcile`.

        `owns`, `watches` and `reads` are short for its `own`, `watch` and `read`. `when` filters
        changes to its own kind, and `only` limits it to the objects that pass a test.
        `writes_status` adds that permission; by default, if the kind's CRD is yours and has a
        status. `limiter` spaces the retries of a failing key. In a sharded manager, keys for which
        `shard_by` gives the same text go to one replica; with `sharded=False`, the leader has all.
        """
        self._declaring()
        if not (isinstance(owns, Iterable) and isinstance(reads, Iterable)):
            raise ConfigError("`owns` and `reads` are lists: owns=[V1ConfigMap]")
        if not isinstance(watches or {}, Mapping):
            raise ConfigError(
                "`watches` maps each kind to a function: watches={Theme: sites_using}"
            )
        informer = self._informers.find(source)
        kind, name = informer.kind, name or informer.kind.name.lower()
        if any(other.name == name for other in self.program.controllers):
            raise ConfigError(f"there is already a controller named {name!r}: pass name=...")
        limiter = limiter or Exponential()
        limits = Limits(
            workers=workers, timeout=timeout, max_attempts=max_attempts, limiter=limiter
        )
        made = Controller(
            name,
            informer,
            Functions(when=when, only=only),
            limits,
            self._informers,
            sharded=sharded,
            shard_by=shard_by,
            field_validation=field_validation,
        )
        if writes_status is None and kind.crd and isinstance(kind, ModelKind):
            writes_status = "status" in kind.model.__struct_fields__
        made.allow(informer, "get")
        if writes_status:
            made.allow(informer, "patch", subresource="status")
        for owned in owns:
            made.own(owned)
        for watched, mapper in (watches or {}).items():
            made.watch(watched, mapper)
        for read in reads:
            made.read(read)
        self.program.controllers.append(made)
        return made

    def lifespan(self, hook: Callable[[], AsyncIterator[T]]) -> Shared[T]:
        """Decorate an async generator that opens a resource, yields it and closes it.

        It runs on every replica, around everything else. Read the resource as `hook.value`.
        """
        if not inspect.isasyncgenfunction(hook):
            raise ConfigError("a lifespan hook is an `async def` with one `yield`")
        self._declaring()
        self.program.shared.append(shared := Shared(hook))
        return shared

    def task(self, function: Task, *, needs: Iterable[Informer[Any]] | None = None) -> Task:
        """Decorate an async function to run on the leader, once the caches (`needs`) are filled.

        It is cancelled at shutdown. If it raises, the manager stops with that error.
        """
        require_async(function)
        self._declaring()
        self.program.tasks[function] = self.program.informers if needs is None else list(needs)
        return function

    def add_server(self, server: Server) -> None:
        """Serve something on every replica."""
        self._declaring()
        self.program.servers.append(server)

    def add_check(self, name: str, check: Check, *, liveness: bool = False) -> None:
        """Add a check to /readyz or /healthz. It returns None or the problem, and only reads."""
        if inspect.iscoroutinefunction(check):
            raise ConfigError(f"make the check {name!r} a plain function: it runs on a thread")
        self._declaring()
        (self.program.liveness if liveness else self.program.readiness)[name] = check

    def allow(
        self,
        kind: Watchable[Any],
        *verbs: Verb,
        subresource: str = "",
        names: Iterable[str] = (),
        namespaces: Iterable[str] | None = None,
    ) -> None:
        """Declare a permission that a hook, task or webhook needs, for the generated RBAC."""
        self.program.grants |= grants(
            kind, verbs, subresource=subresource, names=names, namespaces=namespaces
        )

    def run(self, settings: Settings | None = None) -> Coroutine[Any, Any, None]:
        """Await this to run in the current event loop, until `stop` or cancellation.

        Both end it cleanly. It handles no signal and configures no logging. It raises if the Lease
        is lost, or a task fails.
        """
        # Not `async def`: a `stop` right after `create_task(manager.run())` must count.
        self._run_expected = True
        return self._run(settings or Settings())

    def stop(self) -> None:
        """Have `run` shut down cleanly and return, also if it has yet to begin."""
        if self.current_run:
            self.current_run.stop()
        elif self._run_expected:
            self._stop_early = True

    async def started(self, timeout: float = 120) -> None:
        """Wait until the caches are filled and, having won the Lease, the controllers at work."""
        await asyncio.sleep(0)  # so that this can follow `create_task(manager.run())` at once
        left = ""
        try:
            async with asyncio.timeout(timeout):
                while left := self._running().waiting():  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
        except TimeoutError:
            raise TimeoutError(f"not started after {timeout:g} s: {left}") from None

    async def settled(self, timeout: float = 30) -> None:
        """For tests: wait until every change so far is reconciled, with no retry pending.

        Timers from `requeue_after` are not waited for. `TimeoutError` says what was left. A key
        that keeps failing on a mistake in the program raises `AssertionError` much sooner.
        """
        # Loaded by name, like a subcommand: a deployed program never needs the test kit.
        await importlib.import_module("netctl.testing.settling").settled(self, timeout)

    async def status(self, refresh: bool = False, *, name: str = "") -> Report:
        """Report each controller's queue, and its objects that are running or in trouble.

        With `refresh`, every kind is listed again first. Objects called `name` are always included.
        """
        return await self._running().status(refresh, name)

    def main(
        self, argv: Sequence[str] | None = None, *, flags: argparse.ArgumentParser | None = None
    ) -> NoReturn:
        """Be the program: parse flags, then run until a signal, or do what a subcommand asks.

        Flags of your own come from the parser `flags`, and their values go to `args`.
        """
        main(self, argv, flags)

    async def _run(self, settings: Settings) -> None:
        self._declaring()
        stop, self._stop_early, self._run_expected = self._stop_early, False, False
        if stop:
            return
        self.current_run = self._last_run = Run(self.program, settings)
        try:
            await self.current_run.run()
        finally:
            self.current_run = None

    def _running(self) -> Run:
        if self.current_run is None:
            raise RuntimeError("the manager is not running")
        return self.current_run

    def _declaring(self) -> None:
        if self.current_run:
            raise ConfigError(f"the manager {self.name!r} is already running")

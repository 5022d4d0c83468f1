"""The manager: declare controllers on it, then run it."""

import argparse
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from netctl.api.kinds import KindLike, ModelKind, as_kind
from netctl.api.names import is_dns_label
from netctl.api.selectors import Fields, Labels, Selector, field_selector
from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.errors import ConfigError
from netctl.cache.changes import Filter
from netctl.cache.settings import InformerSettings
from netctl.cache.informer import Informer, namespace_set
from netctl.client.client import Client
from netctl.runtime.command.main import main
from netctl.runtime.controller.declaration import (
    Controller,
    Limits,
    Mapper,
    Watchable,
    require_async,
)
from netctl.runtime.health.probes import Check
from netctl.runtime.lifecycle import Run
from netctl.runtime.permissions import Verb, grants
from netctl.runtime.program import Program, Server, Shared
from netctl.runtime.settings import Settings
from netctl.runtime.settling import Progress
from netctl.workqueue.limiters import Exponential, RateLimiter

T = TypeVar("T")
Task = TypeVar("Task", bound=Callable[[], Awaitable[None]])


class Manager:
    """Runs controllers on shared informers, with leader election, probes and metrics.

    `name` names its Lease, field manager, Events and RBAC. `namespaces` is the scope of each
    informer that has none of its own. Managers share nothing, so a process can have several.
    """

    def __init__(
        self,
        name: str,
        *,
        namespaces: Iterable[str] | str | None = None,
        informer_settings: InformerSettings | None = None,
        clock: Clock = REAL_CLOCK,
    ) -> None:
        if not is_dns_label(name):
            raise ConfigError(f"a manager's name is made of a-z, 0-9 and dashes, not {name!r}")
        self.name = name
        self.program = Program(name, clock, namespaces=namespace_set(namespaces))
        #: Served at /metrics. Declare your own here, or in prometheus-client's default registry.
        self.metrics = self.program.metrics
        #: The parsed command line, once `main` has been called.
        self.args = argparse.Namespace()
        self._informer_settings = informer_settings
        self._informers: dict[object, Informer[Any]] = {}
        self._run: Run | None = None

    @property
    def client(self) -> Client:
        """The manager's client, for hooks, tasks and webhooks. It exists while the manager runs."""
        if self._run is None or not hasattr(self._run, "client"):
            raise RuntimeError("the manager has a client only while it runs")
        return self._run.client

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
        scope = namespace_set(namespaces)
        key = (as_kind(kind), scope, Selector.of(labels), field_selector(fields), transform)
        if key not in self._informers:
            self._declaring()
            made = self._informers[key] = Informer(
                kind,
                namespaces=scope,
                labels=labels,
                fields=fields,
                transform=transform,
                optional=optional,
                settings=self._informer_settings,
                metrics=self.metrics,
                clock=self.program.clock,
            )
            self.program.informers.append(made)
            self.program.grants |= grants(kind, ("list", "watch"), namespaces=scope)
            if scope is None:
                self.program.unscoped.append(made)
        self._informers[key].optional &= optional
        return self._informers[key]

    def controller(
        self,
        source: Watchable[T],
        *,
        name: str | None = None,
        owns: Iterable[Watchable[Any]] = (),
        watches: Mapping[Any, Mapper[Any]] | None = None,
        reads: Iterable[Watchable[Any]] = (),
        when: Filter[T] | None = None,
        writes_status: bool | None = None,
        workers: int = 1,
        timeout: float = 300,
        max_attempts: int | None = None,
        limiter: RateLimiter | None = None,
    ) -> Controller[T]:
        """Declare a controller of one kind. Decorate a function with its `reconcile`.

        `owns`, `watches` and `reads` are short for its `own`, `watch` and `read`. `when` filters
        changes to its own kind. `writes_status` adds that permission; by default, if the kind's
        CRD is yours and has a status. `limiter` spaces the retries of a failing key.
        """
        self._declaring()
        if not (isinstance(owns, Iterable) and isinstance(reads, Iterable)):
            raise ConfigError("`owns` and `reads` are lists: owns=[V1ConfigMap]")
        if not isinstance(watches or {}, Mapping):
            raise ConfigError(
                "`watches` maps each kind to a function: watches={Theme: sites_using}"
            )
        informer = self._find(source)
        kind, name = informer.kind, name or informer.kind.name.lower()
        if any(other.name == name for other in self.program.controllers):
            raise ConfigError(f"there is already a controller named {name!r}: pass name=...")
        limiter = limiter or Exponential()
        limits = Limits(
            workers=workers, timeout=timeout, max_attempts=max_attempts, limiter=limiter
        )
        made = Controller(name, informer, when, limits, self._find)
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

    async def run(self, settings: Settings | None = None) -> None:
        """Run in the current event loop until `stop` or cancellation, which are both clean.

        It handles no signal and configures no logging. It raises if the Lease is lost.
        """
        self._declaring()
        self._run = Run(self.program, settings or Settings())
        try:
            await self._run.run()
        finally:
            self._run = None

    def stop(self) -> None:
        """Have `run` shut down cleanly and return."""
        if self._run:
            self._run.stop()

    async def started(self, timeout: float = 120) -> None:
        """Wait until the caches are filled and, having won the Lease, the controllers at work."""
        await Progress(self.program, lambda: self._run).started(timeout)

    async def settled(self, timeout: float = 30) -> None:
        """For tests: wait until every change so far is reconciled, with no retry pending.

        Timers from `requeue_after` are not waited for. `TimeoutError` says what was left. A key
        that keeps failing on a mistake in the program raises `AssertionError` much sooner.
        """
        await Progress(self.program, lambda: self._run).settled(timeout)

    def main(
        self, argv: Sequence[str] | None = None, *, flags: argparse.ArgumentParser | None = None
    ) -> NoReturn:
        """Be the program: parse flags, then run until a signal, or do what a subcommand asks.

        Flags of your own come from the parser `flags`, and their values go to `args`.
        """
        main(self, argv, flags)

    def _find(self, source: Watchable[T]) -> Informer[T]:
        if not isinstance(source, Informer):
            return self.informer(source)
        if source not in self.program.informers:
            raise ConfigError("nothing would run this informer: get it from manager.informer(...)")
        return source

    def _declaring(self) -> None:
        if self._run:
            raise ConfigError(f"the manager {self.name!r} is already running")

"""Everything that a manager has been told to run."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from netctl.api.codec import Json
from netctl.api.kinds import Kind
from netctl.base.clock import Clock
from netctl.base.metrics import Registry
from netctl.cache.informer import Informer
from netctl.client.core import FieldValidation
from netctl.runtime.controller.declaration import Controller
from netctl.runtime.health.probes import Check
from netctl.runtime.permissions import Grant
from netctl.runtime.settings import Settings

T = TypeVar("T")


class Server(Protocol):
    """Something that serves on every replica, leader or not, as webhooks do."""

    def serve(self, settings: Settings) -> contextlib.AbstractAsyncContextManager[object]:
        """Listen for the length of a block. The manager is not ready until it has been entered."""

    def manifests(self, namespace: str, *, self_signed: bool = False) -> list[Json]:
        """Return the objects that register it, for a program deployed in `namespace`."""

    def self_signed_grants(self, namespace: str) -> set[Grant]:
        """Return the permissions that it needs to keep a certificate of its own."""


class Shared(Generic[T]):
    """A resource that lives as long as the manager runs. `Manager.lifespan` makes one."""

    def __init__(self, provide: Callable[[], AsyncIterator[T]]) -> None:
        self._provide = contextlib.asynccontextmanager(provide)
        self._values: list[T] = []

    @property
    def value(self) -> T:
        """What the hook yielded."""
        if not self._values:
            raise RuntimeError(f"{self._provide.__name__} has a value only while the manager runs")
        return self._values[0]

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Run the hook around a block. Its second half runs however the block ends."""
        hook = self._provide()
        self._values.append(await hook.__aenter__())
        try:
            yield
        finally:
            self._values.clear()
            await hook.__aexit__(None, None, None)


@dataclass
class Program:
    """Declarations only: a manager can be run again, also on another event loop."""

    name: str
    clock: Clock
    metrics: Registry = field(default_factory=Registry)
    informers: list[Informer[Any]] = field(default_factory=list)
    #: The informers that follow the manager's namespaces, having none of their own.
    unscoped: list[Informer[Any]] = field(default_factory=list)
    namespaces: frozenset[str] | None = None
    controllers: list[Controller[Any]] = field(default_factory=list)
    #: Each task, and the informers that it waits for.
    tasks: dict[Callable[[], Awaitable[None]], list[Informer[Any]]] = field(default_factory=dict)
    shared: list[Shared[Any]] = field(default_factory=list)
    servers: list[Server] = field(default_factory=list)
    #: The kinds that have admission hooks. Their CRDs may be the program's, with no informer.
    admitted: list[Kind[Any]] = field(default_factory=list)
    #: The group and name of each kind that the program's own webhook converts.
    converted: set[tuple[str, str]] = field(default_factory=set)
    liveness: dict[str, Check] = field(default_factory=dict)
    readiness: dict[str, Check] = field(default_factory=dict)
    grants: set[Grant] = field(default_factory=set)
    field_validation: FieldValidation = "Strict"
    #: Exceptions that stop the manager if a reconciler or daemon raises them. Others are retried.
    fatal_errors: tuple[type[BaseException], ...] = ()

    @property
    def has_leader_work(self) -> bool:
        """Whether anything must run on one replica only."""
        return bool(self.controllers or self.tasks)

"""A controller as it is declared: what it watches, and what it runs."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from netctl.api.kinds import KindLike
from netctl.api.model import Key, Resource
from netctl.base.errors import ConfigError
from netctl.cache.changes import Filter
from netctl.cache.informer import Informer
from netctl.client.core import FieldValidation
from netctl.runtime.controller.context import Context, DaemonContext, Result
from netctl.runtime.permissions import Grant, Verb, grants
from netctl.workqueue.limiters import Exponential, RateLimiter
from netctl.workqueue.queue import WorkQueue

T = TypeVar("T")
U = TypeVar("U")

#: A kind, or an informer from `Manager.informer` if it needs a scope of its own.
Watchable: TypeAlias = KindLike[T] | Informer[T]
#: An object to reconcile, its key, or its name in the namespace of the object that changed.
Target: TypeAlias = Key | str | Resource | object
Mapper: TypeAlias = Callable[[T], Iterable[Target] | Key | str | Resource | None]
Reconciler: TypeAlias = Callable[[T, Context], Awaitable[Result | None]]
Daemon: TypeAlias = Callable[[T, DaemonContext[T]], Awaitable[Result | None]]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """How hard a controller works. Durations are in seconds."""

    workers: int = 1
    timeout: float = 300
    max_attempts: int | None = None
    limiter: RateLimiter = field(default_factory=Exponential)

    def __post_init__(self) -> None:
        attempts = 1 if self.max_attempts is None else self.max_attempts
        if self.workers < 1 or self.timeout <= 0 or attempts < 1:
            raise ConfigError("a controller's workers, timeout and max_attempts must be positive")


class Watch(NamedTuple):
    """Another kind whose changes wake keys: those that `mapper` gives, or else the owner's."""

    informer: Informer[Any]
    mapper: Mapper[Any] | None
    when: Filter[Any] | None


@dataclass(kw_only=True)
class Functions(Generic[T]):
    """The author's functions for a controller's own objects."""

    when: Filter[T] | None = None
    only: Callable[[T], bool] | None = None
    by_key: Reconciler[Key] | None = None
    by_object: Reconciler[T] | None = None
    finalizers: dict[str, Reconciler[T]] = field(default_factory=dict)
    daemons: list[Daemon[T]] = field(default_factory=list)


class Informers(Protocol):
    """Where a controller gets its informers."""

    def find(self, source: Watchable[U]) -> Informer[U]: ...

    def unselected(self, informer: Informer[Any]) -> Informer[Resource] | None: ...


class Controller(Generic[T]):
    """Reconciles the objects of one kind. No key is ever in two reconciles at once."""

    def __init__(
        self,
        name: str,
        informer: Informer[T],
        functions: Functions[T],
        limits: Limits,
        informers: Informers,
        *,
        sharded: bool = True,
        shard_by: Callable[[Key], str] | None = None,
        field_validation: FieldValidation | None = None,
    ) -> None:
        _require_plain(functions.when, functions.only, shard_by)
        self.name, self.functions, self.limits = name, functions, limits
        #: The informer of the controller's own kind.
        self.informer = informer
        self.sharded, self.shard_by, self.field_validation = sharded, shard_by, field_validation
        #: The cache of the controller's own kind.
        self.lister = informer.lister
        self.watches: list[Watch] = []
        self.informers: list[Informer[Any]] = [informer]
        self.owned: list[Informer[Any]] = []
        # The metadata of the whole kind, where a selector could hide an object with our finalizer.
        self.unselected: Informer[Resource] | None = None
        self.grants: set[Grant] = set()
        # While the manager runs: the queue, and what wakes a key (None: all) from any thread.
        self.queue: WorkQueue[Key] | None = None
        self.wake: Callable[[Key | None, float], None] | None = None
        self._informers = informers

    def reconcile(self, function: Reconciler[T]) -> Reconciler[T]:
        """Decorate the function that is given each object that exists and is not being deleted."""
        self._check(function, rival=self.functions.by_object or self.functions.by_key)
        self.functions.by_object = function
        return function

    def reconcile_key(self, function: Reconciler[Key]) -> Reconciler[Key]:
        """Decorate, instead, a function that is given a key, also when the object is gone."""
        found = self.functions
        rival = found.by_object or found.by_key or found.finalizers or found.daemons
        self._check(function, rival=rival)
        found.by_key = function
        return function

    def finalize(self, name: str) -> Callable[[Reconciler[T]], Reconciler[T]]:
        """Decorate a clean-up function, which must be safe to repeat.

        The finalizer `name` is stored before `reconcile` first runs, and removed only once the
        function returns None. Returning a `Result` means "not yet".
        """
        if not isinstance(name, str) or "/" not in name:
            raise ConfigError('a finalizer needs a name with a domain: finalize("example.com/dns")')

        def register(function: Reconciler[T]) -> Reconciler[T]:
            self._check(function, rival=self.functions.by_key or name in self.functions.finalizers)
            self.functions.finalizers[name] = function
            self.allow(self.informer, "patch")
            self.unselected = self.unselected or self._informers.unselected(self.informer)
            return function

        return register

    def daemon(self, function: Daemon[T]) -> Daemon[T]:
        """Decorate an async function that runs for each object, for as long as the object lives.

        It starts with the object's first reconcile, once the finalizers are stored, and is
        cancelled before they run. If it raises, it is restarted with back-off. Returning a
        `Result` runs it again later, and returning None ends it.
        """
        self._check(function, rival=self.functions.by_key)
        self.functions.daemons.append(function)
        return function

    def watch(
        self, source: Watchable[U], mapper: Mapper[U], *, when: Filter[U] | None = None
    ) -> Informer[U]:
        """Reconcile what `mapper` gives for each object that changes, both before and after."""
        _require_plain(mapper, when)
        informer = self.read(source)
        self.watches.append(Watch(informer, mapper, when))
        return informer

    def own(self, source: Watchable[U], *, when: Filter[U] | None = None) -> Informer[U]:
        """Reconcile an object when one that it controls changes, and allow writing those."""
        _require_plain(when)
        informer = self.read(source)
        self.watches.append(Watch(informer, None, when))
        self.owned.append(informer)
        self.allow(informer, "get", "create", "patch", "delete")
        # Clusters that enforce owner references' permissions ask for this.
        self.allow(self.informer, "update", subresource="finalizers")
        return informer

    def read(self, source: Watchable[U]) -> Informer[U]:
        """Cache a kind for `ctx.get` and `ctx.lister`. Its changes cause no reconcile."""
        informer = self._informers.find(source)
        if informer not in self.informers:
            self.informers.append(informer)
        return informer

    def allow(
        self,
        kind: Watchable[Any],
        *verbs: Verb,
        subresource: str = "",
        names: Iterable[str] = (),
        namespaces: Iterable[str] | None = None,
    ) -> None:
        """Declare a permission that does not follow from the rest, for the generated RBAC.

        It holds in `namespaces`: by default an informer's own, or else the manager's.
        """
        self.grants |= grants(
            kind, verbs, subresource=subresource, names=names, namespaces=namespaces
        )

    def enqueue(self, key: Key | str, *, after: float = 0) -> None:
        """Reconcile a key, from any thread.

        It does nothing unless the manager is running and watches the key's namespace.
        """
        key, informer = Key("", key) if isinstance(key, str) else key, self.informer
        namespaced = (
            informer.kind.namespaced if informer.namespaced is None else informer.namespaced
        )
        if namespaced and not key.namespace:
            raise ValueError(f"{informer.kind.name} is namespaced: pass Key(namespace, name)")
        if namespaced is False:
            key = Key("", key.name)
        scope = informer.namespaces
        outside = scope is not None and key.namespace and key.namespace not in scope
        if (wake := self.wake) and not outside:
            wake(key, after)

    def enqueue_all(self) -> None:
        """Reconcile every cached object, behind real changes, from any thread."""
        if wake := self.wake:
            wake(None, 0)

    def _check(self, function: Callable[..., object], *, rival: object) -> None:
        if rival:
            raise ConfigError(
                f"the controller {self.name!r} takes one `reconcile` with any distinct finalizers "
                "and daemons, or one `reconcile_key`: make another controller for more"
            )
        require_async(function, "obj", "ctx")


def _require_plain(*functions: Any) -> None:
    for function in functions:
        if inspect.iscoroutinefunction(function):
            raise ConfigError(f"make {function.__name__} a plain function: it reads only caches")


def require_async(function: Callable[..., object], *parameters: str) -> None:
    """Refuse a plain function, which would block every controller, or one of another shape."""
    name = getattr(function, "__name__", function)
    if not any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):
        raise ConfigError(
            f"{name} must be `async def`; "
            "run blocking code inside it with `await asyncio.to_thread(...)`"
        )
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError:
        raise ConfigError(f"declare it as `async def {name}({', '.join(parameters)})`") from None

"""A controller as it is declared: what it watches, and what it runs."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from netctl.api.kinds import KindLike, meta
from netctl.api.model import Key, Resource
from netctl.base.errors import ConfigError
from netctl.cache.changes import Change, Filter
from netctl.cache.informer import Informer
from netctl.runtime.controller.context import Context, Result
from netctl.runtime.permissions import Grant, Verb, grants
from netctl.workqueue.limiters import Exponential, RateLimiter
from netctl.workqueue.queue import LOW_PRIORITY, WorkQueue

T = TypeVar("T")
U = TypeVar("U")

#: A kind, or an informer from `Manager.informer` if it needs a scope of its own.
Watchable: TypeAlias = KindLike[T] | Informer[T]
#: An object to reconcile, its key, or its name in the namespace of the object that changed.
Target: TypeAlias = Key | str | Resource | object
Mapper: TypeAlias = Callable[[T], Iterable[Target] | Key | str | Resource | None]
Reconciler: TypeAlias = Callable[[T, Context], Awaitable[Result | None]]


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
    """An informer whose changes queue keys. Without a mapper, they are the objects' own."""

    informer: Informer[Any]
    mapper: Mapper[Any] | None
    when: Filter[Any] | None


class Controller(Generic[T]):
    """Reconciles the objects of one kind. No key is ever in two reconciles at once."""

    def __init__(
        self,
        name: str,
        informer: Informer[T],
        when: Filter[T] | None,
        limits: Limits,
        find: Callable[[Watchable[Any]], Informer[Any]],
    ) -> None:
        _require_plain(when)
        self.name, self.informer, self.limits = name, informer, limits
        #: The cache of the controller's own kind.
        self.lister = informer.lister
        self.watches = [Watch(informer, None, when and self._or_finalizing(when))]
        self.informers: list[Informer[Any]] = [informer]
        self.grants: set[Grant] = set()
        #: Set while the manager runs.
        self.queue: WorkQueue[Key] | None = None
        self._find = find
        self._by_key: Reconciler[Key] | None = None
        self._by_object: Reconciler[T] | None = None
        self._finalizers: dict[str, Reconciler[T]] = {}

    def reconcile(self, function: Reconciler[T]) -> Reconciler[T]:
        """Decorate the function that is given each object that exists and is not being deleted."""
        self._by_object = self._checked(function, self._by_object or self._by_key)
        return function

    def reconcile_key(self, function: Reconciler[Key]) -> Reconciler[Key]:
        """Decorate, instead, a function that is given a key, also when the object is gone."""
        self._by_key = self._checked(function, self._by_object or self._by_key or self._finalizers)
        return function

    def finalize(self, name: str) -> Callable[[Reconciler[T]], Reconciler[T]]:
        """Decorate a clean-up function, which must be safe to repeat.

        The finalizer `name` is stored before `reconcile` first runs, and removed only once the
        function returns None. Returning a `Result` means "not yet".
        """
        if not isinstance(name, str) or "/" not in name:
            raise ConfigError('a finalizer needs a name with a domain: finalize("example.com/dns")')

        def register(function: Reconciler[T]) -> Reconciler[T]:
            rival = self._by_key or self._finalizers.get(name)
            self._finalizers[name] = self._checked(function, rival)
            self.allow(self.informer, "patch")
            return function

        return register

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
        informer = self.watch(source, self._owners, when=when)
        self.allow(informer, "get", "create", "patch", "delete")
        # Clusters that enforce owner references' permissions ask for this.
        self.allow(self.informer, "update", subresource="finalizers")
        return informer

    def read(self, source: Watchable[U]) -> Informer[U]:
        """Cache a kind for `ctx.get` and `ctx.lister`. Its changes cause no reconcile."""
        informer = self._find(source)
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
        if (queue := self.queue) is None or outside:
            return
        if after > 0:
            queue.add_after(key, after)
        else:
            queue.add(key)

    def enqueue_all(self) -> None:
        """Reconcile every cached object, behind real changes. Call it on the event loop."""
        if self.queue is not None and self.informer.synced:
            for key in self.lister.keys():  # noqa: SIM118
                self.queue.add(key, LOW_PRIORITY)

    def reconciler(self) -> Reconciler[Key]:
        """Return the function that workers run, or say what is missing."""
        if not (self._by_key or self._by_object or self._finalizers):
            raise ConfigError(
                f"the controller {self.name!r} has nothing to run: decorate an async function "
                "with its `reconcile`"
            )
        return self._by_key or self._reconcile_object

    async def _reconcile_object(self, key: Key, ctx: Context) -> Result | None:
        obj = self.lister.get(key)
        if obj is None:
            return None
        metadata = self.informer.kind.meta(obj)
        if metadata.deletion_timestamp is None:
            for name in self._finalizers:
                await ctx.client.add_finalizer(obj, name)
            return await self._by_object(obj, ctx) if self._by_object else None
        for name, clean_up in reversed(self._finalizers.items()):
            if name in metadata.finalizers:
                if (not_yet := await clean_up(obj, ctx)) is not None:
                    return not_yet
                await ctx.client.remove_finalizer(obj, name)
        return None

    def _owners(self, child: object) -> list[str]:
        kind = self.informer.kind
        return [
            owner.name
            for owner in meta(child).owner_references
            if owner.controller
            and (owner.api_version.rpartition("/")[0], owner.kind) == (kind.group, kind.name)
        ]

    def _or_finalizing(self, when: Filter[T]) -> Filter[T]:
        """Widen a filter, so that it cannot leave a deletion waiting for our finalizers."""

        def passes(change: Change[T]) -> bool:
            if when(change):
                return True
            if not self._finalizers or change.type == "deleted":
                return False
            old, new = change.old and meta(change.old), meta(change.object)
            began = new.deletion_timestamp and not (old and old.deletion_timestamp)
            return bool(began and self._finalizers.keys() & new.finalizers)

        return passes

    def _checked(self, function: Reconciler[U], rival: object) -> Reconciler[U]:
        if rival:
            raise ConfigError(
                f"the controller {self.name!r} takes one `reconcile` with any distinct finalizers, "
                "or one `reconcile_key`: make another controller for more"
            )
        require_async(function, "obj", "ctx")
        return function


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

"""What a reconciler is given, and what it can answer."""

import asyncio
import contextlib
import math
import uuid
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, TypeVarTuple, cast, overload

from netctl.api.codec import Json
from netctl.api.conditions import observed_generation
from netctl.api.kinds import KindLike, as_kind, kind_of
from netctl.api.model import Key, Model
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.logs import get_logger
from netctl.cache.children import apply_children
from netctl.cache.informer import Informer
from netctl.cache.lister import Lister
from netctl.client.client import Client
from netctl.runtime.events.recorder import EventRecorder, ObjectReference

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
S_co = TypeVar("S_co", covariant=True)


@dataclass(frozen=True, kw_only=True)
class Result:
    """Return this to be run again after `requeue_after` seconds, or sooner if anything changes."""

    requeue_after: float

    def __post_init__(self) -> None:
        if not (isinstance(self.requeue_after, int | float) and math.isfinite(self.requeue_after)):
            raise ConfigError(f"requeue_after is a number of seconds, not {self.requeue_after!r}")


class TerminalError(NetctlError):
    """Raise this when retrying cannot help. The next change to the object runs it again."""


class _HasStatus(Protocol[S_co]):
    @property
    def status(self) -> S_co | None: ...


class _Declared(Protocol):
    """The part of a `Controller` that a context uses."""

    name: str
    informer: Informer[Any]
    informers: list[Informer[Any]]
    owned: list[Informer[Any]]

    def enqueue(self, key: Key, *, after: float = 0) -> None: ...


def checked_result(result: object) -> Result | None:
    """Refuse anything that a reconciler or daemon may not return."""
    if result is None or isinstance(result, Result):
        return result
    raise TypeError(f"a reconciler returns None or a Result, not {type(result)}")


class Context:
    """What a reconciler is given besides its object: caches, a client, status, Events and a log."""

    #: Its records carry the controller, namespace, name and reconcile ID, as do all others.
    log = get_logger("netctl.reconcile")

    def __init__(
        self, controller: _Declared, key: Key, client: Client, recorder: EventRecorder
    ) -> None:
        self.controller = controller.name
        #: The key in hand.
        self.key = key
        #: Goes straight to the API server. Its writes reach the caches before the next reconcile.
        self.client = client
        self._declared, self._recorder, self._id = controller, recorder, ""

    def lister(self, kind: KindLike[T]) -> Lister[T]:
        """Return the cache of a kind that the controller has declared."""
        wanted, informers = as_kind(kind), self._declared.informers
        found = [informer for informer in informers if informer.kind is wanted]
        if len(found) == 1:
            return found[0].lister
        if found:
            raise ConfigError(
                f"the controller {self.controller!r} has {len(found)} caches of {wanted.name}: "
                "read the one you mean through its informer's `lister`"
            )
        other_form = any(informer.kind.name == wanted.name for informer in informers)
        raise ConfigError(
            f"the controller {self.controller!r} has no cache of {wanted}"
            f"{' as this model' if other_form else ''}: add it to the controller's reads=[...], "
            "or read it live with `await ctx.client.get(...)`"
        )

    def get(self, kind: KindLike[T], name: str, namespace: str | None = None) -> T | None:
        """Read an object from the cache, by default in the namespace of the one in hand."""
        return self.lister(kind).get(name, self.key.namespace if namespace is None else namespace)

    @overload
    def status(self, obj: Json) -> contextlib.AbstractAsyncContextManager[Json]: ...
    @overload
    def status(self, obj: _HasStatus[S_co]) -> contextlib.AbstractAsyncContextManager[S_co]: ...
    def status(self, obj: Any) -> contextlib.AbstractAsyncContextManager[Any]:
        """Edit an object's status in a block: one write at its end, or none if nothing changed.

        Conditions set inside it carry the object's generation, as does a field of your own status
        model named `observed_generation`. If the block raises, nothing is written.
        """
        return self._edit_status(obj)

    async def apply_children(
        self, owner: object, *children: *Ts, kinds: Iterable[KindLike[Any]] | None = None
    ) -> tuple[*Ts]:
        """Apply all the children that `owner` should have, and delete the others that it controls.

        They are returned as stored. Only the kinds in the controller's `owns` are deleted, or of
        those only `kinds`, and nothing is unless every apply has succeeded.
        """
        stored = await apply_children(self.client, owner, children, self._declared.owned, kinds)
        return cast("tuple[*Ts]", tuple(stored))

    def event(self, obj: object, reason: str, note: str, *, warning: bool = False) -> None:
        """Record an Event about an object. This never waits, and a failed write is only logged."""
        kind = kind_of(obj)
        meta, version = kind.meta(obj), self.client.discovery.api_version(kind)
        regarding = ObjectReference(version, kind.name, meta.name, meta.namespace, meta.uid)
        self._recorder.record(regarding, "Warning" if warning else "Normal", reason, note)

    def log_fields(self) -> Mapping[str, object]:
        """Return what every log record of this reconcile carries."""
        self._id = self._id or str(uuid.uuid4())
        return {"controller": self.controller, **self.key._asdict(), "reconcile_id": self._id}

    @contextlib.asynccontextmanager
    async def _edit_status(self, obj: Any) -> AsyncIterator[Any]:
        kind = kind_of(obj)
        generation = kind.meta(obj).generation
        async with self.client.edit(obj, status=True):
            status = kind.status_of(obj)
            if isinstance(status, Model) and hasattr(status, "observed_generation"):
                status.observed_generation = generation
            token = observed_generation.set(generation)
            try:
                yield status
            finally:
                observed_generation.reset(token)


class DaemonContext(Context, Generic[T]):
    """What a daemon is given: a `Context` that can also read its object anew, and wake it."""

    def __init__(
        self,
        controller: _Declared,
        key: Key,
        client: Client,
        recorder: EventRecorder,
        daemon: str,
        uid: str,
    ) -> None:
        super().__init__(controller, key, client, recorder)
        #: The name of the daemon's function.
        self.daemon, self._uid = daemon, uid

    def latest(self) -> T:
        """Return the daemon's object as the cache has it now.

        If the object has gone, the daemon is about to be cancelled, and this ends it likewise.
        """
        informer: Informer[T] = self._declared.informer
        obj = informer.lister.get(self.key)
        if obj is None or informer.kind.meta(obj).uid != self._uid:
            raise ObjectGone
        return obj

    def enqueue(self, *, after: float = 0) -> None:
        """Have the daemon's object reconciled, now or after so many seconds."""
        self._declared.enqueue(self.key, after=after)

    def log_fields(self) -> Mapping[str, object]:
        """Return what every log record of this daemon carries."""
        return {"controller": self.controller, **self.key._asdict(), "daemon": self.daemon}


class ObjectGone(asyncio.CancelledError):
    """Ends a daemon that has noticed the end of its object before its controller did."""

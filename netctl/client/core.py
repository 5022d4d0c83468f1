"""What every verb of the client needs: the connection, discovery, and sending a write."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, Literal, Self, TypeVar

import msgspec

from netctl.api.kinds import KindLike, as_kind, kind_of, read_meta
from netctl.api.model import ObjectMeta
from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.metrics import Registry
from netctl.client import lists
from netctl.client.config import Config, load_config
from netctl.client.discovery import Discovery
from netctl.client.errors import ApiError, OutcomeUnknown
from netctl.client.http.transport import Transport, TransportSettings
from netctl.client.targets import Target
from netctl.client.writes import Write, write_guard

T = TypeVar("T")


@dataclass(frozen=True)
class Ref(Generic[T]):
    """Names an object to write to when you do not hold it: `Ref(V1Node, "node-1")`."""

    kind: KindLike[T]
    name: str
    namespace: str = ""


class ClientCore:
    """The base of each group of verbs."""

    transport: Transport
    discovery: Discovery

    def __init__(
        self,
        config: Config | None = None,
        *,
        field_manager: str = "netctl",
        settings: TransportSettings | None = None,
        metrics: Registry | None = None,
        clock: Clock = REAL_CLOCK,
    ) -> None:
        self._config, self._settings = config, settings or TransportSettings()
        self._manager, self._metrics, self._clock = field_manager, metrics, clock
        self._listeners: list[Callable[[Write], None]] = []
        self._on_write: Callable[[Write], None] | None = None

    async def __aenter__(self) -> Self:
        config = self._config or await asyncio.to_thread(load_config)
        self.transport = Transport(
            config,
            self._settings,
            user_agent=self._manager,
            metrics=self._metrics,
            clock=self._clock,
        )
        self.discovery = Discovery(self.transport)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.transport.close()

    @contextlib.contextmanager
    def reporting_writes(self, listener: Callable[[Write], None]) -> Iterator[None]:
        """Call `listener` after each write through this client, before the write returns."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def view(
        self, *, field_manager: str | None = None, on_write: Callable[[Write], None] | None = None
    ) -> Self:
        """Return a client on the same connections, with another field manager or one more listener.

        `on_write` hears only of the writes made through the view. Open and close only the original.
        """
        view = object.__new__(type(self))
        view.__dict__ = self.__dict__.copy()
        view._manager = field_manager or self._manager
        view._on_write = on_write or self._on_write
        return view

    async def _target(self, obj: T | Ref[T], status: bool = False) -> Target[T]:
        if isinstance(obj, Ref):
            kind, meta = as_kind(obj.kind), ObjectMeta(name=obj.name, namespace=obj.namespace)
        else:
            kind = kind_of(obj)
            meta = kind.meta(obj)
        resource = await self.discovery.resolve(kind)
        if status and not resource.has_status:
            # If its CRD has gained the subresource, a write to the object would be ignored.
            self.discovery.forget(kind)
            resource = await self.discovery.resolve(kind)
        if meta.namespace and not resource.namespaced:
            meta = msgspec.structs.replace(meta, namespace="")
        return Target(kind, resource, meta)

    async def _store(
        self, target: Target[T], method: str, path: str, body: object, media: str, **params: str
    ) -> T:
        params["fieldManager"] = self._manager
        raw = await self._send(target, method, path, body, media, params)
        self._report(target, "stored", read_meta(raw))
        return target.kind.decode(raw)

    async def _send(
        self,
        target: Target[T],
        method: str,
        path: str,
        body: object,
        media: str = lists.JSON,
        params: Mapping[str, str] | None = None,
    ) -> bytes:
        try:
            return await self.transport.request(
                method,
                path,
                params=params,
                body=msgspec.json.encode(body),
                content_type=media,
                accept=lists.accept(target.kind),
                before_send=write_guard.get(),
            )
        except (OutcomeUnknown, ApiError, asyncio.CancelledError) as error:
            if not isinstance(error, ApiError) or error.code >= 500:
                self._report(target, "unknown", target.meta)
            raise

    def _report(
        self, target: Target[T], outcome: Literal["stored", "deleted", "unknown"], meta: ObjectMeta
    ) -> None:
        write = Write(target.resource.name, outcome, meta)
        for listener in self._listeners:
            listener(write)
        if self._on_write:
            self._on_write(write)

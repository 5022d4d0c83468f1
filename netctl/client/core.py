"""What every verb of the client needs: the connection, discovery, and sending a write."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, Self, TypeVar

import msgspec

from netctl.api.kinds import Kind, KindLike, as_kind, kind_of, read_meta
from netctl.api.model import ObjectMeta
from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.errors import ConfigError
from netctl.base.metrics import Registry
from netctl.client import lists
from netctl.client.config import Config, load_config
from netctl.client.discovery import ApiResource, Discovery
from netctl.client.errors import ApiError, NotFound, OutcomeUnknown, is_bare_404
from netctl.client.http.transport import Transport, TransportSettings
from netctl.client.targets import Target
from netctl.client.writes import Write, write_guard

T = TypeVar("T")

#: What the server does with a field that it does not know: refuse the write, or drop the field.
FieldValidation = Literal["Strict", "Warn", "Ignore"]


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
        field_validation: FieldValidation = "Strict",
        settings: TransportSettings | None = None,
        metrics: Registry | None = None,
        clock: Clock = REAL_CLOCK,
    ) -> None:
        self._config, self._settings = config, settings or TransportSettings()
        self._manager, self._metrics, self._clock = field_manager, metrics, clock
        self._listeners: list[Callable[[Write], None]] = []
        #: Each cache on this client has one here, to be called if any of them finds etcd restored.
        self.restore_listeners: list[Callable[[], None]] = []
        self._on_write: tuple[Callable[[Write], None], ...] = ()
        self._field_validation = field_validation
        self._dry_run = False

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
        self,
        *,
        field_manager: str | None = None,
        field_validation: FieldValidation | None = None,
        on_write: Callable[[Write], None] | None = None,
    ) -> Self:
        """Return a client on the same connections, with other options or one more listener.

        `on_write` hears only of the writes made through the view. Open and close only the original.
        """
        view = object.__new__(type(self))
        view.__dict__ = self.__dict__.copy()
        view._manager = field_manager or self._manager
        view._field_validation = field_validation or self._field_validation
        if on_write:
            view._on_write = (*self._on_write, on_write)
        return view

    def dry_run(self) -> Self:
        """Return a client whose writes are checked and answered as usual, but never stored."""
        view = self.view()
        view._dry_run = True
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
            resource = await self.discovery.refresh(kind)
        if meta.namespace and not resource.namespaced:
            meta = msgspec.structs.replace(meta, namespace="")
        return Target(kind, resource, meta)

    async def _moved(self, kind: Kind[Any], old: ApiResource, error: ApiError) -> ApiResource:
        """After a failed request, return the kind's new place, where it is worth sending again.

        Raises `KindNotServed` if the kind has gone, and `error` if it has not moved.
        """
        if is_bare_404(error):
            new = await self.discovery.refresh(kind)
            if new.root != old.root and (new.plural, new.namespaced) == (
                old.plural,
                old.namespaced,
            ):
                return new
        raise error

    async def _subresource(self, obj: object, name: str) -> tuple[Target[Any], str]:
        """Return the target and its subresource's path, or raise if the kind has no such thing."""
        target = await self._target(obj)
        if name not in target.resource.subresources:
            resource = await self.discovery.refresh(target.kind)
            if name not in resource.subresources:
                others = ", ".join(sorted(resource.subresources)) or "none"
                raise ConfigError(f"{resource.kind} has no subresource {name!r}: it has {others}")
            target = target._replace(resource=resource)
        return target, f"{target.path()}/{name}"

    async def _read(
        self,
        target: Target[Any],
        accept: str = lists.JSON,
        subresource: str = "",
        params: Mapping[str, str] | None = None,
    ) -> bytes:
        """Return the JSON of the object, or of one of its subresources, as the server has it."""
        below = subresource and f"/{subresource}"
        path = target.path() + below
        try:
            return await self.transport.request("GET", path, params=params, accept=accept)
        except NotFound:
            await self._require_subresource(target, path)
            raise
        except ApiError as error:
            moved = target._replace(resource=await self._moved(target.kind, target.resource, error))
        return await self.transport.request(
            "GET", moved.path() + below, params=params, accept=accept
        )

    async def _store(
        self, target: Target[T], method: str, path: str, body: object, media: str, **params: str
    ) -> T:
        raw = await self._store_raw(target, method, path, body, media, **params)
        return target.kind.decode(raw)

    async def _store_raw(
        self, target: Target[T], method: str, path: str, body: object, media: str, **params: str
    ) -> bytes:
        params = {"fieldManager": self._manager, "fieldValidation": self._field_validation} | params
        raw = await self._send(target, method, path, body, media, params)
        self._report(target, "stored", read_meta(raw), body)
        return raw

    async def _send(
        self,
        target: Target[T],
        method: str,
        path: str,
        body: object,
        media: str = lists.JSON,
        params: Mapping[str, str] | None = None,
        *,
        accept: str = "",
    ) -> bytes:
        """Send a write, once more if the kind has moved to another version."""
        old, accept = target.resource, accept or lists.accept(target.kind)
        if self._dry_run:
            params = {**(params or {}), "dryRun": "All"}
            if method == "DELETE" and isinstance(body, dict):
                # The server ignores the query of a DELETE that has a body.
                body = body | {"dryRun": ["All"]}
        try:
            return await self._send_once(target, method, path, body, media, params, accept)
        except NotFound:
            await self._require_subresource(target, path)
            raise
        except ApiError as error:
            new = await self._moved(target.kind, old, error)
        if isinstance(body, dict) and body.get("apiVersion") == old.api_version:
            body = body | {"apiVersion": new.api_version}
        path = new.root + path.removeprefix(old.root)
        return await self._send_once(target, method, path, body, media, params, accept)

    async def _require_subresource(self, target: Target[Any], path: str) -> None:
        """Raise if a NotFound at `path` came of a subresource that the kind has lost.

        For a custom resource the server words that just as if the object were missing.
        """
        old = target.resource
        subresource = path.rpartition("/")[2]
        may_be_custom = "." in old.api_version and subresource in old.subresources
        if may_be_custom and target.meta.name and path != target.path():
            new = await self.discovery.refresh(target.kind)
            if subresource not in new.subresources:
                raise ApiError(404, "", f"{old.name} no longer has the subresource {subresource}")

    async def _send_once(
        self,
        target: Target[T],
        method: str,
        path: str,
        body: object,
        media: str,
        params: Mapping[str, str] | None,
        accept: str,
    ) -> bytes:
        try:
            return await self.transport.request(
                method,
                path,
                params=params,
                body=msgspec.json.encode(body),
                content_type=media,
                accept=accept,
                before_send=write_guard.get(),
            )
        except (OutcomeUnknown, ApiError, asyncio.CancelledError) as error:
            if not isinstance(error, ApiError) or error.code >= 500:
                self._report(target, "unknown", target.meta)
            raise

    def _report(
        self,
        target: Target[T],
        outcome: Literal["stored", "deleted", "unknown"],
        meta: ObjectMeta,
        body: object = None,
    ) -> None:
        if self._dry_run:
            return
        write = Write(target.resource.name, outcome, meta, body)
        for listener in (*self._listeners, *self._on_write):
            listener(write)

"""Keeps what one test left on the shared API server away from the next test's manager.

Nothing is removed when a test ends. A manager's kinds are swept just before it starts, so a test
pays only for the kinds that it watches.
"""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Any, TypeVar

from netctl.api.kinds import Kind, ModelKind, kind_of
from netctl.api.model import Identity, Resource
from netctl.client.client import Client
from netctl.client.config import Config
from netctl.client.core import Ref
from netctl.client.discovery import KindNotServed
from netctl.client.errors import NotFound

T = TypeVar("T")

# Deleting these takes other objects with them, or needs a controller that is not running.
_KEPT = {("", "Namespace"), ("apiextensions.k8s.io", "CustomResourceDefinition")}


class NotingClient(Client):
    """A client that remembers the uid of each object that it brings into being."""

    def __init__(self, config: Config, *, field_manager: str) -> None:
        super().__init__(config, field_manager=field_manager)
        self.created: set[str] = set()

    async def create(self, obj: T, *, owner: object = None) -> T:
        return self._note(await super().create(obj, owner=owner))

    async def apply(
        self,
        obj: T,
        *,
        owner: object = None,
        status: bool = False,
        force: bool = True,
        adopt: bool = False,
    ) -> T:
        kind = kind_of(obj)
        meta = kind.meta(obj)
        existed = owner is None and await self.find(kind, meta.name, meta.namespace) is not None
        stored = await super().apply(obj, owner=owner, status=status, force=force, adopt=adopt)
        return stored if existed else self._note(stored)

    def _note(self, obj: T) -> T:
        self.created.add(kind_of(obj).meta(obj).uid)
        return obj


class Leftovers:
    """The namespaces and objects of the tests that have ended."""

    def __init__(self) -> None:
        self.namespaces: set[str] = set()
        self.uids: set[str] = set()

    async def sweep(self, client: Client, kinds: Iterable[Kind[Any]]) -> None:
        """Delete the leftovers of these kinds, and what they own, whatever their finalizers."""
        for kind in kinds:
            if (kind.group, kind.name) not in _KEPT:
                bare = ModelKind(Resource, Identity(kind.api_version, kind.name, None, None))
                with contextlib.suppress(KindNotServed):
                    left = filter(self._is_left, await client.list(bare))
                    await asyncio.gather(*(_remove(client, bare, obj) for obj in left))

    def _is_left(self, obj: Resource) -> bool:
        uids = [obj.metadata.uid, *(owner.uid for owner in obj.metadata.owner_references)]
        return obj.namespace in self.namespaces or not self.uids.isdisjoint(uids)


async def _remove(client: Client, kind: Kind[Any], obj: Resource) -> None:
    with contextlib.suppress(NotFound):
        if obj.metadata.finalizers:
            await client.patch(Ref(kind, obj.name, obj.namespace), {"metadata": {"finalizers": []}})
        # There is no kubelet to end a Pod's grace period.
        await client.delete(Ref(kind, obj.name, obj.namespace), grace_period=0)

"""An object's children as a set: apply those that it should have, and delete the others."""

import asyncio
from collections.abc import Awaitable, Callable, Generator, Iterable, Sequence
from typing import Any, TypeVar

from netctl.api.kinds import Kind, KindLike, as_kind, kind_of, meta
from netctl.api.model import Key
from netctl.base.errors import ConfigError
from netctl.cache.entries import Entry
from netctl.cache.informer import Informer
from netctl.client.client import Client

T = TypeVar("T")

_AT_ONCE = 16


async def apply_children(
    client: Client,
    owner: object,
    children: Sequence[Any],
    owned: Sequence[Informer[Any]],
    kinds: Iterable[KindLike[Any]] | None = None,
) -> list[Any]:
    """Apply `children`, then delete what else `owner` controls in the caches `owned`.

    `kinds` narrows those caches. Nothing is deleted unless every apply has succeeded.
    """
    if kinds is not None:
        chosen = {_group_kind(as_kind(kind)) for kind in kinds}
        if missing := chosen - {_group_kind(informer.kind) for informer in owned}:
            raise ConfigError(f"add {min(missing)[1]} to the controller's owns=[...]")
        owned = [informer for informer in owned if _group_kind(informer.kind) in chosen]
    parent, wanted = meta(owner), set()
    if not parent.uid:
        raise ConfigError(f"the owner, {parent.key}, has no uid: pass the stored object")
    for child in children:
        identity = _identify(child, parent.namespace, owned)
        if identity in wanted:
            raise ConfigError(f"the children have {identity[0][1]} {identity[1]} twice")
        wanted.add(identity)

    stored = await _for_each(children, lambda child: client.apply(child, owner=owner))

    unwanted = {
        entry.uid: (informer.kind, key, entry)
        for informer in owned
        for key, entry in informer.controlled_by(parent.uid, parent.namespace).items()
        if not entry.terminating and (_group_kind(informer.kind), key) not in wanted
    }
    await _for_each(list(unwanted.values()), lambda found: _delete(client, parent.uid, *found))
    return stored


async def _delete(client: Client, owner_uid: str, kind: Kind[Any], key: Key, entry: Entry) -> None:
    metadata = {**key._asdict(), "uid": entry.uid, "resourceVersion": entry.version}
    child = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    if not await client.leave_to_siblings(child, owner_uid, entry.json):
        # The cache may be behind, and the object no longer the owner's. Then this raises Conflict.
        await client.delete(child, if_unchanged=True)


def _group_kind(kind: Kind[Any]) -> tuple[str, str]:
    return kind.group, kind.name


def _identify(
    child: object, namespace: str, owned: Sequence[Informer[Any]]
) -> tuple[tuple[str, str], Key]:
    """Return a child's kind and key, or refuse one that could never be found again to delete."""
    if isinstance(child, list | tuple | Generator):
        raise ConfigError("pass each child as an argument: apply_children(owner, *children)")
    kind = kind_of(child)
    metadata, group_kind = kind.meta(child), _group_kind(kind)
    caches = [informer for informer in owned if _group_kind(informer.kind) == group_kind]
    if not caches:
        raise ConfigError(
            f"a child is a {kind.name}: add that kind to the controller's owns=[...], and to "
            "kinds=[...] if you pass it"
        )
    if not metadata.name:
        raise ConfigError(f"a {kind.name} has no name: each child in a set needs a fixed one")
    namespace = "" if caches[0].namespaced is False else metadata.namespace or namespace
    caches = [found for found in caches if not namespace or found.covers(namespace)]
    if not caches:
        raise ConfigError(
            f"{kind.name} {metadata.name} is in the namespace {namespace!r}, where the controller "
            "does not watch that kind"
        )
    if not any(informer.labels.matches(metadata.labels) for informer in caches):
        raise ConfigError(
            f"give {kind.name} {metadata.name} the labels {caches[0].labels}, by which the "
            "controller watches that kind"
        )
    return group_kind, Key(namespace, metadata.name)


async def _for_each(items: Sequence[T], request: Callable[[T], Awaitable[Any]]) -> list[Any]:
    """Make a request for each item, several at once. If any fail, raise the first at the end."""
    results: list[Any] = [None] * len(items)
    failures: dict[int, Exception] = {}
    waiting = iter(enumerate(items))

    async def work() -> None:
        for position, item in waiting:
            try:
                results[position] = await request(item)
            except Exception as error:
                failures[position] = error

    async with asyncio.TaskGroup() as workers:
        for _ in range(min(len(items), _AT_ONCE)):
            workers.create_task(work())
    if failures:
        raise failures[min(failures)]
    return results

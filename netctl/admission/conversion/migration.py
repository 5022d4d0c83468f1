"""Rewrite every object of a kind in its stored version, so that older versions can be dropped."""

import asyncio
import base64
import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from netctl.admission.registration import CRD
from netctl.api.codec import Json
from netctl.api.kinds import Kind, KindLike, ModelKind, as_kind
from netctl.api.model import Identity, Key, Resource
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.text import printable
from netctl.client.errors import ApiError, NotFound, Unauthorized

if TYPE_CHECKING:
    from netctl.client.client import Client

_WRITERS = 8
_FAILURES_NAMED = 5
_SWITCH_SECONDS = 30


class MigrationFailed(NetctlError):
    """Some objects may still be stored in an old version, so `storedVersions` was left alone."""


async def migrate_storage(
    client: "Client", model: KindLike[Any], progress: Callable[[int, int], None] | None = None
) -> int:
    """Rewrite a kind's objects in the model's version, trim `storedVersions`, and return the count.

    Contents do not change. It can be interrupted and run again. `progress` is called with the
    number of objects done and their total.
    """
    kind = as_kind(model)
    name = f"{kind.plural}.{kind.group}"
    crd = await client.get(CRD, name)
    [storage] = (version["name"] for version in crd["spec"]["versions"] if version["storage"])
    if storage != kind.version:
        raise ConfigError(
            f"the cluster stores {name} as {storage}, not {kind.version}: apply the manifests first"
        )
    if crd["status"]["storedVersions"] == [storage]:
        return 0
    await _until_storing(client, kind)
    metadata_only = ModelKind(Resource, Identity(kind.api_version, kind.name, None, None))
    keys = [obj.key for obj in await client.list(metadata_only)]
    await _rewrite(client, metadata_only, keys, progress or (lambda *_: None))
    await _trim(client, crd, storage)
    return len(keys)


async def _until_storing(client: "Client", kind: Kind[Any]) -> None:
    """Wait until the API server has taken up the CRD's storage version. Discovery has its hash."""
    root = (await client.discovery.resolve(kind)).root
    digest = hashlib.sha256(f"{kind.api_version}/{kind.name}".encode()).digest()
    wanted = base64.b64encode(digest[:8]).decode()
    for _ in range(_SWITCH_SECONDS * 10):
        served = msgspec.json.decode(await client.transport.request("GET", root))["resources"]
        if any(found.get("storageVersionHash") == wanted for found in served):
            return
        await asyncio.sleep(0.1)
    raise MigrationFailed(f"the API server has not begun to store {kind}")


async def _rewrite(
    client: "Client", kind: Kind[Any], keys: list[Key], progress: Callable[[int, int], None]
) -> None:
    from netctl.client.core import Ref

    resource = await client.discovery.resolve(kind)
    remaining, done, failures = iter(keys), 0, list[str]()

    async def work() -> None:
        nonlocal done
        for key in remaining:
            try:
                # The server writes an unchanged object only if its stored bytes would differ. By
                # way of the status, no admission hook on the object can refuse or alter it.
                ref = Ref(kind, key.name, key.namespace)
                await client.patch(ref, {}, status=resource.has_status)
            except ApiError as error:
                if isinstance(error, Unauthorized):
                    raise
                if not (isinstance(error, NotFound) and error.is_about(resource.plural, key.name)):
                    failures.append(printable(f"{key}: {error}"))
            done += 1
            progress(done, len(keys))

    progress(0, len(keys))
    try:
        async with asyncio.TaskGroup() as writers:
            for _ in range(_WRITERS):
                writers.create_task(work())
    except* NetctlError as errors:
        raise errors.exceptions[0] from None
    if failures:
        summary = f"{len(failures)} of {len(keys)} {resource.name} could not be rewritten"
        raise MigrationFailed(f"{summary}: {'; '.join(failures[:_FAILURES_NAMED])}")


async def _trim(client: "Client", crd: Json, storage: str) -> None:
    name = crd["metadata"]["name"]
    latest = (await client.get(CRD, name))["metadata"]
    if any(latest[key] != crd["metadata"][key] for key in ("uid", "generation")):
        # The storage version may have been another one for a while.
        raise MigrationFailed(f"the CRD {name} changed during the migration: run it again")
    patch = {
        "metadata": {"resourceVersion": latest["resourceVersion"]},
        "status": {"storedVersions": [storage]},
    }
    await client.patch(crd, patch, status=True)

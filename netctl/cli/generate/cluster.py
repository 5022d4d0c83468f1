"""Reads a kind's schema from a cluster's OpenAPI documents, which any signed-in user may read."""

import asyncio
from typing import TypeVar
from urllib.parse import quote

import msgspec

from netctl import (
    ApiError,
    Client,
    Config,
    ConfigError,
    Model,
    NetctlError,
    TransportSettings,
    field,
    quoted,
)
from netctl.base.text import describe, printable
from netctl.cli.generate.definitions import Definition, Names, Schema, choose

T = TypeVar("T")


class _Version(Model):
    version: str


class _Group(Model):
    name: str
    #: The preferred one comes first.
    versions: list[_Version]


class _Groups(Model):
    groups: list[_Group]


class _Resource(Model):
    name: str
    kind: str
    namespaced: bool
    singular_name: str = ""
    short_names: list[str] | None = None


class _Resources(Model):
    resources: list[_Resource] | None = None


class _Component(Schema):
    kinds: list[dict[str, str]] = field(
        default_factory=list, name="x-kubernetes-group-version-kind"
    )


class _Components(Model):
    schemas: dict[str, _Component] = {}


class _OpenApi(Model):
    components: _Components


async def from_cluster(config: Config, wanted: list[str], version: str | None) -> list[Definition]:
    """Read custom, built-in and aggregated kinds alike."""
    try:
        async with Client(config, settings=TransportSettings(max_retries=2)) as client:
            served, silent = await _discover(client, version)
            where = f"the cluster at {config.server}"
            where += f" with the version {quoted(version)}" if version else ""
            where += f" (no answer from {printable(', '.join(silent))})" if silent else ""
            chosen = dict.fromkeys(choose(word, served, where) for word in wanted)
            return [await _definition(client, names, *served[names]) for names in chosen]
    except ConfigError:
        raise
    except (NetctlError, msgspec.DecodeError) as error:
        cause = f"cannot read the cluster at {config.server}: {describe(error)}"
        raise ConfigError(cause) from None


async def _discover(
    client: Client, version: str | None
) -> tuple[dict[Names, tuple[str, bool]], list[str]]:
    """Return each kind with its best version and its scope, and the APIs that did not answer."""
    groups = (await _get(client, "/apis", _Groups)).groups
    apis = [("", "v1"), *((g.name, v.version) for g in groups for v in g.versions)]
    apis = [api for api in apis if version in (None, api[1])]
    silent = []

    async def resources(api: tuple[str, str]) -> list[_Resource]:
        try:
            return (await _get(client, _path(*api), _Resources)).resources or []
        except ApiError:  # an aggregated API that is down must not hide the others
            silent.append("/".join(api))
            return []

    served: dict[Names, tuple[str, bool]] = {}
    seen = set()
    for api, listed in zip(apis, await asyncio.gather(*map(resources, apis)), strict=True):
        for found in listed:
            if "/" not in found.name and (api[0], found.kind) not in seen:
                seen.add((api[0], found.kind))
                others = (found.singular_name, *(found.short_names or ()))
                served[Names(api[0], found.kind, found.name, others)] = api[1], found.namespaced
    return served, silent


async def _definition(client: Client, names: Names, version: str, namespaced: bool) -> Definition:
    document = await _get(client, f"/openapi/v3{_path(names.group, version)}", _OpenApi)
    components = document.components.schemas
    identity = {"group": names.group, "version": version, "kind": names.kind}
    for schema in components.values():
        if identity in schema.kinds:
            return Definition(
                names.group, version, names.kind, names.plural, namespaced, schema, components
            )
    raise ConfigError(f"the cluster publishes no schema of {quoted(names.kind)} yet; try again")


def _path(group: str, version: str) -> str:
    return f"/apis/{quote(group, '')}/{quote(version, '')}" if group else "/api/v1"


async def _get(client: Client, path: str, model: type[T]) -> T:
    return msgspec.json.decode(await client.transport.request("GET", path), type=model)

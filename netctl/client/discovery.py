"""Where the server keeps each kind. Only the groups in use are asked, so no other can fail us."""

import asyncio
import difflib
from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import msgspec

from netctl.api.kinds import Kind
from netctl.base.errors import NetctlError
from netctl.base.text import quoted
from netctl.client.errors import NotFound
from netctl.client.http.transport import Transport


class KindNotServed(NetctlError):
    """The API server has no such kind, usually because its CRD is not installed."""


@dataclass(frozen=True)
class ApiResource:
    """A kind as the server serves it."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool
    has_status: bool
    #: As RBAC and kubectl name it, in any version: `deployments.apps`.
    name: str
    root: str

    def path(self, namespace: str = "", name: str | None = None) -> str:
        """Return the URL path of the collection or, given a name, of one object."""
        scope = f"/namespaces/{_segment(namespace)}" if self.namespaced and namespace else ""
        collection = f"{self.root}{scope}/{self.plural}"
        if name is None:
            return collection
        self.require(namespace)
        return f"{collection}/{_segment(name)}"

    def require(self, namespace: str) -> None:
        """Refuse to guess the namespace of a namespaced object."""
        if self.namespaced and not namespace:
            raise ValueError(f"{self.kind} is namespaced: say which namespace")


class Discovery:
    """Remembers what it has found, and asks again before calling a kind unknown."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._known: dict[tuple[str, str], ApiResource] = {}
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def resolve(self, kind: Kind[Any], *, retry: bool = True) -> ApiResource:
        """Find a kind, or raise `KindNotServed` with what the server has in its place."""
        key = kind.api_version, kind.name
        if key not in self._known:
            async with self._locks[kind.api_version]:
                if key not in self._known:
                    self._known[key] = await self._find(kind, retry)
        return self._known[key]

    def api_version(self, kind: Kind[Any]) -> str:
        """Return the kind's API version, with a `*` filled in if it has been resolved."""
        return self._known.get((kind.api_version, kind.name), kind).api_version

    def forget(self, kind: Kind[Any]) -> None:
        """Make the next `resolve` ask the server."""
        self._known.pop((kind.api_version, kind.name), None)

    async def _find(self, kind: Kind[Any], retry: bool) -> ApiResource:
        served = {} if kind.version == "*" else await self._kinds(kind.api_version, retry)
        if kind.name in served:
            return served[kind.name]
        advice = "install its CRD, or correct the model's api_version and kind"
        if close := difflib.get_close_matches(kind.name, served, 1, 0.8):
            advice = f'did you mean kind="{close[0]}"?'
        group = await self._get(f"/apis/{_segment(kind.group)}", retry) if kind.group else {}
        preferred = group.get("preferredVersion")
        for version in sorted(group.get("versions") or (), key=lambda found: found != preferred):
            if other := (await self._kinds(version["groupVersion"], retry)).get(kind.name):
                if kind.version in ("*", version["version"]):
                    return other
                advice = f'it has that kind as api_version="{other.api_version}"'
                break
        raise KindNotServed(f"the API server does not serve {kind}: {advice}")

    async def _kinds(self, api_version: str, retry: bool) -> dict[str, ApiResource]:
        group, _, version = api_version.rpartition("/")
        root = (f"/apis/{_segment(group)}/" if group else "/api/") + _segment(version)
        entries = (await self._get(root, retry)).get("resources") or ()
        names = {entry["name"] for entry in entries}
        served = {
            entry["kind"]: ApiResource(
                api_version=api_version,
                kind=entry["kind"],
                plural=entry["name"],
                namespaced=entry["namespaced"],
                has_status=f"{entry['name']}/status" in names,
                name=f"{entry['name']}.{group}".removesuffix("."),
                root=root,
            )
            for entry in entries
            if "/" not in entry["name"]
        }
        self._known.update({(api_version, name): found for name, found in served.items()})
        return served

    async def _get(self, path: str, retry: bool) -> dict[str, Any]:
        try:
            body = await self._transport.request("GET", path, retry=retry)
        except NotFound:
            return {}
        return msgspec.json.decode(body, type=dict[str, Any])


def is_segment(name: str) -> bool:
    """Say whether a name can be one part of a path. The server decodes a path, then splits it."""
    return name not in ("", ".", "..") and "/" not in name and "%" not in name and len(name) < 4096


def _segment(name: str) -> str:
    if not is_segment(name):
        raise ValueError(f"{quoted(name)} cannot be the name of an object, namespace or API group")
    return quote(name, safe="")

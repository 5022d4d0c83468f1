"""Where the server keeps each kind. Only the groups in use are asked, so no other can fail us."""

import asyncio
import difflib
import itertools
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from netctl.api.kinds import Kind
from netctl.base.errors import NetctlError
from netctl.base.text import quoted
from netctl.client.errors import ApiError, Unreachable
from netctl.client.http.transport import Transport

T = TypeVar("T")

# After a CRD changes, the server's list of versions lags behind what it serves for a moment.
_WAITS_FOR_AGREEMENT = (0.1, 0.5)


class KindNotServed(NetctlError):
    """The API server's discovery lacks the kind, usually because its CRD is not installed.

    `served_as` is another API version that has the kind, so that its objects may well exist. It is
    empty if the kind is absent in every version.
    """

    def __init__(self, message: str, served_as: str = "") -> None:
        super().__init__(message)
        self.served_as = served_as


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
    subresources: frozenset[str] = frozenset()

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


class _Entry(msgspec.Struct):
    name: str
    kind: str
    namespaced: bool


class _ResourceList(msgspec.Struct, rename="camel"):
    group_version: str = ""
    resources: list[_Entry] | None = None

    def __post_init__(self) -> None:
        # Some aggregated APIs leave out the version. With neither field it is someone else's JSON.
        if not self.group_version and self.resources is None:
            raise ValueError("no list of resources")


class _Version(msgspec.Struct, rename="camel"):
    group_version: str


class _Group(msgspec.Struct, rename="camel"):
    name: str
    versions: list[_Version] | None
    preferred_version: _Version | None = None


class _GroupList(msgspec.Struct):
    groups: list[_Group]


class Discovery:
    """Remembers what it has found. Only a successful answer that lacks a kind makes it unknown."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._known: dict[tuple[str, str], ApiResource] = {}
        #: When each kind's last look-up began, as a place in `_order`, and what came of it.
        self._latest: dict[tuple[str, str], tuple[int, ApiResource | NetctlError]] = {}
        self._order = itertools.count()
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def resolve(self, kind: Kind[Any], *, retry: bool = True) -> ApiResource:
        """Find a kind, or raise `KindNotServed`. Any other error leaves the question open."""
        key = kind.api_version, kind.name
        return self._known.get(key) or await self._look_up(kind, retry, afresh=False)

    async def refresh(self, kind: Kind[Any], *, retry: bool = True) -> ApiResource:
        """Like `resolve`, but ask the server. What was known stays if there is no answer.

        Callers who wait at the same time share one look-up, which begins after they all called.
        """
        return await self._look_up(kind, retry, afresh=True)

    async def _look_up(self, kind: Kind[Any], retry: bool, *, afresh: bool) -> ApiResource:
        key, called = (kind.api_version, kind.name), next(self._order)
        async with self._locks[kind.api_version]:
            if not afresh and key in self._known:
                return self._known[key]
            began, outcome = self._latest.get(key, (-1, None))
            if outcome is None or began < called:
                began = next(self._order)
                try:
                    outcome = self._known[key] = await self._find(kind, retry)
                except NetctlError as error:
                    outcome = error
                    if isinstance(error, KindNotServed):
                        self.forget(kind)
                self._latest[key] = began, outcome
        if isinstance(outcome, NetctlError):
            raise outcome.with_traceback(None)
        return outcome

    def api_version(self, kind: Kind[Any]) -> str:
        """Return the kind's API version, with a `*` filled in if it has been resolved."""
        return self._known.get((kind.api_version, kind.name), kind).api_version

    def forget(self, kind: Kind[Any]) -> None:
        """Make the next `resolve` ask the server."""
        self._known.pop((kind.api_version, kind.name), None)

    async def _find(self, kind: Kind[Any], retry: bool) -> ApiResource:
        served: dict[str, ApiResource] | None = None
        if kind.version != "*":
            served = await self._kinds(kind.api_version, retry)
            if served and kind.name in served:
                return served[kind.name]
        other = await self._in_any_version(kind, retry)
        if other and (kind.version == "*" or other.api_version == kind.api_version):
            return other
        advice = "install its CRD, or correct the model's api_version and kind"
        if other:
            advice = f'it has that kind as api_version="{other.api_version}"'
        elif close := difflib.get_close_matches(kind.name, served or (), 1, 0.8):
            advice = f'did you mean kind="{close[0]}"?'
        message = f"the API server does not serve {kind}: {advice}"
        raise KindNotServed(message, other.api_version if other else "")

    async def _in_any_version(self, kind: Kind[Any], retry: bool) -> ApiResource | None:
        """Look in each version that the server lists: the kind's own, then the preferred one."""
        waits = list(_WAITS_FOR_AGREEMENT)
        while True:
            versions = await self._versions(kind.group, retry)
            for version in sorted(versions, key=lambda listed: listed != kind.api_version):
                served = await self._kinds(version, retry)
                if served is None:
                    break
                if kind.name in served:
                    return served[kind.name]
            else:
                return None
            if not waits:
                raise ApiError(404, "", f"the API server lists {version}, but does not describe it")
            await asyncio.sleep(waits.pop(0))

    async def _versions(self, name: str, retry: bool) -> list[str]:
        if not name:
            return ["v1"]
        group = await self._get_unless_404(f"/apis/{_segment(name)}", _Group, retry)
        if group is None:
            groups = (await self._get("/apis", _GroupList, retry)).groups
            group = next((listed for listed in groups if listed.name == name), _Group(name, []))
        versions = sorted(group.versions or (), key=lambda found: found != group.preferred_version)
        return [version.group_version for version in versions]

    async def _kinds(self, api_version: str, retry: bool) -> dict[str, ApiResource] | None:
        """Return the kinds of one version by name, or None after a 404, which proves nothing."""
        group, _, version = api_version.rpartition("/")
        root = (f"/apis/{_segment(group)}/" if group else "/api/") + _segment(version)
        answer = await self._get_unless_404(root, _ResourceList, retry)
        if answer is None:
            return None
        subresources: dict[str, set[str]] = defaultdict(set)
        for entry in answer.resources or ():
            plural, _, subresource = entry.name.partition("/")
            if subresource:
                subresources[plural].add(subresource)
        served = {
            entry.kind: ApiResource(
                api_version=api_version,
                kind=entry.kind,
                plural=entry.name,
                namespaced=entry.namespaced,
                has_status="status" in subresources[entry.name],
                name=f"{entry.name}.{group}".removesuffix("."),
                root=root,
                subresources=frozenset(subresources[entry.name]),
            )
            for entry in answer.resources or ()
            if "/" not in entry.name
        }
        self._known.update({(api_version, name): found for name, found in served.items()})
        return served

    async def _get_unless_404(self, path: str, model: type[T], retry: bool) -> T | None:
        try:
            return await self._get(path, model, retry)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    async def _get(self, path: str, model: type[T], retry: bool) -> T:
        body = await self._transport.request("GET", path, retry=retry)
        try:
            return msgspec.json.decode(body, type=model)
        except msgspec.DecodeError:
            raise Unreachable(f"GET {path}: the answer is not the API server's discovery") from None


def is_segment(name: str) -> bool:
    """Say whether a name can be one part of a path. The server decodes a path, then splits it."""
    return name not in ("", ".", "..") and "/" not in name and "%" not in name and len(name) < 4096


def _segment(name: str) -> str:
    if not is_segment(name):
        raise ValueError(f"{quoted(name)} cannot be the name of an object, namespace or API group")
    return quote(name, safe="")

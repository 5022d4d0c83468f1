"""Scale, service-account tokens, any other subresource, and raw requests."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import msgspec

from netctl.api.codec import Json, dump
from netctl.api.kinds import read_meta
from netctl.base.errors import ConfigError
from netctl.client.core import ClientCore
from netctl.client.http.transport import Params
from netctl.client.lists import JSON
from netctl.client.writes import write_guard

Method: TypeAlias = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]

_MERGE_PATCH = "application/merge-patch+json"
# These lead to another program, and the server passes requests on even in a dry run.
_CONNECTIONS = ("proxy", "exec", "attach", "portforward")


class Replicas(NamedTuple):
    """How many replicas an object wants and has, and the label selector of its Pods."""

    desired: int
    current: int
    selector: str


@dataclass(frozen=True)
class Token:
    """A service account's token, which its `repr` hides, and when it expires."""

    value: str = field(repr=False)
    expires_at: datetime


class GeneralVerbs(ClientCore):
    """`get_scale`, `scale`, `create_token`, `subresource` and `request`."""

    async def get_scale(self, obj: object) -> Replicas:
        """Read the scale of an object, or a `Ref`, of any kind that can be scaled."""
        return _scale(await self.subresource(obj, "scale"))

    async def scale(self, obj: object, replicas: int) -> Replicas:
        """Set how many replicas an object, or a `Ref`, wants. A namesake raises `Conflict`."""
        uid = (await self._target(obj)).meta.uid
        patch = {"metadata": {"uid": uid} if uid else {}, "spec": {"replicas": replicas}}
        return _scale(await self.subresource(obj, "scale", "PATCH", patch))

    async def create_token(
        self, account: object, *, audiences: Iterable[str] = (), expires_in: int = 3600
    ) -> Token:
        """Get a token for a ServiceAccount, or a `Ref` to one.

        Without `audiences` it is for the API server. The server refuses to make it expire in less
        than 600 seconds, and may make it expire sooner than asked.
        """
        target, path = await self._subresource(account, "token")
        named = [audiences] if isinstance(audiences, str) else list(audiences)
        body = {
            "metadata": {"uid": target.meta.uid},
            "spec": {"audiences": named, "expirationSeconds": expires_in},
        }
        raw = await self._send(target, "POST", path, body, accept=JSON)
        status = msgspec.json.decode(raw)["status"]
        return Token(status["token"], datetime.fromisoformat(status["expirationTimestamp"]))

    async def subresource(
        self,
        obj: object,
        name: str,
        method: Method = "GET",
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
    ) -> Json:
        """Read or write any JSON subresource of an object or `Ref`, such as a Pod's `resize`.

        `body` is a dict or a model. For PATCH, a dict is a merge patch and a list a JSON patch.
        """
        _check_method(method)
        target, path = await self._subresource(obj, name)
        if method == "GET":
            return _json(await self._read(target, JSON, name, params))
        if self._dry_run and name in _CONNECTIONS:
            raise ConfigError(f"the subresource {name} has no dry run")
        options = {"fieldManager": self._manager, "fieldValidation": self._field_validation}
        query = {**options, **(params or {})}
        media = _media_type(method, body)
        raw = await self._send(target, method, path, dump(body), media, query, accept=JSON)
        reply = _json(raw)
        meta = read_meta(raw) if "metadata" in reply else None
        if meta and meta.name == target.meta.name and meta.resource_version:
            self._report(target, "stored", meta, body)
        else:
            # An action, such as a binding, changes the object without saying how.
            self._report(target, "unknown", target.meta)
        return reply

    async def request(
        self,
        method: Method,
        path: str,
        *,
        params: Params | None = None,
        body: object = None,
        content_type: str | None = None,
        accept: str = "application/json, */*",
    ) -> bytes:
        """Send any request to a percent-encoded path such as `/version`, and return the body.

        `body` is bytes, or else is sent as JSON. Credentials, retries, errors and the check of
        leadership are as for any verb, but caches are not told of what it writes.
        """
        _check_method(method)
        if self._dry_run and method != "GET":
            raise ConfigError("a raw request has no dry run, as not every path would honour it")
        if params and "?" in path:
            raise ConfigError("give the query in the path or in params=, not in both")
        if not (accept + (content_type or "")).isprintable():
            raise ConfigError("a media type holds a control character")
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(dump(body))
        return await self.transport.request(
            method,
            path,
            params=params,
            body=data,
            content_type=content_type or _media_type(method, body),
            accept=accept,
            before_send=None if method == "GET" else write_guard.get(),
        )


def _check_method(method: str) -> None:
    if method not in get_args(Method):
        raise ConfigError(f"the method must be GET, POST, PUT, PATCH or DELETE, not {method!r}")


def _media_type(method: Method, body: object) -> str:
    if method != "PATCH":
        return JSON
    return "application/json-patch+json" if isinstance(body, list) else _MERGE_PATCH


def _json(raw: bytes) -> Json:
    try:
        return msgspec.json.decode(raw or b"{}", type=dict[str, Any])
    except msgspec.DecodeError:
        raise ConfigError("the server answered, but not with JSON: use client.request") from None


def _scale(reply: Json) -> Replicas:
    spec, status = reply.get("spec") or {}, reply.get("status") or {}
    return Replicas(spec.get("replicas", 0), status.get("replicas", 0), status.get("selector", ""))

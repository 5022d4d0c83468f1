"""How rules read other objects, so that the same rules run in a cluster and on files."""

import base64
from collections.abc import Iterable
from typing import Protocol, TypeVar

import msgspec

from netctl.api.codec import DecodeError, Json
from netctl.api.kinds import KindLike, as_kind
from netctl.base.errors import NetctlError
from netctl.base.text import quoted

T = TypeVar("T")


class LookupFailed(NetctlError):
    """It is not known whether the object exists, or what it holds."""


class LookupSkipped(NetctlError):
    """There is no cluster to ask, so a check that needs the object cannot be made."""


class Lookup(Protocol):
    """Reads by name. None means that the object does not exist; any doubt is raised."""

    async def cached(self, kind: KindLike[T], name: str, namespace: str = "") -> T | None:
        """Read from the cache or, on a miss, from the API server."""

    async def live(self, kind: KindLike[T], name: str, namespace: str = "") -> T | None:
        """Read from the API server."""


class KnownObjects:
    """A `Lookup` among the given objects, such as those in some files.

    A kind matches in any version, and no namespace means `default`. Any other object might exist
    in the cluster, so asking for it raises `LookupSkipped`; with `complete`, it does not exist.
    """

    def __init__(self, objects: Iterable[Json], *, complete: bool = False) -> None:
        self._objects = {_key(obj): obj for obj in objects}
        self._complete = complete

    async def live(self, kind: KindLike[T], name: str, namespace: str = "") -> T | None:
        """Return the object as the API server would have stored it."""
        kind = as_kind(kind)
        obj = self._objects.get((kind.group, kind.name, namespace or "default", name))
        if obj is None:
            if self._complete:
                return None
            raise LookupSkipped(f"{kind.name} {quoted(name)} is not among the objects given")
        try:
            secret = (kind.group, kind.name) == ("", "Secret")
            return kind.decode(msgspec.json.encode(_stored_secret(obj) if secret else obj))
        except (DecodeError, TypeError, ValueError) as error:
            why = error if isinstance(error, DecodeError) else "it holds a value of the wrong type"
            raise LookupFailed(f"cannot read {kind.name} {quoted(name)}: {why}") from None

    cached = live


def _key(obj: Json) -> tuple[str, ...]:
    metadata = obj.get("metadata")
    if not isinstance(metadata, dict):
        return ()
    group = str(obj.get("apiVersion")).rpartition("/")[0]
    parts = group, obj.get("kind"), metadata.get("namespace") or "default", metadata.get("name")
    return tuple(map(str, parts))


def _stored_secret(secret: Json) -> Json:
    texts = msgspec.convert(secret.get("stringData") or {}, dict[str, str])
    encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    return secret | {"data": (secret.get("data") or {}) | encoded, "stringData": None}

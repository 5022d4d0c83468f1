"""Whether an apply would change anything, judged from a cache and from this process's last apply.

An apply is skipped only on proof. Everything here stays in memory: nothing is stored on objects.
"""

import hashlib
import re
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import msgspec

from netctl.api.codec import Json
from netctl.api.kinds import Kind
from netctl.api.model import Key, ObjectMeta, OwnerReference
from netctl.client.apply.bodies import with_metadata
from netctl.client.apply.defaults import GROUPS, normalised
from netctl.client.apply.managed_fields import applied_entries, owned_values, same
from netctl.client.discovery import ApiResource
from netctl.client.targets import Target

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder(order="sorted").encode
# These say which object is meant. No field manager owns them.
_IDENTITY = ("name", "namespace", "uid", "resourceVersion")


class Applied(NamedTuple):
    """The last apply of one field manager to one object."""

    request: bytes
    uid: str
    version: str
    #: A digest of the owned fields as the server stored them, which may differ from the request.
    outcome: bytes
    #: The server's answer, if the cache holds too little to give it again.
    reply: bytes


#: By object, then by field manager and subresource.
AppliedByKey: TypeAlias = dict[Key, dict[tuple[str, str], Applied]]


class Stored(Protocol):
    """A cached version of an object."""

    uid: str
    version: str
    controller: OwnerReference | None
    #: The server's JSON, if the cache has kept it.
    json: bytes


class Cached(NamedTuple):
    """What one cache knows of one object."""

    #: Whether the cache is following the server, and shows this process's writes to the object.
    current: bool
    stored: Stored | None
    #: Whether `stored.json` has the whole object, and whether it has all its metadata.
    whole: bool
    whole_metadata: bool
    applied: AppliedByKey
    #: Says whether the cache is sure to keep this JSON of an object.
    keeps: Callable[[bytes], object]


class Cache(Protocol):
    """An informer, as `apply` sees it."""

    kind: Kind[Any]

    def cached(self, resource: ApiResource, meta: ObjectMeta) -> Cached | None: ...


def applied_by(program: str) -> Callable[[bytes], object]:
    """Make a quick test of whether a program, under any of its names, has applied to an object."""
    entry = re.compile(rf'"manager":"{re.escape(program)}(?:/[^"]*)?","operation":"Apply"'.encode())
    return lambda json: b'"Apply"' in json and entry.search(json)


class Request:
    """One apply: what is sent, to which object, by whom."""

    def __init__(
        self, target: Target[Any], body: Json, manager: str, subresource: str, owner: Json | None
    ) -> None:
        self.target, self.body, self.manager, self.subresource = target, body, manager, subresource
        #: The reference to the object's controller, if one was given.
        self.owner = owner
        # The version of a fetched object is a condition, which is checked apart.
        unconditional = with_metadata(body, resourceVersion="") if target.meta.uid else body
        self._digest = _digest(unconditional)

    def answer_from(self, cached: Cached, former: Callable[[Json], object]) -> bytes | None:
        """Return what the server would answer if the apply would change nothing, else None.

        `former` says whether an object has fields under a former name of this field manager.
        """
        stored, meta = cached.stored, self.target.meta
        if not cached.current or stored is None:
            return None
        if meta.uid not in ("", stored.uid) or meta.resource_version not in ("", stored.version):
            return None
        last = cached.applied.get(meta.key, {}).get((self.manager, self.subresource))
        last = last if last and last.uid == stored.uid else None
        if last and last.request != self._digest:
            return None
        json = stored.json if self._can_answer(cached) else b""
        if last and last.version == stored.version:
            return json or last.reply or None
        if not json:
            return None
        found = _decode(json)
        if former(found) or (owned := self._owned(found)) is None:
            return None
        outcome = _digest(owned)
        if (last and last.outcome == outcome) or self._is_wanted(owned[1]):
            self._note(cached, Applied(self._digest, stored.uid, stored.version, outcome, b""))
            return json
        return None

    def remember(self, cached: Cached, reply: bytes, stored: Json) -> None:
        """Note the server's answer, so that the same apply need not be sent again."""
        owned, metadata = self._owned(stored), stored["metadata"]
        kept = b"" if owned and self._can_answer(cached) and cached.keeps(reply) else reply
        uid, version = metadata.get("uid", ""), metadata.get("resourceVersion", "")
        if version:
            self._note(cached, Applied(self._digest, uid, version, _digest(owned), kept))

    def _note(self, cached: Cached, applied: Applied) -> None:
        cached.applied.setdefault(self.target.meta.key, {})[self.manager, self.subresource] = (
            applied
        )

    def _can_answer(self, cached: Cached) -> bool:
        return cached.whole_metadata if self.target.kind.metadata_only else cached.whole

    def _owned(self, stored: Json) -> tuple[Json, Json] | None:
        """Return this field manager's field set, and the values that it covers."""
        entry = applied_entries(stored, self.subresource).get(self.manager, {})
        fields = entry.get("fieldsV1")
        if not fields or entry.get("apiVersion") != self.target.resource.api_version:
            return None
        values = owned_values(stored, fields)
        for name in "labels", "annotations":
            # These are owned key by key. If one was applied empty, the keys in it are others'.
            if fields.get("f:metadata", {}).get(f"f:{name}") == {}:
                values["metadata"][name] = {}
        return fields, values

    def _is_wanted(self, owned: Json) -> bool:
        """Say whether the values that this field manager owns are just those of the request."""
        ignored = ("apiVersion", "kind", "metadata", *(("spec",) if self.subresource else ()))
        wanted = {k: v for k, v in self.body.items() if k not in ignored}
        if metadata := {k: v for k, v in self.body["metadata"].items() if k not in _IDENTITY}:
            wanted["metadata"] = metadata
        if same(wanted, owned):
            return True
        kind = self.target.kind
        return kind.group in GROUPS and same(
            normalised(wanted, kind.name), normalised(owned, kind.name)
        )


def _digest(value: object) -> bytes:
    return hashlib.sha256(_encode(value)).digest()

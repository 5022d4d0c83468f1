"""The write pipeline: from what an author changed in an object, to the patch that stores it."""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar, cast

import msgspec

from netctl.api.codec import Json, dump
from netctl.api.kinds import Kind, ModelKind, Trimmed, kind_of
from netctl.api.model import Resource
from netctl.api.patch.changes import Changes
from netctl.api.patch.jsonpatch import json_patch, pointer, steps_of
from netctl.api.patch.merge import merge_patch
from netctl.api.patch.trimming import looks_trimmed
from netctl.api.patch.views import (
    Path,
    at,
    has_more,
    left_as_read,
    lines_up,
    opened,
    same,
    view,
    view_as_read,
)
from netctl.api.tracking import GIVEN, tick
from netctl.base.errors import ConfigError
from netctl.base.text import printable

T = TypeVar("T")
#: A merge patch or a JSON patch. Either is empty if there is nothing to store.
Patch: TypeAlias = Json | list[Json]

_MOST_STEPS = 5000  # the API server refuses a JSON patch of more than 10,000

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder(enc_hook=dump).encode


class Edit(Generic[T]):
    """The changes made to an object since this was made or, given `raw`, since it was read.

    `raw` is the server's JSON of the version that was read. `fresh` says that the object has only
    just been decoded, which saves checking that it shows all that it should.
    """

    def __init__(self, obj: T, raw: bytes | None = None, *, fresh: bool = False) -> None:
        self.obj, self.kind = obj, kind_of(obj)
        self._read_from = self.kind.read_from(obj)
        self._trimmed = isinstance(self._read_from, Trimmed)
        self._live, self._updating, self._fresh = raw is None, raw is not None, fresh
        self._since = tick() if raw is None else GIVEN + 1
        #: A copy as it was read, if that is where the edit starts. Else `_before` is set at once.
        self._twin: T | None = None
        self._latest: Changes | None = None
        if raw is not None:
            self._twin = self._read_again(raw)
        elif getattr(obj, "__read_from__", None) and cast(ModelKind, self.kind).tracked:
            twin = self._read_again(None)
            self._twin = twin if same(twin, obj) else None
        if self._twin is None and isinstance(obj, dict) and not self._trimmed:
            # It hides nothing, so its parts need not be followed, and a plain copy is far faster.
            self._before, self._live = dump(obj), False
        elif self._twin is None:
            self._before = view(obj)

    @functools.cached_property
    def _before(self) -> Json:
        return self._view_as_read(self._twin)

    def patch(self) -> Patch | None:
        """Return the patch, if it can be made without the server's JSON.

        A JSON patch may begin with tests. If the server cannot apply it, use `patch_for`.
        """
        own = isinstance(self.obj, Resource)
        # What is known to be stored: a dict or `kubernetes` model fills in no defaults.
        known = _decode(self._read_from or b"{}") if own else self._before
        # Most edits in a reconciler change nothing, so that is found out first.
        if own and same(self.obj, self._twin) and left_as_read(self.obj, known, self._since):
            return {}
        changes = self._changes(known)
        if changes.result is known:
            return {}
        lists = [path for path in changes.relied_on if _holds_parts(at(self._before, path))]
        if (
            changes.moved
            or (self._trimmed and (changes.relied_on or changes.dropped))
            or (own and (changes.doubtful or not self._read_from))
        ):
            return None
        if not lists:
            return merge_patch(known, changes.result)
        # A merge patch replaces a list whole, with any fields of its items that were not seen.
        steps = steps_of(changes)
        if own:
            if self._twin is None:
                self._require_seen(changes, self._view_as_read(self._read_again(None)))
        elif merge_patch(known, changes.result):
            outermost = dict.fromkeys(_outermost_list(path) for path in lists)
            steps[:0] = [
                {"op": "test", "path": pointer(p), "value": at(known, p)} for p in outermost
            ]
        else:
            return {}
        return steps if len(steps) <= _MOST_STEPS else None

    def patch_for(self, raw: bytes) -> Json:
        """Return the merge patch for the server's JSON, or raise `ConfigError` if it is unsafe."""
        changes = self._checked_changes(raw)
        patch = merge_patch(changes.stored, changes.result)
        for key in "apiVersion", "kind":  # a `kubernetes` model that was built need not have them
            if patch.get(key, "") is None:
                del patch[key]
        if patch and self._updating and self._may_be_trimmed(raw, patch):
            raise self._refusal(
                ("metadata",),
                "was made anew, so nothing says whether a cache's transform trimmed this copy: "
                "change the metadata in place, or use `modify`",
            )
        return patch

    def steps_for(self, raw: bytes) -> list[Json]:
        """Do `patch_for`, but give a JSON patch."""
        return steps_of(self._checked_changes(raw))

    def added_empties(self) -> bytes | None:
        """Describe the last patch, if it only gives absent fields 0, False or an empty value."""
        if self._latest is None or self._trimmed or not isinstance(self.obj, Resource):
            return None
        steps = steps_of(self._latest)
        if steps and all(step["op"] == "add" and not step["value"] for step in steps):
            return _encode(steps)
        return None

    def undo(self) -> None:
        """Put the object back as it was when this was made."""
        restored = self._twin or self.kind.decode(_encode(self._before))
        self.kind.remember(restored, self._read_from)
        self.kind.overwrite(self.obj, restored)

    def _may_be_trimmed(self, raw: bytes, patch: Json) -> bool:
        """Say whether this may be a trimmed copy that was rebuilt, and so lost its mark."""
        if self._read_from:
            return False
        if isinstance(self.obj, Resource):
            unmarked = getattr(self.obj.metadata, "__read_from__", None) is None
            return self.kind.ever_trimmed and unmarked
        return looks_trimmed(self.kind, raw, patch)

    def _changes(self, stored: Json) -> Changes:
        # Where parts cannot be followed, plain values are compared faster than models.
        follows = self._live or isinstance(self.obj, Resource | dict)
        self._latest = Changes(
            self._before,
            self.obj if follows else dump(self.obj),
            stored,
            since=self._since,
            live=self._live,
            trimmed=self._trimmed,
        )
        return self._latest

    def _checked_changes(self, raw: bytes) -> Changes:
        changes = self._changes(_decode(raw))
        shown_whole = not self._trimmed and (self._fresh or self._twin is not None)
        if (changes.relied_on or changes.dropped) and not shown_whole:
            read = self.kind.decode(raw)
            whole = view(read) if self._trimmed else self._view_as_read(read)
            self._require_seen(changes, whole)
        for path in changes.doubtful:
            if has_more(at(changes.stored, path), opened(at(self._before, path))):
                raise self._refusal(
                    path,
                    "has fields that this copy does not show, and was replaced by an item that "
                    "may or may not be meant to keep them: change the item in place, inside "
                    "`edit` or `modify`, or remove it in one write and add the new one in the next",
                )
        return changes

    def _read_again(self, raw: bytes | None) -> T:
        """Return a copy of the object as it was read. Your own model can do without `raw`."""
        if self._read_from and (self._trimmed or raw is None):
            return self.kind.unpack(self._read_from, self.kind.meta(self.obj).resource_version)
        return self.kind.decode(raw or b"")

    def _view_as_read(self, twin: T | None) -> Json:
        # Only the very model that was read knows where its parts were.
        if getattr(self.obj, "__read_from__", None):
            return cast(Json, view_as_read(twin, self.obj))
        return cast(Json, view(twin) if isinstance(twin, Resource) else dump(twin))

    def _require_seen(self, changes: Changes, whole: Json) -> None:
        """Refuse an edit that would lose, or misplace, what its author was not shown."""
        places = {path[:n] for path in changes.relied_on for n in range(1, len(path) + 1)}
        unsafe = [
            path
            for path in places
            if any(isinstance(at(side, path), list) for side in (self._before, whole))
            and not lines_up(at(self._before, path), at(whole, path))
        ]
        unsafe += [
            p
            for p in changes.dropped
            if has_more(opened(at(whole, p)), opened(at(self._before, p)))
        ]
        if unsafe:
            raise self._refusal(
                min(unsafe, key=len),
                "was trimmed or changed before the edit, so storing it would lose data: "
                "use `modify`",
            )

    def _refusal(self, path: Path, problem: str) -> ConfigError:
        where = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path).lstrip(".")
        key = self.kind.meta(self.obj).key
        return ConfigError(printable(f"{where} of {self.kind.name} {key} {problem}"))


def mutation(kind: Kind[T], raw: bytes, obj: T) -> Callable[[], list[Json]]:
    """Start watching `obj`, just decoded from `raw`. The result gives the JSON patch so far."""
    if isinstance(obj, dict):  # it hides nothing, so comparing is enough
        return lambda: list(json_patch(kind.decode(raw), obj))
    edit = Edit(obj, fresh=True)
    return lambda: edit.steps_for(raw)


def dump_object(obj: object) -> Json:
    """Dump a whole object to create or apply it.

    Unlike `dump`, it leaves out the defaults that a model filled in when it was read, and keeps
    the empty values that it read.
    """
    data = getattr(obj, "__read_from__", None)
    if not (data and isinstance(obj, Resource)):
        body: Json = dump(obj)
        return body
    before = view_as_read(kind_of(obj).unpack(data, ""), obj)
    changes = Changes(before, obj, _decode(data), since=GIVEN + 1, live=False, trimmed=False)
    return cast(Json, dump(changes.result))


def _holds_parts(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict | list) for item in value)


def _outermost_list(path: Path) -> Path:
    return next((path[:n] for n, step in enumerate(path) if isinstance(step, int)), path)

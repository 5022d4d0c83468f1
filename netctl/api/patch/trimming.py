"""A cache's `transform`, and recognising its work in a copy that has lost its mark."""

import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from netctl.api.codec import DecodeError, Json, dump
from netctl.api.kinds import Kind, ModelKind, Trimmed, read_meta
from netctl.api.model import ObjectMeta
from netctl.api.patch.changes import Changes
from netctl.api.patch.merge import merge_patch
from netctl.api.patch.views import (
    view_as_read,
)
from netctl.api.tracking import tick

T = TypeVar("T")

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder(enc_hook=dump).encode
# The transforms in use on dicts and `kubernetes` models, by API group and kind.
_transforms: dict[tuple[str, str], weakref.WeakKeyDictionary[Callable[[Any], Any], Kind[Any]]] = (
    defaultdict(weakref.WeakKeyDictionary)
)


def trim(
    kind: Kind[T], raw: bytes | msgspec.Raw, transform: Callable[[T], T]
) -> tuple[ObjectMeta, bytes]:
    """Run a cache's transform. Return the object's true metadata, and the bytes for `unpack`."""
    kind.ever_trimmed = True
    if not isinstance(kind, ModelKind):
        _transforms[kind.group, kind.name][transform] = kind
    meta, obj = read_meta(raw), kind.decode(raw)
    declared = None if kind.metadata_only else kind.read_from(obj)
    since = tick()
    if (trimmed := transform(obj)) is None:
        raise DecodeError("the transform returned None, not the object")
    if declared:
        # As an edit, so that the result still tells an absent field from one with its default.
        before = view_as_read(kind.unpack(declared, meta.resource_version), obj)
        stored = _decode(declared)
        body = Changes(before, trimmed, stored, since=since, live=True, trimmed=False).result
    elif kind.metadata_only:
        body = msgspec.to_builtins(trimmed)
    else:
        body = trimmed if isinstance(trimmed, dict) else dump(trimmed)
    # Without these, a controller would lose track of an object, or of its own finalizer.
    kept = {
        "name": meta.name,
        "namespace": meta.namespace,
        "uid": meta.uid,
        "resourceVersion": "" if isinstance(kind, ModelKind) else meta.resource_version,
        "deletionTimestamp": meta.deletion_timestamp,
        "finalizers": meta.finalizers,
    }
    metadata = {
        k: v for k, v in ((body.get("metadata") or {}) | kept).items() if v or k not in kept
    }
    return meta, Trimmed(_encode(body | {"metadata": metadata}))


def looks_trimmed(kind: Kind[Any], raw: bytes, patch: Json) -> bool:
    """Say whether a patch of `raw` changes everything that one of the kind's transforms does."""
    for transform, form in list(_transforms.get((kind.group, kind.name), {}).items()):
        try:
            trimmed = _decode(trim(form, raw, transform)[1])
        except Exception:
            continue  # so that cache has no copy of this version
        trimming = merge_patch(dump(form.decode(raw)), trimmed)
        if trimming and _covers(patch, trimming):
            return True
    return False


def _covers(patch: Json, other: Json) -> bool:
    """Say whether one merge patch changes every place that another does."""
    for key, inner in other.items():
        if key not in patch:
            return False
        if (
            isinstance(inner, dict)
            and isinstance(patch[key], dict)
            and not _covers(patch[key], inner)
        ):
            return False
    return True

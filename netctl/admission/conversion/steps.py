"""One step of a conversion: the author's function, with no field lost and the metadata kept."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from netctl.admission.conversion.bounds import out_of_bounds
from netctl.admission.conversion.leftovers import Leftovers, differing_paths
from netctl.admission.conversion.partial import common, completed, without_defaults
from netctl.api.codec import DecodeError, Json, dump
from netctl.api.kinds import ModelKind
from netctl.base.errors import NetctlError
from netctl.base.text import quoted

#: With a version's name after it, the annotation that holds what only that version can.
ANNOTATION = "conversion.netctl.io/"
_TOO_LARGE = "too large to keep"
# The API server's limit on all the annotations of one object.
_ANNOTATION_BYTES = 256 << 10
_HEAD = ("apiVersion", "kind", "metadata")


class ConversionFailed(NetctlError):
    """An object cannot be converted. The message holds none of its values."""


@dataclass(frozen=True)
class Step:
    """One of the author's functions, applied to a body: all of an object but its head."""

    source: ModelKind
    target: ModelKind
    function: Callable[[Any], Any]

    def read(self, body: Json, metadata: Json) -> Any:
        """Build the function's argument, which shares nothing with `body` or `metadata`."""
        return self.source.decode(msgspec.json.encode(body | {"metadata": metadata}))

    def run(self, obj: Any) -> Json:
        """Call the function. What it does to the metadata is dropped."""
        result = self.function(obj)
        if not isinstance(result, self.target.model):
            name, wanted = getattr(self.function, "__name__", "it"), self.target.model.__name__
            raise ConversionFailed(f"{name} returned {type(result).__name__}, not {wanted}")
        # Read back, it is spelled as any object that was read: an empty default is left out even
        # if the function passed it. So the same content always compares equal.
        return dump_body(self.target.decode(msgspec.json.encode(result, enc_hook=dump)))

    def __call__(self, body: Json, metadata: Json) -> Json:
        return self.run(self.read(body, metadata))


def body_of(obj: Json) -> Json:
    """Return all of an object but its `apiVersion`, `kind` and `metadata`."""
    return {key: value for key, value in obj.items() if key not in _HEAD}


def dump_body(obj: object) -> Json:
    """Return a model's body with its defaults, since the server adds none after a conversion."""
    return body_of(dump(obj, defaults=True))


def take_step(obj: Json, forward: Step, backward: Step, *, storing: bool) -> Json:
    """Convert an object. Restore the target version's leftovers, and save this version's."""
    metadata = dict(obj.get("metadata") or {})
    annotations = dict(metadata.pop("annotations", None) or {})
    annotations.pop(ANNOTATION + forward.source.version, None)
    saved = annotations.pop(ANNOTATION + forward.target.version, "")
    if storing and saved == _TOO_LARGE:
        raise ConversionFailed(
            f"the fields that {forward.source.version} lacks are too large to keep in an "
            f"annotation, so write it as {forward.target.api_version}"
        )
    shown = metadata | {"annotations": annotations, "managedFields": None}
    body, left = _convert(body_of(obj), shown, forward, backward, Leftovers.parse(saved))
    if storing and saved and (faults := set(out_of_bounds(body, _schema(forward.target)))):
        # The API server has not checked what came from the annotation, which a writer can edit.
        unaided, _ = _convert(body_of(obj), shown, forward, backward, None)
        if faults := faults.difference(out_of_bounds(unaided, _schema(forward.target))):
            raise ConversionFailed(
                f"with the fields kept in its annotation {ANNOTATION}{forward.target.version}, "
                f"{quoted(min(faults))} is invalid, so write it as {forward.target.api_version}"
            )
    if left:
        key = ANNOTATION + forward.source.version
        annotations[key] = left.text()
        if sum(len(f"{k}{v}".encode()) for k, v in annotations.items()) > _ANNOTATION_BYTES:
            if storing:
                raise ConversionFailed(
                    f"the fields that {forward.target.version} lacks are too large to keep in an "
                    "annotation"
                )
            # Reads go on working. A write of this copy is refused above, so nothing is lost.
            annotations[key] = _TOO_LARGE
    if annotations:
        metadata["annotations"] = annotations
    head = {"apiVersion": forward.target.api_version, "kind": obj["kind"], "metadata": metadata}
    return head | body_of(body)


def _convert(
    body: Json, metadata: Json, forward: Step, backward: Step, saved: Leftovers | None
) -> tuple[Json, Leftovers | None]:
    """Convert a body that may be partial. Return the result, and what it has no place for."""
    schema = _schema(forward.source)
    if schema.get("required") and all(v is None for key, v in body.items() if key != "status"):
        # There is nothing to convert, as when an object's only applier moves to another version.
        return _emptied(body, saved)
    first = completed(body, schema, 0)
    result, left = _convert_whole(first, metadata, forward, backward, saved)
    if first == body:
        return result, left
    if (second := completed(body, schema, 1)) != first:
        other, other_left = _convert_whole(second, metadata, forward, backward, saved)
        result = common(result, other)
        if left and other_left:
            original = common(left.original, other_left.original)
            left = Leftovers.between(original, common(left.returned, other_left.returned))
    return without_defaults(result, _schema(forward.target)), left


def _convert_whole(
    body: Json, metadata: Json, forward: Step, backward: Step, saved: Leftovers | None
) -> tuple[Json, Leftovers | None]:
    try:
        source = forward.read(body, metadata)
    except DecodeError:
        # One stored object that no longer fits its model must not fail the list of all of them. It
        # converts to an empty object, if that does not fit either, so that nothing acts on it.
        if not any(part.required for part in msgspec.structs.fields(forward.target.model)):
            raise
        return _emptied(body, saved)
    original = _with_undeclared(dump_body(source), body)
    result = forward.run(source)
    result, returned = _restore(saved, result, original, lambda found: backward(found, metadata))
    if "status" not in body and result.get("status") == _default_status(forward.target):
        result.pop("status", None)
    return result, Leftovers.between(original, returned)


def _emptied(body: Json, saved: Leftovers | None) -> tuple[Json, Leftovers | None]:
    """Convert without the author's function, by saving all as leftovers."""
    return saved.restore({}) if saved else {}, Leftovers.between(body, {})


def _restore(
    saved: Leftovers | None, result: Json, original: Json, back: Callable[[Json], Json]
) -> tuple[Json, Json]:
    """Restore as much as agrees with the writer's edit. Return that, and it converted back.

    A value does not agree if the writer would read back something else than they wrote, as when
    they removed the one host that their version shows, and a second would take its place.
    """

    def attempt(parts: list[Leftovers]) -> tuple[Json, Json] | None:
        restored = functools.reduce(lambda obj, part: part.restore(obj), parts, result)
        try:
            return restored, back(restored)
        except Exception:  # The annotation was edited into something that does not convert.
            return None

    if saved is None:
        return result, back(result)
    if (whole := attempt([saved])) and whole[1] == original:
        return whole
    returned = back(result)
    tolerated = set(differing_paths(original, returned))

    def keep(parts: list[Leftovers], tried: tuple[Json, Json] | None) -> None:
        """Keep all these parts or else, by halves, those that agree. An attempt is costly."""
        nonlocal result, returned
        if tried and tolerated.issuperset(differing_paths(original, tried[1])):
            result, returned = tried
        elif middle := len(parts) // 2:
            for half in parts[:middle], parts[middle:]:
                keep(half, attempt(half))

    keep(saved.by_field(), whole)
    return result, returned


@functools.cache
def _schema(kind: ModelKind) -> Json:
    from netctl.runtime.manifests.crds.schema import schema_for

    schema = schema_for(kind.model, describe_builtin=False)
    parts = body_of(schema["properties"])
    if "status" in parts:  # a CRD gives it no default
        parts["status"] = {key: item for key, item in parts["status"].items() if key != "default"}
    return schema | {"properties": parts}


@functools.cache
def _default_status(kind: ModelKind) -> Any:
    for part in msgspec.structs.fields(kind.model):
        if part.name == "status" and callable(part.default_factory):
            return dump(part.default_factory(), defaults=True)
    return None


def _with_undeclared(view: Any, whole: Any) -> Any:
    """Add to a model's view the fields that it lacks, as it does while a newer CRD rolls out."""
    if view == whole:
        return view
    if isinstance(view, dict) and isinstance(whole, dict):
        extra = {key: item for key, item in whole.items() if item not in (None, "", [], {})}
        return extra | {key: _with_undeclared(item, whole.get(key)) for key, item in view.items()}
    if isinstance(view, list) and isinstance(whole, list) and len(view) == len(whole):
        return list(map(_with_undeclared, view, whole))
    return view

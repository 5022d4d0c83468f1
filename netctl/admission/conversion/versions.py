"""The versions of one kind, and the conversion of an object between any two of them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from netctl.admission.conversion.leftovers import Leftovers, differing_paths
from netctl.api.codec import DecodeError, Json, dump
from netctl.api.crd import Crd
from netctl.api.kinds import Kind, ModelKind
from netctl.api.model import Identity
from netctl.base.errors import ConfigError, NetctlError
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
        return dump_body(self.target.decode(msgspec.json.encode(dump_body(result))))

    def __call__(self, body: Json, metadata: Json) -> Json:
        return self.run(self.read(body, metadata))


@dataclass(frozen=True)
class Version:
    """A version other than the stored one."""

    to_stored: Step
    from_stored: Step
    served: bool
    deprecated: bool | str

    @property
    def kind(self) -> ModelKind:
        return self.to_stored.source


@dataclass
class VersionedKind:
    """A kind with several versions. Each converts to and from the stored one."""

    stored: ModelKind
    #: By API version.
    versions: dict[str, Version] = field(default_factory=dict)

    @property
    def crd_name(self) -> str:
        return f"{self.stored.plural}.{self.stored.group}"

    @property
    def path(self) -> str:
        """Where the webhook server converts it."""
        return f"/convert-{self.stored.group}-{self.stored.name}".replace(".", "-").lower()

    def add(self, version: Version) -> None:
        """Declare a version, or raise `ConfigError`."""
        if problem := self._problem(version):
            raise ConfigError(f"cannot convert {version.kind.model.__name__}: {problem}")
        self.versions[version.kind.api_version] = version

    def convert(self, obj: Json, api_version: str) -> Json:
        """Return the object in another version. `obj` is not changed."""
        source, stored = obj["apiVersion"], self.stored.api_version
        for named in (source, api_version):
            if named != stored and named not in self.versions:
                raise ConversionFailed(f"the program has no model for {quoted(str(named))}")
        if source == api_version:
            return obj
        if version := self.versions.get(source):
            obj = _convert(obj, version.to_stored, version.from_stored, storing=True)
        if version := self.versions.get(api_version):
            obj = _convert(obj, version.from_stored, version.to_stored, storing=False)
        return obj

    def crd(self, service: Json) -> Json:
        """Return the CRD with all the versions, which the Service `service` converts."""
        from netctl.runtime.manifests.crds import crd_for

        crd = crd_for(self.stored)
        for version in self.versions.values():
            kind = version.kind
            definition = kind.crd or Crd(scope=crd["spec"]["scope"])
            identity = Identity(kind.api_version, kind.name, self.stored.plural, definition)
            [entry] = crd_for(ModelKind(kind.model, identity))["spec"]["versions"]
            entry |= {"served": version.served, "storage": False}
            if version.deprecated:
                usual = f"{kind.api_version} {kind.name} is deprecated; use {self.stored.version}"
                warning = usual if version.deprecated is True else version.deprecated
                entry |= {"deprecated": True, "deprecationWarning": warning}
            crd["spec"]["versions"].append(entry)
        config = {"service": service | {"path": self.path}}
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": config}
        crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        return crd

    def _problem(self, version: Version) -> str | None:
        kind, stored = version.kind, self.stored
        functions = version.to_stored.function, version.from_stored.function
        if not stored.crd:
            return f"declare the stored model, {stored.model.__name__}, with crd=True"
        if (kind.group, kind.name) != (stored.group, stored.name):
            return f'declare it in the group {stored.group}, with kind="{stored.name}"'
        if kind.version in ("*", stored.version) or kind.api_version in self.versions:
            return f"each model needs a version of its own, and {kind.version} is not one"
        if kind.crd and kind.crd.scope != stored.crd.scope:
            return f'all versions have one scope: give its Crd scope="{stored.crd.scope}"'
        if any(inspect.iscoroutinefunction(f) or not callable(f) for f in functions):
            return "to_stored and from_stored are plain functions, without async"
        return None


def model_kind(kind: Kind[Any]) -> ModelKind:
    """Return the kind if it has a model of the author's own, which a conversion needs."""
    if not isinstance(kind, ModelKind):
        raise ConfigError(f"cannot convert {kind}: each version is a netctl.Resource class")
    return kind


def body_of(obj: Json) -> Json:
    """Return all of an object but its `apiVersion`, `kind` and `metadata`."""
    return {key: value for key, value in obj.items() if key not in _HEAD}


def dump_body(obj: object) -> Json:
    """Return a model's body with its defaults, since the server adds none after a conversion."""
    return body_of(dump(obj, defaults=True))


def _convert(obj: Json, forward: Step, backward: Step, *, storing: bool) -> Json:
    """Take one step. Restore what the target version left behind, and keep what this one does."""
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
    body, left = _convert_body(body_of(obj), shown, forward, backward, Leftovers.parse(saved))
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


def _convert_body(
    body: Json, metadata: Json, forward: Step, backward: Step, saved: Leftovers | None
) -> tuple[Json, Leftovers | None]:
    try:
        source = forward.read(body, metadata)
    except DecodeError:
        # Server-side apply converts objects from which it has taken one manager's fields, required
        # ones included. Such an object converts to an empty one. That is safe only if an empty one
        # is invalid as well, so that the API server does not store it and no controller acts on it.
        if not any(part.required for part in msgspec.structs.fields(forward.target.model)):
            raise
        return saved.restore({}) if saved else {}, Leftovers.between(body, {})
    original = _with_undeclared(dump_body(source), body)
    result = forward.run(source)
    returned = backward(result, metadata)
    if saved:
        result, returned = _restore(
            saved, result, original, returned, lambda found: backward(found, metadata)
        )
    return result, Leftovers.between(original, returned)


def _restore(
    saved: Leftovers, result: Json, original: Json, returned: Json, back: Callable[[Json], Json]
) -> tuple[Json, Json]:
    """Restore as much as agrees with the writer's edit. Return that, and it converted back.

    A value does not agree if the writer would read back something else than they wrote, as when
    they removed the one host that their version shows, and a second would take its place.
    """
    tolerated = set(differing_paths(original, returned))

    def attempt(leftovers: Leftovers) -> bool:
        nonlocal result, returned
        try:
            view = back(restored := leftovers.restore(result))
        except Exception:  # The annotation was edited into something that does not convert.
            return False
        if agrees := tolerated.issuperset(differing_paths(original, view)):
            result, returned = restored, view
        return agrees

    if not attempt(saved):
        for part in saved.by_field():
            attempt(part)
    return result, returned


def _with_undeclared(view: Any, whole: Any) -> Any:
    """Add to a model's view the fields that it lacks, as it does while a newer CRD rolls out."""
    if isinstance(view, dict) and isinstance(whole, dict):
        extra = {key: item for key, item in whole.items() if item not in (None, "", [], {})}
        return extra | {key: _with_undeclared(item, whole.get(key)) for key, item in view.items()}
    if isinstance(view, list) and isinstance(whole, list) and len(view) == len(whole):
        return list(map(_with_undeclared, view, whole))
    return view

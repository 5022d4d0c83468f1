"""One interface over the three forms of object: own models, `kubernetes` models and dicts."""

import abc
import functools
from typing import Any, Generic, TypeAlias, TypeVar, cast

import msgspec

from netctl.api import builtin
from netctl.api.codec import TOO_DEEP, DecodeError, Json, dump, fields_of, load, without_none
from netctl.api.crd import Crd
from netctl.api.model import Identity, ObjectMeta, Resource
from netctl.base.errors import ConfigError

T = TypeVar("T")

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


class _Labels(msgspec.Struct, gc=False):
    labels: dict[str, str] | None = None


class _Labelled(msgspec.Struct, gc=False):
    metadata: _Labels = msgspec.field(default_factory=_Labels)


_decode_labelled = msgspec.json.Decoder(_Labelled).decode


class Kind(abc.ABC, Generic[T]):
    """A Kubernetes kind, and the Python form `T` that its objects take."""

    metadata_only = False
    #: Whether an object in this form holds every field that the server sent.
    lossless = False

    def __init__(self, identity: Identity) -> None:
        self.api_version, self.name = identity.api_version, identity.kind
        self.group, _, self.version = self.api_version.rpartition("/")
        self.plural = identity.plural or builtin.guess_plural(self.name)
        self.crd: Crd | None = identity.crd
        #: As far as is known without a server.
        self.namespaced = builtin.namespaced(self.group, self.name)
        if self.crd:
            self.namespaced = self.crd.scope == "Namespaced"
        elif self.namespaced is None:
            self.namespaced = identity.namespaced

    def __str__(self) -> str:
        return f"{self.name} ({self.api_version})"

    @abc.abstractmethod
    def decode(self, raw: bytes | msgspec.Raw) -> T:
        """Build an object from the server's JSON, or raise `DecodeError`."""

    @abc.abstractmethod
    def overwrite(self, obj: T, source: T) -> None:
        """Make `obj` equal to `source`, in place."""

    @abc.abstractmethod
    def status_of(self, obj: T) -> Any:
        """Return the object's status, first giving it an empty one if it has none."""

    def meta(self, obj: T) -> ObjectMeta:
        """Read the metadata. Changing the result may not change the object."""
        metadata = obj.get("metadata") if isinstance(obj, dict) else cast(Any, obj).metadata
        return load(dump(metadata) or {}, ObjectMeta)

    def read(self, raw: bytes | msgspec.Raw) -> tuple[ObjectMeta, T | None]:
        """Check that `raw` decodes. Return its metadata, and the object if that took building."""
        return read_meta(raw), self.decode(raw)

    def pack(self, obj: T | None, raw: bytes | msgspec.Raw | None) -> bytes:
        """Give the bytes that a cache keeps. `raw` is the server's JSON if `obj` is still that."""
        return _encode(dump(obj)) if raw is None else bytes(raw)

    def unpack(self, data: bytes, resource_version: str) -> T:
        """Build a new object, which shares nothing with any other, from `pack`'s bytes."""
        return self.decode(data)


KindLike: TypeAlias = type[T] | Kind[T]


class ModelKind(Kind[Any]):
    """The kind of a `Resource` class."""

    def __init__(self, model: type[Resource], identity: Identity) -> None:
        super().__init__(identity)
        self.model = model
        self.metadata_only = model.__struct_fields__ == ("metadata",)
        self._decode = msgspec.json.Decoder(model).decode

    def decode(self, raw: bytes | msgspec.Raw) -> Resource:
        try:
            return self._decode(raw)
        except msgspec.ValidationError:
            return load(_decode(raw), self.model)

    def overwrite(self, obj: Resource, source: Resource) -> None:
        for name in self.model.__struct_fields__:
            setattr(obj, name, getattr(source, name))

    def status_of(self, obj: Any) -> Any:
        hint = next((info.type for info in fields_of(self.model) if info.name == "status"), None)
        if hint is None:
            raise ConfigError(f"add a `status` field to the model {self.model.__name__}")
        if obj.status is None:
            obj.status = load({}, without_none(hint))
        return obj.status

    def meta(self, obj: Resource) -> ObjectMeta:
        return obj.metadata

    def read(self, raw: bytes | msgspec.Raw) -> tuple[ObjectMeta, Resource]:
        obj = self.decode(raw)
        return obj.metadata, obj

    def pack(self, obj: Any, raw: bytes | msgspec.Raw | None) -> bytes:
        # Without the version, equal bytes mean that no declared field has changed.
        metadata = obj.metadata
        version, metadata.resource_version = metadata.resource_version, ""
        data = _encode(obj)
        metadata.resource_version = version
        return data

    def unpack(self, data: bytes, resource_version: str) -> Resource:
        obj = self.decode(data)
        obj.metadata.resource_version = resource_version
        return obj


class _DictKind(Kind[Json]):
    lossless = True

    def decode(self, raw: bytes | msgspec.Raw) -> Json:
        try:
            obj: Json = _decode(raw)
        except (msgspec.ValidationError, RecursionError):
            raise DecodeError("it is nested too deeply") from None
        # The items of a built-in kind's list come without these.
        obj.setdefault("apiVersion", self.api_version)
        obj.setdefault("kind", self.name)
        return obj

    def overwrite(self, obj: Json, source: Json) -> None:
        obj.clear()
        obj.update(source)

    def status_of(self, obj: Json) -> Any:
        obj["status"] = obj.get("status") or {}
        return obj["status"]

    def read(self, raw: bytes | msgspec.Raw) -> tuple[ObjectMeta, None]:
        if TOO_DEEP in bytes(raw):
            self.decode(raw)
        return read_meta(raw), None


class _PackageKind(Kind[Any]):
    """The kind of one of the `kubernetes` package's pydantic models."""

    def __init__(self, model: Any, identity: Identity) -> None:
        super().__init__(identity)
        self._model = model

    def decode(self, raw: bytes | msgspec.Raw) -> Any:
        from pydantic import ValidationError

        try:
            return self._model.model_validate_json(bytes(raw), extra="ignore")
        except ValidationError as error:
            problems = error.errors()
        value = _decode(raw)
        for problem in problems:
            # Go writes an empty required list as null.
            if problem["type"] != "list_type" or problem["input"] is not None:
                raise DecodeError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}")
            *parents, last = problem["loc"]
            functools.reduce(lambda part, step: part[step], parents, value)[last] = []
        return self.decode(_encode(value))

    def overwrite(self, obj: Any, source: Any) -> None:
        vars(obj).update(vars(source))

    def status_of(self, obj: Any) -> Any:
        if obj.status is None:
            obj.status = {}  # validated, on assignment, into the field's own type
        return obj.status


def kind(
    api_version: str, name: str, plural: str | None = None, *, namespaced: bool | None = None
) -> Kind[Json]:
    """Name a kind whose objects you want as plain dicts: `kind("apps/v1", "Deployment")`."""
    return _kind_of_dicts(Identity(api_version, name, plural, None, namespaced))


def as_kind(model: KindLike[T]) -> Kind[T]:
    """Return the kind of a model class, or raise `ConfigError` saying what would do."""
    if isinstance(model, Kind):
        return model
    if not isinstance(model, type):
        raise _not_a_kind(f"a {type(model).__name__} value")
    return _kind_of_class(cast(Any, model))


def kind_of(obj: T) -> Kind[T]:
    """Return the kind of an object in any of the three forms."""
    if not isinstance(obj, dict):
        return as_kind(type(obj))
    if not obj.get("apiVersion") or not obj.get("kind"):
        raise ConfigError('an object given as a dict needs "apiVersion" and "kind"')
    return cast(Kind[T], kind(obj["apiVersion"], obj["kind"]))


def meta(obj: object) -> ObjectMeta:
    """Read the metadata of an object in any of the three forms."""
    return kind_of(obj).meta(obj)


def read_meta(raw: bytes | msgspec.Raw) -> ObjectMeta:
    """Read only the metadata from an object's JSON."""
    return _ANY_OBJECT.decode(raw).metadata


def read_labels(raw: bytes) -> dict[str, str]:
    """Read only the labels from an object's JSON."""
    return _decode_labelled(raw).metadata.labels or {}


@functools.cache
def _kind_of_dicts(identity: Identity) -> Kind[Json]:
    return _DictKind(identity)


@functools.cache
def _kind_of_class(model: type) -> Kind[Any]:
    if issubclass(model, Resource):
        if model.__identity__ is None:
            raise ConfigError(
                f"{model.__name__} names no API: declare it as "
                f'`class {model.__name__}(netctl.Resource, api_version="example.com/v1")`'
            )
        identity = model.__identity__
        if identity.crd and "__identity__" not in vars(model):  # a subclass defines no CRD
            identity = identity._replace(crd=None, namespaced=identity.crd.scope == "Namespaced")
        return ModelKind(model, identity)
    found = builtin.identify(model.__name__) if model.__module__.startswith("kubernetes.") else None
    if not found:
        raise _not_a_kind(model.__name__)
    return _PackageKind(model, Identity(*found, None, None))


def _not_a_kind(what: str) -> ConfigError:
    return ConfigError(
        f"{what} is not a kind: pass a netctl.Resource class, a `kubernetes` model of a whole "
        'object such as V1ConfigMap, or netctl.kind("v1", "ConfigMap") for dicts'
    )


_ANY_OBJECT = ModelKind(Resource, Identity("", "", None, None))

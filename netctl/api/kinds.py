"""One interface over the three forms of object: own models, `kubernetes` models and dicts."""

import abc
import functools
from typing import Any, Generic, TypeAlias, TypeVar, cast

import msgspec
from msgspec.structs import force_setattr

from netctl.api import builtin
from netctl.api.codec import TOO_DEEP, DecodeError, Json, dump, fields_of, load, without_none
from netctl.api.codec.hints import is_struct, models_in, package_fields, parts_of
from netctl.api.codec.loading import load_custom
from netctl.api.codec.projection import checker, projection
from netctl.api.crd import Crd
from netctl.api.model import Identity, Model, ObjectMeta, OwnerReference, Resource, as_if_decoded
from netctl.api.tracking import notes_of, set_notes, set_read_from, start_notes, track_items
from netctl.base.errors import ConfigError

T = TypeVar("T")

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


class _Labels(msgspec.Struct, gc=False):
    labels: dict[str, str] | None = None


class _Labelled(msgspec.Struct, gc=False):
    metadata: _Labels = msgspec.field(default_factory=_Labels)


_decode_resource = msgspec.json.Decoder(Resource).decode
_decode_labelled = msgspec.json.Decoder(_Labelled).decode


class Trimmed(bytes):
    """The JSON of an object as a cache's `transform` left it."""

    __slots__ = ()


class Kind(abc.ABC, Generic[T]):
    """A Kubernetes kind, and the Python form `T` that its objects take."""

    metadata_only = False
    #: Whether a cache's transform has been run on any object of this kind.
    ever_trimmed = False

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

    @abc.abstractmethod
    def read_from(self, obj: T) -> bytes | None:
        """Return the JSON that an object was read from, if it remembers that.

        A `Trimmed` object always does. So does your own model, for the fields that it declares.
        """

    @abc.abstractmethod
    def remember(self, obj: T, data: bytes | None) -> None:
        """Set what `read_from` gives."""

    @abc.abstractmethod
    def meta(self, obj: T) -> ObjectMeta:
        """Read the metadata. Changing the result may not change the object."""

    @abc.abstractmethod
    def read(self, raw: bytes | msgspec.Raw) -> tuple[ObjectMeta, T | None]:
        """Check that `raw` decodes. Return its metadata, and the object if that took building."""

    def pack(self, obj: T | None, raw: bytes | msgspec.Raw) -> bytes:
        """Give the bytes that a cache keeps of what `read` was given and returned."""
        return bytes(raw)

    def unpack(self, data: bytes, resource_version: str) -> T:
        """Build a new object, which shares nothing with any other, from `pack`'s bytes."""
        obj = self.decode(data)
        if type(data) is Trimmed:
            self.remember(obj, data)
        return obj


KindLike: TypeAlias = type[T] | Kind[T]


class ModelKind(Kind[Any]):
    """The kind of a `Resource` class."""

    def __init__(self, model: type[Resource], identity: Identity) -> None:
        super().__init__(identity)
        self.model = model
        self.metadata_only = model.__struct_fields__ == ("metadata",)
        self._decode = msgspec.json.Decoder(model, dec_hook=load_custom).decode
        self._project = msgspec.json.Decoder(projection(model)).decode
        held = models_in(model)
        #: Whether every part of an object keeps notes, as a `kubernetes` model in it would not.
        self.tracked = all(issubclass(part, Model) for part in held)
        for part in held - {ObjectMeta}:  # owner references are whole, and read on a hot path
            for info in fields_of(part) if issubclass(part, Model) else ():
                bare = without_none(info.type)
                if not is_struct(bare) and any(map(is_struct, parts_of(bare))):
                    track_items(part, info.name)

    def decode(self, raw: bytes | msgspec.Raw) -> Resource:
        try:
            kept = self._project(raw)
        except msgspec.ValidationError:
            return load(_decode(raw), self.model)  # which says where the shape is wrong
        # Without the version, equal bytes mean that no declared field has changed.
        version = ""
        if kept.metadata is not None:
            version, kept.metadata.resource_version = kept.metadata.resource_version or "", None
        return self.unpack(_encode(kept), version)

    def unpack(self, data: bytes, resource_version: str) -> Resource:
        try:
            obj = self._decode(data)
        except msgspec.ValidationError:
            obj = load(_decode(data), self.model)
        force_setattr(obj.metadata, "resource_version", resource_version)
        set_read_from(obj, data)
        if self.ever_trimmed or type(data) is Trimmed:
            self.remember(obj, data)
        return obj

    def read(self, raw: bytes | msgspec.Raw) -> tuple[ObjectMeta, Resource]:
        obj = self.decode(raw)
        return obj.metadata, obj

    def pack(self, obj: Any, raw: bytes | msgspec.Raw) -> bytes:
        return self.read_from(obj) or bytes(raw)

    def read_from(self, obj: Resource) -> bytes | None:
        mark = getattr(obj.metadata, "__read_from__", None)
        return getattr(obj, "__read_from__", None) or mark or None

    def remember(self, obj: Resource, data: bytes | None) -> None:
        set_read_from(obj, data)
        # `msgspec.structs.replace` makes an object that remembers nothing, but has this metadata.
        # There, no bytes mean that it is whole, and None that nobody knows.
        set_read_from(obj.metadata, data if type(data) is Trimmed else b"")

    def overwrite(self, obj: Resource, source: Resource) -> None:
        for name, value in msgspec.structs.asdict(source).items():
            force_setattr(obj, name, value)
        set_notes(obj, notes_of(source))
        self.remember(obj, self.read_from(source))

    def status_of(self, obj: Any) -> Any:
        if "status" not in self.model.__struct_fields__:
            raise ConfigError(f"add a `status` field to the model {self.model.__name__}")
        if obj.status is None:
            hint = next(info.type for info in fields_of(self.model) if info.name == "status")
            obj.status = load({}, without_none(hint))
            if isinstance(obj.status, Model):
                start_notes(obj.status).implied = True
        return obj.status

    def meta(self, obj: Resource) -> ObjectMeta:
        return obj.metadata


class _TrimmedDict(dict[str, Any]):
    """A trimmed object or its metadata. Both are marked, since either may be copied alone."""

    read_from: bytes | None = None


@functools.cache
def _let_yaml_dump_trimmed_dicts() -> None:
    import yaml

    for dumper in yaml.representer.SafeRepresenter, yaml.SafeDumper, yaml.Dumper:
        dumper.add_representer(_TrimmedDict, yaml.representer.SafeRepresenter.represent_dict)


class _DictKind(Kind[Json]):
    def decode(self, raw: bytes | msgspec.Raw) -> Json:
        try:
            obj: Json = _decode(raw)
        except (msgspec.ValidationError, RecursionError):
            raise DecodeError("it is nested too deeply") from None
        # The items of a built-in kind's list come without these.
        obj.setdefault("apiVersion", self.api_version)
        obj.setdefault("kind", self.name)
        return obj

    def unpack(self, data: bytes, resource_version: str) -> Json:
        obj = self.decode(data)
        if type(data) is Trimmed:
            _let_yaml_dump_trimmed_dicts()
            obj = _TrimmedDict(obj)
            self.remember(obj, data)
        return obj

    def read(self, raw: bytes | msgspec.Raw) -> tuple[ObjectMeta, None]:
        if TOO_DEEP[0] in bytes(raw):
            self.decode(raw)
        return read_meta(raw), None

    def meta(self, obj: Json) -> ObjectMeta:
        try:
            return msgspec.convert(obj.get("metadata"), ObjectMeta)
        except msgspec.ValidationError:  # it is absent, or holds a null or a model
            return load(dump(obj.get("metadata")) or {}, ObjectMeta)

    def read_from(self, obj: Json) -> bytes | None:
        return getattr(obj, "read_from", None) or getattr(obj.get("metadata"), "read_from", None)

    def remember(self, obj: Json, data: bytes | None) -> None:
        if data:
            obj["metadata"] = _TrimmedDict(obj.get("metadata") or {})
        for holder in obj, obj.get("metadata"):
            if isinstance(holder, _TrimmedDict):
                holder.read_from = data

    def overwrite(self, obj: Json, source: Json) -> None:
        obj.clear()
        obj.update(source)
        self.remember(obj, self.read_from(source))

    def status_of(self, obj: Json) -> Any:
        if not isinstance(obj.get("status"), dict):
            obj["status"] = {}
        return obj["status"]


class _PackageKind(Kind[Any]):
    """The kind of one of the `kubernetes` package's pydantic models."""

    def __init__(self, model: Any, identity: Identity) -> None:
        super().__init__(identity)
        self._model = model
        self._binary = any(f.binary for held in models_in(model) for f in package_fields(held))

    @functools.cached_property
    def _check(self) -> "msgspec.json.Decoder[Any]":
        return msgspec.json.Decoder(checker(self._model))

    def decode(self, raw: bytes | msgspec.Raw) -> Any:
        try:
            if self._binary:  # from JSON, pydantic would give the base64 text as bytes
                obj = self._model.model_validate(_decode(raw), extra="ignore")
            else:
                obj = self._model.model_validate_json(
                    bytes(raw), extra="ignore", by_name=False, by_alias=True
                )
        except ValueError:
            obj = load(
                _DICTS.decode(raw) | {"apiVersion": self.api_version, "kind": self.name},
                self._model,
            )
        if obj.kind is None:  # as in the items of a list
            vars(obj).update(api_version=self.api_version, kind=self.name)
        return obj

    def read(self, raw: bytes | msgspec.Raw) -> tuple[ObjectMeta, Any]:
        try:
            return self._check.decode(raw).metadata or ObjectMeta(), None
        except msgspec.ValidationError:
            return read_meta(raw), self.decode(raw)

    def meta(self, obj: Any) -> ObjectMeta:
        # The fields have the same names in both, and their values were checked when assigned.
        found = vars(obj.metadata) if obj.metadata is not None else {}
        values = {k: v for k in ObjectMeta.__struct_fields__ if (v := found.get(k)) is not None}
        for name in values.keys() & {"labels", "annotations", "finalizers"}:
            values[name] = values[name].copy()
        if references := values.get("owner_references"):
            values["owner_references"] = load(dump(references), list[OwnerReference])
        return cast(ObjectMeta, as_if_decoded(ObjectMeta, values))

    def read_from(self, obj: Any) -> bytes | None:
        private = obj.__pydantic_private__ or getattr(obj.metadata, "__pydantic_private__", None)
        return private.get("read_from") if private else None

    def remember(self, obj: Any, data: bytes | None) -> None:
        # pydantic's copies keep this slot. Both are marked, since either may be copied alone.
        for holder in filter(None, (obj, obj.metadata)):
            object.__setattr__(holder, "__pydantic_private__", data and {"read_from": data})

    def overwrite(self, obj: Any, source: Any) -> None:
        vars(obj).update(vars(source))
        obj.model_fields_set.clear()
        obj.model_fields_set.update(source.model_fields_set)
        self.remember(obj, self.read_from(source))

    def status_of(self, obj: Any) -> Any:
        hint = next((f.type for f in package_fields(self._model) if f.name == "status"), None)
        if hint is None:
            raise ConfigError(f"a {self.name} has no status")
        if obj.status is None:
            obj.status = load({}, without_none(hint))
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
    try:
        return _decode_resource(raw).metadata
    except msgspec.ValidationError:
        return load(_decode(raw), Resource).metadata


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


_DICTS = _DictKind(Identity("", "", None, None))

"""The bases of typed models. A model declares the fields its author reads, and no others."""

import copy
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, dataclass_transform

import msgspec
from msgspec import field
from msgspec.structs import force_setattr

from netctl.api.crd import Crd
from netctl.api.tracking import GIVEN, Tracked, set_notes, set_read_from, start_notes, tick


class Identity(NamedTuple):
    """What a `Resource` class was declared with."""

    api_version: str
    kind: str
    plural: str | None
    crd: Crd | None
    namespaced: bool | None = None


class _ModelType(msgspec.StructMeta):
    def __new__(
        cls,
        name: str,
        bases: tuple[type, ...],
        namespace: dict[str, Any],
        /,
        *,
        api_version: str | None = None,
        kind: str | None = None,
        plural: str | None = None,
        crd: Crd | bool = False,
        namespaced: bool | None = None,
        **options: Any,
    ) -> "_ModelType":
        if api_version:
            definition = Crd() if crd is True else crd or None
            namespace["__identity__"] = Identity(
                api_version, kind or name, plural, definition, namespaced
            )
        elif kind or plural or crd:
            raise TypeError(f'{name} also needs an api_version, such as "example.com/v1"')
        # msgspec does not pass kw_only on to subclasses.
        return super().__new__(cls, name, bases, namespace, **{"kw_only": True, **options})

    if not TYPE_CHECKING:  # type checkers must go on seeing each model's own signature

        def __call__(cls, *args, **given):
            part = super().__call__(*args, **given)
            notes = start_notes(part)
            notes.built = True
            notes.assigned.update(dict.fromkeys(given, GIVEN))
            return part


def as_if_decoded(model: type[msgspec.Struct], values: dict[str, Any]) -> Any:
    """Make a model as a decoder would, with none of its fields counted as assigned."""
    return msgspec.StructMeta.__call__(model, **values)


def _unpickle(model: type[msgspec.Struct], values: dict[str, Any], mark: bytes | None) -> Any:
    part = as_if_decoded(model, values)
    set_read_from(part, mark)
    return part


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
class Model(msgspec.Struct, Tracked, metaclass=_ModelType, rename="camel", omit_defaults=True):
    """A part of an object, such as its spec. `snake_case` fields are `camelCase` on the wire."""

    if not TYPE_CHECKING:  # with this in sight, they would allow any name to be assigned

        def __setattr__(self, name, value):
            if name in self.__struct_fields__:
                old, notes = getattr(self, name), start_notes(self)
                notes.as_read.setdefault(name, old)
                notes.assigned[name] = tick()
            force_setattr(self, name, value)

    def __copy__(self) -> Self:
        return self.__copy_with(lambda value: value)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy_with(lambda value: copy.deepcopy(value, memo))

    def __reduce__(self) -> tuple[Any, ...]:
        # The metadata says whether its object was trimmed, which a copy must not forget.
        mark = getattr(self, "__read_from__", None) if isinstance(self, ObjectMeta) else None
        return _unpickle, (type(self), msgspec.structs.asdict(self), mark)

    def __copy_with(self, copy_value: Callable[[Any], Any]) -> Self:
        """Make a copy that still counts as the same stored part."""
        other: Self = super().__copy__()  # type: ignore[misc]
        for name in self.__struct_fields__:
            force_setattr(other, name, copy_value(getattr(self, name)))
        set_notes(other, start_notes(self).copy(copy_value))
        set_read_from(other, getattr(self, "__read_from__", None))
        return other


class Key(NamedTuple):
    """Names one object of a known kind. The namespace is empty for cluster-scoped kinds."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class OwnerReference(Model):
    """Points at an object whose deletion takes this one with it."""

    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool | None = None
    block_owner_deletion: bool | None = None


class ObjectMeta(Model):
    """An object's metadata, less `managedFields`, which is large and rarely read."""

    name: str = ""
    namespace: str = ""
    generate_name: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: list[str] = []
    owner_references: list[OwnerReference] = []

    @property
    def key(self) -> Key:
        """The namespace and name."""
        return Key(self.namespace, self.name)


class Resource(Model):
    """A whole object: `class Site(Resource, api_version="example.com/v1")`.

    `kind=` defaults to the class's name. `plural=` is needed only for generated manifests, and
    only if it is irregular; `namespaced=True` lets them narrow someone else's custom kind to the
    watched namespaces. `crd=True` or `crd=Crd(...)` marks the kind as yours. The version `*`, as
    in `"example.com/*"`, means whichever the server prefers. A model with no field but `metadata`
    is fetched and watched as metadata only.
    """

    __identity__: ClassVar[Identity | None] = None

    metadata: ObjectMeta = field(default_factory=ObjectMeta)

    @property
    def name(self) -> str:
        """Short for `metadata.name`."""
        return self.metadata.name

    @property
    def namespace(self) -> str:
        """Short for `metadata.namespace`."""
        return self.metadata.namespace

    @property
    def key(self) -> Key:
        """Short for `metadata.key`."""
        return self.metadata.key

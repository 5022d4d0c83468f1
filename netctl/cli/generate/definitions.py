"""What the generator needs to know of a kind, and how it is read from CRDs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from netctl import ConfigError, Model, field, quoted
from netctl.api.validation.schema import closest
from netctl.base.text import printable
from netctl.documents import Document, read_documents


class Schema(Model):
    """The parts of an OpenAPI schema that decide a Python type."""

    type: str = ""
    format: str = ""
    pattern: str = ""
    description: str = ""
    default: Any = None
    nullable: bool = False
    enum: list[Any] | None = None
    required: list[str] | None = None
    properties: "dict[str, Schema] | None" = None
    items: "Schema | None" = None
    additional_properties: "Schema | bool | None" = None
    all_of: "list[Schema] | None" = None
    ref: str = field(default="", name="$ref")
    int_or_string: bool = field(default=False, name="x-kubernetes-int-or-string")
    embedded: bool = field(default=False, name="x-kubernetes-embedded-resource")
    keeps_unknown: bool = field(default=False, name="x-kubernetes-preserve-unknown-fields")


class Definition(NamedTuple):
    """One version of a kind."""

    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool
    schema: Schema
    #: The schemas that `$ref`s lead to, by name. Only built-in kinds have any.
    components: Mapping[str, Schema] = {}


class Names(NamedTuple):
    """What a user may call a kind."""

    group: str
    kind: str
    plural: str
    others: Sequence[str]


class _CrdNames(Model):
    kind: str
    plural: str
    singular: str = ""
    short_names: list[str] | None = None


class _Validation(Model):
    root: Schema = field(name="openAPIV3Schema")


class _Version(Model):
    name: str
    schema: _Validation
    served: bool = True
    storage: bool = False


class _CrdSpec(Model):
    group: str
    scope: str
    names: _CrdNames
    versions: list[_Version]


class _Crd(Model):
    spec: _CrdSpec


def from_files(paths: list[str], wanted: list[str], version: str | None) -> list[Definition]:
    """Read the kinds that are `wanted`, or all, from the CRDs among the files."""
    documents, faults = read_documents(paths)
    if faults:
        raise ConfigError(str(faults[0]))
    specs: dict[Names, _CrdSpec] = {}
    for document in documents:
        if document.obj["kind"] == "CustomResourceDefinition":
            spec = _read_crd(document)
            others = (spec.names.singular, *(spec.names.short_names or ()))
            names = Names(spec.group, spec.names.kind, spec.names.plural, others)
            if specs.setdefault(names, spec) != spec:
                place = f"{document.file}:{document.line_of()}"
                raise ConfigError(f"{place}: a second, different CRD of {quoted(names.kind)}")
    if not specs:
        raise ConfigError(f"no CustomResourceDefinition in {', '.join(paths)}")
    chosen = dict.fromkeys(choose(word, specs, "the files") for word in wanted) or specs
    return [_definition(specs[names], version) for names in chosen]


def choose(word: str, kinds: Iterable[Names], where: str) -> Names:
    """Find the kind that a word such as `Pod`, `deploy` or `clusters.cluster.x-k8s.io` names."""
    name, dot, group = word.lower().partition(".")
    kinds = [names for names in kinds if not dot or names.group == group]
    found = [n for n in kinds if name and name in (n.kind.lower(), n.plural, *n.others)]
    found = [names for names in found if not names.group] or found  # the core group, as in kubectl
    if len(found) > 1:
        choices = ", ".join(printable(f"{names.plural}.{names.group}") for names in found)
        raise ConfigError(f"{quoted(word)} names several kinds; use one of {choices}")
    if not found:
        close = closest(name, (names.kind for names in kinds))
        guess = f"; did you mean {quoted(close)}?" if close else ""
        raise ConfigError(f"no kind {quoted(word)} in {where}{guess}")
    return found[0]


def _read_crd(document: Document) -> _CrdSpec:
    place = f"{document.file}:{document.line_of()}"
    if document.obj["apiVersion"] != "apiextensions.k8s.io/v1":
        raise ConfigError(f"{place}: only CRDs of apiextensions.k8s.io/v1 can be read")
    try:
        return msgspec.convert(document.obj, _Crd).spec
    except msgspec.ValidationError as error:
        raise ConfigError(f"{place}: not a valid CRD: {printable(str(error))}") from None


def _definition(spec: _CrdSpec, version: str | None) -> Definition:
    served = [found for found in spec.versions if found.served]
    if version:
        fitting = [found for found in spec.versions if found.name == version]
    else:
        fitting = [found for found in served if found.storage] or served[-1:]
    if not fitting:
        names = printable(", ".join(found.name for found in spec.versions)) or "none"
        lack = f"no version {quoted(version)}" if version else "no served version"
        raise ConfigError(f"{quoted(spec.names.kind)} has {lack}; --version may be: {names}")
    chosen, names_of, namespaced = fitting[0], spec.names, spec.scope == "Namespaced"
    return Definition(
        spec.group, chosen.name, names_of.kind, names_of.plural, namespaced, chosen.schema.root
    )

"""From schemas to the source of a module of models."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import msgspec

import netctl
from netctl import ConfigError, quoted
from netctl.api.validation.schema import closest
from netctl.cli.generate import source
from netctl.cli.generate.definitions import Definition, Schema

#: The fields to keep below some place, by wire name. None keeps all.
Selection: TypeAlias = "dict[str, Selection] | None"

_IMPORTS = {"datetime": "datetime", "Any": "typing", "Literal": "typing"}
# A field with one of these names would hide the type from the annotations after it.
_TYPE_NAMES = ("netctl", "datetime", "bool", "bytes", "dict", "float", "int", "list", "str")
_SCALARS = {"string": "str", "integer": "int", "number": "int | float", "boolean": "bool"}
_FORMATS = {"date-time": "datetime", "byte": "bytes", "int-or-string": "int | str"}
_KNOWN_REFS = {"Quantity": "netctl.Quantity", "ObjectMeta": "netctl.ObjectMeta"}
_HEADER = ("apiVersion", "kind", "metadata")
_CONDITION = {info.encode_name for info in msgspec.structs.fields(netctl.Condition)}
# msgspec allows these in no field's wire name.
_UNDECLARABLE = re.compile(r'["\\\x00-\x1f]|\A\Z')
_MAX_DEFAULT = 80


class _Place(NamedTuple):
    """Where in a kind's schema the walk is."""

    #: For errors: `Cluster.spec.topology`.
    path: str
    class_name: str
    keep: Selection
    components: Mapping[str, Schema]
    #: The references that were followed to get here.
    followed: tuple[str, ...] = ()


def module_for(definitions: Sequence[Definition], fields: Sequence[str] | None = None) -> str:
    """Return the source of the models of these kinds, with all their fields or only `fields`."""
    module = _Module()
    uses = Counter(definition.kind for definition in definitions)
    # The kinds get their names first, so that no nested class can take one.
    names = [module.name_kind(d, with_group=uses[d.kind] > 1) for d in definitions]
    for definition, name in zip(definitions, names, strict=True):
        module.add_kind(definition, name, None if fields is None else _selection(fields))
    return module.text()


class _Module:
    """Collects classes, each after those that it uses."""

    def __init__(self) -> None:
        self._names = source.Namespace(_IMPORTS)
        self._classes: list[str] = []
        self._imported: set[str] = set()

    def text(self) -> str:
        lines = ['"""Models made by `netctl generate`."""', ""]
        for package in sorted({_IMPORTS[name] for name in self._imported}):
            names = sorted(name for name in self._imported if _IMPORTS[name] == package)
            lines.append(f"from {package} import {', '.join(names)}")
        lines += ["", "import netctl"] if self._imported else ["import netctl"]
        return "\n\n\n".join(["\n".join(lines), *self._classes]) + "\n"

    def name_kind(self, definition: Definition, *, with_group: bool) -> str:
        name = source.pascal_case(f"{definition.group if with_group else ''} {definition.kind}")
        return self._names.take(name if name[:1].isalpha() else f"Kind{name}")

    def add_kind(self, definition: Definition, name: str, keep: Selection) -> None:
        schema = definition.schema
        fields = {k: v for k, v in (schema.properties or {}).items() if k not in _HEADER}
        if schema.keeps_unknown:
            # With no field at all, it would be a model of the metadata alone.
            fields = {"spec": Schema(), "status": Schema()} | fields
        if keep is not None:
            keep = {key: below for key, below in keep.items() if key not in _HEADER}
        options: dict[str, str | bool] = {
            "api_version": f"{definition.group}/{definition.version}".removeprefix("/"),
            "kind": definition.kind,
            "plural": definition.plural,
            "namespaced": definition.namespaced,
        }
        if name == definition.kind:
            del options["kind"]
        bases = ["netctl.Resource", *(f"{k}={source.literal(v)}" for k, v in options.items())]
        # A new object has no status, even if its schema requires one.
        required = [key for key in schema.required or () if key != "status"]
        schema = msgspec.structs.replace(schema, properties=fields, required=required)
        place = _Place(name, name, keep, definition.components)
        self._add_class(name, bases, netctl.Resource, schema, place)

    def _add_class(
        self, name: str, bases: list[str], base: type, schema: Schema, place: _Place
    ) -> None:
        head = f"class {name}({', '.join(bases)}):"
        if len(head) > source.WIDTH:
            head = "\n".join([f"class {name}(", *(f"    {part}," for part in bases), "):"])
        parts = [source.docstring(schema.description), *self._fields(base, schema, place)]
        body = "\n\n".join("\n".join(lines) for lines in parts if lines)
        self._classes.append(f"{head}\n{body or '    pass'}")

    def _fields(self, base: type, schema: Schema, place: _Place) -> Iterator[list[str]]:
        fields, required = schema.properties or {}, set(schema.required or ())
        _check_selection(place, fields)
        names = source.Namespace([*_TYPE_NAMES, "self", "mro", *dir(base)])
        for key, field in fields.items():
            # Named before it may be left out, so that `--fields` changes no name.
            name = names.take(source.snake_case(key), "_")
            inherited = base is netctl.Status and key == "conditions"
            if (
                inherited
                or _UNDECLARABLE.search(key)
                or not (place.keep is None or key in place.keep)
            ):
                continue
            below = place._replace(
                path=f"{place.path}.{key[:100]}",
                class_name=place.class_name + source.pascal_case(key),
                keep=place.keep and place.keep[key],
            )
            # Go writes a time that was never set as null, required or not.
            nullable = field.nullable or _reference(field).endswith("Time")
            optional = key not in required or nullable or bool(field.default)
            hint = self._type(field, below)
            yield [*_declaration(name, key, hint, optional=optional), *_field_doc(field)]

    def _type(self, schema: Schema, place: _Place) -> str:
        if reference := _reference(schema):
            package, _, short = reference.rpartition(".")
            if package.startswith("io.k8s.apimachinery.") and short in _KNOWN_REFS:
                return _KNOWN_REFS[short]
            if reference in place.followed or reference not in place.components:
                return self._use("Any")
            inside = place._replace(followed=(*place.followed, reference))
            return self._type(place.components[reference], inside)
        if schema.type == "array":
            return f"list[{self._element(schema.items or Schema(), place)}]"
        if schema.properties:
            return self._model(schema, place)
        if isinstance(schema.additional_properties, Schema):
            return f"dict[str, {self._element(schema.additional_properties, place)}]"
        _check_selection(place, {})
        return self._scalar(schema)

    def _element(self, schema: Schema, place: _Place) -> str:
        hint = self._type(schema, place)
        return f"{hint} | None" if schema.nullable and hint != "Any" else hint

    def _model(self, schema: Schema, place: _Place) -> str:
        name, fields = self._names.take(place.class_name), schema.properties or {}
        if schema.embedded:  # it has these three whether or not its schema lists them
            text = Schema(type="string")
            header = {"apiVersion": text, "kind": text, "metadata": Schema(type="object")}
            schema = msgspec.structs.replace(schema, properties=header | fields | header)
        wanted = place.keep is None or "conditions" in place.keep
        base = netctl.Status if wanted and _has_conditions(fields, place) else netctl.Model
        self._add_class(name, [f"netctl.{base.__name__}"], base, schema, place)
        return name

    def _scalar(self, schema: Schema) -> str:
        choices = [choice for choice in schema.enum or () if choice is not None]
        if (
            choices
            and all(type(choice) in (str, int) for choice in choices)
            and schema.type != "number"
        ):
            spelt = dict.fromkeys(map(source.literal, choices))
            return f"{self._use('Literal')}[{', '.join(spelt)}]"
        if schema.int_or_string:
            return "netctl.Quantity" if "[KMGTPE]i" in schema.pattern else "int | str"
        if schema.type == "object":
            return "netctl.Json"
        hint = _FORMATS.get(schema.format) if schema.type in ("string", "") else None
        return self._use(hint or _SCALARS.get(schema.type, "Any"))

    def _use(self, hint: str) -> str:
        self._imported |= {hint} & _IMPORTS.keys()
        return hint


def _declaration(name: str, key: str, hint: str, *, optional: bool) -> list[str]:
    start = f"    {name}: {hint}" + (" | None" if optional and hint != "Any" else "")
    first, *others = name.split("_")
    if key == first + "".join(word.title() for word in others) and not name.endswith("_"):
        return [start + (" = None" if optional else "")]
    arguments = ("default=None, " if optional else "") + f"name={source.literal(key)}"
    line = f"{start} = netctl.field({arguments})"
    if len(line) <= source.WIDTH:
        return [line]
    return [f"{start} = netctl.field(", f"        {arguments}", "    )"]


def _field_doc(field: Schema) -> list[str]:
    text = field.description.strip()
    default = json.dumps(field.default, ensure_ascii=False) if field.default else ""
    if 0 < len(default) <= _MAX_DEFAULT:
        text += f"\n\nThe server's default is {default}."
    return source.docstring(text)


def _reference(schema: Schema) -> str:
    """Name the component that a schema stands for. `allOf` wraps one that has a description."""
    return (schema.all_of[0] if schema.all_of else schema).ref.rpartition("/")[2]


def _has_conditions(fields: Mapping[str, Schema], place: _Place) -> bool:
    """Say whether there is a list of standard conditions, which `netctl.Status` can set."""
    if not (item := fields.get("conditions", Schema()).items):
        return False
    return (place.components.get(_reference(item), item).properties or {}).keys() == _CONDITION


def _selection(paths: Sequence[str]) -> Selection:
    """Turn paths into a tree. A list's items are reached with or without `[]` or `[*]`."""
    below: dict[str, list[str]] = {}
    for path in paths:
        key, _, rest = re.sub(r"\[\*?\]", "", path).strip(" .").partition(".")
        below.setdefault(key, []).append(rest)
    return {key: None if "" in rests else _selection(rests) for key, rests in below.items()}


def _check_selection(place: _Place, fields: Mapping[str, Schema]) -> None:
    for key in place.keep or ():
        if key not in fields:
            close = closest(key, fields)
            guess = f"; did you mean {quoted(close)}?" if close else ""
            raise ConfigError(f"--fields: {quoted(place.path)} has no field {quoted(key)}{guess}")

"""Checks a manager's conversion functions on generated objects. It needs no cluster."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import hypothesis
import msgspec
from hypothesis import strategies as st

from netctl.admission.conversion.bounds import identity, in_bounds, out_of_bounds
from netctl.admission.conversion.leftovers import differing_paths
from netctl.admission.conversion.partial import completed
from netctl.admission.conversion.steps import Step, body_of, dump_body
from netctl.admission.conversion.versions import VersionedKind
from netctl.admission.webhooks import Webhooks
from netctl.api.codec import DecodeError, Json
from netctl.base.errors import ConfigError
from netctl.runtime.manager import Manager

_METADATA = {"name": "generated", "namespace": "default"}
_BY_FORMAT = {
    "date-time": ["2026-01-31T12:00:00Z", "1999-12-31T23:59:59Z"],
    "date": ["2026-01-31"],
    "byte": ["", "AP8="],
    "duration": ["0s", "90s", "1h30m"],
    "uuid": ["123e4567-e89b-12d3-a456-426614174000"],
}
_QUANTITIES = ["0", "1", "250m", "512Mi", "1536Mi", "10Gi", "5G"]
_INT_LIMIT = 2**31 - 1
_MOST_ITEMS = 3


def check_round_trips(
    manager: Manager,
    *,
    lossy: Iterable[str] = (),
    where: Callable[[Any], bool] | None = None,
    examples: int = 100,
) -> None:
    """Convert generated objects of each version there and back, and fail on the simplest fault.

    A function must not raise, and its result must keep to its model's bounds. The stored version
    must hold all that another does, but for the paths in `lossy`, such as `spec.oldFlag`. Objects
    fit the schema but for its CEL rules: `where` takes one as a model, and says whether to use it.
    """
    servers = [server for server in manager.program.servers if isinstance(server, Webhooks)]
    kinds = [kind for server in servers for kind in server.registration("default").versioned]
    if not kinds:
        raise ConfigError(f"{manager.name} converts nothing: declare it with webhooks.convert")
    allowed = tuple(lossy)
    for kind in kinds:
        versions = kind.crd({})["spec"]["versions"]
        schemas = {entry["name"]: entry["schema"]["openAPIV3Schema"] for entry in versions}
        for version in kind.versions.values():
            steps = version.to_stored, version.from_stored
            for there, back in (steps, steps[::-1]):
                trip = _Trip(kind, there, back, schemas[there.target.version], allowed)
                trip.try_objects(schemas[there.source.version], where, examples)


class _Trip(msgspec.Struct):
    kind: VersionedKind
    there: Step
    back: Step
    target_schema: Json
    lossy: tuple[str, ...]

    def try_objects(self, schema: Json, where: Callable[[Any], bool] | None, count: int) -> None:
        @hypothesis.settings(
            max_examples=count,
            derandomize=True,
            database=None,
            deadline=None,
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        )
        @hypothesis.given(_values(schema | {"properties": body_of(schema["properties"])}))
        def round_trip(body: Json) -> None:
            try:
                obj = self.there.read(completed(body, schema, 0), _METADATA)
            except DecodeError:
                hypothesis.reject()
            hypothesis.assume(where is None or where(obj))
            self._check(dump_body(obj))

        round_trip()

    def _check(self, body: Json) -> None:
        source, target = self.there.source, self.there.target
        title = f"{source.name} {source.version} to {target.version}"
        converted = self.there(body, _METADATA)
        if faults := list(out_of_bounds(converted, self.target_schema)):
            raise AssertionError(f"{title}: the result is invalid at {', '.join(faults)}")
        if target is self.kind.stored:
            changed = differing_paths(body, self.back(converted, _METADATA))
            if lost := [path for path in changed if not self._is_lossy(path)]:
                raise AssertionError(
                    f"{title} and back changes {', '.join(lost)}: "
                    "carry that over in both functions, or name it in lossy=[...]"
                )
        obj = {"apiVersion": source.api_version, "kind": source.name, "metadata": _METADATA} | body
        returned = self.kind.convert(self.kind.convert(obj, target.api_version), source.api_version)
        if lost := list(differing_paths(body, dump_body(self.there.read(returned, _METADATA)))):
            raise AssertionError(f"{title} and back changes {', '.join(lost)}")

    def _is_lossy(self, path: str) -> bool:
        plain = re.sub(r"\[\d+\]", "", path)
        return any(f"{plain}.".startswith(f"{allowed}.") for allowed in self.lossy)


def _values(schema: Json) -> st.SearchStrategy[Any]:
    """Generate the JSON values that a structural schema admits."""
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if schema.get("x-kubernetes-int-or-string"):
        fitting = [text for text in _QUANTITIES if re.search(schema.get("pattern", ""), text)]
        return _integers(schema) | (st.sampled_from(fitting) if fitting else _strings(schema))
    match schema.get("type"):
        case "object" if "properties" in schema:
            parts = {key: _values(part) for key, part in schema["properties"].items()}
            required = {key: parts.pop(key) for key in schema.get("required", ()) if key in parts}
            return st.fixed_dictionaries(required, optional=parts)
        case "object":
            items = _values(schema.get("additionalProperties", {}))
            return st.dictionaries(
                st.text("abc", min_size=1), items, **_sizes(schema, "Properties")
            )
        case "array":
            atomic = schema.get("x-kubernetes-list-type", "atomic") == "atomic"
            unique_by = None if atomic else lambda item: identity(item, schema)
            return st.lists(
                _values(schema["items"]), unique_by=unique_by, **_sizes(schema, "Items")
            )
        case "string":
            return _strings(schema)
        case "integer":
            return _integers(schema)
        case "number":
            numbers = st.floats(schema.get("minimum", -1e9), schema.get("maximum", 1e9))
            return numbers.filter(lambda number: in_bounds(number, schema))
    return st.booleans()


def _sizes(schema: Json, what: str) -> dict[str, Any]:
    least = schema.get(f"min{what}", 0)
    most = least + _MOST_ITEMS
    return {"min_size": least, "max_size": min(most, schema.get(f"max{what}", most))}


def _integers(schema: Json) -> st.SearchStrategy[int]:
    numbers = st.integers(schema.get("minimum", -_INT_LIMIT), schema.get("maximum", _INT_LIMIT))
    return numbers.filter(lambda number: in_bounds(number, schema))


def _strings(schema: Json) -> st.SearchStrategy[str]:
    if schema.get("format") in _BY_FORMAT:
        return st.sampled_from(_BY_FORMAT[schema["format"]])
    # Within ASCII, and with no line break, Python's patterns mean what Go's do.
    alphabet = st.characters(min_codepoint=0x20, max_codepoint=0x7E)
    if "pattern" in schema:
        texts = st.from_regex(schema["pattern"], fullmatch=True, alphabet=alphabet)
        return texts.filter(lambda text: in_bounds(text, schema))
    return st.text(alphabet, min_size=schema.get("minLength", 0), max_size=schema.get("maxLength"))

"""Checks requests and replies against the discovery documents that Google's client ships."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from netctl.cloud.gce.documents import read_document
from netctl.testing.gce.protocol import Exchange, Json

_TYPES: dict[str, Any] = {
    "object": dict,
    "array": list,
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "any": object,
}


def request_faults(call: Exchange) -> Iterator[str]:
    """Yield each way in which a request's method, parameters or body break the document."""
    described, method = document(call.api), _method_of(call)
    if method is None:
        yield f"{call}: no such method"
        return
    for name in call.query.keys() - method["parameters"].keys() - described["parameters"].keys():
        yield f"{call}: no such parameter {name}"
    if "request" in method:
        yield from _faults(call.body, method["request"], described["schemas"], f"{call}: request")
    elif call.body:
        yield f"{call}: takes no body"


def reply_faults(call: Exchange) -> Iterator[str]:
    """Yield each way in which a successful reply breaks the document."""
    if call.status == 200 and (method := _method_of(call)):
        schemas = document(call.api)["schemas"]
        yield from _faults(call.reply, method["response"], schemas, f"{call}: reply")


@cache
def document(api: str) -> Any:
    """Return the whole document of `compute` or `container`."""
    return json.loads(read_document(api))


def _method_of(call: Exchange) -> Json | None:
    path = call.path if call.api == "compute" else f"v1/{call.path}"
    routes = _routes(call.api, call.method)
    return next((method for pattern, method in routes if pattern.fullmatch(path)), None)


def _methods(node: Json) -> Iterator[Json]:
    yield from node.get("methods", {}).values()
    for child in node.get("resources", {}).values():
        yield from _methods(child)


@cache
def _routes(api: str, verb: str) -> list[tuple[re.Pattern[str], Json]]:
    found = (m for m in _methods(document(api)) if m["httpMethod"] == verb)
    return [(re.compile(re.sub(r"{[^}]+}", "[^/]+", m["flatPath"])), m) for m in found]


def _faults(value: Any, schema: Json, schemas: Json, where: str) -> Iterator[str]:
    schema = schemas[schema["$ref"]] if "$ref" in schema else schema
    kind = schema["type"]
    if not isinstance(value, _TYPES[kind]):
        yield f"{where} is not of type {kind}"
    elif kind == "array":
        for item in value:
            yield from _faults(item, schema["items"], schemas, f"{where}[]")
    elif kind == "object":
        for name, item in value.items():
            below = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
            if below is None:
                yield f"{where} has no field {name}"
            else:
                yield from _faults(item, below, schemas, f"{where}.{name}")
    elif value not in schema.get("enum", [value]):
        yield f"{where} may not be {value}"

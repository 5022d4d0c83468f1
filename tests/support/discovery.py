"""Checks the emulator's traffic against the discovery documents that Google's client ships."""

import json
import re
from contextlib import contextmanager
from functools import cache

from netctl.cloud.gce.documents import read_document
from netctl.testing.gce import GceEmulator

TYPES = {"string": str, "boolean": bool, "integer": int, "number": (int, float), "any": object}


@contextmanager
def checked_emulator(**options):
    """Run an emulator, and fail at the end if any request or reply broke the documents."""
    exchanges = []
    with GceEmulator(**options) as gce:
        gce.after_call = exchanges.append
        yield gce
    assert [fault for call in exchanges for fault in faults_in(call)] == []


def faults_in(call):
    if call.api == "metadata":
        return
    document, method = _document(call.api), method_of(call)
    if method is None:
        yield f"{call}: no such method"
        return
    for name in call.query.keys() - method["parameters"].keys() - document["parameters"].keys():
        yield f"{call}: no such parameter {name}"
    if call.body or "request" in method:
        yield from _faults(call.body, method["request"], document["schemas"], f"{call}: request")
    if call.status == 200:
        yield from _faults(call.reply, method["response"], document["schemas"], f"{call}: reply")


def method_of(call):
    path = call.path if call.api == "compute" else f"v1/{call.path}"
    routes = _routes(call.api, call.method)
    return next((method for pattern, method in routes if re.fullmatch(pattern, path)), None)


def methods(node):
    yield from node.get("methods", {}).values()
    for child in node.get("resources", {}).values():
        yield from methods(child)


@cache
def _document(api):
    return json.loads(read_document(api))


@cache
def _routes(api, verb):
    found = (m for m in methods(_document(api)) if m["httpMethod"] == verb)
    return [(re.compile(re.sub(r"{[^}]+}", "[^/]+", m["flatPath"])), m) for m in found]


def _faults(value, schema, schemas, where):
    schema = schemas[schema["$ref"]] if "$ref" in schema else schema
    kind = schema["type"]
    if not isinstance(value, {"object": dict, "array": list, **TYPES}[kind]):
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

"""Reads the objects in YAML and JSON files, folders and standard input, as kubectl reads them."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from netctl.api.codec import Json
from netctl.base.errors import ConfigError
from netctl.documents.parsing import Node, Unreadable, parse

MAX_BYTES = 64 << 20
STDIN = "<stdin>"

_SUFFIXES = (".yaml", ".yml", ".json")
_IDENTITY = ("apiVersion", "kind")
_STEP = re.compile(r'\[(\d+)\]|\["([^"]*)"\]|\.?([^.[]+)')

# How a message shows a key's unprintable characters.
_SPELT_OUT = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|[nrt])")


@dataclass(frozen=True, eq=False)
class Document:
    """One object, with text for its `apiVersion` and `kind`. Aliases share parts: do not edit."""

    file: str
    node: Node

    @property
    def obj(self) -> Json:
        """The object."""
        obj: Json = self.node.value
        return obj

    def line_of(self, path: str = "") -> int:
        """Find a field such as `spec.routes[0].to` or, if it is absent, the nearest above it."""
        node, key = self.node, ""
        path = _SPELT_OUT.sub(lambda match: match[0].encode().decode("unicode_escape"), path)
        for step in _STEP.finditer(path):
            index, bracketed, name = step.groups("")
            rest = key + path[step.start() :].removeprefix(".")
            if isinstance(node.parts, dict) and rest in node.parts:
                return int(node.parts[rest].line)
            if isinstance(node.parts, dict) and not index:
                key += bracketed or name
                # A key may itself hold dots, as those of labels do.
                node, key = (node.parts[key], "") if key in node.parts else (node, f"{key}.")
            elif isinstance(node.parts, list) and index and int(index) < len(node.parts):
                node = node.parts[int(index)]
            else:
                break
        return node.line

    def repeated_keys(self) -> Iterator[tuple[str, int]]:
        """Yield each field that is given more than once, and the line of the value that lost."""
        pending = [("", self.node)]
        while pending:
            path, node = pending.pop()
            if node.replaces > 0:
                yield path.removeprefix("."), node.replaces
            if isinstance(node.parts, dict):
                pending += ((f"{path}.{key[:256]}", part) for key, part in node.parts.items())
            elif node.parts:
                pending += ((f"{path}[{i}]", part) for i, part in enumerate(node.parts))


class Fault(NamedTuple):
    """A file, or a document in one, that cannot be read. `cause` never quotes the contents."""

    file: str
    line: int
    cause: str


def read_objects(paths: Iterable[str]) -> list[Json]:
    """Return every object at these paths, or raise a `ConfigError` for the first fault."""
    documents, faults = read_documents(paths)
    for fault in faults:
        raise ConfigError(f"{fault.file}:{fault.line}: {fault.cause}")
    return [document.obj for document in documents]


def read_documents(paths: Iterable[str]) -> tuple[list[Document], list[Fault]]:
    """Read all that can be read, each file once. Lists are replaced by their items.

    Raises `ConfigError` if a path cannot be opened, or if there is nothing at all to read.
    """
    paths, documents, faults = list(paths), list[Document](), list[Fault]()
    try:
        for path, named in _files(paths):
            for found in _read(path, named):
                if isinstance(found, Fault):
                    faults.append(found)
                else:
                    documents.append(found)
    except OSError as error:
        raise ConfigError(f"cannot read {error.filename or STDIN}: {error.strerror}") from None
    if not documents and not faults:
        raise ConfigError(f"no objects in {', '.join(STDIN if p == '-' else p for p in paths)}")
    return documents, faults


def _files(paths: list[str]) -> Iterator[tuple[str, bool]]:
    """Yield each file, and whether the user named it rather than its folder."""
    seen: set[object] = set()
    for path in paths:
        folder = path != "-" and os.path.isdir(path)
        for file in _walk(path) if folder else [path]:
            identity = file if file == "-" else os.path.realpath(file)
            if identity not in seen:
                seen.add(identity)
                yield file, not folder


def _walk(folder: str) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield os.path.join(parent, name)


def _read(path: str, named: bool) -> Iterator[Document | Fault]:
    file = STDIN if path == "-" else path
    try:
        nodes = parse(_text(path))
    except Unreadable as error:
        yield Fault(file, error.line, str(error))
        return
    for node in nodes:
        # A folder may hold other things too, such as a chart's values or a JSON patch.
        meant = named or (isinstance(node.value, dict) and _resembles_object(node.value))
        if meant and node.value is not None:
            yield from _objects(file, node)


def _resembles_object(value: Json) -> bool:
    return sum(key in value for key in (*_IDENTITY, "metadata", "items")) > 1


def _text(path: str) -> str:
    if path == "-":
        if sys.stdin is None:
            raise ConfigError(f"cannot read {STDIN}: it is closed")
        data = _bounded(sys.stdin.buffer)
    else:
        with open(path, "rb") as file:
            data = _bounded(file)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable(line, "not UTF-8 text; save it as UTF-8") from None


def _bounded(stream: BinaryIO) -> bytearray:
    # In pieces, as one read of the limit would allocate that much for every small file.
    data = bytearray()
    while piece := stream.read(1 << 16):
        data += piece
        if len(data) > MAX_BYTES:
            raise Unreadable(1, f"larger than the limit of {MAX_BYTES >> 20} MiB; split it")
    return data


def _objects(file: str, node: Node) -> Iterator[Document | Fault]:
    obj = node.value
    if not isinstance(obj, dict):
        cause = "expected an object, with apiVersion and kind"
        advice = "; put several in the items of a `kind: List`" if isinstance(obj, list) else ""
        yield Fault(file, node.line, cause + advice)
    elif all(key in node.parts and node.parts[key].replaces > 0 for key in ("kind", "metadata")):
        cause = "two objects run together, so the first would be lost; put a --- line between them"
        yield Fault(file, node.parts["kind"].line, cause)
    elif str(obj.get("kind")).endswith("List") and isinstance(obj.get("items", ""), list | None):
        # The API server leaves these out of the items of some typed lists.
        implied = {"apiVersion": obj.get("apiVersion"), "kind": obj["kind"].removesuffix("List")}
        for item in node.parts["items"].parts or ():
            if implied["kind"] and isinstance(item.value, dict):
                item.value = implied | item.value
            yield from _objects(file, item)
    elif lacking := [key for key in _IDENTITY if not (obj.get(key) and type(obj[key]) is str)]:
        yield Fault(file, node.line, f"the object needs text for {' and '.join(lacking)}")
    else:
        yield Document(file, node)

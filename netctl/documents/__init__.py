"""The one reader of YAML and JSON files, folders and standard input. It agrees with kubectl."""

import gc
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import msgspec

from netctl.base.errors import ConfigError
from netctl.documents.builder import Parsed, Unreadable
from netctl.documents.parsing import parse

__all__ = [
    "Document",
    "Fault",
    "Unreadable",
    "read_documents",
    "read_objects",
    "read_values",
    "to_yaml",
]

MAX_BYTES = 64 << 20
#: The rest of a file is not read once this many of its documents are no objects.
MAX_FAULTS = 100
STDIN = "<stdin>"

_SUFFIXES = (".yaml", ".yml", ".json")
_IDENTITY = ("apiVersion", "kind")
_STEP = re.compile(r'\[(\d+)\]|\["([^"]*)"\]|\.?([^.[]+)')

# How a message shows a key's unprintable characters.
_SPELT_OUT = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|[nrt])")


@dataclass(frozen=True, eq=False, slots=True)
class Document:
    """One object, with text for its `apiVersion` and `kind`, and its place in a file."""

    file: str
    obj: dict[str, Any]
    _line: int
    _parsed: Parsed

    def line_of(self, path: str = "") -> int:
        """Find a field such as `spec.routes[0].to` or, if it is absent, the nearest above it."""
        value: Any = self.obj
        line, key = self._line, ""
        path = _SPELT_OUT.sub(lambda match: match[0].encode().decode("unicode_escape"), path)
        for step in _STEP.finditer(path):
            index, bracketed, name = step.groups("")
            lines = self._parsed.lines.get(id(value))
            rest = key + path[step.start() :].removeprefix(".")
            if isinstance(lines, dict) and rest in lines:
                return int(lines[rest])
            if isinstance(lines, dict) and not index:
                key += bracketed or name
                if key in lines:
                    value, line, key = value[key], lines[key], ""
                else:
                    key += "."  # a key may itself hold dots, as those of labels do
            elif isinstance(lines, list) and index and int(index) < len(lines):
                value, line = value[int(index)], lines[int(index)]
            else:
                break
        return line

    def repeated_keys(self) -> Iterator[tuple[str, int]]:
        """Yield each field that is given more than once, and the line of the value that lost."""
        pending: list[tuple[str, Any]] = [("", self.obj)] if self._parsed.repeats else []
        while pending:
            path, value = pending.pop()
            if isinstance(value, dict):
                for key, line in self._parsed.repeats.get(id(value), {}).items():
                    yield f"{path}.{key[:256]}".removeprefix("."), line
                pending += ((f"{path}.{key[:256]}", part) for key, part in value.items() if part)
            elif isinstance(value, list):
                pending += ((f"{path}[{i}]", part) for i, part in enumerate(value) if part)


class Fault(NamedTuple):
    """A file, or a document in one, that cannot be read. `cause` never quotes the contents."""

    file: str
    line: int
    cause: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}"


def read_values(data: bytes) -> list[Any]:
    """Return each document of a file's contents that is not empty, or raise `Unreadable`."""
    return [value for value in parse(data).values if value is not None]


def to_yaml(values: Iterable[Any]) -> str:
    """Spell JSON values as YAML documents that kubectl reads back unchanged."""
    from netctl.documents.yaml_syntax import write_yaml

    return write_yaml(msgspec.to_builtins(list(values)))


def read_objects(paths: Iterable[str | os.PathLike[str]]) -> list[dict[str, Any]]:
    """Return every object at these paths, or raise a `ConfigError` for the first fault."""
    documents, faults = read_documents(os.fspath(path) for path in paths)
    if faults:
        raise ConfigError(str(faults[0]))
    return [document.obj for document in documents]


def read_documents(paths: Iterable[str]) -> tuple[list[Document], list[Fault]]:
    """Read all that can be read, each file once. Lists are replaced by their items.

    Raises `ConfigError` if a path cannot be opened, or if there is nothing at all to read.
    """
    paths, documents, faults = list(paths), list[Document](), list[Fault]()
    # The values hold no cycles, and looking for some can take most of a large file's time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        for path, named in _files(paths):
            for found in _read(path, named):
                if isinstance(found, Fault):
                    faults.append(found)
                else:
                    documents.append(found)
    except OSError as error:
        raise ConfigError(f"cannot read {error.filename or STDIN}: {error.strerror}") from None
    finally:
        if collecting:
            gc.enable()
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
    file, faults = STDIN if path == "-" else path, 0
    try:
        parsed = parse(_contents(path))
    except Unreadable as error:
        yield Fault(file, error.line, str(error))
        return
    for value, line in zip(parsed.values, parsed.lines[id(parsed.values)], strict=True):
        # A folder may hold other things too, such as a chart's values or a JSON patch.
        if value is None or not (named or _resembles_object(value)):
            continue
        for found in _objects(file, value, line, parsed):
            faults += isinstance(found, Fault)
            if isinstance(found, Fault) and faults > MAX_FAULTS:
                yield found._replace(cause=f"not read from here on, after {MAX_FAULTS} faults")
                return
            yield found


def _resembles_object(value: Any) -> bool:
    telling = (*_IDENTITY, "metadata", "items")
    return isinstance(value, dict) and sum(key in value for key in telling) > 1


def _contents(path: str) -> bytearray:
    if path != "-":
        with open(path, "rb") as file:
            return _bounded(file)
    if sys.stdin is None:
        raise ConfigError(f"cannot read {STDIN}: it is closed")
    return _bounded(sys.stdin.buffer)


def _bounded(stream: BinaryIO) -> bytearray:
    # In pieces, as one read of the limit would allocate that much for every small file.
    data = bytearray()
    while piece := stream.read(1 << 16):
        data += piece
        if len(data) > MAX_BYTES:
            raise Unreadable(1, f"larger than the limit of {MAX_BYTES >> 20} MiB; split it")
    return data


def _objects(file: str, obj: Any, line: int, parsed: Parsed) -> Iterator[Document | Fault]:
    if not isinstance(obj, dict):
        cause = "expected an object, with apiVersion and kind"
        advice = "; put several in the items of a `kind: List`" if isinstance(obj, list) else ""
        yield Fault(file, line, cause + advice)
    elif parsed.repeats.get(id(obj), {}).keys() >= {"kind", "metadata"}:
        cause = "two objects run together, so the first would be lost; put a --- line between them"
        yield Fault(file, parsed.lines[id(obj)]["kind"], cause)
    elif str(obj.get("kind")).endswith("List") and isinstance(obj.get("items", ""), list | None):
        items, kind = obj["items"] or [], obj["kind"].removesuffix("List")
        for item, item_line in zip(items, parsed.lines[id(items)] if items else (), strict=True):
            # The API server leaves these out of the items of some typed lists.
            if kind and isinstance(item, dict):
                item.setdefault("apiVersion", obj.get("apiVersion"))
                item.setdefault("kind", kind)
            yield from _objects(file, item, item_line, parsed)
    elif lacking := [key for key in _IDENTITY if not (obj.get(key) and type(obj[key]) is str)]:
        yield Fault(file, line, f"the object needs text for {' and '.join(lacking)}")
    else:
        yield Document(file, obj, line, parsed)

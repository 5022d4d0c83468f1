"""Assembles JSON values from a parser's events, within limits, and records their lines.

There is no recursion over the input, so a limit stops a file before it costs stack or memory. No
error quotes the text, which may hold a Secret.
"""

import json
from typing import Any, NamedTuple

MAX_DEPTH = 100
#: A file may hold this many values or, if that is more, one for each so many characters.
#: No object that etcd stores has a million, and manifests take 15 to 30 characters for each.
MAX_VALUES, CHARACTERS_PER_VALUE = 1_000_000, 8
#: Aliases may add this many characters to a file, and this many times its length.
ALIAS_ALLOWANCE, ALIAS_FACTOR = 1 << 20, 20

TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
TOO_MANY = (
    f"holds more than the limit of {MAX_VALUES:,} values, "
    f"or in a large file one for each {CHARACTERS_PER_VALUE} characters; split it"
)
#: Given to `Builder.add` for YAML's `<<` key.
MERGE = object()

_NO_KEY = object()


class Unreadable(Exception):
    """The text is malformed, or past a limit. `line` says where, and `str()` why."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class Parsed(NamedTuple):
    """The documents of a text, and where their parts stand in it."""

    values: list[Any]
    #: By the `id` of `values`, or of a list or mapping in it that is not empty: the line of each
    #: item (a list) or of each key (a dict).
    lines: dict[int, Any]
    #: By the `id` of a mapping: each key that was given again, and the line of the value that lost.
    repeats: dict[int, dict[str, int]]


class Builder:
    """Takes the starts and ends of containers, and the keys and values between them."""

    def __init__(self, characters: int) -> None:
        self.parsed = Parsed([], {}, {})
        self.values_left = max(MAX_VALUES, characters // CHARACTERS_PER_VALUE)
        self._alias_allowance = ALIAS_ALLOWANCE + ALIAS_FACTOR * characters
        # The innermost open container. `_outer` has the same of those around it.
        self._container: Any = self.parsed.values
        self._lines: Any = self.parsed.lines.setdefault(id(self._container), [])
        self._key: Any = _NO_KEY
        self._key_line = 0
        self._outer: list[tuple[Any, Any, Any, int, int]] = []
        # Values that were dropped stay alive, or new ones could be given their ids.
        self._dropped: list[Any] = []
        self._merged: set[tuple[int, str]] = set()

    @property
    def wants_key(self) -> bool:
        """Whether the next thing added is a mapping's key."""
        return type(self._container) is dict and self._key is _NO_KEY

    def start(self, line: int, *, mapping: bool) -> None:
        """Open a mapping or a list."""
        if len(self._outer) >= MAX_DEPTH:
            raise Unreadable(line, TOO_DEEP)
        self._outer.append((self._container, self._lines, self._key, self._key_line, line))
        self._container, self._lines = ({}, {}) if mapping else ([], [])
        self._key = _NO_KEY

    def end(self) -> Any:
        """Close the innermost container, and return it."""
        if value := self._container:
            self.parsed.lines[id(value)] = self._lines
        self._container, self._lines, self._key, self._key_line, line = self._outer.pop()
        self.add(value, line)
        return value

    def add(self, value: Any, line: int) -> None:
        """Add an item to a list or, in turn, a key and its value to a mapping."""
        container, key = self._container, self._key
        if type(container) is list:
            container.append(value)
            self._lines.append(line)
        elif key is _NO_KEY:
            self._key = value if type(value) is str or value is MERGE else _as_key(value, line)
            self._key_line = line
            return
        elif key is MERGE:
            self._merge(value, line)
        else:
            if key in container:
                self._replace(key)
            container[key], self._lines[key] = value, self._key_line
        self._key = _NO_KEY
        self._spend(1, line)

    def alias(self, value: Any, line: int) -> None:
        """Add a copy of an anchored value, so that an edit of one does not change the other."""
        self.add(self._copy(value, line, len(self._outer)), line)

    def _spend(self, values: int, line: int) -> None:
        self.values_left -= values
        if self.values_left < 0:
            raise Unreadable(line, TOO_MANY)

    def _copy(self, value: Any, line: int, depth: int) -> Any:
        self._alias_allowance -= 4 + (len(value) if type(value) is str else 0)
        if self._alias_allowance < 0:
            limit = f"{ALIAS_ALLOWANCE >> 20} MiB plus {ALIAS_FACTOR} times its size"
            raise Unreadable(line, f"aliases expand the file past the limit of {limit}")
        if not isinstance(value, list | dict):
            return value
        if depth >= MAX_DEPTH:
            raise Unreadable(line, TOO_DEEP)
        self._spend(len(value), line)
        copy: object
        if isinstance(value, list):
            copy = [self._copy(item, line, depth + 1) for item in value]
        else:
            self._alias_allowance -= sum(map(len, value))
            copy = {key: self._copy(item, line, depth + 1) for key, item in value.items()}
        if value:
            self.parsed.lines[id(copy)] = self.parsed.lines[id(value)]
        return copy

    def _replace(self, key: str) -> None:
        mapping = self._container
        self._dropped.append(mapping[key])
        if (id(mapping), key) in self._merged:  # to override a merged key is no mistake
            self._merged.remove((id(mapping), key))
        else:
            self.parsed.repeats.setdefault(id(mapping), {})[key] = self._lines[key]

    def _merge(self, source: Any, line: int) -> None:
        """Apply `<<` as kubectl does: in its turn, so that it overrides the keys above it."""
        mapping = self._container
        self._dropped.append(source)
        for part in reversed(source) if type(source) is list else [source]:
            if type(part) is not dict:
                raise Unreadable(line, "<< takes a mapping, or a list of mappings")
            self._spend(len(part), line)  # merges within merges copy the same keys again
            self._dropped += (mapping[key] for key in part if key in mapping)
            mapping.update(part)
            self._lines.update(self.parsed.lines[id(part)] if part else ())
            self._merged.update((id(mapping), key) for key in part)


def _as_key(value: Any, line: int) -> str:
    if value is None or isinstance(value, list | dict):
        raise Unreadable(line, "a key must be text; if this is a template, render it first")
    return json.dumps(value)

"""From YAML or JSON text to JSON values that remember their lines.

Values are built from the parser's events, without recursion, so the limits stop a file before it
costs stack or memory. No error quotes the text, which may hold a Secret.
"""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from netctl.documents.scalars import Scalar, plain_value

MAX_DEPTH = 100
#: Aliases may add this many characters to a file, and this many times its length.
ALIAS_ALLOWANCE, ALIAS_FACTOR = 1 << 20, 20

_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_TAG = "tag:yaml.org,2002:"
_RESOLVED_TAGS = {_TAG + name for name in ("bool", "int", "float", "null")}
_SPACE = re.compile(r"\s*")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}\n]|[^][{}\s,:]++')
_SURROGATE = re.compile("[\ud800-\udfff]")
# Slips for which the parser's own words are of no help, by what shows on a line near the fault.
_SLIPS = {
    r"^ *\t": "is indented with a tab; use spaces, not tabs",
    r"\xa0": "has a no-break space; use a plain one",
    r"^```": "is a Markdown fence; remove it",
    r"^\s*/[/*]": "is a comment of a form that neither JSON nor YAML has; remove it",
    r"^<<<<<<< ": "marks a merge conflict; resolve it",
    r"^\s*\{\{": "looks like a template; render it first",
}
_HINTS = {
    "exceeded maximum nesting depth": _TOO_DEEP,
    "found character that cannot start any token": "quote a value that begins with @, ` or %",
    "mapping values are not allowed in this context": "check the indentation, "
    'and quote a value that holds ": "',
}


class Unreadable(Exception):
    """The text is malformed, or past a limit."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(slots=True)
class Node:
    """A value and its line. That of a member is its key's; `parts` mirrors a list or mapping."""

    value: Any
    line: int
    parts: Any = None
    #: Roughly its length as JSON, and its levels of nesting, both with aliases expanded.
    size: int = 4
    height: int = 0
    #: The line of an earlier member that had the same key, and so was dropped.
    replaces: int = 0


def parse(text: str) -> list[Node]:
    """Return the documents in `text`, or raise `Unreadable`."""
    if not text.lstrip().startswith(("{", "[")):
        return _parse_yaml(text)
    try:
        return _parse_json(text)
    except json.JSONDecodeError as error:
        comment = text.startswith(("//", "/*"), error.pos)
        cause = "it cannot have comments" if comment else error.msg.removesuffix(" at")
        not_json = Unreadable(error.lineno, f"not valid JSON: {cause}")
    try:
        return _parse_yaml(text)  # its flow style begins in the same way
    except Unreadable as not_yaml:
        looks_like_json = re.match(r'[\s\[]*\{\s*"', text) and "\n---" not in text
        raise not_json if looks_like_json else not_yaml from None


_MERGE = Node("<<", 0)


class _Builder:
    """Assembles documents from the starts and ends of containers, and the values between them."""

    def __init__(self) -> None:
        self.documents: list[Node] = []
        self._open: list[Node] = []
        self._keys: list[Node | None] = []

    def start(self, line: int, *, mapping: bool) -> None:
        if len(self._open) >= MAX_DEPTH:
            raise Unreadable(line, _TOO_DEEP)
        self._open.append(Node({}, line, {}, 4, 1) if mapping else Node([], line, [], 4, 1))
        self._keys.append(None)

    def end(self) -> Node:
        self._keys.pop()
        return self.add(self._open.pop())

    def add(self, node: Node) -> Node:
        if not self._open:
            self.documents.append(node)
            return node
        parent, key = self._open[-1], self._keys[-1]
        parent.size += node.size
        if node.height >= parent.height:
            parent.height = node.height + 1
            if node.height + len(self._open) > MAX_DEPTH:
                raise Unreadable(node.line, _TOO_DEEP)
        if type(parent.value) is list:
            parent.value.append(node.value)
            parent.parts.append(node)
        elif key is None:
            self._keys[-1] = node
        else:
            self._keys[-1] = None
            if key is _MERGE:
                _merge(parent, node)
            else:
                _put(parent, key, node)
        return node

    @property
    def wants_key(self) -> bool:
        return bool(self._open) and type(self._open[-1].value) is dict and not self._keys[-1]


def _put(mapping: Node, key: Node, node: Node) -> None:
    name = key.value
    if type(name) is not str:
        if name is None or key.parts is not None:
            raise Unreadable(key.line, "a key must be text; if this is a template, render it first")
        name = json.dumps(name)
    if (earlier := mapping.parts.get(name)) and earlier.replaces >= 0:
        node.replaces = earlier.line
    node.line = key.line
    mapping.value[name], mapping.parts[name] = node.value, node


def _merge(mapping: Node, source: Node) -> None:
    """Apply `<<` as kubectl does: in its turn, so that it overrides the keys above it."""
    for part in reversed(source.parts) if type(source.value) is list else [source]:
        if type(part.value) is not dict:
            raise Unreadable(source.line, "<< takes a mapping, or a list of mappings")
        mapping.value.update(part.value)
        for name, node in part.parts.items():
            # To override a merged key is no mistake, which the -1 records.
            mapping.parts[name] = Node(node.value, node.line, node.parts, replaces=-1)


def _parse_json(text: str) -> list[Node]:
    """Read JSON values, one after another. YAML's parser would refuse some, such as `\\ud83d`."""
    # Only the syntax is checked here, so numbers, whose length Python limits, stay text.
    skip, at = json.JSONDecoder(parse_int=str).raw_decode, 0
    try:
        while (space := _SPACE.match(text, at)) and space.end() < len(text):
            at = skip(text, space.end())[1]
    except RecursionError:
        raise Unreadable(text.count("\n", 0, at) + 1, _TOO_DEEP) from None
    builder, line = _Builder(), 1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in "{[":
            builder.start(line, mapping=token == "{")
        elif token in "]}":
            builder.end()
        elif token[0] != '"':
            builder.add(Node(plain_value(token), line))
        else:
            value = _SURROGATE.sub("\ufffd", json.loads(token)) if "\\" in token else token[1:-1]
            builder.add(Node(value, line))
    return builder.documents


def _parse_yaml(text: str) -> list[Node]:
    builder, allowance = _Builder(), ALIAS_ALLOWANCE + ALIAS_FACTOR * len(text)
    anchors: dict[str | None, Node] = {}
    open_anchors: list[str | None] = []
    for event in _events(text):
        kind, line = type(event), event.start_mark.line + 1
        if kind is yaml.ScalarEvent:
            if event.value == "<<" and event.implicit[0] and builder.wants_key:
                builder.add(_MERGE)
            else:
                node = Node(_scalar(event, line), line, None, len(event.value) + 4)
                anchors[event.anchor] = builder.add(node)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            builder.start(line, mapping=kind is yaml.MappingStartEvent)
            open_anchors.append(event.anchor)
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            anchors[open_anchors.pop()] = builder.end()
        elif kind is yaml.AliasEvent:
            if not (target := anchors.get(event.anchor)):
                raise Unreadable(
                    line, "an alias with no finished anchor above it; quote text that begins with *"
                )
            if (allowance := allowance - target.size) < 0:
                limit = f"{ALIAS_ALLOWANCE >> 20} MiB plus {ALIAS_FACTOR} times its size"
                raise Unreadable(line, f"aliases expand the file past the limit of {limit}")
            builder.add(Node(target.value, line, target.parts, target.size, target.height))
        elif kind is yaml.DocumentStartEvent:
            anchors.clear()
    return builder.documents


def _events(text: str) -> Iterator[Any]:
    # Files that were joined with `cat` have their byte-order marks in the middle.
    data = text.replace("\n\ufeff", "\n").encode()
    try:
        yield from iter(yaml.CBaseLoader(data).get_event, None)
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise Unreadable(line, f"not valid YAML: {error.reason}") from None
    except UnicodeDecodeError:
        raise Unreadable(1, "not valid YAML: a tag is not UTF-8") from None


def _explained(error: yaml.MarkedYAMLError, text: str) -> Unreadable:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    begun = error.context_mark.line + 1 if error.context_mark else line
    lines = text.split("\n", line)
    for number in (line, line - 1, begun, 1):
        for pattern, slip in _SLIPS.items():
            if 0 < number <= len(lines) and re.search(pattern, lines[number - 1]):
                return Unreadable(number, f"this line {slip}")
    # libyaml's messages are constants, unlike those of PyYAML's own parser.
    cause = f"not valid YAML: {error.problem}"
    if begun != line:
        cause += f" ({error.context} that begins on line {begun})"
    hint = _HINTS.get(error.problem or "")
    return Unreadable(line, f"{cause}; {hint}" if hint else cause)


def _scalar(event: Any, line: int) -> Scalar:
    try:
        if event.tag in _RESOLVED_TAGS or not (event.tag or event.style):
            return plain_value(event.value)
    except ValueError as error:
        raise Unreadable(line, str(error)) from None
    if event.tag != f"{_TAG}binary":
        return str(event.value)
    try:
        return base64.b64decode(event.value).decode(errors="replace")
    except ValueError:
        raise Unreadable(line, "a !!binary value is not base64") from None

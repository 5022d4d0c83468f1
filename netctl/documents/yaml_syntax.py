"""YAML, read through libyaml's events and written so that kubectl reads it back unchanged."""

import base64
import re
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from netctl.documents.builder import MERGE, TOO_DEEP, Builder, Parsed, Unreadable
from netctl.documents.scalars import Scalar, plain_value

_TAG = "tag:yaml.org,2002:"
_RESOLVED_TAGS = {_TAG + name for name in ("bool", "int", "float", "null")}
# Text to PyYAML, but a boolean or a number to Go: y, N, 1e3, 0o17.
_TYPED_IN_GO = re.compile(r"([yYnN]|[-+.]*\d[-+.\w]*)\Z")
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
    "exceeded maximum nesting depth": TOO_DEEP,
    "found character that cannot start any token": "quote a value that begins with @, ` or %",
    "mapping values are not allowed in this context": "check the indentation, "
    'and quote a value that holds ": "',
}


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, value: str) -> yaml.Node:
    return dumper.represent_scalar(f"{_TAG}str", value, "'" if _TYPED_IN_GO.match(value) else None)


_Dumper.add_representer(str, _represent_text)


def write_yaml(values: Iterable[Any]) -> str:
    """Spell JSON values as documents, with their keys in order and no aliases."""
    return yaml.dump_all(values, Dumper=_Dumper, sort_keys=False, width=100)


def parse_yaml(text: str) -> Parsed:
    """Read the documents in `text`, or raise `Unreadable`."""
    builder = Builder(len(text))
    anchors: dict[str | None, Any] = {}
    open_anchors: list[str | None] = []
    for event in _events(text):
        kind, line = type(event), event.start_mark.line + 1
        if kind is yaml.ScalarEvent:
            if event.value == "<<" and event.implicit[0] and builder.wants_key:
                builder.add(MERGE, line)
            else:
                value = anchors[event.anchor] = _scalar(event, line)
                builder.add(value, line)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            builder.start(line, mapping=kind is yaml.MappingStartEvent)
            open_anchors.append(event.anchor)
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            anchors[open_anchors.pop()] = builder.end()
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise Unreadable(
                    line, "an alias with no finished anchor above it; quote text that begins with *"
                )
            builder.alias(anchors[event.anchor], line)
        elif kind is yaml.DocumentStartEvent:
            anchors.clear()
    return builder.parsed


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

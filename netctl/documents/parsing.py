"""From the bytes of a YAML or JSON file to JSON values that remember their lines."""

import json
import re

from netctl.documents.builder import TOO_DEEP, TOO_MANY, Builder, Parsed, Unreadable
from netctl.documents.scalars import plain_value

_SPACE = re.compile(r"\s*")
# It also matches a string that is never closed, so that no quote is scanned from twice.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_JSON_TOKEN = _STRING + r"|[][{}\n]|[^][{}\s,:]++"
_SURROGATE = "[\ud800-\udfff]"


def parse(data: bytes | bytearray) -> Parsed:
    """Read the documents in a file, or raise `Unreadable`."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable(line, "not UTF-8 text; save it as UTF-8") from None
    not_json = None
    if re.match(r"\s*[{[]", text):
        try:
            return _parse_json(text)
        except json.JSONDecodeError as error:
            comment = text.startswith(("//", "/*"), error.pos)
            cause = "it cannot have comments" if comment else error.msg.removesuffix(" at")
            not_json = Unreadable(error.lineno, f"not valid JSON: {cause}")
    from netctl.documents.yaml_syntax import parse_yaml

    try:
        return parse_yaml(text)  # its flow style begins as JSON does
    except Unreadable:
        if not_json and re.match(r'[\s\[]*\{\s*"', text) and "\n---" not in text:
            raise not_json from None
        raise


def _parse_json(text: str) -> Parsed:
    """Read JSON values, one after another. YAML's parser would refuse some, such as `\\ud83d`."""
    builder, line = Builder(len(text)), 1
    _check_json(text, builder.values_left)
    for match in re.finditer(_JSON_TOKEN, text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in "{[":
            builder.start(line, mapping=token == "{")
        elif token in "]}":
            builder.end()
        elif token[0] != '"':
            builder.add(plain_value(token), line)
        elif "\\" in token:
            builder.add(re.sub(_SURROGATE, "\ufffd", json.loads(token)), line)
        else:
            builder.add(token[1:-1], line)
    return builder.parsed


def _check_json(text: str, most_values: int) -> None:
    # Python's decoder builds all that it checks, so the values are counted before it runs.
    if (
        _count_values(text) > most_values
        and _count_values(re.sub(_STRING, "0", text)) > most_values
    ):
        raise Unreadable(1, TOO_MANY)
    # Numbers stay text, since Python limits their length.
    skip, at = json.JSONDecoder(parse_int=str).raw_decode, 0
    try:
        while (space := _SPACE.match(text, at)) and space.end() < len(text):
            at = skip(text, space.end())[1]
    except RecursionError:
        raise Unreadable(text.count("\n", 0, at) + 1, TOO_DEEP) from None


def _count_values(text: str) -> int:
    """Count what follows a comma or opens a container. Such characters in strings count too."""
    return sum(map(text.count, ",[{")) - text.count("[]") - text.count("{}")

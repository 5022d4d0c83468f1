"""The syntax of gce.conf: gcfg, a git-config style INI that `configparser` would misread."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_NAME = r"[^\W\d_](?:[^\W_]|-)*+"
_END = r"[ \t]*+(?:[;#][^\n]*+)?(?:\n|\Z)"
_QUOTED = r'"(?:[^"\\\n]|\\[\\"nt])*+"'
_BLANK = re.compile(_END)
_SECTION = re.compile(rf"[ \t]*+\[[ \t]*+({_NAME})[ \t]*+({_QUOTED})?[ \t]*+\]{_END}")
_KEY = re.compile(rf"[ \t]*+({_NAME})(?:[ \t]*+(=)[ \t]*+|{_END})")
_VALUE = re.compile(rf'(?:[^"\\;#\n]|\\["\n]|{_QUOTED})*+')
_MARKUP = re.compile(r'\\(.)|"', re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", '"': '"', "\\": "\\", "\n": "", None: ""}


class Entry(NamedTuple):
    """One key, with its names in lower case. `value` is None for a key without `=`."""

    line: int
    section: str
    key: str
    value: str | None


class GcfgError(ValueError):
    """A line that cannot be read. The message never quotes it, since it may hold a secret."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def parse(text: str) -> Iterator[Entry]:
    """Yield the keys of `text`, whose lines end in LF. A subsection is part of its `section`."""
    at, line, section = 0, 1, None
    while at < len(text):
        if match := _BLANK.match(text, at):
            pass
        elif match := _SECTION.match(text, at):
            section = match[1].lower() + (match[2] or "")
        elif not (match := _KEY.match(text, at)):
            raise GcfgError(
                line, "expected [section] or key = value, with only letters, digits and - in names"
            )
        elif section is None:
            raise GcfgError(line, "a key comes before any section; put [global] above it")
        elif not match[2]:
            yield Entry(line, section, match[1].lower(), None)
        else:
            key = match[1].lower()
            value, match = _value(text, match.end(), line)
            yield Entry(line, section, key, value)
        line += text.count("\n", at, match.end())
        at = match.end()


def _value(text: str, start: int, line: int) -> tuple[str, re.Match[str]]:
    raw = _VALUE.match(text, start)
    assert raw  # the pattern matches the empty string
    end = _BLANK.match(text, raw.end())
    if not end:
        cause = "outside quotes, a backslash may only come before a quote or the line's end"
        if text[raw.end()] == '"':
            cause = r"a quote is not closed, or holds an escape other than \\, \", \n and \t"
        raise GcfgError(line + raw[0].count("\n"), cause)
    return _MARKUP.sub(lambda markup: _ESCAPES[markup[1]], raw[0].rstrip(" \t")), end

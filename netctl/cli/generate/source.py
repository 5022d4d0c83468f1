"""Python source from untrusted text. Such text becomes a name or a string, and nothing else."""

import keyword
import re
import textwrap
from collections import Counter
from collections.abc import Iterable

WIDTH = 100

_LONGEST_NAME = 200
# In order: IPv4, the plural of an acronym (CIDRs), an acronym, and any other word.
_WORD = re.compile(r"[A-Z]++v\d+|[A-Z]{2,}+s(?![a-z])|[A-Z]+\d*(?![a-z])|[A-Z]?[a-z0-9]+")
# The end of a line that its author wrapped, unless a list item or an indented line follows.
_SOFT_BREAK = re.compile(r"(?<=[^\n]{60})\n(?=[A-Za-z(\"'`])")


class Namespace:
    """Hands out identifiers, each once."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._reserved = {*keyword.kwlist, *reserved}
        self._taken: set[str] = set()
        self._uses = Counter[str]()

    def take(self, name: str, separator: str = "") -> str:
        """Return `name`, with `_` after it if it is reserved, or a number if it is taken."""
        name = name[:_LONGEST_NAME]
        free = f"{name}_" if name in self._reserved else name
        while free in self._taken:
            self._uses[name] += 1
            free = f"{name}{separator}{self._uses[name] + 1}"
        self._taken.add(free)
        return free


def snake_case(text: str) -> str:
    """Turn `podIPv4CIDRs` into `pod_ipv4_cidrs`."""
    name = "_".join(_WORD.findall(text[:_LONGEST_NAME])).lower()
    return name if name[:1].isalpha() else f"field_{name}".rstrip("_")


def pascal_case(text: str) -> str:
    """Turn `podCIDR` into `PodCIDR`. The result may be empty, or begin with a digit."""
    return "".join(w[0].upper() + w[1:] for w in re.findall("[A-Za-z0-9]+", text[:_LONGEST_NAME]))


def literal(value: str | int) -> str:
    """Spell a string, an integer or a boolean."""
    if not isinstance(value, str):
        return repr(value)
    return '"' + _escaped(value).replace('"', '\\"') + '"'


def docstring(text: str) -> list[str]:
    """Give the lines of a docstring inside a class; none if there is no text."""
    wrapped = [
        _escaped(line).replace('"""', r"\"\"\"")
        for paragraph in _SOFT_BREAK.sub(" ", text.strip()).splitlines()
        for line in textwrap.wrap(
            paragraph, WIDTH - 10, break_long_words=False, break_on_hyphens=False
        )
        or [""]
    ]
    if not wrapped:
        return []
    # A quote that ends the text would run into the closing ones.
    if len(wrapped) == 1 and not wrapped[0].endswith('"'):
        return [f'    """{wrapped[0]}"""']
    return [f'    """{wrapped[0]}', *(f"    {line}".rstrip() for line in wrapped[1:]), '    """']


def _escaped(text: str) -> str:
    """Spell out backslashes, and all that an editor would hide or take for the end of a line."""
    text = text.replace("\\", "\\\\")
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)

"""Label and field selectors, with the API server's grammar and meaning."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from netctl.api.names import is_label_key, is_label_value
from netctl.base.errors import ConfigError
from netctl.base.text import quoted

_SPACES = " \t\r\n"
_WORD = rf"[^{_SPACES},()=!<>]"
_TERM = re.compile(
    rf"""\s*+(?: !\s*+(?P<absent>{_WORD}++)
              | (?P<key>{_WORD}++) (?: \s*+(?P<operator>==|=|!=|<|>)\s*+(?P<value>{_WORD}*+)
                                     | \s++(?P<set>in|notin)\s*+\((?P<values>[^()]*+)\) )? )
        \s*+(?P<end>,|\Z)""".replace(r"\s", f"[{_SPACES}]"),
    re.VERBOSE,
)
_INTEGER = re.compile(r"[0-9]{1,63}")
_SET_OPERATORS = {"=": "in", "==": "in", "!=": "notin"}


class _Term(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "in":
                return value in self.values
            case "notin":
                return value not in self.values
            case "exists":
                return value is not None
            case "!":
                return value is None
        if value is None or not _is_int64(value):
            return False
        bound = int(min(self.values))
        return int(value) < bound if self.operator == "<" else int(value) > bound

    def __str__(self) -> str:
        if self.operator in ("exists", "!"):
            return self.key if self.operator == "exists" else f"!{self.key}"
        values = ",".join(sorted(self.values))
        if len(self.values) > 1:
            return f"{self.key} {self.operator} ({values})"
        return self.key + {"in": "=", "notin": "!="}.get(self.operator, self.operator) + values


@dataclass(frozen=True)
class Selector:
    """A label selector. The empty one matches everything; `str` gives the server's spelling."""

    terms: frozenset[_Term] = frozenset()

    @classmethod
    def of(cls, labels: "Labels") -> "Selector":
        """Read `"tier in (a,b),!canary"` or `{"tier": "a"}`; raise `ConfigError` if invalid.

        Build a selector from other people's text with a mapping, whose values stay values.
        """
        if isinstance(labels, Selector):
            return labels
        if isinstance(labels, str):
            terms = _parse(labels)
        else:
            terms = [_Term(key, "in", frozenset([value])) for key, value in (labels or {}).items()]
        for term in terms:
            _validate(term)
        return cls(frozenset(terms))

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Say whether an object with these labels is selected."""
        return all(term.matches(labels) for term in self.terms)

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __str__(self) -> str:
        return ",".join(sorted(map(str, self.terms)))


Labels: TypeAlias = Selector | str | Mapping[str, str] | None
Fields: TypeAlias = str | Mapping[str, str] | None


def field_selector(fields: Fields) -> str:
    """Spell a field selector. A mapping means equality, and its values are escaped."""
    if isinstance(fields, str):
        return fields
    pairs = sorted((fields or {}).items())
    return ",".join(key + "=" + re.sub(r"([\\,=])", r"\\\1", value) for key, value in pairs)


def _parse(text: str) -> list[_Term]:
    terms, position, more = [], 0, bool(text.strip(_SPACES))
    while more:
        found = _TERM.match(text, position)
        if not found:
            raise ConfigError(
                f"label selector {quoted(text)} is invalid from column {position + 1}"
            )
        if found["absent"]:
            terms.append(_Term(found["absent"], "!"))
        elif found["set"]:
            values = frozenset(value.strip(_SPACES) for value in found["values"].split(","))
            terms.append(_Term(found["key"], found["set"], values))
        elif operator := found["operator"]:
            operator = _SET_OPERATORS.get(operator, operator)
            terms.append(_Term(found["key"], operator, frozenset([found["value"]])))
        else:
            terms.append(_Term(found["key"], "exists"))
        position, more = found.end(), bool(found["end"])
    return terms


def _validate(term: _Term) -> None:
    if not is_label_key(term.key):
        raise ConfigError(f"{quoted(term.key)} cannot be a label's key")
    for value in term.values:
        if not isinstance(value, str):
            raise ConfigError(f"the label {quoted(term.key)} needs a string, not {value!r}")
        if not is_label_value(value):
            raise ConfigError(f"{quoted(value)} cannot be a label's value")
        if term.operator in ("<", ">") and not _is_int64(value):
            raise ConfigError(f"{term.operator} compares integers, not {quoted(value)}")


def _is_int64(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text)) and int(text) < 2**63

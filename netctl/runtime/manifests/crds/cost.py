"""Finds the CEL rules that the API server would refuse as too costly.

The server estimates each rule's worst case from the bounds in the schema. Where there is none, it
assumes whatever fits in a request. This follows that method, but reads a rule as a run of tokens
instead of compiling it. It is close, not exact, so its result is advice and never an error.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from netctl.api.codec import Json
from netctl.base.text import quoted
from netctl.runtime.manifests.crds.scalars import RULES

_RULE_BUDGET, _SCHEMA_BUDGET = 10_000_000, 100_000_000
_REQUEST_BYTES = 3 << 20

_STRING = r"""r?(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
# A string, a name with the fields and indexes after it, a method, an operator or a bracket.
_TOKEN = re.compile(rf"{_STRING}|\.?[A-Za-z_]\w*(?:\.\??\w+|\[\w+\])*|[=!<>]=|[-+*/%<>!()]")
_LOOPS = {"all", "exists", "exists_one", "map", "filter"}
# What these cost for each character or item of the value that they are called on.
_SCANS = dict.fromkeys(
    ("lowerAscii", "upperAscii", "substring", "trim", "replace", "split", "contains"), 0.1
) | dict.fromkeys(("isSorted", "sum", "min", "max", "join"), 1.0)
_BOUNDS = {"array": "maxItems", "object": "maxProperties", "string": "maxLength"}
_FORMAT_SIZES = {"date": 12, "date-time": 32, "duration": 32}


class _Value(NamedTuple):
    """A place in the schema."""

    path: str
    node: Json

    def child(self, name: str | None = None) -> "_Value":
        if name in self.node.get("properties", ()):
            return _Value(f"{self.path}.{name}", self.node["properties"][name])
        inner = self.node.get("items") or self.node.get("additionalProperties")
        return _Value(f"{self.path}[]", inner or {})

    @property
    def bound(self) -> int | None:
        return self.node.get(_BOUNDS.get(self.node.get("type", "string"), ""))


class _Estimate:
    """The worst case of one rule, and the fields that it depends on for want of a bound."""

    def __init__(self, rule: str, subject: _Value) -> None:
        self.cost = 0.0
        self.unbounded: list[str] = []
        self._names = {"self": subject, "oldSelf": subject}
        # How many times the text inside each open bracket is evaluated.
        self._repeats = [1.0]
        tokens = _TOKEN.findall(rule)
        for index in range(len(tokens)):
            self._read(tokens, index)

    def _read(self, tokens: list[str], index: int) -> None:
        token = tokens[index]
        before = tokens[index - 1] if index else ""
        after = [*tokens[index + 1 : index + 3], "", ""]
        if token == ")" and len(self._repeats) > 1:
            self._repeats.pop()
        elif token == "(":
            self._repeats.append(self._repeats[-1] * self._loop_size(before))
        elif token[-1] in "\"')" or self._is_loop(tokens[max(index - 2, 0)], before):
            pass  # a constant, or the name of a loop's variable
        elif after[0] == "(":
            self._add(self._call(token, after[1]))
        elif token == "in" and (value := self._find(after[0])):
            self._add(self._size(value) if value.node.get("type") == "array" else 1)
        elif (
            token in ("==", "!=")
            and (left := self._find(before))
            and (right := self._find(after[0]))
        ):
            self._add(max(1, 0.1 * min(self._size(left), self._size(right))))
        else:
            self._add(1 + token.count("."))

    def _call(self, token: str, argument: str) -> float:
        receiver, _, method = token.rpartition(".")
        value, cost = self._find(receiver), 1.0 + receiver.count(".")
        if value and method in _LOOPS:
            is_list = value.node.get("type") == "array"
            self._names[argument] = value.child() if is_list else _Value("", {"maxLength": 0})
            return cost + 3 * self._size(value)
        if value and method == "matches":
            return cost + (0.1 * self._size(value) + 1) * max(1, (len(argument) - 2) / 4)
        if value and method in _SCANS:
            return cost + _SCANS[method] * self._size(value)
        return cost + bool(receiver)

    def _loop_size(self, token: str) -> float:
        receiver, _, method = token.rpartition(".")
        return self._size(value) if method in _LOOPS and (value := self._find(receiver)) else 1

    @staticmethod
    def _is_loop(token: str, bracket: str) -> bool:
        return bracket == "(" and token.rpartition(".")[2] in _LOOPS

    def _add(self, cost: float) -> None:
        self.cost += cost * self._repeats[-1]

    def _find(self, token: str) -> _Value | None:
        first, *steps = re.findall(r"\w+", token) or [""]
        value = None if token[-1:] in "\"'" else self._names.get(first)
        for step in steps:
            value = value and value.child(step)
        return value

    def _size(self, value: _Value) -> float:
        """The most items, or bytes of text, that the server assumes a value to have."""
        node = value.node
        if node.get("type") in ("integer", "number", "boolean") or "properties" in node:
            return 1
        is_text = node.get("type", "string") == "string"
        if is_text and "enum" in node:
            return max(len(str(choice)) for choice in node["enum"])
        if node.get("format") in _FORMAT_SIZES:
            return _FORMAT_SIZES[node["format"]]
        if value.bound is not None:
            return value.bound * (4 if is_text else 1)
        self.unbounded.append(value.path)
        overhead = 1 if node.get("type") == "array" else 6
        return (
            _REQUEST_BYTES if is_text else _REQUEST_BYTES / (_least(value.child().node) + overhead)
        )


def costly_rules(schema: Json) -> Iterator[str]:
    """Yield advice on each rule that is over its budget, or on all if only their sum is."""
    estimates = list(_estimates(_Value("", schema), 1, ()))
    over = [found for found in estimates if found[0] > _RULE_BUDGET]
    for cost, rule, fields in over:
        yield f"{rule} is likely to cost {cost / _RULE_BUDGET:.3g} times the budget: {_fix(fields)}"
    if not over and sum(cost for cost, _, _ in estimates) > _SCHEMA_BUDGET:
        fields = [field for _, _, fields in estimates for field in fields]
        yield f"the rules together are likely to cost more than the budget: {_fix(fields)}"


def _estimates(
    value: _Value, count: int, unbounded: tuple[str, ...]
) -> Iterator[tuple[float, str, list[str]]]:
    """Yield each rule's cost. `count` values may stand here, or any number if `unbounded`."""
    node = value.node
    times = _REQUEST_BYTES // (_least(node) + 1) if unbounded else count
    for entry in node.get(RULES, ()):
        estimate = _Estimate(entry["rule"], value)
        name = f"the rule {quoted(entry['rule'])} on {value.path or 'the object'}"
        yield estimate.cost * times, name, [*unbounded, *estimate.unbounded]
    for key in node.get("properties", ()):
        yield from _estimates(value.child(key), count, unbounded)
    if "items" in node or "additionalProperties" in node:
        more = (value.path,) if value.bound is None else ()
        yield from _estimates(value.child(), count * (value.bound or 1), unbounded + more)


def _least(node: Json) -> int:
    """The fewest bytes that a value takes as JSON."""
    fields = node.get("properties", {})
    required = (name for name in node.get("required", ()) if "default" not in fields[name])
    own = {"boolean": 4, "string": 2, "array": 2, "object": 2}.get(node.get("type", ""), 1)
    return own + sum(len(name) + 4 + _least(fields[name]) for name in required)


def _fix(unbounded: list[str]) -> str:
    if not unbounded:
        return "lower the max_length of the lists and strings that are read, or simplify"
    return (
        f"give {', '.join(dict.fromkeys(unbounded))} a bound, as Annotated[..., Meta(max_length=N)]"
    )

"""The cursor with which rules read a JSON value and report what is wrong with it."""

import functools
from collections.abc import Iterator
from typing import Any, TypeVar

from netctl.api.validation.findings import Finding, Findings, Reason
from netctl.base.text import quoted

T = TypeVar("T")

MAX_ITEMS = 10_000
_JSON_NAMES = {
    str: "a string",
    int: "an integer",
    float: "a decimal number",
    bool: "a boolean",
    list: "a list",
    dict: "an object",
}


class Field:
    """A place in a JSON value, at which to read and to report: `root["spec"]["ports"][0]`.

    No read raises. `null` is absent, and so is everything below it. A value of the wrong type is
    reported as invalid, once, and reads as None; neither it nor anything below it counts as
    `absent`, so one mistake gives one error.
    """

    __slots__ = ("_parent", "_step", "broken", "findings", "value")

    def __init__(
        self,
        value: object,
        findings: Findings | None = None,
        parent: "Field | None" = None,
        step: str | int = "",
    ) -> None:
        self.value: Any = value
        self.findings = Findings() if findings is None else findings
        #: Whether a read has found this value, or one above it, to be of the wrong type.
        self.broken: bool = parent is not None and parent.broken
        self._parent = parent
        self._step = step

    def __getitem__(self, step: str | int) -> "Field":
        if isinstance(step, str):
            values = self._read(dict)
            return Field(values.get(step) if values else None, self.findings, self, step)
        items = self._read(list) or ()
        return Field(items[step] if 0 <= step < len(items) else None, self.findings, self, step)

    def __iter__(self) -> Iterator["Field"]:
        """Yield a list's items, until the findings are full. Over `MAX_ITEMS` is an error."""
        items = self.items() or ()
        if len(items) > MAX_ITEMS:
            self.too_many(f"has more than {MAX_ITEMS} entries")
            return
        for index, item in enumerate(items):
            if self.findings.full:
                return
            yield Field(item, self.findings, self, index)

    def at(self, path: str) -> "Field":
        """Follow several keys at once: `root.at("spec.network.name")`."""
        return functools.reduce(Field.__getitem__, path.split("."), self)

    def entry(self, key: str) -> "Field":
        """Go to a key that the user chose, such as a label. Its path is `labels["a.b/c"]`."""
        return Field(self[key].value, self.findings, self, f"[{quoted(key)}]")

    @property
    def path(self) -> str:
        """Such as `spec.ports[0].name`."""
        above = self._parent.path if self._parent else ""
        if isinstance(self._step, int):
            return f"{above}[{self._step}]"
        dot = "." if above and not self._step.startswith("[") else ""
        return above + dot + self._step

    @property
    def absent(self) -> bool:
        """Whether it is missing or null."""
        return self.value is None and not self.broken

    @property
    def empty(self) -> bool:
        """Whether it is absent, or an empty string or list."""
        return self.value in (None, "", []) and not self.broken

    def string(self) -> str | None:
        """Read a string."""
        return self._read(str)

    def integer(self) -> int | None:
        """Read an integer. Booleans and floats are not integers."""
        return self._read(int)

    def boolean(self) -> bool | None:
        """Read a boolean."""
        return self._read(bool)

    def items(self) -> list[Any] | None:
        """Read a list."""
        return self._read(list)

    def mapping(self) -> dict[str, Any] | None:
        """Read an object."""
        return self._read(dict)

    def error(self, reason: str, message: str) -> None:
        """Report an error here. Quote the user's values with `netctl.quoted`."""
        if not self.findings.full:
            self.findings.add(Finding(self.path, reason, message))

    def required(self, message: str = "is required") -> None:
        """Report that it must be given."""
        self.error(Reason.REQUIRED, message)

    def invalid(self, message: str) -> None:
        """Report that its value is wrong."""
        self.error(Reason.INVALID, message)

    def forbidden(self, message: str) -> None:
        """Report that it may not be set, or changed, as things stand."""
        self.error(Reason.FORBIDDEN, message)

    def too_many(self, message: str) -> None:
        """Report that it has too many entries."""
        self.error(Reason.TOO_MANY, message)

    def warn(self, message: str) -> None:
        """Tell the user something without refusing."""
        self.findings.add(Finding(self.path, "", message, "warning"))

    def skip(self, message: str) -> None:
        """Record that a check of this field was not made."""
        self.findings.add(Finding(self.path, "", message, "skipped"))

    def _read(self, wanted: type[T]) -> T | None:
        value = self.value
        if type(value) is wanted or value is None:
            return value
        # YAML has types that JSON lacks, such as dates.
        found = _JSON_NAMES.get(type(value)) or f"a {type(value).__name__}"
        self.invalid(f"must be {_JSON_NAMES[wanted]}, not {found}")
        self.broken = True
        return None


def comparable(value: Any) -> Any:
    """Return a stand-in for `==` that takes a null member as absent, and `true` as unlike 1."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return (value,) if isinstance(value, bool) else value

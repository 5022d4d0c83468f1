"""Field paths, and lists of what is wrong at them, as the API server reports its own errors."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from netctl.base.text import printable

T = TypeVar("T")

MAX_FINDINGS = 1000
MAX_ITEMS = 10_000
_MAX_TEXT = 1024
_JSON_NAMES = {
    str: "a string",
    int: "an integer",
    float: "a decimal number",
    bool: "a boolean",
    list: "a list",
    dict: "an object",
}


class Reason(StrEnum):
    """Why a field is refused. The values are those of a Status's `causes`."""

    REQUIRED = "FieldValueRequired"
    INVALID = "FieldValueInvalid"
    FORBIDDEN = "FieldValueForbidden"
    DUPLICATE = "FieldValueDuplicate"
    NOT_FOUND = "FieldValueNotFound"
    NOT_SUPPORTED = "FieldValueNotSupported"
    TOO_LONG = "FieldValueTooLong"
    TOO_MANY = "FieldValueTooMany"
    INTERNAL = "InternalError"


class FieldError(NamedTuple):
    """One thing wrong with one field. Its text is safe to print."""

    field: str
    reason: Reason
    message: str

    def __str__(self) -> str:
        return _located(self.field, self.message)


class Findings:
    """All that rules have found in one object: in order, and nothing twice.

    Each list stops growing at `MAX_FINDINGS`.
    """

    __slots__ = ("_seen", "errors", "skipped", "warnings")

    def __init__(self) -> None:
        self.errors: list[FieldError] = []
        self.warnings: list[str] = []
        #: Checks that could not be made for want of a cluster, each as `field: why`.
        self.skipped: list[str] = []
        self._seen: set[tuple[int, object]] = set()

    @property
    def full(self) -> bool:
        """Whether errors are being left out."""
        return len(self.errors) >= MAX_FINDINGS

    def _add(self, to: list[T], finding: T) -> None:
        if len(to) < MAX_FINDINGS and (id(to), finding) not in self._seen:
            self._seen.add((id(to), finding))
            to.append(finding)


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
        findings: Findings,
        parent: "Field | None" = None,
        step: str | int = "",
    ) -> None:
        self.value: Any = value
        self.findings = findings
        #: Whether a read has found this value, or one above it, to be of the wrong type.
        self.broken: bool = parent is not None and parent.broken
        self._parent = parent
        self._step = step

    def __getitem__(self, step: str | int) -> "Field":
        if isinstance(step, str):
            members = self._read(dict)
            return Field(members.get(step) if members else None, self.findings, self, step)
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

    @property
    def path(self) -> str:
        """Such as `spec.ports[0].name`."""
        above = self._parent.path if self._parent else ""
        if isinstance(self._step, int):
            return f"{above}[{self._step}]"
        return f"{above}.{self._step}" if above else self._step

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

    def members(self) -> dict[str, Any] | None:
        """Read an object."""
        return self._read(dict)

    def error(self, reason: Reason, message: str) -> None:
        """Report an error here. Quote the user's values with `netctl.quoted`."""
        if not self.findings.full:
            error = FieldError(_shown(self.path), reason, _shown(message))
            self.findings._add(self.findings.errors, error)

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
        self.findings._add(self.findings.warnings, _shown(_located(self.path, message)))

    def skip(self, message: str) -> None:
        """Record that a check of this field was not made."""
        self.findings._add(self.findings.skipped, _shown(_located(self.path, message)))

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


def _located(path: str, message: str) -> str:
    return f"{path}: {message}" if path else message


def _shown(text: str) -> str:
    return printable(text[:_MAX_TEXT]) + ("..." if len(text) > _MAX_TEXT else "")

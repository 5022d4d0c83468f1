"""What a rule reports: one kind of finding for webhooks, controllers and `netctl check`."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Literal, NamedTuple

from netctl.base.text import printable

MAX_FINDINGS = 1000
_MAX_TEXT = 1024

Level = Literal["error", "warning", "skipped"]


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


class Finding(NamedTuple):
    """What a rule has to say about one field: an error, a warning, or that a check was skipped.

    `reason` is a `Reason`, or the reason that a controller gives its condition.
    """

    field: str
    reason: str
    message: str
    level: Level = "error"

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class Findings:
    """All that rules have found in one object: in order, without repeats, and safe to print.

    Iterating gives the errors, then the warnings, then the skipped checks: at most 1,000 of each.
    """

    __slots__ = ("_by_level",)

    def __init__(self) -> None:
        # Dicts serve as ordered sets.
        self._by_level: dict[Level, dict[Finding, None]] = {
            "error": {},
            "warning": {},
            "skipped": {},
        }

    def __iter__(self) -> Iterator[Finding]:
        for found in self._by_level.values():
            yield from found

    @property
    def errors(self) -> list[Finding]:
        """The findings that refuse the object."""
        return list(self._by_level["error"])

    @property
    def warnings(self) -> list[str]:
        """The warnings, each as `field: message`."""
        return list(map(str, self._by_level["warning"]))

    @property
    def skipped(self) -> list[str]:
        """The checks that could not be made without a cluster, each as `field: why`."""
        return list(map(str, self._by_level["skipped"]))

    @property
    def full(self) -> bool:
        """Whether further errors are being left out."""
        return len(self._by_level["error"]) >= MAX_FINDINGS

    def add(self, finding: Finding) -> None:
        """Record a finding, with its text shortened and its control characters spelled out."""
        found = self._by_level[finding.level]
        if len(found) < MAX_FINDINGS:
            field, reason, message, level = finding
            found[Finding(_shown(field), reason, _shown(message), level)] = None


def _shown(text: str) -> str:
    return printable(text[:_MAX_TEXT]) + ("..." if len(text) > _MAX_TEXT else "")

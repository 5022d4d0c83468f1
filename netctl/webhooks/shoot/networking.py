"""Rules for `spec.networking`."""

from typing import NamedTuple

from netctl import quoted
from netctl.admission import Field
from netctl.webhooks.addresses import Cidr, parse_cidr

_RESERVED_TEXT = "100.64.0.0/10"
_RESERVED = parse_cidr(_RESERVED_TEXT)


class Range(NamedTuple):
    """A field that should hold a CIDR. `cidr` is None if it is absent or does not parse."""

    field: Field
    text: str | None
    cidr: Cidr | None

    @classmethod
    def at(cls, field: Field) -> "Range":
        """Read a field."""
        text = field.string()
        return cls(field, text, parse_cidr(text))

    def invalid(self, message: str) -> None:
        """Report an error, after the range's own text."""
        self.field.invalid(f"{quoted(self.text or '')} {message}")

    def must_parse(self) -> None:
        """Report a range that is set and is no CIDR."""
        if self.text is not None and not self.cidr:
            self.invalid("is not a CIDR, such as 10.250.0.0/16")

    def must_be_canonical(self) -> None:
        """Report a range that is no CIDR, or has host bits set."""
        self.must_parse()
        if self.cidr and not self.cidr.canonical:
            self.invalid("is not canonical: it has host bits set")

    def must_be_inside(self, other: "Range") -> None:
        """Report a range that is not inside `other`, if both parse."""
        if self.cidr and other.cidr and not other.cidr.contains(self.cidr):
            self.invalid(f"is not inside {other}")

    def must_not_overlap(self, other: "Range") -> None:
        """Report a range that overlaps `other`, if both parse."""
        if self.cidr and other.cidr and other.cidr.overlaps(self.cidr):
            self.invalid(f"overlaps {other}")

    def __str__(self) -> str:
        return f"{self.field.path} ({quoted(self.text or '')})"


class Networking(NamedTuple):
    """The cluster's three ranges."""

    nodes: Range
    pods: Range
    services: Range

    @classmethod
    def of(cls, spec: Field) -> "Networking":
        """Read them from a Shoot's spec."""
        return cls(*(Range.at(spec["networking"][name]) for name in cls._fields))


def check_new(networking: Networking) -> None:
    """Check the ranges of a Shoot that is being created."""
    if networking.nodes.field.absent:
        networking.nodes.field.required()
    for found in networking:
        found.must_parse()
        if found.cidr and _RESERVED and found.cidr.overlaps(_RESERVED):
            found.invalid(f"overlaps {_RESERVED_TEXT}, which Alicloud reserves")


def check_change(networking: Networking, before: Networking) -> None:
    """A range that was a CIDR stays as it was written."""
    for new, old in zip(networking, before, strict=True):
        if old.cidr and new.text != old.text and not new.field.broken:
            new.field.invalid(f"cannot change from {quoted(old.text or '')}")

"""The rules for single values, and a reader that applies them."""

import re
from collections.abc import Callable
from functools import lru_cache
from ipaddress import IPv4Network
from typing import Any, TypeVar

from netctl import is_label_key, is_label_value, quoted
from netctl.admission import Field
from netctl.cloud import is_name, is_project, parse_version, region_of
from netctl.controllers.managedcluster.state import OWNER_KEY

T = TypeVar("T")
#: Says what is wrong with a text, if anything.
Rule = Callable[[str], str | None]

_RESERVED = [
    IPv4Network(cidr)
    for cidr in (
        "0.0.0.0/8",
        "127.0.0.0/8",
        "169.254.0.0/16",
        "224.0.0.0/4",
        "199.36.153.4/30",
        "199.36.153.8/30",
        "255.255.255.255/32",
    )
]
_LONGEST_MASK = 29
_MOST_LABELS = 63  # Google allows 64, and one is the mark


def matching(pattern: str, what: str) -> Rule:
    return lambda text: None if re.fullmatch(pattern, text) else f"is not {what}"


def one_of(*choices: str) -> Rule:
    return lambda text: None if text in choices else f"is not one of {', '.join(choices)}"


def name(text: str, limit: int = 63) -> str | None:
    if is_name(text) and len(text) <= limit:
        return None
    return (
        f"is not a name of up to {limit} lower-case letters, digits and dashes "
        "that starts with a letter and does not end with a dash"
    )


def gke_name(text: str) -> str | None:
    return name(text, 40)


def project(text: str) -> str | None:
    return None if is_project(text) else "is not a project id"


def region(text: str) -> str | None:
    return None if is_name(text) and region_of(text) == text else "is not a region"


def location_in(region: str) -> Rule:
    outside = f"is outside the region {quoted(region)}"
    return lambda text: None if is_name(text) and region_of(text) == region else outside


def zone_in(region: str) -> Rule:
    inside = location_in(region)
    return lambda text: "is a region, not a zone" if text == region else inside(text)


def description(text: str) -> str | None:
    return None if len(text) <= 2000 else "is longer than 2000 characters"


@lru_cache(maxsize=4096)  # each pass of each cluster parses all the ranges of its network
def parse_cidr(text: str) -> IPv4Network | None:
    """Parse an IPv4 CIDR in its one plain spelling."""
    try:
        network = IPv4Network(text)
    except ValueError:
        return None
    return network if str(network) == text else None


def cidr(text: str) -> str | None:
    network = parse_cidr(text)
    if network is None:
        return "is not an IPv4 CIDR with no host bits set, such as 10.0.0.0/20"
    if network.prefixlen > _LONGEST_MASK:
        return f"is smaller than a /{_LONGEST_MASK}"
    clash = next((reserved for reserved in _RESERVED if reserved.overlaps(network)), None)
    return f"overlaps the reserved range {clash}" if clash else None


def cidr_or_mask(text: str) -> str | None:
    mask = matching(r"/(?:[1-9]|[12][0-9])", f"a mask from /1 to /{_LONGEST_MASK}")
    return (mask if text.startswith("/") else cidr)(text)


def label_key(text: str) -> str | None:
    return None if is_label_key(text) else "is not a label key"


def label_value(text: str) -> str | None:
    return None if is_label_value(text) else "is not a label value"


_cloud_label_key = matching(
    r"[a-z][-a-z0-9_]{0,62}", "a letter and then up to 62 of a-z, 0-9, _ and -"
)
_cloud_label_value = matching(r"[-a-z0-9_]{0,63}", "up to 63 of a-z, 0-9, _ and -")


def check(field: Field, text: str, rule: Rule) -> None:
    """Report at `field` what `rule` has against `text`."""
    if fault := rule(text):
        field.invalid(f"{quoted(text)} {fault}" if text else "must be set")


class Reader:
    """Reads and checks the values below a field whose types are known to be right.

    `values` collects what was read, by path: with defaults filled in, and without what is empty or
    false. That is the form in which the record holds a spec, and in which edits are detected.
    """

    def __init__(self, field: Field) -> None:
        self.field = field
        self.at = field.at
        self.values: dict[str, Any] = {}

    def keep(self, path: str, value: T) -> T:
        """Add a value to `values`, and return it."""
        if value:
            self.values[path] = value
        return value

    def get(self, path: str, default: T, alias: str = "") -> T:
        """Read a field, or the other spelling of it."""
        value: T = default if self.at(path).absent else self.at(path).value
        other: T = self.at(alias).value if alias else value
        if value and other and value != other:
            self.at(path).invalid(f"disagrees with spec.{alias}; set only one of them")
        return self.keep(path, value or other or value)

    def text(self, path: str, rule: Rule, default: str | None = "") -> str:
        """Read a string. It must be set if `default` is None."""
        value = self.keep(path, self.at(path).string() or default or "")
        if value or default is None:
            check(self.at(path), value, rule)
        return value

    def unless_default(self, path: str, default: str, *others: str) -> str:
        """Read one of several words. Naming GKE's `default` is the same as leaving it out."""
        if self.at(path).string() == default:
            return ""
        return self.text(path, one_of(default, *others))

    def version(self, *paths: str) -> str:
        """Read a version without its leading `v`, from any of its spellings."""
        given = {(self.at(path).string() or "").removeprefix("v") for path in paths} - {""}
        if len(given) > 1:
            self.at(paths[0]).invalid(f"disagrees with spec.{paths[1]}; set only one of them")
        version = min(given, default="")
        if version not in ("", "-", "latest") and not parse_version(version):
            self.at(paths[0]).invalid(f"{quoted(version)} is not a version such as 1.33 or 1.33.2")
        return self.keep(paths[0], version)

    def number(self, path: str, low: int, high: int, default: int = 0, alias: str = "") -> int:
        value = self.get(path, default, alias)
        if value != default and not low <= value <= high:
            self.at(path).invalid(f"must be from {low} to {high}")
            return default
        return value

    def texts(self, path: str, rule: Rule) -> list[str]:
        """Read a list of distinct strings, whose order means nothing."""
        field = self.at(path)
        values = self.keep(path, sorted(field.items() or ()))
        for value in values:
            check(field, value, rule)
        if len(set(values)) < len(values):
            field.invalid("has a duplicate")
        return values

    def mapping(self, path: str, key_rule: Rule, value_rule: Rule) -> dict[str, str]:
        field = self.at(path)
        values = {str(k): v for k, v in (field.mapping() or {}).items() if v is not None}
        for key, value in values.items():
            check(field, key, key_rule)
            check(field.entry(key), str(value), value_rule)
        return self.keep(path, values)

    def cloud_labels(self, path: str) -> dict[str, str]:
        labels = self.mapping(path, _cloud_label_key, _cloud_label_value)
        if OWNER_KEY in labels:
            self.at(path).invalid(f"the label {OWNER_KEY} is netctl's own")
        if len(labels) > _MOST_LABELS:
            self.at(path).invalid(f"has more than {_MOST_LABELS} labels")
        return labels

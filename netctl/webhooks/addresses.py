"""IP addresses and CIDRs as Go reads them. Python's `ipaddress` alone differs at the edges."""

import ipaddress
import re
from collections.abc import Sequence
from typing import NamedTuple

_LONGEST_ADDRESS = len("ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255")
_CIDR = re.compile(r"([0-9a-fA-F:.]+)/0*([0-9]{1,3})")


class Cidr(NamedTuple):
    """A range of addresses. `canonical` says that it was written with no host bits set."""

    version: int
    first: int
    last: int
    canonical: bool

    def contains(self, other: "Cidr") -> bool:
        """Say whether all of `other` lies inside. A range contains itself."""
        return (
            self.version == other.version and self.first <= other.first <= other.last <= self.last
        )

    def overlaps(self, other: "Cidr") -> bool:
        """Say whether the two share an address."""
        return self.contains(other) or other.contains(self)


def parse_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Parse an address, less the `%zone` (any text) that IPv6 may have. None if it is not one."""
    host, percent, zone = text.partition("%")
    if len(host) > _LONGEST_ADDRESS or (percent and not (zone and ":" in host)):
        return None
    try:
        return ipaddress.IPv6Address(host) if ":" in host else ipaddress.IPv4Address(host)
    except ValueError:
        return None


def parse_cidr(text: str | None) -> Cidr | None:
    """Parse `address/length`. None for all else, such as a mask, a zone or IPv4-mapped IPv6."""
    match = _CIDR.fullmatch(text or "")
    address = parse_address(match[1]) if match else None
    if not match or address is None or getattr(address, "ipv4_mapped", None) is not None:
        return None
    host_bits = address.max_prefixlen - int(match[2])
    if host_bits < 0:
        return None
    value, hosts = int(address), (1 << host_bits) - 1
    return Cidr(address.version, value & ~hosts, value | hosts, not value & hosts)


def earlier_overlaps(ranges: Sequence[Cidr]) -> dict[int, int]:
    """Map the position of each range that overlaps an earlier one to the first such position.

    Two CIDRs are nested or apart, so one sorted sweep finds them all without comparing each pair.
    """
    around = list(range(len(ranges)))  # The first position among a range and those around it.
    within = around.copy()  # The same among a range and those inside it.
    enclosing: list[int] = []

    def leave() -> None:
        inner = enclosing.pop()
        if enclosing:
            within[enclosing[-1]] = min(within[enclosing[-1]], within[inner])

    for i in sorted(around, key=lambda i: (ranges[i].version, ranges[i].first, -ranges[i].last)):
        while enclosing and not ranges[enclosing[-1]].contains(ranges[i]):
            leave()
        if enclosing:
            around[i] = min(i, around[enclosing[-1]])
        enclosing.append(i)
    while enclosing:
        leave()
    return {i: first for i, first in enumerate(map(min, around, within)) if first < i}

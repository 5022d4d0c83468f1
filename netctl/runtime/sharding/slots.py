"""The slots that keys hash into. A group of slots is an integer, with one bit for each."""

from collections.abc import Callable, Iterator
from typing import TypeAlias
from zlib import crc32

from netctl.api.model import Key
from netctl.base.errors import ConfigError

#: Enough for 100 replicas to differ by a tenth at most: each has 10 or 11.
SLOT_COUNT = 1024
ALL_SLOTS = (1 << SLOT_COUNT) - 1

Slots: TypeAlias = int
#: Gives keys that belong on one replica the same text.
ShardBy: TypeAlias = Callable[[Key], str]

_SAMPLE_KEYS = (Key("team-a", "shop.web-db-0"), Key("", "pool-b-node-17"))


def slot_of(key: Key, shard_by: ShardBy | None = None) -> int:
    """Return a key's slot. Replicas of different versions must agree, so this can never change."""
    text = shard_by(key) if shard_by else f"{key.namespace}/{key.name}"
    # CRC-32 is linear, so names that follow a pattern would bunch without the multiplication.
    return (crc32(text.encode()) * 0x9E3779B1 >> 22) % SLOT_COUNT


def describe_division(shard_by: ShardBy | None) -> str:
    """Return a text that differs, as far as can be told, between two ways to divide keys."""
    if shard_by is None:
        return "by key"
    results = [getattr(shard_by, "__qualname__", "")]
    for key in _SAMPLE_KEYS:
        try:
            result = shard_by(key)
        except Exception as error:  # it may expect names of a certain form
            result = type(error).__name__
        if not isinstance(result, str):
            raise ConfigError(f"shard_by must return a str, not {type(result).__name__}")
        results.append(result)
    return f"by {results}"


def lowest(slots: Slots, count: int) -> Slots:
    """Return the first `count` of these slots, or all of them if there are fewer."""
    rest = slots
    for _ in range(min(count, slots.bit_count())):
        rest &= rest - 1
    return slots ^ rest


def format_slots(slots: Slots) -> str:
    """Spell slots as ranges, such as `0-511,700`."""
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in _ranges(slots))


def parse_slots(text: str) -> Slots:
    """Read what `format_slots` wrote, or raise ValueError."""
    slots = 0
    for part in text.split(",") if text else ():
        start, _, end = part.partition("-")
        first, last = int(start), int(end or start)
        if not 0 <= first <= last < SLOT_COUNT:
            raise ValueError(f"{part} is no range of slots")
        slots |= (2 << last) - (1 << first)
    return slots


def _ranges(slots: Slots) -> Iterator[tuple[int, int]]:
    while slots:
        first = slots & -slots
        rest = slots & (slots + first)  # the carry clears the lowest run of ones
        yield first.bit_length() - 1, (slots ^ rest).bit_length() - 1
        slots = rest

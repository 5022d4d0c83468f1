"""Durations as Go spells them, such as `1h30m`, which is how Kubernetes stores them."""

import re
from datetime import timedelta
from fractions import Fraction

_NANOSECONDS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6}
_NANOSECONDS |= {"s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_NANOSECONDS)})")
_WHOLE = re.compile(rf"[-+]?(?:0|(?:{_PART.pattern})+)")


def parse_duration(text: str) -> timedelta:
    """Read a duration to the nearest microsecond, or raise `ValueError` or `OverflowError`."""
    if not _WHOLE.fullmatch(text):
        raise ValueError("not a duration")
    nanoseconds = sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in _PART.findall(text))
    length = timedelta(microseconds=round(nanoseconds / 1000))
    return -length if text.startswith("-") else length


def format_duration(length: timedelta) -> str:
    """Spell a duration in hours, minutes and seconds: `1h30m0s`, `1.5s`."""
    minutes, microseconds = divmod(abs(length) // timedelta(microseconds=1), 60 * 10**6)
    hours, minutes = divmod(minutes, 60)
    seconds = f"{microseconds // 10**6}.{microseconds % 10**6:06}".rstrip("0").removesuffix(".")
    head = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{'-' if length < timedelta() else ''}{head}{seconds}s"

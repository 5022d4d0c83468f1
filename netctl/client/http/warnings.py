"""The `Warning` headers in which the API server tells of deprecated APIs and doubtful fields."""

import re
from collections.abc import Iterable

from netctl.base.logs import get_logger

log = get_logger(__name__)

_REMEMBERED = 4096
# A proxy may have joined several headers into one.
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
# The server words these itself, from names alone. A webhook's or policy's could quote the data.
_WITHOUT_VALUES = ("unknown field ", "duplicate field ", "metadata.", "tls: ")


class WarningLog:
    """Logs each text once, as long as it is among the last few thousand."""

    def __init__(self) -> None:
        self._seen: dict[int, None] = {}

    def log(self, headers: Iterable[bytes], *, secret: bool) -> None:
        """Log one reply's warnings. `secret` says that its request wrote a Secret."""
        for escaped in _WARNING.findall(b",".join(headers).decode(errors="replace")):
            text = re.sub(r"\\(.)", r"\1", escaped)
            if secret and not text.startswith(_WITHOUT_VALUES):
                text = "(about a Secret, and withheld as it may quote the data)"
            if hash(text) not in self._seen:
                self._seen[hash(text)] = None
                log.warning("the API server warns", warning=text)
                if len(self._seen) > _REMEMBERED:
                    del self._seen[next(iter(self._seen))]

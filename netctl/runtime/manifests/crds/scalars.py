"""The schemas of single values, written so that the server admits only what Python can read.

The server's own formats are loose: `date-time` admits the year 0, and `duration` any text with
"3 days" in it. So each has a pattern as well.
"""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

from netctl.api import quantity
from netctl.api.codec import Json

ANYTHING: Json = {"x-kubernetes-preserve-unknown-fields": True}
RULES = "x-kubernetes-validations"

_YEAR = "([0-9]{3}[1-9]|[0-9]{2}[1-9]0|[0-9][1-9]00|[1-9]000)"
_DATE = _YEAR + "-[0-9]{2}-[0-9]{2}"
_HOUR_MINUTE = "([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_HOUR_MINUTE}:[0-5][0-9](\.[0-9]{{1,9}})?"
_ZONE = f"([Zz]|[+-]{_HOUR_MINUTE})"
_HEX = "[0-9a-fA-F]"
_AMOUNT = r"([0-9]{1,9}(\.[0-9]{0,9})?|\.[0-9]{1,9})"


def _text(pattern: str, **more: str) -> Json:
    return {"type": "string", **more, "pattern": f"^{pattern}$"}


def int_or_string() -> Json:
    """Return the schema that controller-gen gives `intstr.IntOrString`."""
    return {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}


#: By Python type. Copy one before changing it.
SCALARS: dict[type, Json] = {
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    bytes: {"type": "string", "format": "byte"},
    datetime: _text(f"{_DATE}[Tt]{_TIME}{_ZONE}", format="date-time"),
    date: _text(_DATE, format="date"),
    time: _text(f"{_TIME}{_ZONE}?"),
    timedelta: _text(f"[+-]?(0|({_AMOUNT}(ns|us|\u00b5s|ms|s|m|h)){{1,8}})", format="duration"),
    UUID: _text(f"{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}", format="uuid"),
    Decimal: _text(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,9})?"),
    quantity.Quantity: int_or_string()
    | {"pattern": quantity.PATTERN, "maxLength": quantity.MAX_LENGTH},
}

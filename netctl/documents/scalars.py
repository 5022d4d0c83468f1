"""What an unquoted YAML value means to kubectl, which agrees with neither YAML 1.1 nor 1.2.

`y` and `off` are booleans, `010` is 8 and `1e3` is 1000, but a date or `12:30` is text.
"""

import math
import re

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "~ null "))
    for word in words.split(" ")
    for spelling in (word, word.capitalize(), word.upper())
}
_NUMBER_STARTS = frozenset("+-.0123456789")
_INTEGER = re.compile(r"[-+]?(?:0x[0-9a-f]+|0o[0-7]+|0b[01]+|(0[0-7]*)|[1-9][0-9]*)", re.I)
_DECIMAL = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_LONGEST_INTEGER = 100


def plain_value(text: str) -> Scalar:
    """Read an unquoted value. Raises `ValueError` for a number that JSON cannot hold."""
    if text[:1] not in _NUMBER_STARTS:
        return _WORDS.get(text, text)
    digits = text if text.startswith("._") else text.replace("_", "")
    if len(digits) < _LONGEST_INTEGER and (match := _INTEGER.fullmatch(digits)):
        whole = int(digits, 8 if match[1] else 0)
        if -(2**63) <= whole < 2**64:
            return whole
    if _DECIMAL.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    if _NOT_FINITE.fullmatch(text):
        raise ValueError("infinity and NaN cannot be sent to Kubernetes; put the value in quotes")
    return text

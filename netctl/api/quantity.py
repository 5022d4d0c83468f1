"""Amounts such as `500m` and `2Gi`, as Kubernetes' `resource.Quantity` defines them."""

import functools
import re
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from netctl.base.text import quoted

_Notation = Literal["decimal", "binary", "exponent"]

#: What a quantity looks like, to Python and to the API server. Kubernetes' own pattern also lets
#: through exponents such as `1e1.5`, which no program can read.
PATTERN = r"^([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$"
MAX_LENGTH = 100

_NANO = 10**9
_DECIMAL = ("n", "u", "m", "", "k", "M", "G", "T", "P", "E")
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_LARGEST_BINARY = (2**63 - 1) * _NANO
_match = re.compile(PATTERN).fullmatch


@functools.total_ordering
class Quantity:
    """An exact amount of a resource, such as `Quantity("500m")` or `Quantity("2Gi")`.

    Quantities compare by value, add, subtract, and multiply by a number. `str()` gives
    Kubernetes' canonical spelling in the notation that was given: `1.5Gi` becomes `1536Mi`. As in
    Kubernetes, anything finer than `1n` is rounded away from zero, and an amount that is written
    with a binary suffix stops at 2**63 - 1. Text that is no quantity raises `ValueError`.
    """

    __slots__ = ("_nanos", "_notation")
    _nanos: int
    _notation: _Notation

    def __init__(self, amount: "str | int | float | Decimal | Quantity" = 0) -> None:
        self._nanos, self._notation = _parse(str(amount))
        if not isinstance(amount, str | Quantity):
            self._notation = "decimal"  # Python spells some numbers with an exponent

    @property
    def value(self) -> int:
        """The amount in whole units, such as bytes, rounded away from zero."""
        return _divide_up(self._nanos, _NANO)

    @property
    def milli_value(self) -> int:
        """The amount in thousandths, such as millicores, rounded away from zero."""
        return _divide_up(self._nanos, _NANO // 1000)

    def __float__(self) -> float:
        return self._nanos / _NANO

    def __bool__(self) -> bool:
        return self._nanos != 0

    def __str__(self) -> str:
        number, step = self._nanos, 0
        if not number:
            return "0"
        exact_in_binary = number % _NANO == 0 and 1024 * _NANO <= abs(number) <= _LARGEST_BINARY
        if self._notation == "binary" and exact_in_binary:
            number //= _NANO
            while number % 1024 == 0 and step < len(_BINARY) - 1:
                number, step = number // 1024, step + 1
            return f"{number}{_BINARY[step]}"
        while number % 1000 == 0:
            number, step = number // 1000, step + 1
        # Beyond the last suffix Go writes a wrong value, so an exponent is used there too.
        if self._notation != "exponent" and step < len(_DECIMAL):
            return f"{number}{_DECIMAL[step]}"
        exponent = 3 * step - 9
        return f"{number}e{exponent}" if exponent else str(number)

    def __repr__(self) -> str:
        return f"Quantity({str(self)!r})"

    def __hash__(self) -> int:
        return hash(Fraction(self._nanos, _NANO))  # equal to that of an equal int

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Quantity | int):
            return NotImplemented
        return self._nanos == _nanos_of(other)

    def __lt__(self, other: "Quantity | int") -> bool:
        if not isinstance(other, Quantity | int):
            return NotImplemented
        return self._nanos < _nanos_of(other)

    def __add__(self, other: "Quantity | int") -> "Quantity":
        if not isinstance(other, Quantity | int):
            return NotImplemented
        # Zero has no notation to speak of, so a sum of sizes that starts from it stays binary.
        like = other if not self and isinstance(other, Quantity) else self
        return like._with(self._nanos + _nanos_of(other))

    __radd__ = __add__

    def __neg__(self) -> "Quantity":
        return self._with(-self._nanos)

    def __sub__(self, other: "Quantity | int") -> "Quantity":
        return self + -other

    def __rsub__(self, other: int) -> "Quantity":
        return -self + other

    def __mul__(self, factor: int | float | Decimal) -> "Quantity":
        if not isinstance(factor, int | float | Decimal):
            return NotImplemented
        exact = Fraction(str(factor))  # 1.1 means eleven tenths, not the nearest float
        return self._with(_divide_up(self._nanos * exact.numerator, exact.denominator))

    __rmul__ = __mul__

    def _with(self, nanos: int) -> "Quantity":
        result = Quantity.__new__(Quantity)
        result._nanos, result._notation = nanos, self._notation
        return result


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> tuple[int, _Notation]:
    match = _match(text) if len(text) <= MAX_LENGTH else None
    if not match:
        raise ValueError(f"{quoted(text)} is not a quantity such as 500m, 1.5 or 2Gi")
    whole, _, decimals = match[1].partition(".")
    nanos, divisor, suffix = int(whole + decimals) * _NANO, 10 ** len(decimals), match[2] or ""
    if suffix.endswith("i"):
        nanos = _divide_up(nanos * 1024 ** _BINARY.index(suffix), divisor)
        notation: _Notation = "binary" if abs(nanos) >= _NANO else "decimal"
        return max(-_LARGEST_BINARY, min(nanos, _LARGEST_BINARY)), notation
    if suffix in _DECIMAL:
        exponent, notation = 3 * _DECIMAL.index(suffix) - 9, "decimal"
    else:
        exponent, notation = int(suffix[1:]), "exponent"
    return _divide_up(nanos * 10 ** max(exponent, 0), divisor * 10 ** max(-exponent, 0)), notation


def _nanos_of(amount: Quantity | int) -> int:
    return amount._nanos if isinstance(amount, Quantity) else amount * _NANO


def _divide_up(number: int, divisor: int) -> int:
    """Divide, and round away from zero."""
    return number // divisor if number < 0 else -(-number // divisor)

"""Rationals, from the numbers that people write and from floats, and back."""

import math
import re
import sys
from collections.abc import Mapping
from decimal import Decimal
from numbers import Rational, Real
from typing import Any, TypeAlias

import numpy as np
from flint import fmpq, fmpz
from numpy.typing import NDArray

from fubini.errors import Imprecise, ModelError

Array: TypeAlias = NDArray[Any]
Values: TypeAlias = Any  # of a formula that goes entry by entry: an array if an argument is one, and else a float
Columns: TypeAlias = Mapping[str, Array]
Random: TypeAlias = "np.random.Generator"

EPSILON = 2.0**-52  # the gap between 1 and the next double
TINY = 1e-290  # near it, floats begin to lose digits
MAX_DIGITS = 300_000  # of a numeral, which keeps it within the million bits allowed to any number
MAX_EXPONENT = 10_000  # far beyond any float, while a short numeral such as 1e999999999 cannot fill the memory

NUMERAL = re.compile(r"(?:\+|(-))?(?=\.?\d)(\d*)(?:/(\d+)|(?:\.(\d*))?(?:[eE]([-+]?\d+))?)", re.ASCII)
# Enough for the decimals that floats print, which are most numerals.
_POWERS_OF_TEN = [fmpz(10) ** k for k in range(32)]


def rational(value: object) -> fmpq:
    """Return a user's number exactly. A float is the shortest decimal that rounds to it, so `0.1` is 1/10."""
    if isinstance(value, float):
        return parse_number(float.__repr__(value))  # NumPy's subclass would follow the print options
    if isinstance(value, str):
        return parse_number(value.strip())
    if isinstance(value, fmpq | fmpz):
        return fmpq(value)
    if isinstance(value, Rational) and not isinstance(value, bool):
        return fmpq(int(value.numerator), int(value.denominator))
    if isinstance(value, Decimal):
        return parse_number(str(value))
    if isinstance(value, Real) and not isinstance(value, bool):
        return parse_number(_shortest(value))
    raise ModelError(f"expected a number, not {value!r:.60}")


def _shortest(value: Real) -> str:
    """Return the decimal that another library's float stands for. Its `str` may have fewer digits than it holds."""
    import numpy as np

    if isinstance(value, np.floating):
        return np.format_float_scientific(value, unique=True)
    double = float(value)
    return repr(double) if sys.float_info.min <= abs(double) < math.inf and value == double else str(value)


def parse_number(text: str) -> fmpq:
    """Return the value of a numeral such as `-2`, `0.5`, `1e-05` or `1/3`."""
    match = NUMERAL.fullmatch(text)
    if not match:
        raise ModelError(f"{text!r:.60} is not a finite number")
    if len(text) > MAX_DIGITS:
        raise ModelError(f"a number is above the limit of {MAX_DIGITS:,} digits")
    sign, whole, denominator, decimals, exponent = match.groups("")
    digits = sign + whole + decimals
    numerator = int(digits) if len(digits) < 500 else fmpz(digits)  # `int` refuses long text
    if denominator:
        if not fmpz(denominator):
            raise ModelError(f"division by zero in {text:.60}")
        return fmpq(numerator, fmpz(denominator))
    if not exponent and len(decimals) < len(_POWERS_OF_TEN):
        return fmpq(numerator, _POWERS_OF_TEN[len(decimals)])
    shift = float(exponent or 0)
    if abs(shift) > MAX_EXPONENT:
        raise ModelError(f"the exponent of the number {text:.60} is beyond the limit of {MAX_EXPONENT:,}")
    return numerator * fmpq(10) ** (int(shift) - len(decimals))


def decimal_text(value: fmpq) -> str | None:
    """Return a number's exact decimal, without an exponent, or None if it has none of a sensible length."""
    places = value.q.bit_length()  # enough for any product of twos and fives
    if places > MAX_EXPONENT:
        return None
    scaled = abs(value) * fmpz(10) ** places
    if scaled.q != 1:
        return None
    digits = str(scaled.p).zfill(places + 1)
    return f"{'-' if value < 0 else ''}{digits[:-places]}.{digits[-places:]}".rstrip("0").rstrip(".")


def binary_value(value: Any) -> fmpq:
    """Return what a float of any width is exactly. For 0.1 that is not 1/10, which `rational` gives."""
    return fmpq(*value.as_integer_ratio())


def magnitude(value: fmpq) -> int:
    """Return about the binary logarithm of a rational that is not zero.

    It is the bits of the numerator less those of the denominator, so `2**(m - 1) < |value| < 2**(m + 1)`.
    """
    return int(value.p.bit_length() - value.q.bit_length())


def logarithm(value: fmpq) -> float:
    """Return the natural logarithm of a rational of any size that is not negative.

    Near one it is `log1p(value - 1)`, with the difference exact. Beyond floats it is `log(value / 2**k) + k * log(2)`.
    """
    if not value:
        return -math.inf
    if abs(value - 1) < fmpq(1, 2):
        return math.log1p(float(value - 1))
    shift = size if abs(size := magnitude(value)) > 1000 else 0  # which brings it into the range of a float
    return math.log(float(value / fmpq(2) ** shift)) + shift * math.log(2)


def nearest_float(value: fmpq) -> float:
    """Round a rational, to an infinity if it is too large."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def rounded(values: Any, dtype: Any = "float64") -> Array:
    """Round rationals. Raise `Imprecise` if one is too large for a float.

    A float wider than a double is the sum of two doubles: the nearest one, and the nearest to what that leaves.
    """
    exact = np.asarray(values, object)
    try:
        result = exact.astype(float)
    except OverflowError:
        raise Imprecise from None
    if dtype == "float64":
        return result
    rest = exact - np.frompyfunc(binary_value, 1, 1)(result)
    return result.astype(dtype) + rest.astype(float)  # type: ignore[no-any-return]

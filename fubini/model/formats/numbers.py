"""Exact rationals from the numbers that people write, and back."""

import math
import re
import sys
from decimal import Decimal
from numbers import Rational, Real

from flint import fmpq, fmpz

from fubini.errors import ModelError

MAX_DIGITS = 300_000
MAX_EXPONENT = 10_000

NUMERAL = re.compile(r"(?:\+|(-))?(?=\.?\d)(\d*)(?:/(\d+)|(?:\.(\d*))?(?:[eE]([-+]?\d+))?)", re.ASCII)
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

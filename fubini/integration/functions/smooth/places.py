"""Places on a line to 32 digits, each the sum of the real and the imaginary part of a complex number.

Only the distances between places are ever rounded to doubles. So a spike far from zero keeps its shape, and a density
that is infinite at an end is followed right up to it. NumPy sorts such numbers in the order of their sums.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from flint import fmpq

from fubini.errors import Imprecise
from fubini.model.numbers import Array, binary_value

NOISE = 2.0**-98  # of the terms of a sum, below which it is zero but for rounding
_SPLITTER = 2.0**27 + 1


def place(value: fmpq) -> complex:
    """Return a rational as a place."""
    try:
        high = float(value)
    except OverflowError:
        raise Imprecise from None
    return complex(high, float(value - binary_value(high)))


def places(values: Iterable[fmpq]) -> Array:
    """Return some rationals as places."""
    return np.array(list(map(place, values)), complex)


def exact(value: complex) -> fmpq:
    """Return a place as a rational."""
    return binary_value(float(value.real)) + binary_value(float(value.imag))


def _joined(high: Any, low: Any) -> Array:
    result = np.empty(np.shape(high), complex)
    result.real = total = high + low
    result.imag = low - (total - high)
    return result


def plus(left: Any, right: Any) -> Array:
    """Return a sum, by Knuth's recovery of the rounding error of a + b."""
    a, b = left.real, right.real
    total = a + b
    part = total - a
    return _joined(total, (a - (total - part)) + (b - part) + (left.imag + right.imag))


def times(left: Any, right: Any) -> Array:
    """Return a product, by Dekker's splitting of each double into halves whose products are exact."""
    (a, b), (c, d), product = _halves(left.real), _halves(right.real), left.real * right.real
    return _joined(
        product, (a * c - product) + a * d + b * c + b * d + (left.real * right.imag + left.imag * right.real)
    )


def _halves(values: Any) -> tuple[Any, Any]:
    scaled = _SPLITTER * values
    high = scaled - (scaled - values)
    return high, values - high


def distance(start: Any, end: Any, noise: Any = 0.0) -> Array:
    """Return `end - start` as doubles, and zero where that is below the `noise`."""
    difference = end - start
    gaps = difference.real + difference.imag
    return gaps * (abs(gaps) > noise)  # type: ignore[no-any-return]

"""Rounded numbers of any magnitude, each with a bound on its error.

FLINT's own balls would take their precision from a global setting, which belongs to the host program.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from flint import fmpq

from fubini.circuits.encoding import Row
from fubini.errors import MassError
from fubini.integration.choices import exact_log
from fubini.integration.functions.hexadecimal import write_rationals
from fubini.integration.functions.interface import Function
from fubini.model.numbers import EPSILON, Array, Columns, binary_value

_BITS = 128  # twice the digits of the widest float, so that a long chain of operations adds no error to speak of
_TWO = fmpq(2)
_LOG_TWO = fmpq(0xB17217F7D1CF79ABC9E3B39803F2F6AF40F34326, 2**160)
_MAX_EXPONENT = 2**27  # of a number that a rational is to hold


class Ball(Function):
    """A number within `error * 2**exponent` of `digits * 2**exponent`."""

    __slots__ = ("digits", "error", "exponent")
    is_exact, names = False, ()

    def __init__(self, digits: int, error: int, exponent: int) -> None:
        """Keep `_BITS` digits. Dropping the rest adds two units of error: one for each number that is floored."""
        if (excess := (abs(digits) | error).bit_length() - _BITS) > 0:
            digits, error, exponent = digits >> excess, (error >> excess) + 2, exponent + excess
        self.digits, self.error, self.exponent = digits, error, exponent

    @classmethod
    def around(cls, centre: Any, radius: Any = 0, exponent: int = 0) -> "Ball":
        """Return `(centre +- radius) * 2**exponent`, for rationals or finite floats of any width."""
        (p, q), (r, s) = _ratio(centre), _ratio(radius)
        sizes = [a.bit_length() - b.bit_length() for a, b in ((p, q), (r, s)) if a]
        shift = _BITS - 1 - max(sizes, default=0)
        up, down = max(shift, 0), max(-shift, 0)
        digits, rest = divmod(p << up, q << down)
        return cls(digits, -((-r << up) // (s << down)) + bool(rest), exponent - shift)

    def __bool__(self) -> bool:
        """Tell whether the number may differ from zero."""
        return bool(self.digits or self.error)

    def __neg__(self) -> "Ball":
        return Ball(-self.digits, self.error, self.exponent)

    def __add__(self, other: "Ball | fmpq | int") -> "Ball":
        """Return a sum, whose error is the sum of the errors."""
        high, low = self, other if isinstance(other, Ball) else Ball.around(other)
        if not high or not low:
            return high or low
        if high.exponent < low.exponent:
            high, low = low, high
        if (gap := high.exponent - low.exponent) > 4 * _BITS:  # the smaller is then below the last of `_BITS` digits
            return Ball(high.digits << _BITS, (high.error << _BITS) + 1, high.exponent - _BITS)
        return Ball((high.digits << gap) + low.digits, (high.error << gap) + low.error, low.exponent)

    def __sub__(self, other: "Ball | fmpq | int") -> "Ball":
        return self + -other

    def __rsub__(self, other: fmpq | int) -> "Ball":
        return -self + other

    def __mul__(self, other: "Ball | fmpq | int") -> "Ball":
        """Return a product, whose error is `da * (|b| + db) + db * |a|`."""
        other = other if isinstance(other, Ball) else Ball.around(other)
        error = self.error * (abs(other.digits) + other.error) + other.error * abs(self.digits)
        return Ball(self.digits * other.digits, error, self.exponent + other.exponent)

    def reciprocal(self) -> "Ball":
        """Return 1 / x, whose error is at most r / (|c| (|c| - r)). The ball must not hold zero."""
        size, unit = abs(self.digits), 1 << 2 * _BITS
        return Ball(
            unit // self.digits, unit * self.error // (size * (size - self.error)) + 2, -self.exponent - 2 * _BITS
        )

    __radd__, __rmul__ = __add__, __mul__

    def logs(self, columns: Columns) -> Array:
        return np.array(exact_log(centre(self)))

    def encode(self) -> Row:
        return ["ball", write_rationals([centre(self), radius(self)])]


Number: TypeAlias = fmpq | Ball


def _ratio(value: Any) -> tuple[int, int]:
    return (int(value.p), int(value.q)) if isinstance(value, fmpq) else value.as_integer_ratio()


def _unit(ball: Ball) -> fmpq:
    if abs(ball.exponent) > _MAX_EXPONENT and ball:
        raise MassError("a mass is beyond 10**40,000,000 or below its inverse, which is the limit even for logarithms")
    return _TWO**ball.exponent if ball else _TWO


def centre(number: Number) -> fmpq:
    """Return a number without its error."""
    return number.digits * _unit(number) if isinstance(number, Ball) else number


def radius(number: Number) -> fmpq:
    """Return the bound on a number's error."""
    return number.error * _unit(number) if isinstance(number, Ball) else fmpq(0)


def exponential(power: fmpq, error: float = 0) -> Number:
    """Return exp(power) with a relative error, as `exp(power - k * log(2)) * 2**k` for the nearest whole k."""
    if not power and not error:
        return fmpq(1)
    twos = int((power / _LOG_TWO).floor())
    value = math.exp(float(power - twos * _LOG_TWO))
    return Ball.around(value, value * (error + EPSILON), twos)


def log_size(number: Number) -> tuple[fmpq, float]:
    """Return the logarithm of the size of a number that may not be zero, and the relative error of that size."""
    ball = number if isinstance(number, Ball) else Ball.around(number)
    size = max(abs(ball.digits), ball.error)
    fraction, bits = math.frexp(size)
    logarithm = binary_value(math.log(fraction)) + (bits + ball.exponent) * _LOG_TWO
    return logarithm, (ball.error + size - abs(ball.digits)) / size + EPSILON


def quotient(numerator: Number, denominator: Number) -> Number:
    """Return a ratio, whose denominator must be known not to be zero."""
    if not numerator:
        return numerator
    return numerator * (denominator.reciprocal() if isinstance(denominator, Ball) else 1 / denominator)


def is_within(number: Number, share: float) -> bool:
    """Tell whether a number's error is at most a share of its size."""
    return not isinstance(number, Ball) or number.error <= abs(number.digits) * share


ENDLESS = Ball.around(1, 1, 10**6)
"""The length of an infinite range. That is no error yet, since a factor further out may rule its case out."""


def is_endless(number: Number) -> bool:
    """Tell whether `ENDLESS` has survived in a number."""
    return isinstance(number, Ball) and number.exponent > ENDLESS.exponent // 2 and not is_within(number, 0.5)

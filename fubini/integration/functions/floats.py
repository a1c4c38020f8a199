"""Arrays of rounded numbers of any magnitude, with their errors."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from fubini.integration.choices import signed_log
from fubini.integration.functions.balls import Ball, Number
from fubini.model.numbers import EPSILON, Array, binary_value

_MAX_DRIFT = 450  # so that a product of two neither overflows nor underflows
_SHALLOW = 60  # nats, within which all logarithms may as well have the error of the largest
_NONE, _NEAR_NONE = -1e300, -1e200  # the exponent of zero, and one that only a zero is below


class Floats(NamedTuple):
    """`values * 2**exponents`, each within `error` of itself and, if there are any, within its one of `radii` more.

    Most arrays have a single exponent and no radii, and then an operation on them is one on their values. Those that
    are not zero lie within 2**drift of one. Without radii, none is negative.
    """

    values: Array
    exponents: Any = 0.0
    error: float = 0.0
    radii: Array | None = None
    drift: float = 0.0

    @classmethod
    def of_doubles(cls, values: Array) -> "Floats":
        """Return some floats that have each been rounded once."""
        return cls(values, 0.0, EPSILON, 0 * values if values.min() < 0 else None).normalised()

    @classmethod
    def of_logs(cls, logs: Array, error: float) -> "Floats":
        """Return the numbers whose logarithms have an absolute `error`, besides that of their own rounding."""
        sizes = abs(np.where(logs > -np.inf, logs, 0))
        if (deepest := sizes.max()) < _SHALLOW:
            return cls(np.exp(logs), 0.0, error + 4 * EPSILON * deepest, None, 1.5 * deepest)
        exponents = np.floor(logs.clip(_NONE) / math.log(2))
        values = np.exp((logs - exponents * math.log(2)).clip(None, 1))
        return cls(values, exponents, error, values * np.minimum(4 * EPSILON * sizes, 1), 2)

    @classmethod
    def of_numbers(cls, numbers: Array) -> "Floats":
        """Return some rationals and balls. Radii that are all small beside their values become one `error`."""
        balls = [number if isinstance(number, Ball) else Ball.around(number) for number in numbers.flat]
        rows = [(float(ball.digits), float(ball.error), ball.exponent) for ball in balls]
        values, radii, exponents = np.array(rows, float).T.reshape(3, *numbers.shape)
        if (radii <= 2.0**-44 * values).all():
            return cls(values, exponents, EPSILON + np.max(radii / values.clip(1))).normalised()
        return cls(values, exponents, EPSILON, radii).normalised()

    def normalised(self) -> "Floats":
        """Return the same numbers with values near one, and with a single exponent if that will do."""
        sizes = abs(self.values) if self.radii is None else abs(self.values) + self.radii
        own = np.frexp(sizes)[1]
        exponents = np.where(sizes > 0, own + self.exponents, _NONE)
        top = exponents.max()
        if (drift := top - np.min(exponents, where=sizes > 0, initial=top) + 1) < _MAX_DRIFT / 2:
            own, exponents = np.where(sizes > 0, top - self.exponents, 0).astype(np.int32), top
        else:
            drift = 1
        radii = None if self.radii is None else np.ldexp(self.radii, -own)
        return Floats(np.ldexp(self.values, -own), exponents, self.error, radii, drift)

    def arranged(self, arrange: Callable[[Array], Array]) -> "Floats":
        """Return the array reshaped or indexed."""
        exponents = self.exponents
        if np.ndim(exponents):
            exponents = arrange(np.broadcast_to(exponents, self.values.shape))
        radii = None if self.radii is None else arrange(self.radii)
        return Floats(arrange(self.values), exponents, self.error, radii, self.drift)

    def _spread(self) -> Array:
        return abs(self.values) * self.error + (0 if self.radii is None else self.radii)

    def times(self, other: "Floats") -> "Floats":
        """Return a product, whose error is `da * (|b| + db) + db * |a|`."""
        values = self.values * other.values
        exponents, drift = self.exponents + other.exponents, self.drift + other.drift
        if self.radii is None and other.radii is None:
            product = Floats(values, exponents, self.error + other.error + EPSILON / 2, None, drift)
        else:
            radii = self._spread() * (abs(other.values) + other._spread()) + other._spread() * abs(self.values)
            product = Floats(values, exponents, EPSILON / 2, radii, drift)
        return product if drift < _MAX_DRIFT else product.normalised()

    def plus(self, other: "Floats") -> "Floats":
        """Return a sum: at once if one exponent suits both and neither has radii, and else along a further axis."""
        ours, theirs = self._with_zero_least(), other._with_zero_least()
        top = np.maximum(ours.exponents, theirs.exponents)
        error, drift = max(ours.error, theirs.error), max(ours.drift, theirs.drift)
        is_plain = ours.radii is None and theirs.radii is None
        if is_plain and not np.ndim(top):
            gap = abs(ours.exponents - theirs.exponents) if min(ours.exponents, theirs.exponents) > _NEAR_NONE else 0
            if drift + 1 + gap < _MAX_DRIFT:
                values = ours.values * 2.0 ** (ours.exponents - top) + theirs.values * 2.0 ** (theirs.exponents - top)
                return Floats(values, top, error + EPSILON / 2, None, drift + 1 + gap)
        values = np.stack(np.broadcast_arrays(ours.values, theirs.values))
        exponents = np.stack([np.broadcast_to(each.exponents, values.shape[1:]) for each in (ours, theirs)])
        if is_plain:
            return Floats(values, exponents, error, None, drift).summed(0)
        radii = np.stack(np.broadcast_arrays(ours._spread(), theirs._spread()))
        return Floats(values, exponents, 0, radii, drift).summed(0)

    def _with_zero_least(self) -> "Floats":
        """An array of zeros may have any exponent, which must not decide that of a sum."""
        return self if np.ndim(self.exponents) or self.values.any() else self._replace(exponents=_NONE)

    def summed(self, axis: int) -> "Floats":
        """Return the sums along an axis. Their rounding is taken as `eps * sqrt(n)`, as for random errors."""
        length = self.values.shape[axis]
        rounding, drift = EPSILON * length**0.5 / 2, self.drift + math.log2(length)
        if self.radii is None and not np.ndim(self.exponents):
            return Floats(self.values.sum(axis), self.exponents, self.error + rounding, None, drift)
        sizes = self.values if self.radii is None else abs(self.values) + self.radii
        exponents = np.where(sizes, self.exponents, _NONE)
        top = exponents.max(axis, keepdims=True)
        units, top = np.exp2(exponents - top), top.squeeze(axis)
        if self.radii is None:
            return Floats((self.values * units).sum(axis), top, self.error + rounding).normalised()
        radii = ((self._spread() + rounding * abs(self.values)) * units).sum(axis)
        return Floats((self.values * units).sum(axis), top, 0, radii).normalised()

    def numbers(self) -> Array:
        """Return the array of balls."""
        return np.asarray(_to_numbers(self.values, self._spread(), self.exponents), object)

    def logs(self) -> Array:
        """Return the signed logarithms."""
        return signed_log(self.values) + self.exponents * math.log(2)  # type: ignore[no-any-return]


def _number(value: float, radius: float, exponent: float) -> Number:
    if not radius:
        return binary_value(value) * fmpq(2) ** int(exponent) if value else fmpq(0)
    return Ball.around(value, radius, int(exponent))


_to_numbers = np.frompyfunc(_number, 3, 1)

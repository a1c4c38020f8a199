"""Exact convolutions, by truncated powers.

A piecewise polynomial is a sum of terms `c * (x - knot)**(order - 1) / (order - 1)!` that start at their knots.
Convolving two terms multiplies their coefficients and adds their knots and their orders.
"""

import functools
import math
import operator
from collections.abc import Sequence
from itertools import accumulate, count
from typing import NamedTuple

from flint import fmpq, fmpq_poly, fmpz, fmpz_poly

from fubini.integration.functions.piecewise import NOTHING, Piecewise
from fubini.model.ranges import form_range
from fubini.model.terms import Box, Form, Interval
from fubini.runtime.budget import tick

_ORDER_BITS = 24  # of a key, below its knot, so that one addition adds both; orders must add up to less than 2**24
_ORDER_MASK = (1 << _ORDER_BITS) - 1

Spline = dict[int, int]
"""The coefficient of each term, by `knot << _ORDER_BITS | order`."""


class Summands(NamedTuple):
    """Splines in `unit * (s - start)`, whose convolution times `factor` is the density of a sum s."""

    splines: list[Spline]
    unit: int
    start: fmpq
    factor: fmpq

    def size(self, every: int = 1) -> int:
        """Return a bound on the knots in the convolution of every so-manieth spline."""
        splines = self.splines[::every]
        return min(math.prod(map(len, splines)), 1 + sum([max(spline) >> _ORDER_BITS for spline in splines]))


@functools.lru_cache(maxsize=2**12)
def _terms(function: Piecewise) -> list[tuple[fmpq, int, fmpq]]:
    """Return the knot, the order and the coefficient of each term of a piecewise polynomial.

    The coefficient of order n at a knot is the jump there in the derivative of order n - 1.
    """
    terms = []
    for knot, before, after in zip(function.points, [NOTHING, *function.polynomials], [*function.polynomials, NOTHING]):
        taylor = (after - before)(fmpq_poly([knot, 1])).coeffs()
        for order, (c, factorial) in enumerate(zip(taylor, accumulate(count(1), operator.mul, initial=fmpz(1))), 1):
            tick()
            terms += [(knot, order, c * factorial)] if c else []
    return terms


@functools.lru_cache(maxsize=2**12)
def _scaled_terms(function: Piecewise, a: int) -> tuple[list[tuple[fmpq, int, fmpq]], fmpq, int]:
    """Return the terms of the density of `a * x` with knots from zero, the first knot, and their denominator.

    The density is `f(s / a) / |a|`, so a term (knot, n, c) becomes `(a * knot, n, c / a**n)`, for either sign of a.
    """
    terms = _terms(function)
    start = terms[0 if a > 0 else -1][0] * a
    scaled = [(knot * a - start, order, c / fmpz(a) ** order) for knot, order, c in terms]
    return scaled, start, math.lcm(*[int(knot.q) for knot, _, _ in scaled])


def summands(parts: Sequence[tuple[int, Piecewise]]) -> Summands | None:
    """Prepare the density of the sum of `a * x` over independent x, in integers. Return None if it is zero."""
    if not all(any(function.polynomials) for _, function in parts):
        return None
    scaled = [_scaled_terms(function, a) for a, function in parts]
    start = sum([start for _, start, _ in scaled], fmpq(0))
    unit = math.lcm(int(start.q), *[denominator for _, _, denominator in scaled])
    splines, factor = [], fmpq(unit)
    for terms, _, _ in scaled:
        tick()
        content = terms[0][2] / fmpz(unit) ** terms[0][1]
        ratios = [c / fmpz(unit) ** order / content for _, order, c in terms]
        common = math.lcm(*[int(ratio.q) for ratio in ratios])
        keys = [int((knot * unit).p) << _ORDER_BITS | order for knot, order, _ in terms]
        splines.append({key: int((ratio * common).p) for key, ratio in zip(keys, ratios)})
        factor *= content / common
    return Summands(splines, unit, start, factor)


def _convolve(splines: Sequence[Spline], before: float = math.inf) -> list[tuple[int, int, int]]:
    """Return the knot, the order and the coefficient of the terms of a convolution that start before a point."""
    limit = before * (1 << _ORDER_BITS)
    total = {0: 1}
    for spline in splines:
        previous, total = total, {}
        for shift, factor in spline.items():
            tick()
            for key, coefficient in previous.items():
                if (key := key + shift) < limit:
                    total[key] = total.get(key, 0) + factor * coefficient
    return [(key >> _ORDER_BITS, key & _ORDER_MASK, c) for key, c in sorted(total.items()) if c]


def density(sum_: Summands, name: str, bounds: Interval) -> Piecewise:
    """Return the density of a sum, which the bounds must hold."""
    jumps = []
    for knot, order, coefficient in _convolve(sum_.splines):
        tick()
        point = sum_.start + fmpq(knot, sum_.unit)
        power = fmpq_poly([-point * sum_.unit, sum_.unit]) ** (order - 1)
        jumps.append((point, power * (sum_.factor * coefficient / math.factorial(order - 1))))
    return Piecewise.from_jumps(name, bounds, jumps)


def density_at_zero(sum_: Summands) -> fmpq:
    """Return the density of a sum of two or more reals at zero.

    The two halves of the sum meet in the middle, so the work is the square root of the number of knots.

    Convolving with a term of order n integrates n times. So with A[n] the n-th integral of the first half, it is

        sum over the terms (knot, n, c) of the second half of c * A[n](point - knot),

    where the point is zero in the splines' coordinate.
    """
    point = int((-sum_.start * sum_.unit).p)
    first, second = _convolve(sum_.splines[::2], point), _convolve(sum_.splines[1::2], point)
    if not first or not second:
        return fmpq(0)
    lift = max([order for _, order, _ in second])
    degree = max([order for _, order, _ in first]) + lift - 1
    integrated, total, used = fmpz_poly([]), fmpz(0), 0  # the first half integrated `lift` times, times degree!
    for knot, order, coefficient in reversed(second):
        tick()
        while used < len(first) and first[used][0] + knot < point:
            start, their_order, factor = first[used]
            exponent = their_order + lift - 1
            integrated += fmpz_poly([-start, 1]) ** exponent * (factor * math.perm(degree, degree - exponent))
            used += 1
        polynomial = integrated
        for _ in range(lift - order):
            polynomial = polynomial.derivative()
        total += coefficient * polynomial(point - knot)
    return sum_.factor * total / math.factorial(degree)


def uniform_cdf(form: Form, box: Box, bound: fmpq, below: bool = True) -> fmpq:
    """Return the share of a box on which a linear form is below a bound, or else above it.

    A uniform density is two steps, and convolving with one more step integrates. The nearer end has the fewer knots.
    """
    least, greatest = form_range(form, box)
    if not least < bound < greatest:
        return fmpq(int((bound >= greatest) == below))
    reach, is_lower = min((bound - least, True), (greatest - bound, False))
    widths = [abs(a) * (box[name][1] - box[name][0]) for name, a in form]
    unit = math.lcm(int(reach.q), *[int(width.q) for width in widths])
    knots = sorted([int((width * unit).p) for width in widths], reverse=True)
    steps = [{1: 1, knot << _ORDER_BITS | 1: -1} for knot in knots]
    share = density_at_zero(Summands([*steps, {1: 1}], unit, -reach, fmpq(1, math.prod(knots))))
    return share if is_lower == below else 1 - share

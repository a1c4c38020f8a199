"""The range of an expression, by interval arithmetic."""

from collections.abc import Iterable

from flint import fmpq

from fubini.model.numbers import magnitude
from fubini.model.terms import (
    Add,
    Box,
    Call,
    Interval,
    Ite,
    Parameter,
    Polynomial,
    Power,
    Term,
    own_reals,
    value_arguments,
)
from fubini.model.variables import INFINITE, is_infinite
from fubini.runtime.walk import postorder


def value_range(expression: Term, box: Box) -> Interval:
    """Return an interval that holds the values of an expression on a box."""
    if type(expression) is Polynomial:
        return _sum(_monomial_ranges(expression, box))
    return _ranges([expression], box)[expression]


def wide_range(expression: Term, box: Box) -> Interval:
    """As `value_range`, on a box whose open ends are at `INFINITE`. So are those of the result."""
    low, high = value_range(expression, box)
    return -INFINITE if is_infinite(low) else low, INFINITE if is_infinite(high) else high


def frame(bounds: Interval) -> tuple[fmpq, int]:
    """Return an origin, and a power of two as the unit, in which a real lies within [-1, 1].

    Zero stays the origin unless it is far away, since shifting a polynomial makes it dense and can make it cancel.
    """
    low, high = bounds
    nearest = min(max(low, fmpq(0)), high)
    origin = nearest if abs(nearest) > high - low else fmpq(0)
    reach = max(high - origin, origin - low)
    return origin, magnitude(reach) + (reach > fmpq(2) ** magnitude(reach))


def has_negative_summand(expressions: Iterable[Term], box: Box) -> bool:
    """Tell whether any sum of several reals within some expressions has a term that may be negative on a box."""
    ranges = _ranges(expressions, box)
    summands = [ranges[arg] for term in ranges if type(term) is Add for arg in term.args]
    for term in ranges:
        if type(term) is Polynomial and len(term.coefficients) > 1 and len(list(own_reals(term))) > 1:
            summands += _monomial_ranges(term, box)
    return any(low < 0 for low, _ in summands)


def _ranges(expressions: Iterable[Term], box: Box) -> dict[Term, Interval]:
    ranges: dict[Term, Interval] = {}
    for term in postorder(expressions, value_arguments):
        if type(term) is Polynomial:
            ranges[term] = _sum(_monomial_ranges(term, box))
        elif type(term) is Power:
            ranges[term] = _power(ranges[term.args[0]], term.exponent)
        elif type(term) in (Parameter, Call):
            ranges[term] = fmpq(0), fmpq(1)  # only its sign is known
        elif type(term) is Ite:
            ends = ranges[term.args[1]] + ranges[term.args[2]]
            ranges[term] = min(ends), max(ends)
        else:
            parts = [ranges[arg] for arg in term.args]
            ranges[term] = _sum(parts) if type(term) is Add else _product(parts)
    return ranges


def _monomial_ranges(polynomial: Polynomial, box: Box) -> list[Interval]:
    if polynomial.degree == 1:
        return [_scaled(box[m[0][0]], c) if m else (c, c) for m, c in polynomial.coefficients.items()]
    return [_product([(c, c), *[_power(box[x], k) for x, k in m]]) for m, c in polynomial.coefficients.items()]


def _scaled(interval: Interval, factor: fmpq) -> Interval:
    low, high = interval[0] * factor, interval[1] * factor
    return (low, high) if factor > 0 else (high, low)


def _power(base: Interval, exponent: int) -> Interval:
    values = [end**exponent for end in base] + [fmpq(0)] * bool(base[0] < 0 < base[1])
    return min(values), max(values)


def _sum(parts: list[Interval]) -> Interval:
    return sum([low for low, _ in parts], fmpq(0)), sum([high for _, high in parts], fmpq(0))


def _product(parts: list[Interval]) -> Interval:
    low = high = fmpq(1)
    for part in parts:
        corners = [a * b for a in (low, high) for b in part]
        low, high = min(corners), max(corners)
    return low, high


def form_range(form: Iterable[tuple[str, int]], box: dict[str, tuple[fmpq, fmpq]]) -> tuple[fmpq, fmpq]:
    """Return the least and the greatest value of a linear form on a box.

    Each is at a corner: the least takes a real's low end where its coefficient is positive, and else its high end.
    """
    least = greatest = fmpq(0)
    for name, a in form:
        low, high = box[name] if a > 0 else box[name][::-1]
        least, greatest = least + a * low, greatest + a * high
    return least, greatest

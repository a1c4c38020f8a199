"""Sums and products of curves, and their making from exact polynomials."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from flint import fmpq, fmpq_poly

from fubini.integration.functions.balls import Number, centre, radius
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.fitting import HEADROOM, Draft, fit
from fubini.integration.functions.curves.grids import overlay
from fubini.integration.functions.curves.monomials import Monomials
from fubini.integration.functions.curves.series import from_monomials, greatest, rule, transform
from fubini.integration.precision import Accuracy
from fubini.model.numbers import Array, magnitude, rounded
from fubini.model.terms import Interval
from fubini.runtime.budget import tick

_TWO = fmpq(2)
_KEPT_BITS = 128  # of an exact coefficient before it is rounded: twice the digits of the widest float
_TAYLOR_TERMS = 48  # twice the longest series that is kept
_ROUNDINGS = 4  # of a coefficient: its numerator, its denominator, their quotient and the change of basis


def _together(
    left: Curve, right: Curve | Monomials, extra: Array, terms: int
) -> tuple[Array, Array, list[tuple[Array, Array]]]:
    """Sample two curves on one grid."""
    points, (left_ranks, right_ranks, _) = overlay(left.points, right.points, extra)
    widths, nodes = rounded(points[1:] - points[:-1], left.dtype), rule(terms, left.dtype)
    return points, widths, [c.resample(points, widths, r, nodes) for c, r in ((left, left_ranks), (right, right_ranks))]


def multiply(left: Curve, right: Curve | Monomials, accuracy: Accuracy) -> Curve:
    """Return a product.

    Both are evaluated at enough Gauss nodes to determine the product on each piece. With errors df and dg, its own is

        (|f| + df) * dg + df * |g| + noise(f) * |g| + noise(g) * |f|,

    where the last two terms are taken at their greatest on the piece.
    """

    def sample(extra: Array) -> Draft:
        points, widths, ((f, i), (g, j)) = _together(left, right, extra, left.terms + right.terms - 1)
        values, f, g = f * g, abs(f), abs(g)
        noise = left.noise[i] * greatest(g[:, 0]) + right.noise[j] * greatest(f[:, 0])
        values[:, 1] = (f[:, 0] + f[:, 1]) * g[:, 1] + f[:, 1] * g[:, 0] + noise[:, None]
        return Draft.at_nodes(points, widths, values, left.alive[i] & right.alive[j], left.exponent + right.exponent)

    return fit(left.name, sample, accuracy, max(left.settled, right.settled))


def add(left: Curve, right: Curve, accuracy: Accuracy) -> Curve:
    """Return a sum.

    The values add, and so do the errors, at the greater of the two exponents.
    """
    if not left.alive.any() or not right.alive.any():
        return left if left.alive.any() else right
    exponent = max(left.exponent, right.exponent)

    def sample(extra: Array) -> Draft:
        points, widths, ((f, i), (g, j)) = _together(left, right, extra, max(left.terms, right.terms))
        values = np.ldexp(f, left.exponent - exponent) + np.ldexp(g, right.exponent - exponent)
        return Draft.at_nodes(points, widths, values, left.alive[i] | right.alive[j], exponent)

    return fit(left.name, sample, accuracy, max(left.settled, right.settled))


def crop(curve: Curve, bounds: Interval, accuracy: Accuracy) -> Curve:
    """Return a curve on narrower bounds."""

    def sample(extra: Array) -> Draft:
        nodes = rule(curve.terms, curve.dtype)
        points, widths, ranks, values, pieces = curve.refined(np.array([*bounds, *extra]), nodes)
        kept, alive = slice(*ranks[:2]), curve.alive[pieces]
        return Draft.at_nodes(points[ranks[0] : ranks[1] + 1], widths[kept], values[kept], alive[kept], curve.exponent)

    return fit(curve.name, sample, accuracy)


def scale(curve: Curve, factor: Number) -> Curve:
    """Return the product with a number that is not exactly zero.

    For a factor within r of m, the error df becomes `(|m| + r) * df + (r + eps * |m|) * |f|`.
    """
    exponent = magnitude(abs(centre(factor)) + radius(factor))
    mid, rad = rounded([centre(factor) / _TWO**exponent, radius(factor) / _TWO**exponent], curve.dtype)
    series = curve.series * np.array([[mid], [abs(mid) + rad]])
    relative = rad + abs(mid) * np.finfo(curve.dtype).eps
    values, sizes = curve.series[:, 0], abs(curve.series[:, 0]).sum(axis=1)
    # Where a piece keeps its sign the new error follows its shape, so that it does not build up along a chain.
    series[:, 1] += relative * np.sign(values[:, :1]) * values
    signed = transform(values, rule(curve.terms + 1, curve.dtype).to_values[: curve.terms]) * values[:, :1]
    series[:, 1, 0] += 2 * relative * sizes * (signed.min(axis=1) <= 0)
    return Curve(curve.name, curve.points, curve.widths, series, curve.exponent + exponent, curve.settled)


def to_curve(name: str, breakpoints: Sequence[fmpq], pieces: Sequence[fmpq_poly], accuracy: Accuracy) -> Curve:
    """Round a piecewise polynomial, from its Taylor series at the middle of each piece.

    A series of high degree is cut short, and its terms may cancel. Both losses shrink with the piece, so they go into
    a last term, for which `fit` splits the piece until they are negligible.
    """
    own, terms, dtype = np.array(breakpoints, object), min(max(*map(len, pieces), 1), _TAYLOR_TERMS), accuracy.dtype
    is_long = terms > accuracy.terms
    centred: dict[tuple[int, int], tuple[list[Any], int]] = {}  # by the identity of the ends, which splitting keeps

    def sample(extra: Array) -> Draft:
        points, (ranks, _) = overlay(own, extra) if len(extra) else (own, (np.arange(len(own)), extra))
        polynomials = [pieces[i] for i in np.arange(len(ranks) - 1).repeat(np.diff(ranks)).tolist()]
        keys = list(itertools.pairwise(map(id, points)))
        for key, polynomial, start, end in zip(keys, polynomials, points, points[1:]):
            if key not in centred:
                centred[key] = _centred(polynomial, start, end, terms)
        rows, shifts = zip(*map(centred.__getitem__, keys))
        table, alive = rounded(rows, dtype), np.array(list(map(bool, polynomials)))
        exponent = max(itertools.compress(shifts, alive), default=0) - HEADROOM
        monomials = np.ldexp(table[:, 1:] / table[:, :1], np.array(shifts)[:, None] - exponent)
        series = np.zeros((len(keys), 2, terms + is_long), dtype)
        series[:, 0, :terms] = monomials[:, :-1] @ from_monomials(terms, dtype)
        losses = abs(monomials).sum(axis=1) * (_ROUNDINGS * np.finfo(dtype).eps) + monomials[:, -1]
        series[(slice(None), 0, -1) if is_long else (slice(None), 1, 0)] = losses
        return Draft(points, rounded(points[1:] - points[:-1], dtype), series, alive, exponent)

    return fit(name, sample, accuracy)


def _centred(polynomial: fmpq_poly, start: fmpq, end: fmpq, terms: int) -> tuple[list[Any], int]:
    """Move a piece to [-1, 1]. Return its denominator, its first numerators, the size of the rest, and an exponent.

    That is `p((start + end) / 2 + t * (end - start) / 2)`. The coefficient of `t**k` is about
    `numerators[k] / denominator * 2**exponent`, where the integers are cut to `_KEPT_BITS` so that floats hold them.
    """
    tick()
    local = polynomial(fmpq_poly([start + end, end - start], 2))
    numerator, denominator = local.numer(), int(local.denom())
    top, bottom = numerator.height_bits() - _KEPT_BITS, denominator.bit_length() - _KEPT_BITS
    leading = [int(c >> top if top > 0 else c << -top) for c in numerator.coeffs()]
    unit = denominator >> bottom if bottom > 0 else denominator << -bottom
    return [unit, *leading[:terms], *[0] * (terms - len(leading)), sum(map(abs, leading[terms:]))], top - bottom

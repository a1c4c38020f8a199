"""Breakpoints, which stay exact in arrays of rationals. Only their differences are ever rounded."""

from typing import Any, NamedTuple

import numpy as np
from flint import arb, fmpq

from fubini.integration.floating.series import Array
from fubini.model.terms import Interval


def rational(value: Any) -> fmpq:
    """Return the exact value of a float of any width."""
    return fmpq(*value.as_integer_ratio())


def ball(centre: Any, radius: Any, exponent: int) -> arb:
    """Return `(centre +- radius) * 2**exponent`."""
    if not isinstance(centre, float):
        centre, radius = rational(centre), rational(radius)
    return arb(centre, radius) * arb(2) ** exponent


def rounded(values: Any, dtype: Any) -> Array:
    """Round rationals."""
    exact = np.asarray(values, object)
    result = exact.astype(float)
    if dtype == "float64" or not np.isfinite(result).all():
        return result
    rest = exact - np.frompyfunc(rational, 1, 1)(result)
    return result.astype(dtype) + rest.astype(float)  # type: ignore[no-any-return]


def magnitude(value: fmpq) -> int:
    """Return about the binary logarithm of a rational that is not zero."""
    return int(value.p.bit_length() - value.q.bit_length())


def frame(bounds: Interval) -> tuple[fmpq, int]:
    """Return an origin, and a power of two as the unit, in which a real's monomials are well conditioned.

    Zero stays the origin unless it is far away, since shifting a polynomial makes it dense and can make it cancel.
    """
    low, high = bounds
    nearest = min(max(low, fmpq(0)), high)
    origin = nearest if abs(nearest) > high - low else fmpq(0)
    return origin, magnitude(max(high - origin, origin - low))


def overlay(*grids: Array) -> tuple[Array, list[Array]]:
    """Return the sorted union of some points, and where in it those of each grid are."""
    points = np.concatenate(grids)
    approximate = points.astype(float)
    order = approximate.argsort(kind="stable")
    approximate = approximate[order]
    new = np.ones(len(points), bool)
    np.not_equal(approximate[1:], approximate[:-1], out=new[1:])
    tied = (~new).nonzero()[0]
    if (points[order[tied]] != points[order[tied - 1]]).any():  # some are closer than floats can tell
        order = order[points[order].argsort(kind="stable")]
        new[1:] = points[order[1:]] != points[order[:-1]]
    ranks = np.empty(len(points), np.intp)
    ranks[order] = new.cumsum() - 1
    places, start = [], 0
    for grid in grids:
        places.append(ranks[start : start + len(grid)])
        start += len(grid)
    return points[order[new]], places


class Placement(NamedTuple):
    """Nodes of a fine grid within a coarse one: the coarse piece, and the distances to its two ends."""

    piece: Array
    left: Array
    right: Array

    def local(self) -> Array:
        """Return the nodes in the coarse pieces' own coordinates."""
        return (self.left - self.right) / (self.left + self.right)  # type: ignore[no-any-return]


def place(points: Array, widths: Array, ranks: Array, fractions: Array) -> Placement:
    """Place the nodes of the fine pieces between `ranks[0]` and `ranks[-1]` in the grid `points[ranks]`."""
    piece = np.arange(len(ranks) - 1).repeat(ranks[1:] - ranks[:-1])
    fine = np.arange(ranks[0], ranks[-1])
    gaps = np.concatenate([fine, ranks[piece + 1]]), np.concatenate([ranks[piece], fine + 1])
    # Most gaps are no piece or one; only longer ones need an exact subtraction.
    length = gaps[0] - gaps[1]
    distances = widths.take(gaps[1], mode="clip") * (length == 1)
    long = (length > 1).nonzero()[0]
    distances[long] = rounded(points[gaps[0][long]] - points[gaps[1][long]], widths.dtype)
    before, after = distances.reshape(2, -1, 1)
    inside = widths[ranks[0] : ranks[-1], None] * fractions
    return Placement(piece, before + inside, after + inside[:, ::-1])

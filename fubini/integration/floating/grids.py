"""Breakpoints, which stay exact in arrays of rationals. Only their differences are ever rounded."""

from typing import Any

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
    """Return an origin, and a power of two as the unit, in which a real lies within [-1, 1].

    Zero stays the origin unless it is far away, since shifting a polynomial makes it dense and can make it cancel.
    """
    low, high = bounds
    nearest = min(max(low, fmpq(0)), high)
    origin = nearest if abs(nearest) > high - low else fmpq(0)
    reach = max(high - origin, origin - low)
    return origin, magnitude(reach) + (reach > fmpq(2) ** magnitude(reach))


def overlay(*grids: Array) -> tuple[Array, list[Array]]:
    """Return the sorted union of some points, and where in it those of each grid are."""
    points = np.concatenate(grids)
    approximate = points.astype(float)
    order = approximate.argsort(kind="stable")
    approximate = approximate[order]
    new = np.empty(len(points), bool)
    new[:1] = True
    np.not_equal(approximate[1:], approximate[:-1], out=new[1:])
    tied = (~new).nonzero()[0]
    if points[order[tied]].tolist() != points[order[tied - 1]].tolist():  # some are closer than floats can tell
        order = order[points[order].argsort(kind="stable")]
        new[1:] = points[order[1:]] != points[order[:-1]]
    ranks = np.empty(len(points), np.intp)
    ranks[order] = new.cumsum() - 1
    places, start = [], 0
    for grid in grids:
        places.append(ranks[start : start + len(grid)])
        start += len(grid)
    return points[order[new]], places


def place(points: Array, widths: Array, starts: Array, ends: Array, fractions: Array) -> tuple[Array, Array, Array]:
    """Place the pieces of a grid in longer stretches, each from the point of rank `starts[i]` to that of `ends[i]`.

    Return a row for each piece of each stretch: the stretch, and the distances from the piece's nodes to its ends.
    """
    counts = ends - starts
    stretch = np.arange(len(counts)).repeat(counts)
    piece = np.arange(len(stretch)) + (ends - counts.cumsum())[stretch]
    near, far = np.concatenate([starts[stretch], piece + 1]), np.concatenate([piece, ends[stretch]])
    # Most gaps are no piece or one; only longer ones need an exact subtraction.
    length = far - near
    gaps = widths.take(near, mode="clip") * length
    long = (length > 1).nonzero()[0]
    gaps[long] = rounded(points[far[long]] - points[near[long]], widths.dtype)
    inside = widths[piece, None] * fractions
    return stretch, gaps[: len(piece), None] + inside, gaps[len(piece) :, None] + inside[:, ::-1]

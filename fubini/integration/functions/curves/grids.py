"""Breakpoints, which stay exact in arrays of rationals. Only their differences are ever rounded."""

import numpy as np

from fubini.model.numbers import Array, rounded


def overlay(*grids: Array) -> tuple[Array, list[Array]]:
    """Return the sorted union of some points, and where in it those of each grid are."""
    points = np.concatenate(grids)
    approximate = rounded(points)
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

"""Breakpoints, which stay exact in arrays of rationals. Only their differences are ever rounded."""

import numpy as np

from fubini.model.numbers import Array, rounded

_MANY_PIECES = 1000  # in one stretch, beyond which an exact difference is quicker than the sum of their widths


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
    ranks[order] = np.add.accumulate(new, dtype=np.intp) - 1
    places, start = [], 0
    for grid in grids:
        places.append(ranks[start : start + len(grid)])
        start += len(grid)
    return points[order[new]], places


def ranges(starts: Array, ends: Array) -> tuple[Array, Array]:
    """Return a row for each integer of some ranges: the number of its range, and itself."""
    counts = ends - starts
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) + (ends - np.add.accumulate(counts))[owners]


def place(points: Array, widths: Array, starts: Array, ends: Array, fractions: Array) -> tuple[Array, Array]:
    """Place the pieces of a grid in longer stretches, each from the point of rank `starts[i]` to that of `ends[i]`.

    Return a row for each piece of each stretch: the stretch, and the distances from the piece's nodes to its start and
    to its end. Those are by end, row and node. They are sums of widths, so the smallest are as accurate as any.
    """
    stretches, pieces = ranges(starts, ends)
    near, far = spans = np.array([[starts[stretches], pieces + 1], [pieces, ends[stretches]]]).reshape(2, -1)
    if len(pieces) > _MANY_PIECES and (ends - starts).max() > _MANY_PIECES:
        gaps = rounded(points[far] - points[near], widths.dtype)
    else:
        gaps = np.add.reduceat(np.concatenate([widths, widths[:1]]), spans.T.ravel())[::2] * (near < far)
    terms = np.empty((2, len(pieces), 2), widths.dtype)
    terms[:, :, 0], terms[:, :, 1] = gaps.reshape(2, -1), widths[pieces]
    factors = np.ones((2, 2, len(fractions)), widths.dtype)
    factors[0, 1], factors[1, 1] = fractions, fractions[::-1]
    return stretches, terms @ factors

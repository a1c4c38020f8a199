"""Merging the pieces of a curve wherever one series fits two."""

import functools
from typing import Any

import numpy as np

from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.fitting import allowance
from fubini.integration.functions.curves.series import chebyshev, rule, transform
from fubini.integration.precision import Accuracy
from fubini.model.numbers import Array
from fubini.runtime.budget import tick

_ROUNDS = 3  # each can halve the pieces, and costs a fit of every pair that is left to try
_GROWTH = 1.25  # of the pieces since they were last merged, below which trying again would find little


def compress(curve: Curve, accuracy: Accuracy) -> Curve:
    """Merge neighbouring pieces, so that a chain of messages does not double them at every step.

    Two pieces become one if a single series fits both within the smaller of their allowances.
    """
    count, terms = len(curve.widths), max(accuracy.terms, curve.terms)
    if count <= max(accuracy.few_pieces, _GROWTH * curve.settled):
        return curve
    series = np.zeros((count, 2, terms), curve.dtype)
    series[:, :, : curve.terms] = curve.series
    sizes = abs(series[:, 0]).dot(rule(terms, curve.dtype).ones)
    allowed = allowance(series, sizes, sizes.max(), accuracy) * curve.alive
    widths, kept = curve.widths.copy(), np.arange(count)  # a merged piece takes the place of its last part
    untried = np.zeros(count, bool)  # for the breakpoint after each piece
    np.equal(curve.alive[1:], curve.alive[:-1], out=untried[:-1])
    remains = np.ones(count + 1, bool)  # for each breakpoint
    for _ in range(_ROUNDS):
        tick()
        places = _alternate(untried[kept])
        if not len(places):
            break
        lefts, rights = kept[places], kept[places + 1]
        joined, limits = widths[lefts] + widths[rights], np.minimum(allowed[lefts], allowed[rights])
        pairs = np.concatenate([series.take(lefts, 0), series.take(rights, 0)], axis=2)
        merged, errors = _merge(pairs, widths[lefts] / joined, widths[rights] / joined)
        fits = (errors <= limits).nonzero()[0]
        untried[lefts], rights = False, rights[fits]
        series[rights], allowed[rights], widths[rights] = merged.take(fits, 0), limits[fits], joined[fits]
        remains[1:][lefts[fits]] = False
        kept = remains[1:].nonzero()[0]
    return Curve(curve.name, curve.points[remains], widths[kept], series.take(kept, 0), curve.exponent, len(kept))


def _alternate(candidates: Array) -> Array:
    """Return the indices of every second one in each run of true values."""
    index = np.arange(1, len(candidates) + 1)
    return ((index - np.maximum.accumulate(index * ~candidates)) & 1).nonzero()[0]


def _merge(pairs: Array, left_shares: Array, right_shares: Array) -> tuple[Array, Array]:
    """Fit one series to each pair of pieces by least squares. Return them, and what they add to the error.

    A pair has the series of its halves side by side. The coefficients c solve `G c = m`, where `G[j, k]` is the mean of
    `T[j] * T[k]` over the joined piece, and `m[k]` that of `f * T[k]`. The misfit on a half is at most the sum of the
    sizes of the residual's coefficients there.
    """
    count, terms = len(pairs), pairs.shape[2] // 2
    nodes = rule(terms, pairs.dtype)
    restrictions = chebyshev(left_shares - right_shares, terms).T.dot(_restrictions(terms, pairs.dtype))
    restrictions = restrictions.reshape(count, terms, -1)
    moments = pairs.reshape(-1, terms).dot(nodes.to_moments).reshape(count, 2, 2, terms)
    moments *= np.array([left_shares, right_shares]).T[:, None, :, None]
    merged = transform(moments.reshape(pairs.shape) @ restrictions.transpose(0, 2, 1), nodes.from_moments)
    halves = abs(merged @ restrictions - pairs).reshape(-1, terms).dot(nodes.ones)
    misfits = np.maximum(halves[::2], halves[1::2])
    errors = misfits[::2] + abs(merged[:, 0]).dot(nodes.rounding)
    merged[:, 1, 0] += errors + misfits[1::2]
    return merged, errors


@functools.lru_cache(maxsize=16)
def _restrictions(terms: int, dtype: Any) -> Array:
    """Return the series of each T[k] on the two sides of a cut at c, as a series in c: by its term, k, side and term.

    The left side has `T[k](z)` for `z = (c + 1) * (t + 1) / 2 - 1`, which follows from `T[k + 1] = 2 z T[k] - T[k - 1]`
    without rounding, as all is in halves. The right side is its mirror image.
    """
    plus_one = (np.eye(terms, k=1, dtype=dtype) + np.eye(terms, k=-1)) / 2 + np.eye(terms)  # the product with t + 1
    plus_one[0, 1:2] = 1
    left = np.zeros((terms, terms, terms), dtype)
    left[0, 0, 0] = 1
    for k in range(1, terms):
        times_z = plus_one.T @ left[k - 1] @ plus_one / 2 - left[k - 1]
        left[k] = 2 * times_z - left[k - 2] if k > 1 else times_z
    right = left * (-1) ** np.indices(left.shape).sum(axis=0)
    return np.stack([left, right], axis=2).transpose(1, 0, 2, 3).reshape(terms, -1).astype(dtype)

"""Fitting curves: pieces are split until short series fit them, and merged wherever one series fits two."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from fubini.errors import Imprecise
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.series import chebyshev, rule, transform
from fubini.integration.precision import Accuracy
from fubini.model.numbers import Array
from fubini.runtime.budget import tick

_MAX_SPLITTINGS = 400  # rounds, enough to reach `FINEST` by `_cuts` alone; a fit that needs more does not converge
FINEST = 1e-60  # of the whole range: a narrower piece keeps its error rather than be graded further
_MAX_PIECES = 500_000  # of one curve, which bounds its memory; a draft with more is `Imprecise`
_MAX_CUTS = 30_000  # a function that needs more is being split for its noise
_MERGE_ROUNDS = 3  # each can halve the pieces, and costs a fit of every pair that is left to try
HEADROOM = 128  # the exponent of a curve's peak, so that it can follow a tail until an answer would underflow
_WIDTHS = 1e-250, 1e250  # of pieces whose masses floats can hold
# The shares of a piece at which it is cut towards a zero: geometric, as a power looks alike at each scale.
_GRADING = np.array([fmpq(1, 8**k) for k in range(1, 13)], object)
NO_POINTS = np.empty(0, object)


class Draft(NamedTuple):
    """A function that is a polynomial on each piece, as series of any length, with the pieces that may not be zero."""

    points: Array
    widths: Array
    series: Array
    alive: Array
    exponent: int

    @classmethod
    def at_nodes(cls, points: Array, widths: Array, values: Array, alive: Array, exponent: int) -> "Draft":
        """Return the sample with given values and errors at the nodes of a rule."""
        return cls(points, widths, transform(values, rule(values.shape[-1], values.dtype).to_series), alive, exponent)


def fit(name: str, sample: Callable[[Array], Draft], accuracy: Accuracy) -> Curve:
    """Return the curve of a function, given a way to sample it with some extra breakpoints.

    Since `|T[k]| <= 1`, keeping n terms of a series loses at most the sum of `|c[k]|` over k >= n. Pieces on which that
    exceeds their allowance are split, and the function is sampled again. What is dropped, and the rounding, go into the
    error. Raises `Imprecise` if floats cannot hold the function or splitting does not end.
    """
    extra = NO_POINTS
    for attempt in range(_MAX_SPLITTINGS):
        tick()
        with np.errstate(all="ignore"):
            drawn = sample(extra)
        sizes = abs(drawn.series)
        tails = transform(sizes, _to_tails(sizes.shape[-1]))
        peak = tails[:, :, 0].max()
        narrowest, widest = drawn.widths.min(), drawn.widths.max()
        if not (peak < np.inf and _WIDTHS[0] < narrowest <= widest < _WIDTHS[1] and len(drawn.widths) <= _MAX_PIECES):
            break
        rounding = sizes[:, 0, : accuracy.terms] @ rule(accuracy.terms, sizes.dtype).rounding[: sizes.shape[-1]]
        allowed = _allowance(drawn.series, tails[:, 0, 0], peak, accuracy)
        terms, unfit = _truncation(tails, np.maximum(allowed, 8 * rounding), accuracy.terms, attempt)
        if accuracy.graded:
            unfit = (unfit | (rounding > allowed)) & (drawn.widths > drawn.widths.sum() * FINEST)
        if not np.count_nonzero(unfit):
            series = drawn.series[:, :, :terms].copy()
            series[:, 1, 0] += tails[:, 0, terms] + tails[:, 1, terms] + rounding
            return _normalised(name, drawn, series, peak)
        extra = np.concatenate([extra, _cuts(drawn, np.flatnonzero(unfit), accuracy.graded)])
        if len(extra) > _MAX_CUTS:
            break
    raise Imprecise


@functools.lru_cache(maxsize=64)
def _to_tails(terms: int) -> Array:
    """Return the matrix that sums a row from each place on, and from beyond its end."""
    return np.tri(terms, terms + 1)


@functools.lru_cache(maxsize=64)
def _probes(terms: int, dtype: Any) -> Array:
    """Return the Chebyshev polynomials at even steps across a piece, more of them than a kept series has terms."""
    return chebyshev(np.linspace(-1, 1, 33, dtype=dtype), terms)


def _truncation(tails: Array, allowed: Array, limit: int, attempt: int) -> tuple[int, Array]:
    """Return how many terms to keep, and which pieces the most that may be kept do not fit."""
    terms = int(np.count_nonzero((tails[:, 0] > allowed[:, None] / 8).any(axis=0))) or 1
    if terms <= limit:
        return terms, np.zeros(len(allowed), bool)
    # A tail that splitting has not removed may be noise from the operands, which their error covers.
    return limit, tails[:, 0, limit] > np.maximum(allowed, tails[:, 1, 0] * min(16.0 ** (attempt - 2), 4))


def _allowance(series: Array, sizes: Array, peak: float, accuracy: Accuracy) -> Array:
    """Return the error that one step may add on each piece, given bounds on the pieces.

    That is `tolerance * max(size, floor * peak)`. When graded, the size is the piece's least absolute value, and a step
    may always add 1/256 of the error that the piece has already.
    """
    floor = max(peak * accuracy.floor, peak / 2.0**HEADROOM * np.finfo(series.dtype).tiny ** 0.9)
    if not accuracy.graded:
        return np.maximum(sizes, floor) * accuracy.tolerance
    values = transform(series, _probes(series.shape[-1], series.dtype))
    lowest, highest = values[:, 0].min(axis=1), values[:, 0].max(axis=1)
    noise = values[:, 1].max(axis=1) + sizes * 1e-13
    heights = abs(values[:, 0])
    between = heights[:, 1:-1] - np.diff(heights, 2).clip(0) / 4  # a dip between probes shows in their curvature
    least = np.minimum(heights.min(axis=1), between.min(axis=1))
    least = np.where(np.minimum(-lowest, highest) > noise, sizes, least)  # no splitting resolves a change of sign
    allowed: Array = np.maximum(np.maximum(least, floor) * accuracy.tolerance, values[:, 1].min(axis=1) / 256)
    return allowed


def _cuts(drawn: Draft, unfit: Array, graded: bool) -> Array:
    """Return points that split some pieces: in three, or ever more finely towards a zero at one end."""
    starts, ends = drawn.points[unfit], drawn.points[unfit + 1]
    lengths = ends - starts
    cuts = [starts + lengths * fmpq(3, 8), ends - lengths * fmpq(3, 8)]
    if graded:
        cuts.append(starts[(starts < 0) & (ends > 0)] * 0)  # where monomials vanish
        series = drawn.series[unfit, 0]
        noise = abs(series).sum(axis=1) * 1e-11
        at_start, at_end = abs(series @ (-1) ** np.arange(series.shape[1])) < noise, abs(series.sum(axis=1)) < noise
        cuts.append((starts[at_start, None] + lengths[at_start, None] * _GRADING).ravel())
        cuts.append((ends[at_end, None] - lengths[at_end, None] * _GRADING).ravel())
    return np.concatenate(cuts)


def _normalised(name: str, drawn: Draft, series: Array, peak: float) -> Curve:
    """Return the curve, scaled by a power of two so that its peak is near `2**HEADROOM`."""
    tiny = np.finfo(series.dtype).tiny * 1024  # covers underflow, and keeps a tiny piece apart from an empty one
    shift = max(int(np.frexp(max(peak, tiny))[1]) - HEADROOM, -1020)
    series *= np.ldexp(series.dtype.type(1), -shift)
    series[:, 1, 0] += drawn.alive * np.ldexp(tiny, max(-shift, 0))
    return Curve(name, drawn.points, drawn.widths, series, drawn.exponent + shift)


def compress(curve: Curve, accuracy: Accuracy) -> Curve:
    """Merge neighbouring pieces, so that a chain of messages does not double them at every step.

    Two pieces become one if a single series fits both within the smaller of their allowances.
    """
    if len(curve.widths) <= accuracy.few_pieces:
        return curve
    series = np.zeros((len(curve.widths), 2, accuracy.terms), curve.dtype)
    series[:, :, : curve.terms] = curve.series
    sizes = abs(series[:, 0]).sum(axis=1)
    allowed = _allowance(series, sizes, sizes.max(), accuracy) * curve.alive
    points, widths = curve.points, curve.widths.copy()
    untried = np.append(curve.alive[1:] == curve.alive[:-1], False)  # for the breakpoint after each piece
    for _ in range(_MERGE_ROUNDS):
        tick()
        lefts = _alternate(untried)
        if not len(lefts):
            break
        pairs = lefts[:, None] + np.array([0, 1])
        merged, errors = _merge(series[pairs], widths[pairs], accuracy)
        limit = allowed[pairs].min(axis=1)
        fits = errors <= limit
        untried[lefts] = False
        lefts = lefts[fits]
        series[lefts + 1], allowed[lefts + 1] = merged[fits], limit[fits]
        widths[lefts + 1] += widths[lefts]
        kept = np.ones(len(points), bool)
        kept[lefts + 1] = False
        points, kept = points[kept], kept[1:]
        series, widths, allowed, untried = series[kept], widths[kept], allowed[kept], untried[kept]
    return curve if len(points) == len(curve.points) else Curve(curve.name, points, widths, series, curve.exponent)


def _alternate(candidates: Array) -> Array:
    """Return the indices of every second one in each run of true values."""
    index = np.arange(len(candidates))
    before_run = np.maximum.accumulate(np.where(candidates, -1, index))
    return ((index - before_run) & 1).nonzero()[0]


def _merge(pairs: Array, widths: Array, accuracy: Accuracy) -> tuple[Array, Array]:
    """Fit one series to each pair of pieces by least squares. Return them, and what they add to the error.

    The coefficients c solve `G c = m`, where `G[j, k]` is the mean of `T[j] * T[k]` over the joined piece, and `m[k]`
    that of `f * T[k]`. The misfit on a half is at most the sum of the sizes of the residual's coefficients there.
    """
    count, terms = len(pairs), accuracy.terms
    nodes = rule(terms, pairs.dtype)
    shares = widths / widths.sum(axis=1, keepdims=True)
    local = 2 * shares[:, :, None] * nodes.fractions - 1
    local[:, 1] += 2 * shares[:, :1]
    basis = chebyshev(local.reshape(count, -1), terms)
    values = transform(pairs.transpose(0, 2, 1, 3), nodes.to_values)
    weighted = (values * (shares[:, None, :, None] * nodes.weights)).reshape(count, 2, -1)
    merged = transform(weighted @ basis.transpose(1, 2, 0), nodes.from_moments)
    residuals = (merged @ basis.transpose(1, 0, 2)).reshape(values.shape) - values
    misfit = abs(transform(residuals, nodes.to_series)).sum(axis=3).max(axis=2)
    errors = misfit[:, 0] + abs(merged[:, 0]) @ nodes.rounding
    merged[:, 1, 0] += errors + misfit[:, 1]
    return merged, errors

"""Fitting curves: pieces are split until short series fit them."""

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
HEADROOM = 128  # the exponent of a curve's peak, so that it can follow a tail until an answer would underflow
_WIDTHS = 1e-250, 1e250  # of pieces whose masses floats can hold
# The shares of a piece at which it is cut towards a zero: geometric, as a power looks alike at each scale.
_GRADING = np.array([fmpq(1, 8**k) for k in range(1, 13)], object)
_NO_POINTS = np.empty(0, object)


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


def fit(name: str, sample: Callable[[Array], Draft], accuracy: Accuracy, settled: int = 0) -> Curve:
    """Return the curve of a function, given a way to sample it with some extra breakpoints.

    Since `|T[k]| <= 1`, keeping n terms of a series loses at most the sum of `|c[k]|` over k >= n. Pieces on which that
    exceeds their allowance are split, and the function is sampled again. What is dropped, and the rounding, go into the
    error. Raises `Imprecise` if floats cannot hold the function or splitting does not end.
    """
    extra = _NO_POINTS
    for attempt in range(_MAX_SPLITTINGS):
        tick()
        with np.errstate(all="ignore"):
            drawn = sample(extra)
        sizes = abs(drawn.series).transpose(1, 2, 0)
        sums = _to_sums(sizes.shape[1], accuracy.terms, sizes.dtype) @ sizes
        tails, rounding, peak = sums[:, :-1], sums[0, -1], sums[:, 0].max()
        narrowest, widest = drawn.widths.min(), drawn.widths.max()
        if not (peak < np.inf and _WIDTHS[0] < narrowest <= widest < _WIDTHS[1] and len(drawn.widths) <= _MAX_PIECES):
            break
        allowed = allowance(drawn.series, tails[0, 0], peak, accuracy)
        terms, unfit = _truncation(tails, np.maximum(allowed, 8 * rounding), accuracy.terms, attempt)
        if accuracy.graded:
            unfit = (unfit | (rounding > allowed)) & (drawn.widths > drawn.widths.sum() * FINEST)
        if not np.count_nonzero(unfit):
            return _finished(name, drawn, terms, tails[0, terms] + tails[1, terms] + rounding, peak, settled)
        extra = np.concatenate([extra, _cuts(drawn, np.flatnonzero(unfit), accuracy.graded)])
        if len(extra) > _MAX_CUTS:
            break
    raise Imprecise


@functools.lru_cache(maxsize=64)
def _to_sums(terms: int, kept: int, dtype: Any) -> Array:
    """Return the matrix that sums the sizes of terms from each one on, from beyond the last, and then for rounding."""
    sums = np.tri(terms, terms + 2, dtype=dtype).T.copy()
    sums[-1, :kept] = rule(kept, dtype).rounding[:terms]
    return sums


@functools.lru_cache(maxsize=64)
def _probes(terms: int, dtype: Any) -> Array:
    """Return the Chebyshev polynomials at even steps across a piece, more of them than a kept series has terms."""
    return chebyshev(np.linspace(-1, 1, 33, dtype=dtype), terms)


def _truncation(tails: Array, allowed: Array, limit: int, attempt: int) -> tuple[int, Array]:
    """Return how many terms to keep, and which pieces the most that may be kept do not fit."""
    terms = int(np.count_nonzero((tails[0] > allowed / 8).any(axis=1))) or 1
    if terms <= limit:
        return terms, np.zeros(len(allowed), bool)
    # A tail that splitting has not removed may be noise from the operands, which their error covers.
    return limit, tails[0, limit] > np.maximum(allowed, tails[1, 0] * min(16.0 ** (attempt - 2), 4))


def allowance(series: Array, sizes: Array, peak: float, accuracy: Accuracy) -> Array:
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


def _finished(name: str, drawn: Draft, terms: int, dropped: Array, peak: float, settled: int) -> Curve:
    """Return the curve of the first terms, scaled by a power of two so that its peak is near `2**HEADROOM`."""
    tiny = np.finfo(dropped.dtype).tiny * 1024  # covers underflow, and keeps a tiny piece apart from an empty one
    shift = max(int(np.frexp(max(peak, tiny))[1]) - HEADROOM, -1020)
    scale = dropped.dtype.type(2) ** -shift
    series = drawn.series[:, :, :terms] * scale
    series[:, 1, 0] += dropped * scale + drawn.alive * (tiny * max(scale, 1))
    return Curve(name, drawn.points, drawn.widths, series, drawn.exponent + shift, settled)

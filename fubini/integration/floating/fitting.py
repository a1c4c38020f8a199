"""Fitting curves: pieces are split until short series fit them, and merged wherever one series fits two."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from flint import fmpq

from fubini.budget import tick
from fubini.integration.floating.accuracy import Accuracy, Imprecise
from fubini.integration.floating.curves import Curve
from fubini.integration.floating.series import Array, chebyshev, rule, transform

_MAX_SPLITTINGS = 400
_MAX_PIECES = 500_000
_FEW_PIECES = 24  # below this a curve's cost is all overhead, and merging is not worth its own
_MERGE_ROUNDS = 3
_GRADING = np.array([fmpq(1, 2**k) for k in range(1, 25)], object)
NO_POINTS = np.empty(0, object)


class Sample(NamedTuple):
    """A function that is a polynomial on each piece, as series of any length. `values` are those at the nodes."""

    points: Array
    widths: Array
    values: Array
    series: Array
    alive: Array
    exponent: int

    @classmethod
    def at_nodes(cls, points: Array, widths: Array, values: Array, alive: Array, exponent: int) -> "Sample":
        """Return the sample with given values and errors at the nodes of a rule."""
        series = transform(values, rule(values.shape[-1], values.dtype).to_series)
        return cls(points, widths, values, series, alive, exponent)


def fit(name: str, sample: Callable[[Array], Sample], accuracy: Accuracy) -> Curve:
    """Return the curve of a function, given a way to sample it with some extra breakpoints."""
    extra = NO_POINTS
    for attempt in range(_MAX_SPLITTINGS):
        tick()
        with np.errstate(all="ignore"):
            drawn = sample(extra)
        sizes = abs(drawn.series)
        peak = sizes.max()
        if not np.isfinite(peak) or not drawn.widths.min() > 1e-290 or len(drawn.widths) > _MAX_PIECES:
            break
        allowed = _allowance(drawn.values, peak, accuracy)
        rounding = sizes[:, 0, : accuracy.terms] @ rule(accuracy.terms, sizes.dtype).rounding[: sizes.shape[-1]]
        tails = sizes[:, 0, ::-1].cumsum(axis=1)[:, ::-1]
        # The tail of a series is never smaller than the noise in it.
        allowed_tail = np.maximum(allowed, rounding * 8)
        terms = max(int((tails > allowed_tail[:, None] / 8).sum(axis=1).max()), 1)
        unfit = rounding > allowed if accuracy.graded else np.zeros(len(allowed), bool)
        if terms > accuracy.terms:
            terms = accuracy.terms
            # A tail that splitting has not removed may be noise from the operands, which their error covers.
            inherited = abs(drawn.values[:, 1]).max(axis=1) * min(16.0 ** (attempt - 2), 4)
            unfit |= tails[:, terms] > np.maximum(allowed_tail, inherited)
        if not unfit.any():
            series = drawn.series[:, :, :terms].copy()
            series[:, 1, 0] += sizes[:, :, terms:].sum(axis=(1, 2)) + rounding
            return _normalised(name, drawn, series, peak)
        extra = np.concatenate([extra, _cuts(drawn, unfit.nonzero()[0], accuracy.graded)])
    raise Imprecise


def _allowance(values: Array, peak: float, accuracy: Accuracy) -> Array:
    """Return the error that one step may add on each piece."""
    lowest, highest = values[:, 0].min(axis=1), values[:, 0].max(axis=1)
    size = np.maximum(highest, -lowest)
    if accuracy.graded:  # a change of sign is a zero that no splitting resolves
        size = np.where(lowest > 0, lowest, np.where(highest < 0, -highest, size))
    floor = peak * max(values.dtype.type(accuracy.floor), np.finfo(values.dtype).tiny ** 0.9)
    allowed = accuracy.tolerance * np.maximum(size, floor)
    return np.maximum(allowed, values[:, 1].min(axis=1) / 4096)  # type: ignore[no-any-return]


def _cuts(drawn: Sample, unfit: Array, graded: bool) -> Array:
    """Return points that split some pieces: in three, or ever more finely towards a zero at one end."""
    starts, ends = drawn.points[unfit], drawn.points[unfit + 1]
    lengths = ends - starts
    cuts = [starts + lengths * fmpq(3, 8), ends - lengths * fmpq(3, 8)]
    if graded:
        series = drawn.series[unfit, 0]
        noise = abs(series).sum(axis=1) * 1e-11
        at_start, at_end = abs(series @ (-1) ** np.arange(series.shape[1])) < noise, abs(series.sum(axis=1)) < noise
        cuts.append((starts[at_start, None] + lengths[at_start, None] * _GRADING).ravel())
        cuts.append((ends[at_end, None] - lengths[at_end, None] * _GRADING).ravel())
    return np.concatenate(cuts)


def _normalised(name: str, drawn: Sample, series: Array, peak: float) -> Curve:
    tiny = np.finfo(series.dtype).tiny * 1024  # covers underflow, and keeps a tiny piece apart from an empty one
    shift = int(np.frexp(max(peak, tiny))[1])
    series *= np.ldexp(series.dtype.type(1), -shift)
    series[:, 1, 0] += drawn.alive * np.ldexp(tiny, max(-shift, 0))
    return Curve(name, drawn.points, drawn.widths, series, drawn.exponent + shift)


def compress(curve: Curve, accuracy: Accuracy) -> Curve:
    """Merge neighbouring pieces, so that a chain of messages does not double them at every step."""
    if len(curve.widths) <= _FEW_PIECES:
        return curve
    nodes = rule(accuracy.terms, curve.dtype)
    series = np.zeros((len(curve.widths), 2, accuracy.terms), curve.dtype)
    series[:, :, : curve.terms] = curve.series
    allowed = _allowance(transform(series, nodes.to_values), 1.0, accuracy) * curve.alive
    points, widths = curve.points, curve.widths.copy()
    untried = np.append(curve.alive[1:] == curve.alive[:-1], False)  # for the breakpoint after each piece
    for _ in range(_MERGE_ROUNDS):
        tick()
        lefts = _alternate(untried)
        if not len(lefts):
            break
        pairs = lefts[:, None] + (0, 1)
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
    """Fit one series to each pair of pieces by least squares. Return them, and what they add to the error."""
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

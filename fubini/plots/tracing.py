"""Where to evaluate a density or a distribution function, so that its picture misses nothing."""

import time
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fubini.model.numbers import Array

Plotted: TypeAlias = Callable[[Array], Array]
Span: TypeAlias = tuple[float, float]

_PATIENCE = 2.0  # seconds after which a costly function is refined no further
_FEWEST, _EVEN, _MOST = 32, 512, 20_000  # intervals: at first, evenly spaced, and in all
_STEEP = 0.01  # of the function's height between neighbouring points, beyond which a line would look broken
_SHARP = 1e-10  # of the span: a rise within so little is a jump
_NO_TAIL, _THIN_TAIL = 1e-9, 0.005  # the mass that a picture may leave out at each end
_SPIKE = 0.15  # of a span: if the bulk of the mass fills less, the thin tails are cut so that its shape shows
_MARGIN = 1 / 30  # of a span, which puts its ends between pixels
_ZOOM_FROM = 0.8  # the share of a span that the mass must fill, for one more zoom not to be worth its evaluations


def span_of_mass(cdf: Plotted, bounds: Span) -> Span:
    """Return the part of an interval that holds the mass, or nearly all of it if that would else be a mere spike."""
    whole = _between_tails(cdf, bounds, _NO_TAIL)
    bulk = _between_tails(cdf, whole, _THIN_TAIL)
    return bulk if bulk[1] - bulk[0] < _SPIKE * (whole[1] - whole[0]) else whole


def _between_tails(cdf: Plotted, bounds: Span, tail: float) -> Span:
    """Return about where a cdf lies between `tail` and `1 - tail`, by zooming in on an even grid."""
    low, high = bounds
    for _ in range(64):
        points = np.linspace(low, high, _FEWEST + 1)
        shares = cdf(points)
        first = max(int(np.searchsorted(shares, tail, "right")) - 1, 0)
        last = min(int(np.searchsorted(shares, 1 - tail)), _FEWEST)
        if not points[first] + _FEWEST * np.spacing(abs(points[first])) < points[last]:  # a point mass
            break
        low, high = float(points[first]), float(points[last])
        if last - first >= _ZOOM_FROM * _FEWEST:
            break
    return low, high


def padded(span: Span) -> Span:
    """Return a span with a margin on each side, so that the ends of a support show."""
    low, high = span
    margin = _MARGIN * (high - low) or max(abs(low), 1) / 2
    return low - margin, high + margin


def trace(function: Plotted, span: Span, cdf: Plotted | None = None) -> tuple[Array, Array]:
    """Return points and values of a function: evenly spaced, and closer where it is steep or its `cdf` rises."""
    deadline, guides = time.monotonic() + _PATIENCE, [function, *([cdf] if cdf else [])]
    points = np.unique(np.linspace(*span, _FEWEST + 1))
    values = np.array([guide(points) for guide in guides])
    while time.monotonic() < deadline and len(points) < _MOST:
        middles, gaps = (points[:-1] + points[1:]) / 2, np.diff(points)
        wide = gaps > 1.5 * (span[1] - span[0]) / _EVEN
        wanted = (wide | _is_steep(values).any(axis=0)) & ~_is_sharp(points)
        if not wanted.any():
            break
        places, fresh = wanted.nonzero()[0] + 1, middles[wanted]
        points = np.insert(points, places, fresh)
        values = np.insert(values, places, [guide(fresh) for guide in guides], axis=1)
    return points, values[0]


def coarse_to_fine(function: Plotted, points: Array, patience: float) -> Array:
    """Return a function's values at some points, doubling their number until a doubling takes `patience` seconds.

    A point that is left out gets the value of the nearest one that is not.
    """
    # By the lowest set bit, any first few are evenly spread; the offset keeps the first ones away from the ends.
    shifted = np.arange(len(points)) + 1 + len(points) // _FEWEST
    order = np.argsort(-(shifted & -shifted), kind="stable")
    values = function(points[order[: _FEWEST // 4]])  # not timed, since it pays for what the rest reuse
    while len(values) < len(points):
        deadline = time.monotonic() + patience
        values = np.concatenate([values, function(points[order[len(values) : 2 * len(values)]])])
        if time.monotonic() > deadline:
            break
    done = order[: len(values)]
    ranks = np.argsort(done)
    borders = (done[ranks[:-1]] + done[ranks[1:]]) / 2
    return values[ranks[np.searchsorted(borders, np.arange(len(points)))]]


def jumps(points: Array, values: Array) -> Array:
    """Return the indices of the points of a trace after which the function jumps."""
    return (_is_steep(values) & _is_sharp(points)).nonzero()[0]


def _is_steep(values: Array) -> Array:
    return abs(np.diff(values)) > _STEEP * values.max(axis=-1, keepdims=True)  # type: ignore[no-any-return]


def _is_sharp(points: Array) -> Array:
    return np.diff(points) <= np.maximum(_SHARP * np.ptp(points), 4 * np.spacing(abs(points[1:])))  # type: ignore[no-any-return]

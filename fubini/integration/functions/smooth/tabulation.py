"""A function of one argument from its values: piecewise series of its logarithm, with its relative error.

Between two marks, the coordinate is `t = log((distance to the left + scale) / (distance to the right + scale))`. The
scale is zero where the function has a zero or a pole, which makes its logarithm nearly linear in t. Beyond the last
piece it is continued as a line, with an error that shows in any answer that depends on it.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from fubini.integration.functions.curves.series import chebyshev, rule
from fubini.integration.functions.smooth.marks import REACH, is_rough, scales, widest_of, worth_keeping
from fubini.integration.functions.smooth.places import distance, exact, places, plus
from fubini.integration.functions.smooth.quadrature import excused
from fubini.integration.functions.smooth.shapes import Ends, Logs, Reader, Shape
from fubini.model.distributions import Mark
from fubini.model.numbers import EPSILON, TINY, Array

_TERMS = 20
_CELLS, _CELL_TERMS = 32, 7  # a piece is kept as many short polynomials, which are quicker to evaluate
_FAR = 1500  # in t, beyond all floats
_STEPS = 1.4, 3.4, 7.4, 15.4, 31.4, 63.4  # in t, from the end of a segment to those of its first pieces
_TOWARDS_ZERO = 1.5, 4.5, 12, 41, 100, 250, 600  # likewise from its middle, towards a zero or a pole
_OUTWARDS = 0.6, 1.2, 1.8, 2.6  # likewise towards infinity, where zero is the widest scale
_MAX_REACH = 45  # in t, of the pieces towards infinity
_NEAR_END, _CONTINUED = 0.3, 10  # of a last piece, where its bend is taken; and what that is multiplied by as an error
_TYPICAL_RUN = 300  # in t towards a zero or a pole, over which the error of a line's slope builds up
_FADING = 45  # nats, over which the accuracy fades from the tolerance to none
_MAX_ROUNDS, _MAX_PIECES = 40, 5000


class Resolution(NamedTuple):
    """The relative error that one step may add, down to `depth` nats below the peak of its function.

    One that does not fall off is followed to exp(reach) times its scale.
    """

    tolerance: float
    depth: float
    reach: float
    nesting: int = 3  # of quadratures within each other, where a tabulation counts as one. Each takes a hundred nodes


class _Segments:
    """The gaps between some marks, and before and after them all. `scales` has a column for each end."""

    def __init__(self, marks: Sequence[Mark], ends: Ends, depth: float) -> None:
        self._deepest = min(max(depth, _TOWARDS_ZERO[3]), _TOWARDS_ZERO[-1])
        self.marks = places([mark.place for mark in marks])
        self.lengths = np.array([np.inf, *distance(self.marks[:-1], self.marks[1:]), np.inf])
        near = scales(self.lengths[1:-1], np.array([REACH * mark.width for mark in marks]))
        self.widest = REACH * max([widest_of(mark.width, mark.widest) for mark in marks])
        self.widest = self.widest or max(abs(self.marks.real).max(), 1)
        self.is_closed = np.ones((len(self.lengths), 2))
        self.is_closed[0, 0] = self.is_closed[-1, 1] = 0
        self.units = np.where(self.lengths < np.inf, self.lengths, self.widest)
        self.scales = np.minimum(np.array([[1, *near], [*near, 1]]).T, self.units[:, None])
        self.scales[0, 0] = self.scales[-1, 1] = self.widest
        self.is_alive = np.ones(len(self.lengths), bool)
        self.is_alive[[0, -1]] = [end is None for end in ends]
        self.inside = int(ends[0] is not None), len(marks) - (ends[1] is not None)

    def probe(self, evaluate: Callable[[Array], Logs], marks: Sequence[Mark]) -> None:
        """Find the ends at which the function has a zero or a pole, and the segments on which it is zero."""
        pairs = [(i + 1 - side, side) for i, mark in enumerate(marks) if mark.order < np.inf for side in (0, 1)]
        segments, sides = np.array([pair for pair in pairs if self.is_alive[pair[0]]], int).reshape(-1, 2).T
        if len(segments):
            offsets = (self.scales[segments, sides] * (1 - 2 * sides))[:, None] * np.array([0.37, 1e-4, 1e-10])
            logs = evaluate(plus(self.marks[segments - 1 + sides, None], offsets).ravel())[0].reshape(-1, 3)
            rough = np.array([is_rough(mark.order) for mark in marks])[segments - 1 + sides]
            singular = rough | ~(abs(logs[:, 1] - logs[:, 2]) < 0.3)
            self.scales[segments[singular], sides[singular]] = 0
            self.is_alive[segments] = False
            self.is_alive[segments[(logs > -np.inf).any(axis=1)]] = True

    def breaks(self, segment: int) -> tuple[list[float], tuple[float, float]]:
        """Return the ends in t of a segment's first pieces, and the part of it that is not near a zero or a pole."""
        (left, right), unit = self.scales[segment].tolist(), float(self.units[segment])
        if self.lengths[segment] == np.inf:
            way, near = (1, left) if segment else (-1, right)
            first = math.log(near / unit) if near else -_TOWARDS_ZERO[0]
            points = [first, *[first + step for step in _STEPS if first + step < -0.4], *_OUTWARDS]
            core = sorted([way * first, way * _OUTWARDS[-1]])
            deep = [] if near else [-step for step in self._depths(segment, -way)]
            return sorted([way * t for t in {*points, *deep}]), (core[0], core[1])
        low = math.log(left / (unit + right)) if left else -_TOWARDS_ZERO[0]
        high = math.log((unit + left) / right) if right else _TOWARDS_ZERO[0]
        points = [low, high, *[low + step for step in _STEPS if left and low + step < -0.7]]
        points += [high - step for step in _STEPS if right and high - step > 0.7]
        points += [
            way * step for way, near in ((-1, left), (1, right)) if not near for step in self._depths(segment, way)
        ]
        return sorted(set(points)), (low, high)

    def _depths(self, segment: int, way: int) -> list[float]:
        """Stop short of where places have too few digits for the distance to a mark."""
        size = abs(self.marks.real[segment - (way < 0)]) / self.units[segment]
        deepest = min(self._deepest, max(-math.log(1e-21 * size + 1e-300), 6))
        return [*[step for step in _TOWARDS_ZERO if step < 0.8 * deepest], deepest]

    def located(self, segments: Array, t: Array) -> tuple[Array, Array]:
        """Return the places at a row of t for each of some segments, and the relative noise of their offsets."""
        (left, right), lengths = self.scales[segments].T[:, :, None], self.lengths[segments, None]
        from_right = np.where(lengths < np.inf, t > 0, segments[:, None] == 0)
        ratios = np.exp(np.where(from_right, -t, t))
        spans = np.where(lengths < np.inf, (lengths + left + right) / (1 + ratios), self.widest) * ratios
        anchors = self.marks[segments[:, None] - 1 + from_right]
        return plus(anchors, np.where(from_right, right - spans, spans - left)), 2.0**-100 * abs(anchors.real) / spans


class _Pieces(NamedTuple):
    segments: Array
    starts: Array
    lengths: Array
    series: Array
    errors: Array  # at the nodes


class Tabulated(Shape):
    """A function divided by exp(scale), which is about its greatest value."""

    cost = 5

    def __init__(self, marks: list[Mark], segments: _Segments, pieces: _Pieces, scale: float) -> None:
        self.marks, self.scale, self._segments = marks, scale, segments
        order = np.lexsort((pieces.starts, pieces.segments))
        owners, self._starts, lengths, series, errors = (column[order] for column in pieces)
        self._keys, self._rates = owners * (4 * _FAR) + self._starts, _CELLS / lengths
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        self._keys[firsts] = (4 * owners[firsts] - 2) * _FAR
        to_cells, to_middles = _cell_matrices()
        is_dead = series[:, 0] == -np.inf
        series[:, 0] = np.where(is_dead, 0, series[:, 0] - scale)
        cells = (series @ to_cells).reshape(len(series), _CELLS, _CELL_TERMS)
        cells[is_dead, :, 0] = -np.inf
        cells[~series[:, 2:].any(axis=1), :, 2:] = 0  # a line must stay one far beyond its piece
        self._cells = np.ascontiguousarray(cells.reshape(-1, _CELL_TERMS).T[::-1])
        # A cell's polynomial misses by its next coefficient times 2 / 4**terms, and each falls as the one before.
        before, last = abs(cells[..., -2]), abs(cells[..., -1])
        decay = last.max(axis=1) / np.maximum(before.max(axis=1), last.max(axis=1) + TINY)
        misses = last * (decay[:, None] * 6 / 4**_CELL_TERMS)
        self._errors = (np.exp(np.log(errors.clip(EPSILON, 1e3)) @ to_middles) + misses).ravel()

    def reader(self, anchors: Array, noise: Array, inward: Any) -> Reader:
        marks, noise = self._segments.marks, noise + 2.0**-98 * abs(anchors.real)
        segments = marks.searchsorted(plus(anchors, inward + np.copysign(noise, inward)), "right")
        if (is_still := abs(inward) <= noise).any():  # offsets so small cannot have left the range
            segments = np.where(is_still, segments.clip(*self._segments.inside), segments)
        (has_left, has_right), near = self._segments.is_closed[segments[:, 0]].T[:, :, None], self._segments.scales
        left = has_left * distance(marks[segments - 1], anchors, noise) + near[segments, 0]
        right = has_right * distance(anchors, marks[segments % len(marks)], noise) + near[segments, 1]
        keys = segments * (4.0 * _FAR)

        def read(rows: Array, x: Any) -> Logs:
            t = np.log(abs((left[rows] + has_left[rows] * x) / (right[rows] - has_right[rows] * x)))
            t = np.fmax(np.fmin(t, _FAR), -_FAR, out=t)
            pieces = self._keys.searchsorted(t + keys[rows], "right") - 1
            local = (t - self._starts.take(pieces)) * self._rates.take(pieces)
            cells = local.clip(0, _CELLS - 1).astype(np.intp)
            local -= cells
            cells += _CELLS * pieces
            logs = self._cells[0].take(cells)
            for coefficients in self._cells[1:]:
                logs *= local
                logs += coefficients.take(cells)
            return logs, self._errors.take(cells)

        return read


@functools.cache
def _cell_matrices() -> tuple[Array, Array]:
    """Return those from a series to the polynomial in each cell, and from values at nodes to the cells' middles."""
    fractions, nodes = rule(_CELL_TERMS, "float64").fractions, rule(_TERMS, "float64").fractions
    points = 2 * (np.arange(_CELLS)[:, None] + fractions.astype(np.longdouble)) / _CELLS - 1
    values = chebyshev(points, _TERMS)
    rises = (values - values[..., :1]).astype(float) @ np.linalg.inv(np.vander(fractions, increasing=True)).T
    rises[..., 0] += values[..., 0]
    middles = (np.arange(_CELLS) + 0.5) / _CELLS
    return rises.reshape(_TERMS, -1), np.array([np.interp(middles, nodes, row) for row in np.eye(_TERMS)])


def tabulated(
    evaluate: Callable[[Array], Logs], marks: Sequence[Mark], ends: Ends, resolution: Resolution
) -> Tabulated | None:
    """Return the function with some marks and values between two ends, or None if it is zero."""
    marks = worth_keeping(marks, ends) or [Mark(fmpq(0), width=1)]
    with np.errstate(all="ignore"):
        segments = _Segments(marks, ends, resolution.depth)
        segments.probe(evaluate, marks)
        fit = _Fit(evaluate, segments, resolution)
        pieces = fit.run() if segments.is_alive.any() else None
        if pieces is None or fit.peak == -np.inf:
            return None
        # A table is zero beyond its ends, which a cumulative of it passes.
        own = [mark._replace(order=0) if mark.place in ends and mark.order == math.inf else mark for mark in marks]
        return Tabulated(sorted(own + fit.summit(marks)), segments, _continued(pieces, segments), fit.peak)


class _Fit:
    """The rounds of one tabulation. `peak` is the greatest logarithm so far, apart from poles and far reaches."""

    def __init__(self, evaluate: Callable[[Array], Logs], segments: _Segments, resolution: Resolution) -> None:
        self.evaluate, self.segments, self.resolution = evaluate, segments, resolution
        self.gauss, self.peak, self.cores = rule(_TERMS, "float64"), -np.inf, np.zeros((len(segments.lengths), 2))
        self.seen: list[tuple[Array, Array]] = []

    def run(self) -> _Pieces:
        rows, done = [], list[list[Array]]()
        for segment in self.segments.is_alive.nonzero()[0].tolist():
            points, self.cores[segment] = self.segments.breaks(segment)
            ways = -int(segment == 0), int(segment == len(self.cores) - 1)
            for i, (start, end) in enumerate(itertools.pairwise(points)):
                rows.append((segment, start, end - start, ways[0] * (i == 0) + ways[-1] * (i == len(points) - 2)))
        pending = np.array(rows, float).T
        for number in range(_MAX_ROUNDS):
            is_last = number == _MAX_ROUNDS - 1 or len(pending[0]) + sum([len(p[0]) for p in done]) > _MAX_PIECES
            pieces, fits, goes_on = self._measured(
                pending[0].astype(int), pending[1], pending[2], pending[3], excused(number)
            )
            done.append([column[fits | is_last] for column in pieces])
            (segments, starts, lengths, _), (more, first, step, ways) = pending[:, ~fits], pending[:, goes_on]
            halves = [np.array([segments, starts + share * lengths, lengths / 2, 0 * starts]) for share in (0, 0.5)]
            further = np.array([more, np.where(ways > 0, first + step, first - 1.5 * step), 1.5 * step, ways])
            if is_last or not (pending := np.concatenate([*halves, further], axis=1)).size:
                break
        return _Pieces(*map(np.concatenate, zip(*done)))

    def _measured(
        self, segments: Array, starts: Array, lengths: Array, ways: Array, excuse: float
    ) -> tuple[_Pieces, Array, Array]:
        """Return some pieces, which of them fit, and which need another beyond them, on the side of their `ways`."""
        t = starts[:, None] + lengths[:, None] * self.gauss.fractions
        points, noise = self.segments.located(segments, t)
        logs, errors = (each.reshape(t.shape) for each in self.evaluate(points.ravel()))
        in_core = (self.cores[segments, :1] <= t) & (t <= self.cores[segments, 1:])
        self.peak = max(self.peak, np.max(logs, where=in_core & (logs < np.inf), initial=-np.inf))
        self.seen.append((points.ravel(), logs.ravel()))
        tops, is_finite = logs.max(axis=1), abs(logs) < 1e290
        lowest = np.min(logs, axis=1, where=is_finite, initial=0)
        filled = np.where(is_finite, logs, lowest[:, None])
        series = (filled - filled[:, :1]) @ self.gauss.to_series
        series[:, 0] += filled[:, 0]
        tails = np.where(is_finite.all(axis=1), abs(series[:, -2:]).sum(axis=1), np.inf)
        tolerance, depth, reach, _ = self.resolution
        errors = errors + noise + EPSILON * abs(filled)
        fading = np.minimum(
            tolerance * np.exp((self.peak - tops - depth).clip(0) / 2), 0.01 * (1 + abs(self.peak - tops))
        )
        allowed = fading + excuse * errors.min(axis=1) + 4 * noise.max(axis=1) + 16 * EPSILON * abs(filled).max(axis=1)
        is_dead = ~is_finite.any(axis=1)
        series[is_dead], tails[is_dead] = 0, 0
        series[is_dead, 0] = -np.inf
        edges = np.where(ways > 0, logs[:, -1], logs[:, 0]) - self.peak
        goes_on = (ways != 0) & (-depth - _FADING < edges) & (edges < 10 * depth) & (abs(starts) < _MAX_REACH)
        is_falling = ways * (logs[:, -1] - logs[:, 0]) < -lengths
        goes_on &= (abs(series[:, 2:]).sum(axis=1) > allowed) & (
            is_falling | (abs(starts + lengths / 2) + lengths / 2 < reach)
        )
        return _Pieces(segments, starts, lengths, series, errors + tails[:, None]), tails <= allowed, goes_on

    def summit(self, marks: Sequence[Mark]) -> list[Mark]:
        """Return a mark for the greatest value, if that is much narrower than the marks around it tell."""
        points, logs = map(np.concatenate, zip(*self.seen))
        best = points[logs.argmax()]
        width = float(np.ptp(distance(best, points[logs >= logs.max() - 2]))) / 4
        distances = abs(distance(best, self.segments.marks))
        told = min([max(gap, 0 if mark.order < np.inf else mark.width) for gap, mark in zip(distances, marks)])
        return [Mark(exact(best), width=width)] if 0 < 8 * width < told else []


def _continued(pieces: _Pieces, segments: _Segments) -> _Pieces:
    """Add a dead piece for each dead segment, and a line beyond each last piece towards a zero, a pole or infinity."""
    more, degrees = [], np.arange(_TERMS)
    for segment, is_alive in enumerate(segments.is_alive.tolist()):
        if not is_alive:
            more.append((segment, -_FAR, 2 * _FAR, -np.inf, 0, 0))
            continue
        own = (pieces.segments == segment).nonzero()[0]
        for side, way in enumerate((-1, 1)):
            if not segments.scales[segment, side] or not segments.is_closed[segment, side]:
                piece = own[(way * pieces.starts[own]).argmax()]
                series, length = pieces.series[piece] * way**degrees, pieces.lengths[piece]
                before, near, last = series @ chebyshev(np.array([1 - 2 * _NEAR_END, 1 - _NEAR_END, 1]), _TERMS)
                step = _NEAR_END * length / 2
                rise, bend = (last - near) / step / 2, abs(before - 2 * near + last) / step**2
                start = pieces.starts[piece] + (length if side else -1)
                error = min(
                    pieces.errors[piece].max() * (1 + _TYPICAL_RUN * segments.is_closed[segment, side] / step)
                    + _CONTINUED * bend,
                    1,
                )
                more.append((segment, start, 1, last + rise, way * rise, error))
    owners, starts, lengths, means, slopes, errors = np.array(more).T
    series = np.zeros((len(more), _TERMS))
    series[:, 0], series[:, 1] = means, slopes
    lines = owners.astype(int), starts, lengths, series, errors[:, None].repeat(_TERMS, axis=1)
    return _Pieces(*map(np.concatenate, zip(pieces, lines)))

"""Adaptive Gauss quadrature along one real, for many values of the others at once.

The marks cut each line into *stretches*. On one, the offset from a mark is `exp(t) - scale`, so nodes crowd in on it
and reach out as far as need be. Panels in t are split until their series have died away. The integrand comes in
logarithms, so a peak between two nodes still shows, and an integral of 1e-1000 is as accurate as any other.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fubini.errors import Divergent
from fubini.integration.functions.curves.series import rule
from fubini.integration.functions.smooth.factors import Point, Powers, product_reader
from fubini.integration.functions.smooth.marks import REACH, Line, is_rough, scales
from fubini.integration.functions.smooth.places import NOISE, distance, places, plus, times
from fubini.integration.functions.smooth.shapes import Logs
from fubini.model.numbers import EPSILON, TINY, Array
from fubini.runtime.budget import reserve, spend

NODES = 32
_FIRST, _LATER = 1.45, 3  # lengths in t of the panels of a stretch. The first holds ten widths
_ROUGH_SPAN = 9  # in t, of the first panels towards a rough mark
_LEAST_T, _GREATEST_T = -680, 300  # within which offsets, and their squares, are floats
_MAX_ROUNDS, _MAX_PANELS = 60, 4000  # the second for each row
_BEYOND_ANY = 1e12  # nats below one, where a logarithm has no digits after the point and three in all will do
_NODES_AT_ONCE = 2**17
_SECONDS_PER_ROUND, _SECONDS_PER_NODE = 2e-4, 1.5e-8


class Stretches(NamedTuple):
    """For each: its row and anchor, and the offsets `sign * (exp(start + way * s) - scale)` for s from 0 to `span`."""

    rows: Array
    anchors: Array
    signs: Array
    scales: Array
    starts: Array
    ways: Array
    spans: Array
    is_open: Array  # whether it goes on beyond its span, to infinity or to a rough mark

    def offsets(self, which: Array, s: Array) -> tuple[Array, Array]:
        """Return the offsets at a row of s for each of some stretches, and the logarithms of their rates of change."""
        t = self.starts[which, None] + self.ways[which, None] * s
        return self.signs[which, None] * (np.exp(t) - self.scales[which, None]), t


class Panels(NamedTuple):
    """For each: its stretch, its start and length in s, and the integrand at its nodes in units of exp(top)."""

    stretches: Array
    starts: Array
    lengths: Array
    tops: Array
    values: Array
    masses: Array
    errors: Array


class Integrand:
    """A product along the real `name`, between the limits among its `lines`, of which it has at least one."""

    def __init__(self, name: str, factors: Powers, lines: Sequence[Line]) -> None:
        self.name, self.factors, self.lines = name, factors, lines
        self.cost = 1 + sum([factor.cost for factor in factors])
        self._offsets = places([line.place.offset for line in lines])
        others = {other for line in lines for other, _ in line.place.form}
        self._slopes = {other: places([line.place.slope(other) for line in lines]) for other in sorted(others)}
        self._reaches = np.array([0 if is_rough(line.order) else REACH * line.width for line in lines])
        self._sides = np.array([line.side for line in lines])
        self._widest = REACH * max([line.widest for line in lines])

    def integrals(self, anchors: Mapping[str, Array], tolerance: float) -> Logs:
        """Return the integral at each of some places of the other reals. With no other real, there is one."""
        count = len(next(iter(anchors.values()), [0]))
        step = max(_NODES_AT_ONCE // (2 * NODES * (len(self.lines) + 1)), 1)
        blocks = [{x: column[start : start + step] for x, column in anchors.items()} for start in range(0, count, step)]
        logs, errors = np.concatenate([self._totals(block, tolerance) for block in blocks], axis=1)
        return logs, errors

    def _totals(self, anchors: Mapping[str, Array], tolerance: float) -> Logs:
        count, (stretches, panels) = len(next(iter(anchors.values()), [0])), self.panels(anchors, tolerance)
        rows, tops = stretches.rows[panels.stretches], np.full(count, -1e300)
        np.maximum.at(tops, rows, panels.tops)
        units = np.exp(panels.tops - tops[rows])
        masses, errors = (np.bincount(rows, units * column, count) for column in (panels.masses, panels.errors))
        is_unresolved = (masses < TINY) & (tops > -1e290)  # a peak that no node has met is still no zero
        masses[is_unresolved] = errors[is_unresolved] = 1
        with np.errstate(all="ignore"):
            return tops + np.log(masses), np.where(masses > 0, errors / masses + 2 * EPSILON * (abs(tops) + 4), 0)

    def _stretches(self, anchors: Mapping[str, Array], count: int) -> Stretches:
        moves = [times(anchors[other][:, None], slopes) for other, slopes in self._slopes.items()]
        marks = functools.reduce(plus, moves, np.broadcast_to(self._offsets, (count, len(self.lines))))
        order = marks.argsort(axis=1)
        marks, sides = np.take_along_axis(marks, order, 1), self._sides[order]
        gaps = np.full((count, len(self.lines) + 1), np.inf)
        gaps[:, 1:-1] = distance(marks[:, :-1], marks[:, 1:], NOISE * abs(marks.real[:, 1:])).clip(0)
        near = np.full((count, len(self.lines) + 2), np.inf)
        near[:, 1:-1] = scales(gaps[:, 1:-1], self._reaches[order])
        unmet = np.full(gaps.shape, np.count_nonzero(self._sides > 0))  # limits that each gap is outside of
        unmet[:, 1:] -= sides.cumsum(axis=1)
        rows, places = ((unmet == 0) & (gaps > 0)).nonzero()
        lengths, left, right = gaps[rows, places], near[rows, places], near[rows, places + 1]
        # A gap is one stretch from its finer end if nothing happens at the other, and else one from each.
        is_whole = 2 * np.maximum(left, right) >= lengths
        from_left = (places > 0) & ((left <= right) | (places == len(self.lines)))
        gap, is_right = np.stack([from_left | ~is_whole, ~from_left | ~is_whole], axis=1).nonzero()
        ends = marks[rows[gap], places[gap] - 1 + is_right]
        reaches = np.where(is_whole, lengths, lengths / 2)[gap]
        return self._spread(rows[gap], ends, 1.0 - 2 * is_right, np.where(is_right, right[gap], left[gap]), reaches)

    def _spread(self, rows: Array, anchors: Array, signs: Array, near: Array, reaches: Array) -> Stretches:
        is_endless = reaches == np.inf
        widest = self._widest or np.maximum(abs(anchors.real), 1)
        near = np.where(
            is_endless, np.minimum(np.where(near > 0, near, 1e-30 * widest), widest), np.minimum(near, reaches)
        )
        reaches = np.where(is_endless, REACH * widest, reaches)
        rough = near == 0
        starts, spans = (
            np.log(np.where(rough, reaches, near)),
            np.where(rough, _ROUGH_SPAN, np.log1p(np.fmin(reaches / near, 1e308))),
        )
        return Stretches(rows, anchors, signs, near, starts, 1.0 - 2 * rough, spans, is_endless | rough)

    def panels(self, anchors: Mapping[str, Array], tolerance: float) -> tuple[Stretches, Panels]:
        """Return panels on which the integrand is resolved or negligible, at some places of the other reals."""
        count = len(next(iter(anchors.values()), [0]))
        with np.errstate(all="ignore"):
            stretches = self._stretches(anchors, count)
            columns = {other: column[stretches.rows, None] for other, column in anchors.items()}
            inward = stretches.offsets(np.arange(len(stretches.rows)), stretches.spans[:, None] / 2)[0]
            point = Point(columns | {self.name: stretches.anchors[:, None]}, self.name, inward)
            return stretches, _Refiner(self, stretches, point, count, tolerance).run()


class _Refiner:
    """The rounds of one quadrature. `peaks` has the greatest mass of a panel in each row, as a logarithm."""

    def __init__(self, integrand: Integrand, stretches: Stretches, point: Point, count: int, tolerance: float) -> None:
        self.stretches, self.read, self.cost = stretches, product_reader(integrand.factors, point), integrand.cost
        self.peaks, self.tolerance, self.gauss = np.full(count, -1e300), tolerance, rule(NODES, "float64")

    def run(self) -> Panels:
        spans, done = self.stretches.spans, []
        counts = 1 + np.ceil((spans - 1.1 * _FIRST) / _LATER).clip(0).astype(int)
        which = np.arange(len(spans)).repeat(counts)
        rank = np.arange(len(which)) - (counts.cumsum() - counts)[which]
        later, is_last = ((spans - _FIRST) / (counts - 1).clip(1))[which], rank == counts[which] - 1
        starts = np.where(rank, _FIRST + (rank - 1) * later, 0)
        lengths = np.where(rank, later, np.where(is_last, spans[which], _FIRST))
        is_edge = is_last & self.stretches.is_open[which]
        for number in range(_MAX_ROUNDS):
            panels, parts = self._measured(which, starts, lengths, excused(number))
            parts *= number < _MAX_ROUNDS - 1 and len(which) < _MAX_PANELS * len(self.peaks)
            edges = self._unfinished(panels, parts, is_edge.nonzero()[0])
            done.append([column[parts == 0] for column in panels])
            split = np.arange(len(which)).repeat(parts)
            if not len(split) + len(edges):
                break
            shares = lengths[split] / parts[split]
            inner = starts[split] + shares * (np.arange(len(split)) - (parts.cumsum() - parts)[split])
            ends = starts[edges] + lengths[edges]
            further = np.minimum(2 * lengths[edges], self._room(which[edges], ends))
            which, starts = np.concatenate([which[split], which[edges]]), np.concatenate([inner, ends])
            lengths, is_edge = np.concatenate([shares, further]), np.arange(len(which)) >= len(split)
        return Panels(*map(np.concatenate, zip(*done)))

    def _room(self, which: Array, s: Array) -> Array:
        starts = self.stretches.starts[which]
        return np.where(self.stretches.ways[which] > 0, _GREATEST_T - starts, starts - _LEAST_T) - s

    def _measured(self, which: Array, starts: Array, lengths: Array, excuse: float) -> tuple[Panels, Array]:
        """Return some panels, and into how many parts each must be split, which is none if it will do.

        Gauss's error is about the coefficient of twice the last degree, which is extrapolated from the last ones.
        """
        spend(_SECONDS_PER_ROUND + _SECONDS_PER_NODE * self.cost * NODES * len(which))
        reserve(200 * NODES * len(which))
        offsets, rates = self.stretches.offsets(which, starts[:, None] + lengths[:, None] * self.gauss.fractions)
        logs, errors = self.read(which, offsets)
        self.logs = logs = np.fmin(np.fmax(logs + rates, -1e305), 1e300)
        best = logs.argmax(axis=1) + NODES * np.arange(len(which))
        tops = logs.ravel()[best].clip(-1e300)
        values = np.exp(logs - tops[:, None])
        masses, rows = values @ self.gauss.weights * lengths, self.stretches.rows[which]
        inherited = (values * errors) @ self.gauss.weights * lengths
        sizes = abs(values @ _tail_series())
        early, late = sizes[:, 0] + sizes[:, 1], sizes[:, 2] + sizes[:, 3]
        own = 3 * late * np.fmin(late / early, 1) ** 2.5 * lengths
        is_blurred = late > 1e-3
        if is_blurred.any():  # a peak may rise above the best node by half of what the next ones fall
            inner = best + (best % NODES == 0) - (best % NODES == NODES - 1)
            falls = tops - np.minimum(logs.ravel()[inner - 1], logs.ravel()[inner + 1])
            tops += (rises := np.where(is_blurred & (falls < 1e290), falls / 2, 0))
            units = np.exp(-rises)
            own, masses, inherited = np.where(is_blurred, masses, own), masses * units, inherited * units
        np.maximum.at(self.peaks, rows, logs.ravel()[best] + np.log(values @ self.gauss.weights * lengths))
        allowed = np.exp(self.peaks[rows] - tops) * (self.tolerance + 8 * EPSILON * abs(self.peaks[rows]))
        parts = (own > np.maximum(allowed, excuse * inherited)) * (2 + 2 * (late > 0.02))
        if is_blurred.any():
            parts *= rises > 1e-3 * (-tops - _BEYOND_ANY)
        return Panels(which, starts, lengths, tops, values, masses, own + inherited), parts

    def _unfinished(self, panels: Panels, parts: Array, edges: Array) -> Array:
        """Return those of the outermost panels beyond which some mass may lie.

        If the integrand goes on falling as exp(-rate * s), that is its last value over the rate. At the end of floats,
        where this is exact for a power, it is added to the panel.
        """
        if not len(edges):
            return edges
        logs, lengths, which = self.logs[edges], panels.lengths[edges], panels.stretches[edges]
        fractions = self.gauss.fractions
        rates = (logs[:, -2] - logs[:, -1]) / (lengths * (fractions[-1] - fractions[-2]))
        rests = logs[:, -1] - np.log(rates.clip(1e-300)) - rates * lengths * fractions[0]
        is_small = rests < self.peaks[self.stretches.rows[which]] + np.where(
            parts[edges], -38, math.log(self.tolerance / 30)
        )
        matters = (logs[:, -1] > -1e300) & ~is_small  # a panel that is split takes no error along
        panels.errors[edges] += np.where(matters, 0, 2 * np.exp(np.fmin(rests - panels.tops[edges], 700))) * (
            logs[:, -1] > -1e300
        )
        is_final = matters & (self._room(which, panels.starts[edges] + lengths) < 1e-6)
        if is_final.any():
            if (rates[is_final] < 1e-6).any():
                raise Divergent
            means = (logs[:, 0] - logs[:, -1]) / (lengths * (fractions[-1] - fractions[0]))
            masses, final = np.exp(rests - panels.tops[edges])[is_final], edges[is_final]
            panels.masses[final] += masses
            panels.errors[final] += masses * (1e-12 + 10 * abs(means / rates - 1))[is_final]
            parts[final] = 0  # they would not look beyond their end
        return edges[matters & ~is_final]  # type: ignore[no-any-return]


def excused(splittings: int) -> float:
    """Return the share of its inherited error that a misfit may be. One that splitting has not removed is noise."""
    return min(8.0 ** (splittings - 4), 4)


@functools.cache
def _tail_series() -> Array:
    """Return the matrix from values at the nodes to two coefficients at 3/4 of the degree, and the last two."""
    return np.ascontiguousarray(rule(NODES, "float64").to_series[:, [3 * NODES // 4 - 2, 3 * NODES // 4 - 1, -2, -1]])

"""The message of a curve across an edge: the integral over x of `kernel(x, y) * curve(x)`.

On a band, the integral from the lower side to the upper one is the rest of one piece, some whole pieces, and the
start of another. These are added and never subtracted, so a tiny result is as accurate as a large one.
"""

import math
from typing import NamedTuple

import numpy as np
from flint import fmpq

from fubini.geometry.polytopes import Halfspace
from fubini.integration.functions.cells.bands import Side
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.fitting import FINEST, NO_POINTS, Draft, fit
from fubini.integration.functions.curves.grids import overlay, place
from fubini.integration.functions.curves.kernels import Kernel
from fubini.integration.functions.curves.series import evaluate, gauss, rule, transform
from fubini.integration.precision import Accuracy
from fubini.model.numbers import Array, rounded
from fubini.model.terms import Interval
from fubini.runtime.budget import reserve, tick


class _Crossings(NamedTuple):
    """One row for each piece in y along each sloped line, then one of zeros that stands for a level side."""

    offsets: dict[Halfspace, int]  # from a piece in y to its row
    pieces: Array  # of the curve
    local: Array
    parts: Array  # the moments of that piece below the line, and above it


class _Moments:
    """A curve times the powers of u, cut at the corners of a kernel's bands."""

    def __init__(self, kernel: Kernel, curve: Curve, cuts: Array) -> None:
        self.kernel, self.exponent = kernel, curve.exponent + kernel.exponent
        self.nodes = nodes = rule(curve.terms + sum(kernel.weights.shape[2:]) - 1, curve.dtype)
        self.points, widths, ranks, values, pieces = curve.refined(np.concatenate([kernel.corners, cuts]), nodes)
        self.corners: list[list[list[int]]] = ranks[: len(kernel.corners)].reshape(-1, 2, 2).tolist()
        monomials = kernel.monomials(self.points, 0, nodes)
        moments = np.empty(monomials.shape, curve.dtype)
        np.multiply(values[:, :, None], monomials[:, :2], out=moments[:, :2])
        moments[:, 2] = np.maximum(monomials[:, 2, :, :1], monomials[:, 2, :, -1:]) * curve.noise[pieces, None, None]
        self.values = moments.reshape(len(widths), -1, len(nodes.nodes))
        self.masses = np.zeros((len(widths) + 1, self.values.shape[1]), curve.dtype)  # a range may end after the last
        self.masses[:-1] = transform(self.values, nodes.weights) * widths[:, None]
        self.alive_before = np.zeros(len(widths) + 1, np.intp)
        curve.alive[pieces].cumsum(out=self.alive_before[1:])
        self.lines = self._sloped_lines()

    def _sloped_lines(self) -> list[tuple[Side, Array]]:
        """Return each sloped line of the kernel, with the breakpoints that it crosses as y grows."""
        found: dict[Halfspace, tuple[Side, list[int]]] = {}
        for band, corners in zip(self.kernel.bands, self.corners):
            for side, ends in zip(band[2:], corners):
                if side.plane[1]:
                    found.setdefault(side.plane, (side, []))[1].extend(ends)
        crossed = [(side, np.arange(min(ends), max(ends) + 1)) for side, ends in found.values()]
        return [(side, indices if side.plane[1] < 0 else indices[::-1]) for side, indices in crossed]

    def sample(self, extra: Array) -> Draft:
        """Return the message, which is a polynomial between the points where a side meets a breakpoint."""
        kernel, nodes = self.kernel, self.nodes
        meetings = [(self.points[crossed] - side.offset) / side.slope for side, crossed in self.lines]
        points, (heights, _, *ranks) = overlay(kernel.heights, extra, *meetings)
        widths = rounded(points[1:] - points[:-1], kernel.dtype)
        spans = heights[:-2].reshape(-1, 2).tolist()
        reserve(32 * self.values[0].size * sum([end - start for start, end in spans]))
        bands, pieces, moments, reached = self._across(spans, self._cross(ranks, points, widths), points)
        tick()
        weights = kernel.weights[bands] @ kernel.monomials(points, 1, nodes)[pieces]
        by_band = np.einsum("rcjq,rcjq->rcq", moments.reshape(weights.shape), weights)
        values, row = np.zeros((len(widths), *by_band.shape[1:]), kernel.dtype), 0
        for start, end in spans:
            values[start:end] += by_band[row : (row := row + end - start)]
        values[:, 1] += values[:, 2].max(axis=1, keepdims=True)
        alive = np.zeros(len(widths), bool)
        alive[pieces[reached]] = True
        return Draft.at_nodes(points, widths, values[:, :2], alive, self.exponent)

    def _cross(self, ranks: list[Array], points: Array, widths: Array) -> _Crossings:
        """Find where the sloped lines cut the curve's pieces, given the ranks in y of the points where they meet."""
        nodes, offsets, rows = self.nodes, {}, 0
        for (side, _), own in zip(self.lines, ranks):
            offsets[side.plane] = rows - int(own[0])
            rows += int(own[-1] - own[0])
        pieces, parts = np.zeros(rows + 1, np.intp), np.zeros((rows + 1, 2, *self.values.shape[1:]), widths.dtype)
        if not rows:
            return _Crossings(offsets, pieces, parts, parts)
        starts, ends = np.concatenate([own[:-1] for own in ranks]), np.concatenate([own[1:] for own in ranks])
        stretch, before, after = place(points, widths, starts, ends, nodes.fractions)
        pieces[:-1] = np.concatenate([np.minimum(crossed[:-1], crossed[1:]) for _, crossed in self.lines])[stretch]
        slopes = rounded([side.slope for side, _ in self.lines], widths.dtype)
        slopes = slopes.repeat([len(own) - 1 for own in ranks])[stretch, None]
        before, after = before * slopes, after * slopes
        below, above = np.maximum(before, -after), np.maximum(after, -before)
        local = (below - above) / (below + above)
        tick()
        means = np.concatenate([transform(self.values, m) for m in (nodes.to_left_mean, nodes.to_right_mean)], axis=1)
        averages = evaluate(means[pieces[:-1]], local).reshape(parts[:-1].shape)
        np.multiply(averages, np.array([below, above]).transpose(1, 0, 2)[:, :, None], out=parts[:-1])
        return _Crossings(offsets, pieces, local, parts)

    def _across(self, spans: list[list[int]], crossings: _Crossings, points: Array) -> tuple[Array, ...]:
        """Return a row for each piece in y of each band: both of those, its moments, and whether any is alive."""
        tick()
        table, rows = [], 0
        for index, (band, corners, (start, end)) in enumerate(zip(self.kernel.bands, self.corners, spans)):
            lower, upper = crossings.offsets.get(band.lower.plane), crossings.offsets.get(band.upper.plane)
            slopes = lower is not None, upper is not None
            table.append((index, start - rows, lower or 0, upper or 0, *slopes, corners[0][0], corners[1][0]))
            rows += end - start
        columns = np.array(table).repeat([end - start for start, end in spans], axis=0)
        bands, pieces, sloped = columns[:, 0], columns[:, 1] + np.arange(rows), columns[:, 4:6]
        sides = np.where(sloped, columns[:, 2:4] + pieces[:, None], -1)
        whole = np.where(sloped, crossings.pieces[sides] + np.array([1, 0]), columns[:, 6:])
        firsts, lasts = whole.T
        moments = crossings.parts[sides[:, 0], 1] + crossings.parts[sides[:, 1], 0]
        moments += (np.add.reduceat(self.masses, whole.ravel())[::2] * (firsts < lasts)[:, None])[:, :, None]
        if len(thin := (firsts > lasts).nonzero()[0]):
            heights = points[pieces[thin, None] + np.array([0, 1])]
            moments[thin] = self._within(bands[thin], lasts[thin], crossings.local[sides[thin]], heights)
        reached = self.alive_before[lasts + sloped[:, 1]] > self.alive_before[firsts - sloped[:, 0]]
        return bands, pieces, moments, reached

    def _within(self, bands: Array, pieces: Array, sides: Array, heights: Array) -> Array:
        """Return the moments where both sides lie in one piece, by quadrature between them."""
        nodes, dtype = self.nodes, self.kernel.dtype
        fractions, weights = gauss(len(nodes.nodes) // 2 + 1, dtype)
        local = sides.transpose(0, 2, 1) @ np.array([fractions[::-1], fractions])
        values = evaluate(transform(self.values[pieces], nodes.to_series), local.reshape(len(pieces), -1))
        means = transform(values.reshape(len(pieces), -1, *local.shape[1:]), weights)
        gaps = [[self.kernel.bands[band].thickness(y) for y in ends] for band, ends in zip(bands, heights)]
        moments: Array = means * (rounded(gaps, dtype) @ np.array([nodes.fractions[::-1], nodes.fractions]))[:, None]
        return moments


def message(kernel: Kernel, curve: Curve, accuracy: Accuracy) -> Curve:
    """Return the integral over x of `kernel(x, y) * curve(x)`.

    On a band the kernel is the sum of `w[j, k] * u**j * v**k`, so the band adds

        sum over j and k of w[j, k] * v**k * (integral from lower(y) to upper(y) of u**j * curve(x) dx).

    The same sum over the absolute weight and the curve's error gives the error.
    """
    graded = accuracy.graded and kernel.weights.shape[2] > 1
    cuts = _towards(kernel.frames[0][0], curve.bounds, accuracy.floor) if graded else NO_POINTS
    return fit(kernel.y, _Moments(kernel, curve, cuts).sample, accuracy)


def _towards(origin: fmpq, bounds: Interval, floor: float) -> Array:
    """Return points that close in on the origin, where the powers of u vanish.

    They are `origin + (end - origin) / 8**k` for each end, down to about `sqrt(floor)` of the distance.
    """
    steps = math.ceil(-math.log(max(floor, FINEST**2), 8) / 2)
    ends = [end for end in bounds if end != origin] if bounds[0] <= origin <= bounds[1] else []
    return np.array([origin + (end - origin) / 8**k for end in ends for k in range(1, steps)], object)

"""The message of a curve across an edge: the integral over x of `kernel(x, y) * curve(x)`.

On a band, the integral from the lower side to the upper one is the rest of one piece, some whole pieces, and the
start of another. These are added and never subtracted, so a tiny result is as accurate as a large one.
"""

from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from fubini.integration.exact.bands import Band, Side, bands
from fubini.integration.exact.cells import Cells, context
from fubini.integration.floating.accuracy import Accuracy
from fubini.integration.floating.curves import Curve
from fubini.integration.floating.fitting import Sample, fit
from fubini.integration.floating.grids import frame, magnitude, overlay, place, rounded
from fubini.integration.floating.series import Array, Rule, evaluate, gauss, rule, transform
from fubini.model.polytopes import Halfspace

_TWO = fmpq(2)


class Kernel:
    """Disjoint cells of two reals, rounded: each band has the coefficients of `u**j * v**k`, in the frames of x and y.

    They come in three channels: the weight, its absolute value, which carries the curve's error, and the sum of the
    absolute values of its terms, which bounds the rounding.
    """

    def __init__(self, cells: Cells, axis: int, dtype: Any) -> None:
        self.x, self.y = cells.names[axis], cells.names[1 - axis]
        self.frames = frame(cells.box[self.x]), frame(cells.box[self.y])
        self.bounds = cells.box[self.y]
        self.bands = [band for polygon, _ in cells.terms for band in bands(polygon, axis)]
        owners = [i for i, (polygon, _) in enumerate(cells.terms) for _ in bands(polygon, axis)]
        weights, self.exponent = self._coefficients(cells, axis, dtype)
        weights = weights[owners]
        self.heights = np.array([y for band in self.bands for y in band[:2]] + list(self.bounds), object)
        corners = [side.slope * y + side.offset for band in self.bands for side in band[2:] for y in band[:2]]
        self.corners = np.array(corners, object)
        signs = self._signs(weights)
        self.keeps_sign = bool(signs.all())
        self.weights = np.stack([weights, weights * signs[:, None, None] * self.keeps_sign, abs(weights)], axis=1)

    def _coefficients(self, cells: Cells, axis: int, dtype: Any) -> tuple[Array, int]:
        frames = self.frames[::-1] if axis else self.frames
        moved = [origin + _TWO**unit * t for (origin, unit), t in zip(frames, context(2).gens())]
        unmoved = not any([*frames[0], *frames[1]])
        places, values = [], []
        for index, (_, polynomial) in enumerate(cells.terms):
            polynomial = polynomial if unmoved else polynomial.compose(*moved)
            places += [(index, int(powers[axis]), int(powers[1 - axis])) for powers in polynomial.monoms()]
            values += polynomial.coeffs()
        exponent = max(map(magnitude, values))
        where = np.array(places)
        weights = np.zeros(where.max(axis=0) + 1, dtype)
        weights[tuple(where.T)] = rounded(np.array(values, object) / _TWO**exponent, dtype)
        return weights, exponent

    def _signs(self, weights: Array) -> Array:
        """Return the sign that the weight has on a grid across each band, or zero if it has both."""
        if weights[0].size == 1:
            return np.sign(weights[:, 0, 0])  # type: ignore[no-any-return]
        share = np.linspace(0, 1, 2 * max(weights.shape[1:]) + 3)
        along = np.array([1 - share, share])
        u = along.T @ self.in_frame(self.corners, 0, weights.dtype).reshape(-1, 2, 2) @ along
        v = self.in_frame(self.heights[:-2], 1, weights.dtype).reshape(-1, 2) @ along
        by_power = weights @ powers(v, weights.shape[2]).transpose(1, 0, 2)
        values = (powers(u, weights.shape[1]) * by_power.transpose(1, 0, 2)[:, :, None]).sum(axis=0)
        lowest, highest = values.min(axis=(1, 2)), values.max(axis=(1, 2))
        return (lowest >= -1e-12 * highest) * 1 - (highest <= -1e-12 * lowest)  # type: ignore[no-any-return]

    def in_frame(self, points: Array, which: int, dtype: Any) -> Array:
        """Return exact values of x (0) or of y (1) as those of u or v."""
        origin, unit = self.frames[which]
        return np.ldexp(rounded(points - origin if origin else points, dtype), -unit)  # type: ignore[no-any-return]

    def monomials(self, points: Array, which: int, nodes: Rule) -> Array:
        """Return the powers of u (0) or of v (1) at the nodes of a grid, by piece, channel, power and node."""
        count = self.weights.shape[2 + which]
        if count == 1:
            return np.ones((len(points) - 1, 3, 1, len(nodes.nodes)), nodes.nodes.dtype)
        ends = self.in_frame(points, which, nodes.nodes.dtype)[:, None]
        signed = powers(ends[:-1] * nodes.fractions[::-1] + ends[1:] * nodes.fractions, count).transpose(1, 0, 2)
        return np.stack([signed, signed, abs(signed)], axis=1)


def powers(values: Array, count: int) -> Array:
    """Return the first powers of some values, along a new first axis."""
    result = np.ones((count, *values.shape), values.dtype)
    for k in range(1, count):
        np.multiply(result[k - 1], values, out=result[k])
    return result


class _Crossing(NamedTuple):
    """Where a sloped side meets the curve, for each piece in y from `first` on."""

    first: int
    piece: Array
    local: Array
    parts: Array  # the moments of the piece below the side, and above it


class _Moments:
    """A curve times the powers of u, cut at the corners of a kernel's bands."""

    def __init__(self, kernel: Kernel, curve: Curve) -> None:
        self.kernel = kernel
        self.nodes = nodes = rule(curve.terms + sum(kernel.weights.shape[2:]) - 1, curve.dtype)
        self.exponent = curve.exponent + kernel.exponent
        self.points, widths, corners, values, alive = curve.refined(kernel.corners, nodes)
        self.corners: list[list[list[int]]] = corners.reshape(-1, 2, 2).tolist()
        rounding = abs(values[:, 0]) * (np.finfo(curve.dtype).eps * sum(kernel.weights.shape[2:]))
        if not kernel.keeps_sign:
            rounding += abs(values[:, 1])
        channels = np.concatenate([values, rounding[:, None]], axis=1)
        self.values = (channels[:, :, None] * kernel.monomials(self.points, 0, nodes)).reshape(
            len(widths), -1, len(nodes.nodes)
        )
        self.means = np.concatenate([transform(self.values, m) for m in (nodes.to_left_mean, nodes.to_right_mean)], 1)
        # One more column counts the pieces alive, and one more row lets a range end after the last piece.
        self.masses = np.zeros((len(widths) + 1, self.values.shape[1]), curve.dtype)
        self.masses[:-1] = transform(self.values, nodes.weights) * widths[:, None]
        self.alive_before = np.concatenate([[0], alive.cumsum()])

    def sample(self, extra: Array) -> Sample:
        """Return the message, which is a polynomial between the points where a side meets a breakpoint."""
        kernel, nodes = self.kernel, self.nodes
        sides = self._sloped_sides()
        meetings = [(self.points[low : high + 1] - side.offset) / side.slope for side, low, high in sides]
        points, (heights, _, *ranks) = overlay(kernel.heights, extra, *meetings)
        widths = rounded(points[1:] - points[:-1], nodes.nodes.dtype)
        crossings = {side.plane: self._cross(side, low, r, points, widths) for (side, low, _), r in zip(sides, ranks)}
        monomials = kernel.monomials(points, 1, nodes)
        values = np.zeros((len(widths), 3, len(nodes.nodes)), widths.dtype)
        alive = np.zeros(len(widths), bool)
        rows = heights.reshape(-1, 2).tolist()
        for band, corners, weights, (start, end) in zip(kernel.bands, self.corners, kernel.weights, rows):
            moments, reached = self._across(band, corners, crossings, points, start, end)
            moments = moments.reshape(len(moments), 3, -1, moments.shape[-1])
            values[start:end] += (moments * (weights @ monomials[start:end])).sum(axis=2)
            alive[start:end] |= reached
        values[:, 1] = abs(values[:, 1]) + abs(values[:, 2])
        return Sample.at_nodes(points, widths, values[:, :2], alive, self.exponent)

    def _sloped_sides(self) -> list[tuple[Side, int, int]]:
        """Return each sloped line of the kernel, with the range of breakpoints that it crosses."""
        found: dict[Halfspace, tuple[Side, int, int]] = {}
        for band, corners in zip(self.kernel.bands, self.corners):
            for side, ends in zip(band[2:], corners):
                if side.slope:
                    ends = [*ends, *found[side.plane][1:]] if side.plane in found else ends
                    found[side.plane] = side, min(ends), max(ends)
        return list(found.values())

    def _cross(self, side: Side, low: int, ranks: Array, points: Array, widths: Array) -> _Crossing:
        rising = side.slope > 0
        placement = place(points, widths, ranks if rising else ranks[::-1], self.nodes.fractions)
        piece, below, above = placement
        local, piece = placement.local(), low + piece if rising else low + len(ranks) - 2 - piece
        if not rising:
            local, below, above = -local, above, below
        parts = evaluate(self.means[piece], local).reshape(len(piece), 2, -1, local.shape[-1])
        parts *= (np.stack([below, above], axis=1) * rounded([abs(side.slope)], widths.dtype))[:, :, None]
        return _Crossing(int(ranks[0] if rising else ranks[-1]), piece, local, parts)

    def _across(
        self,
        band: Band,
        corners: list[list[int]],
        crossings: dict[Halfspace, _Crossing],
        points: Array,
        start: int,
        end: int,
    ) -> tuple[Array, Array]:
        """Return the moments between the sides of a band, and whether they meet a piece that is alive."""
        lower, upper = (crossings.get(side.plane) for side in band[2:])
        if not lower and not upper:
            first, last = corners[0][0], corners[1][0]
            return self.masses[first:last].sum(axis=0)[None, :, None], self.alive_before[last] > self.alive_before[
                first
            ]
        below = slice(start - lower.first, end - lower.first) if lower else None
        above = slice(start - upper.first, end - upper.first) if upper else None
        whole = np.empty((end - start, 2), np.intp)
        whole[:, 0] = lower.piece[below] + 1 if lower else corners[0][0]
        whole[:, 1] = upper.piece[above] if upper else corners[1][0]
        firsts, lasts = whole.T
        moments = (np.add.reduceat(self.masses, whole.ravel())[::2] * (firsts < lasts)[:, None])[:, :, None]
        if lower:
            moments = moments + lower.parts[below, 1]
        if upper:
            moments = moments + upper.parts[above, 0]
        if lower and upper and len(thin := (firsts > lasts).nonzero()[0]):
            ends = lower.local[below][thin], upper.local[above][thin]
            moments[thin] = self._within(band, lasts[thin], ends, points[start + thin[:, None] + (0, 1)])
        return moments, self.alive_before[lasts + bool(upper)] > self.alive_before[firsts - bool(lower)]

    def _within(self, band: Band, pieces: Array, ends: tuple[Array, Array], heights: Array) -> Array:
        """Return the moments where both sides lie in one piece, by quadrature between them."""
        nodes = self.nodes
        fractions, weights = gauss(len(nodes.nodes) // 2 + 1, nodes.nodes.dtype)
        local = ends[0][:, :, None] * fractions[::-1] + ends[1][:, :, None] * fractions
        values = evaluate(transform(self.values[pieces], nodes.to_series), local.reshape(len(pieces), -1))
        means = transform(values.reshape(len(pieces), -1, *local.shape[1:]), weights)
        gaps = heights * (band.upper.slope - band.lower.slope) + (band.upper.offset - band.lower.offset)
        thickness = rounded(gaps, means.dtype) @ np.array([nodes.fractions[::-1], nodes.fractions])
        return means * thickness[:, None]  # type: ignore[no-any-return]


def message(kernel: Kernel, curve: Curve, accuracy: Accuracy) -> Curve:
    """Return the integral over x of `kernel(x, y) * curve(x)`."""
    return fit(kernel.y, _Moments(kernel, curve).sample, accuracy)

"""Weights on an edge in floats. As in `bands`, x is the real that is integrated out and y the one that is left."""

from typing import Any

import numpy as np

from fubini.integration.functions.cells.bands import bands
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.curves.series import Rule, powers
from fubini.model.numbers import Array, rounded
from fubini.model.polynomials import framed, in_floats
from fubini.model.ranges import frame


class Kernel:
    """Disjoint cells of two reals as bands, each with its coefficients of `u**j * v**k` in the frames of x and y.

    The coefficients come in three channels. The first has the weight. The second has its absolute value, to carry a
    curve's error. The third has the absolute value of each term, to bound the rounding; if the weight changes sign,
    the second is the same.
    """

    def __init__(self, cells: Cells, axis: int, dtype: Any) -> None:
        x, self.y = cells.names[axis], cells.names[1 - axis]
        self.frames, self.dtype = (frame(cells.box[x]), frame(cells.box[self.y])), dtype
        by_cell = [bands(polygon, axis) for polygon, _ in cells.terms]
        self.bands = [band for found in by_cell for band in found]
        self.heights = np.array([y for band in self.bands for y in band[:2]] + list(cells.box[self.y]), object)
        self.corners = np.array([x for band in self.bands for side in band[2:] for x in side.ends(band)], object)
        weights = self._coefficients(cells, axis).repeat(list(map(len, by_cell)), axis=0)
        odd_powers = weights[:, 1::2].any() and cells.box[x][0] < self.frames[0][0]
        odd_powers = odd_powers or (weights[:, :, 1::2].any() and cells.box[self.y][0] < self.frames[1][0])
        signs = self._signs(weights) if odd_powers or weights.min() < 0 else np.ones(len(weights))
        self.keeps_sign = bool(signs.all())
        absolute = weights * signs[:, None, None] if self.keeps_sign else abs(weights)
        self.weights = np.array([weights, absolute, abs(weights)]).transpose(1, 0, 2, 3)

    def _coefficients(self, cells: Cells, axis: int) -> Array:
        """Return the coefficient of `u**j * v**k` by cell, j and k, divided by `2**exponent`, which this sets."""
        frames = self.frames[::-1] if axis else self.frames
        owners, exponents, values, scales = in_floats([framed(p, frames) for _, p in cells.terms], 2, self.dtype)
        self.exponent, where = max(scales), (owners, exponents[:, axis], exponents[:, 1 - axis])
        weights = np.zeros((len(scales), *(exponents.max(axis=0) + 1)[:: 1 - 2 * axis]), self.dtype)
        weights[where] = np.ldexp(values, np.array(scales)[owners] - self.exponent)
        return weights

    def _signs(self, weights: Array) -> Array:
        """Return the sign that the weight has on a grid across each band, or zero if it has both."""
        share = np.linspace(0, 1, 2 * max(weights.shape[1:]) + 3)
        along = np.array([1 - share, share])
        u = along.T @ self.in_frame(self.corners, 0).reshape(-1, 2, 2) @ along
        v = self.in_frame(self.heights[:-2], 1).reshape(-1, 2) @ along
        by_power = weights @ powers(v, weights.shape[2]).transpose(1, 0, 2)
        values = (powers(u, weights.shape[1]) * by_power.transpose(1, 0, 2)[:, :, None]).sum(axis=0)
        lowest, highest = values.min(axis=(1, 2)), values.max(axis=(1, 2))
        signs: Array = (lowest >= -1e-12 * highest) * 1 - (highest <= -1e-12 * lowest)
        return signs

    def in_frame(self, points: Array, which: int) -> Array:
        """Return exact values of x (0) or of y (1) as those of u or v.

        That is `(point - origin) / 2**unit`, with the difference taken before rounding.
        """
        origin, unit = self.frames[which]
        scaled: Array = np.ldexp(rounded(points - origin if origin else points, self.dtype), -unit)
        return scaled

    def monomials(self, points: Array, which: int, nodes: Rule) -> Array:
        """Return the powers of u (0) or of v (1) at the nodes of a grid, by piece, channel, power and node."""
        ends = self.in_frame(points, which)[:, None]
        values = ends[:-1] * nodes.fractions[::-1] + ends[1:] * nodes.fractions
        signed = powers(values, self.weights.shape[2 + which])
        return np.array([signed, signed if self.keeps_sign else abs(signed), abs(signed)]).transpose(2, 0, 1, 3)

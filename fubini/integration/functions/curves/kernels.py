"""Weights on an edge in floats. As in `bands`, x is the real that is integrated out and y the one that is left."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat, fmpq_mpoly

from fubini.integration.functions.cells.bands import Band, bands
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.curves.outlines import Outline
from fubini.integration.functions.curves.series import bernstein, powers
from fubini.model.numbers import Array, magnitude, rounded
from fubini.model.polynomials import context, framed
from fubini.model.ranges import frame
from fubini.model.terms import Interval
from fubini.runtime.budget import tick

_MAX_CANCELLATION = 16  # the ratio of the sizes of a weight's terms to their sum, up to which it costs under a digit
_TWO = fmpq(2)


class Kernel:
    """Disjoint cells of two reals as bands, with their weights in monomials and, on demand, in Bernstein's basis.

    Attributes:
        weights: The coefficients of `u**j * v**k` by band, j and k, divided by `2**exponent`. u and v are x and y in
            their `frames`.
        signs: The sign of each band's weight, or None if they are all positive.
        retained: The least ratio of a weight to the sum of its monomials' sizes. It is negative if one changes sign.
        cancels: Whether that costs a digit. The `signs` are then of no use.
    """

    signs: Array | None

    def __init__(self, cells: Cells, axis: int, dtype: Any) -> None:
        x, self.y = cells.names[axis], cells.names[1 - axis]
        self.frames, self.axis, self.dtype = (frame(cells.box[x]), frame(cells.box[self.y])), axis, dtype
        by_cell = [bands(polygon, axis) for polygon, _ in cells.terms]
        self.outline = Outline([band for found in by_cell for band in found], cells.box[self.y], dtype)
        self._polynomials = [polynomial for (_, polynomial), found in zip(cells.terms, by_cell) for _ in found]
        frames = self.frames[::-1] if axis else self.frames
        weights, self.exponent, self.degree = monomials([polynomial for _, polynomial in cells.terms], frames, dtype)
        self.weights = (weights.transpose(0, 2, 1) if axis else weights).repeat(list(map(len, by_cell)), 0)
        is_mixed = may_cancel(self.weights, (cells.box[x], cells.box[self.y]), self.frames)
        self.signs, self.retained = self._probe() if is_mixed else (None, 1.0)
        self.cancels = self.retained * _MAX_CANCELLATION < 1

    def _probe(self) -> tuple[Array, float]:
        """Return the sign of each weight, and what is `retained` of their terms, on a grid across each band."""
        along = _probes(self.degree)
        u = along.T @ self.in_frame(self.outline.corners, 0) @ along
        v = self.in_frame(self.outline.heights[:-2], 1).reshape(-1, 2) @ along
        tables = self.weights, powers(u, self.weights.shape[1]), powers(v, self.weights.shape[2]).transpose(1, 0, 2)
        values, sizes = (np.einsum("bjt,jbst->bst", w @ v, u) for w, u, v in (tables, map(abs, tables)))
        signs = np.sign(values.sum(axis=(1, 2)))
        ratios = np.divide(signs[:, None, None] * values, sizes, out=np.ones_like(sizes), where=sizes > 0)
        return signs, float(ratios.min())

    def in_frame(self, points: Array, which: int) -> Array:
        """Return exact values of x (0) or of y (1) as those of u or v.

        That is `(point - origin) / 2**unit`, with the difference taken before rounding.
        """
        origin, unit = self.frames[which]
        moved = rounded(points - origin if origin else points, self.dtype)
        return np.ldexp(moved, -unit) if unit else moved

    @functools.cached_property
    def on_bands(self) -> tuple[Array, int]:
        """The coefficients of `B[j](s) * B[k](t)` by band, channel, j and k, and the power of two that they lack.

        s is the share of the way across a band, t that along it, and `B[j](s) = s**j * (1 - s)**(n - j)`. The change
        of basis is exact, so a weight that vanishes on a side does so term by term. The first channel has the weight.
        The second has its absolute value, to carry a curve's error. The third has the absolute value of each term, to
        bound the rounding; where the weight changes sign, the second is the same. If no term is negative, one channel
        stands for all three.
        """
        shape = self.weights.shape[1], self.degree + 1
        across, along = _to_bernstein(shape[0]).transpose(), _to_bernstein(shape[1])
        exact = []
        for band, polynomial in zip(self.outline.bands, self._polynomials):
            tick()
            matrix = fmpq_mat(*shape)
            for (j, k), coefficient in _on_band(polynomial, band, self.axis).terms():
                matrix[int(j), int(k)] = coefficient
            exact += (across * matrix * along).entries()
        coefficients, exponent = _scaled(exact, self.dtype)
        weights, probes = coefficients.reshape(-1, *shape), _probes(self.degree)
        if weights.min() >= 0:
            return weights[:, None], exponent
        values = bernstein(probes, shape[0] - 1).T @ weights @ bernstein(probes, self.degree)
        lowest, highest = values.min(axis=(1, 2), keepdims=True), values.max(axis=(1, 2), keepdims=True)
        signs = (lowest >= -1e-12 * highest) * 1 - (highest <= -1e-12 * lowest)
        return np.stack([weights, np.where(signs, signs * weights, abs(weights)), abs(weights)], axis=1), exponent


def monomials(polynomials: list[fmpq_mpoly], frames: Sequence[tuple[fmpq, int]], dtype: Any) -> tuple[Array, int, int]:
    """Return coefficients in some frames by polynomial and power, the power of two that they lack, and the degree."""
    if any(map(any, frames)):
        polynomials = [framed(p, frames) for p in polynomials]
    places = [(i, int(j), int(k)) for i, p in enumerate(polynomials) for j, k in p.monoms()]
    values, exponent = _scaled([c for p in polynomials for c in p.coeffs()], dtype)
    weights = np.zeros([max(column) + 1 for column in zip(*places)], dtype)
    for where, value in zip(places, values):
        weights[where] = value
    return weights, exponent, max([j + k for _, j, k in places])


def may_cancel(weights: Array, bounds: Sequence[Interval], frames: Sequence[tuple[fmpq, int]]) -> bool:
    """Tell whether any of some `monomials` is negative somewhere within the bounds."""
    odd_powers = bounds[0][0] < frames[0][0] and weights[:, 1::2].any()
    return bool(odd_powers or (bounds[1][0] < frames[1][0] and weights[:, :, 1::2].any()) or weights.min() < 0)


def _scaled(values: list[fmpq], dtype: Any) -> tuple[Array, int]:
    """Round some numbers, divided by the power of two that brings the greatest near one. Return its exponent too."""
    exponent = max([magnitude(value) for value in values if value])
    unit = _TWO**exponent
    return rounded([value / unit for value in values], dtype), exponent


def _probes(degree: int) -> Array:
    """Return even steps across [0, 1], more than a polynomial of a degree has roots, and what each leaves of it."""
    steps = np.arange(2 * degree + 5) / (2 * degree + 4)
    return np.array([steps, steps[::-1]])


def _on_band(polynomial: fmpq_mpoly, band: Band, axis: int) -> fmpq_mpoly:
    """Return a polynomial in x and y as one in s and t, which run from 0 to 1 across a band and along it."""
    s, t = context(2).gens()
    y = band.start + (band.end - band.start) * t
    lower, upper = (side.slope * y + side.offset for side in (band.lower, band.upper))
    x = lower + (upper - lower) * s
    return polynomial.compose(y, x) if axis else polynomial.compose(x, y)


@functools.cache
def _to_bernstein(size: int) -> fmpq_mat:
    """Return the matrix whose row i has `t**i = t**i * (t + (1 - t))**(n - i)` in Bernstein's basis of degree n."""
    return fmpq_mat([[math.comb(size - 1 - i, j - i) if j >= i else 0 for j in range(size)] for i in range(size)])

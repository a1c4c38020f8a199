"""Functions of one real as Chebyshev series on exact intervals, each with a second series that bounds its error."""

from bisect import bisect_right
from functools import cached_property
from typing import Any

import numpy as np
from flint import fmpq

from fubini.balls import Ball
from fubini.integration.floating.grids import overlay, place, rounded
from fubini.integration.floating.series import Array, Rule, evaluate, gauss, rule, transform
from fubini.model.terms import Interval


class Curve:
    """A function of `name`, within `series[i, 1]` of `series[i, 0]` on piece i, both times `2**exponent`.

    A piece whose error is zero is exactly zero. The error includes what evaluating the series will add.
    """

    def __init__(self, name: str, points: Array, widths: Array, series: Array, exponent: int) -> None:
        self.name, self.points, self.widths, self.series, self.exponent = name, points, widths, series, exponent

    @property
    def names(self) -> tuple[str]:
        return (self.name,)

    @property
    def bounds(self) -> Interval:
        return self.points[0], self.points[-1]

    @property
    def terms(self) -> int:
        return int(self.series.shape[-1])

    @property
    def dtype(self) -> Any:
        return self.series.dtype

    @cached_property
    def alive(self) -> Array:
        """Whether each piece may differ from zero."""
        return self.series[:, 1, 0] > 0

    def renamed(self, name: str) -> "Curve":
        """Return the same function of another real."""
        return Curve(name, self.points, self.widths, self.series, self.exponent)

    def shifted(self, offset: fmpq) -> "Curve":
        """Return `f(y - offset)`."""
        return Curve(self.name, self.points + offset, self.widths, self.series, self.exponent)

    def stretched(self, factor: fmpq) -> "Curve":
        """Return `f(y / factor)`."""
        order = 1 if factor > 0 else -1
        points = (self.points * factor)[::order]
        series = self.series[::order] * order ** np.arange(self.terms)
        return Curve(self.name, points, rounded(np.diff(points), self.dtype), series, self.exponent)

    @cached_property
    def noise(self) -> Array:
        """The rounding error of evaluating each piece.

        Unlike the rest of the error, it is no polynomial: where it is multiplied by something that vanishes, it still
        spreads from the nodes over the whole of the new piece.
        """
        return abs(self.series[:, 0]).dot(rule(self.terms, self.dtype).rounding)  # type: ignore[no-any-return]

    def resample(self, points: Array, widths: Array, ranks: Array, nodes: Rule) -> tuple[Array, Array]:
        """Return values and errors at the nodes of a finer grid, where `ranks` are this one, and their own pieces."""
        if len(points) == len(self.points):
            return transform(self.series, nodes.to_values[: self.terms]), np.arange(len(widths))
        pieces, before, after = place(points, widths, ranks[:-1], ranks[1:], nodes.fractions)
        return evaluate(self.series[pieces], (before - after) / (before + after)), pieces

    def refined(self, extra: Array, nodes: Rule) -> tuple[Array, Array, Array, Array, Array]:
        """Add breakpoints. Return the points, the widths, the ranks of the new ones, and what `resample` does."""
        points, (own, ranks) = overlay(self.points, extra)
        widths = self.widths if len(points) == len(self.points) else rounded(points[1:] - points[:-1], self.dtype)
        return points, widths, ranks, *self.resample(points, widths, own, nodes)

    @cached_property
    def masses(self) -> Array:
        """The integral of each piece, and its error."""
        nodes = rule(self.terms, self.dtype)
        masses = transform(self.series, nodes.to_values @ nodes.weights) * self.widths[:, None]
        masses[:, 1] = abs(masses[:, 1]) + np.finfo(self.dtype).tiny * self.alive
        return masses

    def integral(self, low: fmpq | None = None, high: fmpq | None = None) -> Ball:
        """Return the integral over the bounds, or over an interval inside them."""
        if low is None or high is None:
            return self._ball(self.masses.sum(axis=0), len(self.masses))
        first, last = 0 if low == self.points[0] else self._piece(low), self._piece(high)
        if first == last:
            return self._ball(self._part(first, low, high), 1)
        total = self._part(first, low, self.points[first + 1]) + self._part(last, self.points[last], high)
        return self._ball(total + self.masses[first + 1 : last].sum(axis=0), last - first)

    def bin_masses(self, edges: Array) -> Array:
        """Return the integrals between some points from bound to bound, and their errors, without the exponent."""
        nodes = rule(self.terms, self.dtype)
        _, widths, ranks, values, _ = self.refined(edges, nodes)
        return np.add.reduceat(transform(values, nodes.weights) * widths[:, None], ranks[:-1]).T

    def __call__(self, point: fmpq) -> Ball:
        """Return the value at a point within the bounds; at a breakpoint, the one to its right."""
        piece = self._piece(point)
        local = np.minimum(2 * rounded([point - self.points[piece]], self.dtype) / self.widths[piece] - 1, 1)
        value, error = evaluate(self.series[piece : piece + 1], local[None])[0, :, 0]
        return Ball.around(value, abs(error), self.exponent)

    @cached_property
    def _breakpoints(self) -> list[fmpq]:
        return list(self.points[1:-1])

    def _piece(self, point: fmpq) -> int:
        return bisect_right(self._breakpoints, point)

    def _part(self, piece: int, low: fmpq, high: fmpq) -> Array:
        start = self.points[piece]
        if low == start and high == self.points[piece + 1]:
            return self.masses[piece]  # type: ignore[no-any-return]
        if low == high or not self.series[piece, 1, 0]:
            return np.zeros(2, self.dtype)
        offset, length = rounded([low - start, high - low], self.dtype).tolist()
        fractions, weights = gauss(self.terms // 2 + 1, self.dtype)
        stretch = 2 / self.widths[piece]
        angles = np.arccos(np.minimum(fractions * (length * stretch) + (offset * stretch - 1), 1))
        part: Array = self.series[piece].dot(np.cos(np.arange(self.terms)[:, None] * angles).dot(weights * length))
        part[1] = abs(part[1]) + np.finfo(self.dtype).tiny
        return part

    def _ball(self, total: Array, summands: int) -> Ball:
        rounding = abs(total[0]) * np.finfo(self.dtype).eps * (summands**0.5 + 1)
        return Ball.around(total[0], total[1] + rounding, self.exponent)


def dips(series: Array) -> bool:
    """Tell whether the series of a curve is negative, beyond its error, at one of the nodes of a piece."""
    terms = series.shape[-1]
    values = transform(series, rule(terms + 2, series.dtype).to_values[:terms])
    return bool((values[:, 0] < -2 * abs(values[:, 1])).any())

"""Functions of one real as Chebyshev series on exact intervals, each with a second series that bounds its error."""

import base64
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from flint import fmpq, fmpq_poly, fmpz_poly

from fubini.circuits.encoding import Row, require
from fubini.integration.functions.balls import Ball
from fubini.integration.functions.curves.grids import overlay, place
from fubini.integration.functions.curves.series import Rule, chebyshev, evaluate, gauss, rule, transform
from fubini.integration.functions.curves.tables import Table
from fubini.integration.functions.hexadecimal import read_breakpoints, write_rationals
from fubini.integration.functions.interface import Univariate
from fubini.integration.precision import Accuracy
from fubini.model.numbers import Array, binary_value, rounded
from fubini.model.terms import Box
from fubini.runtime.budget import tick

_MAX_EXPONENT = 2**28  # of a saved curve, which a rational must be able to hold


class Curve(Univariate):
    """A function of `name`, within `series[i, 1]` of `series[i, 0]` on piece i, both times `2**exponent`.

    A piece whose error is zero is exactly zero. The error includes what evaluating the series will add. About
    `settled` of the pieces have been tried for merging before, in this curve or in one that it was made from.
    """

    is_exact, settled = False, 0
    points: Array

    def __init__(self, name: str, points: Array, widths: Array, series: Array, exponent: int, settled: int = 0) -> None:
        self.name, self.points, self.widths, self.series, self.exponent = name, points, widths, series, exponent
        self.settled = settled

    @classmethod
    def decode(cls, box: Box, name: str, text: str, exponent: int, data: str) -> "Curve":
        """Return what `encode` wrote."""
        series = np.frombuffer(base64.b64decode(data, validate=True), "<f8").astype(float)
        points = np.array(read_breakpoints(text, len(text.split()) // 2 - 1, box[name]), object)
        require(len(series) and np.isfinite(series).all(), "a series is not finite")
        require(type(exponent) is int and abs(exponent) < _MAX_EXPONENT, "an exponent is out of range")
        return cls(name, points, rounded(np.diff(points)), series.reshape(len(points) - 1, 2, -1), exponent)

    def encode(self) -> Row | None:
        data = base64.b64encode(self.series.astype("<f8").tobytes()).decode()
        is_portable = self.dtype == np.float64  # the widest floats differ between machines
        return ["curve", self.name, write_rationals(self.points), self.exponent, data] if is_portable else None

    def rounded(self, accuracy: Accuracy) -> "Curve":
        return self

    def rationals(self) -> tuple[list[fmpq_poly], list[fmpq_poly]]:
        """Expand `2**exponent * sum(c[k] * T[k](t))` exactly, for `t = (2 * x - low - high) / (high - low)`."""
        basis = [fmpq_poly(fmpz_poly.chebyshev_t(k)) * fmpq(2) ** self.exponent for k in range(self.terms)]
        channels: tuple[list[fmpq_poly], list[fmpq_poly]] = [], []
        for low, high, both in zip(self.points, self.points[1:], self.series):
            tick()
            local = fmpq_poly([-low - high, 2]) / (high - low)
            for channel, series in zip(channels, both):
                channel.append(sum([t * binary_value(c) for t, c in zip(basis, series)], fmpq_poly())(local))
        return channels

    def tables(self) -> Iterator[Table]:
        yield Table(self)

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
        return Curve(name, self.points, self.widths, self.series, self.exponent)

    def shifted(self, offset: fmpq) -> "Curve":
        """Return `f(y - offset)`."""
        return Curve(self.name, self.points + offset, self.widths, self.series, self.exponent)

    def stretched(self, factor: fmpq) -> "Curve":
        """Scale the breakpoints. A negative factor also mirrors each piece: `T[k](-t) = (-1)**k * T[k](t)`."""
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
        values, pieces = transform(self.series, nodes.to_values[: self.terms]), np.arange(len(self.widths))
        if len(points) == len(self.points):
            return values, pieces
        counts = ranks[1:] - ranks[:-1]
        split, pieces = (counts > 1).nonzero()[0], pieces.repeat(counts)
        stretches, (before, after) = place(points, widths, ranks[split], ranks[split + 1], nodes.fractions)
        values = values.take(pieces, 0)
        values[counts[pieces] > 1] = evaluate(self.series[split[stretches]], (before - after) / (before + after))
        return values, pieces

    def refined(self, extra: Array, nodes: Rule) -> tuple[Array, Array, Array, Array, Array]:
        """Add breakpoints. Return the points, the widths, the ranks of the new ones, and what `resample` does."""
        points, (own, ranks) = overlay(self.points, extra)
        widths = self.widths if len(points) == len(self.points) else rounded(points[1:] - points[:-1], self.dtype)
        return points, widths, ranks, *self.resample(points, widths, own, nodes)

    def cut(self, extra: Sequence[fmpq]) -> "Curve":
        """Return the same function with more breakpoints."""
        nodes = rule(self.terms, self.dtype)
        points, widths, _, values, _ = self.refined(np.fromiter(extra, object), nodes)
        return Curve(self.name, points, widths, transform(values, nodes.to_series), self.exponent)

    @cached_property
    def masses(self) -> Array:
        """The integral of each piece, and its error."""
        nodes = rule(self.terms, self.dtype)
        masses = transform(self.series, nodes.to_values @ nodes.weights) * self.widths[:, None]
        masses[:, 1] = abs(masses[:, 1]) + np.finfo(self.dtype).tiny * self.alive
        return masses

    def integral(self, low: fmpq | None = None, high: fmpq | None = None) -> Ball:
        """Add the masses of the whole pieces, and of the parts at each end. Nothing is subtracted."""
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
        piece = self._piece(point)
        local = np.minimum(2 * rounded([point - self.points[piece]], self.dtype) / self.widths[piece] - 1, 1)
        value, error = evaluate(self.series[piece : piece + 1], local[None])[0, :, 0]
        return Ball.around(value, abs(error), self.exponent)

    def _piece(self, point: fmpq) -> int:
        return bisect_right(self.points, point, 1, len(self.widths)) - 1

    def _part(self, piece: int, low: fmpq, high: fmpq) -> Array:
        """Return the integral within one piece and its error, by a Gauss rule that is exact for the series."""
        start = self.points[piece]
        if low == start and high == self.points[piece + 1]:
            return self.masses[piece]  # type: ignore[no-any-return]
        if low == high or not self.series[piece, 1, 0]:
            return np.zeros(2, self.dtype)
        offset, length = rounded([low - start, high - low], self.dtype).tolist()
        fractions, weights = gauss(self.terms // 2 + 1, self.dtype)
        stretch = 2 / self.widths[piece]
        basis = chebyshev(np.minimum(fractions * (length * stretch) + (offset * stretch - 1), 1), self.terms)
        part: Array = self.series[piece].dot(basis.dot(weights * length))
        part[1] = abs(part[1]) + np.finfo(self.dtype).tiny
        return part

    def _ball(self, total: Array, summands: int) -> Ball:
        """Return a sum of n masses. Its rounding is taken as `eps * (sqrt(n) + 1)` of it, as for random errors."""
        rounding = abs(total[0]) * np.finfo(self.dtype).eps * (summands**0.5 + 1)
        return Ball.around(total[0], total[1] + rounding, self.exponent)

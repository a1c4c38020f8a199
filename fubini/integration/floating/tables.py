"""Curves at many points at once."""

import numpy as np
from numpy.polynomial.chebyshev import chebint, chebval

from fubini.budget import tick
from fubini.integration.floating.curves import Curve, dips
from fubini.integration.floating.series import Array, rule, transform

_BISECTIONS = 32


def at(series: Array, local: Array) -> Array:
    """Evaluate each row's series at that row's points, which may lie along further axes."""
    coefficients = series.T.reshape(series.shape[::-1] + (1,) * (local.ndim - 1))
    return chebval(local, coefficients, tensor=False)  # type: ignore[no-any-return]


def invert(series: Array, shares: Array) -> Array:
    """Return where on [0, 1] the integral of each row's series reaches that row's share of its total."""
    primitive = np.ascontiguousarray(chebint(series.T, lbnd=-1)).T
    low, below, above = np.full(len(series), -1.0), np.zeros(len(series)), primitive.sum(axis=1)
    target, step = shares * above, 2.0
    for _ in range(_BISECTIONS if series.shape[1] > 1 else 0):
        tick()
        step /= 2
        middle = at(primitive, low + step)
        short = middle < target
        low, below, above = low + step * short, np.where(short, middle, below), np.where(short, above, middle)
    rest = np.divide(target - below, above - below, out=np.full(len(series), 0.5), where=above > below)
    return (low + 1 + step * rest.clip(0, 1)) / 2  # type: ignore[no-any-return]


class Table:
    """A curve with float breakpoints. Values come with their errors, and without the curve's power of two."""

    def __init__(self, curve: Curve) -> None:
        self.exponent, self.edges, self.widths = curve.exponent, curve.points.astype(float), curve.widths.astype(float)
        self.series, self.masses = curve.series.astype(float), curve.masses.astype(float)
        self.series[:, 1, 0] += curve.alive * 1e-300
        self.masses[:, 1] += curve.alive * 1e-300
        self.before = np.concatenate([np.zeros((1, 2)), self.masses.cumsum(axis=0)])

    def dips(self) -> bool:
        """Tell whether the curve is seen to be negative anywhere."""
        return dips(self.series)

    def piece(self, points: Array) -> Array:
        """Return the piece that holds each point, or the nearest."""
        return self.edges[1:-1].searchsorted(points, side="right")

    def local(self, pieces: Array, points: Array) -> Array:
        """Return points in the coordinates of their rows' pieces."""
        shape = (-1,) + (1,) * (points.ndim - 1)
        starts, widths = self.edges[pieces].reshape(shape), self.widths[pieces].reshape(shape)
        return (2 * (points - starts) / widths - 1).clip(-1, 1)  # type: ignore[no-any-return]

    def density(self, points: Array) -> Array:
        """Return the values and their errors."""
        return self._both(self.series, points)[0]

    def cumulative(self, points: Array) -> Array:
        """Return the integrals from the lower bound, and their errors."""
        nodes = rule(self.series.shape[-1], "float64")
        means, pieces, local = self._both(transform(self.series, nodes.to_values @ nodes.to_left_mean), points)
        return self.before[pieces].T + means * (local + 1) / 2 * self.widths[pieces]  # type: ignore[no-any-return]

    def _both(self, series: Array, points: Array) -> tuple[Array, Array, Array]:
        pieces = self.piece(points)
        local = self.local(pieces, points)
        return np.array([at(series[pieces, 0], local), abs(at(series[pieces, 1], local))]), pieces, local

    def quantile(self, shares: Array) -> Array:
        """Return about where the integral reaches each share of its total."""
        targets = shares * self.before[-1, 0]
        pieces = self.before[1:-1, 0].searchsorted(targets)
        masses = self.masses[pieces, 0]
        within = np.divide(targets - self.before[pieces, 0], masses, out=np.zeros(len(shares)), where=masses > 0)
        return self.edges[pieces] + invert(self.series[pieces, 0], within) * self.widths[pieces]  # type: ignore[no-any-return]

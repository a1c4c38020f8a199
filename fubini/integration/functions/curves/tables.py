"""Curves at many points at once."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from flint import fmpq
from numpy.polynomial.chebyshev import chebint

from fubini.integration.functions.curves.series import at, dips, rule, transform
from fubini.model.numbers import EPSILON, TINY, Array, rounded
from fubini.runtime.budget import tick

if TYPE_CHECKING:
    from fubini.integration.functions.curves.curve import Curve

_MAX_STEPS = 100  # more than bisection alone needs to reach the last bit
_SETTLED = 1e-9  # Newton's next step would be about the square of this


def invert(series: Array, shares: Array) -> Array:
    """Return where on [0, 1] the integral of each row's series reaches that row's share of its total.

    With F the integral of the series f, Newton's step is `t - (F(t) - share * F(1)) / f(t)`. A step that would leave
    the bracket of the root is replaced by bisection.
    """
    primitive = chebint(series, lbnd=-1)
    primitive[0] -= shares * primitive.sum(axis=0)
    roots, rows = 2 * shares - 1, np.arange(len(shares))
    x, low, high = roots.copy(), np.full(len(rows), -1.0), np.ones(len(rows))
    for _ in range(_MAX_STEPS if len(series) > 1 else 0):
        tick()
        excess = at(primitive, x)
        low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
        with np.errstate(all="ignore"):
            newton = x - excess / at(series, x)
        inside = (low <= newton) & (newton <= high)
        moving = np.where(inside, abs(newton - x) > _SETTLED, high - low > EPSILON)
        roots[rows] = x = np.where(inside, newton, (low + high) / 2)
        if not moving.any():
            break
        if 2 * moving.sum() < len(rows):
            rows, x, low, high = rows[moving], x[moving], low[moving], high[moving]
            series, primitive = series[:, moving], primitive[:, moving]
    return (roots + 1) / 2  # type: ignore[no-any-return]


class Table:
    """A curve with float breakpoints, as `sign * 2**exponent` times one whose integral is not negative.

    `values` and `errors` hold series by term and piece, and `masses` and `before` integrals with their errors.
    There may be point masses on breakpoints other than the last.
    """

    def __init__(self, curve: "Curve", point_masses: Sequence[tuple[fmpq, fmpq]] = ()) -> None:
        self.exponent, self.edges, self.widths = curve.exponent, rounded(curve.points), curve.widths.astype(float)
        series, self.masses = curve.series.astype(float), curve.masses.astype(float)
        self.sign = -1 if self.masses[:, 0].sum() < 0 and not point_masses else 1
        series[:, 0] *= self.sign
        self.masses[:, 0] *= self.sign
        if curve.dtype != float:
            series[:, 1, 0] += abs(series[:, 0]) @ rule(curve.terms, "float64").rounding + curve.alive * TINY
        self.values, self.errors = np.ascontiguousarray(series.transpose(1, 2, 0))
        self.before = np.concatenate([np.zeros((1, 2)), self.masses.cumsum(axis=0)])
        for point, mass in point_masses:
            self.before[bisect_left(curve.points, point) :, 0] += rounded(mass / fmpq(2) ** self.exponent)
        self.before[:, 1] += abs(self.before[:, 0]) * EPSILON * (len(self.widths) ** 0.5 + 4)
        self.total, self.total_error = self.before[-1]

    def dips(self) -> bool:
        """Tell whether the function is seen to be negative anywhere."""
        return dips(np.stack([self.values.T, self.errors.T], axis=1))

    def piece(self, points: Array) -> Array:
        """Return the piece that holds each point, or the nearest."""
        return self.edges[1:-1].searchsorted(points, side="right")

    def local(self, pieces: Array, points: Array) -> Array:
        """Return points in the coordinates of their rows' pieces."""
        return (2 * (points - self.edges[pieces]) / self.widths[pieces] - 1).clip(-1, 1)  # type: ignore[no-any-return]

    def density(self, points: Array) -> tuple[Array, Array]:
        """Return the values and their errors."""
        pieces = self.piece(points)
        local = self.local(pieces, points)
        return at(self.values.take(pieces, 1), local), abs(at(self.errors.take(pieces, 1), local))

    def cumulative(self, points: Array) -> tuple[Array, Array]:
        """Return the integrals from the lower bound, and their errors.

        That is the mass of the pieces before, plus the length into this one times the mean over that length.
        """
        nodes, pieces = rule(len(self.values), "float64"), self.piece(points)
        local, lengths = self.local(pieces, points), (points - self.edges[pieces]).clip(0, self.widths[pieces])
        means = [transform(series.T, nodes.to_values @ nodes.to_means[0]).T for series in (self.values, self.errors)]
        masses, errors = (at(series.take(pieces, 1), local) * lengths for series in means)
        return self.before[pieces, 0] + masses, self.before[pieces, 1] + abs(errors)

    def quantile(self, shares: Array) -> tuple[Array, Array]:
        """Return about where the integral reaches each share of its total, and the piece that this is in."""
        targets = shares * self.total
        pieces = self.before[1:-1, 0].searchsorted(targets)
        masses = self.masses[pieces, 0]
        within = np.divide(targets - self.before[pieces, 0], masses, out=np.ones(len(shares)), where=masses > 0)
        points = self.edges[pieces] + invert(self.values.take(pieces, 1), within.clip(0, 1)) * self.widths[pieces]
        return np.where(within < 1, points, self.edges[pieces + 1]), pieces

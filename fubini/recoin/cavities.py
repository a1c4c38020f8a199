"""What one pass over the relaxed circuit says about one cut."""

import math
from collections.abc import Sequence

import numpy as np
from flint import fmpq

from fubini.errors import MassError
from fubini.integration.exact.lines import Line
from fubini.integration.floating.curves import Curve
from fubini.integration.floating.grids import overlay, rational, rounded
from fubini.integration.floating.series import Array
from fubini.recoin.compensations import Compensation

_EVEN_STEPS = np.array([fmpq(k, 32) for k in range(33)], object)
_SHARES = (0.35, 0.5, 0.15)  # of the thresholds: by mass, by how fast both sides vary, and by length
_WEIGHT_BITS = 24


class Cavity:
    """The outside values of a cut's two step functions: the variable's and the copy's marginals, without them.

    `support` is the indicator of the variable's own constraints.
    """

    def __init__(self, compensation: Compensation, outsides: Sequence[Curve], support: Line) -> None:
        self.compensation, self.outsides, self.support = compensation, outsides, support
        self.masses, self.lengths = self._bins(self._edges(compensation.thresholds))
        self.weights = np.array([compensation.weights, compensation.copy_weights], float)

    def _edges(self, thresholds: Sequence[fmpq]) -> Array:
        return np.array([self.support.points[0], *thresholds, self.support.points[-1]], object)

    def _bins(self, edges: Array) -> tuple[Array, Array]:
        """Return the two masses of each bin, on scales of their own, and its length within the support."""
        values, errors = np.array([outside.bin_masses(edges) for outside in self.outsides]).transpose(1, 0, 2)
        if (values < -4 * abs(errors)).any():
            raise MassError(
                f"the weight is negative in places around {self.compensation.variable!r}, and max_width needs a "
                "distribution"
            )
        # A mass lost in its error stays positive, since a zero weight would shut its bin for good.
        return np.maximum(values, abs(errors)), rounded(np.diff(self._measures(edges)), "float64")

    def _measures(self, edges: Array) -> Array:
        whole = len(self.support.polynomials) == 1
        return edges if whole else np.array(list(map(self.support.cumulative, edges)), object)

    def probabilities(self) -> Array:
        """Return the probability of each literal: on the variable, on the copy, and in the remaining model."""
        shares = np.array([*(self.masses * self.weights), self.weights.prod(axis=0) * self.lengths]).cumsum(axis=1)
        return shares[:, :-1] / np.maximum(shares[:, -1:], 1e-300)

    def residual(self) -> float:
        """Return how far the three are from matching."""
        return float(np.ptp(self.probabilities(), axis=0).max(initial=0))

    def crowding(self) -> float:
        """Return the probability of the fullest bin, in units of an even share."""
        shares = np.diff(self.probabilities()[0], prepend=0, append=1)
        return float(shares.max() * len(shares))

    def marginal_at(self, probes: Sequence[fmpq]) -> Array:
        """Return the variable's distribution function at some points, as the next step functions would make it."""
        points, (ranks, _) = overlay(self._edges(probes), self._edges(self.compensation.thresholds))
        belief = _belief(*self._bins(points)).cumsum()
        return belief[ranks[1:] - 1] / max(belief[-1], 1e-300)  # type: ignore[no-any-return]

    def overlap(self) -> fmpq:
        """Return the integral of the remaining model."""
        lengths = np.diff(self._measures(self._edges(self.compensation.thresholds)))
        return sum(lengths * self.compensation.weights * self.compensation.copy_weights, fmpq(0))

    def updated(self, damping: float, floor: float = 0) -> Compensation:
        """Return the step functions for the next pass: each is the mean of the other side's outside value."""
        weights = damping * self.weights + (1 - damping) * _means(self.masses, self.lengths)
        return self._with(self.compensation.thresholds, np.maximum(weights, floor))

    def refined(self, literals: int, jumps: Sequence[fmpq]) -> Compensation:
        """Return step functions with up to so many thresholds: at known jumps, and where the mass is."""
        jumps = jumps if 2 * len(jumps) <= literals else ()
        literals -= len(jumps)
        low, high = self.support.bounds
        points, _ = overlay(low + (high - low) * _EVEN_STEPS, *[outside.points for outside in self.outsides])
        masses, lengths = self._bins(points)
        belief = _belief(masses, lengths)
        if not belief.any():
            return self._with((), np.zeros((2, 1)))
        # Step functions lose the covariance of the two sides within each bin, which this measure evens out.
        bending = np.cbrt(abs(np.gradient(_means(masses, lengths), axis=1)).prod(axis=0) * lengths)
        measures = belief, bending, lengths * (belief > 0)
        shares = np.append(0, sum([share * m / max(m.sum(), 1e-300) for share, m in zip(_SHARES, measures)])).cumsum()
        shares /= shares[-1]
        places = np.interp(np.arange(1, literals + 1) / (literals + 1), shares, np.arange(len(points)))
        thresholds = tuple(overlay(np.array([*_short(points, places), *jumps], object))[0])
        return self._with(thresholds, _means(*self._bins(self._edges(thresholds))))

    def _with(self, thresholds: tuple[fmpq, ...], weights: Array) -> Compensation:
        mantissas, exponents = np.frexp(weights)
        short = np.ldexp(np.ceil(np.ldexp(mantissas, _WEIGHT_BITS)), exponents - _WEIGHT_BITS).tolist()
        own, copy = (tuple(map(rational, side)) for side in short)
        return self.compensation._replace(thresholds=thresholds, weights=own, copy_weights=copy)


def _belief(masses: Array, lengths: Array) -> Array:
    means = _means(masses, lengths)
    return means[0] * means[1] * lengths  # type: ignore[no-any-return]


def _means(masses: Array, lengths: Array) -> Array:
    means = np.divide(masses[::-1], lengths, out=np.zeros_like(masses), where=lengths > 0)
    return means / np.maximum(means.max(axis=1, keepdims=True), 1e-300)  # type: ignore[no-any-return]


def _short(points: Array, places: Array) -> list[fmpq]:
    """Return rising rationals of few digits, near some fractional places in a grid."""
    exact = [points[int(p)] + (points[int(p) + 1] - points[int(p)]) * rational(p % 1) for p in places.tolist()]
    thresholds = []
    for before, point, after in zip([points[0], *exact], exact, [*exact[1:], points[-1]]):
        if (gap := min(point - before, after - point)) > 0:
            unit = fmpq(2) ** (math.frexp(float(gap))[1] - 4)
            thresholds.append((point / unit).round() * unit)
    return thresholds

"""What one pass over the relaxed circuit says about one cut."""

from collections.abc import Sequence

import numpy as np
from flint import fmpq

from fubini.errors import MassError
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.grids import overlay
from fubini.integration.functions.piecewise import Piecewise
from fubini.model.numbers import Array, binary_value, rounded
from fubini.recoin.compensations import Compensation
from fubini.recoin.thresholds import place_thresholds

_EVEN_STEPS = np.array([fmpq(k, 32) for k in range(33)], object)
_WEIGHT_BITS = 24


class Cavity:
    """The outside values of a cut's two step functions: the variable's and the copy's marginals, without them.

    `support` is the indicator of the variable's own constraints.
    """

    def __init__(self, compensation: Compensation, outsides: Sequence[Curve], support: Piecewise) -> None:
        self.compensation, self.outsides, self.support = compensation, outsides, support
        self.masses, self.lengths = self._bins(self._edges(compensation.thresholds))
        self.weights = rounded([compensation.weights, compensation.copy_weights])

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
        shares: Array = np.cumsum([*(self.masses * self.weights), self.weights.prod(axis=0) * self.lengths], axis=1)
        shares /= np.maximum(shares[:, -1:], 1e-300)
        return shares[:, :-1]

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
        masses, lengths = self._bins(points)
        belief: Array = (_means(masses, lengths).prod(axis=0) * lengths).cumsum()
        belief /= max(belief[-1], 1e-300)
        return belief.take(ranks[1:] - 1)

    def overlap(self) -> fmpq:
        """Return the integral of the remaining model."""
        lengths = np.diff(self._measures(self._edges(self.compensation.thresholds)))
        return sum(lengths * self.compensation.weights * self.compensation.copy_weights, fmpq(0))

    def updated(self, damping: float, floor: float = 0) -> Compensation:
        """Return the step functions for the next pass: each is the mean of the other side's outside value."""
        weights = damping * self.weights + (1 - damping) * _means(self.masses, self.lengths)
        return self._with(self.compensation.thresholds, np.maximum(weights, floor))

    def refined(self, literals: int, jumps: Sequence[fmpq]) -> Compensation:
        """Return step functions with up to so many thresholds: at jumps, and where the mass is."""
        low, high = self.support.bounds
        points, _ = overlay(low + (high - low) * _EVEN_STEPS, *[outside.points for outside in self.outsides])
        masses, lengths = self._bins(points)
        thresholds = place_thresholds(points, _means(masses, lengths), lengths, literals, jumps)
        return self._with(thresholds, _means(*self._bins(self._edges(thresholds))))

    def _with(self, thresholds: tuple[fmpq, ...], weights: Array) -> Compensation:
        mantissas, exponents = np.frexp(weights)
        short = np.ldexp(np.ceil(np.ldexp(mantissas, _WEIGHT_BITS)), exponents - _WEIGHT_BITS).tolist()
        own, copy = (tuple(map(binary_value, side)) for side in short)
        return self.compensation._replace(thresholds=thresholds, weights=own, copy_weights=copy)


def _means(masses: Array, lengths: Array) -> Array:
    """Return the mean on each bin of the copy's outside value, and of the variable's, each with a peak of one."""
    means: Array = np.divide(masses[::-1], lengths, out=np.zeros_like(masses), where=lengths > 0)
    means /= np.maximum(means.max(axis=1, keepdims=True), 1e-300)
    return means

"""The distribution that one variable is drawn from, within the interval that the earlier ones leave it."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fubini.model.numbers import Array

_SHIFTS, _SCALES = np.meshgrid([0, -0.3, 0.3, -1, 1, -2, 2, -4, 4, -8, 8], [0.55, 0.7, 0.85, 1, 1.3, 2, 3, 5])
_QUANTILES = (np.arange(48) + 0.5) / 48
_WIDER = 1.1  # than fitted, since too narrow a proposal makes rare, huge weights
_LEAST_GAIN = 0.01  # nats, below which the uniform distribution is as good and far quicker
_MAX_OUTSIDE = 4  # scales from the cube to the centre. The tail is exponential by then, and further ones would cancel


class Uniform(NamedTuple):
    """The proposal that knows nothing."""

    def draw(self, shares: Array, low: Any, high: Any) -> tuple[Array, Any]:
        """Return the quantiles of the part between two ends, and the logarithm of one over its density there."""
        length = high - low
        return low + length * shares, np.log(length)


class Logistic(NamedTuple):
    """The cdf 1 / (1 + exp((centre - u) / scale)). On the cube it may be a peak, an exponential slope or flat."""

    centre: Any
    scale: Any

    def cdf(self, u: Any) -> Any:
        """Return the mass below some points."""
        return 1 / (1 + np.exp((self.centre - u) / self.scale))

    def draw(self, shares: Array, low: Any, high: Any) -> tuple[Array, Any]:
        """As for `Uniform`. The density is cdf * (1 - cdf) / scale."""
        start = self.cdf(low)
        mass = self.cdf(high) - start
        below = (start + mass * shares).clip(1e-300, 1 - 1e-16)
        above = 1 - below
        points = np.minimum(np.maximum(self.centre + self.scale * np.log(below / above), low), high)
        return points, np.log(mass * self.scale / (below * above))


class Coin(NamedTuple):
    """A Boolean that is true with some probability."""

    chance: float

    def draw(self, shares: Array, low: Any, high: Any) -> tuple[Array, Any]:
        """As for `Uniform`."""
        is_true = shares < self.chance
        return 0.75 - 0.5 * is_true, np.where(is_true, np.log(0.5 / self.chance), np.log(0.5 / (1 - self.chance)))


Proposal: TypeAlias = Uniform | Logistic | Coin


def fitted(points: Array, weights: Array, is_real: bool) -> Proposal:
    """Return the proposal under which some points are likeliest. Their weights sum to one."""
    if not is_real:
        return Coin(float(np.clip(weights @ (points < 0.5), 0.03, 0.97)))
    mean, order = weights @ points, points.argsort()
    spread = max(float(weights @ (points - mean) ** 2) ** 0.5, 1e-3 * min(mean, 1 - mean), 1e-12)
    typical = points[order[weights[order].cumsum().searchsorted(_QUANTILES).clip(0, len(order) - 1)], None]
    scales = spread * _SCALES.ravel()
    family = Logistic((mean + spread * _SHIFTS.ravel()).clip(-_MAX_OUTSIDE * scales, 1 + _MAX_OUTSIDE * scales), scales)
    distances = abs(typical - family.centre) / scales
    gains = -(distances + 2 * np.log1p(np.exp(-distances))).mean(axis=0) - np.log(
        scales * (family.cdf(1) - family.cdf(0))
    )
    if gains[best := gains.argmax()] < _LEAST_GAIN + 2 * weights @ weights:
        return Uniform()
    return Logistic(float(family.centre[best]), float(scales[best]) * _WIDER)

"""Where the thresholds of a cut do the most good."""

import math
from collections.abc import Sequence

import numpy as np
from flint import fmpq

from fubini.integration.functions.curves.grids import overlay
from fubini.model.numbers import Array, binary_value

_SHARES = (0.35, 0.5, 0.15)  # of the thresholds: by mass, by how fast both sides vary, and by length
_CLIFF = 100  # the ratio of the densities on its two sides
_FAINT = 1e-4  # of the highest density
_NEGLIGIBLE = 1e-8  # of the mass


def place_thresholds(
    points: Array, means: Array, lengths: Array, literals: int, jumps: Sequence[fmpq]
) -> tuple[fmpq, ...]:
    """Return up to so many thresholds, from the means of a cut's two sides on the cells between some points.

    Up to half of them go to the model's own `jumps`, or else to cliffs of the density.
    """
    density = means.prod(axis=0)
    if not (density * lengths).any():
        return ()
    jumps = jumps if 2 * len(jumps) <= literals else ()
    jumps = [*jumps, *[point for point in points[_cliffs(density)] if point not in jumps]][: literals // 2]
    count, shares = literals - len(jumps), _cumulative_shares(means, lengths)
    places = np.interp(np.arange(1, count + 1) / (count + 1), shares, np.arange(len(points)))
    return tuple(overlay(np.array([*_short(points, places), *jumps], object))[0])


def _cliffs(density: Array) -> Array:
    """Return the points where the mass ends, the highest first. A bin across one would spread it over the void."""
    lower, higher = np.sort([density[:-1], density[1:]], axis=0)
    steep = np.flatnonzero((higher > _CLIFF * lower) & (higher > _FAINT * density.max()))
    return steep.take(np.argsort(-higher[steep])) + 1


def _cumulative_shares(means: Array, lengths: Array) -> Array:
    """Return the share of the thresholds that belongs below each point."""
    mass = means.prod(axis=0) * lengths
    # Step functions lose the covariance of the two sides within each bin, which this measure evens out.
    bending = np.cbrt(abs(np.gradient(means, axis=1)).prod(axis=0) * lengths)
    bending[mass < _NEGLIGIBLE * mass.sum()] = 0  # the gradient there is that of a cliff next door
    measures = mass, bending, lengths * (mass > 0)
    shares = np.append(0, sum([share * m / max(m.sum(), 1e-300) for share, m in zip(_SHARES, measures)])).cumsum()
    shares /= shares[-1]
    return shares


def _short(points: Array, places: Array) -> list[fmpq]:
    """Return rising rationals of few digits, near some fractional places in a grid."""
    exact = [points[int(p)] + (points[int(p) + 1] - points[int(p)]) * binary_value(p % 1) for p in places.tolist()]
    thresholds = []
    for before, point, after in zip([points[0], *exact], exact, [*exact[1:], points[-1]]):
        if (gap := min(point - before, after - point)) > 0:
            unit = fmpq(2) ** (math.frexp(float(gap))[1] - 4)
            thresholds.append((point / unit).round() * unit)
    return thresholds

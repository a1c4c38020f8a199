"""Quantiles: guessed from a table and proved by its error bounds, or else found by bisection."""

import math

import numpy as np
from flint import fmpq

from fubini.budget import tick
from fubini.densities import Density, Excess
from fubini.integration.exact.lines import Line
from fubini.integration.floating.series import Array
from fubini.integration.floating.tables import EPSILON, TINY, Table
from fubini.model.formats.numbers import rational

_MARGIN = 8e-10
_STEPS = 50  # of a typical bisection
_FEW = 20  # that are searched for sooner than a finer table is made
_HALVINGS = 12  # after which a bracket that is still near zero is bisected by magnitude


def quantiles(density: Density, shares: Array) -> Array:
    """Return for each probability the least value whose `cdf` reaches it. For zero, that is where the mass begins."""
    density.expect(_STEPS * len(shares))
    found, scale = np.full(len(shares), np.nan), _least_scale(density)
    for upper in (False, True):
        rows = ((shares > 0.5) == upper).nonzero()[0]
        for table in density.tables(mirrored=upper) if len(rows) else ():
            points, sure = _guess(table, 1 - shares[rows] if upper else shares[rows], EPSILON * shares[rows], scale)
            found[rows] = 0.0 - points if upper else points
            found[rows := rows[~sure]] = np.nan
            if len(np.unique(shares[rows])) <= _FEW:
                break
    rows = np.isnan(found).nonzero()[0]
    distinct, places = np.unique(shares[rows], return_inverse=True)
    found[rows] = np.array([_search(density, rational(share), scale) for share in distinct.tolist()])[places]
    return found


def _least_scale(density: Density) -> float:
    """Return the size below which a quantile's error is no longer relative to itself.

    Near a zero with mass on both sides, a quantile is a difference of large masses, whose relative error no float
    bounds. So where the density is rounded, the error there is relative to a tenth of the interquartile range.
    """
    table = next(density.tables(), None)
    if not table or isinstance(density.function(density.engine.level), Line):
        return 0.0
    has_mass = table.masses[:, 1] > 0
    if not (has_mass & (table.edges[:-1] < 0)).any() or not (has_mass & (table.edges[1:] > 0)).any():
        return 0.0
    return float(np.ptp(table.quantile(np.array([0.25, 0.75]))[0]) / 10)


def _guess(table: Table, shares: Array, share_errors: Array, scale: float) -> tuple[Array, Array]:
    """Return quantiles, and for which of them the `cdf` surely passes the share within the promised distance."""
    points, _ = table.quantile(shares)
    margins = np.maximum(abs(points), scale) * _MARGIN + TINY
    (below, below_error), (above, above_error) = table.cumulative(points - margins), table.cumulative(points + margins)
    targets, slack = shares * table.total, shares * table.total_error + share_errors * table.total + TINY
    return points, (below + below_error < targets - slack) & (targets + slack < above - above_error)


def _search(density: Density, p: fmpq, scale: float) -> float:
    """Bisect over the floats themselves, so that a quantile near zero or on a point mass comes out right."""
    bracket = [math.nextafter(float(density.bounds[0]), -math.inf), float(density.bounds[1])]
    for excess in density.excesses(p):
        if (point := _bisect(excess, p, bracket, scale)) is not None:
            return point
    raise AssertionError("exact arithmetic tells every sign")


def _bisect(excess: Excess, p: fmpq, bracket: list[float], scale: float) -> float | None:
    """Narrow a bracket whose upper end alone reaches p. Return the quantile, or None if the errors hide it."""

    def narrow(point: float) -> bool:
        tick()
        reached = _reaches(excess, p, point)
        if reached is not None:
            bracket[reached] = point
        return reached is not None

    step = 0
    while (middle := _middle(bracket[0], bracket[1], step)) not in bracket:
        step += 1
        if not narrow(middle):
            margin = max(abs(middle), scale) * _MARGIN
            if not all(narrow(t) for t in (middle - margin, middle + margin) if bracket[0] < t < bracket[1]):
                return None
            if bracket[0] < middle < bracket[1]:
                return middle
    return bracket[1] + 0.0


def _reaches(excess: Excess, p: fmpq, point: float) -> bool | None:
    """Tell whether the `cdf` at a point reaches p, or None if its error is too large to tell."""
    if not p:  # the mass begins here if there is some up to the next float
        return not excess(rational(math.nextafter(point, math.inf))) == 0  # noqa: SIM201
    difference = excess(rational(point))
    if p == 1:
        return bool(difference == 0)
    return True if difference >= 0 else False if difference < 0 else None


def _middle(low: float, high: float, step: int) -> float:
    if low < 0 < high:
        return 0.0
    small, large = sorted([abs(low), abs(high)])
    if step < _HALVINGS or large < 4 * small or large < 2 * TINY:
        return low / 2 + high / 2 if large > TINY else high
    return math.copysign(math.sqrt(max(small, TINY / 4)) * math.sqrt(large), low + high)

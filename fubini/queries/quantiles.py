"""Quantiles: guessed from a table and proved by its error bounds, or else found by bisection."""

import functools
import math
import sys
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from fubini.errors import MassError
from fubini.inference.densities import Density, Excess
from fubini.integration.functions import centre, radius
from fubini.integration.functions.curves.tables import Table
from fubini.model.numbers import EPSILON, TINY, Array, nearest_float, rational
from fubini.model.variables import is_infinite
from fubini.runtime.budget import tick

_MARGIN = 0.8  # of the tolerance
_HUGE, _ENDLESS = 1e308, 1e100  # mass that reaches the second goes on for ever
SEARCH_STEPS = 50  # of a typical bisection
_FEW = 20  # that are searched for sooner than a finer table is made
_HALVINGS = 12  # after which a bracket that is still near zero is bisected by magnitude


class _Margins(NamedTuple):
    """The scales between which a quantile's error is relative to the quantile itself."""

    least: float
    most: float
    tolerance: float

    def at(self, points: Any) -> Any:
        return np.maximum(
            np.clip(abs(points), self.least, self.most) * _MARGIN * self.tolerance, np.spacing(abs(points))
        )


def quantiles(density: Density, shares: Array, floats: Array) -> tuple[Array, Array]:
    """Return for each probability the least value whose `cdf` reaches it. For zero, that is where the mass begins.

    `shares` are the probabilities as the user gave them, and `floats` the nearest to those. Also return the errors.
    """
    found, margins, origin = np.full(len(shares), np.nan), _margins(density), nearest_float(density.origin)
    for sign in (1, -1):
        rows = ((floats <= 0.5) == (sign > 0)).nonzero()[0]
        for table in density.tables(mirrored=sign < 0) if len(rows) and math.isfinite(origin) else ():
            tails = floats[rows] if sign > 0 else 1 - floats[rows]
            offsets, _ = table.quantile(tails)
            points = origin + sign * offsets + float(density.origin - fmpq(*origin.as_integer_ratio()))
            sure = _passes(table, offsets, margins.at(points), tails, EPSILON * floats[rows])
            found[rows[sure]], rows = points[sure], rows[~sure]
            if len(np.unique(floats[rows])) <= _FEW:
                break
    search = functools.cache(lambda p: _search(density, p, margins))
    rows = np.isnan(found).nonzero()[0]
    found[rows] = [search(rational(share)) for share in shares[rows]]
    return found, margins.at(found)


def _margins(density: Density) -> _Margins:
    """Return the margins, of which the upper keeps a quantile far from zero as sharp as one near it.

    Near a zero with mass on both sides, a quantile is a difference of large masses, whose relative error no float
    bounds. So where the density is rounded, the error there is relative to a tenth of the interquartile range.
    """
    low, high = density.bounds
    if not (table := next(density.tables(), None)):
        return _Margins(0, nearest_float(high - low), density.tolerance)
    spread, has_mass = float(np.ptp(table.quantile(np.array([0.25, 0.75]))[0])), table.masses[:, 1] > 0
    straddles = (
        low < 0 < high and (has_mass & (table.edges[:-1] < 0)).any() and (has_mass & (table.edges[1:] > 0)).any()
    )
    return _Margins(
        spread / 10 if straddles and not density.is_exact else 0,
        10 * spread or nearest_float(high - low),
        density.tolerance,
    )


def _passes(table: Table, points: Array, margins: Array, shares: Array, share_errors: Array) -> Array:
    """Tell where the `cdf` surely passes a share within a margin of a point."""
    (below, below_error), (above, above_error) = table.cumulative(points - margins), table.cumulative(points + margins)
    targets, slack = shares * table.total, shares * table.total_error + share_errors * table.total + TINY
    return (below + below_error < targets - slack) & (targets + slack < above - above_error)  # type: ignore[no-any-return]


def _search(density: Density, p: fmpq, margins: _Margins) -> float:
    """Bisect over the floats themselves, so that a quantile near zero or on a point mass comes out right."""
    low, high = np.clip(list(map(nearest_float, density.bounds)), -_HUGE, _HUGE).tolist()
    bracket = [
        math.nextafter(low, -math.inf),
        math.nextafter(high, math.inf) if rational(high) < density.bounds[1] else high,
    ]
    for excess in density.excesses(p):
        if (point := _bisect(excess, p, bracket, margins)) is not None:
            if p in (0, 1) and abs(point) > _ENDLESS and is_infinite(density.bounds[int(p)]):
                return math.copysign(math.inf, point)
            if abs(point) >= _HUGE:
                raise MassError("the quantile is outside the range of a float: rescale the variable")
            return point
    raise AssertionError("exact arithmetic tells every sign")


def _bisect(excess: Excess, p: fmpq, bracket: list[float], margins: _Margins) -> float | None:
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
            margin = float(margins.at(middle))
            if not all(narrow(t) for t in (middle - margin, middle + margin) if bracket[0] < t < bracket[1]):
                return None
            if bracket[0] < middle < bracket[1]:
                return middle
    return bracket[1] if abs(bracket[1]) >= sys.float_info.min else 0.0


def _reaches(excess: Excess, p: fmpq, point: float) -> bool | None:
    """Tell whether the `cdf` at a point reaches p, or None if its error is too large to tell."""
    if not p:  # the mass begins here if there is some up to the next float
        return bool(excess(rational(math.nextafter(point, math.inf))))
    difference = excess(rational(point))
    if p == 1:
        return not difference
    middle, error = centre(difference), radius(difference)
    return True if middle >= error else False if middle < -error else None


def _middle(low: float, high: float, step: int) -> float:
    if low < 0 < high:
        return 0.0
    small, large = sorted([abs(low), abs(high)])
    if large >= _HUGE and small < _ENDLESS:  # gallop, since a smooth tail is known only so far out
        return math.copysign((1 + small) ** 2, low + high)
    if step < _HALVINGS or large < 4 * small or large < 4 * sys.float_info.min:
        return low / 2 + high / 2
    return math.copysign(math.sqrt(max(small, sys.float_info.min)) * math.sqrt(large), low + high)

"""Metropolis steps, which keep the distribution of some particles and part those that have one ancestor."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fubini.model.numbers import Array, Random
from fubini.particles.target import Factor, Target

_REGION = 12  # variables that move for a query: its own, and the nearest others
_OFFERS = 2  # to each variable in a row, which share the work on its old value


def region(target: Target, rows: Sequence[int]) -> list[int]:
    """Return the rows to move for a query on some: the nearest, and its own twice. There are none if they are many."""
    found = dict.fromkeys(rows)
    for _ in range(2):
        found |= dict.fromkeys([other for row in list(found)[:_REGION] for other in target.neighbours(row)])
    return [*rows, *list(itertools.islice(found, _REGION))[::-1]] if len(rows) <= _REGION else []


def work_of(target: Target, rows: Sequence[int]) -> int:
    """Return about how many passes over the points it takes to `move` some rows."""
    factors = sum([6 + factor.routine.work for row in rows for factor in target.factors_at[row]])
    slopes = sum([len(target.halfspaces[number].slopes) for row in rows for number in target.halfspaces_at[row]])
    return _OFFERS * (factors + 25 * len(rows)) + 3 * slopes


def move(target: Target, points: Array, rows: Iterable[int], generator: Random) -> None:
    """Offer each point new values of some variables in turn. All the points must meet the constraints."""
    with np.errstate(all="ignore"):
        for row in rows:
            _move(target, points, row, generator)


def _move(target: Target, points: Array, row: int, generator: Random) -> None:
    weights = [factor for factor in target.factors_at[row] if factor.power]
    formulas = [factor.routine for factor in target.factors_at[row] if not factor.power]
    (low, high), old, before = _chord(target, points, row), points[row].copy(), _logs(weights, points)
    for offer in range(_OFFERS if target.factors_at[row] else 1):
        shares: Any = generator.random(len(old))
        if row >= target.reals:
            points[row] = np.where(shares < 0.8, 1 - old, old)
        else:
            points[row] = low + (high - low) * shares
            if offer:  # a short step, for peaks and thin bands
                points[row, ::3] = old[::3] + (shares[::3] - 0.5) * 0.1 ** generator.uniform(0.5, 2.5)
        accepted = (low <= points[row]) & (points[row] <= high)
        for routine in formulas:
            accepted &= routine(points) <= 0
        if weights:
            accepted &= (after := _logs(weights, points)) + generator.standard_exponential(len(old)) > before
            before = np.where(accepted, after, before)
        points[row] = old = np.where(accepted, points[row], old)


def _logs(weights: Sequence[Factor], points: Array) -> Any:
    return sum([power * np.log(abs(routine(points))) for routine, power in weights])


def _chord(target: Target, points: Array, row: int) -> tuple[Any, Any]:
    """Return the ends of the part of each point's line that is inside all the halfspaces."""
    low: Any = 0.0
    high: Any = 1.0
    for number in target.halfspaces_at[row]:
        slopes, bound = target.halfspaces[number]
        end = (bound - sum([a * points[other] for other, a in slopes.items() if other != row])) / slopes[row]
        low, high = (low, np.minimum(high, end)) if slopes[row] > 0 else (np.maximum(low, end), high)
    return low, high

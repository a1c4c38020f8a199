"""Finite ranges for variables whose laws have none, with a bound on the mass that they leave out.

Each law loses at most exp(-depth) on a side. The other factors are at most their greatest values, so the loss of the
whole is at most the product of those and the sum of these.
"""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from flint import fmpq

from fubini.compiler.prepare.extremes import name_of, summands_of
from fubini.compiler.prepare.statement import Statement
from fubini.errors import BudgetError
from fubini.model.arithmetic import as_number
from fubini.model.counts import POISSON
from fubini.model.distributions import NORMAL, Family
from fubini.model.functions import EXP, Table
from fubini.model.laws import location_of
from fubini.model.numbers import binary_value, logarithm, nearest_float
from fubini.model.ranges import wide_range
from fubini.model.terms import Add, Box, Call, Interval, Mul, Polynomial, Power, Term, value_arguments
from fubini.model.trees import choices_of
from fubini.model.variables import Integer, bounds_of, is_infinite
from fubini.runtime.walk import postorder

# Distances from a centre in widths, at which a density is read: 16 to each doubling, on both sides.
_STEPS = np.concatenate([-(2.0 ** np.arange(60, -60, -1 / 16)), [0], 2.0 ** np.arange(-60, 60, 1 / 16)])


def truncated(statement: Statement, depth: float, reals_too: bool) -> Statement:
    """Return a statement in which each integer, and each real too if that is asked for, has a finite range."""
    variables, box, cuts = dict(statement.variables), bounds_of(statement.variables), 0
    wanted = [x for x in box if any(map(is_infinite, box[x])) and (reals_too or type(variables[x]) is Integer)]
    if not wanted:
        return statement
    gaussians = _Gaussians()
    for name in statement.ancestors([*wanted, *statement.definitions]):
        if name in statement.definitions and not statement.definitions[name].is_formula:
            box[name] = wide_range(statement.definitions[name], box)
        elif name in wanted and name in statement.laws:
            laws = [call for call in postorder([statement.laws[name]], choices_of) if type(call) is Call]
            lows, highs = zip(*[_bulk(name, call, box, depth) for call in laws])
            if (ends := gaussians.bulk(name, statement.laws[name], _reach(NORMAL, (fmpq(1),), depth)[1])) is not None:
                lows, highs = ends[:1], ends[1:]
            box[name], cuts = (max(box[name][0], min(lows)), min(box[name][1], max(highs))), cuts + 2
            variables[name] = type(variables[name])(*box[name])
        elif name in wanted:
            raise BudgetError("stopped, since too many reals without bounds are tied together: give each a range")
    peak = sum([_log_peak(factor, box) for factor in statement.factors if not factor.is_formula])
    return dataclasses.replace(statement, variables=variables, cut=peak + math.log(cuts) - depth)


class _Gaussians:
    """The reals that are jointly normal, each as its mean and its multiples of independent standard ones.

    Their ranges come from their own variances. Adding up intervals would widen them at each step of a chain.
    """

    def __init__(self) -> None:
        self.means, self.loadings = dict[str, fmpq](), dict[str, Counter[str]]()

    def bulk(self, name: str, law: Term, deviations: fmpq) -> Interval | None:
        """Record a real, and return the range within so many deviations, if its law makes it one of these."""
        if type(law) is not Call or law.function is not NORMAL or (scale := as_number(law.args[1])) is None:
            return None
        parts, mean = summands_of(location_of(name, law))
        loadings: Any = Counter({name: float(scale)})
        for part, c in parts.items():
            if (parent := name_of(part)) not in self.means:
                return None
            mean += c * self.means[parent]
            loadings.update({source: float(c) * a for source, a in self.loadings[parent].items()})
        self.means[name], self.loadings[name], spread = mean, loadings, math.hypot(*loadings.values())
        reach = _short(float(deviations) * spread, spread, math.ceil)
        return mean - reach, mean + reach


def _corners(call: Call, box: Box) -> list[tuple[fmpq, ...]]:
    return list(itertools.product(*[dict.fromkeys(wide_range(arg, box)) for arg in call.args[1:]]))


def _bulk(name: str, law: Call, box: Box, depth: float) -> Interval:
    """Return a range that a law leaves with a probability below exp(-depth) on either side."""
    if not law.function.is_smooth:
        if isinstance(law.function, Table):
            return fmpq(0), fmpq(len(law.function.entries) - 1)
        spans = [wide_range(end, box) for end in law.function.ends(*law.args[1:])]
    else:
        spans = [_reach(law.function, corner, depth) for corner in _corners(law, box)]
    low, high = wide_range(location_of(name, law), box)
    return low + min([span[0] for span in spans]), high + max([span[1] for span in spans])


def _reach(family: Family, parameters: tuple[fmpq, ...], depth: float) -> Interval:
    """A tail that has fallen so far holds less than its density times its distance. A count's is Chernoff's bound."""
    floats = list(map(nearest_float, parameters))
    if family is POISSON:
        centre, width = floats[0], floats[0] ** 0.5 + 1
        points = np.rint(centre + width * _STEPS)
    else:
        centre, width = _middle(family, parameters)
        points = centre + width * _STEPS
    with np.errstate(all="ignore"):
        logs = family.logs(points, *floats) + np.log(np.maximum(abs(points - centre), width))
    inside = np.flatnonzero(logs > -depth)
    low, high = points[max(inside[0] - 1, 0)], points[min(inside[-1] + 1, len(points) - 1)]
    return _short(low, width, math.floor), _short(high, width, math.ceil)


def _middle(family: Family, parameters: tuple[fmpq, ...]) -> tuple[float, float]:
    mark = min(family.marks(*parameters), key=lambda mark: mark.width)
    return float(mark.place), mark.width


def _short(value: float, width: float, rounding: Callable[[float], int]) -> fmpq:
    """Round an end to few digits, by at most a sixteenth of a width."""
    unit = 1.0 if value == int(value) else 2.0 ** math.floor(math.log2(width / 16))
    return rounding(value / unit) * binary_value(unit)


def _log_peak(weight: Term, box: Box) -> float:
    """Return about the logarithm of a bound on the size of a weight."""
    peaks: dict[Term, float] = {}
    for term in postorder([weight], lambda term: () if type(term) is Call else value_arguments(term)):
        if type(term) is Polynomial:
            peaks[term] = logarithm(max(map(abs, wide_range(term, box))))
        elif type(term) is Call:
            peaks[term] = _log_peak_of_call(term, box)
        else:
            parts = [peaks[arg] for arg in value_arguments(term)]
            if type(term) is Mul:
                peaks[term] = sum(parts)
            elif type(term) is Add:
                peaks[term] = max(parts) + math.log(len(parts))
            elif type(term) is Power:
                peaks[term] = parts[0] * term.exponent
            else:
                peaks[term] = max(parts)
    return max(peaks[weight], -1e6)


def _log_peak_of_call(call: Call, box: Box) -> float:
    family, span = call.function, wide_range(call.args[0], box)
    if family is EXP:
        return nearest_float(span[1])
    if not isinstance(family, Family) or family.is_discrete:
        return 0.0
    if not family.is_smooth:
        return math.log(2) - logarithm(wide_range(call.args[-1], box)[0])
    found = []
    for corner in _corners(call, box):
        centre, width = _middle(family, corner)
        with np.errstate(all="ignore"):
            logs = family.logs((centre + width * _STEPS).clip(*map(nearest_float, span)), *map(nearest_float, corner))
        found.append(float(np.max(logs, where=logs < np.inf, initial=-1e6)))
    return max(found)

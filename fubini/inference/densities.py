"""The marginal of one real in the engine's numbers, by the cheapest way that its circuit allows.

A narrow circuit gives the whole density at little cost. A wide one answers point by point, until so many points have
been asked for that the whole would have been cheaper.
"""

from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any, cast

import numpy as np
from flint import fmpq

from fubini.errors import Imprecise, MassError
from fubini.inference.engine import Engine
from fubini.inference.expectations import expectations, rough_mean
from fubini.integration.functions import Number, Univariate, centre, radius
from fubini.integration.functions.balls import Ball, quotient
from fubini.integration.functions.curves.tables import Table
from fubini.integration.functions.piecewise import Piecewise
from fubini.integration.level import Level
from fubini.integration.precision import TOLERANCE, Accuracy
from fubini.model.arithmetic import as_number, constant, power, subtract
from fubini.model.comparisons import compare
from fubini.model.logic import ite
from fubini.model.numbers import binary_value
from fubini.model.ranges import frame, value_range
from fubini.model.terms import Interval, Term, shared

Excess = Callable[[fmpq], Number]
"""For a probability p, the mass at or below a point minus p times the total."""

_FAR = 10_000  # ranges from zero, beyond which a float is too coarse to place a point in its range
_POINTS_BY_WIDTH = {0: 0, 1: 0, 2: 0, 3: 8, 4: 60, 5: 300}  # that cost about as much as the whole density
_POINTS_IF_WIDER = 2000  # likewise, where the whole takes an exact pass over six reals or more


class Density:
    """The marginal of a real that the engine integrates."""

    def __init__(self, engine: Engine, name: str, term: Term, label: str = "") -> None:
        self.engine, self.levels, self.name, self.total = engine, engine.levels, name, engine.total()
        self.label = label or name
        self.term, self.tolerance = term, engine.tolerance or TOLERANCE
        self.bounds: Interval = value_range(self.term, self.engine.problem.box)
        origin = frame(self.bounds)[0]
        self.origin = origin if abs(origin) > _FAR * (self.bounds[1] - self.bounds[0]) else fmpq(0)
        self._points_left = 0 if self.levels.grids else _POINTS_BY_WIDTH.get(engine.root.width, _POINTS_IF_WIDER)
        self._functions: dict[Level, Univariate] = {}
        self._tables: dict[tuple[Level, Accuracy, int], Table] = {}

    def expect(self, points: int) -> None:
        """Announce that some more points will be asked for."""
        self._points_left -= points

    @property
    def is_pointwise(self) -> bool:
        """Whether each point is a query of its own."""
        return self._points_left > 0

    @property
    def point_masses(self) -> list[tuple[fmpq, fmpq]]:
        """The values that have a mass of their own, with that mass."""
        return []

    def function(self, level: Level) -> Univariate:
        """Return the unnormalised density, without any point masses."""
        if level not in self._functions:
            self.engine.tidy()
            is_local = level.downward.are_local([self.name])
            value = (
                level.downward.density(self.name)
                if is_local
                else level.upward.value(self.engine.compilation.keeping(self.name))
            )
            self._functions[level] = level.algebra.univariate(value, self.name)
        return self._functions[level]

    @property
    def is_exact(self) -> bool:
        """Whether the density is known without rounding."""
        return not self.levels.grids and self.levels.roughly(self.function).is_exact

    def tables(self, mirrored: bool = False) -> Iterator[Table]:
        """Yield ever finer tables of the distribution of the real's distance from `origin`, or of its negative."""
        for table in () if self.is_pointwise else self._all_tables(-1 if mirrored else 1):
            if table.dips() or any(mass < 0 for _, mass in self.point_masses):
                raise self.negative()
            if table.total > table.total_error:
                yield table

    def _all_tables(self, sign: int) -> Iterator[Table]:
        roundings = self.levels.precision.roundings
        if self.levels.grids:
            yield from map(itemgetter(1), self.levels.attempts(partial(self._table, roundings[0], sign), near=True))
            return
        for accuracy in roundings:
            index = (
                self.levels.first
                if self.is_exact
                else max(self.levels.precision.accuracies.index(accuracy), self.levels.first)
            )
            try:
                yield self._table(accuracy, sign, self.levels[index])
            except Imprecise:
                continue

    def _table(self, accuracy: Accuracy, sign: int, level: Level) -> Table:
        if (level, accuracy, sign) not in self._tables:
            curve = self.function(level).rounded(accuracy).shifted(-self.origin).stretched(fmpq(sign))
            atoms = [(sign * (t - self.origin), mass) for t, mass in self.point_masses]
            self._tables[level, accuracy, sign] = Table(curve, atoms)
        return self._tables[level, accuracy, sign]

    def negative(self) -> MassError:
        """Return the error for a marginal that is no distribution."""
        return MassError(f"the marginal of {self.label!r} has negative mass: the weight is negative in places")

    def at(self, t: fmpq) -> Number:
        """Return the normalised density at a point."""
        if not self.bounds[0] <= t <= self.bounds[1]:
            return fmpq(0)
        if centre(value := self._at(t)) < 0:
            raise self.negative()
        return quotient(value, self.total)

    def _at(self, t: fmpq) -> Number:
        value = None if self.is_pointwise else self.levels.accurately(lambda level: self.function(level)(t), near=True)
        if value is None or (self.levels.grids and not value):
            return self.engine.solving(self.engine.problem.sliced(self.name, t, self.bounds[1])).total()
        return cast(Number, value)

    def mass_up_to(self, t: fmpq) -> Number:
        """Return the unnormalised mass at or below a point."""
        mass = (
            None if self.is_pointwise else self.levels.accurately(lambda level: self._mass(level, t, True), near=True)
        )
        return self._mass_by_query(t, below=True) if mass is None else cast(Number, mass)

    def _mass(self, level: Level, t: fmpq, below: bool) -> Number:
        """Return the mass at or below a point, or that above it."""
        function = self.function(level)
        low, high = function.bounds
        inner = min(max(t, low), high)
        atoms = sum([mass for point, mass in self.point_masses if (point <= t) == below], fmpq(0))
        return atoms + (function.integral(low, inner) if below else function.integral(inner, high))

    def excesses(self, p: fmpq) -> Iterator[Excess]:
        """Yield ever more accurate ways to compare the `cdf` with p. The last always tells the sign."""
        if self.levels.grids and p in (0, 1):  # a grid blurs where the mass ends
            yield lambda t: fmpq(self.engine.problem.times(self._event(t, below=not p)).has_mass())
        if not self.is_pointwise:
            for level, _ in self.levels.attempts(lambda level: self._mass(level, self.bounds[1], True), near=True):
                yield partial(self._excess_at, level, p, lenient=False)
                yield partial(self._excess_at, level, p, lenient=True)
        yield partial(excess_of, self._mass_by_query, self.total, p)
        yield partial(self._signed_excess, p)

    def _signed_excess(self, p: fmpq, t: fmpq) -> Number:
        return expectations(self.engine, [ite(self._event(t, True), constant(1 - p), constant(-p))])[0]

    def _excess_at(self, level: Level, p: fmpq, t: fmpq, lenient: bool) -> Number:
        """If `lenient`, an excess is zero when it is negligible and nothing affordable tells its sign, as on a gap."""

        def at(level: Level) -> Number:
            return excess_of(partial(self._mass, level), self._mass(level, self.bounds[1], below=True), p, t)

        excess = level.measure(at)
        allowed = min(p, 1 - p) * centre(self.total) * binary_value(self.levels.precision.error)
        if lenient and abs(centre(excess)) < radius(excess) <= allowed:
            excess = self.levels.sharpened(at, level, excess)
            return fmpq(0) if abs(centre(excess)) < radius(excess) else excess
        return excess

    def _event(self, t: fmpq, below: bool) -> Term:
        return self.engine.problem.restate(compare(self.term, "<=" if below else ">", constant(t)))

    def _mass_by_query(self, t: fmpq, below: bool) -> Number:
        return self.engine.integrals([self._event(t, below)])[0]

    def expectation(self, term: Term) -> Number:
        """Return the expected value of a function of the real."""
        number = as_number(term)
        return quotient(expectations(self.engine, [term])[0], self.total) if number is None else number

    def mean(self) -> Number:
        """Return the expected value."""
        return self.expectation(self.term)

    def variance(self) -> Number:
        """Return E[(x - m)**2], where m is so near the mean that E[x - m]**2 is negligible against that."""
        deviation = subtract(self.term, constant(self.bounds[0]))
        if as_number(deviation) is not None:
            return fmpq(0)
        deviation = shared(subtract(deviation, constant(centre(rough_mean(self.engine, shared(deviation))))))
        spread, drift = self.expectation(power(deviation, 2)), rough_mean(self.engine, deviation)
        if (excess := (abs(centre(drift)) + radius(drift)) ** 2) > self._negligible * abs(centre(spread)):
            excess = radius(drift := self.expectation(deviation)) ** 2
            spread = self.expectation(power(subtract(deviation, constant(centre(drift))), 2))
        if centre(spread) < 0:
            raise self.negative()
        return spread + Ball.around(0, excess) if excess else spread

    @property
    def _negligible(self) -> fmpq:
        return binary_value(self.levels.precision.error / 40)

    def piecewise(self) -> Piecewise:
        """Return the normalised density with rational coefficients."""
        self._points_left = 0
        next(self.tables(), None)  # which looks for negative mass
        distances = self.levels.attempts(self._distance) if not self.levels.grids else self._distances_on_grids()
        level = next(level for level, number in distances if self.levels.is_accurate(number))
        return Piecewise.enclosing(self.function(level))[0].scaled(1 / centre(self.total))

    def _distance(self, level: Level) -> Number:
        return self.function(level).integral()

    def _distances_on_grids(self) -> Iterator[tuple[Level, Number]]:
        """Yield the total, with the integral of the density's error for its own."""
        for level, table in self.levels.attempts(partial(self._table, self.levels.precision.roundings[0], 1)):
            points = (table.edges[:-1, None] + table.widths[:, None] * np.linspace(0.05, 0.95, 10)).ravel()
            error = table.density(points)[1].reshape(-1, 10).mean(axis=1) @ table.widths
            self.levels.note_error(total := Ball.around(table.total, error))
            yield level, total


def excess_of(mass: Callable[[fmpq, bool], Number], total: Any, p: fmpq, t: fmpq) -> Number:
    """Measure from the nearer end, since an upper tail is known far more closely than one minus it."""
    return mass(t, True) - p * total if 2 * p <= 1 else (1 - p) * total - mass(t, False)  # type: ignore[no-any-return]

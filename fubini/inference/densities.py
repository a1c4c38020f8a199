"""The marginal of one real in the engine's numbers, by the cheapest way that its circuit allows.

A narrow circuit gives the whole density at little cost. A wide one answers point by point, until so many points have
been asked for that the whole would have been cheaper.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, cast

from flint import fmpq

from fubini.circuits.builder import Builder
from fubini.circuits.nodes import ZERO
from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.measure import approached
from fubini.compiler.prepare.problem import Problem
from fubini.errors import Imprecise, MassError
from fubini.inference.engine import Engine
from fubini.inference.expectations import expectations, rough_mean
from fubini.integration.algebras.pieces import Pieces
from fubini.integration.functions import Number, Univariate, centre, radius
from fubini.integration.functions.curves.tables import Table
from fubini.integration.functions.piecewise import NOTHING, UNIT, Piecewise
from fubini.integration.levels import Level
from fubini.integration.precision import Accuracy
from fubini.integration.upward import Upward
from fubini.model.arithmetic import as_number, constant, power, real, subtract
from fubini.model.comparisons import compare
from fubini.model.logic import ite
from fubini.model.numbers import binary_value
from fubini.model.ranges import frame, value_range
from fubini.model.terms import Interval, Term, shared
from fubini.model.variables import Real

Excess = Callable[[fmpq], Number]
"""For a probability p, the mass at or below a point minus p times the total."""

_NEGLIGIBLE = fmpq(1, 10**11)  # of a variance, which is a hundredth of the tolerance
_FAR = 10_000  # ranges from zero, beyond which a float is too coarse to place a point in its range
_POINTS_BY_WIDTH = {0: 0, 1: 0, 2: 0, 3: 8, 4: 60, 5: 300}  # that cost about as much as the whole density
_POINTS_IF_WIDER = 2000  # likewise, where the whole takes an exact pass over six reals or more
_POINTS_IF_DEFINED = 200  # likewise, where it takes an exact pass with one more real


class Density:
    """The marginal of a real that the engine integrates."""

    def __init__(self, engine: Engine, name: str, term: Term) -> None:
        self.engine, self.levels, self.name, self.total = engine, engine.levels, name, centre(engine.total())
        self.term = term
        self.bounds: Interval = value_range(self.term, self.engine.problem.box)
        origin = frame(self.bounds)[0]
        self.origin = origin if abs(origin) > _FAR * (self.bounds[1] - self.bounds[0]) else fmpq(0)
        self._points_left = _POINTS_BY_WIDTH.get(self.engine.root.width, _POINTS_IF_WIDER)
        self._functions: dict[Level, Univariate] = {}
        self._tables: dict[tuple[Accuracy, bool], Table | None] = {}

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
        return self.levels.roughly(self.function).is_exact

    def tables(self, mirrored: bool = False) -> Iterator[Table]:
        """Yield ever finer tables of the distribution of the real's distance from `origin`, or of its negative."""
        for accuracy in () if self.is_pointwise else self.levels.precision.roundings:
            if (accuracy, mirrored) not in self._tables:
                self._tables[accuracy, mirrored] = self._table(accuracy, -1 if mirrored else 1)
            if table := self._tables[accuracy, mirrored]:
                yield table

    def _table(self, accuracy: Accuracy, sign: int) -> Table | None:
        with contextlib.suppress(Imprecise):
            least = 0 if self.is_exact else self.levels.precision.accuracies.index(accuracy)
            curve = self.levels.roughly(self.function, least).rounded(accuracy)
            atoms = [(sign * (t - self.origin), mass) for t, mass in self.point_masses]
            table = Table(curve.shifted(-self.origin).stretched(fmpq(sign)), atoms)
            if table.dips() or any(mass < 0 for _, mass in self.point_masses):
                raise self.negative()
            return table if table.total > table.total_error else None
        return None

    def negative(self) -> MassError:
        """Return the error for a marginal that is no distribution."""
        return MassError(f"the marginal of {self.name!r} has negative mass: the weight is negative in places")

    def at(self, t: fmpq) -> fmpq:
        """Return the normalised density at a point."""
        if not self.bounds[0] <= t <= self.bounds[1]:
            return fmpq(0)
        value = centre(self._at(t))
        if value < 0:
            raise self.negative()
        return value / self.total

    def _at(self, t: fmpq) -> Number:
        if self.is_pointwise:
            return self._slice(t)
        return self.levels.accurately(lambda level: self.function(level)(t))

    def _slice(self, t: fmpq) -> Number:
        """Return the integral over all else with the real at a point: just to its right, or left of the upper bound."""
        problem, side = self.engine.problem, -1 if t == self.bounds[1] else 1
        rest = Problem((), {name: variable for name, variable in problem.variables.items() if name != self.name})
        return self.engine.solving(
            rest.times(*map(rest.restate, approached(problem.factors, self.name, t, side)))
        ).total()

    def mass_up_to(self, t: fmpq) -> Number:
        """Return the unnormalised mass at or below a point."""
        if self.is_pointwise:
            return self._mass_by_query(t, below=True)
        return self.levels.accurately(lambda level: self._mass(level, t, below=True))

    def _mass(self, level: Level, t: fmpq, below: bool) -> Number:
        """Return the mass at or below a point, or that above it."""
        function = self.function(level)
        low, high = function.bounds
        inner = min(max(t, low), high)
        atoms = sum([mass for point, mass in self.point_masses if (point <= t) == below], fmpq(0))
        return atoms + (function.integral(low, inner) if below else function.integral(inner, high))

    def _integral(self, weight: Term) -> Number:
        return self.engine.integrals([self.engine.problem.restate(weight)])[0]

    def excesses(self, p: fmpq) -> Iterator[Excess]:
        """Yield ever more accurate ways to compare the `cdf` with p. The last always tells the sign."""
        if self.is_pointwise:
            yield partial(_excess, self._mass_by_query, self.engine.total(), p)
            yield lambda t: self._integral(ite(compare(self.term, "<=", constant(t)), constant(1 - p), constant(-p)))
            return
        for index, total in self.levels.attempts(lambda level: self._mass(level, self.bounds[1], below=True)):
            yield partial(_excess, partial(self._mass, self.levels[index]), total, p)
            yield partial(self._lenient_excess, index, p)

    def _lenient_excess(self, index: int, p: fmpq, t: fmpq) -> Number:
        """Take an excess for zero if it is negligible and nothing affordable tells its sign, as across a gap."""

        def at(level: Level) -> Number:
            return _excess(partial(self._mass, level), self._mass(level, self.bounds[1], below=True), p, t)

        excess, allowed = at(self.levels[index]), min(p, 1 - p) * self.total * binary_value(self.levels.precision.error)
        if abs(centre(excess)) < radius(excess) <= allowed:
            excess = self.levels.sharpened(at, index, excess)
            return fmpq(0) if abs(centre(excess)) < radius(excess) else excess
        return excess

    def _mass_by_query(self, t: fmpq, below: bool) -> Number:
        return self._integral(compare(self.term, "<=" if below else ">", constant(t)))

    def expectation(self, term: Term) -> fmpq:
        """Return the expected value of a function of the real."""
        number = as_number(term)
        return centre(expectations(self.engine, [term])[0]) / self.total if number is None else number

    def variance(self) -> fmpq:
        """Return E[(x - m)**2], where m is so near the mean that E[x - m]**2 is negligible against that."""
        deviation = subtract(self.term, constant(self.bounds[0]))
        if as_number(deviation) is not None:
            return fmpq(0)
        deviation = shared(subtract(deviation, constant(centre(rough_mean(self.engine, shared(deviation))))))
        spread, drift = self.expectation(power(deviation, 2)), rough_mean(self.engine, deviation)
        if (abs(centre(drift)) + radius(drift)) ** 2 > _NEGLIGIBLE * abs(spread):
            spread = self.expectation(power(subtract(deviation, constant(self.expectation(deviation))), 2))
        if spread < 0:
            raise self.negative()
        return spread

    def piecewise(self) -> Piecewise:
        """Return the normalised density with rational coefficients."""
        self._points_left = 0
        next(self.tables(), None)  # which looks for negative mass
        attempts = self.levels.attempts(self.function)
        function = next(function for _, function in attempts if self.levels.is_accurate(function.integral()))
        return Piecewise.enclosing(function)[0].scaled(1 / self.total)


def _excess(mass: Callable[[fmpq, bool], Number], total: Any, p: fmpq, t: fmpq) -> Number:
    """Measure from the nearer end, since an upper tail is known far more closely than one minus it."""
    return mass(t, True) - p * total if 2 * p <= 1 else (1 - p) * total - mass(t, False)  # type: ignore[no-any-return]


class DefinedDensity(Density):
    """The marginal of a real that is defined by equalities or observed. Its density is the slope of its `cdf`."""

    def __init__(self, engine: Engine, name: str, term: Term) -> None:
        super().__init__(engine, name, term)
        self._points_left = _POINTS_IF_DEFINED

    @cached_property
    def _cumulative(self) -> Piecewise:
        """The exact mass at or below each value, a little beyond the bounds so that a point mass there shows."""
        low, high = self.bounds
        if low == high:
            return Piecewise(self.name, [low - 1, low, high + 1], [NOTHING, UNIT * self.total])
        factors, variables = self.engine.problem.factors, self.engine.problem.variables
        problem = Problem(factors, {**variables, self.name: Real(2 * low - high, 2 * high - low)})
        builder, below = Builder(problem.variables), problem.restate(compare(self.term, "<=", real(self.name)))
        root = Compilation(problem.times(below), builder, ZERO).keeping(self.name)
        upward = Upward(Pieces(builder.variables, None), self.levels.parameters)
        return cast(Piecewise, upward.algebra.univariate(upward.value(root), self.name))

    @cached_property
    def point_masses(self) -> list[tuple[fmpq, fmpq]]:
        function, self._points_left = self._cumulative, 0
        meetings = zip(function.points[1:], function.polynomials, function.polynomials[1:])
        return [(t, jump) for t, before, after in meetings if (jump := after(t) - before(t))]

    @cached_property
    def _slope(self) -> Piecewise:
        function = self._cumulative
        return Piecewise(self.name, function.points, [polynomial.derivative() for polynomial in function.polynomials])

    def function(self, level: Level) -> Piecewise:
        return self._slope

    def _at(self, t: fmpq) -> Number:
        is_last = t == self.bounds[1]
        return self._slope.pieces(*self.bounds)[-1][2](t) if is_last else self._slope(t)

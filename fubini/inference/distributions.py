"""The marginal of any expression of a statement. It may have point masses, and needs no bounds."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

from flint import fmpq

from fubini.compiler.prepare.extremes import name_of
from fubini.compiler.prepare.observations import observing
from fubini.compiler.prepare.running import backwards
from fubini.compiler.prepare.statement import names_in
from fubini.compiler.prepare.structure import Allowed
from fubini.errors import FubiniError
from fubini.inference.densities import Density, Excess, excess_of
from fubini.inference.engine import Engine
from fubini.inference.planner import Planner, unknown_up_to
from fubini.integration.algebras.diracs import parts_of
from fubini.integration.functions.balls import Number, centre, is_within, quotient, radius
from fubini.integration.functions.interface import Univariate
from fubini.integration.functions.piecewise import Piecewise
from fubini.integration.functions.smooth.integrals import TooDeep
from fubini.integration.functions.smooth.profiles import Profile, ProfileTable
from fubini.integration.level import Level
from fubini.integration.precision import TOLERANCE
from fubini.model.arithmetic import as_number, constant, linear, power, real, subtract
from fubini.model.cases import branches
from fubini.model.comparisons import compare
from fubini.model.functions import DIRAC
from fubini.model.numbers import nearest_float
from fubini.model.ranges import wide_range
from fubini.model.rewriting import substitute
from fubini.model.terms import Term, shared
from fubini.model.variables import Real

_VALUE, _EXPRESSION = "the value", "the expression"


class Distribution(Density):
    """The marginal of a real that equals an expression. If no circuit can keep one, each point is a query."""

    def __init__(self, planner: Planner, name: str, expression: Term) -> None:
        self.planner, self.label, self.expression = planner, name, expression
        self._parts: dict[Level, tuple[Any, list[tuple[fmpq, Number]]]] = {}
        self._profiles: dict[tuple[int, int], ProfileTable] = {}
        self._forest, self._points_left = planner.forests.spelt_out(expression), sys.maxsize
        with contextlib.suppress(TooDeep):
            if not self._forest and not planner.is_sorted(expression):  # whose cases are too many to list
                engine, variable = _keeping(planner, backwards(expression, planner.statement.definitions))
                super().__init__(engine, variable, real(variable), name)
                self.total, self._points_left = self.total + self._lost, 0
        if self.is_pointwise:
            self.engine, self.total, self.tolerance = (
                planner.hosts.recent[0],
                planner.total(),
                planner.tolerance or TOLERANCE,
            )
            self.levels, self._points_left, self.origin = self.engine.levels, sys.maxsize, fmpq(0)
        self.bounds = low, high = wide_range(expression, planner.statement.box)
        if not self.is_pointwise and not self._lost:  # observations may have narrowed the range
            least, greatest = self.engine.problem.box[self.name]
            self.bounds = max(low, least), min(high, greatest)

    @cached_property
    def _lost(self) -> Number:
        """The mass that the engine's ranges may leave out."""
        return unknown_up_to(self.engine.problem.cut)

    def _split(self, level: Level) -> tuple[Any, list[tuple[fmpq, Number]]]:
        """Return the density, and the points that have masses of their own with those."""
        if level not in self._parts:
            is_local = level.downward.are_local([self.name])
            value = (
                level.downward.marginal(self.name)
                if is_local
                else level.upward.value(self.engine.compilation.keeping(self.name))
            )
            parts, masses = dict(parts_of(value)), dict[fmpq, Number]()
            density = level.algebra.univariate(parts.pop((), fmpq(0)), self.name)
            for (zero,), factor in parts.items():
                slope = zero.coefficients[((self.name, 1),)]
                point = -zero.coefficients.get((), fmpq(0)) / slope
                mass = cast(Number, level.algebra.substituted(factor, self.name, constant(point))) * (1 / abs(slope))
                masses[point] = masses.get(point, fmpq(0)) + mass
            self._parts[level] = density, sorted(masses.items())
        return self._parts[level]

    def function(self, level: Level) -> Univariate:
        return cast(Univariate, self._split(level)[0])

    @property
    def point_masses(self) -> list[tuple[fmpq, fmpq]]:
        if self._forest:  # one of them, which shows that there is no density
            point = self.planner.forests.some_value(self._forest)
            masses = [(point, self.planner.integral(compare(self._forest, "==", constant(point))))]
        elif self.is_pointwise:
            cases = branches(substitute([self.expression], self.planner.statement.inlined())[0], 10_000) or ()
            points = sorted({number for _, value in cases if (number := as_number(value)) is not None})
            masses = [(t, self.planner.integral(compare(self.expression, "==", constant(t)))) for t in points]
        else:
            masses = self.levels.roughly(self._split)[1]
        return [(point, centre(mass)) for point, mass in masses if mass]

    @property
    def is_exact(self) -> bool:
        return not self.is_pointwise and super().is_exact

    def _all_tables(self, sign: int) -> Iterator[Any]:
        if not self.levels.precision.is_smooth:
            yield from () if self.point_masses or self._lost else super()._all_tables(sign)
            return
        for index in range(self.levels.first, 2):
            if (index, sign) not in self._profiles:
                lost = nearest_float(radius(self._lost) / centre(self.total))
                self._profiles[index, sign] = ProfileTable(
                    *self._split(self.levels[index]), self.total, self.origin, sign, lost
                )
            if self._profiles[index, sign].is_finite:
                yield self._profiles[index, sign]

    def _at(self, t: fmpq) -> Number:
        def at(level: Level) -> Number:
            function = self.function(level)
            if not function.bounds[0] <= t <= function.bounds[1]:
                return self._lost
            if isinstance(function, Profile):
                return function(t, -(t == self.bounds[1])) + self._lost
            return function(t) + self._lost

        is_last = t == self.bounds[1] and not self.levels.precision.is_smooth
        if not self.is_pointwise and not is_last and (value := self.levels.accurately(at, near=True)) is not None:
            return cast(Number, value)
        return self.planner.about(observing(self.planner.statement, self.expression, constant(t))).total()

    def _mass(self, level: Level, t: fmpq, below: bool) -> Number:
        function, atoms = self._split(level)
        low, high = function.bounds
        inner = min(max(t, low), high)
        mass = function.integral(low, inner) if below else function.integral(inner, high)
        return cast(Number, sum([each for point, each in atoms if (point <= t) == below], mass + self._lost))

    def _mass_by_query(self, t: fmpq, below: bool) -> Number:
        return self.planner.integral(compare(self.expression, "<=" if below else ">", constant(t)))

    def excesses(self, p: fmpq) -> Iterator[Excess]:
        if p in (0, 1) and (self._lost or self.levels.precision.is_smooth):  # no float tells where the mass ends
            relation = ">" if p else "<="
            yield lambda t: fmpq(not self.planner.is_impossible(compare(self.expression, relation, constant(t))))
        yield from super().excesses(p)

    def _signed_excess(self, p: fmpq, t: fmpq) -> Number:
        """No arithmetic is exact here, so an excess within the tolerance of zero is taken to be zero."""
        excess = excess_of(self._mass_by_query, self.total, p, t)
        return fmpq(0) if abs(centre(excess)) <= radius(excess) else excess

    def mean(self) -> Number:
        return self.planner.mean(self.expression)

    def _moment(self, level: Level, middle: fmpq, degree: int) -> Number:
        (function, atoms), algebra = self._split(level), level.algebra
        distance = algebra.leaf(linear([(self.name, 1)], -middle))
        moment: Any = algebra.eliminate([function, algebra.product([distance] * degree)], [self.name])
        reach = min(max([abs(end - middle) for end in function.bounds]), fmpq(10**6) * (1 + abs(middle)))
        return sum([mass * (t - middle) ** degree for t, mass in atoms], moment + self._lost * reach**degree)

    def variance(self) -> Number:
        """Return E[(x - m)**2] - E[x - m]**2, where m has been moved to the mean until the second term is small."""
        middle = centre(self.mean())

        def compute(level: Level) -> Number:
            near = middle + centre(quotient(self._moment(level, middle, 1), self.total))
            drift = quotient(self._moment(level, near, 1), self.total)
            return quotient(self._moment(level, near, 2), self.total) + -(drift * drift)

        for _, number in () if self.is_pointwise else self.levels.attempts(compute, near=True):
            if is_within(number, 2 * self.levels.precision.error):
                return number
            if self._is_constant:
                return fmpq(0)
            if self._lost:  # which no level makes up for
                break
        deviation = subtract(self.expression, constant(middle))
        return self.planner.mean(power(deviation, 2))

    @cached_property
    def _is_constant(self) -> bool:
        points = [constant(point) for point, _ in self.point_masses]
        return len(points) == 1 and self.planner.is_impossible(compare(self.expression, "!=", points[0]))

    def piecewise(self) -> Piecewise:
        if self.levels.precision.is_smooth or self.is_pointwise:
            raise FubiniError(f"the density of {self.label!r} is no piecewise polynomial: use pdf, cdf or plot")
        return super().piecewise()


def _keeping(planner: Planner, expression: Term) -> tuple[Engine, str]:
    """Return an engine, and a real of it that equals an expression."""
    statement = planner.statement
    if type(statement.variables.get(name := name_of(expression) or "")) is Real:
        engine, restated = planner.deep_enough(planner.hosts.offers(expression))[0]
        if restated is shared(expression) and not engine.problem.is_gridded:
            return engine, name
    statement = statement.relevant(names_in(expression))
    low, high = wide_range(expression, statement.box)
    margin = min(high - low, 1 + min(abs(low), abs(high))) or 1
    variables = {**statement.variables, _VALUE: Real(low - margin, high + margin)}
    factors = [*statement.factors, DIRAC(subtract(real(_VALUE), real(_EXPRESSION)))]
    definitions = {**statement.definitions, _EXPRESSION: expression}
    other = planner.about(dataclasses.replace(statement, factors=factors, variables=variables, definitions=definitions))
    return other.deep_enough(other.hosts.offers(real(_VALUE), Allowed(convolutions=False)))[0].engine, _VALUE

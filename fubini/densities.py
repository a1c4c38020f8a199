"""The marginal of one real in the engine's numbers, by the cheapest way that its circuit allows."""

from functools import cached_property

import numpy as np
from flint import fmpq

from fubini.answers import centre
from fubini.contents import Contents
from fubini.engine import is_accurate
from fubini.errors import FubiniError, MassError
from fubini.integration.algebra import Number
from fubini.integration.exact.lines import Line
from fubini.integration.floating.accuracy import Imprecise, ladder
from fubini.integration.floating.arithmetic import to_curve, to_lines
from fubini.integration.floating.curves import Curve
from fubini.integration.floating.series import Array
from fubini.integration.floating.tables import Table
from fubini.model.arithmetic import compare, constant, real
from fubini.model.ranges import value_range
from fubini.model.terms import Interval, Term

_MAX_SYMBOLIC_WIDTH = 4  # beyond it, a closed region is cheaper to ask point by point


class Density:
    """The marginal of a real that the engine integrates."""

    is_continuous = True

    def __init__(self, contents: Contents, name: str, total: fmpq) -> None:
        self.engine, self.name, self.total = contents.engine, name, total
        self.term = contents.restate(real(name))
        self.bounds: Interval = value_range(self.term, self.engine.problem.box)
        self._pointwise = self.engine.root.width > _MAX_SYMBOLIC_WIDTH
        self._functions: dict[int, Line | Curve] = {}

    def function(self, level: int) -> Line | Curve:
        """Return the unnormalised density."""
        if level not in self._functions:
            self._functions[level] = self.engine.density(self.name, level)
        return self._functions[level]

    @cached_property
    def table(self) -> Table | None:
        """The density in floats, if it is to be had."""
        if self._pointwise:
            return None
        _, function = next(self.engine.attempts(self.function))
        try:
            table = Table(to_curve(function, ladder(1)[0]) if isinstance(function, Line) else function)  # type: ignore[arg-type]
        except Imprecise:
            return None
        if table.dips():
            raise self._negative()
        return table

    def table_error(self, points: Array) -> Array:
        """Return a bound on the error of the table's normalised `cumulative`."""
        if self.table is None:
            return np.zeros(len(points))
        masses, errors = self.table.cumulative(points)
        total, total_error = self.table.before[-1]
        return (errors + abs(masses) * (total_error / total + 1e-15)) / total  # type: ignore[no-any-return]

    def _negative(self) -> MassError:
        return MassError(f"the marginal of {self.name!r} has negative mass: the weight is negative in places")

    def at(self, t: fmpq) -> fmpq:
        """Return the normalised density at a point."""
        if not self.bounds[0] <= t <= self.bounds[1]:
            return fmpq(0)
        value = (
            self.engine.slice(self.name, t)
            if self._pointwise
            else self.engine.accurately(lambda level: self.function(level)(t))
        )
        if centre(value) < 0:
            raise self._negative()
        return centre(value) / self.total

    def _mass(self, relation: str, t: fmpq) -> Number:
        low, high = self.bounds
        if self._pointwise or not low < t < high:
            return self.engine.integrals([self.engine.problem.restate(compare(self.term, relation, constant(t)))])[0]
        interval = (low, t) if relation == "<=" else (t, high)
        return self.engine.accurately(lambda level: self.function(level).integral(*interval))

    def mass_up_to(self, t: fmpq) -> Number:
        """Return the unnormalised mass at or below a point."""
        return self._mass("<=", t)

    def mass_above(self, t: fmpq) -> Number:
        """Return the unnormalised mass above a point."""
        return self._mass(">", t)

    def expectation(self, term: Term) -> fmpq:
        """Return the expected value of a function of the real."""
        return centre(self.engine.expectation(term)) / self.total

    def line(self) -> Line:
        """Return the normalised density with rational coefficients."""
        attempts = self.engine.attempts(self.function)
        function = next(function for _, function in attempts if is_accurate(function.integral()))
        return (function if isinstance(function, Line) else to_lines(function)[0]).scaled(1 / self.total)


class DefinedDensity(Density):
    """The marginal of a real that is defined by equalities or observed. Its density is the slope of its `cdf`."""

    def __init__(self, contents: Contents, name: str, total: fmpq) -> None:
        super().__init__(contents, name, total)
        self._pointwise = True

    @cached_property
    def _cumulative(self) -> Line:
        """The exact mass at or below each value, a little beyond the bounds so that a point mass there shows."""
        return self.engine.cumulative(self.term, self.name, (self.bounds[0] - 1, self.bounds[1] + 1))

    @cached_property
    def _point_masses(self) -> list[fmpq]:
        line = self._cumulative
        return [
            t
            for t, before, after in zip(line.points[1:], line.polynomials, line.polynomials[1:])
            if before(t) != after(t)
        ]

    @property
    def is_continuous(self) -> bool:  # type: ignore[override]
        return not self._point_masses

    def function(self, level: int) -> Line:
        if self._point_masses:
            raise FubiniError(
                f"{self.name!r} has a point mass at {float(self._point_masses[0]):g}, and so no density: "
                "use cdf, quantile, mean or variance"
            )
        line = self._cumulative
        return Line(self.name, line.points, [polynomial.derivative() for polynomial in line.polynomials])

    def at(self, t: fmpq) -> fmpq:
        function = self.function(0)
        pieces = function.pieces(*self.bounds) if self.bounds[0] <= t <= self.bounds[1] else []
        value = next((p(t) for _, high, p in pieces if t < high or high == self.bounds[1]), fmpq(0))
        if value < 0:
            raise self._negative()
        return value / self.total

    def _mass(self, relation: str, t: fmpq) -> Number:
        if "_cumulative" not in vars(self):
            return super()._mass(relation, t)
        line = self._cumulative
        below = line(min(max(t, line.points[0]), line.points[-1]))
        return below if relation == "<=" else line(line.points[-1]) - below

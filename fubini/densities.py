"""The marginal of one real in the engine's numbers, by the cheapest way that its circuit allows.

A narrow circuit gives the whole density at little cost. A wide one answers point by point, until so many points have
been asked for that the whole would have been cheaper.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

from flint import fmpq

from fubini.balls import Number, centre, radius
from fubini.contents import Contents
from fubini.engine import is_accurate
from fubini.errors import MassError
from fubini.expectations import expectations, rough_mean
from fubini.integration.exact.lines import NOTHING, UNIT, Line
from fubini.integration.floating.accuracy import Accuracy, Imprecise
from fubini.integration.floating.arithmetic import to_curve, to_lines
from fubini.integration.floating.curves import Curve
from fubini.integration.floating.tables import Table
from fubini.model.arithmetic import as_number, compare, constant, power, real, subtract
from fubini.model.logic import ite
from fubini.model.ranges import frame, value_range
from fubini.model.terms import Interval, Term, shared

Excess = Callable[[fmpq], Number]
"""For a probability p, the mass at or below a point minus p times the total."""

_GRADES = [Accuracy(1e-13, 1e-12), *[Accuracy(1e-10, floor, graded=True, terms=24) for floor in (1e-40, 1e-308)]]
_LEVELS = (0, 1, 4)  # of the engine, with about the accuracy of each grade
_NEGLIGIBLE = fmpq(1, 10**11)
_POINTS_BY_WIDTH = {0: 0, 1: 0, 2: 0, 3: 8, 4: 60, 5: 300}  # that cost about as much as the whole density
_POINTS_IF_WIDER = 2000
_POINTS_IF_DEFINED = 200


class Density:
    """The marginal of a real that the engine integrates."""

    def __init__(self, contents: Contents, name: str, total: fmpq) -> None:
        self.engine, self.name, self.total = contents.engine, name, total
        self.term = contents.restate(real(name))
        self.bounds: Interval = value_range(self.term, self.engine.problem.box)
        self.origin = frame(self.bounds)[0]
        self._points_left = _POINTS_BY_WIDTH.get(self.engine.root.width, _POINTS_IF_WIDER)
        self._functions: dict[int, Line | Curve] = {}
        self._tables: dict[tuple[int, bool], Table | None] = {}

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

    def function(self, level: int) -> Line | Curve:
        """Return the unnormalised density, without any point masses."""
        if level not in self._functions:
            self._functions[level] = self.engine.density(self.name, level)
        return self._functions[level]

    def tables(self, mirrored: bool = False) -> Iterator[Table]:
        """Yield ever finer tables of the distribution of the real's distance from `origin`, or of its negative."""
        for grade in () if self.is_pointwise else range(len(_GRADES)):
            if (grade, mirrored) not in self._tables:
                self._tables[grade, mirrored] = self._table(grade, -1 if mirrored else 1)
            if table := self._tables[grade, mirrored]:
                yield table

    def _table(self, grade: int, sign: int) -> Table | None:
        with contextlib.suppress(Imprecise):
            function = self.function(self.engine.level)
            if isinstance(function, Curve) and _LEVELS[grade] > self.engine.level:
                function = self.function(_LEVELS[grade])
            curve = to_curve(function, _GRADES[grade]) if isinstance(function, Line) else function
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
            return self.engine.slice(self.name, t)
        return self.engine.accurately(lambda level: self.function(level)(t))

    def mass_up_to(self, t: fmpq) -> Number:
        """Return the unnormalised mass at or below a point."""
        if self.is_pointwise:
            return self._integral(compare(self.term, "<=", constant(t)))
        return self.engine.accurately(lambda level: self._mass(level, t, below=True))

    def _mass(self, level: int, t: fmpq, below: bool) -> Number:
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
        for level, total in self.engine.attempts(lambda level: self._mass(level, self.bounds[1], below=True)):
            yield partial(_excess, partial(self._mass, level), total, p)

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

    def line(self) -> Line:
        """Return the normalised density with rational coefficients."""
        self._points_left = 0
        next(self.tables(), None)  # which looks for negative mass
        attempts = self.engine.attempts(self.function)
        function = next(function for _, function in attempts if is_accurate(function.integral()))
        return (function if isinstance(function, Line) else to_lines(function)[0]).scaled(1 / self.total)


def _excess(mass: Callable[[fmpq, bool], Number], total: Any, p: fmpq, t: fmpq) -> Number:
    """Measure from the nearer end, since an upper tail is known far more closely than one minus it."""
    return mass(t, True) - p * total if 2 * p <= 1 else (1 - p) * total - mass(t, False)  # type: ignore[no-any-return]


class DefinedDensity(Density):
    """The marginal of a real that is defined by equalities or observed. Its density is the slope of its `cdf`."""

    def __init__(self, contents: Contents, name: str, total: fmpq) -> None:
        super().__init__(contents, name, total)
        self._points_left = _POINTS_IF_DEFINED

    @cached_property
    def _cumulative(self) -> Line:
        """The exact mass at or below each value, a little beyond the bounds so that a point mass there shows."""
        low, high = self.bounds
        if low == high:
            return Line(self.name, [low - 1, low, high + 1], [NOTHING, UNIT * self.total])
        return self.engine.cumulative(self.term, self.name, (2 * low - high, 2 * high - low))

    @cached_property
    def point_masses(self) -> list[tuple[fmpq, fmpq]]:
        line, self._points_left = self._cumulative, 0
        meetings = zip(line.points[1:], line.polynomials, line.polynomials[1:])
        return [(t, jump) for t, before, after in meetings if (jump := after(t) - before(t))]

    @cached_property
    def _slope(self) -> Line:
        line = self._cumulative
        return Line(self.name, line.points, [polynomial.derivative() for polynomial in line.polynomials])

    def function(self, level: int) -> Line:
        return self._slope

    def _at(self, t: fmpq) -> Number:
        is_last = t == self.bounds[1]
        return self._slope.pieces(*self.bounds)[-1][2](t) if is_last else self._slope(t)

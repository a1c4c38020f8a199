"""The marginal of a real that is defined by equalities, or observed."""

import sys
from functools import cached_property
from typing import cast

from flint import fmpq

from fubini.circuits.builder import Builder
from fubini.circuits.nodes import ZERO
from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.extremes import name_of
from fubini.compiler.prepare.measure import between
from fubini.compiler.prepare.problem import Problem
from fubini.inference.densities import Density
from fubini.inference.engine import Engine
from fubini.integration.algebras.pieces import Pieces
from fubini.integration.functions.balls import Number, centre
from fubini.integration.functions.piecewise import NOTHING, UNIT, Piecewise
from fubini.integration.level import Level
from fubini.integration.upward import Upward
from fubini.model.arithmetic import add, real, scale, subtract
from fubini.model.comparisons import compare
from fubini.model.rewriting import substitute
from fubini.model.terms import Polynomial, Term
from fubini.model.variables import Real

_POINTS_IF_DEFINED = 200  # that cost about as much as the whole density, which takes an exact pass with one more real


class DefinedDensity(Density):
    """The marginal of a real that is defined by equalities or observed. Its density is the slope of its `cdf`."""

    def __init__(self, engine: Engine, name: str, term: Term) -> None:
        super().__init__(engine, name + "'" * (name in engine.problem.box), term, name)
        self._points_left = sys.maxsize if self.levels.grids else _POINTS_IF_DEFINED

    @cached_property
    def _cumulative(self) -> Piecewise:
        """The exact mass at or below each value, a little beyond the bounds so that a point mass there shows."""
        low, high = self.bounds
        if low == high:
            return Piecewise(self.name, [low - 1, low, high + 1], [NOTHING, UNIT * centre(self.total)])
        factors, variables = self.engine.problem.factors, self.engine.problem.variables
        problem = Problem(factors, {**variables, self.name: Real(2 * low - high, 2 * high - low)})
        builder, below = Builder(problem.variables), problem.restate(compare(self.term, "<=", real(self.name)))
        root = Compilation(problem.times(below), builder, ZERO).keeping(self.name)
        upward = Upward(Pieces(builder.variables, None), self.levels.parameters)
        return cast(Piecewise, upward.algebra.univariate(upward.value(root), self.name))

    @cached_property
    def _linear(self) -> tuple[str, fmpq] | None:
        """On grids, which have no exact pass: a real and its coefficient, if the definition is linear in it."""
        form = self.term.coefficients if type(self.term) is Polynomial and self.levels.grids else {}
        return next(((monomial[0][0], a) for monomial, a in form.items() if monomial), None)

    @cached_property
    def point_masses(self) -> list[tuple[fmpq, fmpq]]:
        if self._linear:
            return []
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
        if self._linear:
            return self._on_plane(t, *self._linear)
        is_last = t == self.bounds[1]
        return self._slope.pieces(*self.bounds)[-1][2](t) if is_last else self._slope(t)

    def _on_plane(self, t: fmpq, name: str, slope: fmpq) -> Number:
        """Solve the definition for one real, and integrate over the others: the density is that over |slope|."""
        problem = self.engine.problem
        value = add([real(name), scale(subtract(real(self.name), self.term), 1 / slope)])
        factors = substitute([*problem.factors, *between(name, *problem.box[name])], {name: value})
        others = {other: variable for other, variable in problem.variables.items() if other != name}
        return self.engine.solving(Problem(tuple(factors), others).sliced(self.name, t, self.bounds[1])).total() * (
            1 / abs(slope)
        )


def density_in(engine: Engine, name: str, restated: Term) -> Density:
    """Return the marginal of a restated expression, which users know by a name."""
    own = name_of(restated)
    return Density(engine, own, restated, name) if own else DefinedDensity(engine, name, restated)

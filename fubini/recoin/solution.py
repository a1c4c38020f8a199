"""The answers of a relaxed circuit, as those of the user's model."""

import contextlib
from collections.abc import Sequence

from flint import fmpq

from fubini.compiler.prepare.measure import between
from fubini.errors import FubiniError, ModelError
from fubini.geometry.smt import is_satisfiable
from fubini.inference.densities import DefinedDensity, Density
from fubini.inference.draws import draw
from fubini.inference.engine import Engine
from fubini.inference.expectations import expectations
from fubini.inference.solution import Solution, Solve, Task
from fubini.integration.functions import Number, centre
from fubini.model.arithmetic import ZERO, constant, real, subtract
from fubini.model.comparisons import compare
from fubini.model.logic import negate
from fubini.model.numbers import Array, Random
from fubini.model.ranges import value_range
from fubini.model.terms import Box, Interval, Term, subterms, variables
from fubini.recoin.fit import Fit
from fubini.recoin.report import ConvergenceError

_MAX_SMALL_EDGE = 3  # reals of a cut edge, on whose copies any query is cheap enough as it is


class Approximation(Solution):
    """A relaxed circuit with its fit. Its integrals times the fit's correction estimate those of the model."""

    method = "recoin"

    def __init__(self, task: Task, engine: Engine, solve: Solve, fit: Fit) -> None:
        self.task, self.engine, self.solve, self.fit, self.report = task, engine, solve, fit, fit.report

    def total(self) -> Number:
        return self.engine.total() * self.fit.correction

    def masses(self, formulas: Sequence[Term]) -> list[Number]:
        return [
            self._split(formula, negate(formula), fmpq(1))
            if self._needs_fit(formula)
            else self.engine.integrals(self._restate([formula]))[0] * self.fit.correction
            for formula in formulas
        ]

    def integrals(self, expressions: Sequence[Term]) -> list[Number]:
        expression, (restated, *others) = expressions[0], self._restate(expressions)
        if not others and any(term.is_formula for term in subterms(restated)) and self._needs_fit(expression):
            low, high = _range(restated, self.engine.problem.box)
            above, below = subtract(expression, constant(low)), subtract(constant(high), expression)
            return [low * self.total() + (high - low) * self._split(above, below, high - low)]
        return [number * self.fit.correction for number in expectations(self.engine, [restated, *others])]

    def draws(self, count: int, generator: Random) -> dict[str, Array]:
        if self.fit.relaxed_constraint:
            raise FubiniError(
                f"samples could break the constraint {self.fit.relaxed_constraint}, which max_width has relaxed: "
                "compile with a larger max_width, or with none"
            )
        return draw(self.engine, count, generator)

    def density(self, name: str) -> Density:
        kind = DefinedDensity if name in self.engine.problem.definitions else Density
        return kind(self.engine, name, self._restate([real(name)])[0])

    def _restate(self, terms: Sequence[Term]) -> list[Term]:
        """Restate terms whose integrals must be those of one distribution."""
        return self.fit.on_copies(list(map(self.engine.problem.restate, terms)))

    def _needs_fit(self, term: Term) -> bool:
        """Tell whether the circuit has lost a coupling that a term is about, or would be widened by it."""
        plain = self.engine.problem.restate(term)
        if 0 < len(self.fit.edge_of(plain)) <= _MAX_SMALL_EDGE:
            return False
        return self.fit.spans_cut(plain) or not self.engine.compilation.suits(self._restate([term])[0])

    def _split(self, part: Term, rest: Term, whole: fmpq) -> Number:
        """Return the share of the total that goes to one of two factors, which add up to a constant.

        The model is fitted again with each. If one of them defeats ReCoIn, it gets what the other leaves.
        """
        total, masses, errors = self.total(), {}, []
        for factor in (part, rest):
            try:
                masses[factor] = centre(self.solve(self.task.given(factor), None).total())
            except (ModelError, ConvergenceError) as error:
                errors.append(error)
        if not masses:
            raise ModelError(f"the query must be fitted as a part of the model, and then {errors[0]}") from errors[0]
        left = max(whole * centre(total) - sum(masses.values()), fmpq(0))
        ours, theirs = masses.get(part, left), masses.get(rest, left)
        return total * (ours / (ours + theirs)) if ours else ours


def _range(expression: Term, box: Box) -> Interval:
    """Return bounds on an expression. Zero is preferred, since a small mean would drown in the error of a shift."""
    low, high = value_range(expression, box)
    bounds = [literal for name in variables(expression)[0] for literal in between(name, *box[name])]
    with contextlib.suppress(ModelError):  # it is not piecewise linear
        if low < 0 and not is_satisfiable(compare(expression, "<", ZERO), *bounds):
            return fmpq(0), high
    return low, high

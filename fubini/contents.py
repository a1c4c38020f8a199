"""What a circuit is made of, and how that is built from a model."""

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from flint import fmpq

from fubini import recoin
from fubini.balls import Number, centre
from fubini.budget import begin
from fubini.compiler.from_sdd import compile_with_sdd
from fubini.compiler.measure import within
from fubini.compiler.problem import flattening_equalities, prepare
from fubini.compiler.smt import is_satisfiable
from fubini.engine import Engine
from fubini.errors import FubiniError, ModelError
from fubini.expectations import expectations
from fubini.integration.algebra import is_zero
from fubini.model.arithmetic import ZERO, compare, constant, multiply, subtract
from fubini.model.logic import conjoin, negate
from fubini.model.model import Model
from fubini.model.ranges import value_range
from fubini.model.rewriting import factorize
from fubini.model.terms import Box, Interval, Term, subterms, variables
from fubini.workers import Spread

_MAX_SMALL_EDGE = 3  # reals of a cut edge, on whose copies any query is cheap enough as it is


class Options(NamedTuple):
    """The arguments of `compile` that shape the circuit."""

    exact: bool = False
    max_width: int | None = None
    literals: int | None = None


@dataclass
class Contents:
    """A model with the values observed in it, and its engine. `fit` is there if ReCoIn has rewritten the model."""

    model: Model
    observed: dict[str, Term]
    options: Options
    engine: Engine
    fit: recoin.Fit | None = None

    def restate(self, term: Term) -> Term:
        """Return a formula or an expression over the model's variables as one over the engine's."""
        return self.restate_together([term])[0]

    def restate_together(self, terms: Iterable[Term]) -> list[Term]:
        """Restate terms whose integrals must be those of one distribution."""
        restated = list(map(self.engine.problem.restate, terms))
        return self.fit.on_copies(restated) if self.fit else restated

    def masses(self, formulas: Iterable[Term]) -> list[Number]:
        """Return the engine's mass of each formula over the model's variables."""
        if not self.fit:
            return self.engine.integrals(list(map(self.restate, formulas)))
        return [
            self._split(f, negate(f), fmpq(1)) if self._needs_fit(f) else self.engine.integrals([self.restate(f)])[0]
            for f in formulas
        ]

    def integral(self, expression: Term) -> Number:
        """Return the engine's integral of an expression over the model's variables."""
        restated = self.restate(expression)
        if any(term.is_formula for term in subterms(restated)) and self._needs_fit(expression):
            low, high = _range(restated, self.engine.problem.box)
            above, below = subtract(expression, constant(low)), subtract(constant(high), expression)
            return low * self.engine.total() + (high - low) * self._split(above, below, high - low)
        return expectations(self.engine, [restated])[0]

    def _needs_fit(self, term: Term) -> bool:
        """Tell whether a relaxed circuit has lost a coupling that a term is about, or would be widened by it."""
        if not self.fit:
            return False
        plain = self.engine.problem.restate(term)
        if 0 < len(self.fit.edge_of(plain)) <= _MAX_SMALL_EDGE:
            return False
        return self.fit.spans_cut(plain) or not self.engine.suits(self.restate(term))

    def _split(self, part: Term, rest: Term, whole: fmpq) -> Number:
        """Return the share of the engine's total that goes to one of two factors, which add up to a constant.

        The model is fitted again with each. If one of them defeats ReCoIn, it gets what the other leaves.
        """
        total, masses, errors = self.engine.total(), {}, []
        for factor in (part, rest):
            try:
                masses[factor] = self._mass_with(factor)
            except (ModelError, recoin.ConvergenceError) as error:
                errors.append(error)
        if not masses:
            raise ModelError(f"the query must be fitted as a part of the model, and then {errors[0]}") from errors[0]
        left = max(whole * centre(self.corrected(total)) - sum(masses.values()), fmpq(0))
        ours, theirs = masses.get(part, left), masses.get(rest, left)
        return total * (ours / (ours + theirs)) if ours else ours

    def _mass_with(self, factor: Term) -> fmpq:
        side = Compilation(self.options, self.engine.spread).build(_times(self.model, factor), self.observed)
        return centre(side.corrected(side.engine.total()))

    def corrected(self, mass: Number) -> Number:
        """Return a mass of the engine's as one of the model's."""
        return mass * self.fit.correction if self.fit else mass

    def total(self) -> Number:
        """Integrate the model."""
        total = self.engine.total()
        if is_zero(total) and (names := flattening_equalities(self.model, self.observed)):
            raise ModelError(
                f"an equality between {', '.join(map(repr, names))} leaves the model no volume. If it defines a "
                "variable, list the reals to integrate in over= (--over on the command line)"
            )
        return self.corrected(total)


class Compilation:
    """The work of making one circuit's contents. It knows the width as soon as it can, for errors to quote."""

    def __init__(self, options: Options, spread: Spread, sdd: bool = False) -> None:
        if sdd and options.max_width is not None:
            raise FubiniError("sdd cannot go with max_width, which needs the default compiler: drop one of the two")
        self.options, self.spread, self.sdd = options, spread, sdd
        self.engine: Engine | None = None

    def width(self) -> int | None:
        """Return the width of the circuit in the making, or the one that its order predicts."""
        return self.engine.width if self.engine else None

    def build(self, model: Model, observed: dict[str, Term], like: Engine | None = None) -> Contents:
        """Compile a model, with the nodes and values of a related engine if one is given."""
        begin("compiling")
        exact, max_width, literals = self.options
        problem = prepare(model, observed)
        self.engine = like.derive(problem) if like else Engine(problem, exact, spread=self.spread)
        if self.sdd:
            root = compile_with_sdd(problem, self.engine.builder)
            return Contents(model, observed, self.options, self.engine.adopt(root))
        if max_width is None:
            return Contents(model, observed, self.options, self.engine.compile())
        if self.engine.compile_within(max_width):
            return Contents(model, observed, self.options, self.engine)
        if exact:
            raise FubiniError(
                f"the model is wider than max_width={max_width}, so its answers would be approximate, "
                "which exact=True rules out: drop one of the two"
            )
        self.engine = None  # its width is no longer what the work costs
        self.engine, fit = recoin.approximate(problem, max_width, literals, self.spread)
        return Contents(model, observed, self.options, self.engine, fit)

    def condition(self, contents: Contents, evidence: Term, values: Mapping[str, Term]) -> Contents:
        """Compile a model again with evidence and observed values."""
        model = _times(contents.model, evidence)
        if values or self.options.max_width is not None:
            return self.build(model, {**contents.observed, **values}, None if contents.fit else contents.engine)
        problem = contents.engine.problem  # its box stays, and so do the values of all the nodes left untouched
        factors = tuple(factorize([*problem.factors, problem.restate(evidence)]))
        self.engine = contents.engine.derive(dataclasses.replace(problem, factors=factors))
        return Contents(model, contents.observed, self.options, self.engine.compile())


def _range(expression: Term, box: Box) -> Interval:
    """Return bounds on an expression. Zero is preferred, since a small mean would drown in the error of a shift."""
    low, high = value_range(expression, box)
    bounds = [literal for name in variables(expression)[0] for literal in within(name, *box[name])]
    with contextlib.suppress(ModelError):  # it is not piecewise linear
        if low < 0 and not is_satisfiable(compare(expression, "<", ZERO), *bounds):
            return fmpq(0), high
    return low, high


def _times(model: Model, factor: Term) -> Model:
    """Return a model with one more constraint or weight."""
    support = conjoin((model.support, factor)) if factor.is_formula else model.support
    weight = model.weight if factor.is_formula else multiply((model.weight, factor))
    return Model.of_terms(support, weight, model.bounds, model.booleans, model.over, model.queries)

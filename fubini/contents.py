"""What a circuit is made of, and how that is built from a model."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fubini import recoin
from fubini.budget import begin
from fubini.compiler.problem import flattening_equalities, prepare
from fubini.engine import Engine
from fubini.errors import FubiniError, ModelError
from fubini.integration.algebra import Number, is_zero
from fubini.model.logic import conjoin, negate
from fubini.model.model import Model
from fubini.model.rewriting import factorize
from fubini.model.terms import Term
from fubini.workers import Spread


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
        if self.fit:
            return self.fit.restate(term, self.engine.problem)
        return self.engine.problem.restate(term)

    def masses(self, formulas: Iterable[Term]) -> list[Number]:
        """Return the engine's mass of each formula over the model's variables."""
        pairs = [(formula, self.restate(formula)) for formula in formulas]
        if not self.fit:
            return self.engine.integrals([restated for _, restated in pairs])
        return [self.engine.integrals([r])[0] if self.engine.suits(r) else self._refitted(f) for f, r in pairs]

    def _refitted(self, formula: Term) -> Number:
        """Return the mass of a formula that would widen the circuit, from fits with it and with its negation."""
        sides = [
            Compilation(self.options, self.engine.spread).condition(self, f, {}) for f in (formula, negate(formula))
        ]
        holds, fails = (side.corrected(side.engine.total()) for side in sides)
        return holds if is_zero(holds) else self.engine.total() * holds / (holds + fails)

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

    def __init__(self, options: Options, spread: Spread) -> None:
        self.options, self.spread = options, spread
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
        if max_width is None:
            return Contents(model, observed, self.options, self.engine.compile())
        if self.engine.compile_within(max_width):
            return Contents(model, observed, self.options, self.engine)
        if exact:
            raise FubiniError(
                f"the model is wider than max_width={max_width}, so its answers would be approximate, "
                "which exact=True rules out: drop one of the two"
            )
        self.engine, fit = recoin.approximate(problem, max_width, literals, self.spread)
        return Contents(model, observed, self.options, self.engine, fit)

    def condition(self, contents: Contents, evidence: Term, values: Mapping[str, Term]) -> Contents:
        """Compile a model again with evidence and observed values."""
        old = contents.model
        model = Model.of_terms(
            conjoin((old.support, evidence)), old.weight, old.bounds, old.booleans, old.over, old.queries
        )
        if values or self.options.max_width is not None:
            return self.build(model, {**contents.observed, **values}, None if contents.fit else contents.engine)
        problem = contents.engine.problem  # its box stays, and so do the values of all the nodes left untouched
        factors = tuple(factorize([*problem.factors, problem.restate(evidence)]))
        self.engine = contents.engine.derive(dataclasses.replace(problem, factors=factors))
        return Contents(model, contents.observed, self.options, self.engine.compile())

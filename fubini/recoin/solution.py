"""The answers of a relaxed circuit, each checked against particles of the true model.

Neither vouches for itself. A fit that the particles contradict gives way to them. One that they confirm has their
error, unless edges were recovered around it: how far that moved the answer then shows how much may be left.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
from flint import fmpq

from fubini.inference.defined import density_in
from fubini.inference.densities import Density
from fubini.inference.engine import Engine
from fubini.inference.exact import Exact
from fubini.inference.expectations import means
from fubini.inference.solution import UNCHECKED, Finding, Solution
from fubini.integration.functions import Ball, Number, centre, radius
from fubini.model.numbers import Array, Random, binary_value, logarithm
from fubini.model.rewriting import substitute
from fubini.model.terms import Term, variables
from fubini.particles.estimator import Goal
from fubini.particles.fallback import Fallback
from fubini.particles.solution import Sampled, WithParticles
from fubini.particles.strata import BlindError
from fubini.recoin.fit import Fit
from fubini.recoin.recovery import Recovery

_MAX_SMALL_EDGE = 3  # reals of a cut edge, on whose copies any query is cheap enough as it is
_LEFT = fmpq(1, 2)  # of the move that recovery makes is taken to be left, at least
_MILD = 0.003  # the most by which a recovered edge may move the logarithm of the total, on average
_SECOND_LOOK = 4  # times the usual effort
_GAINS = 1, 2, 5  # by width: no error is stated to be smaller than the particles' own by more than this
_SHARES, _MAX_MISFIT = np.array([0.05, 0.25, 0.5, 0.75, 0.95]), 0.03  # where a whole marginal is checked, and to what


class Approximation(WithParticles):
    """A relaxed circuit with its fit. Its integral times the fit's correction estimates that of the model."""

    method = "recoin"
    engine: Engine

    def __init__(self, engine: Engine, fit: Fit, sampled: Sampled) -> None:
        self.task, self.problem, self.solve = sampled.task, sampled.problem, sampled.solve
        self.engine, self.fit, self.report, self._sampled = engine, fit, fit.report, sampled
        width = max(self.task.options.max_width or 1, 1)
        self._recovery, self._gain = Recovery(engine, width), _GAINS[min(width, len(_GAINS)) - 1]

    @property
    def sampled(self) -> Sampled:
        return self._sampled

    @cached_property
    def _is_blind(self) -> bool:
        try:
            return not self.sampled.strata
        except BlindError:
            return True

    def total(self) -> Finding:
        return self._total[0]

    @cached_property
    def _total(self) -> tuple[Finding, bool]:
        """The total, and whether it shows a model so mildly coupled that recovery can tell its own error."""
        fitted = self.engine.total() * self.fit.correction
        if self._is_blind:
            return Finding(fitted, UNCHECKED), False
        sampled = self.sampled.total()
        if not (better := self._recovery.around(frozenset())):
            return checked(fitted, sampled), False
        number = better.engine.total(alone=True) * better.overlap * self.fit.correction
        is_mild = abs(logarithm(centre(number) / centre(fitted))) <= _MILD * len(better.merges)
        number = self._with_error(number, fitted, 3 * _LEFT + binary_value(better.left), sampled)
        sampled = self._looked_at(number, sampled, self.sampled.strata.total)
        return checked(number, sampled, has_error=True), is_mild and _agree(number, sampled.number)

    def _with_error(self, recovered: Number, relaxed: Number, left: fmpq, sampled: Finding) -> Number:
        moved = abs(centre(recovered) - centre(relaxed))
        return recovered + Ball.around(0, max(left * moved, radius(sampled.number) / self._gain))

    def masses(self, formulas: Sequence[Term]) -> list[Finding]:
        if not self.total().number:
            return [self.total()] * len(formulas)
        return [Finding(share * self.total().number, method) for share, method in self.shares(formulas)]

    def shares(self, formulas: Sequence[Term]) -> list[Finding]:
        return [self._answer(formula, Engine.shares) for formula in formulas]

    def means(self, expressions: Sequence[Term]) -> list[Finding]:
        return [self._answer(expression, means) for expression in expressions]

    def _answer(self, term: Term, ask: Callable[[Engine, Sequence[Term]], list[Number]]) -> Finding:
        plain = self.engine.problem.restate(term)
        if self._is_blind and self._suits(plain):
            return Finding(ask(self.engine, self.fit.on_copies([plain]))[0], UNCHECKED)
        sampled = self.sampled.means([term])[0]
        if not radius(sampled.number):
            return Finding(sampled.number, self.method)
        if not self._suits(plain):
            return sampled
        (moved,), reals = self.fit.on_copies([plain]), frozenset(variables(plain)[0])
        fitted = ask(self.engine, [moved])[0]
        if better := 0 < len(reals) <= _MAX_SMALL_EDGE and self._recovery.around(reals):
            fitted = self._with_error(ask(better.engine, substitute([moved], better.merges))[0], fitted, _LEFT, sampled)
        if has_error := bool(better) and self._total[1]:
            sampled = self._looked_at(fitted, sampled, partial(self.sampled.mean, term))
        return checked(fitted, sampled, has_error)

    def _looked_at(self, recovered: Number, sampled: Finding, estimate: Callable[[Goal], Number]) -> Finding:
        """Return the particles' answer, from more of them if it neither bears a recovered one out nor refutes it."""
        gap, goal = abs(centre(recovered) - centre(sampled.number)), self.sampled.goal
        if not gap / 2 < radius(sampled.number) < 2 * gap:
            return sampled
        return sampled._replace(number=estimate(goal._replace(error=goal.error / 2, effort=_SECOND_LOOK)))

    def _suits(self, plain: Term) -> bool:
        """Tell whether the circuit has every coupling that a term is about, and would not be widened by it."""
        if 0 < len(self.fit.edge_of(plain)) <= _MAX_SMALL_EDGE:
            return True
        return not self.fit.spans_cut(plain) and self.engine.compilation.suits(self.fit.on_copies([plain])[0])

    def density(self, name: str, expression: Term) -> Density | None:
        if not self._suits(plain := self.engine.problem.restate(expression)):
            return None
        density = density_in(self.engine, name, *self.fit.on_copies([plain]))
        if self._is_blind:
            return density
        values, weights = self.sampled.sketch(expression)
        shares = weights.cumsum()
        points = values[shares.searchsorted(_SHARES)]
        fitted = [float(centre(density.mass_up_to(binary_value(t))) / centre(density.total)) for t in points]
        return density if abs(shares[values.searchsorted(points, "right") - 1] - fitted).max() <= _MAX_MISFIT else None

    def draws(self, count: int, generator: Random) -> dict[str, Array]:
        return self.sampled.draws(count, generator)


def _agree(one: Number, other: Number) -> bool:
    return bool(abs(centre(one) - centre(other)) <= radius(one) + radius(other))


def checked(fitted: Number, sampled: Finding, has_error: bool = False) -> Finding:
    """Return the fit's answer if the particles bear it out, drawn to within half their error, and otherwise theirs."""
    gap, doubt = abs(centre(fitted) - centre(sampled.number)), radius(sampled.number)
    if gap > doubt:
        return sampled
    if has_error and radius(fitted) <= doubt:
        return Finding(Ball.around(centre(fitted), max(radius(fitted), gap - doubt / 2)), "recoin")
    value = min(max(centre(fitted), centre(sampled.number) - doubt / 2), centre(sampled.number) + doubt / 2)
    return Finding(Ball.around(value, min(gap, doubt / 2) + doubt), "recoin")


def with_circuit(engine: Engine | None, fit: Fit | None, sampled: Sampled) -> Solution:
    """Return the solution that has a circuit, if there is one, with any fit."""
    if not engine:
        return sampled
    if fit:
        return Approximation(engine, fit, sampled)
    exact = Exact(sampled.task, engine, sampled.solve)
    return Fallback(exact, sampled) if sampled.task.options.is_loose else exact

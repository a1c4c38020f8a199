"""A model's own circuit, with particles for whatever it would take too long over.

The circuit gets a first allowance of steps. If that runs out, a batch of particles predicts their own cost, and the
circuit gets a share of that. So neither way wastes much more than the other takes, and no clock has a say.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

from fubini.compiler.prepare.extremes import name_of
from fubini.errors import BudgetError, MassError
from fubini.inference.densities import Density
from fubini.inference.exact import Exact
from fubini.inference.solution import Finding, Solution
from fubini.model.numbers import Array, Random
from fubini.model.terms import Term
from fubini.particles.solution import Sampled, WithParticles
from fubini.runtime.budget import STEPS_PER_SECOND, attempt, begin, current_stage, is_out_of_time, note

T = TypeVar("T")
_Way: TypeAlias = Callable[[Sequence[Term]], list[Finding]]

_FIRST_STEPS, _STEPS_PER_FACTOR = 150, 100  # the first is over the root of the tolerance
_SHARE = 0.3  # of the predicted time of sampling. A step of a wide circuit is often slower than the typical one
_DENSITY_STEPS = STEPS_PER_SECOND


def unless_costly(work: Callable[[], T], sampled: Sampled, term: Term | None = None) -> T | None:
    """Return the result of exact work, or None if particles would sooner give the mean of a term, or the total."""

    def allowances() -> Iterator[float]:
        factors = len(sampled.problem.factors) + len(sampled.problem.laws)
        yield _FIRST_STEPS / (sampled.goal.tolerance or 1) ** 0.5 + _STEPS_PER_FACTOR * factors
        stage = current_stage()
        try:
            restated = term and sampled.problem.restate(term)
            seconds = sum([part.seconds(restated, sampled.goal) for part in sampled.strata.parts])
        except MassError:  # only a circuit can take a signed weight, or very many small cases
            seconds = math.inf
        begin(stage)
        yield _SHARE * seconds * STEPS_PER_SECOND

    return _unless_stopped(work, allowances() if sampled.task.options.is_loose else [math.inf])


def _unless_stopped(work: Callable[[], T], allowances: Iterable[float]) -> T | None:
    try:
        return attempt(work, allowances)
    except BudgetError:
        if is_out_of_time():
            raise
        note(unreachable=False, reached=None)
        return None


class Fallback(WithParticles):
    """An exact solution under a tolerance that allows sampling, or under `max_width`."""

    method = "exact"

    def __init__(self, exact: Solution, sampled: Sampled) -> None:
        self.task, self.problem, self.solve, self.engine = sampled.task, sampled.problem, sampled.solve, exact.engine
        self.exact, self._sampled = exact, sampled

    @property
    def sampled(self) -> Sampled:
        return self._sampled

    def _each(self, terms: Sequence[Term], exact: _Way, by_particles: _Way) -> list[Finding]:
        return [(unless_costly(partial(exact, [t]), self.sampled, t) or by_particles([t]))[0] for t in terms]

    def total(self) -> Finding:
        return self.exact.total()

    def masses(self, formulas: Sequence[Term]) -> list[Finding]:
        return self._each(formulas, self.exact.masses, self.sampled.masses)

    def shares(self, formulas: Sequence[Term]) -> list[Finding]:
        return self._each(formulas, self.exact.shares, self.sampled.shares)

    def means(self, expressions: Sequence[Term]) -> list[Finding]:
        return self._each(expressions, self.exact.means, self.sampled.means)

    def density(self, name: str, expression: Term) -> Density | None:
        def whole() -> Density | None:
            density = self.exact.density(name, expression)
            if density:
                density.expect(10**6)
                next(density.tables(), None)
            return None if not density or density.is_pointwise else density

        is_own = name_of(expression) in self.engine.problem.box and isinstance(self.exact, Exact)
        if is_own and (self.engine.root.width < 2 or self.engine.levels.grids):
            return self.exact.density(name, expression)
        return _unless_stopped(whole, [_DENSITY_STEPS])

    def draws(self, count: int, generator: Random) -> dict[str, Array]:
        return self.exact.draws(count, generator)

    def condition(self, evidence: Term, values: Mapping[Term, Term]) -> Solution:
        return self.solve(self.given(evidence, values), self.engine)

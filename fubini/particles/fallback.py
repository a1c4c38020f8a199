"""A model's own circuit, with particles for whatever it would take too long over.

The circuit gets a first allowance of steps. If that runs out, a batch of particles predicts their own cost, and the
circuit gets a share of that. So neither way wastes much more than the other takes, and no clock has a say.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

from fubini.errors import BudgetError, MassError
from fubini.inference.densities import Density
from fubini.inference.engine import Engine
from fubini.inference.solution import Exact, Finding, Solution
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
        yield _FIRST_STEPS / (sampled.goal.tolerance or 1) ** 0.5 + _STEPS_PER_FACTOR * len(sampled.problem.factors)
        stage = current_stage()
        try:
            restated = term and sampled.problem.restate(term)
            seconds = sum([part.seconds(restated, sampled.goal) for part in sampled.strata.parts])
        except MassError:  # only a circuit can take a signed weight, or very many small cases
            seconds = math.inf
        begin(stage)
        yield _SHARE * seconds * STEPS_PER_SECOND

    try:
        return attempt(work, allowances())
    except BudgetError:
        if is_out_of_time():
            raise
        note(unreachable=False, reached=None)
        return None


class Fallback(Exact, WithParticles):
    """A circuit under a tolerance that allows sampling."""

    def __init__(self, engine: Engine, sampled: Sampled) -> None:
        super().__init__(sampled.task, engine, sampled.solve)
        self._sampled = sampled

    @property
    def sampled(self) -> Sampled:
        return self._sampled

    def _each(self, terms: Sequence[Term], exact: _Way, by_particles: _Way) -> list[Finding]:
        return [(unless_costly(partial(exact, [t]), self.sampled, t) or by_particles([t]))[0] for t in terms]

    def masses(self, formulas: Sequence[Term]) -> list[Finding]:
        return self._each(formulas, super().masses, self.sampled.masses)

    def shares(self, formulas: Sequence[Term]) -> list[Finding]:
        return self._each(formulas, super().shares, self.sampled.shares)

    def means(self, expressions: Sequence[Term]) -> list[Finding]:
        return self._each(expressions, super().means, self.sampled.means)

    def density(self, name: str) -> Density | None:
        def whole() -> Density | None:
            if density := Exact.density(self, name):
                density.expect(10**6)
                next(density.tables(), None)
            return density

        if name in self.problem.box and (self.engine.root.width < 2 or self.engine.levels.grids):
            return super().density(name)
        return attempt(whole, [_DENSITY_STEPS])

    def condition(self, evidence: Term, values: Mapping[str, Term]) -> Solution:
        return self.solve(self.task.given(evidence, values), self.engine)

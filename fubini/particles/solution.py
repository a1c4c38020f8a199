"""A model that is answered by particles alone."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
from flint import fmpq

from fubini.compiler.prepare.problem import Problem
from fubini.inference.solution import Finding, Solution, Solve, Task
from fubini.integration.functions.balls import Number, centre
from fubini.model.numbers import Array, Random
from fubini.model.terms import Term
from fubini.particles.draws import draw
from fubini.particles.estimator import Estimator, Goal
from fubini.particles.strata import BlindError, Strata, integral, share
from fubini.particles.tallies import Guess, normalised, readings
from fubini.runtime.workers import Spread

_ERRORS = 0.006, 0.005, 0.004  # of a probability, that are aimed at under a `max_width` of 1, 2, and 3 or more
_SKETCH_BATCHES = 3


class WithParticles(Solution, Protocol):
    """A solution whose answers are not all those of its own circuit."""

    @property
    def sampled(self) -> "Sampled":
        """The same task, by particles alone."""


class Sampled(WithParticles):
    """The particles of a task's `problem`. They meet its tolerance, or else do what is worth its `max_width`."""

    method = "sampling"

    def __init__(self, task: Task, problem: Problem, solve: Solve, spread: Spread) -> None:
        self.task, self.problem, self.solve, self.spread, self.engine = task, problem, solve, spread, None
        tolerance, rank = task.options.tolerance, min(max(task.options.max_width or 1, 1), len(_ERRORS)) - 1
        self.goal = Goal(0.9 * tolerance) if tolerance else Goal(None, _ERRORS[rank])

    @cached_property
    def strata(self) -> Strata:
        """The parts that answers come from."""
        return Strata.of(self.problem, self.spread)

    def total(self) -> Finding:
        return Finding(self.strata.total(self.goal), self.method)

    def masses(self, formulas: Sequence[Term]) -> list[Finding]:
        parts = [self.problem.times(self.problem.restate(formula)) for formula in formulas]
        return [Finding(integral(part, self.spread, self.goal), self.method) for part in parts]

    def shares(self, formulas: Sequence[Term]) -> list[Finding]:
        return self.means(formulas)

    def means(self, expressions: Sequence[Term]) -> list[Finding]:
        return [Finding(self.mean(term, self.goal), self.method) for term in expressions]

    def mean(self, term: Term, goal: Goal) -> Number:
        """Return the mean of a formula or an expression, to any goal."""
        return self.strata.mean(self.problem.restate(term), goal)

    def density_at(self, name: str, t: fmpq) -> Number:
        """Return the marginal density of an integrated real: the integral over a slice, divided by the total."""
        rest, goal = self.problem.sliced(name, t, self.problem.box[name][1]), self.goal.scaled(1 / 2)
        return share(integral(rest, self.spread, goal), self.strata.total(goal))

    def quantiles(self, term: Term, shares: Array, bounds: tuple[float, float]) -> list[Guess]:
        """Return some quantiles of an expression that lies within some bounds."""
        if len(self.strata.parts) > 1:
            raise BlindError("this model is sampled case by case, which gives no quantiles: use cdf")
        return self.strata.parts[0].quantiles(self.problem.restate(term), shares, bounds, self.goal)

    def _parts(self) -> list[tuple[Estimator, float]]:
        """Return the parts with their shares of the mass."""
        totals = list(map(centre, self.strata.totals(self.goal)))
        return [(part, float(total / sum(totals))) for part, total in zip(self.strata.parts, totals)]

    def sketch(self, term: Term) -> tuple[Array, Array]:
        """Return ascending values of an expression at enough particles for a picture, and their shares of the mass."""
        found = []
        for part, portion in self._parts():
            batches = readings(part.sampler, part.probe(self.problem.restate(term)), range(_SKETCH_BATCHES))
            values, logs = (np.concatenate(arrays, axis=1) for arrays in zip(*batches))
            weights = normalised(logs)
            found.append([values[weights > 0], weights[weights > 0] * portion / weights.sum()])
        values, weights = np.concatenate(found, axis=1)
        return values[order := values.argsort()], weights[order]

    def density(self, name: str, expression: Term) -> None:
        return None

    def draws(self, count: int, generator: Random) -> dict[str, Array]:
        parts, portions = zip(*self._parts())
        drawn = [draw(part, n, generator) for part, n in zip(parts, generator.multinomial(count, portions))]
        order = generator.permutation(count)
        return {name: np.concatenate([each[name] for each in drawn])[order] for name in drawn[0]}

    @property
    def sampled(self) -> "Sampled":
        return self

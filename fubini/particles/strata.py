"""A problem in disjoint parts, so that each case which one run of particles would miss has a run of its own."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from flint import fmpq

from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.measure import nonzero
from fubini.compiler.prepare.problem import Problem, normalize
from fubini.errors import BudgetError, MassError
from fubini.inference.engine import Engine
from fubini.integration.functions.balls import Number, centre, quotient, radius
from fubini.integration.precision import TOLERANCE
from fubini.model.arithmetic import as_number, constant, subtract
from fubini.model.logic import negate, signed, truth
from fubini.model.numbers import Array, Columns
from fubini.model.ranges import value_range
from fubini.model.rewriting import replaced
from fubini.model.terms import FALSE, TRUE, Term, shared
from fubini.particles.cases import alternatives, heavy_cases, lost_modes
from fubini.particles.cube import Cube
from fubini.particles.estimator import Estimator, Goal
from fubini.particles.sampler import Batch
from fubini.runtime.budget import note
from fubini.runtime.workers import Spread

_MAX_PARTS = 24
_WITNESSES = 4096  # particles among which cases are looked for
_MAX_UNIONS = 2  # constraints of a problem that are split only because one proposal suits their parts badly
_ROUGH = Goal(None, 0.02)
_FAR = 10  # ranges from zero, beyond which the mean of an expression is taken from its nearer end


class BlindError(MassError):
    """Particles cannot be trusted on a model."""


class Strata:
    """The estimators of a problem's parts. Most problems are one part."""

    def __init__(self, whole: Estimator, term: Term | None = None) -> None:
        """Split on the cases of the problem, or else of a `term`."""
        self.parts: list[Estimator] = []
        self._box = whole.problem.box
        pending = [whole]
        while pending:
            if len(self.parts) + len(pending) > _MAX_PARTS:
                raise BlindError("the model has too many small cases that sampling would miss, and that may matter")
            part = pending.pop()
            if sides := next(filter(None, (_sides(part.problem, case) for case in _cases(part, term))), None):
                pending += [Estimator(side, whole.spread) for side in sides]
            else:
                self.parts.append(part)

    @classmethod
    def of(cls, problem: Problem, spread: Spread) -> "Strata":
        """Return the parts of a problem that has at least one variable."""
        return cls(Estimator(problem, spread))

    def total(self, goal: Goal) -> Number:
        """Return the integral."""
        return sum(self.totals(goal), fmpq(0))

    def totals(self, goal: Goal) -> list[Number]:
        """Return the integral of each part. A light one needs little relative accuracy."""
        if len(self.parts) == 1 or not goal.tolerance:
            return [part.total(goal) for part in self.parts]
        rough = [part.total(_ROUGH) for part in self.parts]
        even = sum(map(centre, rough), fmpq(0)) / len(rough)
        slacks = [float(min(1 + even / centre(total), fmpq(10**9))) / 2 for total in rough]
        return [part.total(goal.scaled(slack)) for part, slack in zip(self.parts, slacks)]

    def mean(self, term: Term, goal: Goal) -> Number:
        """Return the mean of a restated term: that of the heaviest part, and how the others differ from it."""
        if term in (TRUE, FALSE):
            return fmpq(term is TRUE)
        if (number := as_number(term)) is not None:
            return number
        if not term.is_formula and (far := self._far_mean(term, goal)) is not None:
            return far
        strata = self if term.is_formula else self._split(term)
        if len(strata.parts) == 1:
            return _mean(strata.parts[0], term, goal)
        goal = goal.scaled(1 / 4)
        totals, means = strata.totals(goal), [_mean(part, term, goal) for part in strata.parts]
        base = centre(max(zip(totals, means), key=lambda pair: centre(pair[0]))[1])
        return base + share(sum([t * (m + -base) for t, m in zip(totals, means)], fmpq(0)), sum(totals, fmpq(0)))

    def _far_mean(self, term: Term, goal: Goal) -> Number | None:
        low, high = value_range(term, self._box)
        if low == high:
            return low
        if abs(near := min(low, high, key=abs)) < _FAR * (high - low):
            return None
        return near + self.mean(shared(subtract(term, constant(near))), goal.scaled(_FAR))

    def _split(self, term: Term) -> "Strata":
        strata = copy.copy(self)
        strata.parts = [each for part in self.parts for each in Strata(part, term).parts]
        return strata


def _cases(part: Estimator, term: Term | None) -> Iterator[Term]:
    problem, sampler = part.problem, part.sampler
    batch = next(sampler.batches(range(1), mixed=False))
    live = np.flatnonzero(batch.logs > -np.inf)
    particles = _witnesses(part.cube, batch, live)
    for each in [term] if term else [factor for factor in problem.factors if not factor.is_formula]:
        yield from heavy_cases(each, problem.box, particles)
    if not term and (sampler.is_fitted or not len(live)):
        yield from _modes(part, batch, live)


def _modes(part: Estimator, batch: Batch, live: Array) -> Iterator[Term]:
    """Yield the ways to meet a constraint that either half of the replicates has lost, or that suit no one proposal."""
    constraints = [factor for factor in part.problem.factors if factor.is_formula]
    for half in np.split(live, [live.searchsorted(batch.logs.size // 2)]):
        particles = _witnesses(part.cube, batch, half)
        yield from (way for constraint in constraints for way in lost_modes(constraint, particles))
    if len(unions := list(filter(None, map(alternatives, constraints)))) <= _MAX_UNIONS:
        yield from (way for ways in unions if len(ways) <= _MAX_PARTS // 4 for way in ways)


def _witnesses(cube: Cube, batch: Batch, places: Array) -> Columns:
    return cube.columns(batch.points[:, places[:: len(places) // _WITNESSES + 1]])


def _sides(problem: Problem, case: Term) -> list[Problem]:
    """Return the problem where a case holds and where it does not, if both have mass."""
    sides = [_given(problem, case), _given(problem, negate(case))]
    return [side.narrowed() for side in sides] if all(side.has_mass() for side in sides) else []


def _given(problem: Problem, case: Term) -> Problem:
    """Return the problem where a formula holds, with its truth put into the other factors."""
    leaf, holds = signed(case)
    factors = normalize(replaced(problem.factors, {leaf: truth(holds)}), problem.box, problem.integers)
    return dataclasses.replace(problem, factors=()).times(*factors, case)


def _mean(part: Estimator, term: Term, goal: Goal) -> Number:
    """Where a term is seldom other than zero, particles are drawn from just that part of the model."""
    if (number := part.mean(term, goal)) is not None:
        return number
    goal = goal.scaled(1 / 2 if term.is_formula else 1 / 3)
    rare = Strata.of(part.problem.times(nonzero(term)).narrowed(), part.spread)
    if term.is_formula:
        return share(rare.total(goal), part.total(goal))
    pairs = zip(rare.totals(goal), rare.parts)
    masses = [total * cast(Any, each.mean(term, goal, may_be_rare=False)) for total, each in pairs if total]
    return share(sum(masses, fmpq(0)), part.total(goal))


def integral(problem: Problem, spread: Spread, goal: Goal) -> Number:
    """Return the integral of any problem."""
    if not problem.variables or FALSE in problem.factors:
        return Engine(Compilation.of(problem), TOLERANCE if problem.needs.smooth else None).total()
    return Strata.of(problem.narrowed(), spread).total(goal)


def share(mass: Number, total: Number) -> Number:
    """Return a ratio, if its denominator is known well enough."""
    if mass and radius(total) >= centre(total):
        note(unreachable=True)
        raise BudgetError("stopped, since the total mass is too uncertain to divide by")
    return quotient(mass, total)

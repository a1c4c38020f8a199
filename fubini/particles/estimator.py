"""Estimates on one problem, from as many batches as their goal takes. Work is predicted and counted, never timed."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from flint import fmpq

from fubini.compiler.prepare.problem import Problem
from fubini.errors import BudgetError
from fubini.integration.functions.balls import Number
from fubini.model.numbers import Array
from fubini.model.terms import Term
from fubini.particles.cube import Cube
from fubini.particles.moves import work_of
from fubini.particles.routines import Routine
from fubini.particles.sampler import CHAIN_STATES, MIXING_SWEEPS, REPLICATES, THINNING, Sampler
from fubini.particles.tallies import Guess, Probe, Tally, quantiles, readings, tallies
from fubini.particles.target import Target
from fubini.runtime.budget import begin, note, reserve
from fubini.runtime.workers import Spread

T = TypeVar("T")

_SECONDS_PER_PASS = 4e-10  # over one particle
_MAX_SECONDS = 120  # predicted for one answer
_SECONDS = 0.5  # predicted for an answer without a tolerance
_FAR_SHORT, _PATIENCE = 2.2, 8  # a mean whose error is so many times its goal gets so many times that
_SEARCH_SECONDS = 10  # predicted, for particles to find any mass
_ROUGHEST = 0.2  # a relative error beyond which errors are themselves unsure
_GROWTH = 1.5  # of the batches from one look at the error to the next
_MANY, _LATE_GROWTH = 200, 1.2  # batches, from which overshooting costs more than looking often
_MAX_READINGS = 2**23  # that are sorted for a quantile
_OWN_MOVES = 100  # variables that queries move for themselves at least, before they share the moves of all
_JOBS = 4  # for each look
_BEST_ORDER = 0.8  # no error has been seen to fall faster than this power of the particles
_FEW_HITS, _RARE = 40, 0.005  # effective particles, and a share of the mass, below which an event is rare


class Goal(NamedTuple):
    """When to stop: at a `tolerance` that must be met, or else at an absolute `error` or after the usual `effort`."""

    tolerance: float | None
    error: float = 0
    effort: float = 1
    part: float = 0.9  # of the user's tolerance that this one is

    def scaled(self, factor: float) -> "Goal":
        """Return the goal for a part of an answer."""
        if not self.tolerance:
            return self
        factor = min(factor, max(_ROUGHEST / self.tolerance, 1))
        return self._replace(tolerance=self.tolerance * factor, part=self.part * factor)

    def shortfall(self, guess: Guess, size: float, unit: float) -> float:
        """Return how many times too large an error is: against the `size` of the answer, or its natural `unit`."""
        allowed = self.tolerance * size if self.tolerance else self.error * unit
        if allowed:
            return guess.error / allowed
        return math.inf if guess.error else 0


class Estimator:
    """The particles of a problem that has at least one variable."""

    def __init__(self, problem: Problem, spread: Spread) -> None:
        self.problem, self.spread = problem, spread
        self._totals: dict[Goal, Number] = {}
        self._moved = 0  # variables, for queries of their own

    @cached_property
    def cube(self) -> Cube:
        """The coordinates of the particles."""
        return Cube(self.problem)

    @cached_property
    def sampler(self) -> Sampler:
        """The source of the batches."""
        begin("estimating")
        return Sampler(Target(self.cube, self.problem.factors))

    def probe(self, term: Term | None) -> Probe:
        """Return the function of the particles for a restated term."""
        if term is None:
            return Probe()
        places = {name: row for row, name in enumerate(self.sampler.target.names)}
        return Probe(Routine(self.cube.moved(term)[0], places), term.is_formula)

    def _seconds(self, probe: Probe) -> float:
        """Return the predicted time of one batch."""
        sampler, target = self.sampler, self.sampler.target
        is_mixed = probe.routine and sampler.resamples
        sweeps = MIXING_SWEEPS + CHAIN_STATES * probe.shares_moves
        mixing = sweeps * work_of(target, range(len(target.names))) / THINNING if is_mixed else 0
        return (sampler.work + mixing + probe.work(sampler)) * REPLICATES * self.sampler.size * _SECONDS_PER_PASS

    def _rounds(self, job: Callable[[Sampler, Probe, range], list[T]], probe: Probe) -> Iterator[list[T]]:
        """Yield the results of a job on ever more batches."""
        results: list[T] = []
        begin("estimating")
        while True:
            count = max(round((_GROWTH if len(results) < _MANY else _LATE_GROWTH) * len(results)), len(results) + 1)
            ends = sorted(set(np.linspace(len(results), count, _JOBS + 1).round().astype(int).tolist()))
            tasks = [(self.sampler, probe, range(*pair)) for pair in itertools.pairwise(ends)]
            results += itertools.chain(*self.spread(job, tasks))
            yield results

    def _is_done(self, goal: Goal, shortfall: float, probe: Probe, batches: int) -> bool:
        """Tell whether to stop after so much work. Raise `BudgetError` if the goal is out of reach."""
        seconds, is_mean = batches * self._seconds(probe), probe.routine is not None
        patience = _SECONDS * goal.effort
        # The total of a long model will stay rough, but its means need not.
        if shortfall > _FAR_SHORT and not probe.shares_moves:
            patience *= _PATIENCE if is_mean else 1 / 2
        if shortfall <= 1 or (not goal.tolerance and shortfall < math.inf and seconds * _GROWTH > patience):
            return True
        if shortfall == math.inf and seconds > _SEARCH_SECONDS:
            note(unreachable=True)
            raise BudgetError("stopped, since too few particles reach the mass for an estimate")
        if goal.tolerance and shortfall < math.inf:
            reached = shortfall * goal.tolerance / goal.part
            note(reached=reached if reached < _ROUGHEST else None)
            begin(f"estimating, with a relative error of {reached:.0e} so far")
            if seconds > 1 and seconds * shortfall ** (1 / _BEST_ORDER) > _MAX_SECONDS:
                note(unreachable=True)
                raise BudgetError("stopped, since sampling would take too long")
        return False

    def _tally(self, probe: Probe, goal: Goal, is_enough: Callable[[Tally], bool] = lambda _: False) -> Tally:
        for parts in self._rounds(tallies, probe):
            tally = functools.reduce(Tally.plus, parts)
            if is_enough(tally) or self._is_done(goal, _shortfall(tally, probe, goal), probe, len(parts)):
                break
        return tally

    def total(self, goal: Goal) -> Number:
        """Return the integral. It is zero only if a solver shows that."""
        if goal not in self._totals:
            self._totals[goal] = self._total(goal)
        return self._totals[goal]

    def _total(self, goal: Goal) -> Number:
        is_empty = functools.cache(lambda: not self.problem.has_mass())
        tally = self._tally(Probe(), goal, lambda tally: not tally.particles and is_empty())
        if not tally.particles:
            return fmpq(0)
        exponent, rest = divmod(tally.top + self.sampler.target.log_scale, math.log(2))
        return tally.total().ball(int(exponent)) * Guess(math.exp(rest), 0).ball()

    def mean(self, term: Term, goal: Goal, may_be_rare: bool = True) -> Number | None:
        """Return the mean of a restated term, or None if it is so seldom other than zero that this is not the way."""

        def is_rare(tally: Tally) -> bool:
            is_seldom = tally.hits < _FEW_HITS or tally.sums[3].sum() < _RARE * tally.sums[0].sum()
            return may_be_rare and is_seldom and (tally.particles > 10 * _FEW_HITS or not tally.hits)

        probe = self.probe(term)
        if not goal.tolerance and (rows := probe.moving(self.sampler)):
            self._moved += len(rows)
            probe = probe._replace(shares_moves=self._moved > max(len(self.sampler.target.names) / 2, _OWN_MOVES))
        tally = self._tally(probe, goal, is_rare)
        return None if is_rare(tally) else tally.mean().ball()

    def seconds(self, term: Term | None, goal: Goal) -> float:
        """Return the predicted time of `mean` or `total`, from one batch."""
        probe = self.probe(term)
        shortfall = _shortfall(next(self._rounds(tallies, probe))[0], probe, goal)
        if shortfall == math.inf:
            return _SEARCH_SECONDS
        return float(self._seconds(probe) * min(shortfall, 1e9) ** (2 if self.sampler.resamples else 1.6))

    def quantiles(self, term: Term, shares: Array, bounds: tuple[float, float], goal: Goal) -> list[Guess]:
        """Return some quantiles of a restated expression. One near zero is measured against the spread."""
        probe = self.probe(term)
        for parts in self._rounds(readings, probe):
            if len(parts) * parts[0][0].size > _MAX_READINGS and goal.tolerance:
                note(unreachable=True)
                raise BudgetError("stopped, since sampling would take too long over so extreme a quantile")
            reserve(64 * len(parts) * parts[0][0].size)
            lower, upper, *guesses = quantiles(parts, np.array([0.25, 0.75, *shares]), bounds)
            spread = upper.value - lower.value or bounds[1] - bounds[0]
            sizes = [spread if abs(g.value) <= g.error and bounds[0] < 0 < bounds[1] else abs(g.value) for g in guesses]
            worst = max([goal.shortfall(guess, size, spread) for guess, size in zip(guesses, sizes)])
            if self._is_done(goal, worst, probe, len(parts)):
                break
        return guesses


def _shortfall(tally: Tally, probe: Probe, goal: Goal) -> float:
    """A mean that cannot be told from zero is measured against that of the absolute value."""
    if not probe.routine:
        return goal.shortfall(total := tally.total(), total.value, 5 * total.value)
    mean = tally.mean()
    size = abs(mean.value) if abs(mean.value) > mean.error else tally.size
    return goal.shortfall(mean, size, 1 if probe.is_formula else tally.size)

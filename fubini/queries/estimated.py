"""The distribution of one real, where particles give it or check it."""

import contextlib
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from flint import fmpq

from fubini.compiler.prepare.extremes import name_of
from fubini.errors import BudgetError, FubiniError
from fubini.inference.densities import Density
from fubini.inference.solution import Finding
from fubini.integration.functions.balls import Ball, centre, is_within, radius
from fubini.model.arithmetic import constant, power, subtract
from fubini.model.comparisons import compare
from fubini.model.numbers import Array, binary_value, nearest_float, rational
from fubini.model.ranges import wide_range
from fubini.model.terms import Term, shared
from fubini.particles.estimator import Goal
from fubini.particles.solution import WithParticles
from fubini.particles.strata import BlindError
from fubini.queries.answers import Answer, Answers, Estimate, probability
from fubini.queries.marginals import Marginal, as_floats, as_numbers, is_infinite, is_scalar
from fubini.recoin.solution import checked

_BINS = 40  # of a histogram, between the extreme particles
_POINT_MASS = 0.02  # of the particles at one value of a defined real


class EstimatedMarginal(Marginal):
    """A `Marginal` whose numbers have the errors of particles.

    Under a tolerance, each entry of an array meets it. Under `max_width` alone, arrays are rough: they come from the
    fit's `density` if the particles bear it out, and otherwise from a histogram.
    """

    def __init__(
        self,
        solution: WithParticles,
        name: str,
        term: Term,
        density: Density | None,
        call: Callable[[], contextlib.AbstractContextManager[None]],
    ) -> None:
        self.name, self._solution, self._call, self._answers = name, solution, call, Answers(False, "sampling")
        self._term, self._sampled = term, solution.sampled
        self._range, self._own = wide_range(solution.problem.restate(term), solution.problem.box), name_of(term) or ""
        self._fitted = density and Marginal(density, Answers(False, solution.method), call)
        self._is_rough = not solution.task.options.tolerance

    @property
    def bounds(self) -> tuple[float, float]:
        return nearest_float(self._range[0]), nearest_float(self._range[1])

    def _each(self, t: Any, one: Callable[[fmpq], Finding], above: int) -> Any:
        """Apply a function that is zero below the bounds and a constant above them."""

        def single(point: Any) -> Answer:
            if is_infinite(point) or not self._range[0] <= rational(point) <= self._range[1]:
                return self._answers.number(fmpq(above * (float(point) > self.bounds[0])), "the answer")
            return self._answers.found(one(rational(point)), "the answer")

        with self._call():
            if is_scalar(t):
                return single(t[()] if isinstance(t, np.ndarray) else t)
            points = as_numbers(t)
            if self._is_rough:
                return self.sketches()[above](as_floats(points.ravel())).reshape(points.shape)
            return np.array([single(point) for point in points.flat]).reshape(points.shape)

    def pdf(self, t: Any) -> Any:
        if self._own in self._solution.problem.box:
            return self._each(t, self._density_at, above=0)
        if not self._fitted:
            raise FubiniError(
                f"sampling gives no density for {self.name!r}, which is defined or observed and need not have one: "
                "use cdf, quantile, mean, variance or plot"
            )
        value = self._fitted.pdf(t)
        return Estimate(value, math.inf, value.method) if is_scalar(t) else value

    def _density_at(self, t: fmpq) -> Finding:
        sampled = Finding(self._sampled.density_at(self._own, t), "sampling")
        return checked(Ball.around(self._fitted.pdf(t)), sampled) if self._fitted else sampled

    def cdf(self, t: Any) -> Any:
        return self._each(t, self._share_up_to, above=1)

    def _share_up_to(self, t: fmpq) -> Finding:
        share, method = self._solution.shares([compare(self._term, "<=", constant(t))])[0]
        return Finding(probability(share), method)

    def quantile(self, p: Any) -> Any:
        shares = as_floats((numbers := as_numbers(p)).ravel())
        if not ((shares >= 0) & (shares <= 1)).all():
            raise FubiniError("a quantile needs a probability between 0 and 1")
        if numbers.ndim and self._is_rough and self._fitted:
            return self._fitted.quantile(p)
        with self._call():
            try:
                guesses = self._sampled.quantiles(self._term, shares, self.bounds) if len(shares) else []
            except BlindError:
                if not self._fitted:
                    raise
                return Estimate(self._fitted.quantile(p), math.inf, "recoin")
            if numbers.ndim:
                return np.array([guess.value for guess in guesses]).reshape(numbers.shape)
            found = Finding(guesses[0].ball(), "sampling")
            found = checked(Ball.around(self._fitted.quantile(p)), found) if self._fitted else found
            return self._answers.found(found, "the quantile")

    @property
    def mean(self) -> Answer:
        with self._call():
            return self._answers.found(self._solution.means([self._term])[0], "the mean")

    @property
    def variance(self) -> Answer:
        """E[(x - m)**2] for a rough mean m, which is too large by at most the square of m's error."""
        with self._call():
            values, weights = self._sketch
            middle = float(values[0] + weights @ (values - values[0]))
            deviation = shared(subtract(self._term, constant(binary_value(middle))))
            goal, rough = self._sampled.goal, Goal(None, 0.1 * (self._sampled.goal.tolerance or 0.01) ** 0.5)
            drift = self._sampled.mean(deviation, rough)
            deviation = shared(subtract(deviation, constant(centre(drift))))
            spread, method = self._solution.means([power(deviation, 2)])[0]
            spread += Ball.around(0, radius(drift) ** 2)
            if goal.tolerance and not is_within(spread, goal.tolerance / goal.part):
                raise BudgetError("stopped, since sampling leaves the mean too uncertain for the variance")
            return self._answers.found(Finding(spread, method), "the variance")

    def to_sympy(self) -> Any:
        if not self._fitted:
            raise FubiniError(
                f"the marginal of {self.name!r} comes from sampling, which gives no formula: use cdf or plot"
            )
        return self._fitted.to_sympy()

    @cached_property
    def _sketch(self) -> tuple[Array, Array]:
        return self._sampled.sketch(self._term)

    @property
    def is_continuous(self) -> bool:
        if self._own in self._solution.problem.box:
            return True
        with self._call():
            values, weights = self._sketch
        return bool(np.bincount(np.unique(values, return_inverse=True)[1], weights).max() < _POINT_MASS)

    def sketches(self) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        if self._fitted:
            return self._fitted.sketches()
        with self._call():
            values, weights = self._sketch
        masses, edges = np.histogram(values, _BINS, weights=weights)
        heights, shares = np.pad(masses / np.diff(edges), 1), np.append(0, weights.cumsum()).clip(0, 1)
        return lambda t: heights[edges.searchsorted(t, "right")], lambda t: shares[values.searchsorted(t, "right")]

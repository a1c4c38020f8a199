"""Compensating literals: the same thresholds on a variable and on its copy, each with its own weight (Algorithm 4)."""

import random
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from flint import fmpq, fmpq_poly

from fubini.compiler.prepare.problem import prepare
from fubini.formats.model import Model
from fubini.integration.functions.piecewise import Piecewise
from fubini.model.arithmetic import constant, multiply, real
from fubini.model.comparisons import compare
from fubini.model.logic import ite
from fubini.model.terms import Interval, Term

_RANDOM_STEPS = 2**20


class Compensation(NamedTuple):
    """The literals `variable <= t` and `copy <= t` for rising thresholds t.

    On each side, the product of the literals' weights is a step function, given here by its value on each bin. A
    literal that faces the other way only scales that function, so there are none.
    """

    variable: str
    copy: str
    thresholds: tuple[fmpq, ...]
    weights: tuple[fmpq, ...]
    copy_weights: tuple[fmpq, ...]

    @classmethod
    def neutral(cls, variable: str, copy: str, thresholds: Iterable[fmpq] = ()) -> "Compensation":
        """Return literals whose weights are all one."""
        rising = tuple(sorted(thresholds))
        ones = (fmpq(1),) * (len(rising) + 1)
        return cls(variable, copy, rising, ones, ones)

    def sides(self) -> tuple[tuple[str, tuple[fmpq, ...]], ...]:
        """Return the variable and the copy, each with its step function."""
        return (self.variable, self.weights), (self.copy, self.copy_weights)

    def functions(self, bounds: Interval) -> list[Piecewise]:
        """Return the two step functions."""
        points = [bounds[0], *self.thresholds, bounds[1]]
        return [Piecewise(name, points, [fmpq_poly([weight]) for weight in weights]) for name, weights in self.sides()]


def random_compensations(model: Model, copies: Mapping[str, str], literals: int, seed: int = 0) -> list[Compensation]:
    """Return neutral literals for each copy of a relaxed model, with thresholds uniform on the variable's range."""
    box, generator, compensations = prepare(model).box, random.Random(seed), []
    for copy, variable in copies.items():
        low, high = box[variable]
        steps = generator.sample(range(1, _RANDOM_STEPS), literals)
        thresholds = [low + (high - low) * k / _RANDOM_STEPS for k in steps]
        compensations.append(Compensation.neutral(variable, copy, thresholds))
    return compensations


def add_compensations(model: Model, compensations: Iterable[Compensation]) -> Model:
    """Return a relaxed model with compensating literals in its weight."""
    steps = [_step(name, each.thresholds, weights) for each in compensations for name, weights in each.sides()]
    return model.times(multiply(steps))


def _step(name: str, thresholds: Sequence[fmpq], weights: Sequence[fmpq]) -> Term:
    step: Term = constant(weights[-1])
    for threshold, weight in zip(thresholds[::-1], weights[-2::-1]):
        step = ite(compare(real(name), "<=", constant(threshold)), constant(weight), step)
    return step

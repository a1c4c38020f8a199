"""The unit cube that particles live on. A variable with a law is the quantile of that law at its coordinate."""

import math

import numpy as np
from flint import fmpq

from fubini.compiler.prepare.problem import Problem
from fubini.errors import MassError
from fubini.model.arithmetic import add, constant, multiply, real, subtract
from fubini.model.counts import INTEGERS
from fubini.model.evaluation import evaluated
from fubini.model.laws import by_share
from fubini.model.numbers import Array, logarithm, rounded
from fubini.model.polynomials import expand
from fubini.model.rewriting import rewrite, substitute
from fubini.model.terms import Term, own_reals
from fubini.model.variables import is_infinite

_FAR, _MAX_MONOMIALS = 10, 10_000  # ranges from zero, beyond which a polynomial is multiplied out about the cube


class Cube:
    """A coordinate for each of `names`. The first so many are `reals`, and each other is a Boolean's: true below 1/2.

    `log_scale` is the logarithm of the measure that the cube stands for.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, coins = problem, [name for name in problem.booleans if name not in problem.laws]
        self.names = [*problem.box, *[name for name in problem.booleans if name in problem.laws], *coins]
        self.reals, self.log_scale = len(self.names) - len(coins), len(coins) * math.log(2)
        self.has_laws = bool(problem.laws)
        self._moves, self._far = dict[str, Term](), set[str]()
        for name, (low, high) in problem.box.items():
            if name not in problem.laws:
                self._spread(name, low, high)
        for name, law in problem.laws.items():
            self._moves[name] = substitute([by_share(name, law)], self._moves)[0]

    def _spread(self, name: str, low: fmpq, high: fmpq) -> None:
        if is_infinite(high - low):
            raise MassError(f"sampling needs a range or a distribution for {name!r}: give it bounds")
        self.log_scale += logarithm(mass := self._problem.variables[name].mass)
        if name in self._problem.integers:
            self._moves[name] = by_share(name, INTEGERS(subtract(real(name), constant(low)), constant(mass)))
        elif low != 0 or high != 1:
            self._moves[name] = add([constant(low), multiply([constant(mass), real(name)])])
            self._far.update([name] if abs(low) > _FAR * mass else ())

    def moved(self, *terms: Term) -> list[Term]:
        """Return terms in the coordinates. That is done exactly, so reals far from zero lose no digits."""

        def image_of(leaf: Term) -> Term:
            image = substitute([leaf], self._moves)[0]
            may_cancel = leaf.degree > 1 and not self._far.isdisjoint(own_reals(leaf))
            return (may_cancel and expand(image, _MAX_MONOMIALS)) or image

        return rewrite(terms, image_of) if self._far else substitute(terms, self._moves) if self._moves else list(terms)

    def columns(self, points: Array) -> dict[str, Array]:
        """Return the values of the variables at some points."""
        problem, shares = self._problem, dict(zip(self.names, points))
        columns = {name: shares[name] < 0.5 for name in self.names[self.reals :]}
        for name, (low, _) in problem.box.items():
            if name not in problem.laws:
                offsets = rounded(problem.variables[name].mass) * shares[name]
                columns[name] = rounded(low) + (np.floor(offsets) if name in problem.integers else offsets)
        for name, law in problem.laws.items():
            columns |= evaluated({name: by_share(name, law)}, columns | {name: shares[name]}, points.shape[1])
        return columns

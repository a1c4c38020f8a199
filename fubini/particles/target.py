"""A problem as particles see it: factors on the unit cube, with a row of an array for each variable."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fubini.model.arithmetic import as_number, constant, multiply
from fubini.model.logic import signed
from fubini.model.numbers import Array, logarithm
from fubini.model.terms import Atom, Polynomial, Power, Term, shared
from fubini.particles.cube import Cube
from fubini.particles.routines import Routine, unit_row


class Halfspace(NamedTuple):
    """The constraint sum(slopes[row] * u[row]) <= bound."""

    slopes: dict[int, float]
    bound: float


class Factor(NamedTuple):
    """A weight to some power, or a formula if the power is zero."""

    routine: Routine
    power: int

    def logs(self, points: Array) -> Any:
        """Return the logarithm of its size at some points."""
        values = self.routine(points)
        return self.power * np.log(abs(values)) if self.power else np.where(values <= 0, 0, -np.inf)


class Target:
    """The integral of a problem is exp(log_scale) times the mean of `factors` over the cube, inside `halfspaces`."""

    def __init__(self, cube: Cube, factors: Sequence[Term]) -> None:
        self.names, self.reals, self.log_scale, self.is_negative = cube.names, cube.reals, cube.log_scale, False
        self.has_laws = cube.has_laws
        self.halfspaces: list[Halfspace] = []
        self.factors: list[Factor] = []
        places = {name: row for row, name in enumerate(self.names)}
        for factor in cube.moved(*factors):
            leaf, holds = signed(factor)
            if type(leaf) is Atom:
                (slopes, bound), side = unit_row(leaf, places), 1 if holds else -1
                self.halfspaces.append(Halfspace({row: side * a for row, a in slopes.items()}, side * bound))
            elif factor.is_formula:
                self.factors.append(Factor(Routine(factor, places), 0))
            else:
                self._add_weight(*((factor.args[0], factor.exponent) if type(factor) is Power else (factor, 1)), places)
        self.factors_at: list[list[Factor]] = [[] for _ in self.names]
        self.halfspaces_at: list[list[int]] = [[] for _ in self.names]
        for each in self.factors:
            for row in each.routine.rows:
                self.factors_at[row].append(each)
        for number, halfspace in enumerate(self.halfspaces):
            for row in halfspace.slopes:
                self.halfspaces_at[row].append(number)

    def _add_weight(self, base: Term, power: int, places: dict[str, int]) -> None:
        """Keep its size apart, since that may be beyond floats."""
        if type(base) is Polynomial and base.coefficients:
            size = as_number(base) or max(map(abs, base.coefficients.values()))
            self.log_scale += power * logarithm(abs(size))
            self.is_negative ^= size < 0 and power % 2 == 1
            base = shared(multiply([base, constant(1 / size)]))
        if as_number(base) != 1:
            self.factors.append(Factor(Routine(base, places), power))

    @property
    def scopes(self) -> list[list[int]]:
        """The rows of each halfspace and of each factor."""
        return [*[list(each.slopes) for each in self.halfspaces], *[each.routine.rows for each in self.factors]]

    def neighbours(self, row: int) -> list[int]:
        """Return the rows that share a halfspace or a factor with one."""
        scopes = [list(self.halfspaces[number].slopes) for number in self.halfspaces_at[row]]
        return [other for scope in scopes + [f.routine.rows for f in self.factors_at[row]] for other in scope]

    @property
    def work(self) -> int:
        """About how many passes over its points one draw of them all takes."""
        slopes = sum([len(each.slopes) for each in self.halfspaces])
        return 20 * len(self.names) + 4 * slopes + sum([10 + each.routine.work for each in self.factors])

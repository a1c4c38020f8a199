"""Rounded functions of several reals.

Sums, products and integrals are monotone in functions that are not negative. So doing them exactly, once on the
rounded values and once on upper bounds of them, gives a result and a bound on its error.
"""

import itertools
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np
from flint import fmpq

from fubini.circuits.encoding import Row, require
from fubini.errors import Imprecise
from fubini.integration.functions import balls
from fubini.integration.functions.balls import Ball
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.curves import arithmetic
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.series import dips
from fubini.integration.functions.interface import Function
from fubini.integration.functions.piecewise import Piecewise
from fubini.integration.precision import Accuracy
from fubini.model.numbers import Array, Columns
from fubini.model.terms import Box
from fubini.runtime.budget import tick

Unrounded: TypeAlias = fmpq | Piecewise | Cells

_PROBES = [fmpq(k, 8) for k in (1, 4, 7)]  # across a piece: its middle, and near each end


@dataclass(eq=False)
class Enclosure(Function):
    """A function that is not negative, and that differs from `centre` by less than `upper` does."""

    centre: Unrounded
    upper: Unrounded
    is_exact = False

    @classmethod
    def decode(cls, box: Box, centre: Row, upper: Row) -> "Enclosure":
        """Return what `encode` wrote."""
        require(centre[0] == "cells" and centre[:2] == upper[:2], "an enclosure's two parts differ in their reals")
        return cls(Cells.decode(box, *centre[1:]), Cells.decode(box, *upper[1:]))

    def encode(self) -> Row:
        return ["enclosure", cast(Cells, self.centre).encode(), cast(Cells, self.upper).encode()]

    @property
    def names(self) -> tuple[str, ...]:
        return () if isinstance(self.centre, fmpq) else self.centre.names

    def logs(self, columns: Columns) -> Array:
        return cast(Cells, self.centre).logs(columns)


def enclose(value: Any) -> Enclosure:
    """Return a value as an enclosure. Raise `Imprecise` if it is seen to be negative, where errors could cancel.

    A value within e of f gets the centre f and the upper bound `f + 2 * e`. An exact value is its own bound.
    """
    if isinstance(value, Enclosure):
        return value
    if _dips(value):
        raise Imprecise
    # Twice the error keeps the upper bound above the size of a centre that noise has pushed below zero.
    if isinstance(value, Curve):
        middle, error = Piecewise.enclosing(value)
        return Enclosure(middle, middle.combine(error, lambda f, e: f + 2 * e))
    if isinstance(value, Ball):
        return Enclosure(balls.centre(value), balls.centre(value) + 2 * balls.radius(value))
    return Enclosure(value, value)


def _dips(value: Unrounded | Ball | Curve) -> bool:
    """Tell whether a value is negative at one of a few probes in each of its pieces."""
    if isinstance(value, Curve):
        return dips(value.series)
    if isinstance(value, Piecewise):
        return any(p(low + (high - low) * t) < 0 for low, high, p in value.pieces() for t in _PROBES)
    if isinstance(value, Cells):
        for polytope, polynomial in value.overlaid().terms:
            tick()
            corners = np.array([[fmpq(x, vertex[-1]) for x in vertex[:-1]] for vertex in polytope.vertices])
            middle = corners.sum(axis=0) / len(corners)
            if any(polynomial(*(c + (middle - c) * t)) < 0 for c, t in itertools.product(corners, _PROBES)):
                return True
        return False
    return bool(balls.centre(value) + balls.radius(value) < 0)


def release(enclosure: Enclosure, accuracy: Accuracy) -> fmpq | Ball | Curve | Enclosure:
    """Return an enclosure of fewer than two reals as a number or a curve.

    Its value is `centre`, and its error `upper - centre`, which is rounded to three digits only. One of more reals is
    returned as it is.
    """
    centre, upper = enclosure.centre, enclosure.upper
    if isinstance(centre, fmpq) and isinstance(upper, fmpq):
        return centre if centre == upper else Ball.around(centre, abs(upper - centre))
    if isinstance(centre, Piecewise) and isinstance(upper, Piecewise):
        error = upper.combine(centre, lambda u, c: u - c).rounded(accuracy._replace(tolerance=1e-3))
        error.series[:, 1] += error.series[:, 0] * np.sign(error.series[:, :1, 0])
        error.series[:, 0] = 0
        return arithmetic.add(centre.rounded(accuracy), error, accuracy)
    if isinstance(centre, Cells) and isinstance(upper, Cells):
        return enclosure
    raise Imprecise  # one of the two vanished

"""Rounded functions of several reals.

Sums, products and integrals are monotone in functions that are not negative. So doing them exactly, once on the
rounded values and once on upper bounds of them, gives a result and a bound on its error.
"""

import itertools
from typing import NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from fubini import balls
from fubini.balls import Ball
from fubini.budget import tick
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.lines import Line
from fubini.integration.floating import arithmetic
from fubini.integration.floating.accuracy import Accuracy, Imprecise
from fubini.integration.floating.curves import Curve, dips

Exact: TypeAlias = fmpq | Line | Cells

_PROBES = [fmpq(k, 8) for k in (1, 4, 7)]


class Enclosure(NamedTuple):
    """A function that is not negative, and that differs from `centre` by less than `upper` does."""

    centre: Exact
    upper: Exact

    @property
    def names(self) -> tuple[str, ...]:
        return () if isinstance(self.centre, fmpq) else self.centre.names


def enclose(value: Exact | Ball | Curve | Enclosure) -> Enclosure:
    """Return a value as an enclosure. Raise `Imprecise` if it is seen to be negative, where errors could cancel."""
    if isinstance(value, Enclosure):
        return value
    if _dips(value):
        raise Imprecise
    # Twice the error keeps the upper bound above the size of a centre that noise has pushed below zero.
    if isinstance(value, Curve):
        line, error = arithmetic.to_lines(value)
        return Enclosure(line, line.combine(error, lambda f, e: f + 2 * e))
    if isinstance(value, Ball):
        return Enclosure(balls.centre(value), balls.centre(value) + 2 * balls.radius(value))
    return Enclosure(value, value)


def _dips(value: Exact | Ball | Curve) -> bool:
    """Tell whether a value is negative at one of a few probes in each of its pieces."""
    if isinstance(value, Curve):
        return dips(value.series)
    if isinstance(value, Line):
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
    """Return an enclosure of fewer than two reals as a number or a curve."""
    centre, upper = enclosure
    if isinstance(centre, fmpq) and isinstance(upper, fmpq):
        return centre if centre == upper else Ball.around(centre, abs(upper - centre))
    if isinstance(centre, Line) and isinstance(upper, Line):
        error = arithmetic.to_curve(upper.combine(centre, lambda u, c: u - c), accuracy._replace(tolerance=1e-3))
        error.series[:, 1] += error.series[:, 0] * np.sign(error.series[:, :1, 0])
        error.series[:, 0] = 0
        return arithmetic.add(arithmetic.to_curve(centre, accuracy), error, accuracy)
    if isinstance(centre, Cells) and isinstance(upper, Cells):
        return enclosure
    raise Imprecise  # one of the two vanished

"""One value of each kind, with the function that it stands for written in plain Python."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from flint import fmpq, fmpq_poly

from fubini.geometry.polytopes import cuboid, split
from fubini.integration.algebras.pieces import Pieces
from fubini.integration.functions import Ball, Univariate, Value, centre, radius
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.enclosures import Enclosure
from fubini.integration.functions.piecewise import Piecewise
from fubini.integration.precision import TOLERANCE, Precision
from fubini.model.polynomials import context
from fubini.model.variables import declare

BOX = {"x": (fmpq(0), fmpq(2)), "y": (fmpq(0), fmpq(2))}
ACCURACY = Precision(TOLERANCE).accuracies[0]
POINTS = [(fmpq(x, 16), fmpq(y, 16)) for x, y in [(3, 9), (9, 3), (5, 27), (27, 5), (19, 29), (29, 19)]]


class Kind(NamedTuple):
    value: Value
    names: tuple[str, ...]
    exact: bool
    truth: Callable[[fmpq, fmpq], fmpq]


def algebra():
    return Pieces(declare(BOX), ACCURACY)


def ramp(name):
    return Piecewise(name, [fmpq(0), fmpq(1), fmpq(2)], [fmpq_poly([1, 1]), fmpq_poly([0, 0, 1], 3)])


def on_ramp(t):
    return 1 + t if t < 1 else t * t / 3


def wedges(factor=1):
    x, y = context(2).gens()
    above, below = split(cuboid("xy", BOX), (-1, 1, 0))
    return Cells(BOX, [(above, (1 + x * y) * factor), (below, x * factor)], disjoint=True)


def on_wedges(x, y):
    return 1 + x * y if x <= y else x


# The ball and the enclosure are off centre, so an operation that drops their error loses the truth.
OFF = fmpq(1, 10**13)
KINDS = {
    "rational": Kind(fmpq(2, 3), (), True, lambda x, y: fmpq(2, 3)),
    "ball": Kind(Ball.around(fmpq(5, 7) + OFF, 2 * OFF), (), False, lambda x, y: fmpq(5, 7)),
    "piecewise": Kind(ramp("x"), ("x",), True, lambda x, y: on_ramp(x)),
    "curve": Kind(ramp("x").rounded(ACCURACY), ("x",), False, lambda x, y: on_ramp(x)),
    "piecewise-y": Kind(ramp("y"), ("y",), True, lambda x, y: on_ramp(y)),
    "curve-y": Kind(ramp("y").rounded(ACCURACY), ("y",), False, lambda x, y: on_ramp(y)),
    "cells": Kind(wedges(), ("x", "y"), True, on_wedges),
    "enclosure": Kind(Enclosure(wedges(1 - OFF), wedges(1 + OFF)), ("x", "y"), False, on_wedges),
}


def at(value, x, y):
    """The number that a value is, at a point that is on no edge."""
    if isinstance(value, Univariate):
        return value(x if value.name == "x" else y)
    if isinstance(value, Enclosure):
        middle = at(value.centre, x, y)
        return Ball.around(middle, abs(at(value.upper, x, y) - middle))
    if isinstance(value, Cells):
        point = [{"x": x, "y": y}[name] for name in value.names]

        def holds(cell):
            return all(sum(a * t for a, t in zip(facet, [*point, 1])) > 0 for facet in cell.facets())

        return sum((polynomial(*point) for cell, polynomial in value.terms if holds(cell)), fmpq(0))
    return value


def encloses(number, truth, scale=1):
    """Tell whether the truth is within a number's error, and that error is small."""
    return abs(centre(number) - truth) <= radius(number) <= (abs(truth) + scale) / fmpq(10**10)


def quadrature(function, *breaks):
    """The exact integral of what is a polynomial of degree 7 at most between breaks, by an open Newton-Cotes rule."""
    weights = [460, -954, 2196, -2459, 2196, -954, 460]
    return sum(
        (high - low) * fmpq(weight, 945) * function(low + (high - low) * fmpq(k, 8))
        for low, high in pairwise(sorted(set(map(fmpq, breaks))))
        for k, weight in enumerate(weights, 1)
    )

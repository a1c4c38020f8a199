"""The cells of a function of several reals, in floats."""

import itertools
import math

import numpy as np
from flint import fmpq, fmpq_mpoly

from fubini.balls import magnitude
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.polynomials import moved
from fubini.integration.floating.faces import exponents_of
from fubini.integration.floating.grids import rational, rounded
from fubini.integration.floating.series import Array, powers
from fubini.integration.floating.tables import EPSILON
from fubini.model.polytopes import Polytope, clip, cuboid


def planes_of(polytope: Polytope) -> Array:
    """Return the facets of a polytope, one in each row, scaled so that floats can hold them."""
    return rounded([[fmpq(a, max(map(abs, facet[:-1]))) for a in facet] for facet in polytope.facets()])


class Patch:
    """One cell, with its polynomial as `exp(log_scale)` times one in coordinates that span [-1, 1] across it.

    Points come as arrays with one axis of the cell in each row.
    """

    def __init__(self, polytope: Polytope, polynomial: fmpq_mpoly) -> None:
        extents = [polytope.extent(axis) for axis in range(len(polytope.vertices[0]) - 1)]
        centres, halves = [(low + high) / 2 for low, high in extents], [(high - low) / 2 for low, high in extents]
        local = moved(polynomial, zip(centres, halves))
        exponent = max(map(magnitude, local.coeffs()))
        self.polynomial, self.planes = polynomial, planes_of(polytope)
        self.centre, self.half = rounded(centres), rounded(halves)
        self.log_scale, self.monomials = exponent * math.log(2), exponents_of(local)
        self.coefficients = rounded((local / fmpq(2) ** exponent).coeffs())

    def holds(self, points: Array) -> Array:
        """Tell which points are in the cell."""
        return (self.planes[:, :-1] @ points + self.planes[:, -1:] >= 0).all(axis=0)  # type: ignore[no-any-return]

    def fibres(self, points: Array, axis: int) -> tuple[Array, Array]:
        """Return the two ends of the cell along an axis, given the other coordinates, and their rounding errors."""
        normal, others = self.planes[:, axis], np.delete(self.planes, axis, axis=1)
        slacks = others[:, :-1] @ points + others[:, -1:]
        noise = (abs(others[:, :-1]) @ abs(points) + abs(others[:, -1:])) * EPSILON
        ends, margins = [], []
        for side in (1, -1):
            bounding = normal * side > 0
            limits, errors = (rows[bounding] / abs(normal[bounding, None]) for rows in (slacks, noise))
            ends.append(-side * limits.min(axis=0))
            margins.append(-side * ends[-1] - (limits - errors).min(axis=0))
        ends[1][(slacks[normal == 0] < 0).any(axis=0)] = -np.inf
        return np.array(ends), np.array(margins)

    def along(self, points: Array, axis: int | None) -> tuple[Array, Array]:
        """Return at each point the coefficients of the powers of one axis, or the value; and their rounding error."""
        others = [i for i in range(len(self.centre)) if i != axis]
        terms = np.ones((len(self.coefficients), points.shape[1]))
        for i, coordinates in zip(others, points):
            exponents = self.monomials[:, i]
            terms *= powers((coordinates - self.centre[i]) / self.half[i], exponents.max() + 1)[exponents]
        own = np.zeros(len(terms), np.intp) if axis is None else self.monomials[:, axis]
        gather = (own == np.arange(own.max() + 1)[:, None]) * self.coefficients
        return gather @ terms, abs(self.coefficients) @ abs(terms) * (8 * EPSILON)


def patches_of(cells: Cells) -> list[Patch]:
    """Return a function on cells that do not overlap."""
    return [Patch(*term) for term in cells.overlaid().terms]


def close_up(cells: Cells, points: Array, axis: int, slabs: int) -> list[Patch]:
    """Return disjoint cells only where the lines through some points meet them, each cut into slabs along the lines.

    The terms of a polynomial cancel less on a smaller cell.
    """
    others = [name for name in cells.names if name != cells.names[axis]]
    lows, highs = np.nextafter(points.min(axis=1), -np.inf), np.nextafter(points.max(axis=1), np.inf)
    box = cells.box | {name: (rational(low), rational(high)) for name, low, high in zip(others, lows, highs)}
    patches = []
    for polytope, polynomial in cells.terms:
        if near := clip(polytope, cuboid(cells.names, box).halfspaces):
            start, end = near.extent(axis)
            for ends in itertools.pairwise([start + (end - start) * fmpq(k, slabs) for k in range(slabs + 1)]):
                if part := clip(near, cuboid(cells.names, box | {cells.names[axis]: ends}).halfspaces):
                    patches.append(Patch(part, polynomial))
    return patches

"""The cells of a function of several reals, in floats."""

import math

import numpy as np
from flint import fmpq, fmpq_mpoly

from fubini.geometry.polytopes import Polytope
from fubini.integration.functions.curves.series import powers
from fubini.model.numbers import EPSILON, Array, rounded
from fubini.model.polynomials import in_floats, moved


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
        _, self.monomials, self.coefficients, (scale,) = in_floats(
            [moved(polynomial, zip(centres, halves))], len(halves)
        )
        self.polynomial, self.planes, self.log_scale = polynomial, planes_of(polytope), scale * math.log(2)
        self.centre, self.half = rounded(centres), rounded(halves)

    def holds(self, points: Array) -> Array:
        """Tell which points are in the cell."""
        return (self.planes[:, :-1] @ points + self.planes[:, -1:] >= 0).all(axis=0)  # type: ignore[no-any-return]

    def fibres(self, points: Array, axis: int) -> tuple[Array, Array]:
        """Return the two ends of the cell along an axis, given the other coordinates, and their rounding errors.

        A facet `a * x + slack(y) >= 0` limits x at `-slack(y) / a`: from below if a > 0, and from above if a < 0. The
        ends are the tightest limits, and they are in the wrong order where the line misses the cell.
        """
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
        """Return at each point the coefficients of the powers of one axis, or the value; and their rounding error.

        The error is `8 * EPSILON` times the sum of the terms' sizes, so it shows how much they cancel.
        """
        others = [i for i in range(len(self.centre)) if i != axis]
        terms = np.ones((len(self.coefficients), points.shape[1]))
        for i, coordinates in zip(others, points):
            exponents = self.monomials[:, i]
            terms *= powers((coordinates - self.centre[i]) / self.half[i], exponents.max() + 1)[exponents]
        own = np.zeros(len(terms), np.intp) if axis is None else self.monomials[:, axis]
        gather = (own == np.arange(own.max() + 1)[:, None]) * self.coefficients
        return gather @ terms, abs(self.coefficients) @ abs(terms) * (8 * EPSILON)

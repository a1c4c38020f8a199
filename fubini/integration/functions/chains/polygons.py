"""Weights on an edge as the sides of their polygons, in floats."""

from typing import NamedTuple

import numpy as np

from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.chains.dyadic import Anchors, Scale, UnsuitableError
from fubini.integration.functions.curves.kernels import Kernel, may_cancel, monomials
from fubini.model.numbers import Array

_LEAST_RETAINED = 1 / 200  # of the sizes of a weight's terms: with less, a step is nearly always too rough


class Polygons(NamedTuple):
    """Cells of two reals whose sum is not negative. u and v are the reals in their `scales`.

    Attributes:
        sides: u and v at the start of each side and at its end, anticlockwise around its cell.
        weights: The coefficients of `u**j * v**k` in that cell by side, j and k, divided by `2**exponent`.
        degree: The greatest total degree.
        anchors: The bounds and the coordinates of the vertices, for each real.
    """

    scales: tuple[Scale, Scale]
    sides: Array
    weights: Array
    exponent: int
    degree: int
    anchors: tuple[Anchors, Anchors]

    @classmethod
    def of(cls, cells: Cells, x: Scale, y: Scale) -> "Polygons":
        """Round some cells, unless their weights cancel."""
        frames, polynomials = (x.frame, y.frame), [polynomial for _, polynomial in cells.terms]
        weights, exponent, degree = monomials(polynomials, frames, "float64")
        if may_cancel(weights, (x.bounds, y.bounds), frames):
            kernel = Kernel(cells.overlaid(), 0, "float64")
            if kernel.retained < _LEAST_RETAINED or (kernel.signs is not None and kernel.signs.min() <= 0):
                raise UnsuitableError
        across, along = dict(x.ends), dict(y.ends)
        vertices = {vertex for polygon, _ in cells.terms for vertex in polygon.vertices}
        places = {(p, q, w): (x.anchor(across, p, w), y.anchor(along, q, w)) for p, q, w in vertices}
        sides: list[float] = []
        owners = []
        for number, (polygon, _) in enumerate(cells.terms):
            begun: dict[int, tuple[float, float]] = {}
            for vertex, mask in zip(polygon.vertices, polygon.masks):
                here = places[vertex[0], vertex[1], vertex[2]]
                for j in (mask.bit_length() - 1, (mask & -mask).bit_length() - 1):
                    if (there := begun.setdefault(j, here)) is not here:
                        normal = polygon.halfspaces[j]  # it points inwards, which is to the left
                        forwards = (
                            (there[1] > here[1]) == (normal[0] < 0) if normal[0] else (there > here) == (normal[1] > 0)
                        )
                        sides += here + there if forwards else there + here
                        owners.append(number)
        return cls((x, y), np.array(sides).reshape(-1, 4), weights.take(owners, 0), exponent, degree, (across, along))

    def transposed(self) -> "Polygons":
        """Exchange the reals. That mirrors each cell, so its sides change direction too."""
        (x, y), sides, weights, exponent, degree, (across, along) = self
        return Polygons(
            (y, x), sides[:, ::-1].copy(), weights.transpose(0, 2, 1).copy(), exponent, degree, (along, across)
        )

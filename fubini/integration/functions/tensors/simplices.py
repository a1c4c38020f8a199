"""Quadrature on cubes that planes cut, through simplices. Arrays of them have the shape (simplex, vertex, axis)."""

import functools
import itertools
import math

import numpy as np

from fubini.integration.functions.curves.series import gauss
from fubini.model.numbers import Array


@functools.cache
def of_cube(dimension: int) -> Array:
    """Return the simplices of the unit cube, one for each order of the coordinates."""
    steps = np.tri(dimension + 1, dimension, -1)
    return np.array([steps[:, order] for order in itertools.permutations(range(dimension))])


def bisect(simplices: Array, heights: Array) -> tuple[Array, Array]:
    """Split simplices until a linear function, given at their vertices, keeps its sign on each.

    Every edge that crosses zero gets a new vertex there. Also return where each part came from.
    """
    vertices, sources = np.concatenate([simplices, heights[:, :, None]], axis=2), np.arange(len(simplices))
    for i, j in itertools.combinations(range(simplices.shape[1]), 2):
        rows = (vertices[:, i, -1] * vertices[:, j, -1] < 0).nonzero()[0]
        others = vertices[rows]
        one, other = others[:, i], others[:, j]
        middle = one + (other - one) * (one[:, -1:] / (one[:, -1:] - other[:, -1:]))
        middle[:, -1] = 0
        vertices[rows, i] = others[:, j] = middle
        vertices, sources = np.concatenate([vertices, others]), np.concatenate([sources, sources[rows]])
    return vertices[:, :, :-1], sources


def volumes(simplices: Array) -> Array:
    """Return |det(edges)| / d! for each simplex."""
    edges = simplices[:, 1:] - simplices[:, :1]
    if edges.shape[1] == 2:  # LAPACK's cost for each matrix would outweigh all the rest
        return abs(edges[:, 0, 0] * edges[:, 1, 1] - edges[:, 0, 1] * edges[:, 1, 0]) / 2  # type: ignore[no-any-return]
    return abs(np.linalg.det(edges)) / math.factorial(edges.shape[1])  # type: ignore[no-any-return]


@functools.cache
def quadrature(dimension: int, size: int) -> tuple[Array, Array]:
    """Return barycentric nodes and the weights of the mean over a simplex, exact below the degree 2 * size.

    The simplex is a cone over one of fewer dimensions, which a Gauss rule for the weight t**(dimension - 1) scales.
    """
    if not dimension:
        return np.ones((1, 1)), np.ones(1)
    fractions, weights = gauss(size + dimension)
    basis, _ = np.linalg.qr(np.vander(fractions, size, True) * np.sqrt(weights * fractions ** (dimension - 1))[:, None])
    scales, vectors = np.linalg.eigh(basis.T * fractions @ basis)  # as Golub and Welsch do
    base, shares = quadrature(dimension - 1, size)
    nodes = np.concatenate([np.kron(scales[:, None], base), (1 - scales).repeat(len(base))[:, None]], axis=1)
    return nodes, np.kron(vectors[0] ** 2, shares)

"""Chebyshev series on [-1, 1], and the Gauss nodes on which they are multiplied and integrated."""

import functools
from typing import Any, NamedTuple

import numpy as np

from fubini.model.numbers import Array

# Once a large block has been freed, glibc keeps the memory of smaller arrays rather than mapping it anew each time.
np.empty(2**21)


def chebyshev(points: Array, terms: int) -> Array:
    """Return the first Chebyshev polynomials at some points, along a new first axis."""
    basis = np.empty((max(terms, 2), *points.shape), points.dtype)
    basis[0], basis[1] = 1, points
    twice, (before, last, *rest) = points + points, basis
    for row in rest:  # T[k + 1] = 2 t T[k] - T[k - 1]
        np.multiply(twice, last, row)
        row -= before
        before, last = last, row
    return basis[:terms]


def powers(values: Array, count: int) -> Array:
    """Return the first powers of some values, along a new first axis."""
    result = np.empty((count, *values.shape), values.dtype)
    result[0] = 1
    for k in range(1, count):
        np.multiply(result[k - 1], values, out=result[k])
    return result


def bernstein(shares: Array, degree: int) -> Array:
    """Return `s**j * (1 - s)**(degree - j)` for each j along a new first axis, given s and 1 - s along the first."""
    both = powers(shares, degree + 1)
    return both[:, 0] * both[::-1, 1]


def greatest(values: Array) -> Array:
    """Return the maximum of each row. NumPy is several times faster down long columns than along short rows."""
    return np.maximum.reduce(values.T.copy())  # type: ignore[no-any-return]


def evaluate(series: Array, points: Array) -> Array:
    """Evaluate series of shape (piece, channel, term) at points of shape (piece, node)."""
    return series @ chebyshev(points, series.shape[-1]).transpose(1, 0, 2)


def at(series: Array, points: Array) -> Array:
    """Evaluate series of shape (term, row) at points of shape (..., row)."""
    return np.einsum("kr,k...r->...r", series, chebyshev(points, len(series)))  # type: ignore[no-any-return]


def transform(values: Array, matrix: Array) -> Array:
    """Apply a matrix along the last axis, in one product."""
    product: Array = values.reshape(-1, len(matrix)).dot(matrix.reshape(len(matrix), -1))
    return product.reshape(values.shape[:-1] + matrix.shape[1:])


class Rule(NamedTuple):
    """A Gauss rule, with matrices that act on a polynomial's values at its nodes."""

    nodes: Array
    fractions: Array  # the nodes on [0, 1]
    shares: Array  # of a piece's start and of its end in each node
    weights: Array  # of the mean
    to_series: Array
    to_means: Array  # to the series of the means over [-1, t] and over [t, 1], one after the other
    to_values: Array  # from a series
    to_moments: Array  # from a series, to the means of its products with the Chebyshev polynomials
    from_moments: Array  # and back
    ones: Array  # which sum a short axis many times faster than `sum` does
    rounding: Array  # what each term's size adds to the rounding error of computing and evaluating a series


def _inverse(matrix: Array) -> Array:
    """Invert in doubles, as LAPACK must, and regain the digits of wider floats by one step `X + X (I - A X)`."""
    inverse = np.linalg.inv(matrix.astype(float)).astype(matrix.dtype)
    return inverse + inverse @ (np.eye(len(matrix)) - matrix @ inverse)  # type: ignore[no-any-return]


def _gauss(size: int) -> tuple[Array, Array]:
    """Return the nodes and the weights of the mean, by Newton's method in the widest floats.

    The nodes are the roots of Legendre's P[n], from the guesses `-cos(pi * (i + 3/4) / (n + 1/2))`. Each of the five
    steps doubles the digits. The weights are `1 / ((1 - t**2) * P[n]'(t)**2)`, which add up to one.
    """
    nodes: Array = -np.cos(np.pi * (np.arange(size) + 0.75) / (size + 0.5)).astype(np.longdouble)
    for _ in range(5):
        previous, legendre = np.ones_like(nodes), nodes
        for k in range(1, size):
            previous, legendre = legendre, ((2 * k + 1) * nodes * legendre - k * previous) / (k + 1)
        slope = size * (previous - nodes * legendre) / (1 - nodes**2)
        nodes = nodes - legendre / slope
    return nodes, 1 / ((1 - nodes**2) * slope**2)


@functools.cache
def gauss(size: int, dtype: Any = "float64") -> tuple[Array, Array]:
    """Return the Gauss nodes on [0, 1] and their weights.

    The rule is exact for polynomials of degree below `2 * size`.
    """
    nodes, weights = _gauss(size)
    return ((nodes + 1) / 2).astype(dtype), weights.astype(dtype)


@functools.cache
def rule(size: int, dtype: Any) -> Rule:
    """Return the rule for polynomials of fewer than `size` terms.

    With the nodes s[j] and the weights w[j] on [0, 1], the mean of p over [-1, t] is the sum of
    `w[j] * p((t + 1) * s[j] - 1)`. Term k is charged `eps * (4 + k**2)` of rounding: `k**2` is the greatest slope of
    T[k], which magnifies the rounding of the point, and 4 allows for the arithmetic.
    """
    nodes, weights = _gauss(size)
    fractions, to_values = (nodes + 1) / 2, chebyshev(nodes, size)
    to_series = _inverse(to_values)
    left = to_series @ (chebyshev(2 * np.outer(fractions, fractions) - 1, size) @ weights) @ to_series
    means = np.stack([left, left[::-1] * (-1) ** np.arange(size)])
    to_moments = to_values * weights @ to_values.T
    rounding = np.finfo(dtype).eps * (4 + np.arange(size) ** 2)
    tables: tuple[Any, ...] = nodes, fractions, [fractions[::-1], fractions], weights, to_series, means, to_values
    tables += to_moments, _inverse(to_moments), np.ones(size), rounding
    return Rule(*[np.ascontiguousarray(table, dtype) for table in tables])


@functools.lru_cache(maxsize=64)
def from_monomials(size: int, dtype: Any) -> Array:
    """Return the matrix whose rows are the series of 1, t, t**2 and so on.

    Each row follows from the last by `t * T[0] = T[1]` and `t * T[k] = (T[k - 1] + T[k + 1]) / 2`.
    """
    matrix = np.zeros((size, size + 1), dtype)
    matrix[0, 0] = 1
    for k in range(1, size):
        matrix[k, 1:] += matrix[k - 1, :-1] / 2
        matrix[k, :-1] += matrix[k - 1, 1:] / 2
        matrix[k, 1] += matrix[k - 1, 0] / 2
    return matrix[:, :size]


def dips(series: Array) -> bool:
    """Tell whether the series of a curve is negative, beyond its error, at one of the nodes of a piece."""
    terms = series.shape[-1]
    values = transform(series, rule(terms + 2, series.dtype).to_values[:terms])
    return bool((values[:, 0] < -2 * abs(values[:, 1])).any())

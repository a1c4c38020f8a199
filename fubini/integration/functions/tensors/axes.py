"""The grid of one real: intervals with a few Gauss nodes each. A function on it is a polynomial on each."""

import functools

import numpy as np

from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.series import powers, rule
from fubini.model.numbers import TINY, Array, binary_value, rounded

NODES = 4  # on an interval, or one more. Messages have kinks, which many nodes on few intervals would follow no better


@functools.cache
def to_lagrange(size: int) -> Array:
    """Return the polynomials that are one at one node and zero at the rest, in powers of u - 1/2."""
    return np.linalg.inv(np.vander(rule(size, "float64").fractions - 0.5, increasing=True))


class Axis:
    """Exact `points` from bound to bound, with `size` nodes between each two.

    All floats are in the coordinate u = (x - low) / (high - low).
    """

    def __init__(self, name: str, points: Array, size: int) -> None:
        self.size, self.gauss = size, rule(size, "float64")
        self.name, self.points, self.low, self.span = name, points, points[0], points[-1] - points[0]
        self.edges, self.widths = rounded((points - self.low) / self.span), rounded(np.diff(points) / self.span)
        self.nodes = (self.edges[:-1, None] + self.widths[:, None] * self.gauss.fractions).ravel()
        self.weights = (self.widths[:, None] * self.gauss.weights).ravel()

    def coordinates(self, values: Array) -> Array:
        """Return values of the real as those of u."""
        start = float(rounded(self.low))
        return (values - start - rounded(self.low - binary_value(start))) / rounded(self.span)

    def lagrange(self, fractions: Array) -> Array:
        """Return, along a new last axis, the weights that interpolate at some fractions of an interval."""
        return np.moveaxis(powers(fractions - 0.5, self.size), 0, -1) @ to_lagrange(self.size)

    def locate(self, coordinates: Array) -> tuple[Array, Array]:
        """Return the nodes around some points along a new last axis, and the weights that interpolate between them."""
        intervals = self.edges[1:-1].searchsorted(coordinates, side="right")
        fractions = (coordinates - self.edges[intervals]) / self.widths[intervals]
        return self.size * intervals[..., None] + np.arange(self.size), self.lagrange(fractions)

    def project(self, curve: Curve, lean: int) -> Array:
        """Return the nearest function on the grid to a curve plus `lean` times its error, without its exponent.

        With the Lagrange polynomials L, the value at node i is (integral of f * L[i]) / (integral of L[i]).
        """
        nodes = rule(max(curve.terms, (curve.terms + self.size) // 2), curve.dtype)
        points, _, ranks, values, _ = curve.refined(self.points, nodes)
        intervals = np.arange(len(self.widths)).repeat(np.diff(ranks))
        lengths = np.diff(self.points)[intervals]
        starts, shares = rounded([(points[:-1] - self.points[intervals]) / lengths, np.diff(points) / lengths])
        masses = (values[:, 0] + lean * abs(values[:, 1])) * shares[:, None] * nodes.weights
        moments = masses[:, None] @ self.lagrange(starts[:, None] + shares[:, None] * nodes.fractions)
        return (np.add.reduceat(moments[:, 0], ranks[:-1]) / self.gauss.weights).ravel().astype(float)

    def curve(self, values: Array, exponent: int, lifted: bool = False) -> Curve:
        """Return the function with some values at the nodes. Its error series holds only the rounding.

        If it is `lifted`, each polynomial shrinks towards its mean until it is nowhere negative.
        """
        if lifted:
            parts, probes = values.reshape(-1, self.size), self.lagrange(np.linspace(0, 1, 65)).T
            means, least = (parts @ self.gauss.weights).clip(0)[:, None], (parts @ probes).min(axis=1, keepdims=True)
            values = means + (parts - means) * np.where(least < 0, 0.99 * means / (means - least.clip(None, -TINY)), 1)
        series = np.zeros((len(self.widths), 2, self.size))
        series[:, 0] = values.reshape(-1, self.size) @ self.gauss.to_series
        series[:, 1, 0] = abs(series[:, 0]) @ self.gauss.rounding
        return Curve(self.name, self.points, rounded(np.diff(self.points)), series, exponent)

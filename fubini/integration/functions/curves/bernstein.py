"""The integrals of a kernel times a curve across windows, for a kernel whose monomials would cancel.

A weight such as `(1 - abs(x - y))**3` is tiny near a side of its band, and its monomials are not. So it is written in
Bernstein's basis `B[j](s) = s**j * (1 - s)**(n - j)`, where s is the share of the way from one side to the other. A
window then needs the *moments* of the curve, its integrals against each B[j]. Those of a stretch follow from those of
its parts by sums of positive multiples, so the result is as accurate in a far tail as at the peak, and at any distance
from zero.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.kernels import Kernel
from fubini.integration.functions.curves.outlines import Windows
from fubini.integration.functions.curves.series import bernstein, chebyshev, gauss, greatest, rule, transform
from fubini.model.numbers import Array
from fubini.runtime.budget import tick


class _Stretches(NamedTuple):
    """Some intervals in x, with their moments by j, channel and interval."""

    moments: Array
    lengths: Array

    def at(self, index: Any) -> "_Stretches":
        """Return some of the stretches."""
        return _Stretches(self.moments[:, :, index], self.lengths[index])

    def joined(self, following: "_Stretches") -> "_Stretches":
        """Return these stretches with others that begin where they end."""
        tick()
        lengths = self.lengths + following.lengths
        ours, theirs = self.lengths / lengths, following.lengths / lengths
        moments = _extended(self.moments, ours, theirs)
        moments += _extended(following.moments[::-1], theirs, ours)[::-1]
        return _Stretches(moments, lengths)


def _extended(moments: Array, share: Array, rest: Array) -> Array:
    """Return the moments of some stretches in the basis of longer ones, of which they are the first `share`.

    With r the coordinate of the shorter one, `s = share * r` and `1 - s = (1 - r) + rest * r`. So moment j becomes
    `share**j` times the sum over i of `binomial(n - j, i) * rest**i * moments[j + i]`, as in de Casteljau's algorithm.
    """
    moments = moments.copy()
    for count in range(len(moments) - 1, 0, -1):
        moments[:count] += rest * moments[1 : count + 1]
    for j in range(1, len(moments)):  # a power of a tiny share would underflow before the product does
        moments[j:] *= share
    return moments


def _subdivided(controls: Array, before: Array, after: Array) -> tuple[Array, Array]:
    """Return the control points of polynomials on the two parts of their intervals, given the lengths of those.

    By de Casteljau's algorithm, which replaces each two neighbours by their mean, weighted by the lengths, until one
    is left. The first points of the rounds are those of one part, and the last ones those of the other.
    """
    whole = before + after
    whole[whole == 0] = 1
    share, rest, left, right = before / whole, after / whole, controls.copy(), np.empty(controls.shape, controls.dtype)
    right[-1] = left[-1]
    for done in range(1, len(left)):
        tick()
        earlier = left[done - 1 : -1] * rest
        left[done:] *= share
        left[done:] += earlier
        right[-1 - done] = left[-1]
    return left, right


class BernsteinMoments:
    """The moments of each piece of a curve in three channels: of its values, of their error, and of their rounding."""

    def __init__(self, kernel: Kernel, curve: Curve) -> None:
        self.weights, exponent = kernel.on_bands
        self.exponent, self.degree = curve.exponent + exponent, self.weights.shape[2] - 1
        self.binomials = np.array([[[[math.comb(self.degree, j)]]] for j in range(self.degree + 1)], curve.dtype)
        self.series = np.concatenate([curve.series, np.zeros_like(curve.series[:, :1])], axis=1)
        self.series[:, 2, 0] = curve.noise * (1 + kernel.degree / 4)  # a power magnifies the rounding of its base
        means = transform(self.series, _to_means(curve.terms, self.degree, curve.dtype))
        self.means = means.transpose(0, 2, 3, 1, 4).reshape(len(means), 2, -1, curve.terms)
        fractions, to_moments = self.quadrature = _quadrature(curve.terms, self.degree, curve.dtype)
        masses = transform(self.series, chebyshev(2 * fractions - 1, curve.terms) @ to_moments)
        self.pieces = _Stretches(masses.T * curve.widths, curve.widths)

    def across(self, windows: Windows) -> tuple[Array, Array]:
        """Return the integrals and their errors by window, those and node; and the greatest rounding of each.

        A window has three parts: the rest of a piece, a run of whole ones, and the start of another. Its weight is cut
        into the same parts, and each meets its own moments.
        """
        weights, runs = self._weights(windows), self._runs(*windows.whole)
        shape = len(weights), 3, len(windows.bands), -1
        first, last = (part.transpose(1, 0, 2).reshape(shape) for part in windows.parts(self.means))
        below, above = windows.gaps[1, windows.sides[0]], windows.gaps[0, windows.sides[1]]
        on_first, on_rest = _subdivided(weights, below, runs.lengths[:, None] + above)
        on_run, on_last = _subdivided(on_rest, runs.lengths[:, None], above)
        values = self._met(on_first, first) + self._met(on_run, runs.moments[..., None]) + self._met(on_last, last)
        if len(thin := windows.thin):
            fractions, to_moments = self.quadrature
            means = transform(windows.between(self.series, fractions), to_moments)
            values[thin] = self._met(weights[:, :, thin], means.transpose(3, 1, 0, 2) * windows.thickness)
        return values[:, :2], greatest(values[:, 2])

    def _weights(self, windows: Windows) -> Array:
        """Return the control points of the weight across each window, by j, channel, window and node."""
        along = bernstein(windows.progress, self.weights.shape[3] - 1).transpose(1, 0, 2)
        weights = self.weights[windows.bands] @ along[:, None]
        return weights.transpose(2, 1, 0, 3) / self.binomials  # type: ignore[no-any-return]

    def _met(self, weights: Array, moments: Array) -> Array:
        """Return the integrals of some weights by window, channel and node. What underflows in a weight is rounding."""
        tick()
        moments, limits = moments * self.binomials, np.finfo(moments.dtype)
        values: Array = np.einsum("jcwq,jcwq->wcq", weights, moments)
        values[:, 2] += moments[:, 2].sum(axis=0) * (limits.tiny / limits.eps)
        return values

    def _runs(self, firsts: Array, lasts: Array) -> _Stretches:
        """Return the runs of whole pieces from each first up to each last, joined from runs of 1, 2, 4 and so on."""
        counts, places, blocks = (lasts - firsts).clip(0), firsts.copy(), self.pieces
        lengths = np.zeros(len(counts), blocks.lengths.dtype)
        runs = _Stretches(np.zeros((*blocks.moments.shape[:2], len(counts)), lengths.dtype), lengths)
        for level in range(int(counts.max()).bit_length()):
            if level:
                blocks = blocks.at(slice(-(1 << level - 1))).joined(blocks.at(slice(1 << level - 1, None)))
            rows = (counts >> level & 1).nonzero()[0]
            runs.moments[:, :, rows], runs.lengths[rows] = runs.at(rows).joined(blocks.at(places[rows]))
            places[rows] += 1 << level
        return runs


@functools.lru_cache(maxsize=64)
def _quadrature(terms: int, degree: int, dtype: Any) -> tuple[Array, Array]:
    """Return Gauss nodes on [0, 1], and the matrix from a series' values there to its means against each B[j]."""
    fractions, weights = gauss((terms + degree) // 2 + 1, dtype)
    return fractions, (bernstein(np.array([fractions, fractions[::-1]]), degree) * weights).T


@functools.lru_cache(maxsize=64)
def _to_means(terms: int, degree: int, dtype: Any) -> Array:
    """Return what takes a series to those of its means against each B[j] over [-1, t] and [t, 1]: by term, end and j.

    The first is the integral over s from 0 to 1 of `B[j](s) * p((t + 1) * s - 1)`, and the second its mirror image.
    """
    nodes, (fractions, to_moments) = rule(terms, "longdouble"), _quadrature(terms, degree, "longdouble")
    values = chebyshev(2 * np.outer(nodes.fractions, fractions) - 1, terms) @ to_moments
    left = values.transpose(0, 2, 1) @ nodes.to_series * np.tri(terms)[:, None]
    signs = (-1) ** np.arange(terms)
    return np.stack([left, left[:, ::-1] * signs * signs[:, None, None]], axis=1).astype(dtype)

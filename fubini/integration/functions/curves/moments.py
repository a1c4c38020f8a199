"""The integrals of a kernel times a curve across windows, for a kernel whose monomials do not cancel.

On a band the kernel is the sum of `w[j, k] * u**j * v**k`, so a window has

    sum over j and k of w[j, k] * v**k * (integral from lower(y) to upper(y) of u**j * curve(x) dx).

These moments are the same for every band, and those of neighbouring pieces simply add.
"""

import numpy as np

from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.kernels import Kernel
from fubini.integration.functions.curves.outlines import Windows
from fubini.integration.functions.curves.series import Rule, gauss, powers, rule, transform
from fubini.model.numbers import Array

_MAX_SLIVER = 32  # the ratio of a piece's width to a band's greatest thickness, up to which a difference will do


class Moments:
    """A curve and its error times the powers of u. If `graded`, the least of the results are to be accurate too."""

    def __init__(self, kernel: Kernel, curve: Curve, graded: bool) -> None:
        self.kernel, self.exponent, count = kernel, curve.exponent + kernel.exponent, kernel.weights.shape[1]
        self.nodes = nodes = rule(curve.terms + count - 1, curve.dtype)
        self.widths, self.graded, pieces = curve.widths, graded, len(curve.widths)
        monomials, greatest = _powers_at(kernel.in_frame(curve.points, 0), nodes, count)
        values = transform(curve.series, nodes.to_values[: curve.terms])
        self.values = (values[:, :, None] * monomials[:, None]).reshape(pieces, 2 * count, -1)
        self.means = self.values.reshape(-1, len(nodes.nodes)) @ nodes.to_means
        self.means = self.means.reshape(2, *self.values.shape).transpose(1, 0, 2, 3)
        self.noise = greatest * curve.noise[:, None]
        self.masses = np.zeros((pieces + 1, 3 * count), curve.dtype)  # a window may end after the last piece
        means = np.concatenate([transform(self.values, nodes.weights), self.noise], axis=1)
        np.multiply(means, curve.widths[:, None], out=self.masses[:-1])

    def across(self, windows: Windows) -> tuple[Array, Array]:
        """Return the integrals and their errors by window, those and node; and the greatest rounding of each."""
        kernel, (moments, noise) = self.kernel, self._moments(windows)
        monomials, greatest = _powers_at(kernel.in_frame(windows.points, 1), windows.nodes, kernel.weights.shape[2])
        coefficients = kernel.weights.take(windows.bands, 0)
        weights = coefficients @ monomials.take(windows.pieces, 0)
        values = np.einsum("wcjq,wjq->wcq", moments.reshape(len(weights), 2, *weights.shape[1:]), weights)
        if kernel.signs is not None:
            values[:, 1] *= kernel.signs[windows.bands, None]
        return values, np.einsum("wjk,wj,wk->w", abs(coefficients), noise, greatest.take(windows.pieces, 0))

    def _moments(self, windows: Windows) -> tuple[Array, Array]:
        """Return the moments by window, channel and node, and their greatest rounding by window and power."""
        count, (firsts, lasts), thin = self.noise.shape[1], windows.whole, windows.thin
        whole = np.add.reduceat(self.masses, windows.whole.T.ravel())[::2]
        whole[firsts == lasts] = 0
        whole[thin] = -self.masses.take(lasts[thin], 0)  # the two parts cover that piece, and the window once more
        moments, upper = windows.parts(self.means)
        moments += upper
        moments += whole[:, :-count, None]
        longest = np.maximum(windows.gaps[..., :1], windows.gaps[..., -1:])
        parts = longest * self.noise.take(windows.crossed, 0, mode="clip")
        noise = abs(whole[:, -count:]) + parts[1].take(windows.sides[0], 0) + parts[0].take(windows.sides[1], 0)
        if len(thin) and (self.graded or self._has_slivers(windows)):
            fractions, weights = gauss(len(self.nodes.nodes) // 2 + 1, self.kernel.dtype)
            values = windows.between(transform(self.values, self.nodes.to_series), fractions)
            moments[thin] = transform(values, weights) * windows.thickness[:, None]
            noise[thin] = self.noise[lasts[thin]] * np.maximum(windows.thickness[:, :1], windows.thickness[:, -1:])
        return moments, noise

    def _has_slivers(self, windows: Windows) -> bool:
        """Tell whether a band is thin all along, and not only where it ends in a corner."""
        widest = max(self.widths[windows.whole[1, windows.thin]].tolist())
        thicknesses = self.kernel.outline.thicknesses(set(windows.bands[windows.thin].tolist()))
        return bool(min(map(max, thicknesses.tolist())) * _MAX_SLIVER < widest)


def _powers_at(points: Array, nodes: Rule, count: int) -> tuple[Array, Array]:
    """Return the first powers at the nodes between some points, by piece, power and node; and their greatest sizes."""
    values, sizes = np.array([points[:-1], points[1:]]).T.dot(nodes.shares), abs(points)
    return powers(values, count).transpose(1, 0, 2), powers(np.maximum(sizes[:-1], sizes[1:]), count).T

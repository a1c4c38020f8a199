"""Weights whose terms cannot cancel, which floats evaluate with a small *relative* error, also near their zeros."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from flint import fmpq, fmpq_poly

from fubini.integration.functions.curves.series import Rule
from fubini.model.numbers import Array, rounded

# Of a factor, which lengthens each series of the product; and of pieces, which are converted at every use.
_MAX_DEGREE, _MAX_PIECES = 12, 8
_RANGE = fmpq(10**15)  # of coefficients and bounds, within which no term overflows


class Monomials:
    """An exact factor of a curve. It is evaluated on the product's grid, and never fitted on its own."""

    exponent = settled = 0

    def __init__(self, points: Sequence[fmpq], rows: Sequence[Sequence[Any]], dtype: Any) -> None:
        self.points, self.coefficients, self.terms = np.fromiter(points, object), rounded(rows, dtype), len(rows[0])
        self.alive, self.noise = np.array(list(map(any, rows))), np.zeros(len(rows))

    @classmethod
    def of(cls, points: Sequence[fmpq], polynomials: Sequence[fmpq_poly], dtype: Any) -> "Monomials | None":
        """Return a piecewise polynomial in this form, if it is small and none of its terms is ever negative."""
        terms = max(map(len, polynomials))
        if not 0 < terms <= _MAX_DEGREE + 1 or len(polynomials) > _MAX_PIECES:
            return None
        rows: list[list[Any]] = [[*polynomial.coeffs(), *[0] * (terms - len(polynomial))] for polynomial in polynomials]
        sizes = [c for row in rows for c in row if c] + [max(-points[0], points[-1])]
        if not 1 / _RANGE < min(sizes) <= max(sizes) < _RANGE:
            return None
        if any(start < 0 and any(row[1::2]) for start, row in zip(points, rows)):
            return None
        return cls(points, rows, dtype)

    def resample(self, points: Array, widths: Array, ranks: Array, nodes: Rule) -> tuple[Array, Array]:
        """Do as `Curve.resample` does.

        By Horner's rule, whose relative error is at most `2 * terms * eps` where no terms cancel.
        """
        pieces = np.arange(len(ranks) - 1).repeat(ranks[1:] - ranks[:-1])
        coefficients, ends = self.coefficients.take(pieces, 0), rounded(points, widths.dtype)
        x = np.array([ends[:-1], ends[1:]]).T.dot(nodes.shares)
        values = coefficients[:, -1:]
        for k in reversed(range(self.terms - 1)):
            values = values * x + coefficients[:, k, None]
        both = np.empty((len(x), 2, x.shape[1]), x.dtype)
        both[:, 0], both[:, 1] = values, values * (2 * self.terms * np.finfo(x.dtype).eps)
        return both, pieces

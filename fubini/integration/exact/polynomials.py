"""FLINT's polynomials on numbered axes. FLINT cannot be interrupted, so large operations are done in steps."""

import functools
import math
from collections.abc import Iterable
from typing import Any, TypeVar

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx, fmpq_poly, fmpz_mpoly

from fubini.budget import reserve, tick
from fubini.walk import Recursion, run

P = TypeVar("P", fmpq_mpoly, fmpz_mpoly, fmpq_poly)

_FEW_PAIRS = 20_000  # of terms, whose product is quick whatever their digits
_FEW_TERMS = 500  # beyond which Horner's rule is faster than FLINT's own composition
_STEP_BYTES = 2**24  # of a dense product that takes about a quarter of a second
_STEP_WORK = 2 * 10**7  # products of words in a sparse one that takes as long


@functools.cache
def context(dimension: int) -> fmpq_mpoly_ctx:
    """Return the ring of polynomials on numbered axes. A small ring is many times faster than one for the model."""
    return fmpq_mpoly_ctx.get(("x", dimension))


def times(left: P, right: P) -> P:
    """Return a product, within the budget."""
    return left * right if len(left) * len(right) <= _FEW_PAIRS else run(_times(left, right))


def _times(left: Any, right: Any) -> Recursion[Any]:
    """Multiply at once, or else as (low + x**k * high) * right, on the axis of the greatest degree."""
    tick()
    if not left or not right:
        return left * right
    (ours, our_total, our_bits), (theirs, their_total, their_bits) = _shape(left), _shape(right)
    pairs, words = len(left) * len(right), 1 + (our_bits + their_bits) // 64
    dense = math.prod([a + b + 1 for a, b in zip(ours, theirs)])
    reserve(min(pairs, dense, math.comb(our_total + their_total + len(ours), len(ours))) * (32 + 16 * words))
    if pairs * words <= _STEP_WORK or dense * 8 * words <= _STEP_BYTES:
        return left * right
    if max(ours) < max(theirs):
        left, right, ours = right, left, theirs
    axis, half = ours.index(max(ours)), (max(ours) + 1) // 2
    if isinstance(left, fmpq_poly):
        high = (yield _times(left.right_shift(half), right)).left_shift(half)
        return high + (yield _times(left.truncate(half), right))
    high, low = divmod(left, shift := left.context().gen(axis) ** half)
    return (yield _times(high, right)) * shift + (yield _times(low, right))


def _shape(polynomial: Any) -> tuple[list[int], int, int]:
    """Return the degree on each axis, the total degree, and about the bits of a coefficient."""
    if isinstance(polynomial, fmpq_poly):
        return [polynomial.degree()], polynomial.degree(), polynomial.numer().height_bits()
    probes = [polynomial.coefficient(k * (len(polynomial) - 1) // 4) for k in range(5)]
    return list(map(int, polynomial.degrees())), int(polynomial.total_degree()), max([c.height_bits() for c in probes])


def substituted(polynomial: fmpq_mpoly, images: dict[int, fmpq_mpoly]) -> fmpq_mpoly:
    """Replace some axes by polynomials, of which none has another of those axes."""
    axes = polynomial.context().gens()
    if len(polynomial) <= _FEW_TERMS and polynomial.total_degree() * len(axes) <= 64:
        return polynomial.compose(*[images.get(i, x) for i, x in enumerate(axes)])
    for axis, image in images.items():
        rest, polynomial = polynomial, polynomial * 0
        for k in range(int(rest.degrees()[axis]), -1, -1):
            tick()
            coefficient, rest = divmod(rest, axes[axis] ** k)
            polynomial = times(polynomial, image) + coefficient
    return polynomial


def moved(polynomial: fmpq_mpoly, placements: Iterable[tuple[fmpq, fmpq]]) -> fmpq_mpoly:
    """Return p(origin + unit * t), given an origin and a unit for each axis."""
    axes = polynomial.context().gens()
    images = {i: origin + unit * axes[i] for i, (origin, unit) in enumerate(placements) if origin or unit != 1}
    return substituted(polynomial, images) if images else polynomial


def univariate(polynomial: fmpq_mpoly, axis: int = 0) -> fmpq_poly:
    """Convert a polynomial in one axis."""
    coefficients: list[Any] = [0] * int(polynomial.total_degree() + 1)
    for exponents, coefficient in zip(polynomial.monoms(), polynomial.coeffs()):
        coefficients[exponents[axis]] = coefficient
    return fmpq_poly(coefficients)


def on_axis(polynomial: fmpq_poly, axis: int, dimension: int) -> fmpq_mpoly:
    """Convert a polynomial of one real to one in several."""
    before, after = (0,) * axis, (0,) * (dimension - axis - 1)
    return context(dimension).from_dict({(*before, k, *after): c for k, c in enumerate(polynomial.coeffs()) if c})

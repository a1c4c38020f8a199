"""FLINT's polynomials on numbered axes. FLINT cannot be interrupted, so large operations are done in steps."""

import functools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx, fmpq_poly, fmpz_mpoly

from fubini.model.numbers import Array, magnitude, rounded
from fubini.model.terms import Add, Call, Parameter, Polynomial, Power, Term, subterms, variables
from fubini.runtime.budget import reserve, tick
from fubini.runtime.walk import Recursion, postorder, run

P = TypeVar("P", fmpq_mpoly, fmpz_mpoly, fmpq_poly)
V = TypeVar("V", bound=Hashable)
R = TypeVar("R")

_TERMS_AT_ONCE = 2**13  # that are converted between looks at the budget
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
    """Replace some axes by polynomials, of which none has another of those axes.

    A large polynomial goes by Horner's rule on each axis, `p <- p * image + coefficient`, which heeds the budget.
    """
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


def framed(polynomial: fmpq_mpoly, frames: Iterable[tuple[fmpq, int]]) -> fmpq_mpoly:
    """Return a polynomial in the coordinates of some frames, whose units are powers of two."""
    return moved(polynomial, [(origin, fmpq(2) ** unit) for origin, unit in frames])


def from_term(term: Polynomial, names: Sequence[str]) -> fmpq_mpoly:
    """Convert a polynomial term to one on the axes `names`."""
    coefficients = {}
    for monomial, coefficient in term.coefficients.items():
        exponents = [0] * len(names)
        for name, exponent in monomial:
            exponents[names.index(name)] = exponent
        coefficients[tuple(exponents)] = coefficient
    return context(len(names)).from_dict(coefficients)


def multiply_out(
    root: V,
    parts: Callable[[V], tuple[Sequence[V], bool]],
    leaf: Callable[[V], R],
    known: dict[V, R],
    multiply: Callable[[R, R], R],
) -> R:
    """Return the polynomial of a graph of sums and products, in any ring, and record those of its vertices.

    `parts` gives the operands of a vertex, and whether it is their product.
    """
    for vertex in postorder((root,), lambda vertex: parts(vertex)[0], known):
        operands, is_product = parts(vertex)
        values = [known[operand] for operand in operands] or [leaf(vertex)]
        known[vertex] = functools.reduce(multiply if is_product else operator.add, values)
    return known[root]


def expand(term: Term, limit: float) -> Polynomial | None:
    """Multiply an expression out. Return None if it has conditions, or a step would make over `limit` monomials."""
    if type(term) is Polynomial or any(part.is_formula or type(part) in (Parameter, Call) for part in subterms(term)):
        return term if type(term) is Polynomial else None
    names = sorted(variables(term)[0])

    def parts(part: Any) -> tuple[Sequence[Any], bool]:
        return part.args * (part.exponent if type(part) is Power else 1), type(part) is not Add

    def product(left: fmpq_mpoly, right: fmpq_mpoly) -> fmpq_mpoly:
        if len(left) * len(right) > limit:
            raise OverflowError
        return times(left, right)

    try:
        polynomial = multiply_out(term, parts, lambda leaf: from_term(cast(Polynomial, leaf), names), {}, product)
    except OverflowError:
        return None
    return Polynomial({tuple([(x, int(k)) for x, k in zip(names, m) if k]): c for m, c in polynomial.terms()})


def expanded(term: Term) -> Polynomial:
    """Multiply out an expression that has no conditions and no calls, however long that makes it."""
    return cast(Polynomial, expand(term, math.inf))


def in_floats(polynomials: Sequence[fmpq_mpoly], dimension: int, dtype: Any = "float64") -> "FloatTerms":
    """Round some polynomials, each divided by a power of two that brings its greatest coefficient near one."""
    owners = np.arange(len(polynomials)).repeat(list(map(len, polynomials)))
    reserve((64 + 8 * dimension) * len(owners))
    exponents, values, scales = np.empty((len(owners), dimension), np.int64), list[fmpq](), []
    for polynomial in polynomials:
        coefficients = polynomial.coeffs()
        scales.append(max(map(magnitude, coefficients), default=0))
        unit = fmpq(2) ** scales[-1]
        for start in range(0, len(coefficients), _TERMS_AT_ONCE):
            tick()
            rows = range(start, min(start + _TERMS_AT_ONCE, len(coefficients)))
            exponents[len(values) : len(values) + len(rows)] = [list(map(int, polynomial.monomial(i))) for i in rows]
            values += [coefficients[i] / unit for i in rows]
    return FloatTerms(owners, exponents, rounded(values, dtype), scales)


class FloatTerms(NamedTuple):
    """Terms of some polynomials: the i-th adds `coefficients[i] * 2**scales[owner] * x**exponents[i]` to one."""

    owners: Array
    exponents: Array
    coefficients: Array
    scales: list[int]

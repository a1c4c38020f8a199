"""Integrals of polynomials over a polytope, by recursion over its faces.

For a face F of dimension k with a vertex v, its *apex*, Euler's identity gives the moment M of a monomial x**a as

    (k + |a|) M(F, a) = sum over facets G of height(v, G) M(G, a) + sum over axes i of a[i] v[i] M(F, a - e[i]).

Facets through the apex have no height and are skipped. In the positive orthant every term is positive, so rounding
errors stay relative.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mpoly

from fubini.errors import Imprecise
from fubini.geometry.polytopes import Hull, Polytope
from fubini.integration.functions.regions.lattices import (
    MAX_CANCELLATION,
    ExactLattice,
    Frames,
    Lattice,
    RoundedLattice,
)
from fubini.model.numbers import EPSILON, TINY, Array
from fubini.model.polynomials import in_floats
from fubini.runtime.budget import reserve, tick


class Slice(NamedTuple):
    """The monomials of one degree, and how they reduce: on each axis, where `a - e[i]` is in the slice below."""

    exponents: Array
    reduced: Array


class Integrand:
    """Some framed polynomials as floats, with all the monomials that divide their own, by degree."""

    def __init__(self, polynomials: Sequence[fmpq_mpoly], dimension: int) -> None:
        owners, monomials, coefficients, self.exponents = in_floats(polynomials, dimension)
        if abs(coefficients).min() < TINY:
            raise Imprecise
        self.axes = np.flatnonzero(monomials.any(axis=0))
        self.slices, places = _slices(monomials[:, self.axes])
        self.size = sum([each.exponents.shape[1] for each in self.slices])
        self.terms = owners, places, coefficients


def _slices(monomials: Array) -> tuple[list[Slice], Array]:
    """Return the divisors of some monomials by degree, and where in all of them, end to end, each monomial is."""
    radices = monomials.max(axis=0) + 1
    if np.log2(radices).sum() > 62:
        raise Imprecise
    strides = np.cumprod([1, *radices], dtype=np.int64)[:-1]
    own_keys, degrees = monomials @ strides, monomials.sum(axis=1)
    top = int(degrees.max())
    keys, slices = np.unique(own_keys[degrees == top]), []
    places, from_end = np.empty(len(monomials), np.intp), 0
    for degree in range(top, -1, -1):
        tick()
        exponents, reduced = keys // strides[:, None] % radices[:, None], keys - strides[:, None]
        from_end += len(keys)
        places[degrees == degree] = keys.searchsorted(own_keys[degrees == degree]) - from_end
        keys = np.sort(np.concatenate([reduced[exponents > 0], own_keys[degrees == degree - 1]]), kind="stable")
        keys = keys[np.diff(keys, prepend=-1) > 0]
        slices.append(Slice(exponents, np.minimum(keys.searchsorted(reduced), max(len(keys) - 1, 0))))
    return slices[::-1], places + from_end


def moments(lattice: Lattice, axes: Array, slices: Sequence[Slice], absolute: bool = False) -> Iterator[list[Array]]:
    """Yield for each degree the moments, by monomial and face, of the faces of each dimension from zero up."""
    vertices = (abs(lattice.vertices) if absolute else lattice.vertices)[:, axes].T
    levels = lattice.levels[::-1]
    apexes = [vertices[:, None, level.apexes] for level in levels]
    lower: list[Array] = []
    for degree, (exponents, reduced) in enumerate(slices):
        tick()
        reserve(8 * exponents.size * max([len(level.facets) for level in levels]))
        current: list[Array] = []
        for dimension, level in enumerate(levels):
            if dimension:
                total = np.add.reduceat(current[-1].take(level.facets, 1) * level.heights, level.starts, axis=1)
            else:
                total = np.zeros((1, 1), vertices.dtype) if degree else lattice.weights[None]
            if degree:
                steps = lower[dimension].take(reduced, axis=0)
                steps *= apexes[dimension]
                total = total + np.einsum("ia,iaf->af", exponents.astype(steps.dtype), steps)
            current.append(total / max(dimension + degree, 1))
        yield current
        lower = current


def integrate_polytopes(
    polytopes: Sequence[Polytope], frames: Frames, integrand: Integrand, on: Array
) -> list[tuple[float, float, int]]:
    """Return the integral of each polynomial and a bound on its error, with the power of two that scales both.

    Polynomial i is integrated over each polytope j for which `on[i, j]` holds. The integral is the sum of
    `c[a] * M(polytope, a)`. In d dimensions and at degree n, the error is

        EPSILON * (d * MAX_CANCELLATION + 4 * (n + 1)) * sum of |c[a]| * S(a),

    for one slack in each dimension and a few roundings at each degree. S is the same recursion on the absolute values
    of the vertices. Raises `Imprecise` if a moment leaves the range of floats.
    """
    owners, places, coefficients = integrand.terms
    with np.errstate(all="ignore"):
        lattice = RoundedLattice(polytopes, frames)

        def by_term(absolute: bool) -> Array:
            tops = [levels[-1] for levels in moments(lattice, integrand.axes, integrand.slices, absolute)]
            return (np.concatenate(tops)[places] * on[owners]).sum(axis=1)  # type: ignore[no-any-return]

        signed = by_term(absolute=False)
        sizes = by_term(absolute=True) if (lattice.vertices[:, integrand.axes] < 0).any() else signed
    if not np.isfinite(sizes).all() or sizes.min() < 1e-280:
        raise Imprecise
    roundings = len(frames) * MAX_CANCELLATION + 4 * len(integrand.slices)
    values, errors = coefficients * signed, abs(coefficients) * sizes * (EPSILON * roundings)
    ends = owners.searchsorted(np.arange(len(on) + 1)).tolist()
    return [
        (float(values[start:end].sum()), float(errors[start:end].sum()), lattice.exponent + exponent)
        for start, end, exponent in zip(ends, ends[1:], integrand.exponents)
    ]


def integrate_exactly(hull: Hull, polynomials: Sequence[fmpq_mpoly]) -> list[fmpq]:
    """Return the integral of each of some polynomials, which are in the hull's own coordinates."""
    size = len(hull.vertices[0]) - 1
    monomials = np.array([[0] * size, *[list(map(int, m)) for p in polynomials for m in p.monoms()]], np.int64)
    axes = np.flatnonzero(monomials.any(axis=0))
    slices, places = _slices(monomials[:, axes])
    tops = np.concatenate([levels[-1][:, 0] for levels in moments(ExactLattice(hull), axes, slices)])
    values = iter(tops[places[1:]])
    return [sum([c * next(values) for c in polynomial.coeffs()], fmpq(0)) for polynomial in polynomials]

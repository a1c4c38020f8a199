"""Integrals of polynomials over a polytope, by recursion over its faces.

For a face F of dimension k with a vertex v, its *apex*, Euler's identity gives the moment M of a monomial x**a as

    (k + |a|) M(F, a) = sum over facets G of height(v, G) M(G, a) + sum over axes i of a[i] v[i] M(F, a - e[i]).

Facets through the apex have no height and are skipped. In the positive orthant every term is positive, so rounding
errors stay relative. A face is measured by the delta functions of its planes, which needs no projection: a height is
then just a constraint's slack, and a vertex weighs one over its determinant.
"""

from collections.abc import Iterator, Sequence
from operator import mul
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mpoly

from fubini.errors import Imprecise
from fubini.geometry.polytopes import Polytope
from fubini.model.numbers import EPSILON, TINY, Array, magnitude, rounded
from fubini.model.polynomials import in_floats
from fubini.runtime.budget import reserve, tick

Frames = Sequence[tuple[fmpq, int]]

_TWO = fmpq(2)
# In a slack, before it is computed exactly: a lower limit tightens the error, at more exact work.
_MAX_CANCELLATION = 2.0**8
_CHUNK = 2**17  # words in one array of `_meet`, which is 1 MiB, so that it stays in the cache
_MAX_UNIT = 500  # binary orders of magnitude, within which a vertex can be rounded before it is scaled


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
        slices.append(Slice(exponents.astype(float), np.minimum(keys.searchsorted(reduced), max(len(keys) - 1, 0))))
    return slices[::-1], places + from_end


class Stratum(NamedTuple):
    """The faces of one dimension. Those of their facets that have a height are listed face by face, from `starts`."""

    apexes: Array
    starts: Array
    facets: Array
    heights: Array


class Lattice:
    """The faces of a polytope that the recursion reaches, from the polytope itself down to its vertices."""

    def __init__(self, polytope: Polytope, frames: Frames) -> None:
        self.polytope, self.frames = polytope, frames
        self.exponent = sum([unit for _, unit in frames])
        self._place_vertices()
        masks = np.array(polytope.masks, np.int64 if len(polytope.halfspaces) < 63 else object)
        bits = np.array([1 << j for j in range(len(polytope.halfspaces))], masks.dtype)
        tight = masks[:, None] & bits != 0
        self._measure_slacks(tight)
        order = np.lexsort(self.vertices.T)
        self.levels = [level._replace(apexes=order[level.apexes]) for level in self._descend(tight[order], bits, order)]

    def _place_vertices(self) -> None:
        exact = np.array(self.polytope.vertices, object)
        numerators, self._determinants = exact[:, :-1], exact[:, -1]
        if any(origin or abs(unit) > _MAX_UNIT for origin, unit in self.frames):
            origins, units = zip(*[(origin, fmpq(2) ** unit) for origin, unit in self.frames])
            self.vertices = rounded((numerators * fmpq(1) / self._determinants[:, None] - origins) / units)
        else:
            points = numerators / self._determinants[:, None]
            self.vertices = np.ldexp(points.astype(float), [-unit for _, unit in self.frames])

    def _measure_slacks(self, tight: Array) -> None:
        """Find the slack of each constraint, scaled to about unit size, at each vertex; and the vertices' weights."""
        rows, sizes = [], []
        for *normal, constant in self.polytope.halfspaces:
            row = [a * fmpq(2) ** unit for a, (_, unit) in zip(normal, self.frames)]
            row.append(constant + sum([a * origin for a, (origin, _) in zip(normal, self.frames) if origin], fmpq(0)))
            sizes.append(max([magnitude(a) for a in row[:-1] if a]))
            rows.append([a / fmpq(2) ** sizes[-1] for a in row])
        planes = rounded(rows)
        self.slacks = self.vertices @ planes[:, :-1].T + planes[:, -1]
        scale = abs(self.vertices) @ abs(planes[:, :-1]).T + abs(planes[:, -1])
        for i, j in zip(*((self.slacks * _MAX_CANCELLATION < scale) & ~tight).nonzero()):
            vertex = self.polytope.vertices[i]
            self.slacks[i, j] = fmpq(sum(map(mul, self.polytope.halfspaces[j], vertex)), vertex[-1]) / _TWO ** sizes[j]
        shifts = (tight @ sizes - self.exponent).tolist()
        self.weights = rounded([_TWO**shift / w for shift, w in zip(shifts, self._determinants)])

    def _descend(self, tight: Array, bits: Array, order: Array) -> Iterator[Stratum]:
        """Yield the levels. A face is the set of its vertices, as bits, and its apex is the first of them."""
        padded = np.zeros((len(bits) + 1, -(-len(tight) // 64) * 64), bool)
        padded[:-1, : len(tight)], padded[-1, : len(tight)] = tight.T, True
        sets = np.packbits(padded, axis=1, bitorder="little").view("<u8").T
        on_plane, faces = sets[:, :-1], sets[:, -1:]
        masks, apexes = np.zeros(1, bits.dtype), np.zeros(1, np.intp)
        for _ in self.frames:
            face, plane = (_meet(faces, on_plane) & ~tight[apexes]).nonzero()
            masks, first, facets = np.unique(masks[face] | bits[plane], return_index=True, return_inverse=True)
            yield Stratum(
                apexes, face.searchsorted(np.arange(len(apexes))), facets, self.slacks[order[apexes[face]], plane]
            )
            reserve(16 * len(first) * len(faces))
            faces = faces[:, face[first]] & on_plane[:, plane[first]]
            word = (faces != 0).argmax(axis=0)
            lowest = faces[word, np.arange(len(word))]
            apexes = word * 64 + np.bitwise_count((lowest - np.uint64(1)) & ~lowest)
        yield Stratum(apexes, *[np.empty(0, np.intp)] * 3)

    def moments(self, integrand: Integrand, absolute: bool = False) -> Iterator[list[Array]]:
        """Yield for each degree the moments, by monomial and face, of the faces of each dimension from zero up."""
        vertices = (abs(self.vertices) if absolute else self.vertices)[:, integrand.axes].T
        levels = self.levels[::-1]
        apexes = [vertices[:, None, level.apexes] for level in levels]
        lower: list[Array] = []
        for degree, (exponents, reduced) in enumerate(integrand.slices):
            tick()
            reserve(8 * exponents.size * max([len(level.facets) for level in levels]))
            current: list[Array] = []
            for dimension, level in enumerate(levels):
                if dimension:
                    total = np.add.reduceat(current[-1].take(level.facets, 1) * level.heights, level.starts, axis=1)
                else:
                    total = np.zeros((1, 1)) if degree else self.weights[None, level.apexes]
                if degree:
                    steps = lower[dimension].take(reduced, axis=0)
                    steps *= apexes[dimension]
                    total = total + np.einsum("ia,iaf->af", exponents, steps)
                current.append(total / max(dimension + degree, 1))
            yield current
            lower = current


def integrate_polytope(polytope: Polytope, frames: Frames, integrand: Integrand) -> list[tuple[float, float, int]]:
    """Return the integral of each polynomial and a bound on its error, with the power of two that scales both.

    The integral is the sum of `c[a] * M(polytope, a)`. In d dimensions and at degree n, the error is

        EPSILON * (d * _MAX_CANCELLATION + 4 * (n + 1)) * sum of |c[a]| * S(a),

    for one slack in each dimension and a few roundings at each degree. S is the same recursion on the absolute values
    of the vertices. Raises `Imprecise` if a moment leaves the range of floats.
    """
    lattice = Lattice(polytope, frames)
    with np.errstate(all="ignore"):
        moments = sizes = np.concatenate([levels[-1][:, 0] for levels in lattice.moments(integrand)])
        if (lattice.vertices[:, integrand.axes] < 0).any():
            sizes = np.concatenate([levels[-1][:, 0] for levels in lattice.moments(integrand, absolute=True)])
    if not np.isfinite(sizes).all() or sizes.min() < 1e-280:
        raise Imprecise
    roundings = len(frames) * _MAX_CANCELLATION + 4 * len(integrand.slices)
    owners, places, coefficients = integrand.terms
    results = []
    for owner, exponent in enumerate(integrand.exponents):
        own, weights = places[owners == owner], coefficients[owners == owner]
        error = abs(weights) @ sizes[own] * EPSILON * roundings
        results.append((float((weights * moments[own]).sum()), float(error), lattice.exponent + exponent))
    return results


def _meet(faces: Array, planes: Array) -> Array:
    """Tell for each face and each plane whether they share a vertex."""
    step = max(_CHUNK // planes.size, 1)
    chunks = []
    for start in range(0, faces.shape[1], step):
        tick()
        chunks.append(np.bitwise_or.reduce(faces[:, None, start : start + step] & planes[:, :, None], axis=0) != 0)
    return np.concatenate(chunks, axis=1).T

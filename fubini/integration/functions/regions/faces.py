"""Integrals of polynomials over a polytope, by recursion over its faces.

For a face F of dimension k with a vertex v, its *apex*, Euler's identity gives the moment M of a monomial x**a as

    (k + |a|) M(F, a) = sum over facets G of height(v, G) M(G, a) + sum over axes i of a[i] v[i] M(F, a - e[i]).

Facets through the apex have no height and are skipped. In the positive orthant every term is positive, so rounding
errors stay relative. A face of a simple polytope is measured by the delta functions of its planes, which needs no
projection: a height is then just a constraint's slack, and a vertex weighs one over its determinant.
"""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import mul
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mpoly

from fubini.errors import Imprecise
from fubini.geometry.polytopes import Halfspace, Hull, Polytope, Vertex
from fubini.integration.functions.regions.descents import (
    Tier,
    by_busy_planes,
    descend,
    descend_simple,
    unpacked,
    words_of,
)
from fubini.model.numbers import EPSILON, TINY, Array
from fubini.model.polynomials import in_floats
from fubini.runtime.budget import reserve, tick

Frames = Sequence[tuple[fmpq, int]]

# In a slack, before it is computed exactly: a lower limit tightens the error, at more exact work.
_MAX_CANCELLATION = 2.0**8
_SLACKS_AT_ONCE = 2**13  # whose terms stay in the cache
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
    """The faces that the recursion reaches, down to the vertices, from some simple polytopes or from one `Hull`."""

    def __init__(self, polytopes: Sequence[Polytope], frames: Frames) -> None:
        self.frames, self.exponent = frames, sum([unit for _, unit in frames])
        self._exact = [vertex for polytope in polytopes for vertex in polytope.vertices]
        self._owners = np.arange(len(polytopes)).repeat([len(polytope.masks) for polytope in polytopes])
        self.vertices = _placed(self._exact, frames)
        self._place_planes(polytopes)
        size = self._numbers.shape[1]
        masks = words_of([mask for each in polytopes for mask in each.masks], size + len(polytopes).bit_length())
        if is_hull := isinstance(polytopes[0], Hull):
            order = np.lexsort(self.vertices.T)  # in which the faces of an ordering are few
            tiers = descend(unpacked(masks[order], size), np.array(polytopes[0].halfspaces, object)[:, :-1])
        else:
            order = by_busy_planes(unpacked(masks, size), self._owners)
            tiers = descend_simple(masks[order], self._owners, size, len(frames))
        self.levels = self._measured([tier._replace(apexes=order[tier.apexes]) for tier in tiers])
        last = self.levels[-1].apexes
        self.weights = np.ones(len(last)) if is_hull else self._weights(last, unpacked(masks[last], size))

    def _place_planes(self, polytopes: Sequence[Polytope]) -> None:
        """Round the distinct planes in the frames, each divided by a power of two that makes it of about unit size."""
        numbers: dict[Halfspace, int] = {}
        self._numbers = np.zeros((len(polytopes), max([len(each.halfspaces) for each in polytopes])), np.intp)
        for row, each in zip(self._numbers, polytopes):
            row[: len(each.halfspaces)] = [numbers.setdefault(plane, len(numbers)) for plane in each.halfspaces]
        units = [unit for _, unit in self.frames]
        origins = [(axis, origin) for axis, (origin, _) in enumerate(self.frames) if origin]
        rows, sizes = [], []
        for plane in numbers:
            sizes.append(size := max([a.bit_length() + unit for a, unit in zip(plane, units) if a]) - 1)
            constant = sum([plane[axis] * origin for axis, origin in origins], fmpq(plane[-1]))
            rows.append([_quotient(a, 1, unit - size) if a else 0.0 for a, unit in zip(plane, units)])
            rows[-1].append(_quotient(int(constant.p), int(constant.q), -size))
        self._halfspaces, self._planes, self._sizes = list(numbers), np.array(rows), np.array(sizes)

    def _measured(self, tiers: Sequence[Tier]) -> list[Stratum]:
        """Give each link its height."""
        size = self._numbers.shape[1]
        pairs = [tier.apexes[tier.faces] * size + tier.planes for tier in tiers]
        reserve(9 * len(self.vertices) * size)
        slacks, is_used = np.empty(len(self.vertices) * size), np.zeros(len(self.vertices) * size, bool)
        is_used[np.concatenate(pairs)] = True
        used = is_used.nonzero()[0]
        for start in range(0, len(used), _SLACKS_AT_ONCE):
            some = used[start : start + _SLACKS_AT_ONCE]
            slacks[some] = self._slacks(*np.divmod(some, size))
        levels, units = [], np.array([unit for _, unit in self.frames])
        for tier, some in zip(tiers, pairs):
            heights = slacks[some]
            if tier.scales is not None:
                heights *= np.ldexp(tier.scales, self._sizes[tier.planes] - units[tier.axes])
            starts = tier.faces.searchsorted(np.arange(len(tier.apexes) if len(some) else 0))
            levels.append(Stratum(tier.apexes, starts, tier.facets, heights))
        return levels

    def _slacks(self, vertices: Array, planes: Array) -> Array:
        """Return the slacks of some vertices in planes of their polytopes. Those that cancel are computed exactly."""
        tick()
        planes = self._numbers[self._owners[vertices], planes]
        terms = self._planes[planes]
        terms[:, :-1] *= self.vertices[vertices]
        ones = np.ones(terms.shape[1])
        slacks = terms @ ones
        unsure = (slacks * _MAX_CANCELLATION < abs(terms) @ ones).nonzero()[0]
        for k, i, j in zip(unsure.tolist(), vertices[unsure].tolist(), planes[unsure].tolist()):
            vertex = self._exact[i]
            slacks[k] = _quotient(sum(map(mul, self._halfspaces[j], vertex)), vertex[-1], -int(self._sizes[j]))
        return slacks  # type: ignore[no-any-return]

    def _weights(self, vertices: Array, tight: Array) -> Array:
        """Return one over the determinant of the rounded planes through each of some vertices."""
        shifts = (tight * self._sizes[self._numbers][self._owners[vertices]]).sum(axis=1) - self.exponent
        return np.array([_quotient(1, self._exact[i][-1], k) for i, k in zip(vertices.tolist(), shifts.tolist())])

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
                    total = np.zeros((1, 1)) if degree else self.weights[None]
                if degree:
                    steps = lower[dimension].take(reduced, axis=0)
                    steps *= apexes[dimension]
                    total = total + np.einsum("ia,iaf->af", exponents, steps)
                current.append(total / max(dimension + degree, 1))
            yield current
            lower = current


def _quotient(p: int, q: int, shift: int) -> float:
    """Round `p / q * 2**shift`, for integers of any size."""
    try:
        return (p << shift) / q if shift > 0 else p / (q << -shift)
    except OverflowError:
        raise Imprecise from None


def _placed(vertices: Sequence[Vertex], frames: Frames) -> Array:
    """Round some vertices in the frames."""
    width = len(frames) + 1
    if not any(origin or abs(unit) > _MAX_UNIT for origin, unit in frames):
        with contextlib.suppress(OverflowError):
            rows = np.fromiter(chain.from_iterable(vertices), float, len(vertices) * width).reshape(-1, width)
            return np.ldexp(rows[:, :-1] / rows[:, -1:], [-unit for _, unit in frames])  # type: ignore[no-any-return]
    columns = []
    for axis, (origin, unit) in enumerate(frames):
        tick(1 + len(vertices) // 100)
        p, q = int(origin.p), int(origin.q)
        columns.append([_quotient(vertex[axis] * q - p * vertex[-1], q * vertex[-1], -unit) for vertex in vertices])
    return np.array(columns).T


def integrate_polytopes(
    polytopes: Sequence[Polytope], frames: Frames, integrand: Integrand, on: Array
) -> list[tuple[float, float, int]]:
    """Return the integral of each polynomial and a bound on its error, with the power of two that scales both.

    Polynomial i is integrated over each polytope j for which `on[i, j]` holds. The integral is the sum of
    `c[a] * M(polytope, a)`. In d dimensions and at degree n, the error is

        EPSILON * (d * _MAX_CANCELLATION + 4 * (n + 1)) * sum of |c[a]| * S(a),

    for one slack in each dimension and a few roundings at each degree. S is the same recursion on the absolute values
    of the vertices. Raises `Imprecise` if a moment leaves the range of floats.
    """
    owners, places, coefficients = integrand.terms
    with np.errstate(all="ignore"):
        lattice = Lattice(polytopes, frames)

        def by_term(absolute: bool) -> Array:
            moments = np.concatenate([levels[-1] for levels in lattice.moments(integrand, absolute)])
            return (moments[places] * on[owners]).sum(axis=1)  # type: ignore[no-any-return]

        moments = by_term(absolute=False)
        sizes = by_term(absolute=True) if (lattice.vertices[:, integrand.axes] < 0).any() else moments
    if not np.isfinite(sizes).all() or sizes.min() < 1e-280:
        raise Imprecise
    roundings = len(frames) * _MAX_CANCELLATION + 4 * len(integrand.slices)
    values, errors = coefficients * moments, abs(coefficients) * sizes * (EPSILON * roundings)
    ends = owners.searchsorted(np.arange(len(on) + 1)).tolist()
    return [
        (float(values[start:end].sum()), float(errors[start:end].sum()), lattice.exponent + exponent)
        for start, end, exponent in zip(ends, ends[1:], integrand.exponents)
    ]

"""The faces that the recursion of `faces` reaches, with the heights of their apexes: in floats, or in rationals.

A face of a simple polytope is measured by the delta functions of its planes, which needs no projection: a height is
then just a constraint's slack, and a vertex weighs one over its determinant. A face of a hull is measured by a
projection, and a vertex weighs one.
"""

import contextlib
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import mul
from typing import NamedTuple

import numpy as np
from flint import fmpq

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
from fubini.model.numbers import Array
from fubini.runtime.budget import reserve, tick

Frames = Sequence[tuple[fmpq, int]]

# In a slack, before it is computed exactly: a lower limit tightens the error, at more exact work.
MAX_CANCELLATION = 2.0**8
_SLACKS_AT_ONCE = 2**13  # whose terms stay in the cache
_MAX_UNIT = 500  # binary orders of magnitude, within which a vertex can be rounded before it is scaled


class Stratum(NamedTuple):
    """The faces of one dimension. Those of their facets that have a height are listed face by face, from `starts`."""

    apexes: Array
    starts: Array
    facets: Array
    heights: Array


class Lattice:
    """The faces that the recursion reaches, from the top down to the last `vertices`, which have `weights`."""

    vertices: Array
    levels: list[Stratum]
    weights: Array


class ExactLattice(Lattice):
    """The faces of a hull in rationals, in the coordinates of its halfspaces."""

    def __init__(self, hull: Hull) -> None:
        rays, planes = np.array(hull.vertices, object), np.array(hull.halfspaces, object)
        points = rays * fmpq(1) / rays[:, -1:]
        self.vertices, self.levels, slacks = points[:, :-1], [], points @ planes.T
        for tier in _descend_hull(hull, self.vertices):
            tick(len(tier.faces) // 20)
            heights = slacks[tier.apexes[tier.faces], tier.planes]
            if tier.scales:
                heights = heights * tier.scales[0].astype(object) / tier.scales[1].astype(object)
            self.levels.append(_stratum(tier, heights))
        self.weights = np.full(len(self.levels[-1].apexes), fmpq(1), object)


class RoundedLattice(Lattice):
    """The faces of some simple polytopes, or of one `Hull`, in some frames. Volumes are in units of `2**exponent`."""

    def __init__(self, polytopes: Sequence[Polytope], frames: Frames) -> None:
        self.frames, self.exponent = frames, sum([unit for _, unit in frames])
        self._exact = [vertex for polytope in polytopes for vertex in polytope.vertices]
        self._owners = np.arange(len(polytopes)).repeat([len(polytope.masks) for polytope in polytopes])
        self.vertices = _placed(self._exact, frames)
        self._place_planes(polytopes)
        size = self._numbers.shape[1]
        masks = words_of([mask for each in polytopes for mask in each.masks], size + len(polytopes).bit_length())
        if isinstance(polytopes[0], Hull):
            tiers = _descend_hull(polytopes[0], self.vertices)
        else:
            order = by_busy_planes(unpacked(masks, size), self._owners)
            tiers = _renumbered(descend_simple(masks[order], self._owners, size, len(frames)), order)
        self.levels = self._measured(tiers)
        last = self.levels[-1].apexes
        self.weights = np.ones(len(last)) if tiers[0].scales else self._weights(last, unpacked(masks[last], size))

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
                above, below, axes = tier.scales
                heights *= _quotients(above, below, self._sizes[tier.planes] - units[axes])
            levels.append(_stratum(tier, heights))
        return levels

    def _slacks(self, vertices: Array, planes: Array) -> Array:
        """Return the slacks of some vertices in planes of their polytopes. Those that cancel are computed exactly."""
        tick()
        planes = self._numbers[self._owners[vertices], planes]
        terms = self._planes[planes]
        terms[:, :-1] *= self.vertices[vertices]
        ones = np.ones(terms.shape[1])
        slacks = terms @ ones
        unsure = (slacks * MAX_CANCELLATION < abs(terms) @ ones).nonzero()[0]
        for k, i, j in zip(unsure.tolist(), vertices[unsure].tolist(), planes[unsure].tolist()):
            vertex = self._exact[i]
            slacks[k] = _quotient(sum(map(mul, self._halfspaces[j], vertex)), vertex[-1], -int(self._sizes[j]))
        return slacks  # type: ignore[no-any-return]

    def _weights(self, vertices: Array, tight: Array) -> Array:
        """Return one over the determinant of the rounded planes through each of some vertices."""
        shifts = (tight * self._sizes[self._numbers][self._owners[vertices]]).sum(axis=1) - self.exponent
        return np.array([_quotient(1, self._exact[i][-1], k) for i, k in zip(vertices.tolist(), shifts.tolist())])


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


def _descend_hull(hull: Hull, points: Array) -> list[Tier]:
    order = np.lexsort(points.T)  # in which the faces of an ordering are few
    return _renumbered(descend(hull.cone.tight[order] > 0, np.array(hull.halfspaces, object)[:, :-1]), order)


def _renumbered(tiers: Iterable[Tier], order: Array) -> list[Tier]:
    return [tier._replace(apexes=order[tier.apexes]) for tier in tiers]


def _stratum(tier: Tier, heights: Array) -> Stratum:
    starts = tier.faces.searchsorted(np.arange(len(tier.apexes) if len(heights) else 0))
    return Stratum(tier.apexes, starts, tier.facets, heights)


def _quotients(p: Array, q: Array, shifts: Array) -> Array:
    if p.dtype == object or q.dtype == object:
        return np.array(list(map(_quotient, p.tolist(), q.tolist(), shifts.tolist())))
    return np.ldexp(p / q, shifts)

"""The true vertices of a polyhedron, by the double description method, however many planes meet at each.

A polyhedron is the cone of the `(*p, w)` with `w >= 0` that meet its halfspaces. The cone is the span of some *lines*
plus the positive span of some *rays*. A ray with `w > 0` is the vertex `p / w`.
"""

import functools
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from fubini.model.numbers import Array
from fubini.runtime.budget import reserve, tick

Row: TypeAlias = tuple[int, ...]

_SHORT = 2**17
_CHUNK = 2**20  # entries in one array of pairs


class Cone(NamedTuple):
    """A cone with an interior. `tight[i, j]` is 1 if `rays[i]` is on `planes[j]`, and every line is on every plane."""

    planes: tuple[Row, ...]
    lines: Array
    rays: Array
    tight: Array

    def extent(self, axis: int) -> tuple[fmpq, fmpq] | None:
        """Return the least and the greatest value of one coordinate, or None if it is unbounded."""
        is_vertex = self.rays[:, -1] > 0
        if self.lines[:, axis].any() or self.rays[~is_vertex, axis].any():
            return None
        values = [fmpq(p, w) for p, w in self.rays[is_vertex][:, [axis, -1]].tolist()]
        return min(values), max(values)


Outcome: TypeAlias = Cone | Literal["flat", "large"]


def integers(array: Array) -> Array:
    """Return machine integers if sums of products of three entries cannot overflow, and else Python's own."""
    return array.astype(np.int64 if not array.size or abs(array).max() < _SHORT else object, copy=False)


def cone_of(halfspaces: Iterable[Row], dimension: int, max_rays: float) -> Outcome:
    """Return the cone of a polyhedron, unless that has no interior or a step leaves more than `max_rays`.

    The order decides how many rays there are on the way. Oblique planes go first, in lexicographic order, in which
    each step tends to leave something like a face of the result. Lower ends go before upper ones, lest they make a box.
    """
    distinct = sorted(set(halfspaces))
    cone = _oblique_cone(tuple(filter(is_oblique, distinct)), dimension, max_rays)
    ends = sorted([each for each in distinct if not is_oblique(each)], key=lambda each: sum(each[:-1]) < 0)
    return _intersection(cone, ends, max_rays)


def is_oblique(halfspace: Row) -> bool:
    """Tell whether a plane involves several axes."""
    return halfspace[:-1].count(0) < len(halfspace) - 2


@functools.lru_cache(maxsize=8)  # the search for bounds and the integral ask for the same one
def _oblique_cone(halfspaces: tuple[Row, ...], dimension: int, max_rays: float) -> Outcome:
    axes = np.eye(dimension + 1, dtype=np.int64)
    whole = Cone(((0,) * dimension + (1,),), axes[:-1], axes[-1:], np.zeros((1, 1), np.float32))
    return _intersection(whole, halfspaces, max_rays)


def _intersection(cone: Outcome, halfspaces: Iterable[Row], max_rays: float) -> Outcome:
    for halfspace in halfspaces:
        if isinstance(cone, Cone):
            inside = cut(cone, halfspace)
            cone = "flat" if inside is None else "large" if len(inside.rays) > max_rays else inside
    return cone


def cut(cone: Cone, halfspace: Row) -> Cone | None:
    """Return the part of a cone inside a halfspace: the cone itself if that is all, and None if it has no interior.

    Adjacent rays u and v with the slacks s > 0 > t give the new ray `s * v - t * u`.
    """
    planes, lines, rays, tight = cone
    tick(1 + rays.size // 500)
    normal = np.array(halfspace, np.int64 if max(map(abs, halfspace)) < _SHORT else object)
    slacks = rays @ normal
    if len(lines) and (lines @ normal).any():
        return _with_a_line_less(cone, halfspace, normal, slacks)
    inner, outer = (slacks > 0).nonzero()[0], (slacks < 0).nonzero()[0]
    if not len(outer) or not len(inner):
        return None if len(outer) else cone
    i, j = _adjacent(tight, inner, outer, len(halfspace) - len(lines) - 2)
    kept = slacks >= 0
    rays = np.concatenate([rays[kept], _primitive(slacks[i, None] * rays[j] - slacks[j, None] * rays[i])])
    on_planes = np.ones((len(rays), len(planes) + 1), np.float32)
    on_planes[:, :-1] = np.concatenate([tight[kept], tight[i] * tight[j]])
    on_planes[: len(rays) - len(i), -1] = slacks[kept] == 0
    return Cone((*planes, halfspace), lines, rays, on_planes)


def _with_a_line_less(cone: Cone, halfspace: Row, normal: Array, slacks: Array) -> Cone:
    """Slide all else along a line that crosses the plane until it is on it. Half of that line stays, as a ray."""
    slopes = cone.lines @ normal
    k = slopes.nonzero()[0][0]
    line, slope = cone.lines[k] * (1 if slopes[k] > 0 else -1), abs(slopes[k : k + 1])
    lines = _primitive(np.delete(slope * cone.lines - slopes[:, None] * line, k, axis=0))
    rays = np.concatenate([_primitive(slope * cone.rays - slacks[:, None] * line), line[None]])
    tight = np.ones((len(rays), len(cone.planes) + 1), np.float32)
    tight[:-1, :-1], tight[-1, -1] = cone.tight, 0
    return Cone((*cone.planes, halfspace), lines, rays, tight)


def _primitive(rows: Array) -> Array:
    return integers(rows // np.gcd.reduce(rows, axis=1)[:, None])


def _adjacent(tight: Array, inner: Array, outer: Array, rank: int) -> tuple[Array, Array]:
    """Return the pairs of rays that share an edge: they have `rank` planes or more in common, and no third ray has."""
    tight = tight[:, tight[outer].any(axis=0)]
    firsts, seconds, step = [], [], max(_CHUNK // len(tight), 1)
    for start in range(0, len(outer), step):
        rows = outer[start : start + step]
        tick(1 + len(rows) * len(inner) // 5000)
        j, i = (tight[rows] @ tight[inner].T >= rank).nonzero()
        for part in range(0, len(i), step):
            u, v = inner[i[part : part + step]], rows[j[part : part + step]]
            tick(len(u) * len(tight) // 5000)
            is_edge = ((tight[u] * tight[v]) @ (1 - tight).T == 0).sum(axis=1) == 2
            firsts.append(u[is_edge])
            seconds.append(v[is_edge])
        reserve(8 * sum(map(len, firsts)) * tight.shape[1])
    return np.concatenate([inner[:0], *firsts]), np.concatenate([outer[:0], *seconds])

"""The true vertices of a polyhedron, by the double description method, however many planes meet at each.

A polyhedron is the cone of the `(*p, w)` with `w >= 0` that meet its halfspaces. The cone is the span of some *lines*
plus the positive span of some *rays*. A ray with `w > 0` is the vertex `p / w`.
"""

import functools
import random
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from fubini.model.numbers import Array
from fubini.runtime.budget import reserve, tick

Row: TypeAlias = tuple[int, ...]

_SHORT = 2**17  # three such integers have a product that can be summed a thousand times in a machine word
_DEGENERATE, _LENIENCY = 1.25, 8  # times the planes that a ray needs, from which so many times the rays are allowed
_SAMPLED = 5  # planes for each axis
_CHUNK = 2**18  # entries in one array of pairs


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
    """Return the cone of a polyhedron, unless that has no interior or a step leaves too many rays.

    The order decides how many rays there are on the way. Oblique planes go first, in lexicographic order, in which
    each step tends to leave something like a face of the result. Lower ends go before upper ones, lest they make a box.
    """
    distinct = sorted(set(halfspaces))
    cone = _oblique_cone(tuple(filter(is_oblique, distinct)), dimension, max_rays)
    ends = sorted([each for each in distinct if not is_oblique(each)], key=lambda each: sum(each[:-1]) < 0)
    return _intersection(cone, ends, max_rays)


def enclosing_cone(halfspaces: Sequence[Row], dimension: int, max_rays: float) -> Outcome:
    """Return the cone of a few of some halfspaces, which is bounded wherever that of all of them is.

    They are a seeded sample, which tends to fit closely, and whichever others cut off a way to infinity.
    """
    shuffled = random.Random(0).sample(halfspaces, len(halfspaces))
    cone = cone_of(shuffled[: _SAMPLED * dimension], dimension, max_rays)
    for halfspace in shuffled[_SAMPLED * dimension :]:
        if isinstance(cone, Cone):
            ways = np.concatenate([cone.lines, -cone.lines, cone.rays[cone.rays[:, -1] == 0]])
            if (ways @ np.array(halfspace, object) < 0).any():
                cone = _intersection(cone, [halfspace], max_rays)
    return cone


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
            cone = "flat" if inside is None else "large" if _is_large(inside, max_rays) else inside
    return cone


def _is_large(cone: Cone, max_rays: float) -> bool:
    """Tell whether the rays are too many. Far more are worth finding if they have many planes to spare."""
    count, rank = len(cone.rays), cone.rays.shape[1] - len(cone.lines) - 1
    return count > max_rays and (count > _LENIENCY * max_rays or bool(cone.tight.sum() < _DEGENERATE * rank * count))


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
    loose, ones = 1 - tight.T, np.ones(len(tight), np.float32)
    firsts, seconds, step = [], [], max(_CHUNK // len(tight), 1)
    for start in range(0, len(outer), step):
        rows = outer[start : start + step]
        tick(1 + len(rows) * len(inner) // 5000)
        j, i = (tight[rows] @ tight[inner].T >= rank).nonzero()
        for part in range(0, len(i), step):
            u, v = inner[i[part : part + step]], rows[j[part : part + step]]
            tick(len(u) * len(tight) // 10_000)
            missed = (tight[u] * tight[v]) @ loose
            is_edge = np.minimum(missed, 1, out=missed) @ ones == len(tight) - 2
            firsts.append(u[is_edge])
            seconds.append(v[is_edge])
        reserve(8 * sum(map(len, firsts)) * tight.shape[1])
    return np.concatenate([inner[:0], *firsts]), np.concatenate([outer[:0], *seconds])

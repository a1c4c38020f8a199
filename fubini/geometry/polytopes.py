"""Exact bounded polytopes that keep their vertices, so that cutting one needs no linear program.

A vertex that lies on a cutting plane counts as lying just inside it. Every polytope is therefore *simple*: each
vertex is on exactly `dimension` facets, although vertices may coincide. Integrals are continuous in the planes, so
they are not changed, and no code has a degenerate case. Only where that, or the corners of the box, would multiply the
vertices does `enumerated` find the true ones.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from operator import mul, or_
from typing import Concatenate, Literal, ParamSpec, TypeAlias, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from flint import fmpq

from fubini.geometry.vertices import Cone, cone_of, cut
from fubini.model.terms import Atom, Box
from fubini.runtime.budget import reserve, tick

Halfspace: TypeAlias = tuple[int, ...]
"""Coprime integers `(*a, c)` that stand for `a . x + c >= 0`."""
Vertex: TypeAlias = tuple[int, ...]
"""Integers `(*p, w)` that stand for the point `p / w`, where `w` is the determinant of the facets through it."""
Sides: TypeAlias = tuple[tuple[int, int, int, int], ...]
"""For each axis of a box, the numerator and the denominator of its lower end, and those of its upper end."""

MAX_PLANES = 62  # whose masks fit a machine word, with a bit to spare
_MANY_VERTICES = 100  # from which arrays are quicker than lists

P = ParamSpec("P")
R = TypeVar("R")


class Polytope:
    """A polytope with an interior. Bit j of `masks[i]` says that `vertices[i]` is on the plane of `halfspaces[j]`."""

    __slots__ = ("__weakref__", "halfspaces", "masks", "vertices")

    def __init__(self, halfspaces: tuple[Halfspace, ...], vertices: list[Vertex], masks: list[int]) -> None:
        self.halfspaces, self.vertices, self.masks = halfspaces, vertices, masks

    def facets(self, among: int = 0) -> tuple[Halfspace, ...]:
        """Return the halfspaces that touch the polytope, or its face on the planes of the mask `among`."""
        touching = functools.reduce(or_, [mask for mask in self.masks if mask & among == among], among) ^ among
        return tuple([halfspace for j, halfspace in enumerate(self.halfspaces) if touching >> j & 1])

    def extent(self, axis: int) -> tuple[fmpq, fmpq]:
        """Return the least and the greatest value of one coordinate."""
        values = [fmpq(vertex[axis], vertex[-1]) for vertex in self.vertices]
        return min(values), max(values)


class Hull(Polytope):
    """A polytope with its true vertices, in lowest terms. Any number of planes may meet at one."""

    __slots__ = ("cone",)

    def __init__(self, cone: Cone) -> None:
        facets = cone.tight.sum(axis=0) >= cone.rays.shape[1] - 1  # with a few planes that only touch
        planes, tight = tuple(itertools.compress(cone.planes, facets)), cone.tight[:, facets]
        masks = [int.from_bytes(row, "little") for row in np.packbits(tight > 0, axis=1, bitorder="little")]
        super().__init__(planes, list(map(tuple, cone.rays.tolist())), masks)
        self.cone = cone._replace(planes=planes, tight=tight)


def cached_if_small(function: Callable[Concatenate[Polytope, P], R]) -> Callable[Concatenate[Polytope, P], R]:
    """Remember recent results on polytopes with few vertices, which recur along chains and ladders."""
    cached: Callable[..., R] = functools.lru_cache(maxsize=2**13)(function)

    @functools.wraps(function)
    def call(polytope: Polytope, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return (cached if len(polytope.masks) <= 32 else function)(polytope, *args, **kwargs)

    return call


def opposite(halfspace: Halfspace) -> Halfspace:
    """Return the other side of a plane."""
    return tuple([-a for a in halfspace])


def coprime(row: Sequence[int]) -> tuple[int, ...]:
    """Divide integers by their greatest common divisor."""
    divisor = math.gcd(*row)
    return tuple([a // divisor for a in row] if divisor > 1 else row)


@functools.lru_cache(maxsize=2**16)
def _edges(mask: int) -> tuple[int, ...]:
    """Return the edges at a vertex, each as the mask of its planes: all of the vertex's but one."""
    return tuple([mask ^ 1 << j for j in range(mask.bit_length()) if mask >> j & 1])


def _edges_between(masks: list[int], inner: list[int], outer: list[int], planes: int) -> Iterable[tuple[int, int]]:
    """Return the pairs of an inner and an outer vertex that share an edge, in the order of the inner ones."""
    if len(masks) < _MANY_VERTICES or planes > MAX_PLANES:
        far_end = {edge: j for j in outer for edge in _edges(masks[j])}
        if planes > MAX_PLANES:  # a cut then meets few of them, and few vertices have an edge on those
            met, size = functools.reduce(or_, [masks[j] for j in outer]), masks[0].bit_count() - 1
            inner = [i for i in inner if (masks[i] & met).bit_count() >= size]
        return [(i, far_end[edge]) for i in inner for edge in _edges(masks[i]) if edge in far_end]
    rest = whole = np.array(masks, np.int64)[:, None]
    columns = []
    for _ in range(masks[0].bit_count()):
        columns.append(lowest := rest & -rest)
        rest = rest ^ lowest
    edges = whole ^ np.hstack(columns)
    near, far = edges[inner].ravel(), edges[outer].ravel()
    order = np.concatenate([2 * near, 2 * far + 1]).argsort()
    ordered = np.concatenate([near, far])[order]
    is_shared = (ordered[1:] == ordered[:-1]) & (order[:-1] < len(near)) & (order[1:] >= len(near))
    i, j = order[:-1][is_shared], order[1:][is_shared] - len(near)
    order = i.argsort()
    return zip(np.take(inner, i[order] // len(columns)).tolist(), np.take(outer, j[order] // len(columns)).tolist())


@cached_if_small
def split(polytope: Polytope, halfspace: Halfspace) -> tuple[Polytope | None, Polytope | None]:
    """Return the parts inside and outside a halfspace, with None for a part that has no interior.

    An edge from a vertex u with the slack s >= 0 to a vertex v with the slack t < 0 meets the plane at `s * v - t * u`,
    in homogeneous coordinates. Two vertices share an edge if they share all their planes but one.
    """
    if halfspace in polytope.halfspaces:
        return polytope, None
    if (other := opposite(halfspace)) in polytope.halfspaces:
        return None, polytope
    if isinstance(polytope, Hull):
        inside, outside = (cut(polytope.cone, side) for side in (halfspace, other))
        if inside and outside:
            return Hull(inside), Hull(outside)
        return (polytope, None) if inside else (None, polytope)
    halfspaces, vertices, masks = polytope.halfspaces, polytope.vertices, polytope.masks
    slacks = [sum(map(mul, halfspace, vertex)) for vertex in vertices]
    if min(slacks) >= 0:
        return polytope, None
    if max(slacks) <= 0:
        return None, polytope
    tick(1 + len(vertices) * len(halfspace) // 50)
    inner = [i for i, slack in enumerate(slacks) if slack >= 0]
    outer = [i for i, slack in enumerate(slacks) if slack < 0]
    bit = 1 << len(halfspaces)
    new, new_masks = [], []
    for i, j in _edges_between(masks, inner, outer, len(halfspaces)):
        s, t, edge = slacks[i], slacks[j], masks[i] & masks[j]
        # By Sylvester's identity the divisions are exact, and leave the determinant in the last place.
        divisor = sum(map(mul, halfspaces[(masks[i] ^ edge).bit_length() - 1], vertices[j]))
        near, far = vertices[i][-1], vertices[j][-1]
        w = (s * far - t * near) // divisor
        pairs = zip(vertices[i], vertices[j])  # on most axes the edge stays on a wall, and most walls are at 0 or 1
        new.append(tuple([w if a == near and b == far else (a or b) and (s * b - t * a) // divisor for a, b in pairs]))
        new_masks.append(edge | bit)

    def side(plane: Halfspace, kept: list[int]) -> Polytope:
        return Polytope((*halfspaces, plane), [vertices[i] for i in kept] + new, [masks[i] for i in kept] + new_masks)

    return side(halfspace, inner), side(other, outer)


@cached_if_small
def clip(polytope: Polytope, halfspaces: tuple[Halfspace, ...]) -> Polytope | None:
    """Return the part inside all the halfspaces, as one object for each distinct set of points."""
    for halfspace in halfspaces:
        inside = split(polytope, halfspace)[0]
        if inside is None:
            return None
        polytope = inside
    return _by_vertices.setdefault(frozenset(map(coprime, polytope.vertices)), polytope)


_by_vertices: WeakValueDictionary[frozenset[Vertex], Polytope] = WeakValueDictionary()


def _walls(sides: Sides) -> tuple[Halfspace, ...]:
    halfspaces = []
    for axis, (low, low_unit, high, high_unit) in enumerate(sides):
        before, after = (0,) * axis, (0,) * (len(sides) - axis - 1)
        halfspaces += [(*before, low_unit, *after, -low), (*before, -high_unit, *after, high)]
    return tuple(halfspaces)


def _cuboid(sides: Sides) -> Polytope:
    reserve(2 ** min(len(sides), 64) * 40 * len(sides))
    corners, masks = np.ones((1, 1), object), [0]
    for axis, (low, low_unit, high, high_unit) in reversed(list(enumerate(sides))):
        tick(len(masks))
        ends = ((low, low_unit), (high, high_unit))
        corners = np.vstack([np.hstack([corners[:, -1:] * end, corners * unit]) for end, unit in ends])
        masks = [mask | bit << 2 * axis for bit in (1, 2) for mask in masks]
    return Polytope(_walls(sides), list(map(tuple, corners.tolist())), masks)


_small_cuboid = functools.lru_cache(maxsize=2**10)(_cuboid)


def _sides(names: Iterable[str], box: Box) -> Sides:
    return tuple([(int(low.p), int(low.q), int(high.p), int(high.q)) for low, high in map(box.__getitem__, names)])


def cuboid(names: Iterable[str], box: Box) -> Polytope:
    """Return the box of some reals, with one axis for each."""
    sides = _sides(names, box)
    return (_small_cuboid if len(sides) <= 5 else _cuboid)(sides)


def few_vertices(dimension: int, planes: int) -> int:
    """Return up to how many true vertices are quicker to find than those of a box that is cut by so many planes.

    On the way to a hull of a few points there are several vertices to a plane, and more in higher dimensions.
    """
    return int(max(2**dimension // 4, (4 if dimension < 6 else 16) * planes))


def enumerated(
    names: Iterable[str], box: Box, halfspaces: Iterable[Halfspace], max_vertices: int
) -> Hull | Literal["flat", "large"]:
    """Return the part of a box inside some halfspaces, without a visit to the box's corners."""
    return _enumerated(_sides(names, box), frozenset(halfspaces), max_vertices)


@functools.lru_cache(maxsize=8)  # each pass over a circuit asks again
def _enumerated(sides: Sides, halfspaces: frozenset[Halfspace], max_vertices: int) -> Hull | Literal["flat", "large"]:
    cone = cone_of([*halfspaces, *_walls(sides)], len(sides), max_vertices)
    return Hull(cone) if isinstance(cone, Cone) else cone


def halfspace_of(atom: Atom, names: Sequence[str], holds: bool = True) -> Halfspace:
    """Return where an inequality holds, or fails, in the space whose axes are `names`."""
    row, unit = [0] * len(names), int(atom.bound.q)
    for name, a in atom.form:
        row[names.index(name)] = -a * unit
    return (*row, int(atom.bound.p)) if holds else opposite((*row, int(atom.bound.p)))

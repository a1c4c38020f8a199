"""Exact bounded polytopes that keep their vertices, so that cutting one needs no linear program.

A vertex that lies on a cutting plane counts as lying just inside it. Every polytope is therefore *simple*: each
vertex is on exactly `dimension` facets, although vertices may coincide. Integrals are continuous in the planes, so
they are not changed, and no code has a degenerate case.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from operator import mul, or_
from typing import Concatenate, ParamSpec, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from flint import fmpq

from fubini.model.terms import Atom, Box
from fubini.runtime.budget import reserve, tick

Halfspace: TypeAlias = tuple[int, ...]
"""Coprime integers `(*a, c)` that stand for `a . x + c >= 0`."""
Vertex: TypeAlias = tuple[int, ...]
"""Integers `(*p, w)` that stand for the point `p / w`, where `w` is the determinant of the facets through it."""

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


@cached_if_small
def split(polytope: Polytope, halfspace: Halfspace) -> tuple[Polytope | None, Polytope | None]:
    """Return the parts inside and outside a halfspace, with None for a part that has no interior.

    An edge from a vertex u with the slack s >= 0 to a vertex v with the slack t < 0 meets the plane at `s * v - t * u`,
    in homogeneous coordinates. Two vertices share an edge if they share all their planes but one.
    """
    halfspaces, vertices, masks = polytope.halfspaces, polytope.vertices, polytope.masks
    slacks = [sum(map(mul, halfspace, vertex)) for vertex in vertices]
    if min(slacks) >= 0:
        return polytope, None
    if max(slacks) <= 0:
        return None, polytope
    tick(1 + len(vertices) * len(halfspace) // 50)
    inner = [i for i, slack in enumerate(slacks) if slack >= 0]
    outer = [i for i, slack in enumerate(slacks) if slack < 0]
    far_end = {edge: j for j in outer for edge in _edges(masks[j])}
    bit = 1 << len(halfspaces)
    cut, cut_masks = [], []
    for i in inner:
        for edge in filter(far_end.__contains__, _edges(masks[i])):
            j = far_end[edge]
            s, t = slacks[i], slacks[j]
            # By Sylvester's identity this division is exact, and leaves the determinant in the last place.
            divisor = sum(map(mul, halfspaces[(masks[i] ^ edge).bit_length() - 1], vertices[j]))
            cut.append(tuple([(s * b - t * a) // divisor for a, b in zip(vertices[i], vertices[j])]))
            cut_masks.append(edge | bit)

    def side(plane: Halfspace, kept: list[int]) -> Polytope:
        return Polytope((*halfspaces, plane), [vertices[i] for i in kept] + cut, [masks[i] for i in kept] + cut_masks)

    return side(halfspace, inner), side(opposite(halfspace), outer)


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


def _cuboid(sides: tuple[tuple[int, int, int, int], ...]) -> Polytope:
    dimension = len(sides)
    reserve(2 ** min(dimension, 64) * 40 * dimension)
    halfspaces = []
    for axis, (low, low_unit, high, high_unit) in enumerate(sides):
        before, after = (0,) * axis, (0,) * (dimension - axis - 1)
        halfspaces += [(*before, low_unit, *after, -low), (*before, -high_unit, *after, high)]
    vertices, masks = [], []
    ends = [((side[0], side[1], 1 << 2 * i), (side[2], side[3], 2 << 2 * i)) for i, side in enumerate(sides)]
    for corner in itertools.product(*ends):
        tick()
        determinant = math.prod([unit for _, unit, _ in corner])
        vertices.append((*[end * determinant // unit for end, unit, _ in corner], determinant))
        masks.append(sum([bit for _, _, bit in corner]))
    return Polytope(tuple(halfspaces), vertices, masks)


_small_cuboid = functools.lru_cache(maxsize=2**10)(_cuboid)


def cuboid(names: Iterable[str], box: Box) -> Polytope:
    """Return the box of some reals, with one axis for each."""
    sides = tuple([(int(low.p), int(low.q), int(high.p), int(high.q)) for low, high in map(box.__getitem__, names)])
    return (_small_cuboid if len(sides) <= 5 else _cuboid)(sides)


def halfspace_of(atom: Atom, names: Sequence[str]) -> Halfspace:
    """Return where an inequality holds, in the space whose axes are `names`."""
    row, unit = [0] * len(names), int(atom.bound.q)
    for name, a in atom.form:
        row[names.index(name)] = -a * unit
    return (*row, int(atom.bound.p))

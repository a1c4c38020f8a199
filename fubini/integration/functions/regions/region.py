"""Closed regions: integrals over several reals that are all tied to each other, which are taken cell by cell."""

import math
import operator
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple, cast

from flint import fmpq, fmpq_mpoly

from fubini.circuits import nodes
from fubini.circuits.nodes import ONE, ZERO, Decision, Node
from fubini.errors import Imprecise
from fubini.geometry.polytopes import (
    MAX_PLANES,
    Halfspace,
    Hull,
    Polytope,
    coprime,
    cuboid,
    enumerated,
    few_vertices,
    halfspace_of,
)
from fubini.geometry.vertices import is_oblique
from fubini.geometry.volumes import Bases
from fubini.integration.functions.balls import Ball, Number
from fubini.integration.functions.cells.explicit import Space
from fubini.integration.functions.regions.expansions import MAX_EXACT_DEGREE, Expansions
from fubini.integration.functions.regions.faces import Frames
from fubini.integration.functions.regions.packs import Group, integrate_groups
from fubini.integration.functions.regions.simplices import integrate_on_simplex
from fubini.model.ranges import frame
from fubini.model.terms import Box, Interval
from fubini.runtime.budget import tick
from fubini.runtime.workers import Spread, serial

_MAX_SUMMANDS = 64  # a sum's terms have fewer and larger cells apart, but there may be very many
_BATCH_VERTICES = 200_000  # about 100 MB of exact polytopes
# Lawrence's formula is quicker from so many vertices, if they have few bases. With each dimension, the faces of one
# vertex cost so many times more, and one basis costs as much as so many of those units.
_MANY_VERTICES, _FACE_GROWTH, _FACES_PER_BASIS = 1000, 1.6, 250
_FEW_MONOMIALS = 500  # which go through the faces of a simplex as quickly as through its closed form
_MANY_AXES, _PLANES_PER_AXIS = 8, 4  # short of both, cutting the box is quick whatever the polytope
# Reals that are not all tied are taken at once only from a width at which pieces are slow, and within these limits.
_WIDE, _MAX_REALS, _MAX_VERTICES, _MAX_FORKS, _MAX_MONOMIALS = 4, 100, 50_000, 3, 5000


def region_of(node: Node, box: Box, spread: Spread = serial) -> "Region | None":
    """Return a node as a region, if it is an integral that is better taken over all its reals at once.

    It must be closed, have a width of 2 or more, and integrate at most `width + 1` reals, or one more above width 3. At
    width 2 it also needs an atom on three reals, or a degree too high to multiply out exactly. With more reals, it must
    be wide, and nearly one polytope with few vertices and a weight of few monomials, as the orderings of a grid are.
    """
    if type(node) is not nodes.Integral or node.scope or node.width < 2:
        return None
    is_tied = node.integrated <= node.width + 1 + (node.width > 3)
    if not is_tied and (node.width < _WIDE or node.integrated > _MAX_REALS):
        return None
    parts = list(nodes.nodes(node))
    if any(isinstance(part, nodes.Convolution | nodes.Parameter | nodes.Known) for part in parts):
        return None
    if not is_tied:
        forks = [part for part in parts if isinstance(part, Decision | nodes.Sum) and ZERO not in part.children]
        if len(forks) > _MAX_FORKS or _monomials(node) > _MAX_MONOMIALS:
            return None
        region = Region(node, box, spread, min(4 ** (node.width + 1), _MAX_VERTICES))
        return None if region.hull == "large" else region
    oblique = any(type(part) is Decision and len(part.atom.form) > 2 for part in parts)
    return Region(node, box, spread) if oblique or node.width > 2 or node.degree > 2 * MAX_EXACT_DEGREE else None


def _monomials(root: Node) -> int:
    """Return a bound on how many monomials divide those that the leaves below a node multiply out to."""
    counts: dict[Node, int] = {}
    for node in nodes.nodes(root):
        if type(node) is nodes.Polynomial:
            count = sum([math.prod([k + 1 for _, k in monomial]) for monomial in node.term.coefficients])
        else:
            count = (math.prod if type(node) is nodes.Product else sum)([counts[child] for child in node.children])
        counts[node] = min(count, math.comb(len(node.scope) + node.integrated + node.degree, node.degree))
    return counts[root]


class _Task(NamedTuple):
    """The integral over a polytope of the product of some explicit nodes and some plain ones."""

    polytope: Polytope
    explicit: tuple[Node, ...]
    plain: tuple[Node, ...]
    summands: float


class Region:
    """The integrand of a closed node, as one explicit node over all its reals.

    The literals that hold on all of it make a polytope. That is found by its true vertices if they are at most
    `max_vertices`, or by default if that is quicker than cutting the box.
    """

    def __init__(self, node: Node, box: Box, spread: Spread, max_vertices: int = 0) -> None:
        names: set[str] = set()
        image: dict[Node, Node] = {}
        for part in nodes.nodes(node):
            children = tuple([image[child] for child in part.children])
            if part.explicit:
                image[part] = part
            elif (
                type(part) is nodes.Integral
            ):  # every path integrates the same reals, so the sign can simply be left out
                names.add(part.name)
                image[part] = children[0]
            elif type(part) is Decision:
                image[part] = Decision(part.atom, children)
            else:
                image[part] = nodes.Choice(part.name, children) if type(part) is nodes.Choice else type(part)(children)
        self.integrand, self.space = image[node], Space(sorted(names))
        self.box, self.spread = box, spread
        self.frames = [frame(box[name]) for name in self.space.names]
        self._max_vertices = max_vertices

    @cached_property
    def _walls(self) -> tuple[list[Halfspace], tuple[Node, ...]]:
        """The halfspaces outside which the integrand is zero, and its factors inside them."""
        halfspaces, factors, pending = [], [], [self.integrand]
        while pending:
            node = pending.pop()
            if type(node) is Decision and ZERO in node.children:
                holds = node.children[1] is ZERO
                halfspaces.append(halfspace_of(node.atom, self.space.names, holds))
                pending.append(node.children[not holds])
            elif type(node) is nodes.Product and not node.plain:
                pending += node.children
            else:
                factors.append(node)
        return halfspaces, tuple(factors)

    @property
    def hull(self) -> Hull | Literal["flat", "large"]:
        """The polytope of those halfspaces."""
        halfspaces, size = self._walls[0], len(self.frames)
        planes = sum(map(is_oblique, halfspaces))
        is_small = size < _MANY_AXES and planes <= _PLANES_PER_AXIS * size
        if not self._max_vertices and (not planes or is_small):
            return "large"
        return enumerated(self.space.names, self.box, halfspaces, self._max_vertices or few_vertices(size, planes))

    def cells(self, disjoint: bool = False) -> Iterator[tuple[Polytope, Node]]:
        """Yield polytopes, and plain nodes whose integrals on them add up to the whole."""
        hull, summands = self.hull, 1 if disjoint else _MAX_SUMMANDS
        if isinstance(hull, Hull):
            tasks = [_Task(hull, self._walls[1], (), summands)]
        else:
            tasks = (
                [] if hull == "flat" else [_Task(cuboid(self.space.names, self.box), (self.integrand,), (), summands)]
            )
        while tasks:
            task = tasks.pop()
            if task.explicit:
                tasks += self._step(task)
            else:
                yield task.polytope, self.space.product(task.plain)

    def _step(self, task: _Task) -> list[_Task]:
        """Follow one decision of a task or, when only sums are left, take one of them apart."""
        tick()
        polytope, pending, plain, summands = task.polytope, list(task.explicit), task.plain, task.summands
        decisions, sums = [], []
        while pending:
            node = pending.pop()
            if node is ZERO:
                return []
            if node.plain:
                plain += (node,)
            elif type(node) is nodes.Product:
                pending += node.children[::-1]
            elif type(node) is Decision:
                decisions.append(node)
            else:
                sums.append(node)
        if decisions:
            parts, rest = self.space.sides(decisions[0], polytope), (*sums, *decisions[:0:-1])
        elif len(sums) == 1 and summands > 1:
            parts, rest = [(polytope, child) for child in sums[0].children], ()
            summands /= len(parts)
        elif sums:
            parts, rest = self.space.partition(sums[0], polytope), tuple(sums[1:])
        else:
            return [_Task(polytope, (), plain, summands)]
        return [_Task(part, (*rest, node), plain, summands) for part, node in parts if node is not ZERO]

    def integrate(self, weights: Sequence[Node] = (ONE,)) -> list[Number]:
        """Return the integral with each of some further plain weights, in one pass over the cells.

        On each cell the polynomial is first averaged, exactly, along the axes that no oblique facet involves. What is
        left goes to the face recursion. An expansion's error counts times the volume of the cell's bounding box.
        """
        totals: list[Number] = [fmpq(0)] * len(weights)
        expansions = Expansions(self.space, self.frames)
        is_long = cache(lambda plain: _monomials(plain) > _FEW_MONOMIALS)
        if self._max_vertices and max(map(_monomials, weights)) > _MAX_MONOMIALS:
            raise Imprecise  # which leaves the weight to pieces
        for batch in self._batches():
            groups: dict[Hashable, Group] = {}
            errors: dict[Hashable, Sequence[fmpq]] = {}
            for facets, (polytope, plain) in batch.items():
                if is_long(plain) and (closed := self._in_closed_form(polytope, plain, weights)):
                    totals = list(map(operator.add, totals, closed))
                    continue
                extents = _straight_extents(polytope, facets)
                if (key := (plain, str(extents))) not in groups:
                    expanded = [expansions.polynomial(self.space.product((plain, weight))) for weight in weights]
                    groups[key] = Group([_averaged(polynomial, extents, self.frames) for polynomial, _ in expanded], [])
                    errors[key] = [error for _, error in expanded]
                totals = [
                    t + Ball.around(0, e * _box_volume(polytope)) if e else t for t, e in zip(totals, errors[key])
                ]
                means = groups[key].polynomials
                is_constant = all(mean.is_constant() for mean in means)
                if is_constant and (volume := _quick_volume(polytope, is_box=len(extents) == len(self.frames))):
                    totals = [t + volume * p.coefficient(0) if p else t for t, p in zip(totals, means)]
                else:
                    groups[key].polytopes.append(polytope)
            for index, ball in integrate_groups(groups.values(), self.frames, self.spread):
                totals[index] += ball
        return totals

    def _in_closed_form(self, polytope: Polytope, plain: Node, weights: Sequence[Node]) -> list[fmpq]:
        """Return the integrals over a cell if it is a simplex, on which the weights need not be multiplied out."""
        if len(corners := list(set(map(coprime, polytope.vertices)))) > len(self.frames) + 1:
            return []
        found = [integrate_on_simplex(corners, self.space.names, self.space.product((plain, w))) for w in weights]
        return [] if any(each is None for each in found) else cast(list[fmpq], found)

    def _batches(self) -> Iterator[dict[frozenset[Halfspace], tuple[Polytope, Node]]]:
        """Yield the cells by their facets, as many at a time as memory allows, with those on one polytope merged."""
        batch: dict[frozenset[Halfspace], tuple[Polytope, Node]] = {}
        vertices = 0
        for polytope, plain in self.cells():
            key = frozenset(polytope.facets())
            vertices += 0 if key in batch else len(polytope.masks)
            batch[key] = polytope, self.space.combine(nodes.Sum, batch[key][1], plain) if key in batch else plain
            if vertices > _BATCH_VERTICES:
                yield batch
                batch, vertices = {}, 0
                self.space.splits.clear()
        yield batch


def _straight_extents(polytope: Polytope, facets: Iterable[Halfspace]) -> dict[int, Interval]:
    """Return the range of each axis that no oblique facet involves. Integrating along it is exact and cheap."""
    axes = list(range(len(polytope.vertices[0]) - 1))
    for facet in facets:
        if axes and is_oblique(facet):
            axes = [axis for axis in axes if not facet[axis]]
    return {axis: polytope.extent(axis) for axis in axes}


def _quick_volume(polytope: Polytope, is_box: bool) -> Number | None:
    """Return the volume of a polytope, if there is a quicker way to it than by its faces."""
    if is_box:
        return _box_volume(polytope)
    if isinstance(polytope, Hull) or len(polytope.masks) < _MANY_VERTICES or len(polytope.halfspaces) > MAX_PLANES:
        return None
    faces = len(polytope.masks) * _FACE_GROWTH ** (len(polytope.vertices[0]) - 1)
    return Ball(*bases.volume()) if faces > _FACES_PER_BASIS * len(bases := Bases(polytope)) else None


def _box_volume(polytope: Polytope) -> fmpq:
    """Return the volume of a polytope's bounding box."""
    extents = map(polytope.extent, range(len(polytope.vertices[0]) - 1))
    return math.prod([high - low for low, high in extents], start=fmpq(1))


def _averaged(polynomial: fmpq_mpoly, extents: dict[int, Interval], frames: Frames) -> fmpq_mpoly:
    """Replace a framed polynomial by its mean `(P(high) - P(low)) / (high - low)` along each of some axes."""
    for axis, extent in extents.items():
        origin, unit = frames[axis]
        (low, high), primitive = [(end - origin) / fmpq(2) ** unit for end in extent], polynomial.integral(axis)
        polynomial = (primitive.subs({axis: high}) - primitive.subs({axis: low})) / (high - low)
    return polynomial

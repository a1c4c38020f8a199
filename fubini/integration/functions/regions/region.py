"""Closed regions: integrals over several reals that are all tied to each other, which are taken cell by cell."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from flint import fmpq, fmpq_mpoly

from fubini.circuits import nodes
from fubini.circuits.nodes import ONE, ZERO, Decision, Node
from fubini.geometry.polytopes import Halfspace, Polytope, cuboid
from fubini.integration.functions.balls import Ball, Number
from fubini.integration.functions.cells.explicit import Space
from fubini.integration.functions.regions.expansions import MAX_EXACT_DEGREE, Expansions
from fubini.integration.functions.regions.faces import Frames, Integrand, integrate_polytope
from fubini.model.ranges import frame
from fubini.model.terms import Box, Interval
from fubini.runtime.budget import tick
from fubini.runtime.workers import Spread, serial

_MAX_SUMMANDS = 64  # a sum's terms have fewer and larger cells apart, but there may be very many
_BATCH_VERTICES = 200_000  # about 100 MB of exact polytopes
_MIN_SENT = 4000  # vertices and monomials, below which other processes cost more than they save


def region_of(node: Node, box: Box, spread: Spread = serial) -> "Region | None":
    """Return a node as a region, if it is an integral that is better taken over all its reals at once.

    It must be closed, have a width of 2 or more, and integrate at most `width + 1` reals, or one more above width 3. At
    width 2 it also needs an atom on three reals, or a degree too high to multiply out exactly.
    """
    if type(node) is not nodes.Integral or node.scope or not 2 <= node.width >= node.integrated - 1 - (node.width > 3):
        return None
    parts = list(nodes.nodes(node))
    if any(isinstance(part, nodes.Convolution | nodes.Parameter | nodes.Known) for part in parts):
        return None
    oblique = any(type(part) is Decision and len(part.atom.form) > 2 for part in parts)
    return Region(node, box, spread) if oblique or node.width > 2 or node.degree > 2 * MAX_EXACT_DEGREE else None


class _Task(NamedTuple):
    """The integral over a polytope of the product of some explicit nodes and some plain ones."""

    polytope: Polytope
    explicit: tuple[Node, ...]
    plain: tuple[Node, ...]
    summands: float


class Region:
    """The integrand of a closed node, as one explicit node over all its reals."""

    def __init__(self, node: Node, box: Box, spread: Spread) -> None:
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

    def cells(self, disjoint: bool = False) -> Iterator[tuple[Polytope, Node]]:
        """Yield polytopes, and plain nodes whose integrals on them add up to the whole."""
        tasks = [_Task(cuboid(self.space.names, self.box), (self.integrand,), (), 1 if disjoint else _MAX_SUMMANDS)]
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
        for batch in self._batches():
            integrands: dict[Hashable, Integrand] = {}
            oblique = []
            for polytope, plain in batch:
                extents = _straight_extents(polytope)
                key = plain, str(extents)
                polynomials, errors = zip(*[expansions.polynomial(self.space.product((plain, w))) for w in weights])
                totals = [t + Ball.around(0, e * _volume(polytope)) if e else t for t, e in zip(totals, errors)]
                if key not in integrands:
                    averages = [_averaged(polynomial, extents, self.frames) for polynomial in polynomials]
                    if len(extents) == len(self.frames) or not any(averages):
                        totals = [
                            t + p.coefficient(0) * _volume(polytope) if p else t for t, p in zip(totals, averages)
                        ]
                        continue
                    integrands[key] = Integrand(averages, len(self.frames))
                oblique.append((polytope, self.frames, integrands[key]))
            oblique.sort(key=lambda cell: -len(cell[0].masks))  # workers finish together if the largest go first
            worth_sending = sum([len(cell[0].masks) + cell[2].size for cell in oblique]) > _MIN_SENT
            for balls in (self.spread if worth_sending else serial)(integrate_polytope, oblique):
                totals = [total + Ball.around(*parts) for total, parts in zip(totals, balls)]
        return totals

    def _batches(self) -> Iterator[list[tuple[Polytope, Node]]]:
        """Yield the cells, as many at a time as memory allows, with those on one polytope merged."""
        batch: dict[frozenset[Halfspace], tuple[Polytope, Node]] = {}
        vertices = 0
        for polytope, plain in self.cells():
            key = frozenset(polytope.facets())
            vertices += 0 if key in batch else len(polytope.masks)
            batch[key] = polytope, self.space.combine(nodes.Sum, batch[key][1], plain) if key in batch else plain
            if vertices > _BATCH_VERTICES:
                yield list(batch.values())
                batch, vertices = {}, 0
                self.space.splits.clear()
        yield list(batch.values())


def _straight_extents(polytope: Polytope) -> dict[int, Interval]:
    """Return the range of each axis that no oblique facet involves. Integrating along it is exact and cheap."""
    oblique = [facet for facet in polytope.facets() if facet[:-1].count(0) < len(facet) - 2]
    axes = range(len(polytope.vertices[0]) - 1)
    return {axis: polytope.extent(axis) for axis in axes if not any(facet[axis] for facet in oblique)}


def _volume(polytope: Polytope) -> fmpq:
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

"""Closed regions: integrals over several reals that are all tied to each other, which are taken cell by cell."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from fubini.circuits import nodes
from fubini.circuits.nodes import ONE, ZERO, Decision, Node
from fubini.errors import Imprecise
from fubini.geometry.polytopes import Halfspace, Hull, Polytope, cuboid, enumerated, few_vertices, halfspace_of
from fubini.geometry.vertices import is_oblique
from fubini.integration.functions.balls import Number
from fubini.integration.functions.cells.explicit import Space
from fubini.integration.functions.regions.expansions import MAX_EXACT_DEGREE
from fubini.integration.functions.regions.tally import Tally, count_monomials
from fubini.model.ranges import frame
from fubini.model.terms import Box
from fubini.runtime.budget import attempt, tick
from fubini.runtime.workers import Spread, serial

_MAX_SUMMANDS = 64  # a sum's terms have fewer and larger cells apart, but there may be very many
_BATCH_VERTICES = 200_000  # about 100 MB of exact polytopes
_FEW_AXES = 3  # in which a polytope has at most two vertices to a plane, whether or not they coincide
_MANY_AXES, _PLANES_PER_AXIS = 8, 4  # short of both, cutting the box is quick whatever the polytope
_WIDE, _TOO_WIDE = 4, 6  # widths from which pieces are slow, and from which they hardly ever finish
# Reals that are not all tied are taken at once only within these limits.
_MAX_REALS, _MAX_VERTICES, _MAX_FORKS, _MAX_MONOMIALS = 100, 4000, 3, 5000
_STEPS_PER_VERTEX = 100  # that is allowed: about as long as pieces take at that width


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
        if len(forks) > _MAX_FORKS or count_monomials(node) > _MAX_MONOMIALS:
            return None
        region = Region(node, box, spread, min(4**node.width // 2 + 2 * node.integrated, _MAX_VERTICES))
        return None if region.hull == "large" else region
    oblique = any(type(part) is Decision and len(part.atom.form) > 2 for part in parts)
    return Region(node, box, spread) if oblique or node.width > 2 or node.degree > 2 * MAX_EXACT_DEGREE else None


def exact_region_of(node: Node, box: Box) -> "Region | None":
    """Return a node as a region that is integrated in rationals, if it is a hull too wide for exact pieces."""
    region = region_of(node, box) if node.width >= _TOO_WIDE else None
    if region is None or region.hull == "large":
        return None
    region.exact = True
    return region


class _Task(NamedTuple):
    """The integral over a polytope of the product of some explicit nodes and some plain ones."""

    polytope: Polytope
    explicit: tuple[Node, ...]
    plain: tuple[Node, ...]
    summands: float


class Region:
    """The integrand of a closed node, as one explicit node over all its reals.

    The literals that hold on all of it make a polytope. That is found by its true vertices if they are about
    `max_vertices` at most, or by default if that is quicker than cutting the box.
    """

    def __init__(self, node: Node, box: Box, spread: Spread, max_vertices: int = 0) -> None:
        names: set[str] = set()
        image: dict[Node, Node] = {}
        for part in nodes.nodes(node):
            children = tuple([image[child] for child in part.children])
            if part.explicit:
                image[part] = part
            elif type(part) is nodes.Integral:  # every path integrates the same reals, so the sign can be left out
                names.add(part.name)
                image[part] = children[0]
            elif type(part) is Decision:
                image[part] = Decision(part.atom, children)
            else:
                image[part] = nodes.Choice(part.name, children) if type(part) is nodes.Choice else type(part)(children)
        self.integrand, self.space = image[node], Space(sorted(names))
        self.box, self.spread = box, spread
        self.frames = [frame(box[name]) for name in self.space.names]
        self._max_vertices, self.exact = max_vertices, False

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
        if not self._max_vertices and (not planes or is_small or size <= _FEW_AXES):
            return "large"
        return enumerated(self.space.names, self.box, halfspaces, self._max_vertices or few_vertices(size, planes))

    def cells(self, disjoint: bool = False) -> Iterator[tuple[Polytope, Node]]:
        """Yield polytopes, and plain nodes whose integrals on them add up to the whole."""
        if (hull := self.hull) == "flat":
            return
        polytope = hull if isinstance(hull, Hull) else cuboid(self.space.names, self.box)
        factors = self._walls[1] if polytope is hull else (self.integrand,)
        tasks = [_Task(polytope, factors, (), 1 if disjoint else _MAX_SUMMANDS)]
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

        Raises `Imprecise` if floats will not do, or if the reals are not all tied and this way proves too long.
        """
        if not self._max_vertices or self.exact:
            return self._integrate(weights)
        if max(map(count_monomials, weights)) > _MAX_MONOMIALS:
            raise Imprecise
        totals = attempt(lambda: self._integrate(weights), [_STEPS_PER_VERTEX * self._max_vertices])
        if totals is None:
            raise Imprecise
        return totals

    def _integrate(self, weights: Sequence[Node]) -> list[Number]:
        tally = Tally(self.space, self.frames, weights, self.exact)
        for batch in self._batches():
            for facets, (polytope, plain) in batch.items():
                tally.add(polytope, facets, plain)
            tally.flush(self.spread)
        return tally.totals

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

"""Closed regions: integrals over several reals that are all tied to each other, which are taken cell by cell."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from flint import arb, fmpq, fmpq_mpoly

from fubini.budget import tick
from fubini.circuits.nodes import (
    ZERO,
    Choice,
    Convolution,
    Decision,
    Integral,
    Node,
    Parameter,
    Polynomial,
    Product,
    nodes,
)
from fubini.integration.exact.explicit import Space
from fubini.integration.floating.faces import Integrand, Lattice
from fubini.integration.floating.grids import frame
from fubini.model.polytopes import Halfspace, Polytope, cuboid
from fubini.model.terms import Box

_HIGH_DEGREE = 12
_MAX_SUMMANDS = 64  # a sum's terms have fewer and larger cells apart, but there may be very many
_BATCH_VERTICES = 200_000
_TASKS_PER_SHARE = 4


def is_region(node: Node) -> bool:
    """Tell whether an integral is better taken over all its reals at once than one real at a time."""
    if node.scope or node.width < 2 or node.integrated > node.width + 1 + (node.width > 3):
        return False
    degree: dict[Node, int] = {}
    oblique = False
    for part in nodes(node):
        if type(part) is Convolution or type(part) is Parameter:
            return False
        oblique = oblique or (type(part) is Decision and len(part.atom.form) > 2)
        below = [degree[child] for child in part.children] if type(part) is not Polynomial else [part.term.degree]
        degree[part] = sum(below) if type(part) is Product else max(below)
    return oblique or node.width > 2 or degree[node] > _HIGH_DEGREE


class _Task(NamedTuple):
    """The integral over a polytope of the product of some explicit nodes and some plain ones."""

    polytope: Polytope
    explicit: tuple[Node, ...]
    plain: tuple[Node, ...]
    summands: float


class Region:
    """The integrand of a closed node, as one explicit node over all its reals."""

    def __init__(self, node: Node, box: Box) -> None:
        names: set[str] = set()
        image: dict[Node, Node] = {}
        for part in nodes(node):
            children = tuple([image[child] for child in part.children])
            if part.explicit:
                image[part] = part
            elif type(part) is Integral:  # every path integrates the same reals, so the sign can simply be left out
                names.add(part.name)
                image[part] = children[0]
            elif type(part) is Decision:
                image[part] = Decision(part.atom, children)
            else:
                image[part] = Choice(part.name, children) if type(part) is Choice else type(part)(children)
        self.integrand, self.space = image[node], Space(sorted(names))
        self.whole = cuboid(self.space.names, box)
        self.frames = [frame(box[name]) for name in self.space.names]
        self._integrands: dict[object, Integrand] = {}

    def cells(self, share: int = 0, shares: int = 1) -> Iterator[tuple[Polytope, Node]]:
        """Yield polytopes, which may overlap, and plain nodes whose integrals on them add up to the whole.

        Workers that take different shares agree on the first steps, and then each goes on with its own tasks.
        """
        tasks = deque([_Task(self.whole, (self.integrand,), (), _MAX_SUMMANDS)])
        if shares > 1:
            while len(tasks) < shares * _TASKS_PER_SHARE and any(task.explicit for task in tasks):
                tasks.extend(self._step(task) if (task := tasks.popleft()).explicit else [task])
            tasks = deque(list(tasks)[share::shares])
        while tasks:
            task = tasks.pop()
            if task.explicit:
                tasks.extend(self._step(task))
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
            elif type(node) is Product:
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

    def integrate(self, share: int = 0, shares: int = 1) -> fmpq | arb:
        """Return the integral, or one share of it."""
        total: fmpq | arb = fmpq(0)
        batch: dict[frozenset[Halfspace], tuple[Polytope, Node]] = {}
        vertices = 0
        for polytope, plain in self.cells(share, shares):
            key = frozenset(polytope.facets())
            batch[key] = polytope, self.space.sum(batch[key][1], plain) if key in batch else plain
            vertices += len(polytope.masks)
            if vertices > _BATCH_VERTICES:
                total, batch, vertices = sum([self._cell(*cell) for cell in batch.values()], total), {}, 0
        return sum([self._cell(*cell) for cell in batch.values()], total)

    def _cell(self, polytope: Polytope, plain: Node) -> fmpq | arb:
        """Integrate over one polytope. Along the axes that no oblique facet involves, that is exact and cheap."""
        oblique = [facet for facet in polytope.facets() if facet[:-1].count(0) < len(facet) - 2]
        straight = [axis for axis in range(len(self.frames)) if not any([facet[axis] for facet in oblique])]
        extents = {axis: polytope.extent(axis) for axis in straight}
        key = plain, *[(axis, str(extent)) for axis, extent in extents.items()]
        if key not in self._integrands:
            polynomial = _averaged(self.space.polynomial(plain), extents)
            if not oblique or not polynomial:
                volume = fmpq(1)
                for low, high in extents.values():
                    volume *= high - low
                return polynomial.leading_coefficient() * volume if polynomial else fmpq(0)
            self._integrands[key] = Integrand(polynomial, self.frames)
        return Lattice(polytope, self.frames).integrate(self._integrands[key])


def _averaged(polynomial: fmpq_mpoly, extents: dict[int, tuple[fmpq, fmpq]]) -> fmpq_mpoly:
    for axis, (low, high) in extents.items():
        primitive = polynomial.integral(axis)
        polynomial = (primitive.subs({axis: high}) - primitive.subs({axis: low})) / (high - low)
    return polynomial

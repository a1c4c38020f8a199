"""The cells of explicit nodes, which are enumerated top-down so that they come out disjoint."""

import functools
from collections.abc import Iterable, Sequence

from flint import fmpq_mpoly

from fubini.circuits.nodes import ONE, ZERO, Decision, Node, Product, Sum
from fubini.geometry.polytopes import Polytope, cuboid, halfspace_of, split
from fubini.integration.functions.cells.cells import Cells
from fubini.model.polynomials import from_term, multiply_out, times
from fubini.model.terms import Atom, Box
from fubini.runtime.budget import tick
from fubini.runtime.walk import Recursion, run

Partition = list[tuple[Polytope, Node]]


def plain_parts(node: Node) -> tuple[Sequence[Node], bool]:
    """Return the operands of a plain node, and whether it is their product."""
    return node.children, type(node) is Product


class Space:
    """Explicit nodes as functions on the axes `names`."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.expanded: dict[Node, fmpq_mpoly] = {}
        self.splits: dict[tuple[Polytope, Atom], tuple[Polytope | None, Polytope | None]] = {}
        self._combined: dict[tuple[type, Node, Node], Node] = {}

    def polynomial(self, plain: Node) -> fmpq_mpoly:
        """Multiply a plain node out."""
        return multiply_out(plain, plain_parts, lambda leaf: from_term(leaf.term, self.names), self.expanded, times)  # type: ignore[attr-defined]

    def combine(self, kind: type[Node], left: Node, right: Node) -> Node:
        """Return the `Product` or the `Sum` of two plain nodes, as one node each time."""
        neutral = ONE if kind is Product else ZERO
        if left is neutral or right is neutral:
            return right if left is neutral else left
        if kind is Product and (left is ZERO or right is ZERO):
            return ZERO
        if (kind, left, right) not in self._combined:
            self._combined[kind, left, right] = kind((left, right))
        return self._combined[kind, left, right]

    def product(self, factors: Iterable[Node]) -> Node:
        """Return the product of plain nodes."""
        return functools.reduce(functools.partial(self.combine, Product), factors, ONE)

    def sides(self, decision: Decision, polytope: Polytope) -> Partition:
        """Return the parts of a polytope that lead to each child of a decision."""
        key = polytope, decision.atom
        if key not in self.splits:
            self.splits[key] = split(polytope, halfspace_of(decision.atom, self.names))
        return [(part, child) for part, child in zip(self.splits[key], decision.children) if part]

    def partition(self, node: Node, polytope: Polytope) -> Partition:
        """Cut a polytope into cells on each of which an explicit node is a plain one."""
        return [(polytope, node)] if node.plain else run(self._partition(node, polytope, {}))

    def _partition(
        self, node: Node, polytope: Polytope, done: dict[tuple[Node, Polytope], Partition]
    ) -> Recursion[Partition]:
        if (node, polytope) in done:
            return done[node, polytope]
        tick()
        cells: Partition = []
        if type(node) is Decision:
            for part, child in self.sides(node, polytope):
                cells += [(part, child)] if child.plain else (yield self._partition(child, part, done))
        else:
            kind = Product if type(node) is Product else Sum
            cells = [(polytope, ONE if kind is Product else ZERO)]
            for child in node.children:
                coarse, cells = cells, []
                for cell, value in coarse:
                    settled = child.plain or (kind is Product and value is ZERO)
                    parts = [(cell, child)] if settled else (yield self._partition(child, cell, done))
                    cells += [(part, self.combine(kind, value, operand)) for part, operand in parts]
        if all(value is cells[0][1] for _, value in cells):
            cells = [(polytope, cells[0][1])]
        done[node, polytope] = cells
        return cells


def explicit_cells(node: Node, box: Box) -> Cells:
    """Return the value of an explicit node."""
    space = Space(sorted(node.scope))
    cells = space.partition(node, cuboid(space.names, box))
    terms = [(cell, space.polynomial(value)) for cell, value in cells if value is not ZERO]
    return Cells({name: box[name] for name in space.names}, terms, disjoint=True)

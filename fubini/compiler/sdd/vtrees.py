"""Vtrees that follow the structure of a support."""

import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count

from fubini.compiler.ordering import least_degree_order
from fubini.model.terms import Boolean, Term, subterms, variables
from fubini.runtime.walk import in_groups, postorder

# PySDD takes about 48 KB of the C stack for each level, and crashes when that runs out.
MAX_DEPTH = 16 if sys.platform == "win32" else 64


@dataclass(frozen=True, eq=False)
class Shape:
    """A vtree: a leaf that stands for an atom or a Boolean, or a pair of `children`."""

    leaf: Term | None = None
    children: tuple["Shape", ...] = ()
    depth: int = 0

    def nodes(self) -> list["Shape"]:
        """Return the nodes, each after its children."""
        return list(postorder([self], lambda node: node.children))

    def leaves(self) -> list[Term]:
        """Return the leaves from left to right. An SDD numbers them from 1."""
        return [node.leaf for node in self.nodes() if node.leaf]

    def positions(self) -> dict["Shape", int]:
        """Return the place of each node from left to right, with a parent between its children, as PySDD counts."""
        positions: dict[Shape, int] = {}
        last: dict[Shape, int] = {}  # the place of the rightmost leaf below each node
        places = count(0, 2)
        for node in self.nodes():
            last[node] = last[node.children[1]] if node.children else next(places)
            positions[node] = last[node.children[0]] + 1 if node.children else last[node]
        return positions

    def text(self) -> str:
        """Return the contents of a `.vtree` file."""
        numbers = {leaf: number for number, leaf in enumerate(self.leaves(), 1)}
        ids = {node: index for index, node in enumerate(self.nodes())}
        lines = []
        for node, index in ids.items():
            if node.leaf:
                lines.append(f"L {index} {numbers[node.leaf]}")
            else:
                lines.append(f"I {index} {ids[node.children[0]]} {ids[node.children[1]]}")
        return "\n".join([f"vtree {len(lines)}", *lines, ""])


def shape_of(leaves: Sequence[Term], formulas: Iterable[Term]) -> tuple[Shape, list[str]]:
    """Return a vtree in which leaves that interact are close, and the order of elimination that it mirrors."""
    scopes = {Shape(leaf): [leaf.name] if type(leaf) is Boolean else variables(leaf)[0] for leaf in leaves}
    shape, order = _arrange(scopes, {formula: chain(*variables(formula)) for formula in formulas})
    return shape, [vertex for vertex in order if isinstance(vertex, str)]


def shape_around(subtrees: Sequence[Shape], formulas: Iterable[Term]) -> Shape:
    """Return a vtree that keeps some subtrees of Booleans whole, and those that share a formula close."""
    homes = {leaf: subtree for subtree in subtrees for leaf in subtree.leaves()}
    links = {formula: [homes[term] for term in subterms(formula) if term in homes] for formula in formulas}
    return _arrange({subtree: [subtree] for subtree in subtrees}, links)[0]


def balanced(leaves: Sequence[Term]) -> Shape:
    """Return a balanced vtree over one or more leaves."""
    return _join([Shape(leaf) for leaf in leaves])


def _arrange(
    scopes: Mapping[Shape, Sequence[Hashable]], links: Mapping[Term, Iterable[Hashable]]
) -> tuple[Shape, list[Hashable]]:
    """Join subtrees as the vertices in their scopes are eliminated. `links` has the vertices of each formula."""
    # A formula is one vertex, since a clique would hide the structure inside a wide one.
    later = least_degree_order([*scopes.values(), *[(formula, x) for formula, names in links.items() for x in names]])
    rank = {vertex: position for position, vertex in enumerate(later)}
    buckets: defaultdict[Hashable, list[Shape]] = defaultdict(list)
    for subtree, scope in scopes.items():
        buckets[min(scope, key=rank.__getitem__, default=None)].append(subtree)
    for vertex, neighbours in later.items():
        if vertex in buckets:
            buckets[min(neighbours, key=rank.__getitem__, default=None)].append(_join(buckets[vertex]))
    shape = _join(buckets[None])
    if shape.depth > MAX_DEPTH:
        shape = _join([node for node in shape.nodes() if node in scopes])
    return shape, list(later)


def _join(shapes: list[Shape]) -> Shape:
    """Return a balanced tree over one or more subtrees."""
    return in_groups(shapes, lambda pair: Shape(None, tuple(pair), max([shape.depth for shape in pair]) + 1))

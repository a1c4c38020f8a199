"""Reals that stay near a line in a neighbour, as the steps of a walk do.

On a broad range, the terms of `(x5 - x0)**2` are huge and their sum is tiny. As the square of a sum of five steps it
does not cancel, and since each step lies on an edge, its terms are no wider than the model.
"""

from collections.abc import Sequence

from flint import fmpq

from fubini.circuits.nodes import Decision, Node, nodes
from fubini.model.arithmetic import linear
from fubini.model.ranges import form_range
from fubini.model.terms import Box, Form, Term

_TIGHT = 16  # times the distance between the thresholds of a form, if its range is more


def tethers(circuit: Node, box: Box, reals: Sequence[str]) -> dict[str, Term]:
    """Return the line that each real follows, on the paths of tight bands between some reals. Parents come first."""
    neighbours, lines = _neighbours(circuit, box), dict[str, Term]()
    parents: dict[str, str | None] = {}
    for root in reals:
        reached = [] if root in parents else [root]
        parents.setdefault(root, None)
        for name in reached:
            for other, line in neighbours.get(name, ()):
                if other not in parents:
                    parents[other], lines[other] = name, line
                    reached.append(other)
    wanted: set[str | None] = set(reals)
    for name in reversed(lines):
        if name in wanted:
            wanted.add(parents[name])
    return {name: line for name, line in lines.items() if name in wanted}


def _neighbours(circuit: Node, box: Box) -> dict[str, list[tuple[str, Term]]]:
    """Return for each real those that a tight band ties to it, each with the middle of that band."""
    thresholds: dict[Form, list[fmpq]] = {}
    for node in nodes(circuit):
        if type(node) is Decision and len(node.atom.form) == 2:
            thresholds.setdefault(node.atom.form, []).append(node.atom.bound)
    neighbours: dict[str, list[tuple[str, Term]]] = {}
    for form, bounds in thresholds.items():
        (least, greatest), middle = form_range(form, box), (min(bounds) + max(bounds)) / 2
        if 0 < (max(bounds) - min(bounds)) * _TIGHT < greatest - least:
            for (x, a), (y, b) in form, form[::-1]:
                neighbours.setdefault(x, []).append((y, linear([(x, fmpq(-a, b))], middle / b)))
    return neighbours

"""The size of a circuit."""

from typing import NamedTuple

from fubini.circuits.nodes import Decision, Node, nodes, real_width
from fubini.model.specification import Specification


class Statistics(NamedTuple):
    """The model's variables, the distinct linear literals that are decided, and the circuit's size."""

    reals: int
    booleans: int
    literals: int
    nodes: int
    edges: int
    width: int


def statistics(root: Node, model: Specification) -> Statistics:
    """Count a circuit."""
    every = list(nodes(root))
    literals = {node.atom for node in every if type(node) is Decision}
    edges = sum([len(node.children) for node in every])
    return Statistics(
        len(model.reals), len(model.booleans), len(literals), len(every), edges, real_width(root, model.integers)
    )

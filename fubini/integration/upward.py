"""The upward pass: one memoised fold that gives each node its value."""

from collections.abc import Container, Iterator, Mapping, Sequence

from flint import fmpq

from fubini.circuits import nodes
from fubini.circuits.nodes import ONE, ZERO, Node, factors_of
from fubini.integration.algebras.interface import Algebra, Fusion, Summand
from fubini.integration.functions import Value
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder


def operands(node: Node) -> tuple[Node, ...]:
    """Return the nodes from whose values a node's own is made."""
    return factors_of(node.children[0]) if type(node) is nodes.Integral else node.children


class Upward:
    """The values of nodes in one algebra. `parameters` gives those of the `Parameter` leaves, and some are `known`."""

    def __init__(
        self, algebra: Algebra, parameters: Mapping[int, Value] | None = None, known: Mapping[Node, Value] | None = None
    ) -> None:
        self.algebra, self.parameters = algebra, parameters or {}
        self.values: dict[Node, Value] = {ZERO: fmpq(0), ONE: fmpq(1), **(known or {})}

    def value(self, root: Node) -> Value:
        """Return the value of a node, computing only what is not known yet."""
        values = self.values
        if root not in values:
            fusions: dict[Node, Fusion] = {}
            for node in self.missing(root, fusions):
                tick()
                values[node] = fusions.pop(node).finish(self.value) if node in fusions else self._compute(node)
        return values[root]

    def missing(self, root: Node, fusions: dict[Node, Fusion]) -> Iterator[Node]:
        """Yield the nodes whose values a node's own still needs, and then itself. Record how any of them are fused."""

        def needs(node: Node) -> Sequence[Node]:
            if fusion := self.algebra.fuse(node):
                fusions[node] = fusion
            return fusion.parts if fusion else operands(node)

        return postorder((root,), needs, self.values)

    def keep(self, wanted: Container[Node]) -> None:
        """Drop the values of all other nodes."""
        self.values = {node: value for node, value in self.values.items() if node in wanted}

    def summands(self, node: nodes.Convolution) -> list[Summand]:
        """Return the terms of a sum, with their densities."""
        return [(a, self.algebra.univariate(self.value(child), x)) for (x, a), child in zip(node.form, node.children)]

    def _compute(self, node: Node) -> Value:
        algebra, values = self.algebra, [self.values[operand] for operand in operands(node)]
        if type(node) is nodes.Polynomial:
            return algebra.leaf(node.term)
        if type(node) is nodes.Call:
            return algebra.call(node.term)
        if type(node) is nodes.Decision:
            return algebra.select(node.atom, *values)
        if type(node) is nodes.Parameter:
            return self.parameters[node.number]
        if type(node) is nodes.Convolution:
            return algebra.convolve(self.summands(node), node.name)
        if type(node) is nodes.Integral:
            value = algebra.eliminate(values, (node.name,))
        elif type(node) is nodes.Choice:
            value = algebra.choose(values)
        else:
            value = algebra.product(values) if type(node) is nodes.Product else algebra.sum(values)
        return value if node.explicit or not node.scope else algebra.lightened(value)

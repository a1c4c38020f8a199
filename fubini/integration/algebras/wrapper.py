"""The base of the algebras that add a kind of value to another one."""

from collections.abc import Sequence

from fubini.circuits.nodes import Node, holds_below
from fubini.integration.algebras.interface import Algebra, Fusion, Summand
from fubini.integration.functions.interface import Univariate
from fubini.integration.functions.regions.region import Region
from fubini.integration.functions.values import Value
from fubini.model.numbers import Array, Random


class Wrapper(Algebra):
    """Leaves to the `inner` algebra every subcircuit that has no node of its own."""

    def __init__(self, inner: Algebra) -> None:
        self.inner, self.variables, self.box = inner, inner.variables, inner.box
        self.accuracy, self.spread, self.dead_ends = inner.accuracy, inner.spread, inner.dead_ends
        self._inner_nodes: dict[Node, bool] = {}

    def is_own(self, node: Node) -> bool:
        """Tell whether a node brings in this algebra's kind of value."""
        raise NotImplementedError

    def _is_inner(self, node: Node) -> bool:
        return holds_below(node, lambda part: not self.is_own(part), self._inner_nodes)

    def fuse(self, node: Node) -> Fusion | None:
        return self.inner.fuse(node) if self._is_inner(node) else None

    def region(self, node: Node, to_draw: bool = False) -> Region | None:
        return self.inner.region(node, to_draw) if self._is_inner(node) else None

    def convolve(self, summands: Sequence[Summand], name: str) -> Value:
        return self.inner.convolve(summands, name)

    def complement(self, outside: Univariate, summands: Sequence[Summand], index: int) -> Univariate:
        return self.inner.complement(outside, summands, index)

    def draw_summands(self, summands: Sequence[Summand], totals: Array, generator: Random) -> list[Array]:
        return self.inner.draw_summands(summands, totals, generator)

"""One step of a ladder."""

from collections.abc import Callable, Container, Sequence
from functools import cached_property
from typing import Any, TypeVar

from fubini.circuits.nodes import Node
from fubini.integration.downward import Downward
from fubini.integration.parallel import integrate_apart
from fubini.integration.upward import Upward

T = TypeVar("T")


class Level:
    """The two passes over a circuit in one algebra. `close_up` is for `Downward`."""

    def __init__(self, root: Node, upward: Upward, close_up: Callable[[str], Upward] | None = None) -> None:
        self.root, self.upward, self.algebra, self._close_up = root, upward, upward.algebra, close_up

    @cached_property
    def downward(self) -> Downward:
        return Downward(self.root, self.upward, self._close_up)

    def values(self, roots: Sequence[Node]) -> list[Any]:
        """Return the values of some circuits, whose independent parts go to the workers."""
        integrate_apart(roots, self.upward)
        return [self.upward.value(root) for root in roots]

    def measure(self, compute: Callable[["Level"], T]) -> T:
        """Return the result of a computation, with all of its error. In most algebras, values carry that along."""
        return compute(self)

    def tidy(self, wanted: Container[Node] | None) -> None:
        """Bound what the downward pass holds, and keep the values of only some nodes, if those are given."""
        if "downward" in vars(self):
            self.downward.trim()
        if wanted is not None:
            self.upward.keep(wanted)

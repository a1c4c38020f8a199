"""Which reals of a circuit can go on a grid, and what that and exact pieces are predicted to cost.

Costs are in seconds of a typical machine. They are only ever compared, so no answer depends on the real one.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from flint import fmpq

from fubini.circuits import nodes
from fubini.circuits.nodes import Node
from fubini.errors import BudgetError
from fubini.integration.functions.regions.region import region_of
from fubini.integration.functions.tensors.axes import NODES
from fubini.model.terms import Atom, Box
from fubini.runtime.budget import note
from fubini.runtime.walk import components, postorder

MAX_WIDTH = 5  # beyond it, no grid that fits in memory is fine enough to be of use
_MAX_ARITY = 4  # reals in an atom. A cube of five has 120 simplices
_TRIANGLE = 3  # reals of the smallest cycle, where pieces are cheap and grids converge worst
_LONG, _MANY_SLOPES = 7, 6  # reals of a cycle and slopes on it, from which exact pieces are out of reach

_PER_OPERATION, _PER_ENTRY, _PER_FLOP = 3e-4, 6e-9, 4e-11
_PER_CUT_CELL = {2: 3e-6, 3: 7e-5, 4: 4e-3}


class Plan:
    """The reals that meet two others in the integrals of some circuits, unless their part is too wide or too dense."""

    def __init__(self, roots: Sequence[Node], box: Box, has_calls: bool = False) -> None:
        """Pieces cannot take a call on several reals, so with calls each real that meets another is gridded."""
        self._has_calls = has_calls
        every = list(nodes.nodes(*roots))
        integrals = [node for node in every if type(node) is nodes.Integral and len(node.scope) > 1 - has_calls]
        atoms = dict.fromkeys([node.atom for node in every if type(node) is nodes.Decision])
        self.reals = (
            frozenset([x for n in integrals for x in (n.name, *n.scope)]) if has_calls else _gridded(integrals, atoms)
        )
        self._integrals = [node for node in integrals if node.name in self.reals]
        self.width = max([len(node.scope) for node in self._integrals], default=0)
        self._closed = [node for node in every if type(node) is nodes.Integral and not node.scope and node.width > 1]
        self._whole_box = box
        self.box = {name: box[name] for name in sorted(self.reals)}
        self.atoms = [atom for atom in atoms if all(name in self.reals for name, _ in atom.form)]
        if self.width > MAX_WIDTH or any(len(atom.form) > _MAX_ARITY for atom in self.atoms):
            note(unreachable=True)
            raise BudgetError("stopped, since too many reals with smooth densities are tied together for a grid")
        self._off_grid: dict[Node, bool] = {}
        for node in every if self.reals else ():
            self.is_off_grid(node, remember=True)

    def is_off_grid(self, root: Node, remember: bool = False) -> bool:
        """Tell whether a node of a circuit has no function of several gridded reals at or below it.

        The explicit nodes of local queries are too many to remember, so none of them counts as off the grid.
        """
        if root not in self._off_grid and (remember or not root.explicit):
            for node in postorder([root], nodes.children_of, self._off_grid):
                is_on = len(node.scope) > 1 and node.scope <= self.reals
                self._off_grid[node] = not is_on and all(self._off_grid[child] for child in node.children)
        return self._off_grid.get(root, False)

    def covers(self, roots: Iterable[Node]) -> bool:
        """Tell whether other circuits have no wide integral off the grid."""
        wide = (
            node for node in postorder(roots, _unless_narrow) if type(node) is nodes.Integral and len(node.scope) > 1
        )
        return all(node.name in self.reals and node.scope <= self.reals for node in wide)

    @property
    def cycles(self) -> int:
        """About how many independent cycles there are. Each adds to the error of a grid."""
        scopes = {tuple([name for name, _ in atom.form]) for atom in self.atoms if len(atom.form) > 1}
        return max(len(scopes) - len(self.reals) + 1, 1)

    @cached_property
    def rules_out_pieces(self) -> bool:
        """Whether a long cycle has unrelated slopes. Exact pieces then multiply by about four with each real.

        Closed regions do not, since they are taken whole.
        """
        if self._has_calls:
            return True
        slopes = {abs(fmpq(atom.form[0][1], a)) for atom in self.atoms for _, a in atom.form[1:]}
        joined: dict[Node, int] = {}  # the most reals in one run of wide integrals below a node
        for node in nodes.nodes(*self._integrals):
            below = [joined[child] for child in node.children]
            inside = sum(below) if type(node) is nodes.Product else max(below, default=0)
            joined[node] = inside + (type(node) is nodes.Integral) if len(node.scope) > 1 else 0
        longest = max([joined[node] + len(node.scope) for node in self._integrals])
        if len(slopes) < _MANY_SLOPES or longest < _LONG:
            return False
        return self._has_calls or not all(region_of(node, self._whole_box) for node in self._closed)

    def seconds(self, intervals: int) -> float:
        """Return the cost of an upward pass with so many intervals on each real."""
        size, total = float(NODES * intervals), 0.0
        for width, count in self._widths.items():
            total += count * (_PER_OPERATION + size**width * (_PER_ENTRY + size * _PER_FLOP))
        for arity, count in self._arities.items():
            total += count * (size**arity * _PER_ENTRY + arity * intervals ** (arity - 1) * _PER_CUT_CELL[arity])
        return total

    def bytes(self, intervals: int) -> float:
        """Return the memory for both passes on that grid and on the coarser ones, with room to work."""
        size = float(NODES * intervals)
        largest = size ** max(self.width, *self._arities, 0)
        return 8 * (3.5 * sum([count * size**width for width, count in self._widths.items()]) + 3 * largest)

    @cached_property
    def _widths(self) -> Counter[int]:
        return Counter([len(node.scope) for node in self._integrals])

    @cached_property
    def _arities(self) -> Counter[int]:
        return Counter([len(atom.form) for atom in self.atoms if len(atom.form) > 1])


def _unless_narrow(node: Node) -> Sequence[Node]:
    return node.children if node.width > 1 else ()


def _gridded(integrals: Sequence[nodes.Integral], atoms: Iterable[Atom]) -> frozenset[str]:
    homes = components([(node.name, *node.scope) for node in integrals])
    sizes = Counter(homes.values())
    for node in integrals:
        if len(node.scope) > MAX_WIDTH:
            del sizes[homes[node.name]]
    for atom in atoms:
        if len(atom.form) > _MAX_ARITY:
            del sizes[homes.get(atom.form[0][0], -1)]
    least = min(max(sizes.values(), default=0), _TRIANGLE + 1)
    return frozenset([name for name, home in homes.items() if sizes[home] >= max(least, 1)])

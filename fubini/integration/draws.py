"""The walk down a circuit. Each node gets the *rows* of the samples that pass through it, and hands them on."""

from collections.abc import Iterable, Sequence

import numpy as np

from fubini.circuits.nodes import Choice, Convolution, Decision, Integral, Node, Product, Sum, nodes
from fubini.integration.choices import choose_by_log, log_sum
from fubini.integration.functions import centre
from fubini.integration.functions.regions.draws import region_sampler
from fubini.integration.functions.values import logs_at
from fubini.integration.upward import Upward, operands
from fubini.model.evaluation import evaluate
from fubini.model.numbers import Array, Columns, Random, nearest_float
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

_MAX_ROWS, _MIN_ROWS = 50_000, 256  # at a time: more would leave the cache, and fewer pay mostly for the walk
_MAX_WEIGHTS = 2**24  # kept at one time


def _is_composed(node: Node) -> bool:
    """Tell whether a node is weighed from its children, because its cells may be very many."""
    return node.explicit and len(node.scope) > 1 and bool(node.children)


def block_size(root: Node) -> int:
    """Return how many samples to draw at a time, so that the weights of the branches fit in memory."""
    branches = [
        child for node in nodes(root) if isinstance(node, Sum) for child in node.children if _is_composed(child)
    ]
    return min(max(_MAX_WEIGHTS // (1 + sum([1 for _ in nodes(*branches)])), _MIN_ROWS), _MAX_ROWS)


class Sampler:
    """One set of draws. `lost` marks the rows that led to where floats are too coarse to follow."""

    def __init__(self, upward: Upward, count: int, generator: Random) -> None:
        self.upward, self.algebra, self.count, self.generator = upward, upward.algebra, count, generator
        self.columns: dict[str, Array] = {}
        self.lost = np.zeros(count, bool)
        self._rows: dict[Node, list[Array]] = {}
        self._weights: dict[Node, Array] = {}  # at all the rows, once every real has its value

    def run(self, root: Node) -> dict[str, Array]:
        """Draw every variable of a closed circuit."""
        self._rows[root] = [np.arange(self.count)]
        with np.errstate(all="ignore"):
            self._descend([node for node in nodes(root) if not node.explicit])
            # Explicit nodes come last: they hold only Booleans, and by now every real has its value.
            self._descend(list(nodes(*self._rows)))
        return self.columns

    def _descend(self, upward: Sequence[Node]) -> None:
        choosing: set[Node] = set()
        for node in upward:
            if not node.explicit or type(node) is Choice or not choosing.isdisjoint(node.children):
                choosing.add(node)
        for node in reversed(upward):
            if node in self._rows and node in choosing:
                tick()
                rows = np.concatenate(self._rows.pop(node))
                rows = rows[~self.lost[rows]]
                for child, child_rows in self._visit(node, rows) if len(rows) else ():
                    if len(child_rows) and (child.children or child in choosing):
                        self._rows.setdefault(child, []).append(child_rows)

    def _visit(self, node: Node, rows: Array) -> Iterable[tuple[Node, Array]]:
        """Make the draws of one node, and return the rows for the nodes below."""
        if type(node) is Decision:
            holds = evaluate([node.atom], self._given(node.scope, rows))[0]
            return zip(node.children, (rows[holds], rows[~holds]))
        if isinstance(node, Sum):
            picks = self._pick_branches(node, rows)
            return [(child, rows[picks == index]) for index, child in enumerate(node.children)]
        if type(node) is Convolution:
            drawn = self.algebra.draw_summands(
                self.upward.summands(node), self.columns[node.name][rows], self.generator
            )
            for (name, _), values in zip(node.form, drawn):
                self._store(name, rows, values)
        elif type(node) is Integral:
            if integrand := self._draw_region(node, rows):
                return [(integrand, rows)]
            factors, given = list(map(self.upward.value, operands(node))), self._given(node.scope, rows)
            self._store(node.name, rows, self.algebra.draw(factors, node.name, given, len(rows), self.generator))
            return [(operand, rows) for operand in operands(node)]
        return [(child, rows) for child in node.children]

    def _given(self, names: Iterable[str], rows: Array) -> dict[str, Array]:
        return {name: self.columns[name][rows] for name in names}

    def _store(self, name: str, rows: Array, values: Array) -> None:
        if name not in self.columns:
            self.columns[name] = np.full(self.count, np.nan)
        low, high = map(nearest_float, self.algebra.box[name])
        self.columns[name][rows] = values.clip(low, high)
        self.lost[rows[np.isnan(values)]] = True

    def _pick_branches(self, node: Sum, rows: Array) -> Array:
        given, known = self._given(node.scope, rows), dict[Node, Array]()
        logs = []
        for child in node.children:
            if node.explicit and _is_composed(child):
                logs.append(self._weigh(child, self.columns, self.count, self._weights)[rows])
            else:
                logs.append(self._weigh(child, given, len(rows), known))
        picks = choose_by_log(logs, self.generator)
        self.lost[rows[picks < 0]] = True
        if type(node) is Choice:
            self.columns.setdefault(node.name, np.zeros(self.count, bool))[rows] = picks == 0
        return picks

    def _draw_region(self, node: Node, rows: Array) -> Node | None:
        """Draw the reals of a closed region and return its integrand, unless one at a time is the better way."""
        if not (region := self.algebra.region(node, to_draw=True)):
            return None
        is_negative = centre(self.upward.value(node)) < 0  # type: ignore[arg-type]
        if not (sampler := region_sampler(region, -1 if is_negative else 1)):
            return None
        for name, column in zip(region.space.names, sampler.draw(len(rows), self.generator).T):
            self._store(name, rows, column)
        return region.integrand

    def _weigh(self, root: Node, columns: Columns, count: int, known: dict[Node, Array]) -> Array:
        """Return the signed logarithm of a node's value at some rows. `known` holds others', and gains more."""
        for node in postorder((root,), lambda n: n.children if _is_composed(n) else (), known):
            tick()
            if not _is_composed(node):
                known[node] = np.broadcast_to(logs_at(self.upward.value(node), columns), count)
            elif type(node) is Decision:
                known[node] = np.where(evaluate([node.atom], columns)[0], *[known[child] for child in node.children])
            else:
                below = [known[child] for child in node.children]
                known[node] = np.sum(below, axis=0) if type(node) is Product else log_sum(below)
        return known[root]

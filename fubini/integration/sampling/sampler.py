"""The walk down a circuit. Each node gets the *rows* of the samples that pass through it, and hands them on."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fubini.balls import centre
from fubini.budget import tick
from fubini.circuits.nodes import Choice, Convolution, Decision, Integral, Node, Sum, nodes
from fubini.integration.algebra import Algebra, constant_line, names_of
from fubini.integration.convolution import AFTER, BEFORE, as_density, partial_sums, step_box, step_kernel
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.lines import Line
from fubini.integration.floating.arithmetic import to_lines
from fubini.integration.floating.curves import Curve
from fubini.integration.floating.grids import rounded
from fubini.integration.floating.series import Array
from fubini.integration.integrator import Integrator, operands
from fubini.integration.regions import Region, is_region
from fubini.integration.sampling.choices import choose_by_log
from fubini.integration.sampling.conditionals import GRADES, draw_alone, draw_given
from fubini.integration.sampling.polytopes import region_sampler
from fubini.integration.sampling.weights import centre_of, is_composed, weigh
from fubini.model.evaluation import evaluate

_MAX_ROWS, _MIN_ROWS = 50_000, 256
_MAX_WEIGHTS = 2**24  # kept at one time


def block_size(root: Node) -> int:
    """Return how many samples to draw at a time, so that the weights of the branches fit in memory."""
    branches = [child for node in nodes(root) if isinstance(node, Sum) for child in node.children if is_composed(child)]
    return min(max(_MAX_WEIGHTS // (1 + sum([1 for _ in nodes(*branches)])), _MIN_ROWS), _MAX_ROWS)


class Sampler:
    """One set of draws. `lost` marks the rows that led to where floats are too coarse to follow."""

    def __init__(self, integrator: Integrator, count: int, generator: np.random.Generator) -> None:
        self.integrator, self.algebra, self.count, self.generator = integrator, integrator.algebra, count, generator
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
            self._draw_summands(node, rows)
        elif type(node) is Integral:
            if is_region(node) and (integrand := self._draw_region(node, rows)):
                return [(integrand, rows)]
            self._store(node.name, rows, self._draw_real(node, rows))
            return [(operand, rows) for operand in operands(node)]
        return [(child, rows) for child in node.children]

    def _given(self, names: Iterable[str], rows: Array) -> dict[str, Array]:
        return {name: self.columns[name][rows] for name in names}

    def _store(self, name: str, rows: Array, values: Array) -> None:
        if name not in self.columns:
            self.columns[name] = np.full(self.count, np.nan)
        self.columns[name][rows] = values.clip(*rounded(self.algebra.box[name]))
        self.lost[rows[np.isnan(values)]] = True

    def _pick_branches(self, node: Sum, rows: Array) -> Array:
        given, known = self._given(node.scope, rows), dict[Node, Array]()
        logs = [
            weigh(child, self.columns, self.count, self.integrator, self._weights)[rows]
            if node.explicit and is_composed(child)
            else weigh(child, given, len(rows), self.integrator, known)
            for child in node.children
        ]
        picks = choose_by_log(logs, self.generator)
        self.lost[rows[picks < 0]] = True
        if type(node) is Choice:
            self.columns.setdefault(node.name, np.zeros(self.count, bool))[rows] = picks == 0
        return picks

    def _draw_real(self, node: Integral, rows: Array) -> Array:
        algebra, name = self.algebra, node.name
        factors = [self.integrator.value(operand) for operand in operands(node)]
        narrow = algebra.product([factor for factor in factors if len(names_of(factor)) < 2])
        kernel = algebra.product([centre_of(factor) for factor in factors if len(names_of(factor)) > 1])
        if not isinstance(kernel, Cells):
            return draw_alone(as_density(algebra, narrow, name), len(rows), self.generator)
        density = narrow if isinstance(narrow, Line | Curve) else constant_line(name, algebra.box[name])
        return draw_given(kernel, name, [density], self._given(node.scope, rows), self.generator)

    def _draw_region(self, node: Node, rows: Array) -> Node | None:
        """Draw the reals of a closed region and return its integrand, unless one at a time is the better way."""
        region = Region(node, self.algebra.box)
        is_negative = centre(self.integrator.value(node)) < 0  # type: ignore[arg-type]
        if not (sampler := region_sampler(region, -1 if is_negative else 1)):
            return None
        for name, column in zip(region.space.names, sampler.draw(len(rows), self.generator).T):
            self._store(name, rows, column)
        return region.integrand

    def _draw_summands(self, node: Convolution, rows: Array) -> None:
        """Draw the partial sums backwards from their total."""
        summands = self.integrator.summands(node)

        @functools.cache
        def sums(grade: int) -> list[Line | Curve]:
            return partial_sums(Algebra(self.algebra.box, GRADES[grade]), summands[:-1])

        def versions(index: int) -> Iterator[Line | Curve]:
            return (sums(grade)[index] for grade in range(len(GRADES)))

        after = self.columns[node.name][rows]
        for index in reversed(range(1, len(summands))):
            a, density = summands[index]
            line = density if isinstance(density, Line) else to_lines(density)[0]
            kernel = step_kernel(a, line, step_box(sums(0)[index - 1].bounds, (a, line)))
            before = draw_given(kernel, BEFORE, versions(index - 1), {AFTER: after}, self.generator)
            self._store(node.form[index][0], rows, (after - before) / a)
            rows, after = rows[~np.isnan(before)], before[~np.isnan(before)]
        self._store(node.form[0][0], rows, after / node.form[0][1])

"""The walk down a circuit. Each node gets the *rows* of the samples that pass through it, and hands them on."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from flint import arb, fmpq

from fubini.budget import tick
from fubini.circuits.nodes import Choice, Convolution, Decision, Integral, Node, Polynomial, Product, Sum, nodes
from fubini.integration.algebra import Value, constant_line, names_of
from fubini.integration.convolution import AFTER, BEFORE, as_density, partial_sums, step_box, step_kernel
from fubini.integration.enclosures import Enclosure
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.lines import Line
from fubini.integration.floating.accuracy import Accuracy
from fubini.integration.floating.arithmetic import ends, to_curve, to_lines
from fubini.integration.floating.curves import Curve
from fubini.integration.floating.fitting import compress
from fubini.integration.floating.series import Array
from fubini.integration.floating.tables import Table
from fubini.integration.integrator import Integrator, operands
from fubini.integration.regions import Region, is_region
from fubini.integration.sampling.choices import NegativeMass, choose_by_log, log_sum, signed_log
from fubini.integration.sampling.fibres import Patches
from fubini.integration.sampling.polytopes import RegionSampler
from fubini.model.evaluation import evaluate
from fubini.walk import postorder

# A draw may be conditioned on any tail, but needs far fewer digits than an integral.
FOR_DRAWS = Accuracy(1e-8, 1e-250, graded=True)
_MIN_ACCEPTANCE = 0.01


class Sampler:
    """One set of draws. `lost` marks the rows that rounding led to where there is no mass."""

    def __init__(self, integrator: Integrator, count: int, generator: np.random.Generator) -> None:
        self.integrator, self.algebra, self.count, self.generator = integrator, integrator.algebra, count, generator
        self.columns: dict[str, Array] = {}
        self.lost = np.zeros(count, bool)
        self._rows: dict[Node, list[Array]] = {}
        self._explicit_logs: dict[Node, Array] = {}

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
                for child, child_rows in self._visit(node, rows[~self.lost[rows]]):
                    if len(child_rows):
                        self._rows.setdefault(child, []).append(child_rows)

    def _visit(self, node: Node, rows: Array) -> Iterable[tuple[Node, Array]]:
        """Make the draws of one node, and return the rows for the nodes below."""
        if not len(rows):
            return ()
        if type(node) is Decision:
            holds = evaluate([node.atom], self._given(node.scope, rows))[0]
            return zip(node.children, (rows[holds], rows[~holds]))
        if isinstance(node, Sum):
            picks = choose_by_log([self._logs(child, rows) for child in node.children], self.generator)
            self.lost[rows[picks < 0]] = True
            if type(node) is Choice:
                self.columns.setdefault(node.name, np.zeros(self.count, bool))[rows] = picks == 0
            return [(child, rows[picks == index]) for index, child in enumerate(node.children)]
        if type(node) is Convolution:
            self._draw_summands(node, rows)
        elif type(node) is Integral:
            if is_region(node) and (integrand := self._draw_region(node, rows)):
                return [(integrand, rows)]
            values = [self.integrator.value(operand) for operand in operands(node)]
            self._store(node.name, rows, self._draw(node.name, values, self._given(node.scope, rows), len(rows)))
            return [(operand, rows) for operand in operands(node)]
        return [(child, rows) for child in node.children]

    def _given(self, names: Iterable[str], rows: Array) -> dict[str, Array]:
        return {name: self.columns[name][rows] for name in names}

    def _store(self, name: str, rows: Array, values: Array) -> None:
        if name not in self.columns:
            self.columns[name] = np.full(self.count, np.nan)
        self.columns[name][rows] = values.clip(*map(float, self.algebra.box[name]))
        self.lost[rows[np.isnan(values)]] = True

    def _draw(self, name: str, factors: Sequence[Value], given: dict[str, Array], count: int) -> Array:
        """Draw a real from the product of some values."""
        narrow = self.algebra.product([factor for factor in factors if len(names_of(factor)) < 2])
        wide = [_centre(factor) for factor in factors if len(names_of(factor)) > 1]
        kernel = self.algebra.product(wide)
        if isinstance(kernel, Cells):
            density = narrow if isinstance(narrow, Line | Curve) else constant_line(name, kernel.box[name])
            return Patches(kernel).draw(name, given, _table(density), self.generator)
        table = _table(as_density(self.algebra, narrow, name))
        if table.dips():
            raise NegativeMass
        return table.quantile(self.generator.random(count))

    def _draw_region(self, node: Node, rows: Array) -> Node | None:
        """Draw the reals of a closed region and return its integrand, unless one at a time is the better way."""
        region = Region(node, self.algebra.box)
        sampler = RegionSampler(region)
        if sampler.acceptance < _MIN_ACCEPTANCE and node.width < 4:
            return None
        for name, column in zip(region.space.names, sampler.draw(len(rows), self.generator).T):
            self._store(name, rows, column)
        return region.integrand

    def _draw_summands(self, node: Convolution, rows: Array) -> None:
        """Draw the partial sums backwards from their total."""
        summands = self.integrator.summands(node)
        densities, after = partial_sums(self.algebra, summands[:-1]), self.columns[node.name][rows]
        for (name, a), (_, density), earlier in zip(node.form[::-1], summands[::-1], densities[::-1]):
            line = density if isinstance(density, Line) else to_lines(density)[0]
            kernel = step_kernel(a, line, step_box(earlier.bounds, (a, line)))
            before = self._draw(BEFORE, [kernel, earlier], {AFTER: after}, len(rows))
            self._store(name, rows, (after - before) / a)
            after = before
        self._store(node.form[0][0], rows, after / node.form[0][1])

    def _logs(self, node: Node, rows: Array) -> Array:
        """Return the signed logarithm of a node's value at some rows."""
        if node.explicit and len(node.scope) > 1:
            return self._explicit(node)[rows]
        value = _centre(self.integrator.value(node))
        if isinstance(value, fmpq | arb):
            number = ends(value)[0]
            log = complex(float(arb(abs(number)).log()), math.pi * (number < 0)) if number else -math.inf
            return np.full(len(rows), log, complex)
        if isinstance(value, Cells):
            return Patches(value).log_values(self._given(value.names, rows))
        table = _table(value)
        values, errors = table.density(self.columns[value.name][rows])
        return signed_log(values, 4 * errors) + table.exponent * math.log(2)  # type: ignore[no-any-return]

    def _explicit(self, root: Node) -> Array:
        """Evaluate an explicit node on all rows, without forming its cells, which may be very many."""
        logs = self._explicit_logs
        for node in postorder((root,), lambda n: n.children, logs):
            tick()
            below = [logs[child] for child in node.children]
            if type(node) is Polynomial:
                logs[node] = signed_log(np.broadcast_to(evaluate([node.term], self.columns)[0], self.count))
            elif type(node) is Decision:
                logs[node] = np.where(evaluate([node.atom], self.columns)[0], *below)
            else:
                logs[node] = np.sum(below, axis=0) if type(node) is Product else log_sum(below)
        return logs[root]


def _centre(value: Value) -> fmpq | arb | Line | Curve | Cells:
    return value.centre if isinstance(value, Enclosure) else value


def _table(density: Line | Curve) -> Table:
    return Table(compress(to_curve(density, FOR_DRAWS), FOR_DRAWS) if isinstance(density, Line) else density)

"""A compiled problem, and the way from any weight on it to a number of the promised accuracy."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from flint import fmpq

from fubini.balls import Number, is_within
from fubini.budget import begin
from fubini.circuits.builder import Builder
from fubini.circuits.nodes import ZERO, Node, wide_reals
from fubini.compiler.diagrams import compile_explicit
from fubini.compiler.measure import approached
from fubini.compiler.problem import Problem
from fubini.compiler.search import Search
from fubini.integration.algebra import Algebra, Value
from fubini.integration.convolution import as_density
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.lines import Line
from fubini.integration.floating.accuracy import RELATIVE_ERROR, Imprecise, ladder
from fubini.integration.floating.curves import Curve
from fubini.integration.integrator import Integrator
from fubini.integration.outside import Outside
from fubini.integration.parallel import integrate_apart
from fubini.model.arithmetic import compare, real
from fubini.model.logic import signed
from fubini.model.rewriting import factorize
from fubini.model.terms import FALSE, TRUE, Atom, Boolean, Interval, Term, variables
from fubini.workers import Spread, serial

T = TypeVar("T")

_SPARE_NODES = 3000  # that queries may leave behind, beyond as many as the circuit has
_BATCH = 32
_FEW_REALS = 3
_MAX_LOCAL_WIDTH = 3


def is_accurate(number: Number) -> bool:
    """Tell whether a number is known to the promised relative error."""
    return is_within(number, RELATIVE_ERROR)


class Engine:
    """The circuit of a problem, with its values at each *level* of accuracy that has been needed so far."""

    def __init__(self, problem: Problem, exact: bool, narrow: bool = False, spread: Spread = serial) -> None:
        self.problem, self.exact, self.narrow, self.spread = problem, exact, narrow, spread
        self.builder = Builder(problem.box)
        self.parameters: Mapping[int, Line] = {}
        self.root: Node = ZERO
        self.width: int | None = None  # of the circuit last compiled or, until it is there, of its order
        self.level = 0  # the first at which the circuit's own value is accurate
        self.may_be_exact = True  # until an exact pass has proved to be out of reach
        self._integrators: dict[int, Integrator] = {}
        self._outsides: dict[int, Outside] = {}
        self._search: Search | None = None
        self.inherited: dict[Node, Value] = {}  # values from a related circuit, for the first level

    def compile(self) -> "Engine":
        """Compile the problem."""
        begin("compiling")
        self._search = self._search or self.search(self.problem.factors)
        return self.adopt(self._search.compile())

    def compile_within(self, max_width: int) -> bool:
        """Compile the problem if its circuit is no wider than a limit, and tell whether it is."""
        begin("compiling")
        self._search = self.search(self.problem.factors)
        # Decisions can make a circuit narrower than its order, but hardly by more, and a wide one is slow to compile.
        return self._search.width <= max_width + 2 and self.compile().root.width <= max_width

    def suits(self, weight: Term) -> bool:
        """Tell whether a restated weight ties no reals that the circuit keeps apart."""
        self._search = self._search or self.search(self.problem.factors)
        return self._search.suits(factorize([weight]))

    def adopt(self, root: Node) -> "Engine":
        """Take a node of the builder as the circuit of the problem."""
        self.root, self.width, self.own = root, root.width, self.builder.copy()
        self._integrators, self._outsides = {}, {}
        self.accuracies = [None] if self.exact else ladder(root.integrated)
        return self

    def derive(self, problem: Problem) -> "Engine":
        """Return an engine for a related problem, which has the nodes and values of this one if they still apply."""
        engine = Engine(problem, self.exact, self.narrow, self.spread)
        engine.parameters = self.parameters
        if all(self.problem.box.get(name) == bounds for name, bounds in problem.box.items()):
            engine.builder, engine.inherited = self.own.copy(), self.integrator(0).values
        return engine

    def search(self, factors: Sequence[Term], **options: Any) -> Search:
        """Return a search over the problem's variables."""
        problem = self.problem
        search = Search(self.builder, factors, list(problem.box), problem.booleans, narrow=self.narrow, **options)
        self.width = search.width
        return search

    def integrator(self, level: int) -> Integrator:
        """Return the upward pass at one level."""
        if level not in self._integrators:
            algebra = Algebra(self.builder.box, self.accuracies[level], wide_reals(self.root))
            self._integrators[level] = Integrator(algebra, self.parameters, self.spread)
            self._integrators[level].values.update(self._reusable(level))
        return self._integrators[level]

    def _reusable(self, level: int) -> dict[Node, Value]:
        """Return the values that a new level starts with: a related circuit's for the first, and then exact ones."""
        if not level:
            inherited, self.inherited = self.inherited, {}
            own = set(self.own.table.values()) if inherited else set()
            return {node: value for node, value in inherited.items() if node in own}
        first = self._integrators[0].values if 0 in self._integrators else {}
        return {node: value for node, value in first.items() if isinstance(value, fmpq | Line | Cells)}

    def outside(self, level: int) -> Outside:
        """Return the downward pass at one level."""
        if level not in self._outsides:
            self._outsides[level] = Outside(self.root, self.integrator(level))
        return self._outsides[level]

    def levels(self) -> list[int]:
        """Return the levels from the circuit's own upward. Extended floats are for circuits too long to be exact."""
        is_long = self.root.integrated > _FEW_REALS
        return [
            level
            for level, accuracy in enumerate(self.accuracies)
            if level >= self.level
            and (not accuracy or accuracy.dtype == "float64" or (is_long and accuracy.is_available))
        ]

    def attempts(self, compute: Callable[[int], T]) -> Iterator[tuple[int, T]]:
        """Yield the results of a computation at ever higher levels. The last is exact."""
        begin("integrating")
        for level in self.levels():
            try:
                yield level, compute(level)
            except Imprecise:
                continue

    def accurately(self, compute: Callable[[int], Any]) -> Number:
        """Return a number from the first level at which it is accurate."""
        number: Number = next(number for _, number in self.attempts(compute) if is_accurate(number))
        return number

    def total(self) -> Number:
        """Return the value of the circuit."""
        attempts = self.attempts(lambda level: self._values([self.root], level)[0])
        self.level, total = next(attempt for attempt in attempts if is_accurate(attempt[1]))
        return total  # type: ignore[no-any-return]

    def _values(self, roots: Sequence[Node], level: int) -> list[Any]:
        integrate_apart(roots, self.integrator(level))
        return [self.integrator(level).value(root) for root in roots]

    def integrals(self, weights: Sequence[Term]) -> list[Number]:
        """Return the value of the circuit times each of some restated formulas or weights."""
        results = []
        for start in range(0, len(weights), _BATCH):
            self.tidy()
            results += [self.accurately(compute) for compute in self.computations(weights[start : start + _BATCH])]
        return results

    def computations(self, weights: Sequence[Term]) -> list[Callable[[int], Any]]:
        """Return for each weight a function from a level to the value of the circuit times that weight.

        They are valid until the next `tidy`.
        """
        ways = [self._local(weight) or self._compile_with(weight) for weight in weights]
        if self.spread is not serial:
            next(self.attempts(lambda level: self._values([way for way in ways if isinstance(way, Node)], level)))
        return [self._value_of(way) if isinstance(way, Node) else way for way in ways]

    def is_local(self, weight: Term) -> bool:
        """Tell whether the downward pass gives the integral of a weight."""
        return self._local(weight) is not None

    def _value_of(self, node: Node) -> Callable[[int], Any]:
        return lambda level: self.integrator(level).value(node)

    def _local(self, weight: Term) -> Callable[[int], Any] | None:
        """Return the computation of an integral from the downward pass, if it is local to some nodes."""
        if weight is TRUE or weight is FALSE:
            return self._value_of(self.root) if weight is TRUE else lambda _: fmpq(0)
        if self.root.width > _MAX_LOCAL_WIDTH:
            return None
        outside, (leaf, value) = self.outside(self.level), signed(weight)
        if type(leaf) is Boolean and outside.is_chosen_locally(leaf.name):
            return lambda level: self.outside(level).mass(leaf.name, value)
        if type(leaf) is Atom and len(leaf.form) == 1 and outside.are_local([name := leaf.form[0][0]]):
            low, high = self.problem.box[name]
            interval = (low, leaf.bound) if value else (leaf.bound, high)
            return lambda level: self.outside(level).density(name).integral(*interval)
        reals, booleans = variables(weight)
        if booleans or not reals or not outside.are_local(reals):
            return None
        node = compile_explicit(weight, {name: self.problem.box[name] for name in reals})
        return lambda level: self.outside(level).integral(reals, Integrator(self.integrator(level).algebra).value(node))

    def _compile_with(self, weight: Term) -> Node:
        begin("compiling")
        extra = factorize([weight])
        if self.suits(weight) and self._search:
            return self._search.compile(extra)
        return self.search([*self.problem.factors, *extra]).compile()

    def density(self, name: str, level: int) -> Line | Curve:
        """Return the unnormalised marginal density of an integrated real."""
        self.tidy()
        if self.outside(level).are_local([name]):
            return self.outside(level).density(name)
        integrator, root = self.integrator(level), self.search(self.problem.factors, kept=[name]).compile()
        return as_density(integrator.algebra, integrator.value(root), name)

    def slice(self, name: str, value: fmpq) -> Number:
        """Return the unnormalised marginal density of an integrated real at one point; at a jump, to its right."""
        side = -1 if value == self.problem.box[name][1] else 1
        box = {other: bounds for other, bounds in self.problem.box.items() if other != name}
        problem = Problem((), box, self.problem.booleans, {})
        factors = tuple(factorize(map(problem.restate, approached(self.problem.factors, name, value, side))))
        return self.derive(dataclasses.replace(problem, factors=factors)).compile().total()

    def cumulative(self, term: Term, name: str, bounds: Interval) -> Line:
        """Return the exact mass of `term <= name`, as a function of a new real."""
        problem = dataclasses.replace(self.problem, box={**self.problem.box, name: bounds})
        engine = Engine(problem, True)
        factors = [
            *problem.factors,
            dataclasses.replace(problem, definitions={}).restate(compare(term, "<=", real(name))),
        ]
        integrator = Integrator(Algebra(engine.builder.box, None), self.parameters)
        value = integrator.value(engine.search(factors, kept=[name]).compile())
        return as_density(integrator.algebra, value, name)  # type: ignore[return-value]

    def tidy(self) -> None:
        """Drop what queries have left behind once it outweighs the circuit, so that memory stays bounded."""
        for outside in self._outsides.values():
            outside.trim()
        remembered = len(self.builder.table) + (self._search.size if self._search else 0) // 8
        if remembered <= 3 * len(self.own.table) + len(self.problem.factors) + _SPARE_NODES:
            return
        self._search, own = None, set(self.own.table.values())
        self.builder.restore(self.own)
        for integrator in self._integrators.values():
            integrator.keep(own)

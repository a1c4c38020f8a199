"""From any weight on a compiled problem to its integral: by the downward pass if it is local, else by compiling it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from flint import fmpq

from fubini.circuits.nodes import Node
from fubini.compiler.compilation import Compilation
from fubini.compiler.diagrams import compile_explicit
from fubini.compiler.prepare.problem import Problem
from fubini.integration.functions import Number
from fubini.integration.levels import Level, Levels
from fubini.integration.upward import Upward
from fubini.model.logic import signed
from fubini.model.terms import FALSE, TRUE, Atom, Boolean, Term, variables
from fubini.runtime.workers import Spread, serial

Computation: TypeAlias = Callable[[Level], Any]

_BATCH = 32  # queries that are compiled before any is integrated, so that workers can share them
_MAX_LOCAL_WIDTH = 3  # beyond which an outside value costs more than integrating a changed circuit


class Engine:
    """A compiled problem with its levels. The tolerance None is exact, and `state` is for `Levels`."""

    def __init__(
        self, compilation: Compilation, tolerance: float | None, spread: Spread = serial, **state: Any
    ) -> None:
        self.compilation, self.problem, self.root = compilation, compilation.problem, compilation.root
        self.tolerance, self.spread = tolerance, spread
        self.levels = Levels(self.root, compilation.builder.variables, tolerance, spread, **state)

    def related(self, compilation: Compilation) -> "Engine":
        """Return the engine of another circuit, with the values of the nodes that it shares with this one."""
        own, values = set(compilation.own.table.values()), self.levels[0].upward.values
        known = {node: value for node, value in values.items() if node in own}
        return Engine(compilation, self.tolerance, self.spread, parameters=self.levels.parameters, known=known)

    def solving(self, problem: Problem) -> "Engine":
        """Compile a problem that is like this one, and return its engine."""
        return self.related(Compilation.of(problem, self.compilation))

    def total(self) -> Number:
        """Return the value of the circuit."""
        return self.levels.total()

    def integrals(self, weights: Sequence[Term]) -> list[Number]:
        """Return the value of the circuit times each of some restated formulas or weights."""
        results: list[Number] = []
        for start in range(0, len(weights), _BATCH):
            self.tidy()
            results += map(self.levels.accurately, self.computations(weights[start : start + _BATCH]))
        return results

    def computations(self, weights: Sequence[Term]) -> list[Computation]:
        """Return for each weight a function from a level to the value of the circuit times that weight.

        They are valid until the next `tidy`.
        """
        ways = [self.local(weight) or self.compilation.times(weight) for weight in weights]
        if self.spread is not serial:
            self.levels.roughly(lambda level: level.values([way for way in ways if isinstance(way, Node)]))
        return [_value_of(way) if isinstance(way, Node) else way for way in ways]

    def local(self, weight: Term) -> Computation | None:
        """Return the computation of an integral from the downward pass, if it is local to some nodes."""
        if weight is TRUE or weight is FALSE:
            return _value_of(self.root) if weight is TRUE else lambda _: fmpq(0)
        if self.root.width > _MAX_LOCAL_WIDTH:
            return None
        downward, (leaf, value) = self.levels.lowest.downward, signed(weight)
        if type(leaf) is Boolean and downward.is_chosen_locally(leaf.name):
            return lambda level: level.downward.mass(leaf.name, value)
        if type(leaf) is Atom and len(leaf.form) == 1 and downward.are_local([name := leaf.form[0][0]]):
            low, high = self.problem.box[name]
            interval = (low, leaf.bound) if value else (leaf.bound, high)
            return lambda level: level.downward.density(name).integral(*interval)
        reals, booleans = variables(weight)
        if booleans or not reals or not downward.are_local(reals):
            return None
        node = compile_explicit(weight, {name: self.problem.box[name] for name in reals})
        return lambda level: level.downward.integral(reals, Upward(level.algebra).value(node))

    def tidy(self) -> None:
        """Keep the memory bounded over a stream of queries."""
        self.levels.tidy(self.compilation.tidy())


def _value_of(node: Node) -> Computation:
    return lambda level: level.upward.value(node)

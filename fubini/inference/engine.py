"""From any weight on a compiled problem to its integral: by the downward pass if it is local, else by compiling it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeAlias, cast

from flint import fmpq

from fubini.circuits.nodes import Node
from fubini.compiler.compilation import Compilation
from fubini.compiler.diagrams import compile_explicit
from fubini.compiler.prepare.problem import Problem
from fubini.inference.boxes import Boxes
from fubini.integration.functions import Number, is_within
from fubini.integration.functions.balls import quotient
from fubini.integration.level import Level
from fubini.integration.levels import Levels
from fubini.integration.upward import Upward
from fubini.model.logic import signed
from fubini.model.terms import FALSE, TRUE, And, Atom, Boolean, Box, Term, variables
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
        self.levels = Levels(
            self.root, compilation.builder.variables, tolerance, spread, needs=self.problem.needs, **state
        )

    def related(self, compilation: Compilation, lost: float = 0, tolerance: float | None = None) -> "Engine":
        """Return the engine of another circuit, with the values of the nodes that it shares with this one."""
        own, values = set(compilation.own.table.values()), self.levels[0].upward.values
        parameters = self.levels.parameters
        needs, theirs = self.problem.needs, compilation.problem.needs  # a real is held one way or the other
        is_alike = needs.smooth == theirs.smooth and needs.gridded_calls == theirs.gridded_calls
        is_usable = is_alike and all(ours <= other for ours, other in zip(needs, theirs))
        known = {node: value for node, value in values.items() if node in own and (is_usable or type(value) is fmpq)}
        return Engine(
            compilation, tolerance or self.tolerance, self.spread, parameters=parameters, known=known, lost=lost
        )

    def solving(self, problem: Problem, lost: float = 0) -> "Engine":
        """Compile a problem that is like this one, and return its engine."""
        return self.related(Compilation.of(problem, self.compilation), lost)

    def total(self, alone: bool = False) -> Number:
        """Return the value of the circuit, accurately enough for a ratio unless it is an answer `alone`."""
        return self.levels.total(lambda: not self.problem.has_mass(), alone)

    def given(self, weight: Term) -> "Engine":
        """Return the engine of the problem times a restated weight. On grids, its box closes in on the mass."""
        engine = self.solving(problem := self.problem.times(weight), self.levels.lost if self.levels.grids else 0)
        if (
            engine.root.width > 1
            and not any(problem.needs)
            and self.tolerance
            and (narrow := problem.narrowed()) is not problem
            and engine.levels.grids
        ):
            return self.solving(narrow, engine.levels.lost)
        return engine

    def integrals(self, weights: Sequence[Term]) -> list[Number]:
        """Return the value of the circuit times each of some restated formulas or weights."""
        results: list[Number] = []
        for start in range(0, len(weights), _BATCH):
            self.tidy()
            batch = weights[start : start + _BATCH]
            ways = [
                self.local(weight) or (None if self.levels.grids else self.compilation.times(weight))
                for weight in batch
            ]
            self._share_out(_roots(ways))
            results += map(self._integral, batch, ways)
        return results

    def shares(self, formulas: Sequence[Term]) -> list[Number]:
        """Return the probability of each restated formula."""
        total = self.total(alone=True)
        if not self.levels.grids:
            return [quotient(mass, total) for mass in self.integrals(formulas)]
        return [self._local_share(f) or quotient(self.given(f).total(), self.total()) for f in formulas]

    def _local_share(self, formula: Term) -> Number | None:
        """Divide on each grid, so that the errors which a mass has in common with the total cancel."""
        self.tidy()
        if mass := self.local(formula):
            whole, error = _value_of(self.root), 2 * self.levels.precision.error
            shares = self.levels.attempts(lambda level: quotient(mass(level), whole(level)), near=True)
            return next((share for _, share in shares if is_within(share, error)), None)
        return None

    def _share_out(self, roots: Sequence[Node]) -> None:
        """Have any workers integrate some circuits, whose values are then known."""
        if self.spread is not serial and not (levels := self.levels.over(roots)).grids:
            levels.roughly(lambda level: level.values(roots))

    def _integral(self, weight: Term, way: Computation | Node | None) -> Number:
        """Integrate on the circuit's own levels, or else on grids that are made for the weight."""
        number = None
        if isinstance(way, Node):
            levels = self.levels.over([way])
            number = None if levels.grids else levels.accurately(_value_of(way))
        elif way:
            number = self.levels.accurately(way, near=True)
        return self.given(weight).total() if number is None else cast(Number, number)

    def combination(self, terms: Sequence[tuple[fmpq, Term]]) -> tuple[Levels, Computation]:
        """Return the computation of a sum of numbers times the integrals of weights, and its levels.

        It is valid until the next `tidy`.
        """
        ways = [self.local(weight) or self.compilation.times(weight) for _, weight in terms]
        parts = [(c, _value_of(way) if isinstance(way, Node) else way) for (c, _), way in zip(terms, ways)]
        is_mixed = len(roots := _roots(ways)) < len(ways)
        levels = self.levels.over([self.root, *roots] if is_mixed and any(r.width > 1 for r in roots) else roots)
        return levels, lambda level: sum([c * part(level) for c, part in parts], fmpq(0))

    def local(self, weight: Term) -> Computation | None:
        """Return the computation of an integral from the downward pass, if it is local to some nodes."""
        if weight is TRUE or weight is FALSE:
            return _value_of(self.root) if weight is TRUE else lambda _: fmpq(0)
        if self.root.width > _MAX_LOCAL_WIDTH and not self.levels.grids and not self.problem.needs.is_beyond_pieces:
            return None
        leaf, value = signed(weight)
        if type(leaf) is Atom and not self.problem.laws and (mass := self._boxes.mass(leaf, value)) is not None:
            return lambda _: mass
        downward = self.levels.lowest.downward
        if type(leaf) is Boolean and downward.is_chosen_locally(leaf.name):
            return lambda level: level.downward.mass(leaf.name, value)
        if (found := _interval(weight, self.problem.box)) and downward.are_local([found[0]]):
            name, low, high = found
            return lambda level: level.downward.density(name).integral(low, high) if low <= high else fmpq(0)
        reals, booleans = variables(weight)
        if booleans or not reals or not downward.are_local(reals):
            return None
        node = compile_explicit(weight, {name: self.problem.box[name] for name in reals}, self.problem.integers)
        return lambda level: level.downward.integral(reals, Upward(level.algebra).value(node))

    @cached_property
    def _boxes(self) -> Boxes:
        return Boxes(self.root, self.compilation.builder.variables)

    def tidy(self) -> None:
        """Keep the memory bounded over a stream of queries."""
        self.levels.tidy(self.compilation.tidy())


def _interval(formula: Term, box: Box) -> tuple[str, fmpq, fmpq] | None:
    """Return a variable and its ends, if a formula is no more than thresholds on that one."""
    literals = list(map(signed, formula.args if type(formula) is And else [formula]))
    atoms = [(leaf, holds) for leaf, holds in literals if type(leaf) is Atom and len(leaf.form) == 1]
    if len(atoms) < len(literals) or len({atom.form for atom, _ in atoms}) > 1:
        return None
    low, high = box[name := atoms[0][0].form[0][0]]
    lows, highs = ([atom.bound for atom, holds in atoms if holds == side] for side in (False, True))
    return name, max([low, *lows]), min([high, *highs])


def _roots(ways: Iterable[Computation | Node | None]) -> list[Node]:
    return [way for way in ways if isinstance(way, Node)]


def _value_of(node: Node) -> Computation:
    return lambda level: level.upward.value(node)

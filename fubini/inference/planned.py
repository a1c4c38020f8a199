"""The solution of a model whose queries each get the circuit that suits them."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from fubini.compiler.prepare.problem import Problem
from fubini.inference.densities import Density
from fubini.inference.distributions import Distribution
from fubini.inference.draws import draw
from fubini.inference.planner import Planner
from fubini.inference.simulation import by_rejection, simulated
from fubini.inference.solution import Finding, Solution, Solve, Task, check_rational
from fubini.integration.functions.balls import centre
from fubini.model.evaluation import evaluated
from fubini.model.numbers import Array, Random
from fubini.model.terms import Term

_LEAST_ACCEPTED = 0.005  # of the runs of a simulation, below which the circuit draws sooner


class Planned(Solution):
    """The circuits of a planner, integrated to the tolerance. `engine` is that of the model without a query."""

    method = "exact"

    def __init__(self, task: Task, planner: Planner, solve: Solve) -> None:
        self.task, self.planner, self.solve, self.engine = task, planner, solve, planner.hosts.recent[0]

    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        return self.planner.statement.plain()

    def total(self) -> Finding:
        return Finding(self.planner.total(alone=True), self.method)

    def masses(self, formulas: Sequence[Term]) -> list[Finding]:
        return [Finding(self.planner.integral(formula), self.method) for formula in formulas]

    def shares(self, formulas: Sequence[Term]) -> list[Finding]:
        return [Finding(self.planner.share(formula), self.method) for formula in formulas]

    def means(self, expressions: Sequence[Term]) -> list[Finding]:
        check_rational(self.task.options, expressions)
        return [Finding(self.planner.mean(expression), self.method) for expression in expressions]

    def density(self, name: str, expression: Term) -> Density | None:
        return Distribution(self.planner, name, expression)

    def draws(self, count: int, generator: Random) -> dict[str, Array]:
        """What the observations rest on comes from the circuit, and the rest from its laws."""
        statement = self.planner.statement
        is_simulation = statement.laws.keys() == statement.variables.keys() and all(
            f.is_formula for f in statement.factors
        )
        if is_simulation and (share := float(centre(self.planner.total(alone=True)))) > _LEAST_ACCEPTED:
            return by_rejection(statement, share, count, generator)
        engine = self.planner.sampler()
        columns, known = draw(engine, count, generator), engine.problem.definitions
        columns |= evaluated({name: known[name] for name in statement.variables if name in known}, columns, count)
        return simulated(
            statement, {name: columns[name] for name in statement.variables if name in columns}, count, generator
        )

    def condition(self, evidence: Term, values: Mapping[Term, Term]) -> Solution:
        return self.solve(self.given(evidence, values), self.engine)

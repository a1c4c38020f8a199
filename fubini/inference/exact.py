"""The solution of a model whose one circuit serves nearly every query."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

from fubini.compiler.prepare.statement import Statement
from fubini.compiler.prepare.structure import Allowed, is_tangled, posed
from fubini.inference.defined import density_in
from fubini.inference.densities import Density
from fubini.inference.distributions import Distribution
from fubini.inference.draws import draw
from fubini.inference.engine import Engine
from fubini.inference.expectations import means
from fubini.inference.forests import has_forest
from fubini.inference.planner import Planner
from fubini.inference.solution import Finding, Solution, Solve, Task, check_rational
from fubini.integration.functions.balls import Number
from fubini.model.arithmetic import constant
from fubini.model.comparisons import compare
from fubini.model.functions import calls
from fubini.model.numbers import Array, Random
from fubini.model.ranges import value_range
from fubini.model.terms import Term


class Exact(Solution):
    """The model's own circuit, integrated to the tolerance. A query with narrow variables of its own is planned."""

    method = "exact"
    engine: Engine

    def __init__(self, task: Task, engine: Engine, solve: Solve) -> None:
        self.task, self.engine, self.problem, self.solve = task, engine, engine.problem, solve

    @cached_property
    def _planner(self) -> Planner:
        statement = Statement(self.problem.factors, self.problem.variables)
        planner = Planner(statement, self.engine.tolerance, self.engine.spread, like=self.engine)
        planner.hosts.recent = [self.engine]
        return planner

    def _is_planned(self, restated: Term) -> bool:
        if any(calls(restated)):
            check_rational(self.task.options, [restated])
            return True
        if has_forest(restated):
            return True
        return is_tangled([restated]) and posed(self._planner.statement, [restated], Allowed()).is_changed

    def _found(
        self,
        integrate: Callable[[list[Term]], list[Number]],
        plan: Callable[[Planner, Term], Number],
        terms: Sequence[Term],
    ) -> list[Finding]:
        restated = list(map(self.problem.restate, terms))
        planned = {term: plan(self._planner, term) for term in restated if self._is_planned(term)}
        others = iter(integrate([term for term in restated if term not in planned]))
        return [Finding(planned[term] if term in planned else next(others), self.method) for term in restated]

    def total(self) -> Finding:
        return Finding(self.engine.total(alone=True), self.method)

    def masses(self, formulas: Sequence[Term]) -> list[Finding]:
        return self._found(self.engine.integrals, Planner.integral, formulas)

    def shares(self, formulas: Sequence[Term]) -> list[Finding]:
        return self._found(self.engine.shares, Planner.share, formulas)

    def means(self, expressions: Sequence[Term]) -> list[Finding]:
        return self._found(partial(means, self.engine), Planner.mean, expressions)

    def density(self, name: str, expression: Term) -> Density | None:
        restated = self.problem.restate(expression)
        low, high = value_range(restated, self.problem.box)
        if self._is_planned(compare(restated, "<=", constant((low + high) / 2))):
            return Distribution(self._planner, name, restated)
        return density_in(self.engine, name, restated)

    def draws(self, count: int, generator: Random) -> dict[str, Array]:
        return draw(self.engine, count, generator)

    def condition(self, evidence: Term, values: Mapping[Term, Term]) -> Solution:
        task, restated = self.given(evidence, values), self.problem.restate(evidence)
        if values or task.options.max_width is not None or self._is_planned(restated):
            return self.solve(task, self.engine)
        # The box stays, and so do the values of all the nodes left untouched.
        return Exact(task, self.engine.given(restated), self.solve)

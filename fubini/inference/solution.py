"""A solved model: the one interface between the ways to answer and the queries that users ask."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from fubini.formats.model import Model
from fubini.inference.densities import DefinedDensity, Density
from fubini.inference.draws import draw
from fubini.inference.engine import Engine
from fubini.inference.expectations import expectations
from fubini.integration.functions import Number
from fubini.integration.precision import TOLERANCE
from fubini.model.arithmetic import real
from fubini.model.numbers import Array, Random
from fubini.model.terms import Term


class Options(NamedTuple):
    """The arguments of `compile` that shape the circuit."""

    exact: bool = False
    max_width: int | None = None
    literals: int | None = None

    @property
    def tolerance(self) -> float | None:
        """The relative error allowed to an answer, or None if there is to be none."""
        return None if self.exact else TOLERANCE


class Task(NamedTuple):
    """A model with the values observed in it, and how it is to be solved."""

    model: Model
    observed: dict[str, Term]
    options: Options

    def given(self, factor: Term, values: Mapping[str, Term] | None = None) -> "Task":
        """Return the task with one more constraint or weight, and any more observed values."""
        return Task(self.model.times(factor), {**self.observed, **(values or {})}, self.options)


Solve: TypeAlias = Callable[[Task, Engine | None], "Solution"]
"""Picks the way to answer for a task, and may use the nodes and values of a related engine."""


class Solution(Protocol):
    """Integrals of a task's model. All terms are over the model's own variables, and nothing is normalised."""

    task: Task
    engine: Engine
    solve: Solve
    method: str
    report: Any = None  # what ReCoIn did, if anything

    def total(self) -> Number:
        """Return the weighted model integral."""

    def masses(self, formulas: Sequence[Term]) -> list[Number]:
        """Return the integral over the part where each formula holds."""

    def integrals(self, expressions: Sequence[Term]) -> list[Number]:
        """Return the integral of the weight times each expression."""

    def density(self, name: str) -> Density:
        """Return the marginal of a real."""

    def draws(self, count: int, generator: Random) -> dict[str, Array]:
        """Return independent draws of the variables that are not defined by others."""

    def condition(self, evidence: Term, values: Mapping[str, Term]) -> "Solution":
        """Return the solution of the model given a formula and some observed values."""
        return self.solve(self.task.given(evidence, values), None)


@dataclass
class Exact(Solution):
    """The model's own circuit, integrated to the tolerance."""

    task: Task
    engine: Engine
    solve: Solve
    method = "exact"

    def total(self) -> Number:
        return self.engine.total()

    def masses(self, formulas: Sequence[Term]) -> list[Number]:
        return self.engine.integrals(list(map(self.engine.problem.restate, formulas)))

    def integrals(self, expressions: Sequence[Term]) -> list[Number]:
        return expectations(self.engine, list(map(self.engine.problem.restate, expressions)))

    def density(self, name: str) -> Density:
        definition = self.engine.problem.definitions.get(name)
        return (DefinedDensity if definition else Density)(self.engine, name, self.engine.problem.restate(real(name)))

    def draws(self, count: int, generator: Random) -> dict[str, Array]:
        return draw(self.engine, count, generator)

    def condition(self, evidence: Term, values: Mapping[str, Term]) -> Solution:
        task, problem = self.task.given(evidence, values), self.engine.problem
        if values or task.options.max_width is not None:
            return self.solve(task, self.engine)
        # The box stays, and so do the values of all the nodes left untouched.
        return Exact(task, self.engine.solving(problem.times(problem.restate(evidence))), self.solve)

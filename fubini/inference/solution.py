"""A solved model: the one interface between the ways to answer and the queries that users ask."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

from fubini.circuits.nodes import Node
from fubini.compiler.prepare.problem import Problem
from fubini.errors import FubiniError
from fubini.formats.model import Model
from fubini.inference.defined import DefinedDensity
from fubini.inference.densities import Density
from fubini.inference.draws import draw
from fubini.inference.engine import Engine
from fubini.inference.expectations import means
from fubini.integration.functions import Number
from fubini.integration.precision import TOLERANCE
from fubini.model.arithmetic import real
from fubini.model.numbers import Array, Random
from fubini.model.terms import Term
from fubini.runtime.advice import SAMPLING_TOLERANCE


class Options(NamedTuple):
    """The arguments of `compile` that shape the circuit."""

    exact: bool = False
    max_width: int | None = None
    literals: int | None = None
    tolerance: float | None = None

    @property
    def target(self) -> float | None:
        """The relative error allowed to an integral of a circuit, or None if there is to be none."""
        return None if self.exact else self.tolerance or TOLERANCE

    @property
    def is_loose(self) -> bool:
        """Whether the tolerance allows sampling."""
        return (self.tolerance or 0) >= SAMPLING_TOLERANCE


def checked_tolerance(tolerance: object, exact: object) -> float:
    """Return a user's tolerance as a float."""
    if exact:
        raise FubiniError("exact=True leaves no error for a tolerance to bound: drop one of the two")
    if isinstance(tolerance, bool) or not isinstance(tolerance, numbers.Real) or not 1e-14 <= float(tolerance) < 1:
        raise FubiniError(f"tolerance must be a number from 1e-14 to below 1, not {tolerance!r:.60}")
    return float(tolerance)


class Task(NamedTuple):
    """A model with the values observed in it, and how it is to be solved."""

    model: Model
    observed: dict[str, Term]
    options: Options

    def given(self, factor: Term, values: Mapping[str, Term] | None = None) -> "Task":
        """Return the task with one more constraint or weight, and any more observed values."""
        return Task(self.model.times(factor), {**self.observed, **(values or {})}, self.options)


UNCHECKED = "unchecked"  # the method of an answer of ReCoIn's that particles could not check, so that it has no error


class Finding(NamedTuple):
    """A number, and the method that found it."""

    number: Number
    method: str


Solve: TypeAlias = Callable[[Task, Engine | None], "Solution"]
"""Picks the way to answer for a task, and may use the nodes and values of a related engine."""


class Solution(Protocol):
    """Integrals of a task's model. All terms are over the model's own variables."""

    task: Task
    problem: Problem
    solve: Solve
    method: str
    engine: Any  # that of its circuit, or None if it has none
    report: Any = None  # what ReCoIn did, if anything

    def total(self) -> Finding:
        """Return the weighted model integral."""

    def masses(self, formulas: Sequence[Term]) -> list[Finding]:
        """Return the integral over the part where each formula holds."""

    def shares(self, formulas: Sequence[Term]) -> list[Finding]:
        """Return the probability of each formula, which is often known more closely than its mass."""

    def means(self, expressions: Sequence[Term]) -> list[Finding]:
        """Return the expected value of each expression."""

    def density(self, name: str) -> Density | None:
        """Return the marginal of a real in a circuit, if there is one that can be afforded and trusted."""

    def draws(self, count: int, generator: Random) -> dict[str, Array]:
        """Return draws of the variables that are not defined by others."""

    def condition(self, evidence: Term, values: Mapping[str, Term]) -> "Solution":
        """Return the solution of the model given a formula and some observed values."""
        return self.solve(self.task.given(evidence, values), None)


class Exact(Solution):
    """The model's own circuit, integrated to the tolerance."""

    method = "exact"
    engine: Engine

    def __init__(self, task: Task, engine: Engine, solve: Solve) -> None:
        self.task, self.engine, self.problem, self.solve = task, engine, engine.problem, solve

    def _found(self, integrate: Callable[[list[Term]], list[Number]], terms: Sequence[Term]) -> list[Finding]:
        return [Finding(number, self.method) for number in integrate(list(map(self.problem.restate, terms)))]

    def total(self) -> Finding:
        return Finding(self.engine.total(alone=True), self.method)

    def masses(self, formulas: Sequence[Term]) -> list[Finding]:
        return self._found(self.engine.integrals, formulas)

    def shares(self, formulas: Sequence[Term]) -> list[Finding]:
        return self._found(self.engine.shares, formulas)

    def means(self, expressions: Sequence[Term]) -> list[Finding]:
        return self._found(partial(means, self.engine), expressions)

    def density(self, name: str) -> Density | None:
        kind = DefinedDensity if name in self.problem.definitions else Density
        return kind(self.engine, name, self.problem.restate(real(name)))

    def draws(self, count: int, generator: Random) -> dict[str, Array]:
        return draw(self.engine, count, generator)

    def condition(self, evidence: Term, values: Mapping[str, Term]) -> Solution:
        task, problem = self.task.given(evidence, values), self.engine.problem
        if values or task.options.max_width is not None:
            return self.solve(task, self.engine)
        # The box stays, and so do the values of all the nodes left untouched.
        return Exact(task, self.engine.given(problem.restate(evidence)), self.solve)


def root_of(solution: Solution) -> Node:
    """Return the top node of a solution's circuit."""
    if not solution.engine:
        raise FubiniError("this model is answered by sampling alone, so it has no circuit to inspect")
    return cast(Node, solution.engine.root)

"""A solved model: the one interface between the ways to answer and the queries that users ask."""

import functools
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

from flint import fmpq

from fubini.circuits.nodes import Node
from fubini.compiler.prepare.extremes import name_of
from fubini.compiler.prepare.observations import observing, without_masses
from fubini.compiler.prepare.problem import Problem, prepare
from fubini.compiler.prepare.statement import Statement, is_plain, names_in, stated
from fubini.errors import FubiniError, ModelError
from fubini.formats.model import Model
from fubini.formats.programs.values import terms_within
from fubini.inference.densities import Density
from fubini.inference.engine import Engine
from fubini.inference.reduction import reduced
from fubini.integration.functions import Number
from fubini.integration.precision import TOLERANCE
from fubini.model.arithmetic import constant
from fubini.model.comparisons import compare
from fubini.model.functions import calls
from fubini.model.logic import conjoin, iff
from fubini.model.numbers import Array, Random
from fubini.model.terms import Boolean, Term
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
    """A model with the values observed in its variables, and then in some expressions, and how it is to be solved."""

    model: Model
    observed: dict[str, Term]
    options: Options
    slices: tuple[tuple[Term, Term], ...] = ()

    def problem(self) -> Problem:
        """Return the problem with every definition substituted. Draws that no query can name may be integrated out."""
        if not self.slices and is_plain(self.model):
            return prepare(self.model, self.observed)
        named = names_in(*terms_within(self.model.names), *self.model.queries, *[term for term, _ in self.slices])
        hidden = {name for name in self.model.laws if "#" in name}.difference(named)
        return reduced(statement := self.statement(), statement.variables.keys() - hidden).plain()

    def statement(self) -> Statement:
        """Return what the model states, given all that is observed."""
        statement = without_masses(stated(self.model, self.observed))
        return functools.reduce(lambda before, pair: observing(before, *pair), self.slices, statement)


def check_rational(options: Options, terms: Iterable[Term]) -> None:
    """Raise `ModelError` if some terms are to be integrated exactly, and cannot be."""
    for call in calls(*terms) if options.exact else ():
        if call.function.is_smooth:
            raise ModelError(f"{call.function.name} has no exact answers as fractions: drop exact=True")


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

    def frequencies(self, expression: Term, values: Sequence[fmpq]) -> list[Finding]:
        """Return the probability of each of some values of a discrete expression."""
        return self.shares([compare(expression, "==", constant(value)) for value in values])

    def means(self, expressions: Sequence[Term]) -> list[Finding]:
        """Return the expected value of each expression."""

    def density(self, name: str, expression: Term) -> Density | None:
        """Return the marginal of an expression in a circuit, if there is one that can be afforded and trusted."""

    def draws(self, count: int, generator: Random) -> dict[str, Array]:
        """Return draws of the variables that are not defined by others."""

    def condition(self, evidence: Term, values: Mapping[Term, Term]) -> "Solution":
        """Return the solution of the model given a formula, and the values of some variables or expressions."""
        return self.solve(self.given(evidence, values), None)

    def given(self, evidence: Term, values: Mapping[Term, Term]) -> Task:
        """Return the task with a formula and some values. Each expression among those must have a density."""
        model, observed, options, slices = self.task
        for term, value in values.items():
            name = term.name if type(term) is Boolean else name_of(term)
            is_own = name in model.variables and (model.over is None or name in model.over or name not in model.reals)
            if name and is_own and not slices:
                observed = {**observed, name: value}
            elif term.is_formula:
                evidence = conjoin([evidence, iff(term, value)])
            else:
                slices = (*slices, (term, value))
        return Task(model.times(evidence), observed, options, slices)


def root_of(solution: Solution) -> Node:
    """Return the top node of a solution's circuit."""
    if not solution.engine:
        raise FubiniError("this model is answered by sampling alone, so it has no circuit to inspect")
    return cast(Node, solution.engine.root)

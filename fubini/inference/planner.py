"""The engines of one model. A query goes to one that already suits it, or else gets a problem of its own.

That problem has only the laws that the query and the observations rest on, in the variables that are narrow for it.
"""

import dataclasses
import math
from collections.abc import Generator, Iterator
from typing import NamedTuple, cast

from flint import fmpq

from fubini.circuits.nodes import real_width
from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.extremes import extreme_of, summands_of
from fubini.compiler.prepare.measure import difference
from fubini.compiler.prepare.problem import Problem, settled
from fubini.compiler.prepare.statement import Statement, names_in
from fubini.compiler.prepare.structure import Allowed, Posed, posed
from fubini.compiler.prepare.tails import truncated
from fubini.compiler.prepare.whole import in_binary, value_names
from fubini.errors import BudgetError
from fubini.inference.engine import Engine
from fubini.inference.expectations import expectations
from fubini.inference.reduction import reduced
from fubini.integration.functions.balls import Ball, Number, centre, exponential, is_within, quotient, radius
from fubini.integration.functions.smooth.integrals import TooDeep
from fubini.model.arithmetic import ONE, ZERO, constant, real
from fubini.model.comparisons import compare
from fubini.model.functions import DIRAC, Table, calls
from fubini.model.logic import ite
from fubini.model.numbers import binary_value, logarithm
from fubini.model.ranges import value_range
from fubini.model.rewriting import substitute, transform
from fubini.model.terms import TRUE, Atom, Call, Comparison, Term, shared, subterms, variables
from fubini.model.variables import declare
from fubini.runtime.workers import Spread

_RECENT = 8  # engines that are kept
_MAX_BITS = 25  # of a table, beyond which integers are decided
_CHEAP_BITS = 20  # of a table in a circuit of the whole model
_WORTH_WHOLE = 0.1  # of all the laws, compiled for single queries, after which one circuit of them all is tried
_CUT_SHARE = 0.05  # of the error allowed to an integral
_FEW_NAMES = 3  # of a question about one variable, with the Booleans that tell its cases
_HOPELESS = 3000  # nats, at which a mass that has not shown is given as zero with that error
_MAX_DEPTH = 1e5


class Hosted(NamedTuple):
    """An engine, and a term in its variables."""

    engine: Engine
    term: Term


class Planner:
    """The integrals of a statement times any terms. `base` is the engine of the statement alone."""

    def __init__(
        self,
        statement: Statement,
        tolerance: float | None,
        spread: Spread,
        max_width: float = math.inf,
        like: Engine | None = None,
    ) -> None:
        self.statement, self.tolerance, self.spread, self.max_width = statement, tolerance, spread, max_width
        self.recent, self._like = list[Engine](), like
        self._compiled, self._has_whole = 0, False  # laws, for single queries
        self._totals: dict[bool, Number] = {}

    def about(self, statement: Statement) -> "Planner":
        """Return a planner like this one for another statement."""
        return Planner(statement, self.tolerance, self.spread, self.max_width, self.recent[-1] if self.recent else None)

    @property
    def _depth(self) -> float:
        """The first depth at which infinite ranges are cut, for an answer that is not small."""
        return 12 - math.log(self.tolerance or 1e-9)

    def begin(self) -> Engine | None:
        """Compile the statement alone, unless its circuit is wider than is allowed."""
        found = self._compile(self.statement.relevant(()), TRUE, self._depth + 20, Allowed())
        self.recent = [found.engine] if found else []
        return found and found.engine

    def _posed(self, statement: Statement, term: Term, depth: float, allowed: Allowed, gridded: bool = False) -> Posed:
        return posed(truncated(statement, depth, reals_too=gridded), [term], allowed)

    def _compile(self, statement: Statement, term: Term, depth: float, allowed: Allowed) -> Hosted | None:
        """Try point masses and tables first. Wide polynomials are better off without either, which grids cannot take."""
        problem, (restated,), _ = self._posed(statement, term, depth, allowed)
        like, max_width = self._like, self.max_width
        is_polynomial = problem.needs.is_beyond_pieces and not problem.needs.smooth
        narrow = 1 + any(
            len(value_names(c.args[0]) - problem.integers) > 2 for c in calls(*problem.factors) if c.function is DIRAC
        )
        limit = min(max_width, narrow) if is_polynomial else max_width
        if found := self._hosted(problem, restated, like, limit, _MAX_BITS):
            return found
        if not problem.needs.is_beyond_pieces:
            return None
        if is_polynomial and problem.needs.real_masses:
            problem, (restated,), _ = self._posed(statement, term, depth, allowed._replace(masses=False))
        if (
            math.prod([min(problem.variables[x].mass, 2**30) for x in problem.integers]) > _MAX_DECIDED
            and is_polynomial
        ):
            if found := self._hosted(problem, restated, like, max_width, _MAX_BITS):
                return found
        return self._hosted(*decided(problem, restated), like, max_width)

    def _hosted(
        self, problem: Problem, term: Term, like: Engine | None, max_width: float, max_bits: float = math.inf
    ) -> Hosted | None:
        """A term that is more than a question about one variable becomes part of the problem, so that it shapes the order."""
        names = names_in(term)
        is_wide = len(names) > _FEW_NAMES or len(variables(term)[0]) > 1
        if (is_wide and term.is_formula) or any(calls(term)):
            again = settled([*problem.factors, term], problem.variables, {}, cut=problem.cut)
            problem, term = dataclasses.replace(again, definitions={"": term}, is_gridded=problem.is_gridded), TRUE
        for engine in self.recent:
            if (engine.problem.factors, engine.problem.variables, engine.problem.cut) == (
                problem.factors,
                problem.variables,
                problem.cut,
            ):
                if real_width(engine.root, problem.integers) <= max_width and ("" in engine.problem.definitions) == (
                    "" in problem.definitions
                ):
                    return Hosted(engine, term)
        compilation = Compilation.within(max_width, problem, like and like.compilation, last=names, max_bits=max_bits)
        if not compilation:
            return None
        self._like = like.related(compilation) if like else Engine(compilation, self.tolerance, self.spread)
        return Hosted(self._like, term)

    def _remember(self, engine: Engine) -> None:
        """Keep the base first, and then the latest."""
        if "" not in engine.problem.definitions:
            self.recent = list(dict.fromkeys([*self.recent[:1], engine, *self.recent]))[:_RECENT]

    def _suitable(self, term: Term, gridded: bool = False) -> Iterator[Hosted]:
        """Yield the engines that can take a term as they are."""
        names = names_in(term)
        for engine in () if any(calls(term)) else list(self.recent):
            problem = engine.problem
            if problem.is_gridded == gridded and all(
                name in problem.variables or name in problem.definitions for name in names
            ):
                restated = problem.restate(term)
                if problem.needs.real_masses and ties_reals(restated, problem):
                    continue
                # Closed forms need the reals with conditions to go last, which no other order has.
                is_fixed = not problem.needs.smooth or len(set(variables(restated)[0]) - problem.integers) < 2
                if engine.local(restated) or (is_fixed and engine.compilation.suits(restated)):
                    yield Hosted(engine, restated)

    def _whole(self) -> None:
        """Compile all the laws at once, if that is cheap, since single queries have cost a good part of it."""
        self._has_whole = True
        statement = self.statement.relevant(self.statement.laws)
        problem = self._posed(statement, TRUE, self._depth + 20, Allowed()).problem
        if found := self._hosted(problem, TRUE, self._like, min(self.max_width, 1), _CHEAP_BITS):
            self._remember(found.engine)

    def hosts(self, term: Term, allowed: Allowed = Allowed()) -> Generator[Hosted, float | None, None]:  # noqa: B008
        """Yield engines for a term, from the cheapest. Whoever is not content with one sends the nats that it lacked."""
        for found in self._suitable(term):
            yield found
        is_simple = all(name in self.statement.variables for name in names_in(term))
        if is_simple and not self._has_whole and self._compiled > _WORTH_WHOLE * len(self.statement.laws):
            self._whole()
            for found in self._suitable(term):
                yield found
        statement, depth = self.statement.relevant(names_in(term)), self._depth + 20
        self._compiled += len(statement.laws)
        while depth < _MAX_DEPTH:
            if not (found := self._compile(statement, term, depth, allowed)):
                raise BudgetError(f"stopped, since this query needs a circuit wider than max_width={self.max_width}")
            self._remember(found.engine)
            depth += (yield found) or 3 * depth
        raise BudgetError("stopped, since the answer lies too far in the tail of a count")

    def _gridded(self, term: Term, is_whole: bool = False) -> Generator[Hosted, float | None, None]:
        for found in () if is_whole else self._suitable(term, gridded=True):
            yield found
        statement, depth = self.statement.relevant(names := names_in(term)), self._depth - 4
        statement = reduced(statement, statement.variables if is_whole else names)
        while depth < _MAX_DEPTH:
            problem, (restated,), _ = self._posed(statement, term, depth, Allowed(False, False), gridded=True)
            factors = transform(
                problem.factors, lambda f: ite(f.function.domain(*f.args), f, ZERO) if type(f) is Call else f
            )
            problem = settled(factors, problem.variables, problem.definitions, cut=problem.cut)
            problem, restated = decided(dataclasses.replace(problem, is_gridded=True), problem.restate(restated))
            found = cast(Hosted, self._hosted(problem, restated, None, math.inf))
            self._remember(found.engine)
            depth += (yield found) or 3 * depth
        raise BudgetError("stopped, since the answer lies too far in the tails for a grid")

    def integral(self, term: Term, alone: bool = False) -> Number:
        """Return the integral of the statement times a formula or an expression."""
        try:
            return self._first(self.hosts(term), term, alone)
        except TooDeep:
            return self._first(self._gridded(term), term, alone)

    def _first(self, hosts: Generator[Hosted, float | None, None], term: Term, alone: bool) -> Number:
        """Return the first integral beside which what its ranges leave out is negligible."""
        engine, restated = next(hosts)
        while True:
            if restated is TRUE:
                number = engine.total(alone)
            else:
                number = engine.integrals([restated])[0] if restated.is_formula else expectations(engine, [restated])[0]
            if engine.problem.cut == -math.inf:
                return number
            size = fmpq(1) if restated.is_formula else max(map(abs, value_range(restated, engine.problem.box))) + 1
            lost = engine.problem.cut + logarithm(2**restated.degree * size)
            allowed = max(
                abs(centre(number)) * binary_value(_CUT_SHARE * engine.levels.precision.error), radius(number) / 4
            )
            if allowed and lost <= logarithm(allowed):
                return number + Ball.around(0, 1) * exponential(binary_value(lost))
            if not allowed and self._is_impossible(term):
                return number
            if not allowed and lost < -_HOPELESS:
                return Ball.around(0, 1) * exponential(binary_value(lost))
            engine, restated = hosts.send(lost - logarithm(allowed) + 1 if allowed else None)

    def sampler(self) -> Engine:
        """Return an engine of the statement alone that can be integrated."""
        try:
            self.recent[0].total(alone=True)
        except TooDeep:
            return next(self._gridded(TRUE, is_whole=True)).engine
        return self.recent[0]

    def _is_impossible(self, term: Term) -> bool:
        problem = self.statement.relevant(names_in(term)).plain()
        return not problem.times(problem.restate(term)).has_mass()

    def total(self, alone: bool = False) -> Number:
        """Return the integral of the statement, accurately enough for a ratio unless it is an answer `alone`."""
        if alone not in self._totals:
            self._totals[alone] = self.integral(TRUE, alone)
        return self._totals[alone]

    def share(self, formula: Term) -> Number:
        """Return the probability of a formula."""
        return quotient(self.integral(formula), self.total())  # type: ignore[no-any-return]

    def mean(self, term: Term) -> Number:
        """Return the expected value of an expression. That of a sum is the sum of those of its terms."""
        parts, number = {term: fmpq(1)}, fmpq(0)
        if term.degree < 2 and not next(self._suitable(term), None):
            parts, number = self._terms(term)
        if len(parts) > 1 and not self._has_whole:
            self._whole()
        total = sum([c * self.integral(part) for part, c in parts.items()], fmpq(0))
        mean = number + quotient(total, self.total())
        if len(parts) + bool(number) > 1 and not is_within(mean, self.tolerance or 0):
            return Ball.around(0, abs(centre(mean)) + radius(mean)) if abs(centre(mean)) < radius(mean) else mean
        return mean  # type: ignore[no-any-return]

    def _terms(self, expression: Term) -> tuple[dict[Term, fmpq], fmpq]:
        """Return the parts of a sum, with the definitions that are sums opened too, the latest first."""
        (parts, number), definitions = summands_of(expression), self.statement.definitions
        for name in reversed(self.statement.ancestors(names_in(expression))):
            if name in definitions and not definitions[name].is_formula and (part := shared(real(name))) in parts:
                inner, shift = summands_of(definitions[name])
                if not any(extreme_of(each) for each in inner):
                    factor = parts.pop(part)
                    parts |= {each: parts.get(each, fmpq(0)) + factor * c for each, c in inner.items()}
                    number += factor * shift
        return {part: c for part, c in parts.items() if c}, number


_MAX_DECIDED = 4096  # joint values of the integers of a wide polynomial problem


def ties_reals(term: Term, problem: Problem) -> bool:
    """Tell whether a constraint within a term has several reals."""
    sides = (difference(part) for part in subterms(term) if isinstance(part, Atom | Comparison))
    return any(len(value_names(side) - problem.integers) > 1 for side in sides)


def decided(problem: Problem, term: Term) -> tuple[Problem, Term]:
    """Return a problem, and a term on it, with each integer written in Booleans, which the search decides."""
    if not problem.integers:
        return problem, term
    images, variables, factors = {}, {x: v for x, v in problem.variables.items() if x not in problem.integers}, []
    for name in sorted(problem.integers):
        images[name], digits = in_binary(name, *problem.box[name])
        variables |= declare({}, digits)
        factors.append(compare(images[name], "<=", constant(problem.box[name][1])))

    def spelt_out(part: Term) -> Term:
        if type(part) is Call and part.function is DIRAC and value_names(part) <= problem.integers:
            return ite(compare(part.args[0], "==", ZERO), ONE, ZERO)
        return part.function.spelt_out(*part.args) if type(part) is Call and isinstance(part.function, Table) else part

    *terms, term = substitute(transform([*problem.definitions.values(), *problem.factors, term], spelt_out), images)
    definitions = dict(zip(problem.definitions, terms)) | images
    result = settled([*factors, *terms[len(problem.definitions) :]], variables, definitions, cut=problem.cut)
    return dataclasses.replace(result, is_gridded=problem.is_gridded), result.restate(term)

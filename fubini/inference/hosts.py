"""The engines of one statement. A query goes to one that already suits it, or else gets a problem of its own.

That problem has only the laws that the query and the observations rest on, in the variables that are narrow for it.
"""

import dataclasses
import math
from collections.abc import Generator, Iterator
from typing import NamedTuple, TypeAlias, cast

from fubini.circuits.nodes import real_width
from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.deciding import decided
from fubini.compiler.prepare.measure import difference
from fubini.compiler.prepare.problem import Problem, settled
from fubini.compiler.prepare.statement import Statement, names_in
from fubini.compiler.prepare.structure import Allowed, posed
from fubini.compiler.prepare.tails import truncated
from fubini.compiler.prepare.whole import value_names
from fubini.errors import BudgetError
from fubini.inference.engine import Engine
from fubini.inference.reduction import reduced
from fubini.integration.precision import TOLERANCE
from fubini.model.arithmetic import ZERO
from fubini.model.functions import DIRAC, calls
from fubini.model.logic import ite
from fubini.model.rewriting import substitute, transform
from fubini.model.terms import TRUE, Atom, Call, Comparison, Term, subterms, variables
from fubini.model.variables import Discrete, Integer
from fubini.runtime.workers import Spread

_RECENT = 8  # engines that are kept
_MAX_BITS = 25  # of a table, beyond which integers are decided
_MAX_DECIDED = 4096  # joint values of the integers of a wide polynomial problem, which are then decided for its grids
_CHEAP_BITS = 20  # of a table in a circuit of all the laws
_WORTH_WHOLE = 0.1  # of all the laws, compiled for single queries, after which one circuit of them all is tried
_FEW_NAMES = 3  # of a question about one variable, with the Booleans that tell its cases
_MARGIN, _GRID_MARGIN = 32, 8  # nats beyond the tolerance at which ranges are first cut. A grid pays more for each
_MAX_DEPTH = 1e5
_ANYTHING = Allowed()


class Host(NamedTuple):
    """An engine, and a term in its variables."""

    engine: Engine
    term: Term


Offers: TypeAlias = Generator[Host, float | None, None]
"""Hosts of one term, the cheapest first. Whoever finds a range cut too short sends the nats that it lacked."""


class Hosts:
    """The `recent` engines, of which the first is that of the statement alone. New ones share nodes with `latest`."""

    def __init__(
        self, statement: Statement, tolerance: float | None, spread: Spread, max_width: float, latest: Engine | None
    ) -> None:
        self.statement, self.tolerance, self.spread, self.max_width = statement, tolerance, spread, max_width
        self.recent, self.latest, self._depth = list[Engine](), latest, -math.log(tolerance or TOLERANCE)
        self._compiled, self._has_whole = 0, False  # laws, for single queries

    def begin(self) -> bool:
        """Compile the statement alone, and tell whether its circuit is as narrow as it must be."""
        return bool(self._compile(self.statement.relevant(()), TRUE, self._depth + _MARGIN, _ANYTHING))

    def offers(self, term: Term, allowed: Allowed = _ANYTHING) -> Offers:
        """Yield hosts that integrate reals one at a time."""
        names = names_in(term)
        if not next(self.suitable(term), None) and self._compiled > _WORTH_WHOLE * len(self.statement.laws):
            self.compile_whole(self.statement.variables.keys() >= set(names))
        for host in self.suitable(term):
            _ = yield host
        statement, depth = self.statement.relevant(names), self._depth + _MARGIN
        self._compiled += len(statement.laws)
        while depth < _MAX_DEPTH:
            if not (found := self._compile(statement, term, depth, allowed)):
                raise BudgetError(f"stopped, since this query needs a circuit wider than max_width={self.max_width}")
            depth += (yield found) or 3 * depth
        raise BudgetError("stopped, since the answer lies too far in the tail of a count")

    def offers_on_grids(self, term: Term, has_all: bool = False) -> Offers:
        """Yield hosts with finite boxes. Unless they must have all the reals, the narrow ones are integrated first."""
        for host in () if has_all else self.suitable(term, is_gridded=True):
            _ = yield host
        statement, depth = self.statement.relevant(names := names_in(term)), self._depth + _GRID_MARGIN
        statement = statement if has_all else reduced(statement, names)
        while depth < _MAX_DEPTH:
            problem, (restated,), _ = posed(truncated(statement, depth, reals_too=True), [term], Allowed(False, False))
            problem = settled(
                transform(problem.factors, _with_domain), problem.variables, problem.definitions, cut=problem.cut
            )
            problem = dataclasses.replace(problem, is_gridded=True)
            depth += (yield cast(Host, self._host(*decided(problem, problem.restate(restated)), math.inf))) or 3 * depth
        raise BudgetError("stopped, since the answer lies too far in the tails for a grid")

    def suitable(self, term: Term, is_gridded: bool = False) -> Iterator[Host]:
        """Yield the engines that can take a term as they are."""
        names = names_in(term)
        for engine in () if any(calls(term)) else list(self.recent):
            problem = engine.problem
            is_known = all(name in problem.variables or name in problem.definitions for name in names)
            if problem.is_gridded != is_gridded or not is_known or _may_tie(problem, term):
                continue
            if _suits(engine, restated := problem.restate(term)):
                yield Host(engine, restated)

    def compile_whole(self, is_of_use: bool = True) -> None:
        """Compile all the laws at once if that is cheap, and has not been tried."""
        if is_of_use and not self._has_whole:
            self._has_whole, statement = True, self.statement.relevant(self.statement.laws)
            problem = posed(truncated(statement, self._depth + _MARGIN, reals_too=False), [], _ANYTHING).problem
            self._host(problem, TRUE, min(self.max_width, 1), _CHEAP_BITS)

    def _compile(self, statement: Statement, term: Term, depth: float, allowed: Allowed) -> Host | None:
        """Try point masses and tables first. A wide polynomial does better on grids, which can take neither."""
        statement = truncated(statement, depth, reals_too=False)
        problem, (restated,), _ = posed(statement, [term], allowed)
        is_polynomial = problem.needs.is_beyond_pieces and not problem.needs.smooth
        limit = min(self.max_width, _narrow_width(problem)) if is_polynomial else self.max_width
        if (host := self._host(problem, restated, limit, _MAX_BITS)) or not problem.needs.is_beyond_pieces:
            return host
        if is_polynomial and problem.needs.real_masses:
            problem, (restated,), _ = posed(statement, [term], allowed._replace(masses=False))
        if is_polynomial and math.prod([int(problem.variables[name].mass) for name in problem.integers]) > _MAX_DECIDED:
            host = self._host(problem, restated, self.max_width, _MAX_BITS)
        return host or self._host(*decided(problem, restated), self.max_width)

    def _picks_reals(self, name: str) -> bool:
        """Tell whether a variable is an integer whose value says which of many reals meet, as that of a winner does."""
        variables = self.statement.variables
        if type(variables.get(name)) is not Integer:
            return False
        return sum([not isinstance(variables.get(x), Integer | Discrete) for x in self.statement.parents(name)]) > 3

    def _host(self, problem: Problem, term: Term, max_width: float, max_bits: float = math.inf) -> Host | None:
        """A term that is more than a question about one variable becomes a factor, so that it shapes the order."""
        names = names_in(term)
        is_wide = len(names) > _FEW_NAMES or len(variables(term)[0]) > 1 or any(map(self._picks_reals, names))
        if is_factor := (is_wide and term.is_formula) or any(calls(term)):
            product = settled([*problem.factors, term], problem.variables, {}, cut=problem.cut)
            problem, term = dataclasses.replace(product, is_gridded=problem.is_gridded), TRUE
        for engine in self.recent:
            if dataclasses.replace(engine.problem, definitions=problem.definitions) == problem:
                return Host(engine, term) if real_width(engine.root, problem.integers) <= max_width else None
        like = self.latest.compilation if self.latest and not problem.is_gridded else None
        if not (compilation := Compilation.within(max_width, problem, like, last=names, max_bits=max_bits)):
            return None
        self.latest = (
            self.latest.related(compilation) if self.latest else Engine(compilation, self.tolerance, self.spread)
        )
        if not is_factor:
            self.recent = [*self.recent[:1], self.latest, *self.recent[1:]][:_RECENT]
        return Host(self.latest, term)


def _may_tie(problem: Problem, term: Term) -> bool:
    """Tell whether a term compares reals that point masses may make equal. Restating it would take that for never."""
    parts = subterms(*substitute([term], problem.definitions)) if problem.needs.real_masses else ()
    sides = [difference(part) for part in parts if isinstance(part, Atom | Comparison)]
    return any(len(value_names(side) - problem.integers) > 1 for side in sides)


def _suits(engine: Engine, restated: Term) -> bool:
    """Closed forms need the reals with conditions to go last."""
    problem, integers = engine.problem, engine.problem.integers
    is_any_order = not problem.needs.smooth or len(set(variables(restated)[0]) - integers) < 2
    return bool(engine.local(restated)) or (is_any_order and engine.compilation.suits(restated))


def _narrow_width(problem: Problem) -> int:
    """A point mass on three reals is a convolution, which costs no more than a message."""
    masses = [call for call in calls(*problem.factors) if call.function is DIRAC]
    return 1 + any(len(value_names(call) - problem.integers) > 2 for call in masses)


def _with_domain(term: Term) -> Term:
    """A grid must know the planes at which a density begins."""
    return ite(term.function.domain(*term.args), term, ZERO) if type(term) is Call else term

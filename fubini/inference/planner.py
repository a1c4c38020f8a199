"""The integrals of a statement times any terms, each from the first engine whose ranges are wide enough for it."""

import dataclasses
import math
import weakref
from typing import cast

from flint import fmpq

from fubini.compiler.blocks import unfolded
from fubini.compiler.components import LONG_SUM
from fubini.compiler.prepare.extremes import Lattice, extreme_of, summands_of
from fubini.compiler.prepare.running import backwards
from fubini.compiler.prepare.statement import Statement, names_in
from fubini.compiler.prepare.structure import Allowed, posed
from fubini.inference.engine import Engine
from fubini.inference.expectations import expectations
from fubini.inference.forests import Forests
from fubini.inference.hosts import Host, Hosts, Offers
from fubini.integration.functions.balls import Ball, Number, centre, exponential, is_within, quotient, radius
from fubini.integration.functions.smooth.integrals import TooDeep
from fubini.model.arithmetic import ONE, ZERO, add, constant, power, real, scale
from fubini.model.comparisons import compare
from fubini.model.functions import calls
from fubini.model.numbers import binary_value, logarithm
from fubini.model.ranges import wide_range
from fubini.model.terms import TRUE, Box, Ite, Power, Term, shared
from fubini.model.variables import Real
from fubini.runtime.workers import Spread

_CUT_SHARE = 0.05  # of the error allowed to an integral
_HUGE = fmpq(10**30)  # stands for a real without bounds, whose own law has no mass out there
_LEVEL = "the level"
_HOPELESS = 3000  # nats, at which a mass that has not shown is given as zero with that error


class Planner:
    """The answers of one statement, to a tolerance that is None if they are exact."""

    def __init__(
        self,
        statement: Statement,
        tolerance: float | None,
        spread: Spread,
        max_width: float = math.inf,
        like: Engine | None = None,
    ) -> None:
        self.statement, self.tolerance = statement, tolerance
        self.hosts, self._totals = Hosts(statement, tolerance, spread, max_width, like), dict[bool, Number]()
        self.forests = Forests(weakref.proxy(self))  # since a cycle would keep the engines alive

    def about(self, statement: Statement) -> "Planner":
        """Return a planner like this one for another statement."""
        return Planner(statement, self.tolerance, self.hosts.spread, self.hosts.max_width, self.hosts.latest)

    def total(self, alone: bool = False) -> Number:
        """Return the integral of the statement, accurately enough for a ratio unless it is an answer `alone`."""
        if alone not in self._totals:
            self._totals[alone] = self.integral(TRUE, alone)
        return self._totals[alone]

    def share(self, formula: Term) -> Number:
        """Return the probability of a formula."""
        return quotient(self.integral(formula), self.total())

    def integral(self, term: Term, alone: bool = False) -> Number:
        """Return the integral of the statement times a formula or an expression."""
        if not (term := _as_formula(term)).is_formula:
            if (number := self._by_levels(term)) is not None:
                return number
            term = backwards(term, self.statement.definitions)
        if forest := self.forests.spelt_out(term):
            if (number := self.forests.integral(forest)) is not None:
                return number
            (term,) = unfolded([forest])
        try:
            return self.deep_enough(self.hosts.offers(term), term, alone)[1]
        except TooDeep:
            return self.deep_enough(self.hosts.offers_on_grids(term), term, alone)[1]

    def is_sorted(self, expression: Term) -> bool:
        """Tell whether an expression is an inner place among many sorted ones, which is known only by comparisons."""
        return Lattice(expression, self.statement.definitions).rank is not None

    def _by_levels(self, term: Term) -> Number | None:
        """Integrate such a place x, or a power (x - c)**k, as the integral of k (t - c)**(k - 1) over t from c to x."""
        base, degree = (term.args[0], term.exponent) if type(term) is Power else (term, 1)
        parts, number = summands_of(base)
        if list(parts.values()) != [1] or not self.is_sorted(place := next(iter(parts))):
            return None
        low, high = wide_range(base, self.statement.box)
        level, total = real(_LEVEL), cast(Number, fmpq(0))
        for way, reach in ((1, high), (-1, -low)):
            if reach > 0:
                beyond = compare(scale(add([place, constant(number)]), fmpq(way)), ">", level)
                factors = [*self.statement.factors, beyond, power(level, degree - 1)]
                variables = {**self.statement.variables, _LEVEL: Real(fmpq(0), reach)}
                statement = dataclasses.replace(self.statement, factors=factors, variables=variables)
                total += degree * way**degree * self.about(statement).total()
        return total

    def deep_enough(self, offers: Offers, term: Term = TRUE, alone: bool = False) -> tuple[Host, Number]:
        """Return the first host beside whose integral of a term what its ranges leave out is negligible, and that.

        Nothing bounds the growth of a call. With one, what is left out shows in the change from the host before.
        """
        host, before = next(offers), None
        while True:
            problem = host.engine.problem
            number = _integral(host.engine, TRUE if term is TRUE else host.term, alone)
            if problem.cut == -math.inf or (not number and self.is_impossible(term)):
                return host, number
            lost = problem.cut + (0 if term is TRUE else _log_size(host.term, problem.box))
            share = binary_value(_CUT_SHARE * host.engine.levels.precision.error)
            allowed = logarithm(max(abs(centre(number)) * share, radius(number) / 4))
            is_settled = not any(calls(term)) or (before is not None and _may_be_equal(number, before))
            if is_settled and (lost <= allowed if number else lost <= -_HOPELESS and _seems_possible(host)):
                return host, number + unknown_up_to(lost)
            host, before = offers.send(lost - allowed + 1 if number and is_settled else None), number

    def is_impossible(self, term: Term) -> bool:
        """Tell whether the weight is zero wherever a term is not."""
        problem = (statement := self.statement.relevant(names_in(term))).plain()
        if not problem.times(problem.restate(term)).has_mass():
            return True
        if not problem.integers:
            return False
        problem, restated, _ = posed(statement, [term], Allowed())  # whose atoms show more of what integers rule out
        return not problem.times(*restated).has_mass()

    def mean(self, expression: Term) -> Number:
        """Return an expected value. That of a sum is the sum of those of its terms, unless they cancel."""
        if (forest := self.forests.spelt_out(expression)) and (whole := self.forests.integral(forest)) is not None:
            return quotient(whole, self.total())
        is_local = any(host.engine.local(host.term) for host in self.hosts.suitable(expression))
        parts, number = ({}, fmpq(0)) if is_local or expression.degree > 1 else self._terms(expression)
        if len(parts) > 1:
            self.hosts.compile_whole()
            masses = [c * self.integral(part) for part, c in self._gathered(parts).items()]
            if is_within(mean := number + quotient(sum(masses, fmpq(0)), self.total()), self.tolerance or 0):
                return mean
            if abs(centre(mean)) <= radius(mean) and self.is_impossible(compare(expression, "!=", ZERO)):
                return fmpq(0)
        return quotient(self.integral(expression), self.total())

    def _gathered(self, parts: dict[Term, fmpq]) -> dict[Term, fmpq]:
        """Put the many parts that are no events back into one sum, if an engine can take that in one search."""
        values = {part: c for part, c in parts.items() if _as_formula(part) is part}
        if len(values) < LONG_SUM or not any(self.hosts.suitable(whole := add(map(scale, values, values.values())))):
            return parts
        return {whole: fmpq(1)} | {part: c for part, c in parts.items() if part not in values}

    def _terms(self, expression: Term) -> tuple[dict[Term, fmpq], fmpq]:
        """Return the parts of a sum and its constant, with the definitions that are sums opened too."""
        (parts, number), definitions = summands_of(expression), self.statement.definitions
        for name in reversed(self.statement.ancestors(names_in(expression))):
            if (part := shared(real(name))) in parts and name in definitions:
                inner, shift = summands_of(definitions[name])
                if not any(map(extreme_of, inner)):
                    factor = parts.pop(part)
                    parts |= {each: parts.get(each, fmpq(0)) + factor * c for each, c in inner.items()}
                    number += factor * shift
        return {part: c for part, c in parts.items() if c}, number

    def sampler(self) -> Engine:
        """Return an engine of the statement alone that has all its variables, and that can be integrated."""
        try:
            return self.deep_enough(self.hosts.offers(TRUE), alone=True)[0].engine
        except TooDeep:
            return self.deep_enough(self.hosts.offers_on_grids(TRUE, has_all=True), alone=True)[0].engine


def unknown_up_to(logarithm: float) -> Number:
    """Return zero, with an error of exp(logarithm)."""
    return fmpq(0) if logarithm == -math.inf else Ball.around(0, 1) * exponential(binary_value(logarithm))


def _integral(engine: Engine, restated: Term, alone: bool) -> Number:
    if restated is TRUE:
        return engine.total(alone)
    return engine.integrals([restated])[0] if restated.is_formula else expectations(engine, [restated])[0]


def _may_be_equal(one: Number, other: Number) -> bool:
    return bool(abs(centre(one) - centre(other)) <= radius(one) + radius(other))


def _seems_possible(host: Host) -> bool:
    """Tell whether a solver finds mass where there is none, as it does between integers. It then proves nothing."""
    return host.engine.problem.times(host.term).has_mass()


def _log_size(term: Term, box: Box) -> float:
    """Return the logarithm of about the greatest size of a term, up to twice as far out as a box reaches."""
    size = 1 if term.is_formula else min(1 + max(map(abs, wide_range(term, box))), _HUGE ** max(term.degree, 1))
    return logarithm(fmpq(2**term.degree * size))


def _as_formula(term: Term) -> Term:
    """Return the formula of an indicator, and any other term as it is."""
    return term.args[0] if type(term) is Ite and term.args[1:] == (ONE, ZERO) else term

"""Integrals of forests over independent inputs, where the mass of a cell is a product of one share for each axis.

Inputs that only a few Booleans connect are independent in each case of those.
"""

import dataclasses
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from flint import fmpq

from fubini.compiler.blocks import Event, Steps, fold, is_event
from fubini.compiler.forests import MAX_INPUTS, Axes, Leaves, is_forest, is_test, tests_in
from fubini.compiler.prepare.extremes import summands_of
from fubini.compiler.prepare.statement import Statement, names_in
from fubini.integration.functions.balls import Ball, Number, centre, is_within, quotient, radius
from fubini.integration.precision import SHARE
from fubini.model.arithmetic import add, constant, scale
from fubini.model.comparisons import sign_test
from fubini.model.logic import boolean, conjoin, negate, truth
from fubini.model.numbers import EPSILON, Array, nearest_float
from fubini.model.rewriting import factorize, substitute, transform
from fubini.model.terms import TRUE, Comparison, Ite, Power, Term
from fubini.model.trees import map_leaves
from fubini.model.variables import BOOLEAN
from fubini.runtime.budget import tick
from fubini.runtime.walk import components, postorder

_MAX_BOOLEANS = 4  # whose cases are taken one by one
_REMEMBERED = 2**15  # masses of cells, which every threshold on one forest needs again
_LEAST_SHARE = 1e-250  # of a sum in floats, beside which all that underflows is less than a rounding


class _Case(NamedTuple):
    """An event's mass, and the share of it in each cell of each axis."""

    mass: Number
    shares: list[list[Number]]


class _Moment:
    """A function of a sum of trees in fixed point, times the indicator of any event."""

    def __init__(self, leaves: Leaves, axes: Axes, event: Event | None, function: Callable[[Array], Array]) -> None:
        self.axes, self.event, self.function = axes, event, function
        self.sums = [leaves, *(event.sums if event else ())]

    def settled(self, sums: Sequence[Leaves]) -> bool | None:
        return False if self.event and self.event.settled(sums[1:]) is False else None

    def table(self, sums: Sequence[Leaves], edges: Sequence[Array]) -> Array:
        values = self.function(sums[0].table(edges).astype(float))
        return values * self.event.table(sums[1:], edges) if self.event else values


class Integrals(Protocol):
    """The integrals of a statement times terms without forests."""

    statement: Statement
    tolerance: float | None

    def integral(self, term: Term) -> Number:
        """Return that of a formula."""

    def is_impossible(self, term: Term) -> bool:
        """Tell whether the weight is zero wherever a formula holds."""

    def about(self, statement: Statement) -> "Integrals":
        """Return the integrals of another statement."""


def _by_class(term: Term) -> Term:
    """Return a comparison of a choice that forests make, such as a class, as a formula in their own comparisons."""
    if type(term) is not Comparison or is_forest(term.args[0]):
        return term
    parts, number = summands_of(term.args[0])
    if len(parts) != 1 or type(choice := next(iter(parts))) is not Ite:
        return term
    return map_leaves(
        choice, lambda leaf: sign_test(add([scale(leaf, parts[choice]), constant(number)]), term.relation)
    )


class Forests:
    """The integrals of a statement times forests, their squares and their events."""

    def __init__(self, integrals: Integrals) -> None:
        self.integrals, self.statement = integrals, integrals.statement
        self.error = SHARE * (integrals.tolerance or 0)
        self._masses: dict[Term, Number] = {}

    @functools.cached_property
    def _split(self) -> tuple[Term, Integrals]:
        """What is observed of forests, and the integrals without that, in which their inputs may be independent."""
        factors = factorize(self.statement.factors)
        observed = {f: spelt for f in factors if f.is_formula and (spelt := self.spelt_out(f)) and is_event(spelt)}
        if not observed:
            return TRUE, self.integrals
        rest = dataclasses.replace(self.statement, factors=[factor for factor in factors if factor not in observed])
        return conjoin(observed.values()), self.integrals.about(rest)

    def _mass(self, formula: Term) -> Number:
        if formula not in self._masses:
            if len(self._masses) > _REMEMBERED:
                self._masses.clear()
            self._masses[formula] = self._split[1].integral(formula)
        return self._masses[formula]

    def spelt_out(self, term: Term) -> Term | None:
        """Return a term with each name of a forest replaced by it, or None if it has no forest."""
        images, definitions = dict[str, Term](), self.statement.definitions
        for name in self.statement.ancestors(names_in(term)) if self._defined else ():
            if name in self._defined or (name in definitions and images.keys() & self.statement.parents(name)):
                (images[name],) = substitute([definitions[name]], images)
        term = transform(substitute([term], images), _by_class)[0] if images else term
        return term if has_forest(term) else None

    @functools.cached_property
    def _defined(self) -> set[str]:
        return {name for name, term in self.statement.definitions.items() if has_forest(term)}

    def integral(self, term: Term) -> Number | None:
        """Return the integral of a term, or None if it is of another kind, or its inputs are not independent."""
        observed = self._split[0]
        if term.is_formula:
            return self._of_event(conjoin([observed, term]))
        forest, degree = (term.args[0], term.exponent) if type(term) is Power else (term, 1)
        if degree > 2 or not is_forest(forest) or len((axes := Axes(tests_in(forest, observed))).shape) > MAX_INPUTS:
            return None
        if (cases := self._cases(axes, TRUE)) is None:
            return None
        leaves = Leaves.of(forest, axes)
        if degree == 1 and observed is TRUE:
            return sum([mass * _by_leaf(leaves, shares) for mass, shares in cases], fmpq(0))
        return self._moment(leaves, axes, cases, degree) if self.error else None

    def some_value(self, forest: Term) -> fmpq:
        """Return a value that a forest takes with a positive probability. Each axis is held to one cell in turn."""
        axes, event, cell = Axes(tests_in(forest)), truth(True), []
        for axis in range(len(axes.shape)):
            events = [conjoin([event, each]) for each in axes.cells(axis)]
            cell.append(index := next(i for i, each in enumerate(events) if self.integrals.integral(each)))
            event = events[index]
        return Leaves.of(forest, axes).at(cell)

    def _of_event(self, formula: Term) -> Number | None:
        """The conjuncts that are not about the inputs alone stay with the model."""
        event, guard = Event.of(formula), truth(True)
        if not event:
            conjuncts = factorize([formula])
            event = Event.of(conjoin(filter(has_forest, conjuncts)))
            guard = conjoin(itertools.filterfalse(has_forest, conjuncts))
        if not event or (cases := self._cases(event.axes, guard)) is None:
            return None
        if self.error and (number := _in_floats(event, cases)) is not None and is_within(number, self.error):
            return number
        number = _in_numbers(event, cases)
        return number if is_within(number, self.error) else None

    def _moment(self, leaves: Leaves, axes: Axes, cases: Sequence[_Case], degree: int) -> Number | None:
        """Integrate a forest or its square where all that is observed holds, which has the mass m.

        Values that are short by d or less move the first by at most d m, and the second, s, by 2 d sqrt(s m) + d**2 m.
        """
        event = None if self._split[0] is TRUE else Event(self._split[0], axes)
        functions: list[Any] = [np.square] if degree == 2 else [lambda v: v.clip(0), lambda v: (-v).clip(0)]
        parts = [_in_floats(_Moment(leaves, axes, event, function), cases) for function in functions]
        parts.append(_in_floats(event, cases) if event else sum([case.mass for case in cases], fmpq(0)))
        if None in parts:
            return None
        number, *negative, mass = cast(list[Number], parts)
        slope = 1 if degree == 1 else 3 * (math.sqrt(nearest_float(centre(quotient(number, mass)))) + leaves.slack)
        number = (number - sum(negative) + mass * Ball.around(0, slope * leaves.slack)) * leaves.unit**degree
        return number if is_within(number, self.error) else None

    def _cases(self, axes: Axes, guard: Term) -> list[_Case] | None:
        """Split the mass where a guard holds into cases with independent axes."""
        inputs = [names_in(tests[0]) for tests in axes.tests]
        statement = self._split[1].statement.relevant([*itertools.chain(*inputs), *names_in(guard)])
        shared = _shared(statement, inputs, guard, {})
        booleans = [name for name in shared if statement.variables.get(name) is BOOLEAN]
        if len(booleans) > _MAX_BOOLEANS:
            return None
        choices = [dict(zip(booleans, values)) for values in itertools.product((True, False), repeat=len(booleans))]
        if shared and any(_shared(statement, inputs, guard, choice) for choice in choices):
            return None
        cases = []
        for choice in choices:
            event = conjoin([guard, *[boolean(b) if value else negate(boolean(b)) for b, value in choice.items()]])
            if mass := self._mass(event):
                masses = [[self._mass(conjoin([event, c])) for c in axes.cells(axis)] for axis in range(len(inputs))]
                cases.append(_Case(mass, [[quotient(each, mass) for each in cells] for cells in masses]))
            elif not self._split[1].is_impossible(event):  # a signed weight has cancelled
                return None
        return cases


def has_forest(term: Term) -> bool:
    """Tell whether a term is a forest, or a formula, a power or a choice made of some."""
    return any(is_forest(part) for part in postorder([term], _above_sums))


def _above_sums(term: Term) -> tuple[Term, ...]:
    is_class = type(term) is Ite and not is_test(term.args[0])
    return term.args if term.is_formula or type(term) is Power or is_class else ()


def _shared(
    statement: Statement, inputs: Sequence[Sequence[str]], guard: Term, choice: Mapping[str, bool]
) -> list[str]:
    """Return the variables that are connected with two inputs or more, once some Booleans are chosen."""
    values = {name: truth(value) for name, value in choice.items()}
    factors, definitions = [*statement.factors, *statement.laws.values(), guard], statement.definitions
    if choice:
        factors = substitute(factors, values)
        definitions = dict(zip(definitions, substitute(list(definitions.values()), values)))
    groups: list[Iterable[str | int]] = [*map(names_in, factorize(factors))]
    groups += [[name, *names_in(term)] for name, term in definitions.items()]
    groups += [[axis, *[name for name in names if name not in choice]] for axis, names in enumerate(inputs)]
    homes = components(groups)
    counts = Counter([homes[axis] for axis in range(len(inputs))])
    return [name for name, home in homes.items() if isinstance(name, str) and counts[home] > 1]


def _by_leaf(leaves: Leaves, shares: Sequence[Sequence[Number]]) -> Number:
    """Return the sum over the leaves of the value times the share of the box."""
    terms = list(leaves.values)
    for cells, lows, highs in zip(shares, leaves.lows, leaves.highs):
        tick(len(terms) // 8)
        centres, radii = (np.array([fmpq(0), *map(part, cells)], object).cumsum() for part in (centre, radius))
        sides = zip(centres[highs] - centres[lows], radii[highs] - radii[lows])
        terms = [term * (Ball.around(share, error) if error else share) for term, (share, error) in zip(terms, sides)]
    return sum(terms, fmpq(0))


def _contracted(table: Array, edges: Sequence[Array], shares: Sequence[Array]) -> Any:
    """Return the sum over the cells of a block of the value times the share."""
    table = table.astype(shares[0].dtype, copy=False)
    for ends, cells in zip(edges[::-1], shares[::-1]):
        table = table.reshape(-1, len(ends) - 1) @ np.add.reduceat(cells[: ends[-1]], ends[:-1])
    return table[0]


def _sums(steps: Steps, cases: Sequence[Sequence[Array]]) -> list[Any]:
    return fold(
        steps,
        lambda table, edges: [_contracted(table, edges, shares) for shares in cases],
        lambda _, below, above: [a + b for a, b in zip(below, above)],
    )


def _in_numbers(event: Event, cases: Sequence[_Case]) -> Number:
    sums = _sums(event, [[np.array(cells, object) for cells in case.shares] for case in cases])
    return sum([case.mass * share for case, share in zip(cases, sums)], fmpq(0))


def _in_floats(steps: Steps, cases: Sequence[_Case]) -> Number | None:
    """Return the integral of a function that is nowhere negative, or None if floats may not do.

    No term is negative, so the relative error is that of the worst: of one share on each axis, and of the roundings
    on its way into the sum, which are fewer than three for each cell of an axis.
    """
    if any(share and centre(share) <= radius(share) for case in cases for cells in case.shares for share in cells):
        return None
    floats = [[np.array([nearest_float(centre(x)) for x in cells]) for cells in case.shares] for case in cases]
    total: Number = fmpq(0)
    for case, share, rounded in zip(cases, _sums(steps, floats), floats):
        smallest = [min([f for f, x in zip(*pair) if x]) for pair in zip(rounded, case.shares)]
        if share < _LEAST_SHARE and math.prod(smallest) < _LEAST_SHARE:
            return None
        errors = [max([nearest_float(radius(x) / centre(x)) for x in cells if x]) for cells in case.shares]
        error = math.expm1(sum(errors) + 3 * EPSILON * sum(steps.axes.shape))
        total += case.mass * Ball.around(share, share * error) if share else 0
    return total

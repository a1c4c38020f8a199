"""Observing the value of an expression that has a density there.

In each case of the expression one real is solved for. What is left to integrate are the other reals, and the number of
the case if there are several.
"""

import dataclasses
import graphlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from flint import fmpq

from fubini.compiler.prepare.equations import pieces_in
from fubini.compiler.prepare.extremes import Lattice, extreme_of, name_of, summands_of
from fubini.compiler.prepare.measure import unit_mass
from fubini.compiler.prepare.statement import Statement, names_in
from fubini.compiler.prepare.whole import value_names
from fubini.model.arithmetic import ONE, ZERO, add, constant, real, scale, subtract
from fubini.model.comparisons import compare
from fubini.model.distributions import UNIFORM
from fubini.model.functions import DIRAC, calls
from fubini.model.laws import map_choices
from fubini.model.logic import conjoin, disjoin, implies, ite, negate
from fubini.model.rewriting import factorize, substitute
from fubini.model.terms import FALSE, TRUE, Ite, Term
from fubini.model.variables import Integer, Real, integers_of, is_infinite

_MAX_STEPS = 2000  # through the definitions, beyond which they are substituted instead


class _Case(NamedTuple):
    """Where `guard` holds, the expression is `slope * pivot` plus the rest, and has its value at `root`.

    A case without a pivot has no real, and may have the value with a positive probability.
    """

    pivot: str
    guard: Term
    slope: fmpq
    root: Term


def observing(statement: Statement, expression: Term, value: Term) -> Statement:
    """Return the statement on the slice where an expression has a value. Its mass is the density there."""
    difference = subtract(expression, value)
    is_direct = (cases := _along_definitions(statement, difference)) is not None
    cases = list(_by_pieces(statement, difference)) if cases is None else [case for case in cases if case.pivot]
    variables, definitions, laws = dict(statement.variables), dict(statement.definitions), dict(statement.laws)
    factors, spares = [*statement.factors, TRUE if cases else FALSE], dict[str, Term]()
    own: dict[str, list[Term]] = {}  # the law or the range of each pivot
    for pivot in dict.fromkeys([case.pivot for case in cases]):
        ends = zip((">=", "<="), cast(Real, variables.pop(pivot)))
        own[pivot] = (
            [laws.pop(pivot)]
            if pivot in laws
            else [compare(real(pivot), op, constant(x)) for op, x in ends if not is_infinite(x)]
        )
        if len(cases) > 1:
            variables[spare := _fresh(f"{pivot} elsewhere", statement)] = statement.variables[pivot]
            definitions[pivot] = spares[pivot] = real(spare)
            if is_direct and pivot in statement.laws:
                laws[spare] = substitute([statement.laws[pivot]], {pivot: real(spare)})[0]
    if len(cases) == 1:
        pivot, guard, slope, definitions[cases[0].pivot] = cases[0]
        factors += [*own[pivot], guard, constant(1 / abs(slope))]
    elif cases:
        variables[number := _fresh("case", statement)] = Integer(fmpq(0), fmpq(len(cases) - 1))
        for index, (pivot, guard, slope, root) in enumerate(cases):
            is_chosen = compare(real(number), "==", constant(index))
            if name_of(spares[pivot]) in laws:  # which integrates to one, so the root's density is a further factor
                weight = substitute(own[pivot], {pivot: root})[0]
            else:
                weight = unit_mass(spares[pivot], *statement.box[pivot])
            definitions[pivot] = ite(
                is_chosen, root if is_direct else substitute([root], spares)[0], definitions[pivot]
            )
            guard = guard if is_direct else substitute(substitute([guard], {pivot: root}), spares)[0]
            factors += [
                *[implies(is_chosen, part) for part in factorize([guard])],
                ite(is_chosen, scale(weight, 1 / abs(slope)), ONE),
            ]
        for pivot, terms in own.items():
            if name_of(spares[pivot]) not in laws:
                factors += [_by_case(term, pivot, definitions[pivot]) for term in terms]
    moves = {pivot: definitions.pop(pivot) for pivot in spares if is_direct}  # as names they would seem to be shared
    definitions, laws = (dict(zip(terms, substitute(list(terms.values()), moves))) for terms in (definitions, laws))
    return Statement(substitute(factors, moves), variables, definitions | moves, laws)


def is_continuous(statement: Statement, expression: Term, value: Term) -> bool:
    """Tell whether the definitions alone show that an expression has no point mass at a value."""
    cases = _along_definitions(statement, subtract(expression, value))
    return cases is not None and all(case.pivot for case in cases)


def without_masses(statement: Statement) -> Statement:
    """Return a statement in which each point mass among the factors has become a slice.

    One that applies only under a condition is a slice of a further real otherwise, whose density at zero is one.
    """
    masses = [
        factor for factor in factorize(statement.factors) if any(call.function is DIRAC for call in calls(factor))
    ]
    statement = (
        dataclasses.replace(statement, factors=[f for f in factorize(statement.factors) if f not in masses])
        if masses
        else statement
    )
    for mass in masses:
        spare = _fresh(f"unobserved {len(statement.variables)}", statement)
        path = mass.args[0] if type(mass) is Ite else TRUE
        expression = ite(
            path if type(mass) is not Ite or mass.args[2] is ONE else negate(path),
            next(iter(calls(mass))).args[0],
            real(spare),
        )
        if spare in names_in(expression):
            law = UNIFORM(add([real(spare), constant(fmpq(1, 2))]), ONE)
            variables = {**statement.variables, spare: Real(fmpq(-1, 2), fmpq(1, 2))}
            statement = dataclasses.replace(statement, variables=variables, laws={**statement.laws, spare: law})
        statement = observing(statement, expression, ZERO)
    return statement


def _by_case(factor: Term, pivot: str, definition: Term) -> Term:
    """Return a factor at each value that a definition chooses between, since a choice inside it would tie them."""
    return map_choices(definition, lambda value: substitute([factor], {pivot: value})[0])


def _fresh(name: str, statement: Statement) -> str:
    while name in statement.variables or name in statement.definitions:
        name += "'"
    return name


def _along_definitions(statement: Statement, difference: Term) -> list[_Case] | None:
    """Return the cases that the definitions spell, in terms of the earlier ones, or None if that leads nowhere."""
    cases, pending = list[_Case](), list[tuple[Term, Term]]([(difference, TRUE)])
    for _ in range(_MAX_STEPS):
        if not pending:
            return cases if _is_acyclic(statement, cases) else None
        term, guard = pending.pop()
        parts, number = summands_of(term)
        if case := _solved(statement, term, guard):
            cases.append(case)
        elif extremes := list(filter(extreme_of, parts)):
            if len(parts) > 1:
                return None
            pending += _by_operand(statement, extremes[0], parts[extremes[0]], number, guard)
        elif part := next((p for p in reversed(parts) if type(p) is Ite or name_of(p) in statement.definitions), None):
            sides = (
                zip((part.args[0], negate(part.args[0])), part.args[1:])
                if part.args
                else [(TRUE, statement.definitions[name_of(part) or ""])]
            )
            rest = add([constant(number), *[scale(other, c) for other, c in parts.items() if other is not part]])
            guards = [(conjoin(factorize([guard, side])), value) for side, value in sides]
            pending += [(add([rest, scale(value, parts[part])]), g) for g, value in guards if g is not FALSE]
        elif not value_names(term) <= integers_of(statement.variables):
            return None
        elif parts or not number:
            cases.append(_Case("", guard, fmpq(0), ZERO))
    return None


def _by_operand(statement: Statement, whole: Term, slope: fmpq, number: fmpq, guard: Term) -> list[tuple[Term, Term]]:
    """Return for each operand of a maximum or a minimum its difference from the value, and where it is the whole."""
    lattice, level = Lattice(whole, statement.definitions), constant(-number / slope)
    differences = [add([scale(leaf, slope), constant(number)]) for leaf in lattice.leaves]
    return [(each, conjoin([guard, *lattice.attained(leaf, level)])) for leaf, each in zip(lattice.leaves, differences)]


def _solved(statement: Statement, term: Term, guard: Term) -> _Case | None:
    """Solve a sum for its last real that the other terms do not rest on, by a definition or by a law."""
    parts, number = summands_of(term)
    for part, slope in reversed(parts.items()):
        if type(statement.variables.get(name := name_of(part) or "")) is Real:
            rest = add([constant(number), *[scale(other, c) for other, c in parts.items() if other is not part]])
            if name not in statement.ancestors(names_in(rest)):
                return _Case(name, guard, slope, scale(rest, -1 / slope))
    return None


def _is_acyclic(statement: Statement, cases: Sequence[_Case]) -> bool:
    order = graphlib.TopologicalSorter(
        {name: statement.parents(name) for name in [*statement.definitions, *statement.laws]}
    )
    for case in cases:
        order.add(case.pivot, *names_in(case.root))
    try:
        order.prepare()
    except graphlib.CycleError:
        return False
    return True


def _by_pieces(statement: Statement, difference: Term) -> Iterator[_Case]:
    """Yield disjoint cases in terms of the variables alone, which cover all those with a real."""
    (difference,), taken = substitute([difference], statement.inlined()), cast(Term, FALSE)
    used = set(names_in(difference))
    for name in reversed([x for x in statement.ancestors(statement.variables) if x in used]):
        if type(statement.variables[name]) is not Real:
            continue
        pieces = [piece for piece in pieces_in(difference, name) if piece.slope]
        for guard, slope, rest in pieces:
            if (guard := conjoin([guard, negate(taken)])) is not FALSE:
                yield _Case(name, guard, slope, scale(rest, -1 / slope))
        taken = disjoin([taken, *[piece.guard for piece in pieces]])

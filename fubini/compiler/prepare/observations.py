"""Observing the value of an expression that has a density there.

In each case of the expression one real is solved for. What is left to integrate are the other reals, and the number of
the case if there are several.
"""

import dataclasses
import graphlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar, cast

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
from fubini.model.logic import conjoin, disjoin, implies, ite, negate
from fubini.model.rewriting import factorize, substitute, substitute_in
from fubini.model.terms import FALSE, TRUE, Ite, Term, shared
from fubini.model.trees import map_leaves
from fubini.model.variables import Integer, Real, integers_of, is_infinite

T = TypeVar("T")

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
    direct = _along_definitions(statement, difference)
    cases = list(_by_pieces(statement, difference)) if direct is None else [case for case in direct if case.pivot]
    if not cases:
        return dataclasses.replace(statement, factors=[*statement.factors, FALSE])
    if len(cases) > 1:
        return _in_cases(statement, cases, is_direct=direct is not None)
    pivot, guard, slope, root = cases[0]
    factors = [*statement.factors, *_own_factors(statement, pivot), guard, shared(constant(1 / abs(slope)))]
    variables, laws = _without(statement.variables, [pivot]), _without(statement.laws, [pivot])
    return Statement(factors, variables, {**statement.definitions, pivot: shared(root)}, laws)


def _in_cases(statement: Statement, cases: Sequence[_Case], is_direct: bool) -> Statement:
    """Return the union of several slices, among which a new integer chooses.

    Each pivot is its root in its own cases, and a *spare* real in the others. Where the spare is not used, it must
    integrate to one. Cases that are direct follow the definitions, and any others are in the variables alone.
    """
    own = {case.pivot: _own_factors(statement, case.pivot) for case in cases}
    variables, laws = _without(statement.variables, own), _without(statement.laws, own)
    lawful = own.keys() & statement.laws if is_direct else set()  # the pivots whose spares inherit their laws
    spares: dict[str, Term] = {}
    for pivot in own:
        spare = _fresh(f"{pivot} elsewhere", statement)
        variables[spare], spares[pivot] = statement.variables[pivot], real(spare)
        if pivot in lawful:
            (laws[spare],) = substitute(own[pivot], {pivot: spares[pivot]})
    number = _fresh("case", statement)
    variables[number] = Integer(fmpq(0), fmpq(len(cases) - 1))
    factors, images = list(statement.factors), dict(spares)
    for index, (pivot, guard, slope, root) in enumerate(cases):
        if pivot in lawful:  # its law integrates to one, so the root's density is a further factor
            (weight,) = substitute(own[pivot], {pivot: root})
        else:
            weight = unit_mass(spares[pivot], *statement.box[pivot])
        if not is_direct:
            root, guard = substitute([root, *substitute([guard], {pivot: root})], spares)
        is_chosen = compare(real(number), "==", constant(index))
        images[pivot] = ite(is_chosen, root, images[pivot])
        factors += [implies(is_chosen, part) for part in factorize([guard])]
        factors.append(ite(is_chosen, scale(weight, 1 / abs(slope)), ONE))
    factors += [_by_case(term, pivot, images[pivot]) for pivot in own if pivot not in lawful for term in own[pivot]]
    moves = images if is_direct else {}  # as names they would seem to be shared
    definitions = substitute_in(statement.definitions, moves) | images
    return Statement(substitute(factors, moves), variables, definitions, substitute_in(laws, moves))


def _own_factors(statement: Statement, name: str) -> list[Term]:
    """Return the law of a real, or else its bounds."""
    if name in statement.laws:
        return [statement.laws[name]]
    ends = zip((">=", "<="), cast(Real, statement.variables[name]))
    return [compare(real(name), relation, constant(end)) for relation, end in ends if not is_infinite(end)]


def _without(named: Mapping[str, T], names: Collection[str]) -> dict[str, T]:
    return {name: value for name, value in named.items() if name not in names}


def is_continuous(statement: Statement, expression: Term, value: Term) -> bool:
    """Tell whether the definitions alone show that an expression has no point mass at a value."""
    cases = _along_definitions(statement, subtract(expression, value))
    return cases is not None and all(case.pivot for case in cases)


def without_masses(statement: Statement) -> Statement:
    """Return a statement in which each point mass among the factors has become a slice.

    One that applies only under a condition is a slice of a further real otherwise, whose density at zero is one.
    """
    factors = factorize(statement.factors)
    if not (masses := [factor for factor in factors if any(call.function is DIRAC for call in calls(factor))]):
        return statement
    statement = dataclasses.replace(statement, factors=[factor for factor in factors if factor not in masses])
    for mass in masses:
        spare = _fresh(f"unobserved {len(statement.variables)}", statement)
        expression = next(iter(calls(mass))).args[0]
        if type(mass) is Ite:
            path = mass.args[0] if mass.args[2] is ONE else negate(mass.args[0])
            expression = ite(path, expression, real(spare))
        if spare in names_in(expression):
            law = UNIFORM(add([real(spare), constant(fmpq(1, 2))]), ONE)
            variables = {**statement.variables, spare: Real(fmpq(-1, 2), fmpq(1, 2))}
            statement = dataclasses.replace(statement, variables=variables, laws={**statement.laws, spare: law})
        statement = observing(statement, expression, ZERO)
    return statement


def _by_case(factor: Term, pivot: str, definition: Term) -> Term:
    """Return a factor at each value that a definition chooses between, since a choice inside it would tie them."""
    return map_leaves(definition, lambda value: substitute([factor], {pivot: value})[0])


def _fresh(name: str, statement: Statement) -> str:
    while name in statement.variables or name in statement.definitions:
        name += "'"
    return name


def _along_definitions(statement: Statement, difference: Term) -> list[_Case] | None:
    """Return the cases that the definitions spell, in terms of the earlier ones, or None if that leads nowhere."""
    cases: list[_Case] = []
    pending: list[tuple[Term, Term]] = [(difference, TRUE)]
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
            rest = _all_but(part, parts, number)
            guards = [(conjoin(factorize([guard, side])), value) for side, value in _opened(statement, part)]
            pending += [(add([rest, scale(value, parts[part])]), g) for g, value in guards if g is not FALSE]
        elif not value_names(term) <= integers_of(statement.variables):
            return None
        elif parts or not number:
            cases.append(_Case("", guard, fmpq(0), ZERO))
    return None


def _all_but(part: Term, parts: Mapping[Term, fmpq], number: fmpq) -> Term:
    return add([constant(number), *[scale(other, c) for other, c in parts.items() if other is not part]])


def _opened(statement: Statement, term: Term) -> list[tuple[Term, Term]]:
    """Return the branches of an if-then-else, or the definition of a name, each after its condition."""
    if name := name_of(term):
        return [(TRUE, statement.definitions[name])]
    condition, then, otherwise = term.args
    return [(condition, then), (negate(condition), otherwise)]


def _by_operand(statement: Statement, whole: Term, slope: fmpq, number: fmpq, guard: Term) -> list[tuple[Term, Term]]:
    """Return for each operand of a maximum or a minimum its difference from the value, and where it is the whole."""
    lattice, level = Lattice(whole, statement.definitions), constant(-number / slope)
    differences = [add([scale(leaf, slope), constant(number)]) for leaf in lattice.leaves]
    if lattice.rank is not None and all(
        type(statement.variables.get(name_of(x) or "")) is Real for x in lattice.leaves
    ):
        guard = conjoin([guard, lattice.at(level)])  # no two tie, so all the cases can share their counts
        return [(each, guard) for each in differences]
    flat = {leaf for leaf in lattice.leaves if value_names(leaf) <= integers_of(statement.variables)}
    guards = [conjoin([guard, *lattice.attained(leaf, level, flat)]) for leaf in lattice.leaves]
    return [(each, guard if leaf in flat else own) for leaf, each, own in zip(lattice.leaves, differences, guards)]


def _solved(statement: Statement, term: Term, guard: Term) -> _Case | None:
    """Solve a sum for its last real that the other terms do not rest on, by a definition or by a law."""
    parts, number = summands_of(term)
    for part, slope in reversed(parts.items()):
        if type(statement.variables.get(name := name_of(part) or "")) is Real:
            rest = _all_but(part, parts, number)
            if name not in statement.ancestors(names_in(rest)):
                return _Case(name, guard, slope, scale(rest, -1 / slope))
    return None


def _is_acyclic(statement: Statement, cases: Sequence[_Case]) -> bool:
    names = [*statement.definitions, *statement.laws]
    order = graphlib.TopologicalSorter({name: statement.parents(name) for name in names})
    for case in cases:
        order.add(case.pivot, *names_in(case.root))
    try:
        order.prepare()
    except graphlib.CycleError:
        return False
    return True


def _by_pieces(statement: Statement, difference: Term) -> Iterator[_Case]:
    """Yield disjoint cases in terms of the variables alone, which cover all those with a real."""
    (difference,) = substitute([difference], statement.inlined())
    taken: Term = FALSE
    used = set(names_in(difference))
    for name in reversed([x for x in statement.ancestors(statement.variables) if x in used]):
        if type(statement.variables[name]) is not Real:
            continue
        pieces = [piece for piece in pieces_in(difference, name) if piece.slope]
        for guard, slope, rest in pieces:
            if (guard := conjoin([guard, negate(taken)])) is not FALSE:
                yield _Case(name, guard, slope, scale(rest, -1 / slope))
        taken = disjoin([taken, *[piece.guard for piece in pieces]])

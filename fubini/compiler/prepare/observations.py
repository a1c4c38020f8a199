"""Observing the value of an expression that has a density there.

In each case of the expression one real is solved for, so the others and a number for that case are left to integrate.
"""

from collections.abc import Iterator
from typing import NamedTuple

from flint import fmpq

from fubini.compiler.prepare.equations import pieces_in
from fubini.compiler.prepare.extremes import name_of, summands_of
from fubini.compiler.prepare.measure import unit_mass
from fubini.compiler.prepare.statement import Statement, names_in
from fubini.model.arithmetic import ONE, ZERO, constant, multiply, real, scale, subtract
from fubini.model.comparisons import compare
from fubini.model.logic import conjoin, disjoin, implies, ite, negate
from fubini.model.rewriting import substitute
from fubini.model.terms import FALSE, TRUE, Term
from fubini.model.variables import Integer, Real, is_infinite


class _Case(NamedTuple):
    """Where `guard` holds, the expression is `slope * pivot` plus the rest, and is zero at `root`."""

    pivot: str
    guard: Term
    slope: fmpq
    root: Term


def observing(statement: Statement, expression: Term, value: Term) -> Statement:
    """Return the statement on the slice where an expression has a value. Its mass is the density there."""
    cases = list(_cases(statement, subtract(expression, value)))
    variables, definitions, laws = dict(statement.variables), dict(statement.definitions), dict(statement.laws)
    factors, spares = [*statement.factors, TRUE if cases else FALSE], {}
    is_alone = len(cases) == 1
    which = real(number := _fresh("case", statement))
    variables |= {} if len(cases) < 2 else {number: Integer(fmpq(0), fmpq(len(cases) - 1))}
    for pivot in dict.fromkeys([case.pivot for case in cases]):
        low, high = variables.pop(pivot)  # type: ignore[misc]
        factors += [laws.pop(pivot)] if pivot in laws else []
        factors += [
            compare(real(pivot), op, constant(end)) for op, end in ((">=", low), ("<=", high)) if not is_infinite(end)
        ]
        if not is_alone:
            variables[spare := _fresh(f"{pivot} elsewhere", statement)] = Real(low, high)
            definitions[pivot] = spares[pivot] = real(spare)
    for index, (pivot, guard, slope, root) in enumerate(cases):
        is_chosen = TRUE if is_alone else compare(which, "==", constant(index))
        definitions[pivot] = root if is_alone else ite(is_chosen, substitute([root], spares)[0], definitions[pivot])
        factors += [implies(is_chosen, substitute(substitute([guard], {pivot: root}), spares)[0])]
        weight = constant(1 / abs(slope))
        factors.append(
            weight
            if is_alone
            else ite(is_chosen, multiply([weight, unit_mass(spares[pivot], *statement.variables[pivot])]), ONE)
        )
    return Statement(factors, variables, definitions, laws)


def _fresh(name: str, statement: Statement) -> str:
    while name in statement.variables or name in statement.definitions:
        name += "'"
    return name


def _cases(statement: Statement, difference: Term) -> Iterator[_Case]:
    """Yield disjoint cases that cover all those with a real. The latest real goes first."""
    parts, _ = summands_of(difference)
    while len(parts) == 1 and (name := name_of(next(iter(parts)))) in statement.definitions:
        parts, _ = summands_of(difference := substitute([difference], {name: statement.definitions[name]})[0])
    for part, slope in reversed(parts.items()):
        others = statement.ancestors(names_in(*[other for other in parts if other is not part]))
        if type(statement.variables.get(name := name_of(part) or "")) is Real and name not in others:
            yield _Case(name, TRUE, slope, scale(substitute([difference], {name: ZERO})[0], -1 / slope))
            return
    (difference,), taken = substitute([difference], statement.inlined()), FALSE
    used = set(names_in(difference))
    for name in reversed([x for x, variable in statement.variables.items() if type(variable) is Real and x in used]):
        pieces = [piece for piece in pieces_in(difference, name) if piece.slope]
        for guard, slope, rest in pieces:
            if (guard := conjoin([guard, negate(taken)])) is not FALSE:
                yield _Case(name, guard, slope, scale(rest, -1 / slope))
        taken = disjoin([taken, *[piece.guard for piece in pieces]])

"""Wide factors, taken by halves.

A formula over many independent parts takes quadratic time if its literals are decided one by one, since each step
rewrites all the rest, and its circuit is a chain of ever larger values. By halves it takes n log n, and is balanced.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from fubini.compiler.prepare.statement import names_in
from fubini.compiler.residuals import Residuals
from fubini.model.logic import conjoin, disjoin, negate, signed
from fubini.model.rewriting import factorize
from fubini.model.terms import TRUE, And, Or, Term, Xor
from fubini.runtime.budget import tick
from fubini.runtime.walk import in_groups

_WIDE = 8  # free variables of a formula, or literals of a group. With fewer, halving saves nothing


class Halves(NamedTuple):
    """Two formulas without a free variable in common, and disjoint cases in which each factor is on one side."""

    sides: Sequence[Term]
    cases: Sequence[Sequence[Term]]


def halves(factor: Term, masks: Residuals, free: int, disjoint: Container[Term]) -> Halves | None:
    """Take apart a wide parity or clause, or one of the disjunctions whose two sides are known to be `disjoint`."""
    formula, holds = signed(factor)
    if factor in disjoint:
        found = Halves(factor.args[0].args, [[case] for case in factor.args])
    elif (masks[factor] & free).bit_count() < _WIDE:
        return None
    elif type(formula) is Xor:
        left, right = formula.args[0], formula.args[1] if holds else negate(formula.args[1])
        found = Halves((left, right), [(left, negate(right)), (negate(left), right)])
    elif options := _options(factor):
        left, right = disjoin(options[: len(options) // 2]), disjoin(options[len(options) // 2 :])
        found = Halves((left, right), [(left,), (negate(left), right)])
    else:
        return None
    return None if masks[found.sides[0]] & masks[found.sides[1]] & free else found


def _options(formula: Term) -> Sequence[Term]:
    """Return the formulas of which one must hold, or none if this is no disjunction."""
    inner, holds = signed(formula)
    if type(inner) is not (Or if holds else And):
        return ()
    return inner.args if holds else list(map(negate, inner.args))


class _Counts(NamedTuple):
    """The formulas that say how many of some literals hold."""

    none: Term
    one: Term
    at_most_one: Term


def with_choices(factors: Sequence[Term]) -> tuple[Sequence[Term], set[Term]]:
    """Replace the clauses that let at most one of many independent literals hold by one balanced formula.

    Also return the disjunctions within such formulas, whose two sides are disjoint.
    """
    groups, disjoint = _exclusive_groups(factors), set[Term]()
    if not groups:
        return factors, disjoint

    def join(pair: list[_Counts]) -> _Counts:
        tick()
        left, right = pair
        first = conjoin([left.one, right.none])
        one, at_most_one = (disjoin([first, conjoin([left.none, rest])]) for rest in right[1:])
        disjoint.update([one, at_most_one])
        return _Counts(conjoin([left.none, right.none]), one, at_most_one)

    exhaustive = {frozenset(options): factor for factor in factors if len(options := _options(factor)) >= _WIDE}
    for literals, clauses in groups:
        clauses += [exhaustive[key]] if (key := frozenset(literals)) in exhaustive else []
    own = {clause for _, clauses in groups for clause in clauses}
    scopes = [names for factor in factors if factor not in own and len(names := names_in(factor)) > 1]
    scopes += [names_in(literal) for literals, _ in groups for literal in literals]
    uses, replaced, added = Counter([name for names in scopes for name in names]), set[Term](), []
    for literals, clauses in groups:
        if all(1 in map(uses.get, names_in(literal)) for literal in literals):
            counts = in_groups([_Counts(negate(literal), literal, TRUE) for literal in literals], join)
            added.append(counts.one if frozenset(literals) in exhaustive else counts.at_most_one)
            replaced.update(clauses)
    return [*[factor for factor in factors if factor not in replaced], *added], disjoint


def _exclusions(factors: Iterable[Term]) -> dict[Term, list[list[Term]]]:
    """Return the clauses by which all the literals of one list hold, or all those of another, with those lists."""
    found = {}
    for factor in factors:
        if len(options := _options(factor)) == 2:
            sides = [factorize([option]) if signed(option)[0].args else [option] for option in options]
            if not any(signed(literal)[0].args for side in sides for literal in side):
                found[factor] = sides
    return found


def _exclusive_groups(factors: Sequence[Term]) -> list[tuple[list[Term], list[Term]]]:
    """Return the large groups of literals that all exclude each other, each with the clauses that say so.

    They are the negations of the cliques in the graph that joins two literals if one of them must hold.
    """
    exclusions, degrees = _exclusions(factors), defaultdict[Term, int](int)
    for sides in exclusions.values():
        for own, others in (sides, sides[::-1]):
            for literal in own:
                degrees[literal] += len(others)
    bit = {literal: 1 << i for i, literal in enumerate([x for x, degree in degrees.items() if degree + 1 >= _WIDE])}
    rivals, clauses = dict(bit), defaultdict[Term, list[Term]](list)
    for clause, (left, right) in exclusions.items() if bit else ():
        if all(map(bit.__contains__, (*left, *right))):
            masks = sum(map(bit.__getitem__, left)), sum(map(bit.__getitem__, right))
            if not masks[0] & masks[1]:
                clauses[left[0]].append(clause)
                for own, mask in ((left, masks[1]), (right, masks[0])):
                    for literal in own:
                        rivals[literal] |= mask
    members = defaultdict(list)
    for literal, mask in rivals.items():
        members[mask].append(literal)
    cliques = [group for mask, group in members.items() if len(group) == mask.bit_count() >= _WIDE]
    return [
        (list(map(negate, group)), [clause for literal in group for clause in clauses[literal]]) for group in cliques
    ]

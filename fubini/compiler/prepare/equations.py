"""Case analysis of piecewise-linear constraints, by their syntax alone, chiefly to solve them for one real."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

from flint import fmpq

from fubini.compiler.prepare.measure import difference
from fubini.model import terms
from fubini.model.arithmetic import ZERO, as_number, scale
from fubini.model.logic import conjoin, disjoin, ite, negate
from fubini.model.rewriting import factorize, rebuild, replaced, substitute
from fubini.model.terms import FALSE, TRUE, Atom, Comparison, Ite, Term, own_reals, subterms
from fubini.runtime.budget import tick
from fubini.runtime.walk import Recursion, postorder, run

Equality: TypeAlias = Atom | Comparison


class Root(NamedTuple):
    """Where `guard` holds, `equality` says that the real is `value`."""

    equality: Term
    guard: Term
    value: Term


class _Piece(NamedTuple):
    """Where `guard` holds, an expression is `slope * real + rest`."""

    guard: Term
    slope: fmpq
    rest: Term


def equalities(*wholes: Term) -> Iterator[Equality]:
    """Yield the equalities between real expressions that some terms contain, at any depth."""
    for term in subterms(*wholes):
        if isinstance(term, Equality) and term.relation == "==":
            yield term


def _subformulas(formula: Term) -> Sequence[Term]:
    return () if type(formula) is Comparison else formula.args


def weaken(
    formula: Term,
    fixed: Mapping[Term, Term],
    is_vague: Callable[[Term], bool] = lambda _: False,
    sides: Mapping[Term, tuple[Term, Term]] | None = None,
) -> Term:
    """Return a formula with its `fixed` constraints replaced, and its vague ones given the benefit of the doubt.

    `sides` may give a weaker and a stronger formula for some constraints.
    """
    may: dict[Term, Term] = {}
    must: dict[Term, Term] = {}
    for term in postorder([formula], _subformulas):
        tick()
        if sides and term in sides:
            may[term], must[term] = sides[term]
        elif term in fixed or not _subformulas(term):
            image = fixed.get(term, term)
            may[term], must[term] = (TRUE, FALSE) if term not in fixed and is_vague(term) else (image, image)
        elif all(may[arg] is must[arg] for arg in term.args):
            may[term] = must[term] = rebuild(term, [may[arg] for arg in term.args])
        else:
            may[term], must[term] = _bracket(term, may, must), _bracket(term, must, may)
    return may[formula]


def _bracket(term: Term, outer: Mapping[Term, Term], inner: Mapping[Term, Term]) -> Term:
    """Bound a connective from one side, given bounds on its arguments from that side and from the other."""
    if isinstance(term, terms.And | terms.Or):
        return rebuild(term, [outer[arg] for arg in term.args])
    first = term.args[0]
    if type(term) is terms.Not:
        return negate(inner[first])
    then = negate(inner[term.args[1]]) if type(term) is terms.Xor else outer[term.args[1]]
    otherwise = outer[term.args[-1]]
    if outer[first] is inner[first]:
        return ite(outer[first], then, otherwise)
    return disjoin((conjoin((outer[first], then)), conjoin((negate(inner[first]), otherwise))))


def unfold(comparison: Comparison) -> Term:
    """Return a comparison as an if-then-else on one of its innermost conditions."""
    condition = next(part.args[0] for part in subterms(comparison) if type(part) is Ite and not part.is_formula)
    return ite(condition, *[replaced([comparison], {condition: value})[0] for value in (TRUE, FALSE)])


def roots(equality: Equality, name: str) -> list[Root]:
    """Return the solution of each linear piece of an equality. The guards may mention the real, the values do not."""
    return [Root(equality, guard, scale(rest, -1 / a)) for guard, a, rest in pieces_in(difference(equality), name) if a]


def pieces_in(expression: Term, name: str) -> list[_Piece]:
    """Return the cases of an expression that differ in their slope along one real, and as few others as can be."""
    affected: set[Term] = set()
    for term in subterms(expression):
        if name in own_reals(term) or not affected.isdisjoint(term.args):
            affected.add(term)
    known: dict[tuple[Term, bool], list[_Piece]] = {}

    def pieces(term: Term, is_multiplier: bool) -> Recursion[list[_Piece]]:
        if type(term) is terms.Polynomial and term in affected:
            return [_Piece(TRUE, term.coefficients[((name, 1),)], substitute([term], {name: ZERO})[0])]
        if not term.args or not (term in affected or is_multiplier):
            return [_Piece(TRUE, fmpq(0), term)]
        if (term, is_multiplier) not in known:
            parts = []
            for arg in term.args[type(term) is Ite :]:
                parts.append((yield pieces(arg, is_multiplier or (type(term) is terms.Mul and not arg.degree))))
            known[term, is_multiplier] = [piece for piece in _combine(term, parts) if piece.guard is not FALSE]
        return known[term, is_multiplier]

    return run(pieces(expression, False))


def _combine(term: Term, parts: list[list[_Piece]]) -> Iterator[_Piece]:
    if type(term) is Ite:
        for condition, part in zip((term.args[0], negate(term.args[0])), parts):
            yield from (piece._replace(guard=conjoin(factorize((condition, piece.guard)))) for piece in part)
        return
    for chosen in product(*parts):
        tick()
        slope = sum([piece.slope for piece in chosen], fmpq(0))
        if type(term) is not terms.Add:  # at most one factor has a slope, and then the others are numbers
            for piece in chosen:
                slope *= 1 if piece.slope else as_number(piece.rest) or 0
        guard = conjoin(factorize([piece.guard for piece in chosen]))
        yield _Piece(guard, slope, rebuild(term, [piece.rest for piece in chosen]))


def first_match(candidates: Sequence[Root]) -> tuple[Term, list[Term], bool]:
    """Return the value of the first root whose guard holds, or else of the last.

    Also return the equalities that this uses, and whether their guards plainly cover every case.
    """
    chosen: dict[Term, Root] = {}
    for root in sorted(candidates, key=lambda root: root.guard is not TRUE):
        if root.guard is not FALSE and disjoin(chosen) is not TRUE:
            chosen.setdefault(root.guard, root)
    *earlier, last = chosen.values() or [Root(TRUE, FALSE, ZERO)]
    value = last.value
    for root in reversed(earlier):
        value = ite(root.guard, root.value, value)
    return value, [root.equality for root in chosen.values()], disjoin(chosen) is TRUE

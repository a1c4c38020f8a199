"""Maxima and minima, which are if-then-elses whose condition compares their branches."""

import functools
from collections.abc import Callable, Container, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from flint import fmpq

from fubini.compiler.prepare.measure import difference
from fubini.model.arithmetic import ONE, ZERO, add, as_number, constant, real, scale, subtract
from fubini.model.comparisons import compare
from fubini.model.logic import conjoin, disjoin, ite, signed
from fubini.model.ranges import wide_range
from fubini.model.rewriting import factorize
from fubini.model.terms import TRUE, Add, Atom, Box, Comparison, Ite, Mul, Polynomial, Term, shared
from fubini.model.variables import is_infinite
from fubini.runtime.walk import postorder

_MANY_SORTED = 5  # leaves, from which counting those above a level beats following their comparisons


def extreme_of(term: Term) -> str | None:
    """Return ">=" for the maximum of two branches, "<=" for their minimum, and None for any other term."""
    if type(term) is not Ite or term.is_formula or not isinstance(term.args[0], Atom | Comparison) or term.degree > 1:
        return None
    ours, our_number = summands_of(difference(term.args[0]))
    theirs, their_number = summands_of(subtract(*term.args[1:]))
    if term.args[0].relation == "==" or not ours or ours.keys() != theirs.keys():
        return None
    ratio = next(theirs[part] / c for part, c in ours.items())
    is_same = their_number == ratio * our_number and all(theirs[part] == ratio * c for part, c in ours.items())
    return ("<=" if ratio > 0 else ">=") if is_same else None


def extreme(kind: str, one: Term, other: Term) -> Term:
    """Return the maximum or the minimum of two expressions."""
    return ite(compare(one, kind, other), one, other)


class _Place(NamedTuple):
    """The leaf of some `rank` among a mask of them, or the greater of that and a leaf that is being `carried`."""

    among: int
    rank: int
    carried: int


def _inserted(kind: str, resident: _Place, mover: _Place) -> _Place | None:
    """Return the result of one comparison in an insertion sort, or None if it is no such thing."""
    if mover.carried:
        leaf, fits = mover.carried, resident == (mover.among, mover.rank + 1, 0)
    else:
        leaf, fits = mover.among, mover.among.bit_count() == 1 and resident[1:] == (0, 0)
    if not fits or leaf & resident.among:
        return None
    if kind == ">=" and resident.rank + 1 < resident.among.bit_count():
        return resident._replace(carried=leaf)
    return _Place(resident.among | leaf, resident.rank + (kind == ">="), 0)


class Lattice:
    """Nested maxima and minima of some `leaves`. It may go on through the names of some definitions."""

    def __init__(self, root: Term, definitions: Mapping[str, Term] = MappingProxyType({})) -> None:
        resolve = functools.partial(_resolved, definitions)
        self.root = resolve(root)
        self._joins: dict[Term, tuple[str, Sequence[Term]]] = {}

        def operands(term: Term) -> Sequence[Term]:
            if kind := extreme_of(term):
                self._joins[term] = kind, list(map(resolve, term.args[1:]))
            return self._joins[term][1] if kind else ()

        self._order = list(postorder([self.root], operands))
        self.leaves = [term for term in self._order if term not in self._joins]
        self.kinds = {kind for kind, _ in self._joins.values()}

    @functools.cached_property
    def rank(self) -> int | None:
        """How many leaves lie below the whole, if it is an inner place among many that were sorted by insertion."""
        if len(self.kinds) < 2 or len(self.leaves) < _MANY_SORTED:
            return None
        places = {leaf: _Place(1 << number, 0, 0) for number, leaf in enumerate(self.leaves)}
        for term in self._order:
            if term in self._joins:
                kind, (one, other) = self._joins[term][0], map(places.__getitem__, self._joins[term][1])
                if not (place := _inserted(kind, one, other) or _inserted(kind, other, one)):
                    return None
                places[term] = place
        return None if places[self.root].carried else places[self.root].rank

    def compared(self, relation: str, of_leaf: Callable[[Term], Term]) -> Term:
        """Return where the whole is above a level or below it, given where each leaf is."""
        formulas = {leaf: of_leaf(leaf) for leaf in self.leaves}
        if self.rank is not None:
            least = self.rank + 1 if relation[0] == "<" else len(self.leaves) - self.rank
            return compare(add([ite(formula, ONE, ZERO) for formula in formulas.values()]), ">=", constant(least))
        for term in self._order:
            if term in self._joins:
                kind, operands = self._joins[term]
                formulas[term] = (disjoin if kind[0] == relation[0] else conjoin)(map(formulas.__getitem__, operands))
        return formulas[self.root]

    def at(self, level: Term) -> Term:
        """Return where the whole is at a level."""
        return conjoin([self.compared(op, functools.partial(_against, op, level)) for op in ("<=", ">=")])

    def attained(self, leaf: Term, level: Term, flat: Container[Term] = ()) -> list[Term]:
        """Return where the whole is at a level, given that one leaf is, and no earlier leaf is.

        A leaf that is `flat` never ties: at the level, it counts as below.
        """

        def side(relation: str) -> Term:
            def of_leaf(other: Term) -> Term:
                strict = other in flat and relation == ">="
                return TRUE if other is leaf else compare(other, ">" if strict else relation, level)

            return self.compared(relation, of_leaf)

        earlier = [other for other in self.leaves[: self.leaves.index(leaf)] if other not in flat]
        return factorize([side("<="), side(">="), *[compare(other, "!=", level) for other in earlier]])


def _against(relation: str, level: Term, leaf: Term) -> Term:
    return compare(leaf, relation, level)


def _resolved(definitions: Mapping[str, Term], term: Term) -> Term:
    definition = definitions.get(name_of(term) or "")
    return definition if definition and extreme_of(definition) else term


def summands_of(expression: Term) -> tuple[dict[Term, fmpq], fmpq]:
    """Write a sum as a constant and multiples of distinct parts, which are variables or are no sums."""
    parts: dict[Term, fmpq] = {}
    number, pending = fmpq(0), [(expression, fmpq(1))]
    while pending:
        term, factor = pending.pop()
        if below := addends(term):
            pending += [(arg, factor * c) for arg, c in below[::-1]]
        elif (value := as_number(term)) is not None:
            number += factor * value
        else:
            term = shared(term)
            parts[term] = parts.get(term, fmpq(0)) + factor
    return {part: c for part, c in parts.items() if c}, number


def addends(term: Term) -> list[tuple[Term, fmpq]]:
    """Return the terms of a linear sum or of a multiple, with their coefficients. A variable or a number has none."""
    if type(term) is Add:
        return [(arg, fmpq(1)) for arg in term.args]
    if type(term) is Mul and len(term.args) == 2 and (number := as_number(term.args[0])) is not None:
        return [(term.args[1], number)]
    if type(term) is Polynomial and term.degree == 1 and name_of(term) is None:
        return [(shared(real(m[0][0]) if m else constant(1)), c) for m, c in term.coefficients.items()]
    return []


def name_of(term: Term) -> str | None:
    """Return the name of a term that is a real or an integer, and nothing more."""
    if type(term) is Polynomial and len(term.coefficients) == 1:
        ((monomial, c),) = term.coefficients.items()
        return monomial[0][0] if c == 1 and len(monomial) == 1 and monomial[0][1] == 1 else None
    return None


def limits_of_summands(factors: Sequence[Term], box: Box) -> list[Term]:
    """Return for each term of a bounded sum of cases the bound that the least values of the others leave it."""
    found = []
    for leaf, holds in map(signed, factors):
        if type(leaf) is Comparison and leaf.relation != "==":
            parts, number = summands_of(leaf.args[0] if holds else scale(leaf.args[0], fmpq(-1)))
            least = {part: _least(part, c, box) for part, c in parts.items()}
            if len(parts) > 2 and not is_infinite(slack := -number - sum(least.values())):
                found += [compare(scale(part, c), "<=", constant(slack + least[part])) for part, c in parts.items()]
    return found


def _least(part: Term, factor: fmpq, box: Box) -> fmpq:
    """A maximum is at least each of its operands and their mean, which is zero for an absolute value."""
    is_maximum = extreme_of(part) == (">=" if factor > 0 else "<=")
    below = [*part.args[1:], scale(add(part.args[1:]), fmpq(1, 2))] if is_maximum else [part]
    return max([wide_range(scale(term, factor), box)[0] for term in below])

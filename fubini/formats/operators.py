"""The operators that all readers share. Each reader only maps its own spellings to these."""

import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import combinations, pairwise
from typing import Generic, Literal, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from flint import fmpq

from fubini.errors import ModelError
from fubini.model.arithmetic import ONE, ZERO, add, as_number, constant, divide, multiply, power, scale
from fubini.model.comparisons import compare
from fubini.model.functions import EXP
from fubini.model.logic import conjoin, disjoin, iff, ite, negate, xor
from fubini.model.printing import show
from fubini.model.terms import Ite, Term

Source = TypeVar("Source")

MAX_DISTINCT = 1_000  # operands, which make a constraint for each pair: half a million at this limit
_ANY = sys.maxsize
_MINUS_ONE = fmpq(-1)
_TRANSCENDENTAL = {"log", "ln", "sqrt", "sin", "cos", "tan", "tanh", "erf", "floor", "ceil", "ceiling"}
_MIRROR = str.maketrans("<>", "><")

_extremes: WeakKeyDictionary[Term, tuple[str, tuple[Term, ...]]] = WeakKeyDictionary()
"""The terms that were written as a maximum (">=") or a minimum ("<="), with their operands."""


class Operator(NamedTuple):
    """A constructor of terms, with the kind and the number of its operands."""

    build: Callable[[Sequence[Term]], Term]
    operands: Literal["formulas", "reals", "alike", "branches", "any"]  # `branches` are a condition and two alike
    least: int = 0
    most: int = _ANY


class Step(NamedTuple, Generic[Source]):
    """An operator on some nodes of a source. `spelling` names it in errors."""

    operator: Operator
    spelling: str
    operands: Sequence[Source]


def apply(operator: Operator, spelling: str, args: Sequence[Term]) -> Term:
    """Check the operands and return the term."""
    build, operands, least, most = operator
    if not least <= len(args) <= most:
        count = f"{least}" if least == most else f"at least {least}" if len(args) < least else f"at most {most:,}"
        raise ModelError(f"'{spelling}' takes {count} argument{'' if count.endswith('1') else 's'}, not {len(args)}")
    alike = args
    if operands == "branches":
        if not args[0].is_formula:
            raise ModelError(f"the condition of '{spelling}' {_mismatch(args[0])}")
        alike = args[1:]
    formulas = operands != "reals" and (operands == "formulas" or alike[0].is_formula)
    for arg in alike:
        if arg.is_formula is not formulas and operands != "any":
            raise ModelError(f"'{spelling}' {_mismatch(arg)}")
    return build(args)


def expect(term: Term, *, formula: bool) -> Term:
    """Return a term that must be a formula, or must be a real expression."""
    if term.is_formula is not formula:
        raise ModelError(f"expected {'a formula' if formula else 'a real expression'}, but {_kind_of(term)}")
    return term


def _mismatch(term: Term) -> str:
    return f"needs {'a real expression' if term.is_formula else 'a formula'}, but {_kind_of(term)}"


def _kind_of(term: Term) -> str:
    kind = "Boolean (an if-then-else can make it 1 or 0)" if term.is_formula else "real"
    return f"`{show(term, 60)}` is {kind}"


def unknown_operator(spelling: str, hint: str = "") -> ModelError:
    """Return the error for an operator that a reader does not have."""
    if spelling.lower() in _TRANSCENDENTAL:
        return ModelError(f"'{spelling}' is not a polynomial: weights may have only polynomials, cases and exp")
    if spelling in ("forall", "exists"):
        return ModelError(f"the quantifier '{spelling}' is not supported")
    return ModelError(f"unknown or unsupported operator {spelling!r:.60}{hint}")


def pseudo_boolean(relation: str, bound: fmpq, coefficients: Sequence[fmpq], formulas: Sequence[Term]) -> Term:
    """Compare the sum of the coefficients of the true formulas with a bound.

    It stays a sum, whose residuals in the search differ only in the total so far. Clauses would be exponentially many.
    """
    summands = [ite(formula, constant(c), ZERO) for c, formula in zip(coefficients, formulas, strict=True)]
    return compare(add(summands), relation, constant(bound))


def _minus(args: Sequence[Term]) -> Term:
    if len(args) == 1:
        return scale(args[0], _MINUS_ONE)
    return add([args[0], *[scale(arg, _MINUS_ONE) for arg in args[1:]]])


def _power(args: Sequence[Term]) -> Term:
    exponent = as_number(args[1])
    if exponent is None:
        raise ModelError(f"a power with the exponent {show(args[1], 60)} is not a polynomial")
    return power(args[0], exponent)


def _chain(relation: str, args: Sequence[Term]) -> Term:
    if len(args) == 2:
        return _ordered(args[0], relation, args[1])
    return conjoin([_ordered(left, relation, right) for left, right in pairwise(args)])


def _ordered(left: Term, relation: str, right: Term) -> Term:
    """Compare two expressions. A maximum is below a bound if all its operands are, which ties them to no others."""
    if type(left) is not Ite and type(right) is not Ite:
        return compare(left, relation, right)
    if left not in _extremes and right in _extremes:
        left, relation, right = right, relation.translate(_MIRROR), left
    if left not in _extremes:
        return compare(left, relation, right)
    wins_if, operands = _extremes[left]
    return (disjoin if wins_if[0] == relation[0] else conjoin)([compare(x, relation, right) for x in operands])


def _equal(left: Term, right: Term) -> Term:
    return iff(left, right) if left.is_formula else compare(left, "==", right)


def _extreme(relation: str, args: Sequence[Term]) -> Term:
    extreme = reduce(lambda best, other: ite(compare(best, relation, other), best, other), args)
    if type(extreme) is Ite and extreme not in args:
        _extremes[extreme] = relation, tuple(args)
    return extreme


def written_extreme(term: Term) -> tuple[str, tuple[Term, ...]] | None:
    """Return ">=" for a term that was written as a maximum, or "<=" for a minimum, with its operands."""
    return _extremes.get(term)


NOT = Operator(lambda args: negate(args[0]), "formulas", 1, 1)
AND = Operator(conjoin, "formulas")
OR = Operator(disjoin, "formulas")
XOR = Operator(lambda args: reduce(xor, args), "formulas", 1)
IMPLIES = Operator(lambda args: disjoin([*map(negate, args[:-1]), args[-1]]), "formulas", 2)
ITE = Operator(lambda args: ite(*args), "branches", 3, 3)
EQUAL = Operator(lambda args: conjoin([_equal(*pair) for pair in pairwise(args)]), "alike", 2)
DISTINCT = Operator(lambda args: conjoin([negate(_equal(*p)) for p in combinations(args, 2)]), "alike", 1, MAX_DISTINCT)
ORDERINGS = {relation: Operator(partial(_chain, relation), "reals", 2) for relation in ("<=", "<", ">=", ">")}

ADD = Operator(add, "reals")
MINUS = Operator(_minus, "reals", 1)
MULTIPLY = Operator(multiply, "reals")
DIVIDE = Operator(lambda args: divide(args[0], multiply(args[1:])), "reals", 2)
RECIPROCAL = Operator(lambda args: divide(ONE, args[0]), "reals", 1, 1)
POWER = Operator(_power, "reals", 2, 2)
IDENTITY = Operator(lambda args: args[0], "reals", 1, 1)
EXPONENTIAL = Operator(lambda args: EXP(args[0]), "reals", 1, 1)
ABS = Operator(lambda args: _extreme(">=", [args[0], _minus(args)]), "reals", 1, 1)
MIN = Operator(partial(_extreme, "<="), "reals", 1)
MAX = Operator(partial(_extreme, ">="), "reals", 1)

"""Integer division and rounding, as SMT-LIB defines them.

A model has no integer variables, so an integer expression is a choice among numbers. An operator is applied to each
combination of its operands' values, and the result is again such a choice.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.operators import Operator
from fubini.model.arithmetic import as_number, constant, power
from fubini.model.comparisons import compare
from fubini.model.logic import conjoin, disjoin, ite, negate
from fubini.model.printing import show
from fubini.model.terms import FALSE, TRUE, Add, Ite, Mul, Power, Term, value_arguments
from fubini.runtime.walk import postorder

MAX_CASES = 10_000  # pairs of values of two operands, each of which becomes a branch

_Cases: TypeAlias = dict[fmpq, Term]
"""The values of an expression, each with the condition under which it takes that value."""


def _cases(spelling: str, expression: Term) -> _Cases:
    cases: dict[Term, _Cases] = {}
    for term in postorder([expression], value_arguments):
        parts = [cases[arg] for arg in value_arguments(term)]
        if type(term) is Ite:
            guarded = zip((term.args[0], negate(term.args[0])), parts)
            cases[term] = _merged([(v, conjoin((guard, c))) for guard, part in guarded for v, c in part.items()])
        elif type(term) is Power:
            powers = [(power(constant(v), term.exponent), c) for v, c in parts[0].items()]
            cases[term] = _merged([(_number(spelling, v), c) for v, c in powers])
        elif isinstance(term, Add | Mul):
            cases[term] = reduce(partial(_paired, spelling, operator.add if type(term) is Add else operator.mul), parts)
        else:
            cases[term] = {_number(spelling, term): TRUE}
    return cases[expression]


def _number(spelling: str, term: Term) -> fmpq:
    number = as_number(term)
    if number is None:
        raise ModelError(f"'{spelling}' is supported on numbers and on choices among them, not on `{show(term, 60)}`")
    return number


def _paired(spelling: str, function: Callable[[fmpq, fmpq], fmpq], left: _Cases, right: _Cases) -> _Cases:
    if len(left) * len(right) > MAX_CASES:
        raise ModelError(f"the operands of '{spelling}' are above the limit of {MAX_CASES:,} cases")
    pairs = [(a, b, conjoin((c, d))) for a, c in left.items() for b, d in right.items()]
    return _merged([(function(a, b), condition) for a, b, condition in pairs if condition is not FALSE])


def _merged(cases: Sequence[tuple[fmpq, Term]]) -> _Cases:
    conditions = defaultdict(list)
    for value, condition in cases:
        if condition is not FALSE:
            conditions[value].append(condition)
    return {value: disjoin(alternatives) for value, alternatives in conditions.items()}


def _choice(cases: _Cases) -> Term:
    *others, (last, _) = cases.items()
    result: Term = constant(last)
    for value, condition in reversed(others):
        result = ite(condition, constant(value), result)
    return result


def _division(spelling: str, result: Callable[[fmpq, fmpq], fmpq]) -> Operator:
    def checked(dividend: fmpq, divisor: fmpq) -> fmpq:
        if dividend.q != 1 or divisor.q != 1:
            raise ModelError(f"'{spelling}' needs integers, not {dividend!s:.30} and {divisor!s:.30}")
        if not divisor:
            raise ModelError(f"division by zero in '{spelling}'")
        return result(dividend, divisor)

    def build(args: Sequence[Term]) -> Term:
        return _choice(reduce(partial(_paired, spelling, checked), [_cases(spelling, arg) for arg in args]))

    return Operator(build, "reals", 2)


def _modulo(dividend: fmpq, divisor: fmpq) -> fmpq:
    """Return the Euclidean remainder, which is never negative."""
    return fmpq(dividend.p % abs(divisor.p))


def _floor(spelling: str, expression: Term) -> Term:
    return _choice(_merged([(fmpq(value.floor()), c) for value, c in _cases(spelling, expression).items()]))


DIV = _division("div", lambda a, b: (a - _modulo(a, b)) / b)
MOD = _division("mod", _modulo)._replace(most=2)
REM = _division("rem", lambda a, b: _modulo(a, b) if b > 0 else -_modulo(a, b))._replace(most=2)  # Z3's own
TO_INT = Operator(lambda args: _floor("to_int", args[0]), "reals", 1, 1)
IS_INT = Operator(lambda args: compare(args[0], "==", _floor("is_int", args[0])), "reals", 1, 1)

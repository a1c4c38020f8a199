"""Integer division and rounding, as SMT-LIB and Python define them.

An operator is applied to each combination of its operands' values, and the result is a choice among numbers. Those
values depend on bounds that a source may state later, so an operator is a call until the whole model has been read.
"""

from collections.abc import Callable, Sequence
from functools import reduce

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.bounds import intersection, literal_range
from fubini.formats.operators import Operator
from fubini.formats.programs import scalars
from fubini.formats.programs.cases import by_cases
from fubini.formats.programs.facts import Facts
from fubini.formats.programs.values import Value, as_term, known
from fubini.model.arithmetic import as_number
from fubini.model.comparisons import compare
from fubini.model.functions import Function, calls
from fubini.model.logic import signed
from fubini.model.rewriting import factorize, transform
from fubini.model.terms import Atom, Call, Term
from fubini.model.variables import Integer, Real, Variables


class _Rounding(Function):
    """An operator whose result is a choice among numbers, so that a constraint can take it."""

    degree = 1

    def __init__(self, name: str, result: Callable[..., Value]) -> None:
        self.name, self.result = name, result

    def __call__(self, *args: Term) -> Term:
        if all(as_number(arg) is not None for arg in args):
            return as_term(self.result(Facts(), *map(known, args)))
        return super().__call__(*args)


def _division(spelling: str, result: Callable[[fmpq, fmpq], fmpq]) -> Operator:
    def checked(dividend: fmpq, divisor: fmpq) -> fmpq:
        if dividend.q != 1 or divisor.q != 1:
            raise ModelError(f"'{spelling}' needs integers, not {dividend!s:.30} and {divisor!s:.30}")
        if not divisor:
            raise ModelError(f"division by zero in '{spelling}'")
        return result(dividend, divisor)

    what = f"an operand of '{spelling}'"
    return _binary(spelling, lambda facts, *operands: by_cases(facts, list(map(as_term, operands)), checked, what))


def _binary(spelling: str, result: Callable[..., Value]) -> Operator:
    function = _Rounding(spelling, result)
    return Operator(lambda args: reduce(function, args), "reals", 2)


def _modulo(dividend: fmpq, divisor: fmpq) -> fmpq:
    """Return the Euclidean remainder, which is never negative."""
    return fmpq(dividend.p % abs(divisor.p))


_FLOOR = _Rounding("to_int", scalars.floor)

DIV = _division("div", lambda a, b: (a - _modulo(a, b)) / b)
MOD = _division("mod", _modulo)._replace(most=2)
REM = _division("rem", lambda a, b: _modulo(a, b) if b > 0 else -_modulo(a, b))._replace(most=2)  # Z3's own
TO_INT = Operator(lambda args: _FLOOR(*args), "reals", 1, 1)
IS_INT = Operator(lambda args: compare(args[0], "==", _FLOOR(*args)), "reals", 1, 1)
FLOOR_QUOTIENT, REMAINDER = _binary("//", scalars.floor_quotient), _binary("%", scalars.remainder)


def worked_out(terms: Sequence[Term], support: Term, variables: Variables) -> Sequence[Term]:
    """Return some terms with these operators applied. They are right wherever the support and the bounds hold."""
    if not _has_rounding(*terms):
        return terms
    facts = Facts()
    facts.observed = [factor for factor in factorize([support]) if not _has_rounding(factor)]
    for name, variable in narrowed(variables, support, (Integer, Real)).items():
        facts.add_variable(name, variable)

    def applied(term: Term) -> Term:
        if type(term) is Call and type(term.function) is _Rounding:
            return as_term(term.function.result(facts, *map(known, term.args)))
        return term

    return transform(terms, applied)


def _has_rounding(*terms: Term) -> bool:
    return any(type(call.function) is _Rounding for call in calls(*terms))


def narrowed(variables: Variables, support: Term, kinds: tuple[type[Integer | Real], ...] = (Integer,)) -> Variables:
    """Return the variables, those of some kinds with the bounds that conjuncts on one variable give."""
    result = dict(variables)
    for atom, holds in map(signed, factorize([support])):
        if type(atom) is Atom and len(atom.form) == 1 and isinstance(variable := result[atom.form[0][0]], kinds):
            low, high = intersection(variable, literal_range(atom, holds, is_whole=type(variable) is Integer))
            if low is None or high is None or low <= high:
                result[atom.form[0][0]] = type(variable)(low, high)
    return result

"""Terms from sympy's expressions."""

import math
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

from flint import fmpq

from fubini.errors import ModelError
from fubini.model.arithmetic import constant
from fubini.model.formats import operators
from fubini.model.formats.numbers import rational
from fubini.model.formats.operators import Operator, Step, apply, unknown_operator
from fubini.model.formats.scope import Scope, unsupported_type
from fubini.model.formats.sharing import fold
from fubini.model.logic import disjoin, truth
from fubini.model.terms import TRUE, Term

_Node: TypeAlias = tuple[Any, bool]
"""An expression, and whether it stands where a formula must: a sympy symbol has no type of its own."""

_OPERATORS = {
    "And": operators.AND,
    "Or": operators.OR,
    "Not": operators.NOT,
    "Xor": operators.XOR,
    "Implies": operators.IMPLIES,
    "Equivalent": operators.EQUAL,
    "ITE": operators.ITE,
    "Equality": operators.EQUAL,
    "Unequality": operators.DISTINCT,
    "LessThan": operators.ORDERINGS["<="],
    "StrictLessThan": operators.ORDERINGS["<"],
    "GreaterThan": operators.ORDERINGS[">="],
    "StrictGreaterThan": operators.ORDERINGS[">"],
    "Add": operators.ADD,
    "Mul": operators.MULTIPLY,
    "Pow": operators.POWER,
    "Abs": operators.ABS,
    "Min": operators.MIN,
    "Max": operators.MAX,
}


def from_sympy(expression: Any, scope: Scope, *, formula: bool) -> Term:
    """Return the term for a sympy expression or Boolean."""
    return fold((expression.as_expr() if expression.is_Poly else expression, formula), partial(_step, scope))


def _step(scope: Scope, node: _Node) -> Step[_Node] | Term:
    expression, is_formula = node
    name = type(expression).__name__
    if name in _OPERATORS:
        on_formulas = _OPERATORS[name].operands == "formulas" or name in ("Equivalent", "ITE")
        return Step(_OPERATORS[name], name, [(arg, on_formulas) for arg in expression.args])
    if name == "Piecewise":
        parts = [part for value, condition in expression.args for part in ((condition, True), (value, is_formula))]
        return Step(Operator(_piecewise, "any"), name, parts)
    if name in ("BooleanTrue", "BooleanFalse"):
        return truth(bool(expression))
    if name == "Symbol":
        if expression.is_integer:
            raise unsupported_type(expression.name, "integer")
        return scope.variable(expression.name, "Boolean" if is_formula else None)
    if expression.is_Rational or expression.is_Float:
        return constant(_number(expression))
    if expression.is_Atom and expression.is_number:
        raise ModelError(f"{expression} is not a rational number")
    raise unknown_operator(name)


def _number(number: Any) -> fmpq:
    """A `Float` that came from a Python float prints with fewer digits than that float, so go back to the float."""
    if number.is_Float and sys.float_info.min <= abs(value := float(number)) < math.inf and number == value:
        return rational(value)
    return rational(number)


def _piecewise(parts: Sequence[Term]) -> Term:
    conditions, values = parts[::2], parts[1::2]
    if disjoin(conditions) is not TRUE:
        raise ModelError("a Piecewise is undefined where no condition holds: end it with a case such as (0, True)")
    result = values[-1]
    for condition, value in zip(conditions[-2::-1], values[-2::-1]):
        result = apply(operators.ITE, "Piecewise", [condition, value, result])
    return result

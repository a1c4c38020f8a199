"""Terms from pysmt's formulas."""

from typing import Any

from fubini.formats import integers, operators
from fubini.formats.operators import Step, unknown_operator
from fubini.formats.scope import Scope, unsupported_type
from fubini.formats.sharing import fold
from fubini.model.arithmetic import constant
from fubini.model.logic import truth
from fubini.model.numbers import rational
from fubini.model.terms import Term

_OPERATORS = {
    "AND": operators.AND,
    "OR": operators.OR,
    "NOT": operators.NOT,
    "IMPLIES": operators.IMPLIES,
    "IFF": operators.EQUAL,
    "EQUALS": operators.EQUAL,
    "ITE": operators.ITE,
    "LE": operators.ORDERINGS["<="],
    "LT": operators.ORDERINGS["<"],
    "PLUS": operators.ADD,
    "MINUS": operators.MINUS,
    "TIMES": operators.MULTIPLY,
    "DIV": operators.DIVIDE,
    "POW": operators.POWER,
    "TOREAL": operators.IDENTITY,
}


def from_pysmt(formula: Any, scope: Scope) -> Term:
    """Return the term for a pysmt `FNode`."""
    from pysmt.operators import op_to_str

    def step_of(node: Any) -> Step[Any] | Term:
        name = op_to_str(node.node_type())
        if name == "DIV" and node.get_type().is_int_type():
            scope.may_round = True
            return Step(integers.DIV, "Div", node.args())
        if name in _OPERATORS:
            return Step(_OPERATORS[name], name.capitalize(), node.args())
        if name == "SYMBOL":
            return _variable(node.symbol_name(), node.symbol_type(), scope)
        if name == "BOOL_CONSTANT":
            return truth(node.constant_value())
        if name in ("REAL_CONSTANT", "INT_CONSTANT"):
            return constant(rational(node.constant_value()))
        if name == "FUNCTION" and node.function_name().symbol_name().lower() == "exp":
            return Step(operators.EXPONENTIAL, "exp", node.args())
        raise unknown_operator(node.function_name().symbol_name() if name == "FUNCTION" else name.lower())

    return fold(formula, step_of)


def _variable(name: str, sort: Any, scope: Scope) -> Term:
    if not (sort.is_real_type() or sort.is_int_type() or sort.is_bool_type()):
        raise unsupported_type(name, sort)
    return scope.term(name, "real" if sort.is_real_type() else "integer" if sort.is_int_type() else "Boolean")

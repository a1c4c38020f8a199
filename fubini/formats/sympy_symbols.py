"""The variable that a sympy symbol stands for: its name, its kind and its sign."""

from collections.abc import Container, Iterable
from operator import attrgetter
from typing import Any

from fubini.errors import ModelError
from fubini.formats.scope import Scope
from fubini.formats.signs import ANY_SIGN
from fubini.model.terms import Term
from fubini.runtime.walk import postorder


def is_variable(expression: Any) -> bool:
    """Tell whether an expression is a symbol, or an element such as `x[0]`."""
    import sympy

    return isinstance(expression, sympy.Symbol | sympy.Indexed | sympy.matrices.expressions.matexpr.MatrixElement)


def variable(symbol: Any, scope: Scope, booleans: Container[object], is_formula: bool) -> Term:
    """Return a symbol's variable, and note in the scope what its assumptions say of its sign."""
    name = _name(symbol)
    if any(index.free_symbols for index in symbol.args[1:]):
        raise ModelError(f"the indices of {name} must be numbers")
    if symbol.is_real is False:
        raise ModelError(
            f"the symbol {name!r} is assumed not to be real: only real, integer and Boolean variables are supported"
        )
    if symbol.is_Dummy and scope.dummies.setdefault(name, symbol.dummy_index) != symbol.dummy_index:
        raise ModelError(f"two different Dummy symbols are named {name!r}: give each a name of its own")
    is_boolean = is_formula or (name in booleans and name not in scope.kinds)
    is_integer = symbol.is_integer and not symbol.is_zero
    term = scope.term(name, "Boolean" if is_boolean else "integer" if is_integer else None)
    facts = {-1: symbol.is_negative, 0: symbol.is_zero, 1: symbol.is_positive}
    if not term.is_formula and (excluded := {sign for sign, fact in facts.items() if fact is False}):
        scope.signs[name] = scope.signs.get(name, ANY_SIGN) - excluded
    return term


def _name(symbol: Any) -> str:
    """Return the name that sympy prints, which keeps a `Dummy` apart from the symbol that it is named after."""
    return symbol.name if symbol.is_Symbol and not symbol.is_Dummy else str(symbol)


def evidence(expressions: Iterable[tuple[Any, bool]]) -> tuple[list[str], list[tuple[str, str]]]:
    """Return the names that their use shows to be Boolean, and the pairs that `Eq` or `Ne` shows to be of one kind.

    Each expression comes with whether it is a formula.
    """
    formulas, alike = [], []
    for root, is_formula in expressions:
        formulas += [root] * is_formula
        for node in postorder([root], attrgetter("args")):
            formulas += _conditions(node)
            if _is_equation(node) and all(map(is_variable, node.args)):
                alike.append((_name(node.lhs), _name(node.rhs)))
    return [_name(formula) for formula in formulas if is_variable(formula)], alike


def _conditions(node: Any) -> list[Any]:
    """Return the arguments that must be formulas."""
    import sympy

    if isinstance(node, sympy.Piecewise):
        return [condition for _, condition in node.args]
    compares_formulas = _is_equation(node) and not all(isinstance(side, sympy.Expr) for side in node.args)
    return list(node.args) if compares_formulas or isinstance(node, sympy.logic.boolalg.BooleanFunction) else []


def _is_equation(node: Any) -> bool:
    return getattr(node, "rel_op", None) in ("==", "!=")

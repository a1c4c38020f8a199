"""Terms from sympy's expressions."""

from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any, TypeAlias

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats import integers, operators
from fubini.formats.operators import Operator, Step, apply, pseudo_boolean, unknown_operator
from fubini.formats.scope import Scope
from fubini.formats.sharing import fold
from fubini.formats.sympy_symbols import is_variable, variable
from fubini.model.arithmetic import ONE, ZERO, constant, subtract
from fubini.model.comparisons import compare
from fubini.model.logic import disjoin, ite, negate, truth
from fubini.model.numbers import rational
from fubini.model.terms import TRUE, Term

MAX_SERIES = 100_000  # terms of a sum or a product over a range, each of which is written out

_Node: TypeAlias = tuple[Any, bool]
"""An expression, and whether it stands where a formula must: a sympy symbol has no type of its own."""


def _negation(operator: Operator) -> Operator:
    return operator._replace(build=lambda args: negate(operator.build(args)))


def _by_sign(argument: Term, negative: Term, zero: Term, positive: Term) -> Term:
    return ite(compare(argument, ">", ZERO), positive, ite(compare(argument, "<", ZERO), negative, zero))


def _singularity(args: Sequence[Term]) -> Term:
    """Return Macaulay's bracket, which is `(x - a)**n` from `a` onward and zero before."""
    x, a, n = args
    if compare(n, "<", ZERO) is TRUE:
        raise ModelError("a SingularityFunction of negative order is a point mass, which a weight cannot hold")
    return ite(compare(x, ">=", a), operators.POWER.build([subtract(x, a), n]), ZERO)


_OPERATORS = {
    "And": operators.AND,
    "Or": operators.OR,
    "Not": operators.NOT,
    "Xor": operators.XOR,
    "Nand": _negation(operators.AND),
    "Nor": _negation(operators.OR),
    "Xnor": _negation(operators.XOR),
    "Exclusive": Operator(lambda args: pseudo_boolean("<=", fmpq(1), [fmpq(1)] * len(args), args), "formulas"),
    "Implies": operators.IMPLIES,
    "Equivalent": operators.EQUAL._replace(operands="formulas"),
    "ITE": operators.ITE._replace(operands="formulas"),
    "Equality": operators.EQUAL,
    "Unequality": operators.DISTINCT,
    "LessThan": operators.ORDERINGS["<="],
    "StrictLessThan": operators.ORDERINGS["<"],
    "GreaterThan": operators.ORDERINGS[">="],
    "StrictGreaterThan": operators.ORDERINGS[">"],
    "Add": operators.ADD,
    "Mul": operators.MULTIPLY,
    "Pow": operators.POWER,
    "exp": operators.EXPONENTIAL,
    "floor": integers.TO_INT,
    "ceiling": Operator(lambda args: subtract(ZERO, integers.TO_INT.build([subtract(ZERO, args[0])])), "reals", 1, 1),
    "Mod": integers.REMAINDER,
    "Abs": operators.ABS,
    "Min": operators.MIN,
    "Max": operators.MAX,
    "Heaviside": Operator(lambda args: _by_sign(args[0], ZERO, args[1], ONE), "reals", 2, 2),
    "sign": Operator(lambda args: _by_sign(args[0], constant(-1), ZERO, ONE), "reals", 1, 1),
    "SingularityFunction": Operator(_singularity, "reals", 3, 3),
    "KroneckerDelta": Operator(lambda args: ite(operators.EQUAL.build(args), ONE, ZERO), "reals", 2, 2),
    "UnevaluatedExpr": operators.IDENTITY,
    "conjugate": operators.IDENTITY,
    "re": operators.IDENTITY,
    "im": Operator(lambda _: ZERO, "reals", 1, 1),
}
_FIRST = Operator(lambda args: args[0], "any")
_INFINITIES = {"Infinity": 1, "NegativeInfinity": -1}


def from_sympy(expression: Any, scope: Scope, *, formula: bool, booleans: Container[object] = ()) -> Term:
    """Return the term for a sympy expression or Boolean. A new name in `booleans` is Boolean wherever it stands."""
    return fold((expression, formula), partial(_step, scope, booleans))


def _step(scope: Scope, booleans: Container[object], node: _Node) -> Step[_Node] | Term:
    expression, is_formula = node
    name = type(expression).__name__
    if is_variable(expression):
        return variable(expression, scope, booleans, is_formula)
    if expression.is_Relational and any(type(side).__name__ in _INFINITIES for side in expression.args):
        return _against_infinity(expression)
    if name in _OPERATORS:
        scope.may_round |= name in ("floor", "ceiling", "Mod")
        on_formulas = _OPERATORS[name].operands == "formulas"
        return Step(_OPERATORS[name], name, [(arg, on_formulas) for arg in expression.args])
    if name in _CONSTRUCTS:
        return _CONSTRUCTS[name](expression, is_formula)
    if expression.is_Rational or expression.is_Float:
        return constant(rational(expression))
    if name == "Exp1":
        return operators.EXPONENTIAL.build([ONE])
    if expression.is_Atom and expression.is_number:
        raise ModelError(f"{expression} is not a rational number")
    raise unknown_operator(name)


def _against_infinity(relation: Any) -> Step[_Node]:
    """Every real compares with an infinity as zero does. The finite side is still read, to declare its variables."""
    name = type(relation).__name__
    signs = [_INFINITIES.get(type(side).__name__, 0) for side in relation.args]
    holds = _OPERATORS[name].build([constant(sign) for sign in signs])
    finite = [(side, False) for side, sign in zip(relation.args, signs) if not sign]
    return Step(Operator(lambda _: holds, "reals"), name, finite)


def _piecewise(expression: Any, is_formula: bool) -> Step[_Node]:
    parts = [part for value, condition in expression.args for part in ((condition, True), (value, is_formula))]
    return Step(Operator(_first_case, "any"), "Piecewise", parts)


def _first_case(parts: Sequence[Term]) -> Term:
    conditions, values = parts[::2], parts[1::2]
    if disjoin(conditions) is not TRUE:
        raise ModelError("a Piecewise is undefined where no condition holds: end it with a case such as (0, True)")
    result = values[-1]
    for condition, value in zip(conditions[-2::-1], values[-2::-1]):
        result = apply(operators.ITE, "Piecewise", [condition, value, result])
    return result


def _membership(expression: Any, _: bool) -> Step[_Node]:
    """The element is read too, since its assumptions may erase it from the relational."""
    element, members = expression.args
    try:
        return Step(_FIRST, "Contains", [(members.as_relational(element), True), (element, False)])
    except (AttributeError, NotImplementedError):
        raise ModelError(f"membership of {members!s:.60} is not supported: use intervals and finite sets") from None


def _series(operator: Operator, expression: Any, _: bool) -> Step[_Node]:
    """Write out the outermost index of a `Sum` or a `Product`."""
    name, (*inner, (index, first, last)) = type(expression).__name__, expression.limits
    if not (first.is_Integer and last.is_Integer and 0 <= last - first + 1 <= MAX_SERIES):
        raise ModelError(f"a {name} must run upward over at most {MAX_SERIES:,} integers, not from {first} to {last}")
    body = expression.func(expression.function, *inner) if inner else expression.function
    return Step(operator, name, [(body.subs(index, k), False) for k in range(first, last + 1)])


_CONSTRUCTS: dict[str, Callable[[Any, bool], Step[_Node] | Term]] = {
    "BooleanTrue": lambda *_: truth(True),
    "BooleanFalse": lambda *_: truth(False),
    "Piecewise": _piecewise,
    "Contains": _membership,
    "Sum": partial(_series, operators.ADD),
    "Product": partial(_series, operators.MULTIPLY),
    **dict.fromkeys(("Poly", "PurePoly"), lambda poly, _: Step(_FIRST, "Poly", [(poly.as_expr(), False)])),
}

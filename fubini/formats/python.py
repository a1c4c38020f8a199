"""The reader of strings, which are Python expressions. They are parsed, never evaluated."""

import ast
from collections.abc import Container, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from fubini.errors import ModelError
from fubini.formats import integers, operators
from fubini.formats.categories import check_labels, same_text
from fubini.formats.operators import Operator, Step, apply, unknown_operator
from fubini.formats.python_syntax import Syntax
from fubini.formats.scope import Scope, suggestion
from fubini.model.arithmetic import constant
from fubini.model.logic import negate, truth
from fubini.model.numbers import parse_number
from fubini.model.terms import Term
from fubini.runtime.walk import components, postorder

_OPERATORS: dict[type, tuple[Operator, str]] = {
    ast.And: (operators.AND, "and"),
    ast.Or: (operators.OR, "or"),
    ast.Not: (operators.NOT, "not"),
    ast.BitAnd: (operators.AND, "&"),
    ast.BitOr: (operators.OR, "|"),
    ast.BitXor: (operators.XOR, "^"),
    ast.Invert: (operators.NOT, "~"),
    ast.Eq: (operators.EQUAL, "=="),
    ast.NotEq: (operators.DISTINCT, "!="),
    ast.LtE: (operators.ORDERINGS["<="], "<="),
    ast.Lt: (operators.ORDERINGS["<"], "<"),
    ast.GtE: (operators.ORDERINGS[">="], ">="),
    ast.Gt: (operators.ORDERINGS[">"], ">"),
    ast.Add: (operators.ADD, "+"),
    ast.Mult: (operators.MULTIPLY, "*"),
    ast.Pow: (operators.POWER, "**"),
    ast.FloorDiv: (integers.FLOOR_QUOTIENT, "//"),
    ast.Mod: (integers.REMAINDER, "%"),
    ast.UAdd: (operators.IDENTITY, "+"),
    ast.USub: (operators.MINUS, "-"),
    ast.Sub: (operators.MINUS, "-"),
    ast.Div: (operators.RECIPROCAL, "/"),
}
_INVERSE_OF: dict[type, type] = {ast.Sub: ast.Add, ast.Div: ast.Mult}  # `a - b` is read as `a + (-b)`
_FUNCTIONS = {"abs": operators.ABS, "implies": operators.IMPLIES, "pow": operators.POWER, "exp": operators.EXPONENTIAL}
_AGGREGATES = {
    "min": operators.MIN,
    "max": operators.MAX,
    "sum": operators.ADD,
    "prod": operators.MULTIPLY,
    "all": operators.AND,
    "any": operators.OR,
}
_HINTS = {
    "&": " (& binds more tightly than a comparison: add parentheses, or use 'and')",
    "|": " (| binds more tightly than a comparison: add parentheses, or use 'or')",
    "^": " (^ is the exclusive or; a power is **)",
}

_Step: TypeAlias = Step[ast.expr]


class _Label(NamedTuple):
    """A string in quotes, which is a value of a category."""

    text: str


class Expression:
    """A parsed string, as steps in the order of evaluation: an operation, a variable's name, or a constant."""

    def __init__(self, source: str) -> None:
        self.syntax = Syntax(source)
        self.steps: dict[ast.expr, _Step | str | Term | _Label] = {}
        self.has_labels = False
        self.order = list(postorder([self.syntax.root], self._operands))

    def build(self, scope: Scope, booleans: Container[object] = ()) -> Term:
        """Return the term. A name that is new to the scope is real, unless it is in `booleans`."""
        values: dict[ast.expr, Any] = {}
        for node in self.order:
            step = self.steps[node]
            try:
                if isinstance(step, Step):
                    scope.may_round |= step.spelling in ("//", "%")
                    args = [values[arg] for arg in step.operands]
                    has_text = (scope.categories or self.has_labels) and not all(isinstance(x, Term) for x in args)
                    values[node] = _on_text(step, args) if has_text else apply(step.operator, step.spelling, args)
                elif isinstance(step, str):
                    is_new_boolean = step in booleans and step not in scope.kinds
                    values[node] = scope.value(step, "Boolean" if is_new_boolean else None)
                else:
                    values[node] = step.text if isinstance(step, _Label) else step
            except ModelError as error:
                hint = _HINTS.get(step.spelling, "") if isinstance(step, Step) else ""
                raise ModelError(f"{error}{hint}{self.syntax.place(node)}") from None
        if not isinstance(term := values[self.syntax.root], Term):
            raise ModelError(f"this is not a formula or a real expression{self.syntax.place(self.syntax.root)}")
        return term

    def _operands(self, node: ast.expr) -> Sequence[ast.expr]:
        try:
            step = self.steps[node] = self._step(node)
        except ModelError as error:
            raise ModelError(f"{error}{self.syntax.place(node)}") from None
        if type(node) is ast.IfExp:
            return node.body, node.test, node.orelse  # variables are declared in the order that they are written
        return step.operands if isinstance(step, Step) else ()

    def _step(self, node: ast.expr) -> _Step | str | Term | _Label:
        match node:
            case ast.Name():
                return self.syntax.text(node)
            case ast.Constant() if type(node.value) in (int, float):
                text = self.syntax.text(node).replace("_", "")
                return constant(parse_number(text))
            case ast.Constant() if type(node.value) is bool:
                return truth(node.value)
            case ast.Constant(value=str(text)):
                self.has_labels = True
                return _Label(text)
            case ast.Compare(ops=[ast.In() | ast.NotIn() as test], comparators=[ast.List() | ast.Tuple() as options]):
                join, sign = (ast.Or, ast.Eq()) if type(test) is ast.In else (ast.And, ast.NotEq())
                tests = [ast.copy_location(ast.Compare(node.left, [sign], [option]), node) for option in options.elts]
                return _operation(join, tests)
            case ast.Compare() if len(node.ops) == 1:
                return _operation(type(node.ops[0]), [node.left, *node.comparators])
            case ast.Compare():
                links = zip(pairwise([node.left, *node.comparators]), node.ops)
                return _operation(ast.And, [ast.copy_location(ast.Compare(a, [op], [b]), node) for (a, b), op in links])
            case ast.BoolOp():
                return _operation(type(node.op), node.values)
            case ast.UnaryOp():
                return _operation(type(node.op), [node.operand])
            case ast.BinOp():
                return _chain(node)
            case ast.IfExp():
                return Step(operators.ITE, "if-else", [node.test, node.body, node.orelse])
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), keywords=[]):
                return _call(name, node.args)
        raise ModelError("this is not a formula or a real expression")


def _on_text(step: _Step, args: list[Any]) -> Term:
    if step.spelling not in ("==", "!=") or any(isinstance(arg, Term) for arg in args):
        raise ModelError("a string, or a category of strings, can only be compared with another, by == or != or in")
    check_labels(*args)
    return same_text(*args) if step.spelling == "==" else negate(same_text(*args))


def _operation(kind: type, operands: Sequence[ast.expr]) -> _Step:
    if kind not in _OPERATORS:
        raise unknown_operator(kind.__name__)
    return Step(*_OPERATORS[kind], operands)


def _chain(node: ast.BinOp) -> _Step:
    """Collect `a + b - c + ...` into one operation, since adding by pairs takes quadratic time."""
    kind = _INVERSE_OF.get(type(node.op), type(node.op))
    if kind is ast.Pow:
        return _operation(kind, [node.left, node.right])
    operands: list[ast.expr] = []
    left: ast.expr = node
    while isinstance(left, ast.BinOp) and _INVERSE_OF.get(type(left.op), type(left.op)) is kind:
        operand = left.right
        if type(left.op) is not kind:
            operand = ast.copy_location(ast.UnaryOp(left.op, operand), operand)  # type: ignore[arg-type]
        operands.append(operand)
        left = left.left
    return _operation(kind, [left, *reversed(operands)])


def _call(name: str, args: list[ast.expr]) -> _Step | str:
    match name, args:
        case "var", [ast.Constant(value=str(variable))]:
            return variable
        case "var", _:
            raise ModelError('var takes one name in quotes, as in var("inlet temp")')
        case _, [ast.List(elts=items) | ast.Tuple(elts=items)] if name in _AGGREGATES:
            return Step(_AGGREGATES[name], name, items)
    if operator := _FUNCTIONS.get(name) or _AGGREGATES.get(name):
        return Step(operator, name, args)
    raise unknown_operator(name, suggestion(name, [*_FUNCTIONS, *_AGGREGATES, "var"]))


def infer_booleans(
    expressions: Iterable[tuple[Expression, bool]], declared: Iterable[str], links: Iterable[tuple[str, str]]
) -> Container[object]:
    """Return the names that their use makes Boolean, given some expressions and whether each is a formula.

    `a == b` and `a if c else b` say only that two things are alike, so being Boolean spreads along such links, and
    along the `links` between names that other sources give.
    """
    seeds: list[object] = list(declared)
    pairs: list[tuple[object, object]] = list(links)
    for expression, is_formula in expressions:
        if is_formula:
            seeds.append(expression.syntax.root)
        for node, step in expression.steps.items():
            formulas, group = _evidence(node, step)
            seeds += formulas
            pairs += pairwise(group)
    home = components([*pairs, *zip(seeds)])
    settled = {home[seed] for seed in seeds}
    return {item for item, number in home.items() if number in settled}


def _evidence(node: ast.expr, step: _Step | str | Term | _Label) -> tuple[Sequence[object], Sequence[object]]:
    """Return the nodes that a step shows to be formulas, and those that it shows to be of one kind."""
    if isinstance(step, str):
        return (), (node, step)
    if not isinstance(step, Step):
        return [node] if isinstance(step, Term) and step.is_formula else (), ()
    match step.operator.operands:
        case "formulas":
            return (node, *step.operands), ()
        case "alike":
            return [node], step.operands
        case "branches":
            return step.operands[:1], (node, *step.operands[1:])
    return [node] if isinstance(node, ast.Compare) else (), ()

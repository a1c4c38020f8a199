"""SMT-LIB's terms, with `let` and with defined functions."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats import integers, operators
from fubini.formats.operators import Operator, expect, pseudo_boolean, unknown_operator
from fubini.formats.scope import Scope, suggestion
from fubini.formats.sexpressions import Group, Item, pairs, symbol
from fubini.formats.sharing import Operand, combine, settle
from fubini.model.arithmetic import constant
from fubini.model.numbers import NUMERAL, parse_number
from fubini.model.terms import FALSE, TRUE, Term
from fubini.runtime.walk import Recursion, run

MAX_EXPANSION = 5_000_000  # tokens: functions that each call the last twice expand exponentially

_OPERATORS = {
    "not": operators.NOT,
    "and": operators.AND,
    "or": operators.OR,
    "xor": operators.XOR,
    "=>": operators.IMPLIES,
    "implies": operators.IMPLIES,
    "iff": operators.EQUAL._replace(operands="formulas"),
    "ite": operators.ITE,
    "if": operators.ITE,
    "=": operators.EQUAL,
    "distinct": operators.DISTINCT,
    "+": operators.ADD,
    "-": operators.MINUS,
    "*": operators.MULTIPLY,
    "/": operators.DIVIDE,
    "^": operators.POWER,
    "pow": operators.POWER,
    "exp": operators.EXPONENTIAL,
    "abs": operators.ABS,
    "min": operators.MIN,
    "max": operators.MAX,
    "to_real": operators.IDENTITY,
    "to_int": integers.TO_INT,
    "is_int": integers.IS_INT,
    "div": integers.DIV,
    "mod": integers.MOD,
    "rem": integers.REM,
    **operators.ORDERINGS,
}
_CARDINALITIES = {"at-most": "<=", "at-least": ">="}
_PSEUDO_BOOLEANS = {"pble": "<=", "pbge": ">=", "pbeq": "=="}
_WITHOUT_OPERANDS = {"and": TRUE, "or": FALSE}  # Z3 writes these without parentheses


class _Function(NamedTuple):
    """A `define-fun` with parameters. It is expanded at each call, where a product may turn out to be linear."""

    parameters: dict[str, bool]  # whether each is Boolean
    is_formula: bool
    body: Item
    size: int  # in tokens, with the calls in the body expanded too


class TermReader:
    """Reads terms over the variables of a scope and the definitions made so far."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.constants: dict[str, Term] = {"true": TRUE, "false": FALSE}
        self.functions: dict[str, _Function] = {}
        self.sorts: dict[str, str] = {name: name for name in ("Real", "Int", "Bool")}
        self.called: set[str] = set()  # by the bodies of functions; defining one later could make a cycle
        self.expansion = 0
        self.offset = 0  # of the list being read, for errors

    def read(self, item: Item, *, formula: bool) -> Term:
        """Return a term that must be a formula, or must be real."""
        self.expansion += self._expansion(item)
        if self.expansion > MAX_EXPANSION:
            raise ModelError(f"the calls of defined functions expand beyond the limit of {MAX_EXPANSION:,} tokens")
        return expect(settle(run(self._value(item, {}))), formula=formula)

    def define(self, name: str, parameters: dict[str, bool], is_formula: bool, body: Item) -> None:
        """Add a function, or a constant if there are no parameters."""
        self.check_new(name)
        if not parameters:
            self.constants[name] = self.read(body, formula=is_formula)
            return
        groups = list(_groups(body))
        self.called.update([group[0].strip("|") for group in groups if isinstance(group[0], str)])
        if name in self.called:
            raise ModelError(f"the function {name!r} is used before it is defined, or by itself")
        self.functions[name] = _Function(parameters, is_formula, body, sum(map(len, groups)) + self._expansion(body))

    def define_sort(self, name: str, sort: Item) -> None:
        """Add another name for a sort."""
        if name in self.sorts:
            raise ModelError(f"the sort {name!r} is defined twice")
        self.sorts[name] = self.sort(sort)

    def sort(self, item: Item) -> str:
        """Return the name of a sort, seen through any `define-sort`."""
        return self.sorts.get(symbol(item), item) if isinstance(item, str) else "(...)"

    def is_boolean(self, item: Item) -> bool:
        """Tell whether the sort of a term, which may be `Int`, is `Bool`."""
        sort = self.sort(item)
        if sort not in ("Real", "Int", "Bool"):
            raise ModelError(f"the sort {sort:.60} is not Real or Bool")
        return sort == "Bool"

    def check_new(self, name: str) -> None:
        """Raise if a name is taken."""
        if name in self.scope.kinds or name in self.constants or name in self.functions:
            raise ModelError(f"the name {name!r} is declared twice")

    def _expansion(self, item: Item) -> int:
        heads = [group[0].strip("|") for group in _groups(item) if isinstance(group[0], str)] if self.functions else []
        return sum([self.functions[head].size for head in heads if head in self.functions])

    def _value(self, item: Item, bound: dict[str, Operand]) -> Recursion[Operand]:
        if isinstance(item, str):
            return self._leaf(item, bound)
        self.offset = item.offset
        if not item:
            raise ModelError("expected an operator after the parenthesis")
        if item[0] == "let":
            return (yield from self._let(item, bound))
        if item[0] == "!":
            return (yield from self._annotated(item, bound))
        if item[0] == "as":
            return self._qualified(item, bound)
        name, operator = self._head(item)
        args = []
        for arg in item[1:]:
            args.append(self._leaf(arg, bound) if isinstance(arg, str) else (yield self._value(arg, bound)))
            self.offset = item.offset
        if operator is None:
            return (yield from self._call(name, args))
        return combine(operator, name, args)

    def _head(self, item: Group) -> tuple[str, Operator | None]:
        """Return the name that a list applies, with its operator unless it is a defined function."""
        if isinstance(item[0], Group):
            return _indexed(item[0], len(item) - 1)
        name = symbol(item[0])
        if name in self.functions:
            return name, None
        if name == "root-obj":
            raise ModelError("'root-obj' is not a rational number")
        if name not in _OPERATORS:
            raise unknown_operator(name, suggestion(name, [*self.functions, *_OPERATORS]))
        return name, _OPERATORS[name]

    def _qualified(self, item: Group, bound: dict[str, Operand]) -> Operand:
        if len(item) != 3 or not isinstance(item[1], str):
            raise ModelError("expected (as NAME SORT)")
        value = self._leaf(item[1], bound)
        if value.is_formula is not self.is_boolean(item[2]):
            raise ModelError(f"{symbol(item[1])!r:.60} is not of the sort {self.sort(item[2])}")
        return value

    def _leaf(self, token: str, bound: dict[str, Operand]) -> Operand:
        name = symbol(token)
        if not token[0].isdigit():
            if known := bound.get(name) or self.constants.get(name):
                return known
            if name in self.functions:
                raise ModelError(f"the function {name!r} needs arguments")
            if name in _WITHOUT_OPERANDS and name not in self.scope.kinds:
                return _WITHOUT_OPERANDS[name]
            if name in self.scope.kinds or not NUMERAL.fullmatch(token):
                return self.scope.variable(name)
        elif name in self.scope.kinds and not NUMERAL.fullmatch(token):  # Z3 may leave the bars off `|1st|`
            return self.scope.variable(name)
        return constant(parse_number(token))

    def _let(self, item: Group, bound: dict[str, Operand]) -> Recursion[Operand]:
        if len(item) != 3:
            raise ModelError("expected (let ((NAME TERM) ...) TERM)")
        values = {}
        for name, term in pairs(item[1], "(NAME TERM) after let").items():
            values[name] = yield self._value(term, bound)  # all before any is bound: `let` is parallel
        hidden = {name: bound[name] for name in values if name in bound}
        bound.update(values)
        result: Operand = yield self._value(item[2], bound)
        for name in values:
            del bound[name]
        bound.update(hidden)
        return result

    def _annotated(self, item: Group, bound: dict[str, Operand]) -> Recursion[Operand]:
        if len(item) < 3 or not isinstance(item[2], str) or item[2][0] != ":":
            raise ModelError("expected (! TERM :KEYWORD ...)")
        result: Operand = yield self._value(item[1], bound)
        for keyword, value in pairwise(item[2:]):
            if keyword == ":named":
                self.check_new(symbol(value))
                self.constants[symbol(value)] = settle(result)
        return result

    def _call(self, name: str, args: list[Operand]) -> Recursion[Operand]:
        parameters, is_formula, body, _ = self.functions[name]
        if [arg.is_formula for arg in args] != list(parameters.values()):
            sorts = " ".join(["Bool" if boolean else "Real" for boolean in parameters.values()])
            raise ModelError(f"the function {name!r} takes arguments of the sorts ({sorts})")
        result: Operand = yield self._value(body, dict(zip(parameters, args)))
        if result.is_formula is not is_formula:
            raise ModelError(f"the body of the function {name!r} is not of its declared sort")
        return result


def _indexed(head: Group, count: int) -> tuple[str, Operator]:
    """Return the operator for a head such as `(_ at-most 2)` or `(_ pble 5 2 3)`, on `count` formulas."""
    tokens = [token for token in head if isinstance(token, str)]
    if len(tokens) < max(len(head), 2) or tokens[0] != "_":
        raise ModelError("expected an operator after the parenthesis")
    name, relations = tokens[1], _CARDINALITIES | _PSEUDO_BOOLEANS
    if name not in relations:
        raise unknown_operator(name, suggestion(name, relations))
    numbers = [parse_number(token) for token in tokens[2:]] + [fmpq(1)] * (count if name in _CARDINALITIES else 0)
    if len(numbers) != count + 1:
        raise ModelError(f"'{name}' takes a bound{' and a coefficient for each formula' * (name in _PSEUDO_BOOLEANS)}")
    return name, Operator(partial(pseudo_boolean, relations[name], numbers[0], numbers[1:]), "formulas")


def _groups(item: Item) -> Iterator[Group]:
    """Yield the lists in a term that could be calls."""
    pending = [item]
    while pending:
        group = pending.pop()
        if isinstance(group, Group) and group:
            if group[0] == "let" and len(group) == 3 and isinstance(group[1], Group):
                pending += [group[2], *[term for binding in group[1] if binding for term in binding[1:]]]
            else:
                pending += group
            yield group

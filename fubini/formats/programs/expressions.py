"""The value of an expression. Each method is a `Recursion`, so depth costs no stack."""

import ast
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.categories import check_labels
from fubini.formats.programs import scalars
from fubini.formats.programs.arrays import each, elements, operate
from fubini.formats.programs.indexing import contains, dict_key, item
from fubini.formats.programs.machine import Machine, done
from fubini.formats.programs.merging import merge
from fubini.formats.programs.methods import attribute
from fubini.formats.programs.record import Record
from fubini.formats.programs.syntax import COMPARISONS, OPERATORS, unsupported
from fubini.formats.programs.values import (
    ABSENT,
    Frame,
    Function,
    Value,
    as_formula,
    as_term,
    is_numeric,
    is_truth,
    known,
    maybe,
    mismatch,
    split,
)
from fubini.model.logic import conjoin, disjoin, negate
from fubini.model.numbers import rational
from fubini.model.terms import And, Or
from fubini.runtime.walk import Recursion


class Expressions(Machine):
    """Evaluates expressions, but for calls. Each kind of node has the method of its name, as `_binop`."""

    def __init__(self, record: Record, names: Frame) -> None:
        super().__init__(record, names)
        self._constants: dict[ast.expr, Value] = {}

    def evaluate(self, node: ast.expr) -> Recursion[Value]:
        """Return the value of an expression."""
        method: Callable[..., Recursion[Value]] | None = getattr(self, f"_{type(node).__name__.lower()}", None)
        if method is None:
            raise unsupported(node)
        return method(node)

    def evaluate_all(self, nodes: Sequence[ast.expr]) -> Recursion[list[Value]]:
        """Return the values of some expressions, with those after a star unpacked."""
        values = []
        for node in nodes:
            if type(node) is ast.Name:
                values.append(self.look_up(node.id))
            elif type(node) is ast.Constant:
                values.append(self._literal(node))
            elif type(node) is ast.Starred:
                values += elements((yield self.evaluate(node.value)))
                self.record.spend(len(values))
            else:
                values.append((yield self.evaluate(node)))
        return values

    def _literal(self, node: ast.Constant) -> Value:
        if node not in self._constants:
            if type(node.value) in (int, float):
                self._constants[node] = fmpq(node.value) if type(node.value) is int else rational(node.value)
            elif node.value is None or type(node.value) in (bool, str):
                return node.value
            else:
                raise ModelError(f"the constant {node.value!r:.40} is not supported")
        return self._constants[node]

    def _constant(self, node: ast.Constant) -> Recursion[Value]:
        return done(self._literal(node))

    def _name(self, node: ast.Name) -> Recursion[Value]:
        return done(self.look_up(node.id))

    def _list(self, node: ast.List) -> Recursion[Value]:
        return self.record.journal.fresh((yield self.evaluate_all(node.elts)))

    def _tuple(self, node: ast.Tuple) -> Recursion[Value]:
        return tuple((yield self.evaluate_all(node.elts)))

    def _dict(self, node: ast.Dict) -> Recursion[Value]:
        entries = {}
        for key, value in zip(node.keys, node.values):
            if key is None:
                raise ModelError("** within a dict is not supported")
            pair = yield self.evaluate_all([key, value])
            entries[dict_key(pair[0])] = pair[1]
        return self.record.journal.fresh(entries)

    def _slice(self, node: ast.Slice) -> Recursion[Value]:
        ends = [end or ast.Constant(None) for end in (node.lower, node.upper, node.step)]
        return slice(*(yield self.evaluate_all(ends)))

    def _subscript(self, node: ast.Subscript) -> Recursion[Value]:
        return item(self.record, *(yield self.evaluate_all([node.value, node.slice])))

    def _attribute(self, node: ast.Attribute) -> Recursion[Value]:
        return attribute((yield self.evaluate(node.value)), node.attr)

    def _lambda(self, node: ast.Lambda | ast.FunctionDef) -> Recursion[Value]:
        parameters = node.args
        if parameters.kwarg:
            raise ModelError("a parameter with ** is not supported")
        positional = parameters.posonlyargs + parameters.args
        pairs = [*zip(positional[::-1], parameters.defaults[::-1])][::-1]
        pairs += [(name, default) for name, default in zip(parameters.kwonlyargs, parameters.kw_defaults) if default]
        values = yield self.evaluate_all([default for _, default in pairs])
        return Function(node, self.frames, {name.arg: value for (name, _), value in zip(pairs, values)})

    def _unaryop(self, node: ast.UnaryOp) -> Recursion[Value]:
        (value,) = yield self.evaluate_all([node.operand])
        if type(node.op) is ast.Not:
            return known(negate(scalars.condition(self.record, value)))
        function = {ast.USub: scalars.negative, ast.UAdd: lambda x: known(as_term(x)), ast.Invert: _inverted}
        if type(value) is np.ndarray:
            return each(self.record, function[type(node.op)], value)
        return function[type(node.op)](value)

    def _binop(self, node: ast.BinOp) -> Recursion[Value]:
        operands, symbols = [node.right], [self.symbol(node.op)]
        while symbols[0] in "+-" and type(node.left) is ast.BinOp and type(node.left.op) in (ast.Add, ast.Sub):
            node = node.left
            operands.append(node.right)
            symbols.append(self.symbol(node.op))
        result, *values = yield self.evaluate_all([node.left, *operands[::-1]])
        if len(values) > 1 and is_numeric(result) and all(map(is_numeric, values)):  # by pairs it takes quadratic time
            signed = [value if sign == "+" else scalars.negative(value) for sign, value in zip(symbols[::-1], values)]
            return scalars.total([result, *signed])
        for symbol, value in zip(symbols[::-1], values):
            result = operate(self.record, symbol, result, value)
        return result

    def symbol(self, operator: ast.operator) -> str:
        """Return the spelling of a binary operator."""
        if type(operator) not in OPERATORS:
            raise unsupported(operator)
        return OPERATORS[type(operator)]

    def _boolop(self, node: ast.BoolOp, start: int = 0) -> Recursion[Value]:
        value = yield self.evaluate(node.values[start])
        if start + 1 == len(node.values):
            return value
        is_and, holds = type(node.op) is ast.And, scalars.condition(self.record, value)
        goes_on = holds if is_and else negate(holds)
        rest = yield self.either(goes_on, self._boolop(node, start + 1), done(not is_and if is_truth(value) else value))
        kind, join = (And, conjoin) if is_and else (Or, disjoin)
        if type(rest) is kind and type(rest.args[-1]) is kind:
            return known(join([*rest.args[:-1], *rest.args[-1].args]))
        return rest

    def _ifexp(self, node: ast.IfExp) -> Recursion[Value]:
        condition = scalars.condition(self.record, (yield self.evaluate(node.test)))
        return (yield self.either(condition, self.later(node.body), self.later(node.orelse)))

    def later(self, node: ast.expr) -> Recursion[Value]:
        """As `evaluate`, but nothing happens until the result is run."""
        return (yield self.evaluate(node))

    def _compare(self, node: ast.Compare, start: int = 0, left: Value = None) -> Recursion[Value]:
        if not start:
            left = yield self.evaluate(node.left)
        right, sign = node.comparators[start], COMPARISONS[type(node.ops[start])]
        value = yield self.evaluate_all(right.elts) if type(right) is ast.Set and "in" in sign else self.evaluate(right)
        link = self._compared(left, sign, value)
        if start + 1 == len(node.ops):
            return link
        rest = self._compare(node, start + 1, value)
        return (yield self.either(scalars.condition(self.record, link), rest, done(False)))

    def _compared(self, left: Value, sign: str, right: Value) -> Value:
        if sign in ("in", "not in"):
            formula = contains(self.record, right, left)
        elif sign in ("is", "is not"):
            if left is not None and right is not None:
                raise ModelError("'is' can only test for None: use ==")
            formula = as_formula(left is right)
        elif np.ndarray in (type(left), type(right)):
            return each(self.record, lambda a, b: known(scalars.relation(self.record, a, sign, b)), left, right)
        else:
            if self.record.is_closed:
                check_labels(left, right)
            formula = scalars.relation(self.record, left, sign, right)
        return known(negate(formula) if "not" in sign else formula)

    def _listcomp(self, node: ast.ListComp | ast.GeneratorExp | ast.DictComp) -> Recursion[Value]:
        items: list[Value] = []
        outer, depth = self.frames, len(self.record.path)
        iterable = yield self.evaluate(node.generators[0].iter)
        frame = self.record.journal.fresh({})
        result = ast.Tuple([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt

        def clause(level: int, value: Value) -> Recursion[None]:
            self.record.journal.fresh(frame)  # its names are assigned anew in each pass
            yield self.assign(node.generators[level].target, value)
            yield tests(level, 0)

        def tests(level: int, start: int) -> Recursion[None]:
            if start < len(node.generators[level].ifs):
                holds = scalars.condition(self.record, (yield self.evaluate(node.generators[level].ifs[start])))
                yield self.either(holds, tests(level, start + 1), done())
            elif level + 1 < len(node.generators):
                yield self.loop((yield self.evaluate(node.generators[level + 1].iter)), partial(clause, level + 1))
            else:
                items.append(maybe(conjoin(self.record.path[depth:]), (yield self.evaluate(result))))

        self.frames = (frame, *outer)
        yield self.loop(iterable, partial(clause, 0))
        self.frames = outer
        return self.record.journal.fresh(as_dict(items) if isinstance(node, ast.DictComp) else items)

    _generatorexp = _dictcomp = _listcomp


def as_dict(pairs: list[Value]) -> dict[Value, Value]:
    """Return the dict of some pairs, which may exist only in some cases."""
    entries: dict[Value, Value] = {}
    for present, pair in map(split, pairs):
        if len(parts := elements(pair)) != 2:
            raise mismatch("a pair of a key and a value", pair)
        key = dict_key(parts[0])
        entries[key] = merge(present, parts[1], entries.get(key, ABSENT))
    return entries


def _inverted(value: Value) -> Value:
    return known(negate(as_formula(value)))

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
from fubini.formats.programs.facts import MAX_STEPS, too_long
from fubini.formats.programs.indexing import contains, dict_key, is_random, item, possible_keys, store, usable
from fubini.formats.programs.merging import merge
from fubini.formats.programs.methods import attribute, builtin, known_words
from fubini.formats.programs.record import Record
from fubini.formats.programs.syntax import COMPARISONS, OPERATORS, unsupported
from fubini.formats.programs.values import (
    ABSENT,
    SEQUENCES,
    UNASSIGNED,
    Frame,
    Function,
    Maybe,
    Value,
    as_formula,
    as_term,
    describe,
    is_numeric,
    is_truth,
    known,
    maybe,
    mismatch,
    split,
)
from fubini.formats.scope import suggestion
from fubini.model.logic import conjoin, disjoin, negate
from fubini.model.numbers import rational
from fubini.model.terms import FALSE, TRUE, And, Or, Term
from fubini.runtime.walk import Recursion


def done(value: Value = None) -> Recursion[Value]:
    """Return a `Recursion` that only gives a value."""
    return value
    yield


def _deferred(function: Callable[[Value], Value], argument: Value) -> Recursion[Value]:
    return function(argument)
    yield


class Expressions:
    """Evaluates expressions, but for calls.

    Attributes:
        frames: Those of the present function or comprehension, and of the ones around it in the text.
        line: The line being run, for errors.
    """

    def __init__(self, record: Record, names: Frame) -> None:
        self.record, self.names = record, names
        self.frames: tuple[Frame, ...] = ()
        self.line = 0
        self._constants: dict[ast.expr, Value] = {}
        self._passes = 1  # the product of the lengths of the loops that are running

    def evaluate(self, node: ast.expr) -> Recursion[Value]:
        """Return the value of an expression."""
        method = getattr(self, f"_{type(node).__name__.lower()}", None)
        if method is None:
            raise unsupported(node)
        return method(node)  # type: ignore[no-any-return]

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

    def look_up(self, name: str) -> Value:
        """Return the value of a name."""
        for frame in (*self.frames, self.names):
            if name in frame:
                value = frame[name]
                if value is UNASSIGNED:
                    raise ModelError(f"{name!r} is read before this function assigns it: pass it as an argument")
                return usable(self.record, value, repr(name))
        if self.record.is_closed and name in self.record.variables:
            return self.record.variable(name)
        if (value := builtin(name)) is ABSENT:
            words = [word for frame in (*self.frames, self.names) for word in frame if "#" not in word]
            raise ModelError(
                f"unknown name {name!r:.80}{suggestion(name, [*words, *self.record.variables, *known_words()])}"
            )
        return value

    def bind(self, name: str, value: Value) -> None:
        """Give a name of the present function, or of the program, a value."""
        frame = self.frames[0] if self.frames else self.names
        self.record.journal.touch(frame)
        frame[name] = value

    def assign(self, target: ast.expr, value: Value) -> Recursion[None]:
        """Assign to a name, to an element, or to several of those."""
        if type(target) is ast.Name:
            self.bind(target.id, value)
        elif type(target) is ast.Subscript:
            containers, key = (yield self.containers(target.value)), (yield self.evaluate(target.slice))
            yield self.in_each(containers, lambda container: store(self.record, container, key, value))
        elif isinstance(target, ast.Tuple | ast.List):
            for part, share in zip(target.elts, _unpacked(target.elts, value)):
                yield self.assign(part.value if type(part) is ast.Starred else part, share)
        else:
            raise unsupported(target)

    def containers(self, node: ast.expr) -> Recursion[list[tuple[Term, Value]]]:
        """Return what an expression like `rows[k]` may be, each after its formula. Its value would be only a copy."""
        if type(node) is not ast.Subscript:
            return [(TRUE, (yield self.evaluate(node)))]
        outer, key = (yield self.containers(node.value)), (yield self.evaluate(node.slice))
        found = []
        for where, container in outer:
            self.record.path += [where] * (where is not TRUE)
            is_choice = is_random(key) and type(container) in (*SEQUENCES, dict)
            for condition, place in possible_keys(self.record, container, key) if is_choice else [(TRUE, key)]:
                self.record.spend()
                if (
                    type(container) is not dict
                    or not is_choice
                    or place in container
                    or self.record.can_hold(condition)
                ):
                    found.append((conjoin([where, condition]), item(self.record, container, place)))
            del self.record.path[len(self.record.path) - (where is not TRUE) :]
        return found

    def in_each(self, containers: list[tuple[Term, Value]], change: Callable[[Value], Value]) -> Recursion[None]:
        """Change each of some `containers` where it is the one that is meant."""
        for condition, container in containers:
            yield self.either(condition, _deferred(change, container), done())

    def either(self, condition: Term, then: Recursion[Value], otherwise: Recursion[Value]) -> Recursion[Value]:
        """Run one of two branches, or both if the condition is random. Return the merged result."""
        if condition is TRUE or condition in self.record.path:
            return (yield then)
        if condition is FALSE or negate(condition) in self.record.path:
            return (yield otherwise)
        return self.record.chosen(condition, *(yield self.record.fork(condition, then, otherwise)))

    def loop(
        self, iterable: Value, body: Callable[[Value], Recursion[Value]], current: Callable[[int], Value] | None = None
    ) -> Recursion[None]:
        """Run a body for each element, where it exists, until it returns True.

        `current` gives the element at a place as it is by then, if the body may have changed it.
        """
        items, outer = elements(iterable), self._passes
        self._passes *= max(len(items), 1)
        if self._passes > 100 * MAX_STEPS:  # inner loops may get shorter, but hardly by that much
            raise too_long()
        for place, element in enumerate(items):
            self.record.spend()
            present, value = split(current(place) if current else element)
            if (yield body(value) if present is TRUE else self.either(present, body(value), done())) is True:
                break
        self._passes = outer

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
        return slice(
            *(yield self.evaluate_all([end or ast.Constant(None) for end in (node.lower, node.upper, node.step)]))
        )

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


def _unpacked(targets: list[ast.expr], value: Value) -> list[Value]:
    items = elements(value)
    if Maybe in map(type, items):
        raise ModelError("a list of random length cannot be unpacked")
    stars = [place for place, target in enumerate(targets) if type(target) is ast.Starred]
    if stars and len(items) >= len(targets) - 1:
        end = len(items) - (len(targets) - 1 - stars[0])
        items[stars[0] : end] = [items[stars[0] : end]]
    if len(items) != len(targets):
        raise ModelError(f"{describe(value)} cannot be unpacked into {len(targets)} names")
    return items

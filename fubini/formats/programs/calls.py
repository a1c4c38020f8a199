"""Calls: of the library, of the program's own functions, and of `observe` and `query`."""

import ast
import inspect
from abc import abstractmethod
from collections.abc import Callable
from functools import partial

from fubini.errors import ModelError
from fubini.formats.programs import draws, library, reductions, scalars
from fubini.formats.programs.arrays import as_array, each, elements, operate
from fubini.formats.programs.choices import Lookup, winner
from fubini.formats.programs.expressions import Expressions, as_dict
from fubini.formats.programs.indexing import usable
from fubini.formats.programs.machine import done
from fubini.formats.programs.merging import key_of
from fubini.formats.programs.methods import METHODS, attribute
from fubini.formats.programs.predictions import predicted
from fubini.formats.programs.record import RESULT, Record
from fubini.formats.programs.syntax import assigned_names
from fubini.formats.programs.values import (
    ABSENT,
    SEQUENCES,
    UNASSIGNED,
    Builtin,
    Estimator,
    Frame,
    Function,
    Maybe,
    Method,
    Unusable,
    Value,
    as_formula,
    is_numeric,
    mismatch,
    split,
)
from fubini.formats.scope import suggestion
from fubini.model.arithmetic import linear, of_variables
from fubini.model.logic import conjoin, implies
from fubini.model.terms import And, Atom
from fubini.runtime.walk import Recursion, postorder

RETURNED = "#returned"  # the entry of a frame that says where its function has returned


class Calls(Expressions):
    """Evaluates every expression. A builtin that needs the interpreter is the method `_call_` and its name.

    Attributes:
        callers: For each function that is running, its definition, and the line and the frames of its call.
        bare: The call whose draw takes a name with no number, and that name.
    """

    def __init__(self, record: Record, names: Frame) -> None:
        super().__init__(record, names)
        self.callers: list[tuple[ast.AST, int, tuple[Frame, ...]]] = []
        self.bare: tuple[ast.expr | None, str] = None, ""
        self.source_of: Callable[[ast.expr], str | None] = lambda node: None
        self._locals: dict[ast.AST, Frame] = {}
        record.journal.roots = lambda: [self.names, self.frames, *[frames for _, _, frames in self.callers]]

    @abstractmethod
    def block(self, statements: list[ast.stmt]) -> Recursion[None]:
        """Run some statements."""

    def _call(self, node: ast.Call) -> Recursion[Value]:
        (function,) = yield self.evaluate_all([node.func])
        name = function.name if type(function) is Builtin else None
        if name == "print":
            return None
        if name == "observe" and len(node.args) == 2 and not node.keywords:
            self.record.require_open(name)
            yield self._observe(node.args[0], (yield self.evaluate(node.args[1])))
            draws.prefer_masses(self.record)
            return None
        args, keywords = yield self._arguments(node, name)
        if name == "query" and len(args) == 1 and not keywords:
            return self._query(args[0], node.args[0])
        if name in draws.DRAWS:
            self.record.bare_name = self.bare[1] if node is self.bare[0] else None
        return (yield self.apply(function, args, keywords))

    def _arguments(self, node: ast.Call, name: str | None) -> Recursion[tuple[list[Value], Frame]]:
        args, keywords = (yield self.evaluate_all(node.args)), dict[str, Value]()
        if Maybe in map(type, args):
            raise ModelError("a list of random length cannot be unpacked")
        for keyword in node.keywords:
            value = yield (self._lookup if (name, keyword.arg) == ("choice", "p") else self.evaluate)(keyword.value)
            if keyword.arg is None and (type(value) is not dict or any(type(key) is not str for key in value)):
                raise mismatch("a dict of names after **", value)
            keywords.update({keyword.arg: value} if keyword.arg else value)
        return args, keywords

    def _lookup(self, node: ast.expr) -> Recursion[Value]:
        keys: list[ast.expr] = []
        while type(node) is ast.Subscript:
            keys, node = [node.slice, *keys], node.value
        container, *values = yield self.evaluate_all([node, *keys])
        return Lookup(container, values) if keys else container

    def apply(self, function: Value, args: list[Value], keywords: Frame) -> Recursion[Value]:
        """Return the result of a call."""
        if type(function) is Function:
            return self._enter(function, args, keywords)
        if type(function) is Estimator:
            function = Method(function, "__call__")
        if type(function) is Method and type(function.owner) is Estimator:
            return done(_checked("an estimator", partial(predicted, self.record, function), args, keywords))
        if type(function) is Method:
            method = partial(METHODS[type(function.owner)][function.name], self.record, function.owner)
            return done(_checked(function.name, method, args, keywords))
        if type(function) is not Builtin:
            raise mismatch("a function to call", function)
        if function.name in draws.DRAWS:
            return done(draws.draw(self.record, function.name, args, keywords))
        if function.name in library.FUNCTIONS:
            return done(_checked(function.name, partial(library.FUNCTIONS[function.name], self.record), args, keywords))
        if special := getattr(self, f"_call_{function.name}", None):
            return _checked(function.name, special, args, keywords)  # type: ignore[no-any-return]
        raise ModelError("query takes one formula" if function.name == "query" else f"{function.name} is a module")

    def _enter(self, function: Function, args: list[Value], keywords: Frame) -> Recursion[Value]:
        node, parameters = function.node, function.node.args
        name = getattr(node, "name", "lambda")
        if any(node is running for running, _, _ in self.callers):
            raise ModelError(f"{name} calls itself, and recursion is not supported: use a for loop")
        self.record.spend()
        order = [parameter.arg for parameter in parameters.posonlyargs + parameters.args]
        defaults = {parameter.arg: UNASSIGNED for parameter in parameters.kwonlyargs} | function.defaults
        rest = {parameters.vararg.arg: tuple(args[len(order) :])} if parameters.vararg else {}
        given = draws.bind(name, order, defaults, args[: len(order)] if rest else args, keywords)
        if node not in self._locals:
            self._locals[node] = dict.fromkeys(assigned_names(node.body) if type(node.body) is list else (), UNASSIGNED)
        frame = self.record.journal.fresh(self._locals[node] | given | rest)
        self.callers.append((node, self.line, self.frames))
        self.frames, label = (frame, *function.frames), self.record.label
        if isinstance(node, ast.Lambda):
            result = yield self.evaluate(node.body)
        else:
            yield self.block(node.body)
            result = frame.get(RESULT)
            if result is not None and not self.record.holds(as_formula(frame[RETURNED])):
                result = Unusable(f"{name} returns a value only in some cases")
        _, self.line, self.frames = self.callers.pop()
        self.record.label = label
        return self.record.named(result) if type(result) is not tuple else self.record.all_named(result)

    def _observe(self, node: ast.expr, value: Value) -> Recursion[None]:
        """Observe a value. A draw at the top of the expression, or a shifted continuous one, makes no variable."""
        if type(node) is ast.IfExp:
            condition = scalars.condition(self.record, (yield self.evaluate(node.test)))
            yield self.either(condition, self._observe(node.body, value), self._observe(node.orelse, value))
        elif type(node) is ast.Call and (name := self._distribution(node)):
            args, keywords = yield self._arguments(node, name)
            draws.observe_draw(self.record, name, args, keywords, value)
        elif type(node) is ast.BinOp and type(node.op) is ast.Add and any(map(self._is_noise, (node.left, node.right))):
            drawn, shift = (node.right, node.left) if self._is_noise(node.right) else (node.left, node.right)
            value = as_array(self.record, value) if type(value) in SEQUENCES else value
            yield self._observe(drawn, operate(self.record, "-", value, (yield self.evaluate(shift))))
        else:
            each(self.record, partial(draws.observe_value, self.record), (yield self.evaluate(node)), value)

    def _is_noise(self, node: ast.expr) -> bool:
        return self._distribution(node) in draws.CONTINUOUS

    def _distribution(self, node: ast.expr) -> str | None:
        """Return the name of the distribution that an expression calls, if it is such a call."""
        if type(node) is not ast.Call:
            return None
        words, root = [], node.func
        while type(root) is ast.Attribute:
            words.append(root.attr)
            root = root.value
        if type(root) is not ast.Name or type(function := self.look_up(root.id)) is not Builtin:
            return None
        for word in words[::-1]:
            function = attribute(function, word)
        return function.name if type(function) is Builtin and function.name in draws.DRAWS else None

    def _call_observe(self, formula: Value, value: Value = None) -> Recursion[None]:
        self.record.require_open("observe")
        if value is not None:
            raise ModelError("write observe(draw, value) with its two arguments in place, and without their names")
        items = as_array(self.record, formula).flat
        event = conjoin([implies(here, as_formula(item)) for here, item in map(split, items)])
        for part in postorder([event], lambda term: term.args if type(term) is And else ()):
            if type(part) is Atom and part.relation == "==" and draws.has_density(self.record, linear(part.form)):
                raise ModelError(
                    f"an equality on a continuous value{of_variables(part)} has probability zero: "
                    "to condition on a measurement, write observe(draw, value)"
                )
        self.record.observe(event)
        return done()

    def _query(self, formula: Value, node: ast.expr) -> None:
        self.record.require_open("query")
        if self.record.path:
            raise ModelError("a query cannot stand under a random condition: put the condition in it, or pass given=")
        self.record.queries.append((as_formula(formula), self.source_of(node)))

    def _call_var(self, name: Value) -> Recursion[Value]:
        if type(name) is not str:
            raise ModelError('var takes one name in quotes, as in var("inlet temp")')
        if name in self.names:
            return done(usable(self.record, self.names[name], repr(name)))
        if name not in self.record.variables and name not in self.record.definitions:
            raise ModelError(f"unknown variable {name!r:.80}{suggestion(name, [*self.names, *self.record.variables])}")
        return done(self.record.variable(name))

    def _call_map(self, function: Value, *sequences: Value) -> Recursion[Value]:
        results = []
        for present, row in map(split, library.FUNCTIONS["zip"](self.record, *sequences)):
            self.record.spend()
            results.append((yield self.either(present, self._applied(function, list(row)), done(ABSENT))))
        return results

    def _applied(self, function: Value, args: list[Value]) -> Recursion[Value]:
        return (yield self.apply(function, args, {}))

    def _extreme(self, is_max: bool, *args: Value, key: Value = None, default: Value = None) -> Recursion[Value]:
        items = library.operands(args)
        self.record.spend(len(items))
        if key is None:
            return reductions.extreme(self.record, items, is_max=is_max, default=default)
        return winner(self.record, (yield self._call_map(key, items)), items, ">" if is_max else "<")

    def _call_max(self, *args: Value, key: Value = None, default: Value = None) -> Recursion[Value]:
        return self._extreme(True, *args, key=key, default=default)

    def _call_min(self, *args: Value, key: Value = None, default: Value = None) -> Recursion[Value]:
        return self._extreme(False, *args, key=key, default=default)

    def _call_sorted(self, iterable: Value, *, key: Value = None, reverse: Value = False) -> Recursion[Value]:
        items = elements(iterable)
        if type(reverse) is not bool:
            raise mismatch("reverse to be True or False", reverse)
        if key is None and all(map(is_numeric, items)):
            return reductions.ordered(self.record, items)[:: -1 if reverse else 1]
        keys = list(map(key_of, items if key is None else (yield self._call_map(key, items))))
        try:
            if not any(key is None for key in keys):
                return [items[place] for place in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]
        except TypeError:
            pass
        raise ModelError("sorted needs plain numbers, or keys of one kind that are known beforehand")

    def _call_dict(self, pairs: Value = (), /, **entries: Value) -> Recursion[Value]:
        return done((pairs if type(pairs) is dict else as_dict(elements(pairs))) | entries)

    def _call_rand(self, *shape: Value) -> Recursion[Value]:
        return done(draws.draw(self.record, "random", [shape] if shape else [], {}))

    def _call_randn(self, *shape: Value) -> Recursion[Value]:
        return done(draws.draw(self.record, "standard_normal", [shape] if shape else [], {}))


def _checked(name: str, function: Callable[..., Value], args: list[Value], keywords: Frame) -> Value:
    """Call a function of the library, with a `ModelError` if it does not take these arguments."""
    try:
        return function(*args, **keywords)
    except TypeError:
        try:
            inspect.signature(function).bind(*args, **keywords)
        except TypeError as error:
            raise ModelError(f"in the call of {name}: {error}") from None
        raise

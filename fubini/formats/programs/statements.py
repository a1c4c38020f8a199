"""The effect of a statement.

A jump under a random condition sets formulas in the frame, and what follows it runs where they do not hold.
"""

import ast
from collections.abc import Callable

import numpy as np

from fubini.errors import ModelError
from fubini.formats.programs import scalars
from fubini.formats.programs.arrays import elements, operate
from fubini.formats.programs.calls import RETURNED, Calls
from fubini.formats.programs.indexing import item, possible_keys, store
from fubini.formats.programs.machine import done
from fubini.formats.programs.merging import merge
from fubini.formats.programs.methods import attribute, extend
from fubini.formats.programs.record import RESULT
from fubini.formats.programs.syntax import unsupported
from fubini.formats.programs.values import ABSENT, Builtin, Frame, Maybe, Unusable, Value, as_formula, is_numeric, known
from fubini.model.cases import Category
from fubini.model.logic import disjoin, negate
from fubini.model.terms import FALSE, TRUE, Term
from fubini.runtime.walk import Recursion, run

_JUMPED = "#jumped"  # where the rest of the loop's body, or of the function, is skipped
_BROKEN = "#broken"  # where the rest of the loop is skipped; absent outside loops
_JUMPS = (ast.Return, ast.Break, ast.Continue)
_LIBRARIES = ("numpy", "numpy.random", "math", "random")


class _Later(ast.stmt):
    """The remaining passes of a loop, as the last statement of a pass."""

    def __init__(self, loop: ast.For, passes: Recursion[None]) -> None:
        self.lineno, self.passes = loop.lineno, passes


class Interpreter(Calls):
    """Runs a program. Each kind of statement has the method `_run_` and its name."""

    @property
    def _frame(self) -> Frame:
        return self.frames[0] if self.frames else self.names

    def _flag(self, name: str) -> Term:
        return as_formula(self._frame.get(name, False))

    def block(self, statements: list[ast.stmt], start: int = 0) -> Recursion[None]:
        if _JUMPED not in self._frame:
            self._frame.update({RETURNED: False, _JUMPED: False})
        for place in range(start, len(statements)):
            node = statements[place]
            self.line, self.record.label = node.lineno, ""
            if type(node) is ast.If:
                if (yield self._if(node, statements, place + 1)):
                    return
            elif method := getattr(self, f"_run_{type(node).__name__.lower()}", None):
                yield method(node)
            else:
                raise unsupported(node)
            if self._frame.get(_JUMPED, False) is not False:
                yield self._unless(self._flag(_JUMPED), self.block(statements, place + 1))
                return

    def _unless(self, jumped: Term, body: Recursion[Value]) -> Recursion[None]:
        """Run a body where there has been no jump, so that within it there has been none."""

        def cleared() -> Recursion[None]:
            for flag in _JUMPED, _BROKEN, RETURNED:
                if flag in self._frame:
                    self.bind(flag, False)
            yield body

        yield self.either(negate(jumped), cleared(), done())

    def _if(self, node: ast.If, statements: list[ast.stmt], after: int) -> Recursion[bool]:
        """Run an if statement. If a branch ends in a jump, what follows is the other's, and the result is True."""
        condition = scalars.condition(self.record, (yield self.evaluate(node.test)))
        branches = [node.body, node.orelse]
        jumps = [bool(branch) and isinstance(branch[-1], _JUMPS) for branch in branches]
        takes_rest = any(jumps) and condition is not TRUE and condition is not FALSE
        if takes_rest:
            branches = [branch if jump else branch + statements[after:] for branch, jump in zip(branches, jumps)]
        yield self.either(condition, *map(self.block, branches))
        return takes_rest

    def _run_for(self, node: ast.For) -> Recursion[None]:
        iterable, current = yield self._iterable(node.iter)
        is_nested = _BROKEN in self._frame
        length = len(iterable) if type(iterable) is list else 0
        self.bind(_BROKEN, False)
        self.bind(_JUMPED, False)

        def one_pass(value: Value) -> Recursion[None]:
            self.line = node.lineno
            yield self.assign(node.target, value)
            yield self.block(node.body)

        def body(value: Value) -> Recursion[bool]:
            if self._frame[_BROKEN] is False:
                yield one_pass(value)
            else:
                yield self._unless(self._flag(_BROKEN), one_pass(value))
            self.bind(_JUMPED, False)
            return self._frame[_BROKEN] is True

        def passes_from(place: int) -> Recursion[None]:
            if place < len(items):
                self.line = node.lineno
                self.record.spend()
                yield self.assign(node.target, current(place) if current else items[place])
                yield self.block([*node.body, _Later(node, passes_from(place + 1))])

        if _only_leaves(node) and Maybe not in map(type, items := elements(iterable)):
            # Each pass runs within the branch that did not leave, and so sees no if-then-else of the passes before it.
            yield passes_from(0)
            self.bind(_JUMPED, False)
        else:
            yield self.loop(iterable, body, current)
        if type(iterable) is list and len(iterable) != length:
            raise ModelError(f"the loop of line {node.lineno} changes the length of its own list: loop over a copy")
        yield self._leave(node, is_nested)

    def _leave(self, node: ast.For, is_nested: bool) -> Recursion[None]:
        """End a loop. Its `else` runs where it was not broken, and only a `return` jumps further."""
        broken = self._flag(_BROKEN)
        self.bind(_BROKEN, False)
        if not is_nested:
            del self._frame[_BROKEN]
        if node.orelse:
            yield self._unless(broken, self.block(node.orelse))
        for flag in (_JUMPED, _BROKEN) if is_nested else (_JUMPED,):
            self.bind(flag, known(disjoin([self._flag(flag), self._flag(RETURNED)])))

    def _run__later(self, node: _Later) -> Recursion[None]:
        return node.passes

    def _iterable(self, node: ast.expr) -> Recursion[tuple[Value, Callable[[int], Value] | None]]:
        """Return what a loop runs over, and how to read an element anew, since the body may assign to later ones."""
        match node:
            case ast.Call(func=ast.Name(id="enumerate" | "zip" | "reversed" as name), args=[_, *_], keywords=[]) if (
                ast.Starred not in map(type, node.args) and self.look_up(name) == Builtin(name)
            ):
                parts = []
                for arg in node.args:
                    parts.append((yield self._iterable(arg)))
                rows = yield self.apply(Builtin(name), [value for value, _ in parts], {})
                if Maybe in map(type, rows):
                    return rows, None
                readers = [read or elements(value).__getitem__ for value, read in parts[: None if name == "zip" else 1]]
                if name == "zip":
                    return rows, lambda place: tuple([read(place) for read in readers])
                if name == "enumerate":
                    return rows, lambda place: (rows[place][0], readers[0](place))
                return rows, lambda place: readers[0](len(rows) - 1 - place)
        value = yield self.evaluate(node)
        if type(value) not in (list, np.ndarray):
            return value, None
        return value, lambda place: value[place] if place < len(value) else ABSENT

    def _run_break(self, node: ast.Break | ast.Continue) -> Recursion[None]:
        if _BROKEN not in self._frame:
            raise ModelError(f"{type(node).__name__.lower()} is outside a loop")
        self.bind(_JUMPED, True)
        self.bind(_BROKEN, type(node) is ast.Break)
        return done()

    _run_continue = _run_break

    def _run_return(self, node: ast.Return) -> Recursion[None]:
        if not self.frames:
            raise ModelError("return is outside a function")
        self.record.label = getattr(self.callers[-1][0], "name", "")
        self.bind(RESULT, None if node.value is None else (yield self.evaluate(node.value)))
        for flag in RETURNED, _JUMPED, _BROKEN:
            if flag in self._frame:
                self.bind(flag, True)

    def _run_assign(self, node: ast.Assign | ast.AnnAssign) -> Recursion[None]:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if node.value is None:
            return
        self.record.label = _label(targets[0])
        value = yield self.evaluate(node.value)
        if type(node.value) not in (ast.Name, ast.Subscript):
            value = self.record.all_named(value)
        elif type(value) not in (list, dict, np.ndarray):
            value = self.record.named(value)
        for target in targets:
            yield self.assign(target, value)

    _run_annassign = _run_assign

    def _run_augassign(self, node: ast.AugAssign) -> Recursion[None]:
        self.record.label = _label(target := node.target)
        if type(target) is ast.Subscript:
            containers = yield self.containers(target.value)
            key, operand = yield self.evaluate_all([target.slice, node.value])
            yield self.in_each(containers, lambda container: self._update(container, key, node, operand))
        elif type(target) is ast.Name:
            old = self.look_up(target.id)
            self.bind(target.id, self._updated(old, node, (yield self.evaluate(node.value)), True))
        else:
            raise unsupported(target)

    def _update(self, container: Value, key: Value, node: ast.AugAssign, operand: Value) -> None:
        if isinstance(key, Term | Category) and is_numeric(operand) and type(container) in (list, dict, np.ndarray):
            # Each element then depends on its own past alone, as in a count for each category.
            for condition, place in possible_keys(self.record, container, key):
                self.record.path.append(condition)
                if type(container) is not dict or place in container or self.record.can_hold(TRUE):
                    old = item(self.record, container, place)
                    new = operate(self.record, self.symbol(node.op), old, operand)
                    store(self.record, container, place, self.record.named(merge(condition, new, old)))
                self.record.path.pop()
        else:
            store(self.record, container, key, self._updated(item(self.record, container, key), node, operand, False))

    def _updated(self, old: Value, node: ast.AugAssign, operand: Value, is_name: bool) -> Value:
        """Return the result of an operator like `+=`, which changes a list or an array in place."""
        if type(old) is list and type(node.op) is ast.Add and type(operand) is not np.ndarray:
            extend(self.record, old, operand)
            return old
        new = self.record.all_named(operate(self.record, self.symbol(node.op), old, operand))
        if type(old) is type(new) and (type(old) is list or (type(old) is np.ndarray and is_name)):
            store(self.record, old, slice(None), new)
            return old
        return new

    def _run_expr(self, node: ast.Expr) -> Recursion[None]:
        match node.value:
            case ast.Call(func=ast.Attribute(value=owner, attr="append" | "extend" as name), args=[arg], keywords=[]):
                self.record.label = _label(owner)
                containers, value = (yield self.containers(owner)), (yield self.evaluate(arg))
                yield self.in_each(containers, lambda to: run(self.apply(attribute(to, name), [value], {})))
            case _:
                yield self.evaluate(node.value)

    def _run_functiondef(self, node: ast.FunctionDef) -> Recursion[None]:
        if node.decorator_list:
            raise ModelError("a decorator is not supported")
        self.bind(node.name, (yield self._lambda(node)))

    def _run_pass(self, node: ast.Pass) -> Recursion[None]:
        return done()

    def _run_assert(self, node: ast.Assert) -> Recursion[None]:
        if not self.record.holds(scalars.condition(self.record, (yield self.evaluate(node.test)))):
            raise ModelError("the assertion can fail: to keep only the runs in which it holds, use observe")

    def _run_import(self, node: ast.Import) -> Recursion[None]:
        for alias in node.names:
            module = alias.name if alias.asname else alias.name.partition(".")[0]
            self.bind(alias.asname or module, Builtin(module) if module in _LIBRARIES else _foreign(module))
        return done()

    def _run_importfrom(self, node: ast.ImportFrom) -> Recursion[None]:
        for alias in node.names:
            if alias.name != "*" and node.module != "fubini":
                try:
                    is_known = node.module in _LIBRARIES
                    value = attribute(Builtin(str(node.module)), alias.name) if is_known else _foreign(node.module)
                except ModelError as error:
                    value = Unusable(str(error))
                self.bind(alias.asname or alias.name, value)
        return done()


def _only_leaves(loop: ast.For) -> bool:
    """Tell whether a loop has a `break` or a `return` of its own, and no `continue`."""
    pending, kinds = list(loop.body), set()
    while pending:
        kinds.add(type(node := pending.pop()))
        pending += node.body + node.orelse if type(node) is ast.If else node.orelse if type(node) is ast.For else []
    return ast.Continue not in kinds and bool(kinds & {ast.Break, ast.Return})


def _foreign(module: str | None) -> Unusable:
    return Unusable(f"the module {module} is not supported: a program has math, numpy and numpy.random")


def _label(target: ast.expr) -> str:
    while isinstance(target, ast.Subscript | ast.Tuple) and getattr(target, "elts", True):
        target = target.value if isinstance(target, ast.Subscript) else target.elts[0]
    return target.id if type(target) is ast.Name else ""

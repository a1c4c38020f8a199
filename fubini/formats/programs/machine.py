"""The state of a run, and the steps that expressions and statements are made of."""

import ast
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable

from fubini.errors import ModelError
from fubini.formats.programs.arrays import elements
from fubini.formats.programs.facts import MAX_STEPS, too_long
from fubini.formats.programs.indexing import is_random, item, possible_keys, store, usable
from fubini.formats.programs.methods import builtin, known_words
from fubini.formats.programs.record import Record
from fubini.formats.programs.syntax import unsupported
from fubini.formats.programs.values import ABSENT, SEQUENCES, UNASSIGNED, Frame, Maybe, Value, describe, split
from fubini.formats.scope import suggestion
from fubini.model.logic import conjoin, negate
from fubini.model.terms import FALSE, TRUE, Term
from fubini.runtime.walk import Recursion


def done(value: Value = None) -> Recursion[Value]:
    """Return a `Recursion` that only gives a value."""
    return value
    yield


def _deferred(function: Callable[[Value], Value], argument: Value) -> Recursion[Value]:
    return function(argument)
    yield


class Machine(ABC):
    """Reads and writes names and elements, branches, and loops.

    Attributes:
        frames: Those of the present function or comprehension, and of the ones around it in the text.
        line: The line being run, for errors.
    """

    def __init__(self, record: Record, names: Frame) -> None:
        self.record, self.names = record, names
        self.frames: tuple[Frame, ...] = ()
        self.line = 0
        self._passes = 1  # the product of the lengths of the loops that are running

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Recursion[Value]:
        """Return the value of an expression."""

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
        for spelling in () if name.isascii() else [*self.names, *self.record.variables]:
            if spelling != name and unicodedata.normalize("NFKC", spelling) == name:  # as Python's parser spells it
                return self.names[spelling] if spelling in self.names else self.record.variable(spelling)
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

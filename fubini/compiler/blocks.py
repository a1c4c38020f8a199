"""The cells of forests, block by block.

The space is halved until the ranges of the trees settle a block, or until it has few enough cells for one array. Only
the thresholds that cross a block cut it, so there are far fewer cells than all the thresholds together would make.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np

from fubini.compiler.forests import MAX_INPUTS, Axes, Leaves, is_forest, is_test, tests_in, with_end
from fubini.model.arithmetic import ONE, ZERO
from fubini.model.comparisons import HOLDS
from fubini.model.evaluation import evaluate
from fubini.model.logic import boolean, ite, truth
from fubini.model.numbers import Array
from fubini.model.rewriting import rebuild, substitute, transform
from fubini.model.terms import TRUE, Comparison, Connective, Ite, Term, Truth, subterms
from fubini.runtime.budget import tick
from fubini.runtime.walk import Recursion, postorder, run

R = TypeVar("R")

_MAX_CELLS = 2**17  # of a block, whose array then stays in the cache
_CELLS_PER_STEP = 2**13


class Steps(Protocol):
    """A function that is constant on each cell of some axes, and is known from the leaves of some sums of trees."""

    axes: Axes
    sums: list[Leaves]

    def settled(self, sums: Sequence[Leaves]) -> bool | None:
        """Return the value on a block that only these leaves meet, if their ranges show that there is only one."""

    def table(self, sums: Sequence[Leaves], edges: Sequence[Array]) -> Array:
        """Return the values between the edges of a block."""


class _Block(NamedTuple):
    lows: tuple[int, ...]
    highs: tuple[int, ...]
    sums: list[Leaves]

    def edges(self, axis: int) -> Array:
        """Return its own ends on an axis, and those of the leaves that lie between them."""
        low, high = self.lows[axis], self.highs[axis]
        is_edge = np.zeros(high - low + 1, bool)
        for leaves in self.sums:
            is_edge.put(leaves.lows[axis] - low, True, "clip")
            is_edge.put(leaves.highs[axis] - low, True, "clip")
        return is_edge.nonzero()[0] + low

    def side(self, axis: int, cut: int, below: bool) -> "_Block":
        sums = [leaves.meeting(axis, cut, below) for leaves in self.sums]
        if below:
            return _Block(self.lows, with_end(self.highs, axis, cut), sums)
        return _Block(with_end(self.lows, axis, cut), self.highs, sums)


def fold(steps: Steps, of_table: Callable[[Array, list[Array]], R], join: Callable[[Term, R, R], R]) -> R:
    """Apply a function to each block's table and edges, and join the two sides of each test that parts blocks."""

    def visit(block: _Block) -> Recursion[R]:
        tick()
        if (value := steps.settled(block.sums)) is not None:
            return of_table(np.full([1] * len(block.lows), value), list(map(np.array, zip(block.lows, block.highs))))
        edges = [block.edges(axis) for axis in range(len(block.lows))]
        sizes = [len(ends) - 1 for ends in edges]
        if math.prod(sizes) <= _MAX_CELLS:
            tick(math.prod(sizes) // _CELLS_PER_STEP)
            return of_table(steps.table(block.sums, edges), edges)
        axis = sizes.index(max(sizes))
        cut = int(edges[axis][sizes[axis] // 2])
        below = yield visit(block.side(axis, cut, True))
        return join(steps.axes.tests[axis][cut - 1], below, (yield visit(block.side(axis, cut, False))))

    return run(visit(_Block((0,) * len(steps.axes.shape), tuple(steps.axes.shape), steps.sums)))


def _connected(formula: Term) -> tuple[Term, ...]:
    return formula.args if isinstance(formula, Connective | Ite) else ()


def _compares_forest(term: Term) -> bool:
    return type(term) is Comparison and is_forest(term.args[0])


def is_event(formula: Term) -> bool:
    """Tell whether a formula is made of comparisons of forests, and of tests."""
    parts = [term for term in postorder([formula], _connected) if not _connected(term) and not is_test(term)]
    return bool(parts) and all(map(_compares_forest, parts))


class Event:
    """A formula on forests. In its `outline`, a Boolean stands for each comparison and each test."""

    def __init__(self, formula: Term, axes: Axes) -> None:
        self.axes, self.sums, self.relations = axes, list[Leaves](), list[str]()
        images: dict[Term, Term] = {}
        for term in postorder([formula], _connected):
            if _connected(term):
                images[term] = rebuild(term, [images[arg] for arg in term.args])
                continue
            images[term] = boolean(str(len(self.sums)))
            self.sums.append(Leaves.of(term.args[0] if term.args else ite(term, ZERO, ONE), axes))
            self.relations.append(term.relation if type(term) is Comparison else "<=")
        self.outline = images[formula]
        self._given = functools.cache(self._outline_given)

    @classmethod
    def of(cls, formula: Term) -> "Event | None":
        """Return the event of a formula, if it compares a forest and has few inputs."""
        if is_event(formula) and len((axes := Axes(tests_in(formula))).shape) <= MAX_INPUTS:
            return cls(formula, axes)
        return None

    def _outline_given(self, *values: bool | None) -> Term:
        return substitute([self.outline], {str(i): truth(v) for i, v in enumerate(values) if v is not None})[0]

    def settled(self, sums: Sequence[Leaves]) -> bool | None:
        rest = self._given(*map(_by_range, sums, self.relations))
        return rest is TRUE if type(rest) is Truth else None

    def table(self, sums: Sequence[Leaves], edges: Sequence[Array]) -> Array:
        tables = [_by_cell(leaves, relation, edges) for leaves, relation in zip(sums, self.relations)]
        columns = {str(i): table.ravel() for i, table in enumerate(tables)}
        return cast(Array, evaluate([self.outline], columns)[0].reshape(tables[0].shape))

    def formula(self) -> Term:
        """Return the event as a balanced tree of tests."""
        return fold(self, lambda table, edges: run(self._tree(table, edges)), ite)

    def _tree(self, table: Array, edges: list[Array]) -> Recursion[Term]:
        tick()
        if (count := np.count_nonzero(table)) in (0, table.size):
            return truth(bool(count))
        axis = next(axis for axis, size in enumerate(table.shape) if size > 1)
        changes = np.flatnonzero(np.diff(table, axis=axis).reshape(table.shape[axis] - 1, -1).any(axis=1))
        middle, ends = changes[len(changes) // 2] + 1 if len(changes) else 1, edges[axis]
        sides = []
        for part, own in zip(np.split(table, [middle], axis), (ends[: middle + 1], ends[middle:])):
            sides.append((yield self._tree(part, [*edges[:axis], own, *edges[axis + 1 :]])))
            if not len(changes):
                return cast(Term, sides[0])
        return ite(self.axes.tests[axis][ends[middle] - 1], *sides)


def _by_range(leaves: Leaves, relation: str) -> bool | None:
    least, greatest = leaves.range()
    return HOLDS[relation](least, 0) if least > 0 or greatest < 0 or least == greatest else None


def _by_cell(leaves: Leaves, relation: str, edges: Sequence[Array]) -> Array:
    """Compare a sum with zero on each cell: in fixed point, and in rationals where that is too close to tell."""
    sums = leaves.table(edges)
    holds: Any = HOLDS[relation](sums, 0)
    if leaves.slack and (is_close := (sums <= 0) & (sums > -leaves.slack)).any():
        for cell in zip(*is_close.nonzero()):
            holds[cell] = HOLDS[relation](leaves.at([ends[i] for ends, i in zip(edges, cell)]), 0)
    return cast(Array, holds)


def unfolded(terms: Sequence[Term]) -> Sequence[Term]:
    """Return terms with each comparison of a forest as one tree of tests, which the search takes in one pass."""
    trees = {term: Event(term, Axes(tests_in(term))).formula() for term in filter(_compares_forest, subterms(*terms))}
    return transform(terms, lambda term: trees.get(term, term)) if trees else terms

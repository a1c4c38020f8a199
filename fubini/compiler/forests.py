"""Forests: sums of many decision trees over a few inputs, such as boosted models.

Deciding their literals one by one would visit every cell that the thresholds cut, with every tree still in hand. So
a forest is taken as a table of its leaves, each of which is a box of cells with a value.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from flint import fmpq

from fubini.compiler.prepare.extremes import addends, summands_of
from fubini.model.arithmetic import as_number
from fubini.model.logic import conjoin, negate
from fubini.model.numbers import Array
from fubini.model.terms import Atom, Boolean, Form, Ite, Term, subterms
from fubini.runtime.budget import tick

_MIN_TREES = 8  # fewer are quick to search, and their answers stay rational
MAX_INPUTS = 8  # a leaf has up to 2**inputs corners, and the cells grow as a power of the thresholds
_MAX_SHARING = 16  # leaves for each distinct part. With more, the trees are diagrams, and best left so
_ROOM = 2**61  # for the sum of the trees in fixed point

Input: TypeAlias = Form | str
"""What a literal tests: a linear form, or a Boolean."""


def is_test(term: Term) -> bool:
    """Tell whether a term is a threshold or a Boolean."""
    return type(term) is Boolean or (type(term) is Atom and term.relation != "==")


def _input(test: Term) -> Input:
    return test.name if type(test) is Boolean else cast(Atom, test).form


def tests_in(*terms: Term) -> list[Term]:
    """Return the thresholds and the Booleans in some terms."""
    return list(filter(is_test, subterms(*terms)))


@functools.lru_cache(maxsize=4)  # one query asks several times
def is_forest(expression: Term) -> bool:
    """Tell whether an expression is a sum of many trees over a few inputs."""
    if expression.is_formula or expression.degree:
        return False
    leaves, sums, inputs = dict[Term, int](), set[Term](), set[Input]()
    for term in subterms(expression):
        if is_test(term):
            inputs.add(_input(term))
        elif type(term) is Ite and not term.is_formula and is_test(term.args[0]) and sums.isdisjoint(term.args):
            leaves[term] = leaves[term.args[1]] + leaves[term.args[2]]
        elif as_number(term) is not None:
            leaves[term] = 1
        elif not term.degree and (parts := addends(term)):
            leaves[term] = sum([leaves[part] for part, _ in parts])
            sums.add(term)
        else:
            return False
    if len(inputs) > MAX_INPUTS or leaves[expression] > _MAX_SHARING * len(leaves):
        return False
    return len(summands_of(expression)[0]) >= max(_MIN_TREES, 2 * len(inputs))


class Axes:
    """The cells that some tests cut. On each axis, test i holds on the cells up to i and fails on the later ones."""

    def __init__(self, tests: Iterable[Term]) -> None:
        by_input: dict[Input, list[Term]] = {}
        for test in tests:
            by_input.setdefault(_input(test), []).append(test)
        self.tests = [sorted(group, key=_reach) for group in by_input.values()]
        self.shape = [len(group) + 1 for group in self.tests]
        self.places = {test: (axis, i + 1) for axis, group in enumerate(self.tests) for i, test in enumerate(group)}

    def cells(self, axis: int) -> list[Term]:
        """Return the formula of each cell of an axis."""
        tests = self.tests[axis]
        return [conjoin([*map(negate, tests[max(i - 1, 0) : i]), *tests[i : i + 1]]) for i in range(len(tests) + 1)]


def _reach(test: Term) -> tuple[fmpq, bool]:
    return (test.bound, test.relation == "<=") if type(test) is Atom else (fmpq(0), False)


class Leaves(NamedTuple):
    """Leaves, tree by tree. Leaf i adds `values[i]` to the cells from `lows[:, i]` to just before `highs[:, i]`.

    `digits` are the values in multiples of `unit`, rounded down. A sum of them is short by less than `slack` units, or
    by nothing if that is zero.
    """

    lows: Array
    highs: Array
    trees: Array
    values: Array
    digits: Array
    unit: fmpq
    slack: int

    @classmethod
    def of(cls, expression: Term, axes: Axes) -> "Leaves":
        """Return the leaves of a sum of trees. Its constant is a tree of one leaf."""
        parts, number = summands_of(expression)
        whole = (0,) * len(axes.shape), tuple(axes.shape)
        trees = [[(*whole, number)], *[_boxes(tree, factor, axes) for tree, factor in parts.items()]]
        lows, highs, values = zip(*[leaf for tree in trees for leaf in tree])
        reach = sum([max([abs(value) for _, _, value in tree]) for tree in trees], fmpq(0))
        denominator = functools.reduce(lambda q, value: min(math.lcm(q, int(value.q)), _ROOM), values, 1)
        is_exact = denominator < _ROOM and reach * denominator < _ROOM
        unit = fmpq(1, denominator) if is_exact else reach / _ROOM
        digits = np.array([int((value / unit).floor()) for value in values], np.int64)
        owners = np.arange(len(trees)).repeat(list(map(len, trees)))
        slack = 0 if is_exact else len(trees)
        return cls(np.array(lows).T, np.array(highs).T, owners, np.array(values, object), digits, unit, slack)

    def meeting(self, axis: int, cut: int, below: bool) -> "Leaves":
        """Return those that have cells on one side of a cut."""
        rows = (self.lows[axis] < cut if below else self.highs[axis] > cut).nonzero()[0]
        lows, highs, trees, values, digits = [column.take(rows, -1) for column in self[:5]]
        return Leaves(lows, highs, trees, values, digits, self.unit, self.slack)

    def range(self) -> tuple[int, int]:
        """Return bounds on the sum, in units."""
        starts = np.concatenate([[0], (self.trees[1:] != self.trees[:-1]).nonzero()[0] + 1])
        least, greatest = (int(extreme.reduceat(self.digits, starts).sum()) for extreme in (np.minimum, np.maximum))
        return least, greatest + self.slack

    def at(self, cell: Sequence[int]) -> fmpq:
        """Return the exact sum on one cell."""
        tick()
        place = np.array(cell)[:, None]
        return sum(self.values[((self.lows <= place) & (place < self.highs)).all(axis=0)], fmpq(0))

    def table(self, edges: Sequence[Array]) -> Array:
        """Return the sum of the digits between each pair of edges, which must include the sides of the leaves.

        A box is a signed sum of the orthants at its corners, so this is a running sum of those along every axis.
        """
        shape = [len(ends) - 1 for ends in edges]
        rows, places, signed = np.arange(len(self.digits)), np.zeros(len(self.digits), np.int64), self.digits
        for size, ends, lows, highs in zip(shape, edges, self.lows, self.highs):
            first, after = ends.searchsorted(lows)[rows], ends.searchsorted(highs)[rows]
            ending = (after < size).nonzero()[0]
            places = np.concatenate([places * size + first, places[ending] * size + after[ending]])
            rows, signed = np.concatenate([rows, rows[ending]]), np.concatenate([signed, -signed[ending]])
        table = np.zeros(shape, np.int64)
        np.add.at(table.reshape(-1), places, signed)  # which may wrap around, and back again in the sums
        for axis in range(len(shape)):
            table.cumsum(axis, out=table)
        return table


def _boxes(tree: Term, factor: fmpq, axes: Axes) -> list[tuple[tuple[int, ...], tuple[int, ...], fmpq]]:
    """Return the ends and the value of each leaf that can be reached."""
    boxes, pending = [], [(tree, (0,) * len(axes.shape), tuple(axes.shape))]
    while pending:
        term, lows, highs = pending.pop()
        if (value := as_number(term)) is not None:
            boxes.append((lows, highs, factor * value))
            continue
        tick()
        axis, cut = axes.places[term.args[0]]
        if lows[axis] < cut:
            pending.append((term.args[1], lows, with_end(highs, axis, min(cut, highs[axis]))))
        if cut < highs[axis]:
            pending.append((term.args[2], with_end(lows, axis, max(cut, lows[axis])), highs))
    return boxes


def with_end(ends: tuple[int, ...], axis: int, end: int) -> tuple[int, ...]:
    """Return the corner of a box with one coordinate changed."""
    return (*ends[:axis], end, *ends[axis + 1 :])

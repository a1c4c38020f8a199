"""Arrays, and the operators, which work on them element by element as NumPy's do."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.programs import scalars
from fubini.formats.programs.facts import Facts
from fubini.formats.programs.merging import merge
from fubini.formats.programs.values import (
    NOUGHT,
    SEQUENCES,
    Maybe,
    Value,
    array,
    as_whole,
    maybe,
    mismatch,
    shape_of,
    split,
)
from fubini.model.logic import conjoin
from fubini.model.numbers import Array

_BINARY: dict[str, Callable[[Facts, Value, Value], Value]] = {
    "+": lambda _, a, b: scalars.total([a, b]),
    "-": lambda _, a, b: scalars.total([a, scalars.negative(b)]),
    "*": lambda _, a, b: scalars.product([a, b]),
    "/": scalars.quotient,
    "//": scalars.floor_quotient,
    "%": scalars.remainder,
    "**": scalars.power,
    "&": lambda _, a, b: scalars.bitwise("&", a, b),
    "|": lambda _, a, b: scalars.bitwise("|", a, b),
    "^": lambda _, a, b: scalars.bitwise("^", a, b),
}


def as_array(facts: Facts, value: Value) -> Array:
    """Return a value as an array. One that is no sequence has no dimensions."""
    if type(value) is np.ndarray:
        return value
    shape, level = shape_of(value), [value]
    facts.spend(math.prod(shape))
    for length in shape:
        if any(type(row) not in SEQUENCES or len(row) != length for row in level):
            raise ModelError("the rows of an array differ in length")
        level = [item for row in level for item in row]
    if any(type(split(item)[1]) in SEQUENCES for item in level):
        raise ModelError("the rows of an array differ in length, or their number is random")
    return array(level, shape)


def as_shape(facts: Facts, value: Value) -> tuple[int, ...]:
    """Return a length, or some lengths, as the shape of an array that is about to be made."""
    shape = tuple([as_whole(length, "a size") for length in (value if type(value) in (list, tuple) else [value])])
    if min(shape, default=0) < 0:
        raise ModelError("a size is negative")
    facts.spend(math.prod([max(length, 1) for length in shape]))
    return shape


def by_numpy(function: Callable[..., Any], *args: Any) -> Any:
    """Return what NumPy makes of some arrays by moving their elements about, with its complaints as `ModelError`."""
    try:
        return function(*args)
    except (ValueError, IndexError, OverflowError) as error:
        raise ModelError(str(error).strip()) from None


def each(facts: Facts, function: Callable[..., Value], *args: Value, shape: tuple[int, ...] | None = None) -> Value:
    """Apply a function of single values to arrays, which are broadcast together, or to a given shape."""
    if shape is None and not any(type(arg) in SEQUENCES for arg in args):
        return function(*args)
    arrays = [as_array(facts, arg) for arg in args]
    if shape is None:
        shape = by_numpy(np.broadcast_shapes, *[part.shape for part in arrays])
        facts.spend(math.prod(shape))
    columns = [by_numpy(np.broadcast_to, part, shape).flat for part in arrays]
    rows = zip(*columns) if columns else [()] * math.prod(shape)
    gaps = [[split(item)[0] for item in part.flat] for part in arrays if part.ndim]
    if any(Maybe in map(type, part.flat) for part in arrays) and any(gap != gaps[0] for gap in gaps):
        raise ModelError("arrays whose lengths are random can be combined only if they were selected alike")
    results = array([_where_present(facts, function, row) for row in rows], shape)
    return results if shape else results.item()


def _where_present(facts: Facts, function: Callable[..., Value], row: Sequence[Value]) -> Value:
    if Maybe not in map(type, row):
        return function(*row)
    formulas, values = zip(*map(split, row))
    facts.path.append(conjoin(formulas))
    result = function(*values)
    return maybe(facts.path.pop(), result)


def operate(facts: Facts, symbol: str, left: Value, right: Value) -> Value:
    """Return the result of a binary operator."""
    if symbol == "@":
        return dot(facts, left, right)
    kinds = type(left), type(right)
    if np.ndarray in kinds:
        return each(facts, lambda a, b: _BINARY[symbol](facts, a, b), left, right)
    if symbol == "+" and kinds[0] is kinds[1] and kinds[0] in (list, tuple, str):
        facts.spend(len(left) + len(right) if kinds[0] is str else min(len(left), len(right)) + len(left) // 100)
        return left + right
    if symbol == "*" and (kinds[0] in (list, tuple) or kinds[1] in (list, tuple)):
        items, count = (left, right) if kinds[0] in (list, tuple) else (right, left)
        copies = max(as_whole(count, "the factor of a list (np.array makes one an array)"), 0)
        facts.spend(max(len(items), 1) * copies)
        return items * copies
    return _BINARY[symbol](facts, left, right)


def dot(facts: Facts, left: Value, right: Value) -> Value:
    """Return the product of vectors or matrices."""
    a, b = as_array(facts, left), as_array(facts, right)
    if not (1 <= a.ndim <= 2 and 1 <= b.ndim <= 2) or a.shape[-1] != b.shape[0]:
        raise ModelError(f"arrays of shapes {a.shape} and {b.shape} have no matrix product")
    facts.spend(len(np.atleast_2d(a)) * max(b.size, len(b.T)))
    sums = [
        scalars.total([scalars.product(pair) for pair in zip(row, column)])
        for row in np.atleast_2d(a)
        for column in np.atleast_2d(b.T)
    ]
    return array(sums, shape) if (shape := a.shape[:-1] + b.shape[1:]) else sums[0]


def along(facts: Facts, function: Callable[[list[Value]], Value], value: Value, axis: Value) -> Value:
    """Apply a function of a list to all the elements of an array, or along one axis. It may return a list."""
    whole = as_array(facts, value)
    facts.spend(whole.size)
    if axis is None:
        result = function(list(whole.flat))
        return array(result) if type(result) is list else result
    position = as_whole(axis, "an axis")
    moved = by_numpy(np.moveaxis, whole, position, -1)
    results = [function(list(moved[index])) for index in np.ndindex(moved.shape[:-1])]
    if results and type(results[0]) is list:
        return np.moveaxis(array([item for row in results for item in row], (*moved.shape[:-1], -1)), -1, position)
    return array(results, moved.shape[:-1]) if moved.ndim > 1 else results[0]


def filled(items: Sequence[Value], neutral: Value = NOUGHT) -> list[Value]:
    """Return some elements, each with a neutral value where it does not exist."""
    return [merge(item.present, item.value, neutral) if type(item) is Maybe else item for item in items]


def count(items: Sequence[Value]) -> Value:
    """Return how many of some elements exist."""
    if Maybe not in map(type, items):
        return fmpq(len(items))
    return scalars.total([split(item)[0] for item in items])


def elements(value: Value) -> list[Value]:
    """Return what a loop over a value meets."""
    if type(value) is dict:
        return [maybe(split(item)[0], key) for key, item in value.items()]
    if type(value) in (list, tuple, str) or (type(value) is np.ndarray and value.ndim):
        return list(value)
    raise mismatch("a list, a tuple, an array, a dict or a range", value)

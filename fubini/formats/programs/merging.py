"""The value that is one of two, as a formula decides."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import TypeAlias

import numpy as np
from flint import fmpq

from fubini.formats.categories import as_category, recoded
from fubini.formats.programs.values import (
    ABSENT,
    Maybe,
    Unusable,
    Value,
    array,
    as_formula,
    as_term,
    describe,
    is_numeric,
    is_text,
    is_truth,
    known,
    maybe,
    split,
)
from fubini.model.cases import Category
from fubini.model.logic import conjoin, ite, negate
from fubini.model.terms import Term, Truth

_Merged: TypeAlias = dict[tuple[int, int], tuple[Value, Value, Value]]
"""By their identities, the result for two containers, and the two. Rows that they share are merged once."""


def merge(condition: Term, then: Value, otherwise: Value, done: _Merged | None = None) -> Value:
    """Return `then if condition else otherwise`. Containers are merged element by element, into a new one."""
    if then is otherwise or type(condition) is Truth:
        return otherwise if type(condition) is Truth and not condition.value else then
    if is_numeric(then) and is_numeric(otherwise):
        convert = as_formula if is_truth(then) and is_truth(otherwise) else as_term
        return known(ite(condition, convert(then), convert(otherwise)))
    if is_text(then) and is_text(otherwise):
        return _merge_strings(condition, then, otherwise)
    done = {} if done is None else done
    if (key := (id(then), id(otherwise))) not in done:
        done[key] = _merge_parts(condition, then, otherwise, done), then, otherwise
    return done[key][0]


def _merge_parts(condition: Term, then: Value, otherwise: Value, done: _Merged) -> Value:
    def pairwise(first: Iterable[Value], second: Iterable[Value]) -> list[Value]:
        return [merge(condition, a, b, done) for a, b in zip_longest(first, second, fillvalue=ABSENT)]

    if otherwise is ABSENT or then is ABSENT:
        present, value = split(then if otherwise is ABSENT else otherwise)
        return maybe(conjoin((condition if otherwise is ABSENT else negate(condition), present)), value)
    if type(then) is Maybe or type(otherwise) is Maybe:
        (here, first), (there, second) = split(then), split(otherwise)
        return maybe(ite(condition, here, there), merge(condition, first, second, done))
    if type(then) in (list, tuple) and type(otherwise) in (list, tuple):
        return type(then)(pairwise(then, otherwise))
    if type(then) is type(otherwise) is dict:
        keys = then | otherwise
        return dict(zip(keys, pairwise(*[[side.get(key, ABSENT) for key in keys] for side in (then, otherwise)])))
    if type(then) is type(otherwise) is np.ndarray:
        if then.shape == otherwise.shape or then.ndim == otherwise.ndim == 1:
            return array(pairwise(then.flat, otherwise.flat), max(then.shape, otherwise.shape))
    elif type(then) is type(otherwise) and then == otherwise:
        return then
    for value in then, otherwise:
        if type(value) is Unusable:
            return value
    return Unusable(f"a value is {describe(then)} in some cases and {describe(otherwise)} in others: give it one kind")


def _merge_strings(condition: Term, then: Value, otherwise: Value) -> Value:
    first, second = as_category(then), as_category(otherwise)
    labels = tuple(dict.fromkeys(first.labels + second.labels))
    return labels[0] if len(labels) == 1 else Category(ite(condition, first.code, recoded(second, labels)), labels)


def key_of(value: Value) -> Value:
    """Return a value that is known beforehand as the key of a dict, and None for any other."""
    if type(value) is tuple:
        keys = tuple(map(key_of, value))
        return None if any(key is None for key in keys) else keys
    if type(value) is bool:
        return fmpq(int(value))
    return value if type(value) in (fmpq, str) else None

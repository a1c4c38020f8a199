"""The value that is one of two, as a formula decides."""

from itertools import zip_longest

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


def merge(condition: Term, then: Value, otherwise: Value) -> Value:
    """Return `then if condition else otherwise`. Containers are merged element by element, into a new one."""
    if then is otherwise or type(condition) is Truth:
        return otherwise if type(condition) is Truth and not condition.value else then
    if is_numeric(then) and is_numeric(otherwise):
        convert = as_formula if is_truth(then) and is_truth(otherwise) else as_term
        return known(ite(condition, convert(then), convert(otherwise)))
    if type(then) is Maybe or type(otherwise) is Maybe:
        return _merge_elements(condition, then, otherwise)
    if is_text(then) and is_text(otherwise):
        return _merge_strings(condition, then, otherwise)
    if type(then) in (list, tuple) and type(otherwise) in (list, tuple):
        return type(then)([merge(condition, a, b) for a, b in zip_longest(then, otherwise, fillvalue=ABSENT)])
    if type(then) is type(otherwise):
        if type(then) is dict:
            return {
                key: merge(condition, then.get(key, ABSENT), otherwise.get(key, ABSENT)) for key in then | otherwise
            }
        if type(then) is np.ndarray:
            if then.shape == otherwise.shape:
                return array([merge(condition, a, b) for a, b in zip(then.flat, otherwise.flat)], then.shape)
            if then.ndim == otherwise.ndim == 1:
                return array(merge(condition, list(then), list(otherwise)))
        elif then == otherwise:
            return then
    for value in then, otherwise:
        if type(value) is Unusable:
            return value
    return Unusable(f"a value is {describe(then)} in some cases and {describe(otherwise)} in others: give it one kind")


def _merge_elements(condition: Term, then: Value, otherwise: Value) -> Value:
    (here, first), (there, second) = split(then), split(otherwise)
    if otherwise is ABSENT:
        return maybe(conjoin((condition, here)), first)
    if then is ABSENT:
        return maybe(conjoin((negate(condition), there)), second)
    return maybe(ite(condition, here, there), merge(condition, first, second))


def _merge_strings(condition: Term, then: Value, otherwise: Value) -> Value:
    first, second = as_category(then), as_category(otherwise)
    labels = tuple(dict.fromkeys(first.labels + second.labels))
    return labels[0] if len(labels) == 1 else Category(ite(condition, first.code, recoded(second, labels)), labels)


def key_of(value: Value) -> Value:
    """Return a value that is known beforehand as the key of a dict, and None for any other."""
    if type(value) is tuple:
        keys = tuple(map(key_of, value))
        return None if any(key is None for key in keys) else keys
    return fmpq(int(value)) if type(value) is bool else value if type(value) in (fmpq, str) else None

"""The values of a program.

A known number is an `fmpq` (an infinity is a float), and a known truth a bool. A random one is a `Term`, and a random
string a `Category`. Strings, None, lists, tuples and dicts are Python's, and arrays are NumPy's, of such values.
"""

import ast
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from flint import fmpq

from fubini.errors import ModelError
from fubini.model.arithmetic import ONE, ZERO, as_number, constant
from fubini.model.cases import Category
from fubini.model.logic import ite, truth
from fubini.model.numbers import Array
from fubini.model.printing import show
from fubini.model.terms import Polynomial, Term, Truth

Value: TypeAlias = Any
Frame: TypeAlias = dict[str, Value]

SEQUENCES = (list, tuple, np.ndarray)
MAX_DIMENSIONS = 32
NOUGHT, UNIT = fmpq(0), fmpq(1)


@dataclass(frozen=True, eq=False, slots=True)
class Maybe:
    """An element, an entry or a name's value that exists only where a formula holds."""

    present: Term
    value: Value


@dataclass(frozen=True, slots=True)
class Unusable:
    """What a name or an element holds if reading it is an error."""

    reason: str


@dataclass(frozen=True, eq=False, slots=True)
class Function:
    """A `def` or a `lambda`, with the frames of the functions around it, the innermost first."""

    node: ast.FunctionDef | ast.Lambda
    frames: tuple[Frame, ...]
    defaults: Frame


@dataclass(frozen=True, slots=True)
class Builtin:
    """A function or a module of the library."""

    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Method:
    """A method, with the value that it belongs to."""

    owner: Value
    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Estimator:
    """A fitted model as JSON data, which `estimators` makes and `predictions` applies."""

    data: dict[str, Any]


ABSENT = Maybe(truth(False), None)
UNASSIGNED = Maybe(truth(False), None)
"""What a function's own name holds until it is assigned, so that it hides any outer one."""


def known(term: Term) -> Value:
    """Return a constant term as a number or a bool, and any other as it is."""
    if type(term) is Polynomial:
        return term if (number := as_number(term)) is None else number
    return term.value if type(term) is Truth else term


def as_term(value: Value) -> Term:
    """Return a number as an expression. A Boolean counts as 0 or 1."""
    if type(value) is fmpq:
        return constant(value)
    if isinstance(value, Term):
        return ite(value, ONE, ZERO) if value.is_formula else value
    if type(value) is bool:
        return ONE if value else ZERO
    if type(value) is float:
        raise ModelError("an infinity can only be compared, or be passed to min, max or clip")
    raise mismatch("a number", value)


def as_formula(value: Value) -> Term:
    """Return a value that must be a truth as a formula."""
    if not is_truth(value):
        raise mismatch("a formula", value)
    return truth(value) if type(value) is bool else value


def as_whole(value: Value, what: str) -> int:
    """Return a value that must be a whole number, known beforehand."""
    if type(value) is bool or (type(value) is fmpq and value.q == 1):
        return int(value)
    raise mismatch(f"{what} to be a whole number that is known beforehand", value)


def is_truth(value: Value) -> bool:
    """Tell whether a value is a bool or a formula."""
    return type(value) is bool or (isinstance(value, Term) and value.is_formula)


def is_numeric(value: Value) -> bool:
    """Tell whether a value is a finite number or a truth, known or random."""
    return type(value) in (fmpq, bool) or isinstance(value, Term)


def is_text(value: Value) -> bool:
    """Tell whether a value is a string, known or random."""
    return type(value) in (str, Category)


def split(item: Value) -> tuple[Term, Value]:
    """Return where an element exists, and its value there."""
    return (item.present, item.value) if type(item) is Maybe else (truth(True), item)


def maybe(present: Term, value: Value) -> Value:
    """Return an element that exists where a formula holds."""
    if type(present) is Truth:
        return value if present.value else ABSENT
    return Maybe(present, value)


def array(items: Iterable[Value], shape: Sequence[int] = (-1,)) -> Array:
    """Return an array of some values, of which the last index runs fastest."""
    return np.fromiter(items, object).reshape(shape)


def shape_of(value: Value) -> tuple[int, ...]:
    """Return the shape that a value has as an array, judged by its first elements."""
    shape: list[int] = []
    while type(value) in (list, tuple):
        if len(shape) == MAX_DIMENSIONS:
            raise ModelError(f"an array has more than {MAX_DIMENSIONS} dimensions")
        shape.append(len(value))
        value = value[0] if value else None
    return (*shape, *(value.shape if type(value) is np.ndarray else ()))


def parts_of(value: Value) -> list[Value]:
    """Return the values that one holds."""
    match value:
        case Category():
            return [value.code]
        case list() | tuple():
            return list(value)
        case dict():
            return [*value, *value.values()]
        case np.ndarray():
            return list(value.flat)
        case Function():
            return [*value.frames, value.defaults]
        case Maybe():
            return [value.present, value.value]
    return [value.owner] if type(value) is Method else []


def values_within(root: Value) -> Iterator[Value]:
    """Yield a value, and once each all that it holds at any depth."""
    pending, seen = [root], set()
    while pending:
        if id(value := pending.pop()) not in seen:
            seen.add(id(value))
            yield value
            pending += parts_of(value)


def terms_within(root: Value) -> list[Term]:
    """Return the terms that a value holds."""
    return [value for value in values_within(root) if isinstance(value, Term)]


def describe(value: Value) -> str:
    """Return a few words for a value in a message."""
    if isinstance(value, Term):
        return f"the random {'truth' if value.is_formula else 'number'} `{show(value, 60)}`"
    if type(value) is fmpq:
        return show(constant(value), 40)
    if value is None or type(value) in (bool, str, float):
        return f"{value!r:.60}"
    if type(value) in (list, tuple, dict):
        return f"a {type(value).__name__} of length {len(value)}"
    if type(value) is np.ndarray:
        return f"an array of shape {value.shape}"
    kinds = {Category: "a random string", Maybe: "an element that exists only in some cases", Estimator: "an estimator"}
    return kinds.get(type(value), "a slice" if type(value) is slice else "a function")


def mismatch(expected: str, value: Value) -> ModelError:
    """Return the error for a value of the wrong kind."""
    return ModelError(value.reason if type(value) is Unusable else f"expected {expected}, not {describe(value)}")


def is_infinity(value: Value) -> bool:
    """Tell whether a value is one of the two infinities."""
    return type(value) is float and math.isinf(value)

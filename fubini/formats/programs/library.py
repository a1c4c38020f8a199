"""The functions of Python, `math` and NumPy that a program can call. Those of NumPy have names like `np.sum`."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.programs import arrays, scalars
from fubini.formats.programs.arrays import along, as_array, as_shape, by_numpy, count, each, elements, filled
from fubini.formats.programs.cases import by_cases, whole_values
from fubini.formats.programs.indexing import numbered
from fubini.formats.programs.merging import merge
from fubini.formats.programs.record import Record
from fubini.formats.programs.reductions import REDUCTIONS, all_of, any_of, ordered
from fubini.formats.programs.values import (
    NOUGHT,
    SEQUENCES,
    UNIT,
    Builtin,
    Maybe,
    Value,
    array,
    as_term,
    as_whole,
    is_numeric,
    known,
    maybe,
    mismatch,
    split,
)
from fubini.model.logic import implies, negate
from fubini.model.numbers import parse_number, rational
from fubini.model.terms import Term

CONSTANTS = {
    "pi": rational(math.pi),
    "e": rational(math.e),
    "tau": rational(math.tau),
    "inf": math.inf,
    "newaxis": None,
}

_IRRATIONAL = ["sqrt", "log", "log2", "log10", "log1p", "expm1", "sin", "cos", "tan", "tanh", "erf", "erfc", "lgamma"]


def _start_stop_step(args: tuple[Value, ...]) -> tuple[Value, ...]:
    if not 1 <= len(args) <= 3:
        raise ModelError(f"range takes 1 to 3 arguments, not {len(args)}")
    return (NOUGHT, *args, UNIT) if len(args) == 1 else (*args, UNIT)[:3]


def _range(record: Record, *args: Value) -> list[Value]:
    start, stop, step = _start_stop_step(args)
    if not (stride := as_whole(step, "the step of a range")):
        raise ModelError("the step of a range is zero")
    if not isinstance(start, Term) and not isinstance(stop, Term):
        first, end = as_whole(start, "the start of a range"), as_whole(stop, "the end of a range")
        record.spend(max((end - first) // stride, 0))
        return list(map(fmpq, range(first, end, stride)))
    length = scalars.product([scalars.total([stop, scalars.negative(start)]), fmpq(1 if stride > 0 else -1)])
    if not record.kind(as_term(length)).is_whole:
        raise mismatch("the ends of a range to be whole numbers", length)
    most = whole_values(record, as_term(scalars.extreme(record, [length, NOUGHT], is_max=True)), "a random count")[-1]
    record.spend(most)
    return [
        maybe(scalars.relation(record, length, ">", fmpq(k)), scalars.total([start, fmpq(k if stride > 0 else -k)]))
        for k in range(0, most, abs(stride))
    ]


def _length(record: Record, x: Value) -> Value:
    return fmpq(len(x)) if type(x) in (str, *SEQUENCES) and not record.journal.has_gaps(x) else count(elements(x))


def _zip(record: Record, *sequences: Value, strict: Value = False) -> list[Value]:
    columns = list(map(elements, sequences))
    if strict is True and len(set(map(len, columns))) > 1:
        raise ModelError("the arguments of zip differ in length")
    rows = []
    for row in zip(*columns):
        if Maybe in map(type, row):
            formulas, row = zip(*map(split, row))
            if len(set(formulas)) > 1:
                raise ModelError("lists of random length can be zipped only if they were selected alike")
            rows.append(maybe(formulas[0], row))
        else:
            rows.append(row)
    return rows


def operands(args: tuple[Value, ...]) -> list[Value]:
    """Return the elements of a lone argument, or else the arguments."""
    return elements(args[0]) if len(args) == 1 and not is_numeric(args[0]) else list(args)


def _counted(record: Record, args: tuple[Value, ...]) -> list[Value]:
    record.spend(len(items := operands(args)) // 10)
    return items


def _sum(record: Record, *args: Value, start: Value = NOUGHT) -> Value:
    if len(args) == 2 and not is_numeric(args[0]):
        start, args = args[1], (args[0],)
    items = [start, *filled(_counted(record, args))]
    if all(map(is_numeric, items)):
        return scalars.total(items)
    for item in items[1:]:
        start = arrays.operate(record, "+", start, item)
    return start


def _irrational(name: str, function: Callable[..., float]) -> Callable[..., Value]:
    def at(record: Record, *args: Value) -> Value:
        terms = list(map(as_term, args))
        return by_cases(record, terms, partial(scalars.in_floats, name, function), f"the argument of {name}")

    def call(record: Record, x: Value, *rest: Value) -> Value:
        if rest and name != "log":  # which may have a base
            raise ModelError("this function takes one argument")
        return each(record, partial(at, record), x, *rest[:1])

    return call


def _counting(name: str, function: Callable[..., int]) -> Callable[..., Value]:
    def at(*numbers: fmpq) -> fmpq:
        if not all(number.q == 1 and 0 <= number <= 10_000 for number in numbers):
            raise ModelError(f"{name} takes whole numbers from 0 to 10,000")
        return fmpq(function(*map(int, numbers)))

    return lambda record, *args: by_cases(record, list(map(as_term, args)), at, f"an argument of {name}")


def _float(record: Record, x: Value) -> Value:
    if type(x) is str:
        return float(x) if x.lower() in ("inf", "+inf", "-inf") else parse_number(x)
    return x if type(x) is float else known(as_term(x))


def _round(record: Record, x: Value, ndigits: Value = None, *, decimals: Value = NOUGHT) -> Value:
    digits = as_whole(decimals if ndigits is None else ndigits, "a count of digits")
    unit = scalars.power(record, fmpq(10), fmpq(digits))
    return each(record, lambda v: scalars.product([scalars.nearest(record, scalars.product([v, unit])), 1 / unit]), x)


def _clip(record: Record, a: Value, a_min: Value = None, a_max: Value = None) -> Value:
    for end, is_max in (a_min, True), (a_max, False):
        if end is not None:
            a = each(record, lambda *pair, m=is_max: scalars.extreme(record, pair, is_max=m), a, end)
    return a


def _sign(record: Record, x: Value) -> Value:
    below, above = (scalars.relation(record, x, sign, NOUGHT) for sign in "<>")
    return merge(below, -UNIT, merge(above, UNIT, NOUGHT))


def converted(record: Record, value: Value, dtype: Value) -> Value:
    """Return a new array with the elements of a value, as floats, integers or truths."""
    conversions = {Builtin("float"): _float, Builtin("int"): scalars.truncated, Builtin("bool"): _bool}
    if dtype is not None and (type(dtype) is not Builtin or dtype not in conversions):
        raise mismatch("a dtype of float, int or bool", dtype)
    return each(record, (lambda x: x) if dtype is None else partial(conversions[dtype], record), value)


def _bool(record: Record, x: Value) -> Value:
    return known(scalars.condition(record, x))


def _full(record: Record, shape: Value, fill_value: Value, dtype: Value = None) -> Value:
    return each(record, lambda x: x, converted(record, fill_value, dtype), shape=as_shape(record, shape))


def _arange(record: Record, *args: Value) -> Value:
    if any(type(arg) is not fmpq for arg in args):
        return array(_range(record, *args))
    start, stop, step = _start_stop_step(args)
    length = max(int(scalars.quotient(record, stop - start, step).ceil()), 0)
    record.spend(length)
    return array([start + k * step for k in range(length)])


def _linspace(record: Record, start: Value, stop: Value, num: Value = fmpq(50)) -> Value:  # noqa: B008
    (length,) = as_shape(record, [num])
    shares = [fmpq(k, max(length - 1, 1)) for k in range(length)]
    return array([scalars.total([scalars.product([1 - s, start]), scalars.product([s, stop])]) for s in shares])


def _concatenate(record: Record, sequences: Value, axis: Value = NOUGHT) -> Value:
    parts = [as_array(record, part) for part in elements(sequences)]
    record.spend(sum([part.size for part in parts]))
    return by_numpy(np.concatenate, parts, None if axis is None else as_whole(axis, "an axis"))


def _elementwise(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda record, x: each(record, partial(function, record), x)


def _pairwise(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda record, x1, x2: each(record, partial(function, record), x1, x2)


def _reduction(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda record, a, axis=None: along(record, partial(function, record), a, axis)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "range": _range,
    "len": _length,
    "zip": _zip,
    "enumerate": lambda record, iterable, start=NOUGHT: numbered(record, elements(iterable), start),
    "reversed": lambda record, x: elements(x)[::-1],
    "list": lambda record, x=(): elements(x),
    "tuple": lambda record, x=(): tuple(elements(x)),
    "sum": _sum,
    "prod": lambda record, *args: scalars.product(filled(_counted(record, args), UNIT)),
    "all": lambda record, *args: all_of(record, _counted(record, args)),
    "any": lambda record, *args: any_of(record, _counted(record, args)),
    "implies": lambda record, a, b: known(implies(scalars.condition(record, a), scalars.condition(record, b))),
    "abs": _elementwise(scalars.absolute),
    "pow": _pairwise(scalars.power),
    "int": lambda record, x: scalars.truncated(record, parse_number(x) if type(x) is str else x),
    "float": _float,
    "bool": _bool,
    "round": _round,
    "floor": _elementwise(scalars.floor),
    "ceil": _elementwise(lambda record, x: scalars.negative(scalars.floor(record, scalars.negative(x)))),
    "trunc": _elementwise(scalars.truncated),
    "exp": _elementwise(lambda record, x: scalars.exponential(record, x, is_weight=record.is_closed)),
    **{name: _irrational(name, getattr(math, name)) for name in _IRRATIONAL},
    "factorial": lambda record, n: _counting("factorial", math.factorial)(record, n),
    "comb": lambda record, n, k: _counting("comb", math.comb)(record, n, k),
    **{f"np.{name}": _reduction(function) for name, function in REDUCTIONS.items()},
    "np.sort": lambda record, a, axis=-UNIT: along(record, partial(ordered, record), a, axis),
    "np.diff": lambda record, a: along(
        record, lambda xs: [arrays.operate(record, "-", b, a) for a, b in pairwise(xs)], a, -UNIT
    ),
    "np.array": lambda record, object, dtype=None: converted(record, object, dtype),
    "np.asarray": lambda record, a, dtype=None: (
        a if type(a) is np.ndarray and dtype is None else converted(record, a, dtype)
    ),
    "np.zeros": lambda record, shape, dtype=None: _full(record, shape, NOUGHT, dtype),
    "np.ones": lambda record, shape, dtype=None: _full(record, shape, UNIT, dtype),
    "np.full": _full,
    "np.zeros_like": lambda record, a: each(record, lambda _: NOUGHT, a),
    "np.ones_like": lambda record, a: each(record, lambda _: UNIT, a),
    "np.eye": lambda record, n: np.where(
        np.eye(as_shape(record, [n, n])[0], dtype=bool), array([UNIT]), array([NOUGHT])
    ),
    "np.arange": _arange,
    "np.linspace": _linspace,
    "np.concatenate": _concatenate,
    "np.append": lambda record, arr, values: _concatenate(record, [arr, values], None),
    "np.dot": arrays.dot,
    "np.transpose": lambda record, a: as_array(record, a).T if type(a) in SEQUENCES else a,
    "np.maximum": _pairwise(lambda record, *pair: scalars.extreme(record, pair, is_max=True)),
    "np.minimum": _pairwise(lambda record, *pair: scalars.extreme(record, pair, is_max=False)),
    "np.clip": _clip,
    "np.where": lambda record, condition, x, y: each(
        record, lambda c, a, b: merge(scalars.condition(record, c), a, b), condition, x, y
    ),
    "np.sign": _elementwise(_sign),
    "np.square": _elementwise(lambda record, x: scalars.power(record, x, fmpq(2))),
    "np.logical_and": _pairwise(lambda record, *pair: all_of(record, list(pair))),
    "np.logical_or": _pairwise(lambda record, *pair: any_of(record, list(pair))),
    "np.logical_not": _elementwise(lambda record, x: known(negate(scalars.condition(record, x)))),
    "print": lambda record, *args, **keywords: None,
    "seed": lambda record, seed=None: None,
    "default_rng": lambda record, seed=None: Builtin("numpy.random"),
}

SYNONYMS = {
    **dict.fromkeys(["absolute", "fabs"], "abs"),
    **dict.fromkeys(["around", "rint"], "round"),
    "power": "pow",
    "fsum": "sum",
    "amax": "np.max",
    "amin": "np.min",
    "matmul": "np.dot",
    "empty": "np.zeros",
    "float64": "float",
    "int64": "int",
    "RandomState": "default_rng",
}

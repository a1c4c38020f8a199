"""The functions of a whole list, whose elements may exist only in some cases."""

from collections.abc import Callable
from functools import partial

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.programs import arrays, scalars
from fubini.formats.programs.arrays import count, filled
from fubini.formats.programs.choices import winner
from fubini.formats.programs.merging import merge
from fubini.formats.programs.record import Record
from fubini.formats.programs.values import NOUGHT, UNIT, Maybe, Value, as_term, known, maybe, split
from fubini.model.logic import conjoin, disjoin, implies
from fubini.model.terms import TRUE


def all_of(record: Record, items: list[Value]) -> Value:
    """Return whether each element that exists is true."""
    return known(conjoin([implies(here, scalars.condition(record, value)) for here, value in map(split, items)]))


def any_of(record: Record, items: list[Value]) -> Value:
    """Return whether some element exists and is true."""
    return known(disjoin([conjoin([here, scalars.condition(record, value)]) for here, value in map(split, items)]))


def extreme(record: Record, items: list[Value], *, is_max: bool, default: Value = None) -> Value:
    """Return the greatest or the least of some elements, and the default where none exists."""
    exists = disjoin([split(item)[0] for item in items])
    if default is None and not record.holds(exists):
        raise ModelError(f"{'max' if is_max else 'min'} is given a list that can be empty: pass default=")
    if not items:
        return default
    if Maybe in map(type, items):
        ends = [record.range(as_term(split(item)[1]))[0 if is_max else 1] for item in items]
        neutral = (min if is_max else max)(ends)
        if abs(neutral) > 2**1024:  # no number is beyond them all, so one of them stands in
            neutral = split(items[0])[1]
            for present, value in map(split, items[1:]):
                neutral = merge(present, value, neutral)
        items = filled(items, neutral)
    result = scalars.extreme(record, items, is_max=is_max)
    return result if default is None or exists is TRUE else merge(exists, result, default)


def _mean(record: Record, items: list[Value]) -> Value:
    return scalars.quotient(record, scalars.total(filled(items)), count(items))


def _variance(record: Record, items: list[Value]) -> Value:
    mean = scalars.negative(_mean(record, items))
    squares = [maybe(here, scalars.power(record, scalars.total([x, mean]), fmpq(2))) for here, x in map(split, items)]
    return _mean(record, squares)


def _running(record: Record, items: list[Value], symbol: str) -> list[Value]:
    results, last = [], NOUGHT if symbol == "+" else UNIT
    for item, value in zip(items, filled(items, last)):
        last = record.named(arrays.operate(record, symbol, last, value))
        results.append(maybe(split(item)[0], last))
    return results


def ordered(record: Record, items: list[Value]) -> list[Value]:
    """Return some numbers in rising order. Random ones pass through a network of minima and maxima."""
    if all(type(item) is fmpq for item in items) or all(type(item) is str for item in items):
        return sorted(items)
    record.spend(10 * len(items) ** 2)
    result: list[Value] = []
    for item in items:
        for place, other in enumerate(result):
            result[place], item = (
                record.named(scalars.extreme(record, [other, item], is_max=m)) for m in (False, True)
            )
        result.append(item)
    return result


def _median(record: Record, items: list[Value]) -> Value:
    return _mean(record, ordered(record, items)[(len(items) - 1) // 2 : len(items) // 2 + 1])


def _places(items: list[Value]) -> list[Value]:
    return list(map(fmpq, range(len(items))))


REDUCTIONS: dict[str, Callable[..., Value]] = {
    "sum": lambda record, items: scalars.total(filled(items)),
    "prod": lambda record, items: scalars.product(filled(items, UNIT)),
    "mean": _mean,
    "var": _variance,
    "std": lambda record, items: scalars.power(record, _variance(record, items), fmpq(1, 2)),
    "median": _median,
    "max": partial(extreme, is_max=True),
    "min": partial(extreme, is_max=False),
    "argmax": lambda record, items: winner(record, items, _places(items), ">"),
    "argmin": lambda record, items: winner(record, items, _places(items), "<"),
    "all": all_of,
    "any": any_of,
    "count_nonzero": lambda record, items: scalars.total([any_of(record, [item]) for item in items]),
    "cumsum": partial(_running, symbol="+"),
    "cumprod": partial(_running, symbol="*"),
}

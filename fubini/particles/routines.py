"""Terms as quick routines in floats, on the unit cube. A routine is plain data, so it can go to a worker.

A formula's value is a *distance*: not positive where it holds, and otherwise larger the further it is from holding.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from flint import fmpq

from fubini.model import terms
from fubini.model.arithmetic import as_number
from fubini.model.numbers import TINY, Array, nearest_float
from fubini.model.terms import Term
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

_ZERO, _FAR = fmpq(0), 10_000
_TIE = 4e-15  # of the size of its terms: a difference so near zero is a point mass on it, but for rounding


class Routine:
    """A term whose variables are the rows of an array. A Boolean is true below one half.

    Attributes:
        rows: Those that it reads.
        work: About how many passes it makes over the points.
    """

    def __init__(self, term: Term, places: Mapping[str, int]) -> None:
        order = list(postorder([term], _operands))
        numbers, offsets = {part: number for number, part in enumerate(order)}, _offsets(order)
        sizes = _sizes(order, offsets)
        self._steps = [(*_step(p, places, sizes, offsets), [numbers[arg] for arg in _operands(p)]) for p in order]
        self._shifts = {number: shifts for p, number in numbers.items() if any(shifts := _shifts(p, offsets))}
        self._offset = nearest_float(offsets.get(term, _ZERO))
        self._last_use = {arg: number for number, (_, _, args) in enumerate(self._steps) for arg in args}
        self.rows = sorted({places[name] for names in terms.variables(term) for name in names})
        self.work = sum([1 + 2 * len(args) + 2 * len(data) * (f is _polynomial) for f, data, args in self._steps])

    def __call__(self, points: Array) -> Any:
        values: dict[int, Any] = {}
        for number, (function, data, args) in enumerate(self._steps):
            operands = [values[arg] for arg in args]
            if number in self._shifts:
                operands = [operand + shift for operand, shift in zip(operands, self._shifts[number])]
            values[number] = function(data, operands or points)
            for arg in args:
                if self._last_use[arg] == number:
                    values.pop(arg, None)
        tick()
        return values.popitem()[1] + self._offset if self._offset else values.popitem()[1]


def unit_row(atom: terms.Atom, places: Mapping[str, int]) -> tuple[dict[int, float], float]:
    """Return an atom's coefficients by row, and its bound, scaled so that the greatest coefficient is one."""
    unit = max([abs(a) for _, a in atom.form])
    return {places[name]: float(fmpq(a, unit)) for name, a in atom.form}, nearest_float(atom.bound / unit)


def _scaled(term: Term) -> tuple[fmpq, Term]:
    """Split a number off a product of two, which spares a sum of many a step for each."""
    if type(term) is terms.Mul and len(term.args) == 2:
        for one, other in (term.args, term.args[::-1]):
            if (number := as_number(one)) is not None:
                return number, other
    return fmpq(1), term


def _summands(term: Term) -> list[tuple[fmpq, Term]]:
    """Return a sum, or a multiple, as numbers times terms. Any other term has none."""
    if type(term) is terms.Add:
        return list(map(_scaled, term.args))
    return [pair] if (pair := _scaled(term))[1] is not term else []


def _operands(term: Term) -> Sequence[Term]:
    return [arg for _, arg in _summands(term)] or term.args


def _offsets(order: Sequence[Term]) -> dict[Term, fmpq]:
    """Return any large constant of each expression. Its step leaves that out, so that it cancels exactly."""
    offsets: dict[Term, fmpq] = {}
    for term in order:
        if type(term) is terms.Polynomial:
            number = term.coefficients.get((), _ZERO)
            rest = sum(map(abs, term.coefficients.values()), 1 - abs(number))
            offsets[term] = number if abs(number) > _FAR * rest else _ZERO
        elif type(term) is terms.Ite and not term.is_formula:
            offsets[term] = min([offsets.get(arg, _ZERO) for arg in term.args[1:]], key=abs)
        else:
            offsets[term] = sum([c * offsets[arg] for c, arg in _summands(term)], _ZERO)
    return offsets


def _shifts(term: Term, offsets: Mapping[Term, fmpq]) -> list[float]:
    """Return what a step must add to each of its operands."""
    if _summands(term):
        return []
    return [0.0 if arg.is_formula else nearest_float(offsets[arg] - offsets[term]) for arg in term.args]


def _sizes(order: Sequence[Term], offsets: Mapping[Term, fmpq]) -> dict[Term, float]:
    """Return for each expression about how large its terms are, apart from its offset."""
    sizes: dict[Term, float] = {}
    for term in order:
        if type(term) is terms.Polynomial:
            sizes[term] = nearest_float(sum(map(abs, term.coefficients.values()), -abs(offsets[term])))
        elif summands := _summands(term):
            sizes[term] = sum([abs(nearest_float(c)) * sizes[arg] for c, arg in summands])
        else:
            parts = [
                sizes[arg] + abs(shift) for arg, shift in zip(term.args, _shifts(term, offsets)) if not arg.is_formula
            ]
            sizes[term] = math.prod(parts) if type(term) is terms.Mul else max(parts, default=0)
    return sizes


def _step(
    term: Term, places: Mapping[str, int], sizes: Mapping[Term, float], offsets: Mapping[Term, fmpq]
) -> tuple[Callable[..., Any], Any]:
    """Return a function, and the data that it takes before its operands, or before the points if it has none."""
    if summands := _summands(term):
        return _sum, [nearest_float(c) for c, _ in summands]
    match term:
        case terms.Polynomial():
            monomials = [(m, c) for m, c in term.coefficients.items() if m or not offsets[term]]
            return _polynomial, [(nearest_float(c), [(places[x], k) for x, k in m]) for m, c in monomials]
        case terms.Atom():
            row, bound = unit_row(term, places)
            return _polynomial, [*[(a, [(place, 1)]) for place, a in row.items()], (-bound, [])]
        case terms.Boolean():
            return _polynomial, [(-0.5, []), (1.0, [(places[term.name], 1)])]
        case terms.Truth():
            return _polynomial, [(-1.0 if term.value else 1.0, [])]
        case terms.Comparison():
            return _comparison, (term.relation, _TIE * sizes[term])
        case terms.Call():
            return _call, (term.function,)
        case terms.Power():
            return _power, (term.exponent,)
    return _OTHERS[type(term)]


def _polynomial(monomials: Sequence[tuple[float, Sequence[tuple[int, int]]]], points: Array) -> Any:
    total: Any = None
    for value, powers in monomials:
        for row, k in powers:
            value *= points[row] if k == 1 else points[row] ** k
        if total is None:
            total = value
        else:
            total += value
    return 0.0 if total is None else total


def _comparison(data: tuple[str, float], operands: Sequence[Any]) -> Any:
    (relation, tie), (difference,) = data, operands
    return (abs(difference) if relation == "==" else difference) + (tie + TINY) * (1 if relation == "<" else -1)


def _sum(coefficients: Sequence[float], operands: Sequence[Any]) -> Any:
    total: Any = 0.0
    for coefficient, operand in zip(coefficients, operands):
        total += operand if coefficient == 1 else coefficient * operand
    return total


def _power(data: tuple[int], operands: Sequence[Any]) -> Any:
    return np.power(operands[0], data[0])


def _call(data: tuple[Any], operands: Sequence[Any]) -> Any:
    return data[0].values(*np.broadcast_arrays(*operands))


def _fold(data: tuple[Any], operands: Sequence[Any]) -> Any:
    return functools.reduce(data[0], operands)


def _negation(_: Any, operands: Sequence[Any]) -> Any:
    return -operands[0]


def _xor(_: Any, operands: Sequence[Any]) -> Any:
    return np.maximum(np.minimum(*operands), -np.maximum(*operands))


def _choice(_: Any, operands: Sequence[Any]) -> Any:
    return np.where(operands[0] <= 0, operands[1], operands[2])


_OTHERS: dict[type, tuple[Callable[..., Any], Any]] = {
    terms.And: (_fold, (np.maximum,)),
    terms.Or: (_fold, (np.minimum,)),
    terms.Mul: (_fold, (np.multiply,)),
    terms.Not: (_negation, ()),
    terms.Xor: (_xor, ()),
    terms.Ite: (_choice, ()),
}

"""The values of terms at many points at once.

Floats do the work, with a running bound on their error. Rationals take over at the points where that error could
change a truth value, so 0.1 + 0.2 is 0.3 here as it is in the circuit.
"""

import functools
import math
import operator
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from fubini.errors import Imprecise
from fubini.model import terms
from fubini.model.arithmetic import linear
from fubini.model.numbers import EPSILON, TINY, Array, Columns, binary_value, nearest_float
from fubini.model.terms import Term
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

_TOLERANCE = 1e-10  # the relative error allowed to a value

_VALUES_AT_ONCE = 2**21
_CONNECTIVES: dict[type, Any] = {terms.And: np.logical_and, terms.Or: np.logical_or, terms.Xor: np.logical_xor}
_RELATIONS = {"<=": operator.le, "<": operator.lt, "==": operator.eq}
_to_rationals = np.frompyfunc(binary_value, 1, 1)


class _Rounded(NamedTuple):
    """Values, their errors, and their slopes in an arbitrary direction. A value with none may be a point mass."""

    value: Any
    error: Any
    slope: Any


def evaluate(roots: Sequence[Term], point: Mapping[str, Any]) -> list[Any]:
    """Return the value of each term, where `point` holds a number or an array for each variable."""
    evaluation = _Evaluation(point)
    with np.errstate(all="ignore"):
        for term in terms.subterms(*roots):
            tick()
            evaluation.add(term)
        return [evaluation.result(root) for root in roots]


class _Evaluation:
    """The truth of the formulas, and the rounded values of the expressions, that have been added."""

    def __init__(self, point: Mapping[str, Any]) -> None:
        self.point = point
        self.truths: dict[Term, Any] = {}
        self.rounded: dict[Term, _Rounded] = {}

    def add(self, term: Term) -> None:
        if term.is_formula:
            self.truths[term] = self._truth(term)
        else:
            self.rounded[term] = self._rounded(term)

    def result(self, term: Term) -> Any:
        if term.is_formula:
            return self.truths[term]
        value, error, slope = self.rounded[term]
        sure = (error <= _TOLERANCE * abs(value)) & ((slope != 0) | (not term.args))
        return self._mended(value, sure, term, np.frompyfunc(nearest_float, 1, 1))

    def _truth(self, term: Term) -> Any:
        if isinstance(term, terms.Atom | terms.Comparison):
            difference = linear(term.form, -term.bound) if type(term) is terms.Atom else term.args[0]
            value, error, _ = self.rounded.get(difference) or self._rounded(difference)
            holds = _RELATIONS[term.relation]
            return self._mended(holds(value, 0), abs(value) > error, difference, lambda exact: holds(exact, 0))
        args = [self.truths[arg] for arg in term.args]
        if not args:
            return self.point[term.name] if type(term) is terms.Boolean else term is terms.TRUE
        if type(term) in _CONNECTIVES:
            return functools.reduce(_CONNECTIVES[type(term)], args)
        return np.logical_not(*args) if type(term) is terms.Not else np.where(*args)

    def _rounded(self, term: Term) -> _Rounded:
        if type(term) is terms.Polynomial:
            summands = _summands(term, self.point, lambda c: np.float64(nearest_float(c)))
            error = sum(map(abs, summands)) * ((len(summands) + term.degree + 1) * EPSILON) + TINY
            return _Rounded(sum(summands, np.float64(0)), error, _slope(term))
        operands = [self.rounded[arg] for arg in terms.value_arguments(term)]
        if type(term) is terms.Ite:
            return _Rounded(*[np.where(self.truths[term.args[0]], *pair) for pair in zip(*operands)])
        if type(term) is terms.Call:
            return _Rounded(term.function.values(*[operand.value for operand in operands]), 0.0, 1.0)
        if type(term) is terms.Power:
            (value, error, slope), k = operands[0], term.exponent
            size = abs(value) + error
            return _Rounded(
                value**k, k * (error + EPSILON * size) * size ** (k - 1) + TINY, k * slope * size ** (k - 1)
            )
        return functools.reduce(_plus if type(term) is terms.Add else _times, operands)

    def _mended(self, values: Any, sure: Any, expression: Term, finish: Callable[[Any], Any]) -> Any:
        """Replace the values that are not sure by a function of an expression's exact value."""
        if np.all(sure):
            return values
        values, unsure = np.array(values), np.array(~np.broadcast_to(sure, np.shape(values)))

        def at(array: Any) -> Any:
            return np.broadcast_to(array, unsure.shape)[unsure]

        parts = list(postorder([expression], terms.value_arguments))
        names = {name for part in parts for name in terms.own_reals(part)}
        point = {name: _to_rationals(np.nan_to_num(at(self.point[name]))) for name in names}  # NaN is a lost draw
        exact: dict[Term, Any] = {}
        for part in parts:
            tick()
            operands = [exact[arg] for arg in terms.value_arguments(part)]
            if type(part) is terms.Polynomial:
                exact[part] = sum(_summands(part, point, _scalar), _scalar(fmpq(0)))
            elif type(part) is terms.Ite:
                exact[part] = np.where(at(self.truths[part.args[0]]), *operands)
            elif type(part) is terms.Call:
                exact[part] = _to_rationals(np.nan_to_num(at(self.rounded[part].value)))
            elif type(part) is terms.Power:
                exact[part] = operands[0] ** part.exponent
            else:
                exact[part] = functools.reduce(operator.add if type(part) is terms.Add else operator.mul, operands)
        values[unsure] = finish(exact[expression])
        return values


def _scalar(number: fmpq) -> Any:
    return np.full(1, number, object)


def _summands(polynomial: terms.Polynomial, point: Mapping[str, Any], convert: Callable[[fmpq], Any]) -> list[Any]:
    return [
        math.prod([point[name] if k == 1 else point[name] ** k for name, k in monomial], start=convert(coefficient))
        for monomial, coefficient in polynomial.coefficients.items()
    ]


def _slope(polynomial: terms.Polynomial) -> float:
    return sum([nearest_float(c) * zlib.crc32(ascii(m).encode()) for m, c in polynomial.coefficients.items() if m])


def _plus(left: _Rounded, right: _Rounded) -> _Rounded:
    total = left.value + right.value
    slope = left.slope + right.slope
    slope = slope * (abs(slope) > _TOLERANCE * abs(left.slope))
    return _Rounded(total, left.error + right.error + EPSILON * abs(total), slope)


def _times(left: _Rounded, right: _Rounded) -> _Rounded:
    product = left.value * right.value
    error = left.error * (abs(right.value) + right.error) + right.error * abs(left.value) + EPSILON * abs(product)
    return _Rounded(product, error + TINY, left.slope * right.value + right.slope * left.value)


def evaluated(named: Mapping[str, Term], columns: Columns, count: int) -> dict[str, Array]:
    """Return a column for each of some terms, in blocks that keep the values of their subterms within about 50 MB."""
    found = {name: np.empty(count, bool if term.is_formula else float) for name, term in named.items()}
    used = [name for names in terms.variables(*named.values()) for name in names]
    step = max(_VALUES_AT_ONCE // (1 + len(list(terms.subterms(*named.values())))), 256)
    for start in range(0, count if named else 0, step):
        block = {name: columns[name][start : start + step] for name in used}
        for name, values in zip(named, evaluate(list(named.values()), block)):
            if not np.isfinite(values).all():
                raise Imprecise
            found[name][start : start + step] = values
    return found

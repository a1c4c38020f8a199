"""The values of terms at many points at once, in floats."""

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fubini.budget import tick
from fubini.model import terms

_OPERATIONS: dict[Any, Any] = {
    terms.And: np.logical_and,
    terms.Or: np.logical_or,
    terms.Xor: np.logical_xor,
    terms.Add: operator.add,
    terms.Mul: operator.mul,
    "<=": operator.le,
    "<": operator.lt,
    "==": operator.eq,
}


def evaluate(roots: Sequence[terms.Term], point: Mapping[str, Any]) -> list[Any]:
    """Return the value of each term, where `point` holds a number or an array for each variable."""
    values: dict[terms.Term, Any] = {}
    for term in terms.subterms(*roots):
        tick()
        values[term] = _apply(term, [values[arg] for arg in term.args]) if term.args else _leaf(term, point)
    return [values[root] for root in roots]


def _leaf(term: terms.Term, point: Mapping[str, Any]) -> Any:
    if type(term) is terms.Atom:
        unit = max([abs(a) for _, a in term.form])  # the integers themselves may be beyond floats
        level = sum([a / unit * point[name] for name, a in term.form])
        return _OPERATIONS[term.relation](level, float(term.bound / unit))
    if type(term) is terms.Polynomial:
        return sum(
            [float(c) * math.prod([point[name] ** k for name, k in m]) for m, c in term.coefficients.items()], 0.0
        )
    return point[term.name] if type(term) is terms.Boolean else term is terms.TRUE


def _apply(term: terms.Term, args: list[Any]) -> Any:
    if type(term) is terms.Not:
        return np.logical_not(args[0])
    if type(term) is terms.Ite:
        return np.where(*args)
    if type(term) is terms.Power:
        return args[0] ** term.exponent
    if type(term) is terms.Comparison:
        return _OPERATIONS[term.relation](args[0], 0)
    return functools.reduce(_OPERATIONS[type(term)], args)

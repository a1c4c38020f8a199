"""The values of nodes as JSON data. Integers are written in hexadecimal, whose cost is linear in their length."""

import base64
import operator
from typing import Any

import numpy as np
from flint import fmpq, fmpq_poly

from fubini.balls import Ball, centre, radius
from fubini.budget import tick
from fubini.circuits.encoding import Row, require
from fubini.integration.algebra import Value
from fubini.integration.enclosures import Enclosure
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.lines import Line
from fubini.integration.exact.polynomials import context
from fubini.integration.floating.curves import Curve
from fubini.integration.floating.grids import rounded
from fubini.model.arithmetic import MAX_DEGREE
from fubini.model.polytopes import clip, cuboid
from fubini.model.terms import Box

_MAX_EXPONENT = 2**28  # of a curve's power of two, which a rational must be able to hold


def _integers(values: Any) -> str:
    return " ".join([f"{int(value):x}" for value in values])


def _read_integers(text: str) -> list[int]:
    return [int(word, 16) for word in text.split()]


def _rationals(values: Any) -> str:
    return _integers([part for value in values for part in (value.p, value.q)])


def _read_rationals(text: str) -> list[fmpq]:
    parts = _read_integers(text)
    return [fmpq(p, q) for p, q in zip(parts[::2], parts[1::2], strict=True)]


def is_portable(value: Value) -> bool:
    """Tell whether a value has an encoding. The widest floats differ between machines, and so have none."""
    return not isinstance(value, Curve) or value.dtype == np.float64


def encode_value(value: Value) -> Row:
    """Return the row of a portable value."""
    tick()
    if isinstance(value, fmpq):
        return ["rational", _rationals([value])]
    if isinstance(value, Ball):
        return ["ball", _rationals([centre(value), radius(value)])]
    if isinstance(value, Line):
        polynomials = [_integers([p.denom(), *p.numer().coeffs()]) for p in value.polynomials]
        return ["line", value.name, _rationals(value.points), polynomials]
    if isinstance(value, Curve):
        series = base64.b64encode(value.series.astype("<f8").tobytes()).decode()
        return ["curve", value.name, _rationals(value.points), value.exponent, series]
    if isinstance(value, Enclosure):
        return ["enclosure", *map(encode_value, value)]
    terms = [
        [list(map(_integers, polytope.facets())), [list(map(int, m)) for m in p.monoms()], _rationals(p.coeffs())]
        for polytope, p in value.terms
    ]
    return ["cells", list(value.names), value.disjoint, terms]


def decode_value(row: Row, box: Box) -> Value:
    """Return the value that `encode_value` wrote."""
    tick()
    match row:
        case ["rational", text]:
            return _read_rationals(text)[0]
        case ["ball", text]:
            return Ball.around(*_read_rationals(text))  # type: ignore[arg-type]
        case ["line", str(name), text, polynomials]:
            pieces = [fmpq_poly(numerators, unit) for unit, *numerators in map(_read_integers, polynomials)]
            return Line(name, _breakpoints(text, len(pieces)), pieces)
        case ["curve", str(name), text, int(exponent), data] if abs(exponent) < _MAX_EXPONENT:
            return _curve(name, text, exponent, data)
        case ["enclosure", ["cells", names, *_] as centre, ["cells", others, *_] as upper] if names == others:
            return Enclosure(_cells(box, *centre[1:]), _cells(box, *upper[1:]))
        case ["cells", *fields]:
            return _cells(box, *fields)
    raise ValueError(f"not a value: {row!r:.80}")


def _breakpoints(text: str, pieces: int) -> list[fmpq]:
    points = _read_rationals(text)
    require(len(points) == pieces + 1 > 1 and all(map(operator.lt, points, points[1:])), "breakpoints are out of order")
    return points


def _curve(name: str, text: str, exponent: int, data: str) -> Curve:
    series = np.frombuffer(base64.b64decode(data, validate=True), "<f8").astype(float)
    points = np.array(_breakpoints(text, len(text.split()) // 2 - 1), object)
    require(len(series) and np.isfinite(series).all(), "a series is not finite")
    return Curve(name, points, rounded(np.diff(points), "float64"), series.reshape(len(points) - 1, 2, -1), exponent)


def _cells(box: Box, names: list[str], disjoint: bool, terms: list[Row]) -> Cells:
    require(len(names) > 1 and names == sorted(set(names)), "the reals of some cells are out of order")
    whole, ring, cells = cuboid(names, box), context(len(names)), []
    for facets, monomials, coefficients in terms:
        halfspaces = tuple([tuple(_read_integers(facet)) for facet in facets])
        require(all(len(h) == len(names) + 1 and any(h[:-1]) for h in halfspaces), "a facet is not a halfspace")
        require(all(0 <= k <= MAX_DEGREE for m in monomials for k in m), "a power is out of range")
        polynomial = ring.from_dict(dict(zip(map(tuple, monomials), _read_rationals(coefficients), strict=True)))
        if polytope := clip(whole, halfspaces):
            cells.append((polytope, polynomial))
    return Cells({name: box[name] for name in names}, cells, bool(disjoint))

"""The values of nodes as JSON data. Integers are written in hexadecimal, whose cost is linear in their length."""

import base64
from typing import Any

import numpy as np
from flint import arb, fmpq, fmpq_poly

from fubini.budget import tick
from fubini.integration.algebra import Value
from fubini.integration.enclosures import Enclosure
from fubini.integration.exact.cells import Cells, context
from fubini.integration.exact.lines import Line
from fubini.integration.floating.arithmetic import ends
from fubini.integration.floating.curves import Curve
from fubini.integration.floating.grids import rounded
from fubini.model.polytopes import clip, cuboid
from fubini.model.terms import Box

Row = list[Any]


def _integers(values: Any) -> str:
    return " ".join([f"{int(value):x}" for value in values])


def _read_integers(text: str) -> list[int]:
    return [int(word, 16) for word in text.split()]


def _rationals(values: Any) -> str:
    return _integers([part for value in values for part in (value.p, value.q)])


def _read_rationals(text: str) -> list[fmpq]:
    parts = _read_integers(text)
    return list(map(fmpq, parts[::2], parts[1::2]))


def is_portable(value: Value) -> bool:
    """Tell whether a value has an encoding. The widest floats differ between machines, and so have none."""
    return not isinstance(value, Curve) or value.dtype == np.float64


def encode_value(value: Value) -> Row:
    """Return the row of a portable value."""
    tick()
    if isinstance(value, fmpq):
        return ["rational", _rationals([value])]
    if isinstance(value, arb):
        return ["ball", _rationals(ends(value))]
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
            return arb(*_read_rationals(text))
        case ["line", str(name), text, polynomials]:
            pieces = [fmpq_poly(numerators, unit) for unit, *numerators in map(_read_integers, polynomials)]
            return Line(name, _read_rationals(text), pieces)
        case ["curve", str(name), text, int(exponent), data]:
            points = np.array(_read_rationals(text), object)
            series = np.frombuffer(base64.b64decode(data), "<f8").astype(float).reshape(len(points) - 1, 2, -1)
            return Curve(name, points, rounded(np.diff(points), "float64"), series, exponent)
        case ["enclosure", ["cells", *_] as centre, ["cells", *_] as upper]:
            return Enclosure(decode_value(centre, box), decode_value(upper, box))  # type: ignore[arg-type]
        case ["cells", names, bool(disjoint), terms]:
            whole, ring = cuboid(names, box), context(len(names))
            polytopes = [clip(whole, tuple([tuple(_read_integers(f)) for f in facets])) for facets, _, _ in terms]
            polynomials = [ring.from_dict(dict(zip(map(tuple, m), _read_rationals(c)))) for _, m, c in terms]
            cells = [(polytope, polynomial) for polytope, polynomial in zip(polytopes, polynomials) if polytope]
            return Cells({name: box[name] for name in names}, cells, disjoint)
    raise ValueError(f"not a value: {row!r:.80}")

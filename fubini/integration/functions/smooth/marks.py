"""The marks of an integrand along one real, and those of its integral."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fubini.integration.functions.smooth.affine import Affine
from fubini.integration.functions.smooth.factors import Plane
from fubini.integration.functions.smooth.shapes import Ends
from fubini.model.distributions import Mark
from fubini.model.numbers import Array

REACH = 3  # widths, which are the unit in which nodes spread out from a mark
_MAX_ORDER = 8  # beyond it, a singularity costs less unmarked
_MAX_ROUGH = 30  # the order beyond which no quadrature feels a singularity
_MAX_MARKS, _LEAST_DROPPED = 64, 3  # of one function, beyond which orders from this one up go too
_NEAR = 4  # widths, within which a mark is found from a finer one


class Line(NamedTuple):
    """A mark at an affine function of the other reals. `side` is 1 for a lower limit, and -1 for an upper one."""

    place: Affine
    order: float
    width: float
    side: int = 0
    widest: float = 0


def is_rough(order: float) -> bool:
    """Tell whether a function is no polynomial near a mark, even on one side, and is felt to be so."""
    return order < _MAX_ROUGH and order % 1 != 0


def widest_of(width: float, widest: float) -> float:
    """Return the greatest finite scale that a mark tells of, or zero."""
    return max(widest, width if width < math.inf else 0)


def _joint_order(one: float, other: float, is_product: bool) -> float:
    order = one + other if is_product and max(one, other) < math.inf else min(one, other)
    return order + 2.0**-20 * ((is_rough(one) or is_rough(other)) and order % 1 == 0)


def lines_along(name: str, planes: Iterable[Plane], limits: Iterable[Affine]) -> list[Line]:
    """Return the distinct marks on a real of some planes, and of some functions that must be positive."""
    found: dict[tuple[Affine, int], Line] = {}
    for limit in limits:
        line = Line(limit.root(name), 0, math.inf, 1 if limit.slope(name) > 0 else -1)
        found[line.place, line.side] = line
    sides = dict(found.keys())
    for height, order, width, widest in planes:
        if slope := height.slope(name):
            side, unit = sides.get(place := height.root(name), 0), abs(float(slope))
            width, widest = width / unit, widest_of(width, widest) / unit
            if before := found.get((place, side)):
                widest = max(widest, before.widest)
                order, width = _joint_order(before.order, order, bool(side)), min(before.width, width)
            found[place, side] = Line(place, order, width, side, widest)
    return list(found.values())


def crossings(lines: Sequence[Line]) -> Iterator[tuple[Plane, Line]]:
    """Yield where two lines meet, with one of them. The integral of singularities of orders j and k has j + k + 1."""
    parallel: dict[object, list[Line]] = {}
    for line in lines:
        parallel.setdefault(line.place.form, []).append(line)
    for ours, theirs in itertools.combinations(parallel.values(), 2):
        for one, other in itertools.product(ours, theirs):
            widths = [line.width for line in (one, other) if line.width < math.inf]
            widest = math.hypot(one.widest, other.widest)
            order = _joint_order(one.order, other.order + 1, True) if one.order + other.order < math.inf else math.inf
            yield Plane(height := one.place.plus(other.place, -1), order, math.hypot(*widths) or math.inf, widest), one
            if order == math.inf and len(widths) == 2 and min(one.order, other.order) < math.inf:
                yield Plane(height, order, widths[other.order == math.inf]), one  # a singularity is blurred by no more


def worth_keeping(marks: Iterable[Mark], ends: Ends) -> list[Mark]:
    """Return the marks that a function between two ends needs, in order. Each end is one."""
    low, high = ends
    found, widest = {end: Mark(end) for end in ends if end is not None}, 0.0
    for mark in marks:
        inside = low if low is not None and mark.place < low else high
        if inside is None or (inside is high and mark.place <= inside):
            inside = mark.place
        order = mark.order if inside == mark.place else math.inf
        width = mark.width + float(abs(inside - mark.place)) / REACH
        widest = max(widest, widest_of(width, mark.widest))
        before = found.get(inside, Mark(inside))
        found[inside] = Mark(inside, _joint_order(before.order, order, False), min(before.width, width))
    orders = sorted([mark.order for mark in found.values()])
    highest = max(min([_MAX_ORDER, *orders[_MAX_MARKS : _MAX_MARKS + 1]]), _LEAST_DROPPED)
    kept = [mark for mark in found.values() if mark.order < highest or mark.place in ends]
    for mark in sorted([m for m in found.values() if m.width < math.inf], key=lambda mark: mark.width):
        near = (abs(float(m.place - mark.place)) <= _NEAR * mark.width for m in kept if m.width <= 2 * mark.width)
        if mark.order >= highest and mark.place not in ends and not any(near):
            kept.append(Mark(mark.place, width=mark.width))
    return sorted([mark._replace(widest=widest) for mark in kept])


def scales(gaps: Array, reaches: Array) -> Array:
    """Return for each of some rows of sorted marks the least, over them all, of the distance to one plus its reach."""
    found, count = reaches.copy(), gaps.shape[-1]
    for i in range(count):  # a cumulative sum of the gaps would drown a short reach
        found[..., i + 1] = np.minimum(found[..., i + 1], found[..., i] + gaps[..., i])
    for i in reversed(range(count)):
        found[..., i] = np.minimum(found[..., i], found[..., i + 1] + gaps[..., i])
    return found

"""Functions of two reals as bands, the form in which they carry a message along an edge.

Throughout, x is the real that is integrated out and y is the one that is left.
"""

import functools
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from flint import fmpq, fmpq_mpoly, fmpq_poly

from fubini.geometry.polytopes import Halfspace, Polytope, cached_if_small
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.piecewise import NOTHING, Piecewise
from fubini.runtime.budget import tick


class Side(NamedTuple):
    """The line `x = slope * y + offset`. Sides on one line have the same `plane`."""

    plane: Halfspace
    slope: fmpq
    offset: fmpq

    def ends(self, band: "Band") -> tuple[fmpq, fmpq]:
        """Return x at the start and at the end of a band."""
        _, slope, offset = self
        return (slope * band.start + offset, slope * band.end + offset) if slope else (offset, offset)


class Band(NamedTuple):
    """The trapezoid between two sides, for y from `start` to `end`."""

    start: fmpq
    end: fmpq
    lower: Side
    upper: Side

    def thickness(self, y: fmpq) -> fmpq:
        """Return the distance between the sides."""
        return (self.upper.slope - self.lower.slope) * y + self.upper.offset - self.lower.offset


@cached_if_small
def bands(polygon: Polytope, axis: int) -> list[Band]:
    """Cut a polygon into bands, with x on the given axis."""
    heights = [fmpq(vertex[1 - axis], vertex[2]) for vertex in polygon.vertices]
    order = sorted(range(len(heights)), key=heights.__getitem__)
    chains: tuple[list[tuple[fmpq, Side]], ...] = [], []  # of the lower sides and the upper ones, the last first
    begun: dict[int, fmpq] = {}
    for vertex in reversed(order):
        mask = polygon.masks[vertex]
        for j in (mask.bit_length() - 1, (mask & -mask).bit_length() - 1):
            end, halfspace = begun.setdefault(j, heights[vertex]), polygon.halfspaces[j]
            if halfspace[axis] and end != heights[vertex]:
                chains[halfspace[axis] < 0].append((end, _side(halfspace[axis], halfspace[1 - axis], halfspace[2])))
    (lowers, uppers), found, start = chains, [], heights[order[0]]
    while lowers:
        (lower_end, lower), (upper_end, upper) = lowers[-1], uppers[-1]
        end = lower_end if lower_end == upper_end or lower_end < upper_end else upper_end
        found.append(Band(start, end, lower, upper))
        if lower_end == end:
            lowers.pop()
        if upper_end == end:
            uppers.pop()
        start = end
    return found


@functools.lru_cache(maxsize=256)
def _side(a: int, b: int, constant: int) -> Side:
    """Return the line `a * x + b * y + constant = 0`, for an a that is not zero."""
    return Side((a, b, constant) if a > 0 else (-a, -b, -constant), fmpq(-b, a), fmpq(-constant, a))


def _by_power(polynomial: fmpq_mpoly, axis: int) -> dict[int, fmpq_poly]:
    """Return the coefficient of each power of x, as a polynomial in y."""
    rows: dict[int, fmpq_poly] = {}
    for exponents, coefficient in zip(polynomial.monoms(), polynomial.coeffs()):
        j = int(exponents[axis])
        if j not in rows:
            rows[j] = fmpq_poly()
        rows[j][exponents[1 - axis]] = coefficient
    return rows


def exact_message(kernel: Cells, function: Piecewise) -> Piecewise:
    """Return the integral over x of `kernel(x, y) * function(x)`.

    On a band the kernel is the sum of `w[j](y) * x**j`. With F[j] an antiderivative of `x**j * function(x)`, the band
    adds

        sum over j of w[j](y) * (F[j](upper(y)) - F[j](lower(y))),

    which is a polynomial in y until a side crosses a breakpoint of the function.
    """
    axis, primitives = kernel.names.index(function.name), _Primitives(function)
    jumps = []
    for polygon, polynomial in kernel.terms:
        weights = _by_power(polynomial, axis)
        for band in bands(polygon, axis):
            tick()
            jumps += primitives.along(band, band.upper, weights)
            jumps += [(y, -jump) for y, jump in primitives.along(band, band.lower, weights)]
    name = kernel.names[1 - axis]
    return Piecewise.from_jumps(name, kernel.box[name], jumps)


class _Primitives:
    """The antiderivatives of a function times the powers of x, along the sides of bands. Many bands share a side."""

    def __init__(self, function: Piecewise) -> None:
        self.function = function
        self.by_power: dict[int, list[fmpq_poly]] = {}
        self.on_side: dict[tuple[Halfspace, int, int], fmpq_poly] = {}

    def along(self, band: Band, side: Side, weights: dict[int, fmpq_poly]) -> list[tuple[fmpq, fmpq_poly]]:
        """Return the jumps of the antiderivative of a weight times the function, as (x, y) runs along a side."""
        points, (_, slope, offset) = self.function.points, side
        if not slope:
            if offset == points[0]:  # where the antiderivatives vanish
                return []
            value = self._weighted(side, bisect_left(points, offset, 1) - 1, weights)
            return [(band.start, value), (band.end, -value)] if value else []
        order = 1 if side.plane[1] < 0 else -1
        low, high = side.ends(band)[::order]
        first, last = bisect_right(points, low), bisect_left(points, high)
        starts = [band.start, *[(point - offset) / slope for point in points[first:last][::order]], band.end]
        values = [self._weighted(side, piece, weights) for piece in range(first - 1, last)[::order]]
        return list(zip(starts, [values[0], *map(fmpq_poly.__sub__, values[1:], values), -values[-1]]))

    def _weighted(self, side: Side, piece: int, weights: dict[int, fmpq_poly]) -> fmpq_poly:
        total = NOTHING
        for j, weight in weights.items():
            key = side.plane, piece, j
            if key not in self.on_side:
                tick()
                primitive, line = self._primitive(j)[piece], fmpq_poly([side.offset, side.slope])
                self.on_side[key] = primitive if line.is_gen() else primitive(line)
            term = self.on_side[key] if weight.is_one() else weight * self.on_side[key]
            total = total + term if total else term
        return total

    def _primitive(self, j: int) -> list[fmpq_poly]:
        if j not in self.by_power:
            moment = self.function
            if j:
                moment = Piecewise(moment.name, moment.points, [p.left_shift(j) for p in moment.polynomials])
            self.by_power[j] = moment.cumulative.polynomials
        return self.by_power[j]

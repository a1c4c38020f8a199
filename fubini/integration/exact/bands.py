"""Functions of two reals as bands, the form in which they carry a message along an edge.

Throughout, x is the real that is integrated out and y is the one that is left.
"""

from bisect import bisect_left, bisect_right
from typing import Any, NamedTuple

from flint import fmpq, fmpq_mpoly, fmpq_poly

from fubini.budget import tick
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.lines import NOTHING, Line
from fubini.model.polytopes import Halfspace, Polytope, cached_if_small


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
    chains: tuple[list[tuple[fmpq, Side]], ...] = [], []
    for j, (*normal, constant) in enumerate(polygon.halfspaces):
        a, b = normal[axis], normal[1 - axis]
        ends = [height for height, mask in zip(heights, polygon.masks) if mask >> j & 1] if a else ()
        if ends and ends[0] != ends[1]:
            plane = (a, b, constant) if a > 0 else (-a, -b, -constant)
            chains[a < 0].append((max(ends), Side(plane, fmpq(-b, a), fmpq(-constant, a))))
    lowers, uppers = (sorted(chain, reverse=True) for chain in chains)
    found, start = [], min(heights)
    while lowers:
        end = min(lowers[-1][0], uppers[-1][0])
        found.append(Band(start, end, lowers[-1][1], uppers[-1][1]))
        for chain in (lowers, uppers):
            if chain[-1][0] == end:
                chain.pop()
        start = end
    return found


def _by_power(polynomial: fmpq_mpoly, axis: int) -> dict[int, fmpq_poly]:
    """Return the coefficient of each power of x, as a polynomial in y."""
    rows: dict[int, list[Any]] = {}
    for exponents, coefficient in zip(polynomial.monoms(), polynomial.coeffs()):
        row, k = rows.setdefault(int(exponents[axis]), []), int(exponents[1 - axis])
        row += [0] * (k + 1 - len(row))
        row[k] = coefficient
    return {j: fmpq_poly(row) for j, row in rows.items()}


def exact_message(kernel: Cells, line: Line) -> Line:
    """Return the integral over x of `kernel(x, y) * line(x)`."""
    axis = kernel.names.index(line.name)
    primitives: dict[int, list[fmpq_poly]] = {}
    jumps = []
    for polygon, polynomial in kernel.terms:
        for j, weight in _by_power(polynomial, axis).items():
            if j not in primitives:
                moment = Line(line.name, line.points, [p.left_shift(j) for p in line.polynomials]) if j else line
                primitives[j] = moment.cumulative.polynomials
            for band in bands(polygon, axis):
                tick()
                jumps += _along(band, band.upper, weight, line.points, primitives[j])
                jumps += _along(band, band.lower, -weight, line.points, primitives[j])
    name = kernel.names[1 - axis]
    return Line.from_jumps(name, kernel.box[name], jumps)


def _along(
    band: Band, side: Side, weight: fmpq_poly, points: list[fmpq], primitive: list[fmpq_poly]
) -> list[tuple[fmpq, fmpq_poly]]:
    """Return the jumps of `weight(y) * primitive(x)` as (x, y) runs along a side of a band."""
    _, slope, offset = side
    if not slope:
        value = weight * primitive[bisect_left(points, offset, 1) - 1](offset)
        return [(band.start, value), (band.end, -value)] if value else []
    order = 1 if slope > 0 else -1
    low, high = side.ends(band)[::order]
    first, last = bisect_right(points, low), bisect_left(points, high)
    starts = [band.start, *[(point - offset) / slope for point in points[first:last][::order]], band.end]
    x = fmpq_poly([offset, slope])
    values = [weight * piece(x) for piece in primitive[first - 1 : last][::order]]
    return list(zip(starts, map(fmpq_poly.__sub__, [*values, NOTHING], [NOTHING, *values])))

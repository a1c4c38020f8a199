"""Rational piecewise polynomials of one real."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from operator import itemgetter
from typing import TypeAlias

from flint import fmpq, fmpq_poly

from fubini.circuits.encoding import Row
from fubini.integration.functions.curves.arithmetic import to_curve
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.merging import compress
from fubini.integration.functions.curves.tables import Table
from fubini.integration.functions.hexadecimal import read_breakpoints, read_integers, write_integers, write_rationals
from fubini.integration.functions.interface import Univariate
from fubini.integration.precision import FOR_DRAWS, Accuracy
from fubini.model.numbers import nearest_float
from fubini.model.terms import Box, Interval
from fubini.runtime.budget import tick

Piece: TypeAlias = tuple[fmpq, fmpq, fmpq_poly]
NOTHING, UNIT = fmpq_poly([]), fmpq_poly([1])


class Piecewise(Univariate):
    """The function of `name` that is `polynomials[i]` between `points[i]` and `points[i + 1]`, across its bounds."""

    is_exact = True
    points: list[fmpq]

    def __init__(self, name: str, points: list[fmpq], polynomials: list[fmpq_poly]) -> None:
        self.name, self.points, self.polynomials = name, points, polynomials

    @classmethod
    def joined(cls, name: str, start: fmpq, stretches: Iterable[tuple[fmpq, fmpq_poly]]) -> "Piecewise":
        """Return the function that has each polynomial up to its point, with equal neighbours merged."""
        points, polynomials = [start], list[fmpq_poly]()
        for end, polynomial in stretches:
            if polynomials and polynomial == polynomials[-1]:
                points[-1] = end
            else:
                points.append(end)
                polynomials.append(polynomial)
        return cls(name, points, polynomials)

    @classmethod
    def from_jumps(cls, name: str, bounds: Interval, jumps: list[tuple[fmpq, fmpq_poly]]) -> "Piecewise":
        """Return the sum of polynomials that each start at a point."""

        def stretches() -> Iterator[tuple[fmpq, fmpq_poly]]:
            position, total = bounds[0], NOTHING
            # Floats order nearly all the points, and far faster; the exact sort then has little left to do.
            nearly = sorted(jumps, key=lambda jump: nearest_float(jump[0])) if len(jumps) > 16 else jumps
            for point, jump in sorted(nearly, key=itemgetter(0)):
                if point != position:
                    tick()
                    yield point, total
                    if (position := point) == bounds[1]:
                        return
                total = total + jump if total else jump
            yield bounds[1], total

        return cls.joined(name, bounds[0], stretches())

    @classmethod
    def from_pieces(cls, name: str, bounds: Interval, pieces: Iterable[Piece]) -> "Piecewise":
        """Return the sum of polynomials on intervals that may overlap."""
        jumps = [jump for low, high, polynomial in pieces for jump in ((low, polynomial), (high, -polynomial))]
        return cls.from_jumps(name, bounds, jumps)

    @classmethod
    def enclosing(cls, function: Univariate) -> list["Piecewise"]:
        """Return the centre of any function of one real, and a bound on its error."""
        return [cls(function.name, list(function.points), polynomials) for polynomials in function.rationals()]

    @classmethod
    def decode(cls, box: Box, name: str, points: str, polynomials: list[str]) -> "Piecewise":
        """Return what `encode` wrote."""
        pieces = [fmpq_poly(numerators, unit) for unit, *numerators in map(read_integers, polynomials)]
        return cls(name, read_breakpoints(points, len(pieces), box[name]), pieces)

    def encode(self) -> Row:
        polynomials = [write_integers([p.denom(), *p.numer().coeffs()]) for p in self.polynomials]
        return ["line", self.name, write_rationals(self.points), polynomials]

    def rounded(self, accuracy: Accuracy) -> Curve:
        return to_curve(self.name, self.points, self.polynomials, accuracy)

    def rationals(self) -> tuple[list[fmpq_poly], list[fmpq_poly]]:
        return self.polynomials, [NOTHING] * len(self.polynomials)

    def tables(self) -> Iterator[Table]:
        return (Table(compress(self.rounded(accuracy), accuracy)) for accuracy in FOR_DRAWS.roundings)

    @property
    def degree(self) -> int:
        return max(map(fmpq_poly.degree, self.polynomials))

    def pieces(self, low: fmpq | None = None, high: fmpq | None = None) -> list[Piece]:
        """Return the pieces, or their parts within an interval inside the bounds."""
        if low is None or high is None:
            return list(zip(self.points, self.points[1:], self.polynomials))
        first, last = bisect_right(self.points, low), bisect_left(self.points, high)
        inner = self.points[first:last]
        return list(zip([low, *inner], [*inner, high], self.polynomials[first - 1 : last]))

    def renamed(self, name: str) -> "Piecewise":
        return Piecewise(name, self.points, self.polynomials)

    def cropped(self, bounds: Interval) -> "Piecewise":
        """Return the function on narrower bounds."""
        return Piecewise.joined(
            self.name, bounds[0], [(high, polynomial) for _, high, polynomial in self.pieces(*bounds)]
        )

    def scaled(self, factor: fmpq) -> "Piecewise":
        """Return the product with a number."""
        return Piecewise(self.name, self.points, [polynomial * factor for polynomial in self.polynomials])

    def stretched(self, factor: fmpq) -> "Piecewise":
        """Move each breakpoint to `factor * point`, and compose each polynomial with `y / factor`."""
        inverse, order = fmpq_poly([0, 1 / factor]), 1 if factor > 0 else -1
        points = [point * factor for point in self.points]
        return Piecewise(self.name, points[::order], [polynomial(inverse) for polynomial in self.polynomials[::order]])

    def combine(self, other: "Piecewise", operation: Callable[[fmpq_poly, fmpq_poly], fmpq_poly]) -> "Piecewise":
        """Return a sum or a product."""
        return Piecewise.joined(self.name, self.points[0], self._overlay(other, operation))

    def _overlay(
        self, other: "Piecewise", operation: Callable[[fmpq_poly, fmpq_poly], fmpq_poly]
    ) -> Iterator[tuple[fmpq, fmpq_poly]]:
        theirs = zip(other.points[1:], other.polynomials)
        their_end, their_polynomial = next(theirs)
        for end, polynomial in zip(self.points[1:], self.polynomials):
            tick()
            while end != their_end and their_end < end:
                tick()
                yield their_end, operation(polynomial, their_polynomial)
                their_end, their_polynomial = next(theirs)
            yield end, operation(polynomial, their_polynomial)
            if end == their_end:
                their_end, their_polynomial = next(theirs, (end, NOTHING))

    def spliced(self, point: fmpq, above: "Piecewise") -> "Piecewise":
        """Return this function up to a point strictly inside the bounds, and another from there on."""
        last, first = bisect_left(self.points, point), bisect_right(above.points, point)
        ends = [*self.points[1:last], point, *above.points[first:]]
        return Piecewise.joined(
            self.name, self.points[0], zip(ends, self.polynomials[:last] + above.polynomials[first - 1 :])
        )

    @cached_property
    def cumulative(self) -> "Piecewise":
        """The integral from the lower bound."""
        polynomials, before = [], NOTHING
        for low, polynomial in zip(self.points, self.polynomials):
            tick()
            primitive = polynomial.integral()
            step = before(low) - primitive(low)
            polynomials.append(before := primitive + step if step else primitive)
        return Piecewise(self.name, self.points, polynomials)

    def __call__(self, point: fmpq) -> fmpq:
        return self.polynomials[bisect_right(self.points, point, 1, len(self.polynomials)) - 1](point)

    def integral(self, low: fmpq | None = None, high: fmpq | None = None) -> fmpq:
        """Return the sum of `P(end) - P(start)` over the pieces, where P is an antiderivative of each."""
        if low is not None and high is not None:
            return self.cumulative(high) - self.cumulative(low)
        total = fmpq(0)
        for start, end, polynomial in zip(self.points, self.points[1:], self.polynomials):
            if polynomial:
                tick()
                primitive = polynomial.integral()
                total += primitive(end) - primitive(start)
        return total


def constant_one(name: str, bounds: Interval) -> Piecewise:
    """Return the function that is one."""
    return Piecewise(name, list(bounds), [UNIT])

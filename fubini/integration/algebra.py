"""Sums, products and integrals of the values of nodes, whatever their kind.

A value is exact for as long as that is cheap. A function of one real that has grown heavy is rounded to a curve, and
whatever it meets is rounded with it. Where a curve must enter a function of several reals, it does so as an enclosure.
"""

import functools
import math
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from flint import fmpq

from fubini.balls import Ball, Number
from fubini.integration.enclosures import Enclosure, enclose, release
from fubini.integration.exact.bands import exact_message
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.lines import NOTHING, UNIT, Line
from fubini.integration.exact.polynomials import on_axis, times
from fubini.integration.floating import arithmetic
from fubini.integration.floating.accuracy import Accuracy
from fubini.integration.floating.curves import Curve
from fubini.integration.floating.fitting import compress
from fubini.integration.floating.kernels import Kernel
from fubini.integration.floating.messages import message
from fubini.integration.floating.monomials import Monomials
from fubini.model.polytopes import cuboid, opposite
from fubini.model.terms import Box, Interval

Value: TypeAlias = fmpq | Ball | Line | Curve | Cells | Enclosure

_PATIENCE, _WIDE_PATIENCE = 24, 400  # pieces
_BITS_PER_PIECE = 6000  # a line with more is as costly as one with more pieces
_OVERHEAD_BITS = 64  # what a coefficient costs however short it is
_MAX_BITS = 20_000_000  # in any line that is not rounded
_MAX_LATTICE = 50_000  # points
_MANY_TERMS = 12  # overlapping cells in a plane that are worth an overlay
_MAX_KERNEL_DEGREE = 24  # beyond it, monomials in floats cancel too much


def names_of(value: Value) -> tuple[str, ...]:
    """Return the reals that a value is a function of."""
    return () if isinstance(value, fmpq | Ball) else value.names


def is_zero(value: Value) -> bool:
    """Tell whether a value is known to be the number zero."""
    return isinstance(value, fmpq | Ball) and not value


def constant_line(name: str, bounds: Interval) -> Line:
    """Return the function that is one."""
    return Line(name, list(bounds), [UNIT])


class Algebra:
    """The operations, at one accuracy; None is exact.

    A line is rounded once it has more than `patience` pieces. One of a `wide` real, which will enter a function of
    several, stays exact for much longer, since an enclosure would cost more than its pieces.
    """

    def __init__(
        self, box: Box, accuracy: Accuracy | None, wide: Collection[str] = (), patience: int = _PATIENCE
    ) -> None:
        self.box, self.accuracy, self.wide, self.patience = box, accuracy, wide, patience
        self._curves: WeakKeyDictionary[Line, Curve] = WeakKeyDictionary()
        self._kernels: tuple[WeakKeyDictionary[Cells, Kernel], ...] = WeakKeyDictionary(), WeakKeyDictionary()

    def curve(self, value: Line | Curve) -> Curve:
        """Return a function of one real in floats."""
        if isinstance(value, Curve):
            return value
        assert self.accuracy
        if value not in self._curves:
            self._curves[value] = arithmetic.to_curve(value, self.accuracy)
        return self._curves[value]

    def lightened(self, value: Value) -> Value:
        """Return a value in the form in which it is cheapest to use further."""
        if isinstance(value, Cells) and len(value.names) == 2 and len(value.terms) > _MANY_TERMS:
            # Few lines make few cells. On lines in general position an overlay would square their number.
            lines = {max(h, opposite(h)) for polygon, _ in value.terms for h in polygon.facets()}
            if len(lines) ** 2 > 8 * len(value.terms):
                return value
            return min(value, value.overlaid(), key=lambda cells: len(cells.terms))
        if self.accuracy and (isinstance(value, Curve) or (isinstance(value, Line) and self._is_heavy(value))):
            return compress(self.curve(value), self.accuracy)
        return value

    def _is_heavy(self, line: Line, for_message: bool = False) -> bool:
        """Tell whether the next exact step on a line would cost more than one in floats."""
        pieces, terms = len(line.polynomials), line.degree + 1
        bits = max([polynomial.denom().bit_length() for polynomial in line.polynomials[:: 1 + pieces // 4]])
        size = pieces * terms * (bits + _OVERHEAD_BITS)
        if pieces <= 4 and bits <= 32 * terms:  # the volumes of orderings, whose zeros of high order floats dread
            return size > _MAX_BITS
        patience = _WIDE_PATIENCE if line.name in self.wide else self.patience
        if pieces <= patience and size <= _BITS_PER_PIECE * patience:
            return False
        # On a coarse lattice breakpoints coincide rather than multiply, so sums and products stay cheap. Even messages
        # are worth it for a wide real, and for separate bumps, as in subset sums, which never merge.
        lattice = math.lcm(*[int(point.q) for point in line.points[:64]]) * (line.points[-1] - line.points[0])
        if line.name in self.wide or line.polynomials.count(NOTHING) >= 4:
            return lattice > _MAX_LATTICE or size > _MAX_BITS
        return lattice > _MAX_LATTICE or size > _MAX_BITS / 10 or for_message

    def multiply(self, left: Value, right: Value) -> Value:
        """Return a product."""
        if len(names_of(left)) < len(names_of(right)):
            left, right = right, left
        if isinstance(right, fmpq | Ball):
            return self._scale(left, right)
        if isinstance(left, Line | Curve) and isinstance(right, Line | Curve) and left.name == right.name:
            if isinstance(left, Line) and isinstance(right, Line):
                return left.combine(right, times)
            left, right = (right, left) if isinstance(left, Line) else (left, right)
            weight = Monomials.of(right, self.rounding.dtype) if isinstance(right, Line) else None
            return arithmetic.multiply(self.curve(left), weight or self.curve(right), self.rounding)
        if not isinstance(left, Line | Cells) or not isinstance(right, Line | Cells):
            return self._enclosed(self.multiply, left, right)
        return _cells(left).times_line(right) if isinstance(right, Line) else _cells(left).times(right)

    def _scale(self, value: Value, factor: Number) -> Value:
        if isinstance(value, fmpq | Ball):
            return value * factor
        if is_zero(factor):
            return fmpq(0)
        if isinstance(factor, fmpq) and isinstance(value, Line | Cells):
            return value if factor == 1 else value.scaled(factor)
        if isinstance(value, Line | Curve):
            return value if factor == fmpq(1) else arithmetic.scale(self.curve(value), factor)
        return self._enclosed(self.multiply, value, factor)

    def add(self, left: Value, right: Value) -> Value:
        """Return a sum."""
        if len(names_of(left)) < len(names_of(right)):
            left, right = right, left
        if is_zero(right):
            return left
        if isinstance(left, fmpq | Ball):
            return left + right  # type: ignore[operator]
        if isinstance(right, fmpq | Ball):
            name = left.names[0]
            right = self._scale(constant_line(name, self.box[name]), right)
        if isinstance(left, Line | Curve) and isinstance(right, Line | Curve) and left.name == right.name:
            if isinstance(left, Line) and isinstance(right, Line):
                return left.combine(right, operator.add)
            return arithmetic.add(self.curve(left), self.curve(right), self.rounding)
        if not isinstance(left, Line | Cells) or not isinstance(right, Line | Cells):
            return self._enclosed(self.add, left, right)
        return _cells(left).plus(_cells(right))

    def product(self, values: Sequence[Value]) -> Value:
        """Return the product of any number of values."""
        return functools.reduce(self.multiply, values) if values else fmpq(1)

    def sum(self, values: Sequence[Value]) -> Value:
        """Return the sum of any number of values."""
        return functools.reduce(self.add, values) if values else fmpq(0)

    def contract(self, values: Iterable[Value], names: Collection[str]) -> Value:
        """Integrate a product over some reals, multiplying only the factors that each of them touches."""
        factors, remaining = list(values), sorted(names)
        while remaining:
            name = min(remaining, key=lambda n: _reach(factors, n)) if len(remaining) > 1 else remaining[0]
            remaining.remove(name)
            touching = [factor for factor in factors if name in names_of(factor)]
            factors = [factor for factor in factors if name not in names_of(factor)]
            factors.append(self._integrate(touching, name))
        numbers = [factor for factor in factors if isinstance(factor, fmpq | Ball)]
        return self.product([*[factor for factor in factors if names_of(factor)], self.product(numbers)])

    def _integrate(self, factors: list[Value], name: str) -> Value:
        if not factors:
            return self.box[name][1] - self.box[name][0]
        narrow = [factor for factor in factors if len(names_of(factor)) == 1]
        wide = sorted([factor for factor in factors if len(names_of(factor)) > 1], key=_size)
        if len({other for factor in wide for other in names_of(factor)}) > 2:
            return self._eliminate(self.product([wide[0], *narrow, *wide[1:]]), name)
        density: Any = self.product(narrow)
        if not wide:
            return density.integral()  # type: ignore[no-any-return]
        kernel = self.product(wide)
        if isinstance(kernel, Cells):
            density = density if narrow else constant_line(name, kernel.box[name])
            return self.message(kernel, density) if kernel.terms else fmpq(0)
        exact = Algebra(self.box, None)  # this one would round a heavy line, which an enclosure cannot hold
        return self._enclosed(lambda *parts: exact._integrate(list(parts), name), kernel, *narrow)

    def message(self, kernel: Cells, density: Line | Curve) -> Value:
        """Return the integral of a function of two reals times one of the real that is integrated."""
        if self.accuracy and isinstance(density, Line) and _is_light(kernel) and self._is_heavy(density, True):
            density = compress(self.curve(density), self.accuracy)
        if isinstance(density, Line):
            return exact_message(kernel, density)
        if not _is_light(kernel):
            return self._enclosed(self.message, kernel, density)
        axis = kernel.names.index(density.name)
        if kernel not in self._kernels[axis]:
            self._kernels[axis][kernel] = Kernel(kernel.overlaid(), axis, density.dtype)
        return message(self._kernels[axis][kernel], density, self.rounding)

    def _eliminate(self, value: Value, name: str) -> Value:
        if isinstance(value, Cells):
            return value.integrate(name)
        return self._enclosed(lambda part: self._eliminate(part, name), value)

    def _enclosed(self, operation: Callable[..., Value], *operands: Value) -> Value:
        """Apply an exact operation to the centres of the operands, and to their upper bounds."""
        enclosures = [enclose(operand) for operand in operands]
        centre, upper = operation(*[e.centre for e in enclosures]), operation(*[e.upper for e in enclosures])
        return release(Enclosure(centre, upper), self.rounding)  # type: ignore[arg-type]

    @property
    def rounding(self) -> Accuracy:
        """The accuracy, where there is a curve."""
        assert self.accuracy, "nothing is rounded in exact arithmetic"
        return self.accuracy


def _cells(value: Line | Cells) -> Cells:
    if isinstance(value, Cells):
        return value
    name = value.name
    terms = [(cuboid([name], {name: (low, high)}), on_axis(p, 0, 1)) for low, high, p in value.pieces() if p]
    return Cells({name: value.bounds}, terms, disjoint=True)


def _size(value: Value) -> int:
    return len(value.terms) if isinstance(value, Cells) else _size(value.centre) if isinstance(value, Enclosure) else 0


def _reach(factors: Iterable[Value], name: str) -> int:
    return len({other for factor in factors if name in names_of(factor) for other in names_of(factor)})


def _is_light(kernel: Cells) -> bool:
    return all(polynomial.total_degree() <= _MAX_KERNEL_DEGREE for _, polynomial in kernel.terms)

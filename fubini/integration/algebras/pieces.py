"""The algebra of piecewise polynomials, whose every rounded value carries a bound on its error.

A value is exact for as long as that is cheap. A function of one real that has grown heavy is rounded to a curve, and
whatever it meets is rounded with it. Where a curve must enter a function of several reals, it does so as an enclosure.
"""

import math
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, cast
from weakref import WeakKeyDictionary

from flint import fmpq, fmpq_poly

from fubini.circuits import nodes
from fubini.circuits.nodes import Node
from fubini.geometry.polytopes import opposite
from fubini.integration.algebras import powers, sums
from fubini.integration.algebras.interface import Algebra, Fusion, Summand
from fubini.integration.functions import Ball, Number, Univariate, Value, is_exact, is_zero, names_of
from fubini.integration.functions.cells.bands import exact_message
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.cells.conditionals import draw_alone, draw_given
from fubini.integration.functions.cells.explicit import explicit_cells
from fubini.integration.functions.chains.dyadic import Dyadic
from fubini.integration.functions.chains.steps import Steps
from fubini.integration.functions.curves import arithmetic
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.kernels import Kernel
from fubini.integration.functions.curves.merging import compress
from fubini.integration.functions.curves.messages import message
from fubini.integration.functions.curves.monomials import Monomials
from fubini.integration.functions.enclosures import Enclosure, enclose, release
from fubini.integration.functions.piecewise import NOTHING, Piecewise, constant_one
from fubini.integration.functions.regions.region import Region, exact_region_of, region_of
from fubini.integration.functions.values import size_of
from fubini.integration.precision import FOR_DRAWS, Accuracy
from fubini.model.numbers import Array, Columns, Random
from fubini.model.polynomials import times
from fubini.model.terms import Atom, Box, Polynomial, own_reals
from fubini.model.variables import Variables
from fubini.runtime.workers import Spread, serial

_PATIENCE, _WIDE_PATIENCE = 24, 400  # pieces, at which an exact step costs as much as one in floats, or as an enclosure
_COMPILED_PATIENCE = 8  # and as one in the compiled loops
_FEW_STEPS = 12  # of a step function, each of which costs a tenth of a product of curves
_BITS_PER_PIECE = 6000  # a function with more is as costly as one with more pieces
_OVERHEAD_BITS = 64  # what a coefficient costs however short it is
_MAX_BITS = 20_000_000  # in any function that is not rounded: an exact step on it takes about 50 ms
_MAX_LATTICE = 50_000  # points of a lattice, beyond which breakpoints rarely coincide
_MANY_TERMS = 12  # overlapping cells in a plane that are worth an overlay
_MAX_KERNEL_DEGREE = 48  # of a message in floats, whose cost is its cube


class Pieces(Algebra):
    """The operations on rationals, balls, piecewise polynomials, curves, cells and enclosures.

    A function is rounded once it has more than `patience` pieces. One of a `wide` real, which will enter a function of
    several, stays exact for much longer, since an enclosure would cost more than its pieces.
    """

    patience, dead_ends = _PATIENCE, 1e-3

    def __init__(
        self, variables: Variables, accuracy: Accuracy | None, spread: Spread = serial, wide: Collection[str] = ()
    ) -> None:
        self.variables, self.accuracy, self.spread, self.wide = variables, accuracy, spread, wide
        self.box = cast(Box, variables)  # a real is the pair of its ends
        self._curves: WeakKeyDictionary[Univariate, Curve] = WeakKeyDictionary()
        self._kernels: tuple[WeakKeyDictionary[Cells, Kernel], ...] = WeakKeyDictionary(), WeakKeyDictionary()
        self._steps = Steps(accuracy) if accuracy and accuracy.compiled and not wide else None
        if self._steps:
            self.patience = _COMPILED_PATIENCE

    def leaf(self, term: Polynomial) -> Value:
        if not term.degree:
            return term.coefficients.get((), fmpq(0))
        (name, *others), polynomial = sorted(own_reals(term)), fmpq_poly()
        if others:
            return explicit_cells(nodes.Polynomial(term), self.box)
        for monomial, coefficient in term.coefficients.items():
            polynomial[monomial[0][1] if monomial else 0] = coefficient
        return Piecewise(name, list(self.box[name]), [polynomial])

    def select(self, atom: Atom, then: Value, otherwise: Value) -> Value:
        name = atom.form[0][0]
        if len(atom.form) == 1 and all(is_exact(v) and names_of(v) in ((), (name,)) for v in (then, otherwise)):
            below, above = (cast(Piecewise, self.univariate(value, name)) for value in (then, otherwise))
            return below.spliced(atom.bound, above)
        sides = zip((then, otherwise), (True, False))
        return self.sum([self.multiply(self._indicator(atom, holds), v) for v, holds in sides if not is_zero(v)])

    def _indicator(self, atom: Atom, holds: bool) -> Value:
        if len(atom.form) == 1:
            return self.select(atom, fmpq(holds), fmpq(not holds))
        return explicit_cells(nodes.indicator(atom, holds), self.box)

    def fuse(self, node: Node) -> Fusion | None:
        if not node.explicit:
            if type(node) is not nodes.Integral or node.scope:
                return None
            region = self.region(node)
            return Fusion((), lambda _: region.integrate()[0]) if region else sums.fuse(self, node)
        if len(node.scope) > 1:
            return Fusion((), lambda _: explicit_cells(node, self.box))
        is_high = node.degree > nodes.HIGH_DEGREE and type(node) in (nodes.Product, nodes.Polynomial)
        return powers.fuse(self, node) if is_high and self.accuracy and node.scope.isdisjoint(self.wide) else None

    def region(self, node: Node, to_draw: bool = False) -> Region | None:
        if to_draw or (self.accuracy and self.accuracy.is_first):
            return region_of(node, self.box, self.spread)
        return None if self.accuracy else exact_region_of(node, self.box)

    def convolve(self, summands: Sequence[Summand], name: str) -> Value:
        return sums.convolve(self, summands, name)

    def complement(self, outside: Univariate, summands: Sequence[Summand], index: int) -> Univariate:
        return sums.complement(self, outside, summands, index)

    def univariate(self, value: Value, name: str) -> Univariate:
        if isinstance(value, Piecewise | Curve):
            return value
        one = constant_one(name, self.box[name])
        return one.scaled(fmpq(0)) if is_zero(value) else cast(Univariate, self._scale(one, cast(Number, value)))

    def draw(self, factors: Sequence[Value], name: str, given: Columns, count: int, generator: Random) -> Array:
        density = self.univariate(self.product([factor for factor in factors if len(names_of(factor)) < 2]), name)
        kernel = self.product([f.centre if isinstance(f, Enclosure) else f for f in factors if len(names_of(f)) > 1])
        if isinstance(kernel, Cells):
            return draw_given(kernel, name, [density], given, generator)
        return draw_alone(density, count, generator)

    def draw_summands(self, summands: Sequence[Summand], totals: Array, generator: Random) -> list[Array]:
        return sums.draw([Pieces(self.variables, each) for each in FOR_DRAWS.roundings], summands, totals, generator)

    def curve(self, value: Univariate) -> Curve:
        """Return a function of one real in floats."""
        if isinstance(value, Curve):
            return value
        if value not in self._curves:
            self._curves[value] = value.rounded(self.rounding)
        return self._curves[value]

    def lightened(self, value: Value) -> Value:
        if isinstance(value, Cells) and len(value.names) == 2 and len(value.terms) > _MANY_TERMS:
            # Few lines make few cells. On lines in general position an overlay would square their number.
            lines = {max(h, opposite(h)) for polygon, _ in value.terms for h in polygon.facets()}
            if len(lines) ** 2 > 8 * len(value.terms):
                return value
            return min(value, value.overlaid(), key=lambda cells: len(cells.terms))
        if isinstance(value, Dyadic):  # it was merged as it was made
            return value
        if self.accuracy and (isinstance(value, Curve) or (isinstance(value, Piecewise) and self.is_heavy(value))):
            return compress(self.curve(value), self.accuracy)
        return value

    def is_heavy(self, function: Piecewise, for_message: bool = False) -> bool:
        """Tell whether the next exact step on a function would cost more than one in floats."""
        pieces, terms = len(function.polynomials), function.degree + 1
        bits = max([polynomial.denom().bit_length() for polynomial in function.polynomials[:: 1 + pieces // 4]])
        size = pieces * terms * (bits + _OVERHEAD_BITS)
        if pieces <= 4 and bits <= 32 * terms:  # the volumes of orderings, whose zeros of high order floats dread
            return size > _MAX_BITS
        patience = _WIDE_PATIENCE if function.name in self.wide else self.patience
        if pieces <= patience and size <= _BITS_PER_PIECE * patience:
            return False
        # On a coarse lattice breakpoints coincide rather than multiply, so sums and products stay cheap. Even messages
        # are worth it for a wide real, and for separate bumps, as in subset sums, which never merge.
        lattice = math.lcm(*[int(point.q) for point in function.points[:64]]) * (
            function.points[-1] - function.points[0]
        )
        if function.name in self.wide or function.polynomials.count(NOTHING) >= 4:
            return lattice > _MAX_LATTICE or size > _MAX_BITS
        return lattice > _MAX_LATTICE or size > _MAX_BITS / 10 or for_message

    def multiply(self, left: Value, right: Value) -> Value:
        if len(names_of(left)) < len(names_of(right)):
            left, right = right, left
        if isinstance(right, fmpq | Ball):
            return self._scale(left, right)
        if isinstance(left, Piecewise | Curve) and isinstance(right, Piecewise | Curve) and left.name == right.name:
            if isinstance(left, Piecewise) and isinstance(right, Piecewise):
                return left.combine(right, times)
            left, right = (right, left) if isinstance(left, Piecewise) or isinstance(right, Dyadic) else (left, right)
            if self._steps and isinstance(left, Dyadic) and (product := self._steps.multiply(left, right)):
                return product
            weight = None
            if isinstance(right, Piecewise):
                weight = Monomials.of(right.points, right.polynomials, self.rounding.dtype)
            return arithmetic.multiply(self.curve(left), weight or self.curve(right), self.rounding)
        if not isinstance(left, Piecewise | Cells) or not isinstance(right, Piecewise | Cells):
            return self._enclosed(self.multiply, left, right)
        return _cells(left).times_piecewise(right) if isinstance(right, Piecewise) else _cells(left).times(right)

    def _scale(self, value: Value, factor: Number) -> Value:
        if isinstance(value, fmpq | Ball):
            return value * factor
        if is_zero(factor):
            return fmpq(0)
        if isinstance(factor, fmpq) and isinstance(value, Piecewise | Cells):
            return value if factor == 1 else value.scaled(factor)
        if isinstance(value, Piecewise | Curve):
            return value if factor == fmpq(1) else arithmetic.scale(self.curve(value), factor)
        return self._enclosed(self.multiply, value, factor)

    def add(self, left: Value, right: Value) -> Value:
        if len(names_of(left)) < len(names_of(right)):
            left, right = right, left
        if is_zero(right):
            return left
        if isinstance(left, fmpq | Ball):
            return left + right  # type: ignore[operator]
        if isinstance(right, fmpq | Ball):
            right = self.univariate(right, left.names[0])
        if isinstance(left, Piecewise | Curve) and isinstance(right, Piecewise | Curve) and left.name == right.name:
            if isinstance(left, Piecewise) and isinstance(right, Piecewise):
                return left.combine(right, operator.add)
            return arithmetic.add(self.curve(left), self.curve(right), self.rounding)
        if not isinstance(left, Piecewise | Cells) or not isinstance(right, Piecewise | Cells):
            return self._enclosed(self.add, left, right)
        return _cells(left).plus(_cells(right))

    def integrate(self, factors: list[Value], name: str) -> Value:
        narrow = [factor for factor in factors if len(names_of(factor)) == 1]
        wide = sorted([factor for factor in factors if len(names_of(factor)) > 1], key=size_of)
        if len({other for factor in wide for other in names_of(factor)}) > 2:
            return self._eliminate(self.product([wide[0], *narrow, *wide[1:]]), name)
        if not wide:
            return self._total(narrow)
        kernel = self.product(wide)
        if isinstance(kernel, Cells):
            density: Any = self.product(narrow) if narrow else constant_one(name, kernel.box[name])
            return self.message(kernel, density) if kernel.terms else fmpq(0)
        exact = Pieces(self.variables, None)  # this one would round a heavy function, which an enclosure cannot hold
        return self._enclosed(lambda *parts: exact.integrate(list(parts), name), kernel, *narrow)

    def _total(self, factors: list[Any]) -> Value:
        """Integrate functions of one real. A few steps only pick intervals of the rest, which forms no product."""
        *others, last = factors
        if others and isinstance(last, Piecewise) and last.size <= _FEW_STEPS and last.degree < 1:
            density = cast(Univariate, self.product(others))
            return sum([density.integral(low, high) * p[0] for low, high, p in last.pieces() if p], fmpq(0))
        return cast(Univariate, self.product(factors)).integral()

    def message(self, kernel: Cells, density: Piecewise | Curve) -> Value:
        """Return the integral of a function of two reals times one of the real that is integrated."""
        if self.accuracy and isinstance(density, Piecewise) and _is_light(kernel) and self.is_heavy(density, True):
            density = compress(self.curve(density), self.accuracy)
        if isinstance(density, Piecewise):
            return exact_message(kernel, density)
        if not _is_light(kernel):
            return self._enclosed(self.message, kernel, density)
        if self._steps and (result := self._steps.message(kernel, density)):
            return result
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


def _cells(value: Piecewise | Cells) -> Cells:
    return value if isinstance(value, Cells) else Cells.of(value)


def _is_light(kernel: Cells) -> bool:
    return all(polynomial.total_degree() <= _MAX_KERNEL_DEGREE for _, polynomial in kernel.terms)

"""Rational piecewise polynomials of several reals."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx

from fubini.circuits.encoding import Row, require
from fubini.geometry.polytopes import Halfspace, Polytope, cached_if_small, clip, coprime, cuboid, opposite, split
from fubini.integration.choices import exact_log, signed_log
from fubini.integration.functions.cells.patches import Patch
from fubini.integration.functions.hexadecimal import read_integers, read_rationals, write_integers, write_rationals
from fubini.integration.functions.interface import Function
from fubini.integration.functions.piecewise import Piecewise
from fubini.integration.precision import DRAW_TOLERANCE
from fubini.model.arithmetic import MAX_DEGREE
from fubini.model.numbers import TINY, Array, Columns, binary_value
from fubini.model.polynomials import context, on_axis, substituted, times
from fubini.model.terms import Box
from fubini.runtime.budget import tick
from fubini.runtime.walk import Recursion, run

Cell = tuple[Polytope, fmpq_mpoly]


class Cells(Function):
    """A sum of polynomials on polytopes, which may overlap unless `disjoint`. The axes are the box's reals, sorted."""

    is_exact, names, size = True, tuple[str, ...](), 0

    def __init__(self, box: Box, terms: Iterable[Cell], disjoint: bool = False) -> None:
        self.box, self.names, self.disjoint = box, tuple(sorted(box)), disjoint
        merged: dict[Polytope, fmpq_mpoly] = {}
        for polytope, polynomial in terms:
            merged[polytope] = merged[polytope] + polynomial if polytope in merged else polynomial
        self.terms = [term for term in merged.items() if term[1]]
        self.size = len(self.terms)

    @classmethod
    def of(cls, function: Piecewise) -> "Cells":
        """Return a function of one real as cells."""
        name = function.name
        terms = [(cuboid([name], {name: (low, high)}), on_axis(p, 0, 1)) for low, high, p in function.pieces() if p]
        return cls({name: function.bounds}, terms, disjoint=True)

    @classmethod
    def decode(cls, box: Box, names: list[str], disjoint: bool, terms: list[Row]) -> "Cells":
        """Return what `encode` wrote."""
        require(len(names) > 1 and names == sorted(set(names)), "the reals of some cells are out of order")
        whole, ring, cells = cuboid(names, box), context(len(names)), []
        for facets, monomials, coefficients in terms:
            halfspaces = tuple([tuple(read_integers(facet)) for facet in facets])
            require(all(len(h) == len(names) + 1 and any(h[:-1]) for h in halfspaces), "a facet is not a halfspace")
            require(all(0 <= k <= MAX_DEGREE for m in monomials for k in m), "a power is out of range")
            polynomial = ring.from_dict(dict(zip(map(tuple, monomials), read_rationals(coefficients), strict=True)))
            if polytope := clip(whole, halfspaces):
                cells.append((polytope, polynomial))
        return cls({name: box[name] for name in names}, cells, bool(disjoint))

    def encode(self) -> Row:
        facets = [list(map(write_integers, cell.facets())) for cell, _ in self.terms]
        polynomials = [([list(map(int, m)) for m in p.monoms()], write_rationals(p.coeffs())) for _, p in self.terms]
        return ["cells", list(self.names), self.disjoint, [[f, *p] for f, p in zip(facets, polynomials)]]

    def patches(self) -> list[Patch]:
        """Return the function in floats, on cells that do not overlap."""
        return [Patch(*term) for term in self.overlaid().terms]

    def logs(self, columns: Columns) -> Array:
        """Evaluate in floats, and again in rationals where the error may exceed `DRAW_TOLERANCE` of the value."""
        points = np.array([columns[name] for name in self.names])
        logs = np.full(points.shape[1], -np.inf, complex)
        for patch in self.patches():
            tick()
            rows = patch.holds(points).nonzero()[0]
            (values,), errors = patch.along(points[:, rows], None)
            logs[rows] = signed_log(values) + patch.log_scale
            unsure = rows[errors + TINY > DRAW_TOLERANCE * abs(values)]
            logs[unsure] = [exact_log(patch.polynomial(*map(binary_value, point))) for point in points[:, unsure].T]
        return logs

    def scaled(self, factor: fmpq) -> "Cells":
        """Return the product with a number."""
        return Cells(self.box, [(polytope, polynomial * factor) for polytope, polynomial in self.terms], self.disjoint)

    def widened(self, box: Box) -> "Cells":
        """Return the same function, of more reals."""
        if len(box) == len(self.box):
            return self
        whole = cuboid(sorted(box), box)
        terms = [(clip(whole, halfspaces), polynomial) for halfspaces, polynomial in self._placed(sorted(box))]
        return Cells(box, terms, self.disjoint)  # type: ignore[arg-type]

    def _placed(self, names: Sequence[str]) -> list[tuple[tuple[Halfspace, ...], fmpq_mpoly]]:
        """Return the facets and the polynomial of each term, in a space with more axes."""
        axes = tuple(map(names.index, self.names))
        ring, moves = context(len(names)), dict(enumerate(axes))
        same = len(names) == len(axes)
        return [
            (_placed_facets(polytope, axes, len(names)), p if same else p.project_to_context(ring, moves))  # type: ignore[arg-type]
            for polytope, p in self.terms
        ]

    def plus(self, other: "Cells") -> "Cells":
        """Return a sum."""
        box = self.box | other.box
        return Cells(box, self.widened(box).terms + other.widened(box).terms)

    def times(self, other: "Cells") -> "Cells":
        """Return a product.

        Each pair of terms, p on P and q on Q, gives `p * q` on the intersection of P and Q.
        """
        if len(other.terms) > len(self.terms):
            return other.times(self)
        box = self.box | other.box
        theirs, terms = other._placed(sorted(box)), []
        for polytope, polynomial in self.widened(box).terms:
            for halfspaces, factor in theirs:
                tick()
                if common := clip(polytope, halfspaces):
                    terms.append((common, times(polynomial, factor)))
        return Cells(box, terms, self.disjoint and other.disjoint)

    def times_piecewise(self, function: Piecewise) -> "Cells":
        """Return the product with a function of one real."""
        wide = self.widened(self.box | {function.name: function.bounds})
        axis, dimension = wide.names.index(function.name), len(wide.names)
        converted: dict[int, fmpq_mpoly] = {}
        terms = []
        for polytope, polynomial in wide.terms:
            pieces = function.pieces(*polytope.extent(axis))
            for low, high, piece in pieces:
                tick()
                part = clip(polytope, _slab(low, high, axis, dimension)) if piece and len(pieces) > 1 else polytope
                if piece and part:
                    if id(piece) not in converted:
                        converted[id(piece)] = on_axis(piece, axis, dimension)
                    terms.append((part, times(polynomial, converted[id(piece)])))
        return Cells(wide.box, terms, self.disjoint)

    def integrate(self, name: str) -> "Cells":
        """Integrate one real out: each facet that bounds it casts the antiderivative there onto its shadow.

        With P an antiderivative along the real, and a facet written as `x = h(y)`, a term becomes

            sum over upper facets of P(h(y), y) - sum over lower facets of P(h(y), y),

        each on the projection of its facet. The results overlap.
        """
        axis = self.names.index(name)
        box = {other: bounds for other, bounds in self.box.items() if other != name}
        whole = cuboid(sorted(box), box)
        # Neighbouring cells meet on a plane, so summing first saves most substitutions.
        on_facets: dict[tuple[Halfspace, Polytope], fmpq_mpoly] = {}
        for polytope, polynomial in self.terms:
            tick()
            primitive = polynomial.integral(axis)
            for plane, is_upper, shadow in _shadows(polytope, axis, whole):
                before = on_facets.get((plane, shadow))
                if before is None:
                    on_facets[plane, shadow] = primitive if is_upper else -primitive
                else:
                    on_facets[plane, shadow] = before + primitive if is_upper else before - primitive
        return Cells(box, [(shadow, _restricted(p, plane, axis)) for (plane, shadow), p in on_facets.items() if p])

    def overlaid(self) -> "Cells":
        """Return the same function on cells that do not overlap."""
        if self.disjoint:
            return self
        whole, zero = cuboid(self.names, self.box), context(len(self.names)).constant(0)
        terms = [(polytope.facets(), polynomial) for polytope, polynomial in self.terms]
        return Cells(self.box, run(_overlay(whole, terms, zero)), disjoint=True)


def _slab(low: fmpq, high: fmpq, axis: int, dimension: int) -> tuple[Halfspace, Halfspace]:
    """Return the two halfspaces that keep one axis between `low` and `high`."""
    before, after = (0,) * axis, (0,) * (dimension - axis - 1)
    return (*before, int(low.q), *after, -int(low.p)), (*before, -int(high.q), *after, int(high.p))


@cached_if_small
def _placed_facets(polytope: Polytope, axes: tuple[int, ...], dimension: int) -> tuple[Halfspace, ...]:
    source = [axes.index(axis) if axis in axes else -1 for axis in range(dimension)] + [len(axes)]
    return tuple([tuple([0 if i < 0 else facet[i] for i in source]) for facet in polytope.facets()])


@cached_if_small
def _shadows(polytope: Polytope, axis: int, whole: Polytope) -> list[tuple[Halfspace, bool, Polytope]]:
    """Return the plane of each facet across an axis, whether it is an upper one, and its projection."""
    shadows = []
    for j, halfspace in enumerate(polytope.halfspaces):
        if halfspace[axis] and (neighbours := polytope.facets(among=1 << j)):
            plane = halfspace if halfspace[axis] > 0 else opposite(halfspace)
            rows = [[plane[axis] * a - other[axis] * b for a, b in zip(other, plane)] for other in neighbours]
            if shadow := clip(whole, tuple([coprime(row[:axis] + row[axis + 1 :]) for row in rows])):
                shadows.append((plane, halfspace[axis] < 0, shadow))
    return shadows


def _restricted(polynomial: fmpq_mpoly, plane: Halfspace, axis: int) -> fmpq_mpoly:
    """Return a polynomial on a plane, as one in the other axes."""
    tick()
    ring, moves, level = _on_plane(plane, axis)
    if level.is_constant():
        polynomial = polynomial.subs({axis: fmpq(-plane[-1], plane[axis])})
    else:
        polynomial = substituted(polynomial, {axis: level})
    return polynomial.project_to_context(ring, moves)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=2**10)
def _on_plane(plane: Halfspace, axis: int) -> tuple[fmpq_mpoly_ctx, dict[int, int], fmpq_mpoly]:
    """Return the ring of the other axes, their numbers in it, and the value of this axis on a plane."""
    ring = context(len(plane) - 1)
    others = [i for i in range(len(plane) - 1) if i != axis]
    level = sum([plane[i] * ring.gen(i) for i in others], ring.constant(plane[-1])) / -plane[axis]
    return context(len(others)), {i: k for k, i in enumerate(others)}, level


def _overlay(
    region: Polytope, terms: list[tuple[tuple[Halfspace, ...], fmpq_mpoly]], covering: fmpq_mpoly
) -> Recursion[list[Cell]]:
    """Partition a region by the planes of the terms that cross it, the most shared plane first."""
    tick()
    crossing = []
    for halfspaces, polynomial in terms:
        sides = [split(region, halfspace) for halfspace in halfspaces]
        if all(inside for inside, _ in sides):
            cutting = tuple([halfspace for halfspace, (_, outside) in zip(halfspaces, sides) if outside])
            if not cutting:
                covering = covering + polynomial
            elif len(cutting) == 1 or clip(region, cutting):
                crossing.append((cutting, polynomial))
    if not crossing:
        return [(clip(region, ()) or region, covering)]
    plane = Counter([max(h, opposite(h)) for cutting, _ in crossing for h in cutting]).most_common(1)[0][0]
    cells: list[Cell] = []
    for side in split(region, plane):
        assert side
        cells += yield _overlay(side, crossing, covering)
    return [(clip(region, ()) or region, cells[0][1])] if len(cells) == 2 and cells[0][1] == cells[1][1] else cells

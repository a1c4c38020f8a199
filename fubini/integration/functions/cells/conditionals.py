"""Drawing one real given others, however far out in a tail they lie.

A coarse table serves nearly every row. The rows that it does not get a finer one, smaller cells or, if they are few,
exact arithmetic. Which rows those are depends only on the given reals, so it does not bias the draws.
"""

import itertools
import operator
from collections.abc import Iterable

import numpy as np
from flint import fmpq

from fubini.errors import Imprecise
from fubini.geometry.polytopes import clip, cuboid
from fubini.integration.choices import NegativeMass
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.cells.fibres import draw_on_fibres, inside
from fubini.integration.functions.cells.patches import Patch
from fubini.integration.functions.curves.tables import Table
from fubini.integration.functions.interface import Univariate
from fubini.integration.functions.piecewise import Piecewise
from fubini.integration.precision import DRAW_TOLERANCE
from fubini.model.numbers import Array, Columns, Random, binary_value
from fubini.model.polynomials import univariate
from fubini.runtime.budget import tick

_FEW_ROWS = 12  # left open, which are drawn in rationals rather than pay for a finer table
_MAX_CLOSE_UPS = 8  # halvings of the rows, each of which doubles the sets of patches to make
_HOPELESS = 64  # lost rows, after which the rest are not worth trying
_LAST_RESORT = 1e-3  # of a curve that has no finer twin; its errors average to those of the whole integral


def draw_alone(density: Univariate, count: int, generator: Random) -> Array:
    """Draw from a function of one real.

    A draw solves `F(x) = u * F(high)` for a uniform u, where F is the integral from the lower bound, on the first table
    whose total is within `DRAW_TOLERANCE`. Raises `NegativeMass` if the function changes sign, and `Imprecise` if no
    table is fine enough.
    """
    for table in density.tables():
        if table.dips():
            raise NegativeMass
        if table.total_error < DRAW_TOLERANCE * table.total:
            drawn, pieces = table.quantile(1 - generator.random(count))
            return inside(drawn, table.edges[pieces], table.edges[pieces + 1])
    raise Imprecise


def draw_given(kernel: Cells, name: str, densities: Iterable[Univariate], given: Columns, generator: Random) -> Array:
    """Draw a real from a kernel times a function of it, which comes in ever finer versions. NaN marks a failure.

    Given the others y, the density of x is in proportion to `kernel(x, y) * density(x)`.
    """
    draws = _Draws(kernel.overlaid(), name, given, generator)
    versions = ((density, table) for density in densities for table in density.tables())
    rows = np.arange(len(draws.drawn))
    for density, table in versions:
        rows = draws.in_floats(table, rows)
        if len(rows) <= _FEW_ROWS and not len(rows := draws.exactly(density, rows)):
            break
    else:
        draws.exactly(density, rows)
    return draws.drawn


class _Draws:
    """The draws of one real, which start as NaN. Each way of filling some in returns the rows that it leaves open."""

    def __init__(self, kernel: Cells, name: str, given: Columns, generator: Random) -> None:
        self.kernel, self.axis, self.generator = kernel, kernel.names.index(name), generator
        self.points = np.array([given[other] for other in kernel.names if other != name])
        self.patches, self.drawn = kernel.patches(), np.full(self.points.shape[1], np.nan)

    def in_floats(self, table: Table, rows: Array) -> Array:
        """Draw with one table, from ever smaller parts of the cells where their polynomials cancel."""
        groups, left = [(rows, 0)], []
        while groups:
            rows, depth = groups.pop()
            points = self.points[:, rows]
            patches = _close_up(self.kernel, points, self.axis, 2 ** (depth // 2)) if depth else self.patches
            attempt = draw_on_fibres(patches, table, points, self.axis, self.generator)
            self.drawn[rows], rows = attempt.drawn, rows[attempt.unsure]
            if not attempt.cancels or len(rows) <= 2 or depth == _MAX_CLOSE_UPS:
                left.append(rows)
            else:
                rows = rows[self.points[depth % len(points), rows].argsort()]
                groups += [(half, depth + 1) for half in np.array_split(rows, 2)]
        return np.concatenate(left)

    def exactly(self, density: Univariate, rows: Array) -> Array:
        """Draw row by row in rationals, where only the density's own error remains."""
        if not len(rows):
            return rows
        value, error = Piecewise.enclosing(density)
        left, losses = [], 0
        for row in rows:
            tick()
            fibre = _fibre(self.kernel, self.axis, list(map(binary_value, self.points[:, row])))
            product, noise = fibre.combine(value, operator.mul), fibre.combine(error, operator.mul)
            mass, doubt = abs(product.integral()), abs(noise.integral())
            if doubt < mass * binary_value(_LAST_RESORT):
                lift = 2 if product.integral() * noise.integral() > 0 else -2  # so that noise is not negative mass
                self.drawn[row] = draw_alone(
                    product.combine(noise.scaled(fmpq(lift)), operator.add), 1, self.generator
                )[0]
            if doubt > mass * binary_value(DRAW_TOLERANCE):
                left.append(row)
            elif (losses := losses + np.isnan(self.drawn[row])) > _HOPELESS:
                return rows[:0]
        return np.array(left, np.intp)


def _fibre(kernel: Cells, axis: int, point: list[fmpq]) -> Piecewise:
    """Return a function of several reals along one axis, at some values of the others."""
    name, others = kernel.names[axis], [i for i in range(len(kernel.names)) if i != axis]
    pieces = []
    for polytope, polynomial in kernel.terms:
        limits = [(f[axis], sum([f[i] * x for i, x in zip(others, point)], fmpq(f[-1]))) for f in polytope.facets()]
        low = max([-slack / normal for normal, slack in limits if normal > 0])
        high = min([-slack / normal for normal, slack in limits if normal < 0])
        if low < high and all(slack >= 0 for normal, slack in limits if not normal):
            pieces.append((low, high, univariate(polynomial.subs(dict(zip(others, point))), axis)))
    return Piecewise.from_pieces(name, kernel.box[name], pieces)


def _close_up(cells: Cells, points: Array, axis: int, slabs: int) -> list[Patch]:
    """Return disjoint cells only where the lines through some points meet them, each cut into slabs along the lines.

    The terms of a polynomial cancel less on a smaller cell.
    """
    others = [name for name in cells.names if name != cells.names[axis]]
    lows, highs = np.nextafter(points.min(axis=1), -np.inf), np.nextafter(points.max(axis=1), np.inf)
    box = cells.box | {name: (binary_value(low), binary_value(high)) for name, low, high in zip(others, lows, highs)}
    patches = []
    for polytope, polynomial in cells.terms:
        if near := clip(polytope, cuboid(cells.names, box).halfspaces):
            start, end = near.extent(axis)
            for ends in itertools.pairwise([start + (end - start) * fmpq(k, slabs) for k in range(slabs + 1)]):
                if part := clip(near, cuboid(cells.names, box | {cells.names[axis]: ends}).halfspaces):
                    patches.append(Patch(part, polynomial))
    return patches

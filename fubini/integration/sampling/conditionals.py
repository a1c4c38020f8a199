"""Drawing one real given others, however far out in a tail they lie.

A coarse table serves nearly every row. The rows that it does not get a finer one, smaller cells or, if they are few,
exact arithmetic. Which rows those are depends only on the given reals, so it does not bias the draws.
"""

import operator
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from flint import fmpq

from fubini.budget import tick
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.lines import Line
from fubini.integration.exact.polynomials import univariate
from fubini.integration.floating.accuracy import Accuracy, Imprecise
from fubini.integration.floating.arithmetic import to_curve, to_lines
from fubini.integration.floating.curves import Curve
from fubini.integration.floating.fitting import compress
from fubini.integration.floating.grids import rational
from fubini.integration.floating.series import Array
from fubini.integration.floating.tables import Table
from fubini.integration.sampling.choices import TOLERANCE, NegativeMass
from fubini.integration.sampling.fibres import draw_on_fibres, inside
from fubini.integration.sampling.patches import close_up, patches_of

GRADES = [Accuracy(1e-11, 1e-12), Accuracy(1e-8, 1e-40, graded=True), Accuracy(1e-8, 1e-280, graded=True)]
"""A draw may be conditioned on any tail, but needs far fewer digits than an integral."""

_FEW_ROWS = 12
_MAX_CLOSE_UPS = 8
_HOPELESS = 64  # lost rows, after which the rest are not worth trying
_LAST_RESORT = 1e-3  # of a curve that has no finer twin; its errors average to those of the whole integral


def tables(density: Line | Curve) -> Iterator[Table]:
    """Yield ever finer tables of a function."""
    if isinstance(density, Curve):
        yield Table(density)
    else:
        for accuracy in GRADES:
            yield Table(compress(to_curve(density, accuracy), accuracy))


def draw_alone(density: Line | Curve, count: int, generator: np.random.Generator) -> Array:
    """Draw from a function of one real."""
    for table in tables(density):
        if table.dips():
            raise NegativeMass
        if table.total_error < TOLERANCE * table.total:
            drawn, pieces = table.quantile(1 - generator.random(count))
            return inside(drawn, table.edges[pieces], table.edges[pieces + 1])
    raise Imprecise


def draw_given(
    kernel: Cells,
    name: str,
    densities: Iterable[Line | Curve],
    given: Mapping[str, Array],
    generator: np.random.Generator,
) -> Array:
    """Draw a real from a kernel times a function of it, which comes in ever finer versions. NaN marks a failure."""
    draws = _Draws(kernel.overlaid(), name, given, generator)
    versions = ((density, table) for density in densities for table in tables(density))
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

    def __init__(self, kernel: Cells, name: str, given: Mapping[str, Array], generator: np.random.Generator) -> None:
        self.kernel, self.axis, self.generator = kernel, kernel.names.index(name), generator
        self.points = np.array([given[other] for other in kernel.names if other != name])
        self.patches, self.drawn = patches_of(kernel), np.full(self.points.shape[1], np.nan)

    def in_floats(self, table: Table, rows: Array) -> Array:
        """Draw with one table, from ever smaller parts of the cells where their polynomials cancel."""
        groups, left = [(rows, 0)], []
        while groups:
            rows, depth = groups.pop()
            points = self.points[:, rows]
            patches = close_up(self.kernel, points, self.axis, 2 ** (depth // 2)) if depth else self.patches
            attempt = draw_on_fibres(patches, table, points, self.axis, self.generator)
            self.drawn[rows], rows = attempt.drawn, rows[attempt.unsure]
            if not attempt.cancels or len(rows) <= 2 or depth == _MAX_CLOSE_UPS:
                left.append(rows)
            else:
                rows = rows[self.points[depth % len(points), rows].argsort()]
                groups += [(half, depth + 1) for half in np.array_split(rows, 2)]
        return np.concatenate(left)

    def exactly(self, density: Line | Curve, rows: Array) -> Array:
        """Draw row by row in rationals, where only the density's own error remains."""
        if not len(rows):
            return rows
        value, error = to_lines(density) if isinstance(density, Curve) else (density, density.scaled(fmpq(0)))
        left, losses = [], 0
        for row in rows:
            tick()
            fibre = _fibre(self.kernel, self.axis, list(map(rational, self.points[:, row])))
            product, noise = fibre.combine(value, operator.mul), fibre.combine(error, operator.mul)
            mass, doubt = abs(product.integral()), abs(noise.integral())
            if doubt < mass * rational(_LAST_RESORT):
                lift = 2 if product.integral() * noise.integral() > 0 else -2  # so that noise is not negative mass
                self.drawn[row] = draw_alone(
                    product.combine(noise.scaled(fmpq(lift)), operator.add), 1, self.generator
                )[0]
            if doubt > mass * rational(TOLERANCE):
                left.append(row)
            elif (losses := losses + np.isnan(self.drawn[row])) > _HOPELESS:
                return rows[:0]
        return np.array(left, np.intp)


def _fibre(kernel: Cells, axis: int, point: list[fmpq]) -> Line:
    """Return a function of several reals along one axis, at some values of the others."""
    name, others = kernel.names[axis], [i for i in range(len(kernel.names)) if i != axis]
    pieces = []
    for polytope, polynomial in kernel.terms:
        limits = [(f[axis], sum([f[i] * x for i, x in zip(others, point)], fmpq(f[-1]))) for f in polytope.facets()]
        low = max([-slack / normal for normal, slack in limits if normal > 0])
        high = min([-slack / normal for normal, slack in limits if normal < 0])
        if low < high and all(slack >= 0 for normal, slack in limits if not normal):
            pieces.append((low, high, univariate(polynomial.subs(dict(zip(others, point))), axis)))
    return Line.from_pieces(name, kernel.box[name], pieces)

"""Drawing one real, given the others in its scope, by inverting its conditional distribution."""

import math
from collections.abc import Mapping

import numpy as np
from flint import fmpq, fmpq_mpoly

from fubini.budget import tick
from fubini.integration.exact.cells import Cells
from fubini.integration.floating.grids import magnitude
from fubini.integration.floating.series import Array, powers, rule
from fubini.integration.floating.tables import Table, at, invert
from fubini.integration.sampling.choices import NegativeMass, choose, signed_log
from fubini.model.polytopes import Polytope

_EPSILON = 2.0**-52
_NOISE = 1e-11  # of a polynomial's value, relative to the sum of the sizes of its terms
_BLOCK = 2**21


class Patch:
    """One cell in floats, with its polynomial in coordinates that span [-1, 1] across it."""

    def __init__(self, polytope: Polytope, polynomial: fmpq_mpoly) -> None:
        extents = [polytope.extent(axis) for axis in range(len(polytope.vertices[0]) - 1)]
        centres, halves = [(low + high) / 2 for low, high in extents], [(high - low) / 2 for low, high in extents]
        self.centre, self.half = np.array(centres, float), np.array(halves, float)
        local = polynomial.compose(*[c + h * t for c, h, t in zip(centres, halves, polynomial.context().gens())])
        exponent = max(map(magnitude, local.coeffs()))
        self.log_scale, self.monomials = exponent * math.log(2), np.array(local.monoms(), np.intp)
        self.coefficients = np.array((local / fmpq(2) ** exponent).coeffs(), float)
        self.planes = np.array([[a / max(map(abs, facet[:-1])) for a in facet] for facet in polytope.facets()])

    def fibres(self, points: Array, axis: int) -> tuple[Array, Array]:
        """Return the ends of the cell along an axis through each point, moved in by their rounding error."""
        others = np.delete(self.planes, axis, axis=1)
        slacks = others[:, :-1] @ points + others[:, -1:]
        normal = self.planes[:, axis, None]
        margins = (abs(others[:, :-1]) @ abs(points) + abs(others[:, -1:])) * _EPSILON * (normal != 0)
        ends = (margins - slacks) / np.where(normal == 0, 1, normal)
        low, high = np.where(normal > 0, ends, -np.inf).max(axis=0), np.where(normal < 0, ends, np.inf).min(axis=0)
        return low, np.where(((normal == 0) & (slacks < 0)).any(axis=0), -np.inf, high)

    def along(self, points: Array, axis: int | None) -> Array:
        """Return at each point the coefficients of the powers of one axis, or the value; and their terms' sizes."""
        others = [i for i in range(len(self.centre)) if i != axis]
        terms = np.ones((len(self.coefficients), points.shape[1]))
        for i, coordinates in zip(others, points):
            exponents = self.monomials[:, i]
            terms *= powers((coordinates - self.centre[i]) / self.half[i], exponents.max() + 1)[exponents]
        own = np.zeros(len(terms), np.intp) if axis is None else self.monomials[:, axis]
        gather = (own == np.arange(own.max() + 1)[:, None]) * self.coefficients
        return np.array([gather @ terms, abs(gather) @ abs(terms)])


class Patches:
    """A function of several reals in floats, on disjoint cells."""

    def __init__(self, cells: Cells) -> None:
        self.names, self.patches = cells.names, [Patch(*term) for term in cells.overlaid().terms]

    def log_values(self, columns: Mapping[str, Array]) -> Array:
        """Return the signed logarithm of the function at some points."""
        points = np.array([columns[name] for name in self.names])
        logs = np.full(points.shape[1], -np.inf, complex)
        for patch in self.patches:
            tick()
            inside = (patch.planes[:, :-1] @ points + patch.planes[:, -1:] >= 0).all(axis=0)
            (values,), (sizes,) = patch.along(points[:, inside], None)
            logs[inside] = signed_log(values, sizes * _NOISE) + patch.log_scale
        return logs

    def draw(self, name: str, given: Mapping[str, Array], table: Table, generator: np.random.Generator) -> Array:
        """Draw a real from the function times a curve. A row whose fibre has no mass in floats gets NaN."""
        axis = self.names.index(name)
        points = np.array([given[other] for other in self.names if other != name])
        drawn, total = np.full(points.shape[1], np.nan), np.full(points.shape[1], -np.inf)
        chosen = np.full(len(drawn), -1)
        fibres = []
        for index, patch in enumerate(self.patches):
            tick()
            low, high = patch.fibres(points, axis)
            rows = (low < high).nonzero()[0]
            fibre = _Fibres(table, patch.centre[axis], patch.half[axis], patch.along(points[:, rows], axis))
            masses, pieces = fibre.pick_pieces(low[rows], high[rows], generator)
            logs = np.log(masses) + patch.log_scale
            total[rows] = np.logaddexp(total[rows], logs)
            chosen[rows[generator.random(len(rows)) < np.exp(logs - total[rows])]] = index  # a reservoir of one
            fibres.append((fibre, rows, pieces, low[rows], high[rows]))
        won = [fibre.stretches(chosen[rows] == index, *rest) for index, (fibre, rows, *rest) in enumerate(fibres)]
        if won:
            rows = np.concatenate([rows[chosen[rows] == index] for index, (_, rows, *_) in enumerate(fibres)])
            terms = max([series.shape[1] for _, _, series in won])
            series = np.concatenate([np.pad(series, ((0, 0), (0, terms - series.shape[1]))) for _, _, series in won])
            starts, ends = (np.concatenate([stretch[side] for stretch in won]) for side in (0, 1))
            drawn[rows] = (starts + invert(series, generator.random(len(rows))) * (ends - starts)).clip(starts, ends)
        return drawn


class _Fibres:
    """For each of some rows, a polynomial in `(x - centre) / half` times one curve of x."""

    def __init__(self, table: Table, centre: float, half: float, weights: Array) -> None:
        self.table, self.centre, self.half = table, centre, half
        self.weights, self.sizes = weights[0].T, weights[1].sum(axis=0)
        self.nodes = rule(table.series.shape[-1] + self.weights.shape[1] - 1, "float64")

    def _curve(self, pieces: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """Return the curve, and the polynomials' variable, at the nodes of intervals within pieces."""
        x = low[:, None] + (high - low)[:, None] * self.nodes.fractions
        values = at(self.table.series[pieces, 0], self.table.local(pieces, x))
        if (values < -4 * abs(self.table.series[pieces, 1]).sum(axis=1, keepdims=True)).any():
            raise NegativeMass
        return values.clip(0), (x - self.centre) / self.half

    def _values(self, rows: Array, pieces: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
        """Return the part of each row's fibre in a piece, and the density at its nodes."""
        low, high = np.maximum(low, self.table.edges[pieces]), np.minimum(high, self.table.edges[pieces + 1])
        curve, t = self._curve(pieces, low, high)
        weight = np.polynomial.polynomial.polyval(t, self.weights[rows].T[:, :, None], tensor=False)
        if ((weight < -_NOISE * self.sizes[rows, None]) & (curve > 0)).any():
            raise NegativeMass
        return low, high, curve * weight.clip(0)

    def pick_pieces(self, low: Array, high: Array, generator: np.random.Generator) -> tuple[Array, Array]:
        """Return the mass of each fibre, and a piece of the curve drawn in proportion to its share."""
        totals, picks = np.zeros(len(low)), np.zeros(len(low), np.intp)
        if not len(low):
            return totals, picks
        first, last = self.table.piece(low), self.table.piece(np.nextafter(high, -np.inf))
        span = np.arange(first.min(), last.max() + 1)
        curve, t = self._curve(span, self.table.edges[span], self.table.edges[span + 1])
        moments = (powers(t.clip(-1, 1), self.weights.shape[1]) * curve) @ self.nodes.weights * self.table.widths[span]
        for rows in np.array_split(np.arange(len(low)), len(low) * len(span) // _BLOCK + 1):
            tick()
            masses = (self.weights[rows] @ moments).clip(0) * ((first[rows, None] < span) & (span < last[rows, None]))
            for part, pieces in ((rows, first[rows]), (wide := rows[last[rows] > first[rows]], last[wide])):
                start, end, values = self._values(part, pieces, low[part], high[part])
                masses[part - rows[0], pieces - span[0]] = values @ self.nodes.weights * (end - start)
            totals[rows], picks[rows] = masses.sum(axis=1), span[choose(masses, generator)]
        return totals, picks

    def stretches(self, won: Array, pieces: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
        """Return the intervals that some rows picked, and the series of their densities there."""
        start, end, values = self._values(won.nonzero()[0], pieces[won], low[won], high[won])
        return start, end, values @ self.nodes.to_series

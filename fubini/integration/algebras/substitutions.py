"""Piecewise polynomials under a change of variables, which is what a point mass asks of them."""

import itertools
import math
from typing import cast

import numpy as np
from flint import fmpq, fmpq_poly

from fubini.geometry.polytopes import clip, coprime, cuboid
from fubini.integration.algebras.pieces import Pieces
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.curves.arithmetic import crop
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.fitting import Draft, fit
from fubini.integration.functions.curves.series import rule
from fubini.integration.functions.piecewise import Piecewise
from fubini.integration.functions.smooth.products import number_of
from fubini.integration.functions.values import Value, is_zero, names_of
from fubini.model.arithmetic import as_number
from fubini.model.counts import BINOMIAL
from fubini.model.functions import called
from fubini.model.numbers import Array, rounded
from fubini.model.polynomials import context, expanded, from_term, univariate
from fubini.model.terms import Call, Polynomial, own_reals, variables
from fubini.runtime.budget import tick

_FIRST_PIECES = 16  # equal ones, from which a call is fitted
_CALL_ERROR, _FLOOR = 1e-13, 1e-200  # of its values: relative to each, and to the greatest


class MovablePieces(Pieces):
    """Pieces in which a real can be replaced by a linear function of others."""

    def call(self, term: Call) -> Value:
        """A call has at most one real here, unless it is a binomial that is to be multiplied out."""
        names = variables(term)[0]
        if term.function is BINOMIAL and not self.accuracy:
            return self.leaf(expanded(BINOMIAL.multiplied_out(*term.args)))
        return self._fitted(term, names[0]) if names else number_of(term)

    def _fitted(self, term: Call, name: str) -> Curve:
        """Return a call as a curve, from its values at the nodes of pieces that are split until they fit."""
        (low, high), nodes = self.box[name], rule(self.rounding.terms + 8, "float64")
        args = [univariate(from_term(expanded(arg), [name])) for arg in term.args]
        roots = [root for arg in args[:1] if arg.degree() == 1 and low < (root := -arg[0] / arg[1]) < high]
        first = {low + (high - low) * fmpq(k, _FIRST_PIECES) for k in range(_FIRST_PIECES + 1)}.union(roots)

        def sample(extra: Array) -> Draft:
            points = np.array(sorted(first.union(extra)), object)
            widths = rounded(np.diff(points))
            offsets = rounded(points[:-1] - low)[:, None] + widths[:, None] * nodes.fractions
            at = [np.polyval(rounded(arg(fmpq_poly([low, 1])).coeffs()[::-1]), offsets) for arg in args]
            values, exponent = called(term.function, at)
            both = np.stack([values, values * _CALL_ERROR + _FLOOR], axis=1)
            return Draft.at_nodes(points, widths, both, np.ones(len(widths), bool), exponent)

        return fit(name, sample, self.rounding)

    def substituted(self, value: Value, name: str, image: Polynomial) -> Value:
        if is_zero(value):
            return value
        if names_of(value) in ((), (name,)):
            value = self.univariate(value, name)
            if (point := as_number(image)) is not None:
                return value(point) if value.bounds[0] <= point <= value.bounds[1] else fmpq(0)
            if len(others := list(own_reals(image))) == 1:
                return self._moved(cast(Piecewise | Curve, value), others[0], image)
        if name not in names_of(value):
            return self.multiply(value, self.substituted(fmpq(1), name, image))
        if isinstance(value, Piecewise | Cells):
            return self._composed(Cells.of(value) if isinstance(value, Piecewise) else value, name, image)
        return self._enclosed(lambda part: self.substituted(part, name, image), value)

    def _moved(self, function: Piecewise | Curve, name: str, image: Polynomial) -> Value:
        """Return `function(a * y + b)` on the range of y."""
        slope, offset = image.coefficients[((name, 1),)], image.coefficients.get((), fmpq(0))
        low, high = self.box[name]
        if isinstance(function, Piecewise):
            ends = [(point - offset) / slope for point in function.points]
            spans = [(max(min(pair), low), min(max(pair), high)) for pair in itertools.pairwise(ends)]
            pieces = [(a, b, p(fmpq_poly([offset, slope]))) for (a, b), p in zip(spans, function.polynomials) if a < b]
            return Piecewise.from_pieces(name, (low, high), pieces)
        curve = function.shifted(-offset).stretched(1 / slope)
        before, after = [low] * (low < curve.bounds[0]), [high] * (high > curve.bounds[1])
        points = np.array([*before, *curve.points, *after], object)
        series = np.pad(curve.series, [(len(before), len(after)), (0, 0), (0, 0)])
        padded = Curve(name, points, rounded(np.diff(points), curve.dtype), series, curve.exponent)
        return padded if padded.bounds == (low, high) else crop(padded, (low, high), self.rounding)

    def _composed(self, cells: Cells, name: str, image: Polynomial) -> Value:
        names = sorted({*cells.names, *own_reals(image)} - {name})
        ring, (low, high) = context(len(names)), self.box[name]
        axes = [from_term(image, names) if other == name else ring.gen(names.index(other)) for other in cells.names]
        line, units = from_term(image, names), [*ring.gens(), ring.constant(1)]
        whole, terms, axis = cuboid(names, self.box), [], cells.names.index(name)
        for polytope, polynomial in cells.terms:
            tick()
            sides = [
                sum([a * each for a, each in zip(facet, axes)], ring.constant(facet[-1])) for facet in polytope.facets()
            ]
            rows = [[side[unit.monomial(0)] for unit in units] for side in (*sides, line - low, high - line)]
            # A mass on a facet counts as just above it, so that of two cells which meet there, one has it.
            is_above = all(any(row) or facet[axis] > 0 for row, facet in zip(rows, polytope.facets()))
            if is_above and all(any(row[:-1]) or row[-1] >= 0 for row in rows):
                scaled = [[int(a * math.lcm(*[int(b.q) for b in row])) for a in row] for row in rows if any(row[:-1])]
                if cell := clip(whole, tuple(map(coprime, scaled))):
                    terms.append((cell, polynomial.compose(*axes, ctx=ring)))
        if len(names) > 1:
            return Cells({other: self.box[other] for other in names}, terms, cells.disjoint)
        return Piecewise.from_pieces(names[0], self.box[names[0]], [(*c.extent(0), univariate(p)) for c, p in terms])

"""Messages and products along a long chain, in a few compiled calls each.

By Green's theorem, the integral over x across a polygon is a sum of antiderivatives along its sides. That needs no
bands and no exact breakpoints. But it subtracts, so its rounding is a share of the curve's peak. So it suits
gentle curves, which are nowhere tiny, and a step that turns out too rough is given up.
"""

import contextlib
import functools
import math
from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from flint import fmpq_poly

from fubini.errors import Imprecise
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.chains.dyadic import Anchors, Dyadic, Scale, UnsuitableError, pin
from fubini.integration.functions.chains.loading import loaded
from fubini.integration.functions.chains.polygons import Polygons
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.series import Rule, from_monomials, rule
from fubini.integration.functions.piecewise import Piecewise
from fubini.integration.precision import Accuracy
from fubini.model.numbers import EPSILON, Array, rounded
from fubini.model.terms import Interval
from fubini.runtime.budget import tick

_DELAY = 8  # messages: a large model with so few, such as a star, does not repay loading the loops
_TERMS = 12  # of a series. The loops have room for four more, which powers of the real and an integral take
_MAX_WORK = 50_000  # sides times pieces: a call cannot be interrupted, and takes some 20 ms on so many
_MAX_FACTOR_DEGREE = 4  # of a factor that is rounded as it is, since so few terms hardly cancel
_SIZES = 1e-100, 1e100  # of such a factor's pieces, within which products need no exponent
_MISFIT = 1 / 4  # of the tolerance, for each of the merges that make a piece
_GROWTH = 1.25  # of the pieces since they were last merged, below which a product is not merged
_MAX_ERROR = 2  # tolerances that a step may add to the integral of the curve's size
_USUAL_ERROR = 2e-14  # of that integral, which rounding alone may add, so that smaller pieces would not help
_ROUGH, _MAX_ROUGH_SHARE = 64, 1 / 500  # tolerances of a piece's size, and the share of the range that may gain more

_Sample: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]
"""From the ends of pieces and some nodes, to a function by piece, channel and node, and the rounding of each piece."""


class Steps:
    """The steps at one accuracy. Each returns None where it does not suit, and so do the first `delay` messages."""

    def __init__(self, accuracy: Accuracy, delay: int = _DELAY) -> None:
        self.accuracy, self._delay = accuracy, delay
        self._recent: deque[Scale] = deque(maxlen=3)  # an edge shares a real with the last, and often its bounds
        self._polygons: WeakKeyDictionary[Cells, Polygons | None] = WeakKeyDictionary()
        self._curves: WeakKeyDictionary[Piecewise | Curve, Dyadic] = WeakKeyDictionary()

    def message(self, kernel: Cells, density: Curve) -> Dyadic | None:
        """Return the integral over x of `kernel(x, y) * density(x)`."""
        if self._delay:
            self._delay -= 1
            return None
        try:
            if kernel not in self._polygons:
                self._polygons[kernel] = None
                self._polygons[kernel] = Polygons.of(kernel, *[self._scale(kernel.box[name]) for name in kernel.names])
            if not (polygons := self._polygons[kernel]):
                return None
            axis = kernel.names.index(density.name)
            return self._message(polygons.transposed() if axis else polygons, density, kernel.names[1 - axis])
        except UnsuitableError:
            return None

    def _message(self, polygons: Polygons, density: Curve, name: str) -> Dyadic:
        (x, y), sides, weights, exponent, degree, (_, anchors) = polygons
        loops, powers = self._loops, weights.shape[1]
        if not loops or _TERMS + powers > loops.SIZE or len(sides) * density.size > _MAX_WORK:
            raise UnsuitableError
        f = self._dyadic(density, x)
        ends = _distinct(loops.crossings(f.edges, sides, np.fromiter(anchors, float)))
        sample = functools.partial(loops.around, f.edges, *loops.primitives(f.edges, f.padded, powers), sides, weights)
        edges, series, shift, settled = self._fitted(sample, ends, _rule(_TERMS + degree + 1), 0)
        return Dyadic(name, y, edges, anchors, series, _TERMS, f.exponent + exponent + x.frame[1] + shift, settled)

    def multiply(self, f: Dyadic, factor: Piecewise | Curve) -> Dyadic | None:
        """Return a product."""
        try:
            return self._multiply(f, self._dyadic(factor, f.scale)) if f.size + factor.size < _MAX_WORK else None
        except UnsuitableError:
            return None

    def _multiply(self, f: Dyadic, g: Dyadic) -> Dyadic:
        anchors = {edge: f.anchors[edge] for edge in f.anchors.keys() & f.edges.tolist()}
        for edge, point in g.anchors.items():
            pin(anchors, edge, *point)
        ends, nodes = _distinct(np.concatenate([f.edges, g.edges])), _rule(f.terms + g.terms - 1)
        sample = functools.partial(self._loops.times, f.edges, f.padded, g.edges, g.padded)
        edges, series, shift, settled = self._fitted(sample, ends, nodes, max(f.settled, g.settled))
        return Dyadic(f.name, f.scale, edges, anchors, series, _TERMS, f.exponent + g.exponent + shift, settled)

    def _fitted(self, sample: _Sample, ends: Array, nodes: Rule, settled: int) -> tuple[Array, Array, int, int]:
        """Return the edges and series of a function, their exponent, and how many pieces have been tried for merging.

        Pieces are merged if they are many more than `settled`. If the error is large, they are first halved, once.
        """
        loops, tolerance = self._loops, self.accuracy.tolerance
        own, to_series = _fitting(loops.SIZE)
        for limit in max(_MISFIT * tolerance, _USUAL_ERROR), _MAX_ERROR * tolerance:
            tick()
            values, noise = sample(ends, nodes.nodes)
            drafts = values.reshape(-1, len(nodes.nodes)).dot(nodes.to_series).reshape(values.shape)
            misfit = _MISFIT * tolerance * (len(noise) > _GROWTH * settled)
            edges, series, added = loops.swept(ends, drafts, noise, _TERMS, misfit, own.nodes, to_series)
            series, shift, error, rough = loops.finished(edges, series, added, own.rounding, _ROUGH * tolerance)
            if error <= limit and rough <= _MAX_ROUGH_SHARE:
                return edges, series, shift, len(series) if misfit else settled
            ends = _distinct(np.concatenate([ends, (ends[1:] + ends[:-1]) / 2]))
        raise UnsuitableError

    @functools.cached_property
    def _loops(self) -> Any:
        return loaded()

    def _scale(self, bounds: Interval) -> Scale:
        for scale in self._recent:
            if scale.bounds == bounds:
                return scale
        self._recent.appendleft(Scale.of(bounds))
        return self._recent[0]

    def _dyadic(self, function: Piecewise | Curve, scale: Scale) -> Dyadic:
        """Return a function with every breakpoint as an anchor, unless it has floats for them already."""
        if function.bounds != scale.bounds:
            raise UnsuitableError
        if isinstance(function, Dyadic):
            return function
        if function not in self._curves:
            anchors: Anchors = {}
            points, series, exponent = self._series(function)
            edges = np.array([scale.anchor(anchors, int(x.p), int(x.q)) for x in points])
            if (terms := series.shape[2]) > _TERMS or series.dtype != float:
                raise UnsuitableError
            padded = np.zeros((len(series), 2, self._loops.SIZE))
            padded[:, :, :terms] = series
            self._curves[function] = Dyadic(function.name, scale, edges, anchors, padded, terms, exponent, 0)
        return self._curves[function]

    def _series(self, function: Piecewise | Curve) -> tuple[Any, Array, int]:
        """Return the points, series and exponent of a function. A factor of low degree needs no fit."""
        if isinstance(function, Piecewise) and 0 <= (degree := function.degree) <= _MAX_FACTOR_DEGREE:
            moved = [p(fmpq_poly([start + end, end - start], 2)) for start, end, p in function.pieces()]
            with contextlib.suppress(Imprecise):
                rows = rounded([[p[k] for k in range(degree + 1)] for p in moved])
                sizes = [sum(map(abs, row)) for row in rows.tolist()]
                if all(_SIZES[0] < size < _SIZES[1] for size, p in zip(sizes, moved) if p):
                    series = np.zeros((len(rows), 2, degree + 1))
                    series[:, 0] = rows.dot(from_monomials(degree + 1, "float64"))
                    series[:, 1, 0] = [4 * EPSILON * size for size in sizes]
                    return function.points, series, 0
        curve = function.rounded(self.accuracy)
        return curve.points, curve.series, curve.exponent


def _rule(terms: int) -> Rule:
    """Return a rule for so many terms, and for those that are kept. The loops are quickest on nodes in eights."""
    return rule(math.ceil(max(terms, _TERMS) / 8) * 8, "float64")


@functools.cache
def _fitting(size: int) -> tuple[Rule, Array]:
    """Return a rule, and the matrix from values at its nodes to the terms that are kept."""
    nodes = rule(size, "float64")
    return nodes, nodes.to_series * (np.arange(size) < _TERMS)


def _distinct(points: Array) -> Array:
    """Do as `np.unique` does, in a third of its time on so few."""
    points.sort()
    new = np.empty(len(points), bool)
    new[0] = True
    np.not_equal(points[1:], points[:-1], out=new[1:])
    return points[new]

"""A rough algebra for the first iterations, where every function of a real is constant on the cells of one grid.

A product is then one array operation, and a message one matrix product. Its error is not tracked, so it only ever
supplies the starting point of the passes on true curves.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeGuard
from weakref import WeakKeyDictionary

import numpy as np
from flint import fmpq

from fubini.errors import Imprecise
from fubini.integration.algebras.pieces import Pieces
from fubini.integration.functions import Univariate, Value
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.grids import overlay
from fubini.integration.functions.curves.kernels import Kernel
from fubini.integration.functions.curves.series import powers
from fubini.integration.functions.piecewise import Piecewise
from fubini.model.numbers import Array, rounded
from fubini.model.variables import bounds_of

_STEPS = np.array([fmpq(k, 192) for k in range(193)], object)
_CHANNELS = np.array([[1], [1e-9]])  # values beside nominal errors, as a curve has them


class _Grid:
    def __init__(self, points: Array) -> None:
        self.points, self.edges, self.widths = points, rounded(points), rounded(np.diff(points))


class _Staircase(Curve):
    def __init__(self, name: str, grid: _Grid, values: Array, exponent: int) -> None:
        peak = float(abs(values).max())
        if not math.isfinite(peak):
            raise Imprecise
        shift = max(math.frexp(peak)[1], -1000)
        self.grid, self.values = grid, values * 2.0**-shift
        self.name, self.points, self.widths, self.exponent = name, grid.points, grid.widths, exponent + shift

    @cached_property
    def series(self) -> Array:  # type: ignore[override]
        return self.values[:, None, None] * _CHANNELS  # type: ignore[no-any-return]

    def bin_masses(self, edges: Array) -> Array:
        return _rebinned(self.grid.edges, self.values, rounded(edges)) * _CHANNELS  # type: ignore[no-any-return]


def _rebinned(edges: Array, values: Array, other_edges: Array) -> Array:
    """Return the masses of a step function between other edges."""
    before = np.zeros(len(edges))
    np.cumsum(values * (edges[1:] - edges[:-1]), out=before[1:])
    cumulative = np.interp(other_edges, edges, before)
    return cumulative[1:] - cumulative[:-1]


class Sketch(Pieces):
    """A sketch of another algebra, for all but its wide reals. `jumps` are where a function of each real may jump."""

    def __init__(self, true: Pieces, jumps: Mapping[str, Sequence[fmpq]]) -> None:
        super().__init__(true.variables, true.accuracy, wide=true.wide)
        self.grids = {}
        for name, (low, high) in bounds_of(true.variables).items():
            if name not in true.wide:
                self.grids[name] = _Grid(overlay(low + (high - low) * _STEPS, np.array(jumps.get(name, ()), object))[0])
        self._joint_masses: dict[Cells, Array] = {}
        self._staircases: WeakKeyDictionary[Piecewise | Curve, _Staircase] = WeakKeyDictionary()

    def _covers(self, value: Value) -> TypeGuard[Piecewise | Curve]:
        return isinstance(value, Piecewise | Curve) and value.name in self.grids

    def curve(self, value: Univariate) -> Curve:
        return self._sketched(value) if self._covers(value) else super().curve(value)

    def _sketched(self, value: Piecewise | Curve) -> _Staircase:
        if isinstance(value, _Staircase):
            return value
        if value not in self._staircases:
            self._staircases[value] = self._staircase(value)
        return self._staircases[value]

    def _staircase(self, value: Piecewise | Curve) -> _Staircase:
        grid = self.grids[value.name]
        if isinstance(value, Piecewise) and value.degree < 1:
            steps = rounded([polynomial[0] for polynomial in value.polynomials])
            masses, exponent = _rebinned(rounded(value.points), steps, grid.edges), 0
        else:
            curve = super().curve(value)
            masses, exponent = curve.bin_masses(grid.points)[0], curve.exponent
        return _Staircase(value.name, grid, masses / grid.widths, exponent)

    def lightened(self, value: Value) -> Value:
        return self._sketched(value) if self._covers(value) else super().lightened(value)

    def multiply(self, left: Value, right: Value) -> Value:
        if not (self._covers(left) and self._covers(right) and left.name == right.name):
            return super().multiply(left, right)
        f, g = self._sketched(left), self._sketched(right)
        return _Staircase(f.name, f.grid, f.values * g.values, f.exponent + g.exponent)

    def message(self, kernel: Cells, density: Piecewise | Curve) -> Value:
        if not self.grids.keys() >= set(kernel.names):
            return super().message(kernel, density)
        if kernel not in self._joint_masses:
            self._joint_masses[kernel] = self._tabulate(kernel)
        f, axis = self._sketched(density), kernel.names.index(density.name)
        name, masses = kernel.names[1 - axis], self._joint_masses[kernel]
        values = (f.values @ masses if axis else masses @ f.values) / self.grids[name].widths
        return _Staircase(name, self.grids[name], values, f.exponent)

    def _tabulate(self, cells: Cells) -> Array:
        """Return a kernel's mass on each pair of cells: exactly along its first real, at midpoints of the second."""
        kernel, (x, y) = Kernel(cells.overlaid(), 0, "float64"), (self.grids[name] for name in cells.names)
        u, v = kernel.in_frame(x.points, 0), kernel.in_frame(y.points, 1)
        v = (v[1:] + v[:-1]) / 2
        heights, corners = kernel.in_frame(kernel.outline.heights, 1), kernel.in_frame(kernel.outline.corners, 0)
        masses = np.zeros((len(v), len(u) - 1))
        for weights, ends, sides in zip(kernel.weights, heights.reshape(-1, 2), corners):
            rows = slice(*v.searchsorted(ends))
            clipped = u.clip(*[np.interp(v[rows], ends, side)[:, None] for side in sides])
            primitive = 0.0 * clipped
            for j, coefficient in reversed(list(enumerate(weights @ powers(v[rows], weights.shape[1])))):
                primitive = (primitive + coefficient[:, None] / (j + 1)) * clipped
            masses[rows] += primitive[:, 1:] - primitive[:, :-1]
        return np.ldexp(masses * y.widths[:, None], kernel.exponent + kernel.frames[0][1])

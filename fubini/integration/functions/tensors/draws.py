"""Drawing one real from a tensor, given the others.

The model's own factors are evaluated as they are, so a draw never leaves their support. Only arrays are interpolated.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, cast

import numpy as np

from fubini.circuits.nodes import Node
from fubini.integration.choices import NegativeMass, choose
from fubini.integration.functions.curves.fitting import HEADROOM
from fubini.integration.functions.curves.tables import Table, invert
from fubini.integration.functions.interface import Univariate
from fubini.integration.functions.tensors.axes import Axis
from fubini.integration.functions.tensors.dense import Dense
from fubini.integration.functions.tensors.projection import Explicit
from fubini.integration.functions.tensors.tensor import Factor, Factors, Tensor, reals_of
from fubini.model.numbers import Array, Columns, Random, rounded
from fubini.runtime.budget import tick

_VALUES_AT_ONCE = 2**18  # over all the rows of a block, so that its arrays stay in the cache
_NOISE = 1e-3  # of a row's mass, beyond which negative mass under a signed weight is taken to be true


def draw(tensor: Tensor, name: str, given: Columns, count: int, generator: Random) -> Array:
    """Draw a real for each of some values of the tensor's other reals. NaN marks a row that has no mass."""
    axis, factors = tensor.grid.axes[name], [factor for product in tensor.products for factor in product]
    alone = {f: next(f.tables()) for f in factors if isinstance(f, Univariate) and f.name == name}
    edges = np.unique(np.concatenate([axis.edges, *[axis.coordinates(table.edges) for table in alone.values()]]))
    edges = edges.clip(0, 1)
    reach = max([axis.size ** len(f.axes) for f in factors if isinstance(f, Dense)], default=1)
    drawn, step = np.empty(count), max(_VALUES_AT_ONCE // (len(edges) * max(reach // axis.size, axis.size)), 1)
    for start in range(0, count, step):
        tick()
        rows = slice(start, min(start + step, count))
        fibres = _Fibres(tensor, axis, edges, {x: given[x][rows] for x in tensor.names if x != name}, rows.stop - start)
        drawn[rows] = fibres.draw(alone, generator)
    return rounded(axis.low) + drawn * rounded(axis.span)


class _Fibres:
    """The line along one axis through each of some rows, cut wherever it meets an edge or a plane."""

    def __init__(self, tensor: Tensor, axis: Axis, edges: Array, given: Columns, count: int) -> None:
        self.tensor, self.axis, self.given, self.count = tensor, axis, given, count
        self.point = {name: tensor.grid.axes[name].coordinates(values) for name, values in given.items()}
        explicit = {tensor.grid.explicit((f,)) for product in tensor.products for f in product if isinstance(f, Node)}
        crossings = [column for each in explicit if axis.name in each.names for column in self._crossings(each)]
        self.ends = np.sort(np.column_stack([np.broadcast_to(edges, (count, len(edges))), *crossings]), axis=1)
        self.lengths = np.diff(self.ends, axis=1)
        self.nodes = self.ends[:, :-1, None] + self.lengths[:, :, None] * axis.gauss.fractions

    def _crossings(self, explicit: Explicit) -> Iterator[Array]:
        for plane in explicit.planes:
            if slope := plane[explicit.names.index(self.axis.name)]:
                others = [a * self.point[x] for a, x in zip(plane, explicit.names) if x != self.axis.name]
                yield (sum(others, plane[-1]) / -slope).clip(0, 1)

    def draw(self, alone: Mapping[Univariate, Table], generator: Random) -> Array:
        """Pick a stretch of each line by its mass, and invert the integral of the polynomial through its nodes."""
        parts = [self._product(product, alone) for product in self.tensor.products]
        top = np.max([logs for _, logs in parts], axis=0)
        density = np.nan_to_num(sum([values * np.exp(logs - top)[:, None, None] for values, logs in parts]))
        masses = density @ self.axis.gauss.weights * self.lengths
        above, below = masses.clip(0).sum(axis=1), -masses.clip(None, 0).sum(axis=1)
        if (np.minimum(above, below) > _NOISE * np.maximum(above, below)).mean() > _NOISE:
            raise NegativeMass
        where = np.arange(self.count), choose(abs(masses), generator)
        fractions = invert(self.axis.gauss.to_series.T @ abs(density[where]).T, generator.random(self.count))
        return np.where(above + below > 0, self.ends[where] + fractions * self.lengths[where], np.nan)

    def _product(self, product: Factors, alone: Mapping[Univariate, Table]) -> tuple[Array, Array]:
        """Return a product at the nodes, and the logarithm of a factor for each row."""
        values, exponent = np.ones(self.nodes.shape), 0
        for factor in product:
            if self.axis.name in reals_of(factor):
                part, shift = self._factor(factor, alone)
                values, exponent = values * part, exponent + shift
        logs = np.full(self.count, exponent * math.log(2), complex)
        for factor in product:
            if self.axis.name not in reals_of(factor):
                logs += self.tensor.factor_logs(factor, self.given, self.point)
        return values * np.cos(logs.imag)[:, None, None], logs.real

    def _factor(self, factor: Factor, alone: Mapping[Univariate, Table]) -> tuple[Any, int]:
        if isinstance(factor, Node):
            explicit = self.tensor.grid.explicit((factor,))
            return explicit([self.point[x][:, None, None] if x in self.point else self.nodes for x in explicit.names])
        if isinstance(factor, Dense):
            nodes, shares = self._located
            along = factor.at(self.point, self.count).reshape(-1, self.axis.size)[nodes]
            values = (shares @ along[..., None])[..., 0]
            return values if factor.is_signed else values.clip(0), factor.exponent
        table, places = alone[cast(Univariate, factor)], rounded(self.axis.low) + self.nodes * rounded(self.axis.span)
        values, errors = table.density(places.ravel())
        return (table.sign * values * (abs(values) > errors)).reshape(
            places.shape
        ) * 2.0**-HEADROOM, table.exponent + HEADROOM

    @cached_property
    def _located(self) -> tuple[Array, Array]:
        """For each stretch, its interval among those of all the rows, and the weights that interpolate its nodes."""
        axis = self.axis
        intervals = axis.edges[1:-1].searchsorted(self.nodes[:, :, 1], side="right")
        shares = axis.lagrange((self.nodes - axis.edges[intervals][:, :, None]) / axis.widths[intervals][:, :, None])
        return intervals + len(axis.widths) * np.arange(self.count)[:, None], shares

"""The tensor: a sum of products that are left undone until one of their reals is integrated.

So factors on the same reals are projected together, which keeps the points where their jumps cross, and no array
has more reals than the circuit's width.
"""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from fubini.circuits.nodes import Node
from fubini.integration.choices import log_sum, signed_log
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.curves.series import dips
from fubini.integration.functions.interface import Function, Univariate
from fubini.integration.functions.tensors.axes import Axis
from fubini.integration.functions.tensors.dense import Dense
from fubini.integration.functions.tensors.projection import Explicit
from fubini.integration.functions.values import Value, logs_at, names_of
from fubini.model.numbers import Array, Columns

_CACHED = 2**13  # projections, which the downward pass wants again
_ENTRIES_PER_PIECE = 50  # that take the memory of one piece of a curve

Factor: TypeAlias = Value | Node | Dense
"""A number, a function of one real, an explicit node, or an array."""
Factors: TypeAlias = tuple[Factor, ...]


def reals_of(factor: Factor) -> Collection[str]:
    """Return the reals that a factor depends on."""
    return factor.scope if isinstance(factor, Node) else factor.names if isinstance(factor, Dense) else names_of(factor)


class Grid:
    """An axis for each of some reals, and the projections on them.

    A curve enters `lean` times its error away from its centre. Successive grids lean opposite ways, so that the
    differences between their answers hold that error too. A grid for draws leans neither way.
    """

    def __init__(self, axes: Mapping[str, Axis], explicit: Callable[[tuple[Node, ...]], Explicit], lean: int) -> None:
        self.axes, self.explicit, self.lean = axes, explicit, lean
        self._cuts = functools.lru_cache(_CACHED)(lambda factor: factor.cuts([axes[name] for name in factor.names]))
        self._curves: dict[tuple[Value, ...], Dense] = {}

    def arrays(self, factors: Sequence[Factor], curve_of: Callable[[Sequence[Value]], Curve]) -> list[Dense]:
        """Return a product of functions as one of arrays. `curve_of` multiplies functions of one real."""
        alone: dict[str, list[Value]] = {}
        for factor in factors:
            if isinstance(factor, Univariate):
                alone.setdefault(factor.name, []).append(factor)
        return [
            *[factor for factor in factors if isinstance(factor, Dense)],
            *[self._of_nodes(group) for group in nested_groups(factors)],
            *[self._of_curves(tuple(group), curve_of) for group in alone.values()],
        ]

    def _of_nodes(self, group: tuple[Node, ...]) -> Dense:
        explicit = self.explicit(group)
        return explicit.project([self.axes[name] for name in explicit.names], self._cuts(explicit))

    def _of_curves(self, group: tuple[Value, ...], curve_of: Callable[[Sequence[Value]], Curve]) -> Dense:
        if group not in self._curves:
            if len(self._curves) > _CACHED:
                self._curves.clear()
            axis = self.axes[(curve := curve_of(group)).name]
            array = axis.project(curve, self.lean)
            self._curves[group] = Dense((axis,), array, curve.exponent, dips(curve.series)).normalised()
        return self._curves[group]


def nested_groups(factors: Iterable[Factor]) -> list[tuple[Node, ...]]:
    """Group the explicit nodes among some factors, each with a larger one that has all its reals."""
    groups: list[list[Node]] = []
    for node in sorted([factor for factor in factors if isinstance(factor, Node)], key=lambda node: -len(node.scope)):
        if host := next((group for group in groups if node.scope <= group[0].scope), None):
            host.append(node)
        else:
            groups.append([node])
    return list(map(tuple, groups))


class Tensor(Function):
    """A function of two or more reals of a grid. It is not saved, since it is as quick to compute as to read."""

    is_exact, names, size = False, tuple[str, ...](), 0

    def __init__(self, grid: Grid, products: Sequence[Factors]) -> None:
        self.grid, self.products = grid, products
        factors = [factor for product in products for factor in product]
        self.names = tuple(sorted({name for factor in factors for name in reals_of(factor)}))
        self.size = sum([factor.array.size for factor in factors if isinstance(factor, Dense)]) // _ENTRIES_PER_PIECE

    def encode(self) -> None:
        return None

    def logs(self, columns: Columns) -> Array:
        point = {name: self.grid.axes[name].coordinates(columns[name]) for name in self.names}
        zero = np.zeros(len(columns[self.names[0]]), complex)
        return log_sum([sum([self.factor_logs(f, columns, point) for f in product], zero) for product in self.products])

    def factor_logs(self, factor: Factor, columns: Columns, point: Columns) -> Array:
        """Return the signed logarithm of one factor at some `columns`, which are `point` on the axes."""
        if isinstance(factor, Dense):
            values, exponent = factor.at(point, len(point[factor.names[0]])), factor.exponent
            values = values if factor.is_signed else values.clip(0)
        elif isinstance(factor, Node):
            explicit = self.grid.explicit((factor,))
            values, exponent = explicit([point[name] for name in explicit.names])
        else:
            return logs_at(factor, columns)
        return signed_log(np.asarray(values)) + exponent * math.log(2)

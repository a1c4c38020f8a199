"""The algebra in which the reals of some cycles lie on a grid. All else is left to pieces, so tails stay curves."""

import itertools
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from flint import fmpq

from fubini.circuits import nodes
from fubini.circuits.nodes import Node
from fubini.integration.algebras.interface import Fusion
from fubini.integration.algebras.pieces import Pieces
from fubini.integration.algebras.substitutions import MovablePieces
from fubini.integration.functions.balls import Number, centre, radius
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.interface import Univariate
from fubini.integration.functions.regions.region import Region
from fubini.integration.functions.tensors import dense, draws
from fubini.integration.functions.tensors.dense import Dense
from fubini.integration.functions.tensors.tensor import Factors, Grid, Tensor, reals_of
from fubini.integration.functions.values import Value, is_zero, names_of
from fubini.integration.upward import Upward
from fubini.model.numbers import Array, Columns, Random, magnitude
from fubini.model.terms import Atom
from fubini.runtime.workers import serial

_MAX_PRODUCTS = 12  # in a tensor. Each is integrated on its own, so more cost more than their sum does as one array


class Tensors(MovablePieces):
    """The operations on tensors, and on every kind of `base`, which gives the value of any node that is `off_grid`.

    No value has a bound on what the grid loses. That shows in the differences between grids.
    """

    dead_ends = 0.9  # an interpolated message is not zero in every place where the true one is

    def __init__(self, grid: Grid, base: Upward, off_grid: Callable[[Node], bool]) -> None:
        pieces = cast(Pieces, base.algebra)
        super().__init__(pieces.variables, pieces.accuracy, serial, pieces.wide)
        self.grid, self._base, self._off_grid, self._curves = grid, base, off_grid, pieces._curves

    def fuse(self, node: Node) -> Fusion | None:
        if self._off_grid(node):
            return Fusion((), lambda _: self._base.value(node))
        if len(node.scope) < 2 or not self.grid.axes.keys() >= node.scope:
            return super().fuse(node) if node.explicit else None
        return Fusion((), lambda _: Tensor(self.grid, [(node,)])) if _is_one_factor(node) else None

    def region(self, node: Node, to_draw: bool = False) -> Region | None:
        return super().region(node, to_draw) if self._off_grid(node) else None

    def _indicator(self, atom: Atom, holds: bool) -> Value:
        if len(atom.form) > 1 and all(name in self.grid.axes for name, _ in atom.form):
            return Tensor(self.grid, [(nodes.indicator(atom, holds),)])
        return super()._indicator(atom, holds)

    def _meet(self, *values: Value) -> bool:
        """Tell whether some values make a function of several reals of the grid."""
        names = {name for value in values for name in names_of(value)}
        return len(names) > 1 and self.grid.axes.keys() >= names

    def multiply(self, left: Value, right: Value) -> Value:
        if not self._meet(left, right):
            return super().multiply(left, right)
        ours, theirs = sorted([_products(left), _products(right)], key=len)
        if len(ours) * len(theirs) > _MAX_PRODUCTS:
            theirs = [self._collapsed(theirs)]
        return self._value([(*one, *other) for one, other in itertools.product(theirs, ours)])

    def add(self, left: Value, right: Value) -> Value:
        if not self._meet(left, right):
            return super().add(left, right)
        products = [*_products(left), *_products(right)]
        is_plain = all(len(product) == 1 and isinstance(product[0], Dense) for product in products)
        is_alike = is_plain and names_of(left) == names_of(right)
        return self._value([self._collapsed(products)] if is_alike or len(products) > _MAX_PRODUCTS else products)

    def integrate(self, factors: list[Value], name: str) -> Value:
        if not self._meet(*factors):
            return super().integrate(factors, name)
        return self.sum([self._integral(product, name) for product in _products(self.product(factors))])

    def _integral(self, product: Factors, name: str) -> Value:
        inside = [factor for factor in product if name in reals_of(factor)]
        outside = [factor for factor in product if name not in reals_of(factor)]
        if all(isinstance(factor, Univariate) for factor in inside):
            return self._value([(*outside, self.eliminate(cast(list[Value], inside), [name]))])
        result = dense.integral(self.grid.arrays(inside, self._curve_of), self.grid.axes[name])
        if len(result.axes) > 1:
            return self._value([(*outside, result)])
        is_for_draws = not self.grid.lean and not result.is_signed
        return self._value([(*outside, result.axes[0].curve(result.array, result.exponent, is_for_draws))])

    def _curve_of(self, functions: Sequence[Value]) -> Curve:
        return self.curve(cast(Univariate, self.product(functions)))

    def _collapsed(self, products: Sequence[Factors]) -> Factors:
        """Return a sum of products as one array."""
        summands = []
        for product in products:
            number = self.product([cast(Value, factor) for factor in product if not reals_of(factor)])
            scalar = [] if number == 1 else [self._scalar(cast(Number, number))]
            summands.append(dense.product([*self.grid.arrays(product, self._curve_of), *scalar]))
        return (dense.total(summands),)

    def _scalar(self, number: Number) -> Dense:
        leaning = centre(number) + self.grid.lean * radius(number)
        size = magnitude(leaning) if leaning else 0
        return Dense((), np.array(float(leaning / fmpq(2) ** size)), size, centre(number) < 0)

    def _value(self, products: Sequence[Factors]) -> Value:
        """Return a sum of products as a tensor, or as what it is if it has fewer than two reals."""
        products = [
            product for product in products if not any(not reals_of(f) and is_zero(cast(Value, f)) for f in product)
        ]
        tensor = Tensor(self.grid, [tuple([f for f in product if reals_of(f) or f != 1]) for product in products])
        if len(tensor.names) > 1:
            return tensor
        return self.sum([self.product(cast(Sequence[Value], product)) for product in products])

    def draw(self, factors: Sequence[Value], name: str, given: Columns, count: int, generator: Random) -> Array:
        if not self._meet(*factors):
            return super().draw(factors, name, given, count, generator)
        return draws.draw(cast(Tensor, self.product(factors)), name, given, count, generator)


def _products(value: Value) -> Sequence[Factors]:
    return value.products if isinstance(value, Tensor) else [(value,)]


def _is_one_factor(node: Node) -> bool:
    """Tell whether a node is explicit, and cannot be written in factors of fewer reals."""
    if not node.explicit or len(node.scope) == 2:
        return node.explicit
    ties = (p for p in nodes.nodes(node) if type(p) in (nodes.Polynomial, nodes.Decision, nodes.Call))
    return any(len(part.atom.form if type(part) is nodes.Decision else part.scope) == len(node.scope) for part in ties)

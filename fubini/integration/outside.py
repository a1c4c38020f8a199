"""The downward pass: the *outside* value of a node is what the rest of the circuit multiplies it by.

Only the outside values on the way to a query are computed, and each of them once. Nothing is ever divided.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeVar

from flint import fmpq

from fubini.balls import Ball, Number
from fubini.budget import tick
from fubini.circuits.nodes import Choice, Convolution, Decision, Integral, Node, Sum, nodes
from fubini.integration.algebra import Value, is_zero
from fubini.integration.convolution import as_density, complement
from fubini.integration.exact.lines import Line
from fubini.integration.floating.curves import Curve
from fubini.integration.integrator import Integrator, operands
from fubini.integration.regions import Region
from fubini.walk import postorder

V = TypeVar("V", bound=Value)

_UNIT = fmpq(1)
_MAX_PIECES = 600_000  # about 250 MB


class _Scaled(NamedTuple):
    """A product that is left undone, lest a rounded number make an exact function inexact on its way down."""

    number: Number
    function: Value


class Outside:
    """Answers the queries that are local to the nodes where a variable is integrated or chosen, its *homes*."""

    def __init__(self, root: Node, integrator: Integrator) -> None:
        self.integrator, self.algebra = integrator, integrator.algebra
        self.parents: dict[Node, list[tuple[Node, int]]] = {}
        self.homes: dict[str, list[Node]] = {}
        self.regions: dict[Node, set[str]] = {}  # the variables of each closed region, which the pass does not enter
        self.root = root
        self._clear()
        for node in postorder((root,), self._enter):
            for name in self.regions.get(node) or _bound_at(node):
                self.homes.setdefault(name, []).append(node)

    def _clear(self) -> None:
        self._outside: dict[Node, _Scaled] = {self.root: _Scaled(_UNIT, _UNIT)}
        self._shares: dict[tuple[Node, int], _Scaled] = {}
        self._densities: dict[str, Line | Curve] = {}
        self._pieces = 0

    def trim(self) -> None:
        """Start afresh if the values kept are too many. Each leaf of a large star has one as big as its hub's."""
        if self._pieces > _MAX_PIECES:
            self._clear()

    def _kept(self, value: V) -> V:
        self._pieces += len(value.points) if isinstance(value, Line | Curve) else 1
        return value

    def _enter(self, node: Node) -> Sequence[Node]:
        tick()
        if type(node) is Integral and self.integrator.is_region(node):
            self.regions[node] = {name for part in nodes(node) for name in _bound_at(part)}
            return ()
        below = operands(node)
        for index, operand in enumerate(below):
            self.parents.setdefault(operand, []).append((node, index))
        return below

    def of(self, node: Node) -> Value:
        """Return the outside value of a node, a function of its scope."""
        return self.algebra.product(self._factored(node))

    def _factored(self, node: Node) -> _Scaled:
        for lower in postorder((node,), lambda n: [parent for parent, _ in self.parents[n]], self._outside):
            shares = [self._share(*edge) for edge in self.parents[lower]]
            if all(share.number is shares[0].number for share in shares):
                self._outside[lower] = _Scaled(shares[0].number, self._sum([f for _, f in shares]))
            else:
                self._outside[lower] = _Scaled(_UNIT, self._sum(list(map(self.algebra.product, shares))))
        return self._outside[node]

    def _sum(self, values: Sequence[Value]) -> Value:
        return self.algebra.lightened(self.algebra.sum(values))

    def _share(self, parent: Node, index: int) -> _Scaled:
        """Return what one parent adds to the outside value of its operand."""
        if (parent, index) not in self._shares:
            tick()
            below, (number, function), scope = operands(parent), self._factored(parent), _inner_scope(parent)
            factors = [function]
            if type(parent) is Convolution:
                factors, scope = [self._complement(parent, index)], frozenset([parent.form[index][0]])
            elif type(parent) is Decision:
                factors.append(self.integrator.indicator(parent.atom, holds=not index))
            elif not isinstance(parent, Sum):
                factors += map(self.integrator.value, below[:index] + below[index + 1 :])
            rounded = [factor for factor in factors if isinstance(factor, Ball)]
            share = self.algebra.contract([f for f in factors if not isinstance(f, Ball)], scope - below[index].scope)
            self._shares[parent, index] = _Scaled(math.prod(rounded, start=number), self._kept(share))
        return self._shares[parent, index]

    def _complement(self, node: Convolution, index: int) -> Line | Curve:
        outside = as_density(self.algebra, self._factored(node).function, node.name)
        return complement(self.algebra, outside, self.integrator.summands(node), index)

    def _meeting(self, names: Collection[str]) -> list[Node] | None:
        """Return the homes of one of some variables, if they all have the others in scope."""
        for name in names:
            homes = self.homes.get(name, [])
            if all(home not in self.regions and _inner_scope(home) >= set(names) - {name} for home in homes):
                return homes
        return None

    def are_local(self, reals: Collection[str]) -> bool:
        """Tell whether some reals meet in one node on every path."""
        return (len(reals) == 1 and not self._densities.keys().isdisjoint(reals)) or self._meeting(reals) is not None

    def density(self, name: str) -> Line | Curve:
        """Return the unnormalised marginal density of a local real."""
        if name not in self._densities:
            parts = [self._density_at(home, name) for home in self.homes.get(name, ())]
            self._densities[name] = self._kept(as_density(self.algebra, self.algebra.sum(parts), name))
        return self._densities[name]

    def _density_at(self, home: Node, name: str) -> Value:
        below = operands(home)
        if type(home) is Convolution:
            index = _bound_at(home).index(name)
            inside = self.integrator.value(below[index])
            return self.algebra.product([self._complement(home, index), inside, self._factored(home).number])
        narrow = [index for index, operand in enumerate(below) if operand.scope == {name}]
        if narrow:  # its share serves the nodes below as well
            return self.algebra.contract([*self._share(home, narrow[0]), self.integrator.value(below[narrow[0]])], ())
        return self.algebra.contract([*self._factored(home), *map(self.integrator.value, below)], home.scope)

    def integral(self, reals: Sequence[str], weight: Value) -> Number:
        """Return the value of the circuit times a weight on some local reals."""
        if len(reals) == 1:
            density = self.density(reals[0])
            if isinstance(weight, Line) and weight.degree < 1:
                return sum([density.integral(low, high) * p[0] for low, high, p in weight.pieces() if p], fmpq(0))
            return self.algebra.contract([density, weight], reals)  # type: ignore[return-value]
        parts = [
            self.algebra.contract(
                [*self._factored(home), weight, *map(self.integrator.value, operands(home))], _inner_scope(home)
            )
            for home in self._meeting(reals) or ()
        ]
        return self.algebra.sum(parts)  # type: ignore[return-value]

    def is_chosen_locally(self, name: str) -> bool:
        """Tell whether the pass reaches every decision on a Boolean."""
        return self.regions.keys().isdisjoint(self.homes.get(name, ()))

    def mass(self, name: str, value: bool) -> Number:
        """Return the mass of one value of a Boolean that is chosen locally."""
        parts = [
            self.algebra.contract([*self._factored(home), branch], home.scope)
            for home in self.homes.get(name, ())
            if not is_zero(branch := self.integrator.value(home.children[not value]))
        ]
        return self.algebra.sum(parts)  # type: ignore[return-value]

    def share_regions(self, reals: Sequence[str]) -> bool:
        """Tell whether some reals are in one closed region on every path."""
        homes = self.homes.get(reals[0], ())
        return all(self.regions.get(home, set()).issuperset(reals) for home in homes)

    def in_regions(self, name: str, weights: Sequence[Node]) -> list[Number]:
        """Return the value of the circuit times each plain weight on reals that share regions with this one."""
        totals: list[Number] = [fmpq(0)] * len(weights)
        for home in self.homes.get(name, ()):
            parts = Region(home, self.algebra.box).integrate(weights, self.integrator.spread)
            totals = [total + part * self.of(home) for total, part in zip(totals, parts)]  # type: ignore[operator]
        return totals


def _inner_scope(node: Node) -> frozenset[str]:
    return node.scope | {node.name} if type(node) is Integral else node.scope


def _bound_at(node: Node) -> list[str]:
    """Return the variables that a node integrates or chooses."""
    if type(node) is Convolution:
        return [name for name, _ in node.form]
    return [node.name] if isinstance(node, Integral | Choice) else []

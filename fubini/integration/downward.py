"""The downward pass: the *outside* value of a node is what the rest of the circuit multiplies it by.

Only the outside values on the way to a query are computed, and each of them once. Nothing is ever divided.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar, cast

from flint import fmpq

from fubini.circuits.nodes import Choice, Convolution, Decision, Integral, Node, Sum, nodes
from fubini.integration.functions import Number, Univariate, Value, is_exact, is_zero, names_of
from fubini.integration.functions.regions.region import Region
from fubini.integration.functions.values import size_of
from fubini.integration.upward import Upward, operands
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

V = TypeVar("V", bound=Value)

_UNIT = fmpq(1)
_MAX_PIECES = 600_000  # about 250 MB


class _Scaled(NamedTuple):
    """A product that is left undone, lest a rounded number make an exact function inexact on its way down."""

    number: Value
    function: Value


class Downward:
    """Answers the queries that are local to the nodes where a variable is integrated or chosen, its *homes*.

    `close_up` may give, for a real, an upward pass that follows it more closely. Its density then comes from that.
    """

    def __init__(self, root: Node, upward: Upward, close_up: Callable[[str], Upward] | None = None) -> None:
        self.upward, self.algebra, self._close_up = upward, upward.algebra, close_up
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
        self._densities: dict[str, Univariate] = {}
        self._pieces = 0

    def trim(self) -> None:
        """Start afresh if the values kept are too many. Each leaf of a large star has one as big as its hub's."""
        if self._pieces > _MAX_PIECES:
            self._clear()

    def _kept(self, value: V) -> V:
        self._pieces += size_of(value)
        return value

    def _enter(self, node: Node) -> Sequence[Node]:
        tick()
        if type(node) is Integral and self.algebra.region(node):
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
                factors.append(self.algebra.select(parent.atom, fmpq(1 - index), fmpq(index)))
            elif not isinstance(parent, Sum):
                factors += map(self.upward.value, below[:index] + below[index + 1 :])
            rounded = [factor for factor in factors if not names_of(factor) and not is_exact(factor)]
            rest = [factor for factor in factors if names_of(factor) or is_exact(factor)]
            share = self._kept(self.algebra.eliminate(rest, scope - below[index].scope))
            self._shares[parent, index] = _Scaled(self.algebra.product([number, *rounded]), share)
        return self._shares[parent, index]

    def _complement(self, node: Convolution, index: int) -> Univariate:
        outside = self.algebra.univariate(self._factored(node).function, node.name)
        return self.algebra.complement(outside, self.upward.summands(node), index)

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

    def density(self, name: str) -> Univariate:
        """Return the unnormalised marginal density of a local real."""
        if name not in self._densities:
            self._densities[name] = self._kept(self.algebra.univariate(self.marginal(name), name))
        return self._densities[name]

    def marginal(self, name: str) -> Value:
        """Return that as the algebra has it, with any point masses."""
        upward = self._close_up(name) if self._close_up else self.upward
        return self.algebra.sum([self._density_at(home, name, upward) for home in self.homes.get(name, ())])

    def _density_at(self, home: Node, name: str, upward: Upward) -> Value:
        below = operands(home)
        if type(home) is Convolution:
            index = _bound_at(home).index(name)
            inside = self.upward.value(below[index])
            return self.algebra.product([self._complement(home, index), inside, self._factored(home).number])
        narrow = [index for index, operand in enumerate(below) if operand.scope == {name}]
        if narrow and upward is self.upward:  # its share serves the nodes below as well
            return self.algebra.eliminate([*self._share(home, narrow[0]), self.upward.value(below[narrow[0]])], ())
        return upward.algebra.eliminate([*self._factored(home), *map(upward.value, below)], home.scope)

    def integral(self, reals: Sequence[str], weight: Value) -> Number:
        """Return the value of the circuit times a weight on some local reals."""
        if len(reals) == 1:
            return self.algebra.eliminate([self.density(reals[0]), weight], reals)  # type: ignore[return-value]
        inside = {home: [weight, *map(self.upward.value, operands(home))] for home in self._meeting(reals) or ()}
        return self._total(inside)

    def _total(self, inside: Mapping[Node, Sequence[Value]]) -> Number:
        """Return the value of the circuit with each of some homes replaced by the integral of a product."""
        parts = [self.algebra.eliminate([*self._factored(home), *inside[home]], _inner_scope(home)) for home in inside]
        return cast(Number, self.algebra.sum(parts))

    def is_chosen_locally(self, name: str) -> bool:
        """Tell whether the pass reaches every decision on a Boolean."""
        return self.regions.keys().isdisjoint(self.homes.get(name, ()))

    def mass(self, name: str, value: bool) -> Number:
        """Return the mass of one value of a Boolean that is chosen locally."""
        branches = {home: self.upward.value(home.children[not value]) for home in self.homes.get(name, ())}
        return self._total({home: [branch] for home, branch in branches.items() if not is_zero(branch)})

    def share_regions(self, reals: Sequence[str]) -> bool:
        """Tell whether some reals are in one closed region on every path."""
        homes = self.homes.get(reals[0], ())
        return all(self.regions.get(home, set()).issuperset(reals) for home in homes)

    def in_regions(self, name: str, weights: Sequence[Node]) -> list[Number]:
        """Return the value of the circuit times each plain weight on reals that share regions with this one."""
        totals: list[Number] = [fmpq(0)] * len(weights)
        for home in self.homes.get(name, ()):
            parts = cast(Region, self.algebra.region(home)).integrate(weights)
            totals = [total + part * self.of(home) for total, part in zip(totals, parts)]  # type: ignore[operator]
        return totals


def _inner_scope(node: Node) -> frozenset[str]:
    return node.scope | {node.name} if type(node) is Integral else node.scope


def _bound_at(node: Node) -> list[str]:
    """Return the variables that a node integrates or chooses."""
    if type(node) is Convolution:
        return [name for name, _ in node.form]
    return [node.name] if isinstance(node, Integral | Choice) else []

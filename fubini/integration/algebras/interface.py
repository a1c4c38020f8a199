"""What the passes ask of an algebra."""

import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

from flint import fmpq

from fubini.circuits.nodes import Node
from fubini.integration.functions import Univariate, Value, names_of
from fubini.integration.functions.regions.region import Region
from fubini.integration.functions.values import is_zero
from fubini.integration.precision import Accuracy
from fubini.model.numbers import Array, Columns, Random
from fubini.model.terms import Atom, Box, Call, Polynomial
from fubini.model.variables import Variables
from fubini.runtime.workers import Spread

Summand = tuple[int, Univariate]
"""A coefficient, and the density of the real that it multiplies."""


class Fusion(NamedTuple):
    """A subcircuit taken in one step. `finish` gets a function that gives the values of its `parts`."""

    parts: Sequence[Node]
    finish: Callable[[Callable[[Node], Value]], Value]


class Algebra(Protocol):
    """The operations on values, at one accuracy; None is exact. A value stands for a function on the `variables`."""

    variables: Variables
    box: Box
    accuracy: Accuracy | None
    spread: Spread
    dead_ends: float
    """The share of draws that may leave the support and be made again, without biasing the rest."""

    def leaf(self, term: Polynomial) -> Value:
        """Return a polynomial."""

    def call(self, term: Call) -> Value:
        """Return a function at some polynomials. Only the algebras that a problem with calls gets have this."""
        raise TypeError(f"{type(self).__name__} takes no calls")

    def substituted(self, value: Value, name: str, image: Polynomial) -> Value:
        """Return a value with a linear function in the place of a variable, and zero where that leaves its range."""
        raise TypeError(f"{type(self).__name__} takes no point masses")

    def select(self, atom: Atom, then: Value, otherwise: Value) -> Value:
        """Return one value where an atom holds, and another elsewhere."""

    def choose(self, branches: Sequence[Value]) -> Value:
        """Take a discrete variable out, given the rest at each of its values. For an integral, that is their sum."""
        return self.sum(branches)

    def add(self, left: Value, right: Value) -> Value:
        """Return a sum."""

    def multiply(self, left: Value, right: Value) -> Value:
        """Return a product."""

    def integrate(self, factors: list[Value], name: str) -> Value:
        """Integrate over one real the product of some values that each depend on it."""

    def convolve(self, summands: Sequence[Summand], name: str) -> Value:
        """Return the density of a sum of independent reals, as a function of `name`."""
        raise TypeError(f"{type(self).__name__} takes no convolutions")

    def complement(self, outside: Univariate, summands: Sequence[Summand], index: int) -> Univariate:
        """Return what a weight on a sum, and the other summands, multiply the density of one summand by."""
        raise TypeError(f"{type(self).__name__} takes no convolutions")

    def univariate(self, value: Value, name: str) -> Univariate:
        """Return a value that depends on no other real as a function of this one."""

    def lightened(self, value: Value) -> Value:
        """Return a value in the form in which it is cheapest to use further."""

    def fuse(self, node: Node) -> Fusion | None:
        """Return the way to take a node with some below it, if there is a better one than node by node."""

    def region(self, node: Node, to_draw: bool = False) -> Region | None:
        """Return a closed node as a region, if it is fused or best drawn as one. Its nodes then have no values."""
        return None

    def draw(self, factors: Sequence[Value], name: str, given: Columns, count: int, generator: Random) -> Array:
        """Draw a real from a product, for each of `count` values of its other reals. NaN marks a failure."""

    def draw_summands(self, summands: Sequence[Summand], totals: Array, generator: Random) -> list[Array]:
        """Draw the reals of a sum, given its values."""
        raise TypeError(f"{type(self).__name__} takes no convolutions")

    def product(self, values: Sequence[Value]) -> Value:
        """Return the product of any number of values."""
        return functools.reduce(self.multiply, values) if values else fmpq(1)

    def sum(self, values: Sequence[Value]) -> Value:
        """Return the sum of any number of values."""
        return functools.reduce(self.add, values) if values else fmpq(0)

    def eliminate(self, values: Iterable[Value], names: Collection[str]) -> Value:
        """Integrate a product over some reals, multiplying only the factors that each of them touches."""
        factors, remaining = list(values), sorted(names)
        if any(map(is_zero, factors)):  # the rest may lack the density that makes its integral finite
            return fmpq(0)
        while remaining:
            name = min(remaining, key=lambda n: _reach(factors, n)) if len(remaining) > 1 else remaining[0]
            remaining.remove(name)
            touching = [factor for factor in factors if name in names_of(factor)]
            factors = [factor for factor in factors if name not in names_of(factor)]
            factors.append(self.integrate(touching, name) if touching else self.variables[name].mass)
        numbers = [factor for factor in factors if not names_of(factor)]
        return self.product([*[factor for factor in factors if names_of(factor)], self.product(numbers)])


def _reach(factors: Iterable[Value], name: str) -> tuple[int, int]:
    """Return how many reals meet in the integral over one, and in how many factors."""
    touching = [names_of(factor) for factor in factors if name in names_of(factor)]
    return len({other for names in touching for other in names}), len(touching)

"""The factors of a smooth product. None is ever negative, and each reads its reals through affine arguments."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from fubini.integration.functions.smooth.affine import Affine
from fubini.integration.functions.smooth.places import NOISE, place, plus, times
from fubini.integration.functions.smooth.shapes import Logs, Reader, Shape
from fubini.model.numbers import Array


class Point(NamedTuple):
    """A column of places for each real. Offsets will be added to the `moving` one, on the side of `inward`."""

    anchors: Mapping[str, Array]
    moving: str = ""
    inward: Any = 0.0

    def value(self, affine: Affine) -> tuple[Array, Array]:
        """Return an affine function at the anchors, and the noise of its rounding."""
        parts = [
            self.anchors[name] * int(a) if abs(a) == 1 else times(self.anchors[name], place(a))
            for name, a in affine.form
        ]
        if affine.offset or not parts:
            parts.append(np.full(next(iter(self.anchors.values())).shape, place(affine.offset)))
        return functools.reduce(plus, parts), NOISE * sum([abs(part.real) for part in parts])  # type: ignore[return-value]


class Plane(NamedTuple):
    """A mark in several reals, which lies where `height` is zero. The widths are in units of the height."""

    height: Affine
    order: float
    width: float
    widest: float = 0


class Factor:
    """A function of `arguments` that is smooth off its `planes`.

    It holds integrals that are `nesting` deep, and its values take quadratures that are `depth` deep.
    """

    arguments: Sequence[Affine]
    cost, depth, nesting = 1, 0, 0

    @functools.cached_property
    def names(self) -> frozenset[str]:
        return frozenset([name for argument in self.arguments for name, _ in argument.form])

    @property
    def planes(self) -> Iterable[Plane]:
        return ()

    def substituted(self, name: str, image: Affine) -> "Factor":
        """Return the factor with an affine function in the place of a real."""
        raise NotImplementedError

    def reader(self, point: Point) -> Reader:
        """Return the function near a point."""
        raise NotImplementedError


Powers: TypeAlias = Mapping[Factor, int]


class Ridge(Factor):
    """A shape at one argument."""

    def __init__(self, shape: Shape, argument: Affine) -> None:
        self.shape, self.argument, self.arguments, self.cost = shape, argument, (argument,), shape.cost
        self._hash = hash((shape, *[name for name, _ in argument.form], argument.offset.p, argument.offset.q))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is Ridge and self.argument == other.argument and self.shape == other.shape

    @property
    def planes(self) -> Iterable[Plane]:
        return [Plane(self.argument.shifted(-place), *sizes) for place, *sizes in self.shape.marks]

    def substituted(self, name: str, image: Affine) -> "Ridge":
        return Ridge(self.shape, self.argument.substituted(name, image))

    def reader(self, point: Point) -> Reader:
        slope = float(self.argument.slope(point.moving))
        read = self.shape.reader(*point.value(self.argument), slope * point.inward)
        return read if slope == 1 else lambda rows, x: read(rows, slope * x if slope else 0.0)


class Curved(Factor):
    """`function` of a polynomial in the arguments, which gives logarithms. Each monomial lists its arguments."""

    cost = 3

    def __init__(self, function: Any, monomials: Mapping[tuple[int, ...], fmpq], arguments: Sequence[Affine]) -> None:
        self.function, self.monomials, self.arguments = function, monomials, arguments

    def substituted(self, name: str, image: Affine) -> "Curved":
        return Curved(self.function, self.monomials, [each.substituted(name, image) for each in self.arguments])

    def reader(self, point: Point) -> Reader:
        starts = [(point.value(each)[0].real, float(each.slope(point.moving))) for each in self.arguments]

        def read(rows: Array, x: Any) -> Logs:
            values = [start[rows] + slope * x for start, slope in starts]
            terms = [math.prod([values[i] for i in m], start=float(c)) for m, c in self.monomials.items()]
            total = sum(terms)
            logs, moved = self.function(total), self.function(total + 2.0**-50 * sum(map(abs, terms)))
            return logs, np.fmin(abs(moved - logs), 1)

        return read


class Part(NamedTuple):
    """A product of factors times exp(scale), which has a relative error."""

    scale: float
    error: float
    factors: Powers


class Mixture(Factor):
    """A sum of products, which is left undone because a product of many such sums has too many terms."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts, every = parts, [factor for part in parts for factor in part.factors]
        self.arguments = [argument for factor in every for argument in factor.arguments]
        self.cost, self.depth = 1 + sum([f.cost for f in every]), max([f.depth for f in every], default=0)
        self.nesting = max([factor.nesting for factor in every], default=0)

    @property
    def planes(self) -> Iterable[Plane]:
        return [plane for part in self.parts for plane in planes_of(part.factors)]

    def substituted(self, name: str, image: Affine) -> "Mixture":
        return Mixture([part._replace(factors=substituted(part.factors, name, image)) for part in self.parts])

    def reader(self, point: Point) -> Reader:
        readers = [product_reader(part.factors, point) for part in self.parts]

        def read(rows: Array, x: Any) -> Logs:
            found = [each(rows, x) for each in readers]
            logs = [np.fmax(values + part.scale, -np.inf) for (values, _), part in zip(found, self.parts)]  # no NaN
            top = np.clip(functools.reduce(np.maximum, logs), -1e300, 1e300)
            weights = [np.exp(values - top) for values in logs]
            total = sum(weights)
            errors = sum([w * (error + part.error) for w, (_, error), part in zip(weights, found, self.parts)])
            return top + np.log(total), errors / np.maximum(total, 1)

        return read


def planes_of(factors: Powers) -> list[Plane]:
    """Return the planes of a product."""
    return [
        plane if k == 1 else Plane(plane.height, plane.order * k, plane.width / k**0.5, plane.widest)
        for factor, k in factors.items()
        for plane in factor.planes
    ]


def multiplied(*products: Iterable[tuple[Factor, int]]) -> dict[Factor, int]:
    """Return the product of some factors with their exponents."""
    factors: dict[Factor, int] = {}
    for each in products:
        for factor, k in each:
            factors[factor] = factors.get(factor, 0) + k
    return factors


def substituted(factors: Powers, name: str, image: Affine) -> dict[Factor, int]:
    """Return a product with an affine function in the place of a real."""
    return multiplied([(f.substituted(name, image) if name in f.names else f, k) for f, k in factors.items()])


def product_reader(factors: Powers, point: Point) -> Reader:
    """Return a product near a point."""
    readers = [(factor.reader(point), k) for factor, k in factors.items()]

    def read(rows: Array, x: Any) -> Logs:
        logs: Any = np.zeros((len(rows), 1))
        errors: Any = 0.0
        for each, k in readers:
            values, error = each(rows, x)
            logs, errors = (logs + values, errors + error) if k == 1 else (logs + k * values, errors + k * error)
        return logs, errors

    return read


def values_at(factors: Powers, anchors: Mapping[str, Array], side: float = 0.0) -> Logs:
    """Return a product at some places. At a jump of a lone real, a negative `side` gives the limit from the left."""
    columns = {name: column[:, None] for name, column in anchors.items()}
    name, column = next(iter(columns.items()))
    with np.errstate(all="ignore"):
        logs, errors = product_reader(factors, Point(columns, name, side))(np.arange(len(column)), 0.0)
    return np.fmax(logs[:, 0], -np.inf), np.broadcast_to(errors, logs.shape)[:, 0]

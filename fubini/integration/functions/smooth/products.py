"""Smooth functions as sums of products. Each product keeps its Gaussian part and its linear bounds exact."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from flint import fmpq

from fubini.errors import ModelError
from fubini.integration.choices import log_sum
from fubini.integration.functions.balls import Ball, Number, exponential, log_size
from fubini.integration.functions.interface import Function
from fubini.integration.functions.smooth import affine, factors
from fubini.integration.functions.smooth.affine import Affine, Quadratic
from fubini.integration.functions.smooth.factors import Curved, Factor, Mixture, Part, Powers, Ridge, values_at
from fubini.integration.functions.smooth.shapes import Bell, Ends, Growth, Step
from fubini.model.arithmetic import as_number
from fubini.model.comparisons import primitive
from fubini.model.numbers import EPSILON, Array, Columns, binary_value, nearest_float
from fubini.model.terms import Call, Form

Bounds: TypeAlias = Mapping[Form, Ends]
_NOTHING: Mapping[Any, Any] = {}


def form_of(form: Form) -> Affine:
    """Return a normal form as an affine function."""
    return Affine(tuple([(name, fmpq(a)) for name, a in form]))


def limits_of(bounds: Bounds) -> list[Affine]:
    """Return bounds as functions that must be positive."""
    sides = [(form_of(form), ends) for form, ends in bounds.items()]
    below = [side.shifted(-low) for side, (low, _) in sides if low is not None]
    return below + [side.shifted(-high).scaled(fmpq(-1)) for side, (_, high) in sides if high is not None]


def met(bounds: Bounds, more: Iterable[tuple[Form, Ends]]) -> Bounds | None:
    """Return some bounds with more, or None if those on one form leave it no room."""
    result = dict(bounds)
    for form, (low, high) in more:
        before, after = result.get(form, (None, None))
        low = before if low is None else low if before is None else max(low, before)
        high = after if high is None else high if after is None else min(high, after)
        if low is not None and high is not None and low >= high:
            return None
        result[form] = low, high
    return result


def limited(bounds: Bounds, limits: Iterable[Affine]) -> Bounds | None:
    """Return some bounds where some functions are positive too."""
    more: list[tuple[Form, Ends]] = []
    for limit in limits:
        if limit.form:
            form, unit = primitive(list(limit.form))
            more.append((form, (-limit.offset / unit, None) if unit > 0 else (None, -limit.offset / unit)))
        elif limit.offset <= 0:
            return None
    return met(bounds, more)


class Body:
    """exp(`exponent`) times some `factors`, within some `bounds`."""

    def __init__(self, exponent: Quadratic | None = None, bounds: Bounds = _NOTHING, powers: Powers = _NOTHING) -> None:
        self.exponent, self.bounds, self.factors = exponent or {}, bounds, powers
        names = {name for monomial in self.exponent for name in monomial}
        self.names = names.union([name for form in bounds for name, _ in form], *[factor.names for factor in powers])

    def times(self, other: "Body") -> "Body | None":
        """Return a product, or None if it is plainly zero."""
        if (bounds := met(self.bounds, other.bounds.items()) if other.bounds else self.bounds) is None:
            return None
        exponent = affine.summed(self.exponent, other.exponent.items()) if self.exponent else other.exponent
        return Body(exponent, bounds, factors.multiplied(self.factors.items(), other.factors.items()))

    def substituted(self, name: str, image: Affine) -> "Body | None":
        """Return the product with an affine function in the place of a real. On a bound, that is just above it."""
        moved = {form: ends for form, ends in self.bounds.items() if name in dict(form)}
        others = {form: ends for form, ends in self.bounds.items() if form not in moved}
        pairs = [(limit.substituted(name, image), limit.slope(name)) for limit in limits_of(moved)]
        if (bounds := limited(others, [limit for limit, slope in pairs if any(limit) or slope < 0])) is None:
            return None
        return Body(
            affine.substituted(self.exponent, name, image), bounds, factors.substituted(self.factors, name, image)
        )

    def is_like(self, other: "Body") -> bool:
        """Tell whether two products are plainly the same."""
        return self is other or (self.exponent, self.bounds, self.factors) == (
            other.exponent,
            other.bounds,
            other.factors,
        )

    @cached_property
    def flat(self) -> tuple[fmpq, Powers]:
        """The logarithm of a number, and factors whose product with it is this one."""
        found: list[Factor] = [Ridge(Step(ends), form_of(form)) for form, ends in self.bounds.items()]
        exponent = self.exponent
        for name in sorted({name for monomial in exponent for name in monomial}):
            factor, exponent = split_off(exponent, name)
            found += [factor] if factor else []
        return exponent.get((), fmpq(0)), factors.multiplied(self.factors.items(), [(factor, 1) for factor in found])


UNIT = Body()


def split_off(exponent: Quadratic, name: str) -> tuple[Factor | None, Quadratic]:
    """Write the exponential of a quadratic as a factor, if it has a real, times that of one which has it not."""
    curvature, slope, rest = affine.parted(exponent, name)
    if curvature < 0:
        mean, deviation, rest = affine.completed(curvature, slope, rest)
        return Ridge(Bell(deviation), Affine.variable(name).plus(mean, -1)), rest
    if curvature or slope.form:
        arguments = [Affine.variable(name), slope.plus(Affine.variable(name), curvature)]
        return Curved(np.positive, {(0, 1): fmpq(1)}, arguments), rest
    return Ridge(Growth(), Affine(((name, slope.offset),))) if slope.offset else None, rest


class Summand(NamedTuple):
    """A number times a product."""

    number: Number
    body: Body

    @property
    def is_negative(self) -> bool:
        return bool((self.number.digits if isinstance(self.number, Ball) else self.number) < 0)


def mixed(summands: Sequence[Summand]) -> tuple[Number, Mixture]:
    """Return a sum of products of one sign as a number times one factor."""
    sizes = [log_size(number) for number, _ in summands]
    scales = [size + body.flat[0] for (size, _), (_, body) in zip(sizes, summands)]
    top, parts = max(scales), []
    for scale, (_, error), (_, body) in zip(scales, sizes, summands):
        parts.append(Part(depth := nearest_float(scale - top), error + EPSILON * (2 - depth), body.flat[1]))
    return -exponential(top) if summands[0].is_negative else exponential(top), Mixture(parts)


def hull(summands: Sequence[Summand]) -> Bounds:
    """Return the bounds that all of some products keep."""
    found: dict[Form, Ends] = {}
    for form in summands[0].body.bounds:
        lows, highs = zip(*[body.bounds.get(form, (None, None)) for _, body in summands])
        ends = None if None in lows else min(lows), None if None in highs else max(highs)
        found |= {form: ends} if ends != (None, None) else {}
    return found


class Smooth(Function):
    """A sum of products in some reals. It is not saved, since most are as quick to compute as to read."""

    is_exact, names = False, tuple[str, ...]()

    def __init__(self, summands: Sequence[Summand]) -> None:
        self.summands, self.names = summands, tuple(sorted(set().union(*[body.names for _, body in summands])))

    @property
    def size(self) -> int:
        return 100 * len(self.summands)

    def encode(self) -> None:
        return None

    def parts_at(self, anchors: Mapping[str, Array], scale: fmpq, side: float = 0.0) -> list[tuple[Array, Array]]:
        """Return each summand at some places in units of exp(scale), as signed logarithms and relative errors."""
        found = []
        for summand in self.summands:
            (size, error), (constant, powers) = log_size(summand.number), summand.body.flat
            logs, errors = values_at(powers, anchors, side)
            shift = nearest_float(size + constant - scale)
            errors = errors + error + 2 * EPSILON * (abs(shift) + np.nan_to_num(abs(logs), posinf=0) + 2)
            found.append((logs + complex(shift, math.pi * summand.is_negative), errors))
        return found

    def logs(self, columns: Columns) -> Array:
        return log_sum([logs for logs, _ in self.parts_at({x: columns[x] + 0j for x in self.names}, fmpq(0))])


def number_at(logarithm: float, error: float) -> Number:
    """Return the number with a logarithm and a relative error."""
    return exponential(binary_value(logarithm), error) if logarithm > -1e290 else fmpq(0)


def summands_in(value: object) -> Sequence[Summand]:
    """Return a smooth function or a number as a sum of products."""
    return value.summands if isinstance(value, Smooth) else [Summand(cast(Number, value), UNIT)] if value else []


def value_of(summands: Iterable[Summand]) -> "Smooth | Number":
    """Return a sum, which is a number if it has no real."""
    kept = [each if each.body.names else _constant(each) for each in summands if each.number]
    return Smooth(kept) if any(body.names for _, body in kept) else sum([number for number, _ in kept], fmpq(0))


def _constant(summand: Summand) -> Summand:
    """Return a product whose factors have only constant arguments as a number."""
    number, body = summand
    if body.factors:
        logs, errors = values_at(body.factors, {"": np.zeros(1, complex)})
        number *= number_at(float(logs[0]), float(errors[0]) + 4 * EPSILON * abs(float(logs[0])))
    return Summand(number * exponential(body.exponent[()]) if body.exponent else number, UNIT)


def number_of(term: Call) -> Number:
    """Return a density or a probability mass at some numbers."""
    with np.errstate(all="ignore"):
        logarithm = float(term.function.logs(*[np.float64(float(cast(fmpq, as_number(arg)))) for arg in term.args]))
    if logarithm == math.inf:
        raise ModelError(f"the density of {term.function.name} is infinite at the observed value")
    return number_at(logarithm, 8 * EPSILON * (abs(logarithm) + 8))

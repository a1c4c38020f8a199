"""Affine functions of named reals with rational coefficients, and exponents of degree two."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from flint import fmpq

from fubini.model.numbers import magnitude
from fubini.model.terms import Polynomial

_ZERO = fmpq(0)
_MAX_BITS, _KEPT_BITS = 700, 256  # of a coefficient, which a chain would lengthen at every step
_UNFELT = 1200  # bits, of the square of a slope in deviations: no real whose variance is a float can feel that
_CANCELLED = 200  # bits, whose loss in a sum shows that it is zero but for that rounding

Quadratic: TypeAlias = dict[tuple[str, ...], fmpq]
"""The coefficient of each sorted tuple of up to two reals."""


class Affine(NamedTuple):
    """`offset` plus a linear form, whose names are sorted and whose coefficients are not zero."""

    form: tuple[tuple[str, fmpq], ...]
    offset: fmpq = _ZERO

    @classmethod
    def of(cls, term: Polynomial) -> "Affine":
        """Return a polynomial of degree one at most."""
        pairs = [(monomial[0][0], a) for monomial, a in term.coefficients.items() if monomial]
        return cls(tuple(sorted(pairs)), term.coefficients.get((), _ZERO))

    @classmethod
    def variable(cls, name: str) -> "Affine":
        return cls(((name, fmpq(1)),))

    def slope(self, name: str) -> fmpq:
        """Return the coefficient of a real."""
        for other, a in self.form:
            if other == name:
                return a
        return _ZERO

    def scaled(self, factor: fmpq) -> "Affine":
        return Affine(tuple([(name, a * factor) for name, a in self.form]), self.offset * factor)

    def shifted(self, offset: fmpq) -> "Affine":
        return Affine(self.form, self.offset + offset)

    def plus(self, other: "Affine", factor: fmpq | int = 1) -> "Affine":
        """Return the sum with a multiple of another."""
        form = dict(self.form)
        for name, a in other.form:
            form[name] = form.get(name, _ZERO) + a * factor
        return Affine(tuple(sorted([pair for pair in form.items() if pair[1]])), self.offset + other.offset * factor)

    def without(self, name: str) -> "Affine":
        return Affine(tuple([pair for pair in self.form if pair[0] != name]), self.offset)

    def substituted(self, name: str, image: "Affine") -> "Affine":
        return self.without(name).plus(image, a) if (a := self.slope(name)) else self

    def root(self, name: str) -> "Affine":
        """Return the value of a real at which this is zero."""
        return self.without(name).scaled(-1 / self.slope(name))

    def at(self, point: Mapping[str, fmpq]) -> fmpq:
        return sum([a * point[name] for name, a in self.form], self.offset)

    @property
    def monomials(self) -> Quadratic:
        return {(name,): a for name, a in self.form} | ({(): self.offset} if self.offset else {})  # type: ignore[no-any-return]


def quadratic_of(term: Polynomial) -> Quadratic:
    """Return a polynomial of degree two at most."""
    return {tuple([name for name, k in m for _ in range(k)]): c for m, c in term.coefficients.items()}


def product(left: Affine, right: Affine, factor: fmpq) -> Iterable[tuple[tuple[str, ...], fmpq]]:
    """Yield the monomials of `factor * left * right`, some of them twice."""
    theirs = right.monomials.items()
    for ours, a in left.monomials.items():
        a *= factor
        for other, b in theirs:
            yield ours + other if ours < other else other + ours, a * b


def summed(quadratic: Quadratic, more: Iterable[tuple[tuple[str, ...], fmpq]]) -> Quadratic:
    """Return a sum. A coefficient that has grown long is rounded, far below what a float can tell."""
    total = dict(quadratic)
    for monomial, c in more:
        if value := total.pop(monomial, _ZERO) + c:
            if value.height_bits() <= _KEPT_BITS:
                total[monomial] = value
            elif (size := magnitude(value)) > magnitude(c) - _CANCELLED:
                unit = fmpq(2) ** (size - _KEPT_BITS)
                total[monomial] = (value / unit).floor() * unit if value.height_bits() > _MAX_BITS else value
    return total


def parted(quadratic: Quadratic, name: str) -> tuple[fmpq, Affine, Quadratic]:
    """Return c, b and the rest, where a quadratic is `c * x**2 + b * x + rest` in the real x."""
    form, rest = [], {}
    for monomial, c in quadratic.items():
        if name not in monomial:
            rest[monomial] = c
        elif len(monomial) == 2 and monomial[0] != monomial[1]:
            form.append((monomial[monomial[0] == name], c))
    return quadratic.get((name, name), _ZERO), Affine(tuple(sorted(form)), quadratic.get((name,), _ZERO)), rest


def completed(curvature: fmpq, slope: Affine, rest: Quadratic) -> tuple[Affine, float, Quadratic]:
    """Complete the square of `parted`, for c < 0. Return m, s and r in `-((x - m) / s)**2 / 2 + r`.

    They are m = -b / (2 c), s = 1 / sqrt(-2 c), and r = rest - b**2 / (4 c).
    """
    deviation = math.sqrt(float(-1 / (2 * curvature)))
    form, offset = slope.scaled(-1 / (2 * curvature))
    mean = Affine(tuple([(name, a) for name, a in form if magnitude(a * a * curvature) > -_UNFELT]), offset)
    return mean, deviation, summed(rest, product(slope, slope, -1 / (4 * curvature)))


def substituted(quadratic: Quadratic, name: str, image: Affine) -> Quadratic:
    """Return a quadratic with an affine function in the place of a real."""
    curvature, slope, rest = parted(quadratic, name)
    return summed(rest, product(slope.plus(image, curvature), image, fmpq(1)))

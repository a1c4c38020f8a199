"""Plain nodes multiplied out in the frames of their reals, where each axis lies within [-1, 1].

The digits of exact coefficients grow with every factor, so a polynomial of high degree is expanded in fixed point.
"""

from typing import NamedTuple

from flint import fmpq, fmpq_mpoly, fmpz_mpoly, fmpz_mpoly_ctx

from fubini.balls import Ball, centre, magnitude, radius
from fubini.budget import tick
from fubini.circuits.nodes import Node, Polynomial, Product, children_of
from fubini.integration.exact.explicit import Space
from fubini.integration.exact.polynomials import context, moved, times
from fubini.integration.floating.faces import Frames
from fubini.walk import postorder

MAX_EXACT_DEGREE = 32
_BITS = 124
_TWO = fmpq(2)


class _Fixed(NamedTuple):
    """A polynomial within `error` of `digits * 2**exponent`, the sizes of whose terms add up to at most `size`."""

    digits: fmpz_mpoly
    exponent: int
    size: Ball
    error: Ball

    def rounded(self) -> "_Fixed":
        return self.at(magnitude(centre(self.size)) - _BITS) if self.digits else self

    def at(self, exponent: int) -> "_Fixed":
        shift = exponent - self.exponent
        if shift <= 0:
            return self._replace(digits=self.digits * 2**-shift, exponent=exponent)
        lost = Ball(len(self.digits), 0, exponent)
        return _Fixed(self.digits // 2**shift, exponent, self.size + lost, self.error + lost)

    def times(self, other: "_Fixed") -> "_Fixed":
        error = self.error * (other.size + other.error) + other.error * self.size
        return _Fixed(times(self.digits, other.digits), self.exponent + other.exponent, self.size * other.size, error)

    def plus(self, other: "_Fixed") -> "_Fixed":
        exponent = max(self.exponent, other.exponent)
        left, right = self.at(exponent), other.at(exponent)
        return _Fixed(left.digits + right.digits, exponent, left.size + right.size, left.error + right.error)


class Expansions:
    """The expansions of the plain nodes of a space."""

    def __init__(self, space: Space, frames: Frames) -> None:
        self.space, self.ring = space, context(len(frames))
        self._placements = [(origin, _TWO**unit) for origin, unit in frames]
        self._fixed: dict[Node, _Fixed] = {}

    def polynomial(self, plain: Node) -> tuple[fmpq_mpoly, fmpq]:
        """Return a node's polynomial, and a bound on its error."""
        if plain.degree <= MAX_EXACT_DEGREE:
            return self._exact(plain), fmpq(0)
        for node in postorder((plain,), children_of, self._fixed):
            tick()
            self._fixed[node] = self._expand(node)
        digits, exponent, _, error = self._fixed[plain]
        return fmpq_mpoly(digits, self.ring) * _TWO**exponent, centre(error) + radius(error)

    def _exact(self, plain: Node) -> fmpq_mpoly:
        return moved(self.space.polynomial(plain), self._placements)

    def _expand(self, node: Node) -> _Fixed:
        if type(node) is Polynomial:
            terms = self._exact(node).to_dict()
            size = sum(map(abs, terms.values()), fmpq(0))
            exponent = magnitude(size) - _BITS
            digits = {monomial: (c / _TWO**exponent).floor() for monomial, c in terms.items()}
            lost = Ball(len(terms), 0, exponent)
            return _Fixed(fmpz_mpoly_ctx.from_context(self.ring).from_dict(digits), exponent, size + lost, lost)
        total, *others = [self._fixed[child] for child in node.children]
        for other in others:
            total = (total.times(other) if type(node) is Product else total.plus(other)).rounded()
        return total

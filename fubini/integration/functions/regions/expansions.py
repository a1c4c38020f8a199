"""Plain nodes multiplied out in the frames of their reals, where each axis lies within [-1, 1].

The digits of exact coefficients grow with every factor, so a polynomial of high degree is expanded in fixed point.
"""

from dataclasses import dataclass, replace

from flint import fmpq, fmpq_mpoly, fmpz_mpoly, fmpz_mpoly_ctx

from fubini.circuits.nodes import Node
from fubini.integration.functions.balls import Ball, centre, radius
from fubini.integration.functions.cells.explicit import Space, plain_parts
from fubini.integration.functions.regions.lattices import Frames
from fubini.model.numbers import magnitude
from fubini.model.polynomials import context, framed, multiply_out, times

MAX_EXACT_DEGREE = 32  # up to which exact coefficients stay short enough not to be worth an error term
_BITS = 124  # far more than a double's, so that terms may cancel, and just short of two machine words
_TWO = fmpq(2)


@dataclass
class _Fixed:
    """A polynomial within `error` of `digits * 2**exponent`, the sizes of whose terms add up to at most `size`."""

    digits: fmpz_mpoly
    exponent: int
    size: Ball
    error: Ball

    def rounded(self) -> "_Fixed":
        return self.at(magnitude(centre(self.size)) - _BITS) if self.digits else self

    def at(self, exponent: int) -> "_Fixed":
        """Return the polynomial in units of `2**exponent`. In coarser units, each term loses less than one."""
        shift = exponent - self.exponent
        if shift <= 0:
            return replace(self, digits=self.digits * 2**-shift, exponent=exponent)
        lost = Ball(len(self.digits), 0, exponent)
        return _Fixed(self.digits // 2**shift, exponent, self.size + lost, self.error + lost)

    def times(self, other: "_Fixed") -> "_Fixed":
        """Return a product, whose error is at most |f| dg + df |g| + df dg, and what rounding drops."""
        error = self.error * (other.size + other.error) + other.error * self.size
        digits = times(self.digits, other.digits)
        return _Fixed(digits, self.exponent + other.exponent, self.size * other.size, error).rounded()

    def __add__(self, other: "_Fixed") -> "_Fixed":
        exponent = max(self.exponent, other.exponent)
        left, right = self.at(exponent), other.at(exponent)
        return _Fixed(left.digits + right.digits, exponent, left.size + right.size, left.error + right.error).rounded()


class Expansions:
    """The expansions of the plain nodes of a space."""

    def __init__(self, space: Space, frames: Frames) -> None:
        self.space, self.frames, self.ring = space, frames, context(len(frames))
        self._fixed: dict[Node, _Fixed] = {}

    def polynomial(self, plain: Node) -> tuple[fmpq_mpoly, fmpq]:
        """Return a node's polynomial, and a bound on its error."""
        if plain.degree <= MAX_EXACT_DEGREE:
            return self._exact(plain), fmpq(0)
        fixed = multiply_out(plain, plain_parts, self._leaf, self._fixed, _Fixed.times)
        return fmpq_mpoly(fixed.digits, self.ring) * _TWO**fixed.exponent, centre(fixed.error) + radius(fixed.error)

    def _exact(self, plain: Node) -> fmpq_mpoly:
        return framed(self.space.polynomial(plain), self.frames)

    def _leaf(self, node: Node) -> _Fixed:
        terms = self._exact(node).to_dict()
        size = sum(map(abs, terms.values()), fmpq(0))
        exponent = magnitude(size) - _BITS
        digits = {monomial: (c / _TWO**exponent).floor() for monomial, c in terms.items()}
        lost = Ball(len(terms), 0, exponent)
        return _Fixed(fmpz_mpoly_ctx.from_context(self.ring).from_dict(digits), exponent, size + lost, lost)

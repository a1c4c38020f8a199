"""Products of high powers on one real, such as the likelihood p**500 * (1 - p)**4500 of a coin.

Multiplied out, the coefficients have thousands of digits, and rounded apart, each power underflows where the product
has its mass. So all are raised together, one binary digit of the exponents at a time:

    r <- r**2 * prod(base for each base whose exponent has this digit).

Every r is about a root of the product, and so has its mass in the same place.
"""

from collections import Counter
from collections.abc import Sequence

from flint import fmpq_poly

from fubini.circuits.nodes import Node, Product
from fubini.integration.algebra import Algebra, Value
from fubini.integration.exact.lines import NOTHING, UNIT, Line
from fubini.walk import postorder

_EXACT_DEGREE = 48  # up to which r stays exact; each later squaring doubles its relative error


def bases(root: Node) -> Counter[Node]:
    """Return the factors of an explicit node that are no products, with their exponents."""
    exponents = Counter({root: 1})
    for node in reversed(list(postorder([root], lambda node: node.children if type(node) is Product else ()))):
        if type(node) is Product:
            exponent = exponents.pop(node)
            for child in node.children:
                exponents[child] += exponent
    return exponents


def high_product(algebra: Algebra, name: str, powers: Sequence[tuple[Value, int]]) -> Value:
    """Return the product of some powers of numbers and of functions of one real."""
    factors: list[tuple[Value, int]] = []
    support = Line(name, list(algebra.box[name]), [UNIT])
    for base, exponent in powers:
        if isinstance(base, Line):
            support = support.combine(base, lambda inside, piece: inside if piece else NOTHING)
            factors += [(factor, exponent * k) for factor, k in _without_powers_of_x(base)]
        else:
            factors.append((base, exponent))
    product: Value = support
    for digit in reversed(range(max([exponent for _, exponent in factors]).bit_length())):
        for factor in [product, *[base for base, exponent in factors if exponent >> digit & 1]]:
            if isinstance(product, Line) and product.degree > _EXACT_DEGREE:
                product = algebra.curve(product)
            product = algebra.multiply(product, factor)
    return algebra.lightened(product)


def _without_powers_of_x(line: Line) -> list[tuple[Line, int]]:
    """Write a line as a power of its real times the rest, since a monomial is a leaf however high its degree."""
    power = min([next(k for k, c in enumerate(p.coeffs()) if c) for p in line.polynomials if p], default=0)
    rest = Line(line.name, line.points, [p.right_shift(power) for p in line.polynomials])
    return [(rest, 1), (Line(line.name, list(line.bounds), [fmpq_poly([0, 1])]), power)]

"""Products of high powers on one real, such as the likelihood p**500 * (1 - p)**4500 of a coin.

Multiplied out, the coefficients have thousands of digits, and rounded apart, each power underflows where the product
has its mass. So all are raised together, one binary digit of the exponents at a time:

    r <- r**2 * prod(base for each base whose exponent has this digit).

Every r is about a root of the product, and so has its mass in the same place.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from flint import fmpq_poly

from fubini.circuits.nodes import Node, Polynomial, Product
from fubini.integration.algebras.interface import Algebra, Fusion
from fubini.integration.functions import Value
from fubini.integration.functions.piecewise import NOTHING, UNIT, Piecewise
from fubini.runtime.walk import postorder

_EXACT_DEGREE = 48  # up to which r stays exact; each later squaring doubles its relative error


def fuse(algebra: Algebra, node: Node) -> Fusion:
    """Return the way to round an explicit product on one real as it is formed."""
    exponents = _bases(node)

    def finish(value: Callable[[Node], Value]) -> Value:
        powers = [(algebra.leaf(b.term) if type(b) is Polynomial else value(b), k) for b, k in exponents.items()]
        return _product(algebra, min(node.scope), powers)

    return Fusion([base for base in exponents if type(base) is not Polynomial], finish)


def _bases(root: Node) -> Counter[Node]:
    """Return the factors of an explicit node that are no products, with their exponents."""
    exponents = Counter({root: 1})
    for node in reversed(list(postorder([root], lambda node: node.children if type(node) is Product else ()))):
        if type(node) is Product:
            exponent = exponents.pop(node)
            for child in node.children:
                exponents[child] += exponent
    return exponents


def _product(algebra: Algebra, name: str, powers: Sequence[tuple[Value, int]]) -> Value:
    """Return the product of some powers of numbers and of functions of one real."""
    factors: list[tuple[Value, int]] = []
    support = Piecewise(name, list(algebra.box[name]), [UNIT])
    for base, exponent in powers:
        if isinstance(base, Piecewise):
            support = support.combine(base, lambda inside, piece: inside if piece else NOTHING)
            factors += [(factor, exponent * k) for factor, k in _without_powers_of_x(base)]
        else:
            factors.append((base, exponent))
    product: Value = support
    for digit in reversed(range(max([exponent for _, exponent in factors]).bit_length())):
        for factor in [product, *[base for base, exponent in factors if exponent >> digit & 1]]:
            if algebra.accuracy and isinstance(product, Piecewise) and product.degree > _EXACT_DEGREE:
                product = product.rounded(algebra.accuracy)
            product = algebra.multiply(product, factor)
    return algebra.lightened(product)


def _without_powers_of_x(function: Piecewise) -> list[tuple[Piecewise, int]]:
    """Write a function as a power of its real times the rest, since a monomial is a leaf however high its degree."""
    power = min([next(k for k, c in enumerate(p.coeffs()) if c) for p in function.polynomials if p], default=0)
    rest = Piecewise(function.name, function.points, [p.right_shift(power) for p in function.polynomials])
    return [(rest, 1), (Piecewise(function.name, list(function.bounds), [fmpq_poly([0, 1])]), power)]

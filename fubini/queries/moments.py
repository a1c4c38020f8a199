"""The monomials in a table of moments."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

from fubini.errors import FubiniError
from fubini.model.arithmetic import multiply, power
from fubini.model.terms import Term
from fubini.runtime.budget import reserve, tick

_MAX_MOMENTS = 1_000_000


def monomials(terms: Sequence[Term], degree: int) -> dict[tuple[int, ...], Term]:
    """Return every monomial up to a total degree by its exponents: by degree, and with the first exponent falling."""
    count = math.comb(len(terms) + degree, len(terms))
    if count > _MAX_MOMENTS:
        raise FubiniError(f"the table of moments would have more than {_MAX_MOMENTS:,} entries")
    reserve(8 * len(terms) * count)
    table: dict[tuple[int, ...], Term] = {}
    for total in range(degree + 1 if terms else 1):
        for pick in itertools.combinations_with_replacement(range(len(terms)), total):
            tick()
            counts = Counter(pick)
            exponents = tuple([counts[axis] for axis in range(len(terms))])
            table[exponents] = multiply([power(terms[axis], k) for axis, k in counts.items()])
    return table

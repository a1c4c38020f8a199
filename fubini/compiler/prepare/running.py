"""The running maximum of a walk, from its end backwards: max(a, a + b, a + b + c) is a + max(0, b + max(0, c)).

Each step then has one use, so the whole is a chain. Taken forwards, it ties the walk to its maximum so far.
"""

import itertools
from collections.abc import Mapping

from flint import fmpq

from fubini.compiler.prepare.extremes import Lattice, extreme, extreme_of, name_of, summands_of
from fubini.model.arithmetic import ZERO, add, constant, scale
from fubini.model.terms import Term, shared
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

_FEW = 3  # operands, which are quick as they are
_Sum = tuple[dict[Term, fmpq], fmpq]


def backwards(expression: Term, definitions: Mapping[str, Term]) -> Term:
    """Return a maximum or a minimum of partial sums in that form, and any other expression as it is."""
    lattice = Lattice(expression, definitions)
    if len(lattice.kinds) != 1 or len(lattice.leaves) <= _FEW:
        return expression
    sums = sorted(_opened(lattice.leaves, definitions), key=lambda each: len(each[0]))
    if not all(before.items() <= after.items() for (before, _), (after, _) in itertools.pairwise(sums)):
        return expression
    (kind,), rest = lattice.kinds, ZERO
    for before, after in reversed(list(itertools.pairwise(sums))):
        rest = shared(extreme(kind, ZERO, add([_step(before, after), rest])))
    return shared(add([_step(({}, fmpq(0)), sums[0]), rest]))


def _step(before: _Sum, after: _Sum) -> Term:
    parts = [scale(part, c) for part, c in after[0].items() if part not in before[0]]
    return add([*parts, constant(after[1] - before[1])])


def _opened(terms: list[Term], definitions: Mapping[str, Term]) -> list[_Sum]:
    """Return the parts of some sums, through the definitions that are sums themselves."""

    def definition(term: Term) -> Term | None:
        found = definitions.get(name_of(term) or "")
        return None if found is None or extreme_of(found) else found

    def below(term: Term) -> list[Term]:
        return [part for part in summands_of(definition(term) or term)[0] if definition(part)]

    sums: dict[Term, _Sum] = {}
    for term in postorder(terms, below):
        own, number = summands_of(definition(term) or term)
        parts: dict[Term, fmpq] = {}
        for part, c in own.items():
            inner, shift = sums[part] if definition(part) else ({part: fmpq(1)}, 0)
            tick(len(inner) // 8)
            parts |= {each: parts.get(each, 0) + c * a for each, a in inner.items()}
            number += c * shift
        sums[term] = parts, number
    return [sums[term] for term in terms]

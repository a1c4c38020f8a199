"""Constraints that others imply. They change no integral, but would tie reals that need not meet."""

from collections.abc import Sequence

from fubini.model.logic import signed
from fubini.model.terms import Atom, Box, Form, Term


def without_implied(factors: Sequence[Term], box: Box) -> list[Term]:
    """Return normal factors without the literals that tighter ones on the same form imply."""
    tightest: dict[tuple[Form, bool], Atom] = {}
    for leaf, holds in map(signed, factors):
        if type(leaf) is Atom and (leaf.bound < tightest.setdefault((leaf.form, holds), leaf).bound) == holds:
            tightest[leaf.form, holds] = leaf
    pairs = zip(factors, map(signed, factors))
    return [factor for factor, (leaf, holds) in pairs if type(leaf) is not Atom or tightest[leaf.form, holds] is leaf]

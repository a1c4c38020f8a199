"""The sign that a sympy symbol assumes for a real.

sympy simplifies by it before Fubini sees anything: for a positive `p`, `p >= 0` is `True` and `Abs(p)` is `p`. What is
left is right only where the assumption holds. So a model takes it as a constraint, and a query must find it there.
"""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.bounds import Range
from fubini.model.arithmetic import ZERO, constant, real
from fubini.model.comparisons import compare, sign_test
from fubini.model.logic import signed, truth
from fubini.model.rewriting import factorize
from fubini.model.terms import FALSE, Atom, Term

Signs: TypeAlias = frozenset[int]
"""Those of -1, 0 and 1 that a real's sign may be."""

ANY_SIGN: Signs = frozenset((-1, 0, 1))
_RELATIONS = {(-1,): "<", (-1, 0): "<=", (0,): "==", (-1, 1): "!=", (0, 1): ">=", (1,): ">"}


def constraint(name: str, signs: Signs) -> Term:
    """Return the formula that keeps a real to some of the signs."""
    return compare(real(name), _RELATIONS[tuple(sorted(signs))], ZERO) if signs else FALSE


def check_assumed(
    assumed: Mapping[str, Signs], factors: Sequence[Term], bounds: Mapping[str, Range], over: Sequence[str]
) -> None:
    """Raise unless a model keeps each real to its assumed signs, by its bounds or by a factor on that real alone."""
    literals = [(atom, holds) for atom, holds in map(signed, factorize(factors)) if type(atom) is Atom]
    for name, signs in assumed.items():
        ends = [compare(real(name), r, constant(end)) for r, end in zip((">=", "<="), bounds[name]) if end is not None]
        others = ANY_SIGN - signs - ({0} if name in over else set())  # only an integer or a defined real has mass at 0
        for atom, holds in [*literals, *map(signed, ends)]:
            if type(atom) is Atom and atom.form == ((name, 1),):
                others &= _allowed(atom, holds)
        if others:
            raise ModelError(
                f"the sympy symbol {name!r} assumes a sign that the model does not state, and sympy may have "
                f"simplified by it: use a symbol without assumptions, or put `{constraint(name, signs)}` in the support"
            )


def _allowed(atom: Atom, holds: bool) -> Signs:
    """Return the signs that a literal on one real allows, from a point in each part that 0 and its bound cut out."""
    beyond = abs(atom.bound) + 1
    points = [-beyond, fmpq(0), atom.bound / 2, atom.bound, beyond]
    inside = [x for x in points if sign_test(constant(x - atom.bound), atom.relation) is truth(holds)]
    return frozenset([(x > 0) - (x < 0) for x in inside])

"""Which variables of a model are coupled, and how strongly.

Reals are *tied* when an atom or a polynomial holds them together, so that they must meet in one function. Variables
that only share a formula are merely *linked*: deciding a literal parts them.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from fubini.compiler.sums import powered_form
from fubini.model.functions import DIRAC
from fubini.model.terms import (
    Add,
    Atom,
    Boolean,
    Call,
    Comparison,
    Form,
    Term,
    own_reals,
    subterms,
    value_arguments,
    variables,
)
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

MAX_TIED_BY_WEIGHT = 6  # a sum over more reals is integrated term by term instead
_MAX_TIED_BY_POWER = 14  # reals, whose box can still be cut if their region is no simplex

_MAX_TABLE = 4096  # entries of a factor on integers, beyond which its conditions are decided


class Couplings:
    """The variables of each factor, the groups of tied reals, and the long sums.

    A *long sum* is a linear form in three or more reals that no other form overlaps much. It ties nothing, because
    a convolution may take it apart. Nor does a weight over more than `max_tied` reals.

    If there are `sizes`, which are those of any integers, nothing is convolved. Integers count as reals, and are tied
    by any factor whose table is small.
    """

    def __init__(
        self, factors: Sequence[Term], max_tied: float = MAX_TIED_BY_WEIGHT, sizes: Mapping[str, int] | None = None
    ) -> None:
        self.scopes: list[list[str]] = []
        self.ties: dict[tuple[str, ...], None] = {}
        self.masses: list[tuple[str, ...]] = []  # the ties that are point masses
        self._forms: dict[Form, None] = {}
        for factor in factors:
            tick()
            self.scopes.append(self._scan(factor, max_tied))
            self._tie_integers(variables(factor)[0] if sizes else (), sizes or {})
        for factor in factors:  # a high power of another form would take a convolution for each of its monomials
            if (form := powered_form(factor)) and factor.degree > 2 and len(form) <= _MAX_TIED_BY_POWER:
                reals = dict(form).keys()
                if any(dict(other).keys() == reals for other in self._forms):
                    self._forms[form] = None
        self.long_sums = _isolated(list(self._forms)) if sizes is None else {}
        for form in self._forms:
            if form not in self.long_sums:
                self.ties[tuple([name for name, _ in form])] = None

    def _tie_integers(self, names: Sequence[str], sizes: Mapping[str, int]) -> None:
        integers = tuple([name for name in names if name in sizes])
        reals = [name for name in names if name not in sizes]
        if integers and math.prod(map(sizes.__getitem__, integers)) <= _MAX_TABLE:
            self.ties |= dict.fromkeys([(*integers, name) for name in reals] or [integers])

    def _scan(self, factor: Term, max_tied: float) -> list[str]:
        """Record the ties in a factor, and return its variables in order of appearance."""
        names: dict[str, bool] = {}  # whether each is a real
        mixes = False
        for term in subterms(factor):
            if type(term) is Boolean:
                names[term.name] = False
            elif type(term) is Comparison:
                self.ties[_in_values(term.args[0])] = None
            elif type(term) is Call:
                self.ties[tie := tuple(dict.fromkeys([name for arg in term.args for name in _in_values(arg)]))] = None
                self.masses += [tie] if term.function is DIRAC else []
            elif term.args:
                mixes = mixes or (type(term) is Add and term.degree > 0)
            else:
                reals = tuple(own_reals(term))
                for name in reals:
                    names[name] = True
                if type(term) is Atom and len(reals) > 2:
                    self._forms[term.form] = None
                elif len(reals) > 1:
                    mixes = mixes or type(term) is not Atom
                    if type(term) is Atom or len(reals) <= max_tied:
                        self.ties[reals] = None
        if mixes and not factor.is_formula:
            reals = tuple([name for name, is_real in names.items() if is_real])
            if len(reals) <= max_tied:
                self.ties[reals] = None
        return list(names)


def _in_values(expression: Term) -> tuple[str, ...]:
    """Return the reals of an expression but for those that are only in its conditions."""
    parts = postorder((expression,), value_arguments)
    return tuple({name: None for part in parts for name in own_reals(part)})


def _isolated(forms: Sequence[Form]) -> dict[Form, None]:
    """Return the forms that share at most half of their reals with any other."""
    holders: dict[str, list[int]] = {}
    for index, form in enumerate(forms):
        for name, _ in form:
            holders.setdefault(name, []).append(index)

    scopes = [tuple([name for name, _ in form]) for form in forms]
    twins = Counter(scopes)

    def overlaps(index: int) -> Iterable[int]:
        tick()
        if twins[scopes[index]] > 1:
            return [len(scopes[index])]
        # A hub is in too many forms to look at; one real more or less changes only the speed.
        crowds = [holders[name][:64] for name, _ in forms[index]]
        return Counter([other for crowd in crowds for other in crowd if other != index]).values()

    return {form: None for i, form in enumerate(forms) if 2 * max(overlaps(i), default=0) <= len(form)}

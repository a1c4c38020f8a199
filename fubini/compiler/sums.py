"""The change of variables behind a convolution. Every leaf of a density tree asks for the same one."""

import functools

from flint import fmpq

from fubini.model.arithmetic import linear
from fubini.model.comparisons import primitive, sign_test
from fubini.model.rewriting import rewrite
from fubini.model.terms import Atom, Form, Term


@functools.lru_cache(maxsize=64)
def part_of(form: Form, names: frozenset[str]) -> Form:
    """Return the normal form of the terms on some reals."""
    return primitive([(name, fmpq(a)) for name, a in form if name in names])[0]


@functools.lru_cache(maxsize=64)
def in_terms_of(total: str, inner: Form, form: Form, factors: tuple[Term, ...]) -> list[Term]:
    """Rewrite the atoms on a form, with the real `total` in the place of its part `inner`."""
    summed, coefficients = dict(inner), dict(form)
    outer = [(name, fmpq(a)) for name, a in form if name not in summed]
    outer.append((total, fmpq(coefficients[inner[0][0]], inner[0][1])))

    def replace(leaf: Term) -> Term:
        if type(leaf) is Atom and leaf.form == form:
            return sign_test(linear(outer, -leaf.bound), leaf.relation)
        return leaf

    return rewrite(factors, replace)

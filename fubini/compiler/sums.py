"""The change of variables behind a convolution. Every leaf of a density tree asks for the same one."""

import functools

from flint import fmpq

from fubini.model.arithmetic import linear
from fubini.model.comparisons import primitive, sign_test
from fubini.model.rewriting import rewrite
from fubini.model.terms import Atom, Form, Polynomial, Power, Term


@functools.lru_cache(maxsize=64)
def part_of(form: Form, names: frozenset[str]) -> Form:
    """Return the normal form of the terms on some reals."""
    return primitive([(name, fmpq(a)) for name, a in form if name in names])[0]


def powered_form(factor: Term) -> Form | None:
    """Return the form of a factor that is a power of an affine function of three or more reals."""
    if type(factor) is not Power or type(base := factor.args[0]) is not Polynomial or base.degree != 1:
        return None
    terms = [(monomial[0][0], a) for monomial, a in base.coefficients.items() if monomial]
    return primitive(terms)[0] if len(terms) > 2 else None


@functools.lru_cache(maxsize=64)
def in_terms_of(total: str, inner: Form, form: Form, factors: tuple[Term, ...]) -> list[Term]:
    """Rewrite the atoms and the powers on a form, with the real `total` in the place of its part `inner`."""
    summed, coefficients = dict(inner), dict(form)
    outer = [(name, fmpq(a)) for name, a in form if name not in summed]
    outer.append((total, fmpq(coefficients[inner[0][0]], inner[0][1])))
    bases = {factor.args[0] for factor in factors if powered_form(factor) == form}

    def replace(leaf: Term) -> Term:
        if type(leaf) is Atom and leaf.form == form:
            return sign_test(linear(outer, -leaf.bound), leaf.relation)
        if type(leaf) is Polynomial and leaf in bases:
            unit = leaf.coefficients[((form[0][0], 1),)] / form[0][1]
            return linear([(name, unit * a) for name, a in outer], leaf.coefficients.get((), fmpq(0)))
        return leaf

    return rewrite(factors, replace)

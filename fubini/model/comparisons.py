"""Constructors of the comparisons between real expressions, and the normal form of their linear sides."""

import math
import operator

from flint import fmpq

from fubini.errors import ModelError
from fubini.model.arithmetic import of_variables, subtract
from fubini.model.logic import negate, truth
from fubini.model.polynomials import expand
from fubini.model.terms import Atom, Comparison, Form, Polynomial, Relation, Term, intern

_MAX_EXPANSION = 10_000  # monomials tried before a product inside a comparison is called non-linear
HOLDS = {"<=": operator.le, "<": operator.lt, "==": operator.eq}


def compare(left: Term, relation: str, right: Term) -> Term:
    """Return the formula `left relation right`, for one of `<=`, `<`, `>=`, `>`, `==` and `!=`."""
    if relation == "!=":
        return negate(compare(left, "==", right))
    if relation[0] == ">":
        left, right = right, left
    return sign_test(subtract(left, right), "==" if relation == "==" else "<=" if relation[-1] == "=" else "<")


def sign_test(difference: Term, relation: Relation) -> Term:
    """Return the formula `difference relation 0`."""
    if type(difference) is not Polynomial:
        if difference.degree < 2:
            return intern((Comparison, difference, relation), Comparison, difference, relation)
        expanded = expand(difference, _MAX_EXPANSION) if difference.degree < 5 else None
        if expanded is None:
            raise _nonlinear(difference)
        difference = expanded
    terms, offset = [], fmpq(0)
    for monomial, coefficient in difference.coefficients.items():
        if not monomial:
            offset = coefficient
        elif len(monomial) == 1 and monomial[0][1] == 1:
            terms.append((monomial[0][0], coefficient))
        else:
            raise _nonlinear(Polynomial({monomial: coefficient}))
    if not terms:
        return truth(HOLDS[relation](offset, 0))
    form, unit = primitive(terms)
    if unit > 0 or relation == "==":
        return atom(form, relation, -offset / unit)
    return negate(atom(form, "<" if relation == "<=" else "<=", -offset / unit))


def _nonlinear(term: Term) -> ModelError:
    return ModelError(
        f"a constraint has a product or power{of_variables(term)}, so it is non-linear: constraints must be linear"
    )


def primitive(terms: list[tuple[str, fmpq]]) -> tuple[Form, fmpq]:
    """Write a non-empty linear combination as a normal form times a unit."""
    if len(terms) == 1:
        return ((terms[0][0], 1),), terms[0][1]
    terms = sorted(terms)
    if len(terms) == 2:  # their ratio is already in lowest terms
        (x, a), (y, b) = terms
        ratio = b / a
        first = ratio.q
        return ((x, int(first)), (y, int(ratio.p))), a / first
    denominator = math.lcm(*[int(a.q) for _, a in terms])
    whole = [int((a * denominator).p) for _, a in terms]
    divisor = math.gcd(*whole) if whole[0] > 0 else -math.gcd(*whole)
    return tuple([(name, a // divisor) for (name, _), a in zip(terms, whole)]), fmpq(divisor, denominator)


def atom(form: Form, relation: Relation, bound: fmpq) -> Atom:
    """Return the atom `form relation bound`, for a form that is already normal."""
    return intern((form, relation, int(bound.p), int(bound.q)), Atom, form, relation, bound)

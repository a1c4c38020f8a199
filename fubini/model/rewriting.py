"""Terms with some of their parts replaced."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from fubini.budget import tick
from fubini.model.arithmetic import ZERO, add, constant, linear, multiply, power, real, sign_test
from fubini.model.logic import conjoin, disjoin, ite, negate, xor
from fubini.model.terms import (
    TRUE,
    Add,
    And,
    Atom,
    Boolean,
    Comparison,
    Ite,
    Mul,
    Not,
    Or,
    Polynomial,
    Power,
    Term,
    Xor,
    arguments,
    own_reals,
    shared,
)
from fubini.walk import postorder

CONSTRUCTORS: dict[type, Callable[[Sequence[Term]], Term]] = {
    Not: lambda args: negate(*args),
    And: conjoin,
    Or: disjoin,
    Xor: lambda args: xor(*args),
    Ite: lambda args: ite(*args),
    Add: add,
    Mul: multiply,
}


def rebuild(term: Term, args: Sequence[Term]) -> Term:
    """Return a term with the same operator and other arguments, simplified."""
    if type(term) is Comparison:
        return sign_test(args[0], term.relation)
    if type(term) is Power:
        return shared(power(args[0], term.exponent))
    return shared(CONSTRUCTORS[type(term)](args))


def rewrite(terms: Sequence[Term], replace: Callable[[Term], Term]) -> list[Term]:
    """Return the terms with `replace` applied to each leaf."""
    image: dict[Term, Term] = {}
    for term in postorder(terms, arguments):
        if term.args:
            tick()
            args = tuple([image[arg] for arg in term.args])
            image[term] = term if args == term.args else rebuild(term, args)
        else:
            image[term] = shared(replace(term))
    return [image[term] for term in terms]


def substitute(terms: Sequence[Term], values: Mapping[str, Term]) -> list[Term]:
    """Return the terms with reals replaced by expressions and Booleans by formulas, all at once."""

    def replace(leaf: Term) -> Term:
        if type(leaf) is Boolean:
            return values.get(leaf.name, leaf)
        if values.keys().isdisjoint(own_reals(leaf)):
            return leaf
        if type(leaf) is Atom:
            return sign_test(replace(linear(leaf.form, -leaf.bound)), leaf.relation)
        if type(leaf) is not Polynomial:
            return leaf
        return add(
            multiply([constant(c), *[power(values.get(name) or real(name), k) for name, k in monomial]])
            for monomial, c in leaf.coefficients.items()
        )

    return rewrite(terms, replace)


def factorize(terms: Iterable[Term]) -> list[Term]:
    """Split a product of formulas and weights into as many factors as its syntax allows.

    A formula stands for its indicator, so a weight that is zero outside a region gives that region as a factor.
    """
    factors: list[Term] = []
    formulas: set[Term] = {TRUE}  # unlike a weight, a formula counts once however often it occurs
    pending = list(terms)[::-1]
    while pending:
        term = pending.pop()
        if term.is_formula:
            if term in formulas:
                continue
            formulas.add(term)
        if parts := _parts(term):
            tick()
            pending += parts[::-1]
        else:
            factors.append(shared(term))
    return factors


def _parts(term: Term) -> Sequence[Term]:
    if type(term) is And or type(term) is Mul:
        return term.args
    if type(term) is Not and type(term.args[0]) is Or:
        return [negate(arg) for arg in term.args[0].args]
    if type(term) is Ite and ZERO in term.args:
        condition, then, otherwise = term.args
        return (condition, then) if otherwise is ZERO else (negate(condition), otherwise)
    if type(term) is Power and type(term.args[0]) is Mul:
        return [power(arg, term.exponent) for arg in term.args[0].args]
    if type(term) is Polynomial and len(term.coefficients) == 1:
        ((monomial, coefficient),) = term.coefficients.items()
        if len(monomial) > 1 or (monomial and coefficient != 1):
            return [constant(coefficient), *[power(real(name), k) for name, k in monomial]]
        if not monomial and coefficient == 1:
            return (TRUE,)
    return ()

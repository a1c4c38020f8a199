"""Terms with some of their parts replaced."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from fubini.model import terms
from fubini.model.arithmetic import ZERO, add, constant, linear, multiply, power, real
from fubini.model.comparisons import sign_test
from fubini.model.logic import conjoin, disjoin, ite, negate, xor
from fubini.model.terms import TRUE, Term, arguments, own_reals, shared
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

CONSTRUCTORS: dict[type, Callable[[Sequence[Term]], Term]] = {
    terms.Not: lambda args: negate(*args),
    terms.And: conjoin,
    terms.Or: disjoin,
    terms.Xor: lambda args: xor(*args),
    terms.Ite: lambda args: ite(*args),
    terms.Add: add,
    terms.Mul: multiply,
}


def rebuild(term: Term, args: Sequence[Term]) -> Term:
    """Return a term with the same operator and other arguments, simplified."""
    if type(term) is terms.Comparison:
        return sign_test(args[0], term.relation)
    if type(term) is terms.Power:
        return shared(power(args[0], term.exponent))
    if type(term) is terms.Call:
        return shared(term.function(*args))
    return shared(CONSTRUCTORS[type(term)](args))


def rewrite(roots: Sequence[Term], replace: Callable[[Term], Term]) -> list[Term]:
    """Return the terms with `replace` applied to each leaf."""
    image: dict[Term, Term] = {}
    for term in postorder(roots, arguments):
        if term.args:
            tick()
            args = tuple([image[arg] for arg in term.args])
            image[term] = term if args == term.args else rebuild(term, args)
        else:
            image[term] = shared(replace(term))
    return [image[term] for term in roots]


def transform(roots: Sequence[Term], change: Callable[[Term], Term]) -> list[Term]:
    """Return the terms with `change` applied to each part, once its arguments have been changed."""
    image: dict[Term, Term] = {}
    for term in postorder(roots, arguments):
        tick()
        args = tuple([image[arg] for arg in term.args])
        image[term] = shared(change(term if args == term.args else rebuild(term, args)))
    return [image[term] for term in roots]


def replaced(roots: Sequence[Term], parts: Mapping[Term, Term]) -> list[Term]:
    """Return the terms with some of their parts, which need not be leaves, replaced by others."""
    image = dict(parts)
    for term in postorder(roots, arguments):
        if term not in image and not image.keys().isdisjoint(term.args):
            image[term] = rebuild(term, [image.get(arg, arg) for arg in term.args])
    return [image.get(term, term) for term in roots]


def map_values(expression: Term, image_of: Callable[[Term, list[Term]], Term]) -> Term:
    """Rewrite an expression but not its conditions. `image_of` gets a part, and its arguments as they have become."""
    image: dict[Term, Term] = {}
    for term in postorder([expression], lambda term: () if term.is_formula else terms.value_arguments(term)):
        tick()
        image[term] = image_of(term, [image.get(arg, arg) for arg in term.args])
    return image[expression]


def substitute(roots: Sequence[Term], values: Mapping[str, Term]) -> list[Term]:
    """Return the terms with reals replaced by expressions and Booleans by formulas, all at once."""

    def replace(leaf: Term) -> Term:
        if type(leaf) is terms.Boolean:
            return values.get(leaf.name, leaf)
        if values.keys().isdisjoint(own_reals(leaf)):
            return leaf
        if type(leaf) is terms.Atom:
            return sign_test(replace(linear(leaf.form, -leaf.bound)), leaf.relation)
        if type(leaf) is not terms.Polynomial:
            return leaf
        return add(
            multiply([constant(c), *[power(values.get(name) or real(name), k) for name, k in monomial]])
            for monomial, c in leaf.coefficients.items()
        )

    return rewrite(roots, replace)


def substitute_in(named: Mapping[str, Term], values: Mapping[str, Term]) -> dict[str, Term]:
    """As `substitute`, for terms that have names, such as laws or definitions."""
    return dict(zip(named, substitute(list(named.values()), values)))


def factorize(roots: Iterable[Term]) -> list[Term]:
    """Split a product of formulas and weights into as many factors as its syntax allows.

    A formula stands for its indicator, so a weight that is zero outside a region gives that region as a factor.
    """
    factors: list[Term] = []
    formulas: set[Term] = {TRUE}  # unlike a weight, a formula counts once however often it occurs
    pending = list(roots)[::-1]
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
    if type(term) is terms.And or type(term) is terms.Mul:
        return term.args
    if type(term) is terms.Not and type(term.args[0]) is terms.Or:
        return [negate(arg) for arg in term.args[0].args]
    if type(term) is terms.Ite and ZERO in term.args:
        condition, then, otherwise = term.args
        return (condition, then) if otherwise is ZERO else (negate(condition), otherwise)
    if type(term) is terms.Power and type(term.args[0]) is terms.Mul:
        return [power(arg, term.exponent) for arg in term.args[0].args]
    if type(term) is terms.Polynomial and len(term.coefficients) == 1:
        ((monomial, coefficient),) = term.coefficients.items()
        if len(monomial) > 1 or (monomial and coefficient != 1):
            return [constant(coefficient), *[power(real(name), k) for name, k in monomial]]
        if not monomial and coefficient == 1:
            return (TRUE,)
    return ()

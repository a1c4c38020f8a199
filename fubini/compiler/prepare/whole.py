"""Integers. An atom on them alone is moved to halfway between two of its values, where no point lies.

It can then be treated as one on reals, whose boundary has no mass. The geometry of the search needs no more.
"""

import math
from collections.abc import Callable, Collection, Container, Iterable
from typing import Any

from flint import fmpq

from fubini.model.arithmetic import constant
from fubini.model.cases import branches
from fubini.model.comparisons import atom, compare, sign_test
from fubini.model.logic import conjoin, disjoin, negate, signed
from fubini.model.specification import Specification
from fubini.model.terms import (
    TRUE,
    Atom,
    Call,
    Comparison,
    Ite,
    Mul,
    Polynomial,
    Power,
    Term,
    own_reals,
    value_arguments,
)
from fubini.model.variables import Integer
from fubini.runtime.walk import postorder

_MAX_CASES = 10_000
_HALF = fmpq(1, 2)


def halfway(formula: Term, integers: Container[str]) -> Term:
    """Return a literal on integers alone with a bound that none of their values meets, and any other term as it is."""
    leaf, holds = signed(formula)
    if type(leaf) is not Atom or not all(name in integers for name, _ in leaf.form):
        return formula
    at_most, below = (atom(leaf.form, "<=", end) for end in (leaf.bound.floor() + _HALF, leaf.bound.ceil() - _HALF))
    moved = {"<=": at_most, "<": below}.get(leaf.relation) or conjoin([at_most, negate(below)])
    return moved if holds else negate(moved)


def relaxed(formula: Term, integers: Collection[str]) -> Term:
    """As `halfway`, for any comparison. Where it holds of integers, it then holds of the reals around them too."""
    leaf, holds = signed(formula)
    if type(leaf) is not Comparison or not _may_be_discrete(difference := leaf.args[0], integers):
        return halfway(formula, integers)
    if step := spacing(difference, integers):
        at_most, below = (compare(difference, "<=", constant(way * step / 2)) for way in (1, -1))
        moved = {"<=": at_most, "<": below, "==": conjoin([at_most, negate(below)])}[leaf.relation]
    else:
        cases = branches(difference, _MAX_CASES) or [(TRUE, difference)]
        moved = disjoin([conjoin([guard, halfway(sign_test(d, leaf.relation), integers)]) for guard, d in cases])
    return moved if holds else negate(moved)


def _may_be_discrete(expression: Term, integers: Collection[str]) -> bool:
    """Tell whether an expression has integers, and a case without any real."""
    found: dict[Term, bool] = {}
    for term in postorder([expression], value_arguments):
        parts = [*map(found.get, value_arguments(term)), *[name in integers for name in own_reals(term)]]
        found[term] = (any if type(term) is Ite else all)(parts)
    return found[expression] and not value_names(expression).isdisjoint(integers)


def value_names(expression: Term) -> set[str]:
    """Return the reals and the integers that an expression's value is made of, apart from its conditions."""
    return {name for part in postorder([expression], value_arguments) for name in own_reals(part)}


def spacing(expression: Term, integers: Collection[str]) -> fmpq | None:
    """Return a step of which all values of an expression are multiples, or None if it has a real. Zero's is zero."""
    return _spacing(expression, lambda name: fmpq(1) if name in integers else None)


def _spacing(expression: Term, step_of_name: Callable[[str], Any]) -> fmpq | None:
    steps: dict[Term, fmpq] = {}
    for term in postorder([expression], value_arguments):
        parts = [steps[arg] for arg in value_arguments(term)]
        if type(term) is Call or None in map(step_of_name, own_reals(term)):
            return None
        if type(term) is Power:
            steps[term] = parts[0] ** term.exponent
        elif type(term) is Mul:
            steps[term] = math.prod(parts, start=fmpq(1))
        elif type(term) is Polynomial:
            monomials = term.coefficients.items()
            steps[term] = common_step([math.prod([step_of_name(x) ** k for x, k in m], start=c) for m, c in monomials])
        else:
            steps[term] = common_step(parts)
    return steps[expression]


def common_step(numbers: Iterable[fmpq]) -> fmpq:
    """Return the greatest common divisor of some rationals."""
    pairs = [(int(number.p), int(number.q)) for number in numbers]
    return fmpq(math.gcd(*[p for p, _ in pairs]), math.lcm(*[q for _, q in pairs]))


def step_of(term: Term, model: Specification) -> fmpq | None:
    """As `spacing`, for an expression of a model that may name its definitions."""
    steps: dict[str, fmpq | None] = {}
    definitions = model.definitions
    for name in postorder(value_names(term), lambda x: value_names(definitions[x]) if x in definitions else ()):
        if name in definitions:
            steps[name] = _spacing(definitions[name], steps.get)
        elif type(model.variables.get(name)) is Integer:
            steps[name] = fmpq(1)
    return _spacing(term, steps.get)


def is_whole(term: Term, model: Specification) -> bool:
    """Tell whether a term of a model is a number that is an integer in every case."""
    return not term.is_formula and (step := step_of(term, model)) is not None and step.q == 1

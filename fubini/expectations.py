"""Integrals of expressions, which unlike those of formulas may cancel to nearly nothing."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from flint import arb, fmpq

from fubini.budget import effort
from fubini.compiler.diagrams import compile_explicit
from fubini.engine import Engine, is_accurate
from fubini.integration.algebra import Number
from fubini.integration.floating.accuracy import RELATIVE_ERROR, Imprecise
from fubini.model.arithmetic import ZERO, add, compare, constant, expand, multiply, power, real, scale
from fubini.model.logic import ite
from fubini.model.rewriting import rebuild
from fubini.model.terms import Polynomial, Power, Term, shared, value_arguments, variables
from fubini.walk import postorder

_MAX_MONOMIALS = 5000
_EXACT_EFFORT = 3.0  # seconds


def expectations(engine: Engine, weights: Sequence[Term]) -> list[Number]:
    """Return the value of a circuit times each of some restated weights."""
    found = _in_regions(engine, weights)
    return [n if n is not None and is_accurate(n) else _integral(engine, w) for n, w in zip(found, weights)]


def _in_regions(engine: Engine, weights: Sequence[Term]) -> Sequence[Number | None]:
    """Take polynomials all in one pass, if closed regions hold their reals."""
    (reals, booleans), outside = variables(*weights), engine.outside(engine.level)
    if reals and not booleans and outside.share_regions(reals):
        nodes = [compile_explicit(weight, {name: engine.problem.box[name] for name in reals}) for weight in weights]
        with contextlib.suppress(Imprecise):
            if all(node.plain for node in nodes):
                return outside.in_regions(reals[0], nodes)
    return [None] * len(weights)


def _integral(engine: Engine, weight: Term) -> Number:
    engine.tidy()
    compute, size = _computation(engine, weight), functools.cache(lambda: _size(engine, weight))
    for level, number in engine.attempts(compute):
        if is_accurate(number):
            break
        if number.rad() <= size() * RELATIVE_ERROR:  # no tail is to blame, so only more digits can help
            return _resolve_cancellation(engine, compute, level, number)
    return number  # type: ignore[no-any-return]


def _computation(engine: Engine, weight: Term) -> Callable[[int], Any]:
    """Return the integral at any level. A polynomial goes term by term, since a monomial ties no reals."""
    reals, _ = variables(weight)
    whole = len(reals) < 2 or engine.is_local(weight) or engine.outside(engine.level).share_regions(reals)
    polynomial = None if whole else expand(weight, _MAX_MONOMIALS)
    terms = [Polynomial({m: c}) for m, c in polynomial.coefficients.items()] if polynomial else [weight]
    ways = engine.computations([shared(term) for term in terms])
    return lambda level: sum([way(level) for way in ways], fmpq(0))


def _resolve_cancellation(engine: Engine, compute: Callable[[int], Any], level: int, number: arb) -> Number:
    """Try the widest floats, then exact arithmetic if it is within reach.

    No precision tells zero from nearly zero, and a large model has no exact pass. So the last resort is a number
    whose error is small against the integral of the weight's absolute value, though not against the number itself.
    """
    widest = next(i for i, accuracy in enumerate(engine.accuracies) if accuracy and accuracy.dtype != "float64")
    if level < widest and engine.root.width < 2:
        with contextlib.suppress(Imprecise):
            number = min(number, arb(compute(widest)), key=lambda ball: ball.rad())
    if not is_accurate(number) and engine.may_be_exact:
        with effort(_EXACT_EFFORT):
            return compute(len(engine.accuracies) - 1)  # type: ignore[no-any-return]
        engine.may_be_exact = False
    return arb(0, number.abs_upper()) if 0 in number else number


def _size(engine: Engine, weight: Term) -> arb:
    """Return the integral of a bound on a weight's absolute value."""
    bounds: dict[Term, Term] = {}
    for term in postorder((weight,), value_arguments):
        if type(term) is Polynomial:
            bounds[term] = _bound(term)
        elif type(term) is Power and not term.exponent % 2:
            bounds[term] = term
        else:
            bounds[term] = rebuild(term, [bounds.get(arg, arg) for arg in term.args])
    return abs(arb(engine.accurately(_computation(engine, engine.problem.restate(bounds[weight])))))


def _bound(polynomial: Polynomial) -> Term:
    if polynomial.degree == 1 and len(variables(polynomial)[0]) == 1:
        return _absolute(polynomial)
    return add(
        multiply([constant(abs(c)), *[power(_absolute(real(x)) if k % 2 else real(x), k) for x, k in monomial]])
        for monomial, c in polynomial.coefficients.items()
    )


def _absolute(term: Term) -> Term:
    return ite(compare(term, ">=", ZERO), term, scale(term, fmpq(-1)))

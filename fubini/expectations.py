"""Integrals of expressions, which unlike those of formulas may cancel to nearly nothing.

An expression is integrated term by term, since a product of factors on single reals ties none of them. Terms cancel
least when they are powers of the reals' distances from their means, so that is how they are written if need be.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from flint import fmpq

from fubini.attempts import attempt
from fubini.balls import Ball, Number, centre, magnitude, radius
from fubini.compiler.diagrams import compile_explicit
from fubini.draws import draw
from fubini.engine import Engine, is_accurate
from fubini.errors import MassError
from fubini.integration.floating.accuracy import RELATIVE_ERROR, Imprecise
from fubini.integration.floating.grids import rational
from fubini.model.arithmetic import ZERO, add, expand, linear, multiply, power, real
from fubini.model.evaluation import evaluate
from fubini.model.logic import conjoin, ite, negate
from fubini.model.rewriting import factorize, rebuild, substitute
from fubini.model.terms import Ite, Term, shared, value_arguments, variables
from fubini.walk import postorder

_MAX_MONOMIALS = 5000  # each is a query of its own
_EXACT_STEPS = 15_000  # under a second, which is enough for any model that is small
_MEAN_BITS = 44  # of a real's distance from its lower bound: about as many as a first pass gets right
_SPREAD_DRAWS = 64  # the spread is wanted only within a small factor

Computation = Callable[[int], Any]


def expectations(engine: Engine, weights: Sequence[Term]) -> list[Number]:
    """Return the value of a circuit times each of some restated weights."""
    found = _in_regions(engine, weights)
    return [n if n is not None and is_accurate(n) else _integral(engine, w) for n, w in zip(found, weights)]


def rough_mean(engine: Engine, weight: Term) -> Number:
    """Return the mean of a restated weight from a single pass, whatever its error."""
    (number,) = _in_regions(engine, [weight])
    number = _first(engine, _centred(engine, weight)) if number is None else number
    return number * (1 / centre(engine.total()))


def _first(engine: Engine, compute: Computation) -> Number:
    return next(engine.attempts(compute))[1]  # type: ignore[no-any-return]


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
    has_cases = Ite in map(type, postorder([weight], value_arguments))
    is_whole = _is_one_integral(engine, weight) or engine.is_local(weight) or (has_cases and engine.suits(weight))
    compute = (None if is_whole else _by_terms(engine, weight, {})) or engine.computations([weight])[0]
    if is_accurate(number := _first(engine, compute)):
        return number
    compute, spread = _centred(engine, weight), functools.cache(lambda: _spread(engine, weight))
    for level, number in engine.attempts(compute):
        if is_accurate(number):
            break
        if radius(number) <= spread() * rational(RELATIVE_ERROR):  # no tail is to blame, so only more digits can help
            return _resolve_cancellation(engine, compute, level, number)
    return number


def _is_one_integral(engine: Engine, weight: Term) -> bool:
    """Tell whether a weight is expanded exactly where it is integrated, so that its terms cannot cancel."""
    reals, _ = variables(weight)
    return len(reals) < 2 or engine.outside(engine.level).share_regions(reals)


def _centred(engine: Engine, weight: Term) -> Computation:
    """Return the integral at any level, in the way that cancels least."""
    if not _is_one_integral(engine, weight):
        means = {name: _short_mean(engine, name) for name in variables(weight)[0]}
        if compute := _by_terms(engine, weight, means) or _by_terms(engine, weight, {}):
            return compute
    return engine.computations([weight])[0]


def _short_mean(engine: Engine, name: str) -> fmpq:
    low = engine.problem.box[name][0]
    distance = centre(rough_mean(engine, shared(linear([(name, 1)], -low))))
    unit: fmpq = fmpq(2) ** (magnitude(distance) - _MEAN_BITS)
    return low + (distance / unit).floor() * unit


def _by_terms(engine: Engine, weight: Term, origins: Mapping[str, fmpq]) -> Computation | None:
    """Return the integral as a sum of c * [conditions] * prod((x - origin)**k), or None if the terms are too many."""
    conditions: dict[str, Term] = {}
    polynomial = expand(_with_indicators(weight, origins, conditions), _MAX_MONOMIALS)
    if polynomial is None:
        return None
    terms = []
    for monomial in polynomial.coefficients:
        powers = [power(linear([(x, 1)], -origins.get(x, fmpq(0))), k) for x, k in monomial if x not in conditions]
        guard = conjoin([conditions[x] for x, _ in monomial if x in conditions])
        terms.append(shared(ite(guard, multiply(powers), ZERO)) if powers else guard)
    ways = list(zip(engine.computations(terms), polynomial.coefficients.values()))
    return lambda level: sum([way(level) * coefficient for way, coefficient in ways], fmpq(0))


def _with_indicators(weight: Term, origins: Mapping[str, fmpq], conditions: dict[str, Term]) -> Term:
    """Return a weight as a polynomial in the distances from some origins, and in a new real for each condition."""
    moved = {name: linear([(name, 1)], origin) for name, origin in origins.items()}
    image: dict[Term, Term] = {}
    for term in postorder([weight], value_arguments):
        if type(term) is Ite:
            cases = []
            for condition, value in zip((term.args[0], negate(term.args[0])), term.args[1:]):
                conditions[name := f"\0{len(conditions)}"] = condition
                cases.append(multiply([real(name), image[value]]))
            image[term] = add(cases)
        else:
            image[term] = rebuild(term, [image[a] for a in term.args]) if term.args else substitute([term], moved)[0]
    return image[weight]


def _resolve_cancellation(engine: Engine, compute: Computation, level: int, number: Number) -> Number:
    """Try the widest floats, then exact arithmetic if it takes few steps.

    No precision tells zero from nearly zero, and a large model has no exact pass. So the last resort is a number
    whose error is small against the weight's spread, though not against the number itself.
    """
    wider = [i for i in engine.levels() if i > level and (each := engine.accuracies[i]) and each.dtype != "float64"]
    if wider and engine.root.width < 2:
        with contextlib.suppress(Imprecise):
            number = min(number, compute(wider[0]), key=radius)
    if not is_accurate(number) and engine.may_be_exact:
        if (exact := attempt(lambda: compute(len(engine.accuracies) - 1), _EXACT_STEPS)) is not None:
            return exact  # type: ignore[no-any-return]
        engine.may_be_exact = False
    size = abs(centre(number))
    return Ball.around(0, size + radius(number)) if size <= radius(number) else number


def _spread(engine: Engine, weight: Term) -> fmpq:
    """Estimate the integral of |weight| from a few seeded draws where it is not zero. It is 0 if there are none."""
    if guards := [factor for factor in factorize([weight]) if factor.is_formula]:
        problem = engine.problem
        engine = engine.derive(dataclasses.replace(problem, factors=(*problem.factors, *guards))).compile()
    with contextlib.suppress(MassError):
        if (mass := centre(engine.total())) > 0:
            (values,) = evaluate([weight], draw(engine, _SPREAD_DRAWS, np.random.default_rng(0)))
            return mass * rational(np.nan_to_num(abs(values) / _SPREAD_DRAWS).sum() / 2)
    return fmpq(0)

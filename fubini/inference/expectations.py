"""Integrals of expressions, which unlike those of formulas may cancel to nearly nothing.

An expression is integrated term by term, since a product of factors on single reals ties none of them. Terms cancel
least when they are powers of the reals' distances from their means, or from the neighbours that they are tethered to,
so that is how they are written if need be.
"""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import TypeAlias, cast

import numpy as np
from flint import fmpq

from fubini.compiler.components import LONG_SUM
from fubini.compiler.diagrams import compile_explicit
from fubini.compiler.forests import is_forest
from fubini.compiler.prepare.extremes import summands_of
from fubini.compiler.prepare.measure import nonzero
from fubini.errors import Imprecise, MassError
from fubini.inference.draws import draw
from fubini.inference.engine import Engine
from fubini.inference.tethers import tethers
from fubini.integration.functions import Ball, Number, centre, radius
from fubini.integration.functions.balls import is_within, quotient
from fubini.model.arithmetic import ZERO, add, constant, linear, multiply, power, real, scale, subtract
from fubini.model.evaluation import evaluate
from fubini.model.functions import calls
from fubini.model.logic import conjoin, ite, negate
from fubini.model.numbers import binary_value, magnitude
from fubini.model.polynomials import expand
from fubini.model.rewriting import map_values, rebuild, substitute
from fubini.model.terms import TRUE, Ite, Polynomial, Term, shared, value_arguments, variables
from fubini.model.variables import is_infinite
from fubini.runtime.budget import begin, tick
from fubini.runtime.walk import postorder

_MAX_MONOMIALS = 5000  # each is a query of its own
_MEAN_BITS = 44  # of a real's distance from its lower bound: about as many as a first pass gets right
_SPREAD_DRAWS = 64  # the spread is wanted only within a small factor

Terms: TypeAlias = list[tuple[fmpq, Term]]


def expectations(engine: Engine, weights: Sequence[Term]) -> list[Number]:
    """Return the value of a circuit times each of some restated weights."""
    found = _in_regions(engine, weights)
    return [
        n if n is not None and engine.levels.is_accurate(n) else _integral(engine, w) for n, w in zip(found, weights)
    ]


def means(engine: Engine, weights: Sequence[Term]) -> list[Number]:
    """Return the expected value of each of some restated weights."""
    return [quotient(number, engine.total()) for number in expectations(engine, weights)]


def rough_mean(engine: Engine, weight: Term) -> Number:
    """Return the mean of a restated weight from a single pass, whatever its error."""
    if (number := _in_regions(engine, [weight])[0]) is None:
        levels, compute = engine.combination(_centred(engine, weight))
        number = levels.roughly(compute)
    return cast(Number, number) * (1 / centre(engine.total()))


def _in_regions(engine: Engine, weights: Sequence[Term]) -> Sequence[Number | None]:
    """Take polynomials all in one pass, if closed regions hold their reals."""
    (reals, booleans), downward = variables(*weights), engine.levels.lowest.downward
    if reals and not booleans and not any(calls(*weights)) and downward.share_regions(reals):
        nodes = [compile_explicit(weight, {name: engine.problem.box[name] for name in reals}) for weight in weights]
        with contextlib.suppress(Imprecise):
            if all(node.plain for node in nodes):
                return downward.in_regions(reals[0], nodes)
    return [None] * len(weights)


def _integral(engine: Engine, weight: Term) -> Number:
    engine.tidy()
    levels, compute = engine.combination(_cheapest(engine, weight))
    if levels.is_accurate(number := levels.roughly(compute)):
        return cast(Number, number)
    if len(terms := _centred(engine, weight)) > 1:
        levels, compute = engine.combination(terms)
        if (steps := _tethered(engine, weight)) and not levels.is_accurate(levels.roughly(compute)):
            levels, compute = engine.combination(steps)
    allowed = functools.cache(lambda: _spread(engine, weight) * binary_value(levels.precision.error))
    for level, number in levels.attempts(compute):
        if levels.is_accurate(number):
            break
        levels.note_error(number)
        # A grid goes on while that is worth it. For pieces, no tail is to blame, so only more digits can help.
        if not (levels.grids and is_within(number, 1e-3)) and radius(number) <= allowed():
            size = abs(centre(number := levels.sharpened(compute, level, number)))
            return Ball.around(0, size + radius(number)) if size < radius(number) else number
    return cast(Number, number)


def _cheapest(engine: Engine, weight: Term) -> Terms:
    """Return a weight in the terms that are quickest to integrate."""
    if is_forest(weight):  # whole, it would have a piece for every cell
        trees, number = summands_of(weight)
        return [(number, TRUE), *[(c, tree) for tree, c in trees.items()]]
    if _is_one_integral(engine, weight) or engine.local(weight):
        return [(fmpq(1), weight)]
    if len(variables(weight)[0]) >= LONG_SUM and len((found := summands_of(weight))[0]) >= LONG_SUM:
        return [(found[1], TRUE), *_of_long_sum(engine, found[0])]
    return _whole_or_expanded(engine, weight)


def _whole_or_expanded(engine: Engine, weight: Term) -> Terms:
    has_cases = Ite in map(type, postorder([weight], value_arguments))
    return (None if has_cases and engine.compilation.suits(weight) else _terms(weight, {})) or [(fmpq(1), weight)]


def _of_long_sum(engine: Engine, parts: Mapping[Term, fmpq]) -> Terms:
    """The parts that suit the circuit are compiled together, in one search. Polynomials are mostly local."""
    together, terms = [], []
    for part, c in parts.items():
        tick()
        if type(part) is not Polynomial and engine.compilation.suits(part):
            together.append(scale(part, c))
        else:
            terms += [(c * factor, term) for factor, term in _whole_or_expanded(engine, part)]
    return [*terms, (fmpq(1), shared(add(together)))] if together else terms


def _is_one_integral(engine: Engine, weight: Term) -> bool:
    """Tell whether a weight is expanded exactly where it is integrated, so that its terms cannot cancel."""
    reals, _ = variables(weight)
    return len(reals) < 2 or engine.levels.lowest.downward.share_regions(reals)


def _centred(engine: Engine, weight: Term) -> Terms:
    """Return a weight in the terms that cancel least."""
    if not _is_one_integral(engine, weight):
        means = {name: constant(_short_mean(engine, name)) for name in variables(weight)[0]}
        if terms := _terms(weight, means) or _terms(weight, {}):
            return terms
    return [(fmpq(1), weight)]


def _tethered(engine: Engine, weight: Term) -> Terms | None:
    """Return a weight in the steps between its reals, if tight bands join some of them."""
    reals, _ = variables(weight)
    if not (lines := tethers(engine.root, engine.problem.box, reals)):
        return None
    means = {name: constant(_short_mean(engine, name)) for name in reals if name not in lines}
    return _terms(weight, means | lines)


def _short_mean(engine: Engine, name: str) -> fmpq:
    low = fmpq(0) if is_infinite(low := engine.problem.box[name][0]) else low
    distance = centre(rough_mean(engine, shared(linear([(name, 1)], -low))))
    unit: fmpq = fmpq(2) ** (magnitude(distance) - _MEAN_BITS)
    return low + (distance / unit).floor() * unit


def _terms(weight: Term, origins: Mapping[str, Term]) -> Terms | None:
    """Return a weight as a sum of c * [conditions] * prod((x - origin)**k), or None if the terms are too many."""
    conditions: dict[str, Term] = {}
    polynomial = expand(_with_indicators(weight, origins, conditions), _MAX_MONOMIALS)
    if polynomial is None:
        return None
    terms = []
    for monomial in polynomial.coefficients:
        powers = [power(subtract(real(x), origins.get(x, ZERO)), k) for x, k in monomial if x not in conditions]
        guard = conjoin([conditions[x] for x, _ in monomial if x in conditions])
        terms.append(shared(ite(guard, multiply(powers), ZERO)) if powers else guard)
    return list(zip(polynomial.coefficients.values(), terms))


def _with_indicators(weight: Term, origins: Mapping[str, Term], conditions: dict[str, Term]) -> Term:
    """Return a weight as a polynomial in the distances from some origins, and in a new real for each condition."""
    moved: dict[str, Term] = {}
    for name, origin in origins.items():  # which may be a line in an earlier real
        moved[name] = add([real(name), *substitute([origin], moved)])

    def case(condition: Term, value: Term) -> Term:
        conditions[name := f"\0{len(conditions)}"] = condition
        return multiply([real(name), value])

    def image_of(term: Term, args: list[Term]) -> Term:
        if type(term) is Ite:
            return add([case(args[0], args[1]), case(negate(args[0]), args[2])])
        return rebuild(term, args) if args else substitute([term], moved)[0]

    return map_values(weight, image_of)


def _spread(engine: Engine, weight: Term) -> fmpq:
    """Estimate the integral of |weight| from a few seeded draws where it is not zero. It is 0 if there are none."""
    for guard in dict.fromkeys([TRUE, engine.problem.restate(nonzero(weight))]):
        with contextlib.suppress(MassError):
            there = engine if guard is TRUE else engine.given(guard)
            if (mass := centre(there.total())) > 0:
                sizes = abs(evaluate([weight], draw(there, _SPREAD_DRAWS, np.random.default_rng(0)))[0])
                begin("integrating")
                if np.count_nonzero(sizes) > _SPREAD_DRAWS / 8 or guard is not TRUE:  # or the weight's events are rare
                    return mass * binary_value(np.nan_to_num(sizes).mean() / 2)
    return fmpq(0)

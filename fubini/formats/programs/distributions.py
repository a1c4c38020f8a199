"""The distributions that a program can name, with the parameters of `numpy.random.Generator`.

Each checks its parameters where they are reached, and puts valid ones in their place everywhere else.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from flint import fmpq

from fubini.errors import ModelError
from fubini.formats.programs import scalars
from fubini.formats.programs.cases import by_cases, linearised, not_discrete
from fubini.formats.programs.record import Record
from fubini.formats.programs.values import NOUGHT, UNIT, Value, as_term, describe, known
from fubini.model.arithmetic import ONE, ZERO, add, constant, of_variables, subtract
from fubini.model.comparisons import compare
from fubini.model.counts import BERNOULLI, BINOMIAL, INTEGERS, POISSON
from fubini.model.distributions import (
    BETA,
    EXPONENTIAL,
    GAMMA,
    LAPLACE,
    LOGISTIC,
    LOGNORMAL,
    NORMAL,
    TRIANGULAR,
    UNIFORM,
    WEIBULL,
    Family,
)
from fubini.model.logic import disjoin, ite, negate
from fubini.model.terms import FALSE, TRUE, Interval, Term
from fubini.model.variables import INFINITE, Integer, Real, is_infinite

_LINE, _RAY = (-INFINITE, INFINITE), (NOUGHT, INFINITE)


class Distribution(NamedTuple):
    """What to draw from, or to observe.

    Attributes:
        sort: `Real`, `Integer` or `bool`.
        law: The density or the mass at a value.
        collapses: Where a scale or a width is zero, so that the value is `point`.
    """

    name: str
    sort: type
    ends: Interval | None
    law: Callable[[Term], Term]
    collapses: Term = FALSE
    point: Term = ZERO


def _location(record: Record, value: Value, what: str) -> Term:
    term = linearised(record, as_term(value))
    if term.degree > 1:
        raise ModelError(f"{what} has a product or power{of_variables(term)}: it must be linear in reals")
    return term


def _discrete(record: Record, value: Value, what: str) -> Term:
    term = as_term(value)
    if isinstance(value, Term) and record.kind(term).is_continuous:
        raise not_discrete(what, term)
    return term


def _positive(record: Record, value: Value, what: str, *, or_zero: bool = True) -> tuple[Term, Term]:
    """Return a parameter that is positive everywhere, and the formula under which the given one is not."""
    term = _discrete(record, value, what)
    if (value if type(value) is fmpq else record.range(term)[0]) > 0:
        return term, FALSE
    if record.can_hold(scalars.relation(record, known(term), "<" if or_zero else "<=", NOUGHT)):
        raise _invalid(what, "must not be negative" if or_zero else "must be positive", value)
    is_zero = scalars.relation(record, known(term), "<=", NOUGHT)
    return ite(is_zero, ONE, term), is_zero


def _invalid(what: str, rule: str, value: Value) -> ModelError:
    if isinstance(value, Term):
        return ModelError(f"{what} {rule}, which {describe(value)} breaks in some cases")
    return ModelError(f"{what} {rule}, unlike {describe(value)}")


def probability(record: Record, value: Value, what: str) -> Term:
    """Return a parameter that lies between 0 and 1 everywhere."""
    term = as_term(value)
    low, high = record.range(term)
    if low >= 0 and high <= 1:
        return term
    linear = linearised(record, term)
    if linear.degree > 1:
        raise ModelError(
            f"{what} cannot be shown to lie between 0 and 1: write it in products of factors that do, like p * (1 - p)"
        )
    outside = disjoin([compare(linear, "<", ZERO), compare(linear, ">", ONE)])
    if record.can_hold(outside):
        raise _invalid(what, "must lie between 0 and 1", value)
    return ite(outside, ZERO, term)


def _located(family: Family) -> Callable[..., Distribution]:
    def distribution(record: Record, loc: Value = NOUGHT, scale: Value = UNIT) -> Distribution:
        centre = _location(record, loc, f"the loc of {family.name}")
        spread, is_zero = _positive(record, scale, f"the scale of {family.name}")
        return Distribution(family.name, Real, _LINE, lambda x: family(subtract(x, centre), spread), is_zero, centre)

    return distribution


def _from_zero(record: Record, family: Family, sort: type, **parameters: Value) -> Distribution:
    checked = [_positive(record, value, f"the {name} of {family.name}") for name, value in parameters.items()]
    terms, zeros = zip(*checked)
    return Distribution(family.name, sort, _RAY, lambda x: family(x, *terms), disjoin(zeros))


def _exponential(record: Record, scale: Value = UNIT) -> Distribution:
    return _from_zero(record, EXPONENTIAL, Real, scale=scale)


def _gamma(record: Record, shape: Value, scale: Value = UNIT) -> Distribution:
    return _from_zero(record, GAMMA, Real, shape=shape, scale=scale)


def _chisquare(record: Record, df: Value) -> Distribution:
    degrees = _positive(record, df, "the df of chisquare", or_zero=False)[0]
    return _gamma(record, scalars.product([known(degrees), fmpq(1, 2)]), fmpq(2))


def _weibull(record: Record, a: Value) -> Distribution:
    return _from_zero(record, WEIBULL, Real, a=a)


def _poisson(record: Record, lam: Value = UNIT) -> Distribution:
    return _from_zero(record, POISSON, Integer, lam=lam)


def _lognormal(record: Record, mean: Value = NOUGHT, sigma: Value = UNIT) -> Distribution:
    centre = _discrete(record, mean, "the mean of lognormal")
    spread, is_zero = _positive(record, sigma, "the sigma of lognormal")
    point = ZERO
    if is_zero is not FALSE:
        point = as_term(by_cases(record, [centre], lambda m: scalars.in_floats("exp", math.exp, m), "a mean"))
    return Distribution("lognormal", Real, _RAY, lambda x: LOGNORMAL(x, centre, spread), is_zero, point)


def _beta(record: Record, a: Value, b: Value) -> Distribution:
    shapes = [_positive(record, value, f"the {name} of beta", or_zero=False)[0] for name, value in (("a", a), ("b", b))]
    return Distribution("beta", Real, (NOUGHT, UNIT), lambda x: BETA(x, *shapes))


def _bernoulli(record: Record, p: Value) -> Distribution:
    chance = probability(record, p, "the p of bernoulli")
    return Distribution("bernoulli", bool, None, lambda x: BERNOULLI(as_term(x), chance))


def _binomial(record: Record, n: Value, p: Value) -> Distribution:
    trials = _whole(record, n, "the n of binomial")
    low, high = record.range(trials)
    if low < 0:
        trials = ite(_positive(record, known(trials), "the n of binomial")[1], ZERO, trials)
    chance = probability(record, p, "the p of binomial")
    return Distribution("binomial", Integer, (NOUGHT, max(high, NOUGHT)), lambda x: BINOMIAL(x, trials, chance))


def _whole(record: Record, value: Value, what: str) -> Term:
    term = _discrete(record, value, what)
    if record.kind(term).is_whole:
        return term

    def checked(number: fmpq) -> fmpq:
        if number.q != 1:
            raise _invalid(what, "must be a whole number", number)
        return number

    return as_term(by_cases(record, [term], checked, what))


def _between(record: Record, family: Family, start: Term, ends: list[Term], rule: str) -> Distribution:
    """Return a distribution whose parameters are the distances from a start to some ends, which must be in order."""
    irregular: list[object] = [end for end in (start, *ends) if not record.kind(end).is_stepped]

    def checked(*distances: fmpq) -> tuple[fmpq, ...]:
        is_valid = [NOUGHT, *distances] == sorted([NOUGHT, *distances])
        if not is_valid or not distances[-1]:
            irregular.append(distances)
        if not is_valid or (family.is_discrete and not distances[-1]):
            raise ModelError(f"{family.name} needs {rule}")
        return distances

    what = f"the width of {family.name}"
    differences = [subtract(end, start) for end in ends]
    distances = list(map(as_term, by_cases(record, differences, checked, what, may_cancel=True)))

    def law(x: Term) -> Term:
        z = subtract(x, start)

        def call(*numbers: fmpq) -> Term:
            width = numbers[-1] or UNIT
            return family(z, *[constant(min(mode, width)) for mode in numbers[:-1]], constant(width))

        return by_cases(record, distances, call, what)  # type: ignore[no-any-return]

    low, high = record.range(start)[0], record.range(ends[-1])[1]
    if irregular:
        high = record.range(add([start, constant(max(record.range(distances[-1])[1], UNIT))]))[1]
    if family.is_discrete:
        return Distribution(family.name, Integer, (low, high if is_infinite(high) else high - 1), law)
    is_zero = scalars.relation(record, known(distances[-1]), "==", NOUGHT)
    return Distribution(family.name, Real, (low, high), law, is_zero, start)


def _uniform(record: Record, low: Value = NOUGHT, high: Value = UNIT) -> Distribution:
    start, end = (_location(record, end, "an end of uniform") for end in (low, high))
    return _between(record, UNIFORM, start, [end], "low <= high")


def _triangular(record: Record, left: Value, mode: Value, right: Value) -> Distribution:
    start, *ends = (_location(record, end, "a parameter of triangular") for end in (left, mode, right))
    return _between(record, TRIANGULAR, start, ends, "left <= mode <= right")


def _integers(record: Record, low: Value, high: Value = None, *, endpoint: Value = False) -> Distribution:
    start, end = (_whole(record, end, "an end of integers") for end in ((NOUGHT, low) if high is None else (low, high)))
    end = add([end, ite(scalars.condition(record, endpoint), ONE, ZERO)])
    return _between(record, INTEGERS, start, [end], "low < high, since high is left out")


def likelihood(record: Record, distribution: Distribution, value: Value) -> Term:
    """Return the density or the mass of a distribution at an observed value."""
    what = f"the observed value of {distribution.name}"
    if distribution.sort is Real:
        if record.can_hold(distribution.collapses):
            raise ModelError(f"an observed {distribution.name} has no density, since its scale or width can be zero")
        return distribution.law(_location(record, value, what))
    term = _discrete(record, value, what)
    if distribution.sort is bool:
        chance = distribution.law(TRUE).args[1]
        is_one, is_zero = (scalars.relation(record, value, "==", number) for number in (UNIT, NOUGHT))
        return ite(is_one, chance, ite(TRUE if is_zero is negate(is_one) else is_zero, subtract(ONE, chance), ZERO))
    is_whole = TRUE if record.kind(term).is_whole else _wholeness(record, term, what)
    mass = ite(distribution.collapses, ite(compare(term, "==", distribution.point), ONE, ZERO), distribution.law(term))
    return ite(is_whole, mass, ZERO)


def _wholeness(record: Record, term: Term, what: str) -> Term:
    """Return the formula under which a discrete value is whole."""
    return scalars.condition(record, by_cases(record, [term], lambda number: bool(number.q == 1), what))


_normal = _located(NORMAL)

DISTRIBUTIONS: dict[str, Callable[..., Distribution]] = {
    "uniform": _uniform,
    "triangular": _triangular,
    "normal": _normal,
    "lognormal": _lognormal,
    "exponential": _exponential,
    "gamma": _gamma,
    "beta": _beta,
    "weibull": _weibull,
    "laplace": _located(LAPLACE),
    "logistic": _located(LOGISTIC),
    "bernoulli": _bernoulli,
    "binomial": _binomial,
    "poisson": _poisson,
    "integers": _integers,
    "randint": _integers,
    "chisquare": _chisquare,
    "random": lambda record: _uniform(record),
    "standard_normal": lambda record: _normal(record),
    "standard_exponential": lambda record: _exponential(record),
    "standard_gamma": lambda record, shape: _gamma(record, shape),
}

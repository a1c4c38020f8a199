"""The named distributions, each as the `Function` that is its density or its probability mass.

The first argument is the value less any location, and the others are the remaining parameters. The *law* of a variable
is such a call, or an if-then-else between laws.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from flint import fmpq

from fubini.model.arithmetic import ONE, ZERO, add, as_number, constant, divide, multiply, power, real, scale, subtract
from fubini.model.cases import indexed
from fubini.model.comparisons import compare
from fubini.model.functions import Function, Table
from fubini.model.logic import conjoin, ite
from fubini.model.numbers import Array, binary_value
from fubini.model.rewriting import substitute
from fubini.model.terms import Call, Ite, Term, variables
from fubini.runtime.walk import postorder

_LOG_ROOT_TAU = math.log(math.tau) / 2
_STIRLING_FROM = 15  # where the five terms of the series reach the last digit
_FEW_LAWS = 100
MAX_RATIONAL_TRIALS = 2000  # of a binomial of numbers that is a number itself, and no call
_MAX_EXPLICIT_TRIALS = 60  # of an observed binomial that is multiplied out


class Mark(NamedTuple):
    """A place that quadrature must not miss.

    Either the function is singular there, like `|x - place|**order`, or it is smooth and changes within `width`.
    """

    place: fmpq
    order: float = math.inf
    width: float = math.inf


class Family(Function):
    """A distribution. This base has the whole line as its support, and a scale as its parameter."""

    is_discrete = False

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        """Return the least and the greatest value, where there is one."""
        return None, None

    def domain(self, *args: Term) -> Term:
        pairs = zip((">=", "<="), self.ends(*args[1:]))
        return conjoin([compare(args[0], relation, end) for relation, end in pairs if end is not None])

    def explicit(self, *args: Term) -> Term | None:
        """Return a call as a piecewise polynomial, if it is better taken as one."""
        return None

    def marks(self, *parameters: fmpq) -> list[Mark]:
        """Return the marks of a smooth density, in order. Each end of the support is one."""
        return [Mark(fmpq(0), width=float(parameters[0]))]

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        """Return the values at which the cdf reaches some shares."""
        raise NotImplementedError


class Inverse(Function):
    """The quantile function of a law, which turns a uniform share into a draw."""

    name, degree = "quantile", 1

    def __init__(self, law: Family | Table) -> None:
        self.law = law

    def values(self, *args: Any) -> Array:
        return self.law.quantile(np.clip(args[0], 2.0**-54, 1 - 2.0**-53), *args[1:])


def _special() -> Any:
    import scipy.special  # which takes as long as all of Fubini

    return scipy.special


def _log_poisson(count: Any, rate: Any) -> Array:
    """Return log(rate**k * exp(-rate) / k!) for a real k > -1, without the cancellation of its three terms.

    For large k, that is k * log(rate / k) - (rate - k) - log(2 pi k) / 2, less the rest of Stirling's series.
    """
    if np.all(count < _STIRLING_FROM):
        factorials = _special().gammaln(count + 1) if np.ndim(count) else math.lgamma(count + 1)
        return np.where(count == 0, 0, count * np.log(rate)) - rate - factorials  # type: ignore[no-any-return]
    k = np.maximum(count, _STIRLING_FROM)
    rest = np.polyval([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], 1 / (k * k)) / k
    ratios = np.where(2 * rate < k, np.log(rate / k), np.log1p((rate - k) / k))
    large = k * ratios - (rate - k) - np.log(k) / 2 - _LOG_ROOT_TAU - rest
    return large if np.all(count == k) else np.where(count == k, large, _log_poisson(count * (count < k), rate))


def log_binomial(hits: Any, misses: Any, p: Any, q: Any) -> Array:
    """Return log(C(n, hits) * p**hits * q**misses), where n = hits + misses > -1, as a ratio of Poisson masses."""
    rate = np.maximum(hits + misses, 1)
    return _log_poisson(hits, rate * p) + _log_poisson(misses, rate * q) - _log_poisson(hits + misses, rate)  # type: ignore[no-any-return]


def _where(inside: Any, logs: Any) -> Array:
    return np.where(inside, logs, -np.inf)


def _is_count(values: Any) -> Any:
    return (values >= 0) & (values == np.rint(values))


def _by_cdf(shares: Array, cdf: Callable[..., Array], mean: Array, *parameters: Any) -> Array:
    """Return the least counts at which a cdf reaches some shares. Rows with the same parameters share a table."""
    shares, mean, *columns = np.broadcast_arrays(shares, mean, *parameters)
    counts, keys = np.empty(shares.shape), mean + 1j * columns[0]
    for key in np.unique(keys):
        rows, reach = keys == key, 12 * (key.real**0.5 + 4)
        values = np.arange(max(math.floor(key.real - reach), 0), key.real + reach)
        counts[rows] = values[cdf(values[:-1], *[column[rows][0] for column in columns]).searchsorted(shares[rows])]
    return counts


class _Uniform(Family):
    """uniform(z, width), for a width that is a number."""

    name, is_smooth = "uniform", False

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, parameters[-1]

    def explicit(self, *args: Term) -> Term:
        return ite(self.domain(*args), divide(ONE, args[1]), ZERO)

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        return shares * parameters[0]  # type: ignore[no-any-return]


class _Triangular(_Uniform):
    """triangular(z, mode, width), for a mode and a width that are numbers."""

    name = "triangular"

    def explicit(self, *args: Term) -> Term:
        z, mode, width = args
        sides = [(z, mode), (subtract(width, z), subtract(width, mode))]
        slopes = [
            divide(multiply([constant(2), rise]), multiply([run, width])) for rise, run in sides if as_number(run)
        ]
        return ite(self.domain(*args), ite(compare(z, "<=", mode), slopes[0], slopes[-1]), ZERO)

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        mode, width = parameters
        falling = width - np.sqrt((1 - shares) * width * (width - mode))
        return np.where(shares * width <= mode, np.sqrt(shares * width * mode), falling)  # type: ignore[no-any-return]


class _Normal(Family):
    """normal(z, scale)."""

    name = "normal"

    def logs(self, *args: Any) -> Array:
        z, scale = args
        return (z * z) * (-0.5 / scale**2) - (np.log(scale) + _LOG_ROOT_TAU)  # type: ignore[no-any-return]

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        return parameters[0] * _special().ndtri(shares)  # type: ignore[no-any-return]


class _Laplace(Family):
    """laplace(z, scale)."""

    name = "laplace"

    def logs(self, *args: Any) -> Array:
        z, scale = args
        return -abs(z) / scale - np.log(2 * scale)  # type: ignore[no-any-return]

    def marks(self, *parameters: fmpq) -> list[Mark]:
        return [Mark(fmpq(0), 1, float(parameters[0]))]

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        return parameters[0] * np.where(shares < 0.5, np.log(2 * shares), -np.log(2 - 2 * shares))  # type: ignore[no-any-return]


class _Logistic(Family):
    """logistic(z, scale)."""

    name = "logistic"

    def logs(self, *args: Any) -> Array:
        distance = abs(args[0]) / args[1]
        return -distance - 2 * np.log1p(np.exp(-distance)) - np.log(args[1])  # type: ignore[no-any-return]

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        return parameters[0] * np.log(shares / (1 - shares))  # type: ignore[no-any-return]


class _Exponential(Family):
    """exponential(z, scale)."""

    name = "exponential"

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, None

    def logs(self, *args: Any) -> Array:
        z, scale = args
        return _where(z >= 0, -z / scale - np.log(scale))

    def marks(self, *parameters: fmpq) -> list[Mark]:
        return [Mark(fmpq(0), 0, float(parameters[0]))]

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        return -parameters[0] * np.log1p(-shares)  # type: ignore[no-any-return]


class _Gamma(_Exponential):
    """gamma(z, shape, scale)."""

    name = "gamma"

    def logs(self, *args: Any) -> Array:
        z, shape, scale = args
        return _where(z >= 0, _log_poisson(shape - 1, z / scale) - np.log(scale))

    def marks(self, *parameters: fmpq) -> list[Mark]:
        shape, scale = parameters
        return [Mark(fmpq(0), float(shape - 1)), Mark(shape * scale, width=float(shape) ** 0.5 * float(scale))]

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        return parameters[1] * _special().gammaincinv(parameters[0], shares)  # type: ignore[no-any-return]


class _Weibull(_Exponential):
    """weibull(z, a), of scale one."""

    name = "weibull"

    def logs(self, *args: Any) -> Array:
        z, a = args
        return _where(z >= 0, np.log(a) + np.where(a == 1, 0, (a - 1) * np.log(z)) - np.minimum(abs(z) ** a, 1e300))

    def marks(self, *parameters: fmpq) -> list[Mark]:
        return [Mark(fmpq(0), float(parameters[0] - 1)), Mark(fmpq(1), width=min(float(1 / parameters[0]), 1))]

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        return (-np.log1p(-shares)) ** (1 / parameters[0])  # type: ignore[no-any-return]


class _Lognormal(_Exponential):
    """lognormal(z, mean, sigma)."""

    name = "lognormal"

    def logs(self, *args: Any) -> Array:
        z, mean, sigma = args
        return _where(z > 0, NORMAL.logs(np.log(z) - mean, sigma) - np.log(z))

    def marks(self, *parameters: fmpq) -> list[Mark]:
        median = math.exp(float(parameters[0]))  # the order is not whole, since zero is an essential singularity
        return [Mark(fmpq(0), 3.5), Mark(binary_value(median), width=median * min(float(parameters[1]), 1))]

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        return np.exp(parameters[0] + NORMAL.quantile(shares, parameters[1]))  # type: ignore[no-any-return]


class _Beta(Family):
    """beta(z, a, b)."""

    name = "beta"

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, ONE

    def logs(self, *args: Any, rest: Any = None) -> Array:
        """`rest` is 1 - z, for those who know it better than a subtraction does."""
        (z, a, b), rest = args, 1 - args[0] if rest is None else rest
        rate = a + b  # the density is a ratio of three gamma densities
        logs = _log_poisson(a - 1, rate * z) + _log_poisson(b - 1, rate * rest) - _log_poisson(rate - 1, rate)
        return _where((z >= 0) & (rest >= 0), logs + np.log(rate))

    def marks(self, *parameters: fmpq) -> list[Mark]:
        a, b = parameters
        deviation = float(a * b / (a + b) ** 2 / (a + b + 1)) ** 0.5
        return [Mark(fmpq(0), float(a - 1)), Mark(a / (a + b), width=deviation), Mark(fmpq(1), float(b - 1))]

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        return _special().betaincinv(*parameters, shares)  # type: ignore[no-any-return]


class _Bernoulli(Family):
    """bernoulli(z, p), where z is 1 or 0."""

    name, is_smooth, is_discrete = "bernoulli", False, True

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, ONE

    def explicit(self, *args: Term) -> Term:
        z, p = args
        return ite(
            z.args[0] if type(z) is Ite and z.args[1:] == (ONE, ZERO) else compare(z, ">", ZERO), p, subtract(ONE, p)
        )

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        return (shares < parameters[0]) * 1.0  # type: ignore[no-any-return]


class _Integers(Family):
    """integers(z, count), for a count that is a number."""

    name, is_smooth, is_discrete = "integers", False, True

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, subtract(parameters[0], ONE)

    def explicit(self, *args: Term) -> Term:
        return ite(self.domain(*args), divide(ONE, args[1]), ZERO)

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        return np.floor(shares * parameters[0])  # type: ignore[no-any-return]


class _Categorical(Family):
    """categorical(z, p0, p1, ...), whose probabilities sum to one."""

    name, is_smooth, is_discrete = "categorical", False, True

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, constant(len(parameters) - 1)

    def explicit(self, *args: Term) -> Term:
        return ite(self.domain(*args), indexed(args[0], args[1:]), ZERO)

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        totals = np.cumsum(np.broadcast_arrays(*parameters, shares)[:-1], axis=0)
        return (totals[:-1] <= shares * totals[-1]).sum(axis=0) * 1.0  # type: ignore[no-any-return]


class _Binomial(Family):
    """binomial(z, n, p)."""

    name, is_smooth, is_discrete = "binomial", False, True

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, parameters[0]

    def __call__(self, *args: Term) -> Term:
        is_number = None not in map(as_number, args) and cast(fmpq, as_number(args[1])) <= MAX_RATIONAL_TRIALS
        return self.multiplied_out(*args) if is_number else super().__call__(*args)

    def explicit(self, *args: Term) -> Term | None:
        is_small = (trials := as_number(args[1])) is not None and trials <= _MAX_EXPLICIT_TRIALS
        return self.multiplied_out(*args) if is_small and as_number(args[0]) is not None else None

    def multiplied_out(self, *args: Term) -> Term:
        """Return C(n, z) * p**z * (1 - p)**(n - z), where z and n are numbers."""
        hits, trials, p = cast(fmpq, as_number(args[0])), cast(fmpq, as_number(args[1])), args[2]
        if hits.q != 1 or not 0 <= hits <= trials:
            return ZERO
        ways = constant(math.comb(int(trials), int(hits)))
        return multiply([ways, power(p, hits), power(subtract(ONE, p), trials - hits)])

    def logs(self, *args: Any) -> Array:
        z, n, p = args
        inside = _is_count(z) & (z <= n)
        return _where(inside, log_binomial(z * inside, (n - z) * inside, p, 1 - p))

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        def cdf(k: Array, n: float, p: float) -> Array:
            return np.where(k < n, _special().betaincc(k + 1, np.maximum(n - k, 1), p), 1)

        n, p = parameters
        if len(np.unique(p)) > _FEW_LAWS:  # as where it is a real
            from scipy.stats import binom

            return binom.ppf(shares, n, p)  # type: ignore[no-any-return]
        return _by_cdf(shares, cdf, n * p, n, p)


class _Poisson(Family):
    """poisson(z, lam)."""

    name, is_discrete = "poisson", True

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, None

    def logs(self, *args: Any) -> Array:
        return _where(inside := _is_count(args[0]), _log_poisson(args[0] * inside, args[1]))

    def quantile(self, shares: Array, *parameters: Any) -> Array:
        return _by_cdf(shares, _special().pdtr, parameters[0], parameters[0])


UNIFORM, TRIANGULAR, NORMAL, LAPLACE, LOGISTIC = _Uniform(), _Triangular(), _Normal(), _Laplace(), _Logistic()
EXPONENTIAL, GAMMA, WEIBULL, LOGNORMAL, BETA = _Exponential(), _Gamma(), _Weibull(), _Lognormal(), _Beta()
BERNOULLI, INTEGERS, CATEGORICAL, BINOMIAL, POISSON = _Bernoulli(), _Integers(), _Categorical(), _Binomial(), _Poisson()
FAMILIES = {family.name: family for family in list(globals().values()) if isinstance(family, Family)}


def lowered(term: Term) -> Term:
    """Return a call as a piecewise polynomial if it is better taken as one, and any other term as it is."""
    is_family = type(term) is Call and isinstance(term.function, Family)
    return (is_family and cast(Call, term).function.explicit(*term.args)) or term


_inverse = functools.lru_cache(maxsize=2**10)(Inverse)


def by_share(name: str, law: Term) -> Term:
    """Return a draw from the law of a variable, in terms of a real of its name that is uniform from zero to one."""

    def drawn(call: Call) -> Term:
        value, *parameters = call.args
        if call.function is BERNOULLI and name in variables(value)[1]:
            return compare(_inverse(BERNOULLI)(real(name), *parameters), ">", constant(fmpq(1, 2)))
        location = location_of(name, call)
        if call.function is UNIFORM:
            return add([location, multiply([parameters[0], real(name)])])
        return add([location, _inverse(call.function)(real(name), *parameters)])

    images: dict[Term, Term] = {}
    for term in postorder([law], choices_of):
        images[term] = drawn(term) if type(term) is Call else ite(term.args[0], *map(images.__getitem__, term.args[1:]))
    return images[law]


def location_of(name: str, law: Call) -> Term:
    """Return what is added to a standard draw to give a variable."""
    return substitute([scale(law.args[0], fmpq(-1))], {name: ZERO})[0]


def choices_of(law: Term) -> tuple[Term, ...]:
    """Return the two laws that one chooses between, or none if it is a call."""
    return law.args[1:] if type(law) is Ite else ()

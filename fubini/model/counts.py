"""The named distributions of integers, each as the `Function` that is its probability mass."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from flint import fmpq

from fubini.model.arithmetic import ONE, ZERO, as_number, constant, divide, multiply, power, subtract
from fubini.model.cases import indexed
from fubini.model.comparisons import compare
from fubini.model.distributions import Family
from fubini.model.logic import ite
from fubini.model.numbers import Array, Values
from fubini.model.special import log_binomial, log_poisson, scipy_special, zero_outside
from fubini.model.terms import Ite, Term

MAX_RATIONAL_TRIALS = 2000  # of a binomial of numbers that is a number itself, and no call
_MAX_EXPLICIT_TRIALS = 60  # of an observed binomial that is multiplied out
_FEW_LAWS = 100  # distinct probabilities of a binomial, up to which each gets a table of its cdf


def _is_count(values: Any) -> Any:
    return (values >= 0) & (values == np.rint(values))


def _by_cdf(shares: Array, cdf: Callable[..., Array], mean: Array, *parameters: Any) -> Array:
    """Return the least counts at which a cdf reaches some shares. Rows with the same parameters share a table."""
    shares, mean, *columns = np.broadcast_arrays(shares, mean, *parameters)
    counts, keys = np.empty(shares.shape), mean + 1j * columns[0]
    for key in np.unique(keys):
        rows, reach = keys == key, 12 * (key.real**0.5 + 4)  # the mass further out is below any share
        values = np.arange(max(math.floor(key.real - reach), 0), key.real + reach)
        counts[rows] = values[cdf(values[:-1], *[column[rows][0] for column in columns]).searchsorted(shares[rows])]
    return counts


class _Bernoulli(Family):
    """bernoulli(z, p), where z is 1 or 0."""

    name, is_smooth, is_discrete = "bernoulli", False, True

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, ONE

    def explicit(self, *args: Term) -> Term:
        z, p = args
        is_indicator = type(z) is Ite and z.args[1:] == (ONE, ZERO)
        return ite(z.args[0] if is_indicator else compare(z, ">", ZERO), p, subtract(ONE, p))

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        return (shares < parameters[0]) * 1.0


class _Integers(Family):
    """integers(z, count), for a count that is a number."""

    name, is_smooth, is_discrete = "integers", False, True

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, subtract(parameters[0], ONE)

    def explicit(self, *args: Term) -> Term:
        return ite(self.domain(*args), divide(ONE, args[1]), ZERO)

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        return np.floor(shares * parameters[0])


class _Categorical(Family):
    """categorical(z, p0, p1, ...), whose probabilities sum to one."""

    name, is_smooth, is_discrete = "categorical", False, True

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, constant(len(parameters) - 1)

    def explicit(self, *args: Term) -> Term:
        return ite(self.domain(*args), indexed(args[0], args[1:]), ZERO)

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        totals = np.cumsum(np.broadcast_arrays(*parameters, shares)[:-1], axis=0)
        return (totals[:-1] <= shares * totals[-1]).sum(axis=0) * 1.0


class _Binomial(Family):
    """binomial(z, n, p)."""

    name, is_smooth, is_discrete = "binomial", False, True

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, parameters[0]

    def __call__(self, *args: Term) -> Term:
        z, trials, p = map(as_number, args)
        if z is None or p is None or trials is None or trials > MAX_RATIONAL_TRIALS:
            return super().__call__(*args)
        return self.multiplied_out(*args)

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

    def logs(self, *args: Any) -> Values:
        z, n, p = args
        inside = _is_count(z) & (z <= n)
        return zero_outside(inside, log_binomial(z * inside, (n - z) * inside, p, 1 - p))

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        def cdf(k: Array, n: float, p: float) -> Array:
            return np.where(k < n, scipy_special().betaincc(k + 1, np.maximum(n - k, 1), p), 1)

        n, p = parameters
        if len(np.unique(p)) > _FEW_LAWS:  # as where it is a real
            from scipy.stats import binom

            return binom.ppf(shares, n, p)
        return _by_cdf(shares, cdf, n * p, n, p)


class _Poisson(Family):
    """poisson(z, lam) = lam**z * exp(-lam) / z!."""

    name, is_discrete = "poisson", True

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, None

    def logs(self, *args: Any) -> Values:
        z, rate = args
        inside = _is_count(z)
        return zero_outside(inside, log_poisson(z * inside, rate))

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        return _by_cdf(shares, scipy_special().pdtr, parameters[0], parameters[0])


BERNOULLI, INTEGERS, CATEGORICAL, BINOMIAL, POISSON = _Bernoulli(), _Integers(), _Categorical(), _Binomial(), _Poisson()

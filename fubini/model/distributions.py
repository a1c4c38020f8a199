"""The named distributions of reals, each as the `Function` that is its density. Those of integers are in `counts.py`.

The first argument is the value less any location, and the others are the remaining parameters.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from fubini.model.arithmetic import ONE, ZERO, as_number, constant, divide, multiply, subtract
from fubini.model.comparisons import compare
from fubini.model.functions import Function
from fubini.model.logic import conjoin, ite
from fubini.model.numbers import Array, Values, binary_value
from fubini.model.special import (
    LOG_ROOT_TAU,
    interpolated,
    log_gamma_quantile,
    log_poisson,
    logit_beta_quantile,
    scipy_special,
    zero_outside,
)
from fubini.model.terms import Term


class Mark(NamedTuple):
    """A place that quadrature must not miss.

    Either the function is singular there, like `|x - place|**order`, or it is smooth and changes within `width`.
    Where marks have met, `width` is the least of theirs, and `widest` keeps the scale on which the function falls off.
    """

    place: fmpq
    order: float = math.inf
    width: float = math.inf
    widest: float = 0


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


class _Uniform(Family):
    """uniform(z, width), for a width that is a number."""

    name, is_smooth = "uniform", False

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, parameters[-1]

    def explicit(self, *args: Term) -> Term:
        return ite(self.domain(*args), divide(ONE, args[1]), ZERO)

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        return shares * parameters[0]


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

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        mode, width = parameters
        falling = width - np.sqrt((1 - shares) * width * (width - mode))
        return np.where(shares * width <= mode, np.sqrt(shares * width * mode), falling)


class _Normal(Family):
    """normal(z, scale) = exp(-(z / scale)**2 / 2) / (scale * sqrt(2 pi))."""

    name = "normal"

    def logs(self, *args: Any) -> Values:
        z, scale = args
        return (z * z) * (-0.5 / scale**2) - (np.log(scale) + LOG_ROOT_TAU)

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        return parameters[0] * scipy_special().ndtri(shares)


class _Laplace(Family):
    """laplace(z, scale) = exp(-|z| / scale) / (2 scale)."""

    name = "laplace"

    def logs(self, *args: Any) -> Values:
        z, scale = args
        return -abs(z) / scale - np.log(2 * scale)

    def marks(self, *parameters: fmpq) -> list[Mark]:
        return [Mark(fmpq(0), 1, float(parameters[0]))]

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        return parameters[0] * np.where(shares < 0.5, np.log(2 * shares), -np.log(2 - 2 * shares))


class _Logistic(Family):
    """logistic(z, scale) = e / (scale * (1 + e)**2), where e = exp(-|z| / scale)."""

    name = "logistic"

    def logs(self, *args: Any) -> Values:
        distance = abs(args[0]) / args[1]
        return -distance - 2 * np.log1p(np.exp(-distance)) - np.log(args[1])

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        return parameters[0] * np.log(shares / (1 - shares))


class _Exponential(Family):
    """exponential(z, scale) = exp(-z / scale) / scale."""

    name = "exponential"

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, None

    def logs(self, *args: Any) -> Values:
        z, scale = args
        return zero_outside(z >= 0, -z / scale - np.log(scale))

    def marks(self, *parameters: fmpq) -> list[Mark]:
        return [Mark(fmpq(0), 0, float(parameters[0]))]

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        return -parameters[0] * np.log1p(-shares)


class _Gamma(_Exponential):
    """gamma(z, shape, scale) = poisson(shape - 1, z / scale) / scale."""

    name = "gamma"

    def logs(self, *args: Any) -> Values:
        z, shape, scale = args
        return zero_outside(z >= 0, log_poisson(shape - 1, z / scale) - np.log(scale))

    def marks(self, *parameters: fmpq) -> list[Mark]:
        shape, scale = parameters
        return [Mark(fmpq(0), float(shape - 1)), Mark(shape * scale, width=float(shape) ** 0.5 * float(scale))]

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        return parameters[1] * np.exp(interpolated(log_gamma_quantile, shares, parameters[0]))


class _Weibull(_Exponential):
    """weibull(z, a) = a * z**(a - 1) * exp(-z**a), of scale one."""

    name = "weibull"

    def logs(self, *args: Any) -> Values:
        z, a = args
        return zero_outside(
            z >= 0, np.log(a) + np.where(a == 1, 0, (a - 1) * np.log(z)) - np.minimum(abs(z) ** a, 1e300)
        )

    def marks(self, *parameters: fmpq) -> list[Mark]:
        return [Mark(fmpq(0), float(parameters[0] - 1)), Mark(fmpq(1), width=min(float(1 / parameters[0]), 1))]

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        return (-np.log1p(-shares)) ** (1 / parameters[0])


class _Lognormal(_Exponential):
    """lognormal(z, mean, sigma) = normal(log(z) - mean, sigma) / z."""

    name = "lognormal"

    def logs(self, *args: Any) -> Values:
        z, mean, sigma = args
        return zero_outside(z > 0, NORMAL.logs(np.log(z) - mean, sigma) - np.log(z))

    def marks(self, *parameters: fmpq) -> list[Mark]:
        median = math.exp(float(parameters[0]))  # the order is not whole, since zero is an essential singularity
        return [Mark(fmpq(0), 3.5), Mark(binary_value(median), width=median * min(float(parameters[1]), 1))]

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        return np.exp(parameters[0] + NORMAL.quantile(shares, parameters[1]))


class _Beta(Family):
    """beta(z, a, b) = z**(a - 1) * (1 - z)**(b - 1) / B(a, b)."""

    name = "beta"

    def ends(self, *parameters: Term) -> tuple[Term | None, Term | None]:
        return ZERO, ONE

    def logs(self, *args: Any, rest: Any = None) -> Values:
        """`rest` is 1 - z, for those who know it better than a subtraction does."""
        z, a, b = args
        rest = 1 - z if rest is None else rest
        rate = a + b  # the density is a ratio of three gamma densities
        logs = log_poisson(a - 1, rate * z) + log_poisson(b - 1, rate * rest) - log_poisson(rate - 1, rate)
        return zero_outside((z >= 0) & (rest >= 0), logs + np.log(rate))

    def marks(self, *parameters: fmpq) -> list[Mark]:
        a, b = parameters
        deviation = float(a * b / (a + b) ** 2 / (a + b + 1)) ** 0.5
        return [Mark(fmpq(0), float(a - 1)), Mark(a / (a + b), width=deviation), Mark(fmpq(1), float(b - 1))]

    def quantile(self, shares: Array, *parameters: Any) -> Values:
        return scipy_special().expit(interpolated(logit_beta_quantile, shares, *parameters))


UNIFORM, TRIANGULAR, NORMAL, LAPLACE, LOGISTIC = _Uniform(), _Triangular(), _Normal(), _Laplace(), _Logistic()
EXPONENTIAL, GAMMA, WEIBULL, LOGNORMAL, BETA = _Exponential(), _Gamma(), _Weibull(), _Lognormal(), _Beta()

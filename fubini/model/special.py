"""The special functions that densities and masses are made of, in logarithms."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fubini.model.numbers import Array, Values

LOG_ROOT_TAU = math.log(math.tau) / 2
_REACH, _KNOTS = 38, 4096  # logits, which hold every share that is a float; and the cells between them
_WORTH_KNOTS = 2048  # shares at once
_STIRLING_FROM = 15  # where the five terms of the series reach the last digit


def scipy_special() -> Any:
    """Return that module, which is imported only once it is needed."""
    import scipy.special  # which takes as long as all of Fubini

    return scipy.special


def log_poisson(count: Values, rate: Values) -> Values:
    """Return log(rate**k * exp(-rate) / k!) for a real k > -1, without the cancellation of its three terms.

    For large k, that is k * log(rate / k) - (rate - k) - log(2 pi k) / 2, less the rest of Stirling's series.
    """
    if np.all(count < _STIRLING_FROM):
        factorials = scipy_special().gammaln(count + 1) if np.ndim(count) else math.lgamma(count + 1)
        return np.where(count == 0, 0, count * np.log(rate)) - rate - factorials
    k = np.maximum(count, _STIRLING_FROM)
    rest = np.polyval([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], 1 / (k * k)) / k
    ratios = np.where(2 * rate < k, np.log(rate / k), np.log1p((rate - k) / k))
    large = k * ratios - (rate - k) - np.log(k) / 2 - LOG_ROOT_TAU - rest
    return large if np.all(count == k) else np.where(count == k, large, log_poisson(count * (count < k), rate))


def log_binomial(hits: Values, misses: Values, p: Values, q: Values) -> Values:
    """Return log(C(n, hits) * p**hits * q**misses), where n = hits + misses > -1, as a ratio of Poisson masses."""
    rate = np.maximum(hits + misses, 1)
    return log_poisson(hits, rate * p) + log_poisson(misses, rate * q) - log_poisson(hits + misses, rate)


def zero_outside(inside: Values, logs: Values) -> Values:
    """Return the logarithms of a function that is zero wherever `inside` is false."""
    return np.where(inside, logs, -np.inf)


def interpolated(inverse: Callable[..., Array], shares: Array, *parameters: Values) -> Values:
    """Return `inverse(share, 1 - share, *parameters)`, from cubics in the logit if many rows have the same parameters.

    SciPy inverts by iteration, which takes fifty times as long. The cubics are within about 1e-8 in probability.
    """
    if np.size(shares) >= _WORTH_KNOTS and not any(map(np.ptp, parameters)):
        cubics = _cubics(inverse, *[float(np.ravel(each)[0]) for each in parameters])
        if np.isfinite(cubics).all():
            places = (np.log(shares / (1 - shares)) + _REACH) * (_KNOTS / (2 * _REACH))
            cells = places.astype(np.intp)
            places -= cells
            return functools.reduce(
                lambda total, row: total * places + row.take(cells), cubics[1:], cubics[0].take(cells)
            )
    with np.errstate(divide="ignore"):
        return inverse(shares, 1 - shares, *parameters)


@functools.lru_cache(maxsize=256)
def _cubics(inverse: Callable[..., Array], *parameters: float) -> Array:
    """Return for each cell the coefficients, from the highest, of the cubic through its knots and the two beside."""
    logits = np.arange(-1, _KNOTS + 2) * (2 * _REACH / _KNOTS) - _REACH
    with np.errstate(all="ignore"):
        values = inverse(1 / (1 + np.exp(-logits)), 1 / (1 + np.exp(logits)), *parameters)
        return np.linalg.inv(np.vander([-1, 0, 1, 2])) @ np.lib.stride_tricks.sliding_window_view(values, 4).T  # type: ignore[no-any-return]


def log_gamma_quantile(below: Array, above: Array, shape: Values) -> Values:
    """Return the logarithm of the value that has some shares of a standard gamma below it and above it."""
    special = scipy_special()
    return np.log(_by_nearer_end(special.gammaincinv, special.gammainccinv, below, above, shape))


def logit_beta_quantile(below: Array, above: Array, a: Values, b: Values) -> Values:
    """As `log_gamma_quantile`, for the logit of a beta."""
    inverses = scipy_special().betaincinv, scipy_special().betainccinv
    return np.log(_by_nearer_end(*inverses, below, above, a, b)) - np.log(_by_nearer_end(*inverses, above, below, b, a))


def _by_nearer_end(lower: Any, upper: Any, below: Array, above: Array, *parameters: Values) -> Values:
    below, above, *columns = np.broadcast_arrays(below, above, *parameters)
    values, is_low = np.empty(below.shape), below <= above
    for inverse, shares, rows in (lower, below, is_low), (upper, above, ~is_low):
        values[rows] = inverse(*[column[rows] for column in columns], shares[rows])
    return values

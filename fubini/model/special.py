"""The special functions that densities and masses are made of, in logarithms."""

import math
from typing import Any

import numpy as np

from fubini.model.numbers import Values

LOG_ROOT_TAU = math.log(math.tau) / 2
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

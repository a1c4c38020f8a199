"""Random choices among alternatives, one for each row.

Only the ratios of masses matter, so they may all be negative, as under a factor of -1. They may not differ in sign.
"""

import math

import numpy as np
from flint import fmpq

from fubini.errors import MassError
from fubini.integration.precision import DRAW_TOLERANCE
from fubini.model.numbers import Array, Random, logarithm
from fubini.runtime.budget import tick


class NegativeMass(MassError):
    """Some alternatives have positive mass, and others negative."""

    def __str__(self) -> str:
        return "the model has negative mass in places, so it cannot be sampled"


def choose(weights: Array, generator: Random) -> Array:
    """Return for each row a column, in proportion to its weight.

    That is the first column at which the running total exceeds a uniform share of the whole.
    """
    totals = weights.cumsum(axis=1)
    targets = generator.random(len(weights)) * totals[:, -1]
    return np.minimum((totals <= targets[:, None]).sum(axis=1), weights.shape[1] - 1)  # type: ignore[no-any-return]


def signed_log(values: Array) -> Array:
    """Return logarithms as complex numbers, where a negative value has the phase pi."""
    return np.log(abs(values)) + (values < 0) * (1j * math.pi)  # type: ignore[no-any-return]


def exact_log(number: fmpq) -> complex:
    """Return the signed logarithm of a rational."""
    tick()
    return complex(logarithm(abs(number)), math.pi * (number < 0))


def _scaled(logs: list[Array]) -> tuple[Array, Array]:
    """Return some alternatives as multiples of each row's largest, and the logarithm of that."""
    stacked = np.array(logs)
    peak = stacked.real.max(axis=0)
    return np.exp(stacked.real - np.where(np.isfinite(peak), peak, 0)) * np.cos(stacked.imag), peak


def log_sum(logs: list[Array]) -> Array:
    """Return the signed logarithm of a sum.

    That is `peak + log(sum(sign * exp(log - peak)))` with the greatest logarithm as the peak, so nothing overflows.
    """
    terms, peak = _scaled(logs)
    return signed_log(terms.sum(axis=0)) + peak


def choose_by_log(logs: list[Array], generator: Random) -> Array:
    """Return for each row one of some alternatives, given their signed logarithms, or -1 if none has any weight."""
    weights, peak = _scaled(logs)
    if ((weights.min(axis=0) < -DRAW_TOLERANCE) & (weights.max(axis=0) > DRAW_TOLERANCE)).any():
        raise NegativeMass
    return np.where(np.isfinite(peak), choose(abs(weights).T, generator), -1)

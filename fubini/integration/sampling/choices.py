"""Random choices among alternatives, one for each row."""

import numpy as np

from fubini.integration.floating.series import Array


class NegativeMass(Exception):
    """An alternative has a negative weight."""


def choose(weights: Array, generator: np.random.Generator) -> Array:
    """Return for each row a column, in proportion to its weight."""
    totals = weights.cumsum(axis=1)
    targets = generator.random(len(weights)) * totals[:, -1]
    return np.minimum((totals <= targets[:, None]).sum(axis=1), weights.shape[1] - 1)  # type: ignore[no-any-return]


def signed_log(values: Array, noise: Array | float = 0.0) -> Array:
    """Return logarithms as complex numbers, where a negative value has the phase pi. Noise counts as zero."""
    return np.log(np.where(values < -noise, values, np.maximum(values, 0)).astype(complex))


def log_sum(logs: list[Array]) -> Array:
    """Return the signed logarithm of a sum."""
    stacked = np.array(logs)
    peak = np.nan_to_num(stacked.real.max(axis=0), neginf=0)
    terms = np.exp(stacked.real - peak) * np.cos(stacked.imag)
    return signed_log(terms.sum(axis=0), 1e-12) + peak  # type: ignore[no-any-return]


def choose_by_log(logs: list[Array], generator: np.random.Generator) -> Array:
    """Return for each row one of some alternatives, given their signed logarithms, or -1 if none has any weight."""
    stacked = np.array(logs).T
    peak = stacked.real.max(axis=1)
    weights = np.exp(stacked.real - np.nan_to_num(peak, neginf=0)[:, None]) * np.cos(stacked.imag)
    if (weights < -1e-9).any():
        raise NegativeMass
    return np.where(np.isfinite(peak), choose(weights.clip(0), generator), -1)

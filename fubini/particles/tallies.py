"""What is kept of batches of particles, and the estimates with errors that it gives.

An error is 3.3 standard errors over the replicates. Where a ratio's replicates are uneven in weight, it also has the
bias which that suggests: the covariance of their estimates with the logarithms of their weights.
It never goes below what a few unseen particles could change.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fubini.integration.functions.balls import Ball, Number
from fubini.model.numbers import Array
from fubini.particles.moves import move, region, work_of
from fubini.particles.routines import Routine
from fubini.particles.sampler import REPLICATES, THINNING, Batch, Sampler

_DEVIATIONS = 3.3  # which hold 99.5% of Student's distribution on so many replicates
_UNSEEN = 4  # particles
_MAX_UNEVENNESS = 1  # the deviation of those logarithms that counts, since more only makes the covariance noisy
_SWEEPS, _SPACING = 20, 4  # of moves around a query, and between the readings that are kept one by one


class Guess(NamedTuple):
    """A value with its error."""

    value: float
    error: float

    def ball(self, exponent: int = 0) -> Number:
        """Return the guess times a power of two."""
        return Ball.around(self.value, self.error, exponent)


class Tally(NamedTuple):
    """Sums for each replicate, in units of exp(`top`): of the weights w, and of w f, w |f| and w (f != 0).

    `squares` has those of w**2 and w**2 (f != 0), over all replicates. `length` counts the particles of one.
    """

    top: float
    sums: Array
    squares: Array
    length: int

    @classmethod
    def of(cls, batch: Batch, readings: Sequence[Array]) -> "Tally":
        """Return the tally of a function's values at some particles, or of one if there are none."""
        top = max(float(batch.logs.max()), -1e300)
        weights = np.exp(batch.logs - top)
        if not readings:
            sums, squares = np.tile(weights.sum(axis=1), (4, 1)), np.full(2, np.vdot(weights, weights))
            return cls(top, sums, squares, weights.shape[1])
        parts = np.where(weights > 0, weights * np.mean(readings, axis=0), 0)
        hits = weights * (parts != 0)
        sizes = abs(parts)
        if len(readings) > 1:
            sizes = np.where(weights > 0, weights * np.mean(np.abs(readings), axis=0), 0)
        sums = np.array([each.sum(axis=1) for each in (weights, parts, sizes, hits)])
        return cls(top, sums, np.array([(weights**2).sum(), (hits**2).sum()]), weights.shape[1])

    def plus(self, other: "Tally") -> "Tally":
        """Return the tally of the particles of both."""
        top = max(self.top, other.top)
        ours, theirs = math.exp(self.top - top), math.exp(other.top - top)
        sums, squares = ours * self.sums + theirs * other.sums, ours**2 * self.squares + theirs**2 * other.squares
        return Tally(top, sums, squares, self.length + other.length)

    @property
    def particles(self) -> float:
        """The effective number of particles."""
        return float(self.sums[0].sum() ** 2 / self.squares[0]) if self.squares[0] else 0

    @property
    def hits(self) -> float:
        """The effective number of those at which the function is not zero."""
        return float(self.sums[3].sum() ** 2 / self.squares[1]) if self.squares[1] else 0

    @property
    def size(self) -> float:
        """The mean of the function's absolute value."""
        return float(self.sums[2].sum() / self.sums[0].sum()) if self.particles else 0

    def total(self) -> Guess:
        """Return the mean weight, in units of exp(`top`)."""
        value, error = across(self.sums[0] / self.length)
        return Guess(value, max(error, _UNSEEN * value / self.particles) if value else math.inf)

    def mean(self) -> Guess:
        """Return the weighted mean of the function."""
        if not self.sums[0].all():
            return Guess(0, math.inf)
        estimates, logs = self.sums[1] / self.sums[0], np.log(self.sums[0])
        value, error = across(estimates)
        error += abs((estimates - value) @ (logs - logs.mean())) / REPLICATES / max(logs.std() / _MAX_UNEVENNESS, 1)
        return Guess(value, max(error, _UNSEEN * self.size / self.hits) if self.hits else math.inf)


def across(estimates: Array) -> Guess:
    """Return the mean of the replicates' estimates."""
    return Guess(float(estimates.mean()), _DEVIATIONS * float(estimates.std(ddof=1)) / math.sqrt(REPLICATES))


class Probe(NamedTuple):
    """A function of the particles: an expression, the indicator of a formula, or else one."""

    routine: Routine | None = None
    is_formula: bool = False
    shares_moves: bool = False  # whether it reads the sampler's chain, and makes no moves of its own

    def at(self, points: Array) -> Array:
        """Return the values, with a row for each replicate."""
        with np.errstate(all="ignore"):
            values = self.routine(points) if self.routine else 1.0
        return np.broadcast_to(values <= 0 if self.is_formula else values, points.shape[1]).reshape(REPLICATES, -1)

    def moving(self, sampler: Sampler) -> list[int]:
        """Return the variables to move before the function is read. Resampled particles share many of their values."""
        if self.routine and sampler.resamples and not self.shares_moves:
            return region(sampler.target, self.routine.rows)
        return []

    def work(self, sampler: Sampler) -> float:
        """Return about how many passes over a batch it takes to read it, once it is drawn and mixed."""
        reading, rows = self.routine.work if self.routine else 0, self.moving(sampler)
        passes = reading + bool(rows) * _SWEEPS * (work_of(sampler.target, rows) + reading)
        return passes / THINNING if sampler.resamples else passes

    def readings(self, sampler: Sampler, batch: Batch) -> list[Array]:
        """Return the values at some particles, and those after each of some sweeps of moves."""
        if self.shares_moves:
            return list(map(self.at, sampler.chain(batch)))
        if not (rows := self.moving(sampler)):
            return [self.at(batch.points)]
        points, readings = batch.points.copy(), [self.at(batch.points)]
        generator = np.random.default_rng([sampler.seed, 4, batch.number])
        for _ in range(_SWEEPS):
            move(sampler.target, points, rows, generator)
            readings.append(self.at(points))
        return readings


def tallies(sampler: Sampler, probe: Probe, numbers: range) -> list[Tally]:
    """Return the tally of each of some batches."""
    batches = sampler.batches(numbers, mixed=probe.routine is not None)
    return [Tally.of(batch, probe.readings(sampler, batch) if probe.routine else []) for batch in batches]


def readings(sampler: Sampler, probe: Probe, numbers: range) -> list[tuple[Array, Array]]:
    """Return a function's values in each of some batches, with the logarithms of their weights."""
    found = [(probe.readings(sampler, batch)[::_SPACING], batch.logs) for batch in sampler.batches(numbers)]
    return [(np.concatenate(values, axis=1), np.tile(logs, len(values))) for values, logs in found]


def normalised(logs: Array) -> Array:
    """Return the weights that have some logarithms, scaled so that each replicate's sum to one, unless all are zero."""
    weights: Array = np.exp(logs - logs.max(axis=1, keepdims=True).clip(-1e300))
    weights /= weights.sum(axis=1, keepdims=True).clip(1)
    return weights


def quantiles(parts: Sequence[tuple[Array, Array]], shares: Array, bounds: tuple[float, float]) -> list[Guess]:
    """Return some quantiles of weighted values. An error also spans the quantiles that are a particle or so away."""
    values, logs = (np.concatenate(arrays, axis=1) for arrays in zip(*parts))
    if not np.isfinite(logs.max(axis=1)).all():
        return [Guess(0, math.inf)] * len(shares)
    rows = []
    for row, weights in zip(values, normalised(logs)):
        order = np.flatnonzero(weights)[row[weights > 0].argsort()]
        weights = weights[order]
        wanted = shares + np.array([[-1], [0], [1]]) * (weights @ weights)
        ranks = np.where(wanted <= 0, 0, weights.cumsum().searchsorted(wanted) + 1)
        rows.append(np.concatenate([bounds[:1], row[order], bounds[1:]])[ranks])
    below, middle, above = np.array(rows).transpose(1, 2, 0)
    blurs = (above - below).mean(axis=1)
    return [Guess(value, error + blur) for (value, error), blur in zip(map(across, middle), blurs.tolist())]

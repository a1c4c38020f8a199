"""Drawing all the variables in order, each within what the halfspaces leave, and weighing by the factors it completes.

The mean weight estimates the integral without bias, with or without resampling. A halfspace is kept as its *slack*:
how much of its bound is left if every later variable takes its best value.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fubini.model.numbers import Array, Random
from fubini.particles.proposals import Proposal, Uniform
from fubini.particles.target import Factor, Target
from fubini.runtime.budget import reserve, tick

_UNEVEN = 0.5  # the effective share of the particles, below which they are resampled


class Draws(NamedTuple):
    """Points with the logarithms of their weights, apart from how far they are from meeting the constraints."""

    points: Array
    logs: Array
    distances: Array
    is_negative: Array

    @property
    def true_logs(self) -> Array:
        """The logarithms of the weights, which are zero where a constraint fails."""
        return np.where(self.distances > 0, -np.inf, self.logs)


class _Term(NamedTuple):
    """One variable's part in a halfspace."""

    halfspace: int
    slope: float
    may_bind: bool
    is_last: bool


class Sweep:
    """One order of a target's variables.

    The first so many are `free` of the halfspaces that end after them, whose slacks then take one matrix product.
    """

    def __init__(self, target: Target, order: Sequence[int], free: int = 0) -> None:
        self.order, place = order, {row: step for step, row in enumerate(order)}
        self._is_negative = target.is_negative
        self._slacks = [h.bound - sum([a for a in h.slopes.values() if a < 0]) for h in target.halfspaces]
        self._terms: list[list[_Term]] = [[] for _ in order]
        self._free, self._skipped = free, np.zeros((len(target.halfspaces) * bool(free), len(order)))
        for number, halfspace in enumerate(target.halfspaces):
            rows, used = sorted(halfspace.slopes, key=place.__getitem__), 0.0
            for row in rows:
                used += abs(slope := halfspace.slopes[row])
                if place[row] < free <= place[rows[-1]]:
                    self._skipped[number, row] = slope
                else:
                    self._terms[place[row]].append(_Term(number, slope, used > self._slacks[number], row == rows[-1]))
        self._completed: list[list[Factor]] = [[] for _ in order]
        self._needed_until = dict(place)
        for factor in target.factors:
            self._completed[last := max([place[row] for row in factor.routine.rows], default=0)].append(factor)
            self._needed_until |= {row: max(self._needed_until[row], last) for row in factor.routine.rows}

    def run(
        self, proposals: Sequence[Proposal], shares: Callable[[int], Array], size: int, resampler: "Resampler | None"
    ) -> Draws:
        """Draw so many points. `shares` gives the uniform numbers for each step."""
        reserve(16 * len(self.order) * size)
        draws = Draws(
            np.empty((len(self.order), size)), np.zeros(size), np.zeros(size), np.full(size, self._is_negative)
        )
        slacks: dict[int, Any] = {}
        live: list[int] = []
        picks: dict[int, Array] = {}
        for step, row in enumerate(self.order):
            tick()
            if step == self._free > 0:
                slacks |= self._slacks_after_free(draws.points)
            if self._terms[step] or not isinstance(proposals[row], Uniform):
                self._draw(step, proposals[row], shares(step), slacks, draws)
            else:
                draws.points[row] = shares(step)
            self._weigh(step, draws)
            live = [each for each in (*live, row) if self._needed_until[each] > step] if resampler else []
            if resampler and step + 1 < len(self.order) and (chosen := resampler.pick(draws)) is not None:
                picks[step] = chosen
                for array in (draws.is_negative, *slacks.values(), *[draws.points[each] for each in live]):
                    array[:] = array[chosen]
        self._trace(draws.points, picks)
        return draws

    def _slacks_after_free(self, points: Array) -> dict[int, Array]:
        points[list(self.order[self._free :])] = 0
        slacks = (self._slacks + self._skipped.clip(None, 0).sum(axis=1))[:, None] - self._skipped @ points
        return {number: slacks[number] for number in np.flatnonzero(self._skipped.any(axis=1)).tolist()}

    def _draw(self, step: int, proposal: Proposal, shares: Array, slacks: dict[int, Any], draws: Draws) -> None:
        low: Any = 0.0
        high: Any = 1.0
        for number, slope, may_bind, _ in self._terms[step]:
            if may_bind and slope > 0:
                high = np.minimum(high, slacks.get(number, self._slacks[number]) * (1 / slope))
            elif may_bind:
                low = np.maximum(low, 1 + slacks.get(number, self._slacks[number]) * (1 / slope))
        if np.any(is_empty := low >= high):  # these go on, for the sake of their distances
            draws.distances[:] += is_empty * (low - high + 1e-300)
            low, high = np.where(is_empty, 0, low), np.where(is_empty, 1, high)
        values, logs = proposal.draw(shares, low, high)
        draws.points[self.order[step]] = values
        draws.logs[:] += logs
        rest = values - 1
        for number, slope, _, is_last in self._terms[step]:
            slack = slacks.pop(number, self._slacks[number])
            if not is_last:
                slacks[number] = slack - slope * (values if slope > 0 else rest)

    def _weigh(self, step: int, draws: Draws) -> None:
        for routine, power in self._completed[step]:
            values = routine(draws.points)
            if power:
                draws.logs[:] += power * np.log(abs(values))
                draws.is_negative[:] ^= values < 0 if power % 2 else False
            else:
                draws.distances[:] += np.maximum(values, 0)

    def _trace(self, points: Array, picks: dict[int, Array]) -> None:
        """Give each variable the resamplings that came after it was last needed, all in one."""
        rows, ancestors = sorted(self.order, key=self._needed_until.__getitem__), None
        for step in range(len(self.order) - 1, -1, -1) if picks else ():
            if step in picks:
                ancestors = picks[step] if ancestors is None else picks[step][ancestors]
            while rows and self._needed_until[rows[-1]] == step:
                row = rows.pop()
                points[row] = points[row] if ancestors is None else points[row][ancestors]


class Resampler(NamedTuple):
    """Systematic resampling within each of so many equal groups, which thus stay independent."""

    groups: int
    generator: Random

    def pick(self, draws: Draws) -> Array | None:
        """If the weights are uneven, make them even and return the particles that go on."""
        logs = draws.true_logs.reshape(self.groups, -1)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True).clip(-1e300))
        if (weights.sum(axis=1) ** 2).sum() >= _UNEVEN * logs.shape[1] * (weights**2).sum():
            return None
        chosen, draws.logs[:] = resampled(logs, logs.shape[1], self.generator)
        draws.distances[:] = 0
        return chosen


def resampled(logs: Array, size: int, generator: Random) -> tuple[Array, Array]:
    """Return the places of so many particles from each row of weights, and their new logarithms. Both are flat."""
    top, starts = logs.max(axis=1, keepdims=True).clip(-1e300), np.arange(len(logs))[:, None]
    weights = np.exp(logs - top)
    totals = weights.sum(axis=1, keepdims=True)
    ends = starts + np.where(totals > 0, weights / totals, 1 / logs.shape[1]).cumsum(axis=1).clip(0, 1)
    marks = starts + (np.arange(size) + generator.uniform(1e-6, 1 - 1e-6, starts.shape)) / size
    return ends.ravel().searchsorted(marks.ravel()), (top + np.log(totals / logs.shape[1])).repeat(size)

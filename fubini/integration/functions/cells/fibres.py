"""Drawing one real from a function of several times a curve, given the others, in floats.

The line through a row meets each cell in a *fibre*. A draw picks a fibre and a piece of the curve by their masses, and
inverts the integral of the one polynomial that is the density there.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from fubini.integration.choices import NegativeMass, choose
from fubini.integration.functions.cells.patches import Patch
from fubini.integration.functions.curves.series import at, powers, rule
from fubini.integration.functions.curves.tables import Table, invert
from fubini.integration.precision import DRAW_TOLERANCE
from fubini.model.numbers import TINY, Array, Random
from fubini.runtime.budget import tick

_BLOCK = 2**16  # numbers in one array, so that it stays in the cache
_MAX_TERMS = 2**21  # of a polynomial, over all the rows of a block, which bounds the memory of evaluating it
_LENGTH_TOLERANCE = 1e-4  # laxer than the rest, since the sample itself is rounded as coarsely as a fibre's ends


class Attempt(NamedTuple):
    """A draw for each row, which of them are missing, and whether that is mostly because polynomials cancel."""

    drawn: Array
    unsure: Array
    cancels: bool


def draw_on_fibres(patches: Sequence[Patch], table: Table, points: Array, axis: int, generator: Random) -> Attempt:
    """Draw for each point that floats can be trusted with. A fibre too thin for them gives NaN.

    A fibre is picked in proportion to the integral of `|polynomial * curve|` along it. Fibres come one at a time, and
    one of mass m replaces the pick so far with probability m / (all the mass so far). A point is trusted if the errors
    of its masses add up to less than `DRAW_TOLERANCE` of their total.
    """
    count, largest = points.shape[1], max([patch.log_scale for patch in patches], default=0)
    tallies, met = np.zeros((5, count)), np.zeros(count, np.intp)
    chosen, pieces = np.full(count, -1), np.zeros(count, np.intp)
    for index, patch in enumerate(patches):
        for rows, fibres in _blocks(patch, table, points, axis):
            tally, picks = fibres.weigh(generator)
            tally *= math.exp(patch.log_scale - largest)
            tallies[:, rows] += tally
            met[rows] += 1
            wins = generator.random(len(rows)) * tallies[0, rows] < tally[0]  # a reservoir of one
            chosen[rows[wins]], pieces[rows[wins]] = index, picks[wins]
    size, mass, of_table, of_cells, doubt = tallies
    sure = (of_table + of_cells + TINY < DRAW_TOLERANCE * size) & ((met < 2) | (doubt < _LENGTH_TOLERANCE * size))
    if (sure & (abs(mass) < (1 - 4 * DRAW_TOLERANCE) * size)).any():
        raise NegativeMass
    drawn = np.full(count, np.nan)
    for index in np.unique(chosen[sure]):
        winners = (sure & (chosen == index)).nonzero()[0]
        for rows, fibres in _blocks(patches[index], table, points[:, winners], axis):
            drawn[winners[rows]] = fibres.draw(pieces[winners[rows]], generator)
    cancels = (of_cells >= of_table) & (of_cells + TINY >= DRAW_TOLERANCE / 2 * size)
    return Attempt(drawn, ~sure, bool(2 * cancels.sum() > (~sure).sum()))


def _blocks(patch: Patch, table: Table, points: Array, axis: int) -> Iterator[tuple[Array, "_Fibres"]]:
    """Return the points whose lines meet a cell, some at a time, with their fibres."""
    tick()
    ends, margins = patch.fibres(points, axis)
    rows = (ends[1] - ends[0] > -margins.sum(axis=0)).nonzero()[0]
    step = max(
        min(_BLOCK // (len(table.values) + patch.monomials[:, axis].max()), _MAX_TERMS // len(patch.monomials)), 1
    )
    blocks = [rows[start : start + step] for start in range(0, len(rows), step)]
    return ((b, _Fibres(patch, table, axis, points[:, b], ends[:, b], margins[:, b])) for b in blocks)


class _Fibres:
    """For each of some rows an interval, and on it a polynomial in the patch's coordinate times the curve."""

    def __init__(self, patch: Patch, table: Table, axis: int, points: Array, ends: Array, margins: Array) -> None:
        tick()
        self.table, self.centre, self.half = table, patch.centre[axis], patch.half[axis]
        self.weights, self.noise = patch.along(points, axis)
        self.nodes = rule(len(table.values) + len(self.weights) - 1, "float64")
        self.blur, self.inner = margins.sum(axis=0), ends + margins * [[1], [-1]]
        # A fibre lost in the rounding of its ends gets the most mass that it could have, so that it is not overlooked.
        self.low, self.high = ends + (ends[1] - ends[0] < self.blur) * self.blur * [[-1], [1]]

    def _curve(self, pieces: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """Return the curve, and the patch's coordinate, at the nodes of intervals within pieces."""
        fractions, table = self.nodes.fractions[:, None], self.table
        start, end = table.local(pieces, low), table.local(pieces, high)
        coordinates = (low - self.centre) / self.half + (high - low) / self.half * fractions
        return at(table.values.take(pieces, 1), start + (end - start) * fractions), coordinates.clip(-1, 1)

    def _stretch(self, rows: Array, pieces: Array) -> tuple[Array, Array, Array, Array]:
        """Return the ends of each row's fibre within a piece, the density at the nodes between, and its errors."""
        table = self.table
        low = np.maximum(self.low[rows], table.edges[pieces])
        high = np.minimum(self.high[rows], table.edges[pieces + 1])
        curve, coordinates = self._curve(pieces, low, high)
        weight = polyval(coordinates, self.weights[:, rows], tensor=False)
        noise = abs(at(table.errors.take(pieces, 1), table.local(pieces, np.array([low, high])))).max(axis=0)
        return low, high, curve * weight, np.array([noise * abs(weight).max(0), self.noise[rows] * abs(curve).max(0)])

    def weigh(self, generator: Random) -> tuple[Array, Array]:
        """Return a tally of each fibre, and a piece drawn in proportion to its share.

        The tally has the absolute mass, the signed mass, and its errors: from the table, from the patch's
        polynomial, and from the rounding of the ends.
        """
        table = self.table
        first, last = table.piece(self.low), table.piece(np.nextafter(self.high, -np.inf))
        span = np.arange(first.min(), last.max() + 1)
        curve, coordinates = self._curve(span, table.edges[span], table.edges[span + 1])
        moments = self.nodes.weights @ (powers(coordinates, len(self.weights)) * curve) * table.widths[span]
        whole = (self.low[:, None] <= table.edges[span]) & (table.edges[span + 1] <= self.high[:, None])
        masses, (sizes, errors) = self.weights.T @ moments * whole, (whole @ abs(table.masses[span])).T
        errors = np.array([errors * abs(self.weights).sum(axis=0), sizes * self.noise])
        for pieces, distinct in ((first, True), (last, last > first)):
            rows = (distinct & ~whole[np.arange(len(whole)), (pieces - span[0]).clip(0)]).nonzero()[0]
            low, high, density, error = self._stretch(rows, pieces[rows])
            masses[rows, pieces[rows] - span[0]] = self.nodes.weights @ density * (high - low)
            errors[:, rows] += error * (high - low)
        size = abs(masses).sum(axis=1)
        tally = [size, masses.sum(axis=1), *errors, size * self.blur / (self.high - self.low)]
        return np.array(tally), span[choose(abs(masses), generator)]

    def draw(self, pieces: Array, generator: Random) -> Array:
        """Draw within a piece for each row."""
        low, high, density, error = self._stretch(np.arange(len(pieces)), pieces)
        density *= np.sign(self.nodes.weights @ density)
        if (density.min(axis=0) < -4 * error.sum(axis=0) - DRAW_TOLERANCE * density.max(axis=0)).any():
            raise NegativeMass
        drawn = low + invert(self.nodes.to_series.T @ density, generator.random(len(pieces))) * (high - low)
        edges = self.table.edges
        return inside(drawn, np.maximum(self.inner[0], edges[pieces]), np.minimum(self.inner[1], edges[pieces + 1]))


def inside(drawn: Array, low: Array, high: Array) -> Array:
    """Move draws strictly inside their intervals. Where no float is, they become NaN."""
    low, high = np.nextafter(low, np.inf), np.nextafter(high, -np.inf)
    return np.where(low <= high, drawn.clip(low, high), np.nan)

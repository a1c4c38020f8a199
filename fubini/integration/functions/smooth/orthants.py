"""The mass of a Gaussian tree in a box, by Nyström's method: each message is a vector on the Gauss nodes of its real.

Completing squares from the leaves up gives `x = offset + slope * parent + deviation * z` for each real, with
independent standard z. On nodes t with weights w, the chance that a real and all below it are in the box is

    m(parent) = sum of w * normal(t - offset - slope * parent, deviation) * product of m(t) over its children.

A real's nodes reach a number of its own deviations beyond which the Gaussian has a negligible share of the answer.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from flint import fmpq

from fubini.integration.functions.balls import Number
from fubini.integration.functions.curves.series import gauss
from fubini.integration.functions.smooth.affine import Affine
from fubini.integration.functions.smooth.products import number_at
from fubini.integration.functions.smooth.shapes import Ends
from fubini.model.numbers import EPSILON, Array, binary_value, nearest_float
from fubini.runtime.budget import spend

_FIRST_GUESS = -12  # the logarithm of the chance, until it is known
_DENSITIES = 1.5, 1.9, 2.5, 3.4  # nodes to a deviation of the narrowest step, until two in a row agree
_SPARE_NODES, _MAX_NODES = 8, 320  # beyond the second, tabulating each message is quicker
_LEAST_STEP = 1e-200  # of a message against the last, below which underflow may have mattered
_SECONDS_PER_STEP, _SECONDS_PER_ENTRY = 2e-5, 6e-9


class Step(NamedTuple):
    """A real that is normal about a `mean`, which has at most one other real, and that must lie between two `ends`."""

    name: str
    mean: Affine
    deviation: float
    ends: Ends


class _Local(NamedTuple):
    """A step about a float near its real's mean. `spread` is that real's deviation, and `width` its finest scale."""

    parent: int
    offset: float
    slope: float
    deviation: float
    low: float
    high: float
    spread: float
    width: float


def orthant(steps: Sequence[Step], tolerance: float) -> Number | None:
    """Return the chance that all reals are within their ends, unless that takes too many nodes. Children come first."""
    tree, guess = _centred(steps[::-1]), float(_FIRST_GUESS)
    for _ in range(3):
        lost = guess + math.log(tolerance / 10)  # the logarithm of the mass beyond the nodes of all the reals
        reach = math.sqrt(2 * (math.log(len(tree)) - lost))
        if (found := _refined(tree, reach, tolerance / 2)) is None:
            return None
        logarithm, error = found
        if logarithm >= guess:
            return number_at(logarithm, error + math.exp(lost - logarithm))
        guess = logarithm - 1
    return None


def _centred(steps: Sequence[Step]) -> list[_Local]:
    """Parents come first here. Origins are subtracted exactly, so a tree far from zero loses no digits."""
    tree, places, origins = list[_Local](), dict[str, int](), dict[str, fmpq]()
    for name, mean, deviation, ends in steps:
        parent, slope = (places[mean.form[0][0]], float(mean.form[0][1])) if mean.form else (-1, 0.0)
        origins[name] = origin = binary_value(nearest_float(middle := mean.at(origins)))
        low, high = (way * math.inf if end is None else nearest_float(end - origin) for way, end in zip((-1, 1), ends))
        spread = math.hypot(deviation, slope * tree[parent].spread) if slope else deviation
        if slope:
            width = (tree[parent].width ** -2 + (slope / deviation) ** 2) ** -0.5
            tree[parent] = tree[parent]._replace(width=width)
        places[name] = len(tree)
        tree.append(_Local(parent, float(middle - origin), slope, deviation, low, high, spread, deviation))
    return tree


def _refined(tree: Sequence[_Local], reach: float, tolerance: float) -> tuple[float, float] | None:
    """Return the logarithm of the chance and its error, which is the change from the rule before."""
    ranges = [(max(step.low, -reach * step.spread), min(step.high, reach * step.spread)) for step in tree]
    lengths = [(high - low) / step.width for (low, high), step in zip(ranges, tree)]
    before = math.inf
    for density in _DENSITIES:
        if not 0 < min(lengths) <= max(lengths) <= _MAX_NODES / density:
            return None
        counts = [4 * math.ceil(density * (length + _SPARE_NODES) / 4) for length in lengths]
        if (logarithm := _log_chance(tree, ranges, counts)) is None:
            return None
        if (change := abs(logarithm - before)) <= tolerance:
            return logarithm, change + EPSILON * (len(tree) * (8 + reach * max(lengths) ** 0.5) + abs(logarithm))
        before = logarithm
    return None


def _log_chance(tree: Sequence[_Local], ranges: Sequence[tuple[float, float]], counts: Sequence[int]) -> float | None:
    nodes, masses = list[Array](), list[Array]()
    for (low, high), count in zip(ranges, counts):
        fractions, weights = gauss(count)
        nodes.append(low + (high - low) * fractions)
        masses.append((high - low) * weights)
    nodes.append(np.zeros(1))  # the parent of the root
    masses.append(np.ones(1))
    scales = []
    for index, (parent, offset, slope, deviation, *_) in reversed(list(enumerate(tree))):
        spend(_SECONDS_PER_STEP + _SECONDS_PER_ENTRY * counts[index] * len(nodes[parent]))
        unit = math.sqrt(0.5) / deviation
        gaps = np.subtract.outer((offset + slope * nodes[parent]) * unit, nodes[index] * unit)
        message = np.exp(-np.square(gaps, out=gaps), out=gaps) @ masses[index] * masses[parent]
        if not (top := float(message.max())) * unit > _LEAST_STEP:
            return None
        masses[parent] = message / top
        scales.append(math.log(top * unit / math.sqrt(math.pi)))
    return math.fsum(scales)

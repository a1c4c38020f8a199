"""Arrays of values at the nodes of several axes, and the integral of their product over one real."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from fubini.errors import Imprecise
from fubini.integration.functions.tensors.axes import Axis
from fubini.model.numbers import Array, Columns, magnitude
from fubini.runtime.budget import reserve, tick

_DRIFT = 64  # binary orders by which an array may stray from one before it is rescaled, which costs a pass over it
_SLAB_ENTRIES = 2**19  # of a product that is formed at once, so that it stays in the cache
_UNDERFLOW = 2.0**-700  # a product of scaled arrays that peaks below this may have lost mass to underflow


class Dense(NamedTuple):
    """The function with the values `array * 2**exponent` at the nodes of `axes`.

    Unless it `is_signed`, it is made of factors that are never negative, and so a negative value is only noise.
    """

    axes: tuple[Axis, ...]
    array: Array
    exponent: int
    is_signed: bool

    @property
    def names(self) -> tuple[str, ...]:
        """The reals, in the order of the array's axes."""
        return tuple([axis.name for axis in self.axes])

    def along(self, axes: Sequence[Axis]) -> Array:
        """Return the array with some axes in order, where those that it lacks have length one."""
        array = self.array.transpose([self.axes.index(axis) for axis in axes if axis in self.axes])
        return array[tuple([slice(None) if axis in self.axes else None for axis in axes])]

    def normalised(self) -> "Dense":
        """Return the same function with values near one. The array must be this one's own."""
        peak = max(self.array.max(), -self.array.min())
        if not peak < math.inf or 0 < peak < _UNDERFLOW:
            raise Imprecise
        if abs(shift := math.frexp(peak)[1]) <= _DRIFT:
            return self
        return self._replace(array=np.ldexp(self.array, -shift, out=self.array), exponent=self.exponent + shift)

    def at(self, coordinates: Columns, rows: int) -> Array:
        """Interpolate at some values of some reals. The result has the rows first, and then any other axis."""
        given = [axis for axis in self.axes if axis.name in coordinates]
        array = self.along(given + [axis for axis in self.axes if axis not in given])
        indices, weights = [], np.ones((rows, 1))
        for place, axis in enumerate(given):
            nodes, shares = axis.locate(coordinates[axis.name])
            indices.append(nodes.reshape(rows, *[axis.size if i == place else 1 for i in range(len(given))]))
            weights = (weights[:, :, None] * shares[:, None]).reshape(rows, -1)
        near = array[tuple(indices)].reshape(rows, weights.shape[1], -1)
        return (weights[:, None] @ near).reshape(rows, *array.shape[len(given) :])


def _axes_of(factors: Iterable[Dense]) -> list[Axis]:
    return list({axis: None for factor in factors for axis in factor.axes})


def _entries(axes: Iterable[Axis]) -> int:
    return math.prod([len(axis.nodes) for axis in axes])


def _multiplied(factors: Sequence[Dense], axes: Sequence[Axis], slab: slice = slice(None)) -> Array:
    """Return a slab along the first axis of a product. The small factors go first, so that few steps are large."""
    arrays = [array[slab] if len(array) > 1 else array for array in (factor.along(axes) for factor in factors)]
    reserve(8 * max(map(len, arrays)) * _entries(axes[1:]) * min(len(arrays) - 1, 2))
    order: Any = "C" if len(axes) > 2 else "K"  # BLAS takes a matrix either way round
    return functools.reduce(lambda left, right: np.multiply(left, right, order=order), sorted(arrays, key=np.size))


def product(factors: Sequence[Dense]) -> Dense:
    """Return a product, node by node."""
    if len(factors) == 1:
        return factors[0]
    axes, exponent = _axes_of(factors), sum([factor.exponent for factor in factors])
    return Dense(tuple(axes), _multiplied(factors, axes), exponent, any(f.is_signed for f in factors)).normalised()


def total(summands: Sequence[Dense]) -> Dense:
    """Return a sum."""
    if len(summands) == 1:
        return summands[0]
    axes, exponent = _axes_of(summands), max([each.exponent for each in summands if each.array.any()], default=0)
    reserve(16 * _entries(axes))
    array = np.zeros([len(axis.nodes) for axis in axes])
    for each in summands:
        tick()
        array += each.along(axes) * 2.0 ** min(each.exponent - exponent, 0)
    return Dense(tuple(axes), array, exponent, any(each.is_signed for each in summands)).normalised()


def integral(factors: Sequence[Dense], axis: Axis) -> Dense:
    """Return the sum over i of weight[i] * prod(factor[i, ...]), the integral of a product over one axis.

    The factors are multiplied in two groups, which meet in a batched matrix product. That goes slab by slab, so
    the whole integrand, with one real more than the result, is never held.
    """
    shift = magnitude(axis.span)
    measure = Dense((axis,), axis.weights * float(axis.span / fmpq(2) ** shift), shift, False)
    groups = _two_groups([*factors, measure])
    ours, theirs = ([other for other in _axes_of(group) if other is not axis] for group in groups)
    batch = [other for other in ours if other in theirs]
    rows, columns = ([other for other in side if other not in batch] for side in (ours, theirs))
    axes, exponent = (*batch, *rows, *columns), shift + sum([factor.exponent for factor in factors])
    reserve(8 * _entries(axes))
    array, size, right = np.empty([len(other.nodes) for other in axes]), len(axis.nodes), None
    for slab in _slabs([*batch, *rows], size, _entries(columns)):
        left = _multiplied(groups[0], [*batch, *rows, axis], slab)
        if batch or right is None:
            right = _multiplied(groups[1], [*batch, axis, *columns], slab if batch else slice(None))
        count = math.prod(left.shape[: len(batch)])
        out = array[slab].reshape(count, -1, _entries(columns))
        np.matmul(left.reshape(count, -1, size), right.reshape(count, size, -1), out=out)
    return Dense(axes, array, exponent, any(factor.is_signed for factor in factors)).normalised()


def _two_groups(factors: Sequence[Dense]) -> tuple[list[Dense], list[Dense]]:
    """Split two or more factors so that the arrays of the two products are small."""
    first, *others = sorted(factors, key=lambda factor: -factor.array.size)
    groups: tuple[list[Dense], list[Dense]] = [first], []
    for factor in others:
        hosts = [group for group in groups if set(factor.axes) <= set(_axes_of(group))]
        if hosts and (groups[1] or factor is not others[-1]):
            min(hosts, key=lambda group: _entries(_axes_of(group))).append(factor)
        else:
            min(groups, key=lambda group: _entries(_axes_of([*group, factor])) * bool(group)).append(factor)
    return groups


def _slabs(axes: Sequence[Axis], inner: int, columns: int) -> Iterator[slice]:
    """Yield parts of the first axis, which are small and leave the budget a look within a tenth of a second."""
    length, entries = len(axes[0].nodes) if axes else 1, _entries(axes) * inner
    steps = min(max(entries // _SLAB_ENTRIES, entries * columns // 10**9) + 1, length)
    for step in range(steps):
        tick()
        yield slice(step * length // steps, (step + 1) * length // steps) if axes else slice(None)

"""Functions of integers, as arrays with an axis for each. An entry is a number, or a function of some reals."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from flint import fmpq

from fubini.integration.functions.balls import Number
from fubini.integration.functions.floats import Floats
from fubini.integration.functions.interface import Function
from fubini.integration.functions.values import Value, logs_at, names_of
from fubini.model.numbers import Array, Columns


class Potential(Function):
    """The `entries` at each value of the integers `axes`, which are sorted and start at `lows`."""

    is_exact, names = False, tuple[str, ...]()

    def __init__(self, axes: tuple[str, ...], lows: Mapping[str, int], entries: Floats | Array) -> None:
        self.axes, self.lows, self.entries = axes, lows, entries
        reals = () if isinstance(entries, Floats) else {name for entry in entries.flat for name in names_of(entry)}
        self.names = tuple(sorted([*axes, *reals])) if reals else axes

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.entries.values if isinstance(self.entries, Floats) else self.entries).shape

    @property
    def size(self) -> int:
        return int(np.prod(self.shape)) // 50

    def encode(self) -> None:
        return None

    def along(self, axes: Sequence[str]) -> Floats | Array:
        """Return the entries on more axes, where those that they lack have length one."""
        if len(axes) == len(self.axes):
            return self.entries
        places = tuple([slice(None) if name in self.axes else None for name in axes])
        return arranged(self.entries, lambda array: array[places])  # type: ignore[no-any-return]

    def indices(self, columns: Columns) -> tuple[Array, ...]:
        """Return the places of some values of the integers. A lost draw gets the first."""
        return tuple([np.nan_to_num(columns[name] - self.lows[name]).astype(np.intp) for name in self.axes])

    def logs(self, columns: Columns) -> Array:
        if isinstance(self.entries, Floats):
            return self.entries.logs()[self.indices(columns)]
        logs = np.empty(len(columns[self.axes[0]]), complex)
        for place, rows in groups(self.indices(columns)):
            logs[rows] = logs_at(self.entries[place], {name: columns[name][rows] for name in self.names})
        return logs

    def integral(self, low: fmpq | None = None, high: fmpq | None = None) -> Number:
        """Return the sum of a function of one integer, over its range or an interval in it."""
        start, part = self.lows[self.axes[0]], slice(None)
        if low is not None and high is not None:
            part = slice(int(low.ceil()) - start, int(high.floor()) - start + 1)
        if not isinstance(self.entries, Floats):
            return cast(Number, sum(self.entries[part], fmpq(0)))
        inside = self.entries.arranged(lambda array: array[part])
        return cast(Number, inside.summed(0).numbers().item()) if len(inside.values) else fmpq(0)


def arranged(entries: Floats | Array, arrange: Callable[[Array], Array]) -> Any:
    """Return entries of either kind, reshaped or indexed."""
    return entries.arranged(arrange) if isinstance(entries, Floats) else arrange(entries)


def objects(entries: Floats | Array) -> Array:
    """Return entries of either kind as values."""
    return entries.numbers() if isinstance(entries, Floats) else entries


def boxed(value: Value) -> Array:
    """Return a value as an array without axes."""
    array = np.empty((), object)
    array[()] = value
    return array


def groups(indices: Sequence[Array]) -> list[tuple[tuple[int, ...], Array]]:
    """Return each distinct place among some columns of indices, with the rows that have it."""
    places, inverse, counts = np.unique(np.stack(indices, axis=1), axis=0, return_inverse=True, return_counts=True)
    rows = np.split(inverse.ravel().argsort(kind="stable"), counts.cumsum()[:-1])
    return list(zip(map(tuple, places.tolist()), rows))

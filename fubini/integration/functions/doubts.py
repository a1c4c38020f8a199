"""The error of a result that was computed on three grids."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from flint import fmpq

from fubini.integration.functions.balls import Ball, Number, centre
from fubini.integration.functions.curves.tables import Table
from fubini.model.numbers import Array, magnitude


class Doubt(NamedTuple):
    """How much of the step from the first result to the second is error, of the next step, and of the last result."""

    first: float
    second: float
    noise: float

    def of(self, coarse: Any, middle: Any, fine: Any) -> Any:
        """Return the error of the last of three floats or arrays."""
        return np.maximum(self.first * abs(middle - coarse), self.second * abs(fine - middle)) + self.noise * abs(fine)


def reconciled(results: Sequence[Number | Table], doubt: Doubt) -> Number | Table:
    """Return the last of three numbers or tables, with an error that covers how they differ."""
    *earlier, last = results
    if isinstance(last, Table):
        return _Compared(cast(list[Table], results), doubt)
    centres = [centre(cast(Number, result)) for result in results]
    if not any(centres) or (isinstance(last, fmpq) and all(result == last for result in earlier)):
        return last
    size = max([magnitude(value) for value in centres if value])
    return last + Ball.around(0, float(doubt.of(*[float(value / fmpq(2) ** size) for value in centres])), size)


class _Compared(Table):
    """The finest of three tables of one function."""

    def __init__(self, tables: Sequence[Table], doubt: Doubt) -> None:
        vars(self).update(vars(tables[-1]))
        self._tables, self._doubt = tables, doubt
        self._units = [table.sign * self.sign * 2.0 ** min(table.exponent - self.exponent, 500) for table in tables]
        self.total_error += doubt.of(*[table.total * unit for table, unit in zip(tables, self._units)])

    def _compared(self, results: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
        values = [result[0] * unit for result, unit in zip(results, self._units)]
        return values[-1], results[-1][1] + self._doubt.of(*values)

    def density(self, points: Array) -> tuple[Array, Array]:
        return self._compared([table.density(points) for table in self._tables])

    def cumulative(self, points: Array) -> tuple[Array, Array]:
        return self._compared([table.cumulative(points) for table in self._tables])

    def dips(self) -> bool:
        """Tell whether every grid has a stretch of negative mass. Near a kink, any one of them may overshoot."""
        values, errors = self.cumulative(np.sort(np.concatenate([table.edges for table in self._tables])))
        return bool((np.maximum.accumulate(values - 4 * errors) - values > 4 * errors.max()).any())

"""What every kind of value offers. The passes, the queries and the file use nothing else."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from flint import fmpq, fmpq_poly

from fubini.circuits.encoding import Row
from fubini.integration.choices import exact_log, signed_log
from fubini.integration.precision import DRAW_TOLERANCE, Accuracy
from fubini.model.numbers import Array, Columns, binary_value
from fubini.model.terms import Interval

if TYPE_CHECKING:
    from fubini.integration.functions.balls import Number
    from fubini.integration.functions.curves.curve import Curve
    from fubini.integration.functions.curves.tables import Table

_MANY_ROWS = 1000  # that are worth a finer table, rather than exact arithmetic for each


class Function:  # no ABC, whose `isinstance` is slow
    """A function of some reals, of which there may be none. Only a rational, which is FLINT's, is not one of these."""

    __slots__ = ()
    is_exact: ClassVar[bool]

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """The reals, in the order of their names."""

    @property
    def size(self) -> int:
        """About the memory that the function takes, in pieces of a curve."""
        return 1

    @abstractmethod
    def logs(self, columns: Columns) -> Array:
        """Return the signed logarithm of the value at some points, as accurately as a draw needs."""

    @abstractmethod
    def encode(self) -> Row | None:
        """Return the function as JSON data that begin with the name of its kind, or None if it is not to be saved."""


class Univariate(Function):
    """A function of the real `name`, which is a polynomial between any two neighbouring `points`."""

    name: str
    points: Any

    @property
    def names(self) -> tuple[str]:
        return (self.name,)

    @property
    def size(self) -> int:
        return len(self.points)

    @property
    def bounds(self) -> Interval:
        """The range of the real."""
        return self.points[0], self.points[-1]

    @abstractmethod
    def __call__(self, point: fmpq) -> "Number":
        """Return the value at a point within the bounds; at a breakpoint, the one to its right."""

    @abstractmethod
    def integral(self, low: fmpq | None = None, high: fmpq | None = None) -> "Number":
        """Return the integral over the bounds, or over an interval inside them."""

    @abstractmethod
    def renamed(self, name: str) -> Self:
        """Return the same function of another real."""

    @abstractmethod
    def stretched(self, factor: fmpq) -> Self:
        """Return `f(y / factor)`."""

    @abstractmethod
    def rounded(self, accuracy: Accuracy) -> "Curve":
        """Return the function in floats. One that is rounded already keeps the accuracy that it has."""

    @abstractmethod
    def rationals(self) -> tuple[list[fmpq_poly], list[fmpq_poly]]:
        """Return the polynomial on each piece, and one that bounds its error."""

    @abstractmethod
    def tables(self) -> Iterator["Table"]:
        """Yield ever finer tables of the function, to draw from."""

    def logs(self, columns: Columns) -> Array:
        points = columns[self.name]
        for table in self.tables():
            values, errors = table.density(points)
            if len(unsure := (errors > DRAW_TOLERANCE * abs(values)).nonzero()[0]) < _MANY_ROWS:
                break
        logs = signed_log(table.sign * np.where(abs(values) > errors, values, 0)) + table.exponent * math.log(2)
        if self.is_exact:
            logs[unsure] = np.array([exact_log(cast(fmpq, self(binary_value(point)))) for point in points[unsure]])
        return logs

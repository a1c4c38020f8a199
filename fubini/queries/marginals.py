"""The distribution of one real."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from flint import fmpq

from fubini.errors import FubiniError
from fubini.inference.densities import Density
from fubini.integration.functions.balls import Ball, Number, centre, quotient
from fubini.integration.functions.curves.tables import Table
from fubini.model.numbers import EPSILON, TINY, Array, binary_value, nearest_float, rational
from fubini.plots import plot_marginal
from fubini.plots.figures import Axes
from fubini.queries.answers import Answer, Answers, estimate, probability
from fubini.queries.quantiles import SEARCH_STEPS, quantiles
from fubini.runtime.budget import reserve, tick

_SMALLEST = binary_value(sys.float_info.min)
_BLOCK = 2**15  # points at a time, so that their series stay in the cache
_FEW = 500  # points that are worked out one by one sooner than a finer table is made


class Marginal:
    """The distribution of a real expression: a density, and any point masses.

    `pdf`, `cdf` and `quantile` take a number or an array, and return the same. On an exact circuit, `pdf` and `cdf`
    of a number, `mean` and `variance` are `Fraction`s. A `pdf` or a `cdf` too small for a float underflows to zero.
    """

    def __init__(
        self, density: Density, answers: Answers, call: Callable[[], contextlib.AbstractContextManager[None]]
    ) -> None:
        self.name, self._density, self._call = density.label, density, call
        self._answers = answers

    @property
    def bounds(self) -> tuple[float, float]:
        """An interval outside which there is no mass."""
        return nearest_float(self._density.bounds[0]), nearest_float(self._density.bounds[1])

    def pdf(self, t: Any) -> Any:
        """Return the density. At a jump it is the value to the right, and at the upper bound that to the left."""
        with self._call():
            self._refuse_point_masses()
            return self._evaluate(t, self._density.at, "density", above=0)

    def cdf(self, t: Any) -> Any:
        """Return the probability of being at most `t`."""
        with self._call():
            return self._evaluate(t, self._cdf, "cumulative", above=1)

    def _cdf(self, t: fmpq) -> Number:
        low, high = self._density.bounds
        if not low <= t < high:
            return fmpq(int(t >= high))
        return probability(quotient(self._density.mass_up_to(t), self._density.total))

    def _refuse_point_masses(self) -> None:
        for point, _ in self._density.point_masses:
            raise FubiniError(
                f"{self.name!r} has a point mass at {nearest_float(point):g}, and so no density: "
                "use cdf, quantile, mean or variance"
            )

    def _evaluate(self, t: Any, one: Callable[[fmpq], Number], many: str, above: int) -> Any:
        """Apply a function that is zero below the bounds and a constant above them."""

        def single(point: Any, exact: bool) -> Answer:
            tick()
            value = fmpq(above if point > 0 else 0) if is_infinite(point) else one(rational(point))
            is_tiny = not exact and 0 < centre(value) < _SMALLEST
            return self._answers._replace(exact=exact).number(
                Ball.around(0, _SMALLEST) if is_tiny else value, "the density"
            )

        if is_scalar(t):
            self._density.expect(1)
            return single(t[()] if isinstance(t, np.ndarray) else t, self._answers.exact)
        points = as_numbers(t)
        self._density.expect(points.size)
        reserve(8 * points.size)
        values = np.empty(points.size)
        for rows in _blocks(points.size):
            block = points.flat[rows]
            values[rows], unsure = self._from_tables(block, many, above)
            values[rows][unsure] = [single(point, False) for point in block[unsure]]
        return (values.clip(0, 1, values) if above else values).reshape(points.shape)[()]

    def _from_tables(self, points: Array, many: str, above: int) -> tuple[Array, Array]:
        """Return a function's values at some points, and the places of those that tables cannot vouch for."""
        origin, offsets = self._density.origin, as_floats(points, self._density.origin)
        low, high = (nearest_float(end - origin) for end in self._density.bounds)
        values, rows = np.where(offsets > high, float(above), 0.0), ((low <= offsets) & (offsets <= high)).nonzero()[0]
        for table in self._density.tables() if len(rows) else ():
            values[rows], sure = _look_up(table, getattr(table, many), offsets[rows], self._density.tolerance)
            if len(rows := rows[~sure]) <= (0 if self._density.levels.grids else _FEW):
                break
        return values, rows

    def quantile(self, p: Any) -> Any:
        """Return the least value whose `cdf` reaches `p`, as a float. For zero it is where the mass begins.

        If the real takes both signs, the error of a quantile near zero may be 1e-10 of the interquartile range.
        """
        shares = as_numbers(p)
        with self._call():
            self._density.expect(SEARCH_STEPS * shares.size)
            reserve(8 * shares.size)
            points = np.empty(shares.size)
            for rows in _blocks(shares.size):
                if not (((floats := as_floats(shares.flat[rows])) >= 0) & (floats <= 1)).all():
                    raise FubiniError("a quantile needs a probability between 0 and 1")
                points[rows], errors = quantiles(self._density, shares.flat[rows], floats)
        return (
            points.reshape(shares.shape) if shares.ndim else estimate(points[0], float(errors[0]), self._answers.method)
        )

    @cached_property
    def _mean(self) -> Number:
        return self._density.mean()

    @property
    def mean(self) -> Answer:
        """The expected value."""
        with self._call():
            return self._answers.number(self._mean, "the mean")

    @property
    def variance(self) -> Answer:
        """The expected squared distance from the mean."""
        with self._call():
            return self._answers.number(self._density.variance(), "the variance")

    def to_sympy(self) -> Any:
        """Return the density as a sympy `Piecewise` in a symbol of the real's name."""
        import sympy

        with self._call():
            self._refuse_point_masses()
            function = self._density.piecewise()

        def number(value: fmpq) -> Any:
            return sympy.Rational(Fraction(int(value.p), int(value.q)))

        x, cases = sympy.Symbol(self.name), []
        for low, high, polynomial in function.pieces():
            if polynomial:
                below = x <= number(high) if high == self._density.bounds[1] else x < number(high)
                value = sympy.Poly(list(map(number, polynomial.coeffs()[::-1])), x).as_expr()
                cases.append((value, sympy.And(x >= number(low), below)))
        return sympy.Piecewise(*cases, (0, True), evaluate=False)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the density, or the `cdf` if there is a point mass, and return the axes. It needs the extra `plot`."""
        continuous, (pdf, cdf) = self.is_continuous, self.sketches()
        return plot_marginal(self.name, pdf if continuous else cdf, self.span, continuous, ax, cdf)

    @property
    def span(self) -> tuple[float, float]:
        """The bounds, with a far quantile in the place of any that is infinite."""
        low, high = (
            end if math.isfinite(end) else float(self.quantile(p)) for end, p in zip(self.bounds, (1e-3, 1 - 1e-3))
        )
        return low, high

    @property
    def is_continuous(self) -> bool:
        """Whether no value has a mass of its own."""
        with self._call():
            return not self._density.point_masses

    def sketches(self) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """Return the `pdf` and the `cdf` as accurately as a picture needs, which on grids is far quicker."""
        with self._call():
            table = next(self._density.tables(), None) if self._density.levels.grids else None
        if not table:
            return self.pdf, self.cdf
        origin = nearest_float(self._density.origin)

        def pdf(t: Array) -> Array:
            values, errors = table.density(t - origin)
            return values * (values > errors) * (t >= self.bounds[0]) * (t <= self.bounds[1]) / table.total  # type: ignore[no-any-return]

        return pdf, lambda t: np.maximum.accumulate(table.cumulative(t - origin)[0] / table.total).clip(0, 1)

    def __repr__(self) -> str:
        return f"<Marginal of {self.name!r} on [{self.bounds[0]:g}, {self.bounds[1]:g}]>"


def _look_up(
    table: Table, many: Callable[[Array], tuple[Array, Array]], points: Array, tolerance: float
) -> tuple[Array, Array]:
    """Return normalised values from a table, and which of them are within the promised error."""
    with np.errstate(all="ignore"):
        # A point stands for its decimal, and the breakpoints were rounded, so look a little to each side of it.
        step = (abs(points) + abs(table.edges[table.piece(points)])) * EPSILON + TINY
        (left, left_errors), (right, right_errors) = many(points - step), many(points + step)
        values, errors = (left + right) / 2, np.maximum(left_errors, right_errors) + abs(right - left)
        sure = errors <= (0.9 * tolerance - table.total_error / table.total) * values
        sure &= table.piece(points - step) == table.piece(points + step)
        underflows = abs(values) + errors < sys.float_info.min * table.total
        return np.where(underflows, 0, values / table.total), sure | underflows


def _blocks(size: int) -> Iterator[slice]:
    for start in range(0, size, _BLOCK):
        tick()
        yield slice(start, start + _BLOCK)


def as_numbers(values: Any) -> Array:
    """Return a user's numbers as an array in which each still means what it would alone."""
    with contextlib.suppress(TypeError, ValueError):
        array = np.asarray(values)
        is_mixed = isinstance(values, list | tuple) and len(set(map(type, values))) > 1
        return np.array(values, object) if is_mixed and array.ndim == 1 else array
    raise FubiniError(f"expected a number or an array of numbers, not {values!r:.60}")


def as_floats(numbers: Array, origin: fmpq = fmpq(0)) -> Array:  # noqa: B008
    """Return the floats nearest to some numbers less an origin. Far from zero, a float's decimal differs from it."""
    if not origin and (numbers.dtype == float or numbers.dtype.kind in "iu") and not np.isnan(numbers).any():
        return numbers.astype(float)
    return np.array([float(x) if is_infinite(x) else nearest_float(rational(x) - origin) for x in numbers])


def is_scalar(t: Any) -> bool:
    """Tell whether a user has given one value rather than an array."""
    return np.isscalar(t) or isinstance(t, fmpq) or getattr(t, "shape", None) == ()


def is_infinite(number: Any) -> bool:
    """Tell whether a user's number is an infinity."""
    return isinstance(number, float | np.floating) and math.isinf(number)

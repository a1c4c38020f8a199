"""The distribution of one real."""

import contextlib
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from flint import fmpq

from fubini.answers import Answer, answer, centre, share
from fubini.densities import Density
from fubini.errors import FubiniError
from fubini.integration.floating.grids import rational as exactly
from fubini.integration.floating.series import Array
from fubini.model.arithmetic import constant, power, subtract
from fubini.model.formats.numbers import rational

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TOLERANCE = 5e-10


class Marginal:
    """The distribution of a real: a piecewise polynomial, with point masses if the real is defined by equalities.

    `pdf`, `cdf` and `quantile` take a number or an array, and return the same. On an exact circuit, `pdf` and `cdf`
    of a number, `mean` and `variance` are `Fraction`s.
    """

    def __init__(self, density: Density, call: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        self.name, self._density, self._call, self._exact = density.name, density, call, density.engine.exact

    @property
    def bounds(self) -> tuple[float, float]:
        """An interval outside which there is no mass."""
        return float(self._density.bounds[0]), float(self._density.bounds[1])

    def pdf(self, t: Any) -> Any:
        """Return the density. At a jump it is the value to the right, and at the upper bound that to the left."""
        return self._evaluate(t, self._density.at, "density", beyond=(0, 0))

    def cdf(self, t: Any) -> Any:
        """Return the probability of being at most `t`."""
        return self._evaluate(t, self._cdf, "cumulative", beyond=(0, 1))

    def _cdf(self, t: fmpq) -> fmpq:
        return share(self._density.mass_up_to(t), self._density.total, self._exact)

    def _evaluate(self, t: Any, one: Callable[[fmpq], fmpq], method: str, beyond: tuple[int, int]) -> Any:
        def scalar(value: Any, exact: bool) -> Answer:
            infinite = isinstance(value, float | np.floating) and np.isinf(value)
            return answer(fmpq(beyond[bool(value > 0)]) if infinite else one(rational(value)), exact, "the value")

        with self._call():
            if np.ndim(t) == 0:
                return scalar(t[()] if isinstance(t, np.ndarray) else t, self._exact)
            points = _floats(t)
            values, sure = self._from_table(points.ravel(), method)
            values[~sure] = [scalar(point, False) for point in points.ravel()[~sure].tolist()]
            return values.reshape(points.shape)

    def _from_table(self, points: Array, method: str) -> tuple[Array, Array]:
        """Return values in floats, and which of them are within the promised error."""
        table = self._density.table
        if table is None:
            return np.zeros(len(points)), np.zeros(len(points), bool)
        total = float(self._density.total / fmpq(2) ** table.exponent)
        low, high = table.edges[0], table.edges[-1]
        with np.errstate(all="ignore"):
            # The point stands for its decimal, and the breakpoints were rounded, so look a little to each side too.
            step = np.maximum(abs(points) * 2.0**-51, 1e-300)
            (below, errors), (above, _) = (getattr(table, method)((points + s).clip(low, high)) for s in (-step, step))
            values = (below + above) / 2
            sure = (errors + abs(above - below) <= _TOLERANCE * values) & (
                values <= total if method != "density" else True
            )
            outside = (points + step < low) | (points - step > high)
        values = np.where(outside, (points > high) & (method != "density"), values / total)
        return values, sure | outside

    def quantile(self, p: Any) -> Any:
        """Return the least value whose `cdf` reaches `p`, as a float."""
        shares = _floats(p)
        if not ((shares >= 0) & (shares <= 1)).all():
            raise FubiniError("a quantile needs a probability between 0 and 1")
        with self._call():
            flat, table = shares.ravel(), self._density.table
            guesses = table.quantile(flat) if table else np.zeros(len(flat))
            margin = abs(guesses) * _TOLERANCE
            (below, sure_below), (above, sure_above) = (
                self._from_table(guesses + m, "cumulative") for m in (-margin, margin)
            )
            slack = self._density.table_error(guesses)
            unsure = ~(sure_below & sure_above & (below + slack < flat) & (flat < above - slack))
            guesses[unsure] = [self._search(rational(share)) for share in flat[unsure].tolist()]
        return guesses.reshape(shares.shape) if shares.ndim else float(guesses[0])

    def _search(self, p: fmpq) -> float:
        """Bisect over the floats themselves, so that a quantile near zero or at a point mass comes out right."""
        density = self._density

        def reached(rank: int) -> bool:
            t = exactly(_float_of_rank(rank))
            if p > fmpq(1, 2):  # the upper tail is known far more closely than one minus it
                return centre(density.mass_above(t)) <= (1 - p) * density.total
            if not p:  # the lower end of the support: the mass is positive from the next float on
                return centre(density.mass_up_to(exactly(_float_of_rank(rank + 1)))) > 0
            return centre(density.mass_up_to(t)) >= p * density.total

        low, high = _rank_of_float(self.bounds[0]) - 1, _rank_of_float(self.bounds[1])
        while high - low > 1:
            middle = 0 if low < 0 < high else -1 if high == 0 else (low + high) // 2
            low, high = (low, middle) if reached(middle) else (middle, high)
        return _float_of_rank(high) if abs(high) > 1 else 0.0

    @cached_property
    def _mean(self) -> fmpq:
        return self._density.expectation(self._density.term)

    @property
    def mean(self) -> Answer:
        """The expected value."""
        with self._call():
            return answer(self._mean, self._exact, "the mean")

    @property
    def variance(self) -> Answer:
        """The expected squared distance from the mean."""
        with self._call():
            # Centring first avoids cancellation, and the second term removes what the mean's own error adds.
            deviation = subtract(self._density.term, constant(self._mean))
            spread = self._density.expectation(power(deviation, 2))
            if not self._exact and spread < self._mean**2 / 10**8:
                spread -= self._density.expectation(deviation) ** 2
            return answer(spread, self._exact, "the variance")

    def to_sympy(self) -> Any:
        """Return the density as a sympy `Piecewise` in a symbol of the real's name."""
        import sympy

        with self._call():
            line = self._density.line()

        def number(value: fmpq) -> Any:
            return sympy.Rational(Fraction(int(value.p), int(value.q)))

        x, cases = sympy.Symbol(self.name), []
        for low, high, polynomial in line.pieces():
            if polynomial:
                below = x <= number(high) if high == line.points[-1] else x < number(high)
                value = sympy.Poly(list(map(number, polynomial.coeffs()[::-1])), x).as_expr()
                cases.append((value, sympy.And(x >= number(low), below)))
        return sympy.Piecewise(*cases, (0, True))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the density, or the `cdf` if there is a point mass, and return the axes. It needs the extra `plot`."""
        from fubini.plots import plot_marginal

        with self._call():
            continuous = self._density.is_continuous
        return plot_marginal(self.name, self.pdf if continuous else self.cdf, self.bounds, continuous, ax)

    def __repr__(self) -> str:
        return f"<Marginal of {self.name!r} on [{self.bounds[0]:g}, {self.bounds[1]:g}]>"


def _floats(values: Any) -> Array:
    try:
        return np.array(values, float)
    except (TypeError, ValueError):
        raise FubiniError(f"expected a number or an array of numbers, not {values!r:.60}") from None


def _rank_of_float(value: float) -> int:
    rank = int(np.float64(abs(value)).view(np.int64))
    return -rank if value < 0 else rank


def _float_of_rank(rank: int) -> float:
    size = float(np.int64(abs(rank)).view(np.float64))
    return -size if rank < 0 else size

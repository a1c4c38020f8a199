"""A smooth function of one real, as a marginal needs it: at a point, over an interval, and at many points at once."""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

import numpy as np
from flint import fmpq

from fubini.errors import Divergent, MassError
from fubini.integration.functions.balls import Number, centre, exponential, log_size
from fubini.integration.functions.smooth.affine import Affine
from fubini.integration.functions.smooth.factors import values_at
from fubini.integration.functions.smooth.integrals import Integrator, ends_of
from fubini.integration.functions.smooth.places import exact, place, places, plus
from fubini.integration.functions.smooth.products import (
    Body,
    Smooth,
    Summand,
    limited,
    limits_of,
    number_at,
    summands_in,
    value_of,
)
from fubini.model.numbers import EPSILON, Array, nearest_float
from fubini.model.terms import Interval
from fubini.model.variables import INFINITE

_LIMIT = "\0limit"  # the real up to which a density is integrated


class Profile(Smooth):
    """A smooth function of at most the one real `name`."""

    def __init__(self, integrator: Integrator, name: str, summands: Sequence[Summand]) -> None:
        self.integrator, self.name, self.summands, self.names = integrator, name, summands, (name,)

    @property
    def bounds(self) -> Interval:
        """The range of the real."""
        return self.integrator.box[self.name]

    def __call__(self, point: fmpq, side: float = 0.0) -> Number:
        """Return the value at a point. At a jump it is that to the right, unless `side` is negative."""
        total: Number = fmpq(0)
        for number, body in self.summands:
            logs, errors = values_at(body.flat[1], {self.name: places([point])}, side * 1e-300)
            if logs[0] == np.inf:
                raise MassError(f"the density is infinite at {nearest_float(point):g}")
            error = float(errors[0]) + 4 * EPSILON * (1 + min(abs(float(logs[0])), 1e15))
            total += number * exponential(body.flat[0]) * number_at(float(logs[0]), error)
        return total

    def within(self, limits: Sequence[Affine], integrator: Integrator) -> Smooth | Number:
        """Return the integral over the part of the real's range where some functions are positive."""
        bodies = [(number, limited(body.bounds, limits), body) for number, body in self.summands]
        parts = [
            (n, integrator.integral(Body(b.exponent, x, b.factors), self.name)) for n, x, b in bodies if x is not None
        ]
        return value_of([Summand(number * part.number, part.body) for number, part in parts if part])

    def integral(self, low: fmpq | None = None, high: fmpq | None = None) -> Number:
        """Return the integral over the real's range, or over an interval inside it."""
        ends = (None, None) if low is None or high is None else ends_of((low, high))
        return cast(Number, self.within(limits_of({((self.name, 1),): ends}), self.integrator))


class ProfileTable:
    """As `Table`, for the distribution of `sign * (x - origin)`. Its density and point masses total one."""

    masses = np.ones((1, 2))

    def __init__(
        self,
        density: Profile,
        atoms: Sequence[tuple[fmpq, Number]],
        total: Number,
        origin: fmpq,
        sign: int,
        lost: float,
    ) -> None:
        """`lost` is a share of the mass that the density may lack anywhere."""
        self._density, self._origin, self._sign, self._lost = density, place(origin), sign, lost
        (self._scale, self.total_error), self.total = log_size(total), 1.0
        self._atoms = [
            (sign * nearest_float(t - origin), nearest_float(centre(mass) / centre(total))) for t, mass in atoms
        ]

    @cached_property
    def _cumulative(self) -> Profile:
        ours = self._density.integrator
        integrator = Integrator({**ours.box, _LIMIT: (-INFINITE, INFINITE)}, ours.resolution)
        below = Affine.variable(_LIMIT).plus(Affine.variable(self._density.name), -1).scaled(fmpq(self._sign))
        return Profile(integrator, _LIMIT, summands_in(self._density.within([below], integrator)))

    @cached_property
    def edges(self) -> Array:
        return self.quantile(np.array([0.001, 0.999]))[0]

    @property
    def is_finite(self) -> bool:
        """Whether the density's tables reach far enough to be integrated."""
        try:
            return bool(self._cumulative)
        except Divergent:
            return False

    def piece(self, points: Array) -> Array:
        return np.zeros(len(points), int)

    def dips(self) -> bool:
        return False

    def _values(self, function: Profile, points: Array) -> tuple[Array, Array]:
        anchors = plus(self._origin, self._sign * points.clip(-1e290, 1e290))
        values, errors = np.zeros((2, len(points)))
        with np.errstate(all="ignore"):
            for logs, relative in function.parts_at({function.name: anchors}, self._scale):
                sizes = np.exp(logs.real)
                values, errors = values + sizes * np.cos(logs.imag), errors + np.where(sizes > 0, sizes * relative, 0)
        return values, errors + self._lost

    def density(self, points: Array) -> tuple[Array, Array]:
        low, high = (
            self._sign * nearest_float(end - exact(self._origin)) for end in self._density.bounds[:: self._sign]
        )
        values, errors = self._values(self._density, points)
        return np.where((points < low) | (points > high), 0, values), errors

    def cumulative(self, points: Array) -> tuple[Array, Array]:
        values, errors = self._values(self._cumulative, points)
        return sum([mass * (points >= t) for t, mass in self._atoms], values), errors + 4 * EPSILON * values

    def quantile(self, shares: Array) -> tuple[Array, None]:
        """Bisect over the floats themselves, whose bits are in the order of their sizes."""
        low, high = np.full((2, len(shares)), np.array([[-1], [1]]) * np.float64(1e290).view(np.int64))
        for _ in range(64):
            middle = (low >> 1) + (high >> 1)
            reached = self.cumulative(np.copysign(abs(middle).view(float), middle))[0] >= shares
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return np.copysign(abs(high).view(float), high), None

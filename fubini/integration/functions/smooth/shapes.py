"""Functions of one argument that are never negative, as the factors of a product see them."""

import decimal
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np
from flint import fmpq

from fubini.integration.functions.smooth.places import distance, place
from fubini.model.distributions import BETA, LOGNORMAL, NORMAL, Family, Mark
from fubini.model.functions import Function
from fubini.model.numbers import EPSILON, Array
from fubini.model.special import log_binomial

Logs: TypeAlias = tuple[Any, Any]
"""The logarithms of some values, and their relative errors."""

Reader: TypeAlias = Callable[[Array, Any], Logs]
"""Takes the numbers of some anchors, and a row of offsets from each."""

Ends: TypeAlias = tuple[fmpq | None, fmpq | None]

_FELT = 10 * EPSILON  # the error of a density beyond that which quadrature counts anyway


class Shape:
    """A function that is smooth between its `marks`. `cost` is about that of evaluating it, in closed forms."""

    marks: list[Mark]
    cost = 1

    @cached_property
    def finest(self) -> float:
        """The least width of its marks."""
        return min([mark.width for mark in self.marks], default=math.inf)

    def reader(self, anchors: Array, noise: Array, inward: Any) -> Reader:
        """Return the function near a column of places, which are uncertain by `noise`.

        Each row of offsets will lie between the same two marks as the offset `inward` does.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Density(Shape):
    """The density of a family."""

    family: Family
    parameters: tuple[fmpq, ...]

    @cached_property
    def marks(self) -> list[Mark]:  # type: ignore[override]
        return self.family.marks(*self.parameters)

    def reader(self, anchors: Array, noise: Array, inward: Any) -> Reader:
        starts, parameters = distance(0, anchors, noise), list(map(float, self.parameters))
        if self.family is LOGNORMAL:
            return self._lognormal(starts, distance(place(self.marks[1].place), anchors))
        rests, peak = distance(anchors, 1, noise), min(self.marks, key=lambda mark: mark.width)
        sharpness, top = EPSILON * float(peak.place) / peak.width, -math.log(peak.width)

        def read(rows: Array, x: Any) -> Logs:
            """Rounding the argument moves the logarithm of a sharp peak by its slope, which is about sqrt(2 * fall)."""
            others = {"rest": rests[rows] - x} if self.family is BETA else {}
            logs = self.family.logs(starts[rows] + x, *parameters, **others)
            return logs, sharpness * np.sqrt(2 * (top - logs).clip(1, 1e9)) if sharpness > _FELT else 0.0

        return read

    def _lognormal(self, starts: Array, gaps: Array) -> Reader:
        """The logarithm is taken of the ratio to the median m, since log(z) less log(m) cancels in a narrow one."""
        median, sigma = self.marks[1].place, float(self.parameters[1])
        digits, mean = decimal.Context(prec=40), self.parameters[0]
        shift = float(
            digits.subtract(
                digits.ln(digits.divide(int(median.p), int(median.q))), digits.divide(int(mean.p), int(mean.q))
            )
        )

        def read(rows: Array, x: Any) -> Logs:
            z, rise = starts[rows] + x, (gaps[rows] + x) / float(median)
            distances = np.where(rise > -0.5, np.log1p(rise), np.log(z / float(median))) + shift
            return np.where(z > 0, NORMAL.logs(distances, sigma) - np.log(z), -np.inf), 0.0

        return read


@dataclass(frozen=True)
class Bell(Shape):
    """exp(-(u / deviation)**2 / 2)."""

    deviation: float

    @property
    def marks(self) -> list[Mark]:  # type: ignore[override]
        return [Mark(fmpq(0), width=self.deviation)]

    def reader(self, anchors: Array, noise: Array, inward: Any) -> Reader:
        return lambda rows, x: (np.square(anchors.real[rows] + x) * (-0.5 / self.deviation**2), 0.0)


@dataclass(frozen=True)
class Growth(Shape):
    """exp(u)."""

    @property
    def marks(self) -> list[Mark]:  # type: ignore[override]
        return [Mark(fmpq(0), width=1)]

    def reader(self, anchors: Array, noise: Array, inward: Any) -> Reader:
        return lambda rows, x: (anchors.real[rows] + x, 0.0)


@dataclass(frozen=True)
class Size(Shape):
    """|u|."""

    @property
    def marks(self) -> list[Mark]:  # type: ignore[override]
        return [Mark(fmpq(0), 1)]

    def reader(self, anchors: Array, noise: Array, inward: Any) -> Reader:
        starts = distance(0, anchors, noise)
        return lambda rows, x: (np.log(abs(starts[rows] + x)), 0.0)


@dataclass(frozen=True)
class Trials(Shape):
    """The probability of so many hits and misses, as a function of that of one hit."""

    hits: int
    misses: int

    @cached_property
    def marks(self) -> list[Mark]:  # type: ignore[override]
        _, peak, _ = BETA.marks(fmpq(self.hits + 1), fmpq(self.misses + 1))
        return [Mark(fmpq(0), self.hits), peak, Mark(fmpq(1), self.misses)]

    def reader(self, anchors: Array, noise: Array, inward: Any) -> Reader:
        starts, rests = distance(0, anchors, noise), distance(anchors, 1, noise)
        return lambda rows, x: (log_binomial(self.hits, self.misses, abs(starts[rows] + x), abs(rests[rows] - x)), 0.0)


@dataclass(frozen=True)
class Step(Shape):
    """One between two ends, of which either may be missing, and zero elsewhere."""

    ends: Ends

    @property
    def marks(self) -> list[Mark]:  # type: ignore[override]
        return [Mark(end, 0) for end in self.ends if end is not None]

    def reader(self, anchors: Array, noise: Array, inward: Any) -> Reader:
        logs = np.zeros(anchors.shape)
        for end, is_outside in zip(self.ends, (np.less, np.greater_equal)):
            if end is not None:
                logs[is_outside(distance(place(end), anchors, noise) + inward, 0)] = -np.inf
        return lambda rows, _: (logs[rows], 0.0)


@dataclass(frozen=True)
class Shaped(Function):
    """A shape as a function that a term can call."""

    shape: Shape
    name = "shape"

    def logs(self, *args: Any) -> Array:
        points = np.reshape(args[0], (-1, 1))
        with np.errstate(all="ignore"):
            logs, _ = self.shape.reader(points + 0j, 0 * points, 0.0)(cast(Any, slice(None)), 0.0)
        return np.reshape(logs, np.shape(args[0]))

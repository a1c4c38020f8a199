"""Integrals that depend on several forms, and so are taken anew wherever their values are wanted."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fubini.integration.functions.smooth import factors
from fubini.integration.functions.smooth.affine import Affine
from fubini.integration.functions.smooth.factors import Factor, Plane, Point, Powers, Ridge, planes_of
from fubini.integration.functions.smooth.marks import Line, crossings, lines_along
from fubini.integration.functions.smooth.places import plus
from fubini.integration.functions.smooth.quadrature import Integrand
from fubini.integration.functions.smooth.shapes import Logs, Reader
from fubini.integration.functions.smooth.tabulation import Tabulated
from fubini.model.numbers import EPSILON, Array

_MAX_LANDMARKS = 12  # of one integral, apart from its singular planes
_SINGULAR = 6  # the highest order of those
_MAX_LOSS = 50  # times its operands' error that a difference may have


def integrand_of(name: str, powers: Powers, limits: Iterable[Affine]) -> Integrand:
    """Return a product along a real, where some functions are positive."""
    return Integrand(
        name, powers, lines_along(name, planes_of(powers), limits) or [Line(Affine(()), math.inf, 1, widest=1)]
    )


class Nested(Factor):
    """The integral over a real of its own of a product, where some `limits` are positive."""

    def __init__(self, name: str, powers: Powers, limits: Sequence[Affine], tolerance: float) -> None:
        self.name, self.powers, self.limits, self.tolerance = name, powers, limits, tolerance
        self.arguments = [each.without(name) for each in arguments_of(powers, limits)]
        self.depth = 1 + max([factor.depth for factor in powers], default=0)
        self.nesting = 1 + max([factor.nesting for factor in powers], default=0)

    @functools.cached_property
    def _integrand(self) -> Integrand:
        return integrand_of(self.name, self.powers, self.limits)

    @property
    def planes(self) -> Iterable[Plane]:
        planes = [plane for plane, _ in crossings(self._integrand.lines)]
        smooth = sorted(
            [plane for plane in planes if plane.order > _SINGULAR and plane.width < math.inf], key=lambda p: p.width
        )
        return [plane for plane in planes if plane.order <= _SINGULAR] + smooth[:_MAX_LANDMARKS]

    def substituted(self, name: str, image: Affine) -> "Nested":
        limits = [limit.substituted(name, image) for limit in self.limits]
        return Nested(self.name, factors.substituted(self.powers, name, image), limits, self.tolerance)

    def _moved(self, point: Point, rows: Array, x: Any) -> dict[str, Array]:
        anchors = {name: point.anchors[name][rows] for name in self.names}
        return anchors | ({point.moving: plus(anchors[point.moving], x)} if point.moving in anchors else {})

    def reader(self, point: Point) -> Reader:
        def read(rows: Array, x: Any) -> Logs:
            moved = self._moved(point, rows, x)
            shape = np.broadcast_shapes(*[column.shape for column in moved.values()])
            anchors = {name: np.broadcast_to(column, shape).ravel() for name, column in moved.items()}
            logs, errors = self._integrand.integrals(anchors, self.tolerance)
            return logs.reshape(shape), errors.reshape(shape)

        return read


def arguments_of(powers: Powers, limits: Sequence[Affine]) -> list[Affine]:
    """Return those of some factors, and some limits."""
    return [*[argument for factor in powers for argument in factor.arguments], *limits]


class Window(Nested):
    """The integral of a function of its own real alone, which is a difference of its cumulative `below`, or `above`.

    Only where both of those cancel is it found by quadrature.
    """

    def __init__(self, nested: Nested, below: Tabulated, above: Tabulated) -> None:
        super().__init__(nested.name, nested.powers, nested.limits, nested.tolerance)
        self.below, self.above, self.depth, self.cost = below, above, 0, below.cost * len(self.limits)

    def substituted(self, name: str, image: Affine) -> "Window":
        return Window(super().substituted(name, image), self.below, self.above)

    def reader(self, point: Point) -> Reader:
        lowers, uppers = (
            [x.root(self.name) for x in self.limits if (x.slope(self.name) > 0) == side] for side in (True, False)
        )
        rising = [[Ridge(self.below, limit).reader(point) for limit in side] for side in (uppers, lowers)]
        falling = [[Ridge(self.above, limit).reader(point) for limit in side] for side in (lowers, uppers)]

        def read(rows: Array, x: Any) -> Logs:
            ours, theirs = (_difference(pair[0], pair[1], rows, x) for pair in (rising, falling))
            is_better = theirs.loss < ours.loss
            logs = np.where(is_better, theirs.logs + self.above.scale, ours.logs + self.below.scale)
            errors, is_thin = (
                np.where(is_better, theirs.errors, ours.errors),
                np.minimum(ours.loss, theirs.loss) > _MAX_LOSS,
            )
            if is_thin.any():
                anchors = {
                    name: np.broadcast_to(column, logs.shape)[is_thin]
                    for name, column in self._moved(point, rows, x).items()
                }
                logs[is_thin], errors[is_thin] = self._integrand.integrals(anchors, self.tolerance)
            return logs, errors

        return read


class _Difference(NamedTuple):
    logs: Any
    errors: Any
    loss: Any


def _difference(outer: Sequence[Reader], inner: Sequence[Reader], rows: Array, x: Any) -> _Difference:
    """Return the least of some values less the greatest of others. If there are none of the first, it is unknown."""
    if not outer:
        return _Difference(0.0, 0.0, np.inf)
    whole, whole_error = _extreme(np.less, outer, rows, x)
    part, part_error = _extreme(np.greater, inner, rows, x) if inner else (-np.inf, 0.0)
    loss = 1 / (1 - np.nan_to_num(np.exp(np.minimum(part - whole, 0))))
    return _Difference(whole - np.log(loss), (whole_error + EPSILON) * loss + part_error * (loss - 1), loss)


def _extreme(wins: Any, readers: Sequence[Reader], rows: Array, x: Any) -> Logs:
    def better(one: Logs, other: Logs) -> Logs:
        is_first = wins(one[0], other[0])
        return np.where(is_first, one[0], other[0]), np.where(is_first, one[1], other[1])

    return functools.reduce(better, [read(rows, x) for read in readers])

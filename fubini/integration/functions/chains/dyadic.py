"""Curves whose breakpoints are floats, but for the few at which they may jump."""

from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from fubini.integration.functions.curves.curve import Curve
from fubini.model.numbers import Array, binary_value, rounded
from fubini.model.ranges import frame
from fubini.model.terms import Interval

_MAX_UNIT = 300  # bits, within which floats hold the widths of pieces and their masses

Anchors: TypeAlias = dict[float, tuple[int, int]]
"""The exact points, as a numerator and a denominator, for which some floats stand."""


class UnsuitableError(Exception):
    """Floats will not do for the breakpoints of a step, which is then taken with exact ones."""


def pin(anchors: Anchors, edge: float, p: int, q: int) -> float:
    """Record that a float stands for `p / q`, and return it. It cannot stand for two points."""
    known = anchors.setdefault(edge, (p, q))
    if known[0] * q != p * known[1]:
        raise UnsuitableError
    return edge


class Scale(NamedTuple):
    """The coordinate `(x - origin) / 2**unit` of a real's `frame`. For `x = p / q` it is `(a p - b q) / (c q)`."""

    bounds: Interval
    frame: tuple[fmpq, int]
    a: int
    b: int
    c: int
    ends: Anchors

    @classmethod
    def of(cls, bounds: Interval) -> "Scale":
        origin, unit = frame(bounds)
        if abs(unit) > _MAX_UNIT:
            raise UnsuitableError
        top, bottom, up, down = int(origin.p), int(origin.q), max(-unit, 0), max(unit, 0)
        scale = cls(bounds, (origin, unit), bottom << up, top << up, bottom << down, {})
        for end in bounds:
            scale.anchor(scale.ends, int(end.p), int(end.q))
        return scale

    def anchor(self, anchors: Anchors, p: int, q: int) -> float:
        """Return the float nearest to the coordinate of `p / q`, and make it one of some anchors."""
        return pin(anchors, (self.a * p - self.b * q) / (self.c * q), p, q)


class Dyadic(Curve):
    """A curve whose breakpoints are `edges` in a `scale`, or the `anchors` for which some of those stand.

    Every jump is at an anchor. So rounding moves only kinks, which changes a function by no more than its slope allows.
    The exact points are made if anything asks for them. `padded` has the series as the loops take them.
    """

    def __init__(
        self,
        name: str,
        scale: Scale,
        edges: Array,
        anchors: Anchors,
        padded: Array,
        terms: int,
        exponent: int,
        settled: int,
    ) -> None:
        self.name, self.scale, self.edges, self.anchors = name, scale, edges, anchors
        self.padded, self.series, self.exponent, self.settled = padded, padded[:, :, :terms], exponent, settled

    @property
    def size(self) -> int:
        return len(self.edges)

    @property
    def bounds(self) -> Interval:
        return self.scale.bounds

    @cached_property
    def points(self) -> Array:  # type: ignore[override]
        origin, unit, anchors = self.scale.frame[0], fmpq(2) ** self.scale.frame[1], self.anchors
        points = [fmpq(*anchors[u]) if u in anchors else origin + binary_value(u) * unit for u in self.edges.tolist()]
        return np.fromiter(points, object)

    @cached_property
    def widths(self) -> Array:  # type: ignore[override]
        return rounded(np.diff(self.points))

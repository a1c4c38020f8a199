"""The integral of a smooth product over one real.

A Gaussian has a closed form. Otherwise the real is shifted so that one factor has no other. What the rest then depend
on is nothing, which leaves a number; or one linear form, which leaves a shape to tabulate; or more, which leaves an
integral that is taken anew wherever its value is wanted.
"""

import functools
import math
from collections.abc import Iterable, Sequence

from flint import fmpq

from fubini.errors import BudgetError, Divergent
from fubini.integration.functions.balls import ENDLESS, Ball, Number
from fubini.integration.functions.smooth import factors
from fubini.integration.functions.smooth.affine import Affine
from fubini.integration.functions.smooth.factors import Factor, Plane, Powers, Ridge, planes_of, values_at
from fubini.integration.functions.smooth.marks import crossings
from fubini.integration.functions.smooth.nested import Nested, Window, arguments_of, integrand_of
from fubini.integration.functions.smooth.products import (
    Body,
    Bounds,
    Summand,
    limited,
    limits_of,
    met,
    number_at,
    split_off,
)
from fubini.integration.functions.smooth.shapes import Bell, Ends
from fubini.integration.functions.smooth.tabulation import Resolution, Tabulated, tabulated
from fubini.model.comparisons import primitive
from fubini.model.distributions import Mark
from fubini.model.numbers import EPSILON
from fubini.model.ranges import form_range
from fubini.model.terms import Box
from fubini.model.variables import is_infinite

_ARGUMENT = "\0"  # of a shape that is being tabulated. The reals of nested integrals add their depth to it
_MAX_CONTRAST = 1e10  # of two widths, which leaves the narrower 22 of the 32 digits of a place
_CACHED = 2**12


class TooDeep(BudgetError):
    """A model that needs more integrals within each other than are affordable."""

    def __str__(self) -> str:
        return "stopped, since too many reals with smooth densities are tied together"


def ends_of(interval: tuple[fmpq, fmpq]) -> Ends:
    """Return bounds with None for an infinite one."""
    low, high = interval
    return None if is_infinite(low) else low, None if is_infinite(high) else high


def inner_part(body: Body, name: str, box: Box) -> tuple[Powers, list[Affine], Body] | None:
    """Return the factors and the limits on a real within its range, and the rest of a product, unless it is zero."""
    ours = {form: ends for form, ends in body.bounds.items() if name in dict(form)}
    if (bounds := met(ours, [(((name, 1),), ends_of(box[name]))])) is None:
        return None
    factor, exponent = split_off(body.exponent, name)
    inside = {f: k for f, k in body.factors.items() if name in f.names}
    others = {form: ends for form, ends in body.bounds.items() if form not in ours}
    outside = Body(exponent, others, {f: k for f, k in body.factors.items() if f not in inside})
    return factors.multiplied(inside.items(), [(factor, 1)] if factor else []), limits_of(bounds), outside


class Integrator:
    """Integrals on a box at one resolution. Those that differ only in their reals, origins and units are taken once."""

    def __init__(self, box: Box, resolution: Resolution) -> None:
        self.box, self.resolution = box, resolution
        self._number = functools.lru_cache(_CACHED)(self._definite)
        self._shape = functools.lru_cache(_CACHED)(self._tabulated)

    def integral(self, body: Body, name: str) -> Summand | None:
        """Return the integral of a product over a real, or None if it is zero."""
        if not (parts := inner_part(body, name, self.box)):
            return None
        powers, limits, outside = parts
        if not limits and (bell := lone_bell(powers, name)):
            return Summand(Ball.around(size := bell.deviation * math.sqrt(math.tau), 2 * EPSILON * size), outside)
        lowers, uppers = (
            [x.root(name) for x in limits if (x.slope(name) > 0) == is_lower] for is_lower in (True, False)
        )
        if (bounds := limited(outside.bounds, [high.plus(low, -1) for low in lowers for high in uppers])) is None:
            return None
        if not powers and not (lowers and uppers):
            return Summand(ENDLESS, Body(outside.exponent, bounds, outside.factors))
        depth, inner = 1 + max([factor.depth for factor in powers], default=0), _unused_name(powers)
        pivot = _pivot(powers, name)
        pivot_argument = next(x for x in (pivot.arguments if pivot else limits) if x.slope(name))
        image = pivot_argument.plus(Affine.variable(inner), -1).root(name)
        powers, limits = factors.substituted(powers, name, image), [x.substituted(name, image) for x in limits]
        if not (found := self._shifted(inner, powers, limits, bounds, depth)):
            return None
        number, factor = found
        rest = factors.multiplied(outside.factors.items(), [(factor, 1)] if factor else [])
        return Summand(number * abs(image.slope(inner)), Body(outside.exponent, bounds, rest))

    def _shifted(
        self, inner: str, powers: Powers, limits: Sequence[Affine], bounds: Bounds, depth: int
    ) -> tuple[Number, Factor | None] | None:
        outer = [each for each in [x.without(inner) for x in arguments_of(powers, limits)] if each.form]
        is_fixed = depth == 1 and all(factor.names == {inner} for factor in powers)
        if is_fixed and outer and not is_one_form(outer) and (window := self._window(inner, powers, limits)):
            return fmpq(1), window
        if depth + bool(outer) > self.resolution.nesting:
            raise TooDeep
        if not outer:
            return (number, None) if (number := self._number(inner, tuple(powers.items()), tuple(limits))) else None
        if not is_one_form(outer):
            return fmpq(1), Nested(inner, powers, limits, self.resolution.tolerance)
        name, image = _solved(argument := outer[0])
        moved = tuple(factors.substituted(powers, name, image).items())
        limits = tuple([limit.substituted(name, image) for limit in limits])
        shape = (ends := self._range(argument, bounds)) and self._shape(inner, moved, limits, ends)
        return (number_at(shape.scale, 0), Ridge(shape, argument)) if shape else None

    def _window(self, inner: str, powers: Powers, limits: Sequence[Affine]) -> Window | None:
        """Return the integral of a function of one real between moving limits, unless its cumulatives are infinite."""
        fixed = [limit for limit in limits if len(limit.form) == 1]
        edge = Affine.variable(_ARGUMENT).plus(Affine.variable(inner), -1)
        try:
            below, above = (
                self._shape(inner, tuple(powers.items()), (*fixed, edge.scaled(fmpq(s))), (None, None)) for s in (1, -1)
            )
        except Divergent:
            return None
        return (
            Window(Nested(inner, powers, limits, self.resolution.tolerance), below, above) if below and above else None
        )

    def _range(self, argument: Affine, bounds: Bounds) -> Ends | None:
        """Return the values that an affine function can take within the box and some bounds."""
        form, unit = primitive(list(argument.form))
        if not (both := met({form: bounds.get(form, (None, None))}, [(form, ends_of(form_range(form, self.box)))])):
            return None
        low, high = (None if end is None else end * unit + argument.offset for end in both[form])
        return (low, high) if unit > 0 else (high, low)

    def _definite(self, name: str, powers: tuple[tuple[Factor, int], ...], limits: tuple[Affine, ...]) -> Number:
        if (bell := lone_bell(dict(powers), name)) and (mass := _bell_mass(bell.deviation, name, limits)):
            return mass
        logs, errors = integrand_of(name, dict(powers), limits).integrals({}, self.resolution.tolerance / 10)
        return number_at(float(logs[0]), float(errors[0]))

    def _tabulated(
        self, name: str, powers: tuple[tuple[Factor, int], ...], limits: tuple[Affine, ...], ends: Ends
    ) -> Tabulated | None:
        integrand, marks = integrand_of(name, dict(powers), limits), []
        for plane, line in crossings(integrand.lines):
            mark = _mark(plane)
            point = {_ARGUMENT: mark.place, name: line.place.at({_ARGUMENT: mark.place})}
            is_inside = mark.order < math.inf and all(limit.at(point) >= 0 for limit in limits)
            marks.append(mark if is_inside else mark._replace(order=math.inf))
        marks += [
            _mark(plane) for plane in planes_of(dict(powers)) if plane.height.form and not plane.height.slope(name)
        ]
        tolerance = self.resolution.tolerance / 4
        return tabulated(lambda u: integrand.integrals({_ARGUMENT: u}, tolerance), marks, ends, self.resolution)

    def collapsed(self, powers: Powers, bounds: Bounds) -> Summand | None:
        """Return a product whose factors depend on one form as one tabulated ridge, or None if it is zero."""
        name, image = _solved(argument := next(x for x in arguments_of(powers, ()) if x.form))
        moved, ends = factors.substituted(powers, name, image), self._range(argument, bounds)
        marks = [_mark(plane) for plane in planes_of(moved) if plane.height.form]
        shape = ends and tabulated(lambda u: values_at(moved, {_ARGUMENT: u}), marks, ends, self.resolution)
        return Summand(number_at(shape.scale, 0), Body({}, bounds, {Ridge(shape, argument): 1})) if shape else None


def is_one_form(arguments: Iterable[Affine]) -> bool:
    """Tell whether the linear parts of some functions are multiples of one."""
    return len({primitive(list(each.form))[0] for each in arguments if each.form}) == 1


def _pivot(powers: Powers, name: str) -> Factor | None:
    """Return the costliest factor, unless another is so much narrower that it would be lost in that one's argument."""
    if len(powers) < 2:
        return next(iter(powers), None)
    widths: dict[Factor, float] = {
        f: f.shape.finest / abs(float(f.argument.slope(name))) for f in powers if type(f) is Ridge
    }
    limit = _MAX_CONTRAST * min(widths.values(), default=math.inf)
    return max([f for f in powers if not limit < widths.get(f, 0) < math.inf], key=lambda factor: factor.cost)


def _unused_name(powers: Powers) -> str:
    """Return a name for the real of an integral that none within it has, and that is the same for all like it."""
    return f"{_ARGUMENT}{max([factor.nesting for factor in powers], default=0) + 1}"


def _solved(argument: Affine) -> tuple[str, Affine]:
    """Return a real of an affine function, in terms of its value and its other reals."""
    return (name := argument.form[0][0]), argument.plus(Affine.variable(_ARGUMENT), -1).root(name)


def _mark(plane: Plane) -> Mark:
    slope = plane.height.slope(_ARGUMENT)
    return Mark(
        -plane.height.offset / slope, plane.order, plane.width / (unit := abs(float(slope))), plane.widest / unit
    )


def lone_bell(powers: Powers, name: str) -> Bell | None:
    """Return the bell that is all of a product, if a real has the coefficient one in it."""
    for factor, exponent in powers.items() if len(powers) == 1 else ():
        if exponent == 1 and type(factor) is Ridge and type(factor.shape) is Bell and factor.argument.slope(name) == 1:
            return factor.shape
    return None


def _bell_mass(deviation: float, name: str, limits: Sequence[Affine]) -> Number | None:
    """Return the integral of a bell within constant limits as a difference of erfc, unless that loses digits."""
    ends = [
        [float(x.root(name).offset) for x in limits if (x.slope(name) > 0) == is_lower] for is_lower in (True, False)
    ]
    low, high = max(ends[0], default=-math.inf) / deviation, min(ends[1], default=math.inf) / deviation
    low, high = (low, high) if low + high > 0 else (-high, -low)
    more, less = math.erfc(low / math.sqrt(2)), math.erfc(high / math.sqrt(2))
    if low > 20 or less > 0.9 * more:
        return None
    unit = deviation * math.sqrt(math.pi / 2)
    return Ball.around((more - less) * unit, 4 * EPSILON * (2 + max(low, 0) ** 2) * (more + less) * unit)

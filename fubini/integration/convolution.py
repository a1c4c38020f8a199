"""The density of a sum of independent reals: exact while its knots are few, and a chain of messages beyond."""

from collections.abc import Sequence
from typing import Any

from flint import fmpq

from fubini.integration.algebra import Algebra, Value, constant_line, is_zero
from fubini.integration.enclosures import Enclosure, enclose
from fubini.integration.exact import splines
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.lines import Line
from fubini.integration.exact.polynomials import context, on_axis
from fubini.integration.floating.arithmetic import crop
from fubini.integration.floating.curves import Curve
from fubini.model.arithmetic import form_range
from fubini.model.polytopes import clip, cuboid
from fubini.model.terms import Box, Interval

Summand = tuple[int, Line | Curve]
"""A coefficient, and the density of the real that it multiplies."""

BEFORE, AFTER = "0 partial sum", "1 partial sum"  # the reals of one step, which meet no others

_FEW = 4
_MAX_KNOTS = 256
_MAX_LATTICE = 100_000
_MAX_HALF_KNOTS = 4096


def as_density(algebra: Algebra, value: Value, name: str) -> Line | Curve:
    """Return a value with no other real as a function of this one."""
    if isinstance(value, Line | Curve):
        return value
    one = constant_line(name, algebra.box[name])
    return one.scaled(fmpq(0)) if is_zero(value) else algebra.multiply(one, value)  # type: ignore[return-value]


def _exact(summands: Sequence[Summand]) -> list[tuple[int, Line]]:
    lines = [(a, density) for a, density in summands if isinstance(density, Line)]
    return lines if len(lines) == len(summands) else []


def _range(summands: Sequence[Summand]) -> Interval:
    box = {str(i): density.bounds for i, (_, density) in enumerate(summands)}
    return form_range([(str(i), a) for i, (a, _) in enumerate(summands)], box)


def convolve(algebra: Algebra, summands: Sequence[Summand], name: str) -> Value:
    """Return the density of a sum, as a function of `name` over the sum's whole range."""
    if lines := _exact(summands):
        prepared = splines.summands(lines)
        if prepared is None:
            return fmpq(0)
        on_lattice = prepared.size() <= _MAX_LATTICE and len(lines) <= _FEW  # where knots coincide
        if not algebra.accuracy or prepared.size() <= _MAX_KNOTS or on_lattice:
            return splines.density(prepared, name, _range(summands))
    density = partial_sums(algebra, sorted(summands, key=lambda summand: isinstance(summand[1], Line)))[-1]
    return density.renamed(name)


def complement(algebra: Algebra, outside: Line | Curve, summands: Sequence[Summand], index: int) -> Line | Curve:
    """Return what a weight on a sum, and the other summands, multiply the density of one summand by."""
    a, own = summands[index]
    others = [(-b, density) for i, (b, density) in enumerate(summands) if i != index]
    spread = convolve(algebra, [(1, outside), *others], own.name)
    if not isinstance(spread, Line | Curve):
        return as_density(algebra, spread, own.name)
    spread = spread.stretched(fmpq(1, a))
    return spread.cropped(own.bounds) if isinstance(spread, Line) else crop(spread, own.bounds, algebra.rounding)


def integrate_sum(algebra: Algebra, summands: Sequence[Summand], weight: Line | Curve) -> fmpq | None:
    """Return the integral of a weight on a sum without forming the sum's density, or None if that is no cheaper."""
    lines = _exact([*summands, (-1, weight)])
    if not lines:
        return None
    if not weight.polynomials[0]:  # type: ignore[union-attr]
        lines = [(-a, line) for a, line in lines]  # only the knots below zero count, so mirror the fewer to that side
    prepared = splines.summands(lines)
    if prepared is None:
        return fmpq(0)
    if algebra.accuracy and prepared.size(every=2) > _MAX_HALF_KNOTS and len(lines) > _FEW:
        return None
    return splines.density_at_zero(prepared)


def partial_sums(algebra: Algebra, summands: Sequence[Summand]) -> list[Line | Curve]:
    """Return the densities of the first summand, of the sum of the first two, and so on, as functions of `BEFORE`."""
    a, first = summands[0]
    densities: list[Any] = [algebra.multiply(first.stretched(fmpq(a)).renamed(BEFORE), fmpq(1, abs(a)))]
    for summand in summands[1:]:
        box = step_box(densities[-1].bounds, summand)
        kernels = [step_kernel(summand[0], line, box) for line in _lines(summand[1])]
        kernel: Value = kernels[0] if len(kernels) == 1 else Enclosure(*kernels)
        density = algebra.lightened(algebra.contract([kernel, densities[-1]], [BEFORE]))
        vanished = not isinstance(density, Line | Curve)
        densities.append(constant_line(BEFORE, box[AFTER]).scaled(fmpq(0)) if vanished else density.renamed(BEFORE))  # type: ignore[union-attr]
    return densities


def _lines(density: Line | Curve) -> Sequence[Line]:
    return [density] if isinstance(density, Line) else enclose(density)  # type: ignore[return-value]


def step_box(before: Interval, summand: Summand) -> Box:
    """Return the bounds of the partial sums before and after a summand."""
    low, high = _range([summand])
    return {BEFORE: before, AFTER: (before[0] + low, before[1] + high)}


def step_kernel(a: int, line: Line, box: Box) -> Cells:
    """Return the density of `a * x` at `AFTER - BEFORE`."""
    before, after = context(2).gens()
    whole, terms = cuboid(sorted(box), box), []
    for low, high, polynomial in line.stretched(fmpq(a)).scaled(fmpq(1, abs(a))).pieces():
        strip = (-int(low.q), int(low.q), -int(low.p)), (int(high.q), -int(high.q), int(high.p))
        if polynomial and (cell := clip(whole, strip)):
            terms.append((cell, on_axis(polynomial, 0, 1).compose(after - before, ctx=context(2))))
    return Cells(box, terms, disjoint=True)

"""The density of a sum of independent reals: exact while its knots are few, and a chain of messages beyond."""

import functools
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, cast

import numpy as np
from flint import fmpq

from fubini.circuits.nodes import Convolution, Integral, Node, Product
from fubini.geometry.polytopes import clip, cuboid
from fubini.integration.algebras.interface import Algebra, Fusion, Summand
from fubini.integration.functions import Univariate, Value, splines
from fubini.integration.functions.cells.cells import Cells
from fubini.integration.functions.cells.conditionals import draw_given
from fubini.integration.functions.curves.arithmetic import crop
from fubini.integration.functions.curves.curve import Curve
from fubini.integration.functions.enclosures import Enclosure, enclose
from fubini.integration.functions.piecewise import Piecewise, constant_one
from fubini.model.numbers import Array, Random
from fubini.model.polynomials import context, on_axis
from fubini.model.ranges import form_range
from fubini.model.terms import Box, Interval

_BEFORE, _AFTER = "0 partial sum", "1 partial sum"  # the reals of one step, which meet no others

_FEW = 4  # summands, whose exact density has a low degree
_MAX_KNOTS = 256  # of an exact density that is as quick to form and to use as a rounded one
_MAX_LATTICE = 100_000  # knots that are still affordable at a low degree
_MAX_HALF_KNOTS = 4096  # in each half of a sum, up to which meeting in the middle beats a chain of messages


def _exact(summands: Sequence[Summand]) -> list[tuple[int, Piecewise]]:
    exact = [(a, density) for a, density in summands if isinstance(density, Piecewise)]
    return exact if len(exact) == len(summands) else []


def _range(summands: Sequence[Summand]) -> Interval:
    box = {str(i): density.bounds for i, (_, density) in enumerate(summands)}
    return form_range([(str(i), a) for i, (a, _) in enumerate(summands)], box)


def convolve(algebra: Algebra, summands: Sequence[Summand], name: str) -> Value:
    """Return the density of a sum, as a function of `name` over the sum's whole range."""
    if exact := _exact(summands):
        prepared = splines.summands(exact)
        if prepared is None:
            return fmpq(0)
        on_lattice = prepared.size() <= _MAX_LATTICE and len(exact) <= _FEW  # where knots coincide
        if not algebra.accuracy or prepared.size() <= _MAX_KNOTS or on_lattice:
            return splines.density(prepared, name, _range(summands))
    density = _partial_sums(algebra, sorted(summands, key=lambda summand: isinstance(summand[1], Piecewise)))[-1]
    return density.renamed(name)


def complement(algebra: Algebra, outside: Univariate, summands: Sequence[Summand], index: int) -> Univariate:
    """Return what a weight on a sum, and the other summands, multiply the density of one summand by.

    That is g(a * x), where g(t) is the density at t of the sum s less the other terms, with s drawn from the weight.
    """
    a, own = summands[index]
    others = [(-b, density) for i, (b, density) in enumerate(summands) if i != index]
    spread = convolve(algebra, [(1, outside), *others], own.name)
    if not isinstance(spread, Univariate):
        return algebra.univariate(spread, own.name)
    spread = spread.stretched(fmpq(1, a))
    if isinstance(spread, Curve) and algebra.accuracy:
        return crop(spread, own.bounds, algebra.accuracy)
    return cast(Piecewise, spread).cropped(own.bounds)


def fuse(algebra: Algebra, node: Integral) -> Fusion | None:
    """If a closed node integrates a convolution against explicit weights on the sum alone, return the way to."""
    body = node.children[0]
    first, *weights = body.children if type(body) is Product else (body,)
    if type(first) is not Convolution or not all(weight.explicit for weight in weights):
        return None

    def finish(value: Callable[[Node], Value]) -> Value:
        summands = [(a, algebra.univariate(value(child), x)) for (x, a), child in zip(first.form, first.children)]
        weight = algebra.univariate(algebra.product(list(map(value, weights))), node.name)
        total = _integrate_sum(algebra, summands, weight)
        return algebra.eliminate([value(body)], [node.name]) if total is None else total

    return Fusion([*first.children, *weights], finish)


def _integrate_sum(algebra: Algebra, summands: Sequence[Summand], weight: Univariate) -> fmpq | None:
    """Return the integral of a weight on a sum without forming the sum's density, or None if that is no cheaper.

    With p the density of the sum, the integral of `weight(s) * p(s)` is the density at zero of the sum less s, where s
    is one more summand that has the weight as its density.
    """
    exact = _exact([*summands, (-1, weight)])
    if not exact:
        return None
    if not exact[-1][1].polynomials[0]:
        exact = [
            (-a, function) for a, function in exact
        ]  # only the knots below zero count, so mirror the fewer to that side
    prepared = splines.summands(exact)
    if prepared is None:
        return fmpq(0)
    if algebra.accuracy and prepared.size(every=2) > _MAX_HALF_KNOTS and len(exact) > _FEW:
        return None
    return splines.density_at_zero(prepared)


def _partial_sums(algebra: Algebra, summands: Sequence[Summand]) -> list[Univariate]:
    """Return the densities of the first summand, of the sum of the first two, and so on, as functions of `_BEFORE`.

    A summand `a * x` with the density f takes p to the integral over t of `p(t) * f((s - t) / a) / |a|`.
    """
    a, first = summands[0]
    densities: list[Any] = [algebra.multiply(first.stretched(fmpq(a)).renamed(_BEFORE), fmpq(1, abs(a)))]
    for summand in summands[1:]:
        box = _step_box(densities[-1].bounds, summand)
        a, term = summand
        parts = [term] if isinstance(term, Piecewise) else [(whole := enclose(term)).centre, whole.upper]
        kernels = [_step_kernel(a, cast(Piecewise, part), box) for part in parts]
        kernel: Value = kernels[0] if len(kernels) == 1 else Enclosure(*kernels)
        density = algebra.lightened(algebra.eliminate([kernel, densities[-1]], [_BEFORE]))
        vanished = not isinstance(density, Univariate)
        densities.append(constant_one(_BEFORE, box[_AFTER]).scaled(fmpq(0)) if vanished else density.renamed(_BEFORE))  # type: ignore[union-attr]
    return densities


def draw(algebras: Sequence[Algebra], summands: Sequence[Summand], totals: Array, generator: Random) -> list[Array]:
    """Draw the partial sums backwards from their totals, in ever finer algebras. Return the reals, or NaN.

    Given the sum s, the sum t before its last summand has a density in proportion to `p(t) * f((s - t) / a)`, and that
    summand's real is `(s - t) / a`.
    """
    sums = functools.cache(lambda grade: _partial_sums(algebras[grade], summands[:-1]))
    rows, after, drawn = np.arange(len(totals)), totals, [np.full(len(totals), np.nan) for _ in summands]
    for index in reversed(range(1, len(summands))):
        a, density = summands[index]
        kernel = _step_kernel(a, Piecewise.enclosing(density)[0], _step_box(sums(0)[index - 1].bounds, (a, density)))
        versions = map(itemgetter(index - 1), map(sums, range(len(algebras))))
        before = draw_given(kernel, _BEFORE, versions, {_AFTER: after}, generator)
        drawn[index][rows] = (after - before) / a
        rows, after = rows[~np.isnan(before)], before[~np.isnan(before)]
    drawn[0][rows] = after / summands[0][0]
    return drawn


def _step_box(before: Interval, summand: Summand) -> Box:
    """Return the bounds of the partial sums before and after a summand."""
    low, high = _range([summand])
    return {_BEFORE: before, _AFTER: (before[0] + low, before[1] + high)}


def _step_kernel(a: int, function: Piecewise, box: Box) -> Cells:
    """Return the density of `a * x` at `_AFTER - _BEFORE`."""
    before, after = context(2).gens()
    whole, terms = cuboid(sorted(box), box), []
    for low, high, polynomial in function.stretched(fmpq(a)).scaled(fmpq(1, abs(a))).pieces():
        strip = (-int(low.q), int(low.q), -int(low.p)), (int(high.q), -int(high.q), int(high.p))
        if polynomial and (cell := clip(whole, strip)):
            terms.append((cell, on_axis(polynomial, 0, 1).compose(after - before, ctx=context(2))))
    return Cells(box, terms, disjoint=True)

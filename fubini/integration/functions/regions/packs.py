"""Cells in packs that go through the face recursion together, since one small cell costs nearly as much as fifty."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from flint import fmpq_mpoly

from fubini.geometry.polytopes import Hull, Polytope
from fubini.integration.functions.balls import Ball
from fubini.integration.functions.regions.faces import Integrand, integrate_polytopes
from fubini.integration.functions.regions.lattices import Frames
from fubini.runtime.workers import Spread, serial

_MAX_VERTICES = 4000  # of a pack, whose arrays then stay in the cache
# Vertices times monomials, in a pack with the same polynomials throughout, and in one where each cell pays for those
# of the others.
_MAX_WORK, _MAX_MIXED_WORK = 200_000, 60_000
_MIN_SENT = 4000  # vertices and monomials, below which other processes cost more than they save


class Group(NamedTuple):
    """Some framed polynomials, each of which is to be integrated over all of some polytopes."""

    polynomials: Sequence[fmpq_mpoly]
    polytopes: list[Polytope]


def integrate_groups(groups: Iterable[Group], frames: Frames, spread: Spread) -> Iterator[tuple[int, Ball]]:
    """Yield parts of the integrals, each with the place that its polynomial has in its group."""
    packs = list(_packs([group for group in groups if any(group.polynomials)]))
    # The largest go first, so that the workers end together.
    packs.sort(key=lambda pack: -sum([len(each.masks) for group in pack for each in group.polytopes]))
    integrands: dict[tuple[int, ...], Integrand] = {}
    tasks, size = [], 0
    for pack in packs:
        if (key := tuple([id(group.polynomials) for group in pack])) not in integrands:
            integrands[key] = Integrand([p for group in pack for p in group.polynomials], len(frames))
        polytopes = [polytope for group in pack for polytope in group.polytopes]
        on = np.eye(len(pack), dtype=bool).repeat([len(group.polytopes) for group in pack], axis=1)
        tasks.append((polytopes, frames, integrands[key], on.repeat(len(pack[0].polynomials), axis=0)))
        size += sum([len(polytope.masks) + integrands[key].size for polytope in polytopes])
    for pack, results in zip(packs, (spread if size > _MIN_SENT else serial)(integrate_polytopes, tasks)):
        for number, parts in enumerate(results):
            yield number % len(pack[0].polynomials), Ball.around(*parts)


def _packs(groups: Sequence[Group]) -> Iterator[list[Group]]:
    """Divide the groups, and join the small ones. A hull has a descent of its own, and goes alone."""
    pack: list[Group] = []
    vertices = monomials = 0
    for group in groups:
        own = sum(map(_divisors, group.polynomials))
        for polytopes, count in _runs(group.polytopes, min(_MAX_VERTICES, _MAX_WORK // own)):
            vertices, monomials = vertices + count, monomials + own
            is_full = vertices > _MAX_VERTICES or vertices * monomials > _MAX_MIXED_WORK
            if pack and (is_full or isinstance(polytopes[0], Hull)):
                yield pack
                pack, vertices, monomials = [], count, own
            pack.append(Group(group.polynomials, polytopes))
    if pack:
        yield pack


def _runs(polytopes: Sequence[Polytope], limit: int) -> Iterator[tuple[list[Polytope], int]]:
    """Yield runs of polytopes with up to so many vertices, or of one polytope, and how many they have."""
    run: list[Polytope] = []
    vertices = 0
    for polytope in polytopes:
        if run and (vertices + len(polytope.masks) > limit or isinstance(polytope, Hull)):
            yield run, vertices
            run, vertices = [], 0
        run.append(polytope)
        vertices += len(polytope.masks)
    if run:
        yield run, vertices


def _divisors(polynomial: fmpq_mpoly) -> int:
    """Return a bound on the number of monomials that divide those of a polynomial."""
    degrees = [int(degree) for degree in polynomial.degrees() if degree > 0]
    by_total = math.comb(max(int(polynomial.total_degree()), 0) + len(degrees), len(degrees))
    return min(math.prod([degree + 1 for degree in degrees]), by_total)

"""Cases that particles miss although they may matter. No run can see what it lacks, so they are found in the terms."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fubini.model.evaluation import evaluate
from fubini.model.logic import conjoin, disjoin, negate, signed
from fubini.model.numbers import Columns
from fubini.model.ranges import value_range
from fubini.model.rewriting import map_values, rebuild
from fubini.model.terms import TRUE, And, Box, Comparison, Ite, Or, Term, value_arguments
from fubini.runtime.walk import postorder

FEW = 6  # particles, below which a case is as good as unseen
_HEAVY = 20  # times the bound on the cases that are seen
_MAX_HIDDEN = 6  # cases of one comparison. More are those of a network, and are not apart from each other


def heavy_cases(expression: Term, box: Box, particles: Columns) -> list[Term]:
    """Return the unseen cases of an expression, if they can make it far larger than the others can."""
    if Ite not in map(type, postorder([expression], value_arguments)):
        return []
    bound = max(map(abs, value_range(expression, box)))
    unseen, seen = _unseen(expression, particles)
    return unseen if unseen and 0 < _HEAVY * max(map(abs, value_range(seen, box))) < bound else []


def alternatives(constraint: Term) -> Sequence[Term]:
    """Return the parts of a disjunction, or none if a constraint is no such thing."""
    leaf, holds = signed(constraint)
    if type(leaf) is Ite:
        (condition, *branches), side = leaf.args, (lambda formula: formula) if holds else negate
        return [conjoin([case, side(branch)]) for case, branch in zip((condition, negate(condition)), branches)]
    return leaf.args if type(leaf) is Or and holds else list(map(negate, leaf.args)) if type(leaf) is And else ()


def lost_modes(constraint: Term, particles: Columns) -> Iterator[Term]:
    """Yield the unseen ways in which a constraint can hold. A maximum above a level is a disjunction too."""
    ways = alternatives(constraint)
    yield from (way for way, holds in zip(ways, evaluate(ways, particles)) if np.sum(holds) < FEW)
    if (
        type(leaf := signed(constraint)[0]) is Comparison
        and len(unseen := _unseen(leaf.args[0], particles)[0]) <= _MAX_HIDDEN
    ):
        yield from unseen


def _unseen(expression: Term, particles: Columns) -> tuple[list[Term], Term]:
    """Return the conditions of the branches that few particles take, and the expression without those."""
    order = list(postorder([expression], value_arguments))
    choices = [term for term in order if type(term) is Ite]
    truths: Mapping[Term, Any] = dict(zip(choices, evaluate([term.args[0] for term in choices], particles)))
    arrivals: dict[Term, Any] = {expression: np.True_}
    paths: dict[Term, list[Term]] = {expression: [TRUE]}
    cases, kept = [], {}
    for term in [term for term in order[::-1] if term.args]:
        if term not in arrivals:
            continue
        ways: list[tuple[Term, Any, Term]] = [(arg, arrivals[term], TRUE) for arg in term.args]
        if type(term) is Ite:
            taken = arrivals[term] & truths[term], arrivals[term] & ~truths[term]
            ways = list(zip(term.args[1:], taken, (term.args[0], negate(term.args[0]))))
            if min(counts := [np.sum(mask) for mask in taken]) < FEW:
                cases.append(conjoin([disjoin(paths[term]), ways.pop(side := int(np.argmin(counts)))[2]]))
                kept[term] = 2 - side
        path = disjoin(paths[term])
        for arg, mask, condition in [way for way in ways if way[0].args]:
            arrivals[arg] = arrivals.get(arg, False) | mask
            paths.setdefault(arg, []).append(conjoin([path, condition]))

    def pruned(term: Term, args: list[Term]) -> Term:
        if term in kept:
            return args[kept[term]]
        return rebuild(term, args) if args else term

    return cases, map_values(expression, pruned) if cases else expression

"""Which edges to cut: those whose reals are coupled most weakly."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fubini.budget import tick
from fubini.compiler.couplings import Couplings
from fubini.compiler.problem import Problem
from fubini.model.evaluation import evaluate
from fubini.model.terms import Atom, Term, subterms, variables
from fubini.recoin.rewrites import Cut

_PROBES = 24
_MAX_TRIANGLES = 1


class Edge(NamedTuple):
    """The factors over one set of reals. Those with different long sums are kept apart, as each can be narrow alone."""

    reals: tuple[str, ...]
    factors: tuple[Term, ...]


def edges_of(problem: Problem, every: bool) -> list[Edge]:
    """Return the edges that tie their reals, or `every` one, the most strongly coupled first."""
    groups: dict[tuple[tuple[str, ...], frozenset[object]], list[Term]] = {}
    for factor in problem.factors:
        reals = tuple(sorted(variables(factor)[0]))
        sums = [t.form for t in subterms(factor) if type(t) is Atom and len(t.form) > 2] if len(reals) > 2 else []
        groups.setdefault((reals, frozenset(sums)), []).append(factor)
    alone = {reals[0]: factors for (reals, _), factors in groups.items() if len(reals) == 1}
    edges = [Edge(reals, tuple(factors)) for (reals, _), factors in groups.items() if len(reals) > 1]
    generator = np.random.default_rng(0)
    strengths = {edge: _strength(edge, alone, problem, generator) for edge in edges if every or _ties(edge)}
    return sorted(strengths, key=lambda edge: -strengths[edge])


def _ties(edge: Edge) -> bool:
    couplings = Couplings(edge.factors)
    return bool(couplings.long_sums) or any(len(tie) > 1 for tie in couplings.ties)


def _strength(edge: Edge, alone: dict[str, list[Term]], problem: Problem, generator: np.random.Generator) -> float:
    """Estimate, on a grid, the mutual information between one real of an edge and the others."""
    tick()
    factors = [*edge.factors, *[factor for name in edge.reals for factor in alone.get(name, ())]]
    point = {name: generator.random(_PROBES) < 0.5 for name in variables(*factors)[1]}
    for name in edge.reals:
        low, high = map(float, problem.box[name])
        shares = (generator.permutation(_PROBES) + 0.5) / _PROBES
        point[name] = low + (high - low) * (shares[:, None] if name == edge.reals[0] else shares)
    with np.errstate(all="ignore"):
        joint = abs(math.prod(evaluate(factors, point), start=np.ones((_PROBES, _PROBES))))
        joint /= joint.sum()
        information = np.nansum(joint * np.log(joint / joint.sum(axis=0) / joint.sum(axis=1, keepdims=True)))
    return float(information) if np.isfinite(joint).all() else math.inf  # the grid has missed a thin support


def merge_triangles(edges: Sequence[Edge]) -> list[Edge]:
    """Merge the strongest triangles into single edges, which a circuit of width two integrates as they are.

    A triangle costs as much as a hundred edges, and each further side of a cycle ten times more, so few are merged.
    """
    rest, merged = list(edges), list[Edge]()
    around: dict[str, dict[str, Edge]] = {}
    for edge in edges:
        if len(edge.reals) == 2 and len(merged) < _MAX_TRIANGLES:
            x, y = edge.reals
            at_x, at_y = around.setdefault(x, {}), around.setdefault(y, {})
            if z := next((name for name in at_x if name in at_y), None):
                sides = edge, at_x.pop(z), at_y.pop(z)
                del around[z][x], around[z][y]
                rest = [other for other in rest if other not in sides]
                merged.append(Edge(tuple(sorted((x, y, z))), tuple([f for side in sides for f in side.factors])))
            else:
                at_x[y] = at_y[x] = edge
    return merged + rest


def choose_cuts(edges: Sequence[Edge]) -> list[tuple[Edge, list[Cut]]]:
    """Keep a maximum spanning forest of the edges between two reals, and cut the others at one end.

    An edge over more reals is cut at all of them. Step functions are then all that enters it, whereas the many pieces
    of several messages would multiply.
    """
    from networkx.utils import UnionFind

    trees, chosen = UnionFind(), []
    for edge in edges:
        if len(edge.reals) > 2:
            chosen.append((edge, [Cut(name, edge.factors) for name in edge.reals]))
        elif trees[edge.reals[0]] == trees[edge.reals[1]]:
            chosen.append((edge, [Cut(edge.reals[1], edge.factors)]))
        else:
            trees.union(*edge.reals)
    return chosen

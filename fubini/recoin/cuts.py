"""Which edges to cut: those whose reals are coupled most weakly."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fubini.budget import tick
from fubini.compiler.couplings import Couplings
from fubini.compiler.ordering import width_of
from fubini.compiler.problem import Problem
from fubini.model.evaluation import evaluate
from fubini.model.terms import Atom, Term, subterms, variables
from fubini.recoin.rewrites import Cut

_PROBES = 24
_MAX_WIDE_REALS = 12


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


def choose_cuts(edges: Sequence[Edge], max_width: int) -> list[tuple[Edge, list[Cut]]]:
    """Keep a maximum spanning forest of the edges, then as many more as the width and the cost allow; cut the rest."""
    from networkx.utils import UnionFind

    trees, kept, cut = UnionFind(), [], []
    for edge in edges:
        first_in_tree = {trees[name]: name for name in edge.reals[::-1]}
        trees.union(*edge.reals)
        kept.append([name for name in edge.reals if name in first_in_tree.values()])
        if len(kept[-1]) < len(edge.reals):
            cut.append((edge, kept[-1]))
    if max_width > 1:
        cut = [(edge, staying) for edge, staying in cut if not _restore(edge, kept, max_width)]
    return [(edge, [Cut(name, edge.factors) for name in edge.reals if name not in staying]) for edge, staying in cut]


def _restore(edge: Edge, kept: list[list[str]], max_width: int) -> bool:
    """Add an edge to the kept ones if the cycles that it closes are affordable.

    The pieces of a function of several reals multiply with each real integrated into it, so cycles must be short.
    """
    import networkx

    tick()
    graph = networkx.Graph([pair for reals in [*kept, edge.reals] for pair in itertools.combinations(reals, 2)])
    blocks = [block for block in networkx.biconnected_components(graph) if len(block) > 2]
    if sum(map(len, blocks)) > _MAX_WIDE_REALS or any(len(block) > max_width + 2 for block in blocks):
        return False
    if width_of([*kept, edge.reals]) > max_width:
        return False
    kept.append(list(edge.reals))
    return True

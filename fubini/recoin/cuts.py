"""Which edges to cut: those whose reals are coupled most weakly."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fubini.compiler.couplings import Couplings
from fubini.compiler.prepare.problem import Problem
from fubini.model.evaluation import evaluate
from fubini.model.numbers import Array, Random, rounded
from fubini.model.terms import Atom, Term, subterms, variables
from fubini.recoin.rewrites import Cut
from fubini.runtime.budget import tick

_PROBES = 24


class Edge(NamedTuple):
    """The factors over one set of reals. Those with different long sums are kept apart, as each can be narrow alone.

    `strength` estimates the mutual information between one real and the others. `is_signed` is true if the product
    of the factors was seen to take both signs.
    """

    reals: tuple[str, ...]
    factors: tuple[Term, ...]
    strength: float = 0.0
    is_signed: bool = False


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
    probed = [_probed(edge, alone, problem, generator) for edge in edges if every or _ties(edge)]
    return sorted(probed, key=lambda edge: -edge.strength)


def _ties(edge: Edge) -> bool:
    couplings = Couplings(edge.factors)
    return bool(couplings.long_sums) or any(len(tie) > 1 for tie in couplings.ties)


def _probed(edge: Edge, alone: dict[str, list[Term]], problem: Problem, generator: Random) -> Edge:
    """Return an edge with what a grid shows of it. Its first real varies down the grid, and the others across."""
    tick()
    factors = [*edge.factors, *[factor for name in edge.reals for factor in alone.get(name, ())]]
    point: dict[str, Array] = {name: generator.random(_PROBES) < 0.5 for name in variables(*factors)[1]}
    for name in edge.reals:
        low, high = rounded(problem.box[name])
        shares = (generator.permutation(_PROBES) + 0.5) / _PROBES
        point[name] = low + (high - low) * (shares[:, None] if name == edge.reals[0] else shares)
    with np.errstate(all="ignore"):
        joint = math.prod(evaluate(factors, point), start=np.ones((_PROBES, _PROBES)))
        strength = _information(abs(joint))
    return edge._replace(strength=strength, is_signed=bool(joint.min() < 0 < joint.max()))


def _information(joint: Array) -> float:
    joint = joint / joint.sum()
    information = np.nansum(joint * np.log(joint / joint.sum(axis=0) / joint.sum(axis=1, keepdims=True)))
    return float(information) if np.isfinite(joint).all() else math.inf  # the grid has missed a thin support


def merge_nested(edges: Sequence[Edge]) -> list[Edge]:
    """Merge each edge into a larger one that has all its reals. Apart, the two would make the shortest of cycles."""
    merged = dict(enumerate(edges))
    hosts: dict[str, list[int]] = {}
    for index in sorted(merged, key=lambda index: -len(edges[index].reals)):
        edge = edges[index]
        host = next((h for h in hosts.get(edge.reals[0], ()) if set(edge.reals) <= set(edges[h].reals)), None)
        if host is not None:
            merged[host] = merged[host]._replace(factors=merged[host].factors + merged.pop(index).factors)
        elif len(edge.reals) > 2:
            for name in edge.reals:
                hosts.setdefault(name, []).append(index)
    return list(merged.values())


def choose_cuts(edges: Sequence[Edge]) -> list[tuple[Edge, Cut]]:
    """Keep a maximum spanning forest of the edges between two reals, and cut the others at one end.

    An edge over more reals is cut at all of them. Step functions are then all that enters it, whereas the many pieces
    of several messages would multiply.
    """
    from networkx.utils import UnionFind

    trees: UnionFind[str] = UnionFind()
    chosen = []
    for edge in edges:
        if len(edge.reals) > 2:
            chosen += [(edge, Cut(name, edge.factors)) for name in edge.reals]
        elif trees[edge.reals[0]] == trees[edge.reals[1]]:
            chosen.append((edge, Cut(edge.reals[1], edge.factors)))
        else:
            trees.union(*edge.reals)
    return chosen

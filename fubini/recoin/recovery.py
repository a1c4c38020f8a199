"""Recovering cut edges: as many as a width allows, from the shortest cycles that are nearest to an answer.

The other cuts keep their compensations, which stand for the rest of the model. On a mildly coupled one, the error of
ReCoIn is that of its shortest cycles, and so this removes most of it.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple, cast

from flint import fmpq

from fubini.compiler.compilation import Compilation
from fubini.compiler.diagrams import compile_explicit
from fubini.inference.engine import Engine
from fubini.integration.algebras.pieces import Pieces
from fubini.integration.functions import Number
from fubini.integration.functions.piecewise import Piecewise
from fubini.integration.upward import Upward
from fubini.model.arithmetic import real
from fubini.model.logic import conjoin
from fubini.model.rewriting import factorize, substitute
from fubini.model.terms import Parameter, Term, variables
from fubini.recoin.rewrites import own_constraints
from fubini.runtime.budget import STEPS_PER_SECOND, attempt, tick

_TOLERANCES = {2: 2e-4, 3: 5e-4}  # of a recovered circuit, by its width. Each is below what the other cuts leave
_MAX_WIDTH = 3  # a wider grid at such a tolerance takes seconds for each answer
_NEAR_CUTS, _MAX_CUTS = 16, 150  # that are tried for a query, and for the total
_STEPS = 3 * STEPS_PER_SECOND


class Recovered(NamedTuple):
    """A circuit in which some copies are their variables again.

    Its value times `overlap` estimates what that of the relaxed circuit does. `left` is the cuts that remain for each
    one that is gone.
    """

    engine: Engine
    merges: dict[str, Term]
    overlap: Number
    left: float


class Recovery:
    """The recovered circuits of a fitted, relaxed one."""

    def __init__(self, relaxed: Engine, max_width: int) -> None:
        self._relaxed, self._width = relaxed, min(max_width, _MAX_WIDTH)
        names = {f.number: f.name for f in relaxed.problem.factors if type(f) is Parameter}
        self._cuts = {names[number + 1]: (names[number], number) for number in range(0, len(names), 2)}  # by copy
        self.around = functools.lru_cache(4)(self._around)

    @functools.cached_property
    def _graph(self) -> Any:
        """The reals of the relaxed problem, joined where they share a factor."""
        import networkx as nx

        graph: Any = nx.empty_graph(self._relaxed.problem.box)
        for factor in self._relaxed.problem.factors:
            if len(reals := variables(factor)[0]) <= _MAX_WIDTH + 1:
                graph.add_edges_from([(x, y) for x in reals for y in reals if x < y])
        return graph

    def _merged(self, graph: Any, copies: Sequence[str]) -> Any:
        import networkx as nx

        names = {copy: self._cuts[copy][0] for copy in copies}
        return nx.Graph(
            [(names.get(x, x), names.get(y, y)) for x, y in graph.edges if names.get(x, x) != names.get(y, y)]
        )

    @functools.cached_property
    def _whole(self) -> Any:
        """The graph of the model itself."""
        return self._merged(self._graph, list(self._cuts))

    @functools.cached_property
    def _cycles(self) -> dict[str, float]:
        """For each copy, the length of the model's shortest cycle through its edge."""
        import networkx as nx

        whole, lengths = self._whole, dict.fromkeys(self._cuts, math.inf)
        for copy, (variable, _) in self._cuts.items():
            tick()
            for other in [self._cuts.get(name, [name])[0] for name in self._graph[copy]][:1]:
                rest = nx.restricted_view(whole, [], [(variable, other)])
                with contextlib.suppress(nx.NetworkXException):  # the edge is on no cycle
                    lengths[copy] = nx.shortest_path_length(rest, variable, other) + 1
        return lengths

    def _candidates(self, reals: frozenset[str]) -> list[str]:
        import networkx as nx

        if not reals:
            return sorted(self._cuts, key=self._cycles.__getitem__)[:_MAX_CUTS]
        whole = self._whole
        sources = [name for name in reals if name in whole]
        distances = nx.multi_source_dijkstra_path_length(whole, sources) if sources else {}

        def remoteness(copy: str) -> float:
            ends = [self._cuts.get(name, [name])[0] for name in (copy, *self._graph[copy])]
            return self._cycles[copy] + 2 * sum([distances.get(name, math.inf) for name in ends]) / len(ends)

        return sorted(self._cuts, key=remoteness)[:_NEAR_CUTS]

    def _fitting(self, candidates: Sequence[str]) -> list[str]:
        """Return each candidate in turn that leaves the graph narrow enough."""
        import networkx as nx
        from networkx.algorithms.approximation import treewidth_min_degree

        kept: list[str] = []
        skeleton = _skeleton(self._graph, {name for copy in candidates for name in (copy, self._cuts[copy][0])})
        for tried, copy in enumerate(candidates):
            tick()
            graph = nx.convert_node_labels_to_integers(self._merged(skeleton, [*kept, copy]))  # for stable hashes
            if treewidth_min_degree(graph)[0] <= self._width:
                kept.append(copy)
            elif tried - len(kept) > _NEAR_CUTS:
                break
        return kept

    def _around(self, reals: frozenset[str]) -> Recovered | None:
        """Return the circuit for an answer about some reals, or for the total if there are none."""
        copies = self._fitting(self._candidates(reals)) if self._width > 1 else []
        while copies and not (compilation := self._compiled(copies)):
            del copies[len(copies) * 3 // 4 :]
        if not copies or not compilation:
            return None
        # Step functions make pieces many, so those get no steps.
        engine = self._relaxed.related(compilation, lost=math.inf, tolerance=_TOLERANCES[self._width])
        if not attempt(lambda: engine.total(alone=True), [_STEPS + 200 * len(compilation.problem.factors)]):
            return None
        overlap = math.prod(map(self._overlap, copies), start=cast(Any, fmpq(1)))
        return Recovered(engine, self._merges(copies), overlap, len(self._cuts) / len(copies) - 1)

    def _merges(self, copies: Sequence[str]) -> dict[str, Term]:
        return {copy: real(self._cuts[copy][0]) for copy in copies}

    def _compiled(self, copies: Sequence[str]) -> Compilation | None:
        problem, gone = self._relaxed.problem, {self._cuts[copy][1] + side for copy in copies for side in (0, 1)}
        kept = [f for f in problem.factors if type(f) is not Parameter or f.number not in gone]
        rest = {name: variable for name, variable in problem.variables.items() if name not in copies}
        factors = tuple(factorize(substitute(kept, self._merges(copies))))
        return Compilation.within(
            self._width, dataclasses.replace(problem, factors=factors, variables=rest), self._relaxed.compilation
        )

    def _overlap(self, copy: str) -> Number:
        """Return the integral of a cut's remaining model: both step functions, on the variable's own support."""
        (name, number), problem = self._cuts[copy], self._relaxed.problem
        steps = cast(Mapping[int, Piecewise], self._relaxed.levels.parameters)
        upward = Upward(Pieces(problem.variables, None))
        support = upward.value(compile_explicit(conjoin(self._own.get(name, ())), {name: problem.box[name]}))
        return cast(Number, upward.algebra.eliminate([support, steps[number], steps[number + 1].renamed(name)], [name]))

    @functools.cached_property
    def _own(self) -> dict[str, list[Term]]:
        return own_constraints(self._relaxed.problem.factors)


def _skeleton(graph: Any, kept: Container[str]) -> Any:
    """Return a graph with leaves dropped and paths shortened, which add no width, but with some nodes kept."""
    graph, pending = graph.copy(), list(graph)
    while pending:
        if (name := pending.pop()) in graph and name not in kept and len(others := list(graph[name])) <= 2:
            graph.remove_node(name)
            graph.add_edges_from([others] if len(others) == 2 else [])
            pending += others
    return graph

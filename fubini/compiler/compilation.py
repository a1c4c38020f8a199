"""A problem's circuit, and the circuits of queries on it, which share its nodes."""

import math
from typing import Any, cast

from fubini.circuits.builder import Builder
from fubini.circuits.nodes import Node, Sum, nodes
from fubini.compiler.prepare.problem import Problem
from fubini.compiler.search import Search
from fubini.model.ranges import has_negative_summand
from fubini.model.rewriting import factorize
from fubini.model.terms import Term
from fubini.runtime.budget import begin, note

_SPARE_NODES = 3000  # that queries may leave behind, beyond as many as the circuit has


class Compilation:
    """The circuit `root` of a problem, made by `builder`. With `narrow`, a small width counts above all else."""

    def __init__(
        self, problem: Problem, builder: Builder, root: Node, narrow: bool = False, search: Search | None = None
    ) -> None:
        self.problem, self.builder, self.root, self.narrow = problem, builder, root, narrow
        self.own, self._search = builder.copy(), search  # `own` has no node of any query
        note(width=root.width)

    @classmethod
    def of(cls, problem: Problem, like: "Compilation | None" = None) -> "Compilation":
        """Compile a problem, with the nodes of a related one wherever they still apply."""
        return cast(Compilation, cls.within(math.inf, problem, like))

    @classmethod
    def within(
        cls, max_width: float, problem: Problem, like: "Compilation | None" = None, narrow: bool = False
    ) -> "Compilation | None":
        """Compile a problem if its circuit is no wider than a limit."""
        shares = like and problem.variables.items() <= like.problem.variables.items()
        builder = like.own.copy() if like and shares else Builder(problem.variables)
        search = _search(problem, builder, narrow=(narrow := narrow or bool(like and like.narrow)))
        # Decisions can make a circuit narrower than its order, but hardly by more, and a wide one is slow to compile.
        if search.width > max_width + 2 or (root := search.compile()).width > max_width:
            return None
        return cls(problem, builder, root, narrow, search)

    def _own_search(self) -> Search:
        self._search = self._search or _search(self.problem, self.builder, narrow=self.narrow)
        return self._search

    def suits(self, weight: Term) -> bool:
        """Tell whether a restated weight ties no reals that the circuit keeps apart."""
        return self._own_search().suits(factorize([weight]))

    def times(self, weight: Term) -> Node:
        """Return the circuit of the problem times a restated formula or weight."""
        begin("compiling")
        extra, search = factorize([weight]), self._own_search()
        if search.suits(extra):
            return search.compile(extra)
        return _search(self.problem.times(*extra), self.builder, narrow=self.narrow).compile()

    def keeping(self, name: str) -> Node:
        """Return the circuit that integrates all but one real."""
        return _search(self.problem, self.builder, narrow=self.narrow, kept=[name]).compile()

    def as_mixture(self) -> Node:
        """Return a circuit whose branches are distributions. The terms of a positive weight need not be positive."""
        weights = [factor for factor in self.problem.factors if not factor.is_formula]
        if any(type(node) is Sum for node in nodes(self.root)) and has_negative_summand(weights, self.problem.box):
            return _search(self.problem, self.builder, narrow=self.narrow, by_term=False).compile()
        return self.root

    def tidy(self) -> set[Node] | None:
        """Drop what queries have left behind if it outweighs the circuit, and then return the nodes that stay."""
        remembered = len(self.builder.table) + (self._search.size if self._search else 0) // 8
        if remembered <= 3 * len(self.own.table) + len(self.problem.factors) + _SPARE_NODES:
            return None
        self._search = None
        self.builder.restore(self.own)
        return set(self.own.table.values())


def _search(problem: Problem, builder: Builder, **options: Any) -> Search:
    begin("compiling")
    search = Search(builder, problem.factors, list(problem.box), problem.booleans, **options)
    note(width=search.width)
    return search

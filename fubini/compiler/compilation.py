"""A problem's circuit, and the circuits of queries on it, which share its nodes."""

import math
from collections.abc import Collection
from typing import Any, cast

from fubini.circuits.builder import Builder
from fubini.circuits.nodes import Node, Sum, nodes, real_width
from fubini.compiler.ordering import Preferences
from fubini.compiler.prepare.problem import Problem
from fubini.compiler.search import Search
from fubini.model.distributions import NORMAL
from fubini.model.functions import DIRAC, EXP
from fubini.model.ranges import has_negative_summand
from fubini.model.rewriting import factorize
from fubini.model.terms import Call, Term, own_reals, variables
from fubini.model.variables import is_infinite
from fubini.runtime.budget import begin, note
from fubini.runtime.walk import postorder

_SPARE_NODES = 3000  # that queries may leave behind, beyond as many as the circuit has


class Compilation:
    """The circuit `root` of a problem, made by `builder`. With `narrow`, a small width counts above all else."""

    def __init__(
        self, problem: Problem, builder: Builder, root: Node, narrow: bool = False, search: Search | None = None
    ) -> None:
        self.problem, self.builder, self.root, self.narrow = problem, builder, root, narrow
        self.own, self._search = builder.copy(), search  # `own` has no node of any query
        note(width=real_width(root, problem.integers))

    @classmethod
    def of(cls, problem: Problem, like: "Compilation | None" = None) -> "Compilation":
        """Compile a problem, with the nodes of a related one wherever they still apply."""
        return cast(Compilation, cls.within(math.inf, problem, like))

    @classmethod
    def within(
        cls,
        max_width: float,
        problem: Problem,
        like: "Compilation | None" = None,
        narrow: bool = False,
        last: Collection[str] = (),
        max_bits: float = math.inf,
    ) -> "Compilation | None":
        """Compile a problem if its circuit is no wider than a limit, and no table has more than 2**max_bits entries.

        The variables `last` are integrated late where that costs nothing, so that their marginals are near the root.
        """
        builder = like.own.extended(problem.variables) if like else Builder(problem.variables)
        narrow = narrow or bool(like and like.narrow)
        search = _search(problem, builder, last, narrow=narrow)
        # Decisions can make a circuit narrower than its order, but hardly by more, and a wide one is slow to compile.
        if search.width > max_width + 2 or search.bits > max_bits:
            return None
        if real_width(root := search.compile(), problem.integers) > max_width:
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


def _search(problem: Problem, builder: Builder, last: Collection[str] = (), **options: Any) -> Search:
    begin("compiling")
    if (needs := problem.needs).is_beyond_pieces:
        sizes = {name: int(problem.variables[name].mass) for name in problem.integers}
        numeric = _numeric(problem) if needs.smooth else ()
        options |= {"preferences": Preferences(sizes, numeric, last), "convolves": not (needs.smooth or sizes)}
    search = Search(builder, problem.factors, list(problem.box), problem.booleans, **options)
    note(width=search.width)
    return search


def _numeric(problem: Problem) -> set[str]:
    """Return the reals that have a bound, or a factor which is not Gaussian."""
    found = {name for name, ends in problem.box.items() if not all(map(is_infinite, ends))}
    for term in postorder(problem.factors, lambda term: () if type(term) is Call else term.args):
        if type(term) is not Call or term.function not in (NORMAL, EXP, DIRAC):
            found.update(variables(term)[0] if type(term) is Call else own_reals(term))
    return found - problem.integers

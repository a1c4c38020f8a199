"""The order in which variables are eliminated, and the tree that it induces."""

import copy
import heapq
import itertools
import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from fubini.compiler.couplings import Couplings
from fubini.runtime.budget import tick

_TIE_COST = 4  # a real in a function's scope costs about as much as this many decided variables
_NEW_TIE_COST = 16  # of summing out a Boolean before the reals that it would tie
_MAX_LINKED = 5  # a factor over more variables is decided along the order, and does not shape it
# Reals of a long sum that are kept together in the order; a longer one's clique would hide the rest.
_MAX_SUM_LINKED = 12
_CHEAP = 7  # an order whose steps cost no more is not worth improving
_REAL_BITS = 12  # a real in a smooth function costs about as much as an integer of so many
_CHEAP_BITS, _CHEAP_WIDTH = 20, 3  # the same for an order with tables: their bits, and the reals that meet
_FEW_NUMERIC = 3  # reals that are not Gaussian. So few go last at any cost, and more only among equals
_MAX_DECIDED = 6  # Booleans around a real, beyond which they are summed out instead
_CORE_SIZES = range(13, 1000)  # a smaller core has no bad order, and minimum fill is too slow on a larger one


class Preferences(NamedTuple):
    """What is known of a problem with integers or calls, beyond how its variables are coupled.

    Attributes:
        sizes: The number of values of each integer.
        numeric: The reals on which some factor is not Gaussian. They go late, since all that they touch is then so too.
        last: The variables that a query is about.
    """

    sizes: Mapping[str, int]
    numeric: Collection[str]
    last: Collection[str]


class _Graph:
    """An elimination graph. Reals come first in the numbering; `tied` of a Boolean holds its real neighbours."""

    def __init__(self, size: int, reals: int, new_tie_cost: float) -> None:
        self.reals, self.new_tie_cost = reals, new_tie_cost
        self.linked: list[set[int]] = [set() for _ in range(size)]
        self.tied: list[set[int]] = [set() for _ in range(size)]
        self.above_integral: set[int] = set()
        self.width = 0

    def copy(self) -> Self:
        graph = copy.copy(self)
        graph.linked, graph.tied = list(map(set, self.linked)), list(map(set, self.tied))
        graph.above_integral = set(self.above_integral)
        return graph

    def sizes(self) -> tuple[int, float]:
        """Return the width of the order so far, and the bits of its largest table."""
        return self.width, 0

    def is_cheap(self, worst: float) -> bool:
        """Tell whether the order so far, whose worst step had some cost, is not worth improving."""
        return worst <= _CHEAP

    def link(self, group: Collection[int]) -> None:
        for v in group:
            self.linked[v].update(group)
            self.linked[v].discard(v)
            if v >= self.reals:
                self.tied[v].update([u for u in group if u < self.reals])

    def tie(self, group: Collection[int]) -> None:
        for v in group:
            for neighbours in (self.tied[v], self.linked[v]):
                neighbours.update(group)
                neighbours.discard(v)

    def cost(self, v: int) -> float:
        """Return about the logarithm of the work of eliminating a variable now.

        It is the number of neighbours, where a real counts each tied one as `_TIE_COST`. A Boolean whose removal would
        tie reals together pays `new_tie_cost` more.
        """
        tied, degree = self.tied[v], len(self.linked[v])
        if v < self.reals:
            return degree + (_TIE_COST - 1) * len(tied)
        if len(tied) < 2:
            return degree
        ties_nothing = v not in self.above_integral and all(len(tied - self.tied[u]) == 1 for u in tied)
        return degree if ties_nothing else degree + self.new_tie_cost

    def eliminate(self, v: int) -> set[int]:
        """Remove a variable, join its neighbours and return them."""
        tick()
        neighbours = self.linked[v]
        for u in neighbours:
            self.linked[u].discard(v)
            self.tied[u].discard(v)
        if len(neighbours) > 1:
            self.link(neighbours)
            self.tie(self.tied[v])
        if v < self.reals:
            self.width = max(self.width, len(self.tied[v]))
        if v < self.reals or v in self.above_integral:
            self.above_integral |= neighbours
        return neighbours

    def greedy(self, remaining: dict[int, None], max_degree: float = math.inf) -> tuple[list[int], float]:
        """Eliminate the cheapest variable until it has too many neighbours. Return the order and its worst cost.

        The first come is the first served, which roots a tree at its centre and so halves every degree.
        """
        arrival = itertools.count()
        latest = {v: (self.cost(v), next(arrival), v) for v in remaining}
        heap, order, worst = sorted(latest.values()), [], 0.0
        while heap:
            cost, _, v = entry = heapq.heappop(heap)
            if entry is not latest[v]:
                continue
            if len(self.linked[v]) > max_degree:
                break
            order.append(v)
            del remaining[v]
            worst = max(worst, cost)
            for u in self.eliminate(v):
                if u in remaining and (cost := self.cost(u)) != latest[u][0]:
                    latest[u] = (cost, next(arrival), u)
                    heapq.heappush(heap, latest[u])
        return order, worst

    def minimum_fill(self, remaining: dict[int, None]) -> tuple[list[int], float]:
        """Eliminate all by the minimum-fill heuristic. Return the order and its worst cost."""
        from networkx.algorithms.approximation.treewidth import min_fill_in_heuristic

        order, worst = [], 0.0
        while remaining:
            v = min_fill_in_heuristic({u: self.linked[u] & remaining.keys() for u in remaining})
            v = min(remaining, key=self.cost) if v is None else v
            order.append(v)
            del remaining[v]
            worst = max(worst, self.cost(v))
            self.eliminate(v)
        return order, worst


class _WeightedGraph(_Graph):
    """A graph whose costs are in bits of a table. `width` counts only true reals, and `bits` only integers."""

    def __init__(self, names: Sequence[str], reals: int, preferences: Preferences) -> None:
        super().__init__(len(names), reals, 4 * _REAL_BITS)
        sizes, numeric, last = preferences
        self.integers = {v: math.log2(sizes[name]) for v, name in enumerate(names) if name in sizes}
        self.weights = [self.integers.get(v, _REAL_BITS) if v < reals else 1 for v in range(len(names))]
        self.numeric = {v for v, name in enumerate(names) if name in numeric}
        self.delays = [_REAL_BITS / 3 * (name in last) for name in names]
        self.numeric_delay = 100 * _REAL_BITS if len(self.numeric) <= _FEW_NUMERIC else 0.5
        self.true_width, self.bits = 0, 0.0

    def copy(self) -> Self:
        graph = super().copy()
        graph.numeric = set(self.numeric)
        return graph

    def sizes(self) -> tuple[int, float]:
        return self.true_width, self.bits

    def is_cheap(self, worst: float) -> bool:
        return self.bits <= _CHEAP_BITS and self.true_width <= _CHEAP_WIDTH

    def cost(self, v: int) -> float:
        """A Boolean is cheap to sum out if it ties nothing new, or if its reals have too many Booleans to decide."""
        cost = sum(map(self.weights.__getitem__, self.linked[v]))
        cost += self.delays[v] * (len(self.tied[v] - self.integers.keys()) < 2)  # on a cycle that could nest integrals
        if v < self.reals:
            return cost + self.numeric_delay * (v in self.numeric)
        reals = self.tied[v] - self.integers.keys()
        is_crowded = all(len(self.linked[u]) - len(self.tied[u]) > _MAX_DECIDED for u in reals)
        is_free = is_crowded or super().cost(v) == len(self.linked[v])
        return cost - (_REAL_BITS - 1) * len(reals) if is_free else cost + self.new_tie_cost

    def eliminate(self, v: int) -> set[int]:
        if v < self.reals:
            self.true_width = max(self.true_width, len(self.tied[v] - self.integers.keys()))
            self.bits = max(self.bits, sum([self.integers.get(u, 0) for u in (v, *self.tied[v])]))
        if v in self.numeric:
            self.numeric |= self.tied[v] - self.integers.keys()
        return super().eliminate(v)


class Order(NamedTuple):
    """Variables, the innermost first, with the width that their ties will bring and the bits of the largest table."""

    names: list[str]
    width: int
    bits: float = 0


def elimination_order(
    reals: Sequence[str],
    booleans: Sequence[str],
    couplings: Couplings,
    kept: Collection[str],
    narrow: bool,
    preferences: Preferences | None = None,
) -> Order:
    """Return the order of all variables but the `kept` ones.

    With `narrow`, no Boolean adds to the width, whatever that costs in decisions.
    """
    names = [*reals, *booleans]
    number = {name: v for v, name in enumerate(names)}
    if preferences:
        graph: _Graph = _WeightedGraph(names, len(reals), preferences)
    else:
        graph = _Graph(len(names), len(reals), math.inf if narrow else _NEW_TIE_COST)
    max_linked = 2 * _MAX_LINKED if preferences else _MAX_LINKED
    sums = [[name for name, _ in form] for form in couplings.long_sums if len(form) <= _MAX_SUM_LINKED]
    scopes = [scope for scope in couplings.scopes if 1 < len(scope) <= max_linked]
    for group in [*sums, *scopes]:
        graph.link([number[name] for name in group])
    for tie in couplings.ties:
        tick()
        graph.tie([number[name] for name in tie])
    # Among equals, the first to appear is decided first, which suits a wide formula's own structure.
    appearance = dict.fromkeys(itertools.chain(*sorted(couplings.scopes, key=len, reverse=True), names))
    remaining = {number[name]: None for name in reversed(appearance) if name not in kept}
    order, _ = graph.greedy(remaining, max_degree=2)
    rival = graph.copy() if len(remaining) in _CORE_SIZES else None
    is_complete = all(len(graph.linked[v]) >= len(remaining) - 1 for v in remaining)
    core, worst = graph.greedy(dict(remaining))
    if rival and not is_complete and not graph.is_cheap(worst):
        rival_core, rival_worst = rival.minimum_fill(remaining)
        if rival_worst < worst:
            core, graph = rival_core, rival
    return Order([names[v] for v in order + core], *graph.sizes())


def elimination_tree(order: Sequence[str], scopes: Iterable[Iterable[str]]) -> tuple[list[str], list[int]]:
    """Arrange the variables in a forest where those of any scope lie on one path from a root.

    Return them in post-order, and for each position that of its first descendant: a subtree is a range.
    """
    rank = {name: v for v, name in enumerate(order)}
    earlier: list[list[int]] = [[] for _ in order]
    for scope in scopes:
        for below, above in itertools.pairwise(sorted([rank[name] for name in scope if name in rank])):
            earlier[above].append(below)
    parent, ancestor, size = [-1] * len(order), list(range(len(order))), [1] * len(order)
    for v, belows in enumerate(earlier):
        for u in belows:
            while ancestor[u] != u:
                ancestor[u], u = v, ancestor[u]
            if u != v:
                parent[u] = ancestor[u] = v
                size[v] += size[u]
    names, first = [""] * len(order), [0] * len(order)
    free_end = [0] * len(order) + [len(order)]  # the last entry serves the roots
    for v in reversed(range(len(order))):
        position = free_end[v] = free_end[parent[v]] - 1
        free_end[parent[v]] -= size[v]
        names[position], first[position] = order[v], position + 1 - size[v]
    return names, first


def least_degree_order(cliques: Sequence[Sequence[Hashable]]) -> dict[Hashable, list[Hashable]]:
    """Eliminate the vertices of any graph. Return them in that order, each with the neighbours that it then had."""
    vertices = list(dict.fromkeys(itertools.chain(*cliques)))
    number, graph = {vertex: v for v, vertex in enumerate(vertices)}, _Graph(len(vertices), 0, 0)
    for clique in cliques:
        graph.link([number[vertex] for vertex in clique])
    order, _ = graph.greedy(dict.fromkeys(range(len(vertices))))
    return {vertices[v]: [vertices[u] for u in graph.linked[v]] for v in order}

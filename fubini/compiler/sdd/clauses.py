"""Compilation in which PySDD takes the clauses, and the search takes the rest.

A *clause* is a formula with no reals. The other factors tie the variables into *groups*. The Booleans of each group
are one subtree of the vtree, so the SDD's decisions above those subtrees are sums of products of independent parts.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from fubini.circuits.builder import Builder
from fubini.circuits.nodes import ZERO, Node
from fubini.compiler.prepare.problem import Problem
from fubini.compiler.sdd.consistency import Sdd
from fubini.compiler.sdd.support import conjunction, import_pysdd, manager_of
from fubini.compiler.sdd.vtrees import Shape, balanced, shape_around
from fubini.compiler.search import Search
from fubini.model.logic import boolean, conjoin, disjoin, negate, truth
from fubini.model.rewriting import factorize
from fubini.model.terms import Term, variables
from fubini.runtime.budget import tick
from fubini.runtime.walk import Recursion, components, run


@dataclass(eq=False)
class _Group:
    """Some variables, and the factors that mention no others."""

    reals: list[str] = field(default_factory=list)
    booleans: list[str] = field(default_factory=list)
    factors: list[Term] = field(default_factory=list)


def compile_with_sdd(problem: Problem, builder: Builder) -> Node:
    """Return a circuit of a problem. Raise `FubiniError` if PySDD is not installed."""
    import_pysdd()  # even if this model can do without it
    groups, clauses = _split(problem)
    in_clauses = set(variables(*clauses)[1])
    searches: dict[Shape, Search] = {}
    parts = []
    for group in groups:
        search = Search(builder, group.factors, group.reals, group.booleans)
        if leaves := [boolean(name) for name in group.booleans if name in in_clauses]:
            searches[balanced(leaves)] = search
        else:
            parts.append(search.compile())
    if clauses:
        shape = shape_around(list(searches), clauses)
        manager, literals = manager_of(shape)
        folding = _Folding(builder, shape, searches, manager.true())
        parts.append(run(folding.circuit(conjunction(clauses, literals, manager), shape)))
    return builder.product(parts)


def _split(problem: Problem) -> tuple[list[_Group], list[Term]]:
    """Return the groups, and the clauses that span several. The constant factors are a group of their own."""
    scopes = [variables(factor) for factor in problem.factors]
    ties = [[*reals, *booleans] for f, (reals, booleans) in zip(problem.factors, scopes) if reals or not f.is_formula]
    numbers, groups = components([*zip(problem.variables), *ties]), defaultdict[int, _Group](_Group)
    group_of = {name: groups[numbers[name]] for name in problem.variables}
    for name, group in group_of.items():
        (group.reals if name in problem.box else group.booleans).append(name)
    constants, clauses = _Group(), list[Term]()
    for factor, (reals, booleans) in zip(problem.factors, scopes):
        home, *others = {group_of[name] for name in [*reals, *booleans]} or [constants]
        (clauses if others else home.factors).append(factor)
    return [constants, *groups.values()], clauses


class _Folding:
    """Turns the nodes of one SDD into circuits. `searches` has the search of each group, by its subtree."""

    def __init__(self, builder: Builder, shape: Shape, searches: dict[Shape, Search], true: Sdd) -> None:
        self.builder, self.searches, self.true = builder, searches, true
        self.leaves, self.positions = shape.leaves(), shape.positions()
        self.circuits: dict[tuple[int, Shape], Node] = {}
        self.formulas: dict[int, Term] = {}

    def circuit(self, node: Sdd, shape: Shape) -> Recursion[Node]:
        """Return the circuit of a node times the factors of all the groups in a subtree that holds it."""
        if node.is_false():
            return ZERO
        if (key := (node.id, shape)) not in self.circuits:
            tick()
            if shape in self.searches:
                self.circuits[key] = self.searches[shape].compile(factorize([(yield self._formula(node))]))
            else:
                (left, right), products = shape.children, []
                for prime, sub in self._elements(node, shape):
                    factors = (yield self.circuit(prime, left)), (yield self.circuit(sub, right))
                    products.append(self.builder.product(factors))
                self.circuits[key] = self.builder.sum(products)
        return self.circuits[key]

    def _elements(self, node: Sdd, shape: Shape) -> Sequence[tuple[Sdd, Sdd]]:
        """Return a node as disjoint pairs on the two sides of a subtree. A side that it skips is true."""
        if node.is_true():
            return [(node, node)]
        if offset := node.vtree().position() - self.positions[shape]:
            return [(node, self.true) if offset < 0 else (self.true, node)]
        return [(prime, sub) for prime, sub in node.elements() if not sub.is_false()]

    def _formula(self, node: Sdd) -> Recursion[Term]:
        if node.is_literal():
            leaf = self.leaves[abs(node.literal) - 1]
            return leaf if node.literal > 0 else negate(leaf)
        if not node.is_decision():
            return truth(bool(node.is_true()))
        if node.id not in self.formulas:
            tick()
            cases = []
            for prime, sub in node.elements():
                cases.append(conjoin([(yield self._formula(prime)), (yield self._formula(sub))]))
            self.formulas[node.id] = disjoin(cases)
        return self.formulas[node.id]

"""Decision diagrams for the factors that have no variable left to integrate."""

from collections.abc import Collection, Iterable
from typing import cast

from fubini.circuits.builder import Builder
from fubini.circuits.nodes import ONE, ZERO, Node
from fubini.compiler.residuals import Residuals, bits
from fubini.geometry.branches import Branch, whole_box
from fubini.geometry.smt import Theory
from fubini.model.logic import conjoin, ite, signed
from fubini.model.ranges import form_range
from fubini.model.terms import FALSE, TRUE, Add, And, Atom, Box, Call, Ite, Parameter, Polynomial, Power, Term
from fubini.model.variables import declare
from fubini.runtime.budget import tick
from fubini.runtime.walk import Recursion, postorder, run

_MAX_PRUNED = 8  # literals in a conjunction


class Diagrams:
    """Compiles terms over pinned reals into explicit nodes, in which every path is consistent but a polytope's."""

    def __init__(self, builder: Builder, residuals: Residuals, theory: Theory) -> None:
        self.builder, self.residuals, self.theory = builder, residuals, theory
        self.cache: dict[Term, Node] = {TRUE: ONE, FALSE: ZERO}

    def region(self, mask: int) -> Branch:
        """Return the whole box of the reals in a mask."""
        return whole_box([self.residuals.names[position] for position in bits(mask)], self.builder.box, self.theory)

    def compile(self, factors: Iterable[Term]) -> list[Node]:
        """Return nodes whose product is that of the factors. Formulas over the same reals are pruned together."""
        formulas: dict[int, list[Term]] = {}
        weights: list[Term] = []
        for factor in factors:
            (formulas.setdefault(self.residuals[factor], []) if factor.is_formula else weights).append(factor)
        terms = [group[0] if len(group) == 1 else conjoin(group) for group in formulas.values()]
        return [self.cache.get(term) or self._root(term) for term in terms + weights]

    def _root(self, term: Term) -> Node:
        mask, (leaf, holds) = self.residuals[term], signed(term)
        if term not in self.residuals.conditional:
            return self._plain(term)
        if type(leaf) is Atom and leaf.relation != "==":  # alone, it needs no polytope
            least, greatest = form_range(leaf.form, self.builder.box)
            if least < leaf.bound < greatest:
                node = self.cache[term] = self.builder.decision(leaf, *((ONE, ZERO) if holds else (ZERO, ONE)))
                return node
        node = self.cache[term] = self._polytope(term) or run(self._diagram(term, self.region(mask), {}))
        return node

    def _polytope(self, term: Term) -> Node | None:
        """Return a long conjunction of literals as one path. Pruning it would take a linear program for each."""
        literals = list(map(signed, term.args)) if type(term) is And else []
        if len(literals) <= _MAX_PRUNED or any(type(leaf) is not Atom for leaf, _ in literals):
            return None
        node = ONE
        for leaf, holds in reversed(literals):
            node = self.builder.decision(cast(Atom, leaf), *((node, ZERO) if holds else (ZERO, node)))
        return node

    def _plain(self, root: Term) -> Node:
        for term in postorder((root,), _operands, self.cache):
            self.cache[term] = self._arithmetic(term, [self.cache[arg] for arg in _operands(term)])
        return self.cache[root]

    def _arithmetic(self, term: Term, children: list[Node]) -> Node:
        if type(term) is Polynomial:
            return self.builder.polynomial(term)
        if type(term) is Parameter:
            return self.builder.parameter(term)
        if type(term) is Call:
            return self.builder.call(term)
        if type(term) is Power:
            return self.builder.power(children[0], term.exponent)
        return self.builder.sum(children) if type(term) is Add else self.builder.product(children)

    def _diagram(self, term: Term, region: Branch, done: dict[tuple[Term, Branch], Node]) -> Recursion[Node]:
        """Compile a conditional term within a region."""
        tick()
        atom = self.residuals.first_literal(term) if term.is_formula or type(term) in (Ite, Call) else None
        if type(atom) is Atom:
            sides = zip((TRUE, FALSE), region.split(atom))
            parts = [(self._given(term, atom, value), side) for value, side in sides if side]
        else:
            parts = [(arg, region) for arg in term.args]
        children = []
        for part in parts:
            if part[0] not in self.residuals.conditional:
                done[part] = self._plain(part[0])
            elif part not in done:
                done[part] = yield self._diagram(*part, done)
            children.append(done[part])
        if type(atom) is not Atom:
            return self._arithmetic(term, children)
        return children[0] if len(children) == 1 else self.builder.decision(atom, *children)

    def _given(self, term: Term, atom: Atom, value: Term) -> Term:
        """Settle an atom in a formula, or in the condition of a weight. In the branches, the region settles it."""
        formula = term.args[0] if type(term) is Ite and not term.is_formula else term
        if signed(formula)[0] is atom:
            residual = value if formula is atom else FALSE if value is TRUE else TRUE
        else:
            residual = self.residuals.condition(formula, {atom: value}, self.residuals[atom])
        residual = residual if formula is term else ite(residual, *term.args[1:])
        self.residuals[residual]
        return residual


def _operands(term: Term) -> tuple[Term, ...]:
    return () if type(term) is Call else term.args


def compile_explicit(term: Term, box: Box, integers: Collection[str] = ()) -> Node:
    """Return the diagram of a term over the variables of a box, apart from any circuit."""
    return Diagrams(Builder(declare(box)), Residuals(list(box), integers), Theory(box)).compile([term])[0]

"""The top-down search, whose trace is the circuit."""

import math
from collections.abc import Collection, Hashable, Iterable, Sequence

from flint import fmpq

from fubini.budget import tick
from fubini.circuits.builder import Builder
from fubini.circuits.nodes import ZERO, Node
from fubini.compiler.components import Component, Forest
from fubini.compiler.couplings import MAX_TIED_BY_WEIGHT, Couplings
from fubini.compiler.diagrams import Diagrams
from fubini.compiler.ordering import elimination_order, elimination_tree
from fubini.compiler.regions import Region
from fubini.compiler.residuals import Residuals
from fubini.compiler.smt import Theory
from fubini.compiler.strategy import Strategy
from fubini.model.arithmetic import linear, primitive, sign_test
from fubini.model.logic import boolean, negate, signed
from fubini.model.rewriting import factorize, rewrite
from fubini.model.terms import Atom, Boolean, Form, Term, subterms
from fubini.walk import Recursion, run


class Search:
    """Compiles a product of factors, alone or with further factors that reuse its components.

    The reals in `kept` are not integrated. With `narrow`, a small width counts above all else. Without `by_term`, no weight is
    split into its summands, so that every sum in the circuit is over disjoint events.
    """

    def __init__(
        self,
        builder: Builder,
        factors: Sequence[Term],
        reals: Sequence[str],
        booleans: Sequence[str],
        *,
        kept: Collection[str] = (),
        narrow: bool = False,
        by_term: bool = True,
    ) -> None:
        couplings = Couplings(factors, math.inf if not by_term else 2 if narrow else MAX_TIED_BY_WEIGHT)
        order, self.width = elimination_order(reals, booleans, couplings, kept, narrow)
        names, first = elimination_tree(order, couplings.scopes)
        self.builder, self.by_term = builder, by_term
        self.residuals = Residuals([*names, *kept])
        self.forest = Forest(self.residuals, first, factors)
        self.strategy = Strategy(self.residuals, couplings, booleans)
        self.diagrams = Diagrams(builder, self.residuals, Theory(builder.box))
        declared = {name: rank for rank, name in enumerate([*reals, *booleans])}
        self.rank = [declared[name] for name in names]
        self.cache: dict[Hashable, Node] = {}

    def compile(self, extra: Iterable[Term] = ()) -> Node:
        """Return the circuit of the factors times some more."""
        whole = self.forest.whole
        return run(self._branch(whole, [*whole.factors, *extra]))

    @property
    def size(self) -> int:
        """The number of terms and components that the search remembers."""
        return len(self.residuals) + len(self.cache)

    def suits(self, factors: Iterable[Term]) -> bool:
        """Tell whether further factors tie no reals that the order did not expect to be tied."""
        return all(
            self.strategy.are_tied(self.residuals[term])
            or (type(term) is Atom and term.form in self.strategy.long_sums)
            for term in subterms(*factors)
            if not term.args or (term.is_formula and not term.args[0].is_formula)
        )

    def _branch(self, component: Component, factors: Iterable[Term]) -> Recursion[Node]:
        """Compile a component's variables with other factors, which may fall into parts."""
        propagated = self.residuals.propagate(factors, component.free)
        if propagated is None:
            return ZERO
        nodes = yield from self._parts(Component(propagated, component.free, component.sealed))
        return self.builder.product(nodes)

    def _parts(self, component: Component) -> Recursion[list[Node]]:
        settled, parts = self.forest.split(component)
        nodes = self.diagrams.compile(settled) if settled else []
        if len(parts) > 1:  # in an order that every search shares, so that they share nodes too
            parts.sort(key=lambda part: self.rank[part.top])
        for part in parts:
            if nodes and nodes[-1] is ZERO:
                break
            key = (part.free, part.sealed, *sorted(part.factors, key=id))
            if key not in self.cache:
                self.cache[key] = yield self._solve(part)
            nodes.append(self.cache[key])
        return nodes

    def _solve(self, component: Component) -> Recursion[Node]:
        """Compile a connected component."""
        tick()
        opened = self._unseal(component, 1 << component.top)
        if opened is None:
            return ZERO
        if loose := self.strategy.loose(opened.factors):
            if step := self._take_apart(opened, loose):
                return (yield from step)
        factors, free, sealed = opened
        name, rest = self.residuals.names[opened.top], free ^ 1 << opened.top
        if not self.strategy.booleans >> opened.top & 1:
            return self.builder.integral(name, (yield from self._parts(Component(factors, rest, sealed))))
        branches = []
        for value in (True, False):
            residuals = self.residuals.decide(factors, boolean(name), value, free)
            branches.append((yield from self._branch(Component((), rest, sealed), residuals)))
        return self.builder.choice(name, *branches)

    def _unseal(self, component: Component, variables: int) -> Component | None:
        opened = self.forest.unseal(component, variables)
        if len(opened.factors) == len(component.factors):
            return opened
        factors = self.residuals.propagate(opened.factors, opened.free)
        return None if factors is None else Component(factors, opened.free, opened.sealed)

    def _take_apart(self, component: Component, loose: list[Term]) -> Recursion[Node] | None:
        """Return the step that the loose factors call for, if the next variable cannot simply be taken."""
        strategy = self.strategy
        if strategy.pinned_atom(loose, component.free):
            return self._decide_pinned(component, self.diagrams.region(self._pinned(component)))
        if literal := strategy.tree_root(loose, component.free):
            return self._decide(component, literal)
        for factor in loose if self.by_term else ():
            if summands := strategy.summands(factor, component.top):
                return self._distribute(component, factor, summands)
        if strategy.booleans >> component.top & 1:
            return None
        if form := strategy.long_sum(loose, component):
            return self._take_sum_apart(component, loose, form)
        atom = strategy.due_atom(loose, component)
        return self._decide(component, atom) if atom else None

    def _pinned(self, component: Component) -> int:
        mask = 0
        for factor in component.factors:
            mask |= self.residuals[factor]
        return mask & ~component.free

    def _decide_pinned(self, component: Component, region: Region) -> Recursion[Node]:
        """Decide the atoms on pinned reals. The region prunes only these decisions, never a cached component."""
        tick()
        atom = self.strategy.pinned_atom(self.strategy.loose(component.factors), component.free)
        if atom is None:
            return (yield from self._branch(component, component.factors))
        branches = []
        for value, side in zip((True, False), region.split(atom)):
            if side:
                factors = self.residuals.decide(component.factors, atom, value, component.free)
                branches.append((yield self._decide_pinned(component._replace(factors=factors), side)))
        return branches[0] if len(branches) == 1 else self.builder.decision(atom, *branches)

    def _decide(self, component: Component, literal: Term) -> Recursion[Node]:
        """Branch on a literal with free variables. It stays as a factor until they are taken."""
        values = (True, False) if type(literal) is Boolean else self._consistent(component, literal)
        branches = []
        for value in values:
            factors = self.residuals.decide(component.factors, literal, value, component.free)
            if len(values) > 1:
                factors.append(literal if value else negate(literal))
            branches.append((yield from self._branch(component, factors)))
        return self.builder.sum(branches)

    def _consistent(self, component: Component, atom: Term) -> tuple[bool, ...]:
        """Return the values that an atom can take, given the component's literals on its free reals."""
        assert type(atom) is Atom
        masks = self.residuals
        near, reals, literals = masks[atom] & component.free, masks[atom], []
        for factor in component.factors:
            leaf, value = signed(factor)
            if type(leaf) is Atom and masks[leaf] & near:
                literals.append((leaf, value))
                reals |= masks[leaf]
        region: Region | None = self.diagrams.region(reals)
        for leaf, value in literals:
            region = region and region.split(leaf)[not value]
        return tuple([value for value, side in zip((True, False), region.split(atom)) if side]) if region else ()

    def _distribute(self, component: Component, factor: Term, summands: Iterable[Sequence[Term]]) -> Recursion[Node]:
        others = list(component.factors)
        others.remove(factor)
        branches = []
        for summand in summands:
            branches.append((yield from self._branch(component, others + factorize(summand))))
        return self.builder.sum(branches)

    def _take_sum_apart(self, component: Component, loose: list[Term], form: Form) -> Recursion[Node] | None:
        """Return a step towards a convolution of the free reals of a long sum, or None if they are tied."""
        masks = self.residuals
        summed = masks.mask([name for name, _ in form]) & component.free
        if summed & component.sealed:
            opened = self.forest.unseal(component, summed)
            return self._branch(opened, opened.factors)
        atoms = {f: atom for f in loose for atom in self.strategy.sum_atoms(f) if atom.form == form}
        for factor, atom in atoms.items():
            if any(
                masks[t] & component.free and getattr(t, "form", None) != form for t in subterms(factor) if not t.args
            ):
                return self._decide(component, atom)
        others = [factor for factor in component.factors if factor not in atoms]
        settled, parts = self.forest.split(component._replace(factors=others))
        if all((part.free & summed).bit_count() == 1 and not self._pinned(part) for part in parts):
            return self._convolve(form, list(atoms), settled, parts, summed)
        for factor in loose:
            if factor not in atoms and factor in masks.conditional and (masks[factor] & summed).bit_count() > 1:
                return self._decide(component, masks.first_literal(factor))
        return None

    def _convolve(
        self, form: Form, on_sum: list[Term], settled: list[Term], parts: list[Component], summed: int
    ) -> Recursion[Node]:
        """Integrate independent parts into the density of their sum, and then the factors `on_sum` against it."""
        densities = {}
        for factors, free, sealed in parts:
            nodes = yield from self._parts(Component(factors, free & ~summed, sealed))
            densities[self.residuals.names[(free & summed).bit_length() - 1]] = self.builder.product(nodes)
        inner, unit = primitive([(name, fmpq(a)) for name, a in form if name in densities])
        total = self.builder.sum_variable(inner)
        self.residuals.declare(total)
        outer = [(total, unit), *[(name, fmpq(a)) for name, a in form if name not in densities]]

        def in_terms_of_total(leaf: Term) -> Term:
            on_form = type(leaf) is Atom and leaf.form == form
            return sign_test(linear(outer, -leaf.bound), leaf.relation) if on_form else leaf  # type: ignore[attr-defined]

        convolution = self.builder.convolution(inner, [densities[name] for name, _ in inner])
        factors = self.diagrams.compile([*rewrite(on_sum, in_terms_of_total), *settled])
        return self.builder.integral(total, [convolution, *factors])

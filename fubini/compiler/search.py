"""The top-down search, whose trace is the circuit."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence

from fubini.circuits.builder import Builder
from fubini.circuits.nodes import ZERO, Node
from fubini.compiler.blocks import unfolded
from fubini.compiler.components import LONG_SUM, Component, Forest
from fubini.compiler.couplings import MAX_TIED_BY_WEIGHT, Couplings
from fubini.compiler.diagrams import Diagrams
from fubini.compiler.halves import halves, with_choices
from fubini.compiler.ordering import Preferences, elimination_order, elimination_tree
from fubini.compiler.residuals import Residuals
from fubini.compiler.strategy import Strategy, is_open
from fubini.compiler.sums import in_terms_of, part_of, powered_form
from fubini.geometry.branches import Branch
from fubini.geometry.smt import Theory
from fubini.model.arithmetic import add
from fubini.model.logic import boolean, negate, signed
from fubini.model.rewriting import factorize
from fubini.model.terms import Add, Atom, Call, Comparison, Form, Term, subterms
from fubini.runtime.budget import tick
from fubini.runtime.walk import Recursion, in_groups, run


class Search:
    """Compiles a product of factors, alone or with further factors that reuse its components.

    The reals in `kept` are not integrated. With `narrow`, a small width counts above all else. Without
    `by_term`, no weight is split into its summands, so that every sum in the circuit is over disjoint events.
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
        preferences: Preferences | None = None,
        convolves: bool = True,
    ) -> None:
        sizes = preferences.sizes if preferences else None
        max_tied = (1 if narrow else MAX_TIED_BY_WEIGHT) if by_term else math.inf
        factors, self.disjoint = with_choices(unfolded(factors))
        couplings = Couplings(factors, max_tied, None if convolves else sizes)
        order, self.width, self.bits = elimination_order(reals, booleans, couplings, kept, narrow, preferences)
        names, first = elimination_tree(order, couplings.scopes)
        self.builder, self.by_term, self.convolves = builder, by_term, convolves
        self.long_sums = couplings.long_sums
        self.residuals = Residuals([*names, *kept], sizes or ())
        self.forest = Forest(self.residuals, first, factors)
        self.strategy = Strategy(self.residuals, couplings, booleans)
        self.diagrams = Diagrams(builder, self.residuals, Theory(builder.box))
        declared = {name: rank for rank, name in enumerate([*reals, *booleans])}
        self.rank = [declared[name] for name in names]
        self.cache: dict[Hashable, Node] = {}
        self._spread_sums: set[Term] = set()  # the long sums among the further factors
        self._entangled = 0  # the variables of formulas whose halves other factors have been found to join

    def compile(self, extra: Sequence[Term] = ()) -> Node:
        """Return the circuit of the factors times some more."""
        self.strategy.long_sums = self.long_sums | self._new_sums(extra)
        whole, extra = self.forest.whole, list(map(self.forest.nested, unfolded(extra)))
        self._spread_sums = {factor for factor in extra if type(factor) is Add and len(factor.args) >= LONG_SUM}
        return run(self._branch(whole._replace(factors=()), [*whole.factors, *extra]))

    @property
    def size(self) -> int:
        """The number of terms and components that the search remembers."""
        return len(self.residuals) + len(self.cache)

    def suits(self, factors: Sequence[Term]) -> bool:
        """Tell whether further factors tie no reals that the order did not expect to be tied."""
        sums = self.long_sums | self._new_sums(factors)
        return all(
            self.strategy.are_tied(self.residuals[term]) or (type(term) is Atom and term.form in sums)
            for term in subterms(*factors)
            if not term.args or type(term) in (Comparison, Call)
        )

    def _new_sums(self, factors: Sequence[Term]) -> dict[Form, None]:
        """Return the long sum in further factors, if there is one and no order could serve it better."""
        if self.long_sums or self.strategy.ties or not self.convolves:
            return {}
        forms = {atom.form: None for factor in factors for atom in self.residuals.atoms(factor) if len(atom.form) > 2}
        return forms if len(forms) == 1 else {}

    def _branch(self, component: Component, new: Sequence[Term]) -> Recursion[Node]:
        """Compile a component with some new factors, after which it may fall into parts."""
        factors = self.residuals.propagate(component.factors, new, component.free)
        if factors is None:
            return ZERO
        return self.builder.product((yield from self._parts(Component(factors, component.free, component.sealed))))

    def _parts(self, component: Component) -> Recursion[list[Node]]:
        settled, parts = self.forest.split(component)
        nodes = self.diagrams.compile(settled) if settled else []
        if len(parts) > 1:  # in an order that every search shares, so that they share nodes too
            parts.sort(key=lambda part: self.rank[part.top])
        for part in parts:
            if nodes and nodes[-1] is ZERO:
                break
            if (node := self.cache.get(key := part.key)) is None:
                node = self.cache[key] = yield self._solve(part)
            nodes.append(node)
        return nodes

    def _solve(self, component: Component) -> Recursion[Node]:
        """Compile a connected component."""
        tick()
        opened = self._unseal(component)
        if opened is None:
            return ZERO
        if (loose := self.strategy.loose(opened.factors)) and (step := self._take_apart(opened, loose)):
            return (yield from step)
        factors, free, sealed = opened
        name, rest = self.residuals.names[opened.top], free ^ 1 << opened.top
        if not self.strategy.booleans >> opened.top & 1:
            return self.builder.integral(name, (yield from self._parts(Component(factors, rest, sealed))))
        branches = []
        for value in (True, False):
            old, new = self.residuals.decide(factors, boolean(name), value, free)
            branches.append((yield from self._branch(Component(old, rest, sealed), new)))
        return self.builder.choice(name, *branches)

    def _unseal(self, component: Component) -> Component | None:
        """Release the factors of the next variable."""
        released, sealed = self.forest.unseal(component.sealed, 1 << component.top)
        factors = self.residuals.propagate(component.factors, released, component.free)
        return None if factors is None else Component(factors, component.free, sealed)

    def _take_apart(self, component: Component, loose: list[Term]) -> Recursion[Node] | None:
        """Return the step that the loose factors call for, if the next variable cannot simply be taken."""
        strategy = self.strategy
        if literal := strategy.guard(loose, component.free):
            return self._decide(component, literal)
        if strategy.pinned_atom(loose, component.free):
            return self._decide_pinned(component, (), self.diagrams.region(self._pinned(component)))
        if literal := strategy.tree_root(loose, component.free):
            return self._decide(component, literal)
        for factor in loose:
            if factor.is_formula and (step := self._halve(component, factor)):
                return step
        form = strategy.long_sum(loose, component)
        if form and form in map(powered_form, loose) and (step := self._take_sum_apart(component, loose, form)):
            return step
        for factor in loose if self.by_term else ():
            if factor in self._spread_sums:
                return self._spread(component, factor)
            if summands := strategy.summands(factor, component.top, self.builder.box):
                return self._distribute(component, factor, summands)
        if strategy.booleans >> component.top & 1:
            return None
        if form:
            return self._take_sum_apart(component, loose, form)
        atom = strategy.due_atom(loose, component)
        return self._decide(component, atom) if atom else None

    def _halve(self, component: Component, factor: Term) -> Recursion[Node] | None:
        """Return the step that splits a wide formula into cases, if nothing else holds its halves together."""
        masks, (factors, free, sealed) = self.residuals, component
        mask = masks[factor] & free
        if not mask & ~self._entangled or not (found := halves(factor, masks, free, self.disjoint)):
            return None
        released, still_sealed = self.forest.unseal(sealed, mask)
        if others := [other for other in (*factors, *released) if other is not factor]:
            _, parts = self.forest.split(Component([*others, *found.sides], free, still_sealed))
            if any(not mask & ~part.free for part in parts):
                self._entangled |= mask
                return None
        if still_sealed != sealed:
            return self._branch(component._replace(sealed=still_sealed), released)
        return self._distribute(component, factor, found.cases)

    def _pinned(self, component: Component) -> int:
        mask = 0
        for factor in component.factors:
            mask |= self.residuals[factor]
        return mask & ~component.free

    def _decide_pinned(self, component: Component, new: Sequence[Term], region: Branch) -> Recursion[Node]:
        """Decide the atoms on pinned reals. The region prunes only these decisions, never a cached component."""
        tick()
        atom = self.strategy.pinned_atom(self.strategy.loose([*component.factors, *new]), component.free)
        if atom is None:
            return (yield from self._branch(component, new))
        branches = []
        for value, side in zip((True, False), region.split(atom)):
            if side:
                old, changed = self.residuals.decide(component.factors, atom, value, component.free)
                changed += itertools.chain(*self.residuals.decide(new, atom, value, component.free))
                branches.append((yield self._decide_pinned(component._replace(factors=old), changed, side)))
        return branches[0] if len(branches) == 1 else self.builder.decision(atom, *branches)

    def _decide(self, component: Component, literal: Term) -> Recursion[Node]:
        """Branch on a literal with free variables. It stays as a factor until they are taken."""
        values = self._consistent(component, literal) if type(literal) is Atom else (True, False)
        branches = []
        for value in values:
            if len(values) > 1:
                old, new = component.factors, [literal if value else negate(literal)]
            else:
                old, new = self.residuals.decide(component.factors, literal, value, component.free)
            branches.append((yield from self._branch(component._replace(factors=old), new)))
        return self.builder.sum(branches)

    def _consistent(self, component: Component, atom: Atom) -> tuple[bool, ...]:
        """Return the values that an atom can take, given the component's literals on its free reals."""
        masks = self.residuals
        near, reals, literals = masks[atom] & component.free, masks[atom], []
        for factor in component.factors:
            leaf, value = signed(factor)
            if type(leaf) is Atom and masks[leaf] & near:
                literals.append((leaf, value))
                reals |= masks[leaf]
        region: Branch | None = self.diagrams.region(reals)
        for leaf, value in literals:
            region = region and region.split(leaf)[not value]
        return tuple([value for value, side in zip((True, False), region.split(atom)) if side]) if region else ()

    def _distribute(self, component: Component, factor: Term, summands: Iterable[Sequence[Term]]) -> Recursion[Node]:
        others = list(component.factors)
        others.remove(factor)
        branches = []
        for summand in summands:
            branches.append((yield from self._branch(component._replace(factors=others), factorize(summand))))
        return self.builder.sum(branches)

    def _spread(self, component: Component, total: Term) -> Recursion[Node]:
        """Compile a long sum times the other factors, so that each term meets only the part that it is about.

        For parts with the values p and q, and P and Q with their terms, the whole is P q + p Q, as in a derivative.
        """
        self._spread_sums.remove(total)
        others, terms, product = list(component.factors), Counter(total.args), self.builder.product
        others.remove(total)
        settled, parts = self.forest.split(component._replace(factors=[*others, *total.args]))
        pairs = []
        for part in [Component(settled, 0, 0), *parts]:
            own = (factors := Counter(part.factors)) & terms
            rest = part._replace(factors=list((factors - own).elements()))
            with_terms = yield from self._branch(rest, factorize([add(own.elements())]))
            pairs.append((product((yield from self._parts(rest))), with_terms))

        def join(pair: list[tuple[Node, Node]]) -> tuple[Node, Node]:
            (p, with_p), (q, with_q) = pair
            return product([p, q]), self.builder.sum([product([with_p, q]), product([p, with_q])])

        return in_groups(pairs, join)[1]

    def _take_sum_apart(self, component: Component, loose: list[Term], form: Form) -> Recursion[Node] | None:
        """Return a step towards a convolution of the free reals of a long sum, or None if they are tied."""
        masks = self.residuals
        summed = masks.mask([name for name, _ in form]) & component.free
        if summed & component.sealed:
            released, sealed = self.forest.unseal(component.sealed, summed)
            return self._branch(component._replace(sealed=sealed), released)
        atoms = {f: atom for f in loose for atom in self.strategy.sum_atoms(f) if atom.form == form}
        for factor, atom in atoms.items():
            leaves = (term for term in subterms(factor) if not term.args and masks[term] & component.free)
            if any(type(leaf) is not Atom or leaf.form != form for leaf in leaves):
                return self._decide(component, atom)
        on_sum = [factor for factor in component.factors if factor in atoms or powered_form(factor) == form]
        others = [factor for factor in component.factors if factor not in on_sum]
        settled, parts = self.forest.split(component._replace(factors=others))
        if all((part.free & summed).bit_count() == 1 and not self._pinned(part) for part in parts):
            return self._convolve(form, on_sum, settled, parts, summed)
        for factor in filter(is_open, loose):
            if factor not in atoms and factor in masks.conditional and (masks[factor] & summed).bit_count() > 1:
                return self._decide(component, masks.first_literal(factor))
        return None

    def _convolve(
        self, form: Form, on_sum: list[Term], settled: list[Term], parts: list[Component], summed: int
    ) -> Recursion[Node]:
        """Integrate independent parts into the density of their sum, and then the factors `on_sum` against it."""
        densities = {}
        for part in parts:
            (factors, free, sealed), key = part, (part.key, part.free & summed)
            if key not in self.cache:
                self.cache[key] = self.builder.product(
                    (yield from self._parts(Component(factors, free & ~summed, sealed)))
                )
            densities[self.residuals.names[(free & summed).bit_length() - 1]] = self.cache[key]
        inner = part_of(form, frozenset(densities))
        total = self.builder.sum_variable(inner)
        self.residuals.declare(total)
        convolution = self.builder.convolution(inner, [densities[name] for name, _ in inner])
        weights = self.diagrams.compile([*in_terms_of(total, inner, form, tuple(on_sum)), *settled])
        return self.builder.integral(total, [convolution, *weights])

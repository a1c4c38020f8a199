"""What the search should do before it pins the next real.

A factor is *tight* if its reals are tied anyway, so that carrying it until they are pinned adds no width. The other,
*loose*, factors hold a component together by Boolean structure or by a sum, and are taken apart first.
"""

import math
from collections.abc import Iterable, Sequence

from flint import fmpq

from fubini.compiler.components import Component
from fubini.compiler.couplings import Couplings
from fubini.compiler.residuals import Residuals, bits
from fubini.model.arithmetic import linear, power
from fubini.model.logic import boolean, signed
from fubini.model.polynomials import expand
from fubini.model.ranges import frame
from fubini.model.rewriting import substitute
from fubini.model.terms import Add, Atom, Box, Form, Ite, Monomial, Polynomial, Power, Term

_MAX_CARRIED_BOOLEANS = 4  # in a tight factor, which can leave 2**n different residuals for the cache to tell apart


def is_open(factor: Term) -> bool:
    """Tell whether a factor is more than a literal. Deciding a literal that is a factor would drop it."""
    return bool(signed(factor)[0].args)


class Strategy:
    """The choices of the search that depend on the shapes of the factors."""

    def __init__(self, residuals: Residuals, couplings: Couplings, booleans: Iterable[str]) -> None:
        self.residuals, self.long_sums = residuals, dict(couplings.long_sums)
        self.booleans = residuals.mask(booleans)
        self.ties, self._masses = self._neighbours(couplings.ties), self._neighbours(couplings.masses)
        self._loose: dict[Term, bool] = {}

    def _neighbours(self, groups: Iterable[Iterable[str]]) -> dict[int, int]:
        """Return for each variable the union of its groups."""
        found: dict[int, int] = {}
        for mask in map(self.residuals.mask, groups):
            for position in bits(mask):
                found[position] = found.get(position, 0) | mask
        return found

    def are_tied(self, mask: int) -> bool:
        """Tell whether the reals in a mask are all tied to each other."""
        reals = mask ^ mask & self.booleans
        return reals.bit_count() < 2 or all(self.ties.get(position, 0) & reals == reals for position in bits(reals))

    def loose(self, factors: Iterable[Term]) -> list[Term]:
        """Return the loose factors. So are those with many Booleans, whose residuals may all differ."""
        found = []
        for factor in factors:
            if (is_loose := self._loose.get(factor)) is None:
                many = ((mask := self.residuals[factor]) & self.booleans).bit_count() > _MAX_CARRIED_BOOLEANS
                is_loose = self._loose[factor] = many or not self.are_tied(mask)
            if is_loose:
                found.append(factor)
        return found

    def guard(self, loose: Iterable[Term], free: int) -> Term | None:
        """Return a Boolean of a formula on reals that a point mass may make equal.

        Such a formula applies only where that mass does not. Deciding its atoms first would cut through the mass.
        """
        for factor in loose if self._masses else ():
            mask = self.residuals[factor]
            if factor.is_formula and (booleans := mask & free & self.booleans):
                reals = mask & ~self.booleans
                if any((self._masses.get(position, 0) & reals).bit_count() > 1 for position in bits(reals)):
                    return boolean(self.residuals.names[booleans.bit_length() - 1])
        return None

    def tree_root(self, loose: Iterable[Term], free: int) -> Term | None:
        """Return the first literal of a decision tree, which stays a tree if it is decided in its own order."""
        for factor in loose:
            if type(factor) is Ite and (self.residuals[factor] & free).bit_count() > 2:
                return self.residuals.first_literal(factor)
        return None

    def sum_atoms(self, factor: Term) -> list[Atom]:
        """Return the atoms on long sums in a factor."""
        atoms = self.residuals.atoms(factor) if self.long_sums else ()
        return [atom for atom in atoms if len(atom.form) > 2 and atom.form in self.long_sums]

    def long_sum(self, loose: Iterable[Term], component: Component) -> Form | None:
        """Return a long sum over the next real and at least one more that is free."""
        for factor in loose if self.long_sums else ():
            for atom in self.sum_atoms(factor):
                free = self.residuals[atom] & component.free
                if free >> component.top and free.bit_count() > 1:
                    return atom.form
        return None

    def summands(self, factor: Term, top: int, box: Box) -> Sequence[Sequence[Term]]:
        """Write a loose weight on the variable `top` as a sum of products that are less so, if it is a sum.

        A polynomial goes by powers of the real's distance from its origin, since far from zero its own would cancel.
        """
        if factor.is_formula or not self.residuals[factor] >> top & 1:
            return ()
        if type(factor) is Add:
            return [(arg,) for arg in factor.args]
        if type(factor) is Power:
            return [(factor.args[0], power(factor.args[0], factor.exponent - 1))]
        if type(factor) is not Polynomial:
            return ()
        name = self.residuals.names[top]
        if origin := frame(box[name])[0]:
            factor = expand(substitute([factor], {name: linear([(name, 1)], origin)})[0], math.inf) or factor
        by_power: dict[int, dict[Monomial, fmpq]] = {}
        for monomial, coefficient in factor.coefficients.items():
            rest = tuple([pair for pair in monomial if pair[0] != name])
            by_power.setdefault(dict(monomial).get(name, 0), {})[rest] = coefficient
        return [(power(linear([(name, 1)], -origin), k), Polynomial(rest)) for k, rest in by_power.items()]

    def pinned_atom(self, loose: Iterable[Term], free: int) -> Atom | None:
        """Return an atom of a loose factor that has only pinned reals."""
        for factor in loose:
            if self.residuals[factor] & ~free:
                for atom in self.residuals.atoms(factor):
                    if not self.residuals[atom] & free:
                        return atom
        return None

    def due_atom(self, loose: Sequence[Term], component: Component) -> Atom | None:
        """Return an atom that would carry a pinned real past the next one, unless it is decided first."""
        masks, (factors, free, _) = self.residuals, component
        next_real = 1 << component.top
        later = free ^ next_real
        spanning = [factor for factor in loose if masks[factor] & later and is_open(factor)]
        tight = set(factors).difference(loose) if spanning else ()
        pinned_later = any(masks[factor] & ~free and masks[factor] & later for factor in tight)
        for factor in spanning:
            if pinned_later:
                if atom := max(masks.atoms(factor), key=lambda atom: masks[atom] & free, default=None):
                    return atom
            elif masks[factor] & ~free and masks[factor] & next_real:
                for atom in masks.atoms(factor):
                    if masks[atom] & free == next_real:
                        return atom
        return None

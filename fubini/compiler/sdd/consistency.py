"""The assignments to some atoms that are consistent in the theory, as an SDD."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, product
from operator import itemgetter
from typing import Any, TypeAlias

from flint import fmpq

from fubini.compiler.prepare.problem import normalize
from fubini.geometry.smt import Literal, Theory
from fubini.model.arithmetic import add, linear, scale
from fubini.model.comparisons import sign_test
from fubini.model.logic import signed
from fubini.model.terms import FALSE, Atom, Box, Term, own_reals
from fubini.runtime.budget import tick
from fubini.runtime.walk import Recursion, components, run

Sdd: TypeAlias = Any
"""A `pysdd.sdd.SddNode`."""
_Step: TypeAlias = tuple[fmpq, Sdd]


def consistent_part(support: Sdd, atoms: Mapping[Atom, Sdd], box: Box, order: Sequence[str]) -> Sdd:
    """Return the models of `support` whose cell has an interior in the box. `atoms` gives each atom's SDD literal."""
    rank = {name: position for position, name in enumerate(order)}
    for group in _groups(list(atoms)):
        literals = {atom: atoms[atom] for atom in group}
        if all(len(atom.form) <= 2 for atom in group):
            support = _Elimination(support, literals, box, rank).support
        else:
            support = _by_enumeration(support, literals, box)
    return support


def _groups(atoms: Sequence[Atom]) -> list[list[Atom]]:
    """Split atoms into groups that share no real."""
    home, groups = components(map(own_reals, atoms)), defaultdict(list)
    for atom in atoms:
        groups[home[atom.form[0][0]]].append(atom)
    return list(groups.values())


def _by_enumeration(support: Sdd, literals: Mapping[Atom, Sdd], box: Box) -> Sdd:
    theory, atoms = Theory(box), list(literals)

    def cells(path: list[Literal], rest: Sdd) -> Recursion[Sdd]:
        if len(path) == len(atoms):
            return rest
        atom, found = atoms[len(path)], rest.manager.false()
        for holds, literal in ((True, literals[atom]), (False, ~literals[atom])):
            if not (part := rest & literal).is_false() and theory.has_interior([*path, (atom, holds)]):
                found |= yield cells([*path, (atom, holds)], part)
        return found

    return run(cells([], support))


class _Elimination:
    """Fourier-Motzkin elimination for all assignments at once: each inequality has the SDD of those that derive it.

    Inequalities on two reals combine into others on two reals, so on a tree they stay few.
    """

    def __init__(self, support: Sdd, literals: Mapping[Atom, Sdd], box: Box, rank: Mapping[str, int]) -> None:
        self.support, self.box, self.rank = support, box, rank
        # Each inequality waits for the first of its reals to go, and limits that real from above or from below.
        self.waiting: defaultdict[tuple[str, bool], dict[Atom, Sdd]] = defaultdict(dict)
        for atom, literal in literals.items():
            self._record(atom, True, literal)
            self._record(atom, False, ~literal)
        for name in sorted({name for atom in literals for name in own_reals(atom)}, key=rank.__getitem__):
            self._eliminate(name)

    def _record(self, atom: Atom, holds: bool, guard: Sdd) -> None:
        name, slope = min(atom.form, key=lambda summand: self.rank[summand[0]])
        known = self.waiting[name, holds == (slope > 0)]
        known[atom] = known[atom] | guard if atom in known else guard

    def _eliminate(self, name: str) -> None:
        (floors, below), (ceilings, above) = self._limits(name, False), self._limits(name, True)
        for floor, guard in floors:  # the ceilings' guards grow, so one clash for each floor covers the rest
            tick()
            if clashes := bisect_right(ceilings, -floor, key=itemgetter(0)):
                self.support &= ~(guard & ceilings[clashes - 1][1])
        lows = [(linear([(name, -1)], -limit), guard) for limit, guard in self._ladder(floors)]
        highs = [(linear([(name, 1)], -limit), guard) for limit, guard in self._ladder(ceilings)]
        for (low, low_guard), (high, high_guard) in chain(product(below, highs + above), product(lows, above)):
            tick()
            derived, holds = signed(normalize([sign_test(add((low, high)), "<")], self.box)[0])
            if derived is FALSE:
                self.support &= ~(low_guard & high_guard)
            elif type(derived) is Atom:
                self._record(derived, holds, low_guard & high_guard)

    def _limits(self, name: str, above: bool) -> tuple[list[_Step], list[tuple[Term, Sdd]]]:
        """Return the constants that the real, or its negative, stays under; and the other expressions, under 0."""
        way = fmpq(1 if above else -1)
        steps, others = [(way * self.box[name][above], self.support.manager.true())], list[tuple[Term, Sdd]]()
        for atom, guard in self.waiting.pop((name, above), {}).items():
            if len(atom.form) == 1:
                steps.append((way * atom.bound, guard))
            else:
                others.append((scale(linear(atom.form, -atom.bound), way / dict(atom.form)[name]), guard))
        return self._ladder(steps), others

    def _ladder(self, steps: list[_Step]) -> list[_Step]:
        """Return the limits that can be the tightest, in order, each guarded by itself or any tighter one."""
        ladder, reached, rest = [], self.support.manager.false(), self.support
        for limit, guard in sorted(steps, key=itemgetter(0)):
            tick()
            if (looser := rest & ~guard).id != rest.id:
                reached, rest = reached | guard, looser
                ladder.append((limit, reached))
        return ladder

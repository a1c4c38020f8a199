"""Interval propagation: bounds that follow from one formula at a time."""

import functools
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from flint import fmpq

from fubini.compiler.prepare.equations import unfold
from fubini.compiler.prepare.extremes import summands_of
from fubini.model.arithmetic import constant, scale
from fubini.model.cases import branches
from fubini.model.comparisons import compare
from fubini.model.ranges import value_range
from fubini.model.terms import And, Atom, Comparison, Ite, Not, Or, Term, Truth, Xor, subterms, variables
from fubini.model.variables import INFINITE, is_infinite
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

Direction: TypeAlias = tuple[str, int]
"""A real and a direction, 1 or -1."""
Limits: TypeAlias = dict[Direction, fmpq]
"""Says that `direction * real <= limit`."""
Signed: TypeAlias = tuple[Term, bool]

_MAX_UPDATES = 4  # of one side, since a cycle of constraints can tighten it for ever
_MAX_CONDITIONS = 4  # in a comparison that is taken case by case, as abs(x) + abs(y) <= 1 is


class Propagator:
    """Finds limits for the sides that have none, outside which the formulas hold only on a null set.

    Unless it is to `keep` the limits that it is given, it tightens those too.
    """

    def __init__(self, formulas: Sequence[Term], limits: Limits, keep: bool = True) -> None:
        self.formulas, self.limits, self._given = formulas, limits, set(limits if keep else ())
        self.reals = [variables(formula)[0] for formula in formulas]
        self.mentions: defaultdict[str, list[int]] = defaultdict(list)
        for index, names in enumerate(self.reals):
            for name in names:
                self.mentions[name].append(index)
        self._updates = Counter[Direction]()
        self._cases = functools.cache(_cases)  # a formula is visited for each new limit, and unfolding it is slow

    def propagate(self, indices: Iterable[int]) -> bool:
        """Update the limits, starting from these formulas. Return False if the formulas turn out to have no measure."""
        queued = set(indices)
        queue = sorted([(len(self.reals[index]), index) for index in queued])  # wide formulas wait for narrow ones
        while queue:
            _, index = heapq.heappop(queue)
            queued.remove(index)
            if (implied := self._implied(self.formulas[index])) is None:
                return False
            for side, limit in implied.items():
                if side not in self.limits or (limit < self.limits[side] and self._updates[side] < _MAX_UPDATES):
                    self.limits[side] = limit
                    self._updates[side] += 1
                    for other in set(self.mentions[side[0]]) - queued:
                        queued.add(other)
                        heapq.heappush(queue, (len(self.reals[other]), other))
        return True

    def _implied(self, formula: Term) -> Limits | None:
        """Return the limits that a formula implies, or None if it has no measure."""
        implied: dict[Signed, Limits | None] = {}
        for term, holds in postorder([(formula, True)], lambda s: [part for case in self._cases(*s) for part in case]):
            tick()
            if type(term) is Atom:
                implied[term, holds] = self._implied_by_atom(term, holds)
            else:
                implied[term, holds] = _hull(
                    [_meet([implied[part] for part in case]) for case in self._cases(term, holds)]
                )
        return implied[formula, True]

    def _implied_by_atom(self, atom: Atom, holds: bool) -> Limits | None:
        """Limit each term of `sum(a[i] * x[i]) <= bound` by the bound less the least values of all the others."""
        if atom.relation == "==":
            return None if holds else {}
        sign = 1 if holds else -1
        summands = [(name, sign if a > 0 else -sign, abs(a)) for name, a in atom.form]
        least = {name: -a * self.limits[name, -way] for name, way, a in summands if (name, -way) in self.limits}
        slack, unlimited = sign * atom.bound - sum(least.values()), len(summands) - len(least)
        if not unlimited and slack <= 0:
            return None
        return {
            (name, way): (slack + least.get(name, 0)) / a
            for name, way, a in summands
            if unlimited == (name not in least) and (name, way) not in self._given
        }


def _cases(term: Term, holds: bool) -> list[list[Signed]]:
    """Return the ways in which a formula can have a truth value, each as the values that its arguments then have."""
    if type(term) is Not:
        return [[(term.args[0], not holds)]]
    if isinstance(term, And | Or):
        parts = [(arg, holds) for arg in term.args]
        return [parts] if holds == (type(term) is And) else [[part] for part in parts]
    if type(term) is Comparison and sum([type(part) is Ite for part in subterms(term)]) <= _MAX_CONDITIONS:
        return [[(unfold(term), holds)]]
    if type(term) is Comparison and (term.relation != "==" or holds):
        return [[(each, True) for each in _on_summands(scale(term.args[0], fmpq(1 if holds else -1)))]]
    if type(term) is Ite:
        return [[(term.args[0], True), (term.args[1], holds)], [(term.args[0], False), (term.args[2], holds)]]
    if type(term) is Xor:
        return [[(term.args[0], value), (term.args[1], value != holds)] for value in (True, False)]
    return [] if type(term) is Truth and term.value != holds else [[]]


def _on_summands(total: Term) -> list[Term]:
    """Return what `total <= 0` says of each summand if all the others are at their least, as abs(x) is at zero."""
    parts, number = summands_of(total)
    summands = list(map(scale, parts, parts.values())) if len(parts) > 1 else []
    least = {term: low for term in summands if (low := _least(term)) is not None}
    if len(least) < len(summands):
        return []
    slack = -number - sum(least.values())
    return [compare(term, "<=", constant(slack + low)) for term, low in least.items()]


def _least(summand: Term) -> fmpq | None:
    """Return the least value of a piecewise-linear function of one real, if it has one and few pieces."""
    reals, booleans = variables(summand)
    if len(reals) != 1 or booleans or not (cases := branches(summand, 2**_MAX_CONDITIONS)):
        return None
    values = []
    for guard, value in cases:
        limits: Limits = {}
        if Propagator([guard], limits).propagate([0]):
            box = {reals[0]: (-limits.get((reals[0], -1), INFINITE), limits.get((reals[0], 1), INFINITE))}
            values.append(value_range(value, box)[0])
    return None if is_infinite(min(values)) else min(values)


def _meet(parts: list[Limits | None]) -> Limits | None:
    met: Limits = {}
    for part in parts:
        if part is None:
            return None
        for side, limit in part.items():
            met[side] = min(limit, met.get(side, limit))
    return met


def _hull(cases: list[Limits | None]) -> Limits | None:
    possible = [case for case in cases if case is not None]
    if not possible:
        return None
    common = [side for side in possible[0] if all(side in case for case in possible)]
    return {side: max([case[side] for case in possible]) for side in common}

"""Ranges that heed conditions, so that a counter which is raised only below a limit stays within it."""

from collections.abc import Callable, Mapping

from flint import fmpq

from fubini.formats.bounds import literal_range
from fubini.model.logic import negate, signed
from fubini.model.ranges import wide_range
from fubini.model.rewriting import factorize
from fubini.model.terms import Add, Atom, Box, Interval, Ite, Polynomial, Term, own_reals
from fubini.model.variables import INFINITE, closed, is_infinite

_MAX_VISITS = 24  # which also bounds the depth of the recursion


def sum_range(parts: list[Interval]) -> Interval:
    """Return the range of a sum."""
    low, high = (sum(ends, fmpq(0)) for ends in zip(*parts))
    return (
        -INFINITE if any(is_infinite(part[0]) for part in parts) else low,
        INFINITE if any(is_infinite(part[1]) for part in parts) else high,
    )


def meet(first: Interval, second: Interval) -> Interval:
    """Return the intersection of two ranges. If it is empty the case cannot arise, and any range is right."""
    low, high = max(first[0], second[0]), min(first[1], second[1])
    return (low, high) if low <= high else first


class Narrowing:
    """One search, near the top of an expression, for conditions on a single integer that narrow what they guard."""

    def __init__(
        self,
        box: Box,
        definitions: Mapping[str, Term],
        is_whole: Callable[[str], bool],
        plain: Callable[[Term], Interval],
    ) -> None:
        self.box, self.definitions, self.is_whole, self.plain = box, definitions, is_whole, plain
        self.visits = 0

    def bounds(self, formula: Term, known: Box) -> Box:
        """Return some narrowed ranges, with those that a formula narrows."""
        known = dict(known)
        for atom, holds in map(signed, factorize([formula]) if len(formula.args) < 8 else ()):
            if type(atom) is Atom and len(atom.form) == 1 and self.is_whole(name := atom.form[0][0]):
                low, high = known.get(name, self.box[name])
                if atom.relation == "==" and not holds:
                    known[name] = meet((low, high), (low + (low == atom.bound), high - (high == atom.bound)))
                else:
                    known[name] = meet((low, high), closed(literal_range(atom, holds, is_whole=True)))
        return known

    def range(self, term: Term, known: Box) -> Interval:
        """Return the range of an expression where some names have narrower ones."""
        self.visits += 1
        if self.visits > _MAX_VISITS or type(term) not in (Ite, Add, Polynomial):
            return self.plain(term)
        if type(term) is Ite:
            sides = zip(term.args[1:], (term.args[0], negate(term.args[0])))
            lows, highs = zip(*[self.range(branch, self.bounds(formula, known)) for branch, formula in sides])
            return meet(self.plain(term), (min(lows), max(highs)))
        if type(term) is Add:
            return sum_range([self.range(arg, known) for arg in term.args])
        box = dict(known)
        for name in own_reals(term) if known else ():
            if name in self.definitions and name not in known:
                box[name] = meet(self.box[name], self.range(self.definitions[name], known))
        return wide_range(term, {name: box.get(name, self.box[name]) for name in own_reals(term)})

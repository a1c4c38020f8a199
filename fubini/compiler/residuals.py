"""What is left of factors once literals are decided. A set of variables is a bit mask throughout."""

import itertools
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence

from fubini.compiler.prepare.whole import halfway
from fubini.model.arithmetic import ZERO
from fubini.model.logic import negate, truth
from fubini.model.rewriting import factorize, rebuild
from fubini.model.terms import FALSE, TRUE, Atom, Boolean, Comparison, Not, Term, arguments, own_reals
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

_SCANS = 8  # rounds of propagation that look at every factor, which is quicker than indexing them for so few


def bits(mask: int) -> Iterator[int]:
    """Yield the positions in a mask, the highest first."""
    while mask:
        position = mask.bit_length() - 1
        yield position
        mask ^= 1 << position


class Residuals(dict[Term, int]):
    """The mask of the variables in each term, found on first use."""

    def __init__(self, names: Sequence[str], integers: Collection[str] = ()) -> None:
        super().__init__()
        self.names, self.integers = list(names), integers
        self.position = {name: position for position, name in enumerate(names)}
        self.conditional: set[Term] = set()  # the terms that hold a literal
        self._atoms: dict[Term, list[Atom]] = {}

    def __missing__(self, root: Term) -> int:
        for term in postorder((root,), arguments, self):
            if term.args:
                mask = 0
                for arg in term.args:
                    if inner := self[arg]:  # a mask may be long, so it is not copied for nothing
                        mask = mask | inner if mask and mask is not inner else inner
            else:
                mask = self.mask((term.name,) if type(term) is Boolean else own_reals(term))
            if (term.is_formula and mask) or not self.conditional.isdisjoint(term.args):
                self.conditional.add(term)
            self[term] = mask
        return mask

    def mask(self, names: Iterable[str]) -> int:
        """Return the mask of some distinct names."""
        masks = [1 << self.position[name] for name in names]
        return masks[0] if len(masks) == 1 else sum(masks)

    def declare(self, name: str) -> None:
        """Give a position to one more variable."""
        if name not in self.position:
            self.position[name] = len(self.names)
            self.names.append(name)

    def first_literal(self, term: Term) -> Term:
        """Return the leftmost atom or Boolean of a conditional term."""
        self[term]
        while term.args:
            term = next(filter(self.conditional.__contains__, term.args))
        return term

    def atoms(self, term: Term) -> list[Atom]:
        """Return the atoms of a term."""
        if term not in self._atoms:
            self._atoms[term] = [part for part in postorder((term,), arguments) if type(part) is Atom]
        return self._atoms[term]

    def condition(self, root: Term, values: Mapping[Term, Term], touching: int) -> Term:
        """Replace literals by truth values. Each of them must have a variable in the mask `touching`."""
        if not root.args:
            return values.get(root, root)
        image: dict[Term, Term] = {}
        pending = [root]
        while pending:
            term, waiting, args = pending[-1], len(pending), []
            for arg in term.args:
                if not arg.args:
                    arg = values.get(arg, arg)
                elif type(arg) is Not and not (leaf := arg.args[0]).args:  # the commonest case by far
                    arg = negate(values[leaf]) if leaf in values else arg
                elif arg in image:
                    arg = image[arg]
                elif self[arg] & touching and arg in self.conditional:
                    pending.append(arg)
                args.append(arg)
            if len(pending) == waiting:
                image[pending.pop()] = term if tuple(args) == term.args else rebuild(term, args)
                if self.integers and type(term) is Comparison:
                    image[term] = halfway(image[term], self.integers)
        return image[root]

    def decide(self, factors: Iterable[Term], literal: Term, value: bool, free: int) -> tuple[list[Term], list[Term]]:
        """Replace one atom or Boolean by a truth value. Return the factors left alone, and what the others become."""
        return self._apply(factors, {literal: truth(value)}, self[literal] & free or self[literal])

    def _apply(
        self, factors: Iterable[Term], values: Mapping[Term, Term], touching: int
    ) -> tuple[list[Term], list[Term]]:
        same, changed = [], []
        for factor in factors:
            if self[factor] & touching and (residual := self.condition(factor, values, touching)) is not factor:
                changed.append(residual)
            else:
                same.append(factor)
        return same, factorize(changed)

    def propagate(
        self, old: Sequence[Term], new: Sequence[Term], free: int, kinds: Container[type] = (Atom, Boolean)
    ) -> Sequence[Term] | None:
        """Condition factors on those of them that are literals of some kinds. Return None if their product is zero.

        The literals stay. The `old` factors have been through this already.
        """
        if not new:
            return old
        units = _Units(self, free, kinds)
        others, asleep = units.absorb(old) or [], _Sleepers(self)
        for rounds in itertools.count():
            earlier, units.touching = units.touching, 0
            if (fresh := units.absorb(new)) is None:
                return None
            if rounds > _SCANS:
                others = asleep.exchange(others, units.touching)
            others, changed = self._apply(others, units.values, units.touching) if units.touching else (others, [])
            units.touching |= earlier
            fresh, new = self._apply(fresh, units.values, units.touching) if units.touching else (fresh, [])
            others += fresh
            if not (new := changed + new):
                break
        return [*units.literals, *asleep.factors.values(), *others]


class _Sleepers:
    """Factors that are found by their variables, so that a long chain of implications takes linear time."""

    def __init__(self, masks: Residuals) -> None:
        self.masks, self.numbers = masks, itertools.count()
        self.factors: dict[int, Term] = {}
        self.at: dict[int, list[int]] = {}

    def exchange(self, factors: Iterable[Term], touching: int) -> list[Term]:
        """Take some more factors, and give up all that have a variable in a mask."""
        for factor, number in zip(factors, self.numbers):
            tick()
            self.factors[number] = factor
            for position in bits(self.masks[factor]):
                self.at.setdefault(position, []).append(number)
        return [
            self.factors.pop(n) for position in bits(touching) for n in self.at.pop(position, ()) if n in self.factors
        ]


class _Units:
    """The factors that are literals, and the mask that any term holding one of them must touch."""

    def __init__(self, masks: Residuals, free: int, kinds: Container[type]) -> None:
        self.masks, self.free, self.kinds, self.touching = masks, free, kinds, 0
        self.values: dict[Term, Term] = {}
        self.literals: list[Term] = []

    def absorb(self, factors: Iterable[Term]) -> list[Term] | None:
        """Take the literals among some factors and return the rest, or None if their product is zero."""
        others, values = [], self.values
        for factor in factors:
            leaf, value = (factor.args[0], FALSE) if type(factor) is Not else (factor, TRUE)
            if type(leaf) not in self.kinds:
                if factor is FALSE or factor is ZERO:
                    return None
                others.append(factor)
            elif leaf not in values:
                values[leaf] = value
                self.literals.append(factor)
                self.touching |= self.masks[leaf] & self.free or self.masks[leaf]
            elif values[leaf] is not value:
                return None
        return others

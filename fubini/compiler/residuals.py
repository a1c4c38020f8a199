"""What is left of factors once literals are decided. A set of variables is a bit mask throughout."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from fubini.model.arithmetic import ZERO
from fubini.model.logic import truth
from fubini.model.rewriting import factorize, rebuild
from fubini.model.terms import FALSE, TRUE, Atom, Boolean, Not, Term, arguments, own_reals
from fubini.walk import postorder


def bits(mask: int) -> Iterator[int]:
    """Yield the positions in a mask, the highest first."""
    while mask:
        position = mask.bit_length() - 1
        yield position
        mask ^= 1 << position


class Residuals(dict[Term, int]):
    """The mask of the variables in each term, found on first use."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names = list(names)
        self.position = {name: position for position, name in enumerate(names)}
        self.conditional: set[Term] = set()  # the terms that hold a literal

    def __missing__(self, root: Term) -> int:
        for term in postorder((root,), arguments, self):
            if term.args:
                mask = 0
                for arg in term.args:
                    mask |= self[arg]
            else:
                mask = self.mask((term.name,) if type(term) is Boolean else own_reals(term))
            if (term.is_formula and mask) or not self.conditional.isdisjoint(term.args):
                self.conditional.add(term)
            self[term] = mask
        return mask

    def mask(self, names: Iterable[str]) -> int:
        """Return the mask of some distinct names."""
        return sum([1 << self.position[name] for name in names])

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

    def atoms(self, term: Term, touching: int) -> Iterator[Atom]:
        """Yield the atoms of a term that have a variable in a mask."""
        for part in self._parts(term, touching):
            if type(part) is Atom:
                yield part

    def _parts(self, term: Term, touching: int) -> Iterator[Term]:
        conditional = self.conditional
        return postorder((term,), lambda t: [arg for arg in t.args if self[arg] & touching and arg in conditional])

    def condition(self, term: Term, values: Mapping[Term, Term], touching: int) -> Term:
        """Replace literals by truth values. Each of them must have a variable in the mask `touching`."""
        image: dict[Term, Term] = {}
        for part in self._parts(term, touching):
            if part in values:
                image[part] = values[part]
            elif not image.keys().isdisjoint(part.args):
                image[part] = rebuild(part, [image.get(arg, arg) for arg in part.args])
        return image.get(term, term)

    def decide(self, factors: Iterable[Term], literal: Term, value: bool, free: int) -> list[Term]:
        """Return the factors with one atom or Boolean replaced by a truth value."""
        values, touching = {literal: truth(value)}, self[literal] & free or self[literal]
        residuals: list[Term] = []
        for factor in factors:
            residual = self.condition(factor, values, touching) if self[factor] & touching else factor
            residuals += (factor,) if residual is factor else factorize((residual,))
        return residuals

    def propagate(self, factors: Iterable[Term], free: int) -> list[Term] | None:
        """Condition the factors on those of them that are literals, which stay. Return None if the product is zero."""
        values: dict[Term, Term] = {}
        literals, others = [], []
        while True:
            touching = 0
            for factor in factors:
                leaf, value = (factor.args[0], FALSE) if type(factor) is Not else (factor, TRUE)
                if type(leaf) is Atom or type(leaf) is Boolean:
                    if leaf not in values:
                        values[leaf] = value
                        literals.append(factor)
                        touching |= self[leaf] & free or self[leaf]
                    elif values[leaf] is not value:
                        return None
                elif factor is FALSE or factor is ZERO:
                    return None
                else:
                    others.append(factor)
            if not touching:
                return literals + others
            pairs = [(f, self.condition(f, values, touching) if self[f] & touching else f) for f in others]
            others = [factor for factor, residual in pairs if residual is factor]
            factors = factorize([residual for factor, residual in pairs if residual is not factor])

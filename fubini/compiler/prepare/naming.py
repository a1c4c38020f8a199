"""Names for the parts of a statement that might be better off as variables: long sums, maxima and minima.

A sum that is used once is merged into the sum that uses it, so that its terms can be taken in any order.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from flint import fmpq

from fubini.compiler.prepare.extremes import addends, extreme, extreme_of, name_of
from fubini.compiler.prepare.measure import difference
from fubini.compiler.prepare.spreading import flagged
from fubini.compiler.prepare.statement import Statement, names_in
from fubini.model.arithmetic import add, as_number, constant, real, scale
from fubini.model.comparisons import sign_test
from fubini.model.distributions import NORMAL
from fubini.model.functions import DIRAC, calls
from fubini.model.logic import negate, signed
from fubini.model.rewriting import rebuild, substitute
from fubini.model.terms import (
    And,
    Atom,
    Boolean,
    Call,
    Comparison,
    Ite,
    Or,
    Polynomial,
    Term,
    own_reals,
    shared,
    subterms,
)
from fubini.runtime.budget import tick
from fubini.runtime.walk import postorder

_LONG, _LONG_IN_CALL = 3, 4  # parts of a sum. A law has its own variable as well
_Vertex: TypeAlias = tuple[Term, int]
"""A term, and the length from which it is named if it is a sum. That is zero in a weight, where none is."""
_Sum: TypeAlias = tuple[dict[Term, fmpq], fmpq]


class Naming:
    """New `definitions`, each after those that it uses, and the `images` of some roots in terms of them.

    A definition that the `focus` or a point mass names is never merged. `flags` gains a Boolean for each formula
    that a program uses more than once.
    """

    def __init__(
        self, statement: Statement, roots: Sequence[Term], focus: Sequence[Term], flags: dict[str, Term]
    ) -> None:
        self._statement, self.definitions, self._flags = statement, dict[str, Term](), flags
        masses = [call for call in calls(*statement.factors) if call.function is DIRAC]
        observed = [name for name in names_in(*statement.factors) if _is_gaussian_step(statement, name)]
        self._pinned = {name for name in [*names_in(*focus, *masses), *observed] if name in statement.definitions}
        self._names: dict[Term, Term] = {}
        self._kinds: dict[Term, str | None] = {}
        self._simple: dict[Term, bool] = {}
        self._sums: dict[Term, _Sum] = {}
        self._longest: dict[Term, tuple[dict[Term, fmpq], Term]] = {}  # the last named sum that begins with a part
        self._images: dict[_Vertex, Term] = {}
        tops = [(term, 0) for term in roots] + [(term, _LONG) for term in focus]
        self._uses = Counter(
            [below[0] for vertex in postorder(tops, self._operands) for below in self._operands(vertex)]
        )
        self._uses.update([term for term in focus if not term.is_formula] * 2)
        for vertex in postorder(sorted(tops, key=lambda top: _length(top[0])), self._children):
            tick()
            self._images[vertex] = shared(self._image(*vertex))
        self.images = [self._images[top] for top in tops]

    def _definition(self, term: Term) -> Term | None:
        return self._statement.definitions.get(term.name if type(term) is Boolean else name_of(term) or "")

    def _kind(self, term: Term) -> str | None:
        if term not in self._kinds:
            self._kinds[term] = extreme_of(term)
        return self._kinds[term]

    def _is_simple(self, term: Term) -> bool:
        """Tell whether a term has plainly nothing to name, as a threshold or the law of one step has not."""
        if term not in self._simple:
            if type(term) is Call:
                numbers = [part for arg in term.args if not arg.degree for part in subterms(arg) if not part.args]
                sums = [arg for arg in term.args if arg.degree]
                self._simple[term] = all(map(self._is_short, numbers)) and all(self._is_short(x, 2) for x in sums)
            else:
                self._simple[term] = self._is_short(term)
        return self._simple[term]

    def _is_short(self, term: Term, length: int = 1) -> bool:
        names = [term.name] if type(term) is Boolean else list(own_reals(term))
        return not term.args and len(names) <= length and self._statement.definitions.keys().isdisjoint(names)

    def _operands(self, vertex: _Vertex) -> list[_Vertex]:
        term, length = vertex
        if self._is_simple(term):
            return []
        length = _LONG if type(term) is Comparison else _LONG_IN_CALL if type(term) is Call else length
        if definition := self._definition(term):
            return [(definition, _LONG)]
        if type(term) is Atom:
            return [(shared(difference(term)), _LONG)]
        if type(term) is Polynomial and name_of(term) is None:
            return [(shared(real(name)), _LONG) for name in own_reals(term)]
        args = term.args[1:] if type(term) is Ite and self._kind(term) else term.args
        return [(arg, 0 if arg.is_formula else length) for arg in args]

    def _is_sum(self, vertex: _Vertex) -> bool:
        return bool(vertex[1] and vertex[0].degree < 2 and not self._is_simple(vertex[0]) and addends(vertex[0]))

    def _children(self, vertex: _Vertex) -> list[_Vertex]:
        return [(part, _LONG) for part in self._sum(vertex[0])[0]] if self._is_sum(vertex) else self._operands(vertex)

    def _sum(self, root: Term) -> _Sum:
        """Return the parts of a sum with their coefficients, and its constant."""
        if root not in self._sums:
            parts: dict[Term, fmpq] = {}
            number, pending = fmpq(0), addends(root)[::-1]
            while pending:
                term, factor = pending.pop()
                inner = self._definition(term) or term
                is_alone = self._uses[term] < 2 and self._uses[inner] < 2 and name_of(term) not in self._pinned
                if (value := as_number(inner)) is not None:
                    number += factor * value
                elif (below := addends(inner)) and (is_alone or (term is inner and type(term) is Polynomial)):
                    pending += [(arg, factor * c) for arg, c in below[::-1]]
                else:
                    parts[term] = parts.get(term, fmpq(0)) + factor
            self._sums[root] = {part: c for part, c in parts.items() if c}, number
        return self._sums[root]

    def _image(self, term: Term, length: int) -> Term:
        if self._is_simple(term):
            return term
        images = [self._images[child] for child in self._children((term, length))]
        if self._definition(term):
            is_shared = self._uses[term] > 1 or name_of(term) in self._pinned
            return self._named(images[0], name_of(term)) if is_shared and not images[0].is_formula else images[0]
        if self._is_sum((term, length)):
            parts, number = self._sum(term)
            return add(
                [self._summed(zip(images, parts.values()), 2 if self._uses[term] > 1 else length), constant(number)]
            )
        if type(term) is Atom:
            return sign_test(images[0], term.relation)
        if type(term) is Polynomial:
            return substitute([term], dict(zip(own_reals(term), images)))[0] if images else term
        if type(term) is Ite and (kind := self._kind(term)):
            return self._named(extreme(kind, *map(self._named, images)))
        image = rebuild(term, images) if term.args else term
        if isinstance(term, And | Or) and self._statement.laws and self._is_shared(term) and len(names_in(image)) > 1:
            return self._names.get(term) or self._names.setdefault(term, flagged(image, self._flags))
        return self._named(image) if length and type(term) is Ite and self._uses[term] > 1 else image

    def _is_shared(self, formula: Term) -> bool:
        return self._uses[formula] + max(self._uses[negate(formula)] - 1, 0) > 1

    def _summed(self, summands: Iterable[tuple[Term, fmpq]], length: int) -> Term:
        """Return a sum, which is named if it is long or shared. One that extends an earlier one is written in that."""
        parts: dict[Term, fmpq] = {}
        for part, c in summands:
            parts[part] = parts.get(part, fmpq(0)) + c
        if not (parts := {part: c for part, c in parts.items() if c}):
            return constant(0)
        first, unit = next(iter(parts.items()))
        whole = parts = {part: c / unit for part, c in parts.items()}
        earlier, name = self._longest.get(first, (parts, None))
        if name and earlier.items() <= parts.items():
            parts = {name: fmpq(1)} | {part: c for part, c in parts.items() if part not in earlier}
        total = shared(add([scale(part, c) for part, c in parts.items()]))
        if len(whole) >= length:
            self._longest[first] = whole, (total := self._named(total))
        return scale(total, unit)

    def _named(self, term: Term, name: str | None = None) -> Term:
        """Return a name for an expression in several variables, and any other as it is."""
        if (term := shared(term)) not in self._names:
            if len(names_in(term)) < 2:
                return term
            while name is None or name in self.definitions:
                name = f"part {len(self.definitions) + 1}" if name is None else name + "'"
                name += "'" * (name in self._statement.variables or name in self._statement.definitions)
            self.definitions[name], self._names[term] = term, shared(real(name))
        return self._names[term]

    def known(self) -> dict[str, Term]:
        """Return the image of each of the statement's own definitions that has one."""
        pairs = [(name, (shared(real(name)), _LONG)) for name in self._statement.definitions]
        return {name: self._images[vertex] for name, vertex in pairs if vertex in self._images}


def _is_gaussian_step(statement: Statement, name: str) -> bool:
    """Tell whether a name is a defined real plus normal noise. The last of a chain is then like all the others."""
    parents = statement.parents(name) if type(statement.definitions.get(name)) is Polynomial else ()
    kinds = {getattr(statement.laws.get(parent), "function", None) for parent in parents}
    return len(parents) == 2 and kinds == {None, NORMAL}


def _length(term: Term) -> int:
    """Short sums go first, so that long ones can be written in them."""
    leaf = signed(term)[0]
    return len(leaf.form) if type(leaf) is Atom else 0

"""The region that the literals on a branch leave, which tells which sides of the next atom are consistent.

Flat regions count as empty. Intervals settle most questions and vertices those in few dimensions; Z3 gets the rest.
"""

from collections.abc import Sequence
from typing import Protocol, Self

from fubini.geometry.polytopes import Polytope, cuboid, halfspace_of, split
from fubini.geometry.smt import Theory
from fubini.model.ranges import form_range
from fubini.model.terms import Atom, Box
from fubini.runtime.budget import spend

_SECONDS_PER_LITERAL = 4e-5  # of a test for an interior

# A box has 2**d vertices and a cut visits all, so beyond this a linear program is cheaper.
_MAX_DIMENSION_BY_VERTICES = 5


class Branch(Protocol):
    """A convex set with an interior."""

    def split(self, atom: Atom) -> tuple[Self | None, Self | None]:
        """Return the parts where the atom is true and where it is false, with None for an empty part."""


class _Vertices:
    def __init__(self, names: Sequence[str], polytope: Polytope) -> None:
        self.names, self.polytope = names, polytope

    def split(self, atom: Atom) -> tuple["_Vertices | None", "_Vertices | None"]:
        if atom.relation == "==":
            return None, self
        inside, outside = split(self.polytope, halfspace_of(atom, self.names))
        if inside and outside:
            return _Vertices(self.names, inside), _Vertices(self.names, outside)
        return (self, None) if inside else (None, self)


class _Literals:
    def __init__(self, theory: Theory, box: Box, literals: tuple[tuple[Atom, bool], ...], oblique: bool) -> None:
        self.theory, self.box, self.literals, self.oblique = theory, box, literals, oblique

    def split(self, atom: Atom) -> tuple["_Literals | None", "_Literals | None"]:
        least, greatest = form_range(atom.form, self.box)
        if atom.relation == "==" or atom.bound <= least:
            return None, self
        if atom.bound >= greatest:
            return self, None
        inside = self._side(atom, True)
        outside = self._side(atom, False) if inside else self
        return (inside if outside else self), outside

    def _side(self, atom: Atom, value: bool) -> "_Literals | None":
        box, literals = self.box, (*self.literals, (atom, value))
        if len(atom.form) == 1:
            name = atom.form[0][0]
            box = {**box, name: (box[name][0], atom.bound) if value else (atom.bound, box[name][1])}
        if self.oblique and not self._has_interior(box, literals):
            return None
        return _Literals(self.theory, box, literals, self.oblique or len(atom.form) > 1)

    def _has_interior(self, box: Box, literals: Sequence[tuple[Atom, bool]]) -> bool:
        (atom, value), *others = [literal for literal in literals if len(literal[0].form) > 1]
        if others:
            spend(_SECONDS_PER_LITERAL * len(literals))
            return self.theory.has_interior(literals)
        least, greatest = form_range(atom.form, box)
        return bool(least < atom.bound if value else atom.bound < greatest)


def whole_box(names: Sequence[str], box: Box, theory: Theory) -> Branch:
    """Return the region of some reals before any literal is decided."""
    if 1 < len(names) <= _MAX_DIMENSION_BY_VERTICES:
        names = sorted(names)
        return _Vertices(names, cuboid(names, box))
    return _Literals(theory, {name: box[name] for name in names}, (), False)

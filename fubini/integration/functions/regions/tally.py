"""The sum of the integrals over some cells, each by the quickest way that fits it."""

import functools
import math
from collections.abc import Hashable, Iterable, Sequence

from flint import fmpq, fmpq_mpoly

from fubini.circuits import nodes
from fubini.circuits.nodes import Node
from fubini.geometry.polytopes import MAX_PLANES, Halfspace, Hull, Polytope, coprime
from fubini.geometry.vertices import is_oblique
from fubini.geometry.volumes import Bases
from fubini.integration.functions.balls import Ball, Number
from fubini.integration.functions.cells.explicit import Space
from fubini.integration.functions.regions.expansions import Expansions
from fubini.integration.functions.regions.faces import integrate_exactly
from fubini.integration.functions.regions.lattices import Frames
from fubini.integration.functions.regions.packs import Group, integrate_groups
from fubini.integration.functions.regions.simplices import integrate_on_simplex
from fubini.model.terms import Interval
from fubini.runtime.workers import Spread

# Lawrence's formula is quicker from so many vertices, if they have few bases. With each dimension, the faces of one
# vertex cost so many times more, and one basis costs as much as so many of those units.
_MANY_VERTICES, _FACE_GROWTH, _FACES_PER_BASIS = 1000, 1.6, 250
_FEW_MONOMIALS = 500  # which go through the faces of a simplex as quickly as through its closed form


class Tally:
    """The `totals` of some cells, with each of some further plain weights. Exact cells must be hulls."""

    def __init__(self, space: Space, frames: Frames, weights: Sequence[Node], exact: bool) -> None:
        self.space, self.frames, self.weights, self.exact = space, frames, weights, exact
        self.totals: list[Number] = [fmpq(0)] * len(weights)
        self._expansions, self._monomials = Expansions(space, frames), functools.cache(count_monomials)
        self._waiting: dict[Hashable, tuple[Group, Sequence[fmpq]]] = {}

    def add(self, polytope: Polytope, facets: Iterable[Halfspace], plain: Node) -> None:
        """Add a plain node's integral over a polytope, or leave it for the next `flush`."""
        products = [self.space.product((plain, weight)) for weight in self.weights]
        if self._monomials(plain) > _FEW_MONOMIALS and (closed := self._on_simplex(polytope, products)):
            self._add(closed)
        elif self.exact:
            assert isinstance(polytope, Hull)
            self._add(integrate_exactly(polytope, list(map(self.space.polynomial, products))))
        else:
            self._add_rounded(polytope, _straight_extents(polytope, facets), products)

    def flush(self, spread: Spread) -> None:
        """Put the cells that are waiting through the face recursion."""
        for index, ball in integrate_groups([group for group, _ in self._waiting.values()], self.frames, spread):
            self.totals[index] += ball
        self._waiting = {}

    def _add(self, parts: Sequence[Number]) -> None:
        self.totals = [total + part for total, part in zip(self.totals, parts)]

    def _on_simplex(self, polytope: Polytope, products: Sequence[Node]) -> list[fmpq]:
        """Return the integrals over a cell if it is a simplex, on which they need not be multiplied out."""
        if len(corners := list(set(map(coprime, polytope.vertices)))) > len(self.frames) + 1:
            return []
        found = [x for each in products if (x := integrate_on_simplex(corners, self.space.names, each)) is not None]
        return found if len(found) == len(products) else []

    def _add_rounded(self, polytope: Polytope, extents: dict[int, Interval], products: Sequence[Node]) -> None:
        """Average, exactly, along the axes with `extents`. An expansion's error counts times the bounding box."""
        if (key := (*products, str(extents))) not in self._waiting:
            polynomials, errors = zip(*map(self._expansions.polynomial, products))
            self._waiting[key] = Group([_averaged(each, extents, self.frames) for each in polynomials], []), errors
        (means, polytopes), doubts = self._waiting[key]
        if any(doubts):
            self._add([Ball.around(0, error * _box_volume(polytope)) if error else error for error in doubts])
        is_constant = all(mean.is_constant() for mean in means)
        if is_constant and (volume := _quick_volume(polytope, is_box=len(extents) == len(self.frames))):
            self._add([volume * mean.coefficient(0) if mean else fmpq(0) for mean in means])
        else:
            polytopes.append(polytope)


def count_monomials(root: Node) -> int:
    """Return a bound on how many monomials divide those that the leaves below a node multiply out to."""
    counts: dict[Node, int] = {}
    for node in nodes.nodes(root):
        if type(node) is nodes.Polynomial:
            count = sum([math.prod([k + 1 for _, k in monomial]) for monomial in node.term.coefficients])
        else:
            count = (math.prod if type(node) is nodes.Product else sum)([counts[child] for child in node.children])
        counts[node] = min(count, math.comb(len(node.scope) + node.integrated + node.degree, node.degree))
    return counts[root]


def _straight_extents(polytope: Polytope, facets: Iterable[Halfspace]) -> dict[int, Interval]:
    """Return the range of each axis that no oblique facet involves. Integrating along it is exact and cheap."""
    axes = list(range(len(polytope.vertices[0]) - 1))
    for facet in facets:
        if axes and is_oblique(facet):
            axes = [axis for axis in axes if not facet[axis]]
    return {axis: polytope.extent(axis) for axis in axes}


def _quick_volume(polytope: Polytope, is_box: bool) -> Number | None:
    """Return the volume of a polytope, if there is a quicker way to it than by its faces."""
    if is_box:
        return _box_volume(polytope)
    if isinstance(polytope, Hull) or len(polytope.masks) < _MANY_VERTICES or len(polytope.halfspaces) > MAX_PLANES:
        return None
    faces = len(polytope.masks) * _FACE_GROWTH ** (len(polytope.vertices[0]) - 1)
    return Ball(*bases.volume()) if faces > _FACES_PER_BASIS * len(bases := Bases(polytope)) else None


def _box_volume(polytope: Polytope) -> fmpq:
    """Return the volume of a polytope's bounding box."""
    extents = map(polytope.extent, range(len(polytope.vertices[0]) - 1))
    return math.prod([high - low for low, high in extents], start=fmpq(1))


def _averaged(polynomial: fmpq_mpoly, extents: dict[int, Interval], frames: Frames) -> fmpq_mpoly:
    """Replace a framed polynomial by its mean `(P(high) - P(low)) / (high - low)` along each of some axes."""
    for axis, extent in extents.items():
        origin, unit = frames[axis]
        (low, high), primitive = [(end - origin) / fmpq(2) ** unit for end in extent], polynomial.integral(axis)
        polynomial = (primitive.subs({axis: high}) - primitive.subs({axis: low})) / (high - low)
    return polynomial

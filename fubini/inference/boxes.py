"""Circuits that are constant on boxes, as density trees are. A halfspace is weighed box by box, with no compiling."""

import math
from collections.abc import Iterable
from typing import TypeAlias, cast

from flint import fmpq

from fubini.circuits import nodes
from fubini.circuits.nodes import Node
from fubini.integration.functions.splines import uniform_cdf
from fubini.model.terms import Atom, Box, Interval
from fubini.model.variables import Real, Variables
from fubini.runtime.budget import tick

_MAX_REALS = 64  # of a circuit, all of which is visited for each halfspace
_MAX_SUMMED = 20  # reals in a halfspace, beyond which the corners of a box are too many

Literals: TypeAlias = frozenset[tuple[Atom, bool]]
Mixture: TypeAlias = dict[Literals, fmpq]
"""A sum of constants on boxes, each of which is given by literals on single reals."""

_EVERYWHERE: Literals = frozenset()


class Boxes:
    """The masses of halfspaces under a circuit. `parts` is empty unless the circuit is constant on boxes."""

    def __init__(self, root: Node, variables: Variables) -> None:
        self.box = cast(Box, variables)
        is_small = not root.degree and root.width < 2 and root.integrated <= _MAX_REALS
        parts = list(nodes.nodes(root)) if is_small else []
        self.parts = parts if all(_is_straight(part, variables) for part in parts) else []
        self._last: tuple[frozenset[str], list[tuple[fmpq, Box]] | None] = frozenset(), None

    def mass(self, atom: Atom, holds: bool) -> fmpq | None:
        """Return the value of the circuit times a literal, or None if the boxes are too many or are not there."""
        names = frozenset([name for name, _ in atom.form])
        if not self.parts or not 1 < len(names) <= _MAX_SUMMED:  # one real's density serves all its thresholds
            return None
        if self._last[0] != names:
            self._last = names, self._marginal(names)
        if (boxes := self._last[1]) is None:
            return None
        shares = [mass * uniform_cdf(atom.form, box, atom.bound, below=holds) for mass, box in boxes]
        return sum(shares, fmpq(0))

    def _marginal(self, kept: frozenset[str]) -> list[tuple[fmpq, Box]] | None:
        """Integrate all but some reals. Return boxes of those with their masses, unless they outnumber the nodes."""
        mixtures: dict[Node, Mixture] = {}
        for node in self.parts:
            tick()
            below = [mixtures[child] for child in node.children]
            if type(node) is nodes.Product and math.prod(map(len, below)) > len(self.parts):
                return None
            mixtures[node] = self._mixture(node, below, kept)
            if len(mixtures[node]) > len(self.parts):
                return None
        boxes = [(c, self._within(literals, kept)) for literals, c in mixtures[self.parts[-1]].items()]
        return [(c * volume, box) for c, box in boxes if (volume := math.prod(map(_length, box.values())))]

    def _mixture(self, node: Node, below: list[Mixture], kept: frozenset[str]) -> Mixture:
        if type(node) is nodes.Polynomial:
            return {_EVERYWHERE: node.term.coefficients[()]} if node.term.coefficients else {}
        if type(node) is nodes.Decision:
            sides = zip(below, ({(node.atom, True)}, {(node.atom, False)}))
            return _merged([(literals | side, c) for mixture, side in sides for literals, c in mixture.items()])
        if type(node) is nodes.Product:
            terms = list(below[0].items())
            for mixture in below[1:]:
                terms = [(ours | theirs, a * b) for ours, a in terms for theirs, b in mixture.items()]
            return _merged(terms)
        if type(node) is nodes.Integral:
            return below[0] if node.name in kept else _merged([self._out(node.name, *t) for t in below[0].items()])
        return _merged([term for mixture in below for term in mixture.items()])

    def _out(self, name: str, literals: Literals, c: fmpq) -> tuple[Literals, fmpq]:
        """Integrate a constant on a box along one real."""
        own = [literal for literal in literals if literal[0].form[0][0] == name]
        return literals.difference(own), c * _length(self._within(own, [name])[name])

    def _within(self, literals: Iterable[tuple[Atom, bool]], names: Iterable[str]) -> Box:
        box = {name: self.box[name] for name in names}
        for atom, holds in literals:
            low, high = box[name := atom.form[0][0]]
            box[name] = (low, min(high, atom.bound)) if holds else (max(low, atom.bound), high)
        return box


def _is_straight(node: Node, variables: Variables) -> bool:
    if type(node) is nodes.Decision:
        return len(node.atom.form) == 1
    if type(node) is nodes.Integral:
        return type(variables[node.name]) is Real
    return type(node) in (nodes.Polynomial, nodes.Product, nodes.Sum, nodes.Choice)


def _length(interval: Interval) -> fmpq:
    return max(interval[1] - interval[0], fmpq(0))


def _merged(terms: Iterable[tuple[Literals, fmpq]]) -> Mixture:
    mixture: Mixture = {}
    for literals, c in terms:
        mixture[literals] = mixture[literals] + c if literals in mixture else c
    return mixture

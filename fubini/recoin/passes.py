"""Passes up and down a relaxed circuit, which is compiled once with a parameter for each step function."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
from flint import fmpq

from fubini.circuits.nodes import Decision, Integral, Node, Parameter, nodes, wide_reals
from fubini.compiler.compilation import Compilation
from fubini.compiler.diagrams import compile_explicit
from fubini.compiler.prepare.problem import Problem
from fubini.errors import MassError
from fubini.inference.engine import Engine
from fubini.integration.algebras.pieces import Pieces
from fubini.integration.algebras.sketch import Sketch
from fubini.integration.downward import Downward
from fubini.integration.functions import Ball, Number, Value, centre, is_exact, is_zero
from fubini.integration.functions.piecewise import Piecewise
from fubini.integration.precision import Accuracy
from fubini.integration.upward import Upward
from fubini.model.arithmetic import parameter
from fubini.model.logic import conjoin
from fubini.model.numbers import logarithm
from fubini.model.terms import Term
from fubini.recoin.cavities import Cavity
from fubini.recoin.compensations import Compensation
from fubini.recoin.rewrites import own_constraints
from fubini.runtime.workers import Spread

RELAXED_TOLERANCE = 1e-6  # of the integrals of a relaxed circuit, which is far below what the cuts lose


class State(NamedTuple):
    """The result of a pass: the value of the circuit, and what it says about each cut."""

    total: Number
    cavities: list[Cavity]

    @property
    def compensations(self) -> list[Compensation]:
        return [cavity.compensation for cavity in self.cavities]

    def correction(self) -> fmpq:
        """Return Bethe's correction, by which the total becomes an estimate of WMI."""
        return centre(math.prod([1 / cavity.overlap() for cavity in self.cavities], start=Ball.around(1)))

    def log_estimate(self) -> float:
        """Return the logarithm of the estimate of WMI."""
        return logarithm(abs(centre(self.total) * self.correction()))


def parametric(problem: Problem, copies: Mapping[str, str]) -> Problem:
    """Return a relaxed problem in which each variable, and then its copy, has a parameter."""
    names = [name for copy, variable in copies.items() for name in (variable, copy)]
    leaves = [parameter(name, number) for number, name in enumerate(names)]
    return problem.times(*leaves)


class Passes:
    """The passes over the compiled circuit of a `parametric` problem.

    Attributes:
        jumps: For each real, the bounds of the atoms on it alone, or on another copy of its variable.
        pairwise: The reals that are part of a function of two.
    """

    def __init__(self, compilation: Compilation, copies: Mapping[str, str], tolerance: float) -> None:
        self.compilation, self.copies, circuit = compilation, copies, list(nodes(compilation.root))
        self.jumps = _jumps(circuit, compilation.problem, copies)
        self.pairwise = {x for n in circuit if type(n) is Integral and len(n.scope) > 1 for x in (n.name, *n.scope)}
        self._leaves = {node.number: node for node in circuit if type(node) is Parameter}
        self._fixed = _without_parameters(circuit)
        # The passes need only a little more accuracy than the fit itself aims at.
        accuracy = Accuracy(min(tolerance, 1e-3) / 2, 1e-9, terms=4, few_pieces=20)
        self._algebra = Pieces(compilation.builder.variables, accuracy, wide=wide_reals(compilation.root))
        self._algebra.patience = 4  # pieces: at so low an accuracy, floats win much sooner
        self._known: dict[Node, Value] = {}  # the values of the nodes that depend on no parameter
        own = own_constraints(compilation.problem.factors)
        self._supports = {name: self._indicator(name, conjoin(own.get(name, ()))) for name in copies.values()}

    def _indicator(self, name: str, formula: Term) -> Piecewise:
        value = Upward(self._algebra).value(compile_explicit(formula, {name: self.compilation.problem.box[name]}))
        return cast(Piecewise, self._algebra.univariate(value, name))

    def _parameters(self, compensations: Sequence[Compensation]) -> dict[int, Piecewise]:
        box = self.compilation.problem.box
        return dict(enumerate([line for each in compensations for line in each.functions(box[each.variable])]))

    def run(self, compensations: Sequence[Compensation]) -> State:
        """Go once up and once down the circuit."""
        algebra, root = self._algebra, self.compilation.root
        upward = Upward(algebra, self._parameters(compensations), self._known)
        total, outside = cast(Number, upward.value(root)), Downward(root, upward)
        self._known = {node: value for node, value in upward.values.items() if node in self._fixed}
        if is_zero(total):
            raise MassError("the relaxed model's total mass is zero, and max_width needs a distribution")
        names = [name for each in compensations for name in (each.variable, each.copy)]
        curves = [algebra.curve(algebra.univariate(outside.of(self._leaves[i]), x)) for i, x in enumerate(names)]
        pairs = zip(compensations, zip(curves[::2], curves[1::2]))
        return State(total, [Cavity(each, pair, self._supports[each.variable]) for each, pair in pairs])

    @contextlib.contextmanager
    def sketched(self) -> Iterator[None]:
        """Run the passes in this block on a sketch. Only the exact kernels are kept from them."""
        algebra, self._algebra, self._known = self._algebra, Sketch(self._algebra, self.jumps), {}
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            self._algebra, self._known = algebra, self._explicit()

    def _explicit(self) -> dict[Node, Value]:
        return {node: value for node, value in self._known.items() if node.explicit and is_exact(value)}

    def engine(self, compensations: Sequence[Compensation], spread: Spread) -> Engine:
        """Return the engine with fitted parameters, and with the exact values that it would compute again."""
        parameters = self._parameters(compensations)
        return Engine(self.compilation, RELAXED_TOLERANCE, spread, parameters=parameters, known=self._explicit())


def _jumps(circuit: Sequence[Node], problem: Problem, copies: Mapping[str, str]) -> dict[str, list[fmpq]]:
    bounds: dict[str, set[fmpq]] = {}
    for node in circuit:
        if type(node) is Decision and len(node.atom.form) == 1:
            name = node.atom.form[0][0]
            bounds.setdefault(copies.get(name, name), set()).add(node.atom.bound)
    return {name: sorted(bounds.get(copies.get(name, name), ())) for name in problem.box}


def _without_parameters(circuit: Sequence[Node]) -> set[Node]:
    fixed: set[Node] = set()
    for node in circuit:
        if type(node) is not Parameter and fixed.issuperset(node.children):
            fixed.add(node)
    return fixed

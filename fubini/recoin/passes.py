"""Passes up and down a relaxed circuit, which is compiled once with a parameter for each step function."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
from flint import fmpq

from fubini.balls import Ball, Number, centre, logarithm
from fubini.circuits.nodes import Decision, Integral, Node, Parameter, nodes, wide_reals
from fubini.compiler.diagrams import compile_explicit
from fubini.compiler.problem import Problem
from fubini.engine import Engine
from fubini.errors import MassError
from fubini.integration.algebra import Algebra, is_zero
from fubini.integration.convolution import as_density
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.lines import Line
from fubini.integration.floating.accuracy import Accuracy
from fubini.integration.integrator import Integrator
from fubini.integration.outside import Outside
from fubini.model.arithmetic import slot
from fubini.model.logic import conjoin
from fubini.model.terms import Term
from fubini.recoin.cavities import Cavity
from fubini.recoin.compensations import Compensation
from fubini.recoin.rewrites import own_constraints
from fubini.recoin.sketch import Sketch
from fubini.workers import Spread, serial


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


def parametric_engine(problem: Problem, copies: Mapping[str, str], spread: Spread = serial) -> Engine:
    """Return the engine of a relaxed problem in which each variable, and then its copy, has a parameter."""
    names = [name for copy, variable in copies.items() for name in (variable, copy)]
    slots = [slot(name, number) for number, name in enumerate(names)]
    return Engine(dataclasses.replace(problem, factors=(*problem.factors, *slots)), False, spread=spread)


class Passes:
    """The passes over the compiled circuit of a `parametric_engine`.

    Attributes:
        jumps: For each real, the bounds of the atoms on it alone, or on another copy of its variable.
        pairwise: The reals that are part of a function of two.
    """

    def __init__(self, engine: Engine, copies: Mapping[str, str], tolerance: float) -> None:
        self.engine, self.copies, circuit = engine, copies, list(nodes(engine.root))
        self.jumps = _jumps(circuit, engine.problem, copies)
        self.pairwise = {x for n in circuit if type(n) is Integral and len(n.scope) > 1 for x in (n.name, *n.scope)}
        self._slots = {node.number: node for node in circuit if type(node) is Parameter}
        self._fixed = _without_parameters(circuit)
        # The passes need only a little more accuracy than the fit itself aims at.
        accuracy = Accuracy(min(tolerance, 1e-3) / 2, 1e-9, terms=4, few_pieces=20)
        self._integrator = Integrator(Algebra(engine.builder.box, accuracy, wide_reals(engine.root), patience=4))
        own = own_constraints(engine.problem.factors)
        self._supports = {name: self._indicator(name, conjoin(own.get(name, ()))) for name in copies.values()}

    def _indicator(self, name: str, formula: Term) -> Line:
        value = self._integrator.value(compile_explicit(formula, {name: self.engine.problem.box[name]}))
        return cast(Line, as_density(self._integrator.algebra, value, name))

    def _parameters(self, compensations: Sequence[Compensation]) -> dict[int, Line]:
        box = self.engine.problem.box
        return dict(enumerate([line for each in compensations for line in each.lines(box[each.variable])]))

    def run(self, compensations: Sequence[Compensation]) -> State:
        """Go once up and once down the circuit."""
        self._integrator = integrator = self._integrator.with_parameters(self._parameters(compensations), self._fixed)
        algebra, outside = integrator.algebra, Outside(self.engine.root, integrator)
        total = cast(Number, integrator.value(self.engine.root))
        if is_zero(total):
            raise MassError("the relaxed model's total mass is zero, and max_width needs a distribution")
        names = [name for each in compensations for name in (each.variable, each.copy)]
        curves = [algebra.curve(as_density(algebra, outside.of(self._slots[i]), x)) for i, x in enumerate(names)]
        pairs = zip(compensations, zip(curves[::2], curves[1::2]))
        return State(total, [Cavity(each, pair, self._supports[each.variable]) for each, pair in pairs])

    @contextlib.contextmanager
    def sketched(self) -> Iterator[None]:
        """Run the passes in this block on a sketch. Only the exact kernels are kept from them."""
        algebra = self._integrator.algebra
        self._integrator = Integrator(Sketch(algebra, self.jumps))
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            kernels = {n: v for n, v in self._integrator.values.items() if isinstance(v, Cells) and n.explicit}
            self._integrator = Integrator(algebra)
            self._integrator.values.update(kernels)

    def install(self, compensations: Sequence[Compensation]) -> None:
        """Leave the engine with fitted parameters, and with the exact values that it would compute again."""
        self.engine.parameters = self._parameters(compensations)
        self.engine.inherited = {node: value for node, value in self._integrator.values.items() if node.explicit}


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

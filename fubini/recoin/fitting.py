"""The loop that fits the compensating weights, on a circuit that is compiled once."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from flint import arb, fmpq

from fubini.budget import begin
from fubini.circuits.nodes import Decision, Integral, Node, Parameter, nodes, wide_reals
from fubini.compiler.diagrams import compile_explicit
from fubini.compiler.problem import Problem, prepare
from fubini.engine import Engine
from fubini.errors import MassError
from fubini.integration.algebra import Algebra, Number, is_zero
from fubini.integration.convolution import as_density
from fubini.integration.exact.cells import Cells
from fubini.integration.exact.lines import Line
from fubini.integration.floating.accuracy import Accuracy, Imprecise
from fubini.integration.integrator import Integrator
from fubini.integration.outside import Outside
from fubini.model.arithmetic import slot
from fubini.model.logic import conjoin
from fubini.model.model import Model
from fubini.recoin.cavities import Cavity
from fubini.recoin.compensations import Compensation
from fubini.recoin.report import ConvergenceError, Report
from fubini.recoin.rewrites import own_constraints
from fubini.recoin.sketch import Sketch
from fubini.workers import Spread, serial

TOLERANCE = 5e-4
MAX_ITERATIONS = 200

_FIRST_LITERALS, _MAX_WIDE_LITERALS, _MAX_LITERALS = 7, 15, 255
_SETTLED = 6  # tolerances by which doubling the literals may still move the answer
_WORST_TO_MEAN = 8
_MAX_DAMPING = 0.9
_SKETCH_FLOOR = 1e-9  # a sketch may miss mass, so none of its weights is left at zero


class Fitted(NamedTuple):
    """Compensations at a fixed point. WMI is estimated by that of the compensated model times `correction`."""

    compensations: list[Compensation]
    correction: fmpq
    report: Report


class Loop:
    """A relaxed problem with a parameter for each step function, and the passes over its circuit."""

    def __init__(self, problem: Problem, copies: Mapping[str, str], spread: Spread = serial) -> None:
        self.names = [name for copy, variable in copies.items() for name in (variable, copy)]
        slots = [slot(name, number) for number, name in enumerate(self.names)]
        self.engine = Engine(dataclasses.replace(problem, factors=(*problem.factors, *slots)), False, spread=spread)
        self.copies, self.history = copies, list[float]()

    def run(
        self, start: Sequence[Compensation] | None, literals: int | None, tolerance: float, max_iterations: int
    ) -> Fitted:
        """Fit the compiled circuit, and leave the engine with the fitted parameters."""
        begin("fitting")
        self._prepare(tolerance, max_iterations)
        # The cells of a function of two reals grow with the square of the literals.
        self.most = {} if literals else dict.fromkeys(self.pairwise, _MAX_WIDE_LITERALS)
        neutral = [Compensation.neutral(variable, copy) for copy, variable in self.copies.items()]
        try:
            cavities = self._converge(start) if start else self._fit(neutral, literals)
        except Imprecise:
            raise MassError("the model's numbers are beyond the range of floats, which max_width needs") from None
        compensations = [cavity.compensation for cavity in cavities] or neutral
        self.engine.parameters = self._parameters(compensations)
        self.engine.inherited = {node: v for node, v in self.integrator.values.items() if node.explicit}
        overlap = math.prod([cavity.overlap() for cavity in cavities], start=fmpq(1))
        correction = (1 / arb(overlap)).mid().fmpq() if overlap and cavities else fmpq(0)
        return Fitted(compensations, correction, self._report(compensations))

    def _fit(self, neutral: Sequence[Compensation], literals: int | None) -> list[Cavity]:
        """Fit on a sketch, and then confirm or mend the result on true curves."""
        sketched = self._sketch(neutral, literals)
        if not sketched:
            return self._refine(self._pass(neutral), literals)
        sketch_passes = len(self.history)
        cavities = self._converge([cavity.updated(damping=0, floor=_SKETCH_FLOOR) for cavity in sketched])
        return (
            cavities if self.history[sketch_passes] <= _SETTLED * self.tolerance else self._refine(cavities, literals)
        )

    def _sketch(self, neutral: Sequence[Compensation], literals: int | None) -> list[Cavity]:
        algebra = self.integrator.algebra
        self.integrator = Integrator(Sketch(algebra, self.jumps))
        try:
            with np.errstate(all="ignore"):
                return self._refine(self._pass(neutral), literals)
        except (Imprecise, MassError, ConvergenceError):  # the grid may be to blame
            self.history.clear()
            return []
        finally:
            exact = {
                node: value
                for node, value in self.integrator.values.items()
                if isinstance(value, Cells) and node.explicit
            }
            self.integrator = Integrator(algebra)
            self.integrator.values.update(exact)

    def _prepare(self, tolerance: float, max_iterations: int) -> None:
        engine, self.tolerance, self.max_iterations = self.engine, tolerance, max_iterations
        # The passes need only a little more accuracy than the fit itself aims at.
        accuracy = Accuracy(min(tolerance, 1e-3) / 2, 1e-9, terms=4, few_pieces=20)
        self.integrator = Integrator(Algebra(engine.builder.box, accuracy, wide_reals(engine.root), patience=4))
        self.slots: dict[int, Node] = {}
        self.fixed: set[Node] = set()
        self.pairwise: set[str] = set()
        jumps: dict[str, list[fmpq]] = {}
        for node in nodes(engine.root):
            if type(node) is Integral and len(node.scope) > 1:
                self.pairwise |= {node.name, *node.scope}
            if type(node) is Decision and len(node.atom.form) == 1:
                name = node.atom.form[0][0]
                jumps.setdefault(self.copies.get(name, name), []).append(node.atom.bound)
            if type(node) is Parameter:
                self.slots[node.number] = node
            elif self.fixed.issuperset(node.children):
                self.fixed.add(node)
        self.jumps = {name: sorted(set(jumps.get(self.copies.get(name, name), ()))) for name in engine.problem.box}
        own, self.supports = own_constraints(engine.problem.factors), {}
        for name in self.copies.values():
            indicator = compile_explicit(conjoin(own.get(name, ())), {name: engine.problem.box[name]})
            self.supports[name] = as_density(self.integrator.algebra, self.integrator.value(indicator), name)

    def _parameters(self, compensations: Sequence[Compensation]) -> dict[int, Line]:
        box = self.engine.problem.box
        return dict(enumerate([line for each in compensations for line in each.lines(box[each.variable])]))

    def _report(self, compensations: Sequence[Compensation]) -> Report:
        cuts: list[tuple[str, tuple[str, ...]]] = [(each.variable, ()) for each in compensations]
        return Report(cuts, max([len(each.thresholds) for each in compensations], default=0), self.history)

    def _pass(self, compensations: Sequence[Compensation]) -> list[Cavity]:
        """Go once up and once down the circuit. Return no cavities if it has no mass."""
        self.integrator = integrator = self.integrator.with_parameters(self._parameters(compensations), self.fixed)
        algebra, outside = integrator.algebra, Outside(self.engine.root, integrator)
        self.total: Number = integrator.value(self.engine.root)  # type: ignore[assignment]
        if is_zero(self.total):
            return []
        curves = [algebra.curve(as_density(algebra, outside.of(self.slots[i]), x)) for i, x in enumerate(self.names)]
        pairs = zip(curves[::2], curves[1::2])
        return [Cavity(each, pair, self.supports[each.variable]) for each, pair in zip(compensations, pairs)]  # type: ignore[arg-type]

    def _converge(self, compensations: Sequence[Compensation]) -> list[Cavity]:
        """Iterate with fixed thresholds until the probabilities match, damping more whenever they fail to close in."""
        damping, previous = 0.0, math.inf
        while True:
            cavities = self._pass(compensations)
            residual = max([cavity.residual() for cavity in cavities], default=0.0)
            self.history.append(residual)
            if residual <= self.tolerance:
                return cavities
            if len(self.history) >= self.max_iterations:
                raise self._failure(
                    f"the residual is still {residual:.2g} after {len(self.history)} iterations", cavities
                )
            if residual > 0.9 * previous:
                damping = min(damping + (1 - damping) / 4, _MAX_DAMPING) if residual > previous else max(damping, 0.25)
            compensations, previous = [cavity.updated(damping) for cavity in cavities], residual

    def _refine(self, cavities: list[Cavity], literals: int | None) -> list[Cavity]:
        """Place thresholds where the mass is, and double them until the answer stops moving or they are enough."""
        count = _FIRST_LITERALS if literals is None else literals
        coarse = self._converge(self._refined(cavities, count)) if cavities else []
        while coarse:
            if literals is None and count >= _MAX_LITERALS:
                raise self._failure(f"the answer still moves at {count} literals for each cut", coarse)
            count, before = 2 * count + 1 if literals is None else count, self._log_estimate(coarse)
            fine = self._converge(self._refined(coarse, count))
            if literals is not None or not fine or self._movement(coarse, fine, before) <= _SETTLED * self.tolerance:
                return fine
            coarse = fine
        return []

    def _refined(self, cavities: Sequence[Cavity], count: int) -> list[Compensation]:
        return [
            cavity.refined(min(count, self.most.get(each.copy, count)), self.jumps[each.variable])
            for cavity in cavities
            for each in [cavity.compensation]
        ]

    def _log_estimate(self, cavities: Sequence[Cavity]) -> float:
        """Return the logarithm of the estimate of WMI from the last pass."""
        estimate = arb(self.total).mid() / math.prod([arb(cavity.overlap()) for cavity in cavities])
        return float(abs(estimate).log())

    def _movement(self, coarse: Sequence[Cavity], fine: Sequence[Cavity], log_estimate: float) -> float:
        """Return how far the literals' probabilities moved, on average and at worst, or log WMI for each cut."""
        moves = [
            abs(new.marginal_at(old.compensation.thresholds)[:-1] - old.probabilities()[0])
            for old, new in zip(coarse, fine)
        ]
        changes = np.concatenate(moves)
        mean, worst = changes.sum() / max(len(changes), 1), changes.max(initial=0)
        return float(max(mean, worst / _WORST_TO_MEAN, abs(self._log_estimate(fine) - log_estimate) / len(fine)))

    def _failure(self, reason: str, cavities: Sequence[Cavity]) -> ConvergenceError:
        compensations = [cavity.compensation for cavity in cavities]
        message = f"ReCoIn did not converge: {reason}. Try a larger max_width, or another number of literals"
        return ConvergenceError(message, self._report(compensations), compensations)


def fit_compensations(
    model: Model,
    copies: Mapping[str, str],
    start: Sequence[Compensation] | None = None,
    *,
    literals: int | None = None,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
) -> Fitted:
    """Fit compensations to a relaxed model, until each literal is as probable on a variable, its copy and their tie.

    Args:
        model: A relaxed model.
        copies: The variable of each copy.
        start: Compensations for the copies, in their order, whose thresholds are to be kept.
        literals: Otherwise, the thresholds for each copy. By default they are doubled until the answer stops moving.
        tolerance: The greatest difference allowed between probabilities that should match.
        max_iterations: The most passes over the circuit.

    Raises:
        ConvergenceError: If the passes do not suffice.
    """
    loop = Loop(prepare(model), copies)
    loop.engine.compile()
    return loop.run(start, literals, tolerance, max_iterations)

"""The loop that fits the compensating weights, and adds thresholds until the answer stops moving."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from flint import fmpq

from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.problem import prepare
from fubini.errors import MassError
from fubini.formats.model import Model
from fubini.recoin.cavities import Cavity
from fubini.recoin.compensations import Compensation
from fubini.recoin.passes import Passes, State, parametric
from fubini.recoin.report import ConvergenceError, Report
from fubini.runtime.budget import begin

_RESIDUAL = 5e-4
MAX_ITERATIONS = 200

_FIRST_LITERALS, _MAX_WIDE_LITERALS, _MAX_LITERALS = 7, 15, 255
_SETTLED = 6  # tolerances by which doubling the literals may still move the answer
_WORST_TO_MEAN = 8
_MAX_DAMPING = 0.9
_MAX_CROWDING = 6  # times its even share of the mass that a bin may hold; placing thresholds aims at under 3
_MAX_PLACEMENTS = 8
_SKETCH_FLOOR = 1e-9  # a sketch may miss mass, so none of its weights is left at zero


class Fitted(NamedTuple):
    """Compensations at a fixed point. WMI is estimated by that of the compensated model times `correction`."""

    compensations: list[Compensation]
    correction: fmpq
    report: Report


class Loop:
    """The fit of a compiled `parametric` problem. The options are those of `fit_compensations`."""

    def __init__(
        self,
        compilation: Compilation,
        copies: Mapping[str, str],
        literals: int | None,
        tolerance: float = _RESIDUAL,
        max_iterations: int = MAX_ITERATIONS,
    ) -> None:
        self.passes = Passes(compilation, copies, tolerance)
        self.neutral = [Compensation.neutral(variable, copy) for copy, variable in copies.items()]
        self.literals, self.tolerance, self.max_iterations = literals, tolerance, max_iterations
        self.history: list[float] = []

    def run(self, start: Sequence[Compensation] | None = None) -> State:
        """Find a fixed point."""
        begin("fitting")
        return self._converge(start) if start else self._fit()

    def fitted(self, state: State) -> Fitted:
        """Return what a state amounts to."""
        literals = max([len(each.thresholds) for each in state.compensations], default=0)
        report = Report([(each.variable, ()) for each in state.compensations], literals, self.history)
        return Fitted(state.compensations, state.correction(), report)

    def _fit(self) -> State:
        """Fit on a sketch, and then confirm or mend the result on true curves."""
        sketch = self._sketch()
        if not sketch:
            return self._refine(self.passes.run(self.neutral))
        first = len(self.history)
        state = self._converge([cavity.updated(damping=0, floor=_SKETCH_FLOOR) for cavity in sketch.cavities])
        is_confirmed = self.history[first] <= _SETTLED * self.tolerance and not _is_crowded(state)
        return state if is_confirmed else self._refine(state)

    def _sketch(self) -> State | None:
        try:
            with self.passes.sketched():
                return self._refine(self.passes.run(self.neutral))
        except (MassError, ConvergenceError):  # the grid may be to blame
            self.history.clear()
            return None

    def _converge(self, compensations: Sequence[Compensation]) -> State:
        """Iterate with fixed thresholds until the probabilities match, damping more whenever they fail to close in."""
        damping, previous = 0.0, math.inf
        while True:
            state = self.passes.run(compensations)
            residual = max([cavity.residual() for cavity in state.cavities], default=0.0)
            self.history.append(residual)
            if residual <= self.tolerance:
                return state
            if len(self.history) >= self.max_iterations:
                raise self._failure(f"the residual is still {residual:.2g} after {len(self.history)} iterations", state)
            if residual > 0.9 * previous:
                damping = min(damping + (1 - damping) / 4, _MAX_DAMPING) if residual > previous else max(damping, 0.25)
            compensations, previous = [cavity.updated(damping) for cavity in state.cavities], residual

    def _refine(self, state: State) -> State:
        """Double the thresholds until the answer stops moving, unless their number is given."""
        if self.literals is not None:
            return self._place(self._place(state, self.literals), self.literals)
        count, coarse = _FIRST_LITERALS, self._place(state, _FIRST_LITERALS)
        while (count := 2 * count + 1) <= _MAX_LITERALS:
            fine = self._place(coarse, count)
            if _movement(coarse, fine) <= _SETTLED * self.tolerance:
                return fine
            coarse = fine
        raise self._failure(f"the answer still moves at {_MAX_LITERALS} literals for each cut", coarse)

    def _place(self, state: State, count: int) -> State:
        """Put thresholds where the mass is and converge, again if the mass then moves into a few bins."""
        # The cells of a function of two reals grow with the square of the literals.
        limited = self.passes.pairwise if self.literals is None else set()
        counts = [min(count, _MAX_WIDE_LITERALS) if each.copy in limited else count for each in self.neutral]
        jumps = [self.passes.jumps[each.variable] for each in self.neutral]
        for _ in range(_MAX_PLACEMENTS):
            state = self._converge(list(map(Cavity.refined, state.cavities, counts, jumps)))
            if not _is_crowded(state):
                break
        return state

    def _failure(self, reason: str, state: State) -> ConvergenceError:
        message = f"ReCoIn did not converge: {reason}. Try a larger max_width, or another number of literals"
        return ConvergenceError(message, self.fitted(state).report, state.compensations)


def _is_crowded(state: State) -> bool:
    """Tell whether thresholds miss the mass. Probabilities then match, and stop moving, whatever the error."""
    return any(cavity.crowding() > _MAX_CROWDING for cavity in state.cavities)


def _movement(coarse: State, fine: State) -> float:
    """Return how far the literals' probabilities moved, on average and at worst, or log WMI for each cut."""
    moves = [
        abs(new.marginal_at(old.compensation.thresholds)[:-1] - old.probabilities()[0])
        for old, new in zip(coarse.cavities, fine.cavities)
    ]
    changes = np.concatenate([[], *moves])
    mean, worst = changes.sum() / max(len(changes), 1), changes.max(initial=0)
    drift = abs(fine.log_estimate() - coarse.log_estimate()) / max(len(moves), 1)
    return float(max(mean, worst / _WORST_TO_MEAN, drift))


def fit_compensations(
    model: Model,
    copies: Mapping[str, str],
    start: Sequence[Compensation] | None = None,
    *,
    literals: int | None = None,
    tolerance: float = _RESIDUAL,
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
        MassError: If the relaxed model has no distribution.
    """
    loop = Loop(Compilation.of(parametric(prepare(model), copies)), copies, literals, tolerance, max_iterations)
    return loop.fitted(loop.run(start))

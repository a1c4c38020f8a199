"""Draws of the variables of a problem, checked against its support."""

import numpy as np

from fubini.circuits.nodes import Convolution, Node, nodes
from fubini.compiler.prepare.problem import Problem
from fubini.errors import Imprecise, MassError
from fubini.inference.engine import Engine
from fubini.integration.draws import Sampler, block_size
from fubini.integration.level import Level
from fubini.integration.levels import Levels
from fubini.integration.precision import TOLERANCE
from fubini.integration.upward import Upward
from fubini.model.evaluation import evaluate
from fubini.model.numbers import Array, Random
from fubini.runtime.budget import begin

_TELLING_LOSSES = 16  # rows, from which their share is known well enough to refuse on it
_CONSTRAINTS_AT_ONCE = 256  # whose arrays are alive together


def draw(engine: Engine, count: int, generator: Random) -> dict[str, Array]:
    """Return independent draws from a circuit whose total mass is positive."""
    root, levels = engine.compilation.as_mixture(), engine.levels
    # An exact integral never forms the density of a long sum, which has too many pieces.
    if engine.tolerance is None and any(type(node) is Convolution for node in nodes(root)):
        levels = Levels(root, levels.variables, TOLERANCE, parameters=levels.parameters, needs=levels.needs)

    if levels.grids and levels.total(alone=True) and levels.grids:
        return _draw(engine.problem, root, levels.grids.for_draws, count, generator)

    def at(level: Level) -> dict[str, Array]:
        if not levels.is_accurate(level.values([root])[0]):
            raise Imprecise
        return _draw(engine.problem, root, level.upward, count, generator)

    for _, columns in levels.attempts(at):
        return columns
    raise Imprecise


def _draw(problem: Problem, root: Node, upward: Upward, count: int, generator: Random) -> dict[str, Array]:
    begin("sampling")
    samples = {name: np.empty(count) for name in problem.box} | {b: np.empty(count, bool) for b in problem.booleans}
    limit, drawn, lost, share = block_size(root), 0, 0, upward.algebra.dead_ends
    while (size := min(max(count + lost + (lost > 0) * (count // 100 + 8), int(lost / share)) - drawn, limit)) > 0:
        sampler = Sampler(upward, size, generator)
        columns = sampler.run(root)
        kept = in_support(problem, columns, ~sampler.lost).nonzero()[0]
        start, rows = drawn - lost, kept[: max(count - (drawn - lost), 0)]
        for name in samples if len(rows) else ():
            samples[name][start : start + len(rows)] = columns.pop(name)[rows]
        drawn, lost = drawn + size, lost + size - len(kept)
        if lost >= _TELLING_LOSSES / (1 - share) ** 2 and lost > share * drawn:
            raise MassError(
                "part of the mass lies in a region too thin for samples to stay inside it as floats: "
                "shift or rescale the variables"
            )
        if drawn - lost >= count and lost <= share * drawn:
            break
    return samples


def in_support(problem: Problem, columns: dict[str, Array], kept: Array) -> Array:
    """Return which of the rows that are `kept` meet every constraint, decided exactly."""
    constraints = [factor for factor in problem.factors if factor.is_formula]
    for start in range(0, len(constraints) if kept.any() else 0, _CONSTRAINTS_AT_ONCE):
        for holds in evaluate(constraints[start : start + _CONSTRAINTS_AT_ONCE], columns):
            kept &= holds
    return kept

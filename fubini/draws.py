"""Draws of the variables of a problem, checked against its support."""

from collections.abc import Iterator

import numpy as np

from fubini.budget import begin
from fubini.circuits.nodes import Convolution, Node, Sum, nodes, wide_reals
from fubini.compiler.problem import Problem
from fubini.engine import Engine, is_accurate
from fubini.errors import MassError
from fubini.integration.algebra import Algebra
from fubini.integration.floating.accuracy import Imprecise, ladder
from fubini.integration.floating.series import Array
from fubini.integration.integrator import Integrator
from fubini.integration.sampling.choices import NegativeMass
from fubini.integration.sampling.sampler import Sampler, block_size
from fubini.model.evaluation import evaluate
from fubini.model.ranges import has_negative_summand

# A row that rounding pushes out of the support is drawn again. If many are, that would bias the rest.
_ROWS_PER_LOSS = 1000
_TELLING_LOSSES = 16
_CONSTRAINTS_AT_ONCE = 256


def draw(engine: Engine, count: int, generator: np.random.Generator) -> dict[str, Array]:
    """Return independent draws from a circuit whose total mass is positive."""
    root = _mixture(engine)
    for integrator in _integrators(engine, root):
        try:
            if is_accurate(integrator.value(root)):  # type: ignore[arg-type]
                return _draw(engine.problem, root, integrator, count, generator)
        except Imprecise:
            continue
        except NegativeMass:
            raise MassError("the model has negative mass in places, so it cannot be sampled") from None
    raise Imprecise


def _mixture(engine: Engine) -> Node:
    """Return a circuit whose branches are distributions. The terms of a positive weight need not be positive."""
    weights = [factor for factor in engine.problem.factors if not factor.is_formula]
    if any(type(node) is Sum for node in nodes(engine.root)) and has_negative_summand(weights, engine.problem.box):
        begin("compiling")
        return engine.search(engine.problem.factors, by_term=False).compile()
    return engine.root


def _integrators(engine: Engine, root: Node) -> Iterator[Integrator]:
    """Yield ever more accurate upward passes."""
    # An exact integral never forms the density of a long sum, which has too many pieces.
    if engine.exact and any(type(node) is Convolution for node in nodes(root)):
        for accuracy in [each for each in ladder(root.integrated) if not each or each.is_available]:
            yield Integrator(Algebra(engine.builder.box, accuracy, wide_reals(root)), engine.parameters)
    else:
        yield from map(engine.integrator, engine.levels())


def _draw(
    problem: Problem, root: Node, integrator: Integrator, count: int, generator: np.random.Generator
) -> dict[str, Array]:
    begin("sampling")
    samples = {name: np.empty(count) for name in problem.box} | {b: np.empty(count, bool) for b in problem.booleans}
    limit, drawn, lost = block_size(root), 0, 0
    while (size := min(max(count + lost, lost * _ROWS_PER_LOSS) - drawn, limit)) > 0:
        sampler = Sampler(integrator, size, generator)
        columns = sampler.run(root)
        kept = _in_support(problem, columns, ~sampler.lost).nonzero()[0]
        start, rows = drawn - lost, kept[: max(count - (drawn - lost), 0)]
        for name in samples if len(rows) else ():
            samples[name][start : start + len(rows)] = columns.pop(name)[rows]
        drawn, lost = drawn + size, lost + size - len(kept)
        if lost >= _TELLING_LOSSES and lost * _ROWS_PER_LOSS > drawn:
            raise MassError(
                "part of the mass lies in a region too thin for samples to stay inside it as floats: "
                "shift or rescale the variables"
            )
    return samples


def _in_support(problem: Problem, columns: dict[str, Array], kept: Array) -> Array:
    constraints = [factor for factor in problem.factors if factor.is_formula]
    for start in range(0, len(constraints) if kept.any() else 0, _CONSTRAINTS_AT_ONCE):
        for holds in evaluate(constraints[start : start + _CONSTRAINTS_AT_ONCE], columns):
            kept &= holds
    return kept

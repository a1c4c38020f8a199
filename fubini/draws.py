"""Samples of a model in the user's variables, checked against its support."""

from typing import Any

import numpy as np

from fubini.budget import begin, reserve
from fubini.circuits.nodes import Convolution, Node, nodes
from fubini.contents import Contents
from fubini.engine import Engine
from fubini.errors import FubiniError, MassError
from fubini.integration.algebra import Algebra
from fubini.integration.floating.accuracy import Imprecise
from fubini.integration.floating.series import Array
from fubini.integration.integrator import Integrator
from fubini.integration.sampling.choices import NegativeMass
from fubini.integration.sampling.sampler import FOR_DRAWS, Sampler
from fubini.model.evaluation import evaluate
from fubini.model.terms import variables

_BLOCK = 50_000
_MAX_LOST = 0.2  # the share of draws that rounding may push out of the support


def sample(contents: Contents, count: int, seed: Any) -> dict[str, Array]:
    """Return independent draws from a model whose total mass is positive."""
    if contents.fit and contents.fit.relaxed_constraint:
        raise FubiniError(
            f"samples could break the constraint {contents.fit.relaxed_constraint}, which max_width has relaxed: "
            "compile with a larger max_width, or with none"
        )
    try:
        generator = np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise FubiniError(f"seed must be a whole number or a NumPy generator, not {seed!r:.60}") from None
    begin("sampling")
    model, engine = contents.model, contents.engine
    reserve(8 * count * (len(model.bounds) + len(model.booleans)))
    columns = _draw_from_any_circuit(engine, count, generator)
    definitions = engine.problem.definitions
    columns.update(zip(definitions, evaluate(list(definitions.values()), columns)))
    kinds = dict.fromkeys(model.bounds, float) | dict.fromkeys(model.booleans, bool)
    return {name: np.array(np.broadcast_to(columns[name], count), kind) for name, kind in kinds.items()}


def _draw_from_any_circuit(engine: Engine, count: int, generator: np.random.Generator) -> dict[str, Array]:
    # A weight that is positive as a whole may have negative terms, which a circuit can hold as separate branches.
    for by_term in (True, False):
        root = engine.root if by_term else engine.search(engine.problem.factors, by_term=False).compile()
        try:
            return _draw(engine, root, count, generator)
        except NegativeMass:
            continue
        except Imprecise:
            raise MassError("the model cannot be sampled: its numbers are beyond the range of floats") from None
    raise MassError("the model has negative mass in places, so it cannot be sampled")


def _draw(engine: Engine, root: Node, count: int, generator: np.random.Generator) -> dict[str, Array]:
    integrator = engine.integrator(engine.level)
    if any(type(node) is Convolution for node in nodes(root)):  # its integral never formed the sum's density
        integrator = Integrator(Algebra.for_width(engine.builder.box, FOR_DRAWS, root.width), engine.parameters)
    constraints = [factor for factor in engine.problem.factors if factor.is_formula]
    names = [*engine.problem.box, *engine.problem.booleans]
    blocks: list[list[Array]] = [[np.empty(0, bool if name not in engine.problem.box else float) for name in names]]
    missing = count
    while missing:
        size = max(min(missing, _BLOCK), 16)
        sampler = Sampler(integrator, size, generator)
        columns, kept = sampler.run(root), ~sampler.lost
        if kept.any():
            for holds in evaluate(constraints, columns):
                kept &= holds
        if size - kept.sum() > _MAX_LOST * size + 8:
            raise MassError(_too_thin(constraints, columns))
        rows = kept.nonzero()[0][:missing]
        blocks.append([columns[name][rows] for name in names])
        missing -= len(rows)
    return {name: np.concatenate(parts) for name, parts in zip(names, zip(*blocks))}


def _too_thin(constraints: list[Any], columns: dict[str, Array]) -> str:
    lost = [name for name in variables(*constraints)[0] if name in columns and np.isnan(columns[name]).any()]
    around = f" around {lost[0]!r}" if lost else ""
    return f"the support is too thin{around} for samples to stay inside it as floats: shift or rescale the variables"

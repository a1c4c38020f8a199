"""Samples of a model in the user's variables."""

from typing import Any

import numpy as np

from fubini.errors import FubiniError, Imprecise
from fubini.inference.solution import Solution
from fubini.model.evaluation import evaluate
from fubini.model.numbers import Array
from fubini.model.terms import subterms
from fubini.runtime.budget import reserve

_VALUES_AT_ONCE = 2**21  # of the subterms of definitions, which keeps them within about 50 MB


def sample(solution: Solution, count: int, seed: Any) -> dict[str, Array]:
    """Return independent draws from a model whose total mass is positive."""
    try:
        generator = np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise FubiniError(f"seed must be a whole number or a NumPy generator, not {seed!r:.60}") from None
    model, definitions = solution.task.model, solution.problem.definitions
    kinds = dict.fromkeys(model.bounds, float) | dict.fromkeys(model.booleans, bool)
    reserve(8 * count * max(len(kinds), 1))
    drawn = solution.draws(count, generator)
    columns = drawn | {name: np.empty(count, kinds[name]) for name in definitions}
    step = max(_VALUES_AT_ONCE // (1 + len(list(subterms(*definitions.values())))), 256)
    for start in range(0, count if definitions else 0, step):
        block = {name: column[start : start + step] for name, column in drawn.items()}
        for name, values in zip(definitions, evaluate(list(definitions.values()), block)):
            if not np.isfinite(values).all():
                raise Imprecise
            columns[name][start : start + step] = values
    return {name: columns[name] for name in kinds}

"""Samples of a model in the user's variables."""

import functools
import operator
from typing import Any

import numpy as np

from fubini.compiler.prepare.extremes import name_of
from fubini.compiler.prepare.whole import is_whole
from fubini.errors import FubiniError
from fubini.formats.model import Model
from fubini.formats.programs.values import shape_of
from fubini.inference.simulation import column_of
from fubini.inference.solution import Solution
from fubini.model.cases import Category
from fubini.model.evaluation import evaluated
from fubini.model.numbers import Array, Columns
from fubini.model.terms import Term
from fubini.runtime.budget import reserve


def sample(solution: Solution, count: int, seed: Any) -> dict[str, Array]:
    """Return independent draws from a model whose total mass is positive."""
    try:
        generator = np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise FubiniError(f"seed must be a whole number or a NumPy generator, not {seed!r:.60}") from None
    model = solution.task.model
    wanted = model.columns()
    reserve(8 * count * max(len(model.variables) + len(model.definitions), 1))
    columns = solution.draws(count, generator)
    if missing := [name for name in [*model.variables, *model.definitions] if name not in columns]:
        known = solution.problem.definitions
        columns |= evaluated({name: known[name] for name in missing if name in known}, columns, count)
    return {name: _column(value, columns, count, model) for name, value in wanted.items()}


def _column(value: Any, columns: Columns, count: int, model: Model) -> Array:
    """Return the draws of a name. A list has a row for each draw, a category has strings, and an integer is whole."""
    cells = np.empty(shape_of(value), object)
    for place in np.ndindex(cells.shape):
        cells[place] = functools.reduce(operator.getitem, place, value)
    arrays = [_values(cell, columns, count, model) for cell in cells.flat]
    return np.stack(arrays, axis=1).reshape(count, *cells.shape)


def _values(value: Term | Category, columns: Columns, count: int, model: Model) -> Array:
    term = value.code if isinstance(value, Category) else value
    column = columns[name] if (name := name_of(term)) else column_of(term, columns, count, model.definitions)
    if isinstance(value, Category):
        return np.array(value.labels)[np.rint(column).astype(int)]  # type: ignore[no-any-return]
    return np.rint(column).astype(np.int64) if is_whole(term, model) and abs(column).max(initial=0) < 2**62 else column

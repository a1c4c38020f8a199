"""The choice among the ways to answer."""

import functools
import math

from fubini.circuits.builder import Builder
from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.problem import flattening_equalities, prepare
from fubini.compiler.sdd.clauses import compile_with_sdd
from fubini.errors import FubiniError, ModelError
from fubini.inference.engine import Engine
from fubini.inference.solution import Exact, Solution, Task
from fubini.integration.functions import Number, is_zero
from fubini.recoin.approximation import approximate
from fubini.recoin.solution import Approximation
from fubini.runtime.budget import begin
from fubini.runtime.workers import Spread


def solve(task: Task, like: Engine | None = None, *, spread: Spread, sdd: bool = False) -> Solution:
    """Compile a task, with the nodes and values of a related engine if one is given. ReCoIn is for `max_width`."""
    options, again = task.options, functools.partial(solve, spread=spread)
    if sdd and options.max_width is not None:
        raise FubiniError("sdd cannot go with max_width, which needs the default compiler: drop one of the two")
    begin("compiling")
    problem = prepare(task.model, task.observed)
    compilation: Compilation | None
    if sdd:
        compilation = Compilation(problem, builder := Builder(problem.variables), compile_with_sdd(problem, builder))
    else:
        limit = math.inf if options.max_width is None else options.max_width
        compilation = Compilation.within(limit, problem, like.compilation if like else None)
    if compilation:
        return Exact(task, like.related(compilation) if like else Engine(compilation, options.tolerance, spread), again)
    if options.exact:
        raise FubiniError(
            f"the model is wider than max_width={options.max_width}, so its answers would be approximate, "
            "which exact=True rules out: drop one of the two"
        )
    engine, fit = approximate(problem, int(limit), options.literals, spread)
    return Approximation(task, engine, again, fit) if fit else Exact(task, engine, again)


def checked_total(solution: Solution) -> Number:
    """Return the integral of a model, unless it is zero because an equality was not meant as a constraint."""
    total, (model, observed, _) = solution.total(), solution.task
    if is_zero(total) and (names := flattening_equalities(model, observed)):
        raise ModelError(
            f"an equality between {', '.join(map(repr, names))} leaves the model no volume. If it defines a "
            "variable, list the reals to integrate in over= (--over on the command line)"
        )
    return total

"""The choice among the ways to answer."""

import functools
import math

from fubini.circuits.builder import Builder
from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.problem import Problem, flattening_equalities, prepare
from fubini.compiler.sdd.clauses import compile_with_sdd
from fubini.errors import FubiniError, ModelError
from fubini.inference.engine import Engine
from fubini.inference.solution import Finding, Options, Solution, Task
from fubini.integration.functions import is_zero
from fubini.particles.fallback import unless_costly
from fubini.particles.solution import Sampled
from fubini.recoin.approximation import approximate
from fubini.recoin.fit import Fit
from fubini.recoin.report import ConvergenceError
from fubini.recoin.solution import with_circuit
from fubini.runtime.budget import attempt, begin, note
from fubini.runtime.workers import Spread

_FIT_STEPS, _STEPS_PER_FACTOR = 40_000, 600  # about five times what a mild model takes


def solve(task: Task, like: Engine | None = None, *, spread: Spread, sdd: bool = False) -> Solution:
    """Find a way to answer a task, with the nodes and values of a related engine if one is given.

    The model's own circuit comes first. ReCoIn is for `max_width`, and particles are the last resort.
    """
    options = task.options
    if sdd and options.max_width is not None:
        raise FubiniError("sdd cannot go with max_width, which needs the default compiler: drop one of the two")
    begin("compiling")
    problem = prepare(task.model, task.observed)
    sampled = Sampled(task, problem, functools.partial(solve, spread=spread), spread)
    own = functools.partial(_own_engine, problem, options, like, spread, sdd)
    engine = unless_costly(lambda: _integrated(own()), sampled) if options.is_loose else own()
    if engine:
        return with_circuit(engine, None, sampled)
    if options.exact:
        raise FubiniError(
            f"the model is wider than max_width={options.max_width}, so its answers would be approximate, "
            "which exact=True rules out: drop one of the two"
        )
    if options.tolerance or not (relaxed := _relaxed(problem, options, spread)):  # ReCoIn can promise no tolerance
        note(width=None)
        return sampled
    return with_circuit(*relaxed, sampled)


def _own_engine(problem: Problem, options: Options, like: Engine | None, spread: Spread, sdd: bool) -> Engine | None:
    compilation: Compilation | None
    if sdd:
        compilation = Compilation(problem, builder := Builder(problem.variables), compile_with_sdd(problem, builder))
    else:
        limit = math.inf if options.max_width is None else options.max_width
        compilation = Compilation.within(limit, problem, like.compilation if like else None)
    if not compilation:
        return None
    return like.related(compilation) if like else Engine(compilation, options.target, spread)


def _integrated(engine: Engine | None) -> Engine | None:
    """Integrate a circuit now if it is wide, since only that shows whether it is affordable."""
    if engine and engine.root.width > 1:
        engine.total(alone=True)
    return engine


def _relaxed(problem: Problem, options: Options, spread: Spread) -> tuple[Engine, Fit | None] | None:
    """Return what ReCoIn makes of a problem, unless it finds no fixed point in a time that suits the size."""
    fit = functools.partial(approximate, problem, options.max_width or 0, options.literals, spread)
    try:
        return attempt(fit, [math.inf if options.literals else _FIT_STEPS + _STEPS_PER_FACTOR * len(problem.factors)])
    except ConvergenceError:
        return None


def checked_total(solution: Solution) -> Finding:
    """Return the integral of a model, unless it is zero because an equality was not meant as a constraint."""
    total, (model, observed, _) = solution.total(), solution.task
    if is_zero(total.number) and (names := flattening_equalities(model, observed)):
        raise ModelError(
            f"an equality between {', '.join(map(repr, names))} leaves the model no volume. If it defines a "
            "variable, list the reals to integrate in over= (--over on the command line)"
        )
    return total

"""The choice among the ways to answer."""

import functools
import math

from fubini.circuits.builder import Builder
from fubini.compiler.compilation import Compilation
from fubini.compiler.prepare.equalities import removed_case
from fubini.compiler.prepare.problem import Problem, prepare
from fubini.compiler.prepare.statement import Statement, is_plain
from fubini.compiler.prepare.structure import Allowed, is_tangled, posed
from fubini.compiler.sdd.clauses import compile_with_sdd
from fubini.errors import FubiniError, ModelError
from fubini.inference.engine import Engine
from fubini.inference.planned import Planned
from fubini.inference.planner import Planner
from fubini.inference.solution import Options, Solution, Task, check_rational
from fubini.model.specification import Specification
from fubini.particles.fallback import Fallback, unless_costly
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
    if task.slices or not is_plain(task.model):
        if sdd:
            raise FubiniError("sdd takes only models of reals and Booleans with polynomial weights: drop it")
        return _planned(task, task.statement(), like, spread) or _sampled(task, task.problem(), spread)
    problem = prepare(task.model, task.observed)
    statement = Statement(problem.factors, problem.variables, problem.definitions)
    if not sdd and is_tangled(problem.factors) and posed(statement.relevant(()), [], Allowed()).is_changed:
        if solution := _planned(task, statement, like, spread):
            return solution
        if options.is_loose:
            return _sampled(task, problem, spread)
    sampled = Sampled(task, problem, functools.partial(solve, spread=spread), spread)
    own = functools.partial(_own_engine, problem, options, like, spread, sdd)
    engine = unless_costly(lambda: _integrated(own()), sampled) if options.is_loose else own()
    if engine:
        return with_circuit(engine, None, sampled)
    if options.exact or options.tolerance or not (relaxed := _relaxed(problem, options, spread)):
        return _sampled(task, problem, spread)  # ReCoIn can promise no tolerance
    return with_circuit(*relaxed, sampled)


def _sampled(task: Task, problem: Problem, spread: Spread) -> Sampled:
    if task.options.exact:
        raise FubiniError(
            f"the model is wider than max_width={task.options.max_width}, so its answers would be approximate, "
            "which exact=True rules out: drop one of the two"
        )
    note(width=None)
    return Sampled(task, problem, functools.partial(solve, spread=spread), spread)


def _planned(task: Task, statement: Statement, like: Engine | None, spread: Spread) -> Solution | None:
    """Return the solution with a circuit for each kind of query, unless particles may and should take over."""
    options = task.options
    again = functools.partial(solve, spread=spread)
    check_rational(options, [*statement.factors, *statement.laws.values()])
    max_width = math.inf if options.max_width is None else options.max_width
    planner = Planner(statement, options.target, spread, max_width, like)
    if options.exact or (options.max_width is None and not options.is_loose):
        return Planned(task, planner, again) if planner.hosts.begin() else None
    sampled = Sampled(task, task.problem(), again, spread)
    if unless_costly(lambda: planner.hosts.begin() and [planner.total(alone=True)], sampled):
        return Fallback(Planned(task, planner, again), sampled)
    return None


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


def check_equalities(model: Specification) -> None:
    """Refuse a model in which an equality between integrated reals was not meant as the null set that it is."""
    if names := removed_case(model):
        subject = f"between {', '.join(map(repr, names))}" if names[1:] else f"on {names[0]!r}"
        raise ModelError(
            f"an equality {subject} leaves a case of the model no volume. If it defines a variable, list the reals to "
            "integrate in over= (--over on the command line). For whole numbers, use integers= or categories=. "
            "For a value with a probability of its own, write a program: loss = uniform(0, 100) if claim else 0"
        )

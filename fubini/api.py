"""The two ways to a circuit: compiling a model, and loading a file."""

import functools

from fubini.errors import FubiniError
from fubini.formats.model import Model
from fubini.inference.solution import Options, Task, checked_tolerance
from fubini.queries.circuit import Circuit
from fubini.queries.solving import check_equalities, solve
from fubini.runtime.budget import Progress
from fubini.runtime.files import FilePath
from fubini.runtime.settings import Settings, whole_number
from fubini.runtime.workers import Executor
from fubini.storage import file as storage


def compile(
    model: Model,
    *,
    tolerance: float | None = None,
    exact: bool = False,
    max_width: int | None = None,
    literals: int | None = None,
    sdd: bool = False,
    timeout: float | None = None,
    memory_limit: float | None = None,
    executor: "Executor | None" = None,
    progress: Progress | bool | None = None,
) -> Circuit:
    """Compile a model to a circuit, and integrate it.

    Args:
        model: From `Model` or `read`.
        tolerance: The error allowed to each answer, relative to itself. The default is 1e-9. More is faster,
            and from 1e-5 up it allows sampling where no circuit is affordable.
        exact: Answer in `Fraction`s.
        max_width: If the circuit would be wider, rewrite the model by ReCoIn, which makes the answers approximate.
            Each still has its `error`.
        literals: ReCoIn's thresholds for each cut. By default they are added until the answers stop moving.
        sdd: Compile the clauses over Booleans with PySDD, from the extra `sdd`. It can be faster if they are dense.
        timeout: Seconds allowed to this call, and to each later call on the circuit.
        memory_limit: Bytes by which the process may grow during a call. The default is 2 GiB.
        executor: A `concurrent.futures.Executor` for independent components, cells and queries.
        progress: True to show progress on a terminal, or a function of the stage, a count and the seconds elapsed.

    Raises:
        ModelError: If the integral is not finite, or an equality on integrated reals removes a whole case.
        BudgetError: If the time or the memory runs out.
    """
    if not isinstance(model, Model):
        raise FubiniError(f"compile takes a Model, from fubini.Model or fubini.read, not {model!r:.60}")
    if literals is not None and max_width is None:
        raise FubiniError("literals is an option of ReCoIn, so it needs max_width")
    options = Options(
        bool(exact),
        None if max_width is None else whole_number("max_width", max_width, 0),
        None if literals is None else whole_number("literals", literals, 0),
        None if tolerance is None else checked_tolerance(tolerance, exact),
    )
    settings = Settings(timeout, memory_limit, executor, progress)
    with settings.call(options=options):
        check_equalities(model)
        solution = solve(Task(model, {}, options), spread=settings.spread, sdd=bool(sdd))
        return Circuit.of(solution, solution.total(), settings)


def load(
    path: FilePath,
    *,
    timeout: float | None = None,
    memory_limit: float | None = None,
    executor: "Executor | None" = None,
    progress: Progress | bool | None = None,
) -> Circuit:
    """Return a circuit that `Circuit.save` wrote. The options are those of `compile`.

    Raises:
        FubiniError: If the file is not a circuit, is damaged, or was written by a later version.
    """
    settings = Settings(timeout, memory_limit, executor, progress)
    file = storage.SavedCircuit(path)
    solution = functools.partial(file.solution, settings.spread, functools.partial(solve, spread=settings.spread))
    if file.lacks_error:
        with settings.call():
            return Circuit.of(opened := solution(), opened.total(), settings)
    return Circuit(file.summary, solution, settings)

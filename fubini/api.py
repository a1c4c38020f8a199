"""The two ways to a circuit: compiling a model, and loading a file."""

from typing import TYPE_CHECKING

from fubini import storage
from fubini.budget import Progress
from fubini.circuit import Circuit
from fubini.contents import Compilation, Options
from fubini.errors import FubiniError
from fubini.files import FilePath
from fubini.model.model import Model
from fubini.settings import Settings, whole_number

if TYPE_CHECKING:
    from concurrent.futures import Executor


def compile(
    model: Model,
    *,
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
        exact: Answer in `Fraction`s.
        max_width: If the circuit would be wider, rewrite the model by ReCoIn, which makes the answers approximate.
        literals: ReCoIn's thresholds for each cut. By default they are added until the answers stop moving.
        sdd: Compile the clauses over Booleans with PySDD, from the extra `sdd`. It can be faster if they are dense.
        timeout: Seconds allowed to this call, and to each later call on the circuit.
        memory_limit: Bytes by which the process may grow during a call. The default is 2 GiB.
        executor: A `concurrent.futures.Executor` for independent components, cells and queries.
        progress: True to show progress on a terminal, or a function of the stage, a count and the seconds elapsed.

    Raises:
        ModelError: If a real is unbounded, or an equality between integrated reals removes the whole mass.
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
    )
    settings = Settings(timeout, memory_limit, executor, progress)
    compilation = Compilation(options, settings.spread, bool(sdd))
    with settings.call(compilation.width):
        contents = compilation.build(model, {})
        return Circuit.of(contents, contents.total(), settings)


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
    return Circuit(file.summary, lambda: file.contents(settings.spread), settings)

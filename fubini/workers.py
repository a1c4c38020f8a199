"""Running independent tasks, here or on an executor."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from fubini.budget import Budget, memory_limit, seconds_left, tick
from fubini.errors import FubiniError

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

R = TypeVar("R")


class Spread(Protocol):
    """A way to call a function on each of some argument lists."""

    def __call__(self, function: Callable[..., R], tasks: Sequence[Sequence[Any]]) -> list[R]: ...


def serial(function: Callable[..., R], tasks: Sequence[Sequence[Any]]) -> list[R]:
    """Run the tasks one by one."""
    return [function(*task) for task in tasks]


def on_executor(executor: "Executor | None") -> Spread:
    """Return the way to run tasks on an executor, under the budget of the call that spreads them."""
    if executor is None:
        return serial
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise FubiniError(f"executor must be a concurrent.futures.Executor, not {executor!r:.60}")

    def spread(function: Callable[..., R], tasks: Sequence[Sequence[Any]]) -> list[R]:
        if len(tasks) < 2:
            return serial(function, tasks)
        limits = None if math.isinf(seconds_left()) else seconds_left(), memory_limit()
        futures: list[Future[R]] = []
        try:
            with contextlib.suppress(Exception):  # each executor has its own for being shut down; the rest runs here
                for task in tasks:
                    # In one object, since Dask would search nested lists for tasks of its own.
                    futures.append(executor.submit(_Job(function, task, *limits)))
            done = [_result(future, function, task) for future, task in zip(futures, tasks)]
            return done + serial(function, tasks[len(done) :])
        finally:
            for future in futures:
                future.cancel()

    return spread


class _Job(Generic[R]):
    """A call, with the limits that it runs under on a worker."""

    def __init__(self, function: Callable[..., R], task: Sequence[Any], timeout: float | None, memory: float) -> None:
        self.function, self.task, self.timeout, self.memory = function, task, timeout, memory

    def __call__(self) -> R:
        with Budget(self.timeout, self.memory):
            return self.function(*self.task)


def _result(future: "Future[R]", function: Callable[..., R], task: Sequence[Any]) -> R:
    """Wait for a task. If it fails, run it here: a lost worker then costs only time, and a true error is raised."""
    from concurrent.futures import wait

    while not future.done():
        wait([future], timeout=0.05)
        tick()
    tick()
    return function(*task) if future.cancelled() or future.exception() else future.result()

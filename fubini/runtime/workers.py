"""Running tasks, here, on an executor or on a thread that is watched."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar

from fubini.errors import FubiniError
from fubini.runtime.budget import Budget, is_counting, memory_limit, seconds_left, tick

if TYPE_CHECKING:
    from concurrent import futures

Executor: TypeAlias = "futures.Executor"

R = TypeVar("R")

_WATCH_EVERY = 0.01  # seconds, in which native code takes a few megabytes at most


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
        if len(tasks) < 2 or is_counting():  # the steps of a worker would not count
            return serial(function, tasks)
        limits = None if math.isinf(seconds_left()) else seconds_left(), memory_limit()
        sent: list[Any] = []
        try:
            with contextlib.suppress(Exception):  # each executor has its own for being shut down; the rest runs here
                for task in tasks:
                    # In one object, since Dask would search nested lists for tasks of its own.
                    sent.append(executor.submit(_Job(function, task, *limits)))
            done = [_result(future, function, task) for future, task in zip(sent, tasks)]
            return done + serial(function, tasks[len(done) :])
        finally:
            for future in sent:
                future.cancel()

    return spread


class _Job(Generic[R]):
    """A call, with the limits that it runs under on a worker."""

    def __init__(self, function: Callable[..., R], task: Sequence[Any], timeout: float | None, memory: float) -> None:
        self.function, self.task, self.timeout, self.memory = function, task, timeout, memory

    def __call__(self) -> R:
        with Budget(self.timeout, self.memory):
            return self.function(*self.task)


def _result(future: "futures.Future[R]", function: Callable[..., R], task: Sequence[Any]) -> R:
    """Wait for a task. If it fails, run it here: a lost worker then costs only time, and a true error is raised."""
    from concurrent.futures import wait

    while not future.done():
        wait([future], timeout=0.05)
        tick()
    tick()
    return function(*task) if future.cancelled() or future.exception() else future.result()


def watch(work: Callable[[], R], interrupt: Callable[[], object]) -> R:
    """Run native code on a new thread, while this one heeds signals and its budget. If either raises, stop the work.

    Only bare locks are used, since Ctrl-C can leave a `Future` locked and make `Thread.join` forget a living thread.
    """
    claim, finished = threading.Lock(), threading.Lock()
    outcome: list[R | Exception] = []

    def serve() -> None:
        if claim.acquire(blocking=False):
            try:
                outcome.append(work())
            except Exception as error:
                outcome.append(error)
            finished.release()

    finished.acquire()
    try:
        _start(serve)
        while not finished.acquire(timeout=_WATCH_EVERY):
            tick(0)  # no step, or a clock would decide how many there are
    finally:
        while not outcome and not claim.acquire(blocking=False):
            interrupt()  # again and again, as it is lost on work that has not quite begun
            time.sleep(_WATCH_EVERY)
    if isinstance(result := outcome[0], Exception):
        raise result
    return result


def _start(target: Callable[[], None]) -> None:
    try:
        threading.Thread(target=target, daemon=True).start()
    except RuntimeError as error:  # no room for its stack
        raise MemoryError from error

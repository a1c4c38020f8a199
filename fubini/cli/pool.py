"""The worker processes of `--jobs`, which never outlive the command.

`ProcessPoolExecutor` has no public way to end a running task, and hangs if a worker is killed in the middle of a
message. Here each worker has a pipe and a thread to itself, so its death ends only that thread's wait.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from multiprocessing import resource_tracker
from multiprocessing.process import BaseProcess
from typing import Any

_MAX_JOBS_ON_WINDOWS = 61  # it waits for 63 handles at most, and Python's own pools refuse more workers


class Pool(ThreadPoolExecutor):
    """A process pool whose `with` block ends at once, even in the middle of a task."""

    def __init__(self, jobs: int) -> None:
        self.jobs = min(jobs, _MAX_JOBS_ON_WINDOWS) if sys.platform == "win32" else jobs
        super().__init__(self.jobs, initializer=_block_interrupts)
        self._workers: list[BaseProcess] = []
        self._own, self._starting, self._is_closed = threading.local(), threading.Lock(), False

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._delegate, (function, args, kwargs))

    def __exit__(self, *_: object) -> None:
        with self._starting:
            self._is_closed = True
            for worker in self._workers:
                worker.kill()
        self.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.join()

    def _delegate(self, task: object) -> Any:
        """Run a task on this thread's worker. One that is lost is replaced at the next task."""
        pipe = vars(self._own).pop("pipe", None) or self._start()
        pipe.send(task)
        result, error = pipe.recv()
        self._own.pipe = pipe
        if error is not None:
            raise error
        return result

    def _start(self) -> Any:
        context = multiprocessing.get_context("spawn")  # a fork would copy locks that are held
        ours, theirs = context.Pipe()
        with self._starting, theirs:
            if self._is_closed:
                raise BrokenExecutor
            worker = context.Process(target=_serve, args=(theirs,), daemon=True)
            worker.start()
            self._workers.append(worker)
        return ours


def _block_interrupts() -> None:
    """Keep Ctrl-C from this thread. Its workers inherit that, so they are quiet during their imports too."""
    if hasattr(signal, "pthread_sigmask"):
        resource_tracker.ensure_running()  # else the first worker would start it, which lifts the block
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


def _serve(pipe: Any) -> None:
    """Run tasks until the pipe closes. Leave Ctrl-C to the command, and end if the command is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with contextlib.suppress(Exception):  # the command runs again whatever gets no answer, and reports true errors
        while True:
            pipe.send(_attempt(*pipe.recv()))


def _attempt(function: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, Exception | None]:
    try:
        return function(*args, **kwargs), None
    except Exception as error:
        return None, error


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

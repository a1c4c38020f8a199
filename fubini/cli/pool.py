"""The worker processes of `--jobs`, which never outlive the command."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any


class Pool(ProcessPoolExecutor):
    """A process pool whose `with` block ends at once, even in the middle of a task."""

    def __init__(self, jobs: int) -> None:
        super().__init__(jobs, multiprocessing.get_context("spawn"), _serve)  # a fork would copy locks that are held

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with _interrupts_held():  # workers start here and inherit this, so they are quiet during their imports too
            future: Any = super().submit(function, *args, **kwargs)
        future.cancel = lambda: False  # Python 3.11 hangs if a worker dies while a cancelled task is queued
        return future

    def __exit__(self, *_: object) -> None:
        # Python has no public way to do this before 3.14. A message that is cut short must not be waited for.
        pool: Any = self
        with _interrupts_held():
            pool._call_queue.cancel_join_thread()
            for worker in list(pool._processes.values()):
                worker.kill()
            pool._result_queue._writer.close()
        self.shutdown()


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Put off Ctrl-C until the end of the block, where the system can."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve() -> None:
    """Make a worker leave Ctrl-C to the command, and end if the command is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
